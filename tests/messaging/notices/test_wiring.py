"""What is refused when the DAG is parsed."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs.messaging.transport.addresses import Person, read_people

PARTS = """
wait = DataReadySensor(task_id="wait", conn_id="dw", sql="SELECT 1", %s)
report = EmptyOperator(task_id="report")
warn = DelayEmailOperator(task_id="warn", **{"sensor": wait, "to": "a@example.com", %s})
done = CompletionEmailOperator(task_id="done", delay_email=warn, %s)
"""
GOOD = "wait >> report >> done"
NINE = "schedule=HolidayTimetable(at=['09:00', '13:00'], timezone='Asia/Tokyo'), "


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        (f"{GOOD}; warn >> report", "'report' is downstream of 'warn'"),
        ("wait >> done >> report", "'report' is downstream of 'done'"),
        (f"{GOOD}; wait >> warn", "'warn' is downstream of its sensor 'wait'"),
        (f"{GOOD}; report >> warn", "'warn' is downstream of its sensor 'wait'"),
        (f"{GOOD}; CompletionEmailOperator(task_id='again', delay_email=warn)", "already has a completion"),
        ("wait >> report", "'done' does not wait for 'wait'"),
    ],
)
def test_wiring_that_would_lose_work(dag_files, wiring, message):
    with pytest.raises(ValueError, match=message):
        dag_files.dag(PARTS % ("", "", "") + wiring)


@pytest.mark.parametrize(
    ("sensor", "dag", "message"),
    [
        ("", "fail_fast=True", "Remove fail_fast"),
        ("mode='poke'", "max_active_tasks=1", "leaves 'warn' no room while 'wait' pokes"),
    ],
)
def test_dag_settings_that_would_silence_the_notices(dag_files, sensor, dag, message):
    with pytest.raises(ValueError, match=message):
        dag_files.dag(PARTS % (sensor, "", "") + GOOD, dag)


def test_one_active_task_is_enough_beside_a_sensor_that_defers(dag_files):
    assert dag_files.dag(PARTS % ("", "", "") + GOOD, "max_active_tasks=1")


def test_a_mapped_task_group_is_refused(dag_files):
    inside = textwrap.indent(PARTS % ("", "", "") + GOOD, "    ")
    body = f"from airflow.sdk import task_group\n@task_group\ndef each(n):{inside}\neach.expand(n=[1, 2])"
    with pytest.raises(ValueError, match=r"'each\.warn' is in the mapped task group 'each'"):
        dag_files.dag(body)


def test_a_task_group_is_followed_from_its_report(dag_files):
    inside = textwrap.indent(PARTS % ("", "", "") + GOOD, "    ")
    dag = dag_files.dag(f"with TaskGroup('g') as group:{inside}\ngroup >> EmptyOperator(task_id='next')")
    assert dag.get_task("next").upstream_task_ids == {"g.report"}


def test_the_limits_in_default_args_are_the_reports(dag_files):
    limits = "default_args={'pool': 'one', 'pool_slots': 2, 'max_active_tis_per_dag': 1}"
    dag = dag_files.dag(PARTS % ("", "", "") + GOOD, limits)
    assert {
        task.task_id: (task.pool, task.pool_slots, task.max_active_tis_per_dag) for task in dag.tasks
    } == {
        **dict.fromkeys(["wait", "report"], ("one", 2, 1)),
        **dict.fromkeys(["warn", "done"], ("default_pool", 1, None)),
    }


@pytest.mark.parametrize(
    ("limit", "schedule", "hours"),
    [
        ("", "", 24),
        ("timeout=7200", "", 2),
        ("max_checks=4, poke_interval=3600", "", 3),
        ("until='17:00'", NINE, 8),
        ("until='+1 02:00'", "schedule='0 21 * * *', ", 5),
        ("until='17:00'", "", 17),
    ],
)
def test_dagrun_timeout_must_cover_the_wait(dag_files, limit, schedule, hours):
    body = PARTS % (limit, "", "") + GOOD
    with pytest.raises(ValueError, match=f"shorter than the wait of 'wait', up to {hours} hours"):
        dag_files.dag(body, f"{schedule}dagrun_timeout=timedelta(hours={hours}, minutes=-1)")
    assert dag_files.dag(body, f"{schedule}dagrun_timeout=timedelta(hours={hours}, minutes=1)")


@pytest.mark.parametrize(
    ("warn", "done", "message"),
    [
        ("'to': 'sales'", "", "to: 'sales' is not a mail address"),
        ("'to': 'a@example.com bob'", "", "is not a mail address"),
        ("'to': []", "", "to names nobody"),
        ("'to': {'typo': 'a@example.com'}", "", "names 'typo', which is not a task"),
        ("'to': {'wait': 'a@example.com'}", "", "which is not downstream of its sensor"),
        ("'after': 30", "", "after=30 is not a time or a duration"),
        ("'after': 'soon'", "", "after='soon' is not a time"),
        ("'sensor': report", "", "after is required"),
        ("'sensor': 'wait'", "", "sensor='wait' must be a sensor task"),
        ("'subject': '{{ oops'", "", "subject=.* is not a valid Jinja template"),
        ("'from_email': 'me'", "", "from_email: 'me'"),
        ("", "subject='Done'", "must map 'ready'"),
        ("", "body={'failed': 'x'}", "must map 'ready'"),
        ("", "notify_ready='no'", "notify_ready='no'"),
    ],
)
def test_bad_arguments(dag_files, warn, done, message):
    with pytest.raises(ValueError, match=message):
        dag_files.dag(PARTS % ("", warn, done) + GOOD)


@pytest.mark.parametrize(
    ("text", "people", "bad"),
    [
        ("a@x.org;b@x.org, ", [("a@x.org", ""), ("b@x.org", "")], []),
        ("Sales, East <a@x.org>; 営業 <b@x.org>", [("a@x.org", "Sales, East"), ("b@x.org", "営業")], []),
        ("o'neil@x.org\nnobody; <b@x.org>", [("o'neil@x.org", ""), ("b@x.org", "")], ["nobody"]),
        ("a@x.org <b@x.org>", [], ["a@x.org <b@x.org>"]),
        ("a.x.org, B <b@x.org>", [("b@x.org", "B")], ["a.x.org"]),
    ],
)
def test_addresses_as_people_type_them(text, people, bad):
    assert read_people(text) == ([Person(*person) for person in people], bad)


@given(
    st.lists(st.sampled_from(["a@x.org", "B <b@x.org>", '"', ",", ";", " ", "\r", "\n", "<", ">", "é", "\0"]))
)
def test_no_address_is_dropped_in_silence_and_none_carries_a_line_break(pieces):
    text = "".join(pieces)
    people, bad = read_people(text)
    assert all((person.address + person.name).isprintable() for person in people)
    assert sum((person.address + person.name).count("@") for person in people) + "".join(bad).count(
        "@"
    ) == text.count("@")


@pytest.mark.parametrize("queues", [False, True])
def test_with_triggerer_queues_the_delay_task_starts_on_a_worker(dag_files, monkeypatch, queues):
    """Only a worker gives a trigger its task's queue."""
    from airflow.serialization.serialized_objects import DagSerialization

    monkeypatch.setenv("AIRFLOW__TRIGGERER__QUEUES_ENABLED", str(queues))
    dag = dag_files.dag(PARTS % ("", "", "") + GOOD)
    assert (
        DagSerialization.from_dict(DagSerialization.to_dict(dag)).get_task("warn").start_from_trigger
        != queues
    )

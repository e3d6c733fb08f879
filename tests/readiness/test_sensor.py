"""DataReadySensor as a task, under ``dag.test()``."""

import itertools
import threading
from datetime import UTC, datetime, timedelta

import pytest

from airflow_delayjobs import DataReadySensor

MODES = ["deferrable=True", "mode='poke'", "mode='reschedule'"]


def sensor(arguments, sql="SELECT COUNT(*) FROM load_log"):
    wait = f"DataReadySensor(task_id='wait', conn_id='warehouse', sql={sql!r}, {arguments})"
    return f"{wait} >> EmptyOperator(task_id='report')"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("choice", "states"),
    [
        ("retries=3", ("failed", "upstream_failed")),
        ("soft_fail=True", ("skipped", "skipped")),
        ("on_timeout='succeed'", ("success", "success")),
    ],
)
def test_each_mode_ends_alike(run_dag, sqlite_warehouse, mode, choice, states):
    run = run_dag(sensor(f"{mode}, {choice}, poke_interval=0.1, max_checks=3"))
    assert (run.states["wait"], run.states["report"]) == states
    assert run.xcom("wait", "delayjobs_status")["checks"] == 3
    if states[0] == "success":
        result = run.xcom("wait")
        assert result.pop("waited_seconds") >= 0.2
        assert result == {"ready": False, "late": True, "checks": 3, "value": 0}


@pytest.mark.parametrize("mode", MODES)
def test_a_missing_table_is_not_late_data(run_dag, sqlite_warehouse, mode, capfd):
    run = run_dag(sensor(f"{mode}, on_timeout='succeed', max_checks=1", "SELECT COUNT(*) FROM nowhere"))
    assert run.states == {"wait": "failed", "report": "upstream_failed"}
    assert "no such table: nowhere" in "".join(capfd.readouterr())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("missing", "state"), [({2, 3}, "success"), ({2, 3, 4, 5, 6}, "failed")])
def test_a_table_that_goes_in_mid_wait(run_dag, sqlite_warehouse, monkeypatch, mode, missing, state):
    from airflow.providers.sqlite.hooks.sqlite import SqliteHook

    connect, numbers = SqliteHook.get_conn, itertools.count(1)

    def during_a_load(hook):
        sqlite_warehouse.execute("DROP TABLE IF EXISTS load_log")
        if (number := next(numbers)) not in missing:
            sqlite_warehouse.execute(f"CREATE TABLE load_log AS SELECT 1 WHERE {number} > 1")
        return connect(hook)

    monkeypatch.setattr(SqliteHook, "get_conn", during_a_load)
    run = run_dag(sensor(f"{mode}, on_timeout='succeed', poke_interval=0.1, max_checks=4"))
    status = run.xcom("wait", "delayjobs_status")
    assert run.states["wait"] == state
    if state == "success":
        assert (status["phase"], status["error"]) == ("ready", None)
    else:
        assert (status["checks"], status["problem"]) == (4, "OperationalError: no such table: load_log")


def test_the_run_date_is_local_and_sql_may_be_a_file(run_dag, dag_files, sqlite_warehouse):
    (dag_files.folder / "loaded.sql").write_text("SELECT '{{ run_date }} ' || :day", "utf-8-sig")
    run = run_dag(
        sensor("ready_when='rows', parameters={'day': '{{ macros.delayjobs.run_date() }}'}", "loaded.sql")
        + "\ntask(lambda: str(run_date()), task_id='day')()",
        "schedule=HolidayTimetable(at='21:00', timezone='America/Toronto')",
        logical_date=datetime(2025, 12, 31, 2, tzinfo=UTC),
    )
    assert run.xcom("wait")["value"] == "2025-12-30 2025-12-30"
    assert run.xcom("day") == "2025-12-30"


def test_the_zone_of_airflows_own_timetables_counts(run_dag):
    run = run_dag(
        "task(lambda: str(run_date()), task_id='day')()",
        "schedule=__import__('airflow.sdk').sdk.CronTriggerTimetable('0 8 * * *', timezone='Asia/Tokyo')",
        logical_date=datetime(2025, 12, 30, 23, tzinfo=UTC),
    )
    assert run.xcom("day") == "2025-12-31"


def test_a_run_that_starts_after_its_deadline_checks_once(run_dag, sqlite_warehouse):
    run = run_dag(
        sensor("until='17:00', on_timeout='skip'"), logical_date=datetime(2025, 1, 6, 9, tzinfo=UTC)
    )
    assert (run.states["wait"], run.xcom("wait", "delayjobs_status")["checks"]) == ("skipped", 1)


def test_the_last_check_is_at_the_deadline(run_dag, sqlite_warehouse):
    run = run_dag(sensor("timeout=3, poke_interval=600, on_timeout='succeed'"), logical_date=None)
    status = run.xcom("wait", "delayjobs_status")
    assert status["checks"] == 2
    assert status["checked_at"] >= status["deadline"]


@pytest.mark.parametrize("limit", ["until='23:59:59'", "timeout=600"])
def test_a_crash_does_not_move_the_deadline(run_dag, sqlite_warehouse, monkeypatch, limit):
    tries = []

    def crash_first(hook):
        tries.append(datetime.now(UTC))
        if len(tries) == 1:
            raise RuntimeError("The worker broke.")
        return connect(hook)

    from airflow.providers.sqlite.hooks.sqlite import SqliteHook

    connect = SqliteHook.get_conn
    monkeypatch.setattr(SqliteHook, "get_conn", crash_first)
    run = run_dag(sensor(f"{limit}, max_checks=1, retries=1, retry_delay=0"), logical_date=None)
    status = run.xcom("wait", "delayjobs_status")
    deadline = datetime.fromisoformat(status["deadline"])
    assert len(tries) == 2 and datetime.fromisoformat(status["started_at"]) <= tries[0]
    if "until" in limit:
        assert f"{deadline:%H:%M:%S}" == "23:59:59"
    else:
        assert deadline <= tries[0] + timedelta(seconds=600)


def test_a_hook_that_never_returns_ends_near_the_deadline(run_dag, sqlite_warehouse, monkeypatch):
    never = threading.Event()
    monkeypatch.setattr("airflow.providers.sqlite.hooks.sqlite.SqliteHook.get_conn", lambda _: never.wait())
    run = run_dag(sensor("timeout=5, on_timeout='succeed'"))
    never.set()
    status = run.xcom("wait", "delayjobs_status")
    assert run.states == {"wait": "failed", "report": "upstream_failed"}
    assert (status["answered"], status["checks"]) == (False, 1)
    assert status["problem"] == "the database took over 10 seconds"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ready_when": True}, "ready_when=True must be 'true'"),
        ({"until": "25:00"}, r"until='25:00'.*\+1 02:00"),
        ({"timeout": -1}, "timeout=-1"),
        ({"max_checks": 0}, "max_checks=0"),
        ({"poke_interval": 0}, "poke_interval=0"),
        ({"query_timeout": "60"}, "query_timeout='60'"),
        ({"on_timeout": "ignore"}, "on_timeout='ignore' must be"),
        ({"soft_fail": True, "on_timeout": "succeed"}, "soft_fail=True means"),
        ({"never_fail": True}, "never_fail=True would hide"),
        ({"default_args": {"silent_fail": True}}, "silent_fail=True would hide"),
        ({"mode": "defer"}, "mode='defer'"),
        ({"sql": " "}, "sql=' '"),
        ({"parameters": "x"}, "parameters='x'"),
    ],
)
def test_bad_arguments_name_themselves(arguments, message):
    with pytest.raises(ValueError, match=message):
        DataReadySensor(**{"task_id": "wait", "conn_id": "dw", "sql": "SELECT 1", **arguments})


def test_a_missing_sql_file_is_an_import_error(dag_files):
    with pytest.raises(ValueError, match=r"sql='typo\.sql' of task 'wait' was not found"):
        dag_files.dag(sensor("", "typo.sql"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_sql_file_that_airflow_cannot_decode_says_so(dag_files, encoding):
    (dag_files.folder / "saved.sql").write_text("SELECT 1 -- é", encoding)
    with pytest.raises(ValueError, match=r"sql='saved\.sql' of task 'wait' must be saved as UTF-8"):
        dag_files.dag(sensor("", "saved.sql"))


def test_only_what_needs_a_worker_gets_one():
    def ends_in_trigger(kind=DataReadySensor, **arguments):
        return kind(task_id="wait", conn_id="dw", sql="SELECT 1", **arguments).ends_without_worker()

    from airflow.sdk import DAG, Asset

    class Subclass(DataReadySensor):
        pass

    needs = [
        {"post_execute": print},
        {"outlets": [Asset("a")]},
        {"on_success_callback": print},
        {"kind": Subclass},
    ]
    assert ends_in_trigger(dag=DAG("plain"))
    assert not any(ends_in_trigger(dag=DAG("hooked"), **need) for need in needs)


def test_a_sensor_is_not_rescheduled_for_the_last_few_seconds(run_dag, sqlite_warehouse):
    counted = "on_execute_callback=lambda c: c['ti'].xcom_push('earlier', c['task_reschedule_count'])"
    run = run_dag(sensor(f"mode='reschedule', timeout=2, on_timeout='succeed', {counted}"))
    assert (run.xcom("wait")["checks"], run.xcom("wait", "earlier")) == (2, 0)


def test_under_a_scheduler_a_sensor_comes_back_no_sooner_than_is_safe(run_dag, sqlite_warehouse, monkeypatch):
    monkeypatch.setattr("airflow_delayjobs.common.sdk.task_sdk.under_dag_test", lambda: False)
    monkeypatch.setattr("airflow_delayjobs.sensors.base.MIN_DEFER_TIME", timedelta(seconds=1))
    run = run_dag(sensor("mode='reschedule', poke_interval=0.01, max_checks=2, on_timeout='succeed'"))
    assert run.xcom("wait")["waited_seconds"] >= 1
    assert run.xcom("wait", "delayjobs_status")["interval"] == 1


@pytest.mark.parametrize(("next_kwargs", "is_crash"), [({}, False), ({"error": "Trigger failure"}, True)])
def test_a_restored_sensor_goes_on_and_is_not_said_to_have_crashed(
    run_dag, sqlite_warehouse, monkeypatch, capfd, next_kwargs, is_crash
):
    resume = DataReadySensor.resume_execution
    monkeypatch.setattr(
        DataReadySensor,
        "resume_execution",
        lambda task, next_method, context, **_: resume(task, next_method, next_kwargs, context),
    )
    run = run_dag(sensor("on_timeout='succeed', poke_interval=0.1, max_checks=2, post_execute=print"))
    log = "".join(capfd.readouterr())
    assert run.states["wait"] == "success"
    assert ("The trigger crashed" in log, "and restored" in log) == (is_crash, not is_crash)

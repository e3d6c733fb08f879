"""Other people's sensors, as checks of ours."""

import textwrap
from datetime import UTC, datetime

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.bash import BashSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, BaseSensorOperator
from airflow.sdk.bases.sensor import poke_mode_only

from airflow_delayjobs.sensors.wrapped import WrappedSensor

HEADER = """
import time
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.triggers.temporal import DateTimeTrigger
from airflow.sdk import BaseSensorOperator, PokeReturnValue
from airflow_delayjobs.sensors.wrapped import WrappedSensor
"""


@pytest.fixture
def wait(run_dag, monkeypatch):
    """The state and the status of a wait for ``make``, which the source defines."""
    monkeypatch.setenv("AIRFLOW_CONN_FS_DEFAULT", '{"conn_type": "fs"}')

    def run(source, more=""):
        arguments = f"data_for='previous day', poke_interval=0.1, max_checks=2, on_timeout='skip', {more}"
        body = f"{HEADER}{textwrap.dedent(source)}\nWrappedSensor(task_id='wait', make=make, {arguments})"
        run = run_dag(body, logical_date=datetime(2026, 1, 15, 12, tzinfo=UTC))
        assert list(run.states) == ["wait"]
        try:
            return run.states["wait"], run.xcom("wait", "delayjobs_status")
        except KeyError:
            return run.states["wait"], None

    return run


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_stock_sensor_with_templates(wait, tmp_path, deferrable):
    path = f"{tmp_path}/{{{{ params.kind }}}}_{{{{ data_date }}}}"
    arguments = f"filepath={path!r}, params={{'kind': 'sales'}}, deferrable={deferrable}"
    make = f"make = lambda **task: FileSensor({arguments}, **task)"
    state, status = wait(make)
    assert (state, status["checks"]) == ("skipped", 2)
    (tmp_path / "sales_2026-01-14").touch()
    assert wait(make)[0] == "success"


@pytest.mark.parametrize(("done", "state"), [(True, "success"), (False, "skipped")])
@pytest.mark.parametrize("make", ["loaded", "lambda **task: loaded.override(**task)()"])
def test_a_decorated_sensor(wait, make, done, state):
    ended, status = wait(f"""
        @task.sensor
        def loaded(data_date=None):
            return PokeReturnValue({done}, {{"day": str(data_date)}})
        make = {make}
    """)
    assert (ended, status["value"]) == (state, {"day": "2026-01-14"})


@pytest.mark.parametrize(
    ("year", "ends", "state"), [(2020, False, "success"), (2020, True, "success"), (2100, False, "skipped")]
)
def test_a_sensor_that_only_defers(wait, year, ends, state):
    source = f"""
        class make(BaseSensorOperator):
            def execute(self, context):
                moment = context["logical_date"].replace(year={year})
                trigger = DateTimeTrigger(moment, end_from_trigger={ends})
                self.defer(trigger=trigger, method_name="done", kwargs={{"word": "in"}})

            def done(self, context, event, word):
                return word
    """
    ended, status = wait(source, "query_timeout=4")
    assert (ended, status["value"]) == (state, "in" if state == "success" and not ends else None)


def test_one_of_our_own(wait, sqlite_warehouse):
    arguments = "conn_id='warehouse', ready_when='rows', sql=\"SELECT '{{ data_date }}'\""
    assert wait(f"make = lambda **task: DataReadySensor({arguments}, **task)")[1]["value"] == "2026-01-14"


@pytest.mark.parametrize(
    ("body", "problem"),
    [("1 / 0", None), ("time.sleep(3)", "did not answer"), ("raise ConnectionResetError", "ConnectionReset")],
)
def test_trouble_is_never_taken_for_late_data(wait, body, problem):
    state, status = wait(f"@task.sensor\ndef make():\n    {body}", "query_timeout=0.5")
    assert state == "failed"
    assert problem in status["problem"] if problem else status is None


def wrapped(own, **arguments):
    return WrappedSensor(
        task_id="wait", make=lambda **task: FileSensor(filepath="/a", **own, **task), **arguments
    )


def test_its_own_arguments_hold_unless_outranked():
    own = {"poke_interval": 300, "timeout": 900, "soft_fail": True, "queue": "on_site"}
    sensor = wrapped(own)
    assert (sensor.poke_interval, sensor.timeout, sensor.on_timeout) == (300, 900, "skip")
    assert (sensor.queue, sensor.mode) == ("on_site", "reschedule")
    sensor = wrapped(own, poke_interval=30, on_timeout="fail")
    assert (sensor.poke_interval, sensor.on_timeout) == (30, "fail")
    assert wrapped({}, until="17:00").limits.timeout is None
    assert wrapped({"poke_interval": 5}).mode == "poke"


def test_only_the_wrapper_joins_the_dag():
    with DAG("report") as dag:
        sensor = wrapped({})
    assert dag.tasks == [sensor]


@poke_mode_only
class Remembers(BaseSensorOperator):
    def poke(self, context):
        return False


@pytest.mark.parametrize(
    ("make", "message"),
    [
        ("FileSensor", "must be a function"),
        (lambda **task: None, "not one sensor"),
        (EmptyOperator, "not one sensor"),
        (lambda **task: FileSensor.partial(**task).expand(filepath=["/a"]), "not one sensor"),
        (lambda **task: EmptyOperator(task_id="first") >> FileSensor(filepath="/a", **task), "no other task"),
        (lambda **task: FileSensor(filepath="/a", never_fail=True, **task), "never_fail"),
        (lambda **task: WaitSensor(time_to_wait=5, **task), "single poke"),
        (Remembers, "single poke"),
        (BaseSensorOperator, "neither poke nor execute"),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        WrappedSensor(task_id="wait", make=make)


def test_the_question_keeps_commands_to_itself():
    assert wrapped({}).describe_check() == "Does FileSensor succeed?\nfilepath: /a\nfs_conn_id: fs_default"
    bash = WrappedSensor(
        task_id="wait", make=lambda **task: BashSensor(bash_command="get -p hunter2", **task)
    )
    assert bash.describe_check() == "Does BashSensor succeed?"

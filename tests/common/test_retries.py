"""Tasks that Airflow itself fails, under ``dag.test()``."""

import json
import textwrap
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowSkipException

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.messaging.notices.sensor_poller import poll_sensors
from dev.dag_files import FinishedRun
from dev.stories import kinds

FAULTS = """
from pathlib import Path
from airflow.sdk import BaseOperator, BaseSensorOperator, ExceptionRetryPolicy, RetryAction, RetryRule
from airflow.sdk.exceptions import AirflowNotFoundException, AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time.comms import ErrorResponse
from airflow_delayjobs.sensors.base import WaitingSensor
from airflow_delayjobs.readiness.result import CheckResult

class Killed(BaseException):
    pass

def note(event):
    with open(%(events)r, "a") as file:
        print(event, file=file)

def act(context, step):
    script, number = %(script)s, context["ti"].try_number
    where, _, fault = script[min(number, len(script)) - 1].partition(":")
    if step == "work":
        note("work")
    if where != step or not fault:
        return
    if fault == "kill":  # Airflow goes by retries alone, and nothing of ours sees the error.
        context["ti"].task.retry_policy = None
        raise Killed
    if fault == "error":
        raise RuntimeError("It is broken.")
    detail = {"status_code": None if fault == "outage" else int(fault)}
    raise AirflowRuntimeError(ErrorResponse(error=ErrorType.API_SERVER_ERROR, detail=detail))

class Scripted:
    def render_template_fields(self, context, jinja_env=None):
        act(context, "start")
        super().render_template_fields(context, jinja_env)

class Sensor(Scripted, WaitingSensor):
    def check(self, context, seconds):
        act(context, "work")
        return CheckResult(True)

class Job(Scripted, BaseOperator):
    def execute(self, context):
        act(context, "work")

def hurry(*tasks):
    for one in tasks:
        one.max_retry_delay = timedelta(seconds=0.01)

ALERTS = {"on_retry_callback": lambda _: note("retry alert"), "on_failure_callback": lambda _: note("failed")}
"""


@pytest.fixture
def play(dag_files, metadata_db, sqlite_warehouse, tmp_path):
    """Run a file's DAG. ``script`` says what happens to each try; its last entry repeats."""

    def play(source, script=("work",)):
        events = tmp_path / "events"
        events.touch()
        faults = FAULTS % {"events": str(events), "script": json.dumps(script)}
        dags = dag_files.parse(faults + textwrap.dedent(source))
        (dag,) = [dag for dag in dags.values() if not dag.dag_id.endswith("_desk")]
        return FinishedRun(dag.test()).states, events.read_text().splitlines()

    return play


def sensor(arguments="", retries=0):
    return f"""
        with DAG("retried", default_args={{"retries": {retries}, "retry_delay": 0, **ALERTS}}):
            hurry(Sensor(task_id="task", {arguments}))
    """


def report(retries=0):
    return f"""
        dags = report_dags(
            [Report("task", "Sales", "sales", "09:00")],
            sources={{"sales": Source("warehouse", "SELECT 1")}},
            timezone="UTC",
            operator=lambda report, **task: Job(**task),
            task_args={{"retries": {retries}, "retry_delay": 0, **ALERTS}},
        )
        hurry(*dags[0].tasks)
    """


@pytest.mark.parametrize(
    ("script", "retries", "state", "events"),
    [
        (["start:kill"] * 6 + ["work"], 0, "success", ["work"]),
        (["start:outage", "work:503", "work:kill", "work"], 0, "success", ["work"] * 3),
        (["work:error"], 0, "failed", ["work", "failed"]),
        (["work:403"], 0, "failed", ["work", "failed"]),
        (["start:kill", "work:error"], 0, "failed", ["work", "failed"]),
        (
            ["start:kill", "work:error", "start:outage", "work:error"],
            2,
            "failed",
            ["work", "retry alert", "work", "retry alert", "work", "failed"],
        ),
        (["work:kill"], 0, "failed", [*["work"] * 5, "failed"]),
    ],
)
def test_a_sensor_uses_its_retries_only_for_its_own_errors(play, script, retries, state, events):
    assert play(sensor(retries=retries), script) == ({"task": state}, events)


@pytest.mark.parametrize(
    ("script", "retries", "state", "events"),
    [
        (["start:kill", "start:outage", "start:kill", "work"], 0, "success", ["work"]),
        (["start:error"], 0, "failed", ["failed"]),
        (["work:kill", "work"], 0, "failed", ["work", "failed"]),
        (["work:outage", "work"], 0, "failed", ["work", "failed"]),
        (["start:kill", "work:kill", "start:kill", "work"], 1, "success", ["work", "work"]),
        (["start:kill", "work:error"], 1, "failed", ["work", "retry alert", "work", "failed"]),
    ],
)
def test_a_report_that_has_begun_is_repeated_only_as_asked(play, script, retries, state, events):
    assert play(report(retries), script) == ({"wait__sales": "success", "task": state}, events)


def test_the_authors_retry_policy_still_decides(play):
    policy = "ExceptionRetryPolicy(rules=[RetryRule(exception=RuntimeError, action=RetryAction.FAIL)])"
    result = play(sensor(f"retry_policy={policy}", retries=3), ["start:outage", "work:error"])
    assert result == ({"task": "failed"}, ["work", "failed"])


def test_a_mapped_sensor(play):
    source = """
        with DAG("mapped"):
            hurry(Sensor.partial(task_id="task").expand(source=["sales"]))
    """
    assert play(source, ["work:kill", "work:error"]) == ({"task": "failed"}, ["work", "work"])


@pytest.mark.parametrize("inner", ["Theirs", "Sensor"])
def test_a_wrapped_sensor_keeps_its_own_retries(play, inner):
    source = f"""
        from airflow_delayjobs.sensors.wrapped import WrappedSensor

        class Theirs(BaseSensorOperator):
            def poke(self, context):
                act(context, "work")

        with DAG("wrapped"):
            make = lambda **task: {inner}(retries=1, retry_delay=0, **task)
            hurry(WrappedSensor(task_id="task", make=make))
    """
    assert play(source, ["work:outage", "work:error"]) == ({"task": "failed"}, ["work"] * 3)


@pytest.mark.parametrize(("misses", "state"), [(1, "success"), (9, "failed")])
def test_a_connection_that_an_outage_hid_is_looked_up_once_more(play, misses, state):
    source = f"""
        class Connects(WaitingSensor):
            misses = iter(range({misses}))

            def check(self, context, seconds):
                note("work")
                if next(self.misses, None) is not None:
                    raise AirflowNotFoundException("The conn_id `warehouse` isn't defined")
                return CheckResult(True)

        with DAG("connects"):
            Connects(task_id="task")
    """
    assert play(source) == ({"task": state}, ["work", "work"])


@pytest.mark.parametrize("task_id", ["warn", "done"])
def test_a_mail_task_outlasts_a_long_outage(play, mailbox, task_id):
    source = f"""
        class Warn(Scripted, DelayEmailOperator): ...
        class Done(Scripted, CompletionEmailOperator): ...
        Warn, Done = (Warn, CompletionEmailOperator) if {task_id == "warn"} else (DelayEmailOperator, Done)

        with DAG("mails", default_args={{"retries": 0}}):
            wait = DataReadySensor(
                task_id="wait", conn_id="warehouse", sql="SELECT 0", max_checks=1, on_timeout="succeed"
            )
            warn = Warn(task_id="warn", sensor=wait, to="ann@example.com")
            done = Done(task_id="done", delay_email=warn)
            wait >> EmptyOperator(task_id="report") >> done
            hurry(warn, done)
    """
    states, _ = play(source, ["start:kill"] * 7 + ["work"])
    assert set(states.values()) == {"success"}
    assert kinds(mailbox, "ann@example.com") == ["incomplete"]


def test_a_retry_does_not_start_max_checks_again(play):
    source = """
        class Resumes(DataReadySensor):
            def check(self, context, seconds):
                note("check on a worker")
                return super().check(context, seconds)

            def defer(self, **arguments):
                note("deferred")
                super().defer(**arguments)

            def resume_execution(self, next_method, next_kwargs, context):
                act(context, "start")
                return super().resume_execution(next_method, next_kwargs, context)

        with DAG("counts"):
            limits = {"poke_interval": 0.2, "max_checks": 4, "on_timeout": "skip"}
            hurry(Resumes(task_id="task", conn_id="warehouse", sql="SELECT 0", **limits))
    """
    events = ["check on a worker", "deferred", "check on a worker"]
    assert play(source, ["start:kill", "work"]) == ({"task": "skipped"}, events)


def test_a_make_up_run_sends_only_its_own_reports_after_a_lost_try(dag_files):
    dags = dag_files.parse(FAULTS % {"events": "", "script": []} + textwrap.dedent(report()))
    (dag,) = [dag for dag in dags.values() if dag.has_task("task")]
    task, now = dag.get_task("wait__sales"), datetime.now(UTC)
    dag_run = SimpleNamespace(
        dag_id=dag.dag_id,
        run_id="make_up__1",
        run_type="manual",
        run_after=now,
        start_date=now,
        logical_date=None,
        clear_number=1,
        conf={"delayjobs_tasks": ["another"]},
    )
    ti = SimpleNamespace(task_id=task.task_id, try_number=2, max_tries=task.retries)
    with pytest.raises(AirflowSkipException, match="for other reports"):
        task._pre_execute_hook({"dag": dag, "dag_run": dag_run, "ti": ti})


def test_a_sensor_that_never_got_to_check_is_not_waiting_for_data(monkeypatch):
    monkeypatch.setattr(task_sdk, "task_states", lambda _, ids: {one: ["up_for_retry"] for one in ids})
    monkeypatch.setattr(task_sdk, "read_published", lambda *_: None)
    seen = poll_sensors(None, {"ours": True, "theirs": False})
    assert (seen["ours"].waiting, replace(seen["ours"], unblocked=True).idle) == (False, True)
    assert seen["theirs"].waiting


def test_the_authors_backoff_goes_by_the_tasks_own_failures(dag_files):
    arguments = "retries=5, retry_delay=60, retry_exponential_backoff=3, max_retry_delay=600"
    dag = dag_files.dag(f"DataReadySensor(task_id='wait', conn_id='warehouse', sql='SELECT 1', {arguments})")
    task, store = dag.get_task("wait"), Store()

    def pause_after(number, max_tries):
        ti = SimpleNamespace(try_number=number, max_tries=max_tries, task=SimpleNamespace())
        context = {"ti": ti, "task_state_store": store}
        return task.retry_policy.evaluate(RuntimeError(), number, max_tries, context).retry_delay.seconds

    assert [pause_after(number, task.retries) for number in (7, 20, 21, 22)] == [60, 180, 540, 600]
    assert pause_after(23, task.retries + 22) == 60  # after a clear


class Store(dict):
    set = dict.__setitem__

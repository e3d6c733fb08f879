"""One DAG per story. Each waits for the source, and writes to the address, that bears its id."""

import os
import sqlite3
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, get_parsing_context, task

from airflow_delayjobs import (
    CompletionEmailOperator,
    DataReadySensor,
    DelayEmailOperator,
    Holidays,
    HolidayTimetable,
    QueryEmailOperator,
)

HOME = Path(os.environ["AIRFLOW_HOME"])
DUE = datetime.fromisoformat(os.environ["LATE_DUE"])


def note(event):
    def callback(context):
        with (HOME / f"{context['dag'].dag_id}.events").open("a") as events:
            print(event, context["ti"].task_id, file=events)

    return callback


@task
def report(dag=None):
    if (HOME / f"{dag.dag_id}.broken").exists():
        raise RuntimeError("The report broke.")


def crash_once(on_poke):
    def hook(context):
        if context["ti"].try_number == 1 and context["task_reschedule_count"] == on_poke:
            raise RuntimeError("The worker broke.")

    return hook


def loaded(dag):
    warehouse = sqlite3.connect(HOME / "warehouse.db")
    return warehouse.execute("SELECT COUNT(*) FROM load_log WHERE source = ?", [dag.dag_id]).fetchone()[0]


FOREIGN = {"python_callable": loaded, "mode": "reschedule", "poke_interval": 15}


def story(
    dag_id, dag_args=None, after=None, foreign=False, defaults=None, gate=None, start_within=900, **sensor
):
    if get_parsing_context().dag_id not in (None, dag_id):
        return
    alerts = {"on_failure_callback": note("failure"), "execution_timeout": timedelta(seconds=50)}
    with DAG(dag_id, default_args=alerts | (defaults or {}), **dag_args or {}):
        if foreign:
            wait = PythonSensor(task_id="wait", **FOREIGN)
        else:
            sql = f"SELECT COUNT(*) FROM load_log WHERE source = '{dag_id}'"
            wait = DataReadySensor(
                task_id="wait", conn_id="warehouse", **{"sql": sql, "poke_interval": 3, **sensor}
            )
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to=f"{dag_id}@example.com", after=after)
        warn.watch = replace(warn.watch, start_within=start_within)
        if gate:
            gate() >> wait
        sent = report()
        wait >> sent >> CompletionEmailOperator(task_id="done", delay_email=warn)
        if dag_id in ("on_time", "late", "foreign"):
            oncall = f"{dag_id}.oncall@example.com"
            call = DelayEmailOperator(task_id="call", sensor=wait, to=oncall, after=timedelta(hours=1))
            sent >> CompletionEmailOperator(task_id="called", delay_email=call)


def daily(at):
    holidays = Holidays.dates(["2001-01-01"])
    return {"schedule": HolidayTimetable(at=at, timezone="UTC", holidays=holidays, on_holiday="skip")}


story("on_time")
story("late", daily(DUE.time()), until="+1 12:00")
story("graced", after=timedelta(seconds=20), on_success_callback=note("success"))
story(
    "rescheduled",
    mode="reschedule",
    poke_interval=15,
    retries=1,
    retry_delay=15,
    pre_execute=crash_once(on_poke=4),
)
story("foreign", foreign=True, after=timedelta(seconds=1))
story("report_fails")
story("smtp_down")
story("marked_after_notice")
story("marked_in_grace", after=timedelta(hours=1))
story("pooled", defaults={"pool": "late_one_slot", "execution_timeout": None}, mode="poke")
story("branched", gate=lambda: task.branch(lambda: None, task_id="gate")())
story("stuck", gate=lambda: EmptyOperator(task_id="gate"), start_within=10, pool="late_no_slot")
story("gated", gate=lambda: PythonSensor(task_id="gate", **FOREIGN), start_within=30)
story(
    "blocked",
    foreign=True,
    after=timedelta(0),
    defaults={"depends_on_past": True},
    gate=lambda: EmptyOperator(task_id="gate"),
    start_within=20,
)
story("skipped", timeout=20, soft_fail=True)
story("incomplete", max_checks=3, on_timeout="succeed")
story("clear_failed", timeout=20, retries=2)
story("clear_run", max_checks=2)
story("clear_sensor", max_checks=1)
story("past", max_checks=1)
story("made_again", max_checks=1)
story(
    "backfilled",
    {
        **daily("09:00"),
        "start_date": datetime(2020, 1, 1, tzinfo=UTC),
        "end_date": datetime(2020, 1, 9, tzinfo=UTC),
    },
    on_timeout="skip",
)
story("due_after_until", daily(DUE.time()), until="00:00", on_timeout="succeed")

with DAG("by_mail"):
    sql = "SELECT COUNT(*) FROM load_log WHERE source = 'by_mail'"
    wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql=sql, poke_interval=3)
    warn = DelayEmailOperator(task_id="warn", sensor=wait, to="by_mail@example.com")
    mail = QueryEmailOperator(
        task_id="report",
        conn_id="warehouse",
        sql="SELECT * FROM by_mail",
        to="by_mail@example.com",
        subject="The file is ready",
    )
    wait >> mail >> CompletionEmailOperator(task_id="done", delay_email=warn, notify_ready=False)

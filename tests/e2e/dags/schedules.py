"""Schedules for a real scheduler. The test writes the holiday file beside this one."""

from pathlib import Path

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_delayjobs import Holidays, HolidayTimetable, on_server_start

ZONE = "America/Toronto"
CANADA = Holidays.country("CA")


def dag(name, schedule, **options):
    with DAG(f"schedule_{name}", schedule=schedule, is_paused_upon_creation=False, **options):
        EmptyOperator(task_id="report")


def weekdays(holidays=CANADA, **more):
    return HolidayTimetable(
        at="09:00", weekdays="mon-fri", timezone=ZONE, holidays=holidays, on_holiday="skip", **more
    )


dag(
    "catchup",
    weekdays(),
    catchup=True,
    start_date=pendulum.datetime(2025, 6, 27, 9, tz=ZONE),
    end_date=pendulum.datetime(2025, 7, 3, 9, tz=ZONE),
)
dag("backfill", weekdays(end="2025-12-31"))
dag("once", HolidayTimetable(once="2025-01-15 18:00", timezone=ZONE))
dag("inactive", HolidayTimetable(every="1 minute", timezone=ZONE, active=False))
dag("server_start", on_server_start())
if Path(__file__).with_name("HDAYTEST.ERR").exists():
    dag("file", weekdays(Holidays.file("HDAYTEST.ERR"), start="2080-01-01"))

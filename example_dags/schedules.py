"""Business schedules, with the company's holidays from the WebFOCUS file beside this one."""

from airflow.sdk import DAG, task

from airflow_delayjobs import Holidays, HolidayTimetable, on_server_start

ZONE = "America/Toronto"
COMPANY = Holidays.file("HDAYCORP.ERR")

SCHEDULES = {
    "weekday_report": HolidayTimetable(
        at="09:00", weekdays="mon-fri", timezone=ZONE, holidays=COMPANY, on_holiday="skip"
    ),
    "month_end_close": HolidayTimetable(at="18:00", business_days=[-1], timezone=ZONE, holidays=COMPANY),
    "payroll": HolidayTimetable(
        every="2 weeks", start="2026-01-09 06:00", timezone=ZONE, holidays=COMPANY, on_holiday="previous"
    ),
    "trading_snapshot": HolidayTimetable(
        every="30 minutes",
        between=("09:30", "16:00"),
        weekdays="mon-fri",
        timezone="America/New_York",
        holidays=Holidays.market("NYSE"),
        on_holiday="skip",
        misfire_grace="10 minutes",
    ),
    "file_listener": on_server_start(),
}


@task
def work(dag_run=None):
    print(f"This run was due at {dag_run.run_after}.")


for dag_id, schedule in SCHEDULES.items():
    with DAG(dag_id, schedule=schedule, max_active_runs=1, tags=["schedules"]):
        work()

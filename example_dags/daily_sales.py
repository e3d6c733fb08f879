"""One report that waits for its load, and tells its readers if that is late."""

from airflow.sdk import DAG, task

from airflow_delayjobs import (
    CompletionEmailOperator,
    DataReadySensor,
    DelayEmailOperator,
    Holidays,
    HolidayTimetable,
    run_date,
)


@task
def send_report():
    print(f"Sending the sales report for {run_date()}")


with DAG(
    "daily_sales",
    dag_display_name="Daily sales",
    schedule=HolidayTimetable(
        at="09:00",
        weekdays="mon-fri",
        timezone="America/Toronto",
        holidays=Holidays.country("CA", subdiv="QC"),
        on_holiday="skip",
    ),
    tags=["sales"],
):
    wait = DataReadySensor(
        task_id="wait",
        conn_id="warehouse",
        sql="SELECT COUNT(*) FROM load_log WHERE source = 'sales' AND load_date = '{{ run_date }}'",
        source="Sales warehouse",
        until="17:00",
    )
    warn = DelayEmailOperator(task_id="warn", sensor=wait, to="sales@example.com")
    wait >> send_report() >> CompletionEmailOperator(task_id="done", delay_email=warn)

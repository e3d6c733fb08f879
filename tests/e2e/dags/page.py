"""DAGs for the Delays page. Their names hold markup, which must stay text."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from hanging import Hanging

from airflow_delayjobs import (
    CompletionEmailOperator,
    DataReadySensor,
    DelayEmailOperator,
    Holidays,
    HolidayTimetable,
)

NOW = datetime.fromtimestamp(Path(__file__).stat().st_mtime, UTC)  # the same at every parse
SOURCE = "<i>Page</i> load"

# Due twelve hours ago each day, so that no scheduled run falls within the test.
daily = HolidayTimetable(at=f"{NOW - timedelta(hours=12):%H}:00", timezone="UTC")
with DAG("page_sales", dag_display_name="<b>Sales</b>", schedule=daily, tags=["page", "page_reports"]):
    wait = DataReadySensor(
        task_id="wait",
        source=SOURCE,
        conn_id="warehouse",
        sql="SELECT COUNT(*) FROM load_log WHERE source = 'page'",
        poke_interval=2,
    )
    warn = DelayEmailOperator(
        task_id="warn", sensor=wait, to=["page.ann@example.com", "page.bob@example.com"]
    )
    report = BashOperator(
        task_id="report",
        task_display_name="<u>Report</u>",
        bash_command="echo {{ macros.delayjobs.run_date() }} {{ macros.delayjobs.is_rerun() }}",
    )
    wait >> report >> CompletionEmailOperator(task_id="done", delay_email=warn)

tomorrow = Holidays.dates({NOW.date() + timedelta(days=1): "</script><img src=x> Day"})
noon = HolidayTimetable(at="12:00", timezone="UTC", holidays=tomorrow, on_holiday="skip")
last_year = Holidays.dates([f"{NOW.year - 1}-12-25"])
outdated = HolidayTimetable(at="12:00", timezone="UTC", holidays=last_year, on_holiday="skip")
for dag_id, schedule in {"page_noon": noon, "page_outdated": outdated, "page_minutely": "* * * * *"}.items():
    with DAG(dag_id, schedule=schedule, tags=["page"]):
        EmptyOperator(task_id="work")

with DAG("third_party", schedule=Hanging()):
    EmptyOperator(task_id="work")

"""Two reports from one load: a digest for their readers, and an alert for on-call if it drags on.

Trigger it by hand. It checks often and gives up soon, so the whole story takes minutes.
"""

from datetime import timedelta

from airflow.sdk import DAG, task

from airflow_delayjobs import CompletionEmailOperator, DataReadySensor, DelayEmailOperator, run_date


@task
def send_report():
    print(f"Sending a stock report for {run_date()}")


with DAG("stock_reports", dag_display_name="Stock reporting", tags=["stock"]):
    wait = DataReadySensor(
        task_id="wait",
        conn_id="warehouse",
        sql="SELECT COUNT(*) FROM load_log WHERE source = 'stock' AND load_date = '{{ run_date }}'",
        source="Store inventory",
        poke_interval=10,
        timeout=timedelta(minutes=30),
    )
    reports = [
        send_report.override(task_id="levels", task_display_name="Stock levels")(),
        send_report.override(task_id="reorders", task_display_name="Items to reorder")(),
    ]
    warn = DelayEmailOperator(
        task_id="warn",
        sensor=wait,
        to={"levels": "Stores <stores@example.com>; buying@example.com", "reorders": "buying@example.com"},
    )
    escalate = DelayEmailOperator(
        task_id="escalate", sensor=wait, to="oncall@example.com", after=timedelta(minutes=10)
    )
    wait >> reports >> CompletionEmailOperator(task_id="done", delay_email=warn)
    reports >> CompletionEmailOperator(task_id="all_clear", delay_email=escalate)

import os
import signal
from datetime import timedelta

from airflow.sdk import DAG, BaseHook, task

from airflow_delayjobs import DataReadySensor, LogEmailNotifier, QueryEmailOperator

with DAG("query_mail_retry"):
    QueryEmailOperator(
        task_id="mail",
        conn_id="warehouse",
        sql={"Один": "SELECT '{{ run_date }}' AS day", "Two": "SELECT 2 AS n"},
        to=["query-ann@example.com", "query-bob@example.com"],
        subject="Sheets",
        attachment="Перечень.xlsx",
        execution_timeout=timedelta(seconds=60),
    )

with DAG("query_mail_mapped"):
    QueryEmailOperator.partial(
        task_id="mail", conn_id="warehouse", sql="SELECT 1", subject="{{ run_date }}"
    ).expand(to=["query-east@example.com", "query-west@example.com"])

with DAG("query_mail_waits"):  # the example, at a test's pace
    DataReadySensor(
        task_id="wait",
        conn_id="warehouse",
        sql="SELECT COUNT(*) FROM transactions WHERE day = 'waits' AND status = 'pending'",
        ready_when="false",
        poke_interval=1,
        max_checks=3,
        on_timeout="succeed",
    ) >> QueryEmailOperator(
        task_id="mail",
        conn_id="warehouse",
        sql="SELECT id FROM transactions WHERE day = 'waits' AND status = 'failed'",
        to="query-waits@example.com",
        subject="{{ ti.xcom_pull('wait')['value'] }} left after {{ ti.xcom_pull('wait')['checks'] }} checks",
    )

with DAG("query_mail_rolled_back"):
    DataReadySensor(
        task_id="wait", conn_id="warehouse", sql="SELECT COUNT(*) = 2 FROM refunds", poke_interval=1
    ) >> QueryEmailOperator(
        task_id="mail",
        conn_id="warehouse",
        sql="SELECT amount FROM refunds",
        to="query-refunds@example.com",
        subject="Refunds",
        attachment="refunds.csv",
    )

with DAG("log_mail", on_failure_callback=LogEmailNotifier(to="log-run@example.com")):

    @task(on_success_callback=LogEmailNotifier(to="log-success@example.com"))
    def chatty():
        for number in range(15_000):
            print(f"line {number}")

    @task(on_failure_callback=LogEmailNotifier(to="log-failure@example.com"))
    def leaky():
        password = BaseHook.get_connection("log_mail_secret").password
        print(f"Logging in with {password}")
        raise ValueError(f"{password} was refused")

    @task  # Airflow runs no callback of a killed task's own
    def killed():
        print("Last words", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

    chatty(), leaky(), killed()

with DAG("log_mail_green", on_success_callback=LogEmailNotifier(to="log-green@example.com")):

    @task
    def fine():
        print("All is well")

    fine()

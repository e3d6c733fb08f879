"""Deciding from run history: wait for a load, run only once a day, run only if the load succeeded."""

import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

from airflow_delayjobs import CompletionEmailOperator, DelayEmailOperator, RunHistorySensor, run_history

COMMON = {"start_date": pendulum.datetime(2026, 1, 1, tz="America/Toronto"), "tags": ["history"]}

with DAG("orders_load", doc_md="Trigger this to release `orders_report`.", **COMMON):
    BashOperator(
        task_id="load",
        bash_command='echo "Loading orders; rerun: $RERUN"',
        env={"RERUN": "{{ macros.delayjobs.is_rerun() }}"},
        append_env=True,
    )

with DAG("orders_report", schedule="0 7 * * *", **COMMON):

    @task
    def send_report():
        load = run_history("orders_load", task_id="load", api_conn_id="airflow_api").last_succeeded
        print(f"Sending the report. Its load, {load.run_id}, took {load.duration_text}.")

    # A run is green even if its work was skipped, so name the task that loads.
    wait = RunHistorySensor(
        task_id="wait",
        external_dag_id="orders_load",
        external_task_id="load",
        source="Order import",
        until="17:00",
    )
    warn = DelayEmailOperator(task_id="warn", sensor=wait, to="orders@example.com")
    wait >> send_report() >> CompletionEmailOperator(task_id="done", delay_email=warn)

with DAG("orders_digest", schedule="0 * * * *", max_active_runs=1, **COMMON):
    only_once_a_day = RunHistorySensor(
        task_id="only_once_a_day",
        external_dag_id="orders_digest",
        external_task_id="send",
        negate=True,
        max_checks=1,
        on_timeout="skip",
    )
    only_if_loaded = RunHistorySensor(
        task_id="only_if_loaded",
        external_dag_id="orders_load",
        external_task_id="load",
        max_checks=1,
        on_timeout="skip",
    )
    only_once_a_day >> only_if_loaded >> BashOperator(task_id="send", bash_command="echo Sending the digest")

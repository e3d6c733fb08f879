"""A load that announces its own delay, and one that tries to with a command."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from airflow_delayjobs import CatalogActionOperator


def fail_first_try(context, result):
    if context["ti"].try_number == 1:
        raise RuntimeError("The worker dies after the server has acted.")


with DAG("api_tasks", default_args={"priority_weight": 20}):
    CatalogActionOperator(
        task_id="announce",
        action="announce",
        catalog="announced_by_a_task",
        source="orders",
        note="Stuck at step {{ ti.max_tries }}.",
        conn_id="airflow_api",
        retries=1,
        retry_delay=1,
        post_execute=fail_first_try,
    )
    BashOperator(task_id="command", bash_command="airflow delayjobs announce orders --note Stuck. --yes")

"""Each run waits for the source, and writes to the address, that bears its run id."""

from datetime import timedelta

from airflow.sdk import DAG, get_parsing_context, task

from airflow_delayjobs import CompletionEmailOperator, DataReadySensor, DelayEmailOperator

READERS = "{{ run_id }}@example.com"
TIMEOUT = 900


@task
def report(run_id=None):
    """Records that it went out, and whether its data was there."""
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    sql = "INSERT INTO sent SELECT %(id)s, EXISTS (SELECT FROM load_log WHERE source = %(id)s)"
    PostgresHook("warehouse").run(sql, parameters={"id": run_id})


def story(dag_id, to=READERS, **sensor):
    if get_parsing_context().dag_id not in (None, dag_id):
        return
    with DAG(dag_id, max_active_runs=100):
        sql = "SELECT COUNT(*) FROM load_log WHERE source = '{{ run_id }}'"
        arguments = {"sql": sql, "poke_interval": 3, "timeout": TIMEOUT, "on_timeout": "skip", **sensor}
        wait = DataReadySensor(task_id="wait", conn_id="warehouse", **arguments)
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to=to)
        call = DelayEmailOperator(
            task_id="call", sensor=wait, to="{{ run_id }}.oncall@example.com", after=timedelta(hours=1)
        )
        sent = report()
        wait >> sent >> CompletionEmailOperator(task_id="done", delay_email=warn)
        sent >> CompletionEmailOperator(task_id="called", delay_email=call)


# A sequence shows the test that the first check has been made, though the check is never committed.
NOTICED = "SELECT COUNT(*) * nextval('{{ run_id }}') FROM load_log WHERE source = '{{ run_id }}'"

story("plain")
story("two_readers", to=["gone@example.com", READERS])
story("locked", sql="SELECT COUNT(*) FROM locked WHERE source = '{{ run_id }}'", timeout=75)
story("digest", to={"report": [f"person{number}@example.com" for number in range(50)]})
story("instant", sql=NOTICED, poke_interval=1)
story("instant_on_worker", sql=NOTICED, poke_interval=1, on_success_callback=print)

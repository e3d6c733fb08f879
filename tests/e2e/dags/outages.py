"""One DAG per story. Each waits for a row in the table that bears its id."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from airflow_delayjobs import DataReadySensor

for name, arguments in {
    "outage_remade": {},
    "outage_rescheduled": {"mode": "reschedule", "poke_interval": 15},
    "outage_lasting": {"max_checks": 8},
}.items():
    with DAG(name):
        wait = DataReadySensor(
            task_id="wait",
            conn_id="warehouse",
            sql=f"SELECT COUNT(*) FROM {name}",
            on_timeout="succeed",
            **{"poke_interval": 4, **arguments},
        )
        wait >> EmptyOperator(task_id="report")

"""Mail the day's failed transactions as soon as none is pending, and at 08:30 at the latest."""

from airflow.sdk import DAG

from airflow_delayjobs import DataReadySensor, HolidayTimetable, QueryEmailOperator

with DAG("failed_transactions", schedule=HolidayTimetable(at="07:00", timezone="America/Toronto")):
    wait = DataReadySensor(
        task_id="wait",
        conn_id="warehouse",
        sql="SELECT COUNT(*) FROM transactions WHERE day = '{{ run_date }}' AND status = 'pending'",
        source="Card payments",
        ready_when="false",
        poke_interval=300,
        max_checks=20,
        until="08:30",
        on_timeout="succeed",
    )
    wait >> QueryEmailOperator(
        task_id="mail",
        conn_id="warehouse",
        sql="SELECT * FROM transactions WHERE day = '{{ run_date }}' AND status = 'failed'",
        to="payments@example.com",
        subject="Failed transactions of {{ run_date }}",
        body="Still pending: {{ ti.xcom_pull('wait')['value'] }}",
    )

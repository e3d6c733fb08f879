"""A report that is mailed without its data says so, in a catalog and in a hand-written DAG."""

import pytest

from dev.dag_files import FinishedRun
from dev.mailbox import text_of

WAIT = "max_checks=1, poke_interval=1, on_timeout='succeed'"
BY_HAND = """
from airflow.sdk import DAG
from airflow_delayjobs import DataReadySensor, QueryEmailOperator
with DAG("late_mail", schedule=None):
    wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql="SELECT {result}", {wait})
    wait >> QueryEmailOperator(
        task_id="mail", conn_id="warehouse", sql="SELECT 1 AS n", to="ann@example.com", subject="Sales"
    )
"""
CATALOG = """
report_dags(
    "list.csv", name="late{result}", sources=dict(s=Source("warehouse", "SELECT {result}", {wait})),
    timezone="UTC", operator=mail_query("warehouse"), language="de",
)
"""


@pytest.mark.parametrize("result", [0, 1])
@pytest.mark.parametrize(
    ("code", "dag_id", "prefix", "warning"),
    [
        (BY_HAND, "late_mail", "Incomplete: ", "figures may be missing"),
        (CATALOG, "late{result}_0900_daily", "Unvollständig: ", "Zahlen fehlen"),
    ],
    ids=["hand-written", "catalog"],
)
def test_only_a_mail_without_its_data_has_the_warning(
    dag_files, metadata_db, sqlite_warehouse, mailbox, result, code, dag_id, prefix, warning
):
    (dag_files.folder / "a.sql").write_text("SELECT 1 AS n")
    (dag_files.folder / "list.csv").write_text(
        "code,name,source,at,recipients,query\na,Sales,s,09:00,ann@example.com,a.sql"
    )
    dags = dag_files.parse(code.format(result=result, wait=WAIT))
    assert FinishedRun(dags[dag_id.format(result=result)].test()).state == "success"
    [mail] = mailbox.messages
    assert (mail["Subject"].startswith(prefix), warning in text_of(mail)) == (not result, not result)

"""Both mails under ``dag.test()``, which has no scheduler and writes no log files."""

import os
import subprocess
import sys

from dev.mailbox import text_of
from dev.warehouse import SqliteWarehouse

DAG_FILE = """
from airflow.sdk import DAG
from airflow_delayjobs import LogEmailNotifier, QueryEmailOperator

alert = LogEmailNotifier(to="ops@example.com")
with DAG("tried", default_args={"on_failure_callback": alert}, on_failure_callback=alert) as dag:
    for name, sql in {"good": "SELECT 1 AS n", "bad": "SELECT nope"}.items():
        QueryEmailOperator(task_id=name, conn_id="dw", sql=sql, to="ann@example.com", subject=name)

if __name__ == "__main__":
    dag.test()
"""


def test_the_result_and_the_alerts_are_mailed(metadata_db, mailbox, tmp_path):
    (tmp_path / "tried.py").write_text(DAG_FILE)
    env = {
        "AIRFLOW__CORE__DAGS_FOLDER": str(tmp_path),
        "AIRFLOW_CONN_DW": SqliteWarehouse(tmp_path / "warehouse.db").connection(),
    }
    subprocess.run([sys.executable, tmp_path / "tried.py"], env={**os.environ, **env}, check=True)
    assert mailbox.subjects("ann@example.com") == ["good"]
    assert mailbox.subjects("ops@example.com") == ["tried: bad failed", "tried: the run failed"]
    assert "no such column: nope" in text_of(mailbox.to("ops@example.com")[0])

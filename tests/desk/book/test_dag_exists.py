"""Whether a DAG exists, as a real task learns it from the API."""

from dev.dag_files import FinishedRun

DAG = """
from airflow.sdk import DAG, task
from airflow_delayjobs.desk.book.sdk_backend import dag_exists
with DAG("asks", schedule=None):
    @task
    def ask():
        assert (dag_exists("asks"), dag_exists("load_ghost")) == (True, False)
    ask()
"""


def test_only_an_unknown_dag_is_missing(dag_files, metadata_db):
    assert FinishedRun(dag_files.parse(DAG)["asks"].test()).state == "success"

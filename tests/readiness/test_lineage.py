"""What the OpenLineage provider extracts from our tasks as they run."""

import pytest
from airflow.providers.openlineage.extractors import ExtractorManager
from airflow.providers.openlineage.utils.utils import get_task_documentation
from airflow.sdk.listener import get_listener_manager
from airflow.utils.state import TaskInstanceState
from pluggy import HookimplMarker

from airflow_delayjobs import DataReadySensor, FileReadySensor, Report, report_dags
from dev.support import HOST, free_port

hookimpl = HookimplMarker("airflow")


def extract(task, state=TaskInstanceState.RUNNING, task_instance=None):
    """Return the inputs, the outputs and the SQL."""
    run = type("Run", (), {"run_id": "a_run"})
    lineage = ExtractorManager().extract_metadata(run, task, state, task_instance)
    inputs, outputs = (
        sorted((dataset.namespace, dataset.name) for dataset in datasets)
        for datasets in (lineage.inputs, lineage.outputs)
    )
    return inputs, outputs, getattr(lineage.job_facets.get("sql"), "query", None)


@pytest.fixture
def lineage():
    """Each ended task's lineage, extracted when the provider's own listener would."""
    by_task = {}

    class Listener:
        @hookimpl
        def on_task_instance_success(self, task_instance):
            by_task[task_instance.task_id] = extract(task_instance.task, task_instance.state, task_instance)

        @hookimpl
        def on_task_instance_failed(self, task_instance):
            self.on_task_instance_success(task_instance)

    get_listener_manager().add_listener(Listener())
    yield by_task
    get_listener_manager().clear()


def test_a_dags_tables_files_and_mails(run_dag, lineage, postgres, mailbox, monkeypatch, tmp_path):
    postgres.create("lineage")
    postgres.execute("lineage", "CREATE TABLE sales AS SELECT 1 AS day, 'ann@example.com' AS owner")
    postgres.execute("lineage", "CREATE SCHEMA etl CREATE TABLE loads (day int)")
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", postgres.uri("lineage", "postgres"))
    (tmp_path / "ann@example.com.pdf").write_text("A statement")
    mailbox.refused["gone@example.com"] = "550 No such user"
    run = run_dag(f"""
        mail = dict(to="ann@example.com", subject="Sales")
        DataReadySensor(
            task_id="wait", conn_id="warehouse", parameters={{"day": 1}},
            sql="SELECT COUNT(*) FROM {{{{ 'sales' }}}} WHERE day = %(day)s AND owner = 'ann@example.com'",
        )
        QueryEmailOperator(
            task_id="query", conn_id="warehouse", attachment="sales.xlsx", save_to="{tmp_path}/out/", **mail,
            sql={{"Sales": "SELECT * FROM sales;", "Loads": "SELECT * FROM etl.loads"}},
        )
        FileEmailOperator(task_id="file", files="{tmp_path}/ann@example.com.pdf", **mail)
        QueryEmailOperator(
            task_id="refused", conn_id="warehouse", sql="SELECT 1", to="gone@example.com", subject="One"
        )
    """)
    assert run.states == {"wait": "success", "query": "success", "file": "success", "refused": "failed"}
    server = f"postgres://{HOST}:{postgres.port}"
    sales, loads = (server, "lineage.public.sales"), (server, "lineage.etl.loads")
    assert lineage["wait"] == (
        [sales],
        [],
        "SELECT COUNT(*) FROM sales WHERE day = %(day)s AND owner = '***'",
    )
    inputs, [folder, mail], sql = lineage["query"]
    assert (inputs, sql) == ([loads, sales], "SELECT * FROM sales;\nSELECT * FROM etl.loads")
    assert folder == ("file", f"{tmp_path}/out") and mail[0] == "mail" and mail[1].endswith(".query")
    assert lineage["file"][0] == [("file", f"{tmp_path}/***")]
    assert lineage["refused"] == ([], [], "SELECT 1")
    assert "example.com" not in str(lineage)


def test_the_sql_is_kept_while_the_database_is_down(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", f"postgres://user:password@{HOST}:{free_port()}/shop")
    sensor = DataReadySensor(task_id="wait", conn_id="warehouse", sql="SELECT 1 FROM sales")
    assert extract(sensor) == ([], [], "SELECT 1 FROM sales")


@pytest.mark.parametrize(
    ("path", "dataset"),
    [
        ("/data/in/sales_*.csv", ("file", "/data/in/sales_*.csv")),
        ("s3://aws@bucket/in/sales.csv", ("s3://bucket", "in/sales.csv")),
        ("sftp://drop@files.example.com/in/sales.csv", ("file://files.example.com", "/in/sales.csv")),
        ("abfss://box@shop.dfs.core.windows.net/a.csv", ("abfss://box@shop.dfs.core.windows.net", "a.csv")),
    ],
)
def test_a_file_is_named_without_its_connection(path, dataset):
    assert extract(FileReadySensor(task_id="wait", path=path)) == ([dataset], [], None)


def test_the_desks_documentation_has_no_address():
    dags = report_dags(
        [Report("a", "A", at="09:00")], name="n", timezone="UTC", run=print, admin="bi@example.com"
    )
    [desk] = [task for dag in dags for task in dag.tasks if task.task_id == "desk"]
    assert "bi@example.com" in desk.doc_json and "@" not in get_task_documentation(desk)[0]

"""A query mail's task, between a real database and a real mail server."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pendulum
import pytest
from airflow.sdk import DAG

from airflow_delayjobs import QueryEmailOperator
from airflow_delayjobs.messaging.notices.records import MailReceipts
from dev.warehouse import SqliteWarehouse
from tests.messaging.attachments.mails import ANN, SALES

DUE = datetime(2027, 3, 2, 3, tzinfo=UTC)  # still 1 March in Toronto


class Store(dict):
    def set(self, key, value, retention=None):
        self[key] = json.loads(json.dumps(value))


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def sqlite(tmp_path, monkeypatch):
    warehouse = SqliteWarehouse(tmp_path / "warehouse.db")
    monkeypatch.setenv("AIRFLOW_CONN_DW", warehouse.connection())
    return warehouse


@pytest.fixture
def receipts(monkeypatch):
    """What the task has published, oldest first."""
    published = []
    monkeypatch.setattr(
        "airflow_delayjobs.common.sdk.task_sdk.publish",
        lambda run, task_id, key, value, index: published.append(MailReceipts.from_stored(value)),
    )
    return published


@pytest.fixture
def run_task(mailbox, store, receipts, tmp_path, monkeypatch):
    """Run one try of a task, and return the mails that it sent."""
    monkeypatch.setattr("airflow_delayjobs.common.sdk.task_sdk.asset_store", lambda name: Store())

    def run(operator, max_tries=0, note=None, sent_before=(), archive=None, **arguments):
        start = pendulum.datetime(2027, 1, 1, tz="America/Toronto")
        dag = DAG("mails", start_date=start, template_searchpath=str(tmp_path))
        arguments = {"to": ANN, "subject": "Result", **arguments}
        task = operator(task_id="mail", dag=dag, **arguments)
        dag_run = SimpleNamespace(
            dag_id="mails", run_id="r", run_type="scheduled", run_after=DUE, logical_date=DUE, start_date=DUE
        )
        dag_run.clear_number = 0
        if note:
            dag_run.run_id, dag_run.conf = "reissue__1", {"delayjobs_note": note}
        task.sent_before, task.archive = sent_before, archive
        ti = SimpleNamespace(task_id="mail", try_number=1, max_tries=max_tries, map_index=-1)
        context = {"dag": dag, "dag_run": dag_run, "ti": ti, "task": task, "task_state_store": store}
        before = len(mailbox.messages)
        task.render_template_fields(context)
        task.execute(context)
        return mailbox.messages[before:]

    return run


@pytest.fixture
def run(sqlite, run_task):
    return lambda sql, **arguments: run_task(QueryEmailOperator, conn_id="dw", sql=sql, **arguments)


@pytest.fixture
def table(sqlite):
    def fill(name, *rows):
        sqlite.execute(f"DROP TABLE IF EXISTS {name}")
        sqlite.execute(f"CREATE TABLE {name} ({'region, item' if name == 'sales' else 'email, region'})")
        for row in rows:
            sqlite.execute(f"INSERT INTO {name} VALUES (?, ?)", row)

    fill("sales", ("East", "apples"), ("West", "pears"), ("North", "plums"), ("East", "figs"), (None, "nuts"))
    return fill


@pytest.fixture
def burst(run, table):
    return lambda to, sql=SALES, **arguments: run(sql, to=to, burst="region", **arguments)

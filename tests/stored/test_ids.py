"""Ids and hashes that one release stores and the next computes again, to compare or to look up."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk import BaseNotifier

from airflow_delayjobs import Chat
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.durable_task_store import DurableTaskStore
from airflow_delayjobs.desk.book import book
from airflow_delayjobs.desk.model import catalog_spec
from airflow_delayjobs.desk.model.day_records import Announcement, Incident
from airflow_delayjobs.desk.status import external_dags, incidents
from airflow_delayjobs.messaging.transport.addresses import recipient_key
from airflow_delayjobs.messaging.transport.channels import to_channel
from airflow_delayjobs.messaging.transport.message import message_id
from airflow_delayjobs.report_list import sharding
from tests.stored.literals import label_only, load

AT = datetime(2027, 3, 2, 9, tzinfo=UTC)
IDS = {
    "announcement key": lambda source: incidents.announcement_key(source, None, Announcement(AT)),
    "book asset": book.book_name,
    "chat key": lambda conn_id: to_channel(Chat(conn_id)).key,
    "delivery key": catalog_spec.delivery_key,
    "desk DAG": book.desk_id,
    "incident key": lambda source, number: incidents.incident_key(source, Incident(AT, number=number)),
    "message id": message_id,
    "notifier key": lambda conn_id, text: to_channel(Pager(conn_id, text)).key,
    "part of a large schedule": sharding._choose_shard,
    "recipient key": recipient_key,
    "row page": book.row_page_number,
    "saved list Variable": book.saved_list_name,
    "watched run checksums": external_dags._checksums,
}


class Pager(BaseNotifier):
    def __init__(self, conn_id, text):
        super().__init__()
        self.conn_id = conn_id
        self.text = text

    def notify(self, context):
        raise AssertionError("Only its key is needed.")


class Store(dict):
    def set(self, key, value, retention=None):
        self[key] = value


@pytest.mark.parametrize(("label", "literal"), load("ids"), ids=label_only)
def test_an_id_stays(label, literal):
    assert IDS[label](*literal["of"]) == literal["is"]


def keys_of_copies(monkeypatch, dag_id, task_id, run_id):
    copies = Store()
    monkeypatch.setattr(task_sdk, "asset_store", lambda name: copies)
    run = SimpleNamespace(dag_id=dag_id, run_id=run_id, run_after=AT, start_date=AT, clear_number=0)
    task = SimpleNamespace(task_id=task_id, map_index=None)
    DurableTaskStore({"task_state_store": Store(), "dag_run": run, "ti": task}).set("key", 1)
    return sorted(copies)


@pytest.mark.parametrize(("label", "literal"), load("copies"), ids=label_only)
def test_the_copies_of_a_tasks_state_keep_their_keys(label, literal, monkeypatch):
    assert keys_of_copies(monkeypatch, *literal["of"]) == literal["is"]


def catalog_ids(dag_files, literal):
    (dag_files.folder / "reports.csv").write_text("\n".join(literal["list"]), encoding="utf-8")
    (dag_files.folder / "sales.sql").write_text("SELECT 1 AS region")
    dags = dag_files.parse("\n".join(literal["dag_file"]))
    parsed = dags["shop_desk"].get_task("desk")._spec
    return {
        "tasks": {dag_id: sorted(dag.task_ids) for dag_id, dag in dags.items()},
        "rows": {
            key: [row.setup.schedule, row.setup.task_id, row.content] for key, row in parsed.rows.items()
        },
        "sources": {key: source.check for key, source in parsed.sources.items()},
    }


@pytest.mark.parametrize(("label", "literal"), load("catalog"), ids=label_only)
def test_a_catalog_keeps_its_ids_and_digests(label, literal, dag_files):
    """With other ids a DAG loses its history, and with other digests an upgrade counts as an edit."""
    assert catalog_ids(dag_files, literal) == literal["ids"]

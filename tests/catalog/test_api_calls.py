"""The calls to the API server that a report makes on its first try in a scheduled run."""

import traceback
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

import pytest
import time_machine
from airflow.models.dagrun import DagRun
from airflow.sdk import get_current_context
from airflow.sdk.execution_time.supervisor import InProcessSupervisorComms
from sqlalchemy import event

from airflow_delayjobs.desk.guard import wrong_data
from dev.dag_files import FinishedRun
from tests.catalog.test_recipes import MONDAY, open_book

CATALOG = """
readers = ["ann@example.com", "bob@example.com"]
report_dags(
    [Report({name!r}, "Sales", "dw", "12:00", recipients=readers)],
    name={name!r}, timezone="UTC", sources={{"dw": Source("warehouse", "SELECT 1")}}, {sender},
)
"""
BEFORE_SENDING = [
    "get acts",
    "get rows",
    "get delayjobs_status",
    "get claim",
    "get sent",
    "set delayjobs_tries",
]


@pytest.fixture
def scheduled_runs(metadata_db):
    """Make ``dag.test()`` create scheduled runs of the reports' DAGs, in place of manual ones."""

    def set_type(_mapper, _connection, run):
        if not run.dag_id.endswith("_desk"):
            run.run_type = "scheduled"

    event.listen(DagRun, "before_insert", set_type)
    yield
    event.remove(DagRun, "before_insert", set_type)


@pytest.fixture
def calls(monkeypatch):
    """Collect, by task id, the requests that the provider's code makes. Airflow's own vary by release."""
    by_task, send = defaultdict(list), InProcessSupervisorComms.send

    def record(self, msg):
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        kind, key = type(msg).__name__, getattr(msg, "key", "").partition("/")[0]
        is_local = kind == "MaskSecret"  # The supervisor handles it.
        if not is_local and any(module.startswith("airflow_delayjobs.") for module in modules):
            with suppress(RuntimeError):  # No task is running.
                by_task[get_current_context()["ti"].task_id].append(f"{kind[:3].lower()} {key or kind}")
        return send(self, msg)

    monkeypatch.setattr(InProcessSupervisorComms, "send", record)
    return by_task


@pytest.fixture
def send_report(dag_files, scheduled_runs, sqlite_warehouse, mailbox, calls):
    def send_report(name, sender):
        with time_machine.travel(MONDAY - timedelta(hours=1)) as clock:
            dags = dag_files.parse(CATALOG.format(name=name, sender=sender))
            open_book(dags[f"{name}_desk"])
            clock.move_to(MONDAY)
            assert FinishedRun(dags[f"{name}_1200_daily"].test(logical_date=MONDAY)).states[name] == "success"
        return calls[name]

    return send_report


def test_a_users_own_report_makes_eight_calls(send_report):
    made = send_report("calls_own", "run=lambda report, run_date: None")
    assert made == [*BEFORE_SENDING, "get sent", "set sent"]


def test_a_built_in_mail_makes_ten_calls_and_one_for_each_reader(send_report, mailbox, monkeypatch):
    monkeypatch.setattr(wrong_data, "RECALL_POLL_INTERVAL", timedelta(days=1))  # A slow machine would poll.
    mail = "QueryEmailOperator(conn_id='warehouse', sql='SELECT 1', subject='Sales', to=readers, **task)"
    made = send_report("calls_mail", f"operator=lambda report, **task: {mail}")
    assert len(mailbox.messages) == 2
    receipts = ["get sent", "set sent", "set sent", "set delayjobs_receipts"]
    assert made == [*BEFORE_SENDING, "get delayjobs_sent_0", *receipts, "get delayjobs_mail"]

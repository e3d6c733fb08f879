"""The steps of docs/guides/backup.md, on a metadata database that is really backed up and restored."""

import contextlib
import os
import re
import sqlite3
from datetime import timedelta

import pytest
import time_machine
from airflow.models import DagRun

from airflow_delayjobs import Report
from airflow_delayjobs.messaging.transport import redirect
from tests.catalog.test_recipes import MONDAY, ROOT, open_book, run_desk

PAGE = (ROOT / "docs/guides/backup.md").read_text(encoding="utf-8")
[(OPTION, CATCH_ALL)] = re.findall(r"export (\w+)=(\S+)", PAGE)
[OWN_CODE] = re.findall(r"^```python\n(.*?)^```", PAGE, re.S | re.M)
ANN = "ann@example.com"
CATALOG = """
report_dags(
    [Report("sales", "Sales", "dw", "12:00", recipients="ann@example.com", delivery="email")],
    name={name!r}, timezone="UTC", sources={{"dw": Source("warehouse", "SELECT 1")}},
    operator=lambda report, **task: QueryEmailOperator(
        conn_id="warehouse", sql="SELECT 1", to="ann@example.com", subject="Sales", **task
    ),
)
"""


@contextlib.contextmanager
def restored_afterwards():
    path = os.path.join(os.environ["AIRFLOW_HOME"], "airflow.db")
    with (
        contextlib.closing(sqlite3.connect(path)) as database,
        contextlib.closing(sqlite3.connect(":memory:")) as backup,
    ):
        database.backup(backup)
        yield
        backup.backup(database)


@pytest.mark.parametrize("follows_the_steps", [False, True])
def test_only_the_steps_keep_the_desk_from_sending_a_report_again(
    follows_the_steps, dag_files, metadata_db, sqlite_warehouse, mailbox, monkeypatch
):
    name = f"restore_{follows_the_steps}".lower()
    monkeypatch.setattr(redirect, "is_dry_run", lambda: False)  # A real run writes to the book.
    with time_machine.travel(MONDAY - timedelta(hours=1)) as clock:
        dags = dag_files.parse(CATALOG.format(name=name))
        desk, reports = dags[f"{name}_desk"], dags[f"{name}_1200_daily"]
        open_book(desk)
        with restored_afterwards():
            clock.shift(timedelta(hours=1))
            reports.test(logical_date=MONDAY)
        clock.shift(timedelta(hours=2))
        if follows_the_steps:
            with monkeypatch.context() as patch:
                patch.setenv(OPTION, CATCH_ALL)
                reports.test(logical_date=MONDAY)
                run_desk(desk, clock)
            assert mailbox.subjects(CATCH_ALL) == [f"[For {ANN}] Sales"]
        run_desk(desk, clock)

    make_ups = [run for run in DagRun.find(reports.dag_id) if run.run_id.startswith("make_up__")]
    if follows_the_steps:
        assert (make_ups, mailbox.subjects(ANN)) == ([], ["Sales"])
    else:
        assert make_ups


@pytest.mark.parametrize(("address", "output"), [("", "Sending Sales for today\n"), (CATCH_ALL, "")])
def test_the_function_sends_nothing_while_mail_is_redirected(address, output, monkeypatch, capsys):
    monkeypatch.setenv(OPTION, address)
    exec(OWN_CODE, names := {})
    names["deliver"](Report("sales", "Sales"), "today")
    assert capsys.readouterr().out == output

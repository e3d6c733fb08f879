"""Follow docs/guides/month-end-close.md from start to end, with ``dag.test()`` in place of the scheduler."""

import io
import os
import re
import shlex
import subprocess
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest
import time_machine
from airflow.models import DagRun, dagrun

from dev.mailbox import text_of
from tests.catalog.test_recipes import ROOT, open_book, pdf_words, run_desk

PAGE = (ROOT / "docs/guides/month-end-close.md").read_text(encoding="utf-8")
SHELL = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.S | re.M)).replace("\\\n", "").splitlines()
[SAVED_FILES] = re.findall(r"^```text\n(.*?)^```", PAGE, re.S | re.M)
DUE = datetime(2026, 12, 31, 23, 30, tzinfo=UTC)  # 09:30 on a holiday, and in another month than in UTC
ZONE = "Etc/GMT-10"
READERS = {
    "cfo@example.com": "Income statement",
    "sales@example.com": "Department results",
    "workshop@example.com": "Department results",
    "controller@example.com": "Department results",
    "board@example.com": "Board pack",
    "auditor@example.org": "Board pack",
}


def commands(start):
    """Return the arguments of the page's commands that start with these words."""
    return [shlex.split(line.removeprefix(start)) for line in SHELL if line.startswith(start)]


def copy_example(folder):
    """Run the page's shell lines that copy the example, with a fixed clock."""
    examples, *copies = [line for line in SHELL if line.startswith(("examples=", "cp ", "sed "))]
    script = "\n".join(["date() { echo 09:30; }", examples, shlex.join(["cd", str(folder)]), *copies])
    subprocess.run(["bash", "-ec", script], cwd=ROOT, env=os.environ | {"TZ": ZONE}, check=True)
    return (folder / "month_end_close.py").read_text()


def run_reissue(dag):
    """Execute the run that the desk has queued. ``dag.test()`` would create a manual run of its own."""
    [queued] = [run for run in DagRun.find(dag.dag_id) if run.state == "queued"]

    def start_queued(*, dag, session, **_):
        run = session.get(DagRun, queued.id)
        run.dag = dag
        run.set_state("running")
        session.commit()
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dagrun, "get_or_create_dagrun", start_queued)
        return dag.test()


def rows_of(mail):
    [file] = mail.iter_attachments()
    assert file.get_filename() == "Department results 2026-12.xlsx"
    return list(openpyxl.load_workbook(io.BytesIO(file.get_content())).active.values)[1:]


def test_the_close(dag_files, metadata_db, sqlite_warehouse, mailbox, cli, act, monkeypatch):
    [create], [insert], [fix] = commands("sql ")
    assert commands("airflow dags trigger ") == [["close_load"]] * 2
    preview, _, recall, reissue, sent = commands("airflow delayjobs ")
    monkeypatch.chdir(dag_files.folder)
    [load_log] = re.findall(r"Create the table `(.*?)`", PAGE)
    sqlite_warehouse.execute("DROP TABLE load_log")
    sqlite_warehouse.execute(f"CREATE TABLE {load_log}")
    sqlite_warehouse.execute(create)
    sqlite_warehouse.execute(insert)

    with time_machine.travel(DUE - timedelta(minutes=1)) as clock:
        dags = dag_files.parse(copy_example(dag_files.folder), "month_end_close.py")
        assert set(dags) == {"close_load", "close_0930_daily", "close_desk"}
        load, reports, desk = dags["close_load"], dags["close_0930_daily"], dags["close_desk"]
        previewed = cli(*preview)
        assert previewed.exit is None
        assert all(row["schedule"].endswith(", even on CA-QC holidays") for row in previewed.rows)
        assert len(previewed.rows) == 3
        open_book(desk)
        clock.shift(timedelta(minutes=1))

        assert load.test().state == reports.test(logical_date=DUE).state == "success"
        run_desk(desk, clock)
        assert rows_of(*mailbox.to("workshop@example.com")) == [("Workshop", "Parts", -250)]
        assert len(rows_of(*mailbox.to("controller@example.com"))) == 3

        assert act(*recall).exit is None
        run_desk(desk, clock)
        sqlite_warehouse.execute(fix)
        assert load.test().state == "success"
        assert act(*reissue).exit is None
        for _ in range(2):  # The pack gets its own run, once its inputs have been corrected.
            run_desk(desk, clock)
            assert run_reissue(reports).state == "success"
        run_desk(desk, clock)
        assert cli(*sent).exit is None

    note = recall[recall.index("--note") + 1]
    for reader, name in READERS.items():
        assert mailbox.subjects(reader) == [
            f"{name} 2026-12",
            f"{name} is withdrawn (1 January 2027)",
            f"Corrected: {name} 2026-12",
        ]
        assert all(note in text_of(mail) for mail in mailbox.to(reader)[1:])
    corrected = mailbox.to("cfo@example.com")[-1]
    words = ["Account", "2026-12", "Parts", "-2500", "Revenue", "9000", "Travel", "-400"]
    assert pdf_words(corrected) == {"Income statement 2026-12.pdf": words}
    mailed = [file for mail in mailbox.to("auditor@example.org") for file in mail.iter_attachments()]
    saved = sorted((dag_files.folder / sent[-1]).iterdir())
    assert [file.name for file in saved] == SAVED_FILES.splitlines()
    assert {file.read_bytes() for file in saved} == {file.get_content() for file in mailed}

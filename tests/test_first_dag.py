"""Follow docs/getting-started/first-dag.md with its own commands and DAG, without Airflow's services."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import time_machine
from airflow import settings
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db
from airflow.models import DagModel, DagRun
from airflow.timetables.base import TimeRestriction
from airflow.utils.session import create_session

from dev.dag_files import FinishedRun
from dev.mailbox import text_of
from dev.shop import morning_zone
from dev.tutorial import write_shell_setup

PAGE = (Path(__file__).parents[1] / "docs/getting-started/first-dag.md").read_text()
WRITE_DAG, LIST_DAGS, START_RUN, LOAD_DATA = re.findall(r"^```sh\n(.*?)^```", PAGE, re.S | re.M)
SHOWN_MAILS = re.findall(r"^```text\n(.*?)^```", PAGE, re.S | re.M)
READER = "sales@example.com"


@pytest.fixture
def shell(dag_files, sqlite_warehouse, tmp_path, monkeypatch):
    """Run commands as the second terminal of ``make tutorial`` does, against this process's databases."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Its cache misses a rewrite within one second.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    airflow = SimpleNamespace(env={**os.environ, "PATH": path}, home=tmp_path, dags=dag_files.folder)
    started_in = morning_zone()

    def run(commands, zone=started_in):
        setup = write_shell_setup(airflow, sqlite_warehouse, zone).read_text()
        done = subprocess.run(["bash", "-ec", setup + commands], capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, f"{commands}\n{done.stderr}"
        return done.stdout

    return run


def parse(folder):
    bag = DagBag(folder / "daily_sales.py", bundle_name="dags-folder", bundle_path=folder)
    assert bag.import_errors == {}
    return bag


def run_dag(folder, timeout):
    """Run the page's DAG. ``dag.test()`` runs one task at a time, so the sensor must reschedule."""
    file = folder / "daily_sales.py"
    waits = r'poke_interval="10 seconds",\s+timeout="10 minutes"'
    source, count = re.subn(waits, f'poke_interval=1, timeout={timeout}, mode="reschedule"', file.read_text())
    assert count == 1
    file.write_text(source)
    return FinishedRun(parse(folder).dags["daily_sales"].test(logical_date=None))


def without_times(text):
    return re.sub(r"(\w+day )?\d+ [A-Z][a-z]+ \d{4}|\d\d:\d\d (UTC|GMT)([+-]\d\d)?", "TIME", text).split()


def copy_database_without_other_dags(path):
    """``dags list`` loads every stored DAG, and other tests leave some that only they can load."""
    with (
        closing(sqlite3.connect(settings.engine.url.database)) as shared,
        closing(sqlite3.connect(path)) as copy,
    ):
        shared.backup(copy)
        copy.execute("DELETE FROM serialized_dag WHERE dag_id <> 'daily_sales'")
        copy.commit()
    return f"sqlite:///{path}"


def test_the_commands_start_a_manual_run(metadata_db, shell, dag_files, tmp_path):
    shell(WRITE_DAG)
    DagBundlesManager().sync_bundles_to_db()  # These two calls stand in for the DAG processor.
    sync_bag_to_db(parse(dag_files.folder), "dags-folder", None)
    database = copy_database_without_other_dags(tmp_path / "copy.db")
    assert "daily_sales" in shell(f"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN={database} {LIST_DAGS}")
    with create_session() as session:
        session.get(DagModel, "daily_sales").is_paused = True  # Another test may have unpaused it.
    assert re.search(r"daily_sales +\| True", shell(START_RUN))
    with create_session() as session:
        [run] = DagRun.find(dag_id="daily_sales", state="queued", session=session)
        assert (run.run_type, run.logical_date) == ("manual", None)
        assert not session.get(DagModel, "daily_sales").is_paused


def test_the_reader_gets_the_mails_that_the_page_shows(metadata_db, shell, dag_files, mailbox):
    class LoadAfterFirstMail(list):
        def append(self, message):
            super().append(message)
            if len(self) == 1:
                shell(LOAD_DATA)

    mailbox.messages = LoadAfterFirstMail()
    shell(WRITE_DAG)
    run = run_dag(dag_files.folder, timeout=120)
    assert run.states == dict.fromkeys(["wait", "delay", "report", "outcome"], "success")
    mails = [f"To: {mail['To']}\nSubject: {mail['Subject']}\n\n{text_of(mail)}" for mail in mailbox.messages]
    assert list(map(without_times, mails)) == list(map(without_times, SHOWN_MAILS))


def test_without_data_the_report_runs_and_is_incomplete(metadata_db, shell, dag_files, mailbox):
    shell(WRITE_DAG)
    assert run_dag(dag_files.folder, timeout=0).states["report"] == "success"
    [subject] = mailbox.subjects(READER)
    assert subject.startswith("Daily sales is incomplete") and "Daily sales is incomplete" in PAGE


def test_no_scheduled_run_or_midnight_interrupts_the_reader(shell, dag_files, sqlite_warehouse):
    """A scheduled run would send a second pair of mails, and a new day would change the date to load."""
    for hour in range(24):
        start = datetime(2027, 7, 1 + hour % 7, hour, 59 * (hour % 2), tzinfo=UTC)  # The 5th is a holiday.
        with time_machine.travel(start):
            sqlite_warehouse.execute("DROP TABLE IF EXISTS orders")
            shell(WRITE_DAG, morning_zone())
            dag = parse(dag_files.folder).dags["daily_sales"]
            first_run = dag.timetable.next_dagrun_info(
                last_automated_data_interval=None, restriction=TimeRestriction(None, None, dag.catchup)
            )
        end, zone = start + timedelta(hours=12), dag.timetable.timezone
        assert first_run.run_after > end
        assert start.astimezone(zone).date() == end.astimezone(zone).date()

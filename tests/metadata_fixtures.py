"""A metadata database that holds only the test's DAGs, at a fixed moment, and the CLI that reads it."""

import json
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from types import SimpleNamespace

import pytest
import time_machine
from airflow.jobs.job import Job
from airflow.models import DagModel, DagRun, Log, Trigger
from airflow.models.asset import AssetWatcherModel
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.errors import ParseImportError
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow.utils.session import create_session
from sqlalchemy import delete, select, update

from airflow_delayjobs import (
    CompletionEmailOperator,
    DataReadySensor,
    DelayEmailOperator,
    Source,
    report_dags,
)
from airflow_delayjobs.admin.db.catalog_backend import AssetStore
from airflow_delayjobs.admin.db.catalogs import find_book_ids, load_catalogs
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint, ManualRuns
from airflow_delayjobs.desk.model.day_records import DayRecord, DeliveryRecord
from airflow_delayjobs.desk.model.revisions import Receipt, Revision
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.model.tracked_reports import sync_tracked_reports
from airflow_delayjobs.desk.planner.planner import build_plan
from airflow_delayjobs.readiness.result import CheckResult, Shortfall
from airflow_delayjobs.readiness.wait_state import STATUS_KEY, Wait
from dev.seed_history import Rows, store_dags


class OwnDelayMail(DelayEmailOperator):
    """Shops subclass the mail tasks, and the page must still know them."""


class OwnCompletionMail(CompletionEmailOperator):
    pass


class Shop(Rows):
    now = datetime(2027, 3, 10, 14, 30, tzinfo=UTC)
    """A Wednesday, 09:30 in New York, four days before its clocks go forward."""

    def job(self, dag_id, schedule="0 9 * * *", paused=False, **arguments):
        with DAG(dag_id, schedule=schedule, **arguments) as dag:
            EmptyOperator(task_id="work")
        store_dags([dag], paused)

    def report(self, dag_id, conn_id="warehouse", to="ann@example.com", schedule="0 14 * * *"):
        with DAG(dag_id, schedule=schedule) as dag:
            wait = DataReadySensor(task_id="wait", conn_id=conn_id, sql="SELECT 1")
            warn = OwnDelayMail(task_id="warn", sensor=wait, to=to)
            work = EmptyOperator(task_id="work", task_display_name=f"Report of {dag_id}")
            wait >> work >> OwnCompletionMail(task_id="done", delay_email=warn)
        store_dags([dag])

    def due(self, days_ago):
        return self.now.replace(minute=0) - timedelta(days=days_ago)

    def status(self, source, since, checked, ready=False, value=0):
        wait = Wait(source, 60, since, since + timedelta(hours=8), None, "fail")
        if checked > since:
            wait = wait.after_check(CheckResult(False, 0), since, since)
        return {STATUS_KEY: wait.after_check(CheckResult(ready, value), checked, checked).to_stored()}

    def landed(self, dag_id, days_ago, late_minutes, source="Sales", **run):
        """A run whose data came that late, and whose work then took ten minutes."""
        due = self.due(days_ago)
        ready = due + timedelta(minutes=late_minutes)
        row = self.run(dag_id, due, ready + timedelta(minutes=10), **run)
        self.task(row, "wait", "success", due, ready, xcoms=self.status(source, due, ready, True))
        self.task(row, "work", "success", ready, row["end_date"])
        return row

    def waiting(self, dag_id, source="Sales", state="deferred", checked=None, value=0, **task):
        row = self.run(dag_id, self.due(0), None, "running")
        status = self.status(source, self.due(0), checked or self.now, value=value)
        return row, self.task(row, "wait", state, self.due(0), xcoms=status, **task)

    def missed(self, dag_id, source="Sales", days_ago=0):
        """A run whose sensor gave up after 20 minutes."""
        due = self.due(days_ago)
        end = due + timedelta(minutes=20)
        row, status = self.run(dag_id, due, end, "failed"), self.status(source, due, end)
        status[STATUS_KEY]["phase"] = "gave_up"
        self.task(row, "wait", "failed", due, end, xcoms=status)
        self.task(row, "work", "upstream_failed")
        for mail in ("warn", "done"):
            self.task(row, mail, "success", due, end)

    def break_file(self, name):
        """As the DAG processor does when the file of the active DAGs no longer imports."""
        with create_session() as session:
            session.add(ParseImportError(filename=name, bundle_name="seeded", stacktrace="SyntaxError"))
            session.execute(
                update(DagModel).where(~DagModel.is_stale).values(relative_fileloc=name, is_stale=True)
            )


REPORTS = """code,name,at,source,recipients
r1,Early,13:00,Orders,ann@example.com
r2,Margins,14:00,Orders,ann@example.com; bob@example.com
r3,Both,14:00,Orders + Ledger,cy@example.com
r4,Evening,20:00,Orders,ann@example.com
"""


def bad_row_names(plan):
    return {code: name for code, name in plan.bad.items() if code not in plan.rows}


class Catalog:
    """A catalog whose desk began its book this morning, and has a triggerer."""

    def __init__(self, shop, path, name="shop", admin="bi@example.com", **of_orders):
        sources = {
            "Orders": Source("warehouse", "SELECT 1", owner="etl@example.com", **of_orders),
            "Ledger": Source("warehouse", "SELECT 2"),
        }
        dags = report_dags(path, name=name, sources=sources, timezone="UTC", run=print, admin=admin)
        store_dags(dags)
        self.name, self.shop, self.dags = name, shop, {dag.dag_id: dag for dag in dags}
        desk, began, today = (
            self.dags[f"{name}_desk"].get_task("desk"),
            shop.now.replace(hour=6),
            shop.now.date(),
        )
        week = (today - timedelta(days=3), today + timedelta(days=3))
        dues = {key: desk._catalog.due_times(timing, *week) for key, timing in desk._schedules.items()}
        with create_session() as session:
            book = self._book(session)
            book.put(CatalogCalendar("UTC", 0, desk._spec.sources, dues, bad_row_names(desk._spec)))
            book.put_rows(sync_tracked_reports({}, desk._spec, began, began, is_new=True))
            book.put(Checkpoint(began, today - timedelta(days=30)))
            session.add(job := Job(job_type="TriggererJob", state="running"))
            session.flush()
            session.execute(update(Trigger).values(triggerer_id=job.id, created_date=began))

    def _book(self, session):
        return Book(AssetStore(session, find_book_ids(session, [self.name])[self.name]))

    def put(self, record, *path):
        with create_session() as session:
            self._book(session).put(record, *path)

    def get(self, kind, *path):
        with create_session() as session:
            return self._book(session).get(kind, *path)

    def days(self):
        with create_session() as session:
            [stored] = load_catalogs(session, load_dags(session), self.shop.now)
            return build_plan(stored.book, stored.run_states, self.shop.now).days

    def dag_id(self, hour):
        return f"{self.name}_{hour}00_daily"

    def run(self, hour, by_hand=False, **tasks):
        """Today's run. Each source is "waiting", "short", "ready", "gave_up", "released" or "marked"."""
        shop, dag = self.shop, self.dags[self.dag_id(hour)]
        due = shop.now.replace(hour=hour, minute=int(by_hand))
        over = all(tasks.get(task.task_id) for task in dag.leaves)
        run = shop.run(
            dag.dag_id, due, None, "failed" if over else "running", "manual" if by_hand else "scheduled"
        )
        for task in dag.tasks:
            if not (how := tasks.get(getattr(task, "source", None))):
                ran = (state := tasks.get(task.task_id)) in ("success", "failed")
                shop.task(run, task.task_id, state, due if ran else None)
                continue
            checked = shop.now if how == "waiting" else due + timedelta(minutes=20)
            wait = Wait.from_stored(shop.status(task.source, due, checked, how == "ready")[STATUS_KEY])
            wait = replace(wait, phase="gave_up" if how == "gave_up" else wait.phase, named=True)
            if task.source == "Ledger":
                wait = replace(wait, deadline=due + timedelta(hours=1))
            if how == "short":
                wait = replace(
                    wait, checked_at=shop.now, value=5000, size=5000, short=Shortfall(5000, 25_100, 50_200)
                )
            state = {
                "waiting": "deferred",
                "short": "deferred",
                "ready": "success",
                "released": "success",
            }.get(how, "failed")
            shop.task(run, task.task_id, state, due, xcoms={STATUS_KEY: wait.to_stored()})
        shop.save()
        if by_hand:
            self.put(ManualRuns({run["run_id"]: due}), dag.dag_id)
        return run

    def went(self, code, hour, day, to="ann@example.com", source="Orders", **revision):
        """Put in the book that a report went on time, as its task and the desk would."""
        due = datetime.combine(day, time(hour), UTC)
        record, key = self.get(DayRecord, day) or DayRecord(), f"{code}/1"
        delivery = DeliveryRecord(
            code, code.upper(), due, sources=[source], outcome=DeliveryState.READY, ended_at=due
        )
        self.put(replace(record, deliveries=record.deliveries | {key: delivery}), day)
        receipts = [Receipt(address, due) for address in to.split()]
        self.put(
            Revision(self.dag_id(hour), "a_run", due, due, True, receipts=receipts, **revision), day, key
        )

    def morning(self):
        self.run(13, Orders="waiting")
        self.run(14, Orders="waiting", Ledger="waiting")


@pytest.fixture
def open_catalog(shop, tmp_path):
    def open_with(text, **more):
        (tmp_path / "shop.csv").write_text(text)
        return Catalog(shop, tmp_path / "shop.csv", **more)

    return open_with


@pytest.fixture
def catalog(open_catalog):
    return open_catalog(REPORTS)


@pytest.fixture
def shop(metadata_db):
    with create_session() as session:
        session.execute(update(DagModel).values(is_stale=True, is_paused=False))
        for model in (DagRun, AssetWatcherModel, AssetStateStoreModel, ParseImportError, Log, Job):
            session.execute(delete(model))
    with time_machine.travel(Shop.now, tick=False):
        yield Shop()
    with create_session() as session:
        ours = select(DagModel.dag_id).where(DagModel.bundle_name == "seeded")
        session.execute(delete(DagRun).where(DagRun.dag_id.in_(ours)))
        session.execute(update(DagModel).where(DagModel.bundle_name == "seeded").values(is_stale=True))


@pytest.fixture
def cli(capsys):
    """Runs ``airflow delayjobs ...``. The result has ``rows``, ``out``, ``err`` and ``exit``."""
    from airflow.cli.cli_parser import get_parser

    def run(*arguments, output="json"):
        capsys.readouterr()
        arguments += ("-o", output) if output else ()
        args, code = get_parser().parse_args(["delayjobs", *map(str, arguments)]), None
        try:
            args.func(args)
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        rows = json.loads(out) if out and output == "json" else None
        return SimpleNamespace(rows=rows, out=out, err=err, exit=code)

    return run


@pytest.fixture
def act(cli):
    """Runs a command that has no rows."""
    return lambda *arguments: cli(*arguments, output=None)

"""A metadata database that holds only the test's DAGs, at a fixed moment, and the CLI that reads it."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import time_machine
from airflow.models import DagModel, DagRun
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow.utils.session import create_session
from sqlalchemy import delete, select, update

from airflow_delayjobs import CompletionEmailOperator, DataReadySensor, DelayEmailOperator
from airflow_delayjobs.waiting.wait import STATUS_KEY, Answer, Wait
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
            wait = wait.after(Answer(False, 0), since, since)
        return {STATUS_KEY: wait.after(Answer(ready, value), checked, checked).to_stored()}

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


@pytest.fixture
def shop(metadata_db):
    with create_session() as session:
        session.execute(update(DagModel).values(is_stale=True))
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
        args, code = get_parser().parse_args(["delayjobs", *map(str, arguments), "-o", output]), None
        try:
            args.func(args)
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        rows = json.loads(out) if out and output == "json" else None
        return SimpleNamespace(rows=rows, out=out, err=err, exit=code)

    return run

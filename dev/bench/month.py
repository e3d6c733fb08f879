"""The time and memory that the Reports view takes for a month of 300 hourly reports."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta

from dev import postgres
from dev.local_airflow import LocalAirflow

REPORTS, REPEATS = 300, 3
MONTH = date(2027, 3, 1)
NOW = datetime(2027, 4, 5, 0, 5, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def one_day(day, plan):
    """Its record and its revisions. The load of 06:00 is an hour late, and one report in a hundred fails."""
    from airflow_delayjobs.desk.model.day_records import DayRecord, DeliveryRecord, Incident
    from airflow_delayjobs.desk.model.revisions import Receipt, Revision
    from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState
    from airflow_delayjobs.messaging.notices.events import Reason

    midnight = datetime.combine(day, datetime.min.time(), UTC)
    incident = Incident(midnight + 360 * MINUTE, IncidentState.ARRIVED, landed_at=midnight + 420 * MINUTE)
    record, revisions = DayRecord(incidents={"dw": incident}), {}
    for number, (code, row) in enumerate(plan.rows.items()):
        for hour in range(24):
            key, due = f"{code}/{hour + 1}", midnight + 60 * hour * MINUTE
            end = due + (62 if hour == 6 else 2) * MINUTE
            outcome = (DeliveryState.NOT_COMING, Reason.NOT_MADE)
            if number % 100 or hour:
                outcome, receipts = (
                    (DeliveryState.READY, Reason.ARRIVED),
                    [Receipt(f"{code}@example.com", end)],
                )
                revisions[key] = Revision(row.setup.dag_id, "run", due, end, True, receipts=receipts)
            record.deliveries[key] = DeliveryRecord(
                row.code, row.name, due, None, ["dw"], *outcome, ended_at=end
            )
    return record, revisions


class Rows(dict):
    """A store whose keys go to the database in one insert."""

    set = dict.__setitem__

    def delete(self, key):
        self.pop(key, None)


def fill():
    from airflow.models.asset_state_store import AssetStateStoreModel
    from airflow.utils.session import create_session
    from sqlalchemy import insert

    from airflow_delayjobs import Report, Source, report_dags
    from airflow_delayjobs.admin.db.catalogs import find_book_ids
    from airflow_delayjobs.desk.book.book import Book
    from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
    from airflow_delayjobs.desk.model.tracked_reports import sync_tracked_reports
    from airflow_delayjobs.desk.runtime import recorder
    from dev.seed_history import store_dags

    hours = "; ".join(f"{hour:02}:00" for hour in range(24))
    reports = [Report(f"r{number:03}", f"Report {number}", "dw", hours) for number in range(REPORTS)]
    dags = report_dags(
        reports, name="shop", sources={"dw": Source("dw", "SELECT 1")}, timezone="UTC", run=print
    )
    store_dags(dags)
    plan = next(dag for dag in dags if dag.dag_id == "shop_desk").get_task("desk")._spec
    began = datetime.combine(MONTH, datetime.min.time(), UTC)

    def save(rows):
        with create_session() as session:
            asset_id = find_book_ids(session, ["shop"])["shop"]
            values = [
                {"asset_id": asset_id, "key": key, "value": json.dumps(one)} for key, one in rows.items()
            ]
            session.execute(insert(AssetStateStoreModel), values)

    book = Book(rows := Rows())
    book.put(Checkpoint(began, MONTH, ran_at=NOW))
    book.put(CatalogCalendar("UTC", 0, plan.sources, {}))
    book.put_rows(sync_tracked_reports({}, plan, began, began, is_new=True))
    save(rows)
    for day in (MONTH + timedelta(days=count) for count in range(31)):
        book, (record, revisions) = Book(rows := Rows()), one_day(day, plan)
        for key, revision in revisions.items():
            book.put_revision(revision, day, key, 1)
        book.put(recorder.with_sending_times(day, record, book), day)
        recorder.record_summary(day, book, NOW)
        save(rows)


def measure(what):
    """In a new process that has answered one small request, as an API server's has."""
    from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
    from airflow_delayjobs.admin.views import reports

    work = {
        "the month": lambda: reports.rows_for_month(FULL_ACCESS, NOW, MONTH),
        "the month, searched by reader": lambda: reports.rows_for_month(
            FULL_ACCESS, NOW, MONTH, "r007@example.com"
        ),
        "one report's days": lambda: reports.rows_for_report(FULL_ACCESS, NOW, MONTH, "r007"),
        "one day": lambda: reports.rows_for_day(FULL_ACCESS, NOW, MONTH),
    }[what]
    reports.rows_for_month(FULL_ACCESS, NOW, date(2020, 1, 1))
    memory, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    rows = work().rows
    seconds, grown = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory
    print(json.dumps([seconds, grown / 1024, len(rows)]))


def main():
    with ExitStack() as stack:
        home, cluster, database = stack.enter_context(tempfile.TemporaryDirectory()), None, None
        if postgres.binaries():
            cluster = stack.enter_context(postgres.Postgres())
            cluster.create("airflow")
            database = cluster.uri("airflow", "postgresql+psycopg")
        airflow = LocalAirflow(home, database=database, env={"AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"})
        airflow.cli("db", "migrate")

        def stage(call):
            command = [sys.executable, "-c", f"from dev.bench.month import *; {call}"]
            return subprocess.run(command, env=airflow.env, check=True, stdout=subprocess.PIPE).stdout

        stage("fill()")
        if cluster:
            cluster.execute("airflow", "VACUUM ANALYZE")
        print(
            f"{REPORTS} hourly reports, on {'PostgreSQL' if cluster else 'SQLite'}; the median of {REPEATS}"
        )
        for what in ("the month", "the month, searched by reader", "one report's days", "one day"):
            tries = sorted(json.loads(stage(f"measure({what!r})").splitlines()[-1]) for _ in range(REPEATS))
            seconds, megabytes, rows = tries[REPEATS // 2]
            print(f"  {what:30} {seconds:5.2f} s  {megabytes:3.0f} MB  {rows:,} rows")


if __name__ == "__main__":
    main()

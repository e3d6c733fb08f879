"""Write in a catalog's book what its desk would have, had it seen the made-up runs."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime

from airflow.utils.session import create_session

from airflow_delayjobs.admin.db.catalog_backend import AssetStore
from airflow_delayjobs.admin.db.catalogs import find_book_ids
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_spec import delivery_key
from airflow_delayjobs.desk.model.day_records import ArrivalHistory, DayRecord, DeliveryRecord, Incident
from airflow_delayjobs.desk.model.revisions import Revision
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState
from airflow_delayjobs.desk.runtime.recorder import record_summary
from airflow_delayjobs.messaging.notices.events import Reason


def seed_book(desk, runs):
    """:param runs: Each one's ``Run``, and by task id the task's state, its end and a sensor's ``Wait``."""
    plan, days, sent = desk._spec, defaultdict(DayRecord), {}
    for run, tasks in sorted(runs, key=lambda one: one[0].due):
        for code, row in plan.rows.items():
            if row.setup.watched or row.setup.dag_id != run.dag_id:
                continue
            record, (state, end, _) = days[run.date], tasks[row.setup.task_id]
            waits = {source: tasks[plan.sources[source].sensor][2] for source in row.setup.sources}
            for source, wait in waits.items():
                _note_wait(record, source, wait)
            had_data = all(wait.phase == "ready" for wait in waits.values())
            key = delivery_key(code, 1 + sum(one.code == row.code for one in record.deliveries.values()))
            outcome, reason = "not_coming", "not_made" if had_data else "no_data"
            if state == "success":
                outcome, reason = ("ready", "arrived") if had_data else ("incomplete", "went_ahead")
                sent[run.date, key] = Revision(run.dag_id, run.run_id, run.due, end, had_data)
            delivery = DeliveryRecord(
                row.code, row.name, run.due, None, row.setup.sources, DeliveryState(outcome), Reason(reason)
            )
            record.deliveries[key] = replace(delivery, last_news=outcome, ended_at=end)
    with create_session() as session:
        book = Book(AssetStore(session, find_book_ids(session, [desk.catalog_name])[desk.catalog_name]))
        for day, record in days.items():
            book.put(record, day)
        for path, report in sent.items():
            book.put(report, *path)
        for day in days:
            record_summary(day, book, datetime.now(UTC))
        for source in plan.sources:
            checked = {day: one for day, one in days.items() if source in {*one.seen, *one.incidents}}
            book.put(ArrivalHistory({str(day): one.seen.get(source) for day, one in checked.items()}), source)


def _note_wait(record, source, wait):
    landed = wait.checked_at if wait.phase == "ready" else None
    if landed:
        record.seen.setdefault(source, landed)
    if wait.late:
        state = IncidentState(
            "landed" if landed else "released" if wait.on_timeout == "succeed" else "gave_up"
        )
        record.incidents.setdefault(
            source, Incident(wait.started_at, state, landed_at=landed, last_news=str(state.notice_kind))
        )

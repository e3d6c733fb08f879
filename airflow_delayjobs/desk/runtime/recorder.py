"""What the desk writes about a day besides its record: sendings, landings and the day's summary."""

from __future__ import annotations

from dataclasses import replace
from datetime import date, datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.admin_actions import DayActions
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.day_records import ArrivalHistory, DayRecord, DaySummary, LoadSizes
from airflow_delayjobs.desk.model.limits import BOOK_RETENTION
from airflow_delayjobs.desk.model.revisions import Revision, assumed_receipts
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.planner.plan import DayPlan
from airflow_delayjobs.desk.status import sla
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.desk.sync import copy_records, incoming_transfers


def copy_sendings_of_moved(today: DayPlan, book: Book, services: Services) -> bool:
    """Take over the sendings that were under way when their reports moved here. True if there were any."""
    has_copied = False
    for entry in today.status.deliveries.values():
        owed = entry.delivery
        if not _may_have_gone_elsewhere(entry) or book.was_sent(today.day, owed.key):
            continue
        for origin in incoming_transfers.find_former_books(
            code_from_key(owed.key), book, services.other_books()
        ):
            copy_records.copy_revisions(origin, book, today.day, owed.key)
        has_copied |= book.was_sent(today.day, owed.key)
    return has_copied


def _may_have_gone_elsewhere(entry: StatusEntry) -> bool:
    """Each look costs calls, so it is made only before the desk ends a delivery or starts a run for it."""
    owed, status = entry
    return bool(owed.report.came_from) and (entry.has_just_ended or status.needs_run_at is not None)


def record_watched_sendings(today: DayPlan, book: Book, services: Services, now: datetime) -> None:
    """No task of this catalog sends a watched report, so the desk writes its revision."""
    for entry in today.status.deliveries.values():
        owed = entry.delivery
        if owed.row.setup.watched and entry.was_just_sent and not book.was_sent(today.day, owed.key):
            _record_watched(today.day, entry, book, services, now)


def _record_watched(day: date, entry: StatusEntry, book: Book, services: Services, now: datetime) -> None:
    owed, status = entry
    if not status.run:
        return
    _, ended_at = services.run_times(status.run, owed.row.setup.task_id) or (None, None)
    sent_at = ended_at or now
    readers, _ = services.readers(owed.row, owed.due)
    receipts = assumed_receipts(readers, owed.row.by_mail, sent_at)
    earlier_acts = DayActions([act for act in book.actions().for_day(day).actions if act.at <= sent_at])
    revision = Revision(
        *status.run,
        owed.due,
        sent_at,
        status.state is DeliveryState.READY,
        receipts=receipts,
        after_reissue=earlier_acts.reissued_at,
    )
    book.put_revision(revision, day, owed.key, 1)


def record_arrivals(today: DayPlan, calendar: CatalogCalendar, book: Book) -> None:
    """When each source landed. Once the day is over, one that has not counts as never having landed."""
    landings: dict[str, datetime | None] = dict(today.record.seen)
    for source in today.record.incidents if not today.is_open else ():
        if source in calendar.sources and today.status.is_late(source):
            landings.setdefault(source, None)
    for source, at in landings.items():
        days = (book.get(ArrivalHistory, source) or ArrivalHistory()).days | {str(today.day): at}
        book.put(ArrivalHistory({day: days[day] for day in sorted(days)[-BOOK_RETENTION.days :]}), source)


def record_sizes(today: DayPlan, book: Book, services: Services) -> None:
    """They go by data date, as that is the day whose weekday and holiday make a load large or small."""
    for source, size in today.status.sizes.items():
        data_date = services.data_date(source, today.day)
        days = (book.get(LoadSizes, source) or LoadSizes()).days | {str(data_date): size}
        book.put(LoadSizes({day: days[day] for day in sorted(days)[-BOOK_RETENTION.days :]}), source)


def with_sending_times(day: date, record: DayRecord, book: Book) -> DayRecord:
    """The record with the times of what may have gone late, so that no later run need look them up."""
    deliveries = dict(record.deliveries)
    for key, delivery in record.deliveries.items():
        if sla.lacks_sending_time(delivery):
            deliveries[key] = replace(delivery, sent_at=sla.find_sent_time(book, day, key, delivery))
    return replace(record, deliveries=deliveries)


def with_sources_used(today: DayPlan, book: Book) -> DayRecord:
    """A run from before an edit may have used a source that the row has lost, and that can be recalled."""
    deliveries = dict(today.record.deliveries)
    for key, entry in today.status.deliveries.items():
        sent = (
            book.first_complete_revision(today.day, key)
            if entry.was_just_sent and entry.delivery.report.former
            else None
        )
        if sent:
            sources = dict.fromkeys([*deliveries[key].sources, *sent.answers])
            deliveries[key] = replace(deliveries[key], sources=list(sources))
    return replace(today.record, deliveries=deliveries)


def record_summary(day: date, book: Book, now: datetime) -> None:
    summary = sla.summarize_day(day, book.day(day), book, now)
    if summary != (book.get(DaySummary, day) or DaySummary()):
        book.put(summary, day)

"""What the desk stores about a day besides its record: revisions, arrivals, sizes and the summary."""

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


def copy_transferred_revisions(day_plan: DayPlan, book: Book, services: Services) -> bool:
    """Copy the revisions that were being sent when their reports moved here. Return whether any were."""
    has_copied = False
    for entry in day_plan.status.deliveries.values():
        delivery = entry.delivery
        if not _may_be_sent_by_former_catalog(entry) or book.was_sent(day_plan.day, delivery.key):
            continue
        for origin in incoming_transfers.find_former_books(
            code_from_key(delivery.key), book, services.other_books()
        ):
            copy_records.copy_revisions(origin, book, day_plan.day, delivery.key)
        has_copied |= book.was_sent(day_plan.day, delivery.key)
    return has_copied


def _may_be_sent_by_former_catalog(entry: StatusEntry) -> bool:
    """Check whether to read the former book. That costs calls, so not while a delivery waits for data."""
    delivery, status = entry
    may_have_begun = status.state.is_in_progress and not status.waits
    return bool(delivery.report.came_from) and (entry.has_just_ended or may_have_begun)


def record_watched_revisions(day_plan: DayPlan, book: Book, services: Services, now: datetime) -> None:
    """Store the revisions of watched reports, since no task of this catalog sends them."""
    for entry in day_plan.status.deliveries.values():
        delivery = entry.delivery
        if (
            delivery.row.setup.watched
            and entry.was_just_sent
            and not book.was_sent(day_plan.day, delivery.key)
        ):
            _record_watched_revision(day_plan.day, entry, book, services, now)


def close_abandoned_revisions(day_plan: DayPlan, book: Book) -> None:
    """Close each interrupted sending that will not be resumed, so that it counts as sent to some."""
    for key, entry in day_plan.status.deliveries.items():
        if entry.was_just_sent and entry.status.missed:
            number, revision = book.last_revision(day_plan.day, key)
            if revision and revision.is_open:
                book.put_revision(replace(revision, whole=True, is_open=False), day_plan.day, key, number)


def _record_watched_revision(
    day: date, entry: StatusEntry, book: Book, services: Services, now: datetime
) -> None:
    delivery, status = entry
    if not status.run:
        return
    _, ended_at = services.run_times(status.run, delivery.row.setup.task_id) or (None, None)
    sent_at = ended_at or now
    readers, _ = services.readers(delivery.row, delivery.due)
    receipts = assumed_receipts(readers, delivery.row.by_mail, sent_at)
    earlier_actions = DayActions(
        [action for action in book.actions().for_day(day).actions if action.at <= sent_at]
    )
    revision = Revision(
        *status.run,
        delivery.due,
        sent_at,
        status.state is DeliveryState.READY,
        receipts=receipts,
        after_reissue=earlier_actions.reissued_at,
    )
    book.put_revision(revision, day, delivery.key, 1)


def record_arrivals(day_plan: DayPlan, calendar: CatalogCalendar, book: Book) -> None:
    """Store when each source arrived. One that is still late when the day is over counts as never."""
    arrivals: dict[str, datetime | None] = dict(day_plan.record.seen)
    for source in day_plan.record.incidents if not day_plan.is_open else ():
        if source in calendar.sources and day_plan.status.is_late(source):
            arrivals.setdefault(source, None)
    for source, at in arrivals.items():
        days = (book.get(ArrivalHistory, source) or ArrivalHistory()).days | {str(day_plan.day): at}
        book.put(ArrivalHistory({day: days[day] for day in sorted(days)[-BOOK_RETENTION.days :]}), source)


def record_sizes(day_plan: DayPlan, book: Book, services: Services) -> None:
    """Store load sizes by data date, since that date's weekday and holiday determine the usual size."""
    for source, size in day_plan.status.sizes.items():
        data_date = services.data_date(source, day_plan.day)
        days = (book.get(LoadSizes, source) or LoadSizes()).days | {str(data_date): size}
        book.put(LoadSizes({day: days[day] for day in sorted(days)[-BOOK_RETENTION.days :]}), source)


def with_sending_times(day: date, record: DayRecord, book: Book) -> DayRecord:
    """Return the record with the sent times of possibly late reports, to save later runs the lookup."""
    deliveries = dict(record.deliveries)
    for key, delivery in record.deliveries.items():
        if sla.lacks_sending_time(delivery):
            deliveries[key] = replace(delivery, sent_at=sla.find_sent_time(book, day, key, delivery))
    return replace(record, deliveries=deliveries)


def with_sources_used(day_plan: DayPlan, book: Book) -> DayRecord:
    """Return the record with the sources that each report was really made from.

    A run from before an edit may have used a source that the row no longer has, and that can be recalled.
    """
    deliveries = dict(day_plan.record.deliveries)
    for key, entry in day_plan.status.deliveries.items():
        if not entry.was_just_sent or not entry.delivery.report.former:
            continue
        if revision := book.first_complete_revision(day_plan.day, key):
            sources = dict.fromkeys([*deliveries[key].sources, *revision.answers])
            deliveries[key] = replace(deliveries[key], sources=list(sources))
    return replace(day_plan.record, deliveries=deliveries)


def record_summary(day: date, book: Book, now: datetime) -> None:
    summary = sla.summarize_day(day, book.day(day), book, now)
    if summary != (book.get(DaySummary, day) or DaySummary()):
        book.put(summary, day)

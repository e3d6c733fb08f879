"""Erasing the days that a book has kept for long enough."""

from __future__ import annotations

from dataclasses import replace
from datetime import date, datetime, timedelta

from airflow_delayjobs.common.storage.record import NewerFormatError
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import Checkpoint
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.model.limits import BOOK_RETENTION, ERASE_BATCH_SIZE, INACTIVE_DESK_AGE
from airflow_delayjobs.desk.model.revisions import Claim


def first_day_kept(now: datetime) -> date:
    return now.date() - BOOK_RETENTION - timedelta(days=1)


def erase_old_days(book: Book, first: date, now: datetime) -> date:
    """Erase some of what is due, from the day ``first`` on. Returns the first day that is left."""
    budget = ERASE_BATCH_SIZE
    while first < first_day_kept(now) and budget > 0:
        budget -= 1 + _erase(book, first, budget)
        if not book.day(first).deliveries:
            first += timedelta(days=1)
    return first


def _erase(book: Book, day: date, most: int) -> int:
    """Returns how many deliveries it has erased. The day's own record goes last: it names the other keys."""
    record = book.day(day)
    deliveries = list(record.deliveries.items())
    for key, delivery in deliveries[:most]:
        book.delete_revisions(day, key)
        if not delivery.was_sent:
            book.delete(Claim, day, key)
    if left := deliveries[most:]:
        book.put(replace(record, deliveries=dict(left)), day)
        return most
    book.delete_sent_notices(day)
    for source in {*record.incidents, *record.planned_told}:
        book.delete(Announcement, day, source)
    book.delete_day(day)
    return len(deliveries)


def erase_for_inactive_desks(services: Services, now: datetime) -> bool:
    """A catalog that is gone has no desk, so the others erase its old days. Returns whether more are due."""
    more = False
    for catalog, book in services.other_books().items():
        try:
            head = book.get(Checkpoint)
        except NewerFormatError:
            continue
        ran_at = head and (head.ran_at or head.began)
        if not head or not ran_at or now - ran_at < INACTIVE_DESK_AGE:
            continue
        first = erase_old_days(book, head.pruned_before, now)
        book.clear_cache("head")
        if book.get(Checkpoint) != head:  # Its own desk is back.
            continue
        is_empty = first > ran_at.date() + timedelta(days=2)  # A desk may record the day after tomorrow.
        if is_empty and services.is_gone(catalog):
            services.erase_catalog(catalog)
        else:
            book.put(replace(head, pruned_before=first))
            more |= first < first_day_kept(now)
    return more

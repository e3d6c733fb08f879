"""Erase the days that are older than the book's retention period."""

from __future__ import annotations

from dataclasses import replace
from datetime import date, datetime, timedelta

from airflow_delayjobs.common.storage.record import NewerFormatError
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import Checkpoint
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.model.limits import BOOK_RETENTION
from airflow_delayjobs.desk.model.revisions import Claim

INACTIVE_DESK_AGE = timedelta(days=1)
"""Once a desk has not run for this long, other desks erase its expired days."""
ERASE_BATCH_SIZE = 500
"""The most deliveries that one desk run erases. Each takes a few calls, and notices wait meanwhile."""


def compute_first_kept_day(now: datetime) -> date:
    return now.date() - BOOK_RETENTION - timedelta(days=1)


def erase_old_days(book: Book, first: date, now: datetime) -> date:
    """Erase one batch of expired days, starting at ``first``. Return the first day that is left."""
    budget = ERASE_BATCH_SIZE
    while first < compute_first_kept_day(now) and budget > 0:
        budget -= 1 + _erase_day(book, first, budget)
        if not book.day(first).deliveries:
            first += timedelta(days=1)
    return first


def _erase_day(book: Book, day: date, limit: int) -> int:
    """Erase up to ``limit`` deliveries of a day, and return how many.

    The day's own record is erased last, because it lists the other keys.
    """
    record = book.day(day)
    deliveries = list(record.deliveries.items())
    for key, delivery in deliveries[:limit]:
        book.delete_revisions(day, key)
        if not delivery.was_sent:
            book.delete(Claim, day, key)
    if remaining := deliveries[limit:]:
        book.put(replace(record, deliveries=dict(remaining)), day)
        return limit
    book.delete_sent_notices(day)
    for source in {*record.incidents, *record.planned_told}:
        book.delete(Announcement, day, source)
    book.delete_day(day)
    return len(deliveries)


def erase_for_inactive_desks(services: Services, now: datetime) -> bool:
    """Erase the expired days of catalogs whose desk no longer runs. Return whether more remain."""
    has_more = False
    for catalog, book in services.other_books().items():
        try:
            checkpoint = book.get(Checkpoint)
        except NewerFormatError:
            continue
        ran_at = checkpoint and (checkpoint.ran_at or checkpoint.began)
        if not checkpoint or not ran_at or now - ran_at < INACTIVE_DESK_AGE:
            continue
        first = erase_old_days(book, checkpoint.pruned_before, now)
        book.clear_cache("head")
        if book.get(Checkpoint) != checkpoint:  # Its own desk is running again.
            continue
        is_empty = first > ran_at.date() + timedelta(days=2)  # A desk may record the day after tomorrow.
        if is_empty and services.is_gone(catalog):
            services.erase_catalog(catalog)
        else:
            book.put(replace(checkpoint, pruned_before=first))
            has_more |= first < compute_first_kept_day(now)
    return has_more

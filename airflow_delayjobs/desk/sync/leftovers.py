"""Find what a removed catalog still owes: the rows and sources whose delay notices have had no outcome."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import date

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import Transfers
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, code_from_key
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason


def find_codes_awaiting_outcome(book: Book, days: Collection[date]) -> set[str]:
    """Return the reports whose readers were notified of a delay, but not yet of an outcome."""
    deliveries = (item for day in days for item in book.day(day).deliveries.items())
    not_final = ("", NoticeKind.DELAYED, Reason.AT_RISK, Reason.PLANNED)
    return {
        code_from_key(key)
        for key, record in deliveries
        if record.was_mentioned and record.last_news in not_final
    }


def find_orphaned_sources(book: Book, days: Collection[date]) -> set[str]:
    """Return the sources that have an incident, but that no listed row needs any more."""
    listed = (tracked for tracked in book.rows().values() if tracked.condition is not RowCondition.REMOVED)
    needed = {source for tracked in listed for source in tracked.row.setup.sources}
    return {source for day in days for source in book.day(day).incidents} - needed


def find_removed_rows_needing(book: Book, sources: set[str]) -> set[str]:
    """Return the removed rows that needed these sources. A book keeps a source only while a row names it."""
    return {
        code
        for code, tracked in book.rows().items()
        if tracked.condition is RowCondition.REMOVED
        and any(sources.intersection(setup.sources) for setup in tracked.all_setups)
    }


def find_unclaimed_rows(
    catalog: str, old: Book, new: Book, books: Iterable[Book], days: Collection[date]
) -> dict[str, TrackedReport]:
    """Return the rows that no book has imported, and whose readers or source's owner await an outcome."""
    codes = find_codes_awaiting_outcome(old, days)
    sources = {
        source
        for day in days
        for source, incident in old.day(day).incidents.items()
        if incident.was_mentioned and source not in new.day(day).incidents
    }
    origins = [(book.get(Transfers) or Transfers()).origins for book in (new, *books)]
    return {
        code: tracked
        for code, tracked in old.rows().items()
        if not tracked.moved_to and (code in codes or sources.intersection(tracked.row.setup.sources))
        if not any(
            origin.catalog == catalog and origin.moved_at >= (tracked.changed_at or tracked.since)
            for by_code in origins
            for origin in by_code.get(code, [])
        )
    }

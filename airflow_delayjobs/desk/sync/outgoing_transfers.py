"""Update a book after some of its reports were transferred to another catalog."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date, datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import Transfers
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport

log = logging.getLogger("airflow.task")


def find_new_catalogs(name: str, rows: Mapping[str, TrackedReport], services: Services) -> dict[str, str]:
    """Return the catalogs that have imported the rows that were removed from this one, by code."""
    removed_at = {
        code: tracked.changed_at
        for code, tracked in rows.items()
        if tracked.condition is RowCondition.REMOVED and tracked.changed_at and not tracked.moved_to
    }
    new_catalogs = {}
    for catalog, book in services.other_books().items() if removed_at else ():
        for code, chain in (book.get(Transfers) or Transfers()).origins.items():
            left_at = removed_at.get(code)
            if left_at and any(origin.catalog == name and origin.moved_at >= left_at for origin in chain):
                new_catalogs[code] = catalog
    return new_catalogs


def transfer_rows_out(
    book: Book,
    rows: Mapping[str, TrackedReport],
    moved: Mapping[str, str],
    days: Collection[date],
    now: datetime,
) -> dict[str, TrackedReport]:
    """Return the rows with the transferred ones marked. Delete the actions and incidents of only those."""
    rows = dict(rows)
    for code, catalog in moved.items():
        log.info("%s was transferred to the catalog %s, which now owns it.", code, catalog)
        left_at = rows[code].changed_at if rows[code].condition is RowCondition.REMOVED else now
        rows[code] = replace(
            rows[code], condition=RowCondition.REMOVED, changed_at=left_at, edit=None, moved_to=catalog
        )
    if moved and book.actions().by_day:
        book.put(book.actions().without_reports(moved))
    taken = {source for code in moved for source in rows[code].row.setup.sources}
    needed = {
        source for tracked in rows.values() if not tracked.moved_to for source in tracked.row.setup.sources
    }
    delete_incidents(book, taken - needed, days)
    return rows


def delete_incidents(book: Book, sources: set[str], days: Collection[date]) -> None:
    for day in days if sources else ():
        record = book.day(day)
        transferred = record.incidents.keys() & sources
        for source in transferred:
            book.delete(Announcement, day, source)
        if transferred:
            kept = {
                source: incident for source, incident in record.incidents.items() if source not in transferred
            }
            book.put(replace(record, incidents=kept), day)

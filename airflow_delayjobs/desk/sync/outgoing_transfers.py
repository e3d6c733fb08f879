"""What a book gives up when some of its reports have moved to another catalog."""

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
    """By code, the catalogs that have taken on the rows which this one has lost."""
    lost = {code: one.changed_at for code, one in rows.items() if one.condition is RowCondition.REMOVED}
    lost = {code: at for code, at in lost.items() if at and not rows[code].moved_to}
    found = {}
    for catalog, book in services.other_books().items() if lost else ():
        for code, chain in (book.get(Transfers) or Transfers()).origins.items():
            left_at = lost.get(code)
            if left_at and any(origin.catalog == name and origin.moved_at >= left_at for origin in chain):
                found[code] = catalog
    return found


def transfer_rows_out(
    book: Book,
    rows: Mapping[str, TrackedReport],
    moved: Mapping[str, str],
    days: Collection[date],
    now: datetime,
) -> dict[str, TrackedReport]:
    """The rows of a book that some have left. Incidents that concern only those are the new desk's too."""
    rows = dict(rows)
    for code, catalog in moved.items():
        log.info("%s has moved to the catalog %s, which now speaks for it.", code, catalog)
        left_at = rows[code].changed_at if rows[code].condition is RowCondition.REMOVED else now
        rows[code] = replace(
            rows[code], condition=RowCondition.REMOVED, changed_at=left_at, edit=None, moved_to=catalog
        )
    if moved and book.actions().by_day:
        book.put(book.actions().without_reports(moved))
    taken = {source for code in moved for source in rows[code].row.setup.sources}
    needed = {source for one in rows.values() if not one.moved_to for source in one.row.setup.sources}
    forget_incidents(book, taken - needed, days)
    return rows


def forget_incidents(book: Book, sources: set[str], days: Collection[date]) -> None:
    for day in days if sources else ():
        record = book.day(day)
        handed = record.incidents.keys() & sources
        for source in handed:
            book.delete(Announcement, day, source)
        if handed:
            kept = {source: one for source, one in record.incidents.items() if source not in handed}
            book.put(replace(record, incidents=kept), day)

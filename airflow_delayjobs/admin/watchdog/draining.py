"""Record in each book which of its DAGs are draining, which neither the desk nor its watcher can see."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.db.catalog_backend import AssetStore
from airflow_delayjobs.admin.db.catalogs import find_book_ids
from airflow_delayjobs.admin.db.dags import find_draining_dag_ids
from airflow_delayjobs.desk.book.book import Book, BookUnreachableError
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, DrainingDags

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session

_LIFETIME = timedelta(minutes=10)
"""The record expires, so that turning the watchdog off during a drain holds no report for ever."""


def record_draining_dags(session: Session, catalogs: Collection[str], now: datetime) -> None:
    draining = find_draining_dag_ids(session)
    for asset_id in find_book_ids(session, catalogs).values():
        with suppress(BookUnreachableError):
            _update_book(Book(AssetStore(session, asset_id)), draining, now)


def _update_book(book: Book, draining: set[str], now: datetime) -> None:
    own = sorted(draining & {report.row.setup.dag_id for report in book.rows().values()}) if draining else []
    recorded = book.get(DrainingDags)
    if own and (not recorded or recorded.dag_ids != own or recorded.until < now + _LIFETIME / 2):
        book.put(DrainingDags(own, now + _LIFETIME))
    elif recorded and not own:
        book.delete(DrainingDags)
        book.put(ChangeMark(now))  # A reissue or a retry may be waiting for its run.

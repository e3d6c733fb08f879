"""Read a source's past load sizes from the book, for a catalog's sensor."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.desk.book.book import BookUnreachableError, read_known_sizes
from airflow_delayjobs.desk.book.sdk_backend import open_book
from airflow_delayjobs.desk.model.limits import BOOK_RETENTION
from airflow_delayjobs.readiness.size_check import KnownSizes

if TYPE_CHECKING:
    from airflow_delayjobs.timetables.holidays import Holidays


@dataclass(frozen=True)
class SizesInBook:
    catalog: str
    source: str
    holidays: Holidays | None

    def __call__(self, run_date: date, data_date: date) -> KnownSizes:
        """Return the known sizes. Raise if the book is unreachable, since any load might otherwise pass."""
        first = data_date - BOOK_RETENTION
        last = data_date + timedelta(days=31)  # Business days are counted from a month's end.
        holidays = set(self.holidays.days.between(first, last)) if self.holidays else set()
        try:
            return read_known_sizes(open_book(self.catalog), self.source, run_date, data_date, holidays)
        except BookUnreachableError:
            if task_sdk.under_dag_test():  # A test run may have no book at all.
                return KnownSizes()
            raise

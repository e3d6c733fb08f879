"""What a source's sensor learns from the book about the size that its load should have."""

from __future__ import annotations

from collections.abc import Container
from datetime import date

from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.day_records import LoadSizes
from airflow_delayjobs.waiting.sizes import KnownSizes
from airflow_delayjobs.waiting.usual_size import usual_size


def read_known_sizes(
    book: Book, source: str, run_date: date, data_date: date, holidays: Container[date]
) -> KnownSizes:
    recorded = (book.get(LoadSizes, source) or LoadSizes()).days
    earlier = {date.fromisoformat(day): size for day, size in recorded.items() if day < str(data_date)}
    return KnownSizes(
        usual_size(earlier, data_date, holidays), book.actions().for_day(run_date).accepted_size(source)
    )

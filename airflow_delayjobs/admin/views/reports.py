"""The Reports view: the outcome of each delivery on a day, and each report's counts for a month."""

from __future__ import annotations

import calendar
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any, NamedTuple

from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog, load_catalogs
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.views.report_history import BookReader, create_book_readers
from airflow_delayjobs.admin.views.rows import DayRow, MonthRow
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.time.dates import parse_date
from airflow_delayjobs.desk.model.day_records import ReportCounts
from airflow_delayjobs.report_list.columns.codes import own_task_id


class ReportRows(NamedTuple):
    """The rows of a day, or of the month that begins on it.

    :param note: Why there may be no rows, if that is not simply because nothing was due.
    """

    day: date
    rows: list[Any]
    note: str = ""


def parse_day(text: str) -> date:
    try:
        day = parse_date(text, "date")
    except ValueError as error:
        raise RequestError(str(error)) from None
    if not 1970 <= day.year < 2100:
        raise RequestError(f"date={text!r} is not a date from 1970 to 2099.")
    return day


def parse_month(text: str) -> date:
    if not (match := re.fullmatch(r"(19[7-9]\d|20\d\d)-(0?[1-9]|1[0-2])", text.strip())):
        raise RequestError(f"{text!r} is not a month. Write it like 2027-03.")
    return date(int(match[1]), int(match[2]), 1)


def rows_for_day(access: Access, now: datetime, day: date | None, search: str = "") -> ReportRows:
    """Return each delivery, sorted by due time. With no day, use each catalog's own today."""
    with open_book_readers(access, now, search) as readers:
        rows = [row for reader in readers for row in (reader.day(day) if day else reader.today())]
        live = [reader.catalog for reader in readers if not reader.catalog.is_removed]
        day = day or min((catalog.today for catalog in live), default=now.date())
        rows.sort(key=lambda row: (row.due or now, row.catalog, row.code))
        return ReportRows(day, rows, _explain_out_of_range(day, day, readers))


def rows_for_month(access: Access, now: datetime, first: date, search: str = "") -> ReportRows:
    """Return each report's counts, the least often on time first.

    A search also finds the reports that are not due until later in the month.
    """
    daily_counts: dict[tuple[str, str], list[ReportCounts]] = defaultdict(list)
    blamed: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    matches, upcoming = set(), set()
    with open_book_readers(access, now, search) as readers:
        for reader in readers:
            for owning_catalog, code, counts, is_match in reader.iter_counts(
                days_so_far(first, reader.catalog)
            ):
                daily_counts[owning_catalog, code].append(counts)
                for source, count in counts.blamed.items():
                    blamed[owning_catalog, code][reader.source_name(source)] += count
                if is_match:
                    matches.add((owning_catalog, code))
            for code, _, counts in reader.iter_upcoming(_days_of_month(first)) if reader.search else ():
                daily_counts[reader.catalog.name, code].append(counts)
                upcoming.add((reader.catalog.name, code))
        note = _explain_out_of_range(first, _last_day_of_month(first), readers)
        if (
            not daily_counts
            and not note
            and any(_last_day_of_month(first) >= reader.catalog.today for reader in readers)
        ):
            note = "Nothing has come due in this month yet. A day shows what is to come."
    by_report = {key: _build_month_row(key[0], daily_counts[key], blamed[key]) for key in matches | upcoming}
    rows = [row for key, row in by_report.items() if row.owed or row.under_way or key in upcoming]
    rows.sort(key=lambda row: (not (row.owed or row.under_way), row.on_time_percent or 0, *row[:2]))
    return ReportRows(first, rows, note)


def rows_for_report(access: Access, now: datetime, first: date, code: str, catalog: str = "") -> ReportRows:
    """Return one report's deliveries in a month so far or, if there are none, on its next day."""
    key, rows = own_task_id(code).casefold(), list[DayRow]()
    with open_book_readers(access, now, "") as readers:
        for reader in readers:
            found = [row for day in days_so_far(first, reader.catalog) for row in reader.day(day, key)]
            for upcoming, day, _ in () if found else reader.iter_upcoming(_days_of_month(first)):
                found += reader.day(day, key) if upcoming == key else ()
            rows += [row for row in found if catalog in ("", row.catalog)]
        rows.sort(key=lambda row: row.due or now)
        return ReportRows(first, rows, _explain_out_of_range(first, _last_day_of_month(first), readers))


def deliveries_for_month(access: Access, now: datetime, first: date, search: str = "") -> ReportRows:
    """Return each delivery of a month so far, sorted by due time."""
    with open_book_readers(access, now, search) as readers:
        rows = [
            row for reader in readers for day in days_so_far(first, reader.catalog) for row in reader.day(day)
        ]
        rows.sort(key=lambda row: (row.due or now, row.catalog, row.code))
        return ReportRows(first, rows, _explain_out_of_range(first, _last_day_of_month(first), readers))


@contextmanager
def open_book_readers(access: Access, now: datetime, search: str) -> Iterator[list[BookReader]]:
    with open_session() as session:
        dags = load_dags(session, with_stale=True)
        yield create_book_readers(load_catalogs(session, dags, now, with_gone=True), access, search)


def _last_day_of_month(first: date) -> date:
    return first.replace(day=calendar.monthrange(first.year, first.month)[1])


def _days_of_month(first: date) -> list[date]:
    return [first.replace(day=number) for number in range(1, _last_day_of_month(first).day + 1)]


def days_so_far(first: date, catalog: StoredCatalog) -> list[date]:
    return [day for day in _days_of_month(first) if day <= catalog.today]


def _build_month_row(catalog: str, daily_counts: Sequence[ReportCounts], blamed: Counter[str]) -> MonthRow:
    on_time = sum(counts.on_time for counts in daily_counts)
    late = sum(counts.late for counts in daily_counts)
    incomplete = sum(counts.incomplete for counts in daily_counts)
    not_sent = sum(counts.not_sent for counts in daily_counts)
    expected = on_time + late + incomplete + not_sent
    return MonthRow(
        catalog=catalog,
        code=daily_counts[-1].code,
        name=daily_counts[-1].name,
        owed=expected,
        on_time=on_time,
        late=late,
        incomplete=incomplete,
        not_sent=not_sent,
        under_way=sum(counts.under_way for counts in daily_counts),
        on_time_percent=round(100 * on_time / expected, 1) if expected else None,
        late_minutes=max(counts.late_minutes for counts in daily_counts),
        to_blame=blamed.most_common(1)[0][0] if blamed else None,
        corrected=sum(counts.corrected for counts in daily_counts),
    )


def _explain_out_of_range(first: date, last: date, readers: Sequence[BookReader]) -> str:
    """Return a note if these days are all before the books begin, or after some book's calendar ends."""
    catalogs = [reader.catalog for reader in readers]
    ends = [
        catalog.last_planned_day
        for catalog in catalogs
        if not catalog.is_removed and catalog.last_planned_day
    ]
    if ends and first > min(ends):
        return f"The book knows the due times up to {min(ends)}. The timeline and forecast show later runs."
    begins = min((catalog.checkpoint.pruned_before for catalog in catalogs), default=last)
    return "That is before the book begins, so there is no record of it." if last < begins else ""

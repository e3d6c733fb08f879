"""Holiday files of every kind, told apart by their content and not by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date, timedelta
from itertools import pairwise, zip_longest
from pathlib import Path

from airflow_delayjobs.common import tables
from airflow_delayjobs.common.tables import MAX_ROWS, Row
from airflow_delayjobs.holidays.calendars import calendar_days
from airflow_delayjobs.holidays.columns import Keep, Selection
from airflow_delayjobs.holidays.date_order import order_of
from airflow_delayjobs.holidays.lists import DatedRow, dated_rows

_JSON = re.compile(r'\s*(?:[\[{][\s\[{]*"|\[[\d,\s]*\]\s*\Z)')
_USE_KEEP = "Choose the holidays with keep=, like keep=lambda row: row['day_off'] == '1'"


class FileDays(dict[date, str]):
    """A file's dates, in order, with their names."""

    end: date | None = None
    """Where a calendar's listed events stop, while its rules go on."""


def read_holiday_file(
    path: Path,
    encoding: str | None = None,
    date_order: str | None = None,
    date_column: str | int | None = None,
    end_column: str | int | None = None,
    keep: Keep | None = None,
) -> FileDays:
    """Any fault is a ValueError that names the file."""
    order = date_order if date_order is None else str(date_order).strip().lower()
    if order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order={date_order!r} must be 'dmy' or 'mdy'.")
    selection, days = Selection(date_column, end_column, keep), FileDays()
    content = tables.read_bytes(path)
    if tables.is_workbook(content):
        named = _listed(tables.workbook_sheets(content, path, midnights=True), order, selection, path)
    elif _JSON.match(text := tables.decode(content, encoding, path)):
        raise ValueError(
            f"{path} is JSON, which has no one layout for holidays. Load it with json.loads, "
            "and give its dates, or a dict of dates and names, to Holidays.dates."
        )
    elif re.search(r"(?im)^BEGIN:V(CALENDAR|EVENT)", text):
        named, days.end = calendar_days(text, selection, path)
    else:
        named = _listed([_webfocus_rows(text, path) or tables.text_rows(text, path)], order, selection, path)
    if not named and keep:
        raise ValueError(f"{path} has no dates that keep= keeps. It is given each cell as text, such as '1'.")
    if not named:
        raise ValueError(f"{path} has no dates. List one on each line, like 20271225 or 2027-12-25.")
    for day, name in sorted(named, key=lambda pair: pair[0]):
        days[day] = days.get(day) or name
    _check_not_most_days(list(days), selection, path)
    return days


def _webfocus_rows(text: str, path: Path) -> list[Row]:
    """Whole lines, if most are ``YYYYMMDD description``: commas and quotes there are only text."""
    lines = enumerate(map(str.strip, tables.text_lines(text, path)), 1)
    rows = [Row(number, [line]) for number, line in lines if line]
    fitting = sum(1 for row in rows if re.match(r"\d{8} +[^,;| ]", str(row.cells[0])))
    return rows if 2 * fitting > len(rows) else []


def _listed(
    sheets: Iterable[list[Row]], order: str | None, selection: Selection, path: Path
) -> list[tuple[date, str]]:
    rows = [row for sheet in sheets for row in dated_rows(sheet, selection, path)]
    order = order or order_of([cell for row in rows for cell in (row.start, row.end) if cell], path)
    spans = [(row, *row.span(order, path)) for row in rows if row.kept]
    if sum((last - first).days + 1 for _, first, last in spans) > MAX_ROWS:
        raise ValueError(f"{path} covers more than the limit of {MAX_ROWS:,} days. Check its last days.")
    _check_sheets_follow(spans, path)
    if not selection.keep:
        _check_no_day_by_day_table(spans, path)
    return [
        (first + timedelta(days=ahead), row.name)
        for row, first, last in spans
        for ahead in range((last - first).days + 1)
    ]


def _check_sheets_follow(spans: list[tuple[DatedRow, date, date]], path: Path) -> None:
    """A sheet for each year is one list. A sheet for each office, or a cover with a date on it, is not."""
    by_sheet: dict[str, list[date]] = {}
    for row, first, _ in spans:
        by_sheet.setdefault(row.start.row.sheet, []).append(first)
    for (one, earlier), (other, later) in pairwise(sorted(by_sheet.items(), key=lambda pair: min(pair[1]))):
        if max(earlier) >= min(later) or min(len(earlier), len(later)) == 1:
            raise ValueError(
                f"{path} has dates on the sheets {one!r} and {other!r}, and they do not read as one list "
                "that goes on from year to year. Hide or delete the sheets that do not apply."
            )


def _check_no_day_by_day_table(spans: list[tuple[DatedRow, date, date]], path: Path) -> None:
    """Refuse a month or more with a row for most days, and a short column that says yes or no."""
    days = {first for _, first, _ in spans}
    if len(days) < 20 or 2 * len(days) <= (max(days) - min(days)).days:
        return
    for number, column in enumerate(
        zip_longest(*(row.start.row.cells for row, *_ in spans), fillvalue=""), 1
    ):
        if len(values := set(map(str, column))) == 2 and max(map(len, values)) <= len("false"):
            raise ValueError(
                f"{path} lists day after day, and column {number} may say which are holidays. {_USE_KEEP}."
            )


def _check_not_most_days(days: list[date], selection: Selection, path: Path) -> None:
    """With ``keep``, most days can be meant, as for on_holiday="only". All of them cannot."""
    most = 365 if selection.keep else 183
    for first, last in zip(days, days[most - 1 :], strict=False):
        if (last - first).days >= 365:
            continue
        if selection.keep:
            raise ValueError(f"{path}: keep= keeps every day of the year from {first}. {_USE_KEEP}.")
        raise ValueError(
            f"{path} makes holidays of most days of the year from {first}. {_USE_KEEP}. "
            "If they all count, give keep=lambda row: True."
        )

"""Holiday files of every kind, told apart by their content and not by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date
from itertools import pairwise
from pathlib import Path

from airflow_delayjobs.common import tables
from airflow_delayjobs.common.tables import Row
from airflow_delayjobs.holidays.calendars import calendar_days
from airflow_delayjobs.holidays.lists import dated_rows, to_dates


def read_holiday_file(
    path: Path, encoding: str | None = None, date_order: str | None = None
) -> dict[date, str]:
    """The file's dates, in order, with their names. Any fault is a ValueError that names the file."""
    order = date_order if date_order is None else str(date_order).strip().lower()
    if order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order={date_order!r} must be 'dmy' or 'mdy'.")
    content = tables.read_bytes(path)
    if tables.is_workbook(content):
        named = _listed(tables.workbook_sheets(content, path), order, path)
    elif re.search(r"(?im)^BEGIN:V(CALENDAR|EVENT)", text := tables.decode(content, encoding, path)):
        named = calendar_days(text, path)
    else:
        named = _listed([_webfocus_rows(text, path) or tables.text_rows(text, path)], order, path)
    if not named:
        raise ValueError(f"{path} has no dates. List one on each line, like 20271225 or 2027-12-25.")
    holidays: dict[date, str] = {}
    for day, name in named:
        holidays[day] = holidays.get(day) or name
    return dict(sorted(holidays.items()))


def _webfocus_rows(text: str, path: Path) -> list[Row]:
    """Whole lines, if most are ``YYYYMMDD description``: commas and quotes there are only text."""
    lines = enumerate(map(str.strip, tables.text_lines(text, path)), 1)
    rows = [Row(number, [line]) for number, line in lines if line]
    fitting = sum(1 for row in rows if re.match(r"\d{8} +[^,;| ]", str(row.cells[0])))
    return rows if 2 * fitting > len(rows) else []


def _listed(sheets: Iterable[list[Row]], order: str | None, path: Path) -> list[tuple[date, str]]:
    entries = [entry for rows in sheets for entry in dated_rows(rows, path)]
    days = to_dates(entries, order, path)
    by_sheet: dict[str, list[date]] = {}
    for entry, day in zip(entries, days, strict=True):
        by_sheet.setdefault(entry.row.sheet, []).append(day)
    # A sheet for each year is one list. A sheet for each office, or a cover with a date on it, is not.
    for (one, earlier), (other, later) in pairwise(sorted(by_sheet.items(), key=lambda pair: min(pair[1]))):
        if max(earlier) >= min(later) or min(len(earlier), len(later)) == 1:
            raise ValueError(
                f"{path} has dates on the sheets {one!r} and {other!r}, and they do not read as one list "
                "that goes on from year to year. Hide or delete the sheets that do not apply."
            )
    return [(day, entry.name) for entry, day in zip(entries, days, strict=True)]

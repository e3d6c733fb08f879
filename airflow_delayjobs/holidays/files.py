"""Holiday files of every kind, told apart by their content and not by their names."""

from __future__ import annotations

import re
from datetime import date, timedelta
from itertools import pairwise, zip_longest
from pathlib import Path

from airflow_delayjobs.common import tables
from airflow_delayjobs.common.dates import leading_date
from airflow_delayjobs.common.tables import MAX_ROWS, Row
from airflow_delayjobs.holidays.calendars import calendar_days
from airflow_delayjobs.holidays.columns import Keep, Selection
from airflow_delayjobs.holidays.date_order import order_of
from airflow_delayjobs.holidays.date_spellings import dates_within
from airflow_delayjobs.holidays.doubtful_rows import check_no_dated_notes, check_weekdays
from airflow_delayjobs.holidays.headings import is_marked_note
from airflow_delayjobs.holidays.lists import DatedRow, dated_rows, is_comment
from airflow_delayjobs.holidays.no_day_off import check_days_off
from airflow_delayjobs.holidays.withdrawn_rows import withdrawn_rows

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
        sheets = list(tables.workbook_sheets(content, path, midnights=True))
        named = _listed(sheets, order, selection, path, withdrawn_rows(content, path))
    elif _JSON.match(text := tables.decode(content, encoding, path)):
        raise ValueError(
            f"{path} is JSON, which has no one layout for holidays. Load it with json.loads, "
            "and give its dates, or a dict of dates and names, to Holidays.dates."
        )
    elif re.search(r"(?im)^BEGIN:V(CALENDAR|EVENT)", text):
        named, days.end = calendar_days(text, selection, path)
    else:
        rows = _webfocus_rows(text, path) or _labelled_rows(text, path) or tables.text_rows(text, path)
        named = _listed([rows], order, selection, path, set())
        if not named and not keep:
            _check_no_dates_among_words(rows, path)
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


def _labelled_rows(text: str, path: Path) -> list[Row]:
    """Names and dates, if most lines are like ``New Year: January 1, 2027``."""
    lines = enumerate(map(str.strip, tables.text_lines(text, path)), 1)
    parted = [(number, re.split(r"(?<=\D): +", line, maxsplit=1)) for number, line in lines if line]
    fitting = sum(
        1 for _, cells in parted if len(cells) > 1 and leading_date(cells[1]) and not dates_within(cells[0])
    )
    if 2 * fitting <= len(parted):
        return []
    # The colon that is left on a label such as "Note" marks its row as one.
    return [Row(number, [name + ":" * is_marked_note(name), *rest]) for number, (name, *rest) in parted]


def _check_no_dates_among_words(rows: list[Row], path: Path) -> None:
    for row in rows:
        if not is_comment(row) and dates_within(", ".join(map(str, row.cells))):
            raise ValueError(
                f"{path}, {row.place} has a date among other words, and no line has one apart. "
                "Write a line for each day, with the date first, like 2027-12-25 Christmas."
            )


def _listed(
    sheets: list[list[Row]],
    order: str | None,
    selection: Selection,
    path: Path,
    withdrawn: set[tuple[str, int]],
) -> list[tuple[date, str]]:
    dated = [dated_rows(sheet, selection, path) for sheet in sheets]
    rows = [row for found in dated for row in found]
    order = order or order_of([cell for row in rows for cell in (row.start, row.end) if cell], path)
    spans = [(row, *row.span(order, path)) for row in rows if row.kept]
    if sum((last - first).days + 1 for _, first, last in spans) > MAX_ROWS:
        raise ValueError(f"{path} covers more than the limit of {MAX_ROWS:,} days. Check its last days.")
    for row in (one.start.row for one in rows if one.kept):
        if (row.sheet, row.line) in withdrawn:
            raise ValueError(
                f"{path}, {row.place} is hidden or struck through. If it is a holiday, show it plainly. "
                "If not, delete it, or leave it out with keep=."
            )
    for sheet, found in zip(sheets, dated, strict=True):
        if holidays := [(row, row.start.to_date(order, path)) for row in found if row.kept]:
            check_weekdays(holidays, selection.date_column is None, path)
            check_no_dated_notes(holidays, sheet, path)
    texts = [(row.start.row.place, [row.name, *map(str, row.start.row.filled)]) for row in rows if row.kept]
    check_days_off(texts, selection.keep is not None, path)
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

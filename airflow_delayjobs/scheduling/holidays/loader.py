"""Load a holiday file. Its format is detected from its content, not from its name."""

from __future__ import annotations

import re
from datetime import date, timedelta
from itertools import pairwise, zip_longest
from pathlib import Path

from airflow_delayjobs.common import tables
from airflow_delayjobs.common.tables import MAX_ROWS, TableRow
from airflow_delayjobs.common.time.dates import parse_leading_date
from airflow_delayjobs.scheduling.holidays.ambiguous_rows import check_no_dated_notes, check_weekdays
from airflow_delayjobs.scheduling.holidays.columns import Keep, Selection, is_marked_note
from airflow_delayjobs.scheduling.holidays.date_order import infer_date_order
from airflow_delayjobs.scheduling.holidays.date_spellings import find_dates_in_text
from airflow_delayjobs.scheduling.holidays.exclusions import check_days_off
from airflow_delayjobs.scheduling.holidays.hidden_rows import find_hidden_or_struck_rows
from airflow_delayjobs.scheduling.holidays.ical import parse_calendar
from airflow_delayjobs.scheduling.holidays.table_parser import DatedRow, is_comment, parse_dated_rows

_JSON = re.compile(r'\s*(?:[\[{][\s\[{]*"|\[[\d,\s]*\]\s*\Z)')
_KEEP_HINT = "Choose the holidays with keep=, like keep=lambda row: row['day_off'] == '1'"


class FileDays(dict[date, str]):
    """A file's dates, sorted, with their names."""

    end: date | None = None
    """The last day that an iCalendar file's explicit events cover, if its rules continue past it."""


def read_holiday_file(
    path: Path,
    encoding: str | None = None,
    date_order: str | None = None,
    date_column: str | int | None = None,
    end_column: str | int | None = None,
    keep: Keep | None = None,
) -> FileDays:
    """Read the holidays in a workbook, text or iCalendar file. Errors in it raise ``ValueError``."""
    order = date_order if date_order is None else str(date_order).strip().lower()
    if order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order={date_order!r} must be 'dmy' or 'mdy'.")
    selection, days = Selection(date_column, end_column, keep), FileDays()
    content = tables.read_bytes(path)
    if tables.is_workbook(content):
        sheets = list(tables.workbook_sheets(content, path, midnights=True))
        named = _parse_sheets(sheets, order, selection, path, find_hidden_or_struck_rows(content, path))
    elif _JSON.match(text := tables.decode(content, encoding, path)):
        raise ValueError(
            f"{path} is JSON, which has no one layout for holidays. Load it with json.loads, "
            "and give its dates, or a dict of dates and names, to Holidays.dates."
        )
    elif re.search(r"(?im)^BEGIN:V(CALENDAR|EVENT)", text):
        named, days.end = parse_calendar(text, selection, path)
    else:
        rows = (
            _split_webfocus_lines(text, path)
            or _split_labelled_lines(text, path)
            or tables.text_rows(text, path)
        )
        named = _parse_sheets([rows], order, selection, path, set())
        if not named and not keep:
            _check_no_embedded_dates(rows, path)
    if not named and keep:
        raise ValueError(f"{path} has no dates that keep= keeps. It is given each cell as text, such as '1'.")
    if not named:
        raise ValueError(f"{path} has no dates. List one on each line, like 20271225 or 2027-12-25.")
    for day, name in sorted(named, key=lambda pair: pair[0]):
        days[day] = days.get(day) or name
    _check_not_most_days(list(days), selection, path)
    return days


def _split_webfocus_lines(text: str, path: Path) -> list[TableRow]:
    """Return each line as one cell if most are ``YYYYMMDD description``, where commas are plain text."""
    lines = enumerate(map(str.strip, tables.text_lines(text, path)), 1)
    rows = [TableRow(number, [line]) for number, line in lines if line]
    match_count = sum(1 for row in rows if re.match(r"\d{8} +[^,;| ]", str(row.cells[0])))
    return rows if 2 * match_count > len(rows) else []


def _split_labelled_lines(text: str, path: Path) -> list[TableRow]:
    """Split lines into a name and a date, if most are like ``New Year: January 1, 2027``."""
    lines = enumerate(map(str.strip, tables.text_lines(text, path)), 1)
    split_lines = [(number, re.split(r"(?<=\D): +", line, maxsplit=1)) for number, line in lines if line]
    match_count = sum(
        1
        for _, cells in split_lines
        if len(cells) > 1 and parse_leading_date(cells[1]) and not find_dates_in_text(cells[0])
    )
    if 2 * match_count <= len(split_lines):
        return []
    # Keep the colon on a label such as "Note", so that its row is recognized as a note.
    return [
        TableRow(number, [name + ":" * is_marked_note(name), *rest]) for number, (name, *rest) in split_lines
    ]


def _check_no_embedded_dates(rows: list[TableRow], path: Path) -> None:
    for row in rows:
        if not is_comment(row) and find_dates_in_text(", ".join(map(str, row.cells))):
            raise ValueError(
                f"{path}, {row.place} has a date among other words, and no line has one apart. "
                "Write a line for each day, with the date first, like 2027-12-25 Christmas."
            )


def _parse_sheets(
    sheets: list[list[TableRow]],
    order: str | None,
    selection: Selection,
    path: Path,
    hidden_or_struck: set[tuple[str, int]],
) -> list[tuple[date, str]]:
    """Validate the sheets' rows, and return every day that they cover with its holiday's name."""
    dated = [parse_dated_rows(sheet, selection, path) for sheet in sheets]
    rows = [row for sheet_rows in dated for row in sheet_rows]
    order = order or infer_date_order([cell for row in rows for cell in (row.start, row.end) if cell], path)
    spans = [(row, *row.span(order, path)) for row in rows if row.kept]
    if sum((last - first).days + 1 for _, first, last in spans) > MAX_ROWS:
        raise ValueError(f"{path} covers more than the limit of {MAX_ROWS:,} days. Check its last days.")
    for row in (dated_row.start.row for dated_row in rows if dated_row.kept):
        if (row.sheet, row.line) in hidden_or_struck:
            raise ValueError(
                f"{path}, {row.place} is hidden or struck through. If it is a holiday, show it plainly. "
                "If not, delete it, or leave it out with keep=."
            )
    for sheet, sheet_rows in zip(sheets, dated, strict=True):
        if holidays := [(row, row.start.to_date(order, path)) for row in sheet_rows if row.kept]:
            check_weekdays(holidays, selection.date_column is None, path)
            check_no_dated_notes(holidays, sheet, path)
    texts = [(row.start.row.place, [row.name, *map(str, row.start.row.filled)]) for row in rows if row.kept]
    check_days_off(texts, selection.keep is not None, path)
    _check_sheets_are_consecutive(spans, path)
    if not selection.keep:
        _check_no_day_by_day_table(spans, path)
    return [
        (first + timedelta(days=offset), row.name)
        for row, first, last in spans
        for offset in range((last - first).days + 1)
    ]


def _check_sheets_are_consecutive(spans: list[tuple[DatedRow, date, date]], path: Path) -> None:
    """Require the sheets to form one list, such as a sheet per year.

    A sheet per office, or a cover sheet with a date on it, is rejected.
    """
    by_sheet: dict[str, list[date]] = {}
    for row, first, _ in spans:
        by_sheet.setdefault(row.start.row.sheet, []).append(first)
    in_order = sorted(by_sheet.items(), key=lambda pair: min(pair[1]))
    for (sheet, earlier), (next_sheet, later) in pairwise(in_order):
        if max(earlier) >= min(later) or min(len(earlier), len(later)) == 1:
            raise ValueError(
                f"{path} has dates on the sheets {sheet!r} and {next_sheet!r}, and they do not form one list "
                "that continues from year to year. Hide or delete the sheets that do not apply."
            )


def _check_no_day_by_day_table(spans: list[tuple[DatedRow, date, date]], path: Path) -> None:
    """Reject a table of 20 or more days that has a row for most days, and a yes/no column."""
    days = {first for _, first, _ in spans}
    if len(days) < 20 or 2 * len(days) <= (max(days) - min(days)).days:
        return
    for number, column in enumerate(
        zip_longest(*(row.start.row.cells for row, *_ in spans), fillvalue=""), 1
    ):
        if len(values := set(map(str, column))) == 2 and max(map(len, values)) <= len("false"):
            raise ValueError(
                f"{path} lists day after day, and column {number} may say which are holidays. {_KEEP_HINT}."
            )


def _check_not_most_days(days: list[date], selection: Selection, path: Path) -> None:
    """Reject a list that covers most of a year, or all of a year if ``keep`` is given.

    With ``keep``, most days may be intended, as for ``on_holiday="only"``.
    """
    limit = 365 if selection.keep else 183
    for first, last in zip(days, days[limit - 1 :], strict=False):
        if (last - first).days >= 365:
            continue
        if selection.keep:
            raise ValueError(f"{path}: keep= keeps every day of the year from {first}. {_KEEP_HINT}.")
        raise ValueError(
            f"{path} makes holidays of most days of the year from {first}. {_KEEP_HINT}. "
            "If they all count, give keep=lambda row: True."
        )

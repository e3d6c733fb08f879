"""Detect rows that may mean more days than the one in their date column, or a different day."""

from __future__ import annotations

import re

from airflow_delayjobs.common.date_words import month_number
from airflow_delayjobs.common.dates import DateParts, leading_date
from airflow_delayjobs.common.tables import TableRow
from airflow_delayjobs.holidays.date_spellings import find_dates_in_text, parse_yearless_date, resembles_date
from airflow_delayjobs.holidays.headings import is_date_heading
from airflow_delayjobs.holidays.undated_rows import Layout

_RANGE_CONNECTOR = r"(?i)^(?:(?:to|until|through|thru|and|au|bis|al?)\b|[&~/+])\s*"
_DAY_IN_NAME = re.compile(r"(?i)\b(?:to|until|till|through|thru|bis|observed(?: on)?):? ([^()]{3,30})\)?$")
_INTRODUCES_DAY = re.compile(
    r"(?i)(?:\b(?:to|until|till|through|thru|bis|au|and|also|ends?|observed)\b|&)\W*(?:[a-z]+\W+){0,3}\d"
    r"|(?<![-/.\d])\d\d?\.? ?[-–—] ?\d\d?[ .,]"  # "24-31 Dec 2027"
)
_DAYS = r"(?:days|tage|jours|d[ií]as|giorni|dagen|dagar|dni|日数)"
_LENGTH_HEADING = re.compile(rf"(?i)(?<![a-z])(?:{_DAYS}|duration|length|dauer|durée|duración)(?![a-z])")
_LENGTH = re.compile(rf"(?i)(?:^|[(,-] ?)(\d+) (?:{_DAYS}|(weeks?))\)?$")
_TWO_DATES_ERROR = (
    " has two different dates, and they may be a range or alternatives. Write a line for each day, "
    "or name the column that counts with date_column=, and for a range its last day's with end_column=. "
    "Each takes a heading, or a number from 1."
)


def find_extra_days_error(
    row: TableRow, dates: dict[int, DateParts], layout: Layout, name_column: int | None
) -> str | None:
    """Return an error text to append to the row's location, or None if the row means just its date."""
    own, end = dates[layout.column], layout.end_column
    after = re.sub(_RANGE_CONNECTOR, "", own.rest)
    others = list(filter(None, [leading_date(after)]))
    cells = {column: cell for column, cell in enumerate(row.cells) if column != end and cell != ""}
    if layout.column_is_named:
        cells = {}
    others += [parts for column, parts in dates.items() if column in cells and not parts.rest]
    is_headed = layout.header is not None and is_date_heading(layout.header.cell(layout.column))
    for column, cell in cells.items():
        if not (is_headed and column == name_column and _only_mentions_a_date(str(cell))):
            others += find_dates_in_text(cell, unless_mentioned=True)
    joined = after != own.rest or _has_dash_and_end_day(str(row.cell(layout.column)), own)
    if not all(map(own.same_day, others)) or _is_yearless_range_end(after, own, joined):
        return _TWO_DATES_ERROR
    for column, cell in cells.items():
        text = dates[column].rest if column in dates else str(cell)
        in_name = _DAY_IN_NAME.search(text)
        day = parse_yearless_date(in_name[1] if in_name else "" if column in (name_column, *dates) else text)
        if day and set(day) != {own.day, own.month}:
            return (
                f" has two different dates, and {text[:60]!r} has no year. Write a line for each day off. "
                "Or write it in full in a column of its own, and name that with end_column= if it is a last "
                "day, or date_column= if it is the day off. "
                f"If it means neither, give date_column={layout.column + 1}."
            )
        heading = str(layout.header.cell(column)) if layout.header else ""
        if end is None and _is_several_days(text, heading):
            return (
                f": {text[:60]!r} may be the holiday's length. Write a line for each day, or add a column "
                "of last days and name it with end_column=. "
                f"If each row is one day, give date_column={layout.column + 1}."
            )
    return None


def _only_mentions_a_date(name: str) -> bool:
    """Check whether a name only mentions a date, like "Victory of 8 May 1945".

    "Shutdown until 31 Dec 2027" does more than that.
    """
    return len(find_dates_in_text(name)) == 1 and not _INTRODUCES_DAY.search(name)


def _is_several_days(text: str, heading: str) -> bool:
    if length := _LENGTH.search(text):
        return int(length[1]) > 1 or bool(length[2])
    is_count = re.fullmatch(r"\d+(?:[.,]\d+)?", text) and _LENGTH_HEADING.search(heading)
    return bool(is_count) and float(text.replace(",", ".")) > 1


def _has_dash_and_end_day(text: str, start: DateParts) -> bool:
    """Check whether a dash and a later day of the month follow the date: "20271224 - 31 Shutdown"."""
    number = re.match(r"\d\d?(?!\S)", start.rest)
    return bool(number and start.day < int(number[0]) <= 31 and re.search(rf"[-–—] +{number[0]}\b", text))


def _is_yearless_range_end(text: str, start: DateParts, joined: bool) -> bool:
    """Check whether the text after a date is a range's yearless end: "to 31", "- 31/12", "to Dec 31"."""
    numbers = {int(number) for number in re.findall(r"\b\d\d?(?!\d)", text)}
    if not numbers - {start.day, start.month}:  # a name such as "July 4th" repeats the date
        return False
    words = re.findall(r"[^\W\d_]{3,}", text)
    return text[0].isdigit() or resembles_date(text) if joined else all(map(month_number, words))

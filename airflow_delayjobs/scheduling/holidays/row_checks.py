"""Detect rows that may mean other days than the one in their date column, or that lack a date."""

from __future__ import annotations

import re
from typing import NamedTuple

from airflow_delayjobs.common.tables import Cell, TableRow
from airflow_delayjobs.common.time.date_words import month_number
from airflow_delayjobs.common.time.dates import DateParts, parse_leading_date
from airflow_delayjobs.scheduling.holidays.columns import is_date_heading, is_marked_note, is_title
from airflow_delayjobs.scheduling.holidays.date_spellings import (
    find_dates_in_text,
    is_undecided,
    is_vague_date,
    parse_yearless_date,
    resembles_date,
)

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
_NAME = re.compile(r"[^\W\d_]+(?:[-'’. ]+[^\W\d_]+){0,4}")  # a few words, whereas a note is a sentence
_NOTE_HINT = "or if the line is a note, begin it with '#'."
HOLIDAY_OR_NOTE_ERROR = f" may be a holiday or a note. Write it like the other lines, {_NOTE_HINT}"


def find_extra_days_error(
    row: TableRow, dates: dict[int, DateParts], layout: Layout, name_column: int | None
) -> str | None:
    """Return an error text to append to the row's location, or None if the row means just its date."""
    own, end = dates[layout.column], layout.end_column
    after = re.sub(_RANGE_CONNECTOR, "", own.rest)
    others = list(filter(None, [parse_leading_date(after)]))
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


class Layout(NamedTuple):
    """The position of the holidays in a table.

    :param tabular: Whether most holiday rows have more than one cell filled.
    """

    column: int
    end_column: int | None
    column_is_named: bool
    header: TableRow | None
    first: TableRow
    last: TableRow
    tabular: bool


def find_undated_row_error(row: TableRow, layout: Layout) -> str | None:
    """Return an error text to append to the row's location, or None for a title, heading or note."""
    cell, header = row.cell(layout.column), layout.header
    if header and row.cells == header.cells:
        return None
    if resembles_date(cell):
        return format_date_error(cell)
    if header and row.line < header.line:
        return None
    if any(map(parse_leading_date, row.filled)):
        return _find_misplaced_date_error(row, layout)
    text, above = " ".join(map(str, row.filled)), row.line < layout.first.line
    inside = row.line < layout.last.line and (not above or bool(header and layout.tabular))
    if not (_is_section_heading(row, layout) if inside else _is_title_or_footnote(row, layout)):
        if above and not header and cell != "":
            return f"{format_date_error(cell)} If it is the header, give date_column={str(cell)[:60]!r}."
        return format_date_error(cell)
    return HOLIDAY_OR_NOTE_ERROR if _resembles_holiday(text, above) else None


def format_date_error(cell: Cell, alternative: str = _NOTE_HINT) -> str:
    if re.fullmatch(r"[3-6]\d{4}", str(cell)):
        return f": {cell} looks like Excel's number for a date. Format the column as dates, and save again."
    problem = f"{str(cell)[:60]!r} is not a date" if cell != "" else "the date is missing"
    return f": {problem}. Write one like 2027-12-25 or 20271225, {alternative}"


def _find_misplaced_date_error(row: TableRow, layout: Layout) -> str | None:
    if not layout.column_is_named:
        return (
            f": this date is not in column {layout.column + 1} with the others. Move it there, "
            f"name the column that counts with date_column=, {_NOTE_HINT}"
        )
    has_end = layout.end_column is not None and row.cell(layout.end_column) != ""
    if not has_end and all(
        map(parse_leading_date, row.filled)
    ):  # Two lists side by side; the other is longer.
        return None
    return ": the date is not in date_column=. Write it there, or leave such rows out with keep=."


def _is_section_heading(row: TableRow, layout: Layout) -> bool:
    if len(row.filled) > 1:
        return False
    is_year = re.search(r"\b(19|20)\d\d\b", str(row.filled[0]))
    return bool(is_year) or (layout.tabular and row.cell(layout.column) != "")


def _is_title_or_footnote(row: TableRow, layout: Layout) -> bool:
    text, above = " ".join(map(str, row.filled)), row.line < layout.first.line
    if len(row.filled) > 1 and (is_vague_date(row.cell(layout.column)) or is_undecided(row.filled[-1])):
        return False
    if is_marked_note(text):
        return True
    if len(row.filled) > 1:  # A holiday with no date, unless it is a sentence that a comma has split.
        if any(map(resembles_date, row.filled)):
            return False
        is_label = str(row.filled[0]).endswith((":", "：")) and not str(layout.last.filled[0]).endswith(":")
        words = len(text.split())
        is_prose = (above and words > 3 and is_title(text)) or (words > 7 and text.endswith("."))
        return not layout.tabular or is_label or is_prose
    if row.cell(layout.column) != "" or (above and is_title(text)):
        return True
    is_beside = row.line in (layout.first.line - 1, layout.last.line + 1)
    is_name, follows_gap = bool(_NAME.fullmatch(text)), len(row.cells) > layout.column
    if layout.tabular and not above and layout.last.cell(len(row.cells) - 1) != "":  # among the names
        is_name = is_name or (len(text.split()) <= 5 and not re.search(r"^\W|[.!]$|[:@]", text))
        is_beside = is_beside or is_name
    return not ((is_beside and is_name) or (follows_gap and (is_beside or is_name)))


def _resembles_holiday(text: str, above: bool) -> bool:
    """Check for a line like "Christmas 2027-12-25", "Easter to be confirmed" or "days = [2027-01-01"."""
    if is_marked_note(text):
        return False
    has_date = bool(find_dates_in_text(text))
    if has_date and re.search(r"[\[{=]\W*\d", text):
        return True
    is_short = len(re.findall(r"[^\W\d_]+", text)) <= 5
    return is_short and (has_date or is_undecided(text)) and not (above and is_title(text))

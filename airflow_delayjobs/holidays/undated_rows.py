"""Check rows that have no date in the date column. One that may be meant as a holiday is an error."""

from __future__ import annotations

import re
from typing import NamedTuple

from airflow_delayjobs.common.dates import leading_date
from airflow_delayjobs.common.tables import Cell, TableRow
from airflow_delayjobs.holidays.date_spellings import (
    find_dates_in_text,
    is_undecided,
    is_vague_date,
    resembles_date,
)
from airflow_delayjobs.holidays.headings import is_marked_note, is_title

_NAME = re.compile(r"[^\W\d_]+(?:[-'’. ]+[^\W\d_]+){0,4}")  # a few words, whereas a note is a sentence
_NOTE_HINT = "or if the line is a note, begin it with '#'."
HOLIDAY_OR_NOTE_ERROR = f" may be a holiday or a note. Write it like the other lines, {_NOTE_HINT}"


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
    if any(map(leading_date, row.filled)):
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
    if not has_end and all(map(leading_date, row.filled)):  # Two lists side by side; the other is longer.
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

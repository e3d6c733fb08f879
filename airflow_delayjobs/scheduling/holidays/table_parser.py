"""Parse the holidays in a table's rows.

Unless it is named, the date column is detected from its content. Every other row must then be a title, a
header, a section heading or a note, and no other cell may hold another date.
"""

from __future__ import annotations

import re
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from airflow_delayjobs.common.tables import TableRow
from airflow_delayjobs.common.time.date_words import is_weekday
from airflow_delayjobs.common.time.dates import DateParts, is_midnight, parse_leading_date
from airflow_delayjobs.scheduling.holidays.columns import STAMP, Selection, is_header, map_cells_by_heading
from airflow_delayjobs.scheduling.holidays.date_order import DateCell
from airflow_delayjobs.scheduling.holidays.date_spellings import parse_yearless_date, resembles_date
from airflow_delayjobs.scheduling.holidays.row_checks import (
    HOLIDAY_OR_NOTE_ERROR,
    Layout,
    find_extra_days_error,
    find_undated_row_error,
    format_date_error,
)
from airflow_delayjobs.scheduling.holidays.wide_tables import (
    find_date_lines,
    find_dates_in_row,
    split_by_year,
)

_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$|#{4,}$)|//|-\*|--")
MAX_UNDATED_ROWS = 1000


class DatedRow(NamedTuple):
    """A row that has a date.

    :param kept: Whether ``keep`` accepts it. An excluded row still helps to infer the date order.
    """

    start: DateCell
    end: DateCell | None
    name: str
    kept: bool

    def span(self, order: str, path: Path) -> tuple[date, date]:
        """Return the first and last day, inclusive."""
        first = self.start.to_date(order, path)
        if not self.end:
            return first, first
        last = self.end.to_date(order, path)
        if last < first:
            raise ValueError(f"{path}, {self.end.row.place} ends before it starts. Correct it.")
        return first, max(first, last - timedelta(days=1)) if self.end.parts.midnight else last


def parse_dated_rows(rows: list[TableRow], selection: Selection, path: Path) -> list[DatedRow]:
    """Parse the rows of one table that have a holiday's date."""
    rows = _drop_labelled_notes([_rejoin_split_dates(row) for row in rows if not is_comment(row)], path)
    full_rows = {row.line: row for row in rows}
    if selection.columns:
        return _parse_table(rows, full_rows, selection, path)
    if years := split_by_year(rows):
        return [dated for year in years for dated in _parse_table(year, full_rows, selection, path)]
    # Validate a line of several dates by its first date, and then expand it to all of them.
    lines = find_date_lines(rows)
    rows = [row._replace(cells=[lines[row.line][0].text]) if row.line in lines else row for row in rows]
    return [
        dated._replace(start=start)
        for dated in _parse_table(rows, full_rows, selection, path)
        for start in lines.get(dated.start.row.line, [dated.start])
    ]


def _parse_table(
    rows: list[TableRow], full_rows: dict[int, TableRow], selection: Selection, path: Path
) -> list[DatedRow]:
    """Parse a table with one date column. ``full_rows`` has the original rows, with all years' columns."""
    dates = {row.line: find_dates_in_row(row) for row in rows}
    counts = Counter(column for by_column in dates.values() for column in by_column)
    if sum(not by_column for by_column in dates.values()) > MAX_UNDATED_ROWS:
        raise ValueError(f"{path} is not a list of holidays: over {MAX_UNDATED_ROWS:,} rows have no date.")
    if not counts:
        for row in rows:
            for cell in filter(resembles_date, row.cells):
                raise ValueError(f"{path}, {row.place}{format_date_error(cell)}")
        return []
    layout = _detect_layout(rows, dates, counts, selection, path)
    body = [row for row in rows if row.line >= layout.first.line and layout.column in dates[row.line]]
    name_column, width = _find_name_column(body, layout), max(len(row.cells) for row in full_rows.values())
    header = full_rows[layout.header.line] if layout.header else None

    def keeps(row: TableRow) -> bool:
        place = f"{path}, {row.place}"
        return not selection.keep or selection.should_keep(
            map_cells_by_heading(full_rows[row.line], header, width), place
        )

    parsed = []
    # Check upwards from the first holiday, so that an unknown header is reported before a title above it.
    first = rows.index(layout.first)
    for row in [*reversed(rows[:first]), *rows[first:]]:
        if layout.column not in dates[row.line]:
            error = find_undated_row_error(row, layout)
            if error and not dates[row.line] and find_dates_in_row(full_rows[row.line]):
                error = format_date_error(row.cell(layout.column), "or '-' if that year has none.")
            # If no header was found, this row may be the header that ``keep`` relies on.
            kept = bool(error) and ((not layout.header and row.line < layout.first.line) or keeps(row))
        elif row.line >= layout.first.line:
            error, kept = _find_dated_row_error(row, dates[row.line], layout, name_column), keeps(row)
            parsed.append(_build_dated_row(row, dates[row.line], layout, name_column, kept))
        else:
            continue
        if error and kept:
            raise ValueError(f"{path}, {row.place}{error}")
    return parsed


def _detect_layout(
    rows: list[TableRow],
    dates: dict[int, dict[int, DateParts]],
    counts: Counter[int],
    selection: Selection,
    path: Path,
) -> Layout:
    undated = [row for row in rows if not dates[row.line]]
    column, end = (
        selection.find_column(argument, undated, path) for argument in ("date_column", "end_column")
    )
    if column is None:
        column = min(counts, key=lambda column: (column == end, -counts[column], column))
    if column == end:
        raise ValueError(f"{path}: end_column= names the column of first days. Name the one of last days.")
    if not (body := [row for row in rows if column in dates[row.line]]):
        raise ValueError(
            f"{path} has no dates in date_column={selection.date_column!r}. Name another column."
        )
    if end is not None and end >= max(len(row.cells) for row in rows):
        raise ValueError(f"{path} has no column {end + 1}. Correct end_column=, or leave it out.")
    if end is not None and len(counts.keys() - {end}) > 1 and selection.date_column is None:
        raise ValueError(f"{path} has several columns of dates. Name that of first days with date_column=.")
    headers = [row for row in undated if selection.is_named_in(row) or is_header(row.cells, row.cell(column))]
    if _is_dated_title(rows, body, headers):
        body.pop(0)
    above = [row for row in reversed(headers) if row.line < body[0].line]
    header = max(above, key=lambda row: (selection.is_named_in(row), len(row.filled) > 1), default=None)
    for row in headers if not header or len(header.filled) < 2 else []:
        if len(row.filled) > 1 and body[0].line < row.line < body[-1].line:
            raise ValueError(
                f"{path}, {body[0].place} has a date above what looks like the header, on line {row.line}. "
                f"If it is a holiday, move it below. If it is a note, begin line {body[0].line} with '#'."
            )
    tabular = 2 * sum(len(row.filled) > 1 for row in body) > len(body)
    return Layout(column, end, selection.date_column is not None, header, body[0], body[-1], tabular)


def _build_dated_row(
    row: TableRow, dates: dict[int, DateParts], layout: Layout, name_column: int | None, kept: bool
) -> DatedRow:
    start, end = DateCell(row, str(row.cell(layout.column)), dates[layout.column]), None
    if layout.end_column is not None and (parts := dates.get(layout.end_column)):
        # Outlook and Google give the time a column of its own.
        parts = parts._replace(midnight=parts.midnight or is_midnight(row.cell(layout.end_column + 1)))
        end = DateCell(row, str(row.cell(layout.end_column)), parts)
    name = str(row.cell(name_column)) if name_column is not None else ""
    if len(start.parts.rest) > 3 or not name:  # The name follows the date, and a comma may have split it.
        name = ", ".join(filter(None, [start.parts.rest, name]))
    return DatedRow(start, end, name, kept)


def _find_dated_row_error(
    row: TableRow, dates: dict[int, DateParts], layout: Layout, name_column: int | None
) -> str | None:
    own, end = dates[layout.column], layout.end_column
    if layout.tabular and len(row.filled) == 1 and any(map(str.isalpha, own.rest)):
        return HOLIDAY_OR_NOTE_ERROR
    if end is not None and end not in dates and row.cell(end) not in ("", "-"):
        return format_date_error(row.cell(end), "or leave the cell empty for a single day.")
    return find_extra_days_error(row, dates, layout, name_column)


def is_comment(row: TableRow) -> bool:
    if row.cells[0] == "#" and any(is_header(row.cells, cell) for cell in row.cells[1:20]):
        return bool(find_dates_in_row(row))  # "#" also heads a column of row numbers.
    return bool(_COMMENT.match(str(row.filled[0])))


def _drop_labelled_notes(rows: list[TableRow], path: Path) -> list[TableRow]:
    """Drop rows with a label like "Updated" or "Stand:" beside a date, unless most rows have one.

    If the row has further cells, such a word may instead be a holiday's status, like "Approved".
    """
    rows = [row for row in rows if len(row.filled) > 2 or not STAMP.fullmatch(str(row.filled[0]))]
    labels = {row.line: str(row.filled[0]) for row in rows if len(row.filled) > 1}
    notes = {
        line for line, text in labels.items() if re.fullmatch(r"\D+[:：]", text) or STAMP.fullmatch(text)
    }
    if not notes or 2 * len(notes) >= len(rows):
        return rows
    columns = {row.line: find_dates_in_row(row).keys() for row in rows}
    for row in rows:
        beside = {row.line - 1, row.line + 1} - notes
        if row.line in notes and any(columns[row.line] & columns.get(line, set()) for line in beside):
            raise ValueError(f"{path}, {row.place}{HOLIDAY_OR_NOTE_ERROR}")
    return [row for row in rows if row.line not in notes]


def _rejoin_split_dates(row: TableRow) -> TableRow:
    """Rejoin a date like "January 1, 2027", which a CSV file splits in two unless it is quoted."""
    cells = list(row.cells)
    for column in range(len(cells) - 1, 0, -1):
        before, cell = cells[column - 1 : column + 1]
        if isinstance(before, str) and isinstance(cell, str) and re.match(r"\d{4}( |$)", cell):
            joined = f"{before}, {cell}"
            if not parse_leading_date(before) and parse_leading_date(joined):
                cells[column - 1 : column + 1] = [joined]
                cells.append("")
    return row._replace(cells=cells)


def _is_dated_title(rows: list[TableRow], body: list[TableRow], headers: list[TableRow]) -> bool:
    """Check whether the first date is a title above the header, such as the date of printing."""
    if len(body) < 2 or (header := rows[rows.index(body[1]) - 1]) not in headers:
        return False
    first = body[0]
    apart = header.line > first.line + 1 or len(first.filled) < len(header.filled)
    has_no_header = all(len(row.filled) < 2 for row in rows if row.line < first.line)
    return apart and has_no_header and len(header.filled) >= max(2, len(body[1].filled))


def _find_name_column(rows: list[TableRow], layout: Layout) -> int | None:
    """Find the name column: the one with the most distinct texts, ignoring weekdays and yearless dates."""
    words: dict[int, set[str]] = {}
    for row in rows:
        for column, cell in enumerate(row.cells):
            if (
                column not in (layout.column, layout.end_column)
                and isinstance(cell, str)
                and _has_words(cell)
            ):
                words.setdefault(column, set()).add(cell)
    if len(words) > 1:
        words = {column: texts for column, texts in words.items() if not all(map(is_weekday, texts))}
    words = {
        column: texts
        for column, texts in words.items()
        if not _has_only_yearless_dates(texts, column, rows, layout)
    }
    return min(words, key=lambda column: (-len(words[column]), column), default=None)


def _has_only_yearless_dates(texts: set[str], column: int, rows: list[TableRow], layout: Layout) -> bool:
    """Check whether a column holds only other dates with no year. A name like "1. Mai" repeats its date."""
    if not all(map(parse_yearless_date, texts)):
        return False
    pairs = (
        (parse_yearless_date(row.cell(column)), parse_leading_date(row.cell(layout.column))) for row in rows
    )
    return any(day and own and set(day) != {own.day, own.month} for day, own in pairs)


def _has_words(text: str) -> bool:
    """Check whether a cell has letters, other than those of a date or a time."""
    if not any(map(str.isalpha, text)) or re.fullmatch(r"(?i)[\d:]+ ?[ap]m", text):
        return False
    return not (parts := parse_leading_date(text)) or bool(parts.rest)

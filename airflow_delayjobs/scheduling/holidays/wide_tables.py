"""Parse lists with several holidays per line: a column for each year, or a sequence of dates."""

from __future__ import annotations

import re

from airflow_delayjobs.common.tables import Cell, TableRow
from airflow_delayjobs.common.time.dates import DateParts, parse_leading_date
from airflow_delayjobs.scheduling.holidays.columns import heading_key
from airflow_delayjobs.scheduling.holidays.date_order import DateCell

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_NO_DAY = re.compile(r"(?i)[-–—]*|n/?a|n\.a\.|none")


def find_dates_in_row(row: TableRow) -> dict[int, DateParts]:
    parsed = ((column, parse_leading_date(cell)) for column, cell in enumerate(row.cells) if cell != "")
    return {column: parts for column, parts in parsed if parts}


def split_by_year(rows: list[TableRow]) -> list[list[TableRow]]:
    """Split a table into one per date column, if those columns' headings differ only in the year.

    Otherwise return an empty list.
    """
    columns = sorted({column for row in rows for column in find_dates_in_row(row)})
    for row in rows if len(columns) > 1 else []:
        if not all(_find_year(row.cell(column)) for column in columns) or find_dates_in_row(row):
            continue
        years = {_find_year(row.cell(column)) for column in columns}
        wordings = {_get_heading_words(row.cell(column)) for column in columns}
        if len(years) == len(columns) and len(wordings) == 1:
            return [_extract_year(rows, row, column) for column in columns]
    return []


def _find_year(heading: Cell) -> str:
    match = _YEAR.search(str(heading))
    return match[0] if match else ""


def _get_heading_words(heading: Cell) -> frozenset[str]:
    """Return a heading's words, without any remark in brackets."""
    return frozenset(re.findall(r"[^\W\d]+", re.sub(r"\([^()]*\)", "", heading_key(heading))))


def _extract_year(rows: list[TableRow], header: TableRow, column: int) -> list[TableRow]:
    """Return the table without the other years' columns, and the holidays that only those years have."""
    year = _find_year(header.cell(column))
    others = {index for index, heading in enumerate(header.cells) if _find_year(heading) not in ("", year)}
    year_rows = []
    for row in rows:
        cells = ["" if index in others else cell for index, cell in enumerate(row.cells)]
        if row.cells == header.cells:
            cells[column] = "Date"
        if any(cells) and not (_NO_DAY.fullmatch(str(row.cell(column))) and find_dates_in_row(row)):
            year_rows.append(row._replace(cells=cells))
    return year_rows


def find_date_lines(rows: list[TableRow]) -> dict[int, list[DateCell]]:
    """Find the lines that hold only dates, at least three different ones. Two dates may be a range.

    The search stops at a header, since each column below it has its own meaning.
    """
    by_line = {}
    for row in rows:
        if len(row.filled) > 2 and not find_dates_in_row(row):
            break
        texts = [text for cell in row.filled for text in _split_cell(cell)]
        dates = [DateCell(row, str(text), parts) for text in texts if (parts := _parse_bare_date(text))]
        if len(dates) == len(texts) and len({date.parts[:3] for date in dates}) > 2:
            by_line[row.line] = dates
    return by_line


def _split_cell(cell: Cell) -> list[Cell]:
    return [cell] if _parse_bare_date(cell) else [*filter(None, re.split(r"[,;\s]+", str(cell)))]


def _parse_bare_date(cell: Cell) -> DateParts | None:
    parts = parse_leading_date(cell)
    return parts if parts and not parts.rest else None

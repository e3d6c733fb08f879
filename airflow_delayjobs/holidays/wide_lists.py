"""Lists with several holidays on a line: a column for each year, or dates one after another."""

from __future__ import annotations

import re

from airflow_delayjobs.common.dates import DateParts, leading_date
from airflow_delayjobs.common.tables import Cell, Row
from airflow_delayjobs.holidays.date_order import DateCell
from airflow_delayjobs.holidays.headings import heading_key

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_NO_DAY = re.compile(r"(?i)[-–—]*|n/?a|n\.a\.|none")


def dates_in(row: Row) -> dict[int, DateParts]:
    found = ((column, leading_date(cell)) for column, cell in enumerate(row.cells) if cell != "")
    return {column: parts for column, parts in found if parts}


def list_for_each_year(rows: list[Row]) -> list[list[Row]]:
    """A table for each column of dates, if their headings differ in the year alone. Otherwise none."""
    columns = sorted({column for row in rows for column in dates_in(row)})
    for row in rows if len(columns) > 1 else []:
        if not all(_year_in(row.cell(column)) for column in columns) or dates_in(row):
            continue
        years = {_year_in(row.cell(column)) for column in columns}
        wordings = {_wording(row.cell(column)) for column in columns}
        if len(years) == len(columns) and len(wordings) == 1:
            return [_one_year(rows, row, column) for column in columns]
    return []


def _year_in(heading: Cell) -> str:
    found = _YEAR.search(str(heading))
    return found[0] if found else ""


def _wording(heading: Cell) -> frozenset[str]:
    """A heading's words, without any remark in brackets."""
    return frozenset(re.findall(r"[^\W\d]+", re.sub(r"\([^()]*\)", "", heading_key(heading))))


def _one_year(rows: list[Row], header: Row, column: int) -> list[Row]:
    """The table without the other years' columns, and without the holidays that only those years have."""
    year = _year_in(header.cell(column))
    others = {index for index, heading in enumerate(header.cells) if _year_in(heading) not in ("", year)}
    found = []
    for row in rows:
        cells = ["" if index in others else cell for index, cell in enumerate(row.cells)]
        if row.cells == header.cells:
            cells[column] = "Date"
        if any(cells) and not (_NO_DAY.fullmatch(str(row.cell(column))) and dates_in(row)):
            found.append(row._replace(cells=cells))
    return found


def lines_of_dates(rows: list[Row]) -> dict[int, list[DateCell]]:
    """By line, those with three or more different dates and nothing else. Two dates may be a range.

    Under a header there are none, since each column then has a meaning of its own.
    """
    found = {}
    for row in rows:
        if len(row.filled) > 2 and not dates_in(row):
            break
        texts = [text for cell in row.filled for text in _apart(cell)]
        dates = [DateCell(row, str(text), parts) for text in texts if (parts := _only_date(text))]
        if len(dates) == len(texts) and len({date.parts[:3] for date in dates}) > 2:
            found[row.line] = dates
    return found


def _apart(cell: Cell) -> list[Cell]:
    return [cell] if _only_date(cell) else [*filter(None, re.split(r"[,;\s]+", str(cell)))]


def _only_date(cell: Cell) -> DateParts | None:
    parts = leading_date(cell)
    return parts if parts and not parts.rest else None

"""The options that select a holiday file's date columns and rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.tables import Cell, TableRow
from airflow_delayjobs.holidays.headings import heading_key

Keep = Callable[[dict[Any, str]], object]
_MAX_COLUMN_NUMBER = 999  # A larger number is a heading, such as 2027.


@dataclass(frozen=True)
class Selection:
    """The ``date_column``, ``end_column`` and ``keep`` arguments for a holiday file."""

    date_column: str | int | None = None
    end_column: str | int | None = None
    keep: Keep | None = None

    def __post_init__(self) -> None:
        for argument, value in self.columns.items():
            if type(value) not in (str, int) or str(value).strip()[:1] in ("", "0", "-"):
                raise ValueError(f"{argument}={value!r} must be a heading, or a column's number from 1.")
        if self.keep is not None and not callable(self.keep):
            raise ValueError(
                f"keep={self.keep!r} must be a function, like lambda row: row['day_off'] == '1'."
            )

    @property
    def columns(self) -> dict[str, str | int]:
        given = {"date_column": self.date_column, "end_column": self.end_column}
        return {argument: value for argument, value in given.items() if value is not None}

    def find_column(self, argument: str, undated: list[TableRow], path: Path) -> int | None:
        """Return the index of the column that ``argument`` names, or None if it was not given."""
        if (value := self.columns.get(argument)) is None:
            return None
        if _is_column_number(value):
            return int(value) - 1
        # Try the widest rows first: a title may be the same word as a heading, but has fewer cells.
        for row in sorted(undated, key=lambda row: -len(row.cells)):
            matches = [
                index for index, cell in enumerate(row.cells) if heading_key(cell) == heading_key(value)
            ]
            if len(matches) > 1:
                raise ValueError(
                    f"{path}, {row.place} has {value!r} twice. Give {argument}= a column's number."
                )
            if matches:
                return matches[0]
        widest = max(undated, key=lambda row: len(row.cells), default=TableRow(0, []))
        known = f"one of {', '.join(map(repr, widest.cells[:20]))}, or " if len(widest.cells) > 1 else ""
        raise ValueError(
            f"{path} has no heading {value!r}. Give {argument}= {known}a column's number from 1."
        )

    def is_named_in(self, row: TableRow) -> bool:
        named = {heading_key(value) for value in self.columns.values() if not _is_column_number(value)}
        return not named.isdisjoint(map(heading_key, row.cells))

    def should_keep(self, cells: dict[Any, str], place: str) -> bool:
        if self.keep is None:
            return True
        try:
            result = self.keep(cells)
        except Exception as error:
            raise ValueError(f"{place}: keep= failed with {error!r}. It was given {cells!r:.300}.") from error
        if isinstance(result, str) and result.lower() in ("0", "n", "no", "f", "false"):
            raise ValueError(
                f"{place}: keep= returned the text {result!r}, which Python treats as true. "
                "Compare it, like row['day_off'] == '1'."
            )
        return bool(result)


class _RowCells(dict[Any, str]):
    """A row whose lookups ignore case and underscores, so that "day_off" finds the heading "Day Off"."""

    def __missing__(self, heading: Any) -> str:
        for known, text in self.items():
            if heading_key(known) == heading_key(heading):
                return text
        raise KeyError(heading)

    def get(self, heading: Any, default: Any = None) -> Any:
        try:
            return self[heading]
        except KeyError:
            return default


def map_cells_by_heading(row: TableRow, header: TableRow | None, width: int) -> dict[Any, str]:
    """Map a row's headings to its cells. A column with no heading, or a repeated one, uses its number.

    Cells are converted to text, so that the same ``keep`` works for CSV and Excel.
    """
    cells = _RowCells()
    for column in range(width):
        heading = _format_cell(header.cell(column)) if header else ""
        cells[heading if heading and heading not in cells else column + 1] = _format_cell(row.cell(column))
    return cells


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "seconds")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _is_column_number(value: str | int) -> bool:
    return str(value).strip().isdecimal() and int(value) <= _MAX_COLUMN_NUMBER

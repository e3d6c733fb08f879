"""What a DAG's author says of a holiday file: which columns hold the dates, and which rows count."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.tables import Cell, Row
from airflow_delayjobs.holidays.headings import heading_key

Keep = Callable[[dict[Any, str]], object]
_MOST_COLUMNS = 999  # A greater number is a heading, such as 2027.


@dataclass(frozen=True)
class Selection:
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

    def find(self, argument: str, undated: list[Row], path: Path) -> int | None:
        """The index of the column that ``argument`` names, if it was given."""
        if (value := self.columns.get(argument)) is None:
            return None
        if _is_number(value):
            return int(value) - 1
        # A title can be the same word as a heading, and is narrower.
        for row in sorted(undated, key=lambda row: -len(row.cells)):
            found = [index for index, cell in enumerate(row.cells) if heading_key(cell) == heading_key(value)]
            if len(found) > 1:
                raise ValueError(
                    f"{path}, {row.place} has {value!r} twice. Give {argument}= a column's number."
                )
            if found:
                return found[0]
        widest = max(undated, key=lambda row: len(row.cells), default=Row(0, []))
        known = f"one of {', '.join(map(repr, widest.cells[:20]))}, or " if len(widest.cells) > 1 else ""
        raise ValueError(
            f"{path} has no heading {value!r}. Give {argument}= {known}a column's number from 1."
        )

    def is_named_in(self, row: Row) -> bool:
        named = {heading_key(value) for value in self.columns.values() if not _is_number(value)}
        return not named.isdisjoint(map(heading_key, row.cells))

    def keeps(self, cells: dict[Any, str], place: str) -> bool:
        if self.keep is None:
            return True
        try:
            answer = self.keep(cells)
        except Exception as error:
            raise ValueError(f"{place}: keep= failed with {error!r}. It was given {cells!r:.300}.") from error
        if isinstance(answer, str) and answer.lower() in ("0", "n", "no", "f", "false"):
            raise ValueError(
                f"{place}: keep= returned the text {answer!r}, which Python takes for true. "
                "Compare it, like row['day_off'] == '1'."
            )
        return bool(answer)


class _Cells(dict[Any, str]):
    """A row in which "day_off" also finds the heading "Day Off"."""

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


def cells_by_heading(row: Row, header: Row | None, width: int) -> dict[Any, str]:
    """As text, so that one ``keep`` serves CSV and Excel. A column with no heading goes by its number."""
    cells = _Cells()
    for column in range(width):
        heading = _text(header.cell(column)) if header else ""
        cells[heading if heading and heading not in cells else column + 1] = _text(row.cell(column))
    return cells


def _text(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "seconds")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _is_number(value: str | int) -> bool:
    return str(value).strip().isdecimal() and int(value) <= _MOST_COLUMNS

"""Spool a result to disk once, and read each reader's rows from there."""

from __future__ import annotations

import heapq
import pickle
from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.attachments.ambiguous_readers import AmbiguousReaders
from airflow_delayjobs.messaging.attachments.audience import Reader
from airflow_delayjobs.messaging.attachments.burst_values import ALL, burst_value, column_index
from airflow_delayjobs.messaging.attachments.cells import cell_text
from airflow_delayjobs.messaging.attachments.formats import QueryResult
from airflow_delayjobs.messaging.attachments.near_misses import NearMisses

MAX_UNREAD_VALUES = 50
_MAX_UNREAD_LENGTH = 100
_MAX_SEEN_VALUES = 50_000
_PICKLED_TYPES = (str, int, float, Decimal, date, time, timedelta, type(None))


@dataclass
class _Sheet:
    """One spooled result. ``offsets`` holds the file positions of each value's rows, at 8 bytes a row."""

    name: str
    columns: Sequence[str]
    path: Path
    count: int = 0
    offsets: dict[str, array[int]] = field(default_factory=dict)

    def rows(self, values: Collection[str]) -> Iterator[Sequence[Any]]:
        """Yield the rows that have these values, in the query's order."""
        with self.path.open("rb") as file:
            if ALL in values:
                yield from (pickle.load(file) for _ in range(self.count))
                return
            for start in heapq.merge(*(self.offsets[value] for value in values)):
                file.seek(start)
                yield pickle.load(file)


class BurstRows:
    """The rows of a burst, indexed by their value in one column.

    :param folder: A folder that only this task can write to, since the rows are pickled.
    """

    def __init__(self, column: str, readers: Sequence[Reader], folder: Path) -> None:
        self.column, self._folder = column, folder
        self._values = {value for reader in readers for value in reader.values} - {ALL}
        self._sheets: list[_Sheet] = []
        self._unread: set[str] = set()
        self._seen: set[str] = set()
        self._near_misses = NearMisses(self._values)
        self._ambiguous = AmbiguousReaders(listing for reader in readers for listing in reader.listings)
        self._ambiguous.check(self._values)

    def add(self, result: QueryResult, max_rows: int) -> None:
        index = column_index(self.column, result.columns, result.name)
        sheet = _Sheet(result.name, result.columns, self._folder / f"rows-{len(self._sheets)}")
        sheet.offsets = {value: array("q") for value in self._values}
        with sheet.path.open("wb") as file:
            for row in result.rows(max_rows):
                value = burst_value(row[index])
                if value in self._values:
                    sheet.offsets[value].append(file.tell())
                if value not in self._seen:
                    self._register_value(value)
                pickle.dump(list(map(_to_picklable, row)), file)
        sheet.count = result.count
        self._sheets.append(sheet)

    def results_for(self, values: Collection[str]) -> list[QueryResult]:
        """Return every sheet, with only the rows that have these values."""
        return [QueryResult(sheet.name, sheet.columns, sheet.rows(values)) for sheet in self._sheets]

    @property
    def unread(self) -> list[str]:
        """Return the first values that have rows but no reader of their own, formatted for display."""
        return sorted(self._unread)

    def has_rows(self, value: str) -> bool:
        return any(sheet.count if value == ALL else sheet.offsets[value] for sheet in self._sheets)

    def near_miss(self, value: str) -> str | None:
        """Return a value that has rows, and may be the one that was meant by this reader's value."""
        return self._near_misses.find(value, self.has_rows(value))

    def _register_value(self, value: str) -> None:
        if len(self._seen) >= _MAX_SEEN_VALUES:  # Only a cache, and every row may have its own value.
            self._seen.clear()
        self._seen.add(value)
        self._ambiguous.check([value])
        self._near_misses.add(value)
        if value not in self._values and len(self._unread) < MAX_UNREAD_VALUES:
            self._unread.add(one_line(value[:_MAX_UNREAD_LENGTH]) or "(empty)")


def _to_picklable(value: Any) -> Any:
    """Convert a driver's own types, which may not pickle, to the text that a file would hold anyway."""
    return value if isinstance(value, _PICKLED_TYPES) else cell_text(value)

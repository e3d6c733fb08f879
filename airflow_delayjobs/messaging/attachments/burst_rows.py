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
from airflow_delayjobs.messaging.attachments.burst_values import ALL, BurstError, burst_value, column_index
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


class ValueMatcher:
    """Compares the values that have data with those of the readers.

    :param listed: The readers' values.
    """

    def __init__(self, readers: Sequence[Reader]) -> None:
        self.listed = {value for reader in readers for value in reader.values}
        self._unread: set[str] = set()
        values = self.listed - {ALL}
        self._near_misses = NearMisses(values)
        self._ambiguous = AmbiguousReaders(listing for reader in readers for listing in reader.listings)
        self._ambiguous.check(values)

    def register(self, value: str) -> None:
        """Register a value that has data."""
        self._ambiguous.check([value])
        self._near_misses.add(value)
        if (value == ALL or value not in self.listed) and len(self._unread) < MAX_UNREAD_VALUES:
            self._unread.add(one_line(value[:_MAX_UNREAD_LENGTH]) or "(empty)")

    @property
    def unread(self) -> list[str]:
        """Return the first values that have data but no reader of their own, formatted for display."""
        return sorted(self._unread)

    def check_near_miss(self, value: str, has_data: bool, where: str) -> None:
        """Raise if another value has data, and may be the one that was meant by this reader's value."""
        if other := self._near_misses.find(value, has_data):
            raise BurstError(
                f"Their value is {value!r}, and some {where} {other!r}, which may or may not be "
                "theirs. Spell the two alike, with one value in each entry or lookup row. If they are "
                "different values, give the second a reader."
            )


class BurstRows:
    """The rows of a burst, indexed by their value in one column.

    :param folder: A folder that only this task can write to, since the rows are pickled.
    """

    def __init__(self, column: str, readers: Sequence[Reader], folder: Path) -> None:
        self.column, self._folder = column, folder
        self.matcher = ValueMatcher(readers)
        self._values = self.matcher.listed - {ALL}
        self._sheets: list[_Sheet] = []
        self._seen: set[str] = set()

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

    @property
    def unread(self) -> list[str]:
        return self.matcher.unread

    def results_for(self, values: Collection[str]) -> list[QueryResult]:
        """Return every sheet, with only the rows that have these values."""
        return [QueryResult(sheet.name, sheet.columns, sheet.rows(values)) for sheet in self._sheets]

    def has_rows(self, value: str) -> bool:
        return any(sheet.count if value == ALL else sheet.offsets[value] for sheet in self._sheets)

    def _register_value(self, value: str) -> None:
        if len(self._seen) >= _MAX_SEEN_VALUES:  # Only a cache, and every row may have its own value.
            self._seen.clear()
        self._seen.add(value)
        self.matcher.register(value)


def _to_picklable(value: Any) -> Any:
    """Convert a driver's own types, which may not pickle, to the text that a file would hold anyway."""
    return value if isinstance(value, _PICKLED_TYPES) else cell_text(value)

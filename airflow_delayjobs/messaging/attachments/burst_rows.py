"""Spool a result to disk once, and read each reader's rows from there."""

from __future__ import annotations

import bisect
import copyreg
import heapq
import itertools
import pickle
import sys
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, time, timedelta, timezone
from decimal import Decimal
from functools import partial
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
_BLOCK_BYTES = 5_000_000
_ROW_OVERHEAD_BYTES = 150  # The memory for a row's tuple, its number and its place in a chunk.

_Chunk = dict[int, Sequence[Any]]
"""Rows by their position in the result."""


class _Sheet:
    """One spooled result. Rows are pickled in chunks, because one at a time is several times slower.

    The file is a series of blocks, each of which fits in memory. A block has a chunk for each value in it.
    """

    def __init__(self, name: str, columns: Sequence[str], path: Path) -> None:
        self.name, self.columns, self._path = name, columns, path
        self.chunk_offsets: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self._block_ends: list[int] = []

    def append_block(self, chunks: Mapping[str | None, _Chunk]) -> None:
        """Write each value's rows. Those under None are only for the readers of all rows."""
        with self._path.open("ab") as file:
            pickler = pickle.Pickler(file)
            pickler.dispatch_table = copyreg.dispatch_table | {timezone: _reduce_timezone}
            for value, chunk in chunks.items():
                offset = file.tell()
                self.chunk_offsets[ALL].append(offset)
                if value is not None:
                    self.chunk_offsets[value].append(offset)
                pickler.dump(chunk)
                pickler.clear_memo()  # Each chunk is loaded on its own.
            self._block_ends.append(file.tell())

    def rows(self, values: Collection[str]) -> Iterator[Sequence[Any]]:
        """Yield the rows that have these values, in the query's order."""
        offsets = heapq.merge(*(self.chunk_offsets[value] for value in ([ALL] if ALL in values else values)))
        with self._path.open("rb") as file:
            for _, block in itertools.groupby(offsets, partial(bisect.bisect, self._block_ends)):
                rows: _Chunk = {}
                for offset in block:
                    file.seek(offset)
                    rows |= pickle.load(file)
                yield from map(rows.__getitem__, sorted(rows))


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
        chunks: dict[str | None, _Chunk] = defaultdict(dict)
        size = 0
        for batch in result.batches(max_rows):
            columns = list(map(_to_picklable, zip(*batch, strict=True)))
            for number, row in enumerate(zip(*columns, strict=True), result.count - len(batch)):
                value = burst_value(row[index])
                if value not in self._seen:
                    self._register_value(value)
                chunks[value if value in self._values else None][number] = row
            size += len(batch) * _ROW_OVERHEAD_BYTES + sum(map(sys.getsizeof, itertools.chain(*columns)))
            if size >= _BLOCK_BYTES:
                sheet.append_block(chunks)
                chunks.clear()
                size = 0
        sheet.append_block(chunks)
        self._sheets.append(sheet)

    @property
    def unread(self) -> list[str]:
        return self.matcher.unread

    def results_for(self, values: Collection[str]) -> list[QueryResult]:
        """Return every sheet, with only the rows that have these values."""
        return [QueryResult(sheet.name, sheet.columns, sheet.rows(values)) for sheet in self._sheets]

    def has_rows(self, value: str) -> bool:
        return any(sheet.chunk_offsets[value] for sheet in self._sheets)

    def _register_value(self, value: str) -> None:
        if len(self._seen) >= _MAX_SEEN_VALUES:  # Only a cache, and every row may have its own value.
            self._seen.clear()
        self._seen.add(value)
        self.matcher.register(value)


def _to_picklable(column: Sequence[Any]) -> Sequence[Any]:
    """Convert a driver's own types, which may not pickle, to the text that a file would hold anyway."""
    foreign = {kind for kind in set(map(type, column)) if not issubclass(kind, _PICKLED_TYPES)}
    return [cell_text(value) if type(value) in foreign else value for value in column] if foreign else column


def _reduce_timezone(zone: Any) -> tuple[Any, ...]:
    """Pickle a fixed offset quickly. The default is slow, and each timestamp may have its own object."""
    return timezone, zone.__getinitargs__()

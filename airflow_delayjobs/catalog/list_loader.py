"""Load a catalog's list from its file, or fall back to the last good list if the file is unusable.

The desk saves the list in a Variable once its edits have been debounced. That is the only store that the DAG
processor and every worker can read.
"""

from __future__ import annotations

import base64
import json
import logging
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from airflow_delayjobs.common.sdk.task_sdk import Variables
from airflow_delayjobs.common.storage.chunked import ChunkedStore
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import saved_list_name
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.report_list.headers.mapping import check_columns, normalize_heading, normalize_mapping
from airflow_delayjobs.report_list.reader import CatalogFile
from airflow_delayjobs.report_list.removals import apply_removals
from airflow_delayjobs.report_list.report import MAIL_FIELDS, Report
from airflow_delayjobs.report_list.sheet import Cells, ListTable
from airflow_delayjobs.report_list.truncation import (
    Truncation,
    approximate_cells,
    find_truncation,
    may_be_truncated,
)
from airflow_delayjobs.report_list.validation import Rows, UnreadableRow

log = logging.getLogger(__name__)

_ADDED_IN_0_3 = ("months", "needs", *MAIL_FIELDS)
_OMIT_NONE = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class Listing:
    """The rows that are in effect.

    :param read: Returns all rows for "", and for a task id at least the rows of that task.
    :param unreadable: If these are the rows of the last good list, the file's error. It may have several
        lines.
    :param extra_headings: The headings of the file's columns that are only copied to ``report.extra``.
    :param snapshot: Builds the next last good list. None if the saved one must stay as it is.
    """

    read: Callable[[str], Rows]
    is_file: bool = False
    unreadable: str = ""
    extra_headings: Sequence[str] = ()
    snapshot: Callable[[], SavedList] | None = None


@dataclass(frozen=True)
class _SavedRow:
    """One stored row: either a ``report``, or an error message in ``fault`` and the row's ``code``.

    :param cells: The cells as they were typed. Only text files have them, and only since 0.4.0.
    """

    place: str
    report: Annotated[Report | None, _OMIT_NONE] = None
    fault: Annotated[str | None, _OMIT_NONE] = None
    code: Annotated[str | None, _OMIT_NONE] = None
    cells: Annotated[Cells | None, _OMIT_NONE] = None


@cache
def _rows_adapter() -> TypeAdapter[list[_SavedRow]]:
    return TypeAdapter(list[_SavedRow])


@dataclass(frozen=True)
class SavedList(Record):
    """The last good list.

    :param packed: A list of ``_SavedRow`` as JSON, compressed and encoded in base64.
    :param knows_needs_and_mail: False if its release ignored the columns ``_ADDED_IN_0_3``.
    """

    packed: str
    knows_needs_and_mail: bool = False
    version: int = field(default=1, kw_only=True)

    @classmethod
    def from_rows(cls, rows: Rows, cells: Mapping[str, Cells] | None = None) -> SavedList:
        saved = [_to_saved_row(place, row, (cells or {}).get(place) or None) for place, row in rows]
        text = json.dumps(_rows_adapter().dump_python(saved, warnings=False))
        return cls(base64.b64encode(zlib.compress(text.encode())).decode(), knows_needs_and_mail=True)

    def rows(self) -> Rows:
        return [
            (row.place, row.report or UnreadableRow.of(row.fault or "", row.code or ""))
            for row in self._unpack()
        ]

    def cells_by_place(self) -> dict[str, Cells]:
        return {
            row.place: cells
            for row in self._unpack()
            if (cells := row.cells or (row.report and approximate_cells(row.report)))
        }

    def _unpack(self) -> list[_SavedRow]:
        return _rows_adapter().validate_python(json.loads(zlib.decompress(base64.b64decode(self.packed))))


def _to_saved_row(place: str, row: Report | str, cells: Cells | None) -> _SavedRow:
    if isinstance(row, Report):
        return _SavedRow(place, report=row, cells=cells)
    return _SavedRow(place, fault=str(row), code=getattr(row, "code", ""), cells=cells)


def load_listing(
    path: Path,
    encoding: str | None,
    columns: Mapping[str, str] | None,
    catalog: str,
    check: Callable[[Callable[[str], Rows]], None],
    *,
    calendars: Collection[str] = (),
    channels: Mapping[str, Person] | None = None,
    has_own_run: bool = False,
    uses_saved_list: bool = True,
) -> Listing:
    """Read the file or the last good list. Raise the file's error if neither is usable.

    :param check: Raises if the catalog's other arguments do not fit the rows.
    :param calendars: The names that ``days`` may hold.
    :param channels: By name, in lower case.
    :param has_own_run: The catalog's ``run`` makes the reports.
    :param uses_saved_list: Whether the last good list may be looked for.
    """
    columns = {} if columns is None else columns
    check_columns(columns)
    load_saved = cache(lambda: _load_saved_list(catalog) if uses_saved_list else None)
    table = truncation = None
    try:
        table = ListTable(path, encoding, columns)
        if may_be_truncated(table) and (saved := load_saved()):
            truncation = find_truncation(table, saved.cells_by_place())
        file = CatalogFile(path, encoding, columns, calendars, has_own_run, table)
        if truncation and (saved := load_saved()):
            _check_not_truncated(file, truncation, saved)
        check(file.rows)
        _check_formerly_ignored(file, columns, load_saved)
    except Exception as error:
        if (saved := load_saved()) is None:
            raise
        rows = saved.rows()
        check(lambda _: rows)
        if table:
            truncated_line = truncation.line if truncation else None
            rows = apply_removals(
                rows, truncation.table if truncation else table, truncated_line, columns, channels or {}
            )
        # Omit the folder, which differs from one machine and bundle version to the next.
        lines = str(error).replace(str(path), path.name).splitlines()
        return _fall_back(saved, rows, "\n".join(map(one_line, lines)))
    return Listing(
        file.rows,
        is_file=True,
        extra_headings=file.extra_headings,
        snapshot=lambda: SavedList.from_rows(file.rows(), table.cells_by_place()),
    )


def _fall_back(saved: SavedList, rows: Rows, error: str) -> Listing:
    """Use the saved rows. Any removals are saved too, so that they last if the file then disappears."""

    def snapshot() -> SavedList:
        return replace(saved, packed=SavedList.from_rows(rows, saved.cells_by_place()).packed)

    has_removals = rows != saved.rows()
    return Listing(
        lambda _: rows, is_file=True, unreadable=error, snapshot=snapshot if has_removals else None
    )


def _check_not_truncated(file: CatalogFile, truncation: Truncation, saved: SavedList) -> None:
    """Reject a truncated row, unless it parses as before: cells recovered from an old list are inexact."""
    place = truncation.table.place(truncation.line)
    row = dict(file.rows()).get(place)
    if not isinstance(row, Report) or row != dict(saved.rows())[truncation.saved_place]:
        raise ValueError(
            f"{place}: the file seems to be cut off, as it ends in a shortened form of this row. Restore "
            "the whole file. If you shortened the row on purpose, end it with a line break, and the edit "
            "will count."
        )


def _check_formerly_ignored(
    file: CatalogFile, columns: Mapping[str, str], load_saved: Callable[[], SavedList | None]
) -> None:
    """Reject a column that a last good list from 0.2.0 ignored: a ``Save to`` note would stop the mail."""
    mapped = normalize_mapping(columns)
    headings = [text for text in file.find_filled(_ADDED_IN_0_3) if normalize_heading(text) not in mapped]
    saved = load_saved() if headings else None
    rows = saved.rows() if saved and not saved.knows_needs_and_mail else ()
    reports = [row for _, row in rows if isinstance(row, Report)]
    if ignored := [text for text in headings if any(report.extra.get(text) for report in reports)]:
        raise ValueError(
            f"Release 0.2.0 ignored {', '.join(map(repr, ignored))}, and this one does not. In columns=, "
            "map each to our column of that name, or to 'extra' if the catalog is still to ignore it."
        )


def _load_saved_list(catalog: str) -> SavedList | None:
    try:
        stored = ChunkedStore(Variables()).get(saved_list_name(catalog))
        saved = SavedList.from_stored(stored) if stored else None
        return saved if saved and saved.rows() else None  # Unpacking fails here if it is damaged.
    except Exception as error:  # The caller reports the file's own error instead.
        log.warning("The last good list of %s cannot be loaded: %r", catalog, error)
        return None


def save_listing(listing: Listing, catalog: str) -> None:
    """Save a listing as the last good list."""
    if not listing.snapshot:
        return
    store, key = ChunkedStore(Variables()), saved_list_name(catalog)
    saved = listing.snapshot().to_stored()
    try:
        is_saved = store.get(key) == saved
    except ValueError:
        is_saved = False
    if not is_saved:
        store.set(key, saved)

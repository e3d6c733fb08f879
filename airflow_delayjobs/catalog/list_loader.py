"""A catalog's list: its file, or the last good reading of that while the file cannot be read.

The desk saves each reading that has stood for long enough in a Variable. That is the only store which the
DAG processor and every worker can read.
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
from airflow_delayjobs.report_list.report import MAIL_FIELDS
from airflow_delayjobs.report_list.sheet import Cells, ListTable
from airflow_delayjobs.report_list.truncation import Cut, approximate_cells, find_cut, may_be_cut
from airflow_delayjobs.report_list.validation import Report, Rows, Unreadable

log = logging.getLogger(__name__)

_ADDED_IN_0_3 = ("months", "needs", *MAIL_FIELDS)
_OMIT_NONE = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class Listing:
    """The rows that are in force.

    :param read: Gives all rows for "", and for a task's id at least those of that task.
    :param unreadable: Why the file cannot be read, if these are the rows of the last good list. It may have
        several lines.
    :param passed_over: The headings of the file's columns that are not ours.
    :param snapshot: Makes the next last good list, unless the saved one is to stay as it is.
    """

    read: Callable[[str], Rows]
    is_file: bool = False
    unreadable: str = ""
    passed_over: Sequence[str] = ()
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
    def of(cls, rows: Rows, cells: Mapping[str, Cells] | None = None) -> SavedList:
        saved = [_to_saved_row(place, row, (cells or {}).get(place) or None) for place, row in rows]
        text = json.dumps(_rows_adapter().dump_python(saved, warnings=False))
        return cls(base64.b64encode(zlib.compress(text.encode())).decode(), knows_needs_and_mail=True)

    def rows(self) -> Rows:
        return [
            (row.place, row.report or Unreadable.of(row.fault or "", row.code or ""))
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


def open_file(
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
    """Raises if the file cannot be used and has never been read.

    :param check: Raises if the catalog's other arguments do not fit the rows.
    :param calendars: The names that ``days`` may hold.
    :param channels: By name, in lower case.
    :param has_own_run: The catalog's ``run`` makes the reports.
    :param uses_saved_list: Whether the last good list may be looked for.
    """
    columns = {} if columns is None else columns
    check_columns(columns)
    load_saved = cache(lambda: _load(catalog) if uses_saved_list else None)
    table = cut = None
    try:
        table = ListTable(path, encoding, columns)
        if may_be_cut(table) and (saved := load_saved()):
            cut = find_cut(table, saved.cells_by_place())
        file = CatalogFile(path, encoding, columns, calendars, has_own_run, table)
        if cut and (saved := load_saved()):
            _check_not_cut(file, cut, saved)
        check(file.rows)
        _check_once_ignored(file, columns, load_saved)
    except Exception as error:
        if (saved := load_saved()) is None:
            raise
        rows = saved.rows()
        check(lambda _: rows)
        if table:
            cut_line = cut.line if cut else None
            rows = apply_removals(rows, cut.table if cut else table, cut_line, columns, channels or {})
        # Without its folder, which differs from one machine and bundle version to the next.
        lines = str(error).replace(str(path), path.name).splitlines()
        return _fall_back(saved, rows, "\n".join(map(one_line, lines)))
    return Listing(
        file.rows,
        is_file=True,
        passed_over=file.passed_over,
        snapshot=lambda: SavedList.of(file.rows(), table.cells_by_place()),
    )


def _fall_back(saved: SavedList, rows: Rows, why: str) -> Listing:
    """Use the saved rows. Any removals are saved too, so that they last if the file then goes missing."""

    def snapshot() -> SavedList:
        return replace(saved, packed=SavedList.of(rows, saved.cells_by_place()).packed)

    has_removals = rows != saved.rows()
    return Listing(lambda _: rows, is_file=True, unreadable=why, snapshot=snapshot if has_removals else None)


def _check_not_cut(file: CatalogFile, cut: Cut, saved: SavedList) -> None:
    """Refuse a cut row, unless it reads as it did: cells recovered from an older list are not exact."""
    place = cut.table.place(cut.line)
    row = dict(file.rows()).get(place)
    if not isinstance(row, Report) or row != dict(saved.rows())[cut.saved_place]:
        raise ValueError(
            f"{place}: the file seems to be cut off, as it ends in a shortened form of this row. Restore "
            "the whole file. If you shortened the row on purpose, end it with a line break, and the edit "
            "will count."
        )


def _check_once_ignored(
    file: CatalogFile, columns: Mapping[str, str], load_saved: Callable[[], SavedList | None]
) -> None:
    """Refuse a column that a last good list from 0.2.0 ignored: a ``Save to`` note would stop the mail."""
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


def _load(catalog: str) -> SavedList | None:
    try:
        stored = ChunkedStore(Variables()).get(saved_list_name(catalog))
        saved = SavedList.from_stored(stored) if stored else None
        return saved if saved and saved.rows() else None  # Unpacking fails here if it is damaged.
    except Exception as error:  # The file's own fault is the one to show.
        log.warning("The last good list of %s is out of reach: %r", catalog, error)
        return None


def save(listing: Listing, catalog: str) -> None:
    """Make this reading the last good list."""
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

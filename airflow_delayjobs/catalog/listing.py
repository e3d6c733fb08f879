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
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.parts import InParts
from airflow_delayjobs.common.stored import Record
from airflow_delayjobs.common.task_sdk import Variables
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book import saved_list_name
from airflow_delayjobs.rows.fields import MAIL_FIELDS
from airflow_delayjobs.rows.files import CatalogFile
from airflow_delayjobs.rows.headings import check_columns, normalize_heading, normalize_mapping
from airflow_delayjobs.rows.reports import Report, Rows, Unreadable

log = logging.getLogger(__name__)

_ADDED_IN_0_3 = ("months", "needs", *MAIL_FIELDS)


@dataclass(frozen=True)
class Listing:
    """The rows that are in force.

    :param read: Gives all rows for "", and for a task's id at least those of that task.
    :param unreadable: Why the file cannot be read, if these are the rows of the last good list. It may have
        several lines.
    :param passed_over: The headings of the file's columns that are not ours.
    """

    read: Callable[[str], Rows]
    is_file: bool = False
    unreadable: str = ""
    passed_over: Sequence[str] = ()


@dataclass(frozen=True)
class SavedList(Record):
    """Rows as JSON, compressed. Each has its ``place``, and a ``report`` or a ``fault`` and a ``code``.

    :param knows_needs_and_mail: False if its release ignored the columns ``_ADDED_IN_0_3``.
    """

    packed: str
    knows_needs_and_mail: bool = False
    version: int = field(default=1, kw_only=True)

    @classmethod
    def of(cls, rows: Rows) -> SavedList:
        plain = [
            {"place": place, "report": asdict(row)}
            if isinstance(row, Report)
            else {"place": place, "fault": row, "code": getattr(row, "code", "")}
            for place, row in rows
        ]
        return cls(
            base64.b64encode(zlib.compress(json.dumps(plain).encode())).decode(), knows_needs_and_mail=True
        )

    def rows(self) -> Rows:
        plain = json.loads(zlib.decompress(base64.b64decode(self.packed)))
        return [(row["place"], _unpacked(row)) for row in plain]


def _unpacked(row: dict[str, Any]) -> Report | str:
    return Report(**row["report"]) if "report" in row else Unreadable.of(row["fault"], row["code"])


def open_file(
    path: Path,
    encoding: str | None,
    columns: Mapping[str, str] | None,
    catalog: str,
    check: Callable[[Callable[[str], Rows]], None],
    *,
    calendars: Collection[str] = (),
    has_own_run: bool = False,
    uses_saved_list: bool = True,
) -> Listing:
    """Raises if the file cannot be used and has never been read.

    :param check: Raises if the catalog's other arguments do not fit the rows.
    :param calendars: The names that ``days`` may hold.
    :param has_own_run: The catalog's ``run`` makes the reports.
    :param uses_saved_list: Whether the last good list may be looked for.
    """
    columns = {} if columns is None else columns
    check_columns(columns)
    try:
        file = CatalogFile(path, encoding, columns, calendars, has_own_run)
        check(file.rows)
        if uses_saved_list:
            _check_once_ignored(file, columns, catalog)
    except Exception as error:
        rows = _saved_rows(catalog) if uses_saved_list else None
        if rows is None:
            raise
        check(lambda _: rows)
        # Without its folder, which differs from one machine and bundle version to the next.
        lines = str(error).replace(str(path), path.name).splitlines()
        why = "\n".join(map(one_line, lines))
        return Listing(lambda _: rows, is_file=True, unreadable=why)
    return Listing(file.rows, is_file=True, passed_over=file.passed_over)


def _check_once_ignored(file: CatalogFile, columns: Mapping[str, str], catalog: str) -> None:
    """Refuse a column that a last good list from 0.2.0 ignored: a ``Save to`` note would stop the mail."""
    mapped = normalize_mapping(columns)
    headings = [text for text in file.find_filled(_ADDED_IN_0_3) if normalize_heading(text) not in mapped]
    rows = _saved_rows(catalog, if_older=True) if headings else None
    reports = [row for _, row in rows or () if isinstance(row, Report)]
    if ignored := [text for text in headings if any(report.extra.get(text) for report in reports)]:
        raise ValueError(
            f"Release 0.2.0 ignored {', '.join(map(repr, ignored))}, and this one does not. In columns=, "
            "map each to our column of that name, or to 'extra' if the catalog is still to ignore it."
        )


def _saved_rows(catalog: str, if_older: bool = False) -> Rows | None:
    """:param if_older: Only if it was saved by a release that ignored the columns ``_ADDED_IN_0_3``."""
    try:
        stored = InParts(Variables()).get(saved_list_name(catalog))
        saved = SavedList.from_stored(stored) if stored else None
        if saved is None or (if_older and saved.knows_needs_and_mail):
            return None
        return saved.rows()
    except Exception as error:  # The file's own fault is the one to show.
        log.warning("The last good list of %s is out of reach: %r", catalog, error)
        return None


def save(listing: Listing, catalog: str) -> None:
    """Make this reading the last good list."""
    if not listing.is_file or listing.unreadable:
        return
    store, key = InParts(Variables()), saved_list_name(catalog)
    saved = SavedList.of(listing.read("")).to_stored()
    try:
        is_saved = store.get(key) == saved
    except ValueError:
        is_saved = False
    if not is_saved:
        store.set(key, saved)

"""The book: a catalog's record of its deliveries and notices, kept in the state store of one asset.

| Key | Writer |
|---|---|
| ``head``, ``calendar``, ``rows/N``, ``moves``, ``matters``, ``admins`` | the desk |
| ``day/DATE``, ``summary/DATE``, ``told/DATE/N``, ``watched/DAG`` | the desk |
| ``landings/SOURCE``, ``sizes/SOURCE``, ``watched/DAG/load`` | the desk |
| ``announcement/DATE/SOURCE``, ``acts`` | an admin; the desk after a transfer or a rename |
| ``draining`` | the watchdog |
| ``parsed`` | the trigger that holds a digest of the parsed list |
| ``sent/DATE/CODE/SLOT``, and ``/N`` after it from the second revision on | that report's task, or the desk |
| ``receipts/DATE/CODE/SLOT/N/MAP_INDEX[/PAGE]``, ``claim/DATE/CODE/SLOT`` | that report's task |
| ``changed``, ``asked/DAG``, ``answer/SOURCE`` | any task; a lost write only delays or repeats a poll |
| ``archive`` | the desk |
| ``archive_fault``, ``unarchived/DATE`` | any task; a lost write is repeated |
| ``unreadable/KEY`` | whoever replaces a value that cannot be read |

``_KEY_PREFIXES`` gives the record class of each key. The desk writes a revision only for a watched report, or
for one that was transferred here; it also closes one that was abandoned. An unmapped task's MAP_INDEX is -1.

A value over 64 KB is compressed and, if necessary, split into chunks under keys that start with its own.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from datetime import date
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from airflow_delayjobs.common.storage.chunked import ChunkedStore, KeyValueStore
from airflow_delayjobs.common.storage.portable_keys import PortableKeyStore
from airflow_delayjobs.common.storage.record import NewerFormatError, Record
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.admin_contacts import AdminContacts
from airflow_delayjobs.desk.model.archive_records import ArchiveFault, ArchiveState, UnarchivedDay
from airflow_delayjobs.desk.model.catalog_records import (
    AdminAlerts,
    CatalogCalendar,
    ChangeMark,
    Checkpoint,
    DrainingDags,
    ManualRuns,
    ParsedCatalog,
    RowPage,
    SharedCheck,
    Transfers,
    WatchedRuns,
)
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.day_records import (
    Announcement,
    ArrivalHistory,
    DayRecord,
    DaySummary,
    LoadSizes,
    SentNotice,
    SentNoticePage,
)
from airflow_delayjobs.desk.model.revisions import (
    INTERRUPTED,
    RECEIPTS_PER_PAGE,
    Claim,
    Evidence,
    Receipt,
    ReceiptPage,
    Revision,
    find_reached,
    infer_evidence,
)
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.readiness.size_check import KnownSizes
from airflow_delayjobs.readiness.usual_size import usual_size

ROW_PAGES = 16
"""Each report's task reads the page that has its row."""
_BOOK_SUFFIX = "_book"
_NOTICES_PER_PAGE = 20
_DECODE_ERRORS = (ValueError, TypeError, LookupError, AttributeError)
"""The errors that reading a damaged value raises."""
R = TypeVar("R", bound=Record)
_Path = tuple[object, ...]


class BookUnreachableError(Exception):
    """A call to the book's store failed."""


class UnreadableActionLogError(Exception):
    """The admins' actions cannot be read, so any report may have been recalled."""


class Book:
    """Typed access to the book. Each key is read once and cached, until :meth:`clear_cache`.

    A value that cannot be read counts as absent, so that it blocks nothing else. ``unreadable`` then maps its
    key to the error. The exception is the action log: see :meth:`actions`.
    """

    def __init__(self, store: KeyValueStore) -> None:
        self._store = ChunkedStore(PortableKeyStore(store))
        self._cache: dict[str, Any] = {}
        self._damaged: dict[str, Any] = {}
        self.unreadable: dict[str, str] = {}

    def clear_cache(self, *prefixes: str) -> None:
        for key in [key for key in self._cache if key.startswith(prefixes or "")]:
            del self._cache[key]
            self._damaged.pop(key, None)
            self.unreadable.pop(key, None)

    def get(self, kind: type[R], *path: object) -> R | None:
        key = storage_key(kind, *path)
        if key not in self._cache:
            self._cache[key] = self._load(kind, key)
        return self._cache[key]

    def _load(self, kind: type[R], key: str) -> R | None:
        stored = None
        try:
            stored = self._store.get(key)
            return None if stored is None else kind.from_stored(stored)
        except _DECODE_ERRORS as error:
            if kind is Checkpoint and isinstance(error, NewerFormatError):
                raise  # A later release wrote this book, so it must not be treated as empty.
            self._damaged[key] = stored
            self.unreadable[key] = one_line(str(error))[:200]
            return None

    def is_damaged(self, kind: type[Record], *path: object) -> bool:
        return self.get(kind, *path) is None and storage_key(kind, *path) in self._damaged

    def put(self, record: Record, *path: object) -> None:
        key = storage_key(type(record), *path)
        if self._cache.get(key) == record:
            return
        if key in self._damaged:
            self._store.set(f"unreadable/{key}", {"value": self._damaged.pop(key)})
        self._store.set(key, record.to_stored(brief=True))
        self._cache[key] = record

    def delete(self, kind: type[Record], *path: object) -> None:
        key = storage_key(kind, *path)
        self._store.delete(key)
        self._cache[key] = None
        self._damaged.pop(key, None)

    def actions(self) -> ActionLog:
        """Return the admins' actions. Raise if they cannot be read, as an empty log would lift recalls."""
        if self.is_damaged(ActionLog):
            key = storage_key(ActionLog)
            raise UnreadableActionLogError(
                f"The record {key!r}, which holds the recalls, cannot be read: {self.unreadable[key]}"
            )
        return self.get(ActionLog) or ActionLog()

    def day(self, day: date) -> DayRecord:
        return self.get(DayRecord, day) or DayRecord()

    def get_day_for_report(self, day: date, code: str) -> DayRecord:
        """Return the day's record with only one report's deliveries (none for ""). This is far faster."""
        try:
            stored = self._store.get(storage_key(DayRecord, day)) or DayRecord().to_stored()
            own = {
                key: value
                for key, value in stored.get("deliveries", {}).items()
                if code_from_key(key) == code
            }
            return DayRecord.from_stored(stored | {"deliveries": own})
        except _DECODE_ERRORS:
            return DayRecord()

    def delete_day(self, day: date) -> None:
        self._store.delete(f"unreadable/{storage_key(DayRecord, day)}")
        self.delete(DaySummary, day)
        self.delete(DayRecord, day)

    def get_tracked_report(self, code: str) -> TrackedReport | None:
        page = self.get(RowPage, row_page_number(code))
        return page.rows.get(code) if page else None

    def rows(self) -> dict[str, TrackedReport]:
        pages = filter(None, (self.get(RowPage, number) for number in range(ROW_PAGES)))
        return dict(sorted(row for page in pages for row in page.rows.items()))

    def put_rows(self, rows: dict[str, TrackedReport]) -> None:
        pages: list[dict[str, TrackedReport]] = [{} for _ in range(ROW_PAGES)]
        for code, row in rows.items():
            pages[row_page_number(code)][code] = row
        for number, page in enumerate(pages):
            self.put(RowPage(page), number)

    def sent_notices(self, day: date) -> list[SentNotice]:
        return [notice for page in self._load_notice_pages(day) if page for notice in page.entries]

    def add_sent_notices(self, day: date, *notices: SentNotice) -> None:
        pages = self._load_notice_pages(day)
        entries, number = list(notices), len(pages)
        if pages and (last := pages[-1]) and len(last.entries) < _NOTICES_PER_PAGE:
            entries, number = [*last.entries, *notices], number - 1
        for start in range(0, len(entries), _NOTICES_PER_PAGE):
            self.put(
                SentNoticePage(entries[start : start + _NOTICES_PER_PAGE]),
                day,
                number + start // _NOTICES_PER_PAGE,
            )

    def delete_sent_notices(self, day: date) -> None:
        for number in reversed(range(len(self._load_notice_pages(day)))):
            self.delete(SentNoticePage, day, number)

    def _load_notice_pages(self, day: date) -> list[SentNoticePage | None]:
        """Return the day's pages of sent notices, with None for a page that cannot be read."""
        pages: list[SentNoticePage | None] = []
        while (page := self.get(SentNoticePage, day, len(pages))) or self.is_damaged(
            SentNoticePage, day, len(pages)
        ):
            pages.append(page)
        return pages

    def revisions(self, day: date, key: str) -> Iterator[Revision | None]:
        """Yield a delivery's revisions in order, reading each lazily. Yield None for an unreadable one."""
        number = 1
        while True:
            path = _revision_path(day, key, number)
            revision = self.get(Revision, *path)
            if not revision and not self.is_damaged(Revision, *path):
                return
            yield revision
            number += 1

    def revision(self, day: date, key: str, number: int) -> Revision | None:
        return self.get(Revision, *_revision_path(day, key, number)) if number else None

    def last_revision(self, day: date, key: str) -> tuple[int, Revision | None]:
        """Return the latest revision with its number, which is 0 if there is none."""
        revisions = list(self.revisions(day, key))
        return len(revisions), revisions[-1] if revisions else None

    def put_revision(self, revision: Revision, day: date, key: str, number: int) -> None:
        self.put(revision, *_revision_path(day, key, number))

    def delete_revisions(self, day: date, key: str) -> None:
        for number in range(self.last_revision(day, key)[0], 0, -1):
            for path in reversed(self.receipt_pages(day, key, number)):
                self.delete(ReceiptPage, *path)
            self.delete(Revision, *_revision_path(day, key, number))

    def first_complete_revision(self, day: date, key: str) -> Revision | None:
        """Return the first revision that counts as sent."""
        return next((revision for revision in self.revisions(day, key) if revision and revision.whole), None)

    def was_sent(self, day: date, key: str) -> bool:
        """Check for a complete revision. An unreadable revision counts as one."""
        return any(revision is None or revision.whole for revision in self.revisions(day, key))

    def was_sent_with_data(self, day: date, key: str) -> bool:
        """Check for a complete revision that had its data. Ignore corrections: they have other notices."""
        return any(
            revision.had_data or revision.completed
            for revision in self.revisions(day, key)
            if revision and revision.whole and revision.why != "reissued"
        )

    def receipts(self, day: date, key: str, number: int) -> list[Receipt]:
        """Return all receipts of a revision, each with its evidence."""
        revision, pages = self.revision(day, key, number), self.receipt_pages(day, key, number).values()
        on_pages = (receipt for page in pages for receipt in page.receipts)
        return infer_evidence([*revision.receipts, *on_pages]) if revision else []

    def receipts_of_task(self, day: date, key: str, number: int, map_index: int | None) -> list[Receipt]:
        """Return the receipts that one task instance has added one by one, in that order."""
        revision = self.revision(day, key, number)
        inline = revision.receipts if revision and map_index is None else []
        pages = self._load_receipt_pages(day, key, number, map_index).values()
        own = [receipt for receipt in inline if receipt.evidence is not Evidence.ASSUMED]
        return [*own, *(receipt for page in pages for receipt in page.receipts)]

    def receipt_pages(self, day: date, key: str, number: int) -> dict[_Path, ReceiptPage]:
        """Return a revision's pages of receipts, by their path in the book."""
        revision, pages = self.revision(day, key, number), dict[_Path, ReceiptPage]()
        for map_index in (None, *range(revision.copies)) if revision else ():
            pages |= self._load_receipt_pages(day, key, number, map_index)
        return pages

    def put_receipt_pages(
        self, receipts: Sequence[Receipt], start: int, day: date, key: str, number: int, map_index: int | None
    ) -> None:
        """Write the pages with a task's receipts from ``start`` on, except the one in the revision itself."""
        for page in sorted({position // RECEIPTS_PER_PAGE for position in range(start, len(receipts))}):
            if page or map_index is not None:
                own = receipts[page * RECEIPTS_PER_PAGE : (page + 1) * RECEIPTS_PER_PAGE]
                self.put(ReceiptPage(list(own)), *_page_path(day, key, number, map_index, page))

    def _load_receipt_pages(
        self, day: date, key: str, number: int, map_index: int | None
    ) -> dict[_Path, ReceiptPage]:
        """Read one task instance's pages. Only a full page has a successor."""
        revision, pages = self.revision(day, key, number), dict[_Path, ReceiptPage]()
        first = 1 if map_index is None else 0
        has_more = revision is not None and (not first or len(revision.receipts) >= RECEIPTS_PER_PAGE)
        while has_more:
            path = _page_path(day, key, number, map_index, first + len(pages))
            page = self.get(ReceiptPage, *path)
            if page or self.is_damaged(ReceiptPage, *path):
                pages[path] = page or ReceiptPage([])
            has_more = len(page.receipts) >= RECEIPTS_PER_PAGE if page else path in pages
        return pages

    def missed(self, day: date, key: str, number: int) -> dict[str, str]:
        """Return the readers who should have a revision and do not, with the reason."""
        revision = self.revision(day, key, number)
        if not revision or not (revision.missed or revision.copies):
            return {}
        receipts = self.receipts(day, key, number)
        refused = {receipt.to: receipt.reason for receipt in receipts if receipt.evidence is Evidence.REFUSED}
        # Mapped task instances share their revision, so only their own receipts show whom they missed.
        missed, reached = refused if revision.copies else revision.missed, find_reached(receipts)
        return {to: why or refused.get(to, INTERRUPTED) for to, why in missed.items() if to not in reached}

    def has_missed_readers(self, day: date, key: str) -> bool:
        """Check whether a delivery's latest revision has missed anyone."""
        number, _ = self.last_revision(day, key)
        return bool(self.missed(day, key, number))

    def all_receipts(self, day: date, key: str) -> list[Receipt]:
        """Return the receipts of all revisions of a delivery."""
        numbers = range(1, len(list(self.revisions(day, key))) + 1)
        return [receipt for number in numbers for receipt in self.receipts(day, key, number)]


_KEY_PREFIXES: dict[type[Record], str] = {
    Checkpoint: "head",
    CatalogCalendar: "calendar",
    RowPage: "rows",
    Transfers: "moves",
    AdminAlerts: "matters",
    AdminContacts: "admins",
    ParsedCatalog: "parsed",
    DayRecord: "day",
    DaySummary: "summary",
    SentNoticePage: "told",
    ArrivalHistory: "landings",
    LoadSizes: "sizes",
    ActionLog: "acts",
    Announcement: "announcement",
    Revision: "sent",
    ReceiptPage: "receipts",
    Claim: "claim",
    ManualRuns: "asked",
    WatchedRuns: "watched",
    ChangeMark: "changed",
    DrainingDags: "draining",
    SharedCheck: "answer",
    ArchiveState: "archive",
    ArchiveFault: "archive_fault",
    UnarchivedDay: "unarchived",
}


def storage_key(kind: type[Record], *path: object) -> str:
    return "/".join([_KEY_PREFIXES[kind], *map(str, path)])


def revision_keys(day: date, key: str) -> Iterator[str]:
    """Yield the storage keys that a delivery's revisions take, in order and without end."""
    return (storage_key(Revision, *_revision_path(day, key, number)) for number in itertools.count(1))


def receipt_page_keys(day: date, key: str, number: int, revision: Revision) -> Iterator[Iterator[str]]:
    """Yield, for each task instance that may have pages of receipts, the storage keys that they take."""

    def page_keys(map_index: int | None, first: int) -> Iterator[str]:
        for page in itertools.count(first):
            yield storage_key(ReceiptPage, *_page_path(day, key, number, map_index, page))

    if len(revision.receipts) >= RECEIPTS_PER_PAGE:
        yield page_keys(None, 1)
    yield from (page_keys(map_index, 0) for map_index in range(revision.copies))


def _revision_path(day: date, key: str, number: int) -> _Path:
    return (day, key) if number == 1 else (day, key, number)


def _page_path(day: date, key: str, number: int, map_index: int | None, page: int) -> _Path:
    path = (day, key, number, -1 if map_index is None else map_index)
    return (*path, page) if page else path


def row_page_number(code: str) -> int:
    return zlib.crc32(code.encode()) % ROW_PAGES


def book_name(catalog: str) -> str:
    """Return the name of the book's asset. Airflow stores only ASCII in an asset's URI, which is its name."""
    return f"{quote(catalog)}{_BOOK_SUFFIX}"


def catalogs_of_books(asset_names: Iterable[str]) -> list[str]:
    """Return the catalogs whose books are among these assets."""
    return [unquote(name.removesuffix(_BOOK_SUFFIX)) for name in asset_names if name.endswith(_BOOK_SUFFIX)]


def desk_id(catalog: str) -> str:
    return f"{catalog}_desk"


def saved_list_name(catalog: str) -> str:
    """Return the name of the Variable that holds the catalog's last good list."""
    return f"delayjobs_list_{catalog}"


def read_known_sizes(
    book: Book, source: str, run_date: date, data_date: date, holidays: Container[date]
) -> KnownSizes:
    """Return the usual size of a source's load, and any size that an admin has accepted for the run date."""
    recorded = (book.get(LoadSizes, source) or LoadSizes()).days
    earlier = {date.fromisoformat(day): size for day, size in recorded.items() if day < str(data_date)}
    actions = book.get(ActionLog) or ActionLog()  # An unreadable log accepts no size, and fails no sensor.
    return KnownSizes(
        usual_size(earlier, data_date, holidays), actions.for_day(run_date).accepted_size(source)
    )

"""Load this Airflow's catalogs, each with its book and the status of its run dates."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from airflow.models.asset import AssetAliasModel, AssetModel
from sqlalchemy import select

from airflow_delayjobs.admin.db.catalog_backend import AssetStore, DatabaseRunStates
from airflow_delayjobs.admin.db.connection import in_values
from airflow_delayjobs.admin.db.dags import StoredDag, find_broken_files
from airflow_delayjobs.common.sdk.asset_pinning import BOOKS_ALIAS
from airflow_delayjobs.common.storage.record import NewerFormatError, Record
from airflow_delayjobs.desk.book.book import (
    ROW_PAGES,
    Book,
    BookUnreachableError,
    UnreadableActionLogError,
    book_name,
    catalogs_of_books,
    desk_id,
    receipt_page_keys,
    revision_keys,
    storage_key,
)
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.catalog_records import (
    CatalogCalendar,
    CatalogOwnership,
    Checkpoint,
    ManualRuns,
    RowPage,
    Transfers,
    WatchedRuns,
)
from airflow_delayjobs.desk.model.catalog_spec import delivery_key, due_times_on
from airflow_delayjobs.desk.model.day_records import (
    Announcement,
    DayRecord,
    DaySummary,
    Incident,
    SentNotice,
    SentNoticePage,
)
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status.correction import CorrectionStatus
from airflow_delayjobs.desk.status.day import DayStatus, compute_closed_day_status, compute_day_status
from airflow_delayjobs.desk.status.open_days import (
    find_days_being_corrected,
    find_open_days,
    find_unrecorded_days,
)

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

_BOOK_ERRORS = (NewerFormatError, BookUnreachableError, UnreadableActionLogError)
_PREFETCHED_NOTICE_PAGES = 200
"""Enough for 4,000 notices in a day. Further pages are read one by one."""


@dataclass(frozen=True)
class Access:
    """What a user may read. The CLI has the database's password, so it may read everything.

    :param has_book: Whether the user may read a catalog's asset, which holds the readers' addresses.
    :param import_errors: Whether the user may see the import errors of files that have no DAG.
    """

    dag_ids: Collection[str] | None = None
    runs: bool = True
    statuses: bool = True
    has_book: Callable[[StoredCatalog], bool] = lambda catalog: True
    import_errors: bool = True

    def has_dag(self, dag_id: str) -> bool:
        return self.dag_ids is None or dag_id in self.dag_ids


FULL_ACCESS = Access()


@dataclass
class StoredCatalog:
    """A catalog whose desk has initialized its book. It is valid only while its session is open.

    :param is_removed: No DAG file defines it any more, and only its book is left.
    """

    name: str
    desk_id: str
    asset_id: int
    session: Session
    store: AssetStore
    book: Book
    checkpoint: Checkpoint
    calendar: CatalogCalendar
    now: datetime
    is_removed: bool = False
    _day_statuses: dict[date, DayStatus] = field(default_factory=dict)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.calendar.zone)

    @property
    def today(self) -> date:
        return self.now.astimezone(self.zone).date()

    @cached_property
    def rows(self) -> dict[str, TrackedReport]:
        self.prefetch(RowPage, range(ROW_PAGES))
        return self.book.rows()

    @cached_property
    def run_states(self) -> DatabaseRunStates:
        since = datetime.combine(self.open_days[0] - timedelta(days=1), time.min, UTC)
        first_corrected = min([self.open_days[0], *self.days_being_corrected]) - timedelta(days=1)
        setups = [setup for known in self.rows.values() for setup in known.all_setups]
        return DatabaseRunStates(
            self.session, setups, since, datetime.combine(first_corrected, time.min, UTC)
        )

    @cached_property
    def open_days(self) -> list[date]:
        return (
            []
            if self.is_removed
            else find_open_days(self.checkpoint, self.calendar, self.book, self.rows, self.now)
        )

    @cached_property
    def days_being_corrected(self) -> set[date]:
        return set() if self.is_removed else find_days_being_corrected(self.checkpoint, self.book, self.now)

    @cached_property
    def unrecorded_days(self) -> set[date]:
        return set() if self.is_removed else find_unrecorded_days(self.checkpoint, self.calendar, self.now)

    @property
    def last_planned_day(self) -> date | None:
        """Return the last run date for which the book has due times."""
        days = [day for by_day in self.calendar.dues.values() for day in by_day]
        return date.fromisoformat(max(days)) if days else None

    @cached_property
    def open_day_statuses(self) -> list[DayStatus]:
        """Return the status of each open run date."""
        self.prefetch(DayRecord, self.open_days)
        return [self.get_day_status(day) for day in self.open_days]

    def get_day_status(self, day: date) -> DayStatus:
        """Return a run date's status, as the desk would compute it now."""
        if day not in self._day_statuses:
            self._prefetch_day(day)
            status = compute_day_status(day, self.rows, self.calendar, self.book, self.run_states, self.now)
            self._day_statuses[day] = status
        return self._day_statuses[day]

    def get_any_day_status(self, day: date) -> DayStatus:
        """Return the status of an open or closed run date. A closed one has only its corrections."""
        if day in self.open_days:
            return self.get_day_status(day)
        self.prefetch(DayRecord, [day])
        self.prefetch_revisions(day, self._find_corrected(day))
        return compute_closed_day_status(day, self.rows, self.calendar, self.book, self.run_states, self.now)

    def get_corrections(self, day: date) -> dict[str, CorrectionStatus]:
        """Return a run date's corrections, if they may have changed since the desk recorded them."""
        return self.get_any_day_status(day).corrections if day in self.days_being_corrected else {}

    def _prefetch_day(self, day: date) -> None:
        setups = [setup for known in self.rows.values() for setup in known.all_setups]
        keys = [storage_key(WatchedRuns if setup.watched else ManualRuns, setup.dag_id) for setup in setups]
        keys += [storage_key(Announcement, day, source) for source in self.calendar.sources]
        self.store.prefetch([*keys, storage_key(DayRecord, day)])
        recorded = self.book.day(day).deliveries
        ready = {key for key, delivery in recorded.items() if delivery.outcome is DeliveryState.READY}
        not_ready = {*recorded, *self._find_scheduled(day)} - ready
        self.prefetch_revisions(day, not_ready.union(self._find_corrected(day)))

    def _find_scheduled(self, day: date) -> Iterator[str]:
        """Yield the keys of the deliveries that are due by now, or of all if the day has a correction."""
        with_later = bool(self.book.actions().for_day(day).in_force)
        for code, report in self.rows.items():
            slots = report.slots_on(day, due_times_on(self.calendar.dues, report.row.setup, day))
            yield from (
                delivery_key(code, slot.number) for slot in slots if with_later or slot.due <= self.now
            )

    def _find_corrected(self, day: date) -> list[str]:
        """Return the keys of the recorded deliveries to which a recall or a reissue applies."""
        actions = self.book.actions().for_day(day)
        recorded = self.book.day(day).deliveries if actions.in_force else {}
        return [key for key, delivery in recorded.items() if actions.for_report(delivery.lineage(key))]

    def prefetch(self, kind: type[Record], paths: Iterable[object]) -> None:
        """Read many records in one query, ahead of their use."""
        self.store.prefetch(storage_key(kind, path) for path in paths)

    def prefetch_revisions(self, day: date, deliveries: Iterable[str]) -> None:
        self.store.prefetch_sequences(revision_keys(day, key) for key in deliveries)

    def prefetch_receipts(self, day: date, deliveries: Collection[str]) -> None:
        """Prefetch these deliveries' revisions, and their pages of receipts."""
        self.prefetch_revisions(day, deliveries)
        self.store.prefetch_sequences(
            pages
            for key in deliveries
            for number, revision in enumerate(self.book.revisions(day, key), 1)
            if revision
            for pages in receipt_page_keys(day, key, number, revision)
        )

    def load_sent_notices(self, day: date) -> list[SentNotice]:
        self.prefetch(SentNoticePage, (f"{day}/{page}" for page in range(_PREFETCHED_NOTICE_PAGES)))
        return self.book.sent_notices(day)

    def evict_day(self, day: date) -> None:
        """Drop a run date's cached records, so that reading a month needs no more memory than a day."""
        prefixes = [f"{kind}/{day}" for kind in ("day", "summary", "sent", "receipts", "told")]
        self.store.evict(*prefixes)
        self.book.clear_cache(*prefixes)

    def load_incidents(self, days: Sequence[date]) -> dict[str, dict[date, Incident | None]]:
        """Return each source's incident, or None, for each of these days on which it was checked."""
        incidents: dict[str, dict[date, Incident | None]] = defaultdict(dict)
        self.prefetch(DaySummary, days)
        summaries = {day: self.book.get(DaySummary, day) for day in days}
        self.prefetch(DayRecord, [day for day in days if not summaries[day]])
        for day in days:
            record = summaries[day] or self.book.get_day_for_report(day, "")
            for source in {*record.seen, *record.incidents}:
                incidents[source][day] = record.incidents.get(source)
        return incidents

    def is_today(self, timestamp: datetime | None) -> bool:
        return timestamp is not None and timestamp.astimezone(self.zone).date() == self.today

    def find_source_key(self, dag_id: str, task_id: str) -> str | None:
        """Return the key of the source that a task waits for, if it is one of this catalog's sensors."""
        if not is_schedule_dag(self.name, dag_id):
            return None
        return next((key for key, source in self.calendar.sources.items() if source.sensor == task_id), None)


def is_schedule_dag(catalog: str, dag_id: str) -> bool:
    return re.match(rf"{re.escape(catalog)}_\d{{4}}(\d\d)?_", dag_id) is not None


def find_desks(session: Session, dags: Mapping[str, StoredDag]) -> dict[str, StoredDag]:
    """Return the desk DAGs by catalog name. A stale one is included only if its file fails to import."""
    by_name = {dag.summary.catalog: dag for dag in dags.values() if dag.summary.catalog}
    broken = find_broken_files(session) if any(dag.model.is_stale for dag in by_name.values()) else set()
    return {name: dag for name, dag in by_name.items() if not dag.model.is_stale or dag.file in broken}


def find_book_ids(session: Session, names: Collection[str]) -> dict[str, int]:
    """Return the asset id of each catalog's book, by catalog name."""
    books = {book_name(name): name for name in names}
    query = select(AssetModel.name, AssetModel.id).where(in_values(AssetModel.name, books))
    return {books[name]: asset_id for name, asset_id in session.execute(query)} if books else {}


def _find_catalogs_with_books(session: Session) -> set[str]:
    """Return the names of the catalogs whose desks have ever run."""
    query = select(AssetModel.name).where(AssetModel.aliases.any(AssetAliasModel.name == BOOKS_ALIAS))
    return set(catalogs_of_books(session.scalars(query)))


def load_catalogs(
    session: Session, dags: Mapping[str, StoredDag], now: datetime, with_gone: bool = False
) -> list[StoredCatalog]:
    """Load the catalogs that have a readable book.

    :param dags: All DAGs, including stale ones. Do not filter them by permission: a user who may read a
        report's DAG might not be allowed to read its desk.
    :param with_gone: Include the catalogs that no DAG file defines any more.
    """
    catalogs, live = [], find_desks(session, dags).keys()
    names = set(live)
    if with_gone:
        names |= _find_catalogs_with_books(session) | {
            dag.summary.catalog for dag in dags.values() if dag.summary.catalog
        }
    for name, asset_id in sorted(find_book_ids(session, names).items()):
        # One bad book must not break the page. ``find_unreadable_books`` reports its error.
        with suppress(*_BOOK_ERRORS):
            store, book, head, calendar = _open_book(session, asset_id)
            if head and calendar:
                fields = (session, store, book, head, calendar, now)
                catalogs.append(
                    StoredCatalog(name, desk_id(name), asset_id, *fields, is_removed=name not in live)
                )
    return catalogs


def find_unreadable_books(session: Session, dags: Mapping[str, StoredDag]) -> dict[str, str]:
    """Return an error message for each book that cannot be read from here, by catalog name."""
    errors = {}
    for name, asset_id in sorted(find_book_ids(session, find_desks(session, dags)).items()):
        try:
            _open_book(session, asset_id)
        except _BOOK_ERRORS as error:
            errors[name] = f"The book of {name} cannot be read, so its reports are not shown. {error}"
    return errors


def _open_book(
    session: Session, asset_id: int
) -> tuple[AssetStore, Book, Checkpoint | None, CatalogCalendar | None]:
    store = AssetStore(session, asset_id)
    store.prefetch(storage_key(kind) for kind in (Checkpoint, CatalogCalendar, Transfers, ActionLog))
    book = Book(store)
    book.actions()  # No state can be computed without them.
    return store, book, book.get(Checkpoint), book.get(CatalogCalendar)


def load_ownership(catalogs: Iterable[StoredCatalog]) -> CatalogOwnership:
    return CatalogOwnership(
        {catalog.name: catalog.book.get(Transfers) or Transfers() for catalog in catalogs}
    )

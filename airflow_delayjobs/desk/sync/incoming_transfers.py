"""Reports that move from one catalog to another, as when a file is renamed or a list is split.

A report is the same report when its code and name turn up in one catalog and have left another. The new
catalog's desk then copies the row and its open days from the old book, and goes on from there as after any
edit. Earlier days stay in the old book, and ``Transfers`` says where.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from airflow_delayjobs.common.run import MAX_START_DELAY
from airflow_delayjobs.common.storage.record import NewerFormatError
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import (
    CatalogCalendar,
    Checkpoint,
    TransferOrigin,
    Transfers,
)
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec, ReportSpec, RowCondition, code_from_key
from airflow_delayjobs.desk.model.limits import (
    BOOK_RETENTION,
    EDIT_RETENTION,
    START_GRACE,
    TRANSFER_POLL_INTERVALS,
    TRANSFER_SEARCH_WINDOW,
    TRANSFER_WINDOW,
)
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport, row_condition
from airflow_delayjobs.desk.status.day import find_days_being_corrected
from airflow_delayjobs.desk.sync import copy_records, outgoing_transfers
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason

log = logging.getLogger("airflow.task")


class TransferCandidate(NamedTuple):
    """A report of the same code and name in another catalog's book."""

    catalog: str
    book: Book
    report: TrackedReport


def find_transfer_candidates(
    code: str, row: ReportSpec, books: Mapping[str, Book], now: datetime
) -> list[TransferCandidate]:
    """Those that the row may have moved from.

    While the other list may still have its twin, the two must have a reader in common. Otherwise a file that
    does not import for a few minutes would lose its reports to another region's catalog.
    """
    found = []
    for catalog, book in books.items():
        known = book.row(code)
        if not known or known.row.name.casefold() != row.name.casefold():
            continue
        has_been_out = known.is_missing_from_list or known.condition is RowCondition.REMOVED
        ours, theirs = ({reader.key for reader in one.readers} for one in (row, known.row))
        if has_been_out or ours & theirs or not ours or not theirs:
            found.append(TransferCandidate(catalog, book, known.with_debounced_edit(now)))
    return found


def find_former_books(code: str, book: Book, others: Mapping[str, Book]) -> list[Book]:
    """Those that a report has moved away from. A task that was sending it then records the sending there.

    A catalog that has since given the code to a new row does not count, as that is another report.
    """
    origins = (book.get(Transfers) or Transfers()).origins.get(code, [])
    books = [others[origin.catalog] for origin in origins if origin.catalog in others]
    return [one for one in books if (known := one.row(code)) and known.condition is RowCondition.REMOVED]


@dataclass
class IncomingTransfers:
    """Finds out, for each row that has turned up in a catalog, whether it has moved there.

    :param rows: The book's rows, to which those that have moved here are added.
    :param calendars: Those of the catalogs that they came from.
    :param days: The run dates that were copied, which the desk must now account for.
    :param correcting: Those whose corrections it must follow.
    :param first_day: The earliest day that those catalogs' books still have.
    :param look_again: When to look once more at the rows that are still in another catalog too.
    """

    name: str
    book: Book
    services: Services
    now: datetime
    rows: dict[str, TrackedReport]
    calendars: list[CatalogCalendar] = field(default_factory=list)
    days: set[date] = field(default_factory=set)
    correcting: set[date] = field(default_factory=set)
    first_day: date = date.max
    next_poll_at: datetime | None = None
    _undecided: dict[str, datetime] = field(default_factory=dict)

    def import_reports(self, plan: CatalogSpec, seen_at: datetime) -> None:
        moved: dict[str, dict[str, TransferCandidate]] = defaultdict(dict)
        for code, row in plan.rows.items():
            arrived_at = self._arrived_at(code)
            found = (
                find_transfer_candidates(code, row, self.services.other_books(), self.now)
                if arrived_at
                else []
            )
            found = [twin for twin in found if self._is_unclaimed(code, twin) and _head_of(twin.book)]
            if not (arrived_at and found):
                continue
            if left := [twin for twin in found if self._has_left(twin, row, arrived_at)]:
                twin = max(left, key=_last_seen)
                moved[twin.catalog][code] = twin
            elif self._may_yet_move(row, arrived_at, plan):
                self._undecided[code] = arrived_at
        for catalog, reports in moved.items():
            self._adopt(catalog, reports, plan, seen_at)

    def mark_undecided(self, rows: Mapping[str, TrackedReport]) -> dict[str, TrackedReport]:
        """The rows, with those marked that may yet prove to have moved."""
        marked = {}
        for code, known in rows.items():
            arrived_at = self._undecided.get(code)
            waits = arrived_at is not None and self.now < arrived_at + TRANSFER_WINDOW
            marked[code] = replace(known, arrived_at=arrived_at, awaits_move=waits)
            if arrived_at:
                again = self.now + TRANSFER_POLL_INTERVALS[0 if waits else 1]
                self.next_poll_at = min(self.next_poll_at or again, again)
        return marked

    def _arrived_at(self, code: str) -> datetime | None:
        known = self.rows.get(code)
        if known and known.arrived_at:
            return known.arrived_at
        return None if known and known.condition is not RowCondition.REMOVED else self.now

    def _listed_since(self, code: str, seen_at: datetime) -> datetime:
        known = self.rows.get(code)
        if known and known.condition is not RowCondition.REMOVED:
            return known.since
        return known.edit.seen_at if known and known.edit else seen_at

    def _is_unclaimed(self, code: str, twin: TransferCandidate) -> bool:
        """Whether no desk has taken it on. This one may have begun to, and crashed."""
        theirs, ours = twin.report, self.rows.get(code)
        if not theirs.moved_to:
            return True
        is_recent = _is_recent(theirs.changed_at, self.now)
        return theirs.moved_to == self.name and is_recent and not (ours and ours.came_from)

    def _has_left(self, twin: TransferCandidate, row: ReportSpec, arrived_at: datetime) -> bool:
        if twin.report.condition is RowCondition.REMOVED and not twin.report.edit:
            return True
        if self.services.is_gone(twin.catalog):
            return True
        # A paused desk cannot say that a row has left. With the same readers, nobody loses if it has not.
        has_waited = self.now >= arrived_at + TRANSFER_WINDOW
        return has_waited and twin.report.row.content == row.content and self.services.is_paused(twin.catalog)

    def _may_yet_move(self, row: ReportSpec, arrived_at: datetime, plan: CatalogSpec) -> bool:
        """Once both catalogs have owed it, they are two reports for good."""
        if self.now < arrived_at + TRANSFER_WINDOW:
            return True
        until = self.now + TRANSFER_POLL_INTERVALS[1]
        dues = (due for dues in plan.dues.get(row.setup.schedule, {}).values() for due in dues)
        was_owed = any(arrived_at - START_GRACE <= due <= until for due in dues)
        return self.now < arrived_at + TRANSFER_SEARCH_WINDOW and not was_owed

    def _adopt(
        self, catalog: str, reports: Mapping[str, TransferCandidate], plan: CatalogSpec, seen_at: datetime
    ) -> None:
        """Copy first, and mark the old book last: after a crash, all of it can be done again."""
        old = self.services.other_books()[catalog]
        head, calendar = old.get(Checkpoint), old.get(CatalogCalendar)
        if not head or not calendar:
            return
        # All days from its coming into this list on are this book's, and so are the earlier open ones.
        first = min(self._listed_since(code, seen_at) for code in reports).date() - timedelta(days=2)
        days = {first + timedelta(days=count) for count in range((self.now.date() - first).days + 2)}
        days.update(head.open_days)
        # This desk will account for the reports on its own open days too, so it needs their records.
        own_head = self.book.get(Checkpoint)
        days.update(own_head.open_days if own_head else ())
        taken = {code: twin.report for code, twin in reports.items()}
        orphans: set[str] = set()
        if self.services.is_gone(catalog):
            # It cannot end the stories of the rows and sources that were dropped, so this desk does.
            here = self.rows.keys() | plan.rows.keys()
            orphans = _sources_without_rows(old, days)
            dropped = _awaited(old, days) | _rows_that_needed(old, orphans)
            taken |= {code: one for code, one in dropped.items() if code not in here}
        listed_since: dict[str, datetime] = {}
        for code, known in taken.items():
            unaccounted = _unaccounted(known, head, calendar, self.now)
            here_since = self._listed_since(code, seen_at) if code in reports else self.now
            is_unbroken = _is_unbroken(known, unaccounted, head, here_since)
            if is_unbroken:
                days.update(unaccounted, known.left_open)
                listed_since[code] = known.since
            known = known.moved_from(catalog, self.now)
            if code in reports:
                row = plan.rows[code]
                known = replace(known, condition=RowCondition.GOOD if is_unbroken else RowCondition.REMOVED)
                known = known.with_row(row, row_condition(row), here_since)
            self.rows[code] = known
            log.info("%s has moved here from the catalog %s, and goes on from where it stood.", code, catalog)

        sources = orphans.union(*(known.row.setup.sources for known in taken.values()))
        for day in sorted(days):
            copy_records.copy_day(old, self.book, day, taken.keys(), sources, catalog)
            copy_records.reopen_withdrawn(self.book, day, listed_since)
        for source in sources:
            copy_records.copy_history(old, self.book, source, source)
        if old.actions().by_day:
            self.book.put(self.book.actions().merged_with(old.actions(), taken.keys()))
        self.correcting |= find_days_being_corrected(head, old, self.now)
        earlier = sorted(day for day in days if day < first)
        self._note_origins(old, taken, TransferOrigin(catalog, first, self.now, earlier))
        self.calendars.append(calendar)
        self.days |= days
        self.first_day = min(self.first_day, head.pruned_before)
        if self.services.is_gone(catalog) or self.services.is_paused(catalog):  # Or else its own desk does.
            new_homes = dict.fromkeys(taken, self.name)
            old.put_rows(outgoing_transfers.transfer_rows_out(old, old.rows(), new_homes, days, self.now))
            outgoing_transfers.forget_incidents(old, orphans, days)

    def _note_origins(self, old: Book, codes: Collection[str], origin: TransferOrigin) -> None:
        theirs, ours = old.get(Transfers) or Transfers(), self.book.get(Transfers) or Transfers()
        earlier, origins = theirs.origins, ours.origins
        kept = {
            code: chain for code, chain in origins.items() if self.now - chain[-1].moved_at <= BOOK_RETENTION
        }
        for code in codes:
            recent = [one for one in earlier.get(code, []) if self.now - one.moved_at <= BOOK_RETENTION]
            kept[code] = [*recent, origin]
        self.book.put(Transfers(kept, theirs.former_keys | ours.former_keys))


def _awaited(book: Book, days: Collection[date]) -> dict[str, TrackedReport]:
    """The rows whose readers have heard of a delay, and no ending yet."""
    deliveries = (one for day in days for one in book.day(day).deliveries.items())
    no_ending = ("", NoticeKind.DELAYED, Reason.AT_RISK, Reason.PLANNED)
    codes = {
        code_from_key(key) for key, one in deliveries if one.was_mentioned and one.last_news in no_ending
    }
    return {code: known for code, known in book.rows().items() if code in codes and not known.moved_to}


def _sources_without_rows(book: Book, days: Collection[date]) -> set[str]:
    """Those whose incident began before the last row that needed them was edited or taken out."""
    listed = (known for known in book.rows().values() if known.condition is not RowCondition.REMOVED)
    needed = {source for known in listed for source in known.row.setup.sources}
    return {source for day in days for source in book.day(day).incidents} - needed


def _rows_that_needed(book: Book, sources: set[str]) -> dict[str, TrackedReport]:
    """Those that were taken out. A book knows a source only for as long as one of its rows names it."""
    removed = {code: one for code, one in book.rows().items() if one.condition is RowCondition.REMOVED}
    return {
        code: known
        for code, known in removed.items()
        if not known.moved_to and any(sources.intersection(setup.sources) for setup in known.all_setups)
    }


def _head_of(book: Book) -> Checkpoint | None:
    try:
        return book.get(Checkpoint)
    except NewerFormatError:
        return None


def _last_seen(twin: TransferCandidate) -> datetime:
    head = _head_of(twin.book)
    if twin.report.condition is RowCondition.REMOVED and twin.report.changed_at:
        return twin.report.changed_at
    return (head and head.ran_at) or twin.report.since


def _unaccounted(
    known: TrackedReport, head: Checkpoint, calendar: CatalogCalendar, now: datetime
) -> list[date]:
    """The run dates on which the report came due after its old desk's last run."""
    since = head.ran_at or head.began
    by_day = calendar.dues.get(known.row.setup.schedule, {})
    days = [day for day, dues in by_day.items() if any(since < due <= now for due in dues)]
    return [date.fromisoformat(day) for day in days]


def _is_recent(moment: datetime | None, now: datetime) -> bool:
    return moment is not None and now - moment < MAX_START_DELAY


def _is_unbroken(
    known: TrackedReport, unaccounted: list[date], head: Checkpoint, here_since: datetime
) -> bool:
    """A report that has been in no list for long is not owed for the time between."""
    if known.condition is RowCondition.REMOVED:
        return _is_recent(known.changed_at, here_since)
    is_out_of_calendar = head.alarm is not None and here_since - head.alarm > EDIT_RETENTION
    return not is_out_of_calendar and all(here_since.date() - day <= EDIT_RETENTION for day in unaccounted)

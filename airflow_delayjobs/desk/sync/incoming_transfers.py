"""Import the reports that are transferred from another catalog, as when a file is renamed or a list is split.

A report counts as transferred when its code and name appear in one catalog and have been removed from
another. The new catalog's desk then copies the row and its open days from the old book, and continues as
after any edit. Earlier days stay in the old book, and ``Transfers`` records which book that is.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from airflow_delayjobs.common.storage.record import NewerFormatError
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import (
    CatalogCalendar,
    Checkpoint,
    TransferOrigin,
    Transfers,
)
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec, ReportSpec, RowCondition
from airflow_delayjobs.desk.model.limits import BOOK_RETENTION, LATE_ADDITION_GRACE, TRANSFER_WINDOW
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport, row_condition
from airflow_delayjobs.desk.status.open_days import find_days_being_corrected
from airflow_delayjobs.desk.sync import copy_records, leftovers, outgoing_transfers
from airflow_delayjobs.messaging.transport.message import digest

TRANSFER_SEARCH_WINDOW = timedelta(hours=1)
"""How long a row that is in two lists may still turn out to be a transfer: a person may remove it later."""
TRANSFER_POLL_INTERVALS = timedelta(seconds=30), timedelta(minutes=2)
"""How often the desk checks whether the other catalog has removed the row: while the report waits, and
afterwards."""
MAX_TRANSFER_GAP = timedelta(hours=24)
"""A report that was in no list for longer than this is not expected for the time in between."""
TRANSFER_RESUME_WINDOW = timedelta(hours=24)
"""A desk that crashed during a transfer resumes it only within this time of the report's removal."""
MAX_TRANSFER_BACKLOG = timedelta(days=4)
"""The new desk takes over the run dates that the old desk missed only if it was at most this far behind."""

log = logging.getLogger("airflow.task")


class TransferCandidate(NamedTuple):
    """A report of the same code and name in another catalog's book."""

    catalog: str
    book: Book
    report: TrackedReport


def find_transfer_candidates(
    code: str, row: ReportSpec, books: Mapping[str, Book], now: datetime
) -> list[TransferCandidate]:
    """Return the reports in other books that the row may have been transferred from.

    While the other list may still have the report, the two must have a reader in common. Otherwise a file
    that fails to import for a few minutes would lose its reports to another region's catalog.
    """
    candidates = []
    for catalog, book in books.items():
        tracked = book.get_tracked_report(code)
        if not tracked or tracked.row.name.casefold() != row.name.casefold():
            continue
        was_removed = tracked.is_missing_from_list or tracked.condition is RowCondition.REMOVED
        ours, theirs = ({reader.key for reader in spec.readers} for spec in (row, tracked.row))
        if was_removed or ours & theirs or not ours or not theirs:
            candidates.append(TransferCandidate(catalog, book, tracked.with_debounced_edit(now)))
    return candidates


def find_former_books(code: str, book: Book, others: Mapping[str, Book]) -> list[Book]:
    """Return the books that a report was transferred from. A task that was sending it records that there.

    A catalog that has since given the code to a new row does not count, as that is another report.
    """
    origins = (book.get(Transfers) or Transfers()).origins.get(code, [])
    books = [others[origin.catalog] for origin in origins if origin.catalog in others]
    return [
        old
        for old in books
        if (tracked := old.get_tracked_report(code)) and tracked.condition is RowCondition.REMOVED
    ]


@dataclass
class IncomingTransfers:
    """Detects which of a catalog's new rows were transferred to it, and imports them.

    :param rows: The book's rows, to which the transferred ones are added.
    :param calendars: The calendars of the catalogs that they came from.
    :param days: The run dates that were copied, which the desk must now process.
    :param correcting: The run dates whose corrections the desk must follow.
    :param first_day: The earliest day that those catalogs' books still have.
    :param next_poll_at: When to check the rows again that are still in another catalog too.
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

    def import_reports(self, spec: CatalogSpec, seen_at: datetime) -> None:
        moved: dict[str, dict[str, TransferCandidate]] = defaultdict(dict)
        for code, row in spec.rows.items():
            arrived_at = self._arrived_at(code, row, seen_at)
            if not arrived_at:
                continue
            candidates = [
                candidate
                for candidate in find_transfer_candidates(code, row, self.services.other_books(), self.now)
                if self._is_unclaimed(code, candidate) and _read_checkpoint(candidate.book)
            ]
            if removed := [
                candidate for candidate in candidates if self._is_removed_there(candidate, row, arrived_at)
            ]:
                candidate = max(removed, key=_last_seen)
                moved[candidate.catalog][code] = candidate
            elif candidates and self._may_still_be_transferred(row, arrived_at, spec):
                self._undecided[code] = arrived_at
        for catalog, reports in moved.items():
            self._import_from(catalog, reports, spec, seen_at)
        for catalog, moved_at in self._find_recent_origins().items():
            self._import_unclaimed_rows(catalog, moved_at)

    def mark_undecided(self, rows: Mapping[str, TrackedReport]) -> dict[str, TrackedReport]:
        """Return the rows, marking those that may still turn out to be transferred."""
        marked = {}
        for code, tracked in rows.items():
            arrived_at = self._undecided.get(code)
            is_waiting = arrived_at is not None and self.now < arrived_at + TRANSFER_WINDOW
            marked[code] = replace(tracked, arrived_at=arrived_at, awaits_move=is_waiting)
            if arrived_at:
                self._poll_at(self.now + TRANSFER_POLL_INTERVALS[0 if is_waiting else 1])
        return marked

    def _poll_at(self, moment: datetime) -> None:
        self.next_poll_at = min(self.next_poll_at or moment, moment)

    def _arrived_at(self, code: str, row: ReportSpec, seen_at: datetime) -> datetime | None:
        """Return when a row arrived, or None if it is too late for it to be a transfer.

        A row that is edited in its first minutes arrives again, since the list may have been cut short.
        """
        tracked = self.rows.get(code)
        if tracked and tracked.arrived_at:
            return tracked.arrived_at
        if not tracked or tracked.condition is RowCondition.REMOVED:
            return self.now
        is_new = not tracked.came_from and _is_recent(tracked.since, seen_at, TRANSFER_WINDOW)
        return self.now if is_new and row != (tracked.edit or tracked).row else None

    def _listed_since(self, code: str, seen_at: datetime) -> datetime:
        tracked = self.rows.get(code)
        if tracked and tracked.condition is not RowCondition.REMOVED:
            return tracked.since
        return tracked.edit.seen_at if tracked and tracked.edit else seen_at

    def _is_unclaimed(self, code: str, candidate: TransferCandidate) -> bool:
        """Check that no desk has imported the report. This desk may have started to, and crashed."""
        theirs, ours = candidate.report, self.rows.get(code)
        if not theirs.moved_to:  # Its desk notes an import only when it next runs.
            return not outgoing_transfers.find_new_catalogs(candidate.catalog, {code: theirs}, self.services)
        is_recent = _is_recent(theirs.changed_at, self.now, TRANSFER_RESUME_WINDOW)
        return theirs.moved_to == self.name and is_recent and not (ours and ours.came_from)

    def _is_removed_there(self, candidate: TransferCandidate, row: ReportSpec, arrived_at: datetime) -> bool:
        if candidate.report.condition is RowCondition.REMOVED and not candidate.report.edit:
            return True
        if self.services.is_gone(candidate.catalog):
            return True
        # A paused desk cannot record a removal. If the content is the same, assuming one harms no reader.
        has_waited = self.now >= arrived_at + TRANSFER_WINDOW
        return (
            has_waited
            and candidate.report.row.content == row.content
            and self.services.is_paused(candidate.catalog)
        )

    def _may_still_be_transferred(self, row: ReportSpec, arrived_at: datetime, spec: CatalogSpec) -> bool:
        """Check whether to keep polling. Once a report was due in both catalogs, they are two reports."""
        if self.now < arrived_at + TRANSFER_WINDOW:
            return True
        until = self.now + TRANSFER_POLL_INTERVALS[1]
        due_times = (
            due for due_times in spec.due_times.get(row.setup.schedule, {}).values() for due in due_times
        )
        was_due = any(arrived_at - LATE_ADDITION_GRACE <= due <= until for due in due_times)
        return self.now < arrived_at + TRANSFER_SEARCH_WINDOW and not was_due

    def _import_from(
        self, catalog: str, reports: Mapping[str, TransferCandidate], spec: CatalogSpec, seen_at: datetime
    ) -> None:
        """Import reports from one catalog. The old book is marked last, so a crash allows a full repeat."""
        old = self.services.other_books()[catalog]
        checkpoint, calendar = old.get(Checkpoint), old.get(CatalogCalendar)
        if not checkpoint or not calendar:
            return
        # This book owns all days since the reports joined its list, and the earlier open days.
        first = min(self._listed_since(code, seen_at) for code in reports).date() - timedelta(days=2)
        days = {first + timedelta(days=count) for count in range((self.now.date() - first).days + 2)}
        days.update(checkpoint.open_days)
        # This desk will process the reports on its own open days too, so it needs their records.
        own_checkpoint = self.book.get(Checkpoint)
        days.update(own_checkpoint.open_days if own_checkpoint else ())
        imported = {code: candidate.report for code, candidate in reports.items()}
        orphans: set[str] = set()
        if self.services.is_gone(catalog):
            # The old desk cannot send the outcomes of its dropped rows and sources, so this desk does.
            here = self.rows.keys() | spec.rows.keys()
            orphans = leftovers.find_orphaned_sources(old, days)
            dropped = leftovers.find_codes_awaiting_outcome(old, days)
            dropped |= leftovers.find_removed_rows_needing(old, orphans)
            imported |= {
                code: tracked
                for code, tracked in old.rows().items()
                if code in dropped and code not in here
                if tracked.moved_to in ("", self.name)  # This desk may have marked it, and crashed.
            }
        listed_since: dict[str, datetime] = {}
        for code, tracked in imported.items():
            unprocessed = _find_unprocessed_days(tracked, checkpoint, calendar, self.now)
            here_since = self._listed_since(code, seen_at) if code in reports else self.now
            is_continuous = _is_continuous(tracked, unprocessed, checkpoint, here_since)
            if is_continuous:
                days.update(unprocessed, tracked.left_open)
                listed_since[code] = tracked.since
            tracked = tracked.moved_from(catalog, self.now)
            if code in reports:
                row = spec.rows[code]
                tracked = replace(
                    tracked, condition=RowCondition.GOOD if is_continuous else RowCondition.REMOVED
                )
                tracked = tracked.with_row(row, row_condition(row), here_since)
            self.rows[code] = tracked
            log.info("%s was transferred here from the catalog %s, and keeps its state.", code, catalog)

        sources = orphans.union(*(tracked.row.setup.sources for tracked in imported.values()))
        for day in sorted(days):
            copy_records.copy_day(old, self.book, day, imported.keys(), sources, catalog)
            copy_records.reopen_withdrawn(self.book, day, listed_since)
        for source in sources:
            copy_records.copy_history(old, self.book, source, source)
        if old.actions().by_day:
            self.book.put(self.book.actions().merged_with(old.actions(), imported.keys()))
        self.correcting |= find_days_being_corrected(checkpoint, old, self.now)
        earlier = sorted(day for day in days if day < first)
        self._record_origins(old, imported, TransferOrigin(catalog, first, self.now, earlier))
        self.calendars.append(calendar)
        self.days |= days
        self.first_day = min(self.first_day, checkpoint.pruned_before)
        if self.services.is_gone(catalog) or self.services.is_paused(catalog):  # Else its own desk does this.
            new_catalogs = dict.fromkeys(imported, self.name)
            old.put_rows(outgoing_transfers.transfer_rows_out(old, old.rows(), new_catalogs, days, self.now))
            outgoing_transfers.delete_incidents(old, orphans, days)

    def _find_recent_origins(self) -> dict[str, datetime]:
        """Return the time of each catalog's last transfer here, until the desk has run after its window."""
        checkpoint = self.book.get(Checkpoint)
        ran_at = (checkpoint.ran_at or checkpoint.began) if checkpoint else self.now
        chains = (self.book.get(Transfers) or Transfers()).origins.values()
        origins = sorted((chain[-1] for chain in chains), key=lambda origin: origin.moved_at)
        return {
            origin.catalog: origin.moved_at
            for origin in origins
            if ran_at < origin.moved_at + TRANSFER_WINDOW
        }

    def _import_unclaimed_rows(self, catalog: str, moved_at: datetime) -> None:
        """Import as removed the rows that a removed catalog has left behind, so that their delays end.

        Such a row's code may belong to another report here. So it gets a key of its own and brings no
        history, and the old book keeps it, in case its file is only broken.
        """
        books = self.services.other_books()
        old = books.get(catalog)
        if not old or not (checkpoint := _read_checkpoint(old)) or not (calendar := old.get(CatalogCalendar)):
            return
        days, suffix = checkpoint.open_days, f".former-{digest(catalog)[:8]}"
        unclaimed = leftovers.find_unclaimed_rows(catalog, old, self.book, books.values(), days)
        rows = {code: tracked for code, tracked in unclaimed.items() if code + suffix not in self.rows}
        if not rows:
            return
        if self.now < moved_at + TRANSFER_WINDOW:  # They may still appear in some list.
            self._poll_at(moved_at + TRANSFER_WINDOW)
        elif self.services.is_gone(catalog):
            sources = {source for tracked in rows.values() for source in tracked.row.setup.sources}
            for day in days:
                copy_records.copy_day(old, self.book, day, rows.keys(), sources, catalog, suffix)
            for code, tracked in rows.items():
                log.info("%s was not transferred from the catalog %s, and counts as removed.", code, catalog)
                self.rows[code + suffix] = replace(
                    tracked.moved_from(catalog, self.now), condition=RowCondition.REMOVED, changed_at=self.now
                )
            self.calendars.append(calendar)
            self.days.update(days)

    def _record_origins(self, old: Book, codes: Collection[str], origin: TransferOrigin) -> None:
        theirs, ours = old.get(Transfers) or Transfers(), self.book.get(Transfers) or Transfers()
        kept = {
            code: chain
            for code, chain in ours.origins.items()
            if self.now - chain[-1].moved_at <= BOOK_RETENTION
        }
        for code in codes:
            recent = [
                step for step in theirs.origins.get(code, []) if self.now - step.moved_at <= BOOK_RETENTION
            ]
            kept[code] = [*recent, origin]
        self.book.put(Transfers(kept, theirs.former_keys | ours.former_keys))


def _read_checkpoint(book: Book) -> Checkpoint | None:
    try:
        return book.get(Checkpoint)
    except NewerFormatError:
        return None


def _last_seen(candidate: TransferCandidate) -> datetime:
    checkpoint = _read_checkpoint(candidate.book)
    if candidate.report.condition is RowCondition.REMOVED and candidate.report.changed_at:
        return candidate.report.changed_at
    return (checkpoint and checkpoint.ran_at) or candidate.report.since


def _find_unprocessed_days(
    tracked: TrackedReport, checkpoint: Checkpoint, calendar: CatalogCalendar, now: datetime
) -> list[date]:
    """Return the run dates on which the report came due after its old desk's last run."""
    since = checkpoint.ran_at or checkpoint.began
    by_day = calendar.dues.get(tracked.row.setup.schedule, {})
    days = [day for day, due_times in by_day.items() if any(since < due <= now for due in due_times)]
    return [date.fromisoformat(day) for day in days]


def _is_recent(timestamp: datetime | None, now: datetime, limit: timedelta) -> bool:
    return timestamp is not None and now - timestamp < limit


def _is_continuous(
    tracked: TrackedReport, unprocessed: list[date], checkpoint: Checkpoint, here_since: datetime
) -> bool:
    """Check that the report was not unlisted for long. If it was, no deliveries are expected for the gap."""
    if tracked.condition is RowCondition.REMOVED:
        return _is_recent(tracked.changed_at, here_since, MAX_TRANSFER_GAP)
    is_out_of_calendar = checkpoint.alarm is not None and here_since - checkpoint.alarm > MAX_TRANSFER_BACKLOG
    return not is_out_of_calendar and all(
        here_since.date() - day <= MAX_TRANSFER_BACKLOG for day in unprocessed
    )

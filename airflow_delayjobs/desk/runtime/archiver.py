"""Copy receipts from the book to the catalog's archive."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.archive_records import (
    ArchiveAddress,
    ArchiveFault,
    ArchiveState,
    UnarchivedDay,
)
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, Checkpoint
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan

SWEEP_INTERVAL = timedelta(days=1)
RETRY_DELAY = timedelta(minutes=5)
_MAX_ERROR_LENGTH = 500
_HEADER = (
    *("run_date", "code", "name", "due", "revision", "why", "note"),
    *("at", "to", "reader", "part", "evidence", "reason", "file", "sha256"),
)
log = logging.getLogger("airflow.task")


def record_archive_fault(book: Book, error: str, now: datetime) -> None:
    """Record that the archive cannot be written. The first failure of an outage wakes the desk."""
    book.clear_cache("archive_fault")
    last = book.get(ArchiveFault)
    since = last.since if last and last.is_ongoing(now) else now
    book.put(ArchiveFault(one_line(error)[:_MAX_ERROR_LENGTH], since, now))
    if since == now:
        book.put(ChangeMark(now))


@dataclass
class ReceiptArchiver:
    """Exports each delivery's receipts when it ends, and once a day those of all days that have changed.

    The daily sweep catches what does not wake the desk, such as a cleared task of last month.

    :param append: Adds rows, of which the first is the header, to a run date's file.
    :param redact: Hides the secrets in an error's text.
    """

    address: ArchiveAddress
    append: Callable[[date, Sequence[Sequence[object]]], None]
    redact: Callable[[str], object] = str

    def run(self, plan: Plan, book: Book, now: datetime) -> datetime:
        """Export what is due, and return when to run again. An error never stops the desk's other work."""
        state = book.get(ArchiveState) or ArchiveState()
        if state.addresses[:1] != [self.address]:
            state = ArchiveState(list(dict.fromkeys([self.address, *state.addresses])))
        swept_at = state.swept_at
        try:
            if swept_at and now < swept_at + SWEEP_INTERVAL:
                for day_plan in plan.days:
                    self._export(day_plan.day, _find_changed_deliveries(day_plan), book)
            else:
                self._sweep({day_plan.day for day_plan in plan.days}, book, now)
                swept_at = now
        except Exception as error:
            text = str(self.redact(f"The receipts cannot be written. {type(error).__name__}: {error}"))
            log.warning("Could not update the archive. %s", text)
            for day_plan in plan.days:  # They may be closed before the archive is back.
                book.put(UnarchivedDay(now), day_plan.day)
            record_archive_fault(book, text, now)
            swept_at = None
        book.put(replace(state, swept_at=swept_at))
        return swept_at + SWEEP_INTERVAL if swept_at else now + RETRY_DELAY

    def _sweep(self, open_days: set[date], book: Book, now: datetime) -> None:
        checkpoint = book.get(Checkpoint)
        first = checkpoint.pruned_before if checkpoint else now.date()
        days = {first + timedelta(days=count) for count in range((now.date() - first).days + 1)}
        for day in sorted(days | open_days):
            mark = book.get(UnarchivedDay, day)
            if day in open_days:  # It keeps its mark, because its record may not list every delivery yet.
                self._export(day, book.day(day).deliveries, book)
            elif mark:
                book.clear_cache("sent", "receipts")  # They may have been read before the mark was written.
                self._export(day, book.day(day).deliveries, book)
                book.clear_cache("unarchived")
                if book.get(UnarchivedDay, day) == mark:
                    book.delete(UnarchivedDay, day)

    def _export(self, day: date, keys: Iterable[str], book: Book) -> None:
        if rows := [row for key in keys for row in _build_rows(day, key, book)]:
            self.append(day, [_HEADER, *rows])


def _find_changed_deliveries(day_plan: DayPlan) -> list[str]:
    ended = (key for key, entry in day_plan.status.deliveries.items() if entry.has_just_ended)
    return sorted({*ended, *day_plan.status.corrections}.intersection(day_plan.record.deliveries))


def _build_rows(day: date, key: str, book: Book) -> Iterator[Sequence[object]]:
    delivery = book.day(day).deliveries[key]
    for number, revision in enumerate(book.revisions(day, key), 1):
        if not revision:  # It cannot be read.
            continue
        why = revision.displayed_why
        sending = (day, delivery.code, delivery.name, delivery.due, number, why, revision.note)
        for receipt in book.receipts(day, key, number):
            recipient = (receipt.at, receipt.to, receipt.name, receipt.part, receipt.evidence, receipt.reason)
            for file in receipt.files or [("", "")]:
                yield (*sending, *recipient, *file)
    for action in book.actions().for_day(day).for_report(delivery.lineage(key)).actions:
        cells = (day, delivery.code, delivery.name, delivery.due, "", action.verb, action.note, action.at)
        yield (*cells, *[""] * (len(_HEADER) - len(cells)))

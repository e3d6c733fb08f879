"""When to wake the desk. A look that finds no change reads one key of the book, and the open runs' states."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, Checkpoint, ParsedCatalog
from airflow_delayjobs.desk.model.limits import (
    BUSY_POLL_INTERVAL,
    FULL_REFRESH_INTERVAL,
    IDLE_POLL_INTERVAL,
    MAX_BUSY_POLL_INTERVAL,
    MAX_WAKE_RETRY_DELAY,
    MIN_WAKE_RETRY_DELAY,
    POLL_DELAY_PER_DELIVERY,
    POLL_INTERVAL_AFTER_WAKE,
)
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.planner.plan import Plan
from airflow_delayjobs.desk.planner.planner import build_plan


class RefreshableRunStates(RunStates, Protocol):
    def refresh(self, runs: Collection[RunId]) -> bool:
        """Ask again what may have changed of these runs. True if anything has."""


def record_parsed_catalog(book: Book, digest: str, since: datetime) -> None:
    """Airflow's DAGs are made from this reading of the catalog."""
    if not (parsed := book.get(ParsedCatalog)) or parsed.digest != digest:
        book.put(ParsedCatalog(digest, since))
        book.put(ChangeMark(since))


def record_catalog_change(book: Book, digest: str, now: datetime) -> None:
    """Airflow's DAGs are no longer made from this reading of the catalog."""
    if (parsed := book.get(ParsedCatalog)) and parsed.digest == digest:
        record_parsed_catalog(book, "", now)


@dataclass
class Watcher:
    started: datetime
    book: Book
    new_run_states: Callable[[], RefreshableRunStates]
    desk_is_busy: Callable[[], bool]

    def __post_init__(self) -> None:
        self._facts = self.new_run_states()
        self.decision: Plan | None = None
        self._mark: ChangeMark | None = None
        self._read_at = self.started
        self._woke: tuple[datetime, Checkpoint | None] | None = None
        self._patience = MIN_WAKE_RETRY_DELAY

    def poll(self, now: datetime) -> tuple[str | None, datetime]:
        """Why the desk must run, if it must, and when to look again."""
        if self._woke and self._is_awaiting_desk(*self._woke, now):
            woke_at, _ = self._woke
            return None, now + (
                POLL_INTERVAL_AFTER_WAKE if now < woke_at + MIN_WAKE_RETRY_DELAY else IDLE_POLL_INTERVAL
            )
        before = self.decision
        decision, head = self._decide(now)
        parsed = self.book.get(ParsedCatalog)
        if not parsed and now < self.started + MIN_WAKE_RETRY_DELAY:
            # A new book owes its reports from when the parser first read them, which is about to be noted.
            self.decision = None
            return None, now + POLL_INTERVAL_AFTER_WAKE

        why = _why_to_wake(decision, head, parsed, now)
        if not why:
            pause = _pause(decision, is_new=decision is not before)
            return None, min(filter(None, [now + pause, decision.next_poll_at, head.alarm if head else None]))
        self.book.clear_cache("head")
        if self.book.get(Checkpoint) != head:  # The desk has just run for another reason.
            self.decision = None
            return None, now
        self._woke = now, head
        return None if self.desk_is_busy() else why, now + POLL_INTERVAL_AFTER_WAKE

    def _is_awaiting_desk(self, woke_at: datetime, head_then: Checkpoint | None, now: datetime) -> bool:
        """Whether the desk that was woken may yet run. One that does not is given twice as long next time."""
        self.book.clear_cache("head")
        head = self.book.get(Checkpoint)
        has_run = head is not None and head.ran_at != (head_then.ran_at if head_then else None)
        if not has_run and now < woke_at + self._patience:
            return True
        self._patience = MIN_WAKE_RETRY_DELAY if has_run else min(2 * self._patience, MAX_WAKE_RETRY_DELAY)
        self._woke = self.decision = None
        return False

    def _decide(self, now: datetime) -> tuple[Plan, Checkpoint | None]:
        """Read again only what may have changed: everything, the open runs, or nothing."""
        book, last = self.book, self.decision
        self.decision = None  # After an error below, all is then read anew.
        book.clear_cache("changed")
        mark = book.get(ChangeMark)
        if last is None or mark != self._mark or now > self._read_at + FULL_REFRESH_INTERVAL:
            before = book.get(Checkpoint)
            book.clear_cache("head", "announcement", "acts", "asked", "sent", "parsed")
            if last is None or book.get(Checkpoint) != before:
                book.clear_cache()
            self._facts, self._mark, self._read_at = self.new_run_states(), mark, now
        elif self._facts.refresh(last.runs):
            book.clear_cache("sent")
        elif now < last.next_poll_at:
            self.decision = last
            return last, book.get(Checkpoint)
        self.decision = build_plan(book, self._facts, now)
        return self.decision, book.get(Checkpoint)


def _pause(decision: Plan, is_new: bool) -> timedelta:
    """A new decision goes through all deliveries, so a large catalog gets fewer of them."""
    if not decision.runs:
        return IDLE_POLL_INTERVAL
    deliveries = sum(len(today.status.deliveries) for today in decision.days)
    return (
        min(max(BUSY_POLL_INTERVAL, deliveries * POLL_DELAY_PER_DELIVERY), MAX_BUSY_POLL_INTERVAL)
        if is_new
        else BUSY_POLL_INTERVAL
    )


def _why_to_wake(
    decision: Plan, head: Checkpoint | None, parsed: ParsedCatalog | None, now: datetime
) -> str | None:
    if not head or (parsed and head.parsed != parsed.since):
        return "the catalog has changed"
    if head.alarm and head.alarm <= now:
        return "its alarm"
    if decision.work and decision.digest != head.handled:
        return ", ".join(decision.work[:5])
    return None

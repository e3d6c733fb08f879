"""Decide when to wake the desk.

A poll that finds no change reads only one key of the book, the states of the open runs, and the number of
failures of each load that is awaited.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from airflow_delayjobs.desk.book.book import Book, UnreadableActionLogError, storage_key
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, Checkpoint, ParsedCatalog
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.planner.plan import Plan
from airflow_delayjobs.desk.planner.planner import build_plan
from airflow_delayjobs.desk.planner.work import hash_work

BUSY_POLL_INTERVAL, IDLE_POLL_INTERVAL = timedelta(seconds=10), timedelta(seconds=20)
"""The poll interval while some run is open, and while none is."""
POLL_DELAY_PER_DELIVERY, MAX_BUSY_POLL_INTERVAL = timedelta(milliseconds=10), timedelta(seconds=40)
"""After a poll that found a change, the interval grows with the number of deliveries, as the cost does."""
POLL_INTERVAL_AFTER_WAKE = timedelta(seconds=5)
"""The poll interval while a desk run is expected."""
FULL_REFRESH_INTERVAL = timedelta(minutes=5)
"""How often everything is read again, because marking a task by hand leaves no trace in the book."""
MIN_WAKE_RETRY_DELAY, MAX_WAKE_RETRY_DELAY = timedelta(minutes=2), timedelta(minutes=30)
"""The backoff for waking a desk that did not run. It grows because a watcher may outlive its desk."""
FIRST_PARSE_WAIT = timedelta(minutes=2)
"""How long a new watcher waits for the book to record when the catalog was first parsed."""
MAX_DESK_DELAY = timedelta(minutes=5)
"""How long work may wait for a desk run to finish before the catalog's heartbeat stops."""


class RefreshableRunStates(RunStates, Protocol):
    def refresh(self, runs: Collection[RunId]) -> bool:
        """Read again what may have changed in these runs, and return whether anything has."""


def record_parsed_catalog(book: Book, digest: str, since: datetime) -> None:
    """Record that Airflow's DAGs are now built from the catalog with this digest."""
    if not (parsed := book.get(ParsedCatalog)) or parsed.digest != digest:
        book.put(ParsedCatalog(digest, since))
        book.put(ChangeMark(since))


def record_catalog_change(book: Book, digest: str, now: datetime) -> None:
    """Record that Airflow's DAGs are no longer built from the catalog with this digest."""
    if (parsed := book.get(ParsedCatalog)) and parsed.digest == digest:
        record_parsed_catalog(book, "", now)


@dataclass
class Watcher:
    """Polls one catalog's book and runs from the triggerer, to detect work for the desk."""

    started: datetime
    book: Book
    new_run_states: Callable[[], RefreshableRunStates]
    desk_is_busy: Callable[[], bool]

    def __post_init__(self) -> None:
        self._run_states = self.new_run_states()
        self.plan: Plan | None = None
        self._mark: ChangeMark | None = None
        self._read_at = self.started
        self._last_wake: tuple[datetime, Checkpoint | None] | None = None
        self._wake_retry_delay = MIN_WAKE_RETRY_DELAY
        self._has_work_since: datetime | None = None

    def is_desk_overdue(self, now: datetime) -> bool:
        """Check whether the desk has had work for too long without finishing a run."""
        return self._has_work_since is not None and now - self._has_work_since > MAX_DESK_DELAY

    def poll(self, now: datetime) -> tuple[str | None, datetime]:
        """Return the reason to wake the desk, or None, and the time of the next poll."""
        if self._last_wake and self._is_awaiting_desk(*self._last_wake, now):
            woke_at, _ = self._last_wake
            return None, now + (
                POLL_INTERVAL_AFTER_WAKE if now < woke_at + MIN_WAKE_RETRY_DELAY else IDLE_POLL_INTERVAL
            )
        before = self.plan
        try:
            plan, checkpoint = self._refresh_plan(now)
        except UnreadableActionLogError as error:  # The desk alerts the admins.
            return self._wake(str(error), self.book.get(Checkpoint), now)
        parsed = self.book.get(ParsedCatalog)
        if not parsed and now < self.started + FIRST_PARSE_WAIT:
            # A new book expects reports from the time of the first parse, which is about to be recorded.
            self.plan = None
            return None, now + POLL_INTERVAL_AFTER_WAKE

        reason = _find_wake_reason(plan, checkpoint, parsed, now)
        self._has_work_since = (self._has_work_since or now) if reason else None
        if not reason:
            interval = _poll_interval(plan, is_new=plan is not before)
            return None, min(
                filter(None, [now + interval, plan.next_poll_at, checkpoint.alarm if checkpoint else None])
            )
        self.book.clear_cache(storage_key(Checkpoint))
        if self.book.get(Checkpoint) != checkpoint:  # The desk has just run for another reason.
            self.plan = None
            return None, now
        return self._wake(reason, checkpoint, now)

    def _wake(self, reason: str, checkpoint: Checkpoint | None, now: datetime) -> tuple[str | None, datetime]:
        self._last_wake = now, checkpoint
        return None if self.desk_is_busy() else reason, now + POLL_INTERVAL_AFTER_WAKE

    def _is_awaiting_desk(self, woke_at: datetime, checkpoint_then: Checkpoint | None, now: datetime) -> bool:
        """Check whether the woken desk may still run. If it does not, wait twice as long next time."""
        self.book.clear_cache(storage_key(Checkpoint))
        checkpoint = self.book.get(Checkpoint)
        has_run = checkpoint is not None and checkpoint.ran_at != (
            checkpoint_then.ran_at if checkpoint_then else None
        )
        if not has_run and now < woke_at + self._wake_retry_delay:
            return True
        self._wake_retry_delay = (
            MIN_WAKE_RETRY_DELAY if has_run else min(2 * self._wake_retry_delay, MAX_WAKE_RETRY_DELAY)
        )
        if has_run:
            self._has_work_since = None
        self._last_wake = self.plan = None
        return False

    def _refresh_plan(self, now: datetime) -> tuple[Plan, Checkpoint | None]:
        """Read again only what may have changed: everything, the open runs, or nothing."""
        book, last = self.book, self.plan
        self.plan = None  # If the code below raises, the next poll reads everything again.
        book.clear_cache("changed")
        mark = book.get(ChangeMark)
        if last is None or mark != self._mark or now > self._read_at + FULL_REFRESH_INTERVAL:
            before = book.get(Checkpoint)
            book.clear_cache(
                "head", "announcement", "acts", "archive_fault", "asked", "sent", "parsed", "draining"
            )
            if last is None or book.get(Checkpoint) != before:
                book.clear_cache()
            self._run_states, self._mark, self._read_at = self.new_run_states(), mark, now
        elif self._run_states.refresh({*last.runs, *(RunId(dag_id, "") for dag_id in last.load_dags)}):
            book.clear_cache("sent")
        elif now < last.next_poll_at:
            self.plan = last
            return last, book.get(Checkpoint)
        self.plan = build_plan(book, self._run_states, now)
        return self.plan, book.get(Checkpoint)


def _poll_interval(plan: Plan, is_new: bool) -> timedelta:
    """Return the time until the next poll. A new plan visits all deliveries, so it grows with them."""
    if not plan.runs:
        return IDLE_POLL_INTERVAL
    if not is_new:
        return BUSY_POLL_INTERVAL
    deliveries = sum(len(day_plan.status.deliveries) for day_plan in plan.days)
    return min(max(BUSY_POLL_INTERVAL, deliveries * POLL_DELAY_PER_DELIVERY), MAX_BUSY_POLL_INTERVAL)


def _find_wake_reason(
    plan: Plan, checkpoint: Checkpoint | None, parsed: ParsedCatalog | None, now: datetime
) -> str | None:
    if not checkpoint or (parsed and checkpoint.parsed != parsed.since):
        return "the catalog has changed"
    if checkpoint.alarm and checkpoint.alarm <= now:
        return "a scheduled wake-up is due"
    if plan.work and hash_work(plan.work) != checkpoint.handled:
        return ", ".join(work.describe() for work in plan.work[:5])
    return None

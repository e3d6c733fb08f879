"""When to wake the desk. A look that finds no change reads one key of the book, and the open runs' states."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.decision import Decision
from airflow_delayjobs.desk.facts import Facts, RunId
from airflow_delayjobs.desk.limits import (
    AFRESH,
    AFTER_WAKING,
    BUSY,
    IDLE,
    LONGEST_BUSY,
    PAUSE_PER_DELIVERY,
    WAKE_AGAIN,
    WAKE_AT_LEAST,
)
from airflow_delayjobs.desk.records import ChangeMark, Head, Parsed
from airflow_delayjobs.desk.rule import decide


class KeptFacts(Facts, Protocol):
    def refresh(self, runs: Collection[RunId]) -> bool:
        """Ask again what may have changed of these runs. True if anything has."""


def note_reading(book: Book, digest: str, since: datetime) -> None:
    """Airflow's DAGs are made from this reading of the catalog."""
    if not (parsed := book.get(Parsed)) or parsed.digest != digest:
        book.put(Parsed(digest, since))
        book.put(ChangeMark(since))


def note_change(book: Book, digest: str, now: datetime) -> None:
    """Airflow's DAGs are no longer made from this reading of the catalog."""
    if (parsed := book.get(Parsed)) and parsed.digest == digest:
        note_reading(book, "", now)


@dataclass
class Watcher:
    started: datetime
    book: Book
    new_facts: Callable[[], KeptFacts]
    desk_is_busy: Callable[[], bool]

    def __post_init__(self) -> None:
        self._facts = self.new_facts()
        self.decision: Decision | None = None
        self._mark: ChangeMark | None = None
        self._read_at = self.started
        self._woke: tuple[datetime, Head | None] | None = None
        self._patience = WAKE_AGAIN

    def poll(self, now: datetime) -> tuple[str | None, datetime]:
        """Why the desk must run, if it must, and when to look again."""
        if self._woke and self._is_awaiting_desk(*self._woke, now):
            woke_at, _ = self._woke
            return None, now + (AFTER_WAKING if now < woke_at + WAKE_AGAIN else IDLE)
        before = self.decision
        decision, head = self._decide(now)
        parsed = self.book.get(Parsed)
        if not parsed and now < self.started + WAKE_AGAIN:
            # A new book owes its reports from when the parser first read them, which is about to be noted.
            self.decision = None
            return None, now + AFTER_WAKING

        why = _why_to_wake(decision, head, parsed, now)
        if not why:
            pause = _pause(decision, is_new=decision is not before)
            return None, min(filter(None, [now + pause, decision.look_again, head.alarm if head else None]))
        self.book.forget("head")
        if self.book.get(Head) != head:  # The desk has just run for another reason.
            self.decision = None
            return None, now
        self._woke = now, head
        return None if self.desk_is_busy() else why, now + AFTER_WAKING

    def _is_awaiting_desk(self, woke_at: datetime, head_then: Head | None, now: datetime) -> bool:
        """Whether the desk that was woken may yet run. One that does not is given twice as long next time."""
        self.book.forget("head")
        head = self.book.get(Head)
        has_run = head is not None and head.ran_at != (head_then.ran_at if head_then else None)
        if not has_run and now < woke_at + self._patience:
            return True
        self._patience = WAKE_AGAIN if has_run else min(2 * self._patience, WAKE_AT_LEAST)
        self._woke = self.decision = None
        return False

    def _decide(self, now: datetime) -> tuple[Decision, Head | None]:
        """Read again only what may have changed: everything, the open runs, or nothing."""
        book, last = self.book, self.decision
        self.decision = None  # After an error below, all is then read anew.
        book.forget("changed")
        mark = book.get(ChangeMark)
        if last is None or mark != self._mark or now > self._read_at + AFRESH:
            before = book.get(Head)
            book.forget("head", "announcement", "acts", "asked", "sent", "parsed")
            if last is None or book.get(Head) != before:
                book.forget()
            self._facts, self._mark, self._read_at = self.new_facts(), mark, now
        elif self._facts.refresh(last.runs):
            book.forget("sent")
        elif now < last.look_again:
            self.decision = last
            return last, book.get(Head)
        self.decision = decide(book, self._facts, now)
        return self.decision, book.get(Head)


def _pause(decision: Decision, is_new: bool) -> timedelta:
    """A new decision goes through all deliveries, so a large catalog gets fewer of them."""
    if not decision.runs:
        return IDLE
    deliveries = sum(len(today.account.deliveries) for today in decision.days)
    return min(max(BUSY, deliveries * PAUSE_PER_DELIVERY), LONGEST_BUSY) if is_new else BUSY


def _why_to_wake(decision: Decision, head: Head | None, parsed: Parsed | None, now: datetime) -> str | None:
    if not head or (parsed and head.parsed != parsed.since):
        return "the catalog has changed"
    if head.alarm and head.alarm <= now:
        return "its alarm"
    if decision.work and decision.digest != head.handled:
        return ", ".join(decision.work[:5])
    return None

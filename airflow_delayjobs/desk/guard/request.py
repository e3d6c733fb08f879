"""The guard's input (the request and the worker) and its output (the decision)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Protocol

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.sdk.reissue import REISSUE_PREFIX
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, GUARD_RETRY_DELAY
from airflow_delayjobs.desk.model.revisions import Claim
from airflow_delayjobs.desk.model.run_states import MAKE_UP_PREFIX, RunId, RunStates
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.readiness.result import CheckResult


@dataclass(frozen=True)
class TaskAttempt:
    """One try of a task, as Airflow counts it.

    :param run_clears: How often someone has cleared some task of its run.
    :param map_index: Its index among the ``map_count`` instances of a mapped task.
    """

    number: int = 1
    max_tries: int = 0
    run_clears: int = 0
    map_index: int | None = None
    map_count: int = 0


@dataclass(frozen=True)
class SendRequest:
    """A report's task that is about to run, and its row as its own worker reads it.

    :param due_times: Its DAG's due times on the run date.
    :param sensors: The task id of each source's sensor.
    :param resumed: It has resumed after deferring, in the middle of sending.
    :param is_built_in_mail: One of our own operators mails it, and records a receipt for each reader.
    :param follows_sensors: False where the author gave the task a trigger rule of its own.
    :param pinned: The run keeps the bundle version that it started with.
    :param is_test: It runs under ``dag.test()``, which may have no book.
    :param is_dry_run: It is such a test, and is redirected, so it reaches no reader.
    :param cleared: Someone cleared the task after it had run.
    :param is_new_map_index: It is a mapped task instance that has not sent its part. Nothing else may send
        twice in one run: Airflow runs a task again if it is removed from its DAG and then added back.
    :param waiting_since: When an earlier start of this task first saw this row, and waited.
    """

    code: str
    row: ReportSpec
    run: Run
    due_times: list[datetime]
    sensors: Mapping[str, str]
    attempt: TaskAttempt = TaskAttempt()
    resumed: bool = False
    is_built_in_mail: bool = False
    follows_sensors: bool = True
    pinned: bool = False
    is_test: bool = False
    is_dry_run: bool = False
    cleared: bool = False
    is_new_map_index: bool = False
    waiting_since: datetime | None = None

    @property
    def run_id(self) -> RunId:
        return RunId(self.run.dag_id, self.run.run_id)

    @property
    def is_manual(self) -> bool:
        return is_manual(self.run)

    @property
    def is_cleared_or_manual(self) -> bool:
        return self.cleared or self.is_manual

    @property
    def is_reissue(self) -> bool:
        return self.run.run_id.startswith(REISSUE_PREFIX)

    @property
    def claim(self) -> Claim:
        return Claim(*self.run_id, self.row.setup.task_id)

    def has_waited(self, now: datetime, period: timedelta = EDIT_DEBOUNCE) -> bool:
        """Check whether the task has seen its row unchanged for the whole period."""
        return self.waiting_since is not None and now >= self.waiting_since + period


class GuardAction(StrEnum):
    """What a report's task does next."""

    SEND = "send"
    """Run the task."""
    WAIT = "wait"
    """Reschedule the task, which then checks again."""
    SKIP = "skip"
    """End the task as skipped: this run does not send the report."""
    CLAIM = "claim"
    """Write a claim and check again. ``request_permission`` does that itself, and never returns this."""


@dataclass(frozen=True)
class GuardDecision:
    """What a report's task is to do, and why.

    :param sources_to_confirm: The sources whose "ready" result is too old to rely on.
    :param may_have_arrived: The missing sources, if the run has waited for others since their last check.
    :param inputs: For a pack, the deliveries that it is made from. It ``lacks_input`` if one is incomplete.
    :param sensors: The sensors that were checked, by source. After an edit, the worker's row may lack some.
    """

    action: GuardAction
    reason: str = ""
    had_data: bool = True
    sources_to_confirm: tuple[str, ...] = ()
    may_have_arrived: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    lacks_input: bool = False
    sensors: Mapping[str, str] = field(default_factory=dict)
    retry_delay: timedelta = GUARD_RETRY_DELAY


def skip(reason: str) -> GuardDecision:
    return GuardDecision(GuardAction.SKIP, reason)


def wait(reason: str) -> GuardDecision:
    return GuardDecision(GuardAction.WAIT, reason)


def is_started_by_desk(run: Run) -> bool:
    """Check for a make-up or reissue run, which is for only some of its DAG's reports."""
    return run.run_id.startswith((MAKE_UP_PREFIX, REISSUE_PREFIX))


def is_manual(run: Run) -> bool:
    return run.run_type != "scheduled" and not is_started_by_desk(run)


class Worker(Protocol):
    """The guard's access to Airflow, from a report's task."""

    book: Book
    run_states: RunStates

    def now(self) -> datetime: ...

    def sleep(self, seconds: float) -> None: ...

    def load_state(self, key: str) -> Any:
        """Read from the task's own state store, which survives a retry and a reschedule."""

    def save_state(self, key: str, value: Any) -> None: ...

    def other_books(self) -> Mapping[str, Book]:
        """Return the other catalogs' books, by catalog name."""

    def claim_states(self, claim: Claim) -> list[str | None]:
        """Return the current, uncached states of the claiming task's instances."""

    def is_sending_elsewhere(self, dag_id: str, task_id: str) -> bool:
        """Check whether the task is running or deferred now, in any run but this one."""

    def check_source(self, source: str) -> CheckResult | None:
        """Check a source once. Return None if this worker's catalog has no such source."""

    def readers(self) -> list[Person]:
        """Return the row's current readers, or none if our own operator mails them and writes receipts."""

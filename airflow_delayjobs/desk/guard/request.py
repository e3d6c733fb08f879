"""A report's task on its worker: what it knows, and what it can do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Literal, Protocol

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.sdk.reissue import REISSUE_PREFIX
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, GUARD_RETRY_DELAY
from airflow_delayjobs.desk.model.revisions import Claim, Receipt
from airflow_delayjobs.desk.model.run_states import MAKE_UP_PREFIX, RunId, RunStates
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.readiness.result import CheckResult


@dataclass(frozen=True)
class TaskAttempt:
    """One try of a task, in Airflow's own numbers.

    :param run_clears: How often someone has cleared some task of its run.
    :param copy: Its index among the ``copies`` of a mapped task.
    """

    number: int = 1
    max_tries: int = 0
    run_clears: int = 0
    map_index: int | None = None
    map_count: int = 0


@dataclass(frozen=True)
class SendRequest:
    """A report's task that is about to run, and its row as its own worker reads it.

    :param dues: Its DAG's due times on the run date.
    :param sensors: Each source's task id.
    :param resumed: It is back from a trigger, in the middle of sending.
    :param follows_sensors: False where the author gave the task a trigger rule of its own.
    :param pinned: The run keeps the bundle version that it started with.
    :param is_test: It runs under ``dag.test()``, which may have no book.
    :param is_rehearsal: It is such a test, and is redirected, so it reaches no reader.
    :param cleared: Someone cleared the task after it had run.
    :param new_copy: It is one copy of a mapped task, and has not sent its part. Nothing else may send twice
        in one run: Airflow runs a task anew that has left its DAG and come back.
    :param waiting_since: When an earlier start of this task first saw this row, and waited.
    """

    code: str
    row: ReportSpec
    run: Run
    due_times: list[datetime]
    sensors: Mapping[str, str]
    attempt: TaskAttempt = TaskAttempt()
    resumed: bool = False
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
    def run_cleared(self) -> bool:
        """Airflow counts such a run as started anew."""
        return self.attempt.run_clears > 0

    @property
    def is_manual(self) -> bool:
        return is_manual(self.run)

    @property
    def is_reissue(self) -> bool:
        return self.run.run_id.startswith(REISSUE_PREFIX)

    @property
    def claim(self) -> Claim:
        return Claim(*self.run_id, self.row.setup.task_id)

    def has_waited(self, now: datetime, period: timedelta = EDIT_DEBOUNCE) -> bool:
        """Whether the task has itself seen its row stand for so long."""
        return self.waiting_since is not None and now >= self.waiting_since + period


class GuardAction(StrEnum):
    """What a report's task does next."""

    SEND = "send"
    """Run the task."""
    WAIT = "wait"
    """Reschedule the task, which then checks again."""
    SKIP = "stand_down"
    """End the task as skipped: this run does not send the report."""
    CLAIM = "claim"
    """Write a claim and check again. ``request_permission`` does that itself, and never returns this."""


@dataclass(frozen=True)
class GuardDecision:
    """What a report's task is to do, and why.

    :param action: After "claim", write the claim and ask again.
    :param ask_anew: The sources whose "ready" is too old to go by.
    :param may_have_landed: The sources that it lacks, if it has waited for others since they were last asked.
    :param inputs: For a pack, the deliveries that it is made from. It ``lacks_input`` if one is incomplete.
    :param sensors: By source, those that it goes by. After an edit, they may be more than its own row has.
    :param pause: For how long to wait.
    """

    action: Literal["send", "wait", "stand_down", "claim"]
    why: str = ""
    had_data: bool = True
    sources_to_confirm: tuple[str, ...] = ()
    may_have_arrived: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    lacks_input: bool = False
    sensors: Mapping[str, str] = field(default_factory=dict)
    pause: timedelta = GUARD_RETRY_DELAY


def is_started_by_desk(run: Run) -> bool:
    """Such a run is for some of its DAG's reports only."""
    return run.run_id.startswith((MAKE_UP_PREFIX, REISSUE_PREFIX))


def is_manual(run: Run) -> bool:
    return run.run_type != "scheduled" and not is_started_by_desk(run)


class Worker(Protocol):
    book: Book
    run_states: RunStates

    def now(self) -> datetime: ...

    def sleep(self, seconds: float) -> None: ...

    def load_state(self, key: str) -> Any:
        """From the task's own state store, which outlives a retry and a reschedule."""

    def save_state(self, key: str, value: Any) -> None: ...

    def other_books(self) -> Mapping[str, Book]:
        """By catalog."""

    def claim_states(self, claim: Claim) -> list[str | None]:
        """Those of the claiming task, as they are this moment."""

    def is_sending_elsewhere(self, dag_id: str, task_id: str) -> bool:
        """Whether that task is under way this moment, in any run but this one."""

    def check_source(self, source: str) -> CheckResult | None:
        """None if this worker's catalog has no such source."""

    def readers(self) -> list[Person]:
        """The row's readers now, unless the report is one of our mails to them."""

    def sent_receipts(self) -> list[Receipt]:
        """Those that the task has sent since it was last cleared, if it is one of our mails."""

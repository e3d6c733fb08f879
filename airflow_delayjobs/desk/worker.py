"""A report's task on its worker: what it knows, and what it can do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol

from airflow_delayjobs.common.reissue_runs import REISSUE
from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.facts import MAKE_UP, Facts, RunId
from airflow_delayjobs.desk.limits import LOOK_AGAIN, SETTLING
from airflow_delayjobs.desk.plan import Row
from airflow_delayjobs.desk.revisions import Claim, Receipt
from airflow_delayjobs.sending.people import Person
from airflow_delayjobs.waiting.answers import Answer


@dataclass(frozen=True)
class Try:
    """One try of a task, in Airflow's own numbers.

    :param run_clears: How often someone has cleared some task of its run.
    :param copy: Its index among the ``copies`` of a mapped task.
    """

    number: int = 1
    max_tries: int = 0
    run_clears: int = 0
    copy: int | None = None
    copies: int = 0


@dataclass(frozen=True)
class Request:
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
    row: Row
    run: Run
    dues: list[datetime]
    sensors: Mapping[str, str]
    attempt: Try = Try()
    resumed: bool = False
    follows_sensors: bool = True
    pinned: bool = False
    is_test: bool = False
    is_rehearsal: bool = False
    cleared: bool = False
    new_copy: bool = False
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
        return self.run.run_id.startswith(REISSUE)

    @property
    def claim(self) -> Claim:
        return Claim(*self.run_id, self.row.setup.task_id)

    def has_stood(self, now: datetime, period: timedelta = SETTLING) -> bool:
        """Whether the task has itself seen its row stand for so long."""
        return self.waiting_since is not None and now >= self.waiting_since + period


@dataclass(frozen=True)
class Verdict:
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
    ask_anew: tuple[str, ...] = ()
    may_have_landed: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    lacks_input: bool = False
    sensors: Mapping[str, str] = field(default_factory=dict)
    pause: timedelta = LOOK_AGAIN


def is_the_desks(run: Run) -> bool:
    """Such a run is for some of its DAG's reports only."""
    return run.run_id.startswith((MAKE_UP, REISSUE))


def is_manual(run: Run) -> bool:
    return run.run_type != "scheduled" and not is_the_desks(run)


class Worker(Protocol):
    book: Book
    facts: Facts

    def now(self) -> datetime: ...

    def sleep(self, seconds: float) -> None: ...

    def recall(self, key: str) -> Any:
        """From the task's own state store, which outlives a retry and a reschedule."""

    def remember(self, key: str, value: Any) -> None: ...

    def other_books(self) -> Mapping[str, Book]:
        """By catalog."""

    def states_of(self, claim: Claim) -> list[str | None]:
        """Those of the claiming task, as they are this moment."""

    def is_sending_elsewhere(self, dag_id: str, task_id: str) -> bool:
        """Whether that task is under way this moment, in any run but this one."""

    def ask(self, source: str) -> Answer | None:
        """None if this worker's catalog has no such source."""

    def readers(self) -> list[Person]:
        """The row's readers now, unless the report is one of our mails to them."""

    def mails(self) -> list[Receipt]:
        """Those that the task has sent since it was last cleared, if it is one of our mails."""

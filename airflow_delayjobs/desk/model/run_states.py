"""What the desk's rules may ask about Airflow's runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES
from airflow_delayjobs.messaging.notices.records import MailReceipts, NoticeSummary
from airflow_delayjobs.readiness.history.partial_runs import EarlierRun
from airflow_delayjobs.readiness.wait_state import Wait

MAKE_UP_PREFIX = "make_up__"
"""How the id of a make-up run starts."""
STALENESS_PROBE_RUN_ID = "are_you_there"
"""The id of the run by which one desk learns that another is still in its file."""
SKIP_KEY = "delayjobs_skipped"
"""The XCom in which a report's task says why it skipped itself."""
ERROR_KEY = "delayjobs_error"
"""The XCom in which a catalog's task says why it failed."""
SKIPPED_BY_GUARD, NOTHING_TO_SEND = "stood_down", "nothing_to_send"
SENDING_STATES = frozenset({"running", "deferred"})
_ENDINGS: dict[str | None, str] = {
    "success": "succeed",
    "skipped": "skip",
    "failed": "fail",
    "upstream_failed": "fail",
}

TaskStates = Mapping[str, list[str | None]]
"""By task id, or by run id: one state for each copy of a task."""


class RunId(NamedTuple):
    dag_id: str
    run_id: str

    @classmethod
    def scheduled(cls, dag_id: str, due: datetime) -> RunId:
        return cls(dag_id, f"scheduled__{due.astimezone(UTC).isoformat()}")


class RunStates(Protocol):
    """Each answer is fetched when it is first needed, and then stays the same for one decision.

    A record that cannot be read counts as absent. ``unreadable`` then says which it is, and why.
    """

    unreadable: dict[str, str]

    def task_states(self, run: RunId) -> TaskStates:
        """Empty for a run that does not exist."""

    def run_count(self, dag_id: str) -> int: ...

    def run_state(self, run: RunId) -> str: ...

    def run_before(self, dag_id: str, moment: datetime) -> EarlierRun | None:
        """The latest run whose logical date is before the moment, with that date. The watcher finds none."""

    def task_states_if_succeeded(self, run: RunId) -> TaskStates:
        """However old the run is. Empty unless it has succeeded."""

    def wait(self, run: RunId, sensor: str) -> Wait | None: ...

    def skip_reason(self, run: RunId, task_id: str) -> str | None: ...

    def receipts(self, run: RunId, task_id: str) -> MailReceipts | None: ...

    def notices(self, run: RunId, task_id: str) -> NoticeSummary | None: ...

    def is_paused(self, dag_id: str) -> bool: ...


@dataclass(frozen=True)
class SensorTask:
    """One source's sensor in one run. A cleared sensor's ``wait`` is stale until it runs."""

    state: str | None
    wait: Wait | None

    @classmethod
    def of(cls, facts: RunStates, run: RunId, sensor: str) -> SensorTask:
        states = facts.task_states(run).get(sensor)
        if not states:
            return cls("removed", None)
        return cls(states[0], facts.wait(run, sensor) if states[0] else None)

    @property
    def ended(self) -> bool:
        return self.state in ENDED_STATES

    @property
    def waiting(self) -> bool:
        return not self.ended and self.wait is not None and self.wait.phase == "waiting"

    @property
    def is_checking(self) -> bool:
        """It is on a worker, or on its way there. A start or a clear erases what it has published."""
        return not self.ended and self.wait is None

    @property
    def is_over(self) -> bool:
        """Its wait has ended, though its task may not have."""
        return self.ended or (self.wait is not None and self.wait.phase in ("ready", "gave_up"))

    @property
    def has_data(self) -> bool:
        """A success is not enough: a sensor also succeeds after ``on_timeout``, or by an admin's hand."""
        return self.wait is not None and self.wait.phase == "ready"

    @property
    def has_missed(self) -> bool:
        """It waits for its data, or has ended without it."""
        return self.waiting or (self.ended and not self.has_data and self.state != "removed")

    @property
    def had_to_wait(self) -> bool:
        return self.wait is not None and self.wait.late_since is not None

    @property
    def is_released(self) -> bool:
        """Its reports may go without its data."""
        return not self.has_data and self._ending == "succeed"

    @property
    def has_failed(self) -> bool:
        """It has ended in a way that lets no report go."""
        return self._ending in ("fail", "skip")

    @property
    def _ending(self) -> str | None:
        """A wait says how its task will end a moment before the task does."""
        if self.ended:
            return _ENDINGS.get(self.state)
        return self.wait.outcome if self.wait and self.is_over else None

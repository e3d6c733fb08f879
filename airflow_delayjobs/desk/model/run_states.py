"""The interface through which the desk's rules read Airflow's runs."""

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
STALENESS_PROBE_RUN_ID = "are_you_there"
"""The id of the run that one desk starts to find out whether another desk's DAG is stale."""
SKIP_KEY = "delayjobs_skipped"
"""The XCom key for the reason why a report's task skipped itself."""
ERROR_KEY = "delayjobs_error"
"""The XCom key for the reason why a catalog's task failed."""
SKIPPED_BY_GUARD, NOTHING_TO_SEND = "stood_down", "nothing_to_send"
SENDING_STATES = frozenset({"running", "deferred"})
_OUTCOME_BY_STATE: dict[str | None, str] = {
    "success": "succeed",
    "skipped": "skip",
    "failed": "fail",
    "upstream_failed": "fail",
}

TaskStates = Mapping[str, list[str | None]]
"""The state of each mapped task instance, by task id or by run id."""


class RunId(NamedTuple):
    dag_id: str
    run_id: str

    @classmethod
    def scheduled(cls, dag_id: str, due: datetime) -> RunId:
        return cls(dag_id, f"scheduled__{due.astimezone(UTC).isoformat()}")


class RunStates(Protocol):
    """Read access to runs. Each result is fetched on first use, and then cached for one plan.

    A record that cannot be read counts as absent, and ``unreadable`` maps its name to the error.
    """

    unreadable: dict[str, str]

    def task_states(self, run: RunId) -> TaskStates:
        """Return the run's task states, which are empty if the run does not exist."""

    def run_count(self, dag_id: str) -> int: ...

    def failure_count(self, dag_id: str) -> int:
        """Count the DAG's failed runs and failed task instances, of any age."""

    def run_state(self, run: RunId) -> str: ...

    def run_before(self, dag_id: str, timestamp: datetime) -> EarlierRun | None:
        """Return the latest run with a logical date before the given time. The watcher always gets None."""

    def task_states_if_succeeded(self, run: RunId) -> TaskStates:
        """Return the task states of a successful run of any age, and nothing for any other run."""

    def wait(self, run: RunId, sensor: str) -> Wait | None: ...

    def skip_reason(self, run: RunId, task_id: str) -> str | None: ...

    def receipts(self, run: RunId, task_id: str) -> MailReceipts | None: ...

    def notices(self, run: RunId, task_id: str) -> NoticeSummary | None: ...

    def is_paused(self, dag_id: str) -> bool: ...


@dataclass(frozen=True)
class SensorTask:
    """One source's sensor in one run. A cleared sensor's ``wait`` is stale until it runs again."""

    state: str | None
    wait: Wait | None

    @classmethod
    def of(cls, run_states: RunStates, run: RunId, sensor: str) -> SensorTask:
        states = run_states.task_states(run).get(sensor)
        if not states:
            return cls("removed", None)
        return cls(states[0], run_states.wait(run, sensor) if states[0] else None)

    @property
    def ended(self) -> bool:
        return self.state in ENDED_STATES

    @property
    def waiting(self) -> bool:
        return not self.ended and self.wait is not None and self.wait.phase == "waiting"

    @property
    def is_checking(self) -> bool:
        """Check whether it has yet to publish a result. A start or a clear erases the previous one."""
        return not self.ended and self.wait is None

    @property
    def is_over(self) -> bool:
        """Check whether its wait has ended, even if its task has not."""
        return self.ended or (self.wait is not None and self.wait.phase in ("ready", "gave_up"))

    @property
    def has_data(self) -> bool:
        """Check whether it saw the data. Success is not proof: ``on_timeout`` or an admin can cause it."""
        return self.wait is not None and self.wait.phase == "ready"

    @property
    def has_missed(self) -> bool:
        """Check whether it is waiting for the data, or has ended without it."""
        return self.waiting or (self.ended and not self.has_data and self.state != "removed")

    @property
    def had_to_wait(self) -> bool:
        return self.wait is not None and self.wait.late_since is not None

    @property
    def is_released(self) -> bool:
        """Check whether its reports may be sent without the data."""
        return not self.has_data and self._outcome == "succeed"

    @property
    def has_failed(self) -> bool:
        """Check whether it ended in a way that blocks its reports."""
        return self._outcome in ("fail", "skip")

    @property
    def _outcome(self) -> str | None:
        """Return how the task ends. Its wait publishes this shortly before the task's state changes."""
        if self.ended:
            return _OUTCOME_BY_STATE.get(self.state)
        return self.wait.outcome if self.wait and self.is_over else None

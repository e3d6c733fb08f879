"""The data model of run history: entries, filters and the backend interface."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from fnmatch import fnmatchcase
from typing import Protocol

from airflow_delayjobs.readiness.history.time_windows import Period
from airflow_delayjobs.readiness.result import BrokenCheckError

SUCCEEDED = frozenset({"success"})
FAILED = frozenset({"failed", "upstream_failed"})
COMPLETED = SUCCEEDED | FAILED
IN_PROGRESS = frozenset(
    {"running", "deferred", "up_for_reschedule", "up_for_retry", "restarting", "awaiting_input"}
)
STARTED = IN_PROGRESS | {"success", "failed"}
ENDED = COMPLETED | {"skipped", "removed"}

Times = tuple[datetime | None, datetime | None]
"""A start and an end."""
TaskStates = Mapping[str, Sequence[str | None]]
"""A run's task states by task id. A mapped task has one state per task instance."""


class HistoryError(Exception):
    """A permanent error in a history query, such as an unknown DAG or task, or a rejected login."""


class NeedsApiError(HistoryError, BrokenCheckError):
    """The query needs the REST API, because the Task SDK cannot give a correct result."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} Pass api_conn_id= to read the history through Airflow's REST API.")


class HistoryUnavailableError(Exception):
    """A temporary error: Airflow did not respond."""


@dataclass(frozen=True)
class TaskStateLoader:
    """Lazy loaders for a run's task states, and for those of the successful runs it is compared with."""

    tasks: Callable[[], TaskStates]
    earlier: Callable[[tzinfo], Sequence[TaskStates]]


@dataclass(frozen=True)
class HistoryEntry:
    """A DAG run, or one task in it. Times are in UTC.

    :param time_bounds: A period known to contain the start and the end, if those are costly or impossible to
        read.
    :param position: 0 for the newest run fetched, and None for a run that was found beyond ``limit``.
    :param task_loader: None in the history of a single task.
    """

    dag_id: str
    run_id: str
    due: datetime
    state: str | None
    read_times: Callable[[], Times] = field(repr=False, compare=False)
    time_bounds: Period | None = field(default=None, repr=False, compare=False)
    position: int | None = None
    task_loader: TaskStateLoader | None = field(default=None, repr=False, compare=False)

    # Airflow leaves the times of an earlier try on a task that is cleared or about to be retried.
    @property
    def start(self) -> datetime | None:
        return self.read_times()[0] if self.state in STARTED else None

    @property
    def end(self) -> datetime | None:
        return self.read_times()[1] if self.state in ENDED else None

    @property
    def error(self) -> bool:
        return self.state in FAILED

    @property
    def duration(self) -> timedelta | None:
        return self.end - self.start if self.end and self.start else None

    @property
    def duration_text(self) -> str | None:
        """Format the duration as ``hh:mm:ss``, or as ``d:hh:mm:ss`` from one day up."""
        if self.duration is None:
            return None
        span = max(self.duration, timedelta(0))
        return f"{f'{span.days}:' if span.days else ''}{datetime.min + span:%H:%M:%S}"

    def started_in(self, period: Period) -> bool:
        return self.state in STARTED and self._falls_in(period, 0)

    def ended_in(self, period: Period) -> bool:
        return self.state in ENDED and self._falls_in(period, 1)

    def _falls_in(self, period: Period, index: int) -> bool:
        if self.time_bounds:
            overlap = self.time_bounds & period
            if overlap.empty or overlap == self.time_bounds:
                return not overlap.empty
        return self.read_times()[index] in period


def find_last_finished(entries: Collection[HistoryEntry]) -> HistoryEntry:
    """Return the finished entry that ended last. Exact times are read only if the bounds overlap."""
    spans = [(entry.time_bounds or Period(entry.end, entry.end), entry) for entry in entries]
    floor = max((span.first for span, _ in spans if span.first), default=None)
    candidates = [entry for span, entry in spans if not (span & Period(floor)).empty]
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda entry: entry.end or entry.due)


def combine_mapped_states(states: Iterable[str | None]) -> str | None:
    """Combine the states of a mapped task's instances. It is finished only when all of them are."""
    distinct = set(states)
    if len(distinct) > 1:
        distinct.discard("removed")
    if len(distinct) == 1:
        return distinct.pop()
    if not distinct <= ENDED:
        return "running" if distinct & STARTED else "scheduled"
    return next(state for state in ("failed", "upstream_failed", "success") if state in distinct)


def combine_mapped_times(times: Collection[Times]) -> Times:
    return (
        min((start for start, _ in times if start), default=None),
        max((end for _, end in times if end), default=None),
    )


@dataclass(frozen=True)
class HistoryTarget:
    """The DAG or task whose history is read. ``pattern`` is a shell pattern for run ids."""

    dag_id: str
    task_id: str | None = None
    pattern: str | None = None
    limit: int = 100

    def __post_init__(self) -> None:
        if type(self.limit) is not int or self.limit < 1:
            raise ValueError(f"limit={self.limit!r} must be a whole number, 1 or more.")

    def matches_run_id(self, run_id: str) -> bool:
        return self.pattern is None or fnmatchcase(run_id, self.pattern)

    def __str__(self) -> str:
        return f"{self.dag_id}.{self.task_id}" if self.task_id else str(self.dag_id)


@dataclass(frozen=True)
class RunFilter:
    """The conditions that a run must meet for a query.

    :param latest: Only the matching run that ended last is needed.
    """

    states: frozenset[str]
    due: Period | None = None
    start: Period | None = None
    end: Period | None = None
    latest: bool = False

    def matches(self, entry: HistoryEntry) -> bool:
        return (
            entry.state in self.states
            and (self.due is None or entry.due in self.due)
            and (self.start is None or entry.started_in(self.start))
            and (self.end is None or entry.ended_in(self.end))
        )


class HistoryBackend(Protocol):
    """A backend that reads the runs of one DAG or task."""

    def list_newest(self) -> list[HistoryEntry]:
        """Return the ``limit`` newest runs, newest first."""

    def find_candidates(self, run_filter: RunFilter) -> Iterable[Iterable[HistoryEntry]]:
        """Lazily yield groups of runs that may match the filter, regardless of ``limit``.

        If ``run_filter.latest`` is set, the first group with a match contains the run that ended last.
        """

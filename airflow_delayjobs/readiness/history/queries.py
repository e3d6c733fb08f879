"""Queries on a DAG's past runs, such as whether one succeeded today, and JobScheduler's names for them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, time, tzinfo
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import chain
from typing import Literal

from airflow_delayjobs.readiness.history.model import (
    COMPLETED,
    FAILED,
    IN_PROGRESS,
    STARTED,
    SUCCEEDED,
    HistoryBackend,
    HistoryEntry,
    NeedsApiError,
    RunFilter,
    find_last_finished,
)
from airflow_delayjobs.readiness.history.partial_runs import describe_missed_tasks
from airflow_delayjobs.readiness.history.time_windows import (
    Period,
    Time,
    TimeSpec,
    Window,
    require_time_of_day,
    resolve_period,
)


class Counts(dict[str, int]):
    """Run counts, readable as ``counts["failed"]`` or ``counts.failed``."""

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(f"There is no count {name!r}, only {', '.join(self)}.")
        return self[name]


class RunHistory:
    """The runs of a DAG or of one of its tasks. Get one from :func:`run_history`.

    Runs are read when a query needs them. ``limit`` bounds :attr:`entries` and :attr:`counts`; all other
    queries search further back if necessary.

    :param runs: The backend that reads the runs.
    :param today: The date that queries treat as today, by default the calling run's run date.
    :param zone: The calling DAG's time zone.
    :param window: Count only the runs that ended in this window.
    """

    def __init__(self, runs: HistoryBackend, today: date, zone: tzinfo, window: Window | None = None) -> None:
        self.today = today
        self.zone = zone
        self._runs = runs
        self._window = window.on(today, zone) if window else None
        self._missed_tasks: dict[frozenset[tuple[str, frozenset[str | None]]], str] = {}

    @cached_property
    def entries(self) -> list[HistoryEntry]:
        """Return those of the ``limit`` newest runs that ended in the window, newest "run after" first."""
        return [entry for entry in self._fetched.values() if not self._window or entry.ended_in(self._window)]

    def __iter__(self) -> Iterator[HistoryEntry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def counts(self) -> Counts:
        """Count the ``entries``, and how many ``started``, ``completed``, ``succeeded`` and ``failed``."""
        kinds = {"started": STARTED, "completed": COMPLETED, "succeeded": SUCCEEDED, "failed": FAILED}
        totals = {name: sum(entry.state in states for entry in self) for name, states in kinds.items()}
        return Counts(entries=len(self), **totals)

    @property
    def last(self) -> HistoryEntry | None:
        """Return the newest entry, whatever its state."""
        return next(iter(self), None)

    @cached_property
    def running(self) -> HistoryEntry | None:
        """Return the newest run in progress. It has no end time, so the window does not apply."""
        return self._with_position(self._find(RunFilter(IN_PROGRESS)))

    @cached_property
    def last_completed(self) -> HistoryEntry | None:
        """Return the run that succeeded or failed most recently, by end time."""
        return self._with_position(self._find_last_finished(COMPLETED))

    @cached_property
    def last_succeeded(self) -> HistoryEntry | None:
        """Return the run that succeeded most recently, by end time."""
        return self._with_position(self._find_last_finished(SUCCEEDED))

    @cached_property
    def last_failed(self) -> HistoryEntry | None:
        """Return the run that failed most recently, by end time."""
        return self._with_position(self._find_last_finished(FAILED))

    @property
    def left_undone(self) -> str:
        """Explain why ``isDueTodaySuccessful`` ignored a successful run, such as "load was skipped"."""
        return next(filter(None, self._missed_tasks.values()), "")

    def started(
        self, after: Time | None = None, before: Time | None = None, outcome: str | None = None
    ) -> bool:
        """Check whether a run started strictly between two times, by default today.

        :param after: The lower bound, such as "03:00". By default, the start of the day of ``before``.
        :param before: The upper bound. By default, the end of today, or of the day of ``after`` if later.
        :param outcome: "success" or "failed", to count only the runs that have ended in that state.
        """
        return self._has_started(
            _parse_outcome(outcome, COMPLETED | IN_PROGRESS), self._parse_period(after, before)
        )

    def completed(
        self, after: Time | None = None, before: Time | None = None, outcome: str | None = None
    ) -> bool:
        """Check whether a run ended strictly between two times, by default today.

        :param after: The lower bound, such as "03:00". By default, the start of the day of ``before``.
        :param before: The upper bound. By default, the end of today, or of the day of ``after`` if later.
        :param outcome: "success" or "failed", to count only the runs that ended in that state.
        """
        return self._has_ended(_parse_outcome(outcome, COMPLETED), self._parse_period(after, before))

    def query(self, name: str) -> bool:
        """Evaluate one of JobScheduler's named queries.

        :param name: The query, with its time if it takes one: ``isCompletedSuccessfulAfter(03:00:00)``.
        """
        query = Query.parse(name)
        period: Period | None = Period.day(self.today, self.zone)
        if query.kind in ("started_after", "ended_after"):
            period = resolve_period(query.time or TimeSpec(0, time.min), None, self.today, self.zone)
        elif query.kind == "ended_before" and query.time:
            period = resolve_period(None, query.time, self.today, self.zone)
        elif query.kind in ("ended_before", "last"):
            period = None

        if query.kind == "due":
            due = RunFilter(query.states, due=period, end=self._window)
            return bool(self._find(due, accept=self._ran_usual_tasks))
        if query.kind in ("started", "started_after"):
            return self._has_started(query.states, period)
        if query.kind in ("last", "last_today"):
            last = self._find_last_finished(COMPLETED)
            return bool(last and RunFilter(query.states, end=period).matches(last))
        return self._has_ended(query.states, period)

    def _parse_period(self, after: Time | None, before: Time | None) -> Period:
        first = None if after is None else TimeSpec.parse(after, "after")
        last = None if before is None else TimeSpec.parse(before, "before")
        return resolve_period(first, last, self.today, self.zone)

    def _has_started(self, states: frozenset[str], period: Period | None) -> bool:
        ended = RunFilter(states & STARTED - IN_PROGRESS, start=period, end=self._window)
        return bool(self._find(ended, RunFilter(states & IN_PROGRESS, start=period)))

    def _has_ended(self, states: frozenset[str], period: Period | None) -> bool:
        return bool(self._find(RunFilter(states, end=period & self._window if period else self._window)))

    def _ran_usual_tasks(self, entry: HistoryEntry) -> bool:
        """Check whether a successful run completed its usual tasks.

        The result is cached by task states, since a day may have hundreds of identical runs.
        """
        if entry.task_loader is None:
            return True
        tasks = entry.task_loader.tasks()
        key = frozenset((task, frozenset(states)) for task, states in tasks.items())
        if key not in self._missed_tasks:
            self._missed_tasks[key] = describe_missed_tasks(
                tasks, partial(entry.task_loader.earlier, self.zone)
            )
        return not self._missed_tasks[key]

    def _find(
        self, *filters: RunFilter, accept: Callable[[HistoryEntry], bool] = lambda _: True
    ) -> HistoryEntry | None:
        """Return any run that matches one of the filters.

        A run whose times cannot be read raises an error only if no other run matches.
        """
        deferred_error = None
        for run_filter in filters:
            if not run_filter.states or (run_filter.end and run_filter.end.empty):
                continue
            for entry in chain.from_iterable(self._runs.find_candidates(run_filter)):
                try:
                    if run_filter.matches(entry) and accept(entry):
                        return entry
                except NeedsApiError as error:
                    deferred_error = error
        if deferred_error:
            raise deferred_error
        return None

    def _find_last_finished(self, states: frozenset[str]) -> HistoryEntry | None:
        run_filter = RunFilter(states, end=self._window, latest=True)
        for group in self._runs.find_candidates(run_filter):
            if matches := [entry for entry in group if run_filter.matches(entry)]:
                return find_last_finished(matches)
        return None

    @cached_property
    def _fetched(self) -> dict[str, HistoryEntry]:
        return {
            entry.run_id: replace(entry, position=index)
            for index, entry in enumerate(self._runs.list_newest())
        }

    def _with_position(self, entry: HistoryEntry | None) -> HistoryEntry | None:
        if entry and entry.run_id in self._fetched:
            return replace(entry, position=self._fetched[entry.run_id].position)
        return entry


def _parse_outcome(outcome: str | None, default: frozenset[str]) -> frozenset[str]:
    if outcome not in (None, "success", "failed"):
        raise ValueError(f"outcome={outcome!r} must be 'success' or 'failed'. Leave it out for either.")
    return {"success": SUCCEEDED, "failed": FAILED}[outcome] if outcome else default


Kind = Literal[
    "started", "started_after", "ended", "ended_after", "ended_before", "last", "last_today", "due"
]

_CALL = re.compile(r"([^()]*)(?:\(([^()]*)\))?")


def _build_query_table() -> dict[str, tuple[Kind, frozenset[str]]]:
    names: dict[str, tuple[Kind, frozenset[str]]] = {
        "isStartedToday": ("started", COMPLETED | IN_PROGRESS),
        "isDueTodaySuccessful": ("due", SUCCEEDED),
    }
    for outcome, states in (("", COMPLETED), ("Successful", SUCCEEDED), ("WithError", FAILED)):
        names[f"isStartedTodayCompleted{outcome}"] = ("started", states)
        names[f"isCompletedToday{outcome}"] = ("ended", states)
        names[f"isCompleted{outcome}Before"] = ("ended_before", states)
        for verb in ("isStarted", "started"):
            names[f"{verb}{outcome}After"] = (
                "started_after",
                states if states is FAILED else states | IN_PROGRESS,
            )
        for verb in ("isCompleted", "ended", "isEnded"):
            names[f"{verb}{outcome}After"] = ("ended_after", states)
        if outcome:
            names[f"lastCompletedRunEnded{outcome}"] = ("last", states)
            names[f"lastCompletedRunEndedToday{outcome}"] = ("last_today", states)
    return names


def _normalize_name(name: str) -> str:
    return re.sub("(?:with)?successful(?:ly)?", "successful", name.strip().lower())


QUERIES = _build_query_table()
_CANONICAL_NAMES = {_normalize_name(name): name for name in QUERIES}


@dataclass(frozen=True)
class Query:
    """A parsed query: what it compares, which states count, and its time argument."""

    kind: Kind
    states: frozenset[str]
    time: TimeSpec | None

    @classmethod
    def parse(cls, text: str) -> Query:
        call = _CALL.fullmatch(text.strip()) if isinstance(text, str) else None
        if not call:
            raise ValueError(f"query={text!r} must be a name like 'isCompletedSuccessfulAfter(03:00)'.")
        name = _CANONICAL_NAMES.get(_normalize_name(call[1]))
        if name is None:
            nearest = get_close_matches(_normalize_name(call[1])[:100], _CANONICAL_NAMES, n=1, cutoff=0)[0]
            raise ValueError(
                f"query={text!r} is not a known query. Did you mean {_CANONICAL_NAMES[nearest]!r}?"
            )
        kind, states = QUERIES[name]
        argument = (call[2] or "").strip().strip("'\"")
        if argument and not name.endswith(("After", "Before")):
            raise ValueError(
                f"query={text!r}: {name} takes no time. Use a name that ends in After or Before."
            )
        time = TimeSpec.parse(argument, f"query={text!r}") if argument else None
        if time and kind == "ended_before":
            require_time_of_day(time)
        return cls(kind, states, time)

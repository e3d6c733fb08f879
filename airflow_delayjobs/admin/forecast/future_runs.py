"""Compute a DAG's future runs as the scheduler does, by calling its timetable for one run after another."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow.timetables.base import DagRunInfo, DataInterval
from airflow.timetables.simple import AssetTriggeredTimetable, ContinuousTimetable
from airflow.timetables.trigger import CronTriggerTimetable

from airflow_delayjobs.admin.db.dags import DagSummary, StoredDag
from airflow_delayjobs.admin.db.durations import Span, find_last_automated_runs
from airflow_delayjobs.admin.forecast.fast_paths import CronDays, count_min_runs
from airflow_delayjobs.admin.forecast.jobs import DAY
from airflow_delayjobs.admin.forecast.time_limit import run_with_time_limit
from airflow_delayjobs.common.exceptions import RequestError

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun

    from airflow_delayjobs.admin.db.connection import Session

MAX_RUNS = 2_000_000
"""The limit for one forecast, across all DAGs."""
MAX_RUNS_PER_DAG = 50_000
"""Enough for over a month at one run per minute."""
TIMETABLE_TIMEOUT_SECONDS = 5.0
_SECONDS_PER_RUN = 0.002
_STEPS_BEFORE_SKIP = 1000
_RETRY_DELAY_SECONDS = 600
_TRUSTED_MODULES = ("airflow.timetables.", "airflow_delayjobs.")

_retry_times: dict[tuple[Any, ...], float] = {}
"""When each timetable that timed out may be retried, so that it does not delay every page refresh."""


class DagForecast(NamedTuple):
    """The forecast start times of one DAG.

    :param note: Why there are none, if that is not an error.
    :param problem: The error that left them missing or incomplete.
    :param exhausted: Whether the schedule has no runs left at all.
    :param has_run: Whether the DAG has had a scheduled or backfill run. Set only if ``exhausted``.
    """

    starts: list[float]
    note: str | None = None
    problem: str | None = None
    exhausted: bool = False
    has_run: bool = False


_TIMED_OUT = DagForecast([], problem="Its timetable takes too long to compute the next run.")


def forecast_dags(
    session: Session, dags: Iterable[StoredDag], low: float, high: float, now: float
) -> Iterator[tuple[StoredDag, DagForecast]]:
    """Yield each DAG with its runs from ``low`` up to ``high``. Identical schedules are computed once."""
    stored = [(dag, _get_stored_next_run(dag)) for dag in dags]
    unknown = [dag.model.dag_id for dag, first in stored if not first and not _explain_unscheduled(dag)]
    last_runs = find_last_automated_runs(session, unknown)
    walkers: dict[tuple[Any, ...], _TimetableWalker] = {}
    sources: list[DagForecast | _TimetableWalker] = []
    for dag, first in stored:
        outline, last_run = dag.summary, last_runs.get(dag.model.dag_id)
        key = (outline.timetable_json, outline.restriction, first, last_run and last_run.id)
        walker = _TimetableWalker(outline, first, last_run, (low, high), now)
        sources.append(_get_trivial_forecast(dag, high) or walkers.setdefault(key, walker))
    shared = Counter(source for source in sources if isinstance(source, _TimetableWalker))
    _check_total(sum(walker.count_min_runs() * dag_count for walker, dag_count in shared.items()))
    third_party = run_with_time_limit(walker for walker in walkers.values() if walker.third_party)
    results: dict[_TimetableWalker, DagForecast] = {}
    total = 0
    with closing(third_party):
        for (dag, _), source in zip(stored, sources, strict=True):
            if isinstance(source, _TimetableWalker) and source not in results:
                results[source] = (next(third_party) if source.third_party else source()) or _TIMED_OUT
                if results[source] == _TIMED_OUT:
                    _retry_times[_get_retry_key(dag, high)] = time.monotonic() + _RETRY_DELAY_SECONDS
            future = results[source] if isinstance(source, _TimetableWalker) else source
            total += len(future.starts)
            _check_total(total)
            yield dag, future


def _check_total(runs: int) -> None:
    if runs > MAX_RUNS:
        raise RequestError(f"That range has over {MAX_RUNS:,} runs. Ask for fewer days or DAGs.")


def _get_retry_key(dag: StoredDag, high: float) -> tuple[Any, ...]:
    return dag.summary.timetable_json, dag.summary.restriction, high // DAY


def _get_trivial_forecast(dag: StoredDag, high: float) -> DagForecast | None:
    """Return the forecast of a DAG whose timetable cannot or need not be iterated, or else None."""
    if dag.summary.problem:
        return DagForecast([], problem=dag.summary.problem)
    if dag.model.has_import_errors:
        return DagForecast([], problem="Its file has an import error, so the scheduler creates no runs.")
    if _retry_times.get(_get_retry_key(dag, high), 0) > time.monotonic():
        return _TIMED_OUT
    return DagForecast([], note) if (note := _explain_unscheduled(dag)) else None


def _explain_unscheduled(dag: StoredDag) -> str | None:
    """Explain why the DAG has no time-based runs. Return None if it has them."""
    clock, allowed = dag.summary.time_timetable, dag.model.allowed_run_types
    if isinstance(clock, ContinuousTimetable):
        return "No clock: runs continuously"
    if isinstance(clock, AssetTriggeredTimetable):
        return "No clock: runs when its assets are updated"
    if not getattr(clock, "can_be_scheduled", False) or (allowed and "scheduled" not in allowed):
        return "No clock: runs only when triggered"
    return "Its schedule is switched off" if getattr(clock, "active", True) is False else None


def _get_stored_next_run(dag: StoredDag) -> DagRunInfo | None:
    """Return the next run that the scheduler has already computed, if any."""
    try:
        return dag.summary.timetable.next_run_info_from_dag_model(dag_model=dag.model)
    except Exception:
        return None  # The walker then calls the timetable itself, and reports any error.


class _TimetableWalker:
    """Iterates over a timetable to collect the runs in a time span."""

    def __init__(
        self, outline: DagSummary, first: DagRunInfo | None, last_run: DagRun | None, span: Span, now: float
    ) -> None:
        self.outline, self.timetable, self.restriction = outline, outline.timetable, outline.restriction
        self.first, self.last_run, self.now = first, last_run, now
        self.low, self.high = span
        self.starts: list[float] = []
        self.steps = 0
        latest = self.restriction.latest
        self.stop = min(self.high, latest.timestamp()) if latest else self.high
        is_cron = type(outline.time_timetable) is CronTriggerTimetable
        self.cron = outline.time_timetable.serialize()["expression"] if is_cron else None
        parts = (outline.timetable, outline.time_timetable)
        self.third_party = not all(type(part).__module__.startswith(_TRUSTED_MODULES) for part in parts)

    def count_min_runs(self) -> int:
        begins = self.first.run_after if self.first else self.restriction.earliest
        span = (max(self.low, begins.timestamp() if begins else 0), self.stop)
        if not self.third_party:
            with suppress(ValueError):  # a cron expression that only Airflow accepts
                return count_min_runs(
                    self.outline.time_timetable.serialize(), self.outline.zone, span, MAX_RUNS_PER_DAG
                )
        return 0

    def __call__(self, set_timeout: Callable[[float], Any] = lambda seconds: None) -> DagForecast:
        """Collect the runs. Before each timetable call, ``set_timeout`` gets the seconds that it may take."""
        try:
            return self._collect_runs(set_timeout)
        except Exception as error:
            return DagForecast(self.starts, problem=f"Its timetable failed: {type(error).__name__}: {error}")

    def _collect_runs(self, set_timeout: Callable[[float], Any]) -> DagForecast:
        deadline = time.monotonic() + TIMETABLE_TIMEOUT_SECONDS
        set_timeout(TIMETABLE_TIMEOUT_SECONDS)
        info, last_run = self.first, self.last_run
        get_next, restriction = self.timetable.next_dagrun_info_v2, self.restriction
        if info is None:
            last = last_run and self.timetable.run_info_from_dag_run(dag_run=last_run)
            info = get_next(last_dagrun_info=last, restriction=restriction)
        # A scheduler that keeps up misses no run, so catchup makes no difference for future runs. Without
        # it, timetables would use the current time, not the time at which the scheduler will call them.
        with_catchup = restriction._replace(catchup=True)
        latest = restriction.latest
        if info is None or _is_past_end_date(info, latest):
            return DagForecast([], "No next run", exhausted=True, has_run=last_run is not None)
        cron = CronDays(self.cron, self.outline.zone, self.stop) if self.cron else None
        previous: tuple[float, Any] = (-float("inf"), None)
        while (
            info and (due := info.run_after.timestamp()) < self.high and not _is_past_end_date(info, latest)
        ):
            if due < previous[0] or info == previous[1]:
                return DagForecast(self.starts, problem=f"Its timetable does not get past {info.run_after}.")
            self.steps += 1
            if len(self.starts) == MAX_RUNS_PER_DAG or self.steps > 2 * MAX_RUNS_PER_DAG:
                problem = f"It has over {MAX_RUNS_PER_DAG:,} runs, so its forecast stops at {info.run_after}."
                return DagForecast(self.starts, problem=problem)
            gap, previous = due - previous[0], (due, info)
            if due >= self.low:
                self.starts.append(due)
                if cron and (rest := list(islice(cron.after(due), MAX_RUNS_PER_DAG - len(self.starts)))):
                    self.starts += rest
                    info = _shift_run(info, timedelta(seconds=self.starts[-1] - due))
                if cron and (cron.first_left_out or 0) >= self.high:
                    break
            elif self.steps == _STEPS_BEFORE_SKIP and gap:
                info = _shift_run(info, timedelta(seconds=max((self.low - due) // gap - 1, 0) * gap))
            if (remaining := deadline + self.steps * _SECONDS_PER_RUN - time.monotonic()) <= 0:
                return _TIMED_OUT
            set_timeout(remaining)
            info = get_next(
                last_dagrun_info=info, restriction=with_catchup if due > self.now else restriction
            )
        return DagForecast(self.starts)


def _is_past_end_date(info: DagRunInfo, latest: Any) -> bool:
    """Check ``end_date``, which some timetables ignore. Airflow runs no task with a later logical date."""
    return latest is not None and (info.logical_date or info.run_after) > latest


def _shift_run(info: DagRunInfo, by: timedelta) -> DagRunInfo:
    """Shift a run forward, to skip a long backlog. A whole number of steps keeps an interval's phase."""
    interval = info.data_interval
    return info._replace(
        run_after=info.run_after.in_timezone("UTC") + by,
        data_interval=interval and DataInterval(interval.start, interval.end.in_timezone("UTC") + by),
    )

"""A DAG's future runs, got as the scheduler gets them: by asking its timetable for one after another."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow.models.dagrun import DagRun
from airflow.timetables.base import DagRunInfo, DataInterval
from airflow.timetables.simple import AssetTriggeredTimetable, ContinuousTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from sqlalchemy import func, select

from airflow_delayjobs.overview.jobs import DAY, Span, day_span
from airflow_delayjobs.overview.stored_dags import Outline, StoredDag, among
from airflow_delayjobs.overview.time_limit import in_turn

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

MAX_RUNS_PER_DAG = 50_000
"""More than a month of a run a minute."""
PATIENCE_SECONDS = 5.0
_SECONDS_PER_RUN = 0.002
_STEPS_BEFORE_A_JUMP = 1000
_STALLED_FOR = 600
_BATCH = 100
"""DAGs walked before the caller gets a chance to refuse the range."""

_stalled: dict[tuple[Any, ...], float] = {}
"""When each walk that hung may be tried again, so that it does not hold up every refresh of the page."""


class Future(NamedTuple):
    """``exhausted``: the schedule has no run left at all. ``has_run`` is only looked up in that case."""

    starts: list[float]
    note: str | None = None
    problem: str | None = None
    exhausted: bool = False
    has_run: bool = False


_HUNG = Future([], problem="Its timetable takes too long to name the next run.")


def futures(
    session: Session, dags: Iterable[StoredDag], low: float, high: float, now: float
) -> Iterator[tuple[StoredDag, Future]]:
    """Each DAG's runs from ``low`` up to ``high``. DAGs that are scheduled alike share one walk."""
    stored = [(dag, _stored_next(dag)) for dag in dags]
    unknown = [dag.model.dag_id for dag, first in stored if not first and not _without_clock(dag)]
    last_runs = _last_automated_runs(session, unknown)
    walks: dict[tuple[Any, ...], _Walk] = {}
    for offset in range(0, len(stored), _BATCH):
        batch, known = [], len(walks)
        for dag, first in stored[offset : offset + _BATCH]:
            outline, last_run = dag.outline, last_runs.get(dag.model.dag_id)
            if not (source := _without_walk(dag)):
                key = (outline.timetable_json, outline.restriction, first, last_run and last_run.id)
                walk = walks.setdefault(key, _Walk(outline, first, last_run, (low, high), now))
            batch.append((dag, source or walk))
        new = list(walks.values())[known:]
        for walk, outcome in zip(new, in_turn(new), strict=True):
            walk.conclude(outcome)
        for dag, found in batch:
            yield dag, found.future if isinstance(found, _Walk) else found


def _without_walk(dag: StoredDag) -> Future | None:
    if dag.outline.problem:
        return Future([], problem=dag.outline.problem)
    if dag.model.has_import_errors:
        return Future([], problem="Its file has an import error, so the scheduler creates no runs.")
    return Future([], note) if (note := _without_clock(dag)) else None


def _without_clock(dag: StoredDag) -> str | None:
    clock, allowed = dag.outline.clock, dag.model.allowed_run_types
    if isinstance(clock, ContinuousTimetable):
        return "No clock: runs continuously"
    if isinstance(clock, AssetTriggeredTimetable):
        return "No clock: runs when its assets are updated"
    if not getattr(clock, "can_be_scheduled", False) or (allowed and "scheduled" not in allowed):
        return "No clock: runs only when triggered"
    return "Its schedule is switched off" if getattr(clock, "active", True) is False else None


def _stored_next(dag: StoredDag) -> DagRunInfo | None:
    """The run that the scheduler has already decided on."""
    try:
        return dag.outline.timetable.next_run_info_from_dag_model(dag_model=dag.model)
    except Exception:
        return None  # The walk then asks the timetable itself, and reports what goes wrong.


def _last_automated_runs(session: Session, dag_ids: list[str]) -> dict[str, DagRun]:
    automated = DagRun.run_type.in_(("scheduled", "backfill"))
    last = (
        select(DagRun.dag_id, func.max(DagRun.run_after).label("due"))
        .where(automated, among(DagRun.dag_id, dag_ids))
        .group_by(DagRun.dag_id)
        .subquery()
    )
    query = select(DagRun).join(last, (DagRun.dag_id == last.c.dag_id) & (DagRun.run_after == last.c.due))
    return {run.dag_id: run for run in session.scalars(query.where(automated))}


class _Walk:
    future: Future

    def __init__(
        self, outline: Outline, first: DagRunInfo | None, last_run: DagRun | None, span: Span, now: float
    ) -> None:
        self.timetable, self.restriction = outline.timetable, outline.restriction
        self.first, self.last_run, self.now = first, last_run, now
        self.low, self.high = span
        self.starts: list[float] = []
        self.steps = 0
        latest = self.restriction.latest
        stop = min(self.high, latest.timestamp()) if latest else self.high
        is_cron = type(outline.clock) is CronTriggerTimetable
        self.cron_days = _CronDays(outline.zone, stop) if is_cron else None
        self.stall_key = (outline.timetable_json, self.restriction, self.high // DAY)

    def seconds_allowed(self) -> float:
        return PATIENCE_SECONDS + self.steps * _SECONDS_PER_RUN

    def conclude(self, outcome: Future | BaseException) -> None:
        if isinstance(outcome, TimeoutError):
            _stalled[self.stall_key] = time.monotonic() + _STALLED_FOR
            outcome = _HUNG
        elif isinstance(outcome, BaseException):
            outcome = Future(
                self.starts, problem=f"Its timetable failed: {type(outcome).__name__}: {outcome}"
            )
        self.future = outcome

    def __call__(self) -> Future:
        if _stalled.get(self.stall_key, 0) > time.monotonic():
            return _HUNG
        info, last_run = self.first, self.last_run
        ask, restriction = self.timetable.next_dagrun_info_v2, self.restriction
        if info is None:
            last = last_run and self.timetable.run_info_from_dag_run(dag_run=last_run)
            info = ask(last_dagrun_info=last, restriction=restriction)
        # A scheduler that keeps up misses nothing, so from now on catch-up makes no difference. Without
        # it, timetables would answer by today's clock and not by the one that the scheduler will have.
        on_time = restriction._replace(catchup=True)
        latest = restriction.latest
        if info is None or _is_after(info, latest):
            return Future([], "No next run", exhausted=True, has_run=last_run is not None)
        previous: tuple[float, Any] = (-float("inf"), None)
        while info and (due := info.run_after.timestamp()) < self.high and not _is_after(info, latest):
            if due < previous[0] or info == previous[1]:
                return Future(self.starts, problem=f"Its timetable does not get past {info.run_after}.")
            self.steps += 1
            if len(self.starts) == MAX_RUNS_PER_DAG or self.steps > 2 * MAX_RUNS_PER_DAG:
                problem = f"It has over {MAX_RUNS_PER_DAG:,} runs, so its forecast stops at {info.run_after}."
                return Future(self.starts, problem=problem)
            gap, previous = due - previous[0], (due, info)
            if due >= self.low:
                self.starts.append(due)
                if self.cron_days and (rest := self.cron_days.rest_of_day(self.starts)):
                    self.starts += rest[: MAX_RUNS_PER_DAG - len(self.starts)]
                    info = _moved(info, timedelta(seconds=self.starts[-1] - due))
            elif self.steps == _STEPS_BEFORE_A_JUMP and gap:
                info = _moved(info, timedelta(seconds=max((self.low - due) // gap - 1, 0) * gap))
            info = ask(last_dagrun_info=info, restriction=on_time if due > self.now else restriction)
        return Future(self.starts)


class _CronDays:
    """Airflow's cron is slow to ask, and has the same times on each day that it runs: ask for one day."""

    def __init__(self, zone: tzinfo, stop: float) -> None:
        self.zone, self.stop = zone, stop
        self.midnight = self.next_midnight = 0.0
        self.first, self.plain = 0, False
        self.times: list[float] = []

    def rest_of_day(self, starts: list[float]) -> list[float]:
        """The later runs of the day that the last of ``starts`` begins, if they are known without asking."""
        if (due := starts[-1]) < self.next_midnight:
            return []
        # The first day may have begun before the range, and a day of a clock change is like no other.
        if not self.times and self.first and self.plain:
            self.times = [start - self.midnight for start in starts[self.first : -1]]
        day, self.first = datetime.fromtimestamp(due, self.zone).date(), len(starts) - 1
        self.midnight, self.next_midnight = day_span(day, self.zone)
        # A time that a clock change skips at the end of a day spills into the next.
        self.plain = self.next_midnight - day_span(day - timedelta(days=1), self.zone)[0] == 2 * DAY
        if self.plain and self.next_midnight <= self.stop and self.times[:1] == [due - self.midnight]:
            return [self.midnight + offset for offset in self.times[1:]]
        return []


def _is_after(info: DagRunInfo, latest: Any) -> bool:
    """For timetables that ignore ``end_date``: Airflow runs no task whose logical date is past it."""
    return latest is not None and (info.logical_date or info.run_after) > latest


def _moved(info: DagRunInfo, by: timedelta) -> DagRunInfo:
    """A stand-in for a much later run, to cross a long backlog. Whole steps keep an interval's phase."""
    interval = info.data_interval
    return info._replace(
        run_after=info.run_after.in_timezone("UTC") + by,
        data_interval=interval and DataInterval(interval.start, interval.end.in_timezone("UTC") + by),
    )

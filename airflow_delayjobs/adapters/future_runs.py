"""A DAG's future runs, got as the scheduler gets them: by asking its timetable for one after another."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow.models.dagrun import DagRun
from airflow.timetables.base import DagRunInfo, DataInterval
from airflow.timetables.simple import AssetTriggeredTimetable, ContinuousTimetable
from sqlalchemy import func, select

from airflow_delayjobs.adapters.stored_dags import Outline, StoredDag, among
from airflow_delayjobs.adapters.time_limit import within

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

MAX_RUNS_PER_DAG = 50_000
"""More than a month of a run a minute."""
PATIENCE_SECONDS = 5.0
_SECONDS_PER_RUN = 0.002
_STEPS_BEFORE_A_JUMP = 1000
_STALLED_FOR = 600

_stalled: dict[tuple[Any, ...], float] = {}
"""When each walk that hung may be tried again, so that it does not hold up every refresh of the page."""


class Future(NamedTuple):
    """``exhausted``: the schedule has no run left at all. ``has_run`` is only looked up in that case."""

    starts: list[float]
    note: str | None = None
    problem: str | None = None
    exhausted: bool = False
    has_run: bool = False


def futures(
    session: Session, dags: Iterable[StoredDag], low: float, high: float, now: float
) -> Iterator[tuple[StoredDag, Future]]:
    """Each DAG's runs from ``low`` up to ``high``. DAGs that are scheduled alike share one walk."""
    stored = [(dag, _stored_next(dag)) for dag in dags]
    unknown = [dag.model.dag_id for dag, first in stored if not first and not _without_clock(dag)]
    last_runs = _last_automated_runs(session, unknown)
    walked: dict[tuple[Any, ...], Future] = {}
    for dag, first in stored:
        outline = dag.outline
        if outline.problem:
            yield dag, Future([], problem=outline.problem)
        elif dag.model.has_import_errors:
            yield dag, Future([], problem="Its file has an import error, so the scheduler creates no runs.")
        elif note := _without_clock(dag):
            yield dag, Future([], note)
        else:
            last_run = last_runs.get(dag.model.dag_id)
            key = (outline.timetable_json, outline.restriction, first, last_run and last_run.id)
            if key not in walked:
                walked[key] = _Walk(outline, low, high, now).run(first, last_run, key)
            yield dag, walked[key]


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
    def __init__(self, outline: Outline, low: float, high: float, now: float) -> None:
        self.timetable, self.restriction = outline.timetable, outline.restriction
        self.low, self.high, self.now = low, high, now
        self.starts: list[float] = []
        self.steps = 0

    def run(self, first: DagRunInfo | None, last_run: DagRun | None, key: tuple[Any, ...]) -> Future:
        hung = "Its timetable takes too long to name the next run."
        stall = (*key, self.low if self.low > self.now else None, round((self.high - self.low) / 86_400))
        if _stalled.get(stall, 0) > time.monotonic():
            return Future([], problem=hung)
        try:
            return within(
                lambda: PATIENCE_SECONDS + self.steps * _SECONDS_PER_RUN, lambda: self._walk(first, last_run)
            )
        except TimeoutError:
            _stalled[stall] = time.monotonic() + _STALLED_FOR
            return Future([], problem=hung)
        except Exception as error:
            return Future(self.starts, problem=f"Its timetable failed: {type(error).__name__}: {error}")

    def _walk(self, info: DagRunInfo | None, last_run: DagRun | None) -> Future:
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
            elif self.steps == _STEPS_BEFORE_A_JUMP and gap:
                info = _moved(info, timedelta(seconds=max((self.low - due) // gap - 1, 0) * gap))
            info = ask(last_dagrun_info=info, restriction=on_time if due > self.now else restriction)
        return Future(self.starts)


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

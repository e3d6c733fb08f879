"""Query the working and waiting periods of past runs, for the forecast. Times are Unix timestamps."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from airflow.models.dagrun import DagRun
from sqlalchemy import and_, case, exists, func, null, or_, select, tuple_
from sqlalchemy.orm import Session, aliased

from airflow_delayjobs.admin.db.connection import in_values
from airflow_delayjobs.admin.db.dags import MAIL_ROLES, StoredDag
from airflow_delayjobs.admin.db.runs import (
    IS_MID_WAIT,
    MAY_BE_LATE,
    RUN,
    TASK,
    XCOM,
    Dags,
    find_arrivals_before_clear,
    get_wait_end,
    parse_record,
)
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY
from airflow_delayjobs.readiness.wait_state import STATUS_KEY, Wait

SAMPLE_SIZE = 30
"""How many of the latest successful runs an estimate is based on."""

Span = tuple[float, float]

MAX_PAST_RUNS = 500_000


@dataclass(slots=True)
class PastRun:
    """An existing DAG run. If it has not started, ``start`` is its due time.

    :param end: When its work ended, which may be before its notices were sent.
    :param waits: When it waited for data, sorted and without overlaps.
    :param earlier_waits: The waits before ``start``, which exist if a clear has reset the start time.
    :param variant: Its value of the parameter that runs are grouped by.
    """

    run_id: str
    state: str
    start: float
    end: float | None
    waits: Sequence[Span] = ()
    variant: str | None = None
    expected_end: float | None = None
    earlier_waits: Sequence[Span] = ()

    @property
    def waited(self) -> float:
        return sum(end - start for start, end in self.waits)


def merge_spans(spans: Iterable[Span], low: float, high: float) -> list[Span]:
    """Merge overlapping spans and clip them to ``low`` and ``high``, so that parallel waits count once."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        start, end = max(start, low), min(end, high)
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        elif start < end:
            merged.append((start, end))
    return merged


def find_recent_successes(
    session: Session, dags: Dags, by_param: str | None, now: float, with_waits: bool
) -> dict[str, list[PastRun]]:
    """Return each DAG's latest successful runs for each value of ``by_param``, newest first."""
    groups = [RUN.dag_id, RUN.conf[by_param].as_string()] if by_param else [RUN.dag_id]
    rank = func.row_number().over(partition_by=groups, order_by=(RUN.run_after.desc(), RUN.id.desc()))
    ranked = (
        _select_runs(dags, by_param)
        .add_columns(rank.label("position"))
        .where(RUN.state == "success", RUN.end_date >= RUN.start_date)
        .subquery()
    )
    latest = select(ranked).where(ranked.c.position <= SAMPLE_SIZE)
    return _load_runs(session, latest.subquery(), dags, by_param, now, with_waits)


def find_runs_between(
    session: Session, dags: Dags, by_param: str | None, now: float, with_waits: bool, span: Span
) -> dict[str, list[PastRun]]:
    """Return each DAG's runs that overlap a time span, newest first."""
    low, high = (datetime.fromtimestamp(timestamp, UTC) for timestamp in span)
    start = func.coalesce(RUN.start_date, RUN.run_after)
    unfinished = RUN.state.in_(("queued", "running"))
    was_cleared_since = and_(RUN.clear_number > 0, RUN.run_after >= low, RUN.run_after < high)
    overlapping = _select_runs(dags, by_param).where(
        or_(start < high, was_cleared_since), or_(unfinished, func.coalesce(RUN.end_date, start) >= low)
    )
    if (session.scalar(select(func.count()).select_from(overlapping.subquery())) or 0) > MAX_PAST_RUNS:
        raise RequestError(f"That range has over {MAX_PAST_RUNS:,} past runs. Ask for fewer days or DAGs.")
    return _load_runs(session, overlapping.subquery(), dags, by_param, now, with_waits)


def _select_runs(dags: Dags, by_param: str | None) -> Any:
    start = func.coalesce(RUN.start_date, RUN.run_after).label("start")
    columns = (RUN.id, RUN.dag_id, RUN.run_id, RUN.state, RUN.end_date)
    conf = RUN.conf if by_param else null()
    return select(*columns, start, conf.label("conf")).where(in_values(RUN.dag_id, dags))


def _load_runs(
    session: Session, runs: Any, dags: Dags, by_param: str | None, now: float, with_waits: bool
) -> dict[str, list[PastRun]]:
    query = select(
        *(runs.c[name] for name in ("id", "dag_id", "run_id", "state", "start", "end_date", "conf"))
    )
    if with_waits:
        late = and_(XCOM.dag_run_id == runs.c.id, XCOM.key == STATUS_KEY, MAY_BE_LATE)
        work_end = case((XCOM.key.is_not(None), _select_work_end(runs, dags)))
        query = query.add_columns(
            XCOM.value, XCOM.task_id, XCOM.map_index, IS_MID_WAIT, TASK.end_date, work_end
        )
        query = query.select_from(runs).outerjoin(XCOM, late).outerjoin(XCOM.task)
    by_dag: dict[str, dict[int, PastRun]] = defaultdict(dict)
    late_waits: dict[tuple[str, str, str, int], tuple[PastRun, Wait, float]] = {}
    for key, dag_id, run_id, state, start, end, conf, *status in session.execute(query):
        if key not in by_dag[dag_id]:
            ended = None if state in ("queued", "running") else (end or start).timestamp()
            by_dag[dag_id][key] = PastRun(run_id, state, start.timestamp(), ended)
            by_dag[dag_id][key].variant = get_variant(dags[dag_id], by_param, conf) if by_param else None
        run = by_dag[dag_id][key]
        wait = parse_record(Wait, status[0]) if status and status[0] else None
        if wait and wait.late_since:
            _, task_id, map_index, mid_wait, task_end, work_ended = status
            if run.end is not None and work_ended and run.start <= work_ended.timestamp() < run.end:
                run.end = work_ended.timestamp()
            is_live = bool(mid_wait) and wait.phase == "waiting" and state == "running"
            until = now if is_live else get_wait_end(wait, task_end).timestamp()
            late_waits[dag_id, run_id, task_id, map_index] = run, wait, until

    arrivals = find_arrivals_before_clear(
        session, {task_key: wait for task_key, (_, wait, _) in late_waits.items()}
    )
    for task_key, (run, wait, until) in late_waits.items():
        since = (wait.late_since or wait.started_at).timestamp()
        period = (since, arrivals[task_key].timestamp() if task_key in arrivals else until)
        run.waits = merge_spans([*run.waits, period], run.start, run.end or now)
        run.earlier_waits = merge_spans([*run.earlier_waits, period], 0, run.start)
    return {name: sorted(by_id.values(), key=lambda run: -run.start) for name, by_id in by_dag.items()}


def _select_work_end(runs: Any, dags: Dags) -> Any:
    """Build a subquery for the end of a run's last task, excluding delay and completion tasks.

    Such a task that has since been renamed is recognized by its notices XCom.
    """
    mail_tasks = [
        f"{dag_id} {task.task_id}"
        for dag_id, dag in dags.items()
        for task in dag.summary.tasks.values()
        if task.role in MAIL_ROLES
    ]
    task, xcom = aliased(TASK), aliased(XCOM)
    mailed = exists().where(
        xcom.dag_run_id == runs.c.id, xcom.task_id == task.task_id, xcom.key == NOTICES_KEY
    )
    return (
        select(func.max(task.end_date))
        .where(task.dag_id == runs.c.dag_id, task.run_id == runs.c.run_id)
        .where(~in_values(task.dag_id + " " + task.task_id, mail_tasks), ~mailed.correlate(runs, task))
        .correlate(runs)
        .scalar_subquery()
    )


def find_last_automated_runs(session: Session, dag_ids: list[str]) -> dict[str, DagRun]:
    automated = RUN.run_type.in_(("scheduled", "backfill"))
    last = select(RUN.dag_id, func.max(RUN.run_after)).where(automated, in_values(RUN.dag_id, dag_ids))
    is_last = tuple_(RUN.dag_id, RUN.run_after).in_(last.group_by(RUN.dag_id))
    return {run.dag_id: run for run in session.scalars(select(RUN).where(automated, is_last))}


def get_variant(dag: StoredDag, name: str, conf: Mapping[str, Any] | None = None) -> str | None:
    """Return a run's value of a parameter as text: from its ``conf``, or else the DAG's default."""
    value = (conf or {}).get(name, dag.summary.params.get(name))
    return value if value is None or isinstance(value, str) else json.dumps(value, sort_keys=True)

"""Runs, sensors' statuses and mail tasks' notices, from the metadata database: one query for each ask."""

from __future__ import annotations

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.xcom import XComModel
from sqlalchemy import and_, case, exists, func, null, or_, select

from airflow_delayjobs.common.runs import PAST_AFTER, due_time
from airflow_delayjobs.notices.records import NOTICES_KEY, Notices
from airflow_delayjobs.overview.jobs import SAMPLE_SIZE, PastRun, RefusedError, Span, merge
from airflow_delayjobs.overview.source_history import SeenWait, SourceKey
from airflow_delayjobs.overview.stored_dags import MAIL_TASKS, StoredDag, among
from airflow_delayjobs.waiting.wait import STATUS_KEY, Wait

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

MAX_PAST_RUNS = 500_000
log = logging.getLogger(__name__)

Dags = Mapping[str, StoredDag]
RUN: Any = DagRun.__table__
TASK: Any = TaskInstance.__table__
XCOM: Any = XComModel.__table__

_ITS_TASK = and_(*(TASK.c[name] == XCOM.c[name] for name in ("dag_id", "run_id", "task_id", "map_index")))
_MAY_BE_LATE = or_(
    XCOM.c.value["late_since"].as_string().is_not(None),
    XCOM.c.value["phase"].as_string().is_(None),  # JSON text, which SQL cannot look into
)
# A cleared task keeps its old status until it runs. One that is on its way back to a worker in mid-wait
# is told from it by its deferral or its reschedules.
_MID_WAIT = case(
    (TASK.c.state.in_(("running", "deferred", "up_for_reschedule", "up_for_retry")), 1),
    (or_(TASK.c.state.is_(None), TASK.c.state.not_in(("scheduled", "queued"))), 0),
    (TASK.c.next_method.is_not(None), 1),
    (exists().where(TaskReschedule.ti_id == TASK.c.id).correlate(TASK), 1),
    else_=0,
)


def recent_successes(
    session: Session, dags: Dags, by_param: str | None, now: float, with_waits: bool
) -> dict[str, list[PastRun]]:
    """Each DAG's latest successful runs for each value of ``by_param``, newest first."""
    groups = [RUN.c.dag_id, RUN.c.conf[by_param].as_string()] if by_param else [RUN.c.dag_id]
    place = func.row_number().over(partition_by=groups, order_by=(RUN.c.run_after.desc(), RUN.c.id.desc()))
    ranked = (
        _runs(dags, by_param)
        .add_columns(place.label("place"))
        .where(RUN.c.state == "success", RUN.c.end_date >= RUN.c.start_date)
        .subquery()
    )
    latest = select(ranked).where(ranked.c.place <= SAMPLE_SIZE)
    return _read(session, latest.subquery(), dags, by_param, now, with_waits)


def runs_between(
    session: Session, dags: Dags, by_param: str | None, now: float, with_waits: bool, span: Span
) -> dict[str, list[PastRun]]:
    """The runs that touch a span of time, newest first."""
    low, high = (datetime.fromtimestamp(moment, UTC) for moment in span)
    start = func.coalesce(RUN.c.start_date, RUN.c.run_after)
    unfinished = RUN.c.state.in_(("queued", "running"))
    touching = _runs(dags, by_param).where(
        start < high, or_(unfinished, func.coalesce(RUN.c.end_date, start) >= low)
    )
    if (session.scalar(select(func.count()).select_from(touching.subquery())) or 0) > MAX_PAST_RUNS:
        raise RefusedError(f"That range has over {MAX_PAST_RUNS:,} past runs. Ask for fewer days or DAGs.")
    return _read(session, touching.subquery(), dags, by_param, now, with_waits)


def _runs(dags: Dags, by_param: str | None) -> Any:
    start = func.coalesce(RUN.c.start_date, RUN.c.run_after).label("start")
    columns = (RUN.c[name] for name in ("id", "dag_id", "run_id", "state", "end_date"))
    conf = RUN.c.conf if by_param else null()
    return select(*columns, start, conf.label("conf")).where(among(RUN.c.dag_id, dags))


def _read(
    session: Session, runs: Any, dags: Dags, by_param: str | None, now: float, with_waits: bool
) -> dict[str, list[PastRun]]:
    query = select(
        *(runs.c[name] for name in ("id", "dag_id", "run_id", "state", "start", "end_date", "conf"))
    )
    if with_waits:
        late = and_(XCOM.c.dag_run_id == runs.c.id, XCOM.c.key == STATUS_KEY, _MAY_BE_LATE)
        work_end = case((XCOM.c.key.is_not(None), _work_end(runs)))
        query = query.add_columns(XCOM.c.value, _MID_WAIT, TASK.c.end_date, work_end).select_from(
            runs.outerjoin(XCOM, late).outerjoin(TASK, _ITS_TASK)
        )
    found: dict[str, dict[int, PastRun]] = defaultdict(dict)
    for key, dag_id, run_id, state, start, end, conf, *status in session.connection().execute(query):
        if (run := found[dag_id].get(key)) is None:
            ended = None if state in ("queued", "running") else (end or start).timestamp()
            run = found[dag_id][key] = PastRun(run_id, state, start.timestamp(), ended)
            if by_param:
                run.variant = variant(dags[dag_id], by_param, conf)
        if status and status[0] and (wait := _parsed(Wait, status[0])) and wait.late_since:
            _, mid_wait, task_end, work_ended = status
            if run.end is not None and work_ended and run.start <= work_ended.timestamp() < run.end:
                run.end = work_ended.timestamp()
            live = bool(mid_wait) and wait.phase == "waiting" and state == "running"
            spell = (wait.late_since.timestamp(), now if live else _stopped(wait, task_end).timestamp())
            run.waits = merge([*run.waits, spell], run.start, run.end or now)
    return {name: sorted(each.values(), key=lambda run: -run.start) for name, each in found.items()}


def _work_end(runs: Any) -> Any:
    """When the last task ended, other than the mail tasks. Subclasses are known by their notices."""
    task, xcom = TASK.alias(), XCOM.alias()
    mailed = exists().where(
        xcom.c.dag_run_id == runs.c.id, xcom.c.task_id == task.c.task_id, xcom.c.key == NOTICES_KEY
    )
    return (
        select(func.max(task.c.end_date))
        .where(task.c.dag_id == runs.c.dag_id, task.c.run_id == runs.c.run_id)
        .where(func.coalesce(task.c.operator, "").not_in(MAIL_TASKS), ~mailed.correlate(runs, task))
        .correlate(runs)
        .scalar_subquery()
    )


def variant(dag: StoredDag, name: str, conf: Mapping[str, Any] | None = None) -> str | None:
    """A run's value of a parameter, as text: what it was triggered with, else the DAG's default."""
    value = (conf or {}).get(name, dag.outline.params.get(name))
    return value if value is None or isinstance(value, str) else json.dumps(value, sort_keys=True)


def waiting_now(session: Session, dags: Dags, now: datetime) -> list[SeenWait]:
    query = _statuses(dags).where(RUN.c.state == "running", _MAY_BE_LATE, _MID_WAIT == 1)
    return [seen for seen, _ in _seen_waits(session, query, dags, now) if seen.live]


def waits_since(
    session: Session, dags: Dags, since: datetime, now: datetime, *, late_only: bool = False
) -> list[SeenWait]:
    """Waits since then, without those of past runs, which say nothing about when a load lands."""
    query = _statuses(dags).where(RUN.c.run_after >= since, RUN.c.run_type != "backfill")
    return [
        seen
        for seen, due in _seen_waits(session, query.where(_MAY_BE_LATE) if late_only else query, dags, now)
        if (seen.wait.late_since or seen.wait.started_at) - due <= PAST_AFTER
    ]


def _statuses(dags: Dags) -> Any:
    return (
        select(
            *(TASK.c[name] for name in ("dag_id", "run_id", "task_id", "map_index", "task_display_name")),
            *(RUN.c[name] for name in ("state", "run_type", "run_after", "logical_date")),
            *(XCOM.c.value, TASK.c.end_date, _MID_WAIT),
        )
        .select_from(RUN.join(XCOM, XCOM.c.dag_run_id == RUN.c.id).join(TASK, _ITS_TASK))
        .where(XCOM.c.key == STATUS_KEY, among(RUN.c.dag_id, dags))
    )


def _seen_waits(
    session: Session, query: Any, dags: Dags, now: datetime
) -> Iterator[tuple[SeenWait, datetime]]:
    for row in session.connection().execute(query):
        dag_id, run_id, task_id, map_index, name, state, *timing, value, task_end, mid_wait = row
        if not (wait := _parsed(Wait, value)):
            continue
        outline, due = dags[dag_id].outline, due_time(*timing)
        task = outline.tasks.get(task_id)
        unnamed = wait.source in (name or task_id, task and task.name)
        source = SourceKey(wait.source, task.conn_id if task else "", dag_id if unnamed else "")
        live = bool(mid_wait) and wait.phase == "waiting" and state == "running"
        until = now if live else _stopped(wait, task_end)
        day = due.astimezone(outline.zone).date()
        yield SeenWait(source, dag_id, run_id, task_id, map_index, day, outline.zone, wait, live, until), due


def _stopped(wait: Wait, task_end: datetime | None) -> datetime:
    """When a wait ended. The status of a sensor that was marked, or that broke, does not say."""
    checked = wait.checked_at or wait.started_at
    return max(checked, task_end) if wait.phase == "waiting" and task_end else checked


def notices_now(session: Session, dags: Dags) -> dict[tuple[str, str], list[Notices]]:
    """What the delay tasks of running runs have done, by DAG id and run id."""
    query = (
        select(XCOM.c.dag_id, XCOM.c.run_id, XCOM.c.task_id, XCOM.c.value)
        .join(RUN, XCOM.c.dag_run_id == RUN.c.id)
        .where(XCOM.c.key == NOTICES_KEY, RUN.c.state == "running", among(RUN.c.dag_id, dags))
    )
    found = defaultdict(list)
    for dag_id, run_id, task_id, value in session.execute(query):
        task = dags[dag_id].outline.tasks.get(task_id)
        if not (task and task.is_teardown) and (notices := _parsed(Notices, value)):
            found[dag_id, run_id].append(notices)
    return found


def _parsed(record: Any, stored: Any) -> Any:
    """One record that cannot be read must not take the page from everyone."""
    try:
        return record.from_stored(stored)
    except (KeyError, TypeError, ValueError) as error:
        log.warning("Ignoring an XCom that is not a %s: %s", record.__name__, error)
        return None

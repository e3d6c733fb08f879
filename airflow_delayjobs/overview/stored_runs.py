"""Runs, sensors' statuses and mail tasks' notices, from the metadata database: one query for each ask.

Queries name models, not tables, and run in the session. From Airflow 3.4 on, only that hides archived tries.
"""

from __future__ import annotations

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.xcom import XComModel
from sqlalchemy import and_, case, exists, func, null, or_, select, tuple_
from sqlalchemy.orm import Session, aliased

from airflow_delayjobs.common.runs import PAST_AFTER, due_time
from airflow_delayjobs.desk.facts import RunId
from airflow_delayjobs.notices.records import NOTICES_KEY, Notices
from airflow_delayjobs.overview.jobs import SAMPLE_SIZE, PastRun, RefusedError, Span, merge
from airflow_delayjobs.overview.source_history import SensorWait, SourceKey
from airflow_delayjobs.overview.stored_dags import MAIL_ROLES, StoredDag, among
from airflow_delayjobs.waiting.wait import STATUS_KEY, Wait

MAX_PAST_RUNS = 500_000
log = logging.getLogger(__name__)
_MARKED_BY_HAND = ("patch_task_instance", "patch_task_instance_by_map_index", "delayjobs_release")
_LONGEST_WAIT = timedelta(days=3)

Dags = Mapping[str, StoredDag]
RUN: Any = DagRun
TASK: Any = TaskInstance
XCOM: Any = XComModel
EARLIER_TRY: Any = TaskInstance
if not hasattr(TaskInstance, "working_set"):  # before Airflow 3.4, they have a table of their own
    EARLIER_TRY = import_module("airflow.models.taskinstancehistory").TaskInstanceHistory

_MAY_BE_LATE = or_(
    XCOM.value["late_since"].as_string().is_not(None),
    XCOM.value["phase"].as_string().is_(None),  # JSON text, which SQL cannot look into
)
# A cleared task keeps its old status until it runs. One that is on its way back to a worker in mid-wait
# is told from it by its deferral or its reschedules.
_MID_WAIT = case(
    (TASK.state.in_(("running", "deferred", "up_for_reschedule", "up_for_retry")), 1),
    (or_(TASK.state.is_(None), TASK.state.not_in(("scheduled", "queued"))), 0),
    (TASK.next_method.is_not(None), 1),
    (exists().where(TaskReschedule.ti_id == TASK.id).correlate(TASK), 1),
    else_=0,
)


def recent_successes(
    session: Session, dags: Dags, by_param: str | None, now: float, with_waits: bool
) -> dict[str, list[PastRun]]:
    """Each DAG's latest successful runs for each value of ``by_param``, newest first."""
    groups = [RUN.dag_id, RUN.conf[by_param].as_string()] if by_param else [RUN.dag_id]
    place = func.row_number().over(partition_by=groups, order_by=(RUN.run_after.desc(), RUN.id.desc()))
    ranked = (
        _runs(dags, by_param)
        .add_columns(place.label("place"))
        .where(RUN.state == "success", RUN.end_date >= RUN.start_date)
        .subquery()
    )
    latest = select(ranked).where(ranked.c.place <= SAMPLE_SIZE)
    return _read(session, latest.subquery(), dags, by_param, now, with_waits)


def runs_between(
    session: Session, dags: Dags, by_param: str | None, now: float, with_waits: bool, span: Span
) -> dict[str, list[PastRun]]:
    """The runs that touch a span of time, newest first."""
    low, high = (datetime.fromtimestamp(moment, UTC) for moment in span)
    start = func.coalesce(RUN.start_date, RUN.run_after)
    unfinished = RUN.state.in_(("queued", "running"))
    touching = _runs(dags, by_param).where(
        start < high, or_(unfinished, func.coalesce(RUN.end_date, start) >= low)
    )
    if (session.scalar(select(func.count()).select_from(touching.subquery())) or 0) > MAX_PAST_RUNS:
        raise RefusedError(f"That range has over {MAX_PAST_RUNS:,} past runs. Ask for fewer days or DAGs.")
    return _read(session, touching.subquery(), dags, by_param, now, with_waits)


def _runs(dags: Dags, by_param: str | None) -> Any:
    start = func.coalesce(RUN.start_date, RUN.run_after).label("start")
    columns = (RUN.id, RUN.dag_id, RUN.run_id, RUN.state, RUN.end_date)
    conf = RUN.conf if by_param else null()
    return select(*columns, start, conf.label("conf")).where(among(RUN.dag_id, dags))


def _read(
    session: Session, runs: Any, dags: Dags, by_param: str | None, now: float, with_waits: bool
) -> dict[str, list[PastRun]]:
    query = select(
        *(runs.c[name] for name in ("id", "dag_id", "run_id", "state", "start", "end_date", "conf"))
    )
    if with_waits:
        late = and_(XCOM.dag_run_id == runs.c.id, XCOM.key == STATUS_KEY, _MAY_BE_LATE)
        work_end = case((XCOM.key.is_not(None), _work_end(runs, dags)))
        query = query.add_columns(XCOM.value, _MID_WAIT, TASK.end_date, work_end)
        query = query.select_from(runs).outerjoin(XCOM, late).outerjoin(XCOM.task)
    found: dict[str, dict[int, PastRun]] = defaultdict(dict)
    for key, dag_id, run_id, state, start, end, conf, *status in session.execute(query):
        if (run := found[dag_id].get(key)) is None:
            ended = None if state in ("queued", "running") else (end or start).timestamp()
            run = found[dag_id][key] = PastRun(run_id, state, start.timestamp(), ended)
            if by_param:
                run.variant = variant(dags[dag_id], by_param, conf)
        if status and status[0] and (wait := parsed(Wait, status[0])) and wait.late_since:
            _, mid_wait, task_end, work_ended = status
            if run.end is not None and work_ended and run.start <= work_ended.timestamp() < run.end:
                run.end = work_ended.timestamp()
            live = bool(mid_wait) and wait.phase == "waiting" and state == "running"
            period = (wait.late_since.timestamp(), now if live else _stopped(wait, task_end).timestamp())
            run.waits = merge([*run.waits, period], run.start, run.end or now)
    return {name: sorted(each.values(), key=lambda run: -run.start) for name, each in found.items()}


def _work_end(runs: Any, dags: Dags) -> Any:
    """When the last task ended, other than the mail tasks. A renamed one is known by its notices."""
    mail_tasks = [
        f"{dag_id} {task.task_id}"
        for dag_id, dag in dags.items()
        for task in dag.outline.tasks.values()
        if task.role in MAIL_ROLES
    ]
    task, xcom = aliased(TASK), aliased(XCOM)
    mailed = exists().where(
        xcom.dag_run_id == runs.c.id, xcom.task_id == task.task_id, xcom.key == NOTICES_KEY
    )
    return (
        select(func.max(task.end_date))
        .where(task.dag_id == runs.c.dag_id, task.run_id == runs.c.run_id)
        .where(~among(task.dag_id + " " + task.task_id, mail_tasks), ~mailed.correlate(runs, task))
        .correlate(runs)
        .scalar_subquery()
    )


def last_automated_runs(session: Session, dag_ids: list[str]) -> dict[str, DagRun]:
    automated = RUN.run_type.in_(("scheduled", "backfill"))
    last = select(RUN.dag_id, func.max(RUN.run_after)).where(automated, among(RUN.dag_id, dag_ids))
    is_last = tuple_(RUN.dag_id, RUN.run_after).in_(last.group_by(RUN.dag_id))
    return {run.dag_id: run for run in session.scalars(select(RUN).where(automated, is_last))}


def variant(dag: StoredDag, name: str, conf: Mapping[str, Any] | None = None) -> str | None:
    """A run's value of a parameter, as text: what it was triggered with, else the DAG's default."""
    value = (conf or {}).get(name, dag.outline.params.get(name))
    return value if value is None or isinstance(value, str) else json.dumps(value, sort_keys=True)


def waiting_now(session: Session, dags: Dags, now: datetime) -> list[SensorWait]:
    query = _statuses(dags).where(RUN.state == "running", _MAY_BE_LATE, _MID_WAIT == 1)
    return [seen for seen, _ in _sensor_waits(session, query, dags, now) if seen.live]


def waits_since(
    session: Session, dags: Dags, since: datetime, now: datetime, *, on_time_in: Collection[str] | None = None
) -> list[SensorWait]:
    """Waits since then, without those of past runs, which say nothing about when a load lands.

    :param on_time_in: Of other DAGs than these, only the late ones.
    """
    query = _statuses(dags).where(RUN.run_after >= since, RUN.run_type != "backfill")
    query = query.where(or_(_MAY_BE_LATE, among(RUN.dag_id, on_time_in)))
    return [seen for seen, due in _sensor_waits(session, query, dags, now) if seen.since - due <= PAST_AFTER]


def waits_of_today(session: Session, dags: Dags, now: datetime) -> list[SensorWait]:
    """All that go on, and at least those that are for today or have ended today."""
    recent = and_(RUN.run_after >= now - _LONGEST_WAIT, RUN.run_type != "backfill")
    query = _statuses(dags).where(or_(recent, RUN.state == "running"))
    found = _sensor_waits(session, query, dags, now)
    return [seen for seen, due in found if seen.live or seen.since - due <= PAST_AFTER]


def _statuses(dags: Dags) -> Any:
    return (
        select(
            *(TASK.dag_id, TASK.run_id, TASK.task_id, TASK.map_index, TASK.task_display_name),
            *(RUN.state, RUN.run_type, RUN.run_after, RUN.logical_date),
            *(XCOM.value, TASK.state.label("task_state"), TASK.end_date, _MID_WAIT),
        )
        .join_from(RUN, XCOM, XCOM.dag_run_id == RUN.id)
        .join(XCOM.task)
        .where(XCOM.key == STATUS_KEY, among(RUN.dag_id, dags))
    )


def _sensor_waits(
    session: Session, query: Any, dags: Dags, now: datetime
) -> Iterator[tuple[SensorWait, datetime]]:
    found = [(row, wait) for row in session.execute(query) if (wait := parsed(Wait, row.value))]
    named = {(row.dag_id, row.task_id, wait.source) for row, wait in found if wait.named}
    before_clears = _successes_before_clears(session, [(row, wait) for row, wait in found if _cleared(wait)])
    conn_ids = defaultdict(set)
    for dag_id, task_id, source in {(row.dag_id, row.task_id, wait.source) for row, wait in found}:
        if task := dags[dag_id].outline.tasks.get(task_id):
            conn_ids[source].add(task.conn_id)
    for row, wait in found:
        dag_id, run_id, task_id, map_index, name, run_state, *timing, _, state, task_end, mid_wait = row
        (model, outline), due = dags[dag_id], due_time(*timing)
        task = outline.tasks.get(task_id)
        unnamed = wait.named is False
        if wait.named is None and (dag_id, task_id, wait.source) not in named:  # an older release's record
            unnamed = wait.source in (name or task_id, task and task.name)
        # A sensor that has left its DAG stays with the others of its source.
        conn_id = task.conn_id if task else min(others) if len(others := conn_ids[wait.source]) == 1 else ""
        source = SourceKey(wait.source, conn_id, dag_id if unnamed else "")
        live = bool(mid_wait) and wait.phase == "waiting" and run_state == "running"
        live &= not (model.is_stale and now > wait.gives_up_at)  # nothing will end its task
        until = now if live else _stopped(wait, task_end)
        landed_at = wait.checked_at if wait.phase == "ready" else None
        landed_at = before_clears.get((dag_id, run_id, task_id, map_index), landed_at)
        day, zone = due.astimezone(outline.zone).date(), outline.zone
        place = (dag_id, run_id, task_id, map_index)
        yield SensorWait(source, *place, day, zone, wait, state, live, until, landed_at), due


def _cleared(wait: Wait) -> bool:
    """Whether it was late, was cleared, and then found its data at once."""
    return wait.phase == "ready" and wait.late_since is not None and not wait.late


def _successes_before_clears(session: Session, cleared: list[tuple[Any, Wait]]) -> dict[Any, datetime]:
    """A clear replaces the status, so only an earlier try's end says when the data came.

    A success that was by hand, or at the deadline, says nothing of the data.
    """
    if not cleared:
        return {}
    waits, one = {tuple(row[:4]): wait for row, wait in cleared}, EARLIER_TRY
    marked = exists().where(
        Log.dag_id == one.dag_id,
        Log.run_id == one.run_id,
        or_(Log.task_id == one.task_id, Log.task_id.is_(None)),
        Log.event.in_(_MARKED_BY_HAND),
    )
    query = (
        select(one.dag_id, one.run_id, one.task_id, one.map_index, one.end_date)
        .where(among(one.dag_id, {key[0] for key in waits}), among(one.run_id, {key[1] for key in waits}))
        .where(one.state == "success", one.end_date.is_not(None), ~marked)
        .order_by(one.end_date.desc())
    )
    found = {}
    for *place, end in session.execute(query.execution_options(include_all_attempts=True)):
        if (wait := waits.get(tuple(place))) and wait.late_since and wait.late_since < end < wait.started_at:
            longest = wait.gives_up_at - wait.started_at  # below zero if a time of day ended it
            ends = wait.late_since + longest if longest > timedelta(0) else wait.gives_up_at
            if wait.on_timeout != "succeed" or end < ends:
                found[tuple(place)] = end
    return found


def _stopped(wait: Wait, task_end: datetime | None) -> datetime:
    """When a wait ended. The status of a sensor that was marked, or that broke, does not say."""
    checked = wait.checked_at or wait.started_at
    return max(checked, task_end) if wait.phase == "waiting" and task_end else checked


def notices_in(session: Session, dags: Dags, runs: Collection[RunId]) -> dict[RunId, list[Notices]]:
    """What the runs' delay tasks have done."""
    query = (
        select(RUN.dag_id, RUN.run_id, XCOM.task_id, XCOM.value)
        .join_from(RUN, XCOM, XCOM.dag_run_id == RUN.id)
        .join(XCOM.task)
        .where(XCOM.key == NOTICES_KEY, _may_be_in(RUN, runs))
    )
    found = defaultdict(list)
    for dag_id, run_id, task_id, value in session.execute(query):
        task = dags[dag_id].outline.tasks.get(task_id)
        if not (task and task.role == "completion") and (notices := parsed(Notices, value)):
            found[RunId(dag_id, run_id)].append(notices)
    return found


def task_states(session: Session, runs: Collection[RunId]) -> dict[RunId, dict[str, set[str | None]]]:
    """By task id, the states of its copies."""
    found: dict[RunId, dict[str, set[str | None]]] = defaultdict(dict)
    query = select(TASK.dag_id, TASK.run_id, TASK.task_id, TASK.state).where(_may_be_in(TASK, runs))
    for dag_id, run_id, task_id, state in session.execute(query):
        found[RunId(dag_id, run_id)].setdefault(task_id, set()).add(state)
    return found


def tried_tasks(session: Session, runs: Collection[RunId]) -> dict[RunId, set[str]]:
    """The tasks that have ever been sent to a worker."""
    found = defaultdict(set)
    query = select(TASK.dag_id, TASK.run_id, TASK.task_id).where(_may_be_in(TASK, runs), TASK.try_number > 0)
    for dag_id, run_id, task_id in session.execute(query):
        found[RunId(dag_id, run_id)].add(task_id)
    return found


def _may_be_in(model: Any, runs: Collection[RunId]) -> Any:
    dag_ids, run_ids = {run.dag_id for run in runs}, {run.run_id for run in runs}
    return and_(among(model.dag_id, dag_ids), among(model.run_id, run_ids))


def parsed(record: Any, stored: Any) -> Any:
    """One record that cannot be read must not take the page from everyone."""
    try:
        return record.from_stored(stored)
    except (KeyError, TypeError, ValueError) as error:
        log.warning("Ignoring an XCom that is not a %s: %s", record.__name__, error)
        return None

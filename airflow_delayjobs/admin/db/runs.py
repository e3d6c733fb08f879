"""Queries for task states, sensor statuses and sent notices.

Queries use ORM models, not tables, and run in the session. From Airflow 3.4 on, only such queries exclude
archived tries.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.xcom import XComModel
from sqlalchemy import and_, case, exists, or_, select
from sqlalchemy.orm import Session

from airflow_delayjobs.admin.db.connection import in_values
from airflow_delayjobs.admin.db.dags import StoredDag
from airflow_delayjobs.admin.db.private_api import TASK_HISTORY
from airflow_delayjobs.admin.db.sensor_waits import SensorWait, SourceKey
from airflow_delayjobs.common.run import MAX_START_DELAY, due_time
from airflow_delayjobs.common.sdk.reissue import REISSUE_PREFIX
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.notices.events import KINDS
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, NoticeSummary
from airflow_delayjobs.readiness.wait_state import STATUS_KEY, Wait

log = logging.getLogger(__name__)
_MANUAL_MARK_EVENTS = ("patch_task_instance", "patch_task_instance_by_map_index", "delayjobs_release")
_MAX_WAIT_DURATION = timedelta(days=3)

Dags = Mapping[str, StoredDag]
RUN: Any = DagRun
TASK: Any = TaskInstance
XCOM: Any = XComModel

MAY_BE_LATE = or_(
    XCOM.value["late_since"].as_string().is_not(None),
    XCOM.value["phase"].as_string().is_(None),  # stored as a JSON string, which SQL cannot inspect
)
# A cleared task keeps its old status until it runs again. A task that is queued in the middle of a wait
# differs from a cleared one in that it has a deferral or reschedules.
IS_MID_WAIT = case(
    (TASK.state.in_(("running", "deferred", "up_for_reschedule", "up_for_retry")), 1),
    (or_(TASK.state.is_(None), TASK.state.not_in(("scheduled", "queued"))), 0),
    (TASK.next_method.is_not(None), 1),
    (exists().where(TaskReschedule.ti_id == TASK.id).correlate(TASK), 1),
    else_=0,
)


def find_active_waits(session: Session, dags: Dags, now: datetime) -> list[SensorWait]:
    """Return the waits that are in progress and may be late."""
    query = _select_statuses(dags).where(RUN.state == "running", MAY_BE_LATE, IS_MID_WAIT == 1)
    return [
        sensor_wait
        for sensor_wait, _ in _load_sensor_waits(session, query, dags, now)
        if sensor_wait.is_active
    ]


def find_waits_since(
    session: Session, dags: Dags, since: datetime, now: datetime, *, on_time_in: Collection[str] | None = None
) -> list[SensorWait]:
    """Return the waits of the runs since a given time.

    Backfills and runs for past dates are excluded, because they do not show when the data arrived.

    :param on_time_in: The DAGs whose on-time waits are included too. None means all DAGs.
    """
    query = _select_statuses(dags).where(RUN.run_after >= since, RUN.run_type != "backfill")
    query = query.where(or_(MAY_BE_LATE, in_values(RUN.dag_id, on_time_in)))
    waits = _load_sensor_waits(session, query, dags, now)
    return [wait for wait, due in waits if wait.since - due <= MAX_START_DELAY]


def find_todays_waits(session: Session, dags: Dags, now: datetime) -> list[SensorWait]:
    """Return the waits in progress and recent ones, including all that are for today or ended today."""
    recent = and_(RUN.run_after >= now - _MAX_WAIT_DURATION, RUN.run_type != "backfill")
    query = _select_statuses(dags).where(or_(recent, RUN.state == "running"))
    waits = _load_sensor_waits(session, query, dags, now)
    return [wait for wait, due in waits if wait.is_active or wait.since - due <= MAX_START_DELAY]


def _select_statuses(dags: Dags) -> Any:
    return (
        select(
            *(TASK.dag_id, TASK.run_id, TASK.task_id, TASK.map_index, TASK.task_display_name),
            *(RUN.state, RUN.run_type, RUN.run_after, RUN.logical_date),
            *(XCOM.value, TASK.state.label("task_state"), TASK.end_date, IS_MID_WAIT),
        )
        .join_from(RUN, XCOM, XCOM.dag_run_id == RUN.id)
        .join(XCOM.task)
        .where(XCOM.key == STATUS_KEY, in_values(RUN.dag_id, dags))
        .where(
            ~RUN.run_id.startswith(REISSUE_PREFIX, autoescape=True)
        )  # A reissue does not show arrival times.
    )


def _load_sensor_waits(
    session: Session, query: Any, dags: Dags, now: datetime
) -> Iterator[tuple[SensorWait, datetime]]:
    """Run a status query, and yield each wait with its run's due time."""
    statuses = [(row, wait) for row in session.execute(query) if (wait := parse_record(Wait, row.value))]
    named = {(row.dag_id, row.task_id, wait.source) for row, wait in statuses if wait.named}
    earlier_arrivals = find_arrivals_before_clear(session, {tuple(row[:4]): wait for row, wait in statuses})
    conn_ids = defaultdict(set)
    for dag_id, task_id, source in {(row.dag_id, row.task_id, wait.source) for row, wait in statuses}:
        if task := dags[dag_id].summary.tasks.get(task_id):
            conn_ids[source].add(task.conn_id)
    for row, wait in statuses:
        dag_id, run_id, task_id, map_index, name, run_state, *timing, _, state, task_end, mid_wait = row
        (model, outline), due = dags[dag_id], due_time(*timing)
        task = outline.tasks.get(task_id)
        unnamed = wait.named is False
        if wait.named is None and (dag_id, task_id, wait.source) not in named:  # an older release's record
            unnamed = wait.source in (name or task_id, task and task.name)
        # A sensor that was removed from its DAG is grouped with the other sensors of its source.
        conn_id = task.conn_id if task else min(others) if len(others := conn_ids[wait.source]) == 1 else ""
        source = SourceKey(wait.source, conn_id, dag_id if unnamed else "")
        live = bool(mid_wait) and wait.phase == "waiting" and run_state == "running"
        live &= not (model.is_stale and now > wait.gives_up_at)  # a stale DAG's task never ends
        until = now if live else get_wait_end(wait, task_end)
        arrived_at = wait.checked_at if wait.phase == "ready" else None
        arrived_at = earlier_arrivals.get((dag_id, run_id, task_id, map_index), arrived_at)
        day, zone = due.astimezone(outline.zone).date(), outline.zone
        task_key = (dag_id, run_id, task_id, map_index)
        yield SensorWait(source, *task_key, day, zone, wait, state, live, until, arrived_at), due


def _is_ready_after_clear(wait: Wait) -> bool:
    """Check whether the sensor was late, was cleared, and then found its data at once."""
    return wait.phase == "ready" and wait.late_since is not None and not wait.late


def find_arrivals_before_clear(session: Session, all_waits: Mapping[Any, Wait]) -> dict[Any, datetime]:
    """Return when the data arrived, for sensors that were cleared afterwards.

    Only the end time of an earlier successful try still records that. Tries that were marked successful
    manually, or that succeeded by timing out, are ignored.

    :param all_waits: The waits, by DAG id, run id, task id and map index.
    """
    waits = {key: wait for key, wait in all_waits.items() if _is_ready_after_clear(wait)}
    if not waits:
        return {}
    attempt = TASK_HISTORY
    marked = exists().where(
        Log.dag_id == attempt.dag_id,
        Log.run_id == attempt.run_id,
        or_(Log.task_id == attempt.task_id, Log.task_id.is_(None)),
        Log.event.in_(_MANUAL_MARK_EVENTS),
    )
    query = (
        select(attempt.dag_id, attempt.run_id, attempt.task_id, attempt.map_index, attempt.end_date)
        .where(in_values(attempt.dag_id, {key[0] for key in waits}))
        .where(in_values(attempt.run_id, {key[1] for key in waits}))
        .where(attempt.state == "success", attempt.end_date.is_not(None), ~marked)
        .order_by(attempt.end_date.desc())
    )
    arrivals = {}
    for *key, end in session.execute(query.execution_options(include_all_attempts=True)):
        if (wait := waits.get(tuple(key))) and wait.late_since and wait.late_since < end < wait.started_at:
            timeout = wait.gives_up_at - wait.started_at  # negative if the deadline is a time of day
            deadline = wait.late_since + timeout if timeout > timedelta(0) else wait.gives_up_at
            if wait.on_timeout != "succeed" or end < deadline:
                arrivals[tuple(key)] = end
    return arrivals


def get_wait_end(wait: Wait, task_end: datetime | None) -> datetime:
    """Return when a wait ended. The status does not record it if the sensor was marked or crashed."""
    checked = wait.checked_at or wait.started_at
    return max(checked, task_end) if wait.phase == "waiting" and task_end else checked


def find_delay_notices(
    session: Session, dags: Dags, runs: Collection[RunId]
) -> dict[RunId, list[NoticeSummary]]:
    """Return the notice records of the runs' delay tasks."""
    query = (
        select(RUN.dag_id, RUN.run_id, XCOM.task_id, XCOM.value)
        .join_from(RUN, XCOM, XCOM.dag_run_id == RUN.id)
        .join(XCOM.task)
        .where(XCOM.key == NOTICES_KEY, _filter_by_runs(RUN, runs))
    )
    by_run = defaultdict(list)
    for dag_id, run_id, task_id, value in session.execute(query):
        task = dags[dag_id].summary.tasks.get(task_id)
        if not (task and task.role == "completion") and (notices := parse_record(NoticeSummary, value)):
            by_run[RunId(dag_id, run_id)].append(notices)
    return by_run


@dataclass
class RunNotices:
    """The notices that a run's delay and completion tasks have sent.

    :param last_notice_kinds: The kind of the latest notice, by report and then by recipient.
    :param unnotified_count: How many recipients could not be notified.
    """

    id: RunId
    due: datetime
    ended_at: datetime | None
    last_notice_kinds: dict[str, dict[str, str]] = field(default_factory=dict)
    unnotified_count: int = 0


def find_recent_notices(session: Session, dags: Dags, now: datetime) -> list[RunNotices]:
    """Return the notices of the runs that are running, or that ended within the last day."""
    query = (
        select(
            RUN.dag_id, RUN.run_id, RUN.run_type, RUN.run_after, RUN.logical_date, RUN.end_date, XCOM.value
        )
        .join_from(RUN, XCOM, XCOM.dag_run_id == RUN.id)
        .join(XCOM.task)
        .where(XCOM.key == NOTICES_KEY, in_values(RUN.dag_id, dags))
        .where(or_(RUN.state == "running", RUN.end_date >= now - timedelta(days=1)))
    )
    runs: dict[RunId, RunNotices] = {}
    for dag_id, run_id, *timing, ended_at, value in session.execute(query):
        notices, key = parse_record(NoticeSummary, value) or NoticeSummary(), RunId(dag_id, run_id)
        run = runs.setdefault(key, RunNotices(key, due_time(*timing), ended_at))
        run.unnotified_count = max(run.unnotified_count, notices.untold)
        for recipient, sent in notices.told.items():
            for report, kind in sent.reports.items():
                kinds = run.last_notice_kinds.setdefault(report, {})
                # A report's notices follow the order of the kinds, so the highest is the latest.
                kinds[recipient] = max(kind, kinds.get(recipient, kind), key=KINDS.index)
    return list(runs.values())


def find_task_states(session: Session, runs: Collection[RunId]) -> dict[RunId, dict[str, set[str | None]]]:
    """Return the states of each task's instances (several if it is mapped), by run and task id."""
    states: dict[RunId, dict[str, set[str | None]]] = defaultdict(dict)
    query = select(TASK.dag_id, TASK.run_id, TASK.task_id, TASK.state).where(_filter_by_runs(TASK, runs))
    for dag_id, run_id, task_id, state in session.execute(query):
        states[RunId(dag_id, run_id)].setdefault(task_id, set()).add(state)
    return states


def find_tried_tasks(session: Session, runs: Collection[RunId]) -> dict[RunId, set[str]]:
    """Return the ids of the tasks that have had at least one try, by run."""
    task_ids = defaultdict(set)
    query = select(TASK.dag_id, TASK.run_id, TASK.task_id).where(
        _filter_by_runs(TASK, runs), TASK.try_number > 0
    )
    for dag_id, run_id, task_id in session.execute(query):
        task_ids[RunId(dag_id, run_id)].add(task_id)
    return task_ids


def _filter_by_runs(model: Any, runs: Collection[RunId]) -> Any:
    """Build a filter that matches these runs, and any other pairing of their DAG ids and run ids."""
    dag_ids, run_ids = {run.dag_id for run in runs}, {run.run_id for run in runs}
    return and_(in_values(model.dag_id, dag_ids), in_values(model.run_id, run_ids))


def parse_record(record_type: Any, stored: Any) -> Any:
    """Parse a stored record. Log and return None if it is invalid, so that it cannot break the page."""
    try:
        return record_type.from_stored(stored)
    except (KeyError, TypeError, ValueError) as error:
        log.warning("Ignoring an XCom that is not a %s: %s", record_type.__name__, error)
        return None

"""Read the state of a source's load from the database, which unlike the book is always current."""

from __future__ import annotations

from collections import defaultdict
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from airflow.models.dag import DagModel
from sqlalchemy import func, select

from airflow_delayjobs.admin.db.runs import RUN, TASK
from airflow_delayjobs.common.run import time_from_run_id
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.status import loads
from airflow_delayjobs.desk.status.loads import Load, LoadCause

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.catalogs import StoredCatalog


def read_load(catalog: StoredCatalog, source: str, day: date) -> Load | None:
    """Return the state of a source's load for a run date, or None if the source names no DAG."""
    session, calendar = catalog.session, catalog.calendar
    if not (dag_id := calendar.loaded_sources.get(source)):
        return None
    since = loads.compute_load_start(source, day, calendar) - timedelta(days=1)
    query = select(RUN.run_id, RUN.run_after, RUN.state).where(RUN.dag_id == dag_id, RUN.run_after >= since)
    runs = {row.run_id: row for row in session.execute(query)}

    def read_run(run: RunId) -> loads.RunProgress:
        tasks = defaultdict(list)
        of_run = select(TASK.task_id, TASK.state).where(TASK.dag_id == dag_id, TASK.run_id == run.run_id)
        for task_id, state in session.execute(of_run):
            tasks[task_id].append(state)
        return loads.RunProgress(runs[run.run_id].state, dict(tasks))

    starts = {run_id: time_from_run_id(run_id) or row.run_after for run_id, row in runs.items()}
    is_paused = session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == dag_id))
    if is_paused is None:
        return Load(LoadCause.MISSING, dag_id)
    run_ids = loads.select_runs(source, catalog.get_day_status(day), calendar, starts)
    return loads.find_load(calendar.sources[source], run_ids, read_run, is_paused)


def read_load_time(catalog: StoredCatalog, load: Load) -> datetime | None:
    """Return when the load's task failed, or else when its run started or ended."""
    if not load.run:
        return None
    if load.task_id:
        query = select(func.min(TASK.end_date)).where(
            TASK.dag_id == load.dag_id,
            TASK.run_id == load.run.run_id,
            TASK.task_id == load.task_id,
            TASK.state.in_(("failed", "up_for_retry")),
        )
    else:
        column = RUN.start_date if load.cause is LoadCause.RUNNING else RUN.end_date
        query = select(column).where(RUN.dag_id == load.dag_id, RUN.run_id == load.run.run_id)
    return catalog.session.scalar(query)

"""Queries for the health of Airflow's services, DAG files and connections."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from airflow.configuration import conf
from airflow.exceptions import AirflowNotFoundException
from airflow.jobs.job import Job
from airflow.models.asset import AssetWatcherModel
from airflow.models.connection import Connection
from airflow.models.dag import DagModel
from airflow.models.errors import ParseImportError
from airflow.models.trigger import Trigger
from sqlalchemy import func, select

from airflow_delayjobs.admin.db.connection import Session, in_values
from airflow_delayjobs.admin.db.runs import RUN

_WATCHER_PICKUP_TIME = timedelta(seconds=30)
"""How long a triggerer may take to pick up a new watcher."""
_WATCHER_CLASSPATH = "airflow_delayjobs.triggers.desk.DeskTrigger"
File = tuple[str | None, str | None]
"""A bundle's name, and a path within it."""


class Watchers(NamedTuple):
    """The asset ids of the books that have a watcher, and of those whose watcher is running."""

    registered: set[int]
    running: set[int]
    queues: dict[int, str | None]
    """Each watcher's triggerer queue, by its book's asset id."""


def find_watchers(session: Session, now: datetime) -> Watchers:
    cutoff = now - timedelta(seconds=conf.getfloat("triggerer", "triggerer_health_check_threshold"))
    alive = select(Job.id).where(Job.end_date.is_(None), Job.latest_heartbeat > cutoff)
    watched = select(AssetWatcherModel.asset_id).join(Trigger, Trigger.id == AssetWatcherModel.trigger_id)
    watched = watched.where(Trigger.classpath == _WATCHER_CLASSPATH)
    is_running = Trigger.triggerer_id.in_(alive) | (Trigger.created_date > now - _WATCHER_PICKUP_TIME)
    queues = {row.asset_id: row.queue for row in session.execute(watched.add_columns(Trigger.queue))}
    return Watchers(set(queues), set(session.scalars(watched.where(is_running))), queues)


def find_stale_scheduler_heartbeat(session: Session, now: datetime) -> datetime | None:
    """Return the latest scheduler heartbeat if it is older than Airflow's health threshold, else None."""
    last = session.scalar(select(func.max(Job.latest_heartbeat)).where(Job.job_type == "SchedulerJob"))
    threshold = timedelta(seconds=conf.getint("scheduler", "scheduler_health_check_threshold"))
    return last if last and now - last > threshold else None


def iter_import_errors(session: Session, other_than: Collection[File]) -> Iterator[tuple[str | None, str]]:
    """Yield each broken file's name and stack trace, with its source appended if readable from here."""
    for error in session.scalars(select(ParseImportError).order_by(ParseImportError.filename)):
        if (error.bundle_name, error.filename) not in other_than:
            text = error.stacktrace or ""
            with suppress(Exception):
                text += Path(error.full_file_path()).read_text(errors="replace")
            yield error.filename, text


def find_import_error(session: Session, file: File) -> str:
    """Return a file's stack trace, or "" if it imports."""
    is_of_file = (ParseImportError.bundle_name == file[0], ParseImportError.filename == file[1])
    return session.scalar(select(ParseImportError.stacktrace).where(*is_of_file).limit(1)) or ""


def find_dag_ids_ending_in(session: Session, suffix: str) -> list[str]:
    query = select(DagModel.dag_id).where(DagModel.dag_id.endswith(suffix, autoescape=True))
    return list(session.scalars(query))


def find_paused_dag_ids(session: Session, dag_ids: Collection[str]) -> set[str]:
    query = select(DagModel.dag_id).where(DagModel.is_paused, in_values(DagModel.dag_id, dag_ids))
    return set(session.scalars(query))


def find_unfinished_runs(session: Session, dag_ids: Collection[str]) -> list[tuple[str, str, str]]:
    """Return the DAG id, run id and state of each queued or running run."""
    is_open = RUN.state.in_(("queued", "running"))
    query = select(RUN.dag_id, RUN.run_id, RUN.state).where(in_values(RUN.dag_id, dag_ids), is_open)
    return [tuple(row) for row in session.execute(query.order_by(RUN.dag_id, RUN.id))]


def has_connection(conn_id: str, team: str | None) -> bool:
    try:
        Connection.get_connection_from_secrets(conn_id, team_name=team)
    except AirflowNotFoundException:
        return False
    return True

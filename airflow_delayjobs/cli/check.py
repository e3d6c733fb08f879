"""Faults that would otherwise show only on the morning that they matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from airflow.configuration import conf
from airflow.exceptions import AirflowNotFoundException
from airflow.models.connection import Connection

from airflow_delayjobs.overview.forecast import ending_holiday_lists
from airflow_delayjobs.overview.future_runs import Future, futures
from airflow_delayjobs.overview.stored_dags import StoredDag, reading, stored_dags


def problems(now: datetime) -> list[dict[str, Any]]:
    """Paused DAGs are checked too: that is how a new one arrives."""
    moment = now.timestamp()
    with reading() as session:
        dags = stored_dags(session).values()
        schedules = list(futures(session, dags, moment, moment + 60, moment))
    found = [("holidays", str(ending), ending.dag_ids) for ending in ending_holiday_lists(dags, now)]
    for dag, future in schedules:
        if future.problem or (future.exhausted and not _ended_on_purpose(dag, future)):
            found.append(("schedule", future.problem or "Its schedule has no next run.", [dag.model.dag_id]))
    for model, outline in dags:
        found += [
            ("catalog", row, [model.dag_id]) for task in outline.tasks.values() for row in task.bad_rows
        ]
    found += _missing_connections(dags)
    return [{"check": check, "problem": problem, "dag_ids": dag_ids} for check, problem, dag_ids in found]


def _ended_on_purpose(dag: StoredDag, future: Future) -> bool:
    """A single run that has happened, or a DAG that ran its course and was then paused."""
    clock = dag.outline.clock
    single = not clock.periodic or clock.serialize().get("once") is True
    return future.has_run and (single or dag.model.is_paused)


def _missing_connections(dags: Iterable[StoredDag]) -> Iterator[tuple[str, str, list[str]]]:
    users: dict[str, set[str]] = defaultdict(set)
    if repository := conf.get("delayjobs", "bods_conn_id", fallback=""):
        users[repository] = set()
    for model, outline in dags:
        for task in outline.tasks.values():
            for conn_id in task.conn_ids:
                users[conn_id].add(model.dag_id)
    for conn_id, dag_ids in sorted(users.items()):
        try:
            Connection.get_connection_from_secrets(conn_id)
        except AirflowNotFoundException:
            yield "connection", f"The connection {conn_id!r} is missing.", sorted(dag_ids)

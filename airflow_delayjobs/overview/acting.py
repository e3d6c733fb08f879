"""Carrying out an act, as Airflow's own mark and clear do, and putting it in the audit log."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow.models.log import Log
from airflow.models.taskinstance import clear_task_instances
from sqlalchemy import select

from airflow_delayjobs.desk.records import Bell
from airflow_delayjobs.notices.lateness import ENDED
from airflow_delayjobs.overview import acts
from airflow_delayjobs.overview.acts import CLEAR, Act, Request
from airflow_delayjobs.overview.catalogs import EVERYTHING, Access
from airflow_delayjobs.overview.jobs import RefusedError
from airflow_delayjobs.overview.stored_dags import among, reading
from airflow_delayjobs.overview.stored_runs import TASK

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

_CHANGED = "Things have changed since this was shown, so nothing was done. Look again."


def act(
    request: Request,
    now: datetime,
    *,
    agreed: str | None = None,
    user: str = "",
    access: Access = EVERYTHING,
    authorize: Callable[[Act], None] = lambda act: None,
) -> dict[str, Any]:
    """Say what an act touches. Given that preview's digest as ``agreed``, do it: wholly, or not at all."""
    with reading() as session:
        planned = acts.plan(session, request, now, access.has_dag)
        authorize(planned)
        if agreed is not None:
            if agreed != planned.digest:
                raise RefusedError(_CHANGED)
            _change_tasks(session, planned)
            _audit(session, planned, user)
            if catalog := planned.catalog:
                for day in planned.announce_on:
                    if planned.announcement:
                        catalog.book.put(planned.announcement, day, planned.source)
                session.commit()  # with another backend, the watcher could hear the bell before the change
                catalog.book.put(Bell(now))
        return planned.preview()


def _change_tasks(session: Session, planned: Act) -> None:
    """The rows are locked and read anew: a sensor may have seen its data a moment ago."""
    to_clear = []
    for run, changes in sorted(planned.tasks.items()):
        query = select(TASK).where(
            TASK.dag_id == run.dag_id, TASK.run_id == run.run_id, among(TASK.task_id, changes)
        )
        for task in session.scalars(query.with_for_update(of=TASK)).unique().all():
            change = changes[task.task_id]
            if change == CLEAR and task.state not in ENDED:
                raise RefusedError(_CHANGED)
            if change == CLEAR:
                to_clear.append(task)
            elif task.state in ENDED:
                raise RefusedError(_CHANGED)
            else:
                task.set_state(change, session=session)
    if to_clear:
        clear_task_instances(to_clear, session)


def _audit(session: Session, planned: Act, user: str) -> None:
    event, catalog = f"delayjobs_{planned.request.verb}", planned.catalog
    about = {"source": planned.source, "catalog": catalog and catalog.name}
    for run, changes in planned.tasks.items():
        extra = json.dumps(about | {"tasks": changes})
        session.add(Log(event, owner=user, extra=extra, dag_id=run.dag_id, run_id=run.run_id))
    if catalog and (said := planned.announcement):
        extra = json.dumps(about | {"eta": said.eta and said.eta.isoformat(), "note": said.note})
        session.add(Log(event, owner=user, extra=extra, dag_id=catalog.desk_id))

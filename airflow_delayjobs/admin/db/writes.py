"""The writes that admin actions make to the metadata database, other than to the book."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from airflow.models.asset import AssetModel
from airflow.models.log import Log
from airflow.models.taskinstance import clear_task_instances
from airflow.models.variable import Variable
from sqlalchemy import delete, or_, select

from airflow_delayjobs.admin.db.connection import Session, in_values
from airflow_delayjobs.admin.db.runs import TASK
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES

CLEAR, RESTART = "clear", "restart"


def change_tasks(session: Session, changes: Mapping[RunId, Mapping[str, str]]) -> bool:
    """Mark or clear tasks as Airflow's own API does.

    The rows are locked and read again, since a sensor may have just found its data.

    :param changes: By run and task id: the state to give an unfinished task, ``CLEAR`` to clear a finished
        one, or ``RESTART`` to clear an unfinished one.
    :return: False, with nothing changed, if a task is not finished or unfinished as its change expects.
    """
    pending = []
    for run, by_task in sorted(changes.items()):
        in_run = (TASK.dag_id == run.dag_id, TASK.run_id == run.run_id, in_values(TASK.task_id, by_task))
        tasks = session.scalars(select(TASK).where(*in_run).with_for_update(of=TASK)).unique()
        pending += [(task, by_task[task.task_id]) for task in tasks]
    if any((change == CLEAR) != (task.state in ENDED_STATES) for task, change in pending):
        return False
    for task, change in pending:
        if change not in (CLEAR, RESTART):
            task.set_state(change, session=session)
    if to_clear := [task for task, change in pending if change in (CLEAR, RESTART)]:
        clear_task_instances(to_clear, session)
    return True


def write_audit_log(
    session: Session, event: str, user: str, details: Mapping[str, Any], **log_fields: Any
) -> None:
    """Add an entry to Airflow's audit log. ``log_fields`` may give its ``dag_id`` and ``run_id``."""
    session.add(Log(event, owner=user, extra=json.dumps(details), **log_fields))


def find_audit_entry(
    session: Session, events: Collection[str], user: str, name: str, value: str
) -> tuple[datetime, dict[str, Any]] | None:
    """Return the time and details of a user's audit log entry whose details have this name and value."""
    has_text = Log.extra.contains(json.dumps({name: value}).strip("{}"), autoescape=True)
    query = select(Log.dttm, Log.extra).where(Log.event.in_(events), Log.owner == user, has_text)
    for at, extra in session.execute(query):
        details = json.loads(extra or "{}")
        if at and details.get(name) == value:  # Some databases ignore letter case in LIKE.
            return at, details
    return None


def lock_asset(session: Session, asset_id: int) -> None:
    """Lock the asset's row until the transaction ends. Rows that refer to it can still be inserted."""
    session.execute(select(AssetModel.id).where(AssetModel.id == asset_id).with_for_update(key_share=True))


def detach_asset(session: Session, asset_id: int) -> None:
    """Remove the asset's watchers, and the aliases that keep it from being orphaned."""
    asset = session.get_one(AssetModel, asset_id)
    asset.aliases, asset.watchers = [], []


def delete_variable(session: Session, key: str) -> None:
    """Delete a Variable, and its parts if it is stored in several."""
    matches = or_(Variable.key == key, Variable.key.startswith(f"{key}~", autoescape=True))
    session.execute(delete(Variable).where(matches))

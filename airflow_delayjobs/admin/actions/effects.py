"""Apply an action's plan to the tasks, the audit log and the book."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from airflow_delayjobs.admin.actions.types import STALE_PREVIEW, ActionPlan, Backend
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.model.catalog_records import ChangeMark
from airflow_delayjobs.desk.model.day_records import Announcement

_MAX_TASKS_LENGTH = 50_000
"""Of the tasks in one audit entry, as JSON. On MySQL an entry holds 64 KB."""


def apply_plan(plan: ActionPlan, backend: Backend) -> None:
    if not backend.change_tasks(plan.tasks):
        raise RequestError(STALE_PREVIEW)
    _write_audit_log(plan, backend)
    if not plan.catalog:
        return
    book = plan.catalog.book
    for day in plan.announce_on:
        if plan.announcement:
            book.put(plan.announcement, day, plan.source)
        else:
            book.delete(Announcement, day, plan.source)
    if plan.to_record:
        backend.lock_action_log(plan.catalog)
        book.put(book.actions().with_action(*plan.to_record))
    backend.commit()  # With another state store backend, the watcher could see the mark before the change.
    book.put(ChangeMark(plan.catalog.now))


def _split_tasks(tasks: Mapping[str, str]) -> list[Mapping[str, str]]:
    """Split a run's changes into parts that each fit in an audit entry."""
    if len(json.dumps(tasks)) <= _MAX_TASKS_LENGTH:
        return [tasks]
    items, half = list(tasks.items()), len(tasks) // 2
    return [*_split_tasks(dict(items[:half])), *_split_tasks(dict(items[half:]))]


def _write_audit_log(plan: ActionPlan, backend: Backend) -> None:
    """Write an entry for each changed run, and one under the desk's DAG for anything else."""
    catalog = plan.catalog
    details: dict[str, Any] = {"source": plan.source, "catalog": catalog and catalog.name}
    for run, tasks in plan.tasks.items():
        for part in _split_tasks(tasks):
            backend.write_audit_log(details | {"tasks": part}, dag_id=run.dag_id, run_id=run.run_id)
    if catalog and (announcement := plan.announcement):
        details |= {"eta": announcement.eta and announcement.eta.isoformat(), "note": announcement.note}
        details |= {"run_date": str(plan.to_record[0])} if plan.to_record else {}
        backend.write_audit_log(details, dag_id=catalog.desk_id)
    elif catalog and plan.to_record:
        day, action = plan.to_record
        optional = {"report": plan.request.report, "note": action.note, "size": action.size}
        given = {name: value for name, value in optional.items() if value}
        backend.write_audit_log(details | {"run_date": str(day)} | given, dag_id=catalog.desk_id)
    elif catalog and not plan.tasks:
        backend.write_audit_log(details, dag_id=catalog.desk_id)

"""Carrying out an act, as Airflow's own mark and clear do, and putting it in the audit log."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.admin.actions import resolve
from airflow_delayjobs.admin.actions.types import ActionPlan, ActionRequest
from airflow_delayjobs.admin.db import writes
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access, StoredCatalog
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import storage_key
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.catalog_records import ChangeMark
from airflow_delayjobs.desk.model.day_records import Announcement

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session

_CHANGED = "Things have changed since this was shown, so nothing was done. Look again."


def run_action(
    request: ActionRequest,
    now: datetime,
    *,
    agreed: str | None = None,
    user: str = "",
    access: Access = FULL_ACCESS,
    authorize: Callable[[ActionPlan], None] = lambda act: None,
) -> dict[str, Any]:
    """Say what an act touches. Given that preview's digest as ``agreed``, do it: wholly, or not at all."""
    with open_session() as session:
        planned = resolve.plan_action(session, request, now, access.has_dag)
        authorize(planned)
        if agreed is not None:
            if agreed != planned.digest or not writes.change_tasks(session, planned.tasks):
                raise RequestError(_CHANGED)
            _audit(session, planned, user)
            if planned.catalog:
                _write_in_book(planned, planned.catalog, now)
        return planned.preview()


def _write_in_book(planned: ActionPlan, catalog: StoredCatalog, now: datetime) -> None:
    for day in planned.announce_on:
        if planned.announcement:
            catalog.book.put(planned.announcement, day, planned.source)
        else:
            catalog.book.delete(Announcement, day, planned.source)
    if planned.to_record:
        catalog.book.put(_latest_acts(catalog).with_action(*planned.to_record))
    catalog.session.commit()  # With another backend, the watcher could see the mark before the change.
    catalog.book.put(ChangeMark(now))


def _latest_acts(catalog: StoredCatalog) -> ActionLog:
    """All admins write one key, so each locks the book and reads that anew."""
    writes.lock_asset(catalog.session, catalog.asset_id)
    catalog.store.evict(storage_key(ActionLog))
    catalog.book.clear_cache(storage_key(ActionLog))
    return catalog.book.actions()


def _audit(session: Session, planned: ActionPlan, user: str) -> None:
    verb, catalog = planned.request.verb, planned.catalog
    about = {"source": planned.source, "catalog": catalog and catalog.name}
    for run, tasks in planned.tasks.items():
        writes.write_audit_log(
            session, verb, user, about | {"tasks": tasks}, dag_id=run.dag_id, run_id=run.run_id
        )
    if catalog and (announcement := planned.announcement):
        words = {"eta": announcement.eta and announcement.eta.isoformat(), "note": announcement.note}
        words |= {"run_date": str(planned.to_record[0])} if planned.to_record else {}
        writes.write_audit_log(session, verb, user, about | words, dag_id=catalog.desk_id)
    elif catalog and planned.to_record:
        day, recorded = planned.to_record
        details = {"report": planned.request.report, "note": recorded.note, "size": recorded.size}
        given = {name: value for name, value in details.items() if value}
        writes.write_audit_log(
            session, verb, user, about | {"run_date": str(day)} | given, dag_id=catalog.desk_id
        )

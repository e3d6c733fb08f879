"""Preview and apply admin actions against Airflow's metadata database."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any

from airflow_delayjobs.admin.actions.registry import ACTIONS, Action, ActionRequest, load_function
from airflow_delayjobs.admin.actions.resolve import UnknownSourceError
from airflow_delayjobs.admin.actions.types import STALE_PREVIEW, ActionPlan
from airflow_delayjobs.admin.db import writes
from airflow_delayjobs.admin.db.catalogs import (
    FULL_ACCESS,
    Access,
    StoredCatalog,
    find_unreadable_books,
    load_catalogs,
)
from airflow_delayjobs.admin.db.connection import Session, open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.db.runs import Dags, find_tried_tasks
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import storage_key
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.run_states import RunId


class Database:
    """The ``Backend`` of one user's action, in one session on the metadata database."""

    def __init__(self, session: Session, now: datetime, action: Action, user: str, access: Access) -> None:
        self.session, self.now = session, now
        self._action, self._user, self._access = action, user, access
        self.dags = load_dags(session, with_stale=True)
        self.readable_dags = {dag_id: dag for dag_id, dag in self.dags.items() if access.has_dag(dag_id)}
        self.catalogs = load_catalogs(session, self.dags, now, with_gone=True)

    def can_read(self, dag_id: str) -> bool:
        return self._access.has_dag(dag_id)

    def find_tried_tasks(self, runs: Collection[RunId]) -> Mapping[RunId, Collection[str]]:
        return find_tried_tasks(self.session, runs)

    def change_tasks(self, changes: Mapping[RunId, Mapping[str, str]]) -> bool:
        return writes.change_tasks(self.session, changes)

    def write_audit_log(self, details: Mapping[str, Any], **log_fields: str) -> None:
        writes.write_audit_log(self.session, self._action.audit_event, self._user, details, **log_fields)

    def lock_action_log(self, catalog: StoredCatalog) -> None:
        writes.lock_asset(self.session, catalog.asset_id)
        catalog.store.evict(storage_key(ActionLog))
        catalog.book.clear_cache(storage_key(ActionLog))

    def commit(self) -> None:
        self.session.commit()


def run_action(
    request: ActionRequest,
    now: datetime,
    *,
    agreed: str | None = None,
    user: str = "",
    access: Access = FULL_ACCESS,
    authorize: Callable[[ActionPlan], None] = lambda plan: None,
) -> dict[str, Any]:
    """Return an action's preview, and apply the action in one transaction if it has been confirmed.

    :param agreed: The digest of the preview that the user confirmed. Without it, nothing is changed.
    :param access: A source or report is treated as unknown if the user may read none of its DAGs.
    :param authorize: Raises an error if the user may not see or apply the plan.
    """
    action = ACTIONS[request.verb]
    with open_session() as session:
        database = Database(session, now, action, user, access)
        plan = _build_plan(action, request, database)
        plan.dag_ids |= {run.dag_id for run in plan.tasks}
        _warn_of_inactive_dags(plan, database.dags)
        authorize(plan)
        if agreed is not None:
            if agreed != plan.digest:
                raise RequestError(STALE_PREVIEW)
            load_function(action.effect)(plan, database)
        return plan.to_preview()


def _build_plan(action: Action, request: ActionRequest, database: Database) -> ActionPlan:
    try:
        return load_function(action.preview)(request, database)
    except UnknownSourceError as error:
        if action.fallback_preview and (plan := load_function(action.fallback_preview)(request, database)):
            return plan
        book_errors = find_unreadable_books(database.session, database.readable_dags).values()
        raise RequestError(" ".join([str(error), *book_errors])) from None


def _warn_of_inactive_dags(plan: ActionPlan, dags: Dags) -> None:
    to_run = plan.dag_ids if plan.starts_runs else {run.dag_id for run in plan.tasks}
    for dag_id in sorted(to_run & dags.keys()):
        if (model := dags[dag_id].model).is_stale or model.is_paused:
            reason = "is paused" if model.is_paused else "does not import or has left its file"
            plan.remarks.append(f"{dag_id} {reason}, and nothing runs in it meanwhile.")
    if plan.catalog and dags[plan.catalog.desk_id].model.is_paused:
        plan.remarks.append(f"Nobody is notified until {plan.catalog.desk_id} is unpaused.")

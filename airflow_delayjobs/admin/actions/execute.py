"""Preview and apply admin actions against Airflow's metadata database."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from airflow_delayjobs.admin.actions.registry import ACTIONS, Action, ActionRequest, load_function
from airflow_delayjobs.admin.actions.resolve import UnknownSourceError
from airflow_delayjobs.admin.actions.types import STALE_PREVIEW, ActionPlan
from airflow_delayjobs.admin.db import writes
from airflow_delayjobs.admin.db.catalogs import (
    FULL_ACCESS,
    Access,
    StoredCatalog,
    find_book_ids,
    find_desks,
    find_unreadable_books,
    load_catalogs,
)
from airflow_delayjobs.admin.db.connection import Session, open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.db.loads import read_load
from airflow_delayjobs.admin.db.runs import Dags, find_tried_tasks
from airflow_delayjobs.admin.views.reports import parse_day
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import storage_key
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.status.loads import LoadCause


class KeyReusedError(RequestError):
    """An idempotency key was used before, for a different request."""


class Database:
    """The ``Backend`` of one user's action, in one session on the metadata database."""

    def __init__(self, session: Session, now: datetime, action: Action, user: str, access: Access) -> None:
        self.session, self.now = session, now
        self._action, self._user, self._access = action, user, access
        self.dags = load_dags(session, with_stale=True)
        self.readable_dags = {dag_id: dag for dag_id, dag in self.dags.items() if access.has_dag(dag_id)}
        self.audit_details: dict[str, str] = {}

    @cached_property
    def catalogs(self) -> list[StoredCatalog]:
        return load_catalogs(self.session, self.dags, self.now, with_gone=True)

    def lock_catalogs(self) -> None:
        """Wait for the actions in progress, and block others until this transaction ends."""
        for asset_id in sorted(find_book_ids(self.session, find_desks(self.session, self.dags)).values()):
            writes.lock_asset(self.session, asset_id)

    def can_read(self, dag_id: str) -> bool:
        return self._access.has_dag(dag_id)

    def find_tried_tasks(self, runs: Collection[RunId]) -> Mapping[RunId, Collection[str]]:
        return find_tried_tasks(self.session, runs)

    def change_tasks(self, changes: Mapping[RunId, Mapping[str, str]]) -> bool:
        return writes.change_tasks(self.session, changes)

    def write_audit_log(self, details: Mapping[str, Any], **log_fields: str) -> None:
        details = {**details, **self.audit_details}
        writes.write_audit_log(self.session, self._action.audit_event, self._user, details, **log_fields)

    def lock_action_log(self, catalog: StoredCatalog) -> None:
        writes.lock_asset(self.session, catalog.asset_id)
        catalog.store.evict(storage_key(ActionLog))
        catalog.book.clear_cache(storage_key(ActionLog))

    def commit(self) -> None:
        self.session.commit()


@dataclass
class ActionResult:
    """What an action has done or, in a dry run, would do.

    :param summary: The action's effect, in words.
    :param reports: The affected reports.
    :param remarks: Further details and warnings.
    :param runs: The affected DAG runs.
    :param digest: Identifies the plan. Pass it with the next request to apply only this very plan.
    :param applied: False for a dry run, and for an announcement that has been made already.
    :param replayed: An earlier request with this idempotency key applied the action, so this one did nothing.
    """

    summary: str
    reports: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    digest: str | None = None
    applied: bool = False
    replayed: bool = False


def parse_request(action: Action, values: Mapping[str, Any], **options: Any) -> ActionRequest:
    """Build a request from the action's arguments, given by their public names."""
    given = {item.name: value for item in action.arguments if (value := values.get(item.public_name))}
    if "day" in given:
        given["day"] = parse_day(given["day"])
    return ActionRequest(action.name, **given, **options)


def run_action(
    request: ActionRequest,
    now: datetime,
    *,
    dry_run: bool = False,
    digest: str | None = None,
    idempotency_key: str | None = None,
    user: str = "",
    access: Access = FULL_ACCESS,
    authorize: Callable[[ActionPlan], None] = lambda plan: None,
) -> ActionResult:
    """Plan an action and, unless this is a dry run, apply it in one transaction.

    :param digest: That of the preview which the user confirmed. A plan that differs from it is rejected.
    :param idempotency_key: Stored in the action's audit log entries, so it is committed with the action.
    :param access: A source or report is treated as unknown if the user may read none of its DAGs.
    :param authorize: Raises an error if the user may not see or apply the plan.
    """
    action = ACTIONS[request.verb]
    with open_session() as session:
        database = Database(session, now, action, user, access)
        if not dry_run:
            database.lock_catalogs()
            if idempotency_key:
                if replay := _find_replay(session, request, user, idempotency_key):
                    return replay
                database.audit_details = {"idempotency_key": idempotency_key, "request": _hash(request)}
        plan = _build_plan(action, request, database)
        plan.dag_ids |= {run.dag_id for run in plan.tasks}
        _warn_of_inactive_dags(plan, database.dags)
        authorize(plan)
        if digest not in (None, plan.digest):
            raise RequestError(STALE_PREVIEW)
        is_applied = not dry_run and not plan.changes_nothing
        if is_applied:
            _add_failed_loads(plan)
            load_function(action.effect)(plan, database)
        return ActionResult(**plan.to_preview(), applied=is_applied)


def _add_failed_loads(plan: ActionPlan) -> None:
    """Record the failures that precede an announcement. The desk may not have seen them yet."""
    if plan.catalog and plan.announcement:
        loads = filter(None, (read_load(plan.catalog, plan.source, day) for day in plan.announce_on))
        failed = [load.run.run_id for load in loads if load.run and load.cause is LoadCause.FAILED]
        plan.announcement = replace(plan.announcement, failed_runs=failed)


def _find_replay(session: Session, request: ActionRequest, user: str, key: str) -> ActionResult | None:
    """Look in the audit log for the user's earlier action with this idempotency key."""
    events = [action.audit_event for action in ACTIONS.values()]
    entry = writes.find_audit_entry(session, events, user, "idempotency_key", key)
    if not entry:
        return None
    applied_at, details = entry[0].isoformat(timespec="seconds"), entry[1]
    if details["request"] != _hash(request):
        raise KeyReusedError(
            f"This Idempotency-Key was used at {applied_at} for a different request, so nothing was done."
        )
    return ActionResult(f"This request was already applied at {applied_at}.", applied=True, replayed=True)


def _hash(request: ActionRequest) -> str:
    given = {name: value for name, value in vars(request).items() if value}
    return hashlib.sha256(json.dumps(given, default=str, sort_keys=True).encode()).hexdigest()[:16]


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
        elif dags[dag_id].is_paused_or_draining:
            plan.remarks.append(f"{dag_id} is draining, and gets no new run until it is resumed.")
    if plan.catalog and not plan.catalog.is_removed and dags[plan.catalog.desk_id].model.is_stale:
        plan.remarks.append(
            f"The DAG file of {plan.catalog.name} does not import. Nobody is notified until that is fixed."
        )
    if plan.catalog and dags[plan.catalog.desk_id].is_paused_or_draining:
        plan.remarks.append(f"Nobody is notified until {plan.catalog.desk_id} is unpaused.")

"""Permission checks for the API and the page. They match those of Airflow's own routes."""

from collections.abc import Collection
from dataclasses import fields
from functools import cache
from typing import Annotated, Any
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import (
    AccessView,
    AssetDetails,
    DagAccessEntity,
    DagDetails,
)
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from fastapi import Depends, HTTPException, Request

from airflow_delayjobs.admin.actions.registry import API_ACTIONS, Permission
from airflow_delayjobs.admin.actions.types import ActionPlan
from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.db.dags import get_team_name
from airflow_delayjobs.desk.book.book import book_name

_ALL_IMPORT_ERRORS = getattr(AccessView, "IMPORT_ERRORS_ALL", AccessView.IMPORT_ERRORS)  # new in Airflow 3.4
_RESOURCES = {Permission.TASKS: "their task instances", Permission.BOOK: "the catalog's asset"}


def _get_access(user: GetUserDep) -> Access:
    manager = get_auth_manager()

    def can_read(entity: DagAccessEntity) -> bool:
        return manager.is_authorized_dag(method="GET", access_entity=entity, details=DagDetails(), user=user)

    runs = can_read(DagAccessEntity.RUN)
    statuses = runs and can_read(DagAccessEntity.TASK_INSTANCE) and can_read(DagAccessEntity.XCOM)
    return Access(
        manager.get_authorized_dag_ids(user=user, method="GET"),
        runs,
        statuses,
        lambda catalog: _can_use_book(user, "GET", catalog.name, catalog.asset_id),
        manager.is_authorized_view(access_view=_ALL_IMPORT_ERRORS, user=user),
    )


AccessDep = Annotated[Access, Depends(_get_access)]


def _require_statuses(access: AccessDep) -> Access:
    if not access.statuses:
        raise HTTPException(403, "This view needs permission to read DAG runs, task instances and XComs.")
    return access


StatusesDep = Annotated[Access, Depends(_require_statuses)]


def _can_use_book(user: Any, method: Any, catalog: str, asset_id: int) -> bool:
    values = {"id": str(asset_id), "name": book_name(catalog), "uri": book_name(catalog)}
    # On Airflow 3.3, AssetDetails has only an id.
    details = AssetDetails(**{field.name: values.get(field.name) for field in fields(AssetDetails)})
    return get_auth_manager().is_authorized_asset(method=method, details=details, user=user)


def _get_required_permission(verb: str, is_recorded: bool) -> Permission:
    permission = API_ACTIONS[verb].permission
    assert permission
    return permission | Permission.BOOK if is_recorded else permission


class Authorizer:
    """Checks one user's permissions against those that the registry gives for each admin action."""

    def __init__(self, user: Any, access: Access) -> None:
        self._user, self._access = user, access
        self._can_edit_tasks = cache(self._check_task_permission)

    def is_allowed(
        self,
        verb: str,
        dag_ids: Collection[str],
        catalog: str | None,
        asset_id: int | None,
        is_recorded: bool = False,
    ) -> bool:
        """Check whether the user may run an action on these DAGs.

        :param is_recorded: The action adds to the book's action log, as the cancel of a recall does.
        """
        required = _get_required_permission(verb, is_recorded)
        if not all(map(self._access.has_dag, dag_ids)):
            return False
        if Permission.TASKS in required and not all(map(self._can_edit_tasks, dag_ids)):
            return False
        if Permission.BOOK not in required:
            return True
        return bool(catalog and asset_id and _can_use_book(self._user, "PUT", catalog, asset_id))

    def authorize(self, plan: ActionPlan) -> None:
        """Raise a 403 error unless the user may apply the plan."""
        verb, is_recorded = plan.request.verb, bool(plan.to_record)
        catalog, asset_id = (plan.catalog.name, plan.catalog.asset_id) if plan.catalog else (None, None)
        if not self.is_allowed(verb, plan.dag_ids, catalog, asset_id, is_recorded):
            resources = " and ".join(_RESOURCES[flag] for flag in _get_required_permission(verb, is_recorded))
            raise HTTPException(
                403, f"This needs permission to read all of the source's DAGs, and to edit {resources}."
            )

    def _check_task_permission(self, dag_id: str) -> bool:
        return get_auth_manager().is_authorized_dag(
            method="PUT",
            access_entity=DagAccessEntity.TASK_INSTANCE,
            details=DagDetails(id=dag_id, team_name=get_team_name(dag_id)),
            user=self._user,
        )


def require_same_origin(request: Request) -> None:
    """Reject cross-site requests, which a browser would send with the login cookie.

    A form cannot set the X-Requested-With or Authorization header, and a script on another site can set them
    only if Airflow's CORS settings allow that. To cover that case, the request's origin is checked too.
    """
    headers = request.headers
    has_token = headers.get("authorization", "").lower().startswith("bearer ")
    if has_token and "cookie" not in headers:
        return
    if site := headers.get("sec-fetch-site"):
        is_same_origin = site == "same-origin"
    else:  # Browsers send that header only over HTTPS.
        hosts = (headers.get("host"), urlsplit(conf.get("api", "base_url", fallback="") or "").netloc)
        is_same_origin = "origin" not in headers or urlsplit(headers["origin"]).netloc in filter(None, hosts)
    if not is_same_origin or not (has_token or headers.get("x-requested-with") == "delayjobs"):
        raise HTTPException(
            403, "This request did not come from the Delays page. Send a bearer token, and no cookie."
        )

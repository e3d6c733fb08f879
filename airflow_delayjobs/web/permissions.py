"""What the user may see and do: the checks that Airflow's own routes make for the same things."""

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

from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.db.dags import get_team_name
from airflow_delayjobs.desk.book.book import book_name

_ERRORS_OF_ANY_FILE = getattr(AccessView, "IMPORT_ERRORS_ALL", AccessView.IMPORT_ERRORS)  # from 3.4 on


def _access(user: GetUserDep) -> Access:
    manager = get_auth_manager()

    def may_read(entity: DagAccessEntity) -> bool:
        return manager.is_authorized_dag(method="GET", access_entity=entity, details=DagDetails(), user=user)

    runs = may_read(DagAccessEntity.RUN)
    statuses = runs and may_read(DagAccessEntity.TASK_INSTANCE) and may_read(DagAccessEntity.XCOM)
    return Access(
        manager.get_authorized_dag_ids(user=user, method="GET"),
        runs,
        statuses,
        lambda catalog: _may_use_book(user, "GET", catalog.name, catalog.asset_id),
        manager.is_authorized_view(access_view=_ERRORS_OF_ANY_FILE, user=user),
    )


AccessDep = Annotated[Access, Depends(_access)]


def _with_statuses(access: AccessDep) -> Access:
    if not access.statuses:
        raise HTTPException(403, "This view needs permission to read DAG runs, task instances and XComs.")
    return access


StatusesDep = Annotated[Access, Depends(_with_statuses)]


def _may_use_book(user: Any, method: Any, catalog: str, asset_id: int) -> bool:
    known = {"id": str(asset_id), "name": book_name(catalog), "uri": book_name(catalog)}
    details = AssetDetails(
        **{one.name: known.get(one.name) for one in fields(AssetDetails)}
    )  # 3.3 has only id
    return get_auth_manager().is_authorized_asset(method=method, details=details, user=user)


class Actor:
    """Announcing edits an asset's state store, and releasing, cancelling and retrying change task instances.

    What takes reports back, or lets them go on the book's word, needs the right to do both.
    """

    def __init__(self, user: Any, access: Access) -> None:
        self._user, self._access = user, access
        self._may_change = cache(self._ask)

    def may(
        self, verb: str, dag_ids: Any, catalog: str | None, asset_id: int | None, in_book: bool = False
    ) -> bool:
        """``in_book`` says that the act is recorded there, as the cancel of a recall is."""
        if not all(map(self._access.has_dag, dag_ids)):
            return False
        if verb != "announce" and not all(map(self._may_change, dag_ids)):
            return False
        if verb not in ("announce", "accept") and not in_book:
            return True
        return bool(catalog and asset_id and _may_use_book(self._user, "PUT", catalog, asset_id))

    def _ask(self, dag_id: str) -> bool:
        return get_auth_manager().is_authorized_dag(
            method="PUT",
            access_entity=DagAccessEntity.TASK_INSTANCE,
            details=DagDetails(id=dag_id, team_name=get_team_name(dag_id)),
            user=self._user,
        )


def from_this_site(request: Request) -> None:
    """A browser sends the login's cookie with other sites' requests too.

    No form can set a header, and no script on another site can unless Airflow's CORS settings let it. For
    that case, the browser says where the request is from.
    """
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:  # browsers send that header only over HTTPS
        hosts = (headers.get("host"), urlsplit(conf.get("api", "base_url", fallback="") or "").netloc)
        is_ours = "origin" not in headers or urlsplit(headers["origin"]).netloc in filter(None, hosts)
    if not is_ours or headers.get("x-requested-with") != "delayjobs":
        raise HTTPException(403, "This request did not come from the Delays page.")

"""The routes of the Delays page. Airflow leaves a plugin's routes open, so the login is required here."""

import json
import logging
import tempfile
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.configuration import conf
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from airflow_delayjobs.common.run_context import now
from airflow_delayjobs.common.walltime import parse_zone
from airflow_delayjobs.overview import page, sources
from airflow_delayjobs.overview.data_services import PREFIX, Repository, RepositoryError, ScheduledJob
from airflow_delayjobs.overview.forecast import Access, ending_holiday_lists, forecast
from airflow_delayjobs.overview.jobs import Job, RefusedError
from airflow_delayjobs.overview.stored_dags import reading, stored_dags

log = logging.getLogger(__name__)
app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, dependencies=[Depends(get_user)])

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_REPOSITORY_KEPT_SECONDS = 300
_REPOSITORY_PATIENCE_SECONDS = 15


def _access(user: GetUserDep) -> Access:
    """The checks that Airflow's own lists of runs, task instances and XComs make."""
    manager = get_auth_manager()

    def may_read(entity: DagAccessEntity) -> bool:
        return manager.is_authorized_dag(method="GET", access_entity=entity, details=DagDetails(), user=user)

    runs = may_read(DagAccessEntity.RUN)
    statuses = runs and may_read(DagAccessEntity.TASK_INSTANCE) and may_read(DagAccessEntity.XCOM)
    return Access(manager.get_authorized_dag_ids(user=user, method="GET"), runs, statuses)


AccessDep = Annotated[Access, Depends(_access)]


def _require_statuses(access: Access) -> None:
    if not access.statuses:
        raise HTTPException(403, "This view needs permission to read DAG runs, task instances and XComs.")


def _json(data: Any) -> Response:
    body = json.dumps(data, default=lambda moment: moment.isoformat(), separators=(",", ":"))
    return Response(body, media_type="application/json", headers=_PRIVATE)


@app.exception_handler(RefusedError)
def _refused(request: Request, error: RefusedError) -> Response:
    return JSONResponse({"detail": str(error)}, 400)


@app.get("/")
def index() -> Response:
    return HTMLResponse(page.render(), headers=_PRIVATE)


@app.get("/api/now")
def late_now(access: AccessDep) -> Response:
    _require_statuses(access)
    moment = now()
    late = sources.late_sources(access.dag_ids, moment)
    for source in late:  # JSON in a browser has no NaN, and rounds a long integer
        source["value"] = None if source["value"] is None else str(source["value"])
    return _json({"now": moment.timestamp(), "sources": late})


@app.get("/api/lateness")
def lateness(access: AccessDep, days: int = 30) -> Response:
    _require_statuses(access)
    moment = now()
    return _json({"now": moment.timestamp(), "sources": sources.lateness(access.dag_ids, days, moment)})


@app.get("/api/holiday-lists")
def holiday_lists(access: AccessDep) -> Response:
    with reading() as session:
        dags = stored_dags(session, access.dag_ids)
    return _json([found._asdict() for found in ending_holiday_lists(dags.values(), now())])


@app.get("/api/timeline")
def timeline(user: GetUserDep, access: AccessDep, start: float, end: float, paused: bool = False) -> Response:
    jobs, problem = _jobs(user, access, start, end, paused)
    return _json(page.timeline_data(jobs, (start, end), now()) | {"problem": problem})


@app.get("/api/export.{kind}")
def download(
    user: GetUserDep,
    access: AccessDep,
    kind: str,
    start: float,
    end: float,
    paused: bool = False,
    zone: str = "UTC",
    search: str = "",
    tag: str = "",
) -> Response:
    kind = page.export_format(kind)
    try:
        local = parse_zone(zone, "zone")
    except ValueError as error:
        raise RefusedError(str(error)) from None
    jobs = list(_matching(_jobs(user, access, start, end, paused)[0], search, tag))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"runs.{kind}")
        page.export(path, jobs, (start, end), local, now())
        headers = _PRIVATE | {"Content-Disposition": f'attachment; filename="{path.name}"'}
        return Response(path.read_bytes(), media_type=page.FORMATS[kind], headers=headers)


def _matching(jobs: list[Job], search: str, tag: str) -> Iterator[Job]:
    """The rows that the page's search box and tag choice leave."""
    for job in jobs:
        text = " ".join([job.dag_id, job.name, *job.tags]).lower()
        if all(word in text for word in search.lower().split()) and (not tag or tag in job.tags):
            yield job


def _jobs(user: Any, access: Access, start: float, end: float, paused: bool) -> tuple[list[Job], str | None]:
    """The timeline's rows, and what went wrong with Data Services, if anything did."""
    moment = now()
    by_param = conf.get("delayjobs", "by_param", fallback="") or None
    jobs = forecast(start, end, moment, access, paused=paused, by_param=by_param)
    try:
        repository = Repository.configured()
    except RefusedError as error:
        return jobs, str(error)
    if repository is None:
        return jobs, None
    scheduled = _scheduled_jobs(repository, int(time.monotonic() // _REPOSITORY_KEPT_SECONDS))
    if scheduled is None:
        return jobs, "The Data Services repository could not be read. The API server's log says why."
    allowed = get_auth_manager().filter_authorized_dag_ids(
        dag_ids={PREFIX + job.name for job in scheduled}, user=user, method="GET"
    )
    low = max(start, moment.timestamp())
    return jobs + [
        j.between(repository.zone, low, end) for j in scheduled if PREFIX + j.name in allowed
    ], None


@lru_cache(maxsize=1)
def _scheduled_jobs(repository: Repository, period: int) -> list[ScheduledJob] | None:
    """Read once a ``period``, however many people have the page open."""
    try:
        return repository.read(_REPOSITORY_PATIENCE_SECONDS)
    except RepositoryError:
        log.exception("Leaving Data Services jobs off the timeline")  # a driver's words may name a login
        return None

"""The web app, and the routes that only the Delays page uses. The REST API is in ``api.py``.

Airflow does not protect a plugin's routes, so this app requires a login.
"""

import csv
import io
import logging
import tempfile
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.configuration import conf
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from airflow_delayjobs.admin.actions.execute import KeyReusedError
from airflow_delayjobs.admin.actions.registry import API_ACTIONS
from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.forecast.jobs import Job, filter_jobs
from airflow_delayjobs.admin.forecast.sap_data_services import (
    PREFIX,
    Repository,
    RepositoryError,
    ScheduledJob,
)
from airflow_delayjobs.admin.forecast.service import build_forecast
from airflow_delayjobs.admin.listings import queries
from airflow_delayjobs.admin.views import lateness, reports, sent_log
from airflow_delayjobs.admin.views.corrections import WrongData
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.rows import DayRow, MonthRow, SentRow
from airflow_delayjobs.admin.views.source_card import LateSource
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.messaging.attachments.cells import csv_text
from airflow_delayjobs.readiness.result import format_value
from airflow_delayjobs.web import api, page
from airflow_delayjobs.web.api import PRIVATE_HEADERS, json_response
from airflow_delayjobs.web.permissions import AccessDep, Authorizer, StatusesDep

log = logging.getLogger(__name__)
app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, dependencies=[Depends(get_user)])
app.include_router(api.router)

_REPOSITORY_CACHE_SECONDS = 300
_REPOSITORY_TIMEOUT_SECONDS = 15


def _file_response(content: bytes, name: str) -> Response:
    headers = PRIVATE_HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=page.FORMATS[page.parse_export_format(name)], headers=headers)


@app.exception_handler(RequestError)
def _handle_request_error(request: Request, error: RequestError) -> Response:
    return json_response({"detail": str(error)}, 409 if isinstance(error, KeyReusedError) else 400)


@app.exception_handler(RequestValidationError)
def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    return json_response({"detail": " ".join(map(api.describe_invalid_input, error.errors()))}, 422)


@app.get("/")
def index() -> Response:
    """Serve the page. Other sites may not frame it, which prevents clickjacking."""
    framing = {"Content-Security-Policy": "frame-ancestors 'self'"}
    return HTMLResponse(page.render(), headers=PRIVATE_HEADERS | framing)


@app.get("/api/now")
def now_view(user: GetUserDep, access: StatusesDep) -> Response:
    current_time, authorizer = now(), Authorizer(user, access)
    sources, late_reports, wrong = build_now_view(access, current_time)
    for late in sources:
        late.value = format_value(late.value)
    cards: list[LateSource | WrongData] = [*sources, *wrong]
    for card in cards:
        card.acts = {
            verb: dag_ids
            for verb, dag_ids in card.acts.items()
            if authorizer.is_allowed(verb, dag_ids, card.catalog, card.asset_id, isinstance(card, WrongData))
        }
    return json_response(
        {"now": current_time.timestamp(), "sources": sources, "reports": late_reports, "wrong": wrong}
    )


@app.get("/api/lateness")
def lateness_view(access: StatusesDep, days: int = 30) -> Response:
    current_time = now()
    return json_response(
        {"now": current_time.timestamp(), "sources": lateness.build_lateness_view(access, days, current_time)}
    )


@app.get("/api/reports.csv")
def download_reports(access: StatusesDep, filters: api.ReportFilters) -> Response:
    result = queries.list_reports(access, filters)
    period = f"{result.day:%Y-%m}" if filters.month else result.day
    columns = (MonthRow if filters.month and not filters.code else DayRow)._fields
    return _csv_response(columns, result, f"reports-{period}.csv")


@app.get("/api/deliveries.csv")
def download_deliveries(access: StatusesDep, month: str, search: str = "", timezone: str = "") -> Response:
    first, zone = reports.parse_month(month), queries.parse_timezone(timezone, "timezone")
    rows = reports.deliveries_for_month(access, now(), first, search).rows
    return _csv_response(DayRow._fields, queries.Result(rows, zone), f"deliveries-{first:%Y-%m}.csv")


def _csv_response(columns: Sequence[str], result: queries.Result, name: str) -> Response:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(map(csv_text, row.values()) for row in result.to_dicts())
    # Excel needs the byte order mark to read the file as UTF-8.
    return _file_response(text.getvalue().encode("utf-8-sig"), name)


@app.get("/api/report-details")
def report_details(user: GetUserDep, access: StatusesDep, date: str, code: str, catalog: str) -> Response:
    """Return what the user may see and recall of one report."""
    authorizer = Authorizer(user, access)
    details = sent_log.get_report_details(access, now(), reports.parse_day(date), code, catalog)
    verbs = [action.name for action in API_ACTIONS.values() if action.is_correction]
    subjects = [
        subject
        for subject in details.subjects
        if all(authorizer.is_allowed(verb, subject.dag_ids, catalog, details.asset_id) for verb in verbs)
    ]
    return json_response(
        {
            "may_see_addresses": details.may_see_addresses,
            "has_missed_readers": details.has_missed_readers,
            "subjects": subjects,
        }
    )


@app.get("/api/sent.csv")
def download_sent(access: StatusesDep, filters: api.SentFilters) -> Response:
    name = f"sent-{filters.day}.csv" if filters.day else "sent.csv"
    return _csv_response(SentRow._fields, queries.list_sent(access, filters), name)


@app.get("/api/timeline")
def timeline(user: GetUserDep, access: AccessDep, start: float, end: float, paused: bool = False) -> Response:
    jobs, problem = _load_jobs(user, access, start, end, paused)
    return json_response(page.build_timeline_data(jobs, (start, end), now()) | {"problem": problem})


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
    kind, time_zone = page.parse_export_format(kind), queries.parse_timezone(zone, "zone")
    jobs = list(filter_jobs(_load_jobs(user, access, start, end, paused)[0], search, tag))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"runs.{kind}")
        page.export(path, jobs, (start, end), time_zone, now())
        return _file_response(path.read_bytes(), path.name)


def _load_jobs(
    user: Any, access: Access, start: float, end: float, paused: bool
) -> tuple[list[Job], str | None]:
    """Return the timeline's jobs, and an error message if Data Services could not be read."""
    current_time = now()
    by_param = conf.get("delayjobs", "by_param", fallback="") or None
    jobs = build_forecast(
        start, end, current_time, access, paused=paused, by_param=by_param, reaching_in=True
    )
    try:
        repository = Repository.from_config()
    except RequestError as error:
        return jobs, str(error)
    if repository is None:
        return jobs, None
    scheduled = _read_repository(repository, int(time.monotonic() // _REPOSITORY_CACHE_SECONDS))
    if scheduled is None:
        return jobs, "The Data Services repository could not be read. The API server's log says why."
    allowed = get_auth_manager().filter_authorized_dag_ids(
        dag_ids={PREFIX + job.name for job in scheduled}, user=user, method="GET"
    )
    future_start = max(start, current_time.timestamp())
    jobs += [
        job.between(repository.zone, future_start, end) for job in scheduled if PREFIX + job.name in allowed
    ]
    return jobs, None


@lru_cache(maxsize=1)
def _read_repository(repository: Repository, period: int) -> list[ScheduledJob] | None:
    """Read the repository's jobs. The result is cached for all users until ``period`` changes."""
    try:
        return repository.read(_REPOSITORY_TIMEOUT_SECONDS)
    except RepositoryError:
        # The driver's error may include a login, so it is logged and not shown.
        log.exception("Omitting Data Services jobs from the timeline")
        return None

"""The routes of the Delays page. Airflow does not protect a plugin's routes, so this app requires a login."""

import csv
import io
import json
import logging
import tempfile
import time
from collections.abc import Sequence
from dataclasses import is_dataclass
from datetime import tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.configuration import conf
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, create_model

from airflow_delayjobs.admin.actions.execute import run_action
from airflow_delayjobs.admin.actions.registry import PAGE_ACTIONS, ActionRequest
from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.forecast.jobs import Job, filter_jobs
from airflow_delayjobs.admin.forecast.sap_data_services import (
    PREFIX,
    Repository,
    RepositoryError,
    ScheduledJob,
)
from airflow_delayjobs.admin.forecast.service import build_forecast
from airflow_delayjobs.admin.health_checks import find_quick_problems
from airflow_delayjobs.admin.views import lateness, reports, sent_log
from airflow_delayjobs.admin.views.corrections import WrongData
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.rows import DayRow, MonthRow, SentRow, row_to_dict
from airflow_delayjobs.admin.views.source_card import LateSource
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.time.walltime import parse_zone
from airflow_delayjobs.messaging.attachments.cells import csv_text
from airflow_delayjobs.readiness.result import format_value
from airflow_delayjobs.web import page
from airflow_delayjobs.web.permissions import AccessDep, Authorizer, StatusesDep, require_same_origin

log = logging.getLogger(__name__)
app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, dependencies=[Depends(get_user)])

_PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_REPOSITORY_CACHE_SECONDS = 300
_REPOSITORY_TIMEOUT_SECONDS = 15


def _json_response(data: Any) -> Response:
    def encode(value: Any) -> Any:
        return vars(value) if is_dataclass(value) else value.isoformat()

    body = json.dumps(data, default=encode, separators=(",", ":"))
    return Response(body, media_type="application/json", headers=_PRIVATE_HEADERS)


def _file_response(content: bytes, name: str) -> Response:
    headers = _PRIVATE_HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=page.FORMATS[page.parse_export_format(name)], headers=headers)


def _parse_zone(name: str) -> tzinfo:
    try:
        return parse_zone(name, "zone")
    except ValueError as error:
        raise RequestError(str(error)) from None


@app.exception_handler(RequestError)
def _handle_request_error(request: Request, error: RequestError) -> Response:
    return JSONResponse({"detail": str(error)}, 400)


@app.get("/")
def index() -> Response:
    """Serve the page. Other sites may not frame it, which prevents clickjacking."""
    framing = {"Content-Security-Policy": "frame-ancestors 'self'"}
    return HTMLResponse(page.render(), headers=_PRIVATE_HEADERS | framing)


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
    return _json_response(
        {"now": current_time.timestamp(), "sources": sources, "reports": late_reports, "wrong": wrong}
    )


class _ActionOptions(BaseModel):
    """The fields of a request that are not an action's arguments.

    :param agreed: The digest of the confirmed preview. Without it, nothing is changed.
    """

    catalog: str | None = None
    dag_ids: tuple[str, ...] = ()
    waits_only: bool = False
    zone: str = ""
    agreed: str | None = None


_ARGUMENT_FIELDS: dict[str, Any] = {
    argument.name: (str, "")
    for action in PAGE_ACTIONS.values()
    for argument in action.arguments
    if argument.name not in _ActionOptions.model_fields
}
_VERB: Any = Literal[tuple(PAGE_ACTIONS)]
ActionBody: Any = create_model("ActionBody", __base__=_ActionOptions, verb=(_VERB, ...), **_ARGUMENT_FIELDS)


@app.post("/api/act", dependencies=[Depends(require_same_origin)])
def admin_action(user: GetUserDep, access: StatusesDep, body: ActionBody) -> Response:
    request = ActionRequest(
        **body.model_dump(exclude={"agreed", "zone", "day"}),
        day=reports.parse_day(body.day) if body.day else None,
        zone=_parse_zone(body.zone) if body.zone else None,
    )
    authorize = Authorizer(user, access).authorize
    preview = run_action(
        request, now(), agreed=body.agreed, user=user.get_name(), access=access, authorize=authorize
    )
    return _json_response(preview)


@app.get("/api/lateness")
def lateness_view(access: StatusesDep, days: int = 30) -> Response:
    current_time = now()
    return _json_response(
        {"now": current_time.timestamp(), "sources": lateness.build_lateness_view(access, days, current_time)}
    )


@app.get("/api/problems")
def problems(access: AccessDep) -> Response:
    return _json_response([problem._asdict() for problem in find_quick_problems(access, now())])


def _find_reports(access: Access, day: str, month: str, search: str) -> reports.ReportRows:
    if month:
        return reports.rows_for_month(access, now(), reports.parse_month(month), search)
    return reports.rows_for_day(access, now(), reports.parse_day(day) if day else None, search)


def _reports_response(result: reports.ReportRows) -> Response:
    def to_dict(row: DayRow | MonthRow) -> dict[str, Any]:
        if isinstance(row, MonthRow):
            return row._asdict()
        corrected = row.correction and {"words": row.correction.label, "tone": row.correction.tone}
        return row._asdict() | {
            "words": row.state.info.label,
            "tone": row.state.info.tone,
            "corrected": corrected,
        }

    rows = [to_dict(row) for row in result.rows]
    return _json_response({"now": now().timestamp(), "day": result.day, "reports": rows, "note": result.note})


@app.get("/api/reports")
def report_rows(access: StatusesDep, day: str = "", month: str = "", search: str = "") -> Response:
    return _reports_response(_find_reports(access, day, month, search))


@app.get("/api/report")
def report_days(access: StatusesDep, month: str, code: str, catalog: str = "") -> Response:
    return _reports_response(
        reports.rows_for_report(access, now(), reports.parse_month(month), code, catalog)
    )


@app.get("/api/reports.csv")
def download_reports(
    access: StatusesDep, day: str = "", month: str = "", search: str = "", zone: str = "UTC"
) -> Response:
    result = _find_reports(access, day, month, search)
    period = f"{result.day:%Y-%m}" if month else result.day
    return _csv_response(
        (MonthRow if month else DayRow)._fields, result.rows, _parse_zone(zone), f"reports-{period}.csv"
    )


def _csv_response(columns: Sequence[str], rows: Sequence[Any], zone: tzinfo, name: str) -> Response:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(map(csv_text, row_to_dict(row, zone).values()) for row in rows)
    # Excel needs the byte order mark to read the file as UTF-8.
    return _file_response(text.getvalue().encode("utf-8-sig"), name)


@app.get("/api/sent")
def sent_rows(user: GetUserDep, access: StatusesDep, day: str, code: str, catalog: str) -> Response:
    run_date, authorizer = reports.parse_day(day), Authorizer(user, access)
    rows = [
        row._asdict() for row in sent_log.find_sent_rows(access, now(), run_date, code=code, catalog=catalog)
    ]
    details = sent_log.get_report_details(access, now(), run_date, code, catalog)
    verbs = [action.name for action in PAGE_ACTIONS.values() if action.is_correction]
    subjects = [
        subject
        for subject in details.subjects
        if all(authorizer.is_allowed(verb, subject.dag_ids, catalog, details.asset_id) for verb in verbs)
    ]
    return _json_response(
        {"rows": rows, "may_see_addresses": details.may_see_addresses, "subjects": subjects}
    )


@app.get("/api/sent.csv")
def download_sent(
    access: StatusesDep, day: str, code: str = "", catalog: str = "", zone: str = "UTC"
) -> Response:
    run_date = reports.parse_day(day)
    rows = sent_log.find_sent_rows(access, now(), run_date, code=code, catalog=catalog)
    return _csv_response(SentRow._fields, rows, _parse_zone(zone), f"sent-{run_date}.csv")


@app.get("/api/timeline")
def timeline(user: GetUserDep, access: AccessDep, start: float, end: float, paused: bool = False) -> Response:
    jobs, problem = _load_jobs(user, access, start, end, paused)
    return _json_response(page.build_timeline_data(jobs, (start, end), now()) | {"problem": problem})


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
    kind, time_zone = page.parse_export_format(kind), _parse_zone(zone)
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

"""The routes of the Delays page. Airflow leaves a plugin's routes open, so the login is required here."""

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
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel

from airflow_delayjobs.admin.actions import execute
from airflow_delayjobs.admin.actions.types import ActionPlan
from airflow_delayjobs.admin.actions.types import ActionRequest as ActRequest
from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.forecast.jobs import Job, filter_jobs
from airflow_delayjobs.admin.forecast.sap_data_services import (
    PREFIX,
    Repository,
    RepositoryError,
    ScheduledJob,
)
from airflow_delayjobs.admin.forecast.service import build_forecast
from airflow_delayjobs.admin.health_checks import quick_problems
from airflow_delayjobs.admin.views import lateness, reports, sent_log
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.rows import DayRow, MonthRow, SentRow, row_to_dict
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.time.walltime import parse_zone
from airflow_delayjobs.messaging.attachments.cells import csv_text
from airflow_delayjobs.readiness.result import format_value
from airflow_delayjobs.web import page
from airflow_delayjobs.web.permissions import AccessDep, Actor, StatusesDep, from_this_site

log = logging.getLogger(__name__)
app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, dependencies=[Depends(get_user)])

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_REPOSITORY_KEPT_SECONDS = 300
_REPOSITORY_PATIENCE_SECONDS = 15


def _json(data: Any) -> Response:
    def plain(value: Any) -> Any:
        return vars(value) if is_dataclass(value) else value.isoformat()

    body = json.dumps(data, default=plain, separators=(",", ":"))
    return Response(body, media_type="application/json", headers=_PRIVATE)


def _attachment(content: bytes, name: str) -> Response:
    headers = _PRIVATE | {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=page.FORMATS[page.export_format(name)], headers=headers)


def _zone(name: str) -> tzinfo:
    try:
        return parse_zone(name, "zone")
    except ValueError as error:
        raise RequestError(str(error)) from None


@app.exception_handler(RequestError)
def _refused(request: Request, error: RequestError) -> Response:
    return JSONResponse({"detail": str(error)}, 400)


@app.get("/")
def index() -> Response:
    """No other site may frame it, and so lead a click to one of its buttons."""
    framing = {"Content-Security-Policy": "frame-ancestors 'self'"}
    return HTMLResponse(page.render(), headers=_PRIVATE | framing)


@app.get("/api/now")
def now_view(user: GetUserDep, access: StatusesDep) -> Response:
    moment, actor = now(), Actor(user, access)
    sources, late_reports, wrong = build_now_view(access, moment)
    for late in sources:
        late.value = format_value(late.value)
        book = (late.catalog, late.asset_id)
        late.acts = {verb: ids for verb, ids in late.acts.items() if actor.may(verb, ids, *book)}
    for card in wrong:
        card.acts = {
            verb: ids
            for verb, ids in card.acts.items()
            if actor.may(verb, ids, card.catalog, card.asset_id, in_book=True)
        }
    return _json({"now": moment.timestamp(), "sources": sources, "reports": late_reports, "wrong": wrong})


class ActBody(BaseModel):
    """Without ``agreed``, which is the digest of the preview, nothing is changed."""

    verb: Literal["announce", "release", "cancel", "retry", "accept", "recall", "reissue"]
    source: str = ""
    report: str = ""
    day: str = ""
    waits_only: bool = False
    catalog: str | None = None
    dag_ids: tuple[str, ...] = ()
    eta: str = ""
    note: str = ""
    zone: str = ""
    agreed: str | None = None


@app.post("/api/act", dependencies=[Depends(from_this_site)])
def act(user: GetUserDep, access: StatusesDep, body: ActBody) -> Response:
    def authorize(planned: ActionPlan) -> None:
        name, asset_id = (planned.catalog.name, planned.catalog.asset_id) if planned.catalog else (None, None)
        if not Actor(user, access).may(body.verb, planned.dag_ids, name, asset_id, bool(planned.to_record)):
            right = "edit the catalog's asset" if body.verb == "announce" else "edit their task instances"
            right += " and the catalog's asset" if planned.to_record else ""
            raise HTTPException(
                403, f"This needs permission to read all of the source's DAGs, and to {right}."
            )

    request = ActRequest(
        **body.model_dump(exclude={"agreed", "zone", "day"}),
        day=reports.parse_day(body.day) if body.day else None,
        zone=_zone(body.zone) if body.zone else None,
    )
    return _json(
        execute.run_action(
            request, now(), agreed=body.agreed, user=user.get_name(), access=access, authorize=authorize
        )
    )


@app.get("/api/lateness")
def late_days(access: StatusesDep, days: int = 30) -> Response:
    moment = now()
    return _json({"now": moment.timestamp(), "sources": lateness.build_lateness_view(access, days, moment)})


@app.get("/api/problems")
def problems(access: AccessDep) -> Response:
    return _json([found._asdict() for found in quick_problems(access, now())])


def _reports(access: Access, day: str, month: str, search: str) -> reports.ReportRows:
    if month:
        return reports.rows_for_month(access, now(), reports.parse_month(month), search)
    return reports.rows_for_day(access, now(), reports.parse_day(day) if day else None, search)


def _shown(found: reports.ReportRows) -> Response:
    def with_words(row: DayRow | MonthRow) -> dict[str, Any]:
        if isinstance(row, MonthRow):
            return row._asdict()
        corrected = row.correction and {"words": row.correction.words, "tone": row.correction.tone}
        return row._asdict() | {
            "words": row.state.info.words,
            "tone": row.state.info.tone,
            "corrected": corrected,
        }

    rows = [with_words(row) for row in found.rows]
    return _json({"now": now().timestamp(), "day": found.day, "reports": rows, "note": found.note})


@app.get("/api/reports")
def report_rows(access: StatusesDep, day: str = "", month: str = "", search: str = "") -> Response:
    return _shown(_reports(access, day, month, search))


@app.get("/api/report")
def days_of_report(access: StatusesDep, month: str, code: str, catalog: str = "") -> Response:
    return _shown(reports.rows_for_report(access, now(), reports.parse_month(month), code, catalog))


@app.get("/api/reports.csv")
def download_reports(
    access: StatusesDep, day: str = "", month: str = "", search: str = "", zone: str = "UTC"
) -> Response:
    found = _reports(access, day, month, search)
    period = f"{found.day:%Y-%m}" if month else found.day
    return _csv((MonthRow if month else DayRow)._fields, found.rows, _zone(zone), f"reports-{period}.csv")


def _csv(columns: Sequence[str], rows: Sequence[Any], zone: tzinfo, name: str) -> Response:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(map(csv_text, row_to_dict(row, zone).values()) for row in rows)
    # Excel needs the byte order mark to read the names' accents.
    return _attachment(text.getvalue().encode("utf-8-sig"), name)


@app.get("/api/sent")
def sent_of_report(user: GetUserDep, access: StatusesDep, day: str, code: str, catalog: str) -> Response:
    run_date, actor = reports.parse_day(day), Actor(user, access)
    rows = sent_log.find_sent_rows(access, now(), run_date, code=code, catalog=catalog)
    opened = sent_log.report_details(access, now(), run_date, code, catalog)
    subjects = [
        one
        for one in opened.subjects
        if actor.may("recall", one.dag_ids, catalog, opened.asset_id, in_book=True)
    ]
    shown = [row._asdict() for row in rows]
    return _json({"rows": shown, "may_see_addresses": opened.may_see_addresses, "subjects": subjects})


@app.get("/api/sent.csv")
def download_sent(
    access: StatusesDep, day: str, code: str = "", catalog: str = "", zone: str = "UTC"
) -> Response:
    run_date = reports.parse_day(day)
    rows = sent_log.find_sent_rows(access, now(), run_date, code=code, catalog=catalog)
    return _csv(SentRow._fields, rows, _zone(zone), f"sent-{run_date}.csv")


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
    kind, local = page.export_format(kind), _zone(zone)
    jobs = list(filter_jobs(_jobs(user, access, start, end, paused)[0], search, tag))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"runs.{kind}")
        page.export(path, jobs, (start, end), local, now())
        return _attachment(path.read_bytes(), path.name)


def _jobs(user: Any, access: Access, start: float, end: float, paused: bool) -> tuple[list[Job], str | None]:
    """The timeline's rows, and what went wrong with Data Services, if anything did."""
    moment = now()
    by_param = conf.get("delayjobs", "by_param", fallback="") or None
    jobs = build_forecast(start, end, moment, access, paused=paused, by_param=by_param, reaching_in=True)
    try:
        repository = Repository.from_config()
    except RequestError as error:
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

"""The REST API. Its parameters, bodies and schemas are built from the registries of listings and actions."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from datetime import date, datetime
from typing import Annotated, Any, get_type_hints

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, ConfigDict, Field, create_model

from airflow_delayjobs.admin.actions.execute import ActionResult, parse_request, run_action
from airflow_delayjobs.admin.actions.registry import API_ACTIONS, Action, Argument
from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.health_checks import Problem
from airflow_delayjobs.admin.listings import queries
from airflow_delayjobs.admin.listings.registry import LISTINGS
from airflow_delayjobs.admin.views.rows import DayRow, MonthRow, SentRow
from airflow_delayjobs.admin.views.waiting_rows import WaitingRow
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.web.permissions import AccessDep, Authorizer, StatusesDep, require_same_origin

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Error(BaseModel):
    """The cause of a rejected request.

    The status is one of:

    - 400: a bad value, an unknown source or report, or nothing to act on.
    - 401: no token, or an expired one.
    - 403: a missing permission, or an action that relies on the login cookie and does not come from the
      Delays page.
    - 404: an unknown action.
    - 409: an idempotency key that was used for a different request.
    - 422: a missing, unknown or wrongly typed argument.
    """

    detail: str = Field(description="The error message")


router = APIRouter(prefix="/api/v1", responses={"4XX": {"model": Error}})


class _Input(BaseModel):
    """A request's parameters or body. Unknown names are rejected: a misspelt dry_run must not act."""

    model_config = ConfigDict(extra="forbid")


class _ActionBody(_Input):
    dry_run: bool = Field(False, description="Return the preview, and change nothing")
    digest: str | None = Field(
        None, description="A preview's digest. The action is rejected if its plan has changed"
    )
    timezone: str | None = Field(
        None, description="The zone of eta and of the response's times, if not the catalog's"
    )


class _ProblemFilters(_Input):
    quick: bool = Field(False, description="Run only the checks that need just the metadata database")


_API_OPTIONS: dict[str, Any] = {
    "waits_only": (bool, Field(False, description="Cancel the waits, even if the source is also recalled")),
    "dag_ids": (tuple[str, ...], Field((), description="For a source outside any catalog, only these DAGs")),
}


def json_response(data: Any, status: int = 200) -> Response:
    def encode(value: Any) -> Any:
        return vars(value) if is_dataclass(value) else value.isoformat()

    body = json.dumps(data, default=encode, separators=(",", ":"))
    return Response(body, status, media_type="application/json", headers=PRIVATE_HEADERS)


def describe_invalid_input(error: Mapping[str, Any]) -> str:
    """Turn one of pydantic's validation errors into a sentence that names the field."""
    place, *path = error["loc"]
    if place == "body" and (not path or error["type"] == "json_invalid"):
        return "The body must be a JSON object, sent with Content-Type: application/json."
    problem = "This route has no such argument" if error["type"] == "extra_forbidden" else error["msg"]
    return f"{'.'.join(map(str, path))}: {problem}."


def _build_fields(arguments: Iterable[Argument]) -> dict[str, Any]:
    return {
        argument.public_name: (
            (str | None, Field(None, description=argument.help))
            if argument.is_optional
            else (str, Field(description=argument.help))
        )
        for argument in arguments
    }


def _depend_on_filters(name: str) -> Any:
    """Build the dependency that parses a listing's filters from the query string."""
    model: Any = create_model(
        f"{name.title()}Filters", __base__=_Input, **_build_fields(LISTINGS[name].filters)
    )

    def parse(values: Annotated[model, Query()]) -> queries.Filters:
        return queries.parse_filters(values.model_dump())

    return Depends(parse)


WaitingFilters = Annotated[queries.Filters, _depend_on_filters("waiting")]
ReportFilters = Annotated[queries.Filters, _depend_on_filters("reports")]
SentFilters = Annotated[queries.Filters, _depend_on_filters("sent")]


def _build_row_model(row_type: type) -> Any:
    """Describe a named tuple as a JSON object. Pydantic alone would describe it as an array."""
    fields: dict[str, Any] = {name: (hint, ...) for name, hint in get_type_hints(row_type).items()}
    return create_model(row_type.__name__, **fields)


def _listing_route(name: str, summary: str, row_model: Any, **more_fields: Any) -> Callable[..., Any]:
    model = create_model(
        f"{name.title()}Listing",
        rows=(list[row_model], Field(description="The rows that the user may see")),
        as_of=(datetime, Field(description="When the rows were read")),
        warnings=(list[str], Field(description="The catalogs that are missing from the rows, and why")),
        **more_fields,
    )
    return router.get(f"/{name}", summary=summary, operation_id=name, response_model=model)


def _listing_response(result: queries.Result, access: Access, **more: Any) -> Response:
    as_of = now().astimezone(result.zone).isoformat(timespec="seconds")
    warnings = queries.find_book_errors(access)
    return json_response({"rows": result.to_dicts(), "as_of": as_of, "warnings": warnings, **more})


@_listing_route("waiting", LISTINGS["waiting"].help, _build_row_model(WaitingRow))
def waiting(access: StatusesDep, filters: WaitingFilters) -> Response:
    return _listing_response(queries.list_waiting(access, filters), access)


@_listing_route(
    "reports",
    LISTINGS["reports"].help,
    _build_row_model(DayRow) | _build_row_model(MonthRow),
    date=(date, Field(description="The run date, or the first day of the month")),
    note=(str, Field(description="Why there may be no rows")),
)
def reports(access: StatusesDep, filters: ReportFilters) -> Response:
    result = queries.list_reports(access, filters)
    return _listing_response(result, access, date=result.day, note=result.note)


@_listing_route("sent", LISTINGS["sent"].help, _build_row_model(SentRow))
def sent(access: StatusesDep, filters: SentFilters) -> Response:
    return _listing_response(queries.list_sent(access, filters), access)


@_listing_route("problems", "List the problems that the check command finds", _build_row_model(Problem))
def problems(access: AccessDep, filters: Annotated[_ProblemFilters, Query()]) -> Response:
    return _listing_response(queries.list_problems(access, filters.quick), access)


def _add_action_route(action: Action) -> None:
    fields = _build_fields(action.arguments) | {name: _API_OPTIONS[name] for name in action.api_options}
    model: Any = create_model(f"{action.name.title()}Body", __base__=_ActionBody, **fields)

    @router.post(
        f"/actions/{action.name}",
        summary=action.help,
        description=action.description,
        operation_id=action.name,
        response_model=ActionResult,
        dependencies=[Depends(require_same_origin)],
    )
    def run(
        user: GetUserDep,
        access: StatusesDep,
        body: model,
        idempotency_key: Annotated[
            str | None,
            Header(
                min_length=1,
                max_length=255,
                description="Up to 255 characters. If this user has already acted with it, nothing is done",
            ),
        ] = None,
    ) -> Response:
        values = body.model_dump()
        options = {name: values[name] for name in action.api_options}
        zone = queries.parse_timezone(body.timezone, "timezone") if body.timezone else None
        result = run_action(
            parse_request(action, values, zone=zone, **options),
            now(),
            dry_run=body.dry_run,
            digest=body.digest,
            idempotency_key=idempotency_key,
            user=user.get_name(),
            access=access,
            authorize=Authorizer(user, access).authorize,
        )
        return json_response(result)


for _action in API_ACTIONS.values():
    _add_action_route(_action)


@router.post("/actions/{name}", include_in_schema=False)
def unknown_action(name: str) -> Response:
    raise HTTPException(404, f"The API has no action {name!r}. It has: {', '.join(API_ACTIONS)}.")


@router.get("/openapi.json", include_in_schema=False)
def openapi_schema(request: Request) -> Response:
    servers = [{"url": request.scope.get("root_path") or "/"}]
    return json_response(get_openapi(title="Delay jobs", version="1", routes=router.routes, servers=servers))

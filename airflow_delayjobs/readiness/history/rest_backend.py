"""Read a DAG's runs through Airflow's REST API, which can filter runs of any age by their times."""

from __future__ import annotations

import re
import ssl
import time
import weakref
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import quote

import httpx
from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from airflow_delayjobs.common.run import Run, due_time
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.readiness.history.model import (
    IN_PROGRESS,
    HistoryEntry,
    HistoryError,
    HistoryTarget,
    HistoryUnavailableError,
    RunFilter,
    TaskStateLoader,
    TaskStates,
    Times,
    combine_mapped_states,
    combine_mapped_times,
)
from airflow_delayjobs.readiness.history.partial_runs import EarlierRun, iter_comparison_runs
from airflow_delayjobs.readiness.history.time_windows import TICK, Period

REQUEST_TIMEOUT_SECONDS = 60.0
PAGE_SIZE = 100

_RUN_STATES = frozenset({"running", "success", "failed"})


class RestApi:
    """A client that logs in with the connection's credentials. With no login, the password is a token.

    :param deadline: A ``time.monotonic()`` value by which every request must have finished.
    """

    def __init__(self, conn_id: str, deadline: float | None = None) -> None:
        connection = Connection.get(conn_id)
        self._deadline = deadline
        self._name = f"connection {conn_id!r}"
        self._login, self._password = connection.login, connection.password
        self._client = httpx.Client(base_url=build_base_url(connection), verify=_get_tls_verify(connection))
        weakref.finalize(self, self._client.close)
        self._log_in()

    def get(self, path: str, **parameters: Any) -> Any:
        """Fetch the JSON at this path under ``/api/v2``. Return None for "not found"."""
        response = self.request("GET", f"api/v2/{path}", params=parameters)
        return None if response.status_code == 404 else self.parse_json(response)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request to a path under the base URL, and log in again if the token has expired."""
        response = self._send(method, path, **options)
        if response.status_code == 401 and self._login:
            self._log_in()
            response = self._send(method, path, **options)
        return response

    def pages(
        self, path: str, key: str, size: int = PAGE_SIZE, **parameters: Any
    ) -> Iterator[dict[str, Any]]:
        """Yield the items of a paginated collection. The server may return pages smaller than ``size``."""
        offset = 0
        while True:
            page = self.get(path, limit=min(size, PAGE_SIZE), offset=offset, **parameters)
            if page is None or key not in page:
                raise HistoryError(f"The Airflow of {self._name} has no {path}.")
            yield from page[key]
            offset += len(page[key])
            if not page[key] or offset >= page["total_entries"]:
                return
            size = PAGE_SIZE

    def _log_in(self) -> None:
        token = self._password
        if self._login:
            self._client.headers.pop("Authorization", None)
            login = {"username": self._login, "password": self._password or ""}
            token = self.parse_json(self._send("POST", "auth/token", json=login)).get("access_token")
            if not token:
                raise HistoryError(f"The server of {self._name} gave no token. Is it an Airflow 3?")
            mask_secret(token)
        if token:
            self._client.headers["Authorization"] = f"Bearer {token.strip()}"

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        seconds = REQUEST_TIMEOUT_SECONDS if self._deadline is None else self._deadline - time.monotonic()
        try:
            if seconds <= 0:
                raise TimeoutError
            # Use a thread, because httpx's timeout covers neither DNS nor a slowly streamed response.
            request = run_in_thread(lambda: self._client.request(method, path, timeout=seconds, **options))
            response = request.result(seconds)
        except (TimeoutError, httpx.TimeoutException):
            raise HistoryUnavailableError(f"the Airflow of {self._name} did not respond in time") from None
        except httpx.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise HistoryError(
                    f"The certificate of {self._name} is not trusted: {error}. "
                    'Name its authority\'s file in the extra, as {"verify": "/path/ca.pem"}.'
                ) from None
            raise HistoryUnavailableError(f"the Airflow of {self._name} is unreachable: {error}") from None
        if response.is_server_error or response.status_code in (408, 429):
            raise HistoryUnavailableError(f"the Airflow of {self._name} returned {_format_status(response)}")
        return response

    def parse_json(self, response: httpx.Response) -> dict[str, Any]:
        """Return the body of a successful response, or raise an error that names the likely cause."""
        summary = f"The server of {self._name} returned {_format_status(response)} to {response.url.path}."
        if response.status_code in (401, 403):
            raise HistoryError(f"{summary} Check the login, its password, and that it may read the DAG.")
        if not response.is_success or "json" not in response.headers.get("content-type", ""):
            raise HistoryError(f"{summary} The connection's host must be that Airflow's [api] base_url.")
        return response.json()


def build_base_url(connection: Connection) -> httpx.URL:
    """Build the base URL from a connection, whose host may be a full URL.

    ``schema`` is the URL scheme or, in a connection defined as a URI, the path.
    """
    host, schema = (connection.host or "").strip(), (connection.schema or "").strip("/")
    scheme = "https" if connection.conn_type == "https" else "http"
    if schema.lower() in ("http", "https"):
        scheme, schema = schema.lower(), ""
    try:
        url = httpx.URL(host if "://" in host else f"{scheme}://{host}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if not url.host or url.scheme not in ("http", "https"):
        raise HistoryError(
            f"Connection {connection.conn_id!r} needs an Airflow's URL as its host, "
            "like 'https://airflow.example.com'."
        )
    path = (url.path.rstrip("/") or f"/{schema}").removesuffix("/api/v2")
    return url.copy_with(port=url.port or connection.port, path=path or "/")


def _get_tls_verify(connection: Connection) -> ssl.SSLContext | bool:
    verify = connection.extra_dejson.get("verify", True)
    return ssl.create_default_context(cafile=verify) if isinstance(verify, str) else verify is not False


def _format_status(response: httpx.Response) -> str:
    return f"{response.status_code} {response.reason_phrase}".strip()


class RestBackend:
    """The history backend that uses the REST API.

    :param excluded_run: The calling run, if it must not be counted.
    """

    def __init__(self, api: RestApi, target: HistoryTarget, excluded_run: Run | None) -> None:
        self._api = api
        self._target = target
        self._dag_path = f"dags/{quote(target.dag_id, safe='')}"
        if api.get(self._dag_path) is None:
            raise HistoryError(f"There is no DAG {target.dag_id!r} in the Airflow of api_conn_id.")
        if target.task_id and api.get(f"{self._dag_path}/tasks/{quote(target.task_id, safe='')}") is None:
            raise HistoryError(f"DAG {target.dag_id!r} has no task {target.task_id!r}.")
        self._excluded_run_id = None
        # Another Airflow may have the same DAG id and run id, but not the same start time.
        run = excluded_run and api.get(self._run_path(excluded_run.run_id))
        if excluded_run and run and _parse_timestamp(run["start_date"]) == excluded_run.started:
            self._excluded_run_id = excluded_run.run_id

    def list_newest(self) -> list[HistoryEntry]:
        limit = self._target.limit
        return list(
            islice(self._list_entries(limit + bool(self._excluded_run_id), order_by="-run_after"), limit)
        )

    def find_candidates(self, run_filter: RunFilter) -> Iterator[Iterable[HistoryEntry]]:
        filters: dict[str, Any] = {"order_by": "-end_date" if run_filter.latest else "-run_after"}
        filters |= _build_range_filter("start_date", run_filter.start) | _build_range_filter(
            "end_date", run_filter.end
        )
        if not self._target.task_id:
            filters["state"] = sorted(run_filter.states & _RUN_STATES)
        elif run_filter.states <= IN_PROGRESS:
            # A mapped task is also in progress if some instances are done and the rest are about to start.
            filters = {"order_by": "-run_after"}
            filters["state"] = [*sorted(IN_PROGRESS), "scheduled", "queued"]
        else:
            filters["state"] = sorted(run_filter.states)
        for field in ("run_after", "logical_date") if run_filter.due else ("",):
            for entry in self._list_entries(10, **filters, **_build_range_filter(field, run_filter.due)):
                yield [entry]

    def _list_entries(self, first_page: int, **filters: Any) -> Iterator[HistoryEntry]:
        return map(self._build_entry, self._list_items(first_page, **filters))

    def _list_items(self, first_page: int, **filters: Any) -> Iterator[dict[str, Any]]:
        target = self._target
        if target.pattern and (literals := re.findall(r"[\w:.+-]+", target.pattern.partition("[")[0])):
            filters["run_id_pattern"] = max(literals, key=len)  # the server matches it as a substring
        if target.task_id:
            items = self._list_task_instances("~", first_page, **filters)
        else:
            items = self._api.pages(f"{self._dag_path}/dagRuns", "dag_runs", first_page, **filters)
        seen = {self._excluded_run_id}  # also drops duplicates: a new run shifts the pages
        for item in items:
            run_id = item["dag_run_id"]
            if run_id not in seen and target.matches_run_id(run_id):
                seen.add(run_id)
                yield item

    def _build_entry(self, item: dict[str, Any]) -> HistoryEntry:
        instances = [item]
        if item.get("map_index", -1) >= 0:
            instances = list(self._list_task_instances(item["dag_run_id"], PAGE_SIZE)) or instances
        times = combine_mapped_times([_parse_times(instance) for instance in instances])
        state = combine_mapped_states(instance["state"] for instance in instances)
        run_id, loader = item["dag_run_id"], None
        if not self._target.task_id:
            run_after = datetime.fromisoformat(item["run_after"])
            loader = TaskStateLoader(
                partial(self._read_task_states, run_after, run_id),
                partial(self._read_comparison_runs, run_after),
            )
        return HistoryEntry(
            self._target.dag_id, run_id, self._get_due_time(item), state, lambda: times, task_loader=loader
        )

    def _read_task_states(self, run_after: datetime, run_id: str) -> TaskStates:
        """Read a run's task states. Filter by the run's time, since not every run id fits in a URL path."""
        filters: dict[str, Any] = {
            "order_by": "id",
            **_build_range_filter("run_after", Period(run_after, run_after)),
        }
        states: dict[str, list[str | None]] = {}
        for task in self._api.pages(f"{self._run_path('~')}/taskInstances", "task_instances", **filters):
            if task["dag_run_id"] == run_id:
                states.setdefault(task["task_id"], []).append(task["state"])
        return states

    def _read_comparison_runs(self, run_after: datetime, zone: tzinfo) -> list[TaskStates]:
        return [
            self._read_task_states(*run)
            for run in iter_comparison_runs(run_after, zone, self._find_success_before)
        ]

    def _find_success_before(self, before: datetime) -> EarlierRun | None:
        filters = _build_range_filter("run_after", Period(None, before - TICK))
        run = next(self._list_items(1, order_by="-run_after", state="success", **filters), None)
        return EarlierRun(datetime.fromisoformat(run["run_after"]), run["dag_run_id"]) if run else None

    def _get_due_time(self, item: dict[str, Any]) -> datetime:
        run_after, logical_date = (
            datetime.fromisoformat(item["run_after"]),
            _parse_timestamp(item["logical_date"]),
        )
        run_type = item.get("run_type") or item["dag_run_id"].partition("__")[0]  # task instances lack it
        is_ambiguous = "run_type" not in item and run_type not in ("scheduled", "backfill", "manual")
        if is_ambiguous and logical_date not in (None, run_after):
            run_type = (self._api.get(self._run_path(item["dag_run_id"])) or {}).get("run_type", "manual")
        return due_time(run_type, run_after, logical_date).astimezone(UTC)

    def _list_task_instances(self, run_id: str, first_page: int, **filters: Any) -> Iterator[dict[str, Any]]:
        path = f"{self._run_path(run_id)}/taskInstances"
        return self._api.pages(path, "task_instances", first_page, task_id=self._target.task_id, **filters)

    def _run_path(self, run_id: str) -> str:
        return f"{self._dag_path}/dagRuns/{quote(run_id, safe='')}"


def _build_range_filter(field: str, period: Period | None) -> dict[str, str]:
    ends = {"gte": period.first, "lte": period.last} if period else {}
    return {f"{field}_{side}": bound.isoformat() for side, bound in ends.items() if bound}


def _parse_timestamp(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text).astimezone(UTC) if text else None


def _parse_times(item: dict[str, Any]) -> Times:
    return _parse_timestamp(item["start_date"]), _parse_timestamp(item["end_date"])

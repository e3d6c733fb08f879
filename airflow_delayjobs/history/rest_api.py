"""A client for Airflow's REST API, configured by an HTTP connection."""

from __future__ import annotations

import ssl
import time
import weakref
from collections.abc import Iterator
from typing import Any

import httpx
from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.history.entries import HistoryError, HistoryUnavailableError

REQUEST_TIMEOUT_SECONDS = 60.0
PAGE_SIZE = 100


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
        response = self._send("GET", f"api/v2/{path}", params=parameters)
        if response.status_code == 401 and self._login:  # the token has expired
            self._log_in()
            response = self._send("GET", f"api/v2/{path}", params=parameters)
        return None if response.status_code == 404 else self._parse_json(response)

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
            token = self._parse_json(self._send("POST", "auth/token", json=login)).get("access_token")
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

    def _parse_json(self, response: httpx.Response) -> dict[str, Any]:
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

"""Queries over any common-sql connection that end on time, and leave nothing running on the server."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.durations import duration_text
from airflow_delayjobs.common.threads import in_thread
from airflow_delayjobs.sql.errors import is_outage
from airflow_delayjobs.waiting.readiness import judge
from airflow_delayjobs.waiting.wait import Answer, BrokenCheckError

if TYPE_CHECKING:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

Parameters = Mapping[str, Any] | Sequence[Any] | None
_CANCEL_SECONDS = 2


class DatabaseUnavailableError(Exception):
    """The database is unreachable, blocked or too slow: worth asking again."""


def sql_hook(conn_id: str) -> DbApiHook:
    from airflow.providers.common.sql.hooks.sql import DbApiHook
    from airflow.providers.common.sql.operators.sql import BaseSQLOperator

    hook = BaseSQLOperator.get_hook(conn_id)
    if not isinstance(hook, DbApiHook):
        raise ValueError(f"The connection {conn_id!r} is not a SQL database: it has a {type(hook).__name__}.")
    return hook


def check_arguments(conn_id: Any, sql: Any, parameters: Any) -> None:
    """Refuse, when the DAG is parsed, what cannot be a query. Another task's output is taken on trust."""
    for name, value in (("conn_id", conn_id), ("sql", sql)):
        if not (value.strip() if isinstance(value, str) else hasattr(value, "operator")):
            raise ValueError(f"{name}={value!r} must be one text that is not empty.")
    if not (isinstance(parameters, Mapping | list | tuple | None) or hasattr(parameters, "operator")):
        raise ValueError(f"parameters={parameters!r} must be a dict or a list, as the database driver takes.")


class Query:
    """One run of one query, on a connection of its own, which is never committed."""

    def __init__(self, conn_id: str, sql: str, parameters: Parameters) -> None:
        self.conn_id = conn_id
        self.sql = sql
        self.parameters = tuple(parameters) if isinstance(parameters, list) else parameters
        self.reading: Future[list[tuple[Any, ...]]] | None = None
        self._handles: list[Any] = []
        self._cancelled = False

    def check(self, ready_when: str, seconds: float) -> Answer:
        try:
            rows = self.rows(1, seconds)
        except DatabaseUnavailableError as error:
            return Answer(problem=str(error))
        return judge(rows[0] if rows else None, ready_when)

    def rows(self, most: int, seconds: float, hook: DbApiHook | None = None) -> list[tuple[Any, ...]]:
        """The first ``most`` rows. Returns or raises after ``seconds`` even if the driver hangs."""
        self.reading = in_thread(partial(self._read, hook or sql_hook(self.conn_id), most, seconds))
        try:
            error = self.reading.exception(seconds)
        except TimeoutError:
            with contextlib.suppress(TimeoutError):
                self.cancel().exception(_CANCEL_SECONDS)
            raise DatabaseUnavailableError(f"the database took over {duration_text(seconds)}") from None
        if error and is_outage(error):
            raise DatabaseUnavailableError(" ".join(str(error).split())[:300] or repr(error)) from error
        return self.reading.result()

    def cancel(self) -> Future[None]:
        """Tell the server to stop, without blocking."""
        self._cancelled = True
        return in_thread(self._interrupt)

    def _interrupt(self) -> None:
        for handle, name in itertools.product(self._handles, ("cancel_safe", "cancel", "interrupt")):
            if stop := getattr(handle, name, None):
                stop()
                return

    def _read(self, hook: DbApiHook, most: int, seconds: float) -> list[tuple[Any, ...]]:
        with contextlib.closing(hook.get_conn()) as connection:
            driver = type(connection).__module__.partition(".")[0]
            if driver == "pymssql":
                # It cannot be cancelled from another thread, but at its own timeout it drops the connection.
                connection._conn.query_timeout = math.ceil(seconds)
                cursor = connection.cursor(as_dict=False)
            else:
                cursor = connection.cursor("delayjobs") if driver == "psycopg2" else connection.cursor()
            self._handles = [connection, cursor]
            if self._cancelled:
                return []
            arguments = (self.sql, self.parameters) if self.parameters else (self.sql,)
            if driver == "psycopg":  # its execute() would bring the whole result over
                with contextlib.closing(cursor.stream(*arguments)) as stream:
                    rows = list(itertools.islice(stream, most))
            else:
                cursor.execute(*arguments)
                if cursor.description is None and driver != "psycopg2":
                    raise BrokenCheckError("The SQL gives no result. It must be a query, such as a SELECT.")
                rows = cursor.fetchmany(most)
            return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]

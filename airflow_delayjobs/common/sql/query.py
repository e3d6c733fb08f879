"""Run queries on any common-sql connection, with a timeout that also cancels them on the server."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sql.errors import is_outage
from airflow_delayjobs.common.sql.postgres import psycopg2_cursor, psycopg_cursor
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.common.time.durations import format_duration

if TYPE_CHECKING:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

Parameters = Mapping[str, Any] | Sequence[Any] | None
_CANCEL_SECONDS = 2
_BATCH_SIZE = 1000
# Jinja keeps the byte order mark of a .sql file, and an included file's ends up in mid-query.
_BYTE_ORDER_MARK = re.compile(r"(?<![^\s(])\ufeff")
_pymssql = threading.local()


class DatabaseUnavailableError(Exception):
    """The database is unreachable, blocked or too slow. The query can be retried."""


def sql_hook(conn_id: str) -> DbApiHook:
    from airflow.providers.common.sql.hooks.sql import DbApiHook
    from airflow.providers.common.sql.operators.sql import BaseSQLOperator

    hook = BaseSQLOperator.get_hook(conn_id)
    if not isinstance(hook, DbApiHook):
        raise ValueError(f"The connection {conn_id!r} is not a SQL database: it has a {type(hook).__name__}.")
    return hook


def check_arguments(conn_id: Any, sql: Any, parameters: Any) -> None:
    """Validate a query's arguments when the DAG is parsed. Another task's output is not validated."""
    for name, value in (("conn_id", conn_id), ("sql", sql)):
        if not (value.strip() if isinstance(value, str) else hasattr(value, "operator")):
            raise ValueError(f"{name}={value!r} must be a non-empty string.")
    if not (isinstance(parameters, Mapping | list | tuple | None) or hasattr(parameters, "operator")):
        raise ValueError(f"parameters={parameters!r} must be a dict or a list, as the database driver takes.")


class Query:
    """One execution of a query, on its own connection, which is closed without a commit."""

    def __init__(self, conn_id: str, sql: str, parameters: Parameters) -> None:
        self.conn_id = conn_id
        sql = _BYTE_ORDER_MARK.sub("", sql)
        values = tuple(parameters) if isinstance(parameters, list) else parameters
        self._statement = (sql, values) if values else (sql,)
        self.pending_rows: Future[list[Sequence[Any]]] | None = None
        self.logged_in = False
        self._stop: Any = None
        self._cancelled = False

    def rows(self, limit: int, seconds: float, hook: DbApiHook | None = None) -> list[Sequence[Any]]:
        """Return the first ``limit`` rows. Returns or raises within ``seconds``, even if the driver hangs."""
        self.pending_rows = run_in_thread(partial(self._read, hook or sql_hook(self.conn_id), limit))
        try:
            error = self.pending_rows.exception(seconds)
        except TimeoutError:
            wait([self.cancel()], _CANCEL_SECONDS)
            raise DatabaseUnavailableError(f"the database took over {format_duration(seconds)}") from None
        if error and is_outage(error):
            raise DatabaseUnavailableError(" ".join(str(error).split())[:300] or repr(error)) from error
        return self.pending_rows.result()

    @contextlib.contextmanager
    def stream(self) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
        """Yield the column names and an iterator over all rows."""
        with self._cursor(sql_hook(self.conn_id), all_rows=True) as (driver, cursor):
            first = self._execute(driver, cursor, _BATCH_SIZE)
            yield [column[0] or "" for column in cursor.description], _iter_rows(driver, cursor, first)

    def cancel(self) -> Future[None]:
        """Cancel the query on the server, if the driver supports it. Does not block."""
        self._cancelled = True
        return run_in_thread(self._stop or (lambda: None))

    def _read(self, hook: DbApiHook, limit: int) -> list[Sequence[Any]]:
        with self._cursor(hook, all_rows=False) as (driver, cursor):
            if self._cancelled:
                return []
            if driver != "psycopg":
                return self._execute(driver, cursor, limit)
            with contextlib.closing(cursor.stream(*self._statement)) as rows:  # also runs SHOW and CALL
                return list(itertools.islice(rows, limit))

    def _execute(self, driver: str, cursor: Any, count: int) -> list[Sequence[Any]]:
        cursor.execute(*self._statement)
        while driver == "pyodbc" and not cursor.description and cursor.nextset():
            pass  # each earlier statement of a batch gives its row count
        if not cursor.description and driver != "psycopg2":  # it sets description after a fetch
            raise ValueError("The SQL gives no result. It must be a query, such as a SELECT.")
        return _fetch(cursor, count)

    @contextlib.contextmanager
    def _cursor(self, hook: DbApiHook, all_rows: bool) -> Iterator[tuple[str, Any]]:
        with contextlib.closing(hook.get_conn()) as connection, contextlib.ExitStack() as stack:
            self.logged_in = True
            driver = type(connection).__module__.partition(".")[0]
            cursor = _new_cursor(connection, driver, all_rows)
            cancel_methods = itertools.product((connection, cursor), ("cancel_safe", "cancel", "interrupt"))
            self._stop = next(
                (getattr(handle, name) for handle, name in cancel_methods if hasattr(handle, name)), None
            )
            if driver == "sqlite3" and not connection.in_transaction:
                cursor.execute("BEGIN")  # otherwise a DROP would be committed immediately
            if driver == "pymssql":
                # pymssql cannot cancel from another thread, and before 2.4.8 its timeout is process-wide.
                # Shut down the socket instead. The driver exposes it only to the wait callback.
                import_module(driver).set_wait_callback(partial(setattr, _pymssql, "fileno"))
                cursor.execute("SET NOEXEC OFF")  # a no-op that triggers the callback
                server_socket = stack.enter_context(socket.socket(fileno=os.dup(_pymssql.fileno)))
                self._stop = partial(server_socket.shutdown, socket.SHUT_RDWR)
            try:
                yield driver, cursor
            except BaseException:
                wait([self.cancel()], _CANCEL_SECONDS)
                raise
            finally:
                with contextlib.suppress(Exception):
                    cursor.close()


def _new_cursor(connection: Any, driver: str, all_rows: bool) -> Any:
    """Create a server-side cursor that returns tuples, because two columns may have the same name."""
    if driver == "psycopg":
        return psycopg_cursor(connection, "delayjobs" if all_rows else "")
    if driver == "psycopg2":
        return psycopg2_cursor(connection, "delayjobs")
    if driver in ("MySQLdb", "pymysql"):
        return connection.cursor(import_module(f"{driver}.cursors").SSCursor)
    return connection.cursor(as_dict=False) if driver == "pymssql" else connection.cursor()


def _fetch(cursor: Any, count: int) -> list[Sequence[Any]]:
    rows = cursor.fetchmany(count)
    return list(map(tuple, map(dict.values, rows) if rows and isinstance(rows[0], dict) else rows))


def _iter_rows(driver: str, cursor: Any, batch: list[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    while batch:
        yield from batch
        if driver == "pymssql" and len(batch) < _BATCH_SIZE:
            break  # another fetch would return the next result set's rows under this header
        batch = _fetch(cursor, _BATCH_SIZE)
    # Reading to the end also raises an error that a procedure gives after its rows.
    while driver in ("pymssql", "pyodbc") and cursor.nextset():
        if cursor.description:
            raise ValueError("The SQL gives several results. Give sql a dict of sheet names and queries.")


@contextlib.contextmanager
def stream_rows(
    conn_id: str, sql: str, parameters: Parameters, seconds: float | None = None
) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """Run a query, and yield its column names and an iterator over its rows.

    :param seconds: The task's time limit, for drivers that Airflow's timeout signal cannot interrupt.
    """
    query = Query(conn_id, sql, parameters)
    timer = threading.Timer(seconds or threading.TIMEOUT_MAX, query.cancel)
    timer.start()
    try:
        with query.stream() as result:
            yield result
    finally:
        timer.cancel()

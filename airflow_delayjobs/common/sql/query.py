"""Queries over any common-sql connection that end on time, and leave nothing running on the server.

A query's whole result, a few rows at a time.
"""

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
_BATCH = 1000
# Jinja leaves it where a .sql file begins, which after an include is not the start.
_BYTE_ORDER_MARK = re.compile(r"(?<![^\s(])\ufeff")
_pymssql = threading.local()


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
    """One run of one query, on a connection of its own, which is closed without a commit."""

    def __init__(self, conn_id: str, sql: str, parameters: Parameters) -> None:
        self.conn_id = conn_id
        sql = _BYTE_ORDER_MARK.sub("", sql)
        values = tuple(parameters) if isinstance(parameters, list) else parameters
        self._statement = (sql, values) if values else (sql,)
        self.reading: Future[list[Sequence[Any]]] | None = None
        self.logged_in = False
        self._stop: Any = None
        self._cancelled = False

    def rows(self, most: int, seconds: float, hook: DbApiHook | None = None) -> list[Sequence[Any]]:
        """The first ``most`` rows. Returns or raises after ``seconds`` even if the driver hangs."""
        self.reading = run_in_thread(partial(self._read, hook or sql_hook(self.conn_id), most))
        try:
            error = self.reading.exception(seconds)
        except TimeoutError:
            wait([self.cancel()], _CANCEL_SECONDS)
            raise DatabaseUnavailableError(f"the database took over {format_duration(seconds)}") from None
        if error and is_outage(error):
            raise DatabaseUnavailableError(" ".join(str(error).split())[:300] or repr(error)) from error
        return self.reading.result()

    @contextlib.contextmanager
    def stream(self) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
        """The column names, and all the rows."""
        with self._cursor(sql_hook(self.conn_id), whole=True) as (driver, cursor):
            first = self._execute(driver, cursor, _BATCH)
            yield [column[0] or "" for column in cursor.description], _all_rows(driver, cursor, first)

    def cancel(self) -> Future[None]:
        """Tell the server to stop, if the driver can, without blocking."""
        self._cancelled = True
        return run_in_thread(self._stop or (lambda: None))

    def _read(self, hook: DbApiHook, most: int) -> list[Sequence[Any]]:
        with self._cursor(hook, whole=False) as (driver, cursor):
            if self._cancelled:
                return []
            if driver != "psycopg":
                return self._execute(driver, cursor, most)
            with contextlib.closing(cursor.stream(*self._statement)) as rows:  # this takes a SHOW or a CALL
                return list(itertools.islice(rows, most))

    def _execute(self, driver: str, cursor: Any, count: int) -> list[Sequence[Any]]:
        cursor.execute(*self._statement)
        while driver == "pyodbc" and not cursor.description and cursor.nextset():
            pass  # each earlier statement of a batch gives its row count
        if not cursor.description and driver != "psycopg2":  # which has the columns only after a fetch
            raise ValueError("The SQL gives no result. It must be a query, such as a SELECT.")
        return _fetch(cursor, count)

    @contextlib.contextmanager
    def _cursor(self, hook: DbApiHook, whole: bool) -> Iterator[tuple[str, Any]]:
        with contextlib.closing(hook.get_conn()) as connection, contextlib.ExitStack() as stack:
            self.logged_in = True
            driver = type(connection).__module__.partition(".")[0]
            cursor = _new_cursor(connection, driver, whole)
            ways = itertools.product((connection, cursor), ("cancel_safe", "cancel", "interrupt"))
            self._stop = next((getattr(handle, name) for handle, name in ways if hasattr(handle, name)), None)
            if driver == "sqlite3" and not connection.in_transaction:
                cursor.execute("BEGIN")  # or else a DROP would take effect at once
            if driver == "pymssql":
                # No other thread may cancel its query, and before 2.4.8 its time limit is the process's.
                # So the socket is shut, which the driver shows only to a callback, as it awaits an answer.
                import_module(driver).set_wait_callback(partial(setattr, _pymssql, "fileno"))
                cursor.execute("SET NOEXEC OFF")  # changes nothing
                line = stack.enter_context(socket.socket(fileno=os.dup(_pymssql.fileno)))
                self._stop = partial(line.shutdown, socket.SHUT_RDWR)
            try:
                yield driver, cursor
            except BaseException:
                wait([self.cancel()], _CANCEL_SECONDS)
                raise
            finally:
                with contextlib.suppress(Exception):
                    cursor.close()


def _new_cursor(connection: Any, driver: str, whole: bool) -> Any:
    """One that leaves the result on the server and gives tuples, as two columns may have one name."""
    if driver == "psycopg":
        return psycopg_cursor(connection, "delayjobs" if whole else "")
    if driver == "psycopg2":
        return psycopg2_cursor(connection, "delayjobs")
    if driver in ("MySQLdb", "pymysql"):
        return connection.cursor(import_module(f"{driver}.cursors").SSCursor)
    return connection.cursor(as_dict=False) if driver == "pymssql" else connection.cursor()


def _fetch(cursor: Any, count: int) -> list[Sequence[Any]]:
    return [tuple(row.values() if isinstance(row, dict) else row) for row in cursor.fetchmany(count)]


def _all_rows(driver: str, cursor: Any, batch: list[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    while batch:
        yield from batch
        if driver == "pymssql" and len(batch) < _BATCH:
            break  # one more fetch would run on into the next result, under this one's header
        batch = _fetch(cursor, _BATCH)
    # Reading to the end also raises an error that a procedure gives after its rows.
    while driver in ("pymssql", "pyodbc") and cursor.nextset():
        if cursor.description:
            raise ValueError("The SQL gives several results. Give sql a dict of sheet names and queries.")


@contextlib.contextmanager
def stream_rows(
    conn_id: str, sql: str, parameters: Parameters, seconds: float | None = None
) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """The column names and the rows.

    :param seconds: The task's time limit, for the drivers that the task's own alarm cannot interrupt.
    """
    query = Query(conn_id, sql, parameters)
    timer = threading.Timer(seconds or threading.TIMEOUT_MAX, query.cancel)
    timer.start()
    try:
        with query.stream() as result:
            yield result
    finally:
        timer.cancel()

"""A query's whole result, a few rows at a time."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

from airflow_delayjobs.sql.query import Parameters, sql_hook

_BATCH = 1000


@contextlib.contextmanager
def stream_rows(
    conn_id: str, sql: str, parameters: Parameters, seconds: float | None = None
) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """The column names and the rows, on a connection of their own, which is never committed.

    :param seconds: The task's time limit, for pymssql, which the task's own alarm cannot interrupt.
    """
    with contextlib.closing(sql_hook(conn_id).get_conn()) as connection:
        driver = type(connection).__module__.partition(".")[0]
        if driver == "pymssql" and seconds:
            connection._conn.query_timeout = math.ceil(seconds)
        cursor = _cursor(connection, driver)
        try:
            if parameters:
                cursor.execute(sql, parameters if isinstance(parameters, Mapping) else tuple(parameters))
            else:
                cursor.execute(sql)
            # psycopg2 knows the columns only after a fetch.
            first = cursor.fetchmany(_BATCH) if cursor.description or driver == "psycopg2" else []
            if not cursor.description:
                raise ValueError("The SQL gives no result. It must be a query, such as a SELECT.")
            yield [column[0] or "" for column in cursor.description], _rows(cursor, driver, first)
        except BaseException:
            with contextlib.suppress(Exception):  # leave nothing running on the server, if the driver can
                connection.cancel()
            raise
        finally:
            with contextlib.suppress(Exception):
                cursor.close()


def _cursor(connection: Any, driver: str) -> Any:
    """One that leaves the result on the server and gives tuples, as two columns may have one name."""
    if driver == "psycopg":
        return connection.cursor("delayjobs", row_factory=import_module("psycopg.rows").tuple_row)
    if driver == "psycopg2":
        return connection.cursor("delayjobs", cursor_factory=import_module("psycopg2.extensions").cursor)
    if driver == "pymssql":
        return connection.cursor(as_dict=False)
    if driver in ("MySQLdb", "pymysql"):
        return connection.cursor(import_module(f"{driver}.cursors").SSCursor)
    return connection.cursor()


def _rows(cursor: Any, driver: str, batch: Sequence[Any]) -> Iterator[Sequence[Any]]:
    while batch:
        for row in batch:
            yield tuple(row.values()) if isinstance(row, dict) else row
        if driver == "pymssql" and len(batch) < _BATCH:
            break  # one more fetch would run on into the next result, under this one's header
        batch = cursor.fetchmany(_BATCH)
    # Reading to the end also raises an error that a procedure gives after its rows.
    while driver in ("pymssql", "pyodbc") and cursor.nextset():
        if cursor.description:
            raise ValueError("The SQL gives several results. Give sql a dict of sheet names and queries.")

"""Run queries on any common-sql connection, with a timeout that also cancels them on the server."""

from __future__ import annotations

import contextlib
import itertools
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sql.adapters import adapter_for_connection_type, adapter_for_driver
from airflow_delayjobs.common.sql.adapters.base import BATCH_SIZE, Adapter, Row, Statement
from airflow_delayjobs.common.sql.errors import is_outage
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.common.time.durations import format_duration

if TYPE_CHECKING:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

Parameters = Mapping[str, Any] | Sequence[Any] | None
_CANCEL_SECONDS = 2
_CANCEL_AGAIN_SECONDS = (1, 2, 4, 8, 16)
# Jinja keeps the byte order mark of a .sql file, and an included file's ends up in mid-query.
_BYTE_ORDER_MARK = re.compile(r"(?<![^\s(])\ufeff")


class DatabaseUnavailableError(Exception):
    """The database is unreachable, blocked or too slow. The query can be retried."""


def sql_hook(conn_id: str) -> DbApiHook:
    from airflow.providers.common.sql.hooks.sql import DbApiHook
    from airflow.sdk import BaseHook

    connection = BaseHook.get_connection(conn_id)
    hook = adapter_for_connection_type(connection.conn_type).create_hook(connection)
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
        self._sql = _BYTE_ORDER_MARK.sub("", sql)
        self._parameters = tuple(parameters) if isinstance(parameters, list) else parameters
        self.pending_rows: Future[list[Row]] | None = None
        self.logged_in = False
        self._adapter: Adapter | None = None
        self._cancelled = False
        self._ended = threading.Event()

    def rows(self, limit: int, seconds: float, hook: DbApiHook | None = None) -> list[Row]:
        """Return the first ``limit`` rows. Returns or raises within ``seconds``, even if the driver hangs."""
        self.pending_rows = run_in_thread(partial(self._read, hook or sql_hook(self.conn_id), limit, seconds))
        try:
            error = self.pending_rows.exception(seconds)
        except TimeoutError:
            wait([self.cancel()], _CANCEL_SECONDS)
            raise DatabaseUnavailableError(f"the database took over {format_duration(seconds)}") from None
        if error and is_outage(error):
            raise DatabaseUnavailableError(" ".join(str(error).split())[:300] or repr(error)) from error
        return self.pending_rows.result()

    @contextlib.contextmanager
    def stream(self, seconds: float | None = None) -> Iterator[tuple[list[str], Iterator[Row]]]:
        """Yield the column names and an iterator over all rows."""
        with self._connect(sql_hook(self.conn_id), None, seconds) as adapter:
            first = adapter.first_rows(BATCH_SIZE)
            yield adapter.column_names(), itertools.chain.from_iterable(self._read_batches(adapter, first))

    def cancel(self) -> Future[None]:
        """Cancel the query on the server, if the database supports it. Does not block."""
        was_cancelled, self._cancelled = self._cancelled, True
        adapter = self._adapter
        if adapter is None or self._ended.is_set():
            return run_in_thread(lambda: None)
        if not was_cancelled:
            run_in_thread(partial(self._cancel_again, adapter))
        return run_in_thread(adapter.cancel)

    def _cancel_again(self, adapter: Adapter) -> None:
        """Repeat the cancellation, which does nothing until the server has accepted the query."""
        for seconds in _CANCEL_AGAIN_SECONDS:
            if self._ended.wait(seconds):
                return
            run_in_thread(adapter.cancel)

    def _raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise DatabaseUnavailableError("the query was cancelled")

    def _read(self, hook: DbApiHook, limit: int, seconds: float) -> list[Row]:
        with self._connect(hook, limit, seconds) as adapter:
            return adapter.first_rows(limit)

    def _read_batches(self, adapter: Adapter, first: list[Row]) -> Iterator[list[Row]]:
        for batch in adapter.batches(first):
            yield batch
            self._raise_if_cancelled()
        self._raise_if_cancelled()  # some drivers end a cancelled result as if it were complete

    @contextlib.contextmanager
    def _connect(self, hook: DbApiHook, limit: int | None, seconds: float | None) -> Iterator[Adapter]:
        statement = Statement(self._sql, self._parameters, limit, seconds)
        with contextlib.closing(hook.get_conn()) as connection:
            self.logged_in = True
            adapter = self._adapter = adapter_for_driver(connection)(hook, connection, statement)
            try:
                self._raise_if_cancelled()
                yield adapter
            except BaseException:
                wait([self.cancel()], _CANCEL_SECONDS)
                raise
            finally:
                self._ended.set()
                adapter.close()


@contextlib.contextmanager
def stream_rows(
    conn_id: str, sql: str, parameters: Parameters, seconds: float | None = None
) -> Iterator[tuple[list[str], Iterator[Row]]]:
    """Run a query, and yield its column names and an iterator over its rows.

    :param seconds: The task's time limit, for drivers that Airflow's timeout signal cannot interrupt.
    """
    query = Query(conn_id, sql, parameters)
    timer = threading.Timer(seconds or threading.TIMEOUT_MAX, query.cancel)
    timer.start()
    try:
        with query.stream(seconds) as result:
            yield result
    finally:
        timer.cancel()

"""A query's whole result, a few rows at a time."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from airflow_delayjobs.sql.query import Parameters, Query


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

"""Sessions on the metadata database."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from airflow.utils.session import create_session
from sqlalchemy import bindparam, text, true
from sqlalchemy.orm import Session as Session

_PROCESS_CONTEXT = "_AIRFLOW_PROCESS_CONTEXT"


@contextmanager
def open_session() -> Iterator[Session]:
    """Open an unscoped session on the metadata database. It commits on exit."""
    with create_session(scoped=False) as session:
        if session.get_bind().dialect.name == "postgresql":
            session.execute(text("SET LOCAL jit = off"))  # JIT compilation takes longer than our queries
        yield session


@contextmanager
def use_database_connections() -> Iterator[None]:
    """Let hooks find connections in the metadata database, as ``airflow connections test`` does."""
    if _PROCESS_CONTEXT in os.environ:  # the API server sets it itself
        yield
        return
    os.environ[_PROCESS_CONTEXT] = "server"
    try:
        yield
    finally:
        del os.environ[_PROCESS_CONTEXT]


def in_values(column: Any, values: Collection[str] | None) -> Any:
    """Build an ``IN`` condition that is not bound by the driver's parameter limit. None matches all."""
    if values is None:
        return true()
    return column.in_(bindparam(None, sorted(values), expanding=True, literal_execute=True))

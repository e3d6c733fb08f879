"""Sessions on the metadata database."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from airflow.utils.session import create_session
from sqlalchemy import bindparam, text, true
from sqlalchemy.orm import Session as Session


@contextmanager
def open_session() -> Iterator[Session]:
    """Open an unscoped session on the metadata database. It commits on exit."""
    with create_session(scoped=False) as session:
        if session.get_bind().dialect.name == "postgresql":
            session.execute(text("SET LOCAL jit = off"))  # JIT compilation takes longer than our queries
        yield session


def in_values(column: Any, values: Collection[str] | None) -> Any:
    """Build an ``IN`` condition that is not bound by the driver's parameter limit. None matches all."""
    if values is None:
        return true()
    return column.in_(bindparam(None, sorted(values), expanding=True, literal_execute=True))

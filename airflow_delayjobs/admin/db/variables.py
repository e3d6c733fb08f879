"""Read and atomically replace a Variable in the metadata database, whatever the secrets backend."""

from __future__ import annotations

from airflow.models.variable import Variable
from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from airflow_delayjobs.admin.db.connection import Session, open_session


def read_variable(session: Session, key: str) -> str | None:
    variable = session.scalar(select(Variable).where(Variable.key == key))
    return variable.get_val() if variable else None


def compare_and_set_variable(key: str, expected: str | None, value: str, description: str) -> bool:
    """Set a Variable only if it still has the expected value, and return whether it was set."""
    try:
        with open_session() as session:
            # SQLite ignores FOR UPDATE, and an encrypted value cannot be compared in SQL. An UPDATE locks
            # the row on every database.
            session.execute(update(Variable).where(Variable.key == key).values(description=description))
            variable = session.scalar(select(Variable).where(Variable.key == key))
            if (variable.get_val() if variable else None) != expected:
                return False
            if variable:
                variable.set_val(value)
            else:
                session.add(Variable(key, value, description))
    except IntegrityError:  # Another process has just created it.
        return False
    return True

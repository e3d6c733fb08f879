"""Run one query through a DB-API driver. Subclasses override what their database does differently."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Row = Sequence[Any]
BATCH_SIZE = 1000
# Connection lost, out of resources, shut down or cancelled, deadlock, lock not available, ODBC timeout.
OUTAGE_SQLSTATES = ("08", "53", "57", "40001", "40P01", "55P03", "HYT")


@dataclass(frozen=True)
class Statement:
    """A query to run.

    :param limit: How many rows will be read, or None for all of them.
    :param seconds: The time limit, for the databases that can enforce one themselves.
    """

    sql: str
    parameters: Mapping[str, Any] | Sequence[Any] | None
    limit: int | None
    seconds: float | None

    @property
    def arguments(self) -> tuple[Any, ...]:
        """Return the arguments of ``execute``. Without parameters, a ``%`` in the SQL needs no escaping."""
        return (self.sql, self.parameters) if self.parameters else (self.sql,)


class Adapter:
    """One statement on one connection. Only :meth:`cancel` is called from other threads."""

    def __init__(self, hook: Any, connection: Any, statement: Statement) -> None:
        self.hook, self.connection, self.statement = hook, connection, statement
        self.cursor = self.open_cursor()

    @staticmethod
    def create_hook(airflow_connection: Any) -> Any:
        """Create the hook as common-sql's operators do."""
        return airflow_connection.get_hook(hook_params=airflow_connection.extra_dejson)

    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        """Classify one of the driver's errors. Return None to leave it to its SQLSTATE and its message."""
        return None

    def open_cursor(self) -> Any:
        """Create a cursor that streams tuples, because two columns may have the same name."""
        return self.connection.cursor()

    def execute(self) -> None:
        self.cursor.execute(*self.statement.arguments)

    def has_result(self) -> bool:
        return bool(self.cursor.description)

    def column_names(self) -> list[str]:
        return [column[0] or "" for column in self.cursor.description]

    def fetch(self, count: int) -> list[Row]:
        rows = self.cursor.fetchmany(count)
        return list(map(tuple, map(dict.values, rows) if rows and isinstance(rows[0], dict) else rows))

    def finish(self) -> None:
        """Check what follows the last row."""

    def cancel(self) -> None:
        """Stop the query on the server, if the driver has a method for it."""
        methods = itertools.product((self.connection, self.cursor), ("cancel_safe", "cancel", "interrupt"))
        for handle, name in methods:
            if hasattr(handle, name):
                getattr(handle, name)()
                return

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self.cursor.close()

    def first_rows(self, count: int) -> list[Row]:
        """Run the statement, and fetch its first rows."""
        self.execute()
        if not self.has_result():
            raise ValueError("The SQL gives no result. It must be a query, such as a SELECT.")
        return self.fetch(count)

    def batches(self, batch: list[Row]) -> Iterator[list[Row]]:
        """Yield the first batch, and fetch the others."""
        while batch:
            yield batch
            batch = self.fetch(BATCH_SIZE)
        self.finish()


class MultiResultAdapter(Adapter):
    """For the databases where a procedure, or several statements, can give several results."""

    def has_result(self) -> bool:
        while not self.cursor.description:  # each earlier statement gives its row count
            if not self.cursor.nextset():
                return False
        return True

    def finish(self) -> None:
        # Reading to the end also raises an error that a procedure gives after its rows.
        while self.cursor.nextset():
            if self.cursor.description:
                message = "The SQL gives several results, and must give one."
                if self.statement.limit is None:  # only a mail reads all rows
                    message += " To mail several, give sql a dict of sheet names and queries."
                raise ValueError(message)

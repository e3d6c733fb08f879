"""MySQL and MariaDB, through mysqlclient, PyMySQL or MySQL Connector."""

from __future__ import annotations

import contextlib
from importlib import import_module
from typing import Any

from airflow_delayjobs.common.sql.adapters.base import MultiResultAdapter, Row

_OUTAGE_CODES = {
    *(2002, 2003, 2005, 2006, 2013, 2055, 4031),  # network
    *(1040, 1203, 1226),  # too many connections
    *(1047, 1053),  # a cluster node is not ready, or the server is shutting down
    *(1205, 1213, 3572),  # locks
    *(1317, 1927, 1969, 3024),  # killed, or over the server's time limit
}
_SERVER_NAME = "SHOW VARIABLES LIKE 'hostname'"


class MySqlAdapter(MultiResultAdapter):
    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        """Classify an error by its number. The SQLSTATE of most, such as a lock wait timeout, is HY000."""
        code = error.args[0] if error.args else None
        return code in _OUTAGE_CODES if isinstance(code, int) and code > 0 else None

    def open_cursor(self) -> Any:
        [(self._session_id,)] = self._run(self.connection, "SELECT CONNECTION_ID()")
        self._server = self._run(self.connection, _SERVER_NAME)
        return self._create_cursor(self.connection)

    def first_rows(self, count: int) -> list[Row]:
        if self.statement.limit is None:
            return super().first_rows(count)
        rows = super().first_rows(count + 1)
        if len(rows) > count:
            with contextlib.suppress(Exception):
                self.cancel()  # otherwise closing the cursor would read all the other rows
        else:
            self.finish()
        return rows[:count]

    def cancel(self) -> None:
        """Kill the query from a second session. The drivers have no cancel method."""
        with contextlib.closing(self.hook.get_conn()) as connection:
            # Behind a load balancer this may be another server, where the id is someone else's.
            if self._run(connection, _SERVER_NAME) == self._server:
                self._run(connection, f"KILL QUERY {int(self._session_id)}")

    def _create_cursor(self, connection: Any) -> Any:
        driver = type(connection).__module__.partition(".")[0]
        return connection.cursor(import_module(f"{driver}.cursors").SSCursor)

    def _run(self, connection: Any, sql: str) -> list[Row]:
        with contextlib.closing(self._create_cursor(connection)) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []


class MySqlConnectorAdapter(MySqlAdapter):
    def _create_cursor(self, connection: Any) -> Any:
        return connection.cursor()

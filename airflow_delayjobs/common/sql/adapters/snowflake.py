"""Snowflake."""

from __future__ import annotations

import math

from airflow_delayjobs.common.sql.adapters.base import Adapter

_OUTAGE_CLASSES = {
    *("OperationalError", "RequestTimeoutError", "TooManyRequests", "OtherHTTPRetryableError"),
    *("InternalServerError", "BadGatewayError", "ServiceUnavailableError", "GatewayTimeoutError"),
}
_REJECTED_LOGIN_SQLSTATES = ("08001", "08004")


class SnowflakeAdapter(Adapter):
    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        if type(error).__name__ in _OUTAGE_CLASSES:
            return True
        return False if getattr(error, "sqlstate", None) in _REJECTED_LOGIN_SQLSTATES else None

    def execute(self) -> None:
        seconds = self.statement.seconds
        self.cursor.execute(*self.statement.arguments, timeout=math.ceil(seconds) if seconds else None)

    def cancel(self) -> None:
        """Cancel by session, because the driver learns the query's id only when it has ended."""
        with self.connection.cursor() as cursor:
            cursor.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(self.connection.session_id)})")

"""Classify database errors. An outage is retried even on a sensor's first check."""

from __future__ import annotations

import re
import socket

from airflow_delayjobs.common.sql.adapters import adapter_for_driver
from airflow_delayjobs.common.sql.adapters.base import OUTAGE_SQLSTATES

# For errors with no code, such as libpq's while it is connecting, and urllib3's.
_OUTAGE_MESSAGE = re.compile(
    r"connection (refused|reset|timed out|timeout|is closed|is lost|already closed)|timeout expired|timed out"
    r"|(translate|resolve) host|no route to host|network is unreachable|server closed the connection"
    r"|database system is|too many (clients|connections)|connection slots|SSL (SYSCALL|connection has been)"
    r"|terminating connection|not currently accepting|DBPROCESS is dead|\bSERVER_(STARTING_UP|SHUTTING_DOWN)"
    r"|too many (429|50[0234]) error responses|failed to resolve|connection (aborted|broken)",
    re.IGNORECASE,
)
_LOGIN_FAILURE = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|incorrect username or password", re.IGNORECASE
)


def is_outage(error: BaseException) -> bool:
    if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        return True
    if _LOGIN_FAILURE.search(str(error)):  # libpq reports each address that it tried
        return False
    if (verdict := adapter_for_driver(error).is_outage(error)) is not None:
        return verdict
    if sqlstate := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        return sqlstate.startswith(OUTAGE_SQLSTATES) and sqlstate != "08P01"  # 08P01 is bad parameters
    if "does not exist" in str(error):
        return False
    return bool(_OUTAGE_MESSAGE.search(str(error))) or (
        error.__cause__ is not None and is_outage(error.__cause__)
    )

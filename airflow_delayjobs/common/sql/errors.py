"""Classify database errors. An outage is retried even on a sensor's first check."""

from __future__ import annotations

import os
import re
import socket
import sqlite3

# Connection lost, out of resources, shut down or cancelled, deadlock, lock not available, ODBC timeout.
_OUTAGE_SQLSTATES = ("08", "53", "57", "40001", "40P01", "55P03", "HYT")
_SQLITE_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_INTERRUPT,
    sqlite3.SQLITE_CANTOPEN,
)
_SQL_SERVER_CODES = {
    *(20002, 20003, 20004, 20006, 20009, 20012, 20013, 20017, 20047),  # FreeTDS: network, timeout
    *(601, 1204, 1205, 1222),  # locks, and data that moved under a scan
    *(701, 802, 8645, 8651),  # memory
    *(596, 615, 921, 922, 924, 926, 927, 942, 945, 952, 6005, 17142, 17809, 18401),  # restart, restore
    *(976, 983, 4221),  # replicas
    *(10928, 10929, 40197, 40501, 40613, 49918, 49919, 49920),  # Azure SQL
}
_MYSQL_CODES = {1040, 1053, 1205, 1213, 2002, 2003, 2005, 2006, 2013}
# These drivers use HTTP, and only the exception class identifies the error.
_OUTAGE_CLASSES = {
    "snowflake": {
        *("OperationalError", "RequestTimeoutError", "TooManyRequests", "OtherHTTPRetryableError"),
        *("InternalServerError", "BadGatewayError", "ServiceUnavailableError", "GatewayTimeoutError"),
    },
    "trino": {"TrinoConnectionError", "Http502Error", "Http503Error", "Http504Error"},
}
_ODBC_NUMBER = re.compile(r"\((\d+)\)(?: \(SQL\w+\)|;|$)")
# For errors with no code, such as libpq's while it is connecting.
_OUTAGE_MESSAGE = re.compile(
    r"connection (refused|reset|timed out|timeout|is closed|is lost|already closed)|timeout expired|timed out"
    r"|(translate|resolve) host|no route to host|network is unreachable|server closed the connection"
    r"|database system is|too many (clients|connections)|connection slots|SSL (SYSCALL|connection has been)"
    r"|terminating connection|not currently accepting|DBPROCESS is dead|\bSERVER_(STARTING_UP|SHUTTING_DOWN)"
    r"|\bORA-(00060|0103[34]|01089|0311[34]|03135|12170|1251[469]|1252[08]|12537|1254[13])\b"
    r"|\bDPY-(4011|600[015])\b",
    re.IGNORECASE,
)
_LOGIN_FAILURE = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|incorrect username or password", re.IGNORECASE
)


def is_outage(error: BaseException) -> bool:
    if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        return True
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _SQLITE_CODES
    driver = type(error).__module__.lower().partition(".")[0]
    code = error.args[0] if error.args else None
    if isinstance(code, tuple):
        code = _pymssql_login_number(code[0], code[1])
    if _LOGIN_FAILURE.search(str(error)):  # libpq reports each address that it tried
        return False
    if type(error).__name__ in _OUTAGE_CLASSES.get(driver, ()):
        return True
    if sqlstate := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        if driver == "snowflake" and sqlstate in ("08001", "08004"):  # its codes for a rejected login
            return False
        return sqlstate.startswith(_OUTAGE_SQLSTATES) and sqlstate != "08P01"  # 08P01 is bad parameters
    if "odbc" in driver and isinstance(code, str):
        return _is_odbc_outage(code, str(error.args[-1]))
    if isinstance(code, int) and ("mssql" in driver or "mysql" in driver):
        return code in (_SQL_SERVER_CODES if "mssql" in driver else _MYSQL_CODES)
    if "does not exist" in str(error):
        return False
    return bool(_OUTAGE_MESSAGE.search(str(error))) or (
        error.__cause__ is not None and is_outage(error.__cause__)
    )


def _pymssql_login_number(number: int, message: str | bytes) -> int:
    """Read the error number from the message. Before pymssql 2.4.8, ``number`` may be a previous error's."""
    text = os.fsdecode(message)  # pymssql 2.4 gives bytes, and 2.6 gives text
    match = re.match(r"DB-Lib error message (\d+)", text)
    return int(match[1]) if match else number


def _is_odbc_outage(sqlstate: str, message: str) -> bool:
    """Classify an ODBC error. SQL Server uses one SQLSTATE for most, so its error numbers count too."""
    numbers = {int(number) for number in _ODBC_NUMBER.findall(message)} if "SQL Server]" in message else set()
    return 18456 not in numbers and (
        sqlstate.startswith(_OUTAGE_SQLSTATES) or bool(numbers & _SQL_SERVER_CODES)
    )

"""Tell an outage, which is waited out, from a mistake, which is not. What is not known here is a mistake."""

from __future__ import annotations

import re
import socket
import sqlite3

# Connection lost, out of resources, shut down or cancelled, deadlock, lock not available, ODBC timeout.
_SQLSTATES = ("08", "53", "57", "40001", "40P01", "55P03", "HYT")
_SQLITE = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_INTERRUPT, sqlite3.SQLITE_CANTOPEN)
_NUMBERS = {
    "mssql": {
        *(20002, 20003, 20004, 20006, 20009, 20012, 20013, 20017, 20047),  # FreeTDS: network, timeout
        *(1204, 1205, 1222),  # locks
        *(596, 921, 922, 924, 927, 942, 952, 976, 983, 6005, 17142, 17809, 18401),  # restart, restore
        *(10928, 10929, 40197, 40501, 40613, 49918, 49919, 49920),  # Azure SQL
    },
    "mysql": {1040, 1053, 1205, 1213, 2002, 2003, 2005, 2006, 2013},
}
# For errors with no code: libpq gives none while connecting.
_WORDS = re.compile(
    r"connection (refused|reset|timed out|timeout|is closed|is lost|already closed)|timeout expired|timed out"
    r"|(translate|resolve) host|no route to host|network is unreachable|server closed the connection"
    r"|database system is|too many (clients|connections)|connection slots|SSL (SYSCALL|connection has been)"
    r"|terminating connection|not currently accepting|DBPROCESS is dead"
    r"|\bORA-(00060|0103[34]|01089|0311[34]|12170|12528|1254[13])\b|\bDPY-(4011|6005)\b",
    re.IGNORECASE,
)
_LOGIN_REFUSED = re.compile(r"authentication failed|no password supplied|pg_hba\.conf|does not exist")


def is_outage(error: BaseException) -> bool:
    if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        return True
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _SQLITE
    driver = type(error).__module__.lower()
    code = error.args[0] if error.args else None
    if isinstance(code, tuple):  # pymssql's login, which before 2.4.8 may bear an earlier one's number
        code = int(own[1]) if (own := re.match(rb"DB-Lib error message (\d+)", code[1])) else code[0]
    if sqlstate := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        return sqlstate.startswith(_SQLSTATES) and sqlstate != "08P01"  # that one is bad parameters
    if "odbc" in driver and isinstance(code, str):
        return code.startswith(_SQLSTATES)
    for name, numbers in _NUMBERS.items():
        if name in driver and isinstance(code, int):
            return code in numbers
    if _LOGIN_REFUSED.search(str(error)):  # libpq reports each address that it tried
        return False
    return bool(_WORDS.search(str(error))) or (error.__cause__ is not None and is_outage(error.__cause__))

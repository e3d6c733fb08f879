"""SQL Server through pymssql, and SQL Server or any other database through ODBC."""

from __future__ import annotations

import os
import re
import socket
import struct
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import partial
from importlib import import_module
from typing import Any

from airflow_delayjobs.common.sql.adapters.base import BATCH_SIZE, OUTAGE_SQLSTATES, MultiResultAdapter, Row

_OUTAGE_CODES = {
    *(20002, 20003, 20004, 20006, 20009, 20012, 20013, 20017, 20047),  # FreeTDS: network, timeout
    *(601, 1204, 1205, 1222),  # locks, and data that moved under a scan
    *(701, 802, 8645, 8651),  # memory
    *(596, 615, 921, 922, 924, 926, 927, 942, 945, 952, 6005, 17142, 17809, 18401),  # restart, restore
    *(976, 983, 4221),  # replicas
    *(10928, 10929, 40197, 40501, 40613, 49918, 49919, 49920),  # Azure SQL
}
_LOGIN_FAILED = 18456
_ODBC_NUMBER = re.compile(r"\((\d+)\)(?: \(SQL\w+\)|;|$)")
_ODBC_DATETIMEOFFSET = -155
_pymssql = threading.local()


class PymssqlAdapter(MultiResultAdapter):
    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        code = error.args[0] if error.args else None
        if isinstance(code, tuple):
            # A login error. Before pymssql 2.4.8, the number beside the message may be a previous error's.
            text = os.fsdecode(code[1])  # pymssql 2.4 gives bytes, and 2.6 gives text
            match = re.match(r"DB-Lib error message (\d+)", text)
            code = int(match[1]) if match else code[0]
        return code in _OUTAGE_CODES if isinstance(code, int) else None

    def open_cursor(self) -> Any:
        # pymssql cannot cancel from another thread, and before 2.4.8 its timeout is process-wide.
        # So we shut down the socket instead. The driver exposes it only to the wait callback.
        cursor = self.connection.cursor(as_dict=False)
        import_module("pymssql").set_wait_callback(partial(setattr, _pymssql, "fileno"))
        cursor.execute("SET NOEXEC OFF")  # a no-op that triggers the callback
        self._socket = socket.socket(fileno=os.dup(_pymssql.fileno))
        return cursor

    def has_result(self) -> bool:
        return bool(self.cursor.description)  # the driver skips row counts itself

    def batches(self, batch: list[Row]) -> Iterator[list[Row]]:
        yield batch
        while len(batch) == BATCH_SIZE:  # after a short batch, a fetch would return the next result's rows
            yield (batch := self.fetch(BATCH_SIZE))
        self.finish()

    def cancel(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        super().close()
        self._socket.close()


class OdbcAdapter(MultiResultAdapter):
    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        """Classify an error. SQL Server uses one SQLSTATE for most, so its error numbers count too."""
        if not error.args or not isinstance(sqlstate := error.args[0], str):
            return None
        message = str(error.args[-1])
        numbers = set(map(int, _ODBC_NUMBER.findall(message))) if "SQL Server]" in message else set()
        return _LOGIN_FAILED not in numbers and (
            sqlstate.startswith(OUTAGE_SQLSTATES) or bool(numbers & _OUTAGE_CODES)
        )

    def open_cursor(self) -> Any:
        self.connection.add_output_converter(_ODBC_DATETIMEOFFSET, _parse_datetimeoffset)
        return self.connection.cursor()


def _parse_datetimeoffset(data: bytes | None) -> datetime | None:
    """Unpack a SQL_SS_TIMESTAMPOFFSET_STRUCT."""
    if data is None:
        return None
    year, month, day, hour, minute, second, nanoseconds, *offset = struct.unpack("=6hI2h", data)
    zone = timezone(timedelta(hours=offset[0], minutes=offset[1]))
    return datetime(year, month, day, hour, minute, second, nanoseconds // 1000, zone)

"""SQLite."""

from __future__ import annotations

import sqlite3

from airflow_delayjobs.common.sql.adapters.base import Adapter

_OUTAGE_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_INTERRUPT,
    sqlite3.SQLITE_CANTOPEN,
)


class SqliteAdapter(Adapter):
    @staticmethod
    def is_outage(error: BaseException) -> bool:
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _OUTAGE_CODES

    def execute(self) -> None:
        if not self.connection.in_transaction:
            self.cursor.execute("BEGIN")  # otherwise a DROP would be committed immediately
        super().execute()

"""Oracle."""

from __future__ import annotations

import re
from importlib import import_module
from typing import Any

from airflow_delayjobs.common.sql.adapters.base import Adapter

_OUTAGE_CODE = re.compile(
    r"\bORA-(00060|0103[34]|01089|0311[34]|03135|12170|1251[469]|1252[08]|12537|1254[13])\b"
    r"|\bDPY-(4011|600[015])\b"
)
_INLINE_TYPES = {
    "DB_TYPE_CLOB": "DB_TYPE_LONG",
    "DB_TYPE_NCLOB": "DB_TYPE_LONG_NVARCHAR",
    "DB_TYPE_BLOB": "DB_TYPE_LONG_RAW",
}


class OracleAdapter(Adapter):
    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        return True if _OUTAGE_CODE.search(str(error)) else None

    def open_cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.outputtypehandler = _fetch_lobs_inline  # the hook's fetch_lobs would change the whole process
        return cursor


def _fetch_lobs_inline(cursor: Any, column: Any) -> Any:
    """Fetch a LOB as text or bytes. By default it is a locator, which dies with the connection."""
    if inline_type := _INLINE_TYPES.get(column.type_code.name):
        return cursor.var(getattr(import_module("oracledb"), inline_type), arraysize=cursor.arraysize)
    return None

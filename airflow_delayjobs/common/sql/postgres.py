"""PostgreSQL cursors that return dates and times exactly, as text where Python's types cannot hold them."""

from __future__ import annotations

import re
from datetime import datetime
from functools import partial
from typing import Any

_YEAR_1_TO_9999 = re.compile(r"(?!-?infinity|\d{5}|.* BC$)")
_BEFORE_MIDNIGHT = re.compile(r"(?!24)")
_FIXED_LENGTH = re.compile(r"(-?\d{1,8} days? ?)?([+-]?\d+:\d\d:[\d.]+)?$")  # months vary in length
_DATE, _TIMESTAMP, _TIMESTAMPTZ = 1082, 1114, 1184
_TYPES = [  # type OID, array type OID, and a pattern for the values that Python can represent
    (_DATE, 1182, _YEAR_1_TO_9999),
    (_TIMESTAMP, 1115, _YEAR_1_TO_9999),
    (_TIMESTAMPTZ, 1185, _YEAR_1_TO_9999),
    (1083, 1183, _BEFORE_MIDNIGHT),  # time
    (1266, 1270, _BEFORE_MIDNIGHT),  # timetz
    (1186, 1187, _FIXED_LENGTH),  # interval
]


def psycopg_cursor(connection: Any, name: str) -> Any:
    import psycopg
    from psycopg.adapt import Loader
    from psycopg.rows import tuple_row

    class ExactLoader(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            default_loader: Any = psycopg.adapters.get_loader(oid, self.format)
            self._load = default_loader(oid, context).load
            self._fits = next(fits for type_oid, _, fits in _TYPES if type_oid == oid)

        def load(self, data: Any) -> Any:
            try:
                return self._load(data)
            except psycopg.DataError:
                return str(data, "ascii")

    class CheckedLoader(ExactLoader):
        """For the types that psycopg alters without an error."""

        def load(self, data: Any) -> Any:
            text = str(data, "ascii")
            if not self._fits.match(text):
                return text
            value = self._load(data)
            # psycopg converts to UTC if Python does not know the session's zone. Keep the server's offset.
            return datetime.fromisoformat(text) if self.oid == _TIMESTAMPTZ else value

    for oid, _, _ in _TYPES:
        connection.adapters.register_loader(oid, ExactLoader if oid in (_DATE, _TIMESTAMP) else CheckedLoader)
    return connection.cursor(name, row_factory=tuple_row)


def psycopg2_cursor(connection: Any, name: str) -> Any:
    from psycopg2 import extensions  # type: ignore[import-untyped]

    def load(oid: int, fits: re.Pattern[str], text: str | None, cursor: Any) -> Any:
        return extensions.string_types[oid](text, cursor) if text and fits.match(text) else text

    cursor = connection.cursor(name, cursor_factory=extensions.cursor)
    for oid, array_oid, fits in _TYPES:
        exact = extensions.new_type((oid,), "exact", partial(load, oid, fits))
        extensions.register_type(exact, cursor)
        extensions.register_type(extensions.new_array_type((array_oid,), "exact[]", exact), cursor)
    return cursor

"""PostgreSQL. Dates and times are exact, or text where Python cannot hold them. ``money`` is a number."""

from __future__ import annotations

import contextlib
import itertools
import re
from datetime import datetime
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

from airflow_delayjobs.common.sql.adapters.base import Adapter, Row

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
_MONEY, _MONEY_ARRAY = 790, 791
_NOT_A_DIGIT = re.compile(r"[^0-9]")
_NEGATIVE = re.compile(r"[-−(]")
_CURSOR_NAME = "delayjobs"  # a named cursor is read from the server in batches


class _PostgresAdapter(Adapter):
    def fetch(self, count: int) -> list[Row]:
        rows = super().fetch(count)
        return self._convert_money(rows) if rows and self._money_columns else rows

    @cached_property
    def _money_columns(self) -> set[int]:
        types = (column.type_code for column in self.cursor.description)
        return {index for index, oid in enumerate(types) if oid in (_MONEY, _MONEY_ARRAY)}

    @cached_property
    def _money_places(self) -> int:
        """Ask for the currency's decimal places. They tell 1,234 yen from 1,234 dinars."""
        with self.connection.cursor() as cursor:
            cursor.execute("SELECT scale(1::money::numeric) AS places")
            row = cursor.fetchone()
        return int(row["places"] if isinstance(row, dict) else row[0])

    def _convert_money(self, rows: list[Row]) -> list[Row]:
        columns: list[Any] = list(zip(*rows, strict=True))
        for index in self._money_columns:
            columns[index] = [_parse_money(text, self._money_places) for text in columns[index]]
        return list(zip(*columns, strict=True))


class PsycopgAdapter(_PostgresAdapter):
    def open_cursor(self) -> Any:
        return _psycopg_cursor(self.connection, "" if self.statement.limit else _CURSOR_NAME)

    def first_rows(self, count: int) -> list[Row]:
        if not self.statement.limit:
            return super().first_rows(count)
        # Unlike a named cursor, this also runs SHOW and CALL.
        with contextlib.closing(self.cursor.stream(*self.statement.arguments)) as stream:
            rows = list(itertools.islice(stream, 1))
            has_money = bool(rows and self._money_columns)  # the description is there only in mid-stream
            rows += itertools.islice(stream, count - 1)
        if not has_money:
            return rows
        self.connection.rollback()  # closing the stream may have cancelled the query
        return self._convert_money(rows)


class Psycopg2Adapter(_PostgresAdapter):
    def open_cursor(self) -> Any:
        return _psycopg2_cursor(self.connection, _CURSOR_NAME)

    def has_result(self) -> bool:
        return True  # a named cursor takes only a query, and has no description before a fetch


def _parse_money(text: str | list[Any] | None, places: int) -> Any:
    """Parse an amount in any ``lc_monetary``. The server always writes all the decimal places."""
    if isinstance(text, list):
        return [_parse_money(item, places) for item in text]
    if text is None:
        return None
    sign = "-" if _NEGATIVE.search(text) else ""
    return Decimal(f"{sign}{_NOT_A_DIGIT.sub('', text)}E-{places}")


def _psycopg_cursor(connection: Any, name: str) -> Any:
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


def _psycopg2_cursor(connection: Any, name: str) -> Any:
    from psycopg2 import extensions  # type: ignore[import-untyped]

    def load(oid: int, fits: re.Pattern[str], text: str | None, cursor: Any) -> Any:
        return extensions.string_types[oid](text, cursor) if text and fits.match(text) else text

    cursor = connection.cursor(name, cursor_factory=extensions.cursor)
    for oid, array_oid, fits in _TYPES:
        exact = extensions.new_type((oid,), "exact", partial(load, oid, fits))
        extensions.register_type(exact, cursor)
        extensions.register_type(extensions.new_array_type((array_oid,), "exact[]", exact), cursor)
    extensions.register_type(
        extensions.new_array_type((_MONEY_ARRAY,), "money[]", extensions.UNICODE), cursor
    )
    return cursor

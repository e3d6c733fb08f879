"""Convert database values to text without losing information."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from operator import methodcaller
from types import NoneType
from typing import Any

EXCEL_DIGITS = 15
# A negative number is no formula.
_FORMULA = re.compile(r"[\t\r]|(?!-[0-9]+(\.[0-9]+)?\Z)[\s\x00]*[=+\-@＝＋－＠].", re.DOTALL)
_SAFE_TYPES = {NoneType, bool, int, date, datetime, time}
"""Types whose text is never a formula."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def cell_text(value: Any) -> str:
    return _find_formatter(value.__class__)(value)


def display_text(value: Any) -> str:
    """Convert a value to text for people to read. Like a spreadsheet, show 15 digits of a float."""
    return f"{value:.{EXCEL_DIGITS}g}" if isinstance(value, float) else cell_text(value)


def csv_text(value: Any) -> str:
    """Convert a value to text, with an apostrophe before anything that a spreadsheet would run."""
    text = cell_text(value)
    if _FORMULA.match(text) and not (is_number(value) and text[1].isdigit()):
        return f"'{text}"
    return text


def column_texts(values: Sequence[Any]) -> list[str]:
    """Return each value's ``cell_text``. This is faster where all have the same type."""
    types = set(map(type, values))
    return list(map(_find_formatter(*types) if len(types) == 1 else cell_text, values))


def csv_column(values: Sequence[Any]) -> list[str]:
    """Return each value's ``csv_text``. This is faster where none looks like a formula."""
    texts = column_texts(values)
    is_safe = _SAFE_TYPES.issuperset(map(type, values)) or not any(map(_FORMULA.match, texts))
    return texts if is_safe else list(map(csv_text, values))


def _format_interval(value: timedelta) -> str:
    hours, rest = divmod(abs(value), timedelta(hours=1))
    return f"{'-' if value.days < 0 else ''}{hours}{str(rest)[1:]}"


_FORMATTERS: dict[Any, Callable[[Any], str]] = {
    NoneType: lambda _: "",
    bool: lambda value: "TRUE" if value else "FALSE",
    Decimal: lambda value: f"{value:f}" if "E" in (text := str(value)) else text,
    bytes | bytearray | memoryview: lambda value: f"0x{value.hex().upper()}",
    datetime: methodcaller("isoformat", " "),
    date: date.isoformat,
    timedelta: _format_interval,
    dict | list: lambda value: json.dumps(value, ensure_ascii=False, default=cell_text),
    object: str,
}


@cache
def _find_formatter(value_type: type) -> Callable[[Any], str]:
    return next(formatter for base, formatter in _FORMATTERS.items() if issubclass(value_type, base))

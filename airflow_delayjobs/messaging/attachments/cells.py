"""Convert database values to text without losing information."""

from __future__ import annotations

import json
import re
from datetime import timedelta
from decimal import Decimal
from typing import Any

EXCEL_DIGITS = 15
_FORMULA = re.compile(r"[\t\r]|[\s\x00]*[=+\-@＝＋－＠].", re.DOTALL)
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes | bytearray | memoryview):
        return f"0x{value.hex().upper()}"
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' if value.days < 0 else ''}{hours}{str(rest)[1:]}"
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=cell_text)
    return str(value)


def csv_text(value: Any) -> str:
    """Convert a value to text, with an apostrophe before anything that a spreadsheet would run."""
    text = cell_text(value)
    if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        return text if is_number(value) and text[1].isdigit() else f"'{text}"
    return text

"""Decide from a query's first row whether the data is ready."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult

READY_WHEN = ("true", "false", "rows", "no_rows")
_BOOLEAN_WORDS = dict.fromkeys(("y", "yes", "t", "true"), True) | dict.fromkeys(
    ("n", "no", "f", "false"), False
)
_MAX_VALUE_LENGTH = 200


def evaluate_row(row: Sequence[Any] | None, ready_when: str) -> CheckResult:
    cell = row[0] if row else None
    if ready_when in ("rows", "no_rows"):
        ready = (row is not None) == (ready_when == "rows")
    else:
        ready = _to_bool(cell) is (ready_when == "true")
    return CheckResult(ready, as_json(cell), size=_to_number(cell))


def _to_number(cell: Any) -> float | None:
    """Convert a cell to a finite number, if possible. Some drivers return a count as text."""
    if isinstance(cell, bool) or not isinstance(cell, str | int | float | Decimal):
        return None
    try:
        number = float(cell)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _to_bool(cell: Any) -> bool | None:
    """Convert a cell to a boolean. Return None for a null or blank cell, which never means ready."""
    if cell is None:
        return None
    if isinstance(cell, bytes | bytearray | memoryview) and bytes(cell) in (b"\x00", b"\x01"):  # a BIT
        return bytes(cell) == b"\x01"
    if isinstance(cell, str | int | float | Decimal):
        text = str(cell).strip().lower()
        if not text or text in _BOOLEAN_WORDS:
            return _BOOLEAN_WORDS.get(text)
        try:
            if (number := Decimal(text)).is_finite():
                return number != 0
        except InvalidOperation:
            pass
    raise BrokenCheckError(
        f"The query's first cell is {as_json(cell)!r}, which is neither a number nor a yes/no word. "
        "Make the query count, as in SELECT COUNT(*) FROM load_log WHERE status = 'DONE', "
        "or move the test into its WHERE clause and set ready_when='rows'."
    )


def as_json(cell: Any) -> Any:
    """Convert a cell to a short JSON value, so that it is the same on a worker and in a trigger."""
    if cell is None or isinstance(cell, bool):
        return cell
    if isinstance(cell, int | Decimal) and math.isfinite(cell) and -(2**63) < cell < 2**63:
        return int(cell) if cell == int(cell) else float(cell)
    if isinstance(cell, float) and math.isfinite(cell):
        return cell
    if isinstance(cell, bytes | bytearray | memoryview):
        return cell[0] if len(cell) == 1 else bytes(cell[:_MAX_VALUE_LENGTH]).hex()
    return str(cell)[:_MAX_VALUE_LENGTH].replace("\x00", "")

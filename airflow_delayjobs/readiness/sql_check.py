"""Whether a query's first row says that the data is there."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult

READY_WHEN = ("true", "false", "rows", "no_rows")
_WORDS = dict.fromkeys(("y", "yes", "t", "true"), True) | dict.fromkeys(("n", "no", "f", "false"), False)
_SHOWN = 200


def evaluate_row(row: Sequence[Any] | None, ready_when: str) -> CheckResult:
    cell = row[0] if row else None
    if ready_when in ("rows", "no_rows"):
        ready = (row is not None) == (ready_when == "rows")
    else:
        ready = _truth(cell) is (ready_when == "true")
    return CheckResult(ready, as_json(cell), size=_number(cell))


def _number(cell: Any) -> float | None:
    """Some drivers give a count as text."""
    if isinstance(cell, bool) or not isinstance(cell, str | int | float | Decimal):
        return None
    try:
        number = float(cell)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _truth(cell: Any) -> bool | None:
    """None for a cell that says nothing, which is never a reason to go ahead."""
    if cell is None:
        return None
    if isinstance(cell, bytes | bytearray | memoryview) and bytes(cell) in (b"\x00", b"\x01"):  # a BIT
        return bytes(cell) == b"\x01"
    if isinstance(cell, str | int | float | Decimal):
        text = str(cell).strip().lower()
        if not text or text in _WORDS:
            return _WORDS.get(text)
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
    """The cell as the same short JSON value, whether it passes through a trigger or not."""
    if cell is None or isinstance(cell, bool):
        return cell
    if isinstance(cell, int | Decimal) and math.isfinite(cell) and -(2**63) < cell < 2**63:
        return int(cell) if cell == int(cell) else float(cell)
    if isinstance(cell, float) and math.isfinite(cell):
        return cell
    if isinstance(cell, bytes | bytearray | memoryview):
        return cell[0] if len(cell) == 1 else bytes(cell[:_SHOWN]).hex()
    return str(cell)[:_SHOWN].replace("\x00", "")

"""Normalise burst values, which match rows to readers.

Only identical text matches, since ``aB1`` and ``Ab1``, or ``007`` and ``7``, may be different customers.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from airflow_delayjobs.messaging.attachments.cells import cell_text

ALL = "*"
"""The value for readers who get every row."""


class BurstError(ValueError):
    """Some rows cannot be assigned to readers with certainty, so nothing may be sent."""


def burst_value(cell: Any) -> str:
    """Normalise a cell: strip spaces, which ``CHAR`` columns add. 7 and 7.00 become "7", and NULL ""."""
    if isinstance(cell, (float, Decimal)):
        return _number_text(Decimal(str(cell)))
    return unicodedata.normalize("NFC", cell_text(cell).strip())


def column_index(burst: str, columns: Sequence[str], sheet: str) -> int:
    """Find the burst column, ignoring case because databases change the case of column names."""
    matches = [index for index, name in enumerate(columns) if name.strip().casefold() == burst.casefold()]
    if not matches:
        raise BurstError(
            f"The query for {sheet!r} has no column {burst!r} to split its rows by, only "
            f"{', '.join(map(repr, columns))}. Add it to the query."
        )
    if len(matches) > 1:
        raise BurstError(f"The query for {sheet!r} has {len(matches)} columns called {burst!r}. Keep one.")
    return matches[0]


def _number_text(number: Decimal) -> str:
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text

"""When a row's value is a reader's.

Only the same text counts, since ``aB1`` and ``Ab1``, or ``007`` and ``7``, may well be two customers.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from airflow_delayjobs.messaging.attachments.cells import cell_text, is_number

ALL = "*"
"""The value of those who get every row."""


class BurstError(ValueError):
    """It is not known whose some rows are, so none is to be sent."""


def burst_value(cell: Any) -> str:
    """Without the spaces around it, which a ``CHAR`` column adds. 7, 7.0 and 7.00 are "7", and NULL is ""."""
    if is_number(cell):
        return _number_text(Decimal(str(cell)))
    return unicodedata.normalize("NFC", cell_text(cell).strip())


def column_index(burst: str, columns: Sequence[str], sheet: str) -> int:
    """Databases change the case of a column's name, so that is passed over."""
    found = [index for index, name in enumerate(columns) if name.strip().casefold() == burst.casefold()]
    if not found:
        raise BurstError(
            f"The query for {sheet!r} has no column {burst!r} to split its rows by, only "
            f"{', '.join(map(repr, columns))}. Add it to the query."
        )
    if len(found) > 1:
        raise BurstError(f"The query for {sheet!r} has {len(found)} columns called {burst!r}. Keep one.")
    return found[0]


def _number_text(number: Decimal) -> str:
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text

"""Parse a row's ``start`` and ``end``, in the day and month order that its list uses."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date

from airflow_delayjobs.common.time.dates import AmbiguousDateError, parse_date, parse_leading_date
from airflow_delayjobs.report_list.report import Report, custom_column_hint, is_given

DATE_COLUMNS = ("start", "end")


def parse_iso_date(value: object, column: str) -> str:
    """Return the date in ISO format, or "" for an empty cell."""
    if not is_given(value) or str(value).strip().lower() in ("-", "n/a", "none", "null"):
        return ""
    try:
        return str(parse_date(value, column))
    except AmbiguousDateError as error:
        raise ValueError(
            f"{error} The list's other dates do not settle whether the day or the month comes first: "
            "they show neither order, or both."
        ) from None
    except ValueError as error:
        raise ValueError(f"{error} {custom_column_hint(column)}") from None


def try_parse_date(value: object) -> date | None:
    try:
        return parse_date(value, "date") if value else None
    except ValueError:
        return None


def detect_date_order(cells: Iterable[object]) -> str:
    """Return "dmy" or "mdy" if these dates show that order and not the other, else ""."""
    orders = set()
    for text in set(map(str, cells)):
        # A mistyped date is no evidence, and neither is 31/03/27, whose year may come first.
        if (parts := parse_leading_date(text)) and parts.order and try_parse_date(text):
            orders.add(parts.order)
    return orders.pop() if len(orders) == 1 else ""


def disambiguate_dates(report: Report, order: str) -> Report:
    """Rewrite ambiguous dates as ISO dates, so that the row no longer depends on the rest of its list."""
    for column in DATE_COLUMNS if order else ():
        value = getattr(report, column)
        if value and not try_parse_date(value):
            with suppress(ValueError):
                report = replace(report, **{column: str(parse_date(value, column, order))})  # type: ignore[arg-type]
    return report

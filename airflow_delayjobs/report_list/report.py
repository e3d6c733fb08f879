"""A row's fields, as they were typed."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time

MAIL_FIELDS = ("burst", "save_to", "parameters", "mail_subject", "mail_text")
"""The texts that ``mail_query`` acts on."""


@dataclass(frozen=True)
class Report:
    """One row of a catalog.

    The fields are a list's columns, which ``columns/table.py`` and the manual describe. Each takes the text
    of a cell, or a Python value: a list for several, a ``time``, a ``date``, or with ``burst`` a dict of
    ``recipients`` by value.

    :param extra: The row's other columns, as text, by their headings.
    """

    code: str
    name: str
    source: str | Sequence[str] = ""
    at: str | time | Sequence[str | time] = ""
    days: str | Sequence[str] | None = None
    on_holiday: str | None = None
    delivery: str | None = None
    recipients: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None
    active: bool | str = True
    extra: Mapping[str, str] = field(default_factory=dict)
    monthdays: int | str | Sequence[int | str] | None = None
    business_days: int | str | Sequence[int | str] | None = None
    timezone: str | None = None
    language: str | None = None
    by: str | time | Sequence[str | time] | None = None
    dag_id: str | None = None
    task_id: str | None = None
    start: str | date | None = None
    end: str | date | None = None
    months: int | str | Sequence[int | str] | None = None
    cron: str | None = None
    needs: str | Sequence[str] | None = None
    burst: str | None = None
    save_to: str | None = None
    parameters: str | None = None
    mail_subject: str | None = None
    mail_text: str | None = None


def is_given(value: object) -> bool:
    """A 0 is given, and so is checked."""
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], ())


def if_not_ours(column: str) -> str:
    """The end of an error about a column that a shop may have for a purpose of its own."""
    return f'If the column is your own, give report_dags columns={{"{column}": "extra"}}.'


def items_of(value: object, separators: str, whole: Collection[str] = ()) -> list[str]:
    if isinstance(value, list | tuple | set | frozenset):
        texts = [str(item) for item in value]
    else:
        texts = [str(value)] if str(value).casefold() in whole else re.split(separators, str(value))
    return [text.strip() for text in texts if text.strip()]

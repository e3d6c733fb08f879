"""The fields of a row, as they were typed."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time

MAIL_FIELDS = ("burst", "save_to", "parameters", "mail_subject", "mail_text")
"""The fields that only ``mail_query`` acts on."""


# Each ``:param`` line is also its column's help in error messages, so keep it on one line.
@dataclass(frozen=True)
class Report:
    """One row of a catalog.

    Each field is a column of a report list. It takes the text of a cell, or a Python value: a list for
    several items, a ``time``, a ``date``, or with ``burst`` a dict of ``recipients`` by value.

    :param code: The report's unique code, which is also its task id.
    :param name: What readers call the report.
    :param source: The keys of the sources that the report waits for.
    :param at: The times of day at which the report is due.
    :param days: The days on which it runs. Empty means every day.
    :param on_holiday: Its holiday rule, if not the catalog's.
    :param delivery: 'email' if the report itself arrives by mail.
    :param recipients: Its readers: addresses and channels.
    :param active: 'no' switches the row off. Empty means yes.
    :param extra: The row's other columns, as text, by their headings.
    :param monthdays: The days of the month on which it runs.
    :param business_days: The business days of the month on which it runs.
    :param timezone: Its IANA time zone, if not the catalog's.
    :param language: The language of its notices.
    :param by: The time by which it is promised.
    :param dag_id: An existing DAG that makes the report.
    :param task_id: The task of that DAG that makes the report.
    :param start: Its first day.
    :param end: Its last day.
    :param months: The only months in which it runs.
    :param cron: A cron expression, in place of the times and days.
    :param needs: The codes of the reports that must be sent first.
    :param burst: The result column that says whose each row is.
    :param save_to: The folder in which its file is saved.
    :param parameters: The query's parameters: 'region=East; top=10'.
    :param mail_subject: The subject of its mail.
    :param mail_text: The text of its mail.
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
    """Check whether a cell is filled. The number 0 counts as filled."""
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [], ())


def custom_column_hint(column: str) -> str:
    """Return the hint that ends an error about a column which the list may use for another purpose."""
    return f'If the column is your own, map its heading to "extra", as in columns={{"{column}": "extra"}}.'


def split_cell(value: object, separators: str, whole: Collection[str] = ()) -> list[str]:
    """Split a cell into stripped items, unless it is a collection or is listed in ``whole``."""
    if isinstance(value, list | tuple | set | frozenset):
        texts = [str(item) for item in value]
    else:
        texts = [str(value)] if str(value).casefold() in whole else re.split(separators, str(value))
    return [text.strip() for text in texts if text.strip()]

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

    :param code: The report's unique code, which is also its task id. A code that is no valid id is converted:
        ``RPT 001`` becomes ``RPT_001_`` and a hash. Leading zeros are kept, and case is ignored.
    :param name: What readers call the report.
    :param source: The keys of the sources that the report waits for: ``orders + ledger``. Optional for a row
        with ``dag_id`` or ``needs``.
    :param at: The times of day at which the report is due.
    :param days: The days on which it runs. Empty means every day.
    :param on_holiday: Its holiday policy, if not the catalog's. ``skip`` drops a weekly or monthly report, so
        those usually need ``next`` or ``previous``. These two also move a run off the weekend, so set them on
        such rows and not on the whole catalog.
    :param delivery: ``email`` if the report itself arrives by mail, so that its readers need no "ready"
        notice.
    :param recipients: Its readers: addresses and channels.
    :param active: ``no``, ``off``, ``0`` or a status such as ``Retired`` switches the row off, and it is not
        validated. Empty means yes.
    :param extra: Notes and the columns mapped to "extra", as text: ``report.extra["Its heading"]``. The
        standard columns are there too, except ``code``, ``name``, ``source``, ``at``, ``days``,
        ``on_holiday``, ``delivery``, ``recipients`` and ``active``.
    :param monthdays: The days of the month on which it runs: ``1, 15, last`` or ``1-7``. ``-2`` is the day
        before the last, and ``31`` is the last day of a shorter month. With weekdays in ``days``, a day must
        match both.
    :param business_days: Positions among the month's business days: ``1``, ``last``.
    :param timezone: Its IANA time zone, if not the catalog's. It applies to ``at``, ``by`` and its sources'
        ``until``.
    :param language: The language of its notices: ``fr``, ``French`` or ``fr-CA``.
    :param by: The time by which it is promised: ``10:00``, or ``+1 02:00`` for the day after. Give one for
        each time in ``at``.
    :param dag_id: An existing DAG that makes the report. The catalog only watches it.
    :param task_id: The task of that DAG that makes the report.
    :param start: Its first day. An ambiguous date such as ``04/01/2027`` is accepted if another ``start`` or
        ``end`` in the list shows the order of day and month.
    :param end: Its last day, written like ``start``. Afterwards the report is not expected, the row is not an
        error, and its DAG stays.
    :param months: The only months in which it runs: ``Jan, Jul`` or ``Nov-Feb``.
    :param cron: A cron expression of five fields, in place of ``at``, the days and ``months``. At most 288
        runs a day.
    :param needs: The codes of the reports that must be sent first: ``0101, 0206``. Quote a code that contains
        a comma, a semicolon or ``+``.
    :param burst: The result column to split by, so that each reader gets only their values' rows. An address
        in the catalog's shared ``recipients`` gets notices but no rows.
    :param save_to: The folder in which its file is saved, which may contain ``%Y``, ``%m`` and ``%d``. The
        report is then mailed only if its ``delivery`` is ``email``.
    :param parameters: The query's parameters: ``region=East; top=10``. They are added to those of
        ``mail_query``, and bound by the driver. A number is passed as a number, unless it is quoted or
        written like ``007``.
    :param mail_subject: The subject of its mail, in place of the name and run date. It is plain text, not a
        template.
    :param mail_text: The text with which its mail begins. It is plain text, not a template.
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

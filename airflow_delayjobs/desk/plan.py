"""What a catalog says, as plain data, and how the book takes in an edit of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Literal

from airflow_delayjobs.common.stored import Moment
from airflow_delayjobs.sending.people import Person

SETTLING = timedelta(minutes=2)
"""An edit counts once it has stood this long. A file cut short in mid-row can read as any other edit."""
REMEMBERED = timedelta(days=4)
"""How long a row's earlier schedule may still have a run that matters."""

Standing = Literal["good", "bad", "removed"]
Dues = dict[str, list[Moment]]
"""A schedule's due times, by run date."""


@dataclass(frozen=True)
class Terms:
    """What decides when a report goes.

    :param schedule: Names the DAG's timetable, and changes with its holidays too.
    :param watched: The DAG is someone else's. An empty ``task_id`` then stands for its whole run.
    """

    dag_id: str
    task_id: str
    schedule: str
    sources: list[str]
    watched: bool = False


@dataclass(frozen=True)
class Row:
    """:param promised: Empty, or for each of its times the one by which it is promised."""

    code: str
    name: str
    terms: Terms
    zone: str
    readers: list[Person] = field(default_factory=list)
    by_mail: bool = False
    promised: list[str] = field(default_factory=list)
    language: str = ""


@dataclass(frozen=True)
class SourcePlan:
    """:param sensor: Its task id, in each DAG that needs it.
    :param escalate_at: Seconds, or a time on the run date. None if it has no owner.
    :param expected_by: The time on the run date from which it is checked, though no report is due.
    """

    name: str
    sensor: str
    interval: float = 60
    escalate_at: float | str | None = None
    expected_by: str = ""


@dataclass(frozen=True)
class Plan:
    """One reading of the catalog. Rows go by their task id in lower case.

    :param bad: The codes of bad rows, with "" for one that could not be read so far.
    :param after: The readers' grace: seconds, or a time on the run date.
    :param dues: By schedule, for the days around today.
    """

    rows: dict[str, Row]
    bad: frozenset[str]
    sources: dict[str, SourcePlan]
    zone: str
    after: float | str
    dues: dict[str, Dues]
    digest: str


@dataclass(frozen=True)
class Edit:
    row: Row
    standing: Standing
    seen_at: Moment


@dataclass(frozen=True)
class KnownRow:
    """A report as the book knows it.

    :param row: The last good form that stood for long enough.
    :param since: When it came into the catalog.
    :param changed_at: When the latest edit of its terms or standing was first seen.
    :param former: The terms that it has had lately.
    :param edit: What the catalog says now, if that does not count yet.
    """

    row: Row
    since: Moment
    standing: Standing = "good"
    changed_at: Moment | None = None
    former: list[Terms] = field(default_factory=list)
    edit: Edit | None = None

    @property
    def in_doubt(self) -> bool:
        edit = self.edit
        return edit is not None and (edit.row.terms, edit.standing) != (self.row.terms, self.standing)

    @property
    def all_terms(self) -> list[Terms]:
        """Those under which some run may hold it."""
        return [self.row.terms, *self.former, *([self.edit.row.terms] if self.edit else [])]

    def settled(self, now: datetime) -> KnownRow:
        """The row with its edit made, if that has stood long enough."""
        if not (edit := self.edit) or now < edit.seen_at + SETTLING:
            return self
        if not self.in_doubt:
            return replace(self, row=edit.row, edit=None)
        since = edit.seen_at if self.standing == "removed" else self.since
        return KnownRow(edit.row, since, edit.standing, edit.seen_at, self._others(edit.row.terms))

    def reading(self, row: Row, standing: Standing, seen_at: datetime) -> KnownRow:
        """The row once the catalog has been seen to say this."""
        if self.edit and (self.edit.row, self.edit.standing) == (row, standing):
            return self
        edit = None if (row, standing) == (self.row, self.standing) else Edit(row, standing, seen_at)
        if not (self.edit and self.in_doubt):
            return replace(self, edit=edit)
        # The parser may have made runs from an edit that did not last.
        return replace(self, edit=edit, former=self._others(self.row.terms), changed_at=seen_at)

    def _others(self, terms: Terms) -> list[Terms]:
        every = self.all_terms
        return [one for place, one in enumerate(every) if one != terms and one not in every[:place]]


def take_in(
    known: Mapping[str, KnownRow] | None, plan: Plan, seen_at: datetime, now: datetime
) -> dict[str, KnownRow]:
    """The book's rows after a reading of the catalog, which has said this since ``seen_at``.

    :param known: None for a new book, where there is nothing that an edit could take away.
    """
    if known is None:
        return {code: KnownRow(row, seen_at) for code, row in plan.rows.items()}
    rows = {}
    for code in {**plan.rows, **known}:
        one = known.get(code) or KnownRow(plan.rows[code], seen_at, "removed")
        if code in plan.rows:
            one = one.reading(plan.rows[code], "good", seen_at)
        else:
            # A row that has vanished while another cannot be read is most likely that one.
            bad = code in plan.bad or ("" in plan.bad and one.standing != "removed")
            one = one.reading(one.row, "bad" if bad else "removed", seen_at)
        one = one.settled(now)
        if one.changed_at and not one.edit and now - one.changed_at > REMEMBERED:
            if one.standing == "removed":
                continue
            one = replace(one, changed_at=None, former=[])
        rows[code] = one
    return rows


def dues_on(dues: Mapping[str, Dues], terms: Terms, day: date) -> list[datetime]:
    return dues.get(terms.schedule, {}).get(str(day), [])


def delivery_key(code: str, number: int) -> str:
    """:param number: 1 for the day's first due time. 0 is for a run that someone started before it."""
    return f"{code}/{number}"

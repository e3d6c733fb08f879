"""The records that a book holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date, datetime

from airflow_delayjobs.common.stored import Day, Moment, Record
from airflow_delayjobs.desk.facts import RunId
from airflow_delayjobs.desk.plan import Dues, KnownRow, SourcePlan
from airflow_delayjobs.sending.sent import Sent
from airflow_delayjobs.waiting.landings import ExpectedLanding, expected_landing


@dataclass(frozen=True)
class Head(Record):
    """The desk's own state. It is written last, so a change in it says that the rest may have changed.

    :param parsed: Since when the parser's reading stood, at the desk's last run.
    :param handled: The work that the desk has seen and could not do, such as mail during an outage.
    :param alarm: When the desk must run though nothing has changed.
    """

    began: Moment
    pruned_before: Day
    ran_at: Moment | None = None
    parsed: Moment | None = None
    handled: str = ""
    alarm: Moment | None = None
    open_days: list[Day] = field(default_factory=list)
    endings_since: Moment | None = None
    stuck_since: Moment | None = None
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Calendar(Record):
    """The part of the plan that is not rows."""

    zone: str
    after: float | str
    sources: dict[str, SourcePlan]
    dues: dict[str, Dues]
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class RowPage(Record):
    rows: dict[str, KnownRow]
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Parsed(Record):
    """The catalog that Airflow's DAGs are made from, and since when. No ``digest``: it has just changed."""

    digest: str
    since: Moment
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Delivery:
    """One report owed on one run date.

    :param outcome: Empty while it is open. "ready" and "incomplete" never change.
    :param announced: Someone may have heard of it, and so be owed an ending.
    :param late: Its readers were to be told that it is held, so all of them get its "ready".
    :param said: The news of it that has gone out, as ``gathering.as_said`` names it.
    """

    code: str
    name: str
    due: Moment
    promised: Moment | None = None
    sources: list[str] = field(default_factory=list)
    outcome: str = ""
    reason: str = ""
    announced: bool = False
    late: bool = False
    said: str = ""


@dataclass(frozen=True)
class Incident:
    """One source, late for one run date.

    :param state: "open", then "landed", "gave_up" or "released". The last two may yet become "landed".
    :param number: Counts up where a load that had landed is missed again.
    :param unwatched_since: Since when no sensor has waited for it.
    :param passed_on: When the latest announcement was made that its readers have had.
    """

    since: Moment
    state: str = "open"
    number: int = 1
    landed_at: Moment | None = None
    unwatched_since: Moment | None = None
    asked_at: Moment | None = None
    answer: str = ""
    passed_on: Moment | None = None
    announced: bool = False
    said: str = ""


@dataclass(frozen=True)
class MakeUp:
    """A run that the desk starts for deliveries that no run holds."""

    dag_id: str
    run_id: str
    due: Moment
    deliveries: list[str]
    made_at: Moment

    @property
    def run(self) -> RunId:
        return RunId(self.dag_id, self.run_id)


@dataclass(frozen=True)
class Undelivered:
    """:param about: The deliveries or the incident. ``final`` once the desk has stopped trying."""

    to: str
    subject: str
    problem: str
    about: list[str]
    final: bool


@dataclass(frozen=True)
class DayRecord(Record):
    """:param seen: When each source was first seen to have the day's data.
    :param adopted: Runs of the release before the book, whose notices have been copied into it.
    """

    deliveries: dict[str, Delivery] = field(default_factory=dict)
    incidents: dict[str, Incident] = field(default_factory=dict)
    seen: dict[str, Moment] = field(default_factory=dict)
    make_ups: list[MakeUp] = field(default_factory=list)
    undelivered: list[Undelivered] = field(default_factory=list)
    adopted: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Landings(Record):
    """By run date, when a source was first seen to have its data; None if it never was."""

    days: dict[str, Moment | None] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)

    def expected(self, day: date, now: datetime) -> ExpectedLanding | None:
        """:param now: In the catalog's zone."""
        earlier = [(date.fromisoformat(one), at) for one, at in self.days.items() if one < str(day)]
        return expected_landing(earlier, now, day=day)


@dataclass(frozen=True)
class Announcement(Record):
    """An admin's word on a late source. It takes the place of our estimate."""

    at: Moment
    eta: Moment | None = None
    note: str = ""
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Told(Sent):
    id: str = ""


@dataclass(frozen=True)
class ToldPage(Record):
    entries: list[Told]
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class SentReport(Record):
    """A delivery's first sending. ``completed`` is all that a rerun changes."""

    dag_id: str
    run_id: str
    due: Moment
    sent_at: Moment
    had_data: bool
    completed: bool = False
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Claim(Record):
    """Written before sending, by a run that knows of another that may hold the same delivery."""

    dag_id: str
    run_id: str
    task_id: str
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class AskedRuns(Record):
    """The due times of a DAG's recent manual runs by id. For a watched DAG, of its runs with custom ids."""

    runs: dict[str, Moment] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Bell(Record):
    """Rung by a task that the watcher has no reason to expect."""

    rung_at: Moment
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class SharedAnswer(Record):
    """A source asked anew by one report, for all. ``ready`` is None while it is being asked."""

    day: Day
    asker: str
    at: Moment
    ready: bool | None = None
    version: int = field(default=1, kw_only=True)

"""The records of a run date: its deliveries, incidents and notices."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import PlainSerializer

from airflow_delayjobs.common.storage.record import AS_TEXT, IsoDatetime, Record, rename_fields
from airflow_delayjobs.desk.model.admin_actions import Lineage
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState, IncidentState
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.transport.sent_log import SentMessage
from airflow_delayjobs.readiness.arrival_estimate import ExpectedLanding, expected_landing
from airflow_delayjobs.readiness.result import Shortfall


@dataclass(frozen=True)
class Correction:
    """What has become of a delivery since it was recalled or reissued.

    :param acted_at: When an admin last acted on it.
    :param news: As ``CorrectionStatus.news``. It has been so ``since``.
    :param is_told: All who must hear that news have heard it.
    """

    state: Annotated[CorrectionState, AS_TEXT]
    reason: Annotated[Reason, AS_TEXT]
    since: IsoDatetime
    acted_at: IsoDatetime
    news: str
    is_told: bool = False


@dataclass(frozen=True)
class DeliveryRecord:
    """One report, owed at one time on one run date.

    :param sources: Its own, and those of its ``inputs``: the keys of all deliveries that it is made from.
    :param outcome: None while it is open. Once the report has gone, this keeps how it first went.
    :param missing: The sources that it has ended without.
    :param left_out: The readers who did not get it, though it went, and why.
    :param run: The run that sent it, if that was without some source.
    :param ended_at: When the desk first saw its outcome.
    :param sent_at: When it went. The desk looks that up only where ``ended_at`` is too late to be on time.
    :param was_mentioned: A notice may have named it, if only as at risk. Whoever had that is owed an ending.
    :param was_delayed: It has had a "delayed" of its own, so all its readers get its "ready".
    :param last_news: The news of it that has gone out, as ``gathering.last_event_value`` names it.
    :param reopened_at: When it was last seen to be open again after an outcome, as after a clear.
    :param slow_since: When the desk found that it had taken an hour, and looked up ``usual_seconds``.
    :param hung: It has taken an hour longer than usual.
    """

    code: str
    name: str
    due: IsoDatetime
    promised: IsoDatetime | None = None
    sources: list[str] = field(default_factory=list)
    outcome: Annotated[DeliveryState | None, AS_TEXT] = None
    reason: Annotated[Reason, AS_TEXT] = Reason.NONE
    missing: list[str] = field(default_factory=list)
    run: Annotated[RunId | None, PlainSerializer(list, when_used="unless-none")] = None
    ended_at: IsoDatetime | None = None
    sent_at: IsoDatetime | None = None
    was_mentioned: bool = False
    was_delayed: bool = False
    last_news: str = ""
    reopened_at: IsoDatetime | None = None
    slow_since: IsoDatetime | None = None
    usual_seconds: float = 0
    hung: bool = False
    correction: Correction | None = None
    inputs: list[str] = field(default_factory=list)
    left_out: dict[str, Annotated[Reason, AS_TEXT]] = field(default_factory=dict)
    saved_as: str = ""

    def lineage(self, key: str) -> Lineage:
        return Lineage(code_from_key(key), self.sources, self.inputs)

    @property
    def was_sent(self) -> bool:
        return self.outcome is not None and self.outcome.was_sent


@dataclass(frozen=True)
class Incident:
    """One source, late for one run date.

    :param number: Counts up where a load that had landed is missed again.
    :param unwatched_since: Since when no sensor has waited for it.
    :param wait_ended_at: When its sensors were last seen to have ended without the data.
    :param passed_on: When the latest announcement was made that its readers have had.
    :param was_mentioned: Its owner may have heard of it, and so be owed an ending.
    :param size: That of its latest ``answer``, which is ``short`` if the load is there and too small.
    :param began_as: The source's key when the incident began, if it has been renamed since.
    """

    since: IsoDatetime
    state: Annotated[IncidentState, AS_TEXT] = IncidentState.OPEN
    number: int = 1
    landed_at: IsoDatetime | None = None
    unwatched_since: IsoDatetime | None = None
    wait_ended_at: IsoDatetime | None = None
    asked_at: IsoDatetime | None = None
    answer: str = ""
    passed_on: IsoDatetime | None = None
    was_mentioned: bool = False
    last_news: str = ""
    began_as: str = ""
    size: float | None = None
    short: Shortfall | None = None


@dataclass(frozen=True)
class PlannedRun:
    """A run that the desk starts for deliveries that no run holds, or that must go again.

    :param reissued_at: When the reissue that it is for was ordered, with this ``note``.
    """

    dag_id: str
    run_id: str
    due: IsoDatetime
    deliveries: list[str]
    made_at: IsoDatetime
    reissued_at: IsoDatetime | None = None
    note: str = ""

    @property
    def run(self) -> RunId:
        return RunId(self.dag_id, self.run_id)


@dataclass(frozen=True)
class SourceChange:
    """A source's answer has moved since these ``deliveries`` were made from it."""

    then: SourceResult
    now: SourceResult
    deliveries: list[str]
    is_told: bool = False


@dataclass(frozen=True)
class Recheck:
    """What the desk has found by asking a source after its reports went.

    :param reissued_at: The reissue after which it began anew.
    :param compared: How many deliveries its latest ``answer`` has been compared with.
    :param number: Counts up with each change that an admin has dealt with.
    :param accepted: By delivery, the changed answer that an admin has accepted, ``at`` the time it was found.
    :param accepted_at: When an admin last accepted a change.
    """

    reissued_at: IsoDatetime | None = None
    asked_at: IsoDatetime | None = None
    answer: SourceResult | None = None
    compared: int = 0
    change: SourceChange | None = None
    number: int = 1
    accepted: dict[str, SourceResult] = field(default_factory=dict)
    accepted_at: IsoDatetime | None = None


@dataclass(frozen=True)
class UndeliveredNotice:
    """A notice that has not reached its recipient.

    :param about: The deliveries or the incident.
    :param final: The desk has stopped trying.
    :param since: When it was first tried.
    """

    to: str
    subject: str
    problem: str
    about: list[str]
    final: bool
    since: IsoDatetime | None = None


@dataclass(frozen=True)
class DayRecord(Record):
    """What the desk has recorded of one run date.

    :param seen: When each source was first seen to have the day's data.
    :param adopted: Runs of the release before the book, whose notices have been copied into it.
    :param planned_told: By source, when the latest planned outage was announced that its readers have had.
    :param has_summary: The morning summary has gone.
    """

    deliveries: dict[str, DeliveryRecord] = field(default_factory=dict)
    incidents: dict[str, Incident] = field(default_factory=dict)
    seen: dict[str, IsoDatetime] = field(default_factory=dict)
    make_ups: list[PlannedRun] = field(default_factory=list)
    reissues: list[PlannedRun] = field(default_factory=list)
    rechecks: dict[str, Recheck] = field(default_factory=dict)
    undelivered: list[UndeliveredNotice] = field(default_factory=list)
    adopted: list[str] = field(default_factory=list)
    planned_told: dict[str, IsoDatetime] = field(default_factory=dict)
    has_summary: bool = False
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Version 1 numbered a row's deliveries in the order of its times. Those numbers are their slots."""
        new_names = {"said": "last_news", "announced": "was_mentioned", "late": "was_delayed"}
        migrated = {
            part: {key: rename_fields(one, new_names) for key, one in fields.get(part, {}).items()}
            for part in ("deliveries", "incidents")
        }
        return fields | migrated


@dataclass(frozen=True)
class ReportCounts:
    """How one report did on a day.

    :param under_way: Its deliveries that are due, and neither ended nor late yet.
    :param late_minutes: The most that one of its deliveries had.
    :param blamed: By source, for how many of its deliveries that is to blame.
    :param first_sent: The key of the first one that went.
    """

    code: str
    name: str
    on_time: int = 0
    late: int = 0
    incomplete: int = 0
    not_sent: int = 0
    under_way: int = 0
    late_minutes: int = 0
    blamed: dict[str, int] = field(default_factory=dict)
    first_sent: str = ""
    corrected: int = 0


@dataclass(frozen=True)
class DaySummary(Record):
    """A day's record in a few numbers for each report, so that a month is quick to read.

    :param reports: By code.
    :param seen: The sources that were seen to have the day's data.
    :param unsent: The deliveries that have ended without going. A backfill may have sent one since.
    :param is_settled: All that had come due had ended.
    """

    reports: dict[str, ReportCounts] = field(default_factory=dict)
    incidents: dict[str, Incident] = field(default_factory=dict)
    seen: list[str] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)
    is_settled: bool = True
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ArrivalHistory(Record):
    """By run date, when a source was first seen to have its data; None if it never was."""

    days: dict[str, IsoDatetime | None] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)

    def expected(self, day: date, now: datetime) -> ExpectedLanding | None:
        """When the source should land on a day. ``now`` is in the catalog's zone."""
        earlier = [(date.fromisoformat(one), at) for one, at in self.days.items() if one < str(day)]
        return expected_landing(earlier, now, day=day)


@dataclass(frozen=True)
class LoadSizes(Record):
    """By data date, how large a source's load was when it was seen to be ready."""

    days: dict[str, float] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Announcement(Record):
    """An admin's word on a late source. It takes the place of our estimate."""

    at: IsoDatetime
    eta: IsoDatetime | None = None
    note: str = ""
    is_planned: bool = False
    """It was made before any report was held."""
    calls_off: bool = False
    """It says that an outage which was planned will not take place."""
    version: int = field(default=1, kw_only=True)

    def eta_after(self, now: datetime) -> datetime | None:
        """Its time, unless that has passed."""
        return self.eta if self.eta and self.eta > now else None


@dataclass(frozen=True)
class SentNotice(SentMessage):
    """A notice that went. It names the ``catalog`` that sent it, if its reports have moved since."""

    id: str = ""
    catalog: str = ""


@dataclass(frozen=True)
class SentNoticePage(Record):
    entries: list[SentNotice]
    version: int = field(default=1, kw_only=True)

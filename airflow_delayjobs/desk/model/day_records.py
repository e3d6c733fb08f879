"""The records of a run date: its deliveries, incidents and notices."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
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
    """The stored state of a sent delivery that was recalled or reissued.

    :param since: When ``news`` last changed.
    :param acted_at: The time of the latest admin action on it.
    :param news: The ``CorrectionStatus.event_key`` of the current state.
    :param is_told: Everyone who must be notified of that state has been.
    """

    state: Annotated[CorrectionState, AS_TEXT]
    reason: Annotated[Reason, AS_TEXT]
    since: IsoDatetime
    acted_at: IsoDatetime
    news: str
    is_told: bool = False


@dataclass(frozen=True)
class DeliveryRecord:
    """One report, due at one time on one run date.

    :param sources: Its own sources and those of its ``inputs``.
    :param outcome: None while it is open. Once the report is sent, this keeps the first outcome.
    :param missing: The sources whose data it ended without.
    :param run: The run that sent it, if some source was missing.
    :param ended_at: When the desk first saw its outcome.
    :param sent_at: When it was sent. The desk looks this up only if ``ended_at`` is too late to count as on
        time.
    :param was_mentioned: A notice may have named it, if only as at risk. Its recipients must get the outcome.
    :param was_delayed: It had its own "delayed" notice, so all its readers get the "ready" notice.
    :param last_news: The last event that readers were notified of, as ``DeliveryNotification`` encodes
        it.
    :param reopened_at: When it last became open again after an outcome, for example after a clear.
    :param slow_since: When the desk found that it had taken an hour, and looked up ``usual_seconds``.
    :param hung: It has taken an hour longer than usual.
    :param inputs: The keys of all the deliveries that it is made from.
    :param left_out: The readers who did not get it although it was sent, with the reason.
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
    """One source that is late for one run date.

    :param number: Increases each time a load that had arrived is missing again.
    :param landed_at: When the data arrived.
    :param unwatched_since: Since when no sensor has been waiting for it.
    :param wait_ended_at: When its sensors were last seen to have ended without the data.
    :param asked_at: When the source was last checked.
    :param answer: That check's result, as text.
    :param passed_on: The time of the latest announcement that was forwarded to the readers.
    :param was_mentioned: Its owner may have been notified, and so must get the outcome.
    :param last_news: The kind of the last notice to its owner.
    :param began_as: The source's key when the incident opened, if it has been renamed since.
    :param size: The load's size at the last check.
    :param short: Set if that load was present but too small.
    :param failure_notified: The notice that its load has failed need not be sent again.
    :param outdated_announcement: The time of an announcement whose ETA a later failure of the load voided.
    :param late_from: If a failed load opened the incident early, when the data is first needed.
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
    failure_notified: bool = False
    outdated_announcement: IsoDatetime | None = None
    late_from: IsoDatetime | None = None


@dataclass(frozen=True)
class PlannedRun:
    """A make-up run or reissue run, which the desk records and then starts.

    :param made_at: When the desk planned it.
    :param reissued_at: For a reissue run, when the admin ordered the reissue, with this ``note``.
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
    """A change in a source's result since ``deliveries`` were made from it.

    :param is_told: The notices about the change have been sent.
    """

    then: SourceResult
    now: SourceResult
    deliveries: list[str]
    is_told: bool = False


@dataclass(frozen=True)
class Recheck:
    """The state of the checks of a source after its reports were sent.

    :param reissued_at: The reissue after which the checks started over.
    :param asked_at: When the source was last checked.
    :param answer: That check's result.
    :param compared: How many deliveries that result was compared with.
    :param number: Increases with each change that an admin has dealt with.
    :param accepted: By delivery, the changed result that an admin accepted. Its ``at`` is when it was found.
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

    :param about: The keys of its deliveries or of its incident.
    :param final: The desk has stopped retrying.
    :param since: The time of the first attempt, or of the first after an outage of the desk.
    """

    to: str
    subject: str
    problem: str
    about: list[str]
    final: bool
    since: IsoDatetime | None = None


@dataclass(frozen=True)
class DayRecord(Record):
    """Everything that the desk has recorded for one run date.

    :param seen: By source, when the day's data was first seen.
    :param adopted: The runs that started under 0.1.0, and whose notices have been copied into the book.
    :param planned_told: By source, the time of the latest planned-outage announcement that readers were sent.
    :param has_summary: The morning summary has been sent.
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
        """Rename the fields of version 1. Its delivery numbers, in order of due time, are valid slots."""
        new_names = {"said": "last_news", "announced": "was_mentioned", "late": "was_delayed"}
        migrated = {
            part: {key: rename_fields(stored, new_names) for key, stored in fields.get(part, {}).items()}
            for part in ("deliveries", "incidents")
        }
        return fields | migrated


@dataclass(frozen=True)
class ReportCounts:
    """One report's statistics for one day.

    :param under_way: The deliveries that are due, and have neither ended nor become late.
    :param late_minutes: The longest delay of any of its deliveries.
    :param blamed: By source, how many of its deliveries that source made late, incomplete or unsent.
    :param first_sent: The key of the first delivery that was sent.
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
    """A day's record reduced to a few numbers per report, so that a month loads quickly.

    :param reports: By code.
    :param seen: The sources that were seen to have the day's data.
    :param unsent: The deliveries that ended without being sent. A backfill may have sent one since.
    :param is_settled: Every delivery that was due had ended.
    """

    reports: dict[str, ReportCounts] = field(default_factory=dict)
    incidents: dict[str, Incident] = field(default_factory=dict)
    seen: list[str] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)
    is_settled: bool = True
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ArrivalHistory(Record):
    """When a source's data was first seen, by run date. None means that it never was."""

    days: dict[str, IsoDatetime | None] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)

    def expected(self, day: date, now: datetime) -> ExpectedLanding | None:
        """Estimate when the data will arrive on a day. ``now`` must be in the catalog's time zone."""
        earlier = [(date.fromisoformat(past), at) for past, at in self.days.items() if past < str(day)]
        return expected_landing(earlier, now, day=day)


@dataclass(frozen=True)
class LoadSizes(Record):
    """The size of a source's load when it was found ready, by data date."""

    days: dict[str, float] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Announcement(Record):
    """An admin's statement about a late source. It replaces the computed ETA."""

    at: IsoDatetime
    eta: IsoDatetime | None = None
    note: str = ""
    is_planned: bool = False
    """It was made before any report was held."""
    calls_off: bool = False
    """It cancels a planned outage."""
    failed_runs: list[str] = field(default_factory=list)
    """The runs of the source's load that had already failed, and that the ETA therefore allows for."""
    version: int = field(default=1, kw_only=True)

    def without_outdated_eta(self, incident: Incident | None) -> Announcement:
        """Remove the ETA if the source's load has failed since it was announced."""
        return replace(self, eta=None) if incident and incident.outdated_announcement == self.at else self

    def eta_after(self, now: datetime) -> datetime | None:
        """Return the ETA, unless it has passed."""
        return self.eta if self.eta and self.eta > now else None


@dataclass(frozen=True)
class SentNotice(SentMessage):
    """A notice that was sent. ``catalog`` names its sender if its reports have moved since."""

    id: str = ""
    catalog: str = ""


@dataclass(frozen=True)
class SentNoticePage(Record):
    entries: list[SentNotice]
    version: int = field(default=1, kw_only=True)

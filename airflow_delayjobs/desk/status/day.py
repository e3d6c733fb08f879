"""The one account of a day: where each delivery and incident stands, from the book, facts and time.

The desk, its notices, a report's own check, the page and the command line all read this, and none of them
works it out again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import DayActions, Verb
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.day_records import Announcement, DayRecord, DeliveryRecord, Incident
from airflow_delayjobs.desk.model.limits import CORRECTION_FOLLOW_UP
from airflow_delayjobs.desk.model.run_states import RunId, RunStates, SensorTask
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState, SourceEffect
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.correction import CorrectionStatus, find_corrections
from airflow_delayjobs.desk.status.delivery import compute_delivery_status
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.desk.status.types import DeliveryStatus, StatusEntry
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason

_PASSED_ON = (
    SourceEffect.HELD,
    SourceEffect.LOST,
    SourceEffect.CALLED_OFF,
    SourceEffect.WAITS_FOR_OTHER,
    SourceEffect.SENT_WITHOUT,
)
"""What a source does to an input it does to its pack too. Of several, the first counts."""


@dataclass
class DayStatus:
    """One run date.

    :param record: What the book has of it, which lags behind the rest until the desk has run.
    :param deliveries: By their keys.
    :param incidents: By source, like the next three.
    :param seen: When the day's data was first seen.
    :param announcements: An admin's word on a late source, where it still holds.
    :param checked: The sources that some sensor has been asked about.
    :param sizes: By source, the size of its load when a sensor last found it ready.
    :param planned: By source, an outage that was announced before any report was held.
    :param corrections: By key, the deliveries that were sent with wrong data.
    """

    day: date
    record: DayRecord
    deliveries: dict[str, StatusEntry]
    incidents: dict[str, Incident] = field(default_factory=dict)
    seen: dict[str, datetime] = field(default_factory=dict)
    announcements: dict[str, Announcement] = field(default_factory=dict)
    checked: set[str] = field(default_factory=set)
    sizes: dict[str, float] = field(default_factory=dict)
    planned: dict[str, Announcement] = field(default_factory=dict)
    acts: DayActions = field(default_factory=DayActions)
    corrections: dict[str, CorrectionStatus] = field(default_factory=dict)

    def updated_record(self, now: datetime) -> DayRecord:
        """The day's record with all that the account knows, and the deliveries that are not due yet."""
        deliveries = dict(self.record.deliveries)
        for key, entry in self.deliveries.items():
            deliveries[key] = update_delivery_record(
                entry.delivery.record or entry.delivery.new_record(), entry, now
            )
        return replace(self.record, deliveries=deliveries, incidents=self.incidents, seen=self.seen)

    def is_late(self, source: str) -> bool:
        incident = self.incidents.get(source)
        return incident is not None and incident.state is not IncidentState.ARRIVED

    def deliveries_needing(self, source: str) -> list[StatusEntry]:
        """The deliveries that need a source, the earliest first."""
        found = [entry for entry in self.deliveries.values() if source in entry.delivery.sources]
        return sorted(found, key=lambda entry: entry.delivery.due)

    def deliveries_affected_by(self, source: str, *effects: SourceEffect) -> list[StatusEntry]:
        return [entry for entry in self.deliveries_needing(source) if self.effect(source, entry) in effects]

    def sources_holding(self, entry: StatusEntry) -> list[str]:
        """The sources that hold a delivery now."""
        return [
            source for source in entry.delivery.sources if self.effect(source, entry) is SourceEffect.HELD
        ]

    def announced_etas(self, entry: StatusEntry) -> dict[str, datetime]:
        """By source, the times that an admin has given for what holds a delivery, or is going to."""
        owed, status = entry
        to_come = [source for source in owed.sources if source not in self.seen]
        sources = to_come if status.state is DeliveryState.UPCOMING else self.sources_holding(entry)
        known = self.planned | self.announcements
        times = {source: known[source].eta for source in sources if source in known}
        return {source: eta for source, eta in times.items() if eta and owed.due <= eta}

    def effect(self, source: str, entry: StatusEntry) -> SourceEffect | None:
        """What a source has done to a delivery that needs it. None if it has done nothing."""
        owed, status = entry
        if source not in owed.row.setup.sources or (status.inputs and not _holds_it(source, status)):
            return self._effect_through_inputs(source, entry)
        if status.state is DeliveryState.UPCOMING:
            return SourceEffect.AT_RISK if self.is_late(source) else None
        if not status.state.is_expected:
            return None
        if status.state.was_sent and source in status.missing:
            return SourceEffect.SENT_WITHOUT
        sensor = status.sensors.get(source)
        if sensor and sensor.is_checking and status.state.is_open and self.is_late(source):
            return SourceEffect.HELD
        if sensor and not status.state.was_sent:
            others = [one for key, one in status.sensors.items() if key != source]
            return sensor_effect(sensor, others, has_ended=not status.state.is_open)
        if status.state is DeliveryState.HELD and self.is_late(
            source
        ):  # It is watched, and so has no sensors.
            return SourceEffect.HELD
        had_to_wait = sensor.had_to_wait if sensor else owed.record and owed.record.was_delayed
        return SourceEffect.FREED if had_to_wait and status.state is not DeliveryState.NOT_COMING else None

    def _effect_through_inputs(self, source: str, pack: StatusEntry) -> SourceEffect | None:
        owed, status = pack
        if status.state.was_sent and source in status.missing:
            return SourceEffect.SENT_WITHOUT
        inputs = [entry for entry in status.inputs if source in entry.delivery.sources]
        effects = {self.effect(source, entry) for entry in inputs}
        if status.state is DeliveryState.UPCOMING:
            is_needed = source in owed.row.setup.sources or effects & {
                SourceEffect.HELD,
                SourceEffect.AT_RISK,
            }
            return SourceEffect.AT_RISK if is_needed and self.is_late(source) else None
        if passed_on := [one for one in _PASSED_ON if one in effects]:
            return passed_on[0]
        was_held = owed.record and owed.record.was_delayed and source in self.incidents
        may_go = status.state.is_open or status.state.was_sent
        return SourceEffect.FREED if was_held and may_go and not self.is_late(source) else None


def _holds_it(source: str, status: DeliveryStatus) -> bool:
    """Whether a delivery's own sensor for a source has missed its data."""
    return source in status.sensors and status.sensors[source].has_missed


def sensor_effect(sensor: SensorTask, others: list[SensorTask], has_ended: bool) -> SourceEffect | None:
    """What a sensor has done to a report that has not gone. Its task's state may lag behind its sensors'.

    :param others: The report's other sensors.
    :param has_ended: It is known not to be coming.
    """
    is_off = has_ended or any(other.has_failed for other in others)
    if sensor.has_failed:
        return SourceEffect.LOST
    if sensor.has_data:
        return SourceEffect.FREED if sensor.had_to_wait and not is_off else None
    if not sensor.waiting and not sensor.is_released:
        return None
    if is_off:
        return SourceEffect.CALLED_OFF
    if sensor.waiting:
        return SourceEffect.HELD
    return (
        SourceEffect.SENT_WITHOUT if all(other.is_over for other in others) else SourceEffect.WAITS_FOR_OTHER
    )


def update_delivery_record(record: DeliveryRecord, entry: StatusEntry, now: datetime) -> DeliveryRecord:
    """A delivery's record, brought up to date. Once the report has gone, it keeps how it first went."""
    owed, status = entry
    if record.was_sent:
        return record
    outcome = None if status.state.is_open else status.state
    if record.outcome and not outcome:
        record = replace(record, reopened_at=now, slow_since=None, hung=False)
    if outcome is not record.outcome:
        record = replace(record, ended_at=now if outcome else None)
    return replace(
        record,
        name=owed.row.name,
        due=owed.due,
        promised=owed.promised,
        sources=owed.sources,
        inputs=owed.inputs.keys,
        outcome=outcome,
        reason=status.reason if outcome else Reason.NONE,
        missing=list(status.missing),
        left_out={
            who: fact.reason
            for who, fact in status.instead.items()
            if status.state.was_sent and fact.kind is NoticeKind.NOT_COMING
        },
        saved_as=status.saved_as,
        run=status.run if status.state.was_sent and status.missing else None,
        hung=record.hung or has_passed(status.hangs_at, now),
    )


def compute_day_status(
    day: date,
    rows: Mapping[str, TrackedReport],
    calendar: CatalogCalendar,
    book: Book,
    facts: RunStates,
    now: datetime,
) -> DayStatus:
    """The account of these rows on a run date."""
    view = DayContext(day, calendar, book, facts, now)
    deliveries = {entry.delivery.key: entry for entry in _entries(view, rows)}
    account = DayStatus(day, view.record, deliveries, dict(view.record.incidents), dict(view.record.seen))

    sensors: dict[str, dict[RunId | None, SensorTask]] = defaultdict(dict)
    for _, status in deliveries.values():
        for source, sensor in status.sensors.items():
            sensors[source][status.run] = sensor
    account.checked = set(sensors)
    for source, plan in calendar.sources.items():
        its_sensors = list(sensors[source].values())
        landings = [one.wait.checked_at for one in its_sensors if one.has_data and one.wait]
        if source not in account.seen and any(landings):
            account.seen[source] = min(filter(None, landings))
        sized = [one.wait for one in its_sensors if one.has_data and one.wait and one.wait.size is not None]
        if sized:
            account.sizes[source] = max(sized, key=lambda wait: wait.checked_at or now).size or 0
        incident = incidents.advance_incident(account.incidents.get(source), its_sensors, now)
        if incident:
            account.incidents[source] = incidents.expire_incident(incident, plan.interval, day, calendar.zone)

    for source in filter(account.is_late, account.incidents):
        announcement = book.get(Announcement, day, source)
        if (
            announcement
            and not announcement.calls_off
            and incidents.is_announcement_current(announcement, account.incidents[source])
        ):
            account.announcements[source] = announcement
    for source in {
        act.source for act in view.actions.actions if act.verb is Verb.PLAN
    } & calendar.sources.keys():
        announcement = book.get(Announcement, day, source)
        if announcement and announcement.is_planned:
            account.planned[source] = announcement
    return _with_corrections(account, rows, view)


def compute_closed_day_status(
    day: date,
    rows: Mapping[str, TrackedReport],
    calendar: CatalogCalendar,
    book: Book,
    facts: RunStates,
    now: datetime,
) -> DayStatus:
    """Its deliveries stay as the book has them, whatever the list says by now. Only corrections go on."""
    view = DayContext(day, calendar, book, facts, now)
    account = DayStatus(day, view.record, {}, dict(view.record.incidents), dict(view.record.seen))
    return _with_corrections(account, rows, view)


def _with_corrections(account: DayStatus, rows: Mapping[str, TrackedReport], view: DayContext) -> DayStatus:
    account.acts = view.actions
    if view.actions.in_force:
        account.corrections = find_corrections(account.updated_record(view.now).deliveries, rows, view)
    return account


def find_delivery_status(
    day: date, key: str, known: TrackedReport, book: Book, facts: RunStates, now: datetime
) -> DeliveryStatus | None:
    """One line of the account, for a report's own task. None if the book knows of no such delivery."""
    calendar = book.get(CatalogCalendar)
    if not calendar:
        return None
    view = DayContext(day, calendar, book, facts, now)
    return next(
        (
            compute_delivery_status(owed, view)
            for owed in view.expected_deliveries(code_from_key(key), known)
            if owed.key == key
        ),
        None,
    )


def _entries(day: DayContext, rows: Mapping[str, TrackedReport]) -> Iterator[StatusEntry]:
    for code, known in rows.items():
        if not known.moved_to and not known.awaits_move:
            for owed in day.expected_deliveries(code, known):
                yield StatusEntry(owed, compute_delivery_status(owed, day))


def find_open_days(
    head: Checkpoint, calendar: CatalogCalendar, book: Book, rows: Mapping[str, TrackedReport], now: datetime
) -> list[date]:
    """The run dates that can still change: today, yesterday, those left open, and those not yet on record.

    A coming day is among them once an outage has been announced for it.
    """
    zones = {calendar.zone, *(known.row.zone for known in rows.values())}
    todays = {now.astimezone(ZoneInfo(zone)).date() for zone in zones}
    days = {
        *todays,
        min(todays) - timedelta(days=1),
        *head.open_days,
        *find_unrecorded_days(head, calendar, now),
    }
    if any(source.expected_by.startswith("-") for source in calendar.sources.values()):
        days.add(max(todays) + timedelta(days=1))
    return sorted(days | book.actions().days_with_outages(min(todays)))


def find_days_being_corrected(head: Checkpoint, book: Book, now: datetime) -> set[date]:
    """The run dates whose corrections can still change. Someone may yet clear one that has failed."""
    since = min(head.ran_at or head.began, now - CORRECTION_FOLLOW_UP)
    return book.actions().days_to_follow(since).union(head.correcting)


def find_unrecorded_days(head: Checkpoint, calendar: CatalogCalendar, now: datetime) -> set[date]:
    """The run dates on which something has come due since the desk's last run."""
    since = head.ran_at or head.began
    return {
        date.fromisoformat(day)
        for by_day in calendar.dues.values()
        for day, dues in by_day.items()
        if dues and dues[0] <= now and since < dues[-1]
        if any(since < due <= now for due in dues)
    }

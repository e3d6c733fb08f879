"""The status of a run date's deliveries and incidents, computed from the book, run states and time.

The desk, its notices, the report tasks, the page and the CLI all read this result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import ActionKind, DayActions
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.day_records import Announcement, DayRecord, DeliveryRecord, Incident
from airflow_delayjobs.desk.model.run_states import RunId, RunStates, SensorTask
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState, SourceEffect
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.correction import CorrectionStatus, find_corrections
from airflow_delayjobs.desk.status.delivery import compute_delivery_status
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.desk.status.missed_readers import MissedReaders
from airflow_delayjobs.desk.status.types import DeliveryStatus, StatusEntry
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason

_INHERITED_EFFECTS = (
    SourceEffect.HELD,
    SourceEffect.LOST,
    SourceEffect.CALLED_OFF,
    SourceEffect.WAITS_FOR_OTHER,
    SourceEffect.SENT_WITHOUT,
)
"""The effects that a pack inherits from its inputs, in order of precedence."""


@dataclass
class DayStatus:
    """The status of one run date.

    :param record: The stored record, which lags behind the other fields until the desk has run.
    :param deliveries: By delivery key.
    :param incidents: By source.
    :param seen: By source, when the day's data was first seen.
    :param announcements: By late source, the admin's announcement, if it still applies.
    :param checked: The sources that have a sensor in some delivery's status.
    :param sizes: By source, the size of its load when a sensor last found it ready.
    :param planned_outages: By source, an outage that was announced before any report was held.
    :param corrections: By delivery key, for the deliveries that were sent with wrong data.
    """

    day: date
    record: DayRecord
    deliveries: dict[str, StatusEntry]
    incidents: dict[str, Incident] = field(default_factory=dict)
    seen: dict[str, datetime] = field(default_factory=dict)
    announcements: dict[str, Announcement] = field(default_factory=dict)
    checked: set[str] = field(default_factory=set)
    sizes: dict[str, float] = field(default_factory=dict)
    planned_outages: dict[str, Announcement] = field(default_factory=dict)
    actions: DayActions = field(default_factory=DayActions)
    corrections: dict[str, CorrectionStatus] = field(default_factory=dict)

    def updated_record(self, now: datetime) -> DayRecord:
        """Return the day's record updated to this status, including deliveries that are not due yet."""
        deliveries = dict(self.record.deliveries)
        for key, entry in self.deliveries.items():
            record = entry.delivery.record or entry.delivery.new_record()
            deliveries[key] = update_delivery_record(record, entry, now)
        return replace(self.record, deliveries=deliveries, incidents=self.incidents, seen=self.seen)

    @property
    def missed_readers(self) -> dict[str, MissedReaders]:
        """Return, by delivery key, who lacks its latest revision, whether or not that is a correction."""
        first = {key: status.missed for key, (_, status) in self.deliveries.items() if status.missed}
        return first | {key: status.missed for key, status in self.corrections.items() if status.missed}

    def is_late(self, source: str) -> bool:
        incident = self.incidents.get(source)
        return incident is not None and incident.state is not IncidentState.ARRIVED

    def deliveries_needing(self, source: str) -> list[StatusEntry]:
        """Return the deliveries that need a source, earliest first."""
        entries = [entry for entry in self.deliveries.values() if source in entry.delivery.sources]
        return sorted(entries, key=lambda entry: entry.delivery.due)

    def deliveries_affected_by(self, source: str, *effects: SourceEffect) -> list[StatusEntry]:
        return [entry for entry in self.deliveries_needing(source) if self.effect(source, entry) in effects]

    def sources_holding(self, entry: StatusEntry) -> list[str]:
        return [
            source for source in entry.delivery.sources if self.effect(source, entry) is SourceEffect.HELD
        ]

    def announced_etas(self, entry: StatusEntry) -> dict[str, datetime]:
        """Return the ETAs that admins announced for the sources that hold a delivery, or will hold it."""
        delivery, status = entry
        unseen = [source for source in delivery.sources if source not in self.seen]
        sources = unseen if status.state is DeliveryState.UPCOMING else self.sources_holding(entry)
        announcements = self.planned_outages | self.announcements
        times = {source: announcements[source].eta for source in sources if source in announcements}
        return {source: eta for source, eta in times.items() if eta and delivery.due <= eta}

    def effect(self, source: str, entry: StatusEntry) -> SourceEffect | None:
        """Return a source's effect on a delivery that needs it, if it has one."""
        delivery, status = entry
        is_own = source in delivery.row.setup.sources
        if not is_own or (status.inputs and not _has_sensor_missed(source, status)):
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
            others = [other for key, other in status.sensors.items() if key != source]
            return sensor_effect(sensor, others, has_ended=not status.state.is_open)
        if status.state is DeliveryState.HELD and self.is_late(source):
            return SourceEffect.HELD  # A watched report, which has no sensors.
        had_to_wait = sensor.had_to_wait if sensor else delivery.record and delivery.record.was_delayed
        return SourceEffect.FREED if had_to_wait and status.state is not DeliveryState.NOT_COMING else None

    def _effect_through_inputs(self, source: str, pack: StatusEntry) -> SourceEffect | None:
        delivery, status = pack
        if status.state.was_sent and source in status.missing:
            return SourceEffect.SENT_WITHOUT
        inputs = [entry for entry in status.inputs if source in entry.delivery.sources]
        effects = {self.effect(source, entry) for entry in inputs}
        if status.state is DeliveryState.UPCOMING:
            is_input_waiting = effects & {SourceEffect.HELD, SourceEffect.AT_RISK}
            is_needed = source in delivery.row.setup.sources or is_input_waiting
            return SourceEffect.AT_RISK if is_needed and self.is_late(source) else None
        if inherited := [effect for effect in _INHERITED_EFFECTS if effect in effects]:
            return inherited[0]
        was_held = delivery.record and delivery.record.was_delayed and source in self.incidents
        is_sendable = status.state.is_open or status.state.was_sent
        return SourceEffect.FREED if was_held and is_sendable and not self.is_late(source) else None


def _has_sensor_missed(source: str, status: DeliveryStatus) -> bool:
    return source in status.sensors and status.sensors[source].has_missed


def sensor_effect(sensor: SensorTask, others: list[SensorTask], has_ended: bool) -> SourceEffect | None:
    """Return a sensor's effect on an unsent report, whose task state may lag behind its sensors.

    :param others: The report's other sensors.
    :param has_ended: The report is known not to be coming.
    """
    is_called_off = has_ended or any(other.has_failed for other in others)
    if sensor.has_failed:
        return SourceEffect.LOST
    if sensor.has_data:
        return SourceEffect.FREED if sensor.had_to_wait and not is_called_off else None
    if not sensor.waiting and not sensor.is_released:
        return None
    if is_called_off:
        return SourceEffect.CALLED_OFF
    if sensor.waiting:
        return SourceEffect.HELD
    is_last = all(other.is_over for other in others)
    return SourceEffect.SENT_WITHOUT if is_last else SourceEffect.WAITS_FOR_OTHER


def update_delivery_record(record: DeliveryRecord, entry: StatusEntry, now: datetime) -> DeliveryRecord:
    """Update a delivery's record from its status. Once the report is sent, the first outcome is kept."""
    delivery, status = entry
    left_out = {
        reader: event.reason
        for reader, event in status.outcome_by_reader.items()
        if status.state.was_sent and event.kind is NoticeKind.NOT_COMING
    }
    if record.was_sent:
        may_be_retried = Reason.UNDELIVERED in record.left_out.values() and status.state is record.outcome
        return replace(record, reason=status.reason, left_out=left_out) if may_be_retried else record
    outcome = None if status.state.is_open else status.state
    if record.outcome and not outcome:
        record = replace(record, reopened_at=now, slow_since=None, hung=False)
    if outcome is not record.outcome:
        record = replace(record, ended_at=now if outcome else None)
    return replace(
        record,
        name=delivery.row.name,
        due=delivery.due,
        promised=delivery.promised,
        sources=delivery.sources,
        inputs=delivery.inputs.keys,
        outcome=outcome,
        reason=status.reason if outcome else Reason.NONE,
        missing=list(status.missing),
        left_out=left_out,
        saved_as=status.saved_as,
        run=status.run if status.state.was_sent and status.missing else None,
        hung=record.hung or has_passed(status.hangs_at, now),
    )


def compute_day_status(
    day: date,
    rows: Mapping[str, TrackedReport],
    calendar: CatalogCalendar,
    book: Book,
    run_states: RunStates,
    now: datetime,
) -> DayStatus:
    """Compute the status of the given reports on a run date."""
    context = DayContext(day, calendar, book, run_states, now)
    deliveries = {
        delivery.key: StatusEntry(delivery, compute_delivery_status(delivery, context))
        for code, report in rows.items()
        if not report.moved_to and not report.awaits_move
        for delivery in context.expected_deliveries(code, report)
    }
    day_status = DayStatus(
        day, context.record, deliveries, dict(context.record.incidents), dict(context.record.seen)
    )
    _add_sensor_results(day_status, context)
    _add_announcements(day_status, context)
    return _with_corrections(day_status, rows, context)


def _add_sensor_results(day_status: DayStatus, context: DayContext) -> None:
    """Update each source's arrival time, load size and incident from its sensors."""
    by_source: dict[str, dict[RunId | None, SensorTask]] = defaultdict(dict)
    for _, status in day_status.deliveries.values():
        for source, sensor in status.sensors.items():
            by_source[source][status.run] = sensor
    day_status.checked = set(by_source)
    for source, spec in context.calendar.sources.items():
        sensors = list(by_source[source].values())
        ready = [sensor.wait for sensor in sensors if sensor.has_data and sensor.wait]
        if arrivals := [wait.checked_at for wait in ready if wait.checked_at]:
            day_status.seen.setdefault(source, min(arrivals))
        if sized := [wait for wait in ready if wait.size is not None]:
            day_status.sizes[source] = max(sized, key=lambda wait: wait.checked_at or context.now).size or 0
        if incident := incidents.advance_incident(day_status.incidents.get(source), sensors, context.now):
            day_status.incidents[source] = incidents.expire_incident(
                incident, spec.interval, context.date, context.calendar.zone
            )


def _add_announcements(day_status: DayStatus, context: DayContext) -> None:
    for source in filter(day_status.is_late, day_status.incidents):
        announcement = context.book.get(Announcement, context.date, source)
        if (
            announcement
            and not announcement.calls_off
            and incidents.is_announcement_current(announcement, day_status.incidents[source])
        ):
            day_status.announcements[source] = announcement.without_outdated_eta(day_status.incidents[source])
    with_outage = {action.source for action in context.actions.actions if action.verb is ActionKind.PLAN}
    for source in with_outage & context.calendar.sources.keys():
        announcement = context.book.get(Announcement, context.date, source)
        if announcement and announcement.is_planned:
            day_status.planned_outages[source] = announcement


def compute_closed_day_status(
    day: date,
    rows: Mapping[str, TrackedReport],
    calendar: CatalogCalendar,
    book: Book,
    run_states: RunStates,
    now: datetime,
) -> DayStatus:
    """Compute only the corrections of a closed day. Its deliveries stay as they were recorded."""
    context = DayContext(day, calendar, book, run_states, now)
    day_status = DayStatus(day, context.record, {}, dict(context.record.incidents), dict(context.record.seen))
    return _with_corrections(day_status, rows, context)


def _with_corrections(
    day_status: DayStatus, rows: Mapping[str, TrackedReport], context: DayContext
) -> DayStatus:
    day_status.actions = context.actions
    if context.actions.in_force:
        deliveries = day_status.updated_record(context.now).deliveries
        day_status.corrections = find_corrections(deliveries, rows, context)
    return day_status


def find_delivery_status(
    day: date, key: str, report: TrackedReport, book: Book, run_states: RunStates, now: datetime
) -> DeliveryStatus | None:
    """Compute one delivery's status for the report's own task. Return None if the book does not expect it."""
    calendar = book.get(CatalogCalendar)
    if not calendar:
        return None
    context = DayContext(day, calendar, book, run_states, now)
    for delivery in context.expected_deliveries(code_from_key(key), report):
        if delivery.key == key:
            return compute_delivery_status(delivery, context)
    return None

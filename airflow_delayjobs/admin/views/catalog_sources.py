"""One source of a catalog across its schedules and days, and its card in the Now view."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access, StoredCatalog
from airflow_delayjobs.admin.forecast import arrivals
from airflow_delayjobs.admin.views.loads import add_load
from airflow_delayjobs.admin.views.source_card import AffectedReport, LateSource, ReaderCounts, Stage, TaskRef
from airflow_delayjobs.desk.model.catalog_spec import SourceSpec
from airflow_delayjobs.desk.model.day_records import Announcement, Incident
from airflow_delayjobs.desk.model.run_states import RunId, SensorTask
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState, SourceEffect
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.missed_readers import drop_outdated_notices
from airflow_delayjobs.desk.status.types import DeliveryStatus, StatusEntry
from airflow_delayjobs.messaging.notices.events import Reason

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.runs import Dags

NEVER_RAN = frozenset({"upstream_failed", "skipped"})
"""The states that Airflow gives the tasks downstream of a sensor that ended without its data."""


class DependentDelivery(NamedTuple):
    """A delivery that needs the source. A watched one has no ``sensor``, nor has a pack that inherits it."""

    day: date
    delivery: ExpectedDelivery
    status: DeliveryStatus
    sensor: SensorTask | None
    effect: SourceEffect | None

    @property
    def is_recalled(self) -> bool:
        """Check whether a recall holds it, whatever happens to the source's wait."""
        return self.status.reason is Reason.RECALLED

    @property
    def failed_after_release(self) -> bool:
        """Check whether it was let through without the source's data, and was then not sent."""
        is_let_through = all(sensor.state == "success" for sensor in self.status.sensors.values())
        return self.effect is SourceEffect.CALLED_OFF and is_let_through and not self.status.inputs

    @property
    def follows_its_inputs(self) -> bool:
        """Check whether this is a pack that the source affects only through the reports that it needs."""
        return (
            not self.delivery.row.setup.watched
            and not (self.sensor and self.sensor.has_missed)
            and bool(self.status.inputs)
        )


@dataclass
class CatalogSource:
    """The source as one user sees it.

    :param day: Show only this run date, instead of those that are relevant today.
    """

    catalog: StoredCatalog
    key: str
    access: Access = FULL_ACCESS
    day: date | None = None

    @property
    def spec(self) -> SourceSpec:
        return self.catalog.calendar.sources.get(self.key) or SourceSpec(self.key, sensor="")

    @cached_property
    def days(self) -> list[DayStatus]:
        if self.day and self.day > self.catalog.today:
            return [self.catalog.get_day_status(self.day)]
        if self.day:
            return [day_status for day_status in self.catalog.open_day_statuses if day_status.day == self.day]
        return [day_status for day_status in self.catalog.open_day_statuses if self._is_relevant(day_status)]

    @cached_property
    def dependents(self) -> list[DependentDelivery]:
        dependents = [
            self._build_dependent(entry, day_status)
            for day_status in self.days
            for entry in day_status.deliveries_needing(self.key)
            if self.access.has_dag(entry.delivery.row.setup.dag_id)
        ]
        return sorted(dependents, key=lambda dependent: (dependent.delivery.due, dependent.delivery.key))

    @property
    def incidents(self) -> dict[date, Incident]:
        return {
            status.day: status.incidents[self.key] for status in self.days if self.key in status.incidents
        }

    @property
    def announcement(self) -> Announcement | None:
        """Return the latest announcement that still applies."""
        announcements = (
            status.announcements.get(self.key) or status.planned_outages.get(self.key) for status in self.days
        )
        return max(filter(None, announcements), key=lambda announcement: announcement.at, default=None)

    @property
    def held(self) -> list[DependentDelivery]:
        return self._with_effect(SourceEffect.HELD)

    @property
    def at_risk(self) -> list[DependentDelivery]:
        return self._with_effect(SourceEffect.AT_RISK)

    @property
    def lost(self) -> list[DependentDelivery]:
        """Return the deliveries that never ran because the data was missing, and that a retry would send."""
        return self._with_effect(SourceEffect.LOST)

    @property
    def failed(self) -> list[DependentDelivery]:
        """Return the deliveries whose tasks failed after they were let through without the data."""
        return [
            dependent
            for dependent in self.dependents
            if dependent.failed_after_release and dependent.status.reason is Reason.FAILED
            if not self.catalog.book.was_sent(dependent.day, dependent.delivery.key)  # As by a backfill.
        ]

    def is_cancelled(self, dependent: DependentDelivery) -> bool:
        """Check whether a delivery is lost because an admin cancelled its wait, or those of its inputs."""
        if dependent.effect is not SourceEffect.LOST:
            return False
        same_day = (other for other in self.dependents if other.day == dependent.day)
        causes = same_day if dependent.follows_its_inputs else [dependent]
        sensors = [cause.sensor for cause in causes if cause.sensor and cause.sensor.has_failed]
        # A sensor that skips itself at its deadline has given up first.
        return bool(sensors) and all(
            sensor.state == "skipped" and not (sensor.wait and sensor.wait.phase == "gave_up")
            for sensor in sensors
        )

    def _with_effect(self, effect: SourceEffect) -> list[DependentDelivery]:
        return [dependent for dependent in self.dependents if dependent.effect is effect]

    def _build_dependent(self, entry: StatusEntry, day_status: DayStatus) -> DependentDelivery:
        delivery, status = entry
        sensor, effect = status.sensors.get(self.key), day_status.effect(self.key, entry)
        is_own = self.key in delivery.row.setup.sources
        if is_own and not sensor and status.run and effect is SourceEffect.SENT_WITHOUT:
            # The book no longer follows its run.
            sensor = SensorTask.of(self.catalog.run_states, status.run, self.spec.sensor)
        if sensor and self._was_left_behind(entry, sensor):
            effect = SourceEffect.LOST
        return DependentDelivery(day_status.day, delivery, status, sensor, effect)

    def _was_left_behind(self, entry: StatusEntry, sensor: SensorTask) -> bool:
        """Check whether a user cleared the sensor, which then saw its data, but did not clear the report."""
        delivery, status = entry
        if (
            status.state is not DeliveryState.NOT_COMING
            or not status.run
            or not (sensor.has_data and sensor.had_to_wait)
        ):
            return False
        states = self.catalog.run_states.task_states(status.run).get(delivery.row.setup.task_id, [None])
        return NEVER_RAN.issuperset(states) and not any(other.has_failed for other in status.sensors.values())

    def _is_relevant(self, day_status: DayStatus) -> bool:
        """Check whether to show a day. A past one shows during its wait, and on the day the wait ends."""
        catalog, incident = self.catalog, day_status.incidents.get(self.key)
        if day_status.day >= catalog.today or (incident and incident.state is IncidentState.OPEN):
            return True
        sensors = (status.sensors.get(self.key) for _, status in day_status.deliveries_needing(self.key))
        missed = [sensor for sensor in sensors if sensor and not sensor.has_data]
        ends = [sensor.wait.checked_at for sensor in missed if sensor.wait]
        ends.append(incident.wait_ended_at if incident else None)
        return any(sensor.waiting for sensor in missed) or any(map(catalog.is_today, ends))


def build_catalog_card(source: CatalogSource, dags: Dags) -> LateSource | None:
    catalog, by_day, stage = source.catalog, source.incidents, _compute_stage(source)
    if not stage:
        return None
    day = max((dependent.day for dependent in source.held), default=max(by_day, default=catalog.today))
    concerned = source.held or source.lost or source.dependents
    card = LateSource(
        source=source.spec.name,
        state=stage,
        since=min((incident.since for incident in by_day.values()), default=catalog.now),
        readers=_count_readers(source, concerned),
        reports=_list_affected_reports(source, source.dependents),
        catalog=catalog.name,
        key=source.key,
        asset_id=catalog.asset_id,
        dag_ids=sorted({dependent.delivery.row.setup.dag_id for dependent in concerned}),
        next_due=min((dependent.delivery.due for dependent in [*source.held, *source.at_risk]), default=None),
        owner=_get_owner_status(source, day),
        acts=_find_available_actions(source),
        awaited_dag=source.spec.awaited_dag if source.access.has_dag(source.spec.awaited_dag) else "",
    )
    _add_sensors(card, source, dags)
    if day in by_day:
        card.landed_at, card.is_short = by_day[day].landed_at, by_day[day].short is not None
        card.record_check(by_day[day].asked_at, by_day[day].answer, None)
    if not card.landed_at:
        add_load(card, catalog, source.key, day, source.access)
    if stage == "late":
        card.outlook = arrivals.get_catalog_eta(catalog, source.key, day)
    sensors = (
        dags[dag_id].summary.tasks.get(source.spec.sensor) for dag_id in card.dag_ids if dag_id in dags
    )
    card.conn_id = next((task.conn_id for task in sensors if task and task.conn_id), None)
    return card


def report_key(catalog: StoredCatalog, day: date, delivery: str) -> str:
    return f"{catalog.name} {day} {delivery}"


def find_task(catalog: StoredCatalog, run: RunId | None, task_id: str) -> TaskRef | None:
    return TaskRef(*run, task_id) if run and task_id in catalog.run_states.task_states(run) else None


def find_notified_readers(
    catalog: StoredCatalog, day: date, keys: set[str], update_prefix: str = ""
) -> tuple[set[str], set[str]]:
    """Return the readers who were notified about some deliveries, and those whom a notice did not reach.

    :param update_prefix: The prefix of the notice keys of announcements about these deliveries.
    """

    def is_relevant(key: str) -> bool:
        return key in keys or _is_update(key, update_prefix)

    notified = {
        notice.key for notice in catalog.load_sent_notices(day) if not keys.isdisjoint(notice.reports)
    }
    undelivered = drop_outdated_notices(catalog.book.day(day).undelivered, catalog.book, day)
    unreached = {notice.to.lower() for notice in undelivered if any(map(is_relevant, notice.about))}
    return notified - unreached, unreached


def _is_update(key: str, prefix: str) -> bool:
    return bool(prefix) and key.startswith(prefix) and key.endswith("/update")


def _compute_stage(source: CatalogSource) -> Stage | None:
    """Return the card's state, or None if there is nothing to show."""
    states = {incident.state for incident in source.incidents.values()}
    if not source.dependents:
        return None
    if IncidentState.OPEN in states or any(
        dependent.sensor and dependent.sensor.waiting for dependent in source.dependents
    ):
        return "late"
    if source.lost and all(map(source.is_cancelled, source.lost)):
        return "cancelled"
    if states == {IncidentState.ARRIVED}:
        was_sent_without = any(
            dependent.effect is SourceEffect.SENT_WITHOUT and dependent.status.state.was_sent
            for dependent in source.dependents
        )
        return "landed" if source.lost or source.failed else "released" if was_sent_without else None
    if IncidentState.GAVE_UP in states or source.lost:
        return "missed"
    return "released" if states else None


def _list_affected_reports(
    source: CatalogSource, dependents: Collection[DependentDelivery]
) -> list[AffectedReport]:
    catalog, reports = source.catalog, []
    for dependent in dependents:
        day, delivery, status = dependent.day, dependent.delivery, dependent.status
        effect = SourceEffect.CALLED_OFF if source.is_cancelled(dependent) else dependent.effect
        task = TaskRef(*status.run, delivery.row.setup.task_id) if status.run else None
        if effect and effect is not SourceEffect.FREED and not dependent.failed_after_release:
            reports.append(
                AffectedReport(report_key(catalog, day, delivery.key), delivery.row.name, effect, task)
            )
    return reports


def _add_sensors(card: LateSource, source: CatalogSource, dags: Dags) -> None:
    by_run: dict[RunId, list[DependentDelivery]] = defaultdict(list)
    for dependent in source.dependents:
        if dependent.status.run and dependent.status.run.dag_id in dags:
            by_run[dependent.status.run].append(dependent)
    for run, dependents in by_run.items():
        sensor = next((dependent.sensor for dependent in dependents if dependent.sensor), None)
        if sensor and sensor.has_missed:
            task, reports = (
                TaskRef(*run, source.spec.sensor),
                _list_affected_reports(source, dependents),
            )
            readers = _count_readers(source, dependents, is_one_run=True)
            card.add_sensor(sensor, task, dependents[0].day, reports, readers, dags)


def _find_available_actions(source: CatalogSource) -> dict[str, list[str]]:
    """Return the available actions. Each covers the whole source, so the user must see all its DAGs."""
    whole = replace(source, access=FULL_ACCESS)
    waiting = [dependent for dependent in whole.held if dependent.sensor]
    sizes = {
        day: incident.short.size
        for day, incident in whole.incidents.items()
        if incident.short and not incident.landed_at
    }
    is_short = any(
        size != source.catalog.book.actions().for_day(day).accepted_size(source.key)
        for day, size in sizes.items()
    )
    targets = {
        "announce": whole.held or whole.at_risk,
        "release": waiting,
        "cancel": waiting,
        "retry": [*whole.lost, *whole.failed],
        "accept": whole.dependents if is_short and (waiting or whole.at_risk or whole.lost) else [],
    }
    dag_ids = {
        verb: sorted({dependent.delivery.row.setup.dag_id for dependent in dependents})
        for verb, dependents in targets.items()
    }
    return {verb: ids for verb, ids in dag_ids.items() if ids and all(map(source.access.has_dag, ids))}


def _count_readers(
    source: CatalogSource, dependents: Collection[DependentDelivery], is_one_run: bool = False
) -> ReaderCounts:
    listed = {reader.key for dependent in dependents for reader in dependent.delivery.row.readers}
    notified: set[str] = set()
    unreached: set[str] = set()
    for day in {dependent.day for dependent in dependents}:
        keys = {dependent.delivery.key for dependent in dependents if dependent.day == day}
        update_prefix = incidents.incident_key_prefix(source.key, source.incidents.get(day))
        day_notified, day_unreached = find_notified_readers(source.catalog, day, keys, update_prefix)
        # The record of an announcement names no report, so for one run only its listed readers count.
        notified |= {
            notice.key
            for notice in source.catalog.load_sent_notices(day)
            if any(_is_update(key, update_prefix) for key in notice.reports)
            if not is_one_run or notice.key in listed
        }
        notified |= day_notified
        unreached |= day_unreached
    return ReaderCounts(True, len(notified - unreached), len(unreached))


def _get_owner_status(source: CatalogSource, day: date) -> str | None:
    if source.spec.escalate_at is None:
        return None
    book, notice_key = source.catalog.book, incidents.incident_key(source.key, source.incidents.get(day))
    if any(notice_key in notice.about for notice in book.day(day).undelivered):
        return "not_reached"
    sent = source.catalog.load_sent_notices(day)
    return "told" if any(notice_key in notice.reports for notice in sent) else "not_yet"

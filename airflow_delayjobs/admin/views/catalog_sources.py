"""One source of a catalog, across its schedules and days: what the account says that it has done.

A catalog's source in the Now view, from the account of its days.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access, StoredCatalog
from airflow_delayjobs.admin.forecast import arrivals
from airflow_delayjobs.admin.views.source_card import AffectedReport, LateSource, ReaderCounts, Stage, TaskRef
from airflow_delayjobs.desk.model.catalog_spec import SourceSpec
from airflow_delayjobs.desk.model.day_records import Announcement, Incident
from airflow_delayjobs.desk.model.run_states import RunId, SensorTask
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState, SourceEffect
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus, StatusEntry

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.runs import Dags

NEVER_RAN = frozenset({"upstream_failed", "skipped"})
"""The states in which Airflow leaves what follows a wait that has ended without its data."""


class DependentDelivery(NamedTuple):
    """A delivery that needs the source. A watched one has no ``sensor``, nor has a pack that inherits it."""

    day: date
    delivery: ExpectedDelivery
    status: DeliveryStatus
    sensor: SensorTask | None
    effect: SourceEffect | None

    @property
    def follows_its_inputs(self) -> bool:
        """It is a pack, and what the source does to it comes through the reports that it needs."""
        return (
            not self.delivery.row.setup.watched
            and not (self.sensor and self.sensor.has_missed)
            and bool(self.status.inputs)
        )


@dataclass
class CatalogSource:
    """The source as one user sees it.

    :param day: Only this run date, in place of those that matter today.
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
            return [account for account in self.catalog.open_day_statuses if account.day == self.day]
        return [account for account in self.catalog.open_day_statuses if self._matters(account)]

    @cached_property
    def dependents(self) -> list[DependentDelivery]:
        found = [
            self._need(entry, account)
            for account in self.days
            for entry in account.deliveries_needing(self.key)
            if self.access.has_dag(entry.delivery.row.setup.dag_id)
        ]
        return sorted(found, key=lambda need: (need.delivery.due, need.delivery.key))

    @property
    def incidents(self) -> dict[date, Incident]:
        return {one.day: one.incidents[self.key] for one in self.days if self.key in one.incidents}

    @property
    def announcement(self) -> Announcement | None:
        """The latest that still holds."""
        found = filter(
            None,
            (account.announcements.get(self.key) or account.planned.get(self.key) for account in self.days),
        )
        return max(found, key=lambda announcement: announcement.at, default=None)

    @property
    def held(self) -> list[DependentDelivery]:
        return self._with(SourceEffect.HELD)

    @property
    def at_risk(self) -> list[DependentDelivery]:
        return self._with(SourceEffect.AT_RISK)

    @property
    def lost(self) -> list[DependentDelivery]:
        """Those that never ran for want of it, and that a retry would send."""
        return self._with(SourceEffect.LOST)

    def _with(self, effect: SourceEffect) -> list[DependentDelivery]:
        return [need for need in self.dependents if need.effect is effect]

    def _need(self, entry: StatusEntry, account: DayStatus) -> DependentDelivery:
        owed, status = entry
        sensor, effect = status.sensors.get(self.key), account.effect(self.key, entry)
        is_own = self.key in owed.row.setup.sources
        if is_own and not sensor and status.run and effect is SourceEffect.SENT_WITHOUT:
            # The book no longer follows its run.
            sensor = SensorTask.of(self.catalog.run_states, status.run, self.spec.sensor)
        if sensor and self._was_left_behind(entry, sensor):
            effect = SourceEffect.LOST
        return DependentDelivery(account.day, owed, status, sensor, effect)

    def _was_left_behind(self, entry: StatusEntry, sensor: SensorTask) -> bool:
        """Someone has cleared the sensor, which then saw its data, and has not cleared the report."""
        owed, status = entry
        if (
            status.state is not DeliveryState.NOT_COMING
            or not status.run
            or not (sensor.has_data and sensor.had_to_wait)
        ):
            return False
        states = self.catalog.run_states.task_states(status.run).get(owed.row.setup.task_id, [None])
        return NEVER_RAN.issuperset(states) and not any(one.has_failed for one in status.sensors.values())

    def _matters(self, account: DayStatus) -> bool:
        """An earlier day does while it is waited for, and on the day that its wait ends."""
        catalog, incident = self.catalog, account.incidents.get(self.key)
        if account.day >= catalog.today or (incident and incident.state is IncidentState.OPEN):
            return True
        sensors = (status.sensors.get(self.key) for _, status in account.deliveries_needing(self.key))
        missed = [sensor for sensor in sensors if sensor and not sensor.has_data]
        ends = [sensor.wait.checked_at for sensor in missed if sensor.wait]
        ends.append(incident.wait_ended_at if incident else None)
        return any(sensor.waiting for sensor in missed) or any(map(catalog.is_today, ends))


def late_in_catalog(source: CatalogSource, dags: Dags) -> LateSource | None:
    catalog, found, stage = source.catalog, source.incidents, _stage(source)
    if not stage:
        return None
    day = max((need.day for need in source.held), default=max(found, default=catalog.today))
    concerned = source.held or source.lost or source.dependents
    late = LateSource(
        source=source.spec.name,
        state=stage,
        since=min((incident.since for incident in found.values()), default=catalog.now),
        readers=_readers(source, concerned),
        reports=_affected(catalog, source.dependents),
        catalog=catalog.name,
        key=source.key,
        asset_id=catalog.asset_id,
        dag_ids=sorted({need.delivery.row.setup.dag_id for need in concerned}),
        next_due=min((need.delivery.due for need in [*source.held, *source.at_risk]), default=None),
        owner=_owner(source, day),
        acts=_acts(source),
        awaited_dag=source.spec.awaited_dag,
    )
    _add_sensors(late, source, dags)
    if day in found:
        late.landed_at, late.is_short = found[day].landed_at, found[day].short is not None
        late.record_check(found[day].asked_at, found[day].answer, None)
    if stage == "late":
        late.outlook = arrivals.get_catalog_eta(catalog, source.key, day)
    sensors = (dags[one].summary.tasks.get(source.spec.sensor) for one in late.dag_ids if one in dags)
    late.conn_id = next((task.conn_id for task in sensors if task and task.conn_id), None)
    return late


def report_key(catalog: StoredCatalog, day: date, delivery: str) -> str:
    return f"{catalog.name} {day} {delivery}"


def readers_in_book(
    catalog: StoredCatalog, day: date, keys: set[str], updates: str = ""
) -> tuple[set[str], set[str]]:
    """Who has been told of some deliveries, and whom a notice of them has not reached.

    :param updates: How the keys of the announcements start that are about them.
    """

    def is_about_them(about: Collection[str]) -> bool:
        is_update = (key.startswith(updates) and key.endswith("/update") for key in about)
        return not keys.isdisjoint(about) or (bool(updates) and any(is_update))

    told = {one.key for one in catalog.load_sent_notices(day) if not keys.isdisjoint(one.reports)}
    untold = {one.to.lower() for one in catalog.book.day(day).undelivered if is_about_them(one.about)}
    return told - untold, untold


def _stage(source: CatalogSource) -> Stage | None:
    """None if there is nothing to show."""
    states = {incident.state for incident in source.incidents.values()}
    if not source.dependents:
        return None
    if IncidentState.OPEN in states or any(need.sensor and need.sensor.waiting for need in source.dependents):
        return "late"
    if states == {IncidentState.ARRIVED}:
        went_without = any(
            need.effect is SourceEffect.SENT_WITHOUT and need.status.state.was_sent
            for need in source.dependents
        )
        return "landed" if source.lost else "released" if went_without else None
    if IncidentState.GAVE_UP in states or source.lost:
        return "missed"
    return "released" if states else None


def _affected(catalog: StoredCatalog, needs: Collection[DependentDelivery]) -> list[AffectedReport]:
    found = []
    for day, owed, status, _, effect in needs:
        task = TaskRef(*status.run, owed.row.setup.task_id) if status.run else None
        if effect and effect is not SourceEffect.FREED:
            found.append(AffectedReport(report_key(catalog, day, owed.key), owed.row.name, effect, task))
    return found


def _add_sensors(late: LateSource, source: CatalogSource, dags: Dags) -> None:
    by_run: dict[RunId, list[DependentDelivery]] = defaultdict(list)
    for need in source.dependents:
        if need.status.run and need.status.run.dag_id in dags:
            by_run[need.status.run].append(need)
    for run, needs in by_run.items():
        sensor = next((need.sensor for need in needs if need.sensor), None)
        if sensor and sensor.has_missed:
            place, reports = TaskRef(*run, source.spec.sensor), _affected(source.catalog, needs)
            late.add_sensor(sensor, place, needs[0].day, reports, _readers(source, needs), dags)


def _acts(source: CatalogSource) -> dict[str, list[str]]:
    """An act covers the whole source, so it is not for someone who sees only a part of what it touches."""
    whole = replace(source, access=FULL_ACCESS)
    waiting = [need for need in whole.held if need.sensor]
    sizes = {day: one.short.size for day, one in whole.incidents.items() if one.short and not one.landed_at}
    is_short = any(
        size != source.catalog.book.actions().for_day(day).accepted_size(source.key)
        for day, size in sizes.items()
    )
    about = {
        "announce": whole.held or whole.at_risk,
        "release": waiting,
        "cancel": waiting,
        "retry": whole.lost,
        "accept": whole.dependents if is_short else [],
    }
    dag_ids = {
        verb: sorted({need.delivery.row.setup.dag_id for need in needs}) for verb, needs in about.items()
    }
    return {verb: ids for verb, ids in dag_ids.items() if ids and all(map(source.access.has_dag, ids))}


def _readers(source: CatalogSource, needs: Collection[DependentDelivery]) -> ReaderCounts:
    told: set[str] = set()
    untold: set[str] = set()
    for day in {need.day for need in needs}:
        keys = {need.delivery.key for need in needs if need.day == day}
        updates = incidents.incident_key_prefix(source.key, source.incidents.get(day))
        its_told, its_untold = readers_in_book(source.catalog, day, keys, updates)
        told |= its_told
        untold |= its_untold
    return ReaderCounts(True, len(told - untold), len(untold))


def _owner(source: CatalogSource, day: date) -> str | None:
    if source.spec.escalate_at is None:
        return None
    book, about = source.catalog.book, incidents.incident_key(source.key, source.incidents.get(day))
    if any(about in one.about for one in book.day(day).undelivered):
        return "not_reached"
    return "told" if any(about in one.reports for one in source.catalog.load_sent_notices(day)) else "not_yet"

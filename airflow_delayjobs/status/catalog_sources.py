"""One source of a catalog, across its schedules and days: what the account says that it has done."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from airflow_delayjobs.desk.account import DayStatus
from airflow_delayjobs.desk.day_records import Announcement, Incident
from airflow_delayjobs.desk.deliveries import ExpectedDelivery
from airflow_delayjobs.desk.delivery_status import StatusEntry, DeliveryStatus
from airflow_delayjobs.desk.facts import SensorTask
from airflow_delayjobs.desk.plan import SourceSpec
from airflow_delayjobs.desk.states import SourceEffect, IncidentState, DeliveryState
from airflow_delayjobs.metadata.catalogs import FULL_ACCESS, Access, StoredCatalog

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

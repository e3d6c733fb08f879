"""What the rules in ``status``, ``in_runs`` and ``deadlines`` give, and the pieces that they share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from airflow_delayjobs.desk.model.day_records import DeliveryRecord
from airflow_delayjobs.desk.model.run_states import RunId, SensorTask
from airflow_delayjobs.desk.model.states import STATE_BY_OUTCOME, DeliveryState
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent
from airflow_delayjobs.messaging.notices.outcomes import (
    DataReadiness,
    SendingTask,
    compute_outcome,
    readiness_from_sensors,
)
from airflow_delayjobs.readiness.wait_state import Wait

Sensors = Mapping[str, SensorTask]
"""By source."""


@dataclass(frozen=True)
class DeliveryStatus:
    """Where a delivery stands.

    :param run: The run that it was judged by, and that run's ``sensors``.
    :param missing: The sources that it has ended without.
    :param instead: By reader, another ending, where a mail reached only some.
    :param late_from: From when it is worth a "delayed".
    :param needs_run_at: From when a make-up run should be started for it.
    :param slow_at: When the desk should look up how long it usually takes.
    :param hangs_at: From when it counts as hanging.
    :param given_up_at: From when it counts as not coming, though it has not failed.
    :param saved_as: Where its file is. ``unread`` has the values of a burst that have rows and no reader.
    :param inputs: For a pack, the other deliveries that it waits for, or that are not coming.
    """

    state: DeliveryState
    reason: Reason = Reason.NONE
    run: RunId | None = None
    sensors: Sensors = field(default_factory=dict)
    missing: Sequence[str] = ()
    instead: Mapping[str, ReportEvent] = field(default_factory=dict)
    late_from: datetime | None = None
    needs_run_at: datetime | None = None
    slow_at: datetime | None = None
    hangs_at: datetime | None = None
    given_up_at: datetime | None = None
    inputs: Sequence[StatusEntry] = ()
    saved_as: str = ""
    unread: Sequence[str] = ()

    @cached_property
    def waits(self) -> dict[str, Wait]:
        """By source, those that go on, for itself or for its inputs."""
        own = {source: one.wait for source, one in self.sensors.items() if one.waiting and one.wait}
        return {source: wait for _, status in self.inputs for source, wait in status.waits.items()} | own


class StatusEntry(NamedTuple):
    """One delivery in the account."""

    delivery: ExpectedDelivery
    status: DeliveryStatus

    @property
    def has_just_ended(self) -> bool:
        """Whether it has an ending that is not on record yet."""
        record, state = self.delivery.record, self.status.state
        return not state.is_open and not (record and record.outcome is state)

    @property
    def was_just_sent(self) -> bool:
        """Whether it has been sent, and that is not on record yet."""
        record = self.delivery.record
        return self.status.state.was_sent and not (record and record.was_sent)


def readiness_of(sensors: Sensors) -> DataReadiness:
    return readiness_from_sensors([sensor for sensor in sensors.values() if not sensor.has_data])


def status_from_record(record: DeliveryRecord) -> DeliveryStatus:
    instead = {
        reader: ReportEvent(NoticeKind.NOT_COMING, reason) for reader, reason in record.left_out.items()
    }
    state = record.outcome or DeliveryState.STARTING
    return DeliveryStatus(
        state, record.reason, record.run, missing=record.missing, instead=instead, saved_as=record.saved_as
    )


def missing_sources(sensors: Sensors) -> list[str]:
    """The sources whose wait has failed. With none, those that have no data."""
    failed = [source for source, sensor in sensors.items() if sensor.has_failed]
    return failed or [source for source, sensor in sensors.items() if not sensor.has_data]


def status_from_outcome(parts: list[SendingTask], run: RunId, sensors: Sensors) -> DeliveryStatus:
    fact = compute_outcome(parts, readiness_of(sensors))
    return DeliveryStatus(
        STATE_BY_OUTCOME[fact.kind], fact.reason, run, sensors, missing_sources(sensors), fact.instead
    )

"""The status types, and the helpers that ``delivery``, ``active_runs`` and ``correction`` share."""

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
from airflow_delayjobs.desk.status.missed_readers import MissedReaders
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent
from airflow_delayjobs.messaging.notices.outcomes import (
    DataReadiness,
    SendingTask,
    compute_outcome,
    readiness_from_sensors,
)
from airflow_delayjobs.readiness.wait_state import Wait

Sensors = Mapping[str, SensorTask]
"""A run's sensors, by source."""


@dataclass(frozen=True)
class DeliveryStatus:
    """The computed status of a delivery.

    :param run: The run that the status is based on.
    :param sensors: That run's sensors.
    :param missing: The sources whose data it ended without.
    :param outcome_by_reader: By reader, a different outcome, where a mail reached only some readers.
    :param late_from: When a "delayed" notice becomes due.
    :param needs_run_at: When the desk should start a make-up run.
    :param slow_at: When the desk should look up the report's usual duration.
    :param hangs_at: When it counts as hung.
    :param given_up_at: When it counts as not coming, even though it has not failed.
    :param inputs: For a pack, the deliveries that it waits for, or that are not coming.
    :param saved_as: Where its file was saved.
    :param values_without_reader: The values of a burst that have rows but no reader.
    :param missed: The readers whose mail could not be sent.
    :param is_unstarted: It is held in its only run, where its task has not started, or has been cleared.
    """

    state: DeliveryState
    reason: Reason = Reason.NONE
    run: RunId | None = None
    sensors: Sensors = field(default_factory=dict)
    missing: Sequence[str] = ()
    outcome_by_reader: Mapping[str, ReportEvent] = field(default_factory=dict)
    late_from: datetime | None = None
    needs_run_at: datetime | None = None
    slow_at: datetime | None = None
    hangs_at: datetime | None = None
    given_up_at: datetime | None = None
    inputs: Sequence[StatusEntry] = ()
    saved_as: str = ""
    values_without_reader: Sequence[str] = ()
    missed: MissedReaders | None = None
    is_unstarted: bool = False

    @cached_property
    def waits(self) -> dict[str, Wait]:
        """Return the waits in progress for the delivery and its inputs, by source."""
        own = {source: task.wait for source, task in self.sensors.items() if task.waiting and task.wait}
        return {source: wait for _, status in self.inputs for source, wait in status.waits.items()} | own


class StatusEntry(NamedTuple):
    """A delivery and its status."""

    delivery: ExpectedDelivery
    status: DeliveryStatus

    @property
    def has_just_ended(self) -> bool:
        """Check whether it has an outcome that is not recorded yet."""
        record, state = self.delivery.record, self.status.state
        return not state.is_open and not (record and record.outcome is state)

    @property
    def was_just_sent(self) -> bool:
        """Check whether it was sent and is not yet recorded as sent."""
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
        state,
        record.reason,
        record.run,
        missing=record.missing,
        outcome_by_reader=instead,
        saved_as=record.saved_as,
    )


def missing_sources(sensors: Sensors) -> list[str]:
    """Return the sources whose wait failed or, if there are none, those without data."""
    failed = [source for source, sensor in sensors.items() if sensor.has_failed]
    return failed or [source for source, sensor in sensors.items() if not sensor.has_data]


def status_from_outcome(tasks: list[SendingTask], run: RunId, sensors: Sensors) -> DeliveryStatus:
    was_let_through = all(sensor.state == "success" for sensor in sensors.values())
    event = compute_outcome(tasks, readiness_of(sensors), was_let_through=was_let_through)
    return DeliveryStatus(
        STATE_BY_OUTCOME[event.kind], event.reason, run, sensors, missing_sources(sensors), event.overrides
    )

"""A report that needs others is a "pack", and those that must go first are its "inputs"."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from airflow_delayjobs.desk.model.clock import latest
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState
from airflow_delayjobs.desk.status.correction import compute_correction_status, find_sent_delivery
from airflow_delayjobs.desk.status.deadlines import delivery_grace_end, overdue_at
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery, Inputs
from airflow_delayjobs.desk.status.types import DeliveryStatus, StatusEntry
from airflow_delayjobs.messaging.notices.events import Reason

_NOT_NEEDED = (DeliveryState.EMPTY, DeliveryState.WITHDRAWN)
"""An input that had nothing to send, or was taken off the day, is not waited for."""


@dataclass
class InputProgress:
    """How far a pack's inputs have got.

    :param awaited: Those that are yet to go, or to be corrected.
    :param lost: Those that are not coming.
    :param is_unsure: The row of one is being edited, so it may or may not be due.
    :param has_bad_row: The row of one cannot be read at all.
    """

    sent: list[StatusEntry] = field(default_factory=list)
    awaited: list[StatusEntry] = field(default_factory=list)
    lost: list[StatusEntry] = field(default_factory=list)
    is_unsure: bool = False
    has_bad_row: bool = False

    @property
    def is_lost(self) -> bool:
        return bool(self.lost) or self.has_bad_row

    @property
    def must_wait(self) -> bool:
        return bool(self.awaited) or self.is_unsure

    def done_at(self, now: datetime) -> datetime | None:
        """When the last one went. One that the desk has not recorded has only just gone."""
        return max(((owed.record and owed.record.ended_at) or now for owed, _ in self.sent), default=None)


def compute_input_progress(
    inputs: Inputs, day: DayContext, status_of: Callable[[ExpectedDelivery, DayContext], DeliveryStatus]
) -> InputProgress:
    found = InputProgress(is_unsure=inputs.is_unsure, has_bad_row=inputs.has_bad_row)
    for owed in inputs.deliveries:
        status = status_of(owed, day)
        correction = _correction(owed, status, day)
        if correction is CorrectionState.CORRECTED:
            found.sent.append(StatusEntry(owed, DeliveryStatus(DeliveryState.READY, run=status.run)))
        elif correction is CorrectionState.NOT_REPLACED:
            found.lost.append(StatusEntry(owed, DeliveryStatus(DeliveryState.NOT_COMING)))
        elif correction:
            found.awaited.append(StatusEntry(owed, DeliveryStatus(DeliveryState.RELEASED)))
        elif status.state.is_open:
            found.awaited.append(StatusEntry(owed, status))
        elif status.state.was_sent:
            found.sent.append(StatusEntry(owed, status))
        elif status.state not in _NOT_NEEDED:
            found.lost.append(StatusEntry(owed, status))
    return found


def _correction(owed: ExpectedDelivery, status: DeliveryStatus, day: DayContext) -> CorrectionState | None:
    if not day.actions or not status.state.was_sent:
        return None
    record = (
        owed.record
        if owed.record and owed.record.was_sent
        else replace(owed.new_record(), outcome=status.state)
    )
    sent = find_sent_delivery(owed.key, record, owed.report, day)
    return compute_correction_status(sent, day).state if sent and sent.last_wrong_revision else None


def apply_inputs(
    owed: ExpectedDelivery, status: DeliveryStatus, inputs: InputProgress, day: DayContext
) -> DeliveryStatus:
    """The status of a pack that has not gone, given the one that it would have by itself."""
    has_only_waited = status.state.is_open or status.reason is Reason.MISSED
    if not has_only_waited:
        return status
    if inputs.is_lost:
        missing = sorted({source for _, lost in inputs.lost for source in lost.missing})
        return DeliveryStatus(
            DeliveryState.NOT_COMING,
            Reason.INPUT_NOT_COMING,
            status.run,
            status.sensors,
            missing,
            inputs=inputs.lost,
        )
    if status.state is DeliveryState.UPCOMING or not inputs.must_wait:
        return replace(status, inputs=inputs.awaited)

    held = DeliveryStatus(DeliveryState.HELD, Reason.NONE, status.run, status.sensors, inputs=inputs.awaited)
    own_late_from = status.late_from if status.state is DeliveryState.HELD else None
    late_from = min(filter(None, [own_late_from, _late_from(owed, inputs.awaited, day)]))
    waits_for_data = status.state is DeliveryState.HELD or any(map(_waits_for_data, inputs.awaited))
    return replace(held, late_from=late_from, reason=Reason.NONE if waits_for_data else Reason.NEEDS_REPORT)


def _waits_for_data(entry: StatusEntry) -> bool:
    return entry.status.state is DeliveryState.HELD and entry.status.reason is Reason.NONE


def _late_from(pack: ExpectedDelivery, awaited: Sequence[StatusEntry], day: DayContext) -> datetime:
    """A pack is late once an input is held. While they are only being made, it has the usual time."""
    held_from = [
        status.late_from for _, status in awaited if status.state is DeliveryState.HELD and status.late_from
    ]
    if not held_from:
        return overdue_at(pack, day)
    return latest(min(held_from), pack.due, delivery_grace_end(pack, pack.due, day))

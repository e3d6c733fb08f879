"""The status of a pack: a report that needs other reports, its inputs, to be sent first."""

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
"""A pack does not wait for an input that had nothing to send or was removed from the day."""


@dataclass
class InputProgress:
    """A pack's inputs, grouped by their progress.

    :param awaited: The inputs that have yet to be sent or corrected.
    :param lost: The inputs that are not coming.
    :param is_unsure: An input's row is being edited or transferred, so it may or may not be due.
    :param has_bad_row: An input's row cannot be parsed at all.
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
        """Return when the last input was sent. An input that is not recorded yet counts as sent ``now``."""
        records = [entry.delivery.record for entry in self.sent]
        return max(((record and record.ended_at) or now for record in records), default=None)


def compute_input_progress(
    inputs: Inputs, day: DayContext, status_of: Callable[[ExpectedDelivery, DayContext], DeliveryStatus]
) -> InputProgress:
    progress = InputProgress(is_unsure=inputs.is_unsure, has_bad_row=inputs.has_bad_row)
    for delivery in inputs.deliveries:
        status = status_of(delivery, day)
        correction = _find_correction_state(delivery, status, day)
        if correction is CorrectionState.CORRECTED:
            progress.sent.append(StatusEntry(delivery, DeliveryStatus(DeliveryState.READY, run=status.run)))
        elif correction is CorrectionState.NOT_REPLACED:
            progress.lost.append(StatusEntry(delivery, DeliveryStatus(DeliveryState.NOT_COMING)))
        elif correction:
            progress.awaited.append(StatusEntry(delivery, DeliveryStatus(DeliveryState.RELEASED)))
        elif status.state.is_open:
            progress.awaited.append(StatusEntry(delivery, status))
        elif status.state.was_sent:
            progress.sent.append(StatusEntry(delivery, status))
        elif status.state not in _NOT_NEEDED:
            progress.lost.append(StatusEntry(delivery, status))
    return progress


def _find_correction_state(
    delivery: ExpectedDelivery, status: DeliveryStatus, day: DayContext
) -> CorrectionState | None:
    if not day.actions or not status.state.was_sent:
        return None
    record = delivery.record
    if not record or not record.was_sent:
        record = replace(delivery.new_record(), outcome=status.state)
    sent = find_sent_delivery(delivery.key, record, delivery.report, day)
    return compute_correction_status(sent, day).state if sent and sent.last_wrong_revision else None


def apply_inputs(
    delivery: ExpectedDelivery, status: DeliveryStatus, inputs: InputProgress, day: DayContext
) -> DeliveryStatus:
    """Adjust an unsent pack's own status for the progress of its inputs."""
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
    late_from = min(filter(None, [own_late_from, _late_from(delivery, inputs.awaited, day)]))
    waits_for_data = status.state is DeliveryState.HELD or any(map(_waits_for_data, inputs.awaited))
    return replace(held, late_from=late_from, reason=Reason.NONE if waits_for_data else Reason.NEEDS_REPORT)


def _waits_for_data(entry: StatusEntry) -> bool:
    return entry.status.state is DeliveryState.HELD and entry.status.reason is Reason.NONE


def _late_from(pack: ExpectedDelivery, awaited: Sequence[StatusEntry], day: DayContext) -> datetime:
    """Return when a pack becomes late: with its first held input, or else at the usual overdue time."""
    held_from = [
        status.late_from for _, status in awaited if status.state is DeliveryState.HELD and status.late_from
    ]
    if not held_from:
        return overdue_at(pack, day)
    return latest(min(held_from), pack.due, delivery_grace_end(pack, pack.due, day))

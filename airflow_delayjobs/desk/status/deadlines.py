"""From when a delivery that is under way is late, hangs, and is given up."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.model.clock import grace_period_end, has_passed, latest
from airflow_delayjobs.desk.model.limits import (
    EDIT_DEBOUNCE,
    GIVE_UP_GRACE,
    HANG_THRESHOLD,
    MAKE_UP_GRACE,
    OUTCOME_DEADLINE,
    START_GRACE,
)
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus
from airflow_delayjobs.messaging.notices.events import Reason


def delivery_grace_end(owed: ExpectedDelivery, since: datetime, day: DayContext) -> datetime:
    return grace_period_end(day.calendar.after, since, day.date, owed.row.zone)


def overdue_at(owed: ExpectedDelivery, day: DayContext) -> datetime:
    """When a report that nothing holds is late. An edit, or a first make-up run, is given its time too."""
    listed_at = max(owed.due, owed.report.changed_at or owed.report.since)
    grace_ends = delivery_grace_end(owed, owed.due, day)
    made = day.make_ups_of(owed.key)
    after_make_up = made[0].made_at + MAKE_UP_GRACE if made else None
    return latest(listed_at + START_GRACE, grace_ends, after_make_up)


def apply_promised_time(owed: ExpectedDelivery, status: DeliveryStatus) -> DeliveryStatus:
    """A report is late once its ``by`` has passed, whatever keeps it."""
    if not owed.promised:
        return status
    listed_at = owed.report.changed_at or owed.report.since
    broken_at = owed.promised if listed_at < owed.promised else listed_at + 2 * EDIT_DEBOUNCE
    if has_passed(status.late_from, broken_at):
        return status
    has_a_cause = status.state is DeliveryState.HELD or status.reason is Reason.NOT_STARTED
    reason = status.reason if has_a_cause else Reason.OVERDUE
    return replace(status, late_from=broken_at, reason=reason)


def apply_time_limits(
    owed: ExpectedDelivery, status: DeliveryStatus, inputs_done_at: datetime | None, day: DayContext
) -> DeliveryStatus:
    """A report that waits for nothing hangs an hour after its usual duration, and in the end is given up."""
    waits_for_inputs = status.state is DeliveryState.HELD and status.inputs
    if status.waits or waits_for_inputs or status.reason is Reason.RECALLED:
        return status
    record, now = owed.record, day.now
    is_reopening = record and record.outcome and record.reason is not Reason.UNFINISHED
    reopened_at = record.reopened_at if record else None
    if is_reopening:  # As by a clear, which starts its time anew.
        reopened_at = now
    checks = [sensor.wait.checked_at for sensor in status.sensors.values() if sensor.wait]
    could_begin_at = latest(
        owed.due,
        owed.report.changed_at,
        reopened_at,
        day.actions_on(owed).reissued_at,
        inputs_done_at,
        *checks,
    )
    if not record or not record.slow_since or is_reopening:
        return replace(status, slow_at=could_begin_at + HANG_THRESHOLD)

    hangs_at = could_begin_at + timedelta(seconds=record.usual_seconds) + HANG_THRESHOLD
    given_up_at = max(owed.due + OUTCOME_DEADLINE, max(hangs_at, record.slow_since) + GIVE_UP_GRACE)
    if now >= given_up_at:
        return DeliveryStatus(DeliveryState.NOT_COMING, Reason.UNFINISHED, status.run, status.sensors)
    status = replace(status, given_up_at=given_up_at)
    if status.state is DeliveryState.RELEASED or (
        status.state is DeliveryState.STARTING and status.reason is Reason.OVERDUE
    ):
        status = replace(status, hangs_at=hangs_at)
    return status if status.late_from else replace(status, late_from=hangs_at, reason=Reason.OVERDUE)

"""When a delivery in progress becomes late, counts as hung, and is given up."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.model.clock import grace_period_end, has_passed, latest
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, GIVE_UP_GRACE, OUTCOME_DEADLINE, START_GRACE
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus
from airflow_delayjobs.messaging.notices.events import Reason

MAKE_UP_GRACE = timedelta(minutes=2)
"""How long a report's first make-up run gets before the report is overdue."""
HANG_THRESHOLD = timedelta(hours=1)
"""A report counts as hung once it has taken this much longer than usual."""


def delivery_grace_end(delivery: ExpectedDelivery, since: datetime, day: DayContext) -> datetime:
    return grace_period_end(day.calendar.after, since, day.date, delivery.row.zone)


def overdue_at(delivery: ExpectedDelivery, day: DayContext) -> datetime:
    """Return when a report that nothing holds becomes late, allowing for an edit or a first make-up run."""
    listed_at = max(delivery.due, delivery.report.changed_at or delivery.report.since)
    grace_ends = delivery_grace_end(delivery, delivery.due, day)
    make_ups = day.make_ups_of(delivery.key)
    after_make_up = make_ups[0].made_at + MAKE_UP_GRACE if make_ups else None
    return latest(listed_at + START_GRACE, grace_ends, after_make_up)


def apply_promised_time(delivery: ExpectedDelivery, status: DeliveryStatus) -> DeliveryStatus:
    """Mark a report as late from its promised time, whatever the cause of the delay."""
    if not delivery.promised:
        return status
    listed_at = delivery.report.changed_at or delivery.report.since
    broken_at = delivery.promised if listed_at < delivery.promised else listed_at + 2 * EDIT_DEBOUNCE
    if has_passed(status.late_from, broken_at):
        return status
    has_a_cause = status.state is DeliveryState.HELD or status.reason is Reason.NOT_STARTED
    reason = status.reason if has_a_cause else Reason.OVERDUE
    return replace(status, late_from=broken_at, reason=reason)


def apply_time_limits(
    delivery: ExpectedDelivery, status: DeliveryStatus, inputs_done_at: datetime | None, day: DayContext
) -> DeliveryStatus:
    """Set when a report that waits for nothing counts as slow, as hung, and finally as not coming."""
    waits_for_inputs = status.state is DeliveryState.HELD and status.inputs
    if status.waits or waits_for_inputs or status.reason is Reason.RECALLED:
        return status
    record, now = delivery.record, day.now
    is_reopening = record and record.outcome and record.reason is not Reason.UNFINISHED
    reopened_at = record.reopened_at if record else None
    if is_reopening:  # For example after a clear, which restarts the clock.
        reopened_at = now
    checks = [sensor.wait.checked_at for sensor in status.sensors.values() if sensor.wait]
    could_begin_at = latest(
        delivery.due,
        delivery.report.changed_at,
        reopened_at,
        day.actions_on(delivery).reissued_at,
        inputs_done_at,
        *checks,
    )
    if not record or not record.slow_since or is_reopening:
        return replace(status, slow_at=could_begin_at + HANG_THRESHOLD)

    hangs_at = could_begin_at + timedelta(seconds=record.usual_seconds) + HANG_THRESHOLD
    given_up_at = max(delivery.due + OUTCOME_DEADLINE, max(hangs_at, record.slow_since) + GIVE_UP_GRACE)
    if now >= given_up_at:
        return DeliveryStatus(DeliveryState.NOT_COMING, Reason.UNFINISHED, status.run, status.sensors)
    status = replace(status, given_up_at=given_up_at)
    if status.state is DeliveryState.RELEASED or (
        status.state is DeliveryState.STARTING and status.reason is Reason.OVERDUE
    ):
        status = replace(status, hangs_at=hangs_at)
    return status if status.late_from else replace(status, late_from=hangs_at, reason=Reason.OVERDUE)

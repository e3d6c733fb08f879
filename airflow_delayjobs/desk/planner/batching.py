"""Batch events, so that one notice covers several reports.

A delivery's outcome is sent to:

- everyone who has had a notice that named the report (``DeliveryRecord.was_mentioned``);
- all of its readers too (``DeliveryNotification.is_for_all``), if it has had a "delayed" of its own
  (``DeliveryRecord.was_delayed``), they were warned of an outage, or the outcome is bad (its state's
  ``notifies_all``).

An event without ``notifies_all`` is sent only together with other events. ``DeliveryRecord.last_news`` holds
the last event that was sent, so that it is not sent again.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from airflow_delayjobs.desk.model.catalog_records import Checkpoint
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.day_records import Correction, Incident
from airflow_delayjobs.desk.model.limits import (
    BATCH_WINDOW,
    EDIT_DEBOUNCE,
    MAX_OUTCOME_BATCH_WAIT,
    TRANSFER_WINDOW,
)
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState, SourceEffect
from airflow_delayjobs.desk.planner import outages
from airflow_delayjobs.desk.planner.notifications import (
    NOT_COMING_TO_SOME,
    AnnouncementNotification,
    CorrectionNotification,
    DeliveryNotification,
)
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.planner.work import WorkKind
from airflow_delayjobs.desk.status import pauses
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.types import DeliveryStatus, StatusEntry
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent
from airflow_delayjobs.readiness.wait_state import Wait

MAX_FIRST_CHECK_WAIT = timedelta(minutes=2)
"""The longest that a delay notice waits for the first checks of other reports, when workers are busy."""


class _Outcome(NamedTuple):
    day_plan: DayPlan
    entry: StatusEntry
    event: ReportEvent


def batch_deliveries(plan: Plan, checkpoint: Checkpoint, run_states: RunStates) -> None:
    """Add the delays and outcomes that are ready to send to the plan of each day."""
    by_day = {day_plan.day: _batch_delays(day_plan, plan, run_states) for day_plan in plan.days}
    for day_plan, entry, event in _batch_outcomes(plan, checkpoint):
        key, notifications = entry.delivery.key, by_day[day_plan.day]
        is_for_all = key in notifications or _is_for_all(entry, day_plan.status)
        notifications[key] = DeliveryNotification(key, key, event, is_for_all)
    for day_plan in plan.days:
        day_plan.notifications += by_day[day_plan.day].values()


def batch_corrections(pending: dict[str, Correction], day_plan: DayPlan, plan: Plan) -> None:
    """Add corrections to the day's plan. Outcomes wait a few minutes for those that are in progress."""
    outcome_times = [correction.since for correction in pending.values() if correction.state.is_outcome]
    states = {status.state for status in day_plan.status.corrections.values()}
    is_ready = True
    if outcome_times and CorrectionState.UNDER_WAY in states:
        started_at = min(outcome_times)
        is_ready = _is_batch_ready(
            plan, started_at, started_at == plan.now, MAX_OUTCOME_BATCH_WAIT, day_plan.day
        )
    for key, correction in pending.items():
        if is_ready or not correction.state.is_outcome:
            day_plan.notifications.append(CorrectionNotification(key, key, correction.news))


def _is_batch_ready(
    plan: Plan, started_at: datetime, is_new: bool, wait: timedelta, day: date | None = None
) -> bool:
    """Check whether a batch of outcomes has waited long enough. A new one wakes the desk to store its start.

    :param day: The run date of a batch of corrections. Deliveries have one batch for all days.
    """
    if is_new:
        plan.add_work(WorkKind.START_BATCH, "corrections" if day else "outcomes", day)
    return plan.is_due(started_at + wait)


def _batch_delays(day_plan: DayPlan, plan: Plan, run_states: RunStates) -> dict[str, DeliveryNotification]:
    """Return all new delays and the reports at risk, once the first delay has lasted for the batch window."""
    day_status, announced = day_plan.status, day_plan.select(AnnouncementNotification)
    late = _find_delays(day_status, announced, plan)
    new = {
        key: delay
        for key, delay in late.items()
        if _last_event(day_status.deliveries[key]) not in (NoticeKind.DELAYED, delay.stored_value)
    }
    is_ready = plan.is_due(_delays_ready_time([day_status.deliveries[key] for key in new], day_status))
    if not is_ready and not announced:  # An admin's announcement is sent at once.
        return {}
    at_risk = ReportEvent(NoticeKind.DELAYED, Reason.AT_RISK, notifies_all=False)
    batch = {}
    for key, entry in day_status.deliveries.items():
        if key in new:
            batch[key] = new[key]
        elif (
            key not in late
            and _is_at_risk(entry, day_status)
            and not pauses.is_paused(entry.delivery.row.setup, run_states)
        ):
            batch[key] = DeliveryNotification(key, key, at_risk, is_for_all=True)
    return batch


def _find_delays(
    day_status: DayStatus, announced: Iterable[str], plan: Plan
) -> dict[str, DeliveryNotification]:
    """Find the deliveries whose grace period is over, and those that an ``announced`` source holds."""
    reasons = {
        delivery.key: Reason.NONE
        for source in announced
        for delivery, _ in day_status.deliveries_affected_by(source, SourceEffect.HELD)
    }
    for key, entry in day_status.deliveries.items():
        late_from, reason = entry.status.late_from, entry.status.reason
        if late_from and not _is_about_to_end(entry, day_status, plan.now) and plan.is_due(late_from):
            is_planned = not reason and outages.covering_outage_keys(entry, day_status, plan.now)
            reasons[key] = Reason.PLANNED if is_planned else reason
    return {
        key: DeliveryNotification(key, key, ReportEvent(NoticeKind.DELAYED, reason), is_for_all=True)
        for key, reason in reasons.items()
    }


def _delays_ready_time(delays: list[StatusEntry], day_status: DayStatus) -> datetime | None:
    """Return when to send delays. Busy workers get extra time for the first checks of reports also due."""
    statuses = day_status.deliveries.values() if delays else ()
    unchecked = [
        delivery.due
        for delivery, status in statuses
        if status.state is DeliveryState.STARTING and status.sensors
    ]
    first_unchecked = min(unchecked, default=None)
    late_times = [status.late_from for _, status in delays if status.late_from]
    ready_times = [
        at + (MAX_FIRST_CHECK_WAIT if has_passed(first_unchecked, at) else BATCH_WINDOW) for at in late_times
    ]
    return min(ready_times, default=None)


def _is_at_risk(entry: StatusEntry, day_status: DayStatus) -> bool:
    delivery, status = entry
    is_unsent = status.state.is_open and status.state is not DeliveryState.RELEASED
    is_good = delivery.report.condition is RowCondition.GOOD
    own_and_awaited = [
        *delivery.row.setup.sources,
        *(source for other, _ in status.inputs for source in other.sources),
    ]
    is_short_of_data = any(map(day_status.is_late, own_and_awaited))
    return is_unsent and is_good and is_short_of_data


def _is_about_to_end(entry: StatusEntry, day_status: DayStatus, now: datetime) -> bool:
    """Check whether a held report is about to be released or given up, once its sensors notice."""
    waits = entry.status.waits
    return bool(waits) and all(
        _is_wait_ending(waits[key], day_status.incidents.get(key), now) for key in waits
    )


def _is_wait_ending(wait: Wait, incident: Incident | None, now: datetime) -> bool:
    if wait.gives_up_at <= now < wait.gives_up_at + MAX_OUTCOME_BATCH_WAIT:
        return True
    arrived_at = incident.landed_at if incident else None
    return arrived_at is not None and now < arrived_at + timedelta(seconds=wait.interval) + BATCH_WINDOW


def _batch_outcomes(plan: Plan, checkpoint: Checkpoint) -> list[_Outcome]:
    """Return the outcomes to send. They wait briefly for each other, and longer for reports in progress."""
    outcomes: list[_Outcome] = []
    ending_soon: list[StatusEntry] = []
    for day_plan in plan.days:
        for entry in day_plan.status.deliveries.values():
            event = _outcome_event(entry, day_plan.status)
            if event and _is_new_event(event, entry):
                day_plan.is_open = True
                if plan.is_due(_earliest_notice_time(entry) or plan.now):
                    outcomes.append(_Outcome(day_plan, entry, event))
            elif _is_being_made(entry) or _is_about_to_end(entry, day_plan.status, plan.now):
                ending_soon.append(entry)
    if not outcomes:
        return []

    plan.batch_started_at = checkpoint.endings_since or plan.now
    wait = MAX_OUTCOME_BATCH_WAIT if _is_worth_waiting(ending_soon, outcomes) else BATCH_WINDOW
    is_ready = _is_batch_ready(plan, plan.batch_started_at, not checkpoint.endings_since, wait)
    # A report's "ready" must not be sent after the notice that it is withdrawn.
    has_correction = any(entry.delivery.key in day_plan.status.corrections for day_plan, entry, _ in outcomes)
    return outcomes if is_ready or has_correction else []


def _is_being_made(entry: StatusEntry) -> bool:
    """Check whether a report is running. A pack counts once it waits only for running inputs."""
    status = entry.status
    if status.reason is Reason.NEEDS_REPORT:
        return all(map(_is_being_made, status.inputs))
    return status.state is DeliveryState.RELEASED


def _is_worth_waiting(ending_soon: list[StatusEntry], outcomes: list[_Outcome]) -> bool:
    """Check whether to wait for a report that is about to end.

    Wait if it was reported as late, or if another report has just failed unexpectedly, as this one may too.
    """
    has_unexpected_outcome = any(not outcome.entry.delivery.was_mentioned for outcome in outcomes)
    return any(entry.delivery.was_mentioned or has_unexpected_outcome for entry in ending_soon)


def _earliest_notice_time(entry: StatusEntry) -> datetime | None:
    """Hold back the outcome of a row that was just removed, since it may appear in another catalog."""
    tracked = entry.delivery.report
    if (
        entry.status.state is DeliveryState.WITHDRAWN
        and tracked.condition is RowCondition.REMOVED
        and tracked.left_at
    ):
        return tracked.left_at + TRANSFER_WINDOW - EDIT_DEBOUNCE
    return None


def _outcome_event(entry: StatusEntry, day_status: DayStatus) -> ReportEvent | None:
    """Return the event for a delivery that has ended, or that is no longer at risk."""
    delivery, status = entry
    kind = status.state.info.outcome
    was_warned = bool(kind and outages.find_warning_keys(delivery, day_status))
    is_awaited = delivery.was_mentioned or was_warned
    if kind and (
        status.state.info.notifies_all
        or _has_failed_for_some(status)
        or (status.outcome_by_reader and is_awaited)
    ):
        # A mail that failed for one reader is no reason to send the other readers a "ready".
        was_delayed = bool(delivery.record and delivery.record.was_delayed)
        wants_ready = (was_delayed or was_warned) and not delivery.row.by_mail
        instead = {
            reader: replace(
                event,
                notifies_all=wants_ready
                if event.kind is NoticeKind.READY
                else event.reason is not Reason.EMPTY or is_awaited,
            )
            for reader, event in status.outcome_by_reader.items()
        }
        return ReportEvent(kind, status.reason, wants_ready or kind is not NoticeKind.READY, instead)
    if not is_awaited:
        return None
    if kind is NoticeKind.READY:
        had_waited = any(source in day_status.incidents for source in delivery.sources)
        return ReportEvent(
            kind, Reason.ARRIVED if had_waited else Reason.SENT, notifies_all=not delivery.row.by_mail
        )
    if kind:
        return ReportEvent(kind, status.reason)
    if (
        status.state is DeliveryState.UPCOMING
        and not _is_at_risk(entry, day_status)
        and not delivery.report.is_being_edited
    ):
        return ReportEvent(NoticeKind.ON_COURSE, Reason.ON_COURSE)
    return None


def _has_failed_for_some(status: DeliveryStatus) -> bool:
    """Check whether a mail has failed for some reader. Having no rows in a burst is not a failure."""
    return any(event.reason is not Reason.EMPTY for event in status.outcome_by_reader.values())


def _is_for_all(entry: StatusEntry, day_status: DayStatus) -> bool:
    delivery, status = entry
    if status.state.info.outcome and outages.find_warning_keys(delivery, day_status):
        return True
    was_held = delivery.record is not None and delivery.record.was_delayed
    has_run = status.state in (DeliveryState.READY, DeliveryState.EMPTY)
    return status.state.info.notifies_all or _has_failed_for_some(status) or (was_held and has_run)


def _last_event(entry: StatusEntry) -> str:
    return entry.delivery.record.last_news if entry.delivery.record else ""


def _is_new_event(event: ReportEvent, entry: StatusEntry) -> bool:
    if _last_event(entry) == NOT_COMING_TO_SOME:  # If it was restored and then failed, notify everyone.
        return event.kind is not NoticeKind.NOT_COMING or entry.status.state is DeliveryState.NOT_COMING
    return event.kind != _last_event(entry)

"""The status of one delivery. ``compute_delivery_status`` checks these in order:

1. Has it been sent, or is it being sent?
2. Has it been removed from the list, or cancelled by an admin?
3. What is the state of its runs and of the reports that it needs? See ``active_runs``.
4. Is its DAG paused, or its row being edited?
5. When does it become late? See ``deadlines``.
6. Did its mail miss some readers? See ``missed_readers``.
"""

from __future__ import annotations

from dataclasses import replace

from airflow_delayjobs.desk.model.admin_actions import ActionKind
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.revisions import Revision, find_reached
from airflow_delayjobs.desk.model.run_states import SENDING_STATES, RunId
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status import attempts, dependencies, missed_readers, pauses
from airflow_delayjobs.desk.status.active_runs import status_from_runs
from airflow_delayjobs.desk.status.deadlines import apply_promised_time, apply_time_limits
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery
from airflow_delayjobs.desk.status.types import (
    DeliveryStatus,
    Sensors,
    StatusEntry,
    missing_sources,
    readiness_of,
    status_from_outcome,
    status_from_record,
)
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent
from airflow_delayjobs.messaging.notices.lateness import FAILED_STATES
from airflow_delayjobs.messaging.notices.outcomes import DataReadiness, SendingTask

_UNDELIVERED = ReportEvent(NoticeKind.NOT_COMING, Reason.UNDELIVERED)


def compute_delivery_status(delivery: ExpectedDelivery, day: DayContext) -> DeliveryStatus:
    if delivery.key not in day.statuses:
        status = _compute_status(delivery, day)
        # The book is read only for a sign of a missed reader, because each read is a call to the API server.
        if status.reason is Reason.NOT_TO_ALL or _UNDELIVERED in status.outcome_by_reader.values():
            status = _with_missed_readers(delivery, status, day)
        day.statuses[delivery.key] = status
    return day.statuses[delivery.key]


def _compute_status(delivery: ExpectedDelivery, day: DayContext) -> DeliveryStatus:
    record = delivery.record
    if record and record.outcome and record.outcome.is_final:
        return status_from_record(record)
    inputs = dependencies.compute_input_progress(delivery.inputs, day, compute_delivery_status)
    status = (
        _status_if_sent(delivery, day)
        or _status_if_sending(delivery, inputs, day)
        or _unsent_status(delivery, inputs, day)
    )
    if record and record.outcome and not record.outcome.may_become(status.state):
        return status_from_record(record)
    if status.state.is_in_progress and not delivery.report.is_being_edited:
        status = apply_promised_time(delivery, status)
        status = apply_time_limits(delivery, status, inputs.done_at(day.now), day)
        if StatusEntry(delivery, status).has_just_ended and (
            sent := _status_if_abandoned(delivery, status, day)
        ):
            return _with_details(delivery, sent, day)
    return status


# 1. Has it been sent, or is it being sent?


def _status_if_sent(delivery: ExpectedDelivery, day: DayContext) -> DeliveryStatus | None:
    record = delivery.record
    is_in_part = record and record.reason in (Reason.IN_PART, Reason.IN_PART_WITHOUT_DATA)
    if record and record.outcome is DeliveryState.INCOMPLETE and not is_in_part:
        if day.book.was_sent_with_data(day.date, delivery.key):
            return DeliveryStatus(DeliveryState.READY, Reason.ARRIVED, record.run)
        return status_from_record(record)
    for run, setup in reversed(delivery.runs.items()):
        states = day.task_states(run, setup)
        if "success" not in states or not attempts.has_task_ended(run, setup, day):
            continue
        sensors = day.sensors(run, setup.sources)
        # The task may have checked its sources again, so its revision overrides the sensors.
        may_lack_data = readiness_of(sensors) is not DataReadiness.ARRIVED or setup.needs
        status = None
        if attempts.has_task_succeeded(run, setup, day):
            # A later run may have finished a sending that an earlier one began without the data.
            uses_revision = bool(may_lack_data) or len(delivery.runs) > 1
        else:  # A mapped task instance that only had a mail refused has still sent its part.
            failed_count = sum(state in FAILED_STATES for state in states)
            uses_revision = failed_count <= missed_readers.count_instances_with_refusals(delivery.key, day)
        if uses_revision:
            status = _status_from_revisions(delivery, day, run, sensors)
        status = status or status_from_outcome([SendingTask(state) for state in states], run, sensors)
        return _with_details(delivery, status, day)
    return None


def _with_details(delivery: ExpectedDelivery, status: DeliveryStatus, day: DayContext) -> DeliveryStatus:
    """Add what the task of a burst or of a saved report has published."""
    run = status.run if delivery.row.has_details else None
    receipts = run and day.run_states.receipts(run, delivery.runs.get(run, delivery.row.setup).task_id)
    if not receipts:
        return status
    instead = dict.fromkeys(receipts.skipped, ReportEvent(NoticeKind.NOT_COMING, Reason.EMPTY))
    return replace(
        status,
        outcome_by_reader={**status.outcome_by_reader, **instead},
        saved_as=receipts.saved_as,
        values_without_reader=receipts.unread,
    )


def _status_if_sending(
    delivery: ExpectedDelivery, inputs: dependencies.InputProgress, day: DayContext
) -> DeliveryStatus | None:
    if inputs.must_wait or inputs.is_lost:  # Its task then runs only to poll the inputs.
        return None
    for run, setup in delivery.runs.items():
        if SENDING_STATES.intersection(day.task_states(run, setup)):
            return DeliveryStatus(DeliveryState.RELEASED, run=run, sensors=day.sensors(run, setup.sources))
    return None


def _status_from_revisions(
    delivery: ExpectedDelivery, day: DayContext, run: RunId | None, sensors: Sensors
) -> DeliveryStatus | None:
    """Return the status according to the book's revisions, or None if it was never sent."""
    if not day.book.was_sent(day.date, delivery.key):
        return None
    sent = day.book.first_complete_revision(day.date, delivery.key)
    if not sent:  # Its record cannot be read.
        return DeliveryStatus(DeliveryState.READY, Reason.SENT, run, sensors)
    status = _status_of_revision(sent, run, sensors)
    return _with_missed_readers(delivery, status, day) if sent.missed or sent.copies else status


def _status_if_abandoned(
    delivery: ExpectedDelivery, status: DeliveryStatus, day: DayContext
) -> DeliveryStatus | None:
    """Count an interrupted sending that will not be resumed as sent to those who have it."""
    revision = missed_readers.find_valid_revision(delivery.key, delivery.sources, day)
    if (
        not revision
        or not revision.is_open
        or not find_reached(day.book.all_receipts(day.date, delivery.key))
    ):
        return None
    return _with_missed_readers(delivery, _status_of_revision(revision, status.run, status.sensors), day)


def _status_of_revision(sent: Revision, run: RunId | None, sensors: Sensors) -> DeliveryStatus:
    if sent.had_data:
        return DeliveryStatus(DeliveryState.READY, Reason.ARRIVED, run or sent.run, sensors)
    reason = Reason.SENT_AT_DEADLINE if readiness_of(sensors) is DataReadiness.TIMED_OUT else Reason.BY_HAND
    if sent.inputs and readiness_of(sensors) is DataReadiness.ARRIVED:
        reason = Reason.INPUT_INCOMPLETE
    missing = sent.missing or missing_sources(sensors)
    return DeliveryStatus(DeliveryState.INCOMPLETE, reason, run or sent.run, sensors, missing)


def _unsent_status(
    delivery: ExpectedDelivery, inputs: dependencies.InputProgress, day: DayContext
) -> DeliveryStatus:
    """Apply steps 2 to 4."""
    status = (
        _status_if_removed_or_cancelled(delivery, day)
        or _status_if_first_dag_paused(delivery, day)
        or status_from_runs(delivery, inputs, day)
    )
    if _is_paused(delivery, status, day):
        status = DeliveryStatus(DeliveryState.PAUSED, Reason.PAUSED, status.run, status.sensors)
    is_new_outcome = StatusEntry(delivery, status).has_just_ended
    needs_book = is_new_outcome or _may_have_lost_success(delivery, status, day)
    sent = _status_from_revisions(delivery, day, status.run, status.sensors) if needs_book else None
    if not sent and is_new_outcome and not delivery.report.is_being_edited:
        sent = _status_if_abandoned(delivery, status, day)
    if sent:
        return _with_details(delivery, sent, day)
    # An edit may be undone during its debounce, so no failure or delay is concluded meanwhile.
    is_failure_or_delay = is_new_outcome or status.reason in (Reason.NOT_STARTED, Reason.OVERDUE)
    if delivery.report.is_being_edited and is_failure_or_delay:
        return DeliveryStatus(DeliveryState.STARTING, run=status.run)
    return status


def _may_have_lost_success(delivery: ExpectedDelivery, status: DeliveryStatus, day: DayContext) -> bool:
    """Check whether Airflow may have lost the task's success, as it does when a task leaves its DAG.

    The book is read only in that case, because each read is a call to the API server.
    """
    if status.reason is Reason.RECALLED or (delivery.report.changed_at and delivery.runs):
        return True
    if not status.needs_run_at:
        return False
    return status.needs_run_at <= day.now or any(day.run_states.task_states(run) for run in delivery.runs)


# 2. Has it been removed from the list, or cancelled by an admin?


def _status_if_removed_or_cancelled(delivery: ExpectedDelivery, day: DayContext) -> DeliveryStatus | None:
    record, condition = delivery.record, delivery.report.condition
    if condition is RowCondition.REMOVED and record and record.reason is Reason.MISSED and record.outcome:
        return status_from_record(record)  # It stays missed, so a transfer does not revive it.
    if condition is RowCondition.REMOVED or not (delivery.is_listed or delivery.is_requested):
        return DeliveryStatus(DeliveryState.WITHDRAWN, Reason.WITHDRAWN)
    if condition is RowCondition.BAD:
        is_expected = delivery.due <= day.now or delivery.was_mentioned
        return DeliveryStatus(
            DeliveryState.NOT_COMING if is_expected else DeliveryState.UPCOMING, Reason.BAD_ROW
        )
    # Fixing a row restores today's report, but not yesterday's.
    is_past_day = delivery.row.run_date_of(day.now) > day.date
    if is_past_day and record and record.reason in (Reason.WITHDRAWN, Reason.BAD_ROW):
        return status_from_record(record)
    blocker = day.actions_on(delivery).blocking_action
    if blocker and blocker.verb is ActionKind.CANCEL and not delivery.row.setup.watched:
        has_ended = record and record.outcome and record.reason is not Reason.UNFINISHED
        if record and has_ended:
            return status_from_record(record)
        return DeliveryStatus(DeliveryState.NOT_COMING, Reason.CALLED_OFF)
    return None


# 4. Is its DAG paused?


def _status_if_first_dag_paused(delivery: ExpectedDelivery, day: DayContext) -> DeliveryStatus | None:
    """Return PAUSED if the schedule's first DAG is paused, whatever the runs of its other DAGs say."""
    is_left_out = delivery.due <= day.now and pauses.is_left_out_with_first_dag(delivery, day.run_states)
    return DeliveryStatus(DeliveryState.PAUSED, Reason.PAUSED) if is_left_out else None


def _is_paused(delivery: ExpectedDelivery, status: DeliveryStatus, day: DayContext) -> bool:
    never_started = status.reason in (Reason.BAD_ROW, Reason.NEVER_STARTED, Reason.MISSED)
    if status.state is DeliveryState.UPCOMING or not (status.state.is_open or never_started):
        return False
    # A deferred sensor keeps checking in a paused DAG. Readers who know of its wait get its outcome.
    if delivery.was_mentioned and any(day.now < wait.gives_up_at for wait in status.waits.values()):
        return False
    setup = delivery.row.setup
    return pauses.is_paused(setup, day.run_states) or pauses.is_stopped_by_drain(setup, status, day)


# 6. Did its mail miss some readers?


def _with_missed_readers(
    delivery: ExpectedDelivery, status: DeliveryStatus, day: DayContext
) -> DeliveryStatus:
    """Set who was missed from the receipts, which a retry or a clear may have added to."""
    _, revision = day.book.last_revision(day.date, delivery.key)
    if not revision or revision.why == "reissued" or not (revision.whole or revision.missed):
        return status
    if revision.is_open and delivery.record and delivery.record.was_sent:
        return status  # A clear is sending it again.
    setup = delivery.row.setup if delivery.report.condition is RowCondition.GOOD else None
    missed = missed_readers.find_missed_readers(delivery.key, setup, day.make_ups_of(delivery.key), day)
    by_reader = {reader: event for reader, event in status.outcome_by_reader.items() if event != _UNDELIVERED}
    by_reader |= dict.fromkeys(missed.reasons if missed else (), _UNDELIVERED)
    reason = status.reason
    if status.state is DeliveryState.READY:
        reason = Reason.NOT_TO_ALL if missed else Reason.ARRIVED
    # A recalled revision is not retried. Its missed readers are still notified, as no reissue may follow.
    is_valid = missed_readers.find_valid_revision(delivery.key, delivery.sources, day)
    # One that reached nobody gets no correction, so after a reissue only a retry can send the report.
    is_unsent = not status.state.was_sent and not find_reached(day.book.all_receipts(day.date, delivery.key))
    can_retry = is_valid or (is_unsent and not day.actions_on(delivery).blocking_action)
    return replace(status, reason=reason, outcome_by_reader=by_reader, missed=missed if can_retry else None)

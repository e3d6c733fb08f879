"""Where one delivery stands, and why. ``compute_delivery_status`` asks these questions in turn:

1. Has it gone, or is it going?
2. Has the list or an admin taken it away?
3. What do its runs say, and the reports that it needs? ``in_runs`` answers that.
4. Is its DAG paused, or its row being edited?
5. From when is it late? ``deadlines`` answers that.
"""

from __future__ import annotations

from dataclasses import replace

from airflow_delayjobs.desk.model.admin_actions import Verb
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.run_states import SENDING_STATES, RunId
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status import dependencies, pauses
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
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES, FAILED_STATES
from airflow_delayjobs.messaging.notices.outcomes import DataReadiness, SendingTask
from airflow_delayjobs.messaging.notices.records import MailReceipts


def compute_delivery_status(owed: ExpectedDelivery, day: DayContext) -> DeliveryStatus:
    if owed.key not in day.statuses:
        day.statuses[owed.key] = _status_of(owed, day)
    return day.statuses[owed.key]


def _status_of(owed: ExpectedDelivery, day: DayContext) -> DeliveryStatus:
    record = owed.record
    if record and record.outcome and record.outcome.is_final:
        return status_from_record(record)
    inputs = dependencies.compute_input_progress(owed.inputs, day, compute_delivery_status)
    status = _already_sent(owed, day) or _being_sent(owed, inputs, day) or _unsent(owed, inputs, day)
    if record and record.outcome and not record.outcome.may_become(status.state):
        return status_from_record(record)
    if status.state.is_in_progress and not owed.report.is_being_edited:
        return apply_time_limits(owed, apply_promised_time(owed, status), inputs.done_at(day.now), day)
    return status


# 1. Has it gone, or is it going?


def _already_sent(owed: ExpectedDelivery, day: DayContext) -> DeliveryStatus | None:
    record = owed.record
    is_in_part = record and record.reason in (Reason.IN_PART, Reason.IN_PART_WITHOUT_DATA)
    if record and record.outcome is DeliveryState.INCOMPLETE and not is_in_part:
        is_completed = day.book.was_sent_with_data(day.date, owed.key)
        return (
            DeliveryStatus(DeliveryState.READY, Reason.ARRIVED, record.run)
            if is_completed
            else status_from_record(record)
        )
    for run, setup in reversed(owed.runs.items()):
        states = day.task_states(run, setup)
        if "success" not in states or not ENDED_STATES.issuperset(states):
            continue
        sensors = day.sensors(run, setup.sources)
        # The task knows better than its sensors whether it had its data, as it may have asked anew.
        may_lack_data = readiness_of(sensors) is not DataReadiness.ARRIVED or setup.needs
        in_book = (
            _as_in_book(owed, day, run, sensors)
            if may_lack_data and FAILED_STATES.isdisjoint(states)
            else None
        )
        status = in_book or status_from_outcome([SendingTask(state) for state in states], run, sensors)
        return (
            _with_details(status, day.run_states.receipts(run, setup.task_id))
            if owed.row.has_details
            else status
        )
    return None


def _with_details(status: DeliveryStatus, receipts: MailReceipts | None) -> DeliveryStatus:
    if not receipts:
        return status
    instead = dict.fromkeys(receipts.skipped, ReportEvent(NoticeKind.NOT_COMING, Reason.EMPTY))
    return replace(status, instead=instead, saved_as=receipts.saved_as, unread=receipts.unread)


def _being_sent(
    owed: ExpectedDelivery, inputs: dependencies.InputProgress, day: DayContext
) -> DeliveryStatus | None:
    if inputs.must_wait or inputs.is_lost:  # Its task runs now and then, only to look at them.
        return None
    for run, setup in owed.runs.items():
        if SENDING_STATES.intersection(day.task_states(run, setup)):
            return DeliveryStatus(DeliveryState.RELEASED, run=run, sensors=day.sensors(run, setup.sources))
    return None


def _as_in_book(
    owed: ExpectedDelivery, day: DayContext, run: RunId | None, sensors: Sensors
) -> DeliveryStatus | None:
    """The status that the book's revisions give it, if it has any."""
    if not day.book.was_sent(day.date, owed.key):
        return None
    sent = day.book.first_complete_revision(day.date, owed.key)
    if not sent:  # Its record cannot be read.
        return DeliveryStatus(DeliveryState.READY, Reason.GONE_OUT, run, sensors)
    if sent.had_data:
        return DeliveryStatus(DeliveryState.READY, Reason.ARRIVED, run or sent.run, sensors)
    reason = Reason.WENT_AHEAD if readiness_of(sensors) is DataReadiness.GAVE_UP else Reason.BY_HAND
    if sent.inputs and readiness_of(sensors) is DataReadiness.ARRIVED:
        reason = Reason.INPUT_INCOMPLETE
    missing = sent.missing or missing_sources(sensors)
    return DeliveryStatus(DeliveryState.INCOMPLETE, reason, run or sent.run, sensors, missing)


def _unsent(owed: ExpectedDelivery, inputs: dependencies.InputProgress, day: DayContext) -> DeliveryStatus:
    """Questions 2 to 4."""
    status = (
        _taken_away(owed, day) or _left_out_with_first_dag(owed, day) or status_from_runs(owed, inputs, day)
    )
    if _is_paused(owed, status, day):
        status = DeliveryStatus(DeliveryState.PAUSED, Reason.PAUSED, status.run, status.sensors)
    is_new_ending = StatusEntry(owed, status).has_just_ended
    if is_new_ending or _may_have_been_forgotten(owed, status, day):
        in_book = _as_in_book(owed, day, status.run, status.sensors)
        if in_book:
            return in_book
    # An edit may be undone within its two minutes, so nothing bad is concluded meanwhile.
    is_bad_news = is_new_ending or status.reason in (Reason.NOT_STARTED, Reason.OVERDUE)
    if owed.report.is_being_edited and is_bad_news:
        return DeliveryStatus(DeliveryState.STARTING, run=status.run)
    return status


def _may_have_been_forgotten(owed: ExpectedDelivery, status: DeliveryStatus, day: DayContext) -> bool:
    """Whether Airflow may have lost a task's success, as it does when the task leaves its DAG.

    Only then is the book asked, since each look costs a call to the API server.
    """
    if status.reason is Reason.RECALLED or (owed.report.changed_at and owed.runs):
        return True
    if not status.needs_run_at:
        return False
    return status.needs_run_at <= day.now or any(day.run_states.task_states(run) for run in owed.runs)


# 2. Has the list or an admin taken it away?


def _taken_away(owed: ExpectedDelivery, day: DayContext) -> DeliveryStatus | None:
    record, condition = owed.record, owed.report.condition
    if condition is RowCondition.REMOVED and record and record.reason is Reason.MISSED and record.outcome:
        return status_from_record(record)  # It stays missed, and so is not owed anew if its row has moved.
    if condition is RowCondition.REMOVED or not (owed.is_listed or owed.is_requested):
        return DeliveryStatus(DeliveryState.WITHDRAWN, Reason.WITHDRAWN)
    if condition is RowCondition.BAD:
        is_expected = owed.due <= day.now or owed.was_mentioned
        return DeliveryStatus(
            DeliveryState.NOT_COMING if is_expected else DeliveryState.UPCOMING, Reason.BAD_ROW
        )
    # Mending a row brings back today's report, and not yesterday's.
    is_over = owed.row.run_date_of(day.now) > day.date
    if is_over and record and record.reason in (Reason.WITHDRAWN, Reason.BAD_ROW):
        return status_from_record(record)
    hold = day.actions_on(owed).blocking_action
    if hold and hold.verb is Verb.CANCEL and not owed.row.setup.watched:
        has_ended = record and record.outcome and record.reason is not Reason.UNFINISHED
        return (
            status_from_record(record)
            if record and has_ended
            else DeliveryStatus(DeliveryState.NOT_COMING, Reason.CALLED_OFF)
        )
    return None


# 4. Is its DAG paused?


def _left_out_with_first_dag(owed: ExpectedDelivery, day: DayContext) -> DeliveryStatus | None:
    """A further DAG of a paused schedule still has runs, and what their sensors say concerns nobody."""
    is_left_out = owed.due <= day.now and pauses.is_left_out_with_first_dag(owed, day.run_states)
    return DeliveryStatus(DeliveryState.PAUSED, Reason.PAUSED) if is_left_out else None


def _is_paused(owed: ExpectedDelivery, status: DeliveryStatus, day: DayContext) -> bool:
    never_began = status.reason in (Reason.BAD_ROW, Reason.NEVER_STARTED, Reason.MISSED)
    if status.state is DeliveryState.UPCOMING or not (status.state.is_open or never_began):
        return False
    # A deferred sensor goes on checking in a paused DAG. Readers who were told of its wait hear when it ends.
    if owed.was_mentioned and any(day.now < wait.gives_up_at for wait in status.waits.values()):
        return False
    return pauses.is_paused(owed.row.setup, day.run_states)

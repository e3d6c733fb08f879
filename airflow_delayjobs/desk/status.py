"""Where one delivery stands, and why. ``status_of`` asks these questions in turn:

1. Has it gone, or is it going?
2. Has the list or an admin taken it away?
3. What do its runs say, and the reports that it needs? ``in_runs`` answers that.
4. Is its DAG paused, or its row being edited?
5. From when is it late? ``deadlines`` answers that.
"""

from __future__ import annotations

from dataclasses import replace

from airflow_delayjobs.desk import packs, pauses
from airflow_delayjobs.desk.admin_acts import Verb
from airflow_delayjobs.desk.deadlines import with_promise, with_time_limit
from airflow_delayjobs.desk.deliveries import Day, Owed
from airflow_delayjobs.desk.delivery_status import (
    Entry,
    Sensors,
    Status,
    as_recorded,
    data,
    ended,
    missing_sources,
)
from airflow_delayjobs.desk.facts import SENDING, RunId
from airflow_delayjobs.desk.in_runs import by_its_runs
from airflow_delayjobs.desk.plan import Condition
from airflow_delayjobs.desk.states import State
from airflow_delayjobs.notices.endings import Data, Part
from airflow_delayjobs.notices.lateness import ENDED, FAILED
from airflow_delayjobs.notices.news import Fact, Kind
from airflow_delayjobs.notices.reasons import Reason
from airflow_delayjobs.notices.records import Receipts


def status_of(owed: Owed, day: Day) -> Status:
    if owed.key not in day.statuses:
        day.statuses[owed.key] = _status_of(owed, day)
    return day.statuses[owed.key]


def _status_of(owed: Owed, day: Day) -> Status:
    record = owed.record
    if record and record.outcome and record.outcome.is_final:
        return as_recorded(record)
    inputs = packs.progress(owed.inputs, day, status_of)
    status = _already_sent(owed, day) or _being_sent(owed, inputs, day) or _unsent(owed, inputs, day)
    if record and record.outcome and not record.outcome.may_become(status.state):
        return as_recorded(record)
    if status.state.is_under_way and not owed.known.is_being_edited:
        return with_time_limit(owed, with_promise(owed, status), inputs.done_at(day.now), day)
    return status


# 1. Has it gone, or is it going?


def _already_sent(owed: Owed, day: Day) -> Status | None:
    record = owed.record
    is_in_part = record and record.reason in (Reason.IN_PART, Reason.IN_PART_WITHOUT_DATA)
    if record and record.outcome is State.INCOMPLETE and not is_in_part:
        is_completed = day.book.went_with_data(day.date, owed.key)
        return Status(State.READY, Reason.ARRIVED, record.run) if is_completed else as_recorded(record)
    for run, setup in reversed(owed.runs.items()):
        states = day.task_states(run, setup)
        if "success" not in states or not ENDED.issuperset(states):
            continue
        sensors = day.sensors(run, setup.sources)
        # The task knows better than its sensors whether it had its data, as it may have asked anew.
        may_lack_data = data(sensors) is not Data.ARRIVED or setup.needs
        in_book = (
            _as_in_book(owed, day, run, sensors) if may_lack_data and FAILED.isdisjoint(states) else None
        )
        status = in_book or ended([Part(state) for state in states], run, sensors)
        return (
            _with_details(status, day.facts.receipts(run, setup.task_id)) if owed.row.has_details else status
        )
    return None


def _with_details(status: Status, receipts: Receipts | None) -> Status:
    if not receipts:
        return status
    instead = dict.fromkeys(receipts.skipped, Fact(Kind.NOT_COMING, Reason.EMPTY))
    return replace(status, instead=instead, saved_as=receipts.saved_as, unread=receipts.unread)


def _being_sent(owed: Owed, inputs: packs.Progress, day: Day) -> Status | None:
    if inputs.must_wait or inputs.is_lost:  # Its task runs now and then, only to look at them.
        return None
    for run, setup in owed.runs.items():
        if SENDING.intersection(day.task_states(run, setup)):
            return Status(State.RELEASED, run=run, sensors=day.sensors(run, setup.sources))
    return None


def _as_in_book(owed: Owed, day: Day, run: RunId | None, sensors: Sensors) -> Status | None:
    """The status that the book's revisions give it, if it has any."""
    if not day.book.was_sent(day.date, owed.key):
        return None
    sent = day.book.first_sending(day.date, owed.key)
    if not sent:  # Its record cannot be read.
        return Status(State.READY, Reason.GONE_OUT, run, sensors)
    if sent.had_data:
        return Status(State.READY, Reason.ARRIVED, run or sent.run, sensors)
    reason = Reason.WENT_AHEAD if data(sensors) is Data.GAVE_UP else Reason.BY_HAND
    if sent.inputs and data(sensors) is Data.ARRIVED:
        reason = Reason.INPUT_INCOMPLETE
    missing = sent.missing or missing_sources(sensors)
    return Status(State.INCOMPLETE, reason, run or sent.run, sensors, missing)


def _unsent(owed: Owed, inputs: packs.Progress, day: Day) -> Status:
    """Questions 2 to 4."""
    status = _taken_away(owed, day) or _left_out_with_first_dag(owed, day) or by_its_runs(owed, inputs, day)
    if _is_paused(owed, status, day):
        status = Status(State.PAUSED, Reason.PAUSED, status.run, status.sensors)
    is_new_ending = Entry(owed, status).has_just_ended
    if is_new_ending or _may_have_been_forgotten(owed, status, day):
        in_book = _as_in_book(owed, day, status.run, status.sensors)
        if in_book:
            return in_book
    # An edit may be undone within its two minutes, so nothing bad is concluded meanwhile.
    is_bad_news = is_new_ending or status.reason in (Reason.NOT_STARTED, Reason.OVERDUE)
    if owed.known.is_being_edited and is_bad_news:
        return Status(State.STARTING, run=status.run)
    return status


def _may_have_been_forgotten(owed: Owed, status: Status, day: Day) -> bool:
    """Whether Airflow may have lost a task's success, as it does when the task leaves its DAG.

    Only then is the book asked, since each look costs a call to the API server.
    """
    if status.reason is Reason.RECALLED or (owed.known.changed_at and owed.runs):
        return True
    if not status.needs_run_at:
        return False
    return status.needs_run_at <= day.now or any(day.facts.states(run) for run in owed.runs)


# 2. Has the list or an admin taken it away?


def _taken_away(owed: Owed, day: Day) -> Status | None:
    record, condition = owed.record, owed.known.condition
    if condition is Condition.REMOVED and record and record.reason is Reason.MISSED and record.outcome:
        return as_recorded(record)  # It stays missed, and so is not owed anew if its row has moved.
    if condition is Condition.REMOVED or not (owed.is_listed or owed.is_asked):
        return Status(State.WITHDRAWN, Reason.WITHDRAWN)
    if condition is Condition.BAD:
        is_expected = owed.due <= day.now or owed.was_mentioned
        return Status(State.NOT_COMING if is_expected else State.UPCOMING, Reason.BAD_ROW)
    # Mending a row brings back today's report, and not yesterday's.
    is_over = owed.row.date_of(day.now) > day.date
    if is_over and record and record.reason in (Reason.WITHDRAWN, Reason.BAD_ROW):
        return as_recorded(record)
    hold = day.acts_on(owed).hold
    if hold and hold.verb is Verb.CANCEL and not owed.row.setup.watched:
        has_ended = record and record.outcome and record.reason is not Reason.UNFINISHED
        return as_recorded(record) if record and has_ended else Status(State.NOT_COMING, Reason.CALLED_OFF)
    return None


# 4. Is its DAG paused?


def _left_out_with_first_dag(owed: Owed, day: Day) -> Status | None:
    """A further DAG of a paused schedule still has runs, and what their sensors say concerns nobody."""
    is_left_out = owed.due <= day.now and pauses.is_left_out_with_first_dag(owed, day.facts)
    return Status(State.PAUSED, Reason.PAUSED) if is_left_out else None


def _is_paused(owed: Owed, status: Status, day: Day) -> bool:
    never_began = status.reason in (Reason.BAD_ROW, Reason.NEVER_STARTED, Reason.MISSED)
    if status.state is State.UPCOMING or not (status.state.is_open or never_began):
        return False
    # A deferred sensor goes on checking in a paused DAG. Readers who were told of its wait hear when it ends.
    if owed.was_mentioned and any(day.now < wait.gives_up_at for wait in status.waits.values()):
        return False
    return pauses.is_paused(owed.row.setup, day.facts)

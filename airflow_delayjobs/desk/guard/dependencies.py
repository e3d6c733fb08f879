"""Whether a pack's task may send, as far as its inputs go, and what it takes over from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, Worker
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.limits import GUARD_RETRY_DELAY, MAX_PACK_RETRY_DELAY
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status import dependencies
from airflow_delayjobs.desk.status.delivery import compute_delivery_status
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, Inputs
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES


def check_inputs(verdict: GuardDecision, request: SendRequest, worker: Worker) -> GuardDecision:
    """The verdict on a report that may send as far as its own sources go."""
    needs, book, now = request.row.setup.needs, worker.book, worker.now()
    if verdict.action != "send" or not needs:
        return verdict
    if awaited := unfinished_inputs_in_run(request, worker):
        return _wait(awaited, request, now)
    calendar, head = book.get(CatalogCalendar), book.get(Checkpoint)
    if not calendar or not head or not head.ran_at:
        return check_inputs_without_book(request, worker) or verdict
    day = DayContext(request.run.date, calendar, book, worker.run_states, now)
    if not day.is_in_calendar:
        return _on_a_past_day(verdict, request, day)

    inputs = day.inputs_of(needs, request.run.due)
    found = dependencies.compute_input_progress(inputs, day, compute_delivery_status)
    if found.is_lost:
        return GuardDecision("stand_down", "A report that it needs is not coming.")
    if found.must_wait:
        awaited = [owed.row.code for owed, _ in found.awaited] or list(needs)
        if request.is_test:
            return GuardDecision(
                "stand_down", f"It needs {', '.join(awaited)} first, and a test does not wait."
            )
        return _wait(awaited, request, now)
    is_whole = all(status.state is DeliveryState.READY for _, status in found.sent)
    gone = Inputs([owed for owed, _ in found.sent])
    return replace(verdict, inputs=tuple(gone.keys), lacks_input=not is_whole)


def check_inputs_without_book(request: SendRequest, worker: Worker) -> GuardDecision | None:
    """A pack waits for the book. A test may never get one, so it goes by the tasks of its own run."""
    if not request.is_test or unfinished_inputs_in_run(request, worker):
        return GuardDecision("wait", "Only the book can say whether the reports that it needs have gone.")
    states = worker.run_states.task_states(request.run_id)
    gone = {task_id.casefold() for task_id, its_states in states.items() if set(its_states) == {"success"}}
    lacking = [code for code in request.row.setup.needs if code not in gone]
    if lacking and not request.is_dry_run:
        return GuardDecision(
            "stand_down",
            f"Nothing shows that {', '.join(lacking)} went. To try it anyway, set [delayjobs] redirect_to.",
        )
    return None


def unfinished_inputs_in_run(request: SendRequest, worker: Worker) -> list[str]:
    """The inputs that are tasks of the same run, and have not ended. That needs no book."""
    states = worker.run_states.task_states(request.run_id)
    needed = (task_id for task_id in states if task_id.casefold() in request.row.setup.needs)
    return [task_id for task_id in needed if not ENDED_STATES.issuperset(states[task_id])]


def _wait(codes: Sequence[str], request: SendRequest, now: datetime) -> GuardDecision:
    """Each look starts a task, so the pauses grow."""
    pause = min(max((now - request.run.started) / 20, GUARD_RETRY_DELAY), MAX_PACK_RETRY_DELAY)
    return GuardDecision("wait", f"It needs {', '.join(codes)} first.", pause=pause)


def _on_a_past_day(verdict: GuardDecision, request: SendRequest, day: DayContext) -> GuardDecision:
    """As in a backfill. The book no longer has the day's due times, so this goes by its records."""
    needs, states = request.row.setup.needs, day.run_states.task_states(request.run_id)
    failed_here = [one for one in states if one.casefold() in needs and "success" not in states[one]]
    recorded = {key: one for key, one in day.record.deliveries.items() if code_from_key(key) in needs}
    owed = [key for key, one in recorded.items() if one.outcome and one.outcome.is_expected]
    sent = [key for key in owed if recorded[key].was_sent or day.book.was_sent(day.date, key)]
    never_sent = {code_from_key(key) for key in owed} - {code_from_key(key) for key in sent}
    never_tried = {one.casefold() for one in failed_here} - {code_from_key(key) for key in recorded}
    if never_sent or never_tried:
        return GuardDecision(
            "stand_down", f"It needs {', '.join(sorted(never_sent | never_tried))}, which did not go."
        )
    return replace(verdict, inputs=tuple(sent))


def inherited_results(book: Book, day: date, keys: Sequence[str]) -> dict[str, SourceResult]:
    """What the inputs' sources had said when those last went. A miss in any of them counts."""
    answers: dict[str, SourceResult] = {}
    for key in keys:
        revisions = [one for one in book.revisions(day, key) if one and one.whole]
        theirs = revisions[-1].answers if revisions else {}
        known = book.row(code_from_key(key))
        if not theirs and known:  # A watched report's revision has none.
            theirs = dict.fromkeys(known.row.setup.sources, SourceResult(ready=True))
        answers |= {source: one for source, one in theirs.items() if source not in answers or not one.ready}
    return answers

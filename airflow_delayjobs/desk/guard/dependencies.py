"""Preconditions on a pack's inputs, and the source results that a pack inherits from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard.context import SendContext
from airflow_delayjobs.desk.guard.request import GuardDecision, skip, wait
from airflow_delayjobs.desk.model.catalog_records import Checkpoint
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.limits import GUARD_RETRY_DELAY
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status.delivery import compute_delivery_status
from airflow_delayjobs.desk.status.dependencies import compute_input_progress
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, Inputs
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES

MAX_PACK_RETRY_DELAY = timedelta(minutes=2)
"""The longest reschedule delay of a pack. Its outcome can then still share a notice with its inputs'."""


def check_inputs(context: SendContext) -> GuardDecision | None:
    """Check that the reports that a pack needs have been sent, and note which deliveries they were."""
    request, needs = context.request, context.request.row.setup.needs
    if not needs:
        return None
    if unfinished := _find_unfinished_inputs(context):
        return _wait_for(unfinished, context)
    day, checkpoint = context.day, context.book.get(Checkpoint)
    if not day or not checkpoint or not checkpoint.ran_at:
        return check_inputs_without_book(context)
    if not day.is_in_calendar:
        return _check_inputs_on_past_day(context, day)

    progress = compute_input_progress(day.find_inputs(needs, request.run.due), day, compute_delivery_status)
    if progress.is_lost:
        return skip("A report that it needs is not coming.")
    if progress.must_wait:
        awaited = [delivery.row.code for delivery, _ in progress.awaited] or list(needs)
        if request.is_test:
            return skip(f"It needs {', '.join(awaited)} first, and a test does not wait.")
        return _wait_for(awaited, context)
    is_complete = all(status.state is DeliveryState.READY for _, status in progress.sent)
    sent = Inputs([delivery for delivery, _ in progress.sent])
    return replace(context.approval, inputs=tuple(sent.keys), lacks_input=not is_complete)


def check_inputs_without_book(context: SendContext) -> GuardDecision | None:
    """Make a pack wait for the book. A test may never have one, so it uses the tasks of its own run."""
    request, needs = context.request, context.request.row.setup.needs
    if not needs:
        return None
    if not request.is_test or _find_unfinished_inputs(context):
        return wait("The book is needed to check whether the reports that it needs have been sent.")
    tasks = context.run_states.task_states(request.run_id)
    sent = {task_id.casefold() for task_id, states in tasks.items() if set(states) == {"success"}}
    unsent = ", ".join(code for code in needs if code not in sent)
    if unsent and not request.is_dry_run:
        return skip(f"Nothing shows that {unsent} was sent. To try it anyway, set [delayjobs] redirect_to.")
    return None


def reuse_recorded_inputs(context: SendContext) -> GuardDecision:
    """Give a pack's correction the inputs of the delivery that it corrects."""
    record = context.delivery_record
    return replace(context.approval, inputs=tuple(record.inputs if record else ()))


def _find_unfinished_inputs(context: SendContext) -> list[str]:
    """Return the inputs that are unfinished tasks of the same run. This needs no book."""
    tasks = context.run_states.task_states(context.request.run_id)
    needed = (task_id for task_id in tasks if task_id.casefold() in context.request.row.setup.needs)
    return [task_id for task_id in needed if not ENDED_STATES.issuperset(tasks[task_id])]


def _wait_for(codes: Sequence[str], context: SendContext) -> GuardDecision:
    """Wait for longer as the run gets older, because each check starts a task."""
    delay = min(
        max((context.now - context.request.run.started) / 20, GUARD_RETRY_DELAY), MAX_PACK_RETRY_DELAY
    )
    return replace(wait(f"It needs {', '.join(codes)} first."), retry_delay=delay)


def _check_inputs_on_past_day(context: SendContext, day: DayContext) -> GuardDecision:
    """Check the inputs by the day's records, as in a backfill, when the book no longer has its due times."""
    needs, tasks = context.request.row.setup.needs, day.run_states.task_states(context.request.run_id)
    failed = {task.casefold() for task in tasks if task.casefold() in needs and "success" not in tasks[task]}
    records = {key: record for key, record in day.record.deliveries.items() if code_from_key(key) in needs}
    expected = [key for key, record in records.items() if record.outcome and record.outcome.is_expected]
    sent = [key for key in expected if records[key].was_sent or day.book.was_sent(day.date, key)]
    never_sent = set(map(code_from_key, expected)) - set(map(code_from_key, sent))
    never_tried = failed - set(map(code_from_key, records))
    if never_sent or never_tried:
        return skip(f"It needs {', '.join(sorted(never_sent | never_tried))}, which was not sent.")
    return replace(context.approval, inputs=tuple(sent))


def inherit_results(book: Book, day: date, keys: Sequence[str]) -> dict[str, SourceResult]:
    """Merge the source results of the inputs' latest complete revisions. "Not ready" takes precedence."""
    merged: dict[str, SourceResult] = {}
    for key in keys:
        revisions = [revision for revision in book.revisions(day, key) if revision and revision.whole]
        results = revisions[-1].answers if revisions else {}
        tracked = book.get_tracked_report(code_from_key(key))
        if not results and tracked:  # A watched report's revision has no results.
            results = dict.fromkeys(tracked.row.setup.sources, SourceResult(ready=True))
        for source, result in results.items():
            if source not in merged or not result.ready:
                merged[source] = result
    return merged

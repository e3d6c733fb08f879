"""Preconditions for when the row that a worker has read differs from the row in the book."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta

from airflow_delayjobs.desk.book.book import row_page_number
from airflow_delayjobs.desk.guard.context import SendContext
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, skip, wait
from airflow_delayjobs.desk.guard.wrong_data import find_actions_after_transfer
from airflow_delayjobs.desk.model.catalog_records import Checkpoint, ParsedCatalog, RowPage
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, due_times_on
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, TRANSFER_WINDOW
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.sync.incoming_transfers import find_transfer_candidates

PARSE_LAG = timedelta(minutes=1)
"""The scheduler can act on an edit this long before the desk sees it."""
OLD_DAG_VERSION_LAG = timedelta(minutes=2)
"""For this long after an edit, Airflow may still start runs of the old or removed DAG."""

_JUST_EDITED = wait("Its row has just been edited, and an edit takes effect after two minutes.")
_CHANGED = skip("Its row has been changed since this run began.")
_MAY_BE_TRANSFERRED = wait("Another catalog has had this report, and may have sent it already.")


def check_no_pending_transfer(context: SendContext) -> GuardDecision | None:
    """Wait for the desk to resolve a transfer, but only for a limited time, because it may be paused."""
    request, now = context.request, context.now
    if context.tracked:
        has_timed_out = request.has_waited(now, TRANSFER_WINDOW + EDIT_DEBOUNCE)
        return _MAY_BE_TRANSFERRED if context.tracked.awaits_move and not has_timed_out else None
    if _is_catalog_synced(context) or request.has_waited(now, TRANSFER_WINDOW):
        return None
    candidates = find_transfer_candidates(request.code, request.row, context.worker.other_books(), now)
    return _MAY_BE_TRANSFERRED if candidates else None


def check_not_recalled_after_transfer(context: SendContext) -> GuardDecision | None:
    for catalog, actions in find_actions_after_transfer(context.request, context.worker):
        if actions.blocking_action:
            return skip(f"It has moved to the catalog {catalog}, and is recalled there for this run date.")
    return None


def reconcile_row(context: SendContext) -> GuardDecision | None:
    """Wait until an edit takes effect. If the book's row is newer than the worker's, switch to it.

    A run from before an edit may still send, if it can do exactly what the row now says.
    """
    request, tracked = context.request, context.tracked
    if not tracked or not _is_outdated(request, tracked):
        return _JUST_EDITED if _is_catalog_synced(context) and _is_in_debounce(context) else None

    tracked = tracked.with_debounced_edit(context.now)
    if tracked.edit:
        return _JUST_EDITED
    calendar, setup = context.calendar, tracked.row.setup
    is_same_report = setup.dag_id == request.run.dag_id and tracked.row.content == request.row.content
    if not calendar or tracked.condition is not RowCondition.GOOD or not is_same_report:
        return _CHANGED
    tasks = context.run_states.task_states(request.run_id)
    if any(calendar.sources[source].sensor not in tasks for source in setup.sources):
        return skip("Its row has a new source, which this run does not wait for.")

    context.tracked = tracked
    context.request = replace(
        request,
        row=tracked.row,
        due_times=due_times_on(calendar.dues, setup, request.run.date),
        sensors={key: source.sensor for key, source in calendar.sources.items()},
    )
    return None


def check_row_unchanged(context: SendContext) -> GuardDecision | None:
    """Require the worker's row to be the one in the book. Wait while an edit may still be undone."""
    tracked = context.tracked
    if not tracked:
        return _CHANGED
    if _is_outdated(context.request, tracked):
        return _JUST_EDITED if tracked.with_debounced_edit(context.now).edit else _CHANGED
    return _JUST_EDITED if _is_in_debounce(context) else None


def check_row_not_truncated(context: SendContext) -> GuardDecision | None:
    """Wait if the row may come from a list that was cut short, even though a user requested the report."""
    if not context.tracked or context.request.has_waited(context.now):
        return None
    row, book_row = context.request.row, context.tracked.with_debounced_edit(context.now).row
    lost_sources = set(book_row.setup.sources) - set(row.setup.sources)
    lost_inputs = set(book_row.setup.needs) - set(row.setup.needs)
    return _JUST_EDITED if lost_sources or lost_inputs or book_row.content != row.content else None


def check_still_due(context: SendContext) -> GuardDecision | None:
    """Check that the row has a slot for this run, and joined the schedule before the run's time.

    When a DAG id comes back into use, Airflow starts the last run that the DAG missed.
    """
    if not context.slot:  # A make-up run may finish what a manual run began before the day's first slot.
        return None if context.has_readers_left else skip("It is no longer due on this run date.")
    run = context.request.run
    if not context.tracked or run.run_type != "scheduled":
        return None
    tracked = context.tracked.with_debounced_edit(context.now)
    if not tracked.changed_at or run.started <= tracked.changed_at - PARSE_LAG:
        return None
    has_moved = any(setup.dag_id != run.dag_id for setup in tracked.former)
    moved_on_later_day = has_moved and tracked.row.run_date_of(tracked.changed_at) > run.date
    if moved_on_later_day or not context.slot.owed:
        return skip("Its row was added to this schedule after this run's time.")
    return None


def _is_catalog_synced(context: SendContext) -> bool:
    """Check whether the desk has written the catalog's rows. Until then, nothing counts as an edit."""
    page = row_page_number(context.request.code)
    return context.book.get(RowPage, page) is not None or context.book.is_damaged(RowPage, page)


def _is_outdated(request: SendRequest, tracked: TrackedReport) -> bool:
    """Check whether the book has an edit that this worker may not have read."""
    read_at = request.run.started
    if request.pinned:  # Clearing a run resets its start time, but not its bundle version.
        read_at = (request.run.due if request.attempt.run_clears else read_at) - OLD_DAG_VERSION_LAG
    latest = tracked.edit.row if tracked.edit else tracked.row
    if request.pinned and latest.content != request.row.content:
        return tracked.edited_at is not None and tracked.edited_at > read_at
    edit = tracked.edit if tracked.is_being_edited else None
    condition = edit.condition if edit else tracked.condition
    seen_at = edit.seen_at if edit else tracked.changed_at
    differs = (latest.setup, condition) != (request.row.setup, RowCondition.GOOD)
    return differs and seen_at is not None and seen_at > read_at


def _is_in_debounce(context: SendContext) -> bool:
    """Check whether the worker's row is an edit that has not taken effect yet.

    A paused desk applies no edit, so a task also accepts a row that it has itself seen unchanged for long
    enough.
    """
    request, now = context.request, context.now
    if request.has_waited(now):
        return False
    if request.pinned:  # The task cannot see an edit, so it gives the desk time to sync one.
        parsed, checkpoint = context.book.get(ParsedCatalog), context.book.get(Checkpoint)
        if parsed and checkpoint and parsed.since != checkpoint.parsed and now < parsed.since + EDIT_DEBOUNCE:
            return True
    if not context.tracked:
        return True
    tracked = context.tracked.with_debounced_edit(now)
    on_worker = (request.row.setup, request.row.content, RowCondition.GOOD)
    return (tracked.row.setup, tracked.row.content, tracked.condition) != on_worker

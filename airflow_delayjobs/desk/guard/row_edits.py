"""What a report's task must allow for when its own reading of its row differs from the book's."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk.book.book import Book, row_page_number
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, Worker
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint, ParsedCatalog, RowPage
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, due_times_on
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, OLD_DAG_VERSION_LAG, PARSE_LAG, TRANSFER_WINDOW
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.desk.model.slots import Slot
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.sync import incoming_transfers

JUST_EDITED = "Its row has just been edited, and an edit counts after two minutes."


def is_catalog_synced(request: SendRequest, book: Book) -> bool:
    """Whether the desk has written the catalog's rows. Until then, there is no such thing as an edit."""
    page = row_page_number(request.code)
    return book.get(RowPage, page) is not None or book.is_damaged(RowPage, page)


def may_be_moving(request: SendRequest, known: TrackedReport | None, worker: Worker) -> bool:
    """The desk settles a move. A task waits for that, but not for ever, as the desk may be paused."""
    now = worker.now()
    if known:
        return known.awaits_move and not request.has_waited(now, TRANSFER_WINDOW + EDIT_DEBOUNCE)
    if is_catalog_synced(request, worker.book) or request.has_waited(now, TRANSFER_WINDOW):
        return False
    return bool(
        incoming_transfers.find_transfer_candidates(request.code, request.row, worker.other_books(), now)
    )


def is_outdated(request: SendRequest, known: TrackedReport) -> bool:
    """Whether the book knows of an edit that this worker may not see."""
    read_at = request.run.due if request.pinned and request.run_cleared else request.run.started
    if request.pinned:
        read_at -= OLD_DAG_VERSION_LAG
    latest = known.edit.row if known.edit else known.row
    if request.pinned and latest.content != request.row.content:
        return known.edited_at is not None and known.edited_at > read_at
    edit = known.edit if known.is_being_edited else None
    condition = edit.condition if edit else known.condition
    seen_at = edit.seen_at if edit else known.changed_at
    differs = (latest.setup, condition) != (request.row.setup, RowCondition.GOOD)
    return differs and seen_at is not None and seen_at > read_at


def check_outdated_row(
    request: SendRequest, known: TrackedReport, book: Book, facts: RunStates
) -> GuardDecision | None:
    """A run from before an edit may still send, if it can do just what the row now says."""
    if known.edit:
        return GuardDecision("wait", JUST_EDITED)
    calendar, setup = book.get(CatalogCalendar), known.row.setup
    is_same_report = setup.dag_id == request.run.dag_id and known.row.content == request.row.content
    if not calendar or known.condition is not RowCondition.GOOD or not is_same_report:
        return GuardDecision("stand_down", "Its row has been changed since this run began.")
    tasks = facts.task_states(request.run_id)
    if any(calendar.sources[source].sensor not in tasks for source in setup.sources):
        return GuardDecision("stand_down", "Its row has a new source, which this run does not wait for.")
    return None


def with_book_row(request: SendRequest, known: TrackedReport, book: Book) -> SendRequest:
    calendar = book.get(CatalogCalendar)
    assert calendar, "without one, the run has stood down"
    return replace(
        request,
        row=known.row,
        due_times=due_times_on(calendar.dues, known.row.setup, request.run.date),
        sensors={key: source.sensor for key, source in calendar.sources.items()},
    )


def may_be_truncated(request: SendRequest, known: TrackedReport) -> bool:
    """A person asked for the report, but not for it to go by a list that was cut short."""
    lost_sources = set(known.row.setup.sources) - set(request.row.setup.sources)
    lost_inputs = set(known.row.setup.needs) - set(request.row.setup.needs)
    return bool(lost_sources or lost_inputs) or known.row.content != request.row.content


def is_in_debounce(request: SendRequest, known: TrackedReport | None, book: Book, now: datetime) -> bool:
    """A paused desk settles no edit, so a task also trusts a row that it has itself seen stand."""
    if request.has_waited(now):
        return False
    if request.pinned:  # It cannot see an edit, so it gives the desk a moment to take one in.
        parsed, head = book.get(ParsedCatalog), book.get(Checkpoint)
        if parsed and head and parsed.since != head.parsed and now < parsed.since + EDIT_DEBOUNCE:
            return True
    if not known:
        return True
    known = known.with_debounced_edit(now)
    mine = (request.row.setup, request.row.content, RowCondition.GOOD)
    return (known.row.setup, known.row.content, known.condition) != mine


def predates_schedule(request: SendRequest, known: TrackedReport, slot: Slot) -> bool:
    """A DAG id that comes back into use makes Airflow start the last run that it missed."""
    run, changed_at = request.run, known.changed_at
    if run.run_type != "scheduled" or not changed_at or run.started <= changed_at - PARSE_LAG:
        return False
    moved = any(setup.dag_id != run.dag_id for setup in known.former)
    moved_on_a_later_day = moved and known.row.run_date_of(changed_at) > run.date
    return moved_on_a_later_day or not slot.owed

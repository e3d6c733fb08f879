"""Whether a report's task may send a correction, in a run that the desk has started for that."""

from __future__ import annotations

from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.corrections import find_sent_delivery, compute_correction_status
from airflow_delayjobs.desk.day_records import PlannedRun
from airflow_delayjobs.desk.deliveries import DayContext
from airflow_delayjobs.desk.facts import SENDING_STATES
from airflow_delayjobs.desk.known_rows import TrackedReport
from airflow_delayjobs.desk.plan import code_from_key, delivery_key
from airflow_delayjobs.desk.records import CatalogCalendar
from airflow_delayjobs.desk.revisions import Claim
from airflow_delayjobs.desk.states import CorrectionState
from airflow_delayjobs.desk.worker import SendRequest, GuardDecision, Worker


def find_reissue_run(request: SendRequest, book: Book) -> PlannedRun | None:
    """The task's run, as the desk recorded it."""
    return next((one for one in book.day(request.run.date).reissues if one.run == request.run_id), None)


def reissue_delivery_key(request: SendRequest, book: Book) -> str:
    """The delivery that the run is for. Its row may have other times by now, so these cannot tell."""
    planned = find_reissue_run(request, book)
    keys = (key for key in planned.deliveries if code_from_key(key) == request.code) if planned else iter(())
    return next(keys, delivery_key(request.code, 0))


def check_reissue(request: SendRequest, known: TrackedReport, worker: Worker) -> GuardDecision | None:
    book, key = worker.book, reissue_delivery_key(request, worker.book)
    calendar, record = book.get(CatalogCalendar), book.day(request.run.date).deliveries.get(key)
    if not calendar or not record:
        return GuardDecision("stand_down", "The book has no such reissue.")
    day = DayContext(request.run.date, calendar, book, worker.run_states, worker.now())
    # A run looks for the others only once it is running itself, so of two, one is sure to see the other.
    for other in day.reissues_of(key):
        if other.run == request.run_id:
            break
        if SENDING_STATES.intersection(worker.claim_states(Claim(*other.run, request.row.setup.task_id))):
            return GuardDecision("wait", f"Run {other.run_id} is still sending an earlier correction.")
    if request.cleared:  # A person has asked for it.
        return None

    sent = find_sent_delivery(key, record, known, day)
    status = compute_correction_status(sent, day) if sent and sent.last_wrong_revision else None
    has_sent_its_part = request.attempt.map_index is not None and not request.is_new_map_index
    if not status or status.state is CorrectionState.CORRECTED or has_sent_its_part:
        return GuardDecision("stand_down", "It has been corrected already.")
    if status.run != request.run_id:
        return GuardDecision("stand_down", "A later run is to send the correction.")
    return None

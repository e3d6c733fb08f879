"""Whether another run has sent a report, or is sending it.

No store of Airflow's can set a key only if it is absent. So a run that knows of a rival writes a claim and
then looks whether the rival is running, and every run reads the claim once it is running itself. One of the
two is sure to see the other.

Whether a report's task may send a correction, in a run that the desk has started for that.
"""

from __future__ import annotations

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, Worker
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import code_from_key, delivery_key
from airflow_delayjobs.desk.model.day_records import PlannedRun
from airflow_delayjobs.desk.model.revisions import Claim
from airflow_delayjobs.desk.model.run_states import MAKE_UP_PREFIX, SENDING_STATES
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status.correction import compute_correction_status, find_sent_delivery
from airflow_delayjobs.desk.status.day import find_delivery_status
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.desk.sync import incoming_transfers


def check_concurrent_runs(
    request: SendRequest, key: str, known: TrackedReport | None, worker: Worker
) -> GuardDecision | None:
    """The order matters: a claim is deleted, and a task ends, only after its sending is recorded."""
    book, day = worker.book, request.run.date
    claim = book.get(Claim, day, key)
    if (
        claim
        and claim != request.claim
        and {"success", *SENDING_STATES}.intersection(worker.claim_states(claim))
    ):
        return GuardDecision("stand_down", f"Run {claim.run_id} of {claim.dag_id} is sending it.")

    every = [request.row.setup, *(known.all_setups if known else ())]
    tasks = {(setup.dag_id, setup.task_id) for setup in every}
    contested = len(tasks) > 1 or request.run.run_id.startswith(MAKE_UP_PREFIX)
    if contested and claim == request.claim:
        for dag_id, task_id in sorted(tasks):
            if worker.is_sending_elsewhere(dag_id, task_id):
                return GuardDecision("wait", f"Another run, of {dag_id}, may be sending it.")

    if verdict := check_already_sent(request, key, book):
        return verdict
    if not contested:
        return None
    if known and known.came_from:
        for origin in incoming_transfers.find_former_books(request.code, book, worker.other_books()):
            if verdict := check_already_sent(request, key, origin):
                return verdict
    # The account also knows of a sending that left no revision, such as one from before the book.
    status = find_delivery_status(day, key, known, book, worker.run_states, worker.now()) if known else None
    if status and status.state.was_sent and not request.is_new_map_index:
        return GuardDecision("stand_down", "It has been sent already.")
    return None if claim == request.claim else GuardDecision("claim")


def check_already_sent(request: SendRequest, key: str, book: Book) -> GuardDecision | None:
    if not book.was_sent(request.run.date, key):
        return None
    sent = book.first_complete_revision(request.run.date, key)
    if not sent:
        return GuardDecision(
            "stand_down", "It has been sent already, though the record of that cannot be read."
        )
    if request.is_new_map_index and sent.run == request.run_id:
        return None
    return GuardDecision("stand_down", f"Run {sent.run_id} of {sent.dag_id} has sent it.")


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

"""Whether another run has sent a report, or is sending it.

No store of Airflow's can set a key only if it is absent. So a run that knows of a rival writes a claim and
then looks whether the rival is running, and every run reads the claim once it is running itself. One of the
two is sure to see the other.
"""

from __future__ import annotations

from airflow_delayjobs.desk import moves
from airflow_delayjobs.desk.account import find_delivery_status
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.facts import MAKE_UP_PREFIX, SENDING_STATES
from airflow_delayjobs.desk.known_rows import TrackedReport
from airflow_delayjobs.desk.revisions import Claim
from airflow_delayjobs.desk.worker import SendRequest, GuardDecision, Worker


def check_concurrent_runs(request: SendRequest, key: str, known: TrackedReport | None, worker: Worker) -> GuardDecision | None:
    """The order matters: a claim is deleted, and a task ends, only after its sending is recorded."""
    book, day = worker.book, request.run.date
    claim = book.get(Claim, day, key)
    if claim and claim != request.claim and {"success", *SENDING_STATES}.intersection(worker.claim_states(claim)):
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
        for origin in moves.find_former_books(request.code, book, worker.other_books()):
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
        return GuardDecision("stand_down", "It has been sent already, though the record of that cannot be read.")
    if request.is_new_map_index and sent.run == request.run_id:
        return None
    return GuardDecision("stand_down", f"Run {sent.run_id} of {sent.dag_id} has sent it.")

"""Whether another run has sent a report, or is sending it.

No store of Airflow's can set a key only if it is absent. So a run that knows of a rival writes a claim and
then looks whether the rival is running, and every run reads the claim once it is running itself. One of the
two is sure to see the other.
"""

from __future__ import annotations

from airflow_delayjobs.desk import moves
from airflow_delayjobs.desk.account import status_of_delivery
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.facts import MAKE_UP, SENDING
from airflow_delayjobs.desk.known_rows import KnownRow
from airflow_delayjobs.desk.revisions import Claim
from airflow_delayjobs.desk.worker import Request, Verdict, Worker


def refusal(request: Request, key: str, known: KnownRow | None, worker: Worker) -> Verdict | None:
    """The order matters: a claim is deleted, and a task ends, only after its sending is recorded."""
    book, day = worker.book, request.run.date
    claim = book.get(Claim, day, key)
    if claim and claim != request.claim and {"success", *SENDING}.intersection(worker.states_of(claim)):
        return Verdict("stand_down", f"Run {claim.run_id} of {claim.dag_id} is sending it.")

    every = [request.row.setup, *(known.all_setups if known else ())]
    tasks = {(setup.dag_id, setup.task_id) for setup in every}
    contested = len(tasks) > 1 or request.run.run_id.startswith(MAKE_UP)
    if contested and claim == request.claim:
        for dag_id, task_id in sorted(tasks):
            if worker.is_sending_elsewhere(dag_id, task_id):
                return Verdict("wait", f"Another run, of {dag_id}, may be sending it.")

    if verdict := as_sent(request, key, book):
        return verdict
    if not contested:
        return None
    if known and known.came_from:
        for origin in moves.books_left(request.code, book, worker.other_books()):
            if verdict := as_sent(request, key, origin):
                return verdict
    # The account also knows of a sending that left no revision, such as one from before the book.
    status = status_of_delivery(day, key, known, book, worker.facts, worker.now()) if known else None
    if status and status.state.went and not request.new_copy:
        return Verdict("stand_down", "It has been sent already.")
    return None if claim == request.claim else Verdict("claim")


def as_sent(request: Request, key: str, book: Book) -> Verdict | None:
    if not book.was_sent(request.run.date, key):
        return None
    sent = book.first_sending(request.run.date, key)
    if not sent:
        return Verdict("stand_down", "It has been sent already, though the record of that cannot be read.")
    if request.new_copy and sent.run == request.run_id:
        return None
    return Verdict("stand_down", f"Run {sent.run_id} of {sent.dag_id} has sent it.")

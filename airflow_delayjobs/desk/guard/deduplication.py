"""Preconditions that keep two runs from sending the same delivery or correction.

Both kinds of run check the same two things, in this order: that no other run is sending, and that it has not
been sent. The order matters, because a claim is deleted, and a task ends, only after its revision is written.

No Airflow store can set a key only if it is absent, so a run looks for others only once it is running itself.
Of two concurrent runs, at least one therefore sees the other. They differ in which of the two gives way:

- Delivery: a run that knows of a possible concurrent run writes a claim, and then checks whether the other
  is running. Every run reads the claim.
- Correction: the desk has recorded its reissue runs in order, so a later one waits, and no claim is needed.
"""

from __future__ import annotations

from collections.abc import Set

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard.context import SendContext
from airflow_delayjobs.desk.guard.request import GuardAction, GuardDecision, skip, wait
from airflow_delayjobs.desk.model.revisions import Claim
from airflow_delayjobs.desk.model.run_states import MAKE_UP_PREFIX, SENDING_STATES
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.status.correction import compute_correction_status, find_sent_delivery
from airflow_delayjobs.desk.status.day import find_delivery_status
from airflow_delayjobs.desk.sync import incoming_transfers


def check_concurrent_runs(context: SendContext) -> GuardDecision | None:
    """Check that no other run is sending the delivery or has sent it. Require a claim if one may do so."""
    request, tracked = context.request, context.tracked
    claim = context.book.get(Claim, request.run.date, context.key)
    if claim and _is_other_task_in(context, claim, {"success", *SENDING_STATES}):
        return skip(f"Run {claim.run_id} of {claim.dag_id} is sending it.")

    setups = [request.row.setup, *(tracked.all_setups if tracked else ())]
    tasks = {(setup.dag_id, setup.task_id) for setup in setups}
    is_contested = len(tasks) > 1 or request.run.run_id.startswith(MAKE_UP_PREFIX)
    if not is_contested:
        return check_not_sent(context, context.book)
    if claim != request.claim:
        return _check_not_sent_anywhere(context) or GuardDecision(GuardAction.CLAIM)
    for dag_id, task_id in sorted(tasks):
        if context.worker.is_sending_elsewhere(dag_id, task_id):
            return wait(f"Another run, of {dag_id}, may be sending it.")
    return _check_not_sent_anywhere(context)


def check_reissue(context: SendContext) -> GuardDecision | None:
    """Check that no earlier reissue run is sending a correction, and that this run is to send the next."""
    request, record, day = context.request, context.delivery_record, context.day
    if not day or not record:
        return skip("The book has no such reissue.")
    for earlier in day.reissues_of(context.key):
        if earlier.run == request.run_id:
            break
        if _is_other_task_in(context, Claim(*earlier.run, request.row.setup.task_id), SENDING_STATES):
            return wait(f"Run {earlier.run_id} is still sending an earlier correction.")
    if request.cleared:  # A user wants it sent again.
        return None
    if context.has_readers_left:
        return None

    sent = find_sent_delivery(context.key, record, context.tracked, day)
    status = compute_correction_status(sent, day) if sent and sent.last_wrong_revision else None
    has_sent_its_part = request.attempt.map_index is not None and not request.is_new_map_index
    if not status or status.state is CorrectionState.CORRECTED or has_sent_its_part:
        return skip("It has been corrected already.")
    if status.run != request.run_id:
        return skip("A later run will send the correction.")
    return None


def check_not_sent(context: SendContext, book: Book) -> GuardDecision | None:
    """Check that a book has no complete revision of the delivery."""
    request = context.request
    if not book.was_sent(request.run.date, context.key) or context.has_readers_left:
        return None
    revision = book.first_complete_revision(request.run.date, context.key)
    if not revision:
        return skip("It has been sent already, though the record of that cannot be read.")
    if request.is_new_map_index and revision.run == request.run_id:
        return None
    return skip(f"Run {revision.run_id} of {revision.dag_id} has sent it.")


def _check_not_sent_anywhere(context: SendContext) -> GuardDecision | None:
    """Check this catalog's book, the books of the report's former catalogs, and the delivery's status."""
    request, tracked, book = context.request, context.tracked, context.book
    if decision := check_not_sent(context, book):
        return decision
    if not tracked or context.has_readers_left:
        return None
    if tracked.came_from:
        for former in incoming_transfers.find_former_books(request.code, book, context.worker.other_books()):
            if decision := check_not_sent(context, former):
                return decision
    # The status also shows a delivery that left no revision, such as one from before the book existed.
    status = find_delivery_status(
        request.run.date, context.key, tracked, book, context.run_states, context.now
    )
    if status and status.state.was_sent and not request.is_new_map_index:
        return skip("It has been sent already.")
    return None


def _is_other_task_in(context: SendContext, task: Claim, states: Set[str]) -> bool:
    """Check whether a task other than this one is in one of the states now."""
    return task != context.request.claim and not states.isdisjoint(context.worker.claim_states(task))

"""The preconditions that a report's task checks before it sends, in order, for each kind of run.

A precondition takes a ``SendContext``, and returns one of:

- None, if it is met;
- a decision to send, if it is met and has details to pass on, which becomes ``context.approval``;
- any other decision, which ends the check.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from airflow_delayjobs.desk.book.book import BookUnreachableError, UnreadableActionLogError
from airflow_delayjobs.desk.guard import deduplication, dependencies, row_edits
from airflow_delayjobs.desk.guard.context import SendContext
from airflow_delayjobs.desk.guard.request import GuardAction, GuardDecision, SendRequest, Worker, skip, wait
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.limits import MAX_RESULT_AGE
from airflow_delayjobs.desk.model.run_states import SensorTask
from airflow_delayjobs.desk.status import pauses

Precondition = Callable[[SendContext], GuardDecision | None]


def select_preconditions(request: SendRequest) -> list[Precondition]:
    if request.resumed:
        return [
            check_not_recalled,
            row_edits.check_not_recalled_after_transfer,
            check_data_not_replaced,
            read_sensors_without_blocking,
        ]
    if request.is_reissue:
        return [
            check_not_recalled,
            check_data_not_replaced,
            row_edits.check_row_unchanged,
            check_sensors,
            check_has_all_data,
            deduplication.check_reissue,
            dependencies.reuse_recorded_inputs,
        ]
    if request.is_cleared_or_manual:
        return [
            check_not_recalled,
            row_edits.check_not_recalled_after_transfer,
            row_edits.check_row_not_truncated,
            read_sensors_without_blocking if request.cleared else check_sensors,
            dependencies.check_inputs,
        ]
    return [  # A scheduled run, or a make-up run.
        check_not_recalled,
        check_data_not_replaced,
        check_schedule_not_paused,
        row_edits.check_no_pending_transfer,
        row_edits.reconcile_row,
        check_not_recalled,  # These two again, because the reconciled row may have another source.
        check_data_not_replaced,
        row_edits.check_still_due,
        _skip_wait_if_sent(check_sensors),
        _skip_wait_if_sent(dependencies.check_inputs),
        deduplication.check_concurrent_runs,
    ]


def select_preconditions_without_book(request: SendRequest) -> list[Precondition]:
    if request.resumed:
        return [read_sensors_without_blocking]
    if request.is_reissue:
        return [lambda _: wait("The book is needed to check whether the correction has been sent.")]
    if request.cleared:
        return [dependencies.check_inputs_without_book, read_sensors_without_blocking]
    if request.is_manual:
        return [dependencies.check_inputs_without_book, check_sensors]
    return [check_schedule_not_paused, dependencies.check_inputs_without_book, check_sensors]


def request_permission(request: SendRequest, worker: Worker) -> GuardDecision:
    """Decide whether the task sends, waits or skips. Claim the delivery first if another run may send it."""
    preconditions = select_preconditions(request)
    decision = _evaluate(preconditions, SendContext(request, worker))
    if decision.action is GuardAction.CLAIM:
        worker.book.put(request.claim, request.run.date, SendContext(request, worker).key)
        worker.book.clear_cache("claim", "sent")
        decision = _evaluate(preconditions, SendContext(request, worker))
    return wait("Another run has claimed it.") if decision.action is GuardAction.CLAIM else decision


def check_without_book(request: SendRequest, worker: Worker) -> GuardDecision:
    """Decide from the admins' actions and Airflow's states alone, when the full check cannot use the book.

    A book that does not exist yet reads as empty, and fails only writes. So only an outage makes this wait.
    """
    context = SendContext(request, worker)
    try:
        objection = check_not_recalled(context) or check_data_not_replaced(context)
    except (BookUnreachableError, UnreadableActionLogError):
        objection = None if request.is_test else wait("The book is needed to check for a recall.")
    return objection or _evaluate(select_preconditions_without_book(request), context)


def _evaluate(preconditions: list[Precondition], context: SendContext) -> GuardDecision:
    for precondition in preconditions:
        if decision := precondition(context):
            if decision.action is not GuardAction.SEND:
                return decision
            context.approval = decision
    return context.approval


def _skip_wait_if_sent(precondition: Precondition) -> Precondition:
    """Wrap a precondition, so that the task skips instead of waiting once the report has been sent."""

    def check(context: SendContext) -> GuardDecision | None:
        decision = precondition(context)
        if decision and decision.action is GuardAction.WAIT:
            return deduplication.check_not_sent(context, context.book) or decision
        return decision

    return check


def check_not_recalled(context: SendContext) -> GuardDecision | None:
    if context.admin_actions.blocking_action:
        return skip("It has been recalled for this run date. Only a reissue sends it.")
    return None


def check_data_not_replaced(context: SendContext) -> GuardDecision | None:
    """Skip if a sensor saw its data before the latest reissue, unless a user cleared or started the run."""
    reissued_at = context.admin_actions.reissued_at
    if not reissued_at or context.request.is_cleared_or_manual:
        return None
    for state in map(context.read_wait, context.request.row.setup.sources):
        if state and state.phase == "ready" and has_passed(state.checked_at, reissued_at):
            return skip("Its data has been replaced since this run checked it.")
    return None


def check_schedule_not_paused(context: SendContext) -> GuardDecision | None:
    if pauses.is_first_dag_paused(context.request.row.setup, context.run_states):
        return skip("The first DAG of its schedule is paused.")
    return None


def check_sensors(context: SendContext) -> GuardDecision:
    """Check the sensor of every source in the row.

    Airflow's own dependencies are not enough: they come from the row as the DAG processor read it, which may
    have fewer sources than the row that the worker reads.
    """
    request, setup = context.request, context.request.row.setup
    waits = {source: context.read_wait(source) for source in setup.sources}
    ready = {source: state.checked_at for source, state in waits.items() if state and state.phase == "ready"}
    missing = [source for source in setup.sources if source not in ready]
    for source in missing if request.follows_sensors else ():
        sensor = SensorTask.of(context.run_states, request.run_id, request.sensors[source])
        if sensor.state == "success":
            continue
        if sensor.ended and sensor.state != "removed":
            return replace(skip(f"The wait for {source} has ended without its data."), had_data=False)
        return replace(wait(f"It also needs {source}."), had_data=False)

    stale = [source for source, at in ready.items() if at and context.now - at > MAX_RESULT_AGE]
    arrivals = [at for at in ready.values() if at]
    misses = [state.checked_at for source in missing if (state := waits[source]) and state.checked_at]
    has_waited_since_miss = bool(arrivals and misses) and max(arrivals) > max(misses)
    return GuardDecision(
        GuardAction.SEND,
        had_data=not missing,
        sources_to_confirm=tuple(stale),
        may_have_arrived=tuple(missing) if has_waited_since_miss else (),
        sensors={source: request.sensors[source] for source in setup.sources},
    )


def read_sensors_without_blocking(context: SendContext) -> GuardDecision:
    """Note whether the data was there. A cleared or resumed task does not wait for its sensors.

    A built-in mail makes its files again when it resumes, so an old result must still be confirmed.
    """
    request, decision = context.request, check_sensors(context)
    reads_data_again = request.resumed and request.is_built_in_mail and not request.cleared
    stale = decision.sources_to_confirm if reads_data_again else ()
    return GuardDecision(GuardAction.SEND, had_data=decision.had_data, sources_to_confirm=stale)


def check_has_all_data(context: SendContext) -> GuardDecision | None:
    if not context.approval.had_data:
        return replace(skip("A correction is not sent without its data."), had_data=False)
    return None

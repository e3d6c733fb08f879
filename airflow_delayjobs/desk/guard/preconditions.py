"""Whether a report's task may send now."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard import deduplication, dependencies, row_edits
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, Worker
from airflow_delayjobs.desk.model import slots
from airflow_delayjobs.desk.model.admin_actions import Lineage
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import delivery_key, due_times_on
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.limits import MAX_RESULT_AGE
from airflow_delayjobs.desk.model.run_states import RunStates, SensorTask
from airflow_delayjobs.desk.model.slots import Slot
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status import pauses

_FIRST_IS_PAUSED = "The first DAG of its schedule is paused."
_MAY_BE_MOVING = "Another catalog has had this report. It waits to learn whether it has been sent there."


def request_permission(request: SendRequest, worker: Worker) -> GuardDecision:
    book = worker.book
    verdict = check_preconditions(request, worker)
    if verdict.action == "claim":
        book.put(request.claim, request.run.date, find_delivery_key(request, book, worker.now()))
        book.clear_cache("claim", "sent")
        verdict = check_preconditions(request, worker)
    return GuardDecision("wait", "Another run has claimed it.") if verdict.action == "claim" else verdict


def check_preconditions(request: SendRequest, worker: Worker) -> GuardDecision:
    book, facts, now = worker.book, worker.run_states, worker.now()
    if refusal := _refusal_by_admins(request, book, facts):
        return refusal
    if request.resumed:
        return _as_asked(request, facts, now)
    known = book.row(request.code)
    if request.is_reissue:
        return _may_reissue(request, known, worker)
    if request.cleared or request.is_manual:
        if (
            known
            and row_edits.may_be_truncated(request, known.with_debounced_edit(now))
            and not request.has_waited(now)
        ):
            return GuardDecision("wait", row_edits.JUST_EDITED)
        return dependencies.check_inputs(_as_asked(request, facts, now), request, worker)
    if pauses.is_first_dag_paused(request.row.setup, facts):
        return GuardDecision("stand_down", _FIRST_IS_PAUSED)
    if row_edits.may_be_moving(request, known, worker):
        return GuardDecision("wait", _MAY_BE_MOVING)

    if known and row_edits.is_outdated(request, known):
        known = known.with_debounced_edit(now)
        if refusal := row_edits.check_outdated_row(request, known, book, facts):
            return refusal
        request = row_edits.with_book_row(request, known, book)
        if refusal := _refusal_by_admins(request, book, facts):  # It may have gained a source.
            return refusal
    elif row_edits.is_catalog_synced(request, book) and row_edits.is_in_debounce(request, known, book, now):
        return GuardDecision("wait", row_edits.JUST_EDITED)

    slot = find_slot(request, book, now)
    if not slot:
        return GuardDecision("stand_down", "It is no longer due on this run date.")
    if known and row_edits.predates_schedule(request, known.with_debounced_edit(now), slot):
        return GuardDecision("stand_down", "Its row came to this schedule after this run's time.")

    key = delivery_key(request.code, slot.number)
    verdict = dependencies.check_inputs(check_sensors(request, facts, now), request, worker)
    if verdict.action == "wait":
        return deduplication.check_already_sent(request, key, book) or verdict
    if verdict.action == "send":
        return deduplication.check_concurrent_runs(request, key, known, worker) or verdict
    return verdict


def _refusal_by_admins(request: SendRequest, book: Book, facts: RunStates) -> GuardDecision | None:
    """A recall holds even what a person has cleared, or started by hand."""
    acts = (
        book.actions().for_day(request.run.date).for_report(Lineage(request.code, request.row.setup.sources))
    )
    if acts.blocking_action:
        return GuardDecision("stand_down", "It has been recalled for this run date. Only a reissue sends it.")
    is_asked = request.cleared or request.is_manual
    if not is_asked and _was_checked_before(acts.reissued_at, request, facts):
        return GuardDecision("stand_down", "Its data has been replaced since this run checked it.")
    return None


def _may_reissue(request: SendRequest, known: TrackedReport | None, worker: Worker) -> GuardDecision:
    book, now = worker.book, worker.now()
    if not known or (row_edits.is_outdated(request, known) and not known.with_debounced_edit(now).edit):
        return GuardDecision("stand_down", "Its row has been changed since this run began.")
    if row_edits.is_outdated(request, known) or row_edits.is_in_debounce(request, known, book, now):
        return GuardDecision("wait", row_edits.JUST_EDITED)
    verdict = check_sensors(request, worker.run_states, now)
    if verdict.action == "send" and not verdict.had_data:
        return GuardDecision("stand_down", "A correction does not go without its data.", had_data=False)
    if verdict.action != "send":
        return verdict
    record = book.day(request.run.date).deliveries.get(deduplication.reissue_delivery_key(request, book))
    return deduplication.check_reissue(request, known, worker) or replace(
        verdict, inputs=tuple(record.inputs if record else ())
    )


def _was_checked_before(moment: datetime | None, request: SendRequest, facts: RunStates) -> bool:
    """Whether some sensor of the run last saw its data before a moment."""
    if not moment:
        return False
    waits = (facts.wait(request.run_id, request.sensors[source]) for source in request.row.setup.sources)
    return any(wait and wait.phase == "ready" and has_passed(wait.checked_at, moment) for wait in waits)


def check_without_book(request: SendRequest, worker: Worker) -> GuardDecision:
    if request.is_reissue and not request.resumed:
        return GuardDecision("wait", "Only the book can say whether the correction has gone.")
    is_asked = request.cleared or request.is_manual or request.resumed
    if not is_asked and pauses.is_first_dag_paused(request.row.setup, worker.run_states):
        return GuardDecision("stand_down", _FIRST_IS_PAUSED)
    is_pack = request.row.setup.needs and not request.resumed
    if is_pack and (refusal := dependencies.check_inputs_without_book(request, worker)):
        return refusal
    return _as_asked(request, worker.run_states, worker.now())


def _as_asked(request: SendRequest, facts: RunStates, now: datetime) -> GuardDecision:
    verdict = check_sensors(request, facts, now)
    return GuardDecision("send", had_data=verdict.had_data) if request.cleared or request.resumed else verdict


def find_slot(request: SendRequest, book: Book, now: datetime) -> Slot | None:
    """The slot of the latest time that was due by the run's own. None for a run before the day's first."""
    day, dues = request.run.date, request.due_times
    due = max((due for due in dues if due <= request.run.due), default=None)
    known = book.row(request.code)
    if not known:
        found = slots.initial_slots(dues, request.run.due)
    else:
        # The worker may have read an edit that the desk has not, or be on a bundle from before one.
        known, its_dues = known.with_debounced_edit(now), dues
        if known.row.setup.schedule != request.row.setup.schedule:
            calendar = book.get(CatalogCalendar)
            its_dues = due_times_on(calendar.dues, known.row.setup, day) if calendar else []
        found = known.slots_on(day, its_dues)
        if sorted(slot.due for slot in found if slot.listed) != dues:
            found = slots.slots_after_edit(found, dues, request.run.due, owed_since=None)
    return next((slot for slot in found if slot.listed and slot.due == due), None)


def find_delivery_key(request: SendRequest, book: Book, now: datetime) -> str:
    if request.is_reissue:
        return deduplication.reissue_delivery_key(request, book)
    slot = find_slot(request, book, now)
    return delivery_key(request.code, slot.number if slot else 0)


def check_sensors(request: SendRequest, facts: RunStates, now: datetime) -> GuardDecision:
    """Airflow goes by the parser's reading of the row, which may have fewer sources than the worker's."""
    run, sources = request.run_id, request.row.setup.sources
    waits = {source: facts.wait(run, request.sensors[source]) for source in sources}
    ready = {one: wait.checked_at for one, wait in waits.items() if wait and wait.phase == "ready"}
    missing = [source for source in sources if source not in ready]
    for source in missing if request.follows_sensors else ():
        sensor = SensorTask.of(facts, run, request.sensors[source])
        if sensor.state == "success":
            continue
        if sensor.ended and sensor.state != "removed":
            return GuardDecision("stand_down", f"The wait for {source} has ended without its data.", False)
        return GuardDecision("wait", f"It also needs {source}.", False)

    may_have_waited = len(sources) > 1 or request.row.setup.needs
    old = [source for source, at in ready.items() if at and now - at > MAX_RESULT_AGE and may_have_waited]
    landings = [at for at in ready.values() if at]
    misses = [wait.checked_at for source in missing if (wait := waits[source]) and wait.checked_at]
    has_waited_since = bool(landings and misses) and max(landings) > max(misses)
    may_have_landed = missing if has_waited_since else []
    return GuardDecision(
        "send",
        had_data=not missing,
        sources_to_confirm=tuple(old),
        may_have_arrived=tuple(may_have_landed),
        sensors={source: request.sensors[source] for source in sources},
    )

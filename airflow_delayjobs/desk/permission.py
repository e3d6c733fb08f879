"""Whether a report's task may send now.

No store of Airflow's can set a key only if it is absent. So a run that knows of a rival writes a claim and
then looks whether the rival is running, and every run reads the claim once it is running itself. One of the
two is sure to see the other.
"""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk import moves, pack_permission, pauses, reissuing, slots
from airflow_delayjobs.desk.account import status_of_delivery
from airflow_delayjobs.desk.admin_acts import MadeFrom
from airflow_delayjobs.desk.book import Book, page_of
from airflow_delayjobs.desk.clock import has_passed
from airflow_delayjobs.desk.facts import MAKE_UP, SENDING, Facts, SensorTask
from airflow_delayjobs.desk.known_rows import KnownRow
from airflow_delayjobs.desk.limits import FRESH, MOVING, OLD_VERSION_LINGERS, SAME_PARSE, SETTLING
from airflow_delayjobs.desk.plan import Condition, delivery_key, dues_on
from airflow_delayjobs.desk.records import Calendar, Head, Parsed, RowPage
from airflow_delayjobs.desk.revisions import Claim
from airflow_delayjobs.desk.slots import Slot
from airflow_delayjobs.desk.worker import Request, Verdict, Worker

_JUST_EDITED = "Its row has just been edited, and an edit counts after two minutes."
_FIRST_IS_PAUSED = "The first DAG of its schedule is paused."
_MAY_BE_MOVING = "Another catalog has had this report. It waits to learn whether it has been sent there."


def ask_to_send(request: Request, worker: Worker) -> Verdict:
    book = worker.book
    verdict = may_send(request, worker)
    if verdict.action == "claim":
        book.put(request.claim, request.run.date, key_of(request, book, worker.now()))
        book.forget("claim", "sent")
        verdict = may_send(request, worker)
    return Verdict("wait", "Another run has claimed it.") if verdict.action == "claim" else verdict


def may_send(request: Request, worker: Worker) -> Verdict:
    book, facts, now = worker.book, worker.facts, worker.now()
    if refusal := _refusal_by_admins(request, book, facts):
        return refusal
    if request.resumed:
        return _as_asked(request, facts, now)
    known = book.row(request.code)
    if request.is_reissue:
        return _may_reissue(request, known, worker)
    if request.cleared or request.is_manual:
        if known and _may_be_cut_short(request, known.settled(now)) and not request.has_stood(now):
            return Verdict("wait", _JUST_EDITED)
        return pack_permission.with_inputs(_as_asked(request, facts, now), request, worker)
    if pauses.is_first_dag_paused(request.row.setup, facts):
        return Verdict("stand_down", _FIRST_IS_PAUSED)
    if _may_be_moving(request, known, worker):
        return Verdict("wait", _MAY_BE_MOVING)

    if known and _is_outdated(request, known):
        known = known.settled(now)
        if refusal := _refusal_of_outdated(request, known, book, facts):
            return refusal
        request = _as_the_book_has_it(request, known, book)
        if refusal := _refusal_by_admins(request, book, facts):  # It may have gained a source.
            return refusal
    elif _has_begun(request, book) and _is_fresh_edit(request, known, book, now):
        return Verdict("wait", _JUST_EDITED)

    slot = slot_of(request, book, now)
    if not slot:
        return Verdict("stand_down", "It is no longer due on this run date.")
    if known and _is_before_its_time(request, known.settled(now), slot):
        return Verdict("stand_down", "Its row came to this schedule after this run's time.")

    key = delivery_key(request.code, slot.number)
    verdict = pack_permission.with_inputs(by_sensors(request, facts, now), request, worker)
    if verdict.action == "wait":
        return _as_sent(request, key, book) or verdict
    if verdict.action == "send":
        return _against_rivals(request, key, known, worker) or verdict
    return verdict


def _refusal_by_admins(request: Request, book: Book, facts: Facts) -> Verdict | None:
    """A recall holds even what a person has cleared, or started by hand."""
    acts = book.acts().on(request.run.date).about(MadeFrom(request.code, request.row.setup.sources))
    if acts.hold:
        return Verdict("stand_down", "It has been recalled for this run date. Only a reissue sends it.")
    is_asked = request.cleared or request.is_manual
    if not is_asked and _was_checked_before(acts.reissued_at, request, facts):
        return Verdict("stand_down", "Its data has been replaced since this run checked it.")
    return None


def _may_reissue(request: Request, known: KnownRow | None, worker: Worker) -> Verdict:
    book, now = worker.book, worker.now()
    if not known or (_is_outdated(request, known) and not known.settled(now).edit):
        return Verdict("stand_down", "Its row has been changed since this run began.")
    if _is_outdated(request, known) or _is_fresh_edit(request, known, book, now):
        return Verdict("wait", _JUST_EDITED)
    verdict = by_sensors(request, worker.facts, now)
    if verdict.action == "send" and not verdict.had_data:
        return Verdict("stand_down", "A correction does not go without its data.", had_data=False)
    if verdict.action != "send":
        return verdict
    record = book.day(request.run.date).deliveries.get(reissuing.key_of(request, book))
    return reissuing.refusal(request, known, worker) or replace(
        verdict, inputs=tuple(record.inputs if record else ())
    )


def _was_checked_before(moment: datetime | None, request: Request, facts: Facts) -> bool:
    """Whether some sensor of the run last saw its data before a moment."""
    if not moment:
        return False
    waits = (facts.wait(request.run_id, request.sensors[source]) for source in request.row.setup.sources)
    return any(wait and wait.phase == "ready" and has_passed(wait.checked_at, moment) for wait in waits)


def without_the_book(request: Request, worker: Worker) -> Verdict:
    if request.is_reissue and not request.resumed:
        return Verdict("wait", "Only the book can say whether the correction has gone.")
    is_asked = request.cleared or request.is_manual or request.resumed
    if not is_asked and pauses.is_first_dag_paused(request.row.setup, worker.facts):
        return Verdict("stand_down", _FIRST_IS_PAUSED)
    is_pack = request.row.setup.needs and not request.resumed
    if is_pack and (refusal := pack_permission.refusal_without_book(request, worker)):
        return refusal
    return _as_asked(request, worker.facts, worker.now())


def _as_asked(request: Request, facts: Facts, now: datetime) -> Verdict:
    verdict = by_sensors(request, facts, now)
    return Verdict("send", had_data=verdict.had_data) if request.cleared or request.resumed else verdict


def slot_of(request: Request, book: Book, now: datetime) -> Slot | None:
    """The slot of the latest time that was due by the run's own. None for a run before the day's first."""
    day, dues = request.run.date, request.dues
    due = max((due for due in dues if due <= request.run.due), default=None)
    known = book.row(request.code)
    if not known:
        found = slots.in_order(dues, request.run.due)
    else:
        # The worker may have read an edit that the desk has not, or be on a bundle from before one.
        known, its_dues = known.settled(now), dues
        if known.row.setup.schedule != request.row.setup.schedule:
            calendar = book.get(Calendar)
            its_dues = dues_on(calendar.dues, known.row.setup, day) if calendar else []
        found = known.slots_on(day, its_dues)
        if sorted(slot.due for slot in found if slot.listed) != dues:
            found = slots.after_edit(found, dues, request.run.due, owed_since=None)
    return next((slot for slot in found if slot.listed and slot.due == due), None)


def key_of(request: Request, book: Book, now: datetime) -> str:
    if request.is_reissue:
        return reissuing.key_of(request, book)
    slot = slot_of(request, book, now)
    return delivery_key(request.code, slot.number if slot else 0)


def _has_begun(request: Request, book: Book) -> bool:
    """Whether the desk has written the catalog's rows. Until then, there is no such thing as an edit."""
    page = page_of(request.code)
    return book.get(RowPage, page) is not None or book.is_damaged(RowPage, page)


def _may_be_moving(request: Request, known: KnownRow | None, worker: Worker) -> bool:
    """The desk settles a move. A task waits for that, but not for ever, as the desk may be paused."""
    now = worker.now()
    if known:
        return known.awaits_move and not request.has_stood(now, MOVING + SETTLING)
    if _has_begun(request, worker.book) or request.has_stood(now, MOVING):
        return False
    return bool(moves.twins(request.code, request.row, worker.other_books(), now))


def _is_outdated(request: Request, known: KnownRow) -> bool:
    """Whether the book knows of an edit that this worker may not see."""
    read_at = request.run.due if request.pinned and request.run_cleared else request.run.started
    if request.pinned:
        read_at -= OLD_VERSION_LINGERS
    latest = known.edit.row if known.edit else known.row
    if request.pinned and latest.content != request.row.content:
        return known.edited_at is not None and known.edited_at > read_at
    edit = known.edit if known.is_being_edited else None
    condition = edit.condition if edit else known.condition
    seen_at = edit.seen_at if edit else known.changed_at
    differs = (latest.setup, condition) != (request.row.setup, Condition.GOOD)
    return differs and seen_at is not None and seen_at > read_at


def _refusal_of_outdated(request: Request, known: KnownRow, book: Book, facts: Facts) -> Verdict | None:
    """A run from before an edit may still send, if it can do just what the row now says."""
    if known.edit:
        return Verdict("wait", _JUST_EDITED)
    calendar, setup = book.get(Calendar), known.row.setup
    is_same_report = setup.dag_id == request.run.dag_id and known.row.content == request.row.content
    if not calendar or known.condition is not Condition.GOOD or not is_same_report:
        return Verdict("stand_down", "Its row has been changed since this run began.")
    tasks = facts.states(request.run_id)
    if any(calendar.sources[source].sensor not in tasks for source in setup.sources):
        return Verdict("stand_down", "Its row has a new source, which this run does not wait for.")
    return None


def _as_the_book_has_it(request: Request, known: KnownRow, book: Book) -> Request:
    calendar = book.get(Calendar)
    assert calendar, "without one, the run has stood down"
    return replace(
        request,
        row=known.row,
        dues=dues_on(calendar.dues, known.row.setup, request.run.date),
        sensors={key: source.sensor for key, source in calendar.sources.items()},
    )


def _may_be_cut_short(request: Request, known: KnownRow) -> bool:
    """A person asked for the report, but not for it to go by a list that was cut short."""
    lost_sources = set(known.row.setup.sources) - set(request.row.setup.sources)
    lost_inputs = set(known.row.setup.needs) - set(request.row.setup.needs)
    return bool(lost_sources or lost_inputs) or known.row.content != request.row.content


def _is_fresh_edit(request: Request, known: KnownRow | None, book: Book, now: datetime) -> bool:
    """A paused desk settles no edit, so a task also trusts a row that it has itself seen stand."""
    if request.has_stood(now):
        return False
    if request.pinned:  # It cannot see an edit, so it gives the desk a moment to take one in.
        parsed, head = book.get(Parsed), book.get(Head)
        if parsed and head and parsed.since != head.parsed and now < parsed.since + SETTLING:
            return True
    if not known:
        return True
    known = known.settled(now)
    mine = (request.row.setup, request.row.content, Condition.GOOD)
    return (known.row.setup, known.row.content, known.condition) != mine


def _is_before_its_time(request: Request, known: KnownRow, slot: Slot) -> bool:
    """A DAG id that comes back into use makes Airflow start the last run that it missed."""
    run, changed_at = request.run, known.changed_at
    if run.run_type != "scheduled" or not changed_at or run.started <= changed_at - SAME_PARSE:
        return False
    moved = any(setup.dag_id != run.dag_id for setup in known.former)
    moved_on_a_later_day = moved and known.row.date_of(changed_at) > run.date
    return moved_on_a_later_day or not slot.owed


def by_sensors(request: Request, facts: Facts, now: datetime) -> Verdict:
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
            return Verdict("stand_down", f"The wait for {source} has ended without its data.", False)
        return Verdict("wait", f"It also needs {source}.", False)

    may_have_waited = len(sources) > 1 or request.row.setup.needs
    old = [source for source, at in ready.items() if at and now - at > FRESH and may_have_waited]
    landings = [at for at in ready.values() if at]
    misses = [wait.checked_at for source in missing if (wait := waits[source]) and wait.checked_at]
    has_waited_since = bool(landings and misses) and max(landings) > max(misses)
    may_have_landed = missing if has_waited_since else []
    return Verdict(
        "send",
        had_data=not missing,
        ask_anew=tuple(old),
        may_have_landed=tuple(may_have_landed),
        sensors={source: request.sensors[source] for source in sources},
    )


def _against_rivals(request: Request, key: str, known: KnownRow | None, worker: Worker) -> Verdict | None:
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

    if verdict := _as_sent(request, key, book):
        return verdict
    if not contested:
        return None
    if known and known.came_from:
        for origin in moves.books_left(request.code, book, worker.other_books()):
            if verdict := _as_sent(request, key, origin):
                return verdict
    # The account also knows of a sending that left no revision, such as one from before the book.
    status = status_of_delivery(day, key, known, book, worker.facts, worker.now()) if known else None
    if status and status.state.went and not request.new_copy:
        return Verdict("stand_down", "It has been sent already.")
    return None if claim == request.claim else Verdict("claim")


def _as_sent(request: Request, key: str, book: Book) -> Verdict | None:
    if not book.was_sent(request.run.date, key):
        return None
    sent = book.first_sending(request.run.date, key)
    if not sent:
        return Verdict("stand_down", "It has been sent already, though the record of that cannot be read.")
    if request.new_copy and sent.run == request.run_id:
        return None
    return Verdict("stand_down", f"Run {sent.run_id} of {sent.dag_id} has sent it.")

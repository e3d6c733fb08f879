"""Whether a report's task may send now. It asks first, and records after.

No store of Airflow's can set a key only if it is absent. So a run that knows of a rival writes a claim and
then looks whether the rival is running, and every run reads the claim once it is running itself. One of the
two is sure to see the other.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.desk.book import Book, page_of
from airflow_delayjobs.desk.deliveries import SCHEDULERS_TURN, TAKE_UP
from airflow_delayjobs.desk.facts import MAKE_UP, SENDING, Facts, Look, RunId
from airflow_delayjobs.desk.plan import REMEMBERED, SETTLING, KnownRow, Terms, delivery_key, dues_on
from airflow_delayjobs.desk.records import AskedRuns, Bell, Calendar, Claim, Head, Parsed, RowPage, SentReport
from airflow_delayjobs.desk.status import SENT

FRESH = timedelta(minutes=15)
"""An older answer is asked anew before a report that waited for another source goes."""
_SAME_PARSE = timedelta(minutes=1)


@dataclass(frozen=True)
class Request:
    """A report's task that is about to run, and the catalog as its own worker reads it.

    :param dues: Its DAG's due times on the run date.
    :param sensors: Each source's task id.
    :param cleared: Someone cleared the task after it had run.
    :param run_cleared: Someone cleared a task of its run, which Airflow then counts as started anew.
    :param resumed: It is back from a trigger, in the middle of sending.
    :param new_copy: It is one copy of a mapped task, and has not sent its part. Nothing else may send twice
        in one run: Airflow runs a task anew that has left its DAG and come back.
    :param doubted_since: When an earlier start of this task first saw these terms, and waited.
    :param follows_sensors: False where the author gave the task a trigger rule of its own.
    :param pinned: The run keeps the bundle version that it started with.
    """

    code: str
    terms: Terms
    run: Run
    dues: list[datetime]
    sensors: Mapping[str, str]
    cleared: bool = False
    run_cleared: bool = False
    resumed: bool = False
    new_copy: bool = False
    doubted_since: datetime | None = None
    follows_sensors: bool = True
    pinned: bool = False

    @property
    def key(self) -> str:
        return delivery_key(self.code, bisect_right(self.dues, self.run.due))

    @property
    def run_id(self) -> RunId:
        return RunId(self.run.dag_id, self.run.run_id)

    @property
    def claim(self) -> Claim:
        return Claim(*self.run_id, self.terms.task_id)

    def has_stood(self, now: datetime) -> bool:
        """Whether the task has itself seen its terms stand for as long as an edit must."""
        return self.doubted_since is not None and now >= self.doubted_since + SETTLING


@dataclass(frozen=True)
class Verdict:
    """:param action: After "claim", write the claim and ask again.
    :param ask_anew: The sources whose answer is too old to go by.
    """

    action: Literal["send", "wait", "stand_down", "claim"]
    why: str = ""
    had_data: bool = True
    ask_anew: tuple[str, ...] = ()


def sign_in(run: Run, cleared: bool, book: Book, now: datetime) -> None:
    """Make a run known to the desk, which expects only scheduled ones at their time, and its own."""
    if run.backfill or (run.starts_in_the_past and not cleared):
        return
    if is_manual(run):
        runs = (book.get(AskedRuns, run.dag_id) or AskedRuns()).runs
        if run.run_id in runs and not cleared:
            return
        recent = {run_id: due for run_id, due in runs.items() if now - due < REMEMBERED}
        book.put(AskedRuns(recent | {run.run_id: run.due}), run.dag_id)
    elif not cleared and (run.started < run.due + SCHEDULERS_TURN or now > run.started + SCHEDULERS_TURN):
        return
    book.put(Bell(now))


def is_manual(run: Run) -> bool:
    return run.run_type != "scheduled" and not run.run_id.startswith(MAKE_UP)


def ask_to_send(request: Request, book: Book, facts: Facts, now: datetime) -> Verdict:
    verdict = may_send(request, book, facts, now)
    if verdict.action == "claim":
        book.put(request.claim, request.run.date, request.key)
        book.forget("claim", "sent")
        verdict = may_send(request, book, facts, now)
    return Verdict("wait", "Another run has claimed it.") if verdict.action == "claim" else verdict


def may_send(request: Request, book: Book, facts: Facts, now: datetime) -> Verdict:
    if request.resumed:
        return without_the_book(request, facts, now)
    page = book.get(RowPage, page_of(request.code))
    known = page.rows.get(request.code) if page else None
    if request.cleared or is_manual(request.run):
        if known and _has_just_lost_a_source(request, known, now):
            return Verdict("wait", "Its row has just lost a source, and an edit counts after two minutes.")
        return without_the_book(request, facts, now)
    if known and _is_outdated(request, known):
        if (known := known.settled(now)).in_doubt:
            return Verdict("wait", "Its row has just been edited, and an edit counts after two minutes.")
        calendar = book.get(Calendar)
        if not calendar or known.standing != "good" or known.row.terms.dag_id != request.terms.dag_id:
            return Verdict("stand_down", "Its row has been changed since this run began.")
        request = replace(
            request,
            terms=known.row.terms,
            dues=dues_on(calendar.dues, known.row.terms, request.run.date),
            sensors={key: source.sensor for key, source in calendar.sources.items()},
        )
        if any(request.sensors[one] not in facts.states(request.run_id) for one in request.terms.sources):
            return Verdict("stand_down", "Its row has a new source, which this run does not wait for.")
    elif page and _is_fresh_edit(request, known, book, now):
        return Verdict("wait", "The catalog has just been edited, and an edit counts after two minutes.")
    if why := _not_owed(request, known and known.settled(now)):
        return Verdict("stand_down", why)
    verdict = by_sensors(request, facts, now)
    if verdict.action == "wait":
        return _as_sent(request, book) or verdict
    return (verdict.action == "send" and _against_rivals(request, known, book, facts)) or verdict


def without_the_book(request: Request, facts: Facts, now: datetime) -> Verdict:
    verdict = by_sensors(request, facts, now)
    return Verdict("send", had_data=verdict.had_data) if request.cleared or request.resumed else verdict


def _is_outdated(request: Request, known: KnownRow) -> bool:
    """Whether the book knows of an edit that this worker may not see."""
    edit = known.edit if known.in_doubt else None
    latest = (edit.row.terms, edit.standing) if edit else (known.row.terms, known.standing)
    seen_at = edit.seen_at if edit else known.changed_at
    read_at = request.run.due if request.pinned and request.run_cleared else request.run.started
    return latest != (request.terms, "good") and seen_at is not None and seen_at > read_at


def _has_just_lost_a_source(request: Request, known: KnownRow, now: datetime) -> bool:
    """A person asked for the report, but not for it to go by a list that was cut short."""
    lost = set(known.settled(now).row.terms.sources) - set(request.terms.sources)
    return bool(lost) and not request.has_stood(now)


def _is_fresh_edit(request: Request, known: KnownRow | None, book: Book, now: datetime) -> bool:
    """A paused desk settles no edit, so a task also trusts terms that it has itself seen stand."""
    if request.has_stood(now):
        return False
    if request.pinned:  # it cannot see an edit, so it gives the desk a moment to take one in
        parsed, head = book.get(Parsed), book.get(Head)
        if parsed and head and parsed.since != head.parsed and now < parsed.since + SETTLING:
            return True
    settled = known and known.settled(now)
    return not settled or (settled.row.terms, settled.standing) != (request.terms, "good")


def _not_owed(request: Request, known: KnownRow | None) -> str | None:
    run = request.run
    if not any(due <= run.due for due in request.dues):
        return "It is no longer due on this run date."
    # A DAG id that comes back into use makes Airflow start the last run that it missed.
    if run.run_type == "scheduled" and known and known.changed_at:
        moved = any(terms.dag_id != run.dag_id for terms in known.former)
        moved_later = moved and known.changed_at.astimezone(run.zone).date() > run.date
        if run.started > known.changed_at - _SAME_PARSE and (moved_later or known.since > run.due + TAKE_UP):
            return "Its row came to this schedule after this run's time."
    return None


def by_sensors(request: Request, facts: Facts, now: datetime) -> Verdict:
    """Airflow goes by the parser's reading of the row, which may have fewer sources than the worker's."""
    run, sources = request.run_id, request.terms.sources
    waits = {source: facts.wait(run, request.sensors[source]) for source in sources}
    ready = {one: wait.checked_at for one, wait in waits.items() if wait and wait.phase == "ready"}
    had_data = len(ready) == len(sources)
    for source in sources if request.follows_sensors else ():
        if source not in ready and (look := Look.at(facts, run, request.sensors[source])).state != "success":
            if look.ended and look.state != "removed":
                return Verdict("stand_down", f"The wait for {source} has ended without its data.", False)
            return Verdict("wait", f"It also needs {source}.", False)
    old = (one for one, at in ready.items() if at and now - at > FRESH and len(sources) > 1)
    return Verdict("send", had_data=had_data, ask_anew=tuple(old))


def _against_rivals(request: Request, known: KnownRow | None, book: Book, facts: Facts) -> Verdict | None:
    """The order matters: a claim is deleted, and a task ends, only after its sending is recorded."""
    day, me = request.run.date, request.run_id
    claim = book.get(Claim, day, request.key)
    if claim and claim != request.claim:
        states = facts.states_of_task(claim.dag_id, claim.task_id).get(claim.run_id, [])
        if {"success", *SENDING}.intersection(states):
            return Verdict("stand_down", f"Run {claim.run_id} of {claim.dag_id} is sending it.")
    terms = {(one.dag_id, one.task_id) for one in [request.terms, *(known.all_terms if known else ())]}
    contested = len(terms) > 1 or me.run_id.startswith(MAKE_UP)
    if contested and claim == request.claim:
        for dag_id, task_id in sorted(terms):
            for run_id, states in facts.states_of_task(dag_id, task_id).items():
                if (dag_id, run_id) != me and SENDING.intersection(states):
                    return Verdict("wait", f"Run {run_id} of {dag_id} may be sending it.")
    if verdict := _as_sent(request, book):
        return verdict
    recorded = book.day(day).deliveries.get(request.key) if contested and not request.new_copy else None
    if recorded and recorded.outcome in SENT:  # as by a run from before the book
        return Verdict("stand_down", "It has been sent already.")
    return Verdict("claim") if contested and claim != request.claim else None


def _as_sent(request: Request, book: Book) -> Verdict | None:
    sent = book.get(SentReport, request.run.date, request.key)
    if not sent or (request.new_copy and (sent.dag_id, sent.run_id) == request.run_id):
        return None
    return Verdict("stand_down", f"Run {sent.run_id} of {sent.dag_id} has sent it.")


def record_sending(request: Request, had_data: bool, book: Book, now: datetime) -> None:
    """Nothing is read anew: where two runs send at once, a person asked, and either record is true."""
    if now - request.run.due > REMEMBERED:  # a backfill, or a rerun, of a day that is closed
        return
    path = (request.run.date, request.key)
    if not (sent := book.get(SentReport, *path)):
        book.put(SentReport(*request.run_id, request.run.due, now, had_data), *path)
    elif had_data and not sent.had_data:
        book.put(replace(sent, completed=True), *path)
    withdraw_claim(request, book)


def withdraw_claim(request: Request, book: Book) -> None:
    if book.get(Claim, request.run.date, request.key) == request.claim:
        book.delete(Claim, request.run.date, request.key)

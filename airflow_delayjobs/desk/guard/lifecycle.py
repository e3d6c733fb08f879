"""What a report's task does around its own work: it asks first, and records after."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TypeVar

from airflow_delayjobs.common.run import AIRFLOW_RETRIES, Run
from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.desk.book.book import Book, BookUnreachableError
from airflow_delayjobs.desk.guard import deduplication, preconditions
from airflow_delayjobs.desk.guard.dependencies import inherited_results
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, Worker, is_manual
from airflow_delayjobs.desk.guard.source_results import SourceResults
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, ManualRuns
from airflow_delayjobs.desk.model.catalog_spec import ReportSetup, code_from_key
from airflow_delayjobs.desk.model.limits import BOOK_RETRY_SECONDS, EDIT_RETENTION, SCHEDULER_GRACE
from airflow_delayjobs.desk.model.revisions import (
    Claim,
    MappedReceipts,
    Receipt,
    Revision,
    SendReason,
    SourceResult,
    assumed_receipts,
)
from airflow_delayjobs.messaging.transport.addresses import Person, recipient_key

_WAITING_KEY = "delayjobs_waiting"
_INPUTS_KEY = "delayjobs_inputs"
_COPY_KEY = "delayjobs_copy_sent"
_MAX_TRIES_KEY = "delayjobs_max_tries"
T = TypeVar("T")
log = logging.getLogger("airflow.task")


@dataclass(frozen=True)
class WaitingState(Record):
    """Since when a report's task has seen this form of its row, and waited."""

    setup: ReportSetup
    since: IsoDatetime
    content: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)


def register_unexpected_run(run: Run, cleared: bool, book: Book, now: datetime) -> None:
    """Make a run known to the desk, which expects only scheduled ones at their time, and its own."""
    if run.is_backfill or (run.starts_in_the_past and not cleared):
        return
    if is_manual(run):
        runs = (book.get(ManualRuns, run.dag_id) or ManualRuns()).runs
        if run.run_id in runs and not cleared:
            return
        recent = {run_id: due for run_id, due in runs.items() if now - due < EDIT_RETENTION}
        book.put(ManualRuns(recent | {run.run_id: run.due}), run.dag_id)
    elif not cleared:
        started_late = run.started >= run.due + SCHEDULER_GRACE
        has_just_started = now <= run.started + SCHEDULER_GRACE
        if not (started_late and has_just_started):  # The first tasks of a late run speak for the rest.
            return
    book.put(ChangeMark(now))


class ReportGuard:
    def __init__(self, request: SendRequest, worker: Worker) -> None:
        self.request, self._worker = request, worker
        self._had_data = False
        self._answers: dict[str, SourceResult] = {}
        self._readers: list[Person] = []
        self._inputs: list[str] = []
        self._key: str | None = None
        self._after_reissue: datetime | None = None
        self.sent_before: set[str] = set()
        """Who has had an earlier revision, where this is another."""

    def before(self) -> GuardDecision:
        """Whether to send, to wait or to stand down."""
        worker = self._worker
        try:
            verdict = self._with_retries(self._ask_the_book)
        except BookUnreachableError as error:
            log.warning("Going by the sensors alone, as a lost report is worse than a doubled one: %s", error)
            verdict = preconditions.check_without_book(self.request, worker)
        request = replace(self.request, sensors={**self.request.sensors, **verdict.sensors})
        answers = SourceResults(request, worker, self._after_reissue)
        for source in verdict.sources_to_confirm:
            if refusal := answers.confirm(source):
                verdict = refusal
                break
        if verdict.action == "stand_down":
            self._stand_down()
        elif verdict.action == "send":
            self._had_data = verdict.had_data or answers.have_arrived(verdict.may_have_arrived)
            self._answers = answers.from_sensors() | answers.anew
            self._take_over_from_inputs(verdict)
            self._readers = worker.readers()
        return verdict

    def _stand_down(self) -> None:
        """A recall can stop a mail between two tries, and those who have it by then must hear of it."""
        self._if_possible("withdraw this run's claim", self._withdraw_claim)
        if self.request.resumed or self.request.attempt.number > 1:
            self._after_reissue = None
            self._if_possible("record who has the mail", self._record_interrupted)

    def _record_interrupted(self) -> None:
        book, day = self._worker.book, self.request.run.date
        if self._key and book.actions().for_day(day):
            self._record_part()

    def _take_over_from_inputs(self, verdict: GuardDecision) -> None:
        """A pack is as whole as its inputs. What a task that resumes knew of them, it has kept."""
        worker, request = self._worker, self.request
        if not request.row.setup.needs:
            return
        if not request.resumed:
            worker.save_state(_INPUTS_KEY, [list(verdict.inputs), verdict.lacks_input])
        self._inputs, lacks_input = worker.load_state(_INPUTS_KEY) or ([], False)
        inherited = self._with_retries(lambda: inherited_results(worker.book, request.run.date, self._inputs))
        self._answers = (
            inherited | self._answers | {key: one for key, one in inherited.items() if not one.ready}
        )
        self._had_data &= not lacks_input

    def after(self) -> None:
        """The report has gone, so nothing here may fail its task."""
        self._if_possible("record the sending", lambda: self._with_retries(lambda: self._record(whole=True)))

    def failed(self) -> None:
        """Those whom a mail reached before its task failed for good have the report all the same."""
        self._if_possible("record who has the mail", self._record_part)

    def _record_part(self) -> None:
        if self._worker.sent_receipts():
            self._record(whole=False)

    def _with_retries(self, step: Callable[[], T]) -> T:
        for pause in BOOK_RETRY_SECONDS:
            try:
                return step()
            except Exception as error:
                log.warning("Trying the book again in %d seconds: %r", pause, error)
                self._worker.sleep(pause)
                self._worker.book.clear_cache()
        return step()

    def _if_possible(self, what: str, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            log.warning("Could not %s, and going on without: %r", what, error)

    def _ask_the_book(self) -> GuardDecision:
        worker, row = self._worker, self.request.row
        is_copy = self.request.attempt.map_index is not None
        new_copy = is_copy and not worker.load_state(_COPY_KEY)
        self.request = replace(self.request, cleared=self._was_cleared(), is_new_map_index=new_copy)
        verdict = preconditions.request_permission(self.request, worker)
        if verdict.action == "wait":
            stored = worker.load_state(_WAITING_KEY)
            waiting = WaitingState.from_stored(stored) if stored else None
            if waiting and (waiting.setup, waiting.content) == (row.setup, row.content):
                self.request = replace(self.request, waiting_since=waiting.since)
                verdict = preconditions.request_permission(self.request, worker)
            else:
                worker.save_state(
                    _WAITING_KEY, WaitingState(row.setup, worker.now(), row.content).to_stored()
                )
        self._key = preconditions.find_delivery_key(self.request, worker.book, worker.now())
        self._after_reissue = worker.book.actions().for_day(self.request.run.date).reissued_at
        if self.request.cleared or self.request.is_manual or self.request.is_reissue:
            self.sent_before = self._recipients_so_far()
        return verdict

    def _recipients_so_far(self) -> set[str]:
        book, day, key = self._worker.book, self.request.run.date, self._key_to_record()
        if not key:
            return set()
        revisions = list(book.revisions(day, key))
        if revisions and self._belongs_to(revisions[-1]):  # Another copy of this task has just written it.
            revisions.pop()
        numbers = range(1, len(revisions) + 1)
        return {recipient_key(one.to) for number in numbers for one in book.receipts(day, key, number)}

    def _was_cleared(self) -> bool:
        """A clear raises ``max_tries``, and a retry does not. A cluster policy may have set another."""
        attempt = self.request.attempt
        if attempt.max_tries == AIRFLOW_RETRIES:
            return False
        if attempt.number == 1:
            if attempt.max_tries:
                self._worker.save_state(_MAX_TRIES_KEY, attempt.max_tries)
            return False
        return attempt.run_clears > 0 and attempt.max_tries != (self._worker.load_state(_MAX_TRIES_KEY) or 0)

    def _record(self, whole: bool) -> None:
        worker, request = self._worker, self.request
        book, day, attempt = worker.book, request.run.date, request.attempt
        key = self._key_to_record()
        if not key:
            return
        book.clear_cache("sent")  # A manual run may have sent it meanwhile.
        earlier, mails = list(book.revisions(day, key)), worker.sent_receipts()
        number = len(earlier)
        if not self._belongs_to(earlier[-1] if earlier else None):
            number += 1
            own = mails if attempt.map_index is None else []
            book.put_revision(self._revision(bool(earlier), whole, own), day, key, number)
            log.info("Recorded as revision %d of %s for %s.", number, key, day)
        if attempt.map_index is not None and mails:
            book.put(MappedReceipts(mails), day, key, number, attempt.map_index)
        if attempt.map_index is not None and whole:
            worker.save_state(_COPY_KEY, True)
        self._withdraw_claim()

    def _key_to_record(self) -> str | None:
        """None for an old delivery that its day's record does not list, since age would never erase it."""
        worker, request = self._worker, self.request
        key = self._key or preconditions.find_delivery_key(request, worker.book, worker.now())
        if request.is_reissue or (
            not request.run.is_backfill and worker.now() - request.run.due <= EDIT_RETENTION
        ):
            return key
        deliveries = worker.book.day(request.run.date).deliveries
        dues = {
            one: delivery.due for one, delivery in deliveries.items() if code_from_key(one) == request.code
        }
        by_time = [one for one, due in dues.items() if due == request.run.due.replace(microsecond=0)]
        return by_time[0] if by_time else key if key in dues else None

    def _belongs_to(self, latest: Revision | None) -> bool:
        """Whether this sending is in the latest revision already: as one of its copies, or by an earlier try
        to record it whose answer was lost."""
        request = self.request
        if not latest or latest.run != request.run_id:
            return False
        is_first_of_copy = request.is_new_map_index and not request.cleared
        return latest.whole and (is_first_of_copy or latest.clears == request.attempt.run_clears)

    def _revision(self, went_before: bool, whole: bool, mails: list[Receipt]) -> Revision:
        request, now = self.request, self._worker.now()
        reissue = deduplication.find_reissue_run(request, self._worker.book) if request.is_reissue else None
        return Revision(
            *request.run_id,
            due=request.run.due,
            sent_at=now,
            had_data=self._had_data,
            why=self._why(went_before),
            answers=self._answers,
            receipts=[*mails, *assumed_receipts(self._readers, request.row.by_mail, now)],
            whole=whole,
            clears=request.attempt.run_clears,
            copies=request.attempt.map_count,
            inputs=self._inputs,
            after_reissue=self._after_reissue,
            note=reissue.note if reissue else "",
        )

    def _why(self, went_before: bool) -> SendReason:
        if self.request.is_reissue:
            return "reissued"
        if not went_before:
            return "first"
        return "cleared" if self.request.cleared else "asked"

    def _withdraw_claim(self) -> None:
        book, day = self._worker.book, self.request.run.date
        if self._key and book.get(Claim, day, self._key) == self.request.claim:
            book.delete(Claim, day, self._key)

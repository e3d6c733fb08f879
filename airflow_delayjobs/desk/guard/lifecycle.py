"""The guard around a report's task: check the preconditions before it runs, and record what it sends."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

from airflow_delayjobs.common.run import AIRFLOW_RETRIES, Run
from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.desk.book.book import Book, BookUnreachableError
from airflow_delayjobs.desk.guard import preconditions
from airflow_delayjobs.desk.guard.context import SendContext
from airflow_delayjobs.desk.guard.dependencies import inherit_results
from airflow_delayjobs.desk.guard.request import (
    GuardAction,
    GuardDecision,
    SendRequest,
    Worker,
    is_manual,
    wait,
)
from airflow_delayjobs.desk.guard.sending import Sending, find_revision_to_continue
from airflow_delayjobs.desk.guard.source_results import SourceResults
from airflow_delayjobs.desk.guard.wrong_data import WrongData
from airflow_delayjobs.desk.model.admin_actions import ActionLog, Lineage
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, ManualRuns
from airflow_delayjobs.desk.model.catalog_spec import ReportSetup, code_from_key
from airflow_delayjobs.desk.model.limits import LATE_SEND_WINDOW, SCHEDULER_GRACE
from airflow_delayjobs.desk.model.revisions import (
    Claim,
    Revision,
    SendReason,
    SourceResult,
    assumed_receipts,
    find_reached,
)
from airflow_delayjobs.desk.sync.copy_records import copy_revisions
from airflow_delayjobs.desk.sync.incoming_transfers import find_former_books
from airflow_delayjobs.messaging.transport.addresses import Person

LATE_RUN_REGISTRATION_WINDOW = timedelta(minutes=1)
"""Only the tasks that start this soon after a late run's start register the run with the desk."""
BOOK_RETRY_SECONDS = (1, 3, 10, 20)
"""The delays between a task's attempts to reach the book. Each attempt includes the Task SDK's retries."""

_WAITING_KEY = "delayjobs_waiting"
_INPUTS_KEY = "delayjobs_inputs"
_MAP_INDEX_SENT_KEY = "delayjobs_copy_sent"
_MAX_TRIES_KEY = "delayjobs_max_tries"
T = TypeVar("T")
log = logging.getLogger("airflow.task")


@dataclass(frozen=True)
class WaitingState(Record):
    """The version of its row that a waiting task has seen, and since when."""

    setup: ReportSetup
    since: IsoDatetime
    content: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)


def register_unexpected_run(run: Run, cleared: bool, book: Book, now: datetime) -> None:
    """Notify the desk of a manual, cleared or late run, which it would not otherwise look for."""
    if run.is_backfill or (run.starts_in_the_past and not cleared):
        return
    if is_manual(run):
        runs = (book.get(ManualRuns, run.dag_id) or ManualRuns()).runs
        if run.run_id in runs and not cleared:
            return
        recent = {run_id: due for run_id, due in runs.items() if now - due < LATE_SEND_WINDOW}
        book.put(ManualRuns(recent | {run.run_id: run.due}), run.dag_id)
    elif not cleared:
        started_late = run.started >= run.due + SCHEDULER_GRACE
        has_just_started = now <= run.started + LATE_RUN_REGISTRATION_WINDOW
        if not (started_late and has_just_started):  # Only the first tasks of a late run register it.
            return
    book.put(ChangeMark(now))


class ReportGuard:
    """One try of a report's task. Call ``before``, and after a decision to send, ``after`` or ``failed``."""

    def __init__(self, request: SendRequest, worker: Worker) -> None:
        self.request, self._worker = request, worker
        self._had_data = False
        self._results: dict[str, SourceResult] = {}
        self._readers: list[Person] = []
        self._inputs: list[str] = []
        self._key: str | None = None
        self._after_reissue: datetime | None = None
        self.sent_before: set[str] = set()
        """The recipients of the delivery's earlier revisions, if this run sends it again."""

    def before(self) -> GuardDecision:
        """Decide whether the task sends, waits or skips."""
        worker = self._worker
        try:
            decision = self._with_retries(self._check_with_book)
        except BookUnreachableError as error:
            log.warning("Checking only for a recall and the sensors, as the book fails: %s", error)
            decision = preconditions.check_without_book(self.request, worker)
        request = replace(self.request, sensors={**self.request.sensors, **decision.sensors})
        results = SourceResults(request, worker, self._after_reissue)
        for source in decision.sources_to_confirm:
            if objection := results.confirm(source):
                decision = objection
                break
        if decision.action is GuardAction.SKIP:
            self._run_ignoring_errors("withdraw this run's claim", self._withdraw_claim)
        elif decision.action is GuardAction.SEND:
            self._had_data = decision.had_data or results.have_arrived(decision.may_have_arrived)
            self._results = results.read_sensors() | results.rechecked
            self._inherit_from_inputs(decision)
            self._readers = worker.readers()
        return decision

    def _inherit_from_inputs(self, decision: GuardDecision) -> None:
        """Mark a pack as incomplete if an input is. Save the inputs, for when the task resumes."""
        worker, request = self._worker, self.request
        if not request.row.setup.needs:
            return
        if not request.resumed:
            worker.save_state(_INPUTS_KEY, [list(decision.inputs), decision.lacks_input])
        self._inputs, lacks_input = worker.load_state(_INPUTS_KEY) or ([], False)
        inherited = self._with_retries(lambda: inherit_results(worker.book, request.run.date, self._inputs))
        missed = {source: result for source, result in inherited.items() if not result.ready}
        self._results = inherited | self._results | missed
        self._had_data &= not lacks_input

    def start_sending(self) -> Sending:
        """Return the record through which our own operators learn who has the report, and add receipts."""
        self._run_ignoring_errors("copy the former catalog's receipts", self._copy_transferred_revisions)
        self._run_ignoring_errors("read the earlier receipts", self._sending.load)
        self._run_ignoring_errors("read the recalls", lambda: self._sending.wrong_data.load(self._key))
        return self._sending

    def _copy_transferred_revisions(self) -> None:
        """Copy what the report's former catalog has sent since the desk last did, in order to continue it."""
        request, book = self.request, self._worker.book
        tracked = book.get_tracked_report(request.code)
        if self._key and tracked and tracked.came_from:
            for former in find_former_books(request.code, book, self._worker.other_books()):
                copy_revisions(former, book, request.run.date, self._key)

    def after(self) -> None:
        """Record that the report has been sent. No error here may fail its task."""
        self._end(has_succeeded=True)

    def failed(self) -> None:
        """Record who was missed, once the task has no retry left."""
        self._end(has_succeeded=False)

    @cached_property
    def _sending(self) -> Sending:
        request, worker = self.request, self._worker
        lineage = Lineage(request.code, [*request.row.setup.sources, *self._results], self._inputs)
        wrong_data = WrongData(request, worker, lineage)
        return Sending(
            request, worker, self._find_key_to_record, self._build_revision, self._had_data, wrong_data
        )

    def _end(self, has_succeeded: bool) -> None:
        def record() -> None:
            self._sending.end(has_succeeded)
            if self.request.attempt.map_index is not None and has_succeeded:
                self._worker.save_state(_MAP_INDEX_SENT_KEY, True)
            self._withdraw_claim()

        self._run_ignoring_errors("record the revision", lambda: self._with_retries(record))

    def _with_retries(self, step: Callable[[], T]) -> T:
        for seconds in BOOK_RETRY_SECONDS:
            try:
                return step()
            except Exception as error:
                log.warning("Trying the book again in %d seconds: %r", seconds, error)
                self._worker.sleep(seconds)
                self._worker.book.clear_cache()
        return step()

    def _run_ignoring_errors(self, description: str, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            log.warning("Could not %s; continuing: %r", description, error)

    def _check_with_book(self) -> GuardDecision:
        worker, row = self._worker, self.request.row
        if worker.book.is_damaged(ActionLog):
            return wait("The book's record of recalls cannot be read, so this report may have been recalled.")
        is_mapped = self.request.attempt.map_index is not None
        is_new_map_index = is_mapped and not worker.load_state(_MAP_INDEX_SENT_KEY)
        self.request = replace(self.request, cleared=self._was_cleared(), is_new_map_index=is_new_map_index)
        decision = preconditions.request_permission(self.request, worker)
        if decision.action is GuardAction.WAIT:
            stored = worker.load_state(_WAITING_KEY)
            waiting = WaitingState.from_stored(stored) if stored else None
            if waiting and (waiting.setup, waiting.content) == (row.setup, row.content):
                self.request = replace(self.request, waiting_since=waiting.since)
                decision = preconditions.request_permission(self.request, worker)
            else:
                worker.save_state(
                    _WAITING_KEY, WaitingState(row.setup, worker.now(), row.content).to_stored()
                )
        self._key = SendContext(self.request, worker).key
        self._after_reissue = worker.book.actions().for_day(self.request.run.date).reissued_at
        if decision.action is GuardAction.SEND:
            self.sent_before = self._find_earlier_recipients()
        return decision

    def _find_earlier_recipients(self) -> set[str]:
        book, day, key = self._worker.book, self.request.run.date, self._find_key_to_record()
        if not key:
            return set()
        continued = find_revision_to_continue(self.request, self._worker, key)
        numbers = set(range(1, len(list(book.revisions(day, key))) + 1)) - {continued}
        return find_reached(receipt for number in numbers for receipt in book.receipts(day, key, number))

    def _was_cleared(self) -> bool:
        """Detect a clear, which raises ``max_tries`` while a retry does not.

        A cluster policy may have changed the initial value, so the first try saves it.
        """
        attempt = self.request.attempt
        if attempt.max_tries == AIRFLOW_RETRIES:
            return False
        if attempt.number == 1:
            if attempt.max_tries:
                self._worker.save_state(_MAX_TRIES_KEY, attempt.max_tries)
            return False
        return attempt.run_clears > 0 and attempt.max_tries != (self._worker.load_state(_MAX_TRIES_KEY) or 0)

    def _find_key_to_record(self) -> str | None:
        """Return None for an old delivery that its day's record lacks, as retention would never erase it."""
        worker, request = self._worker, self.request
        key = self._key or SendContext(request, worker).key
        if request.is_reissue or (
            not request.run.is_backfill and worker.now() - request.run.due <= LATE_SEND_WINDOW
        ):
            return key
        deliveries = worker.book.day(request.run.date).deliveries
        records = {
            other: record for other, record in deliveries.items() if code_from_key(other) == request.code
        }
        due = request.run.due.replace(microsecond=0)
        same_time = (other for other, record in records.items() if record.due == due)
        return next(same_time, key if key in records else None)

    def _build_revision(self, key: str) -> Revision:
        request, now = self.request, self._worker.now()
        reissue = SendContext(request, self._worker).reissue_run
        return Revision(
            *request.run_id,
            due=request.run.due,
            sent_at=now,
            had_data=self._had_data,
            why=self._get_send_reason(key),
            answers=self._results,
            receipts=assumed_receipts(self._readers, request.row.by_mail, now),
            whole=False,
            max_tries=request.attempt.max_tries,
            clears=request.attempt.run_clears,
            copies=request.attempt.map_count,
            inputs=self._inputs,
            after_reissue=self._after_reissue,
            note=reissue.note if reissue else self._sending.wrong_data.note,
        )

    def _get_send_reason(self, key: str) -> SendReason:
        book, day = self._worker.book, self.request.run.date
        if self.request.is_reissue:
            return "reissued"
        if not (book.was_sent(day, key) or find_reached(book.all_receipts(day, key))):
            return "first"
        return "cleared" if self.request.cleared else "asked"

    def _withdraw_claim(self) -> None:
        book, day = self._worker.book, self.request.run.date
        if self._key and book.get(Claim, day, self._key) == self.request.claim:
            book.delete(Claim, day, self._key)

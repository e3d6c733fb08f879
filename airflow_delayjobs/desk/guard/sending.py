"""Write a report's revision to the book while it is being sent, one receipt at a time."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace

from airflow_delayjobs.desk.guard.request import SendRequest, Worker
from airflow_delayjobs.desk.guard.wrong_data import WrongData
from airflow_delayjobs.desk.model.admin_actions import Lineage
from airflow_delayjobs.desk.model.revisions import (
    INTERRUPTED,
    RECEIPTS_PER_PAGE,
    Claim,
    Evidence,
    Receipt,
    Revision,
    find_reached,
)
from airflow_delayjobs.desk.model.run_states import SENDING_STATES
from airflow_delayjobs.messaging.transport.addresses import is_mail

log = logging.getLogger("airflow.task")


def find_revision_to_continue(request: SendRequest, worker: Worker, key: str) -> int:
    """Return the number of the revision that this task continues, or 0 if it starts a new one.

    A task continues what its earlier tries began. Unless a user asked for the report again, it also
    continues another run's revision that has readers left.
    """
    book, day, attempt = worker.book, request.run.date, request.attempt
    revisions = list(book.revisions(day, key))
    for number, revision in reversed(list(enumerate(revisions, 1))):
        if not revision:
            continue
        is_latest, is_own_run = number == len(revisions), revision.run == request.run_id
        if attempt.map_index is not None and is_own_run and is_latest:
            is_first_of_map_index = request.is_new_map_index and not request.cleared
            return number if is_first_of_map_index or revision.clears == attempt.run_clears else 0
        lineage = Lineage(request.code, revision.answers or request.row.setup.sources, revision.inputs)
        if revision.is_wrong(book.actions().for_day(day).for_report(lineage)):
            return 0
        if is_own_run and revision.max_tries == attempt.max_tries and (attempt.number > 1 or request.resumed):
            return number
        is_same_kind = (revision.why == "reissued") == request.is_reissue
        if is_latest and is_same_kind and not request.is_cleared_or_manual:
            has_readers_left = revision.is_open or book.missed(day, key, number)
            if has_readers_left and (is_own_run or not _is_being_sent(revision, request, worker)):
                return number
    return 0


def _is_being_sent(revision: Revision, request: SendRequest, worker: Worker) -> bool:
    states = worker.claim_states(Claim(*revision.run, request.row.setup.task_id))
    return not SENDING_STATES.isdisjoint(states)


class Sending:
    """One try's view of a revision. Recipients are identified by their keys.

    :param find_key: Returns the delivery's key, or None if the book does not record this run.
    :param build_revision: Returns a new revision for a key, without receipts.
    :param had_data: Whether the data that this try uses was confirmed.
    :ivar receipts: This task's receipts, including those of the tries and runs that it continues.
    :ivar delivered: The recipients whose mail the server has accepted.
    """

    def __init__(
        self,
        request: SendRequest,
        worker: Worker,
        find_key: Callable[[], str | None],
        build_revision: Callable[[str], Revision],
        had_data: bool,
        wrong_data: WrongData,
    ) -> None:
        self.had_data, self.wrong_data = had_data, wrong_data
        self._request, self._worker = request, worker
        self._find_key, self._build_revision = find_key, build_revision
        self._number = 0
        self._revision: Revision | None = None
        self._stored_count = 0
        self._has_written = False
        self._is_book_usable = True
        self._pending: set[str] | None = None
        self._errors: dict[str, str] = {}
        self._refused: set[str] = set()
        self.receipts: list[Receipt] = []
        self.delivered: set[str] = set()

    def load(self) -> None:
        """Read the revision that this task continues, if there is one."""
        request, book, key = self._request, self._worker.book, self._find_key()
        number = find_revision_to_continue(request, self._worker, key) if key else 0
        stored = book.revision(request.run.date, key, number) if key and number else None
        if not key or not stored:
            return
        receipts = book.receipts_of_task(request.run.date, key, number, request.attempt.map_index)
        fresh = self._build_revision(key)
        revision = replace(
            stored, dag_id=fresh.dag_id, run_id=fresh.run_id, clears=fresh.clears, max_tries=fresh.max_tries
        )
        # The revision is only as complete as the worst data that any of its readers got.
        is_worse = stored.had_data and not fresh.had_data
        if not stored.whole and (is_worse or not (stored.copies or find_reached(receipts))):
            revision = replace(revision, had_data=fresh.had_data, answers=fresh.answers)
        self._number, self._revision, self._stored_count = number, revision, len(receipts)
        self.receipts[:0] = receipts
        self.delivered |= find_reached(receipts)
        if self._pending is None:
            self._pending = stored.missed.keys() - self.delivered

    def expect(self, recipients: Iterable[str]) -> None:
        """Set who is yet to be mailed."""
        self._pending = set(recipients) - self.delivered

    def add(self, *receipts: Receipt) -> bool:
        """Record receipts at once. Return False if the book does not have them; ``end`` tries again."""
        self.receipts += receipts
        reached = find_reached(receipts)
        self.delivered |= reached
        if self._pending:
            self._pending -= reached
        try:
            return self._is_book_usable and self._write(has_ended=self._pending == set() and not self._errors)
        except Exception as error:
            log.warning("Could not write a receipt to the book. Sending to the rest anyway: %r", error)
            self._is_book_usable = False
            return False

    def refuse(self, recipient: str, reason: str, is_final: bool, name: str = "", part: str = "") -> None:
        """Note why a mail, or a lookup of readers, has failed. Record it now only if no retry will follow."""
        self._errors[recipient] = reason
        if is_final and recipient not in self._refused:
            self.add(self._build_refusal(recipient, reason, name, part))

    def end(self, has_succeeded: bool) -> None:
        """Close the revision. A task that failed before any receipt leaves none."""
        if not self._revision and (has_succeeded or self.receipts):
            self._open()
        if has_succeeded:
            self._pending, self._errors = set(), {}
        elif self.receipts:
            unrecorded = [to for to in self._find_missed() if is_mail(to) and to not in self._refused]
            self.receipts += [self._build_refusal(to, self._errors.get(to, INTERRUPTED)) for to in unrecorded]
        else:
            return
        self._write(has_ended=True, has_succeeded=has_succeeded)

    def _build_refusal(self, to: str, reason: str, name: str = "", part: str = "") -> Receipt:
        self._refused.add(to)
        return Receipt(to, self._worker.now(), name, part, evidence=Evidence.REFUSED, reason=reason)

    def _find_missed(self) -> dict[str, str]:
        missed = {*(self._pending or ()), *self._errors} - self.delivered
        return {recipient: self._errors.get(recipient, "") for recipient in sorted(missed)}

    def _open(self) -> None:
        """Pick the revision to write. A manual run or another map index may have added one meanwhile."""
        book, day = self._worker.book, self._request.run.date
        book.clear_cache("sent")
        self.load()
        if not self._revision and (key := self._find_key()):
            self._number = len(list(book.revisions(day, key))) + 1
            self._revision = self._build_revision(key)
            log.info("Recording this as revision %d of %s for %s.", self._number, key, day)

    def _write(self, has_ended: bool, has_succeeded: bool = False) -> bool:
        """Write the new receipts. After the first page, each costs one small write."""
        if not self._revision:
            self._open()
        request, book, key = self._request, self._worker.book, self._find_key()
        if not key or not self._revision:
            return False
        day, index = request.run.date, request.attempt.map_index
        book.put_receipt_pages(self.receipts, self._stored_count, day, key, self._number, index)
        has_new_inline_receipts = index is None and self._stored_count < RECEIPTS_PER_PAGE
        if has_ended or has_new_inline_receipts or not self._has_written:
            if index is not None:  # The other instances write it too.
                book.clear_cache("sent")
                stored = book.revision(day, key, self._number)
                self._revision = stored if stored and stored.run == request.run_id else self._revision
            self._revision = self._update(self._revision, has_ended, has_succeeded)
            book.put_revision(self._revision, day, key, self._number)
        self._stored_count, self._has_written = len(self.receipts), True
        return not request.is_dry_run  # Its book is only in memory.

    def _update(self, revision: Revision, has_ended: bool, has_succeeded: bool) -> Revision:
        missed, is_mapped = self._find_missed(), self._request.attempt.map_index is not None
        assumed = [receipt for receipt in revision.receipts if receipt.evidence is Evidence.ASSUMED]
        if not is_mapped:
            revision = replace(revision, receipts=[*self.receipts[:RECEIPTS_PER_PAGE], *assumed])
            revision = replace(revision, missed=missed) if has_ended or not revision.whole else revision
        if revision.whole:
            return revision
        is_sent = has_ended and (has_succeeded or bool(self.delivered) or not missed)
        return replace(revision, sent_at=self._worker.now(), whole=is_sent, is_open=not has_ended)

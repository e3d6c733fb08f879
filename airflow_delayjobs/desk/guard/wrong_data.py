"""What a task that is sending must know about recalls and reissues."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book.book import (
    BookUnreachableError,
    UnreadableActionLogError,
    row_page_number,
    storage_key,
)
from airflow_delayjobs.desk.guard.request import SendRequest, Worker
from airflow_delayjobs.desk.model.admin_actions import ActionKind, ActionLog, DayActions, Lineage
from airflow_delayjobs.desk.model.catalog_records import RowPage
from airflow_delayjobs.desk.model.revisions import find_reached
from airflow_delayjobs.desk.sync.incoming_transfers import find_transfer_candidates

RECALL_POLL_INTERVAL = timedelta(seconds=5)
log = logging.getLogger("airflow.task")


def find_actions_after_transfer(request: SendRequest, worker: Worker) -> Iterator[tuple[str, DayActions]]:
    """Yield the catalog that a report has moved to and its actions on it, as the old tasks can still run."""
    code, day = request.code, request.run.date
    page = worker.book.get(RowPage, row_page_number(code))
    if not page or (code in page.rows and not page.rows[code].is_missing_from_list):
        return
    for catalog, book, report in find_transfer_candidates(
        code, request.row, worker.other_books(), worker.now()
    ):
        records = book.get_day_for_report(day, code).deliveries.values()
        sources = [*report.row.setup.sources, *(source for record in records for source in record.sources)]
        inputs = [key for record in records for key in record.inputs]
        yield catalog, book.actions().for_day(day).for_report(Lineage(code, sources, inputs))


class WrongData:
    """Tracks whether a try replaces wrong data, and whether its own data has turned out to be wrong.

    :param lineage: What the try's report is made from.
    :ivar readers: The keys of the readers whose latest copy is wrong.
    :ivar note: The note of the reissue, if there are such readers.
    """

    def __init__(self, request: SendRequest, worker: Worker, lineage: Lineage) -> None:
        self._request, self._worker, self._lineage = request, worker, lineage
        self._read_at = worker.now()
        self._last_action_at: datetime | None = None
        self._must_stop = False
        self.readers: set[str] = set()
        self.note = ""

    def load(self, key: str | None) -> None:
        """Note the actions that the guard has seen, and find who has a wrong copy of the delivery."""
        request, book, day = self._request, self._worker.book, self._request.run.date
        actions = self._get_actions(self._lineage)
        self._last_action_at = self._find_last_action_time()
        # The preconditions of a resumed task do not cover a pack's inputs.
        self._must_stop = request.resumed and actions.blocking_action is not None
        if not key or not book.actions().for_day(day).reissued_at:
            return
        note = ""
        for number, revision in enumerate(book.revisions(day, key), 1):
            if not revision:
                continue
            sources = revision.answers or request.row.setup.sources
            actions = self._get_actions(Lineage(request.code, sources, revision.inputs))
            reached = find_reached(book.receipts(day, key, number))
            if revision.is_wrong(actions) and (reissue := actions.latest(ActionKind.REISSUE)):
                self.readers, note = self.readers | reached, reissue.note
            else:
                self.readers -= reached
        self.note = note if self.readers else ""

    def must_stop(self) -> bool:
        """Check for an admin action since the try began. Read the book at most every few seconds."""
        if self._must_stop or self._worker.now() - self._read_at < RECALL_POLL_INTERVAL:
            return self._must_stop
        row_page = storage_key(RowPage, row_page_number(self._request.code))
        self._worker.book.clear_cache(storage_key(ActionLog), row_page)
        try:
            self._must_stop = self._find_last_action_time() != self._last_action_at
        except (BookUnreachableError, UnreadableActionLogError) as error:
            log.warning("Could not check for a recall. Sending to the rest anyway: %r", error)
        self._read_at = self._worker.now()
        return self._must_stop

    def _get_actions(self, lineage: Lineage) -> DayActions:
        return self._worker.book.actions().for_day(self._request.run.date).for_report(lineage)

    def _find_last_action_time(self) -> datetime | None:
        every = [self._get_actions(self._lineage)]
        try:
            every += [actions for _, actions in find_actions_after_transfer(self._request, self._worker)]
        except Exception as error:
            log.warning("Could not check for a recall in another catalog: %r", error)
        return max((actions.actions[-1].at for actions in every if actions), default=None)

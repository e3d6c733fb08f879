"""One try of a ``QueryEmailOperator``: run the query, make the files, save and mail them."""

from __future__ import annotations

import contextlib
import logging
import math
import tempfile
import time
from collections.abc import Generator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_delayjobs.common.sdk.context import current_run, now
from airflow_delayjobs.common.sdk.reissue import correction_note
from airflow_delayjobs.common.sql.query import stream_rows
from airflow_delayjobs.messaging.attachments.audience import Reader, burst_readers, unsplit_readers
from airflow_delayjobs.messaging.attachments.burst_rows import BurstRows
from airflow_delayjobs.messaging.attachments.burst_values import BurstError
from airflow_delayjobs.messaging.attachments.files import WHOLE, ResultFile, ResultFiles
from airflow_delayjobs.messaging.attachments.formats import QueryResult, TooLargeError, file_name
from airflow_delayjobs.messaging.attachments.storage import Folder, save
from airflow_delayjobs.messaging.transport import redirect, send_loop
from airflow_delayjobs.messaging.transport.addresses import Person, recipient_key
from airflow_delayjobs.messaging.transport.message import Message, digest, message_id
from airflow_delayjobs.messaging.transport.recipients import RecipientResolver
from airflow_delayjobs.messaging.transport.send_loop import SendResult, send_messages
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX
from airflow_delayjobs.messaging.transport.smtp import SendError, deployment_id
from airflow_delayjobs.operators.base import next_try
from airflow_delayjobs.operators.query_arguments import QueryTask, sheets_of
from airflow_delayjobs.operators.query_ledger import Ledger

if TYPE_CHECKING:
    from airflow.sdk import Context

_HOLD = timedelta(minutes=2)
"""For how long after a mail has gone the task keeps its worker, and with it the files."""
_REST = 10
"""Before a query runs again, the database rests for this many times what it took."""
log = logging.getLogger("airflow.task")


class QuerySender:
    """``result`` says, once it has run, who still lacks the mail and why."""

    def __init__(self, task: QueryTask, context: Context) -> None:
        self._task, self._context, self._store = task, context, context["task_state_store"]
        self._began, self._run = now(), current_run(context)
        self._note = correction_note(context)
        run, ti = self._run, context["ti"]
        # With the run's start, since a run that is deleted and made again has the same id.
        names = (run.dag_id, run.run_id, run.started, task.task_id, ti.map_index, ti.max_tries)
        self._id = [str(name) for name in names]
        directory = RecipientResolver(lambda value: task.render_template(value, context))
        readers = burst_readers(task.shares, directory) if task.burst else unsplit_readers(task.to, directory)
        self._ledger = Ledger(context, readers)
        self._had_it = self._ledger.had.union(map(recipient_key, task.sent_before))
        self._must_save = task.saves and not self._ledger.saved_as
        self.result = SendResult(failed=dict(directory.failed))

    def run(self) -> datetime | None:
        """Do what earlier tries have left. Return when to start afresh, if that is worth it."""
        ledger = self._ledger
        ledger.publish()
        if ledger.served:
            log.info("An earlier try has mailed %s.", ", ".join(sorted(ledger.served)))
        if not ledger.waiting() and not self._must_save:
            return next_try(self._context, self._store, self.result)
        with tempfile.TemporaryDirectory(prefix="delayjobs-") as folder:
            files = self._make_files(Path(folder))
            self._skip_the_empty(files)
            stand_ins = self._save(files.made[WHOLE]) if self._must_save else []
            return self._deliver([*stand_ins, *self._readers_with_a_file(files)], files)

    def _make_files(self, folder: Path) -> ResultFiles:
        task = self._task
        words = "" if task.body is None else str(task.body)
        if self._note:
            words = f"This replaces the report that was sent earlier. Why: {self._note}\n\n{words}"
        elif self._had_it:
            words = f"If you have had this report already, this copy replaces that one.\n\n{words}"
        name = file_name(task.attachment, len(sheets_of(task.sql)))
        max_mb = task.max_attachment_mb if task.mails_readers or redirect.is_enabled() else math.inf
        files = ResultFiles(folder, name, words, task.max_rows, max_mb)
        try:
            with contextlib.closing(self._query()) as results:
                if task.burst:
                    self._split(task.burst, results, files)
                else:
                    files.write(results)
        except (TooLargeError, BurstError) as error:
            raise AirflowFailException(f"{error} Nothing was sent by this try.") from None
        for values, file in files.made.items():
            whose = f" for {', '.join(values)}" if values else ""
            log.info("%s%s has %d rows in %d bytes.", name, whose, file.rows, file.path.stat().st_size)
        return files

    def _query(self) -> Generator[QueryResult, None, None]:
        task = self._task
        seconds = task.execution_timeout.total_seconds() if task.execution_timeout else None
        for name, sql in sheets_of(task.sql).items():
            with stream_rows(task.conn_id, sql, task.parameters, seconds) as (columns, rows):
                yield QueryResult(name, columns, rows)

    def _split(self, column: str, results: Generator[QueryResult, None, None], files: ResultFiles) -> None:
        ledger = self._ledger
        rows = BurstRows(column, ledger.readers, files.folder)
        for result in results:
            rows.add(result, files.max_rows)
        ledger.note_unread(rows.unread)
        if rows.unread:
            log.warning("These values of %s have rows and no reader: %s", column, rows.unread)
        for values in sorted({reader.values for reader in ledger.waiting()}):
            files.write_part(rows, values)

    def _skip_the_empty(self, files: ResultFiles) -> None:
        """Leave out those with no rows, if ``if_empty`` says so, and skip the task if that is everyone."""
        task, ledger = self._task, self._ledger
        has_begun = bool(ledger.served or ledger.saved_as)
        # Once some have a result that is not split, the others get it too, even if the rows have gone since.
        if task.if_empty == "send" or (has_begun and not task.burst):
            return
        empty = {values for values, file in files.made.items() if not file.rows}
        # A correction must reach whoever has the wrong rows, and the folder that has them.
        to_correct = self._had_it if self._note else set()
        saves = self._must_save and (WHOLE not in empty or bool(self._note))
        ledger.skipped = {one.person.key for one in ledger.waiting() if one.values in empty} - to_correct
        for reader in ledger.readers:
            if reader.person.key in ledger.skipped:
                whose = f" for {reader.part}" if reader.part else ""
                log.info("No rows%s, and so no mail for %s.", whose, reader.person.key)
        if not (has_begun or saves or ledger.waiting()):
            ledger.publish(empty=True)
            raise AirflowSkipException("The result is empty, and if_empty='skip'.")

    def _save(self, file: ResultFile) -> list[Reader]:
        """On a staging copy nothing is saved, and the reader who stands for the folder is returned."""
        folder = Folder(str(self._task.save_to), self._task.save_conn_id)
        if redirect.is_enabled():
            return [Reader(Person(f"{FILE_PREFIX}{folder.place_of(file.name)}"))]
        saved = save(file, folder, digest(deployment_id(), self._id), self._store)
        place = folder.place_of(saved.name)
        self._ledger.record(Reader(Person(f"{FILE_PREFIX}{place}")), saved.name, saved.sha256)
        log.info("Saved as %s.", place)
        return []

    def _readers_with_a_file(self, files: ResultFiles) -> list[Reader]:
        """The others have failed."""
        waiting = self._ledger.waiting()
        refused = {
            one.person.address: SendError(files.refused[one.values], temporary=False)
            for one in waiting
            if one.values in files.refused
        }
        self.result.failed |= refused
        self._ledger.publish(missed=refused)
        return [one for one in waiting if one.values in files.made]

    def _deliver(self, waiting: Sequence[Reader], files: ResultFiles) -> datetime | None:
        """Send for as long as mails go. Return when to start afresh."""
        began, timeout, result = self._began, self._task.execution_timeout, self.result
        rest = min((now() - began) * _REST, send_loop.RETRY_DELAYS[1])
        leave_by = began + timeout / 2 if timeout else None
        hold_until = began
        while True:
            latest = self._send_to(waiting, files)
            for reader in waiting:
                result.failed.pop(reader.person.address, None)
            result.sent, result.failed = latest.sent, result.failed | latest.failed
            busy = {address for address, error in latest.failed.items() if error.temporary}
            waiting = [reader for reader in waiting if reader.person.address in busy]
            if latest.sent:
                hold_until = min(now() + _HOLD, leave_by or now() + _HOLD)
            if not (retry_at := next_try(self._context, self._store, result)):
                return None
            if not waiting or retry_at > hold_until:
                return max(retry_at, now() + rest)
            time.sleep(max((retry_at - now()).total_seconds(), 0))

    def _send_to(self, readers: Sequence[Reader], files: ResultFiles) -> SendResult:
        by_key = {reader.person.key: reader for reader in readers}

        def record(letter: Message) -> None:
            reader = by_key[letter.to.key]
            self._ledger.record(reader, files.name, files.made[reader.values].sha256)

        letters = (self._letter(reader.person, files.made[reader.values]) for reader in readers)
        latest = SendResult()
        try:
            latest = send_messages(letters, record, self._task.smtp_conn_id, self._task.from_email)
        finally:
            self._ledger.publish(missed=latest.failed)
        return latest

    def _letter(self, to: Person, file: ResultFile) -> Message:
        mark = "Corrected: " if self._note else "Sent again: " if to.key in self._had_it else ""
        subject = file.name if self._task.subject is None else self._task.subject
        text, html = file.body()
        id = message_id(deployment_id(), self._id, to.key)
        return Message(to, id, f"{mark}{subject}", text, html, files=[(file.name, file.path)])

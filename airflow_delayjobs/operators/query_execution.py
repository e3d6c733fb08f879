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
from airflow_delayjobs.operators.query_arguments import QueryTask, parse_sheets
from airflow_delayjobs.operators.query_ledger import Ledger

if TYPE_CHECKING:
    from airflow.sdk import Context

_KEEP_WORKER_FOR = timedelta(minutes=2)
"""How long after the last sent mail the task keeps its worker, and so its files, while it waits to retry."""
_QUERY_BACKOFF_FACTOR = 10
"""The minimum pause before a query is run again, as a multiple of the time that it took."""
log = logging.getLogger("airflow.task")


class QuerySender:
    """Runs one try. Afterwards, ``result`` says who did not get the mail, and why."""

    def __init__(self, task: QueryTask, context: Context) -> None:
        self._task, self._context, self._store = task, context, context["task_state_store"]
        self._started_at, self._run = now(), current_run(context)
        self._correction_note = correction_note(context)
        run, ti = self._run, context["ti"]
        # Include the start time, because a run that is deleted and created again has the same id.
        names = (run.dag_id, run.run_id, run.started, task.task_id, ti.map_index, ti.max_tries)
        self._id = [str(name) for name in names]
        resolver = RecipientResolver(lambda value: task.render_template(value, context))
        readers = burst_readers(task.shares, resolver) if task.burst else unsplit_readers(task.to, resolver)
        self._ledger = Ledger(context, readers)
        self._earlier_recipients = self._ledger.delivered_before_clear.union(
            map(recipient_key, task.sent_before)
        )
        self._must_save = task.saves and not self._ledger.saved_as
        self.result = SendResult(failed=dict(resolver.failed))

    def run(self) -> datetime | None:
        """Do the work that earlier tries left. Return when to try again, or None if there is no need."""
        ledger = self._ledger
        ledger.publish()
        if ledger.delivered:
            log.info("An earlier try has mailed %s.", ", ".join(sorted(ledger.delivered)))
        if not ledger.pending() and not self._must_save:
            return next_try(self._context, self._store, self.result)
        with tempfile.TemporaryDirectory(prefix="delayjobs-") as folder:
            files = self._make_files(Path(folder))
            self._skip_empty_results(files)
            placeholders = self._save(files.by_values[WHOLE]) if self._must_save else []
            return self._deliver([*placeholders, *self._fail_readers_without_file(files)], files)

    def _make_files(self, folder: Path) -> ResultFiles:
        task = self._task
        intro = "" if task.body is None else str(task.body)
        if self._correction_note:
            intro = f"This replaces the report that was sent earlier. Why: {self._correction_note}\n\n{intro}"
        elif self._earlier_recipients:
            intro = f"If you have had this report already, this copy replaces that one.\n\n{intro}"
        name = file_name(task.attachment, len(parse_sheets(task.sql)))
        max_mb = task.max_attachment_mb if task.mails_readers or redirect.is_enabled() else math.inf
        files = ResultFiles(folder, name, intro, task.max_rows, max_mb)
        try:
            with contextlib.closing(self._query()) as results:
                if task.burst:
                    self._split(task.burst, results, files)
                else:
                    files.write(results)
        except (TooLargeError, BurstError) as error:
            raise AirflowFailException(f"{error} Nothing was sent by this try.") from None
        for values, file in files.by_values.items():
            label = f" for {', '.join(values)}" if values else ""
            log.info("%s%s has %d rows in %d bytes.", name, label, file.rows, file.path.stat().st_size)
        return files

    def _query(self) -> Generator[QueryResult, None, None]:
        task = self._task
        seconds = task.execution_timeout.total_seconds() if task.execution_timeout else None
        for name, sql in parse_sheets(task.sql).items():
            with stream_rows(task.conn_id, sql, task.parameters, seconds) as (columns, rows):
                yield QueryResult(name, columns, rows)

    def _split(self, column: str, results: Generator[QueryResult, None, None], files: ResultFiles) -> None:
        ledger = self._ledger
        rows = BurstRows(column, ledger.readers, files.folder)
        for result in results:
            rows.add(result, files.max_rows)
        ledger.record_unread(rows.unread)
        if rows.unread:
            log.warning("These values of %s have rows and no reader: %s", column, rows.unread)
        for values in sorted({reader.values for reader in ledger.pending()}):
            files.write_part(rows, values)

    def _skip_empty_results(self, files: ResultFiles) -> None:
        """Apply ``if_empty``: skip the readers who have no rows, and the task if that leaves no work."""
        task, ledger = self._task, self._ledger
        has_started = bool(ledger.delivered or ledger.saved_as)
        # Once an unsplit result has reached some readers, send it to the rest, even if it is now empty.
        if task.if_empty == "send" or (has_started and not task.burst):
            return
        empty = {values for values, file in files.by_values.items() if not file.rows}
        # Even an empty correction must reach the readers and the folder that have the wrong rows.
        to_correct = self._earlier_recipients if self._correction_note else set()
        saves = self._must_save and (WHOLE not in empty or bool(self._correction_note))
        ledger.skipped = {
            reader.person.key for reader in ledger.pending() if reader.values in empty
        } - to_correct
        for reader in ledger.readers:
            if reader.person.key in ledger.skipped:
                label = f" for {reader.part}" if reader.part else ""
                log.info("No rows%s, and so no mail for %s.", label, reader.person.key)
        if not (has_started or saves or ledger.pending()):
            ledger.publish(empty=True)
            raise AirflowSkipException("The result is empty, and if_empty='skip'.")

    def _save(self, file: ResultFile) -> list[Reader]:
        """Save the file. With ``redirect_to``, return a placeholder reader for the folder instead."""
        folder = Folder(str(self._task.save_to), self._task.save_conn_id)
        if redirect.is_enabled():
            return [Reader(Person(f"{FILE_PREFIX}{folder.locate(file.name)}"))]
        saved = save(file, folder, digest(deployment_id(), self._id), self._store)
        location = folder.locate(saved.name)
        self._ledger.record(Reader(Person(f"{FILE_PREFIX}{location}")), saved.name, saved.sha256)
        log.info("Saved as %s.", location)
        return []

    def _fail_readers_without_file(self, files: ResultFiles) -> list[Reader]:
        """Record an error for each pending reader whose file could not be made, and return the others."""
        pending = self._ledger.pending()
        errors = {
            reader.person.address: SendError(files.errors[reader.values], temporary=False)
            for reader in pending
            if reader.values in files.errors
        }
        self.result.failed |= errors
        self._ledger.publish(missed=errors)
        return [reader for reader in pending if reader.values in files.by_values]

    def _deliver(self, pending: Sequence[Reader], files: ResultFiles) -> datetime | None:
        """Send, retrying on this worker while there is progress. Return when to defer until, if at all."""
        started_at, timeout, result = self._started_at, self._task.execution_timeout, self.result
        backoff = min((now() - started_at) * _QUERY_BACKOFF_FACTOR, send_loop.RETRY_DELAYS[1])
        deadline = started_at + timeout / 2 if timeout else None
        keep_worker_until = started_at
        while True:
            latest = self._send_to(pending, files)
            for reader in pending:
                result.failed.pop(reader.person.address, None)
            result.sent, result.failed = latest.sent, result.failed | latest.failed
            busy = {address for address, error in latest.failed.items() if error.temporary}
            pending = [reader for reader in pending if reader.person.address in busy]
            if latest.sent:
                keep_worker_until = min(now() + _KEEP_WORKER_FOR, deadline or now() + _KEEP_WORKER_FOR)
            if not (retry_at := next_try(self._context, self._store, result)):
                return None
            if not pending or retry_at > keep_worker_until:
                return max(retry_at, now() + backoff)
            time.sleep(max((retry_at - now()).total_seconds(), 0))

    def _send_to(self, readers: Sequence[Reader], files: ResultFiles) -> SendResult:
        by_key = {reader.person.key: reader for reader in readers}

        def record(message: Message) -> None:
            reader = by_key[message.to.key]
            self._ledger.record(reader, files.name, files.by_values[reader.values].sha256)

        messages = (self._build_message(reader.person, files.by_values[reader.values]) for reader in readers)
        latest = SendResult()
        try:
            latest = send_messages(messages, record, self._task.smtp_conn_id, self._task.from_email)
        finally:
            self._ledger.publish(missed=latest.failed)
        return latest

    def _build_message(self, to: Person, file: ResultFile) -> Message:
        prefix = (
            "Corrected: "
            if self._correction_note
            else "Sent again: "
            if to.key in self._earlier_recipients
            else ""
        )
        subject = file.name if self._task.subject is None else self._task.subject
        text, html = file.body()
        id = message_id(deployment_id(), self._id, to.key)
        return Message(to, id, f"{prefix}{subject}", text, html, files=[(file.name, file.path)])

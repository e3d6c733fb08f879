"""The one path of every mailed report: have its files made, then archive, save, mail and record them."""

from __future__ import annotations

import logging
import math
import tempfile
import time
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException, AirflowSkipException

from airflow_delayjobs.common.sdk.context import current_run, now
from airflow_delayjobs.common.sdk.reissue import correction_note
from airflow_delayjobs.desk.model.limits import GUARD_RETRY_DELAY
from airflow_delayjobs.messaging.attachments.archive import Archive, ArchiveError
from airflow_delayjobs.messaging.attachments.audience import Reader, Share, burst_readers, unsplit_readers
from airflow_delayjobs.messaging.attachments.burst_values import BurstError
from airflow_delayjobs.messaging.attachments.formats import TooLargeError
from airflow_delayjobs.messaging.attachments.parts import WHOLE, Part, Parts, Values
from airflow_delayjobs.messaging.attachments.storage import Folder, save
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.transport import redirect, send_loop
from airflow_delayjobs.messaging.transport.addresses import Person, recipient_key
from airflow_delayjobs.messaging.transport.message import Message, digest, message_id
from airflow_delayjobs.messaging.transport.recipients import RecipientResolver, ToItem
from airflow_delayjobs.messaging.transport.send_loop import SendResult, send_messages
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX
from airflow_delayjobs.messaging.transport.smtp import SendError, deployment_id
from airflow_delayjobs.operators.base import mail_state, next_try
from airflow_delayjobs.operators.query_ledger import Ledger
from airflow_delayjobs.operators.upstream_sensors import DataGoneError, UpstreamSensors

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.desk.guard.sending import Sending

_KEEP_WORKER_FOR = timedelta(minutes=2)
"""How long after the last sent mail the task keeps its worker, and so its files, while it waits to retry."""
_PRODUCER_BACKOFF_FACTOR = 10
"""The minimum pause before the files are made again, as a multiple of the time that they took."""
log = logging.getLogger("airflow.task")


class ReportTask(Protocol):
    """The operator's attributes that ``ReportSender`` reads, with their templates rendered."""

    task_id: str
    execution_timeout: timedelta | None
    to: list[ToItem]
    burst: str | None
    shares: list[Share]
    mails_readers: bool
    sent_before: Collection[str]
    sending: Sending | None
    warning_language: str
    archive: Archive | None
    subject: str | None
    body: str | None
    saves: bool
    save_to: Any
    save_conn_id: str | None
    if_empty: str
    max_attachment_mb: float
    smtp_conn_id: str
    from_email: str | None

    @property
    def dag_id(self) -> str: ...

    def render_template(self, content: Any, context: Any) -> Any: ...

    def produce(
        self, parts: Parts, readers: Sequence[Reader], wanted: Sequence[Values], context: Context
    ) -> None: ...


class ReportSender:
    """Runs one try. Afterwards, ``result`` says who did not get the mail, and why."""

    def __init__(self, task: ReportTask, context: Context) -> None:
        self._task, self._context, self._store = task, context, context["task_state_store"]
        self._started_at, self._run = now(), current_run(context)
        self._correction_note = correction_note(context)
        self._sensors = None if task.sending else UpstreamSensors(context)
        self._wrong_data = task.sending.wrong_data if task.sending else None
        self._language = Language(task.warning_language)
        run, ti = self._run, context["ti"]
        # Include the start time, because a run that is deleted and created again has the same id.
        names = (run.dag_id, run.run_id, run.started, task.task_id, ti.map_index, ti.max_tries)
        self._id = [str(name) for name in names]
        resolver = RecipientResolver(lambda value: task.render_template(value, context))
        readers = burst_readers(task.shares, resolver) if task.burst else unsplit_readers(task.to, resolver)
        self._ledger = Ledger(context, readers, task.sending, self._sensors, is_burst=bool(task.burst))
        self._earlier_recipients = self._ledger.delivered_before_clear.union(
            map(recipient_key, task.sent_before)
        )
        self._must_save = task.saves and not self._ledger.saved_as
        self.result = SendResult(failed=dict(resolver.failed))

    def run(self) -> datetime | None:
        """Do the work that earlier tries left. Return when to try again, or None if there is no need."""
        ledger = self._ledger
        ledger.publish(missed=self.result.failed)
        if ledger.delivered:
            log.info("An earlier try has mailed %s.", ", ".join(sorted(ledger.delivered)))
        if not ledger.pending() and not self._must_save:
            return next_try(self._context, self._store, self.result)
        try:
            if self._sensors and (next_check := self._sensors.recheck()):
                return next_check
        except DataGoneError as error:
            reason = SendError(str(error), temporary=False)
            # If some readers have the report, the outcome notice must tell the others that they do not.
            ledger.publish({reader.person.key: reason for reader in ledger.pending() if ledger.delivered})
            raise
        try:
            return self._produce_and_send()
        except ArchiveError as error:
            return self._wait_for_archive(error)

    def _produce_and_send(self) -> datetime | None:
        archive = None if redirect.is_enabled() else self._task.archive  # Staging writes nothing to it.
        if archive and mail_state(self._store).outage_since:
            archive.check_writable()  # So that the files are not made again for each try during an outage.
        with tempfile.TemporaryDirectory(prefix="delayjobs-") as folder:
            parts = self._produce(Path(folder))
            self._stop_if_recalled()
            self._skip_empty_parts(parts)
            pending = self._fail_readers_without_part(parts)
            if archive:
                in_use = {reader.values for reader in pending} | ({WHOLE} if self._must_save else set())
                archive.store(file for values in in_use for file in parts.by_values[values].attachments)
            placeholders = self._save(parts.by_values[WHOLE]) if self._must_save else []
            return self._deliver([*placeholders, *pending], parts)

    @property
    def _lacks_data(self) -> bool:
        if sending := self._task.sending:
            return not sending.had_data
        return self._sensors is not None and self._sensors.lacks_data

    def _is_recalled(self) -> bool:
        return self._wrong_data is not None and self._wrong_data.must_stop()

    def _stop_if_recalled(self) -> None:
        """Reschedule the task, so that its guard decides again whether and what it sends."""
        if self._is_recalled():
            log.info("Stopping, because an admin has recalled, reissued or cancelled this report.")
            raise AirflowRescheduleException(now() + GUARD_RETRY_DELAY)

    def _produce(self, folder: Path) -> Parts:
        task, ledger = self._task, self._ledger
        intro = "" if task.body is None else str(task.body)
        max_mb = task.max_attachment_mb if task.mails_readers or redirect.is_enabled() else math.inf
        parts = Parts(folder, intro, max_mb)
        wanted = sorted({reader.values for reader in ledger.pending()}) if task.burst else [WHOLE]
        try:
            task.produce(parts, ledger.readers, wanted, self._context)
        except (TooLargeError, BurstError) as error:
            raise AirflowFailException(f"{error} Nothing was sent by this try.") from None
        ledger.record_unread(parts.unread)
        if parts.unread:
            log.warning("These values of %s have data and no reader: %s", task.burst, parts.unread)
        return parts

    def _skip_empty_parts(self, parts: Parts) -> None:
        """Apply ``if_empty``: skip the readers who have no data, and the task if that leaves no work."""
        task, ledger = self._task, self._ledger
        has_started = bool(ledger.delivered or ledger.saved_as)
        # Once an unsplit result has reached some readers, send it to the rest, even if it is now empty.
        if has_started and not task.burst:
            if task.if_empty == "skip" and not (parts.by_values[WHOLE].attachments or self._correction_note):
                raise RuntimeError("An earlier try sent this report, and now there is no file for the rest.")
            return
        if task.if_empty == "send":
            return
        empty = {values for values, part in parts.by_values.items() if part.is_empty}
        # Even an empty correction must reach the readers and the folder that have the wrong data.
        to_correct = self._earlier_recipients if self._correction_note else set()
        saves = self._must_save and (WHOLE not in empty or bool(self._correction_note))
        saves = saves and bool(parts.by_values[WHOLE].attachments)
        ledger.skipped = {
            reader.person.key for reader in ledger.pending() if reader.values in empty
        } - to_correct
        for reader in ledger.readers:
            if reader.person.key in ledger.skipped:
                label = f" for {reader.part}" if reader.part else ""
                log.info("No data%s, and so no mail for %s.", label, reader.person.key)
        if not (has_started or saves or ledger.pending()):
            ledger.publish(empty=True)
            raise AirflowSkipException("The result is empty, and if_empty='skip'.")

    def _wait_for_archive(self, error: ArchiveError) -> datetime:
        """Return when to try again. Raise once the archive has been failing for too long."""
        log.warning("Nothing is sent until its files are archived. %s", error)
        waiting = SendResult(failed={"archive": SendError(str(error), temporary=True)})
        if not (retry_at := next_try(self._context, self._store, waiting, send_loop.OUTCOME_RETRY_WINDOW)):
            raise error
        return max(retry_at, now() + self._backoff())

    def _backoff(self) -> timedelta:
        return min((now() - self._started_at) * _PRODUCER_BACKOFF_FACTOR, send_loop.RETRY_DELAYS[1])

    def _save(self, part: Part) -> list[Reader]:
        """Save the files. With ``redirect_to``, return a placeholder reader for the folder instead."""
        if not part.attachments:
            return []
        folder = Folder(str(self._task.save_to), self._task.save_conn_id)
        if redirect.is_enabled():
            return [Reader(Person(f"{FILE_PREFIX}{folder.describe(part.attachments)}"))]
        saved = save(part.attachments, folder, digest(deployment_id(), self._id), self._store)
        self._ledger.record(Reader(Person(f"{FILE_PREFIX}{folder.describe(saved)}")), saved)
        log.info("Saved as %s.", folder.describe(saved))
        return []

    def _fail_readers_without_part(self, parts: Parts) -> list[Reader]:
        """Record an error for each pending reader whose part could not be made, and return the others."""
        pending = self._ledger.pending()
        errors = {
            reader.person.address: SendError(parts.errors[reader.values], temporary=False)
            for reader in pending
            if reader.values in parts.errors
        }
        self.result.failed |= errors
        self._ledger.publish(missed=errors)
        return [reader for reader in pending if reader.values in parts.by_values]

    def _deliver(self, pending: Sequence[Reader], parts: Parts) -> datetime | None:
        """Send, retrying on this worker while there is progress. Return when to defer until, if at all."""
        started_at, timeout, result = self._started_at, self._task.execution_timeout, self.result
        backoff = self._backoff()
        deadline = started_at + timeout / 2 if timeout else None
        keep_worker_until = started_at
        while True:
            latest = self._send_to(pending, parts)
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

    def _send_to(self, readers: Sequence[Reader], parts: Parts) -> SendResult:
        by_key = {reader.person.key: reader for reader in readers}

        def record(message: Message) -> None:
            reader = by_key[message.to.key]
            self._ledger.record(reader, parts.by_values[reader.values].attachments)

        wanted = takewhile(lambda _: not self._is_recalled(), readers)
        messages = (self._build_message(reader.person, parts.by_values[reader.values]) for reader in wanted)
        latest = SendResult()
        try:
            latest = send_messages(
                messages, record, self._task.smtp_conn_id, self._task.from_email, self._task.dag_id
            )
        finally:
            self._ledger.publish(missed=latest.failed)
        if latest.sent + len(latest.failed) < len(readers):
            self._stop_if_recalled()
        return latest

    def _has_wrong_copy(self, to: Person) -> bool:
        if self._wrong_data and to.key in self._wrong_data.readers:
            return True
        # Without any earlier receipt, as for what 0.2.0 sent, any reader may have one.
        may_have_copy = to.key in self._earlier_recipients or not self._earlier_recipients
        return bool(self._correction_note) and may_have_copy

    def _build_preface(self, is_correction: bool) -> str:
        paragraphs = [self._language.translate("incomplete_mail.warning")] if self._lacks_data else []
        note = self._correction_note or (self._wrong_data.note if self._wrong_data else "")
        if is_correction:
            paragraphs.append(f"This replaces the report that was sent earlier. Why: {note}")
        elif self._earlier_recipients and not self._correction_note:
            paragraphs.append("If you have had this report already, this copy replaces that one.")
        return "\n\n".join(paragraphs)

    def _build_message(self, to: Person, part: Part) -> Message:
        prefix, is_correction = "", self._has_wrong_copy(to)
        if is_correction:
            prefix = "Corrected: "
        elif to.key in self._earlier_recipients:
            prefix = "Sent again: "
        files = [(file.name, file.path) for file in part.attachments]
        subject = ", ".join(name for name, _ in files) if self._task.subject is None else self._task.subject
        if self._lacks_data:
            subject = self._language.translate("incomplete_mail.subject", subject=subject)
        text, html = part.read_body(self._build_preface(is_correction))
        id = message_id(deployment_id(), self._id, to.key)
        return Message(to, id, f"{prefix}{subject}", text, html, files=files)

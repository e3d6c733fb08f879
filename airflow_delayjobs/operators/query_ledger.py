"""Record who has received a mailed report, for its later tries and, in an XCom, for other tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import current_run, now
from airflow_delayjobs.common.sdk.durable_task_store import DurableTaskStore
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.desk.model.revisions import Evidence, Receipt
from airflow_delayjobs.messaging.attachments.audience import Reader
from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.notices.records import RECEIPTS_KEY, MailReceipts
from airflow_delayjobs.messaging.transport.addresses import recipient_key
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX, SentLog, SentMessage
from airflow_delayjobs.messaging.transport.smtp import SendError

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.desk.guard.sending import Sending
    from airflow_delayjobs.operators.upstream_sensors import UpstreamSensors

_UNREAD_KEY = "delayjobs_unread"


@dataclass(frozen=True)
class Unread(Record):
    """The burst values that have rows but no reader. Stored, because a retry may not run the query."""

    values: list[str]
    version: int = field(default=1, kw_only=True)


class Ledger:
    """Tracks the recipients of a mailed report across retries, until the task is cleared.

    :param sending: In a catalog, the report's revision. The task's own state store then holds only the mails
        that could not be written to the book.
    :param sensors: In a hand-written DAG, its sensors.
    :param is_burst: Only a burst has values without a reader, so only it reads them from the store.
    """

    def __init__(
        self,
        context: Context,
        readers: Sequence[Reader],
        sending: Sending | None,
        sensors: UpstreamSensors | None,
        is_burst: bool,
    ) -> None:
        self._context, self._store = context, context["task_state_store"]
        self._sending, self._sensors = sending, sensors
        self._sent = SentLog(self._store if sending else DurableTaskStore(context))
        self._published: MailReceipts | None = None
        self._max_tries = context["ti"].max_tries  # Clearing the task raises this; a retry does not.
        self._missed: set[str] = set()
        stored = self._store.get(_UNREAD_KEY) if is_burst else None
        self._unread = Unread.from_stored(stored).values if stored else []
        self.readers = readers
        self.delivered: set[str] = set()
        self.delivered_before_clear: set[str] = set()
        self.skipped: set[str] = set()
        """The readers who get no mail because they have no rows."""
        self.saved_as = ""
        for receipt in sending.receipts if sending else ():
            if receipt.evidence is not Evidence.REFUSED:
                self._mark_done(receipt.to)
        unrecorded = []
        for sent in self._sent.entries:
            is_file = sent.to.startswith(FILE_PREFIX)
            if sent.max_tries == self._max_tries:
                if not (self.saved_as if is_file else sent.key in self.delivered):
                    unrecorded.append(_build_receipt(sent))
                self._mark_done(sent.to)
            elif not is_file:
                self.delivered_before_clear.add(sent.key)
        if sending and unrecorded:
            sending.add(*unrecorded)

    def pending(self) -> list[Reader]:
        done = self.delivered | self.skipped
        return [reader for reader in self.readers if reader.person.key not in done]

    def record(self, reader: Reader, files: Sequence[Attachment]) -> None:
        """Record that the server has accepted a reader's mail, or that the files have been saved."""
        to = reader.person
        address = to.address if to.address.startswith(FILE_PREFIX) else to.key
        (name, sha256), *more_files = [(file.name, file.sha256) for file in files] or [("", "")]
        sent = SentMessage(
            address, to.name, {}, self._max_tries, now(), name, sha256, reader.part, more_files
        )
        if not (self._sending and self._sending.add(_build_receipt(sent))):
            self._sent.add(sent)
        self._mark_done(address)
        # Publish the first delivery at once, so that it is known even if the worker is killed.
        if len(self.delivered) <= 1 and not self._sending:
            self.publish()

    def record_unread(self, values: list[str]) -> None:
        if values != self._unread:
            self._store.set(_UNREAD_KEY, Unread(values).to_stored(), retention=task_sdk.never_expire())
        self._unread = values

    def publish(self, missed: Mapping[str, SendError] | None = None, empty: bool = False) -> None:
        """Record who is still to be mailed.

        :param missed: The new errors, by address or by the entry that could not be looked up.
        """
        errors = {
            recipient_key(to): error for to, error in (missed or {}).items() if not to.startswith(FILE_PREFIX)
        }
        by_key = {reader.person.key: reader for reader in self.readers}
        self._missed.update(errors.keys() & by_key.keys())
        if self._sending:
            self._sending.expect(reader.person.key for reader in self.pending())
            for key, error in errors.items():
                reader = by_key.get(key)
                details = (reader.person.name, reader.part) if reader else ()
                self._sending.refuse(key, str(error), error.personal and not error.temporary, *details)
        receipts = MailReceipts(
            to=sorted(self.delivered.union(reader.person.key for reader in self.readers)),
            got=sorted(self.delivered),
            missed=sorted(self._missed - self.delivered),
            had=sorted(self.delivered_before_clear),
            empty=empty,
            skipped=[] if empty else sorted(self.skipped),
            unread=self._unread,
            saved_as=self.saved_as,
            timed_out=self._has_timed_out(),
        )
        # The desk reads it only after the task has ended, so it does not need the list of readers early.
        has_news = not self._sending or receipts != MailReceipts(receipts.to, had=receipts.had)
        if receipts == self._published or not has_news:
            return
        self._published = receipts
        run, ti = current_run(self._context), self._context["ti"]
        index = -1 if ti.map_index is None else ti.map_index
        task_sdk.publish(run, self._context["task"].task_id, RECEIPTS_KEY, receipts.to_stored(), index)

    def _has_timed_out(self) -> bool:
        """Check whether missing data decides the outcome. It does not if every sent mail was complete."""
        sensors = self._sensors
        return sensors is not None and sensors.has_timed_out and not (sensors.has_failed and self.delivered)

    def _mark_done(self, to: str) -> None:
        if to.startswith(FILE_PREFIX):
            self.saved_as = to.removeprefix(FILE_PREFIX)
        else:
            self.delivered.add(recipient_key(to))


def _build_receipt(sent: SentMessage) -> Receipt:
    evidence = Evidence.SAVED if sent.to.startswith(FILE_PREFIX) else Evidence.ACCEPTED
    return Receipt(
        sent.to, sent.at or now(), sent.name, sent.part, sent.file, sent.sha256, sent.more_files, evidence
    )

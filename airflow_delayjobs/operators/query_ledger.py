"""Record who has received a query mail: in the state store for retries, and in an XCom for other tasks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import current_run, now
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.messaging.attachments.audience import Reader
from airflow_delayjobs.messaging.notices.records import RECEIPTS_KEY, MailReceipts
from airflow_delayjobs.messaging.transport.addresses import recipient_key
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX, SentLog, SentMessage

if TYPE_CHECKING:
    from airflow.sdk import Context

_UNREAD_KEY = "delayjobs_unread"


@dataclass(frozen=True)
class Unread(Record):
    """The burst values that have rows but no reader. Stored, because a retry may not run the query."""

    values: list[str]
    version: int = field(default=1, kw_only=True)


class Ledger:
    """Tracks the recipients of a query mail across retries, until the task is cleared."""

    def __init__(self, context: Context, readers: Sequence[Reader]) -> None:
        self._context, self._store = context, context["task_state_store"]
        self._sent = SentLog(self._store)
        self._max_tries = context["ti"].max_tries  # Clearing the task raises this; a retry does not.
        self._missed: set[str] = set()
        stored = self._store.get(_UNREAD_KEY)
        self._unread = Unread.from_stored(stored).values if stored else []
        self.readers = readers
        self.delivered: set[str] = set()
        self.delivered_before_clear: set[str] = set()
        self.skipped: set[str] = set()
        """The readers who get no mail because they have no rows."""
        self.saved_as = ""
        for sent in self._sent.entries:
            self._apply(sent)

    def pending(self) -> list[Reader]:
        done = self.delivered | self.skipped
        return [reader for reader in self.readers if reader.person.key not in done]

    def record(self, reader: Reader, file: str, sha256: str) -> None:
        to = reader.person
        address = to.address if to.address.startswith(FILE_PREFIX) else to.key
        sent = SentMessage(
            address, to.name, max_tries=self._max_tries, at=now(), file=file, sha256=sha256, part=reader.part
        )
        self._sent.add(sent)
        self._apply(sent)
        # Publish the first delivery at once, so that it is known even if the worker is killed.
        if len(self.delivered) <= 1:
            self.publish()

    def record_unread(self, values: list[str]) -> None:
        if values != self._unread:
            self._store.set(_UNREAD_KEY, Unread(values).to_stored(), retention=task_sdk.never_expire())
        self._unread = values

    def publish(self, missed: Iterable[str] = (), empty: bool = False) -> None:
        self._missed.update(
            recipient_key(address) for address in missed if not address.startswith(FILE_PREFIX)
        )
        receipts = MailReceipts(
            to=sorted(self.delivered.union(reader.person.key for reader in self.readers)),
            got=sorted(self.delivered),
            missed=sorted(self._missed - self.delivered),
            had=sorted(self.delivered_before_clear),
            empty=empty,
            skipped=[] if empty else sorted(self.skipped),
            unread=self._unread,
            saved_as=self.saved_as,
        )
        run, ti = current_run(self._context), self._context["ti"]
        index = -1 if ti.map_index is None else ti.map_index
        task_sdk.publish(run, self._context["task"].task_id, RECEIPTS_KEY, receipts.to_stored(), index)

    def _apply(self, sent: SentMessage) -> None:
        is_current = sent.max_tries == self._max_tries
        if not sent.to.startswith(FILE_PREFIX):
            (self.delivered if is_current else self.delivered_before_clear).add(sent.key)
        elif is_current:
            self.saved_as = sent.to.removeprefix(FILE_PREFIX)

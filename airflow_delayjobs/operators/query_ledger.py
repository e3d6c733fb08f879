"""Who has a query mail: in the state store for the task's next try, and published for other tasks."""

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
    """A burst's values that have rows and no reader. A later try may have no need to run the query."""

    values: list[str]
    version: int = field(default=1, kw_only=True)


class Ledger:
    """One try's view of a sending, which lasts until the task is cleared."""

    def __init__(self, context: Context, readers: Sequence[Reader]) -> None:
        self._context, self._store = context, context["task_state_store"]
        self._sent = SentLog(self._store)
        self._max_tries = context["ti"].max_tries  # a clear raises it, and a retry does not
        self._missed: set[str] = set()
        stored = self._store.get(_UNREAD_KEY)
        self._unread = Unread.from_stored(stored).values if stored else []
        self.readers = readers
        self.served: set[str] = set()
        self.had: set[str] = set()
        """Those who got it before the task was last cleared."""
        self.skipped: set[str] = set()
        """Those who get nothing, as there are no rows for them."""
        self.saved_as = ""
        for sent in self._sent.entries:
            self._take_in(sent)

    def waiting(self) -> list[Reader]:
        done = self.served | self.skipped
        return [reader for reader in self.readers if reader.person.key not in done]

    def record(self, reader: Reader, file: str, sha256: str) -> None:
        to = reader.person
        address = to.address if to.address.startswith(FILE_PREFIX) else to.key
        sent = SentMessage(
            address, to.name, max_tries=self._max_tries, at=now(), file=file, sha256=sha256, part=reader.part
        )
        self._sent.add(sent)
        self._take_in(sent)
        if len(self.served) <= 1:  # should the worker be killed, it is known that the report has gone out
            self.publish()

    def note_unread(self, values: list[str]) -> None:
        if values != self._unread:
            self._store.set(_UNREAD_KEY, Unread(values).to_stored(), retention=task_sdk.never_expire())
        self._unread = values

    def publish(self, missed: Iterable[str] = (), empty: bool = False) -> None:
        self._missed.update(
            recipient_key(address) for address in missed if not address.startswith(FILE_PREFIX)
        )
        receipts = MailReceipts(
            to=sorted(self.served.union(reader.person.key for reader in self.readers)),
            got=sorted(self.served),
            missed=sorted(self._missed - self.served),
            had=sorted(self.had),
            empty=empty,
            skipped=[] if empty else sorted(self.skipped),
            unread=self._unread,
            saved_as=self.saved_as,
        )
        run, ti = current_run(self._context), self._context["ti"]
        index = -1 if ti.map_index is None else ti.map_index
        task_sdk.publish(run, self._context["task"].task_id, RECEIPTS_KEY, receipts.to_stored(), index)

    def _take_in(self, sent: SentMessage) -> None:
        is_current = sent.max_tries == self._max_tries
        if not sent.to.startswith(FILE_PREFIX):
            (self.served if is_current else self.had).add(sent.key)
        elif is_current:
            self.saved_as = sent.to.removeprefix(FILE_PREFIX)

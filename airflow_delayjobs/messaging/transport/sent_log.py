"""The log of the messages that a task has sent in this run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainSerializer

from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.messaging.transport.addresses import recipient_key

if TYPE_CHECKING:
    from airflow_delayjobs.common.sdk.durable_task_store import TaskStore

FILE_PREFIX = "file:"
"""The prefix of ``SentMessage.to`` for a saved file. The file's location follows it."""
FileDigests = Annotated[list[tuple[str, str]], PlainSerializer(lambda pairs: [list(pair) for pair in pairs])]
"""The name and SHA-256 checksum of each of several files."""
_PAGE_SIZE = 20


@dataclass(frozen=True)
class SentMessage:
    """One sent message.

    :param to: The recipient: a mail address, a channel's key or a saved file's location.
    :param reports: For a notice, the kind of notice for each report.
    :param max_tries: For a mail that is sent again after a clear, the task's ``max_tries`` when it was sent.
    :param file: The first attachment's name. ``sha256`` is its checksum, and ``more_files`` has the rest.
    :param part: In a burst, the values whose rows it held, joined by ", ".
    """

    to: str
    name: str = ""
    reports: dict[str, str] = field(default_factory=dict)
    max_tries: int | None = None
    at: IsoDatetime | None = None
    file: str = ""
    sha256: str = ""
    part: str = ""
    more_files: FileDigests = field(default_factory=list)

    @property
    def key(self) -> str:
        return recipient_key(self.to)


@dataclass(frozen=True)
class SentPage(Record):
    entries: list[SentMessage]
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"entries": [sent_from_version_1(entry) for entry in fields["entries"]]}


def sent_from_version_1(entry: dict[str, Any]) -> dict[str, Any]:
    """Migrate an entry from version 1, in which a delay notice only listed its reports."""
    reports = entry.get("reports", {})
    return entry | {"reports": dict.fromkeys(reports, "delayed") if isinstance(reports, list) else reports}


class SentLog:
    """A task's sent messages, stored in pages so that adding one is a small write."""

    def __init__(self, store: TaskStore) -> None:
        self._store = store
        self.entries: list[SentMessage] = []
        while page := self._store.get(self._key()):
            self.entries += SentPage.from_stored(page).entries
            if len(self.entries) % _PAGE_SIZE:
                break

    def add(self, sent: SentMessage) -> None:
        from airflow_delayjobs.common.sdk.task_sdk import never_expire

        page = SentPage([*self.entries[len(self.entries) // _PAGE_SIZE * _PAGE_SIZE :], sent])
        self._store.set(self._key(), page.to_stored(), retention=never_expire())
        self.entries.append(sent)

    def _key(self) -> str:
        return f"delayjobs_sent_{len(self.entries) // _PAGE_SIZE}"

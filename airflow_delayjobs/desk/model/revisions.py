"""The records that a report's task writes: what was sent, and to whom."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.readiness.result import format_value

_LONGEST_VALUE = 200
SendReason = Literal["first", "cleared", "asked", "reissued"]


@dataclass(frozen=True)
class Receipt:
    """One recipient of a revision.

    :param part: For a burst, the value whose rows the recipient got.
    :param file: Set only for mail that the provider sent itself. Otherwise the recipient is assumed from the
        row.
    """

    to: str
    at: IsoDatetime
    name: str = ""
    part: str = ""
    file: str = ""
    sha256: str = ""


def assumed_receipts(readers: Iterable[Person], by_mail: bool, at: datetime) -> list[Receipt]:
    """Build receipts for a report that user code sent. Chats count as recipients unless ``by_mail``."""
    return [
        Receipt(reader.address, at, reader.name)
        for reader in readers
        if is_mail(reader.address) or not by_mail
    ]


@dataclass(frozen=True)
class SourceResult:
    """A source's latest check result at the time a revision was sent.

    :param size: Its row count, or the bytes of its files.
    """

    ready: bool
    value: str = ""
    at: IsoDatetime | None = None
    size: float | None = None

    @classmethod
    def of(cls, ready: bool, value: object, size: float | None, at: datetime | None = None) -> SourceResult:
        return cls(ready, "" if value is None else format_value(value)[:_LONGEST_VALUE], at, size)


@dataclass(frozen=True)
class Revision(Record):
    """One sending of a delivery. It never changes once it is written.

    :param why: "asked" means a manual run or backfill of a delivery that was already sent.
    :param answers: The check results by source, including those of a pack's inputs.
    :param whole: False if a mail reached only some readers and its task then failed for good.
    :param clears: How often its run had been cleared.
    :param copies: The number of mapped task instances. Each that is a mail of ours has its
        ``MappedReceipts``.
    :param completed: A later sending had all its data. Set by version 1, which stored only the first sending.
    :param after_reissue: The time of the latest reissue that its task saw when it started. Any later recall
        or reissue makes the revision wrong, even one made during the sending.
    :param note: The admin's note, for a reissue.
    :param inputs: For a pack, the keys of the deliveries that it was made from.
    """

    dag_id: str
    run_id: str
    due: IsoDatetime
    sent_at: IsoDatetime
    had_data: bool
    why: SendReason = "first"
    answers: dict[str, SourceResult] = field(default_factory=dict)
    receipts: list[Receipt] = field(default_factory=list)
    whole: bool = True
    clears: int = 0
    copies: int = 0
    completed: bool = False
    after_reissue: IsoDatetime | None = None
    note: str = ""
    inputs: list[str] = field(default_factory=list)
    version: int = field(default=2, kw_only=True)

    @property
    def run(self) -> RunId:
        return RunId(self.dag_id, self.run_id)

    @property
    def missing(self) -> list[str]:
        """Return the sources that are known to have lacked their data."""
        return [source for source, result in self.answers.items() if not result.ready]

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields


@dataclass(frozen=True)
class MappedReceipts(Record):
    """The receipts of one mapped task instance."""

    receipts: list[Receipt]
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Claim(Record):
    """A run's claim to a delivery, written before sending if a concurrent run may have the same one."""

    dag_id: str
    run_id: str
    task_id: str
    version: int = field(default=1, kw_only=True)


def revision_key(key: str, number: int) -> str:
    """Build the key under which notices about a wrong revision are recorded."""
    return f"{key}/{number}/correction"


def delivery_key_from_notice(about: str) -> str:
    """Return the key of the delivery that a notice was about, also for a correction notice."""
    return about.rsplit("/", 2)[0] if about.endswith("/correction") else about

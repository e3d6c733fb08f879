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
    """One recipient of a revision. Only our own mails have a ``file``; otherwise it is a reader of the row.

    :param part: The value of a burst that it has the rows of.
    """

    to: str
    at: IsoDatetime
    name: str = ""
    part: str = ""
    file: str = ""
    sha256: str = ""


def assumed_receipts(readers: Iterable[Person], by_mail: bool, at: datetime) -> list[Receipt]:
    """For a report that someone else's code sends. A chat is one of its readers, unless it goes by mail."""
    return [Receipt(one.address, at, one.name) for one in readers if is_mail(one.address) or not by_mail]


@dataclass(frozen=True)
class SourceResult:
    """What a source had last said when a revision went.

    :param size: Its count, or its files' bytes.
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

    :param why: "asked" is for a manual run or a backfill of a delivery that had gone before.
    :param whole: False where a mail reached some readers, and its task then failed for good.
    :param clears: How often its run had been cleared.
    :param copies: Of a mapped task. Each copy that is one of our mails has its own ``MappedReceipts``.
    :param completed: From version 1, which kept only a first sending: a later one had all its data.
    :param after_reissue: The time of the latest reissue that its task knew of when it began.
        Any later recall or reissue makes it wrong, even one that came while it was being sent.
    :param note: The admin's, for one that is "reissued".
    :param inputs: For a pack, the deliveries that it was made from. ``answers`` has their sources' too.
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
        """The sources that are known not to have had their data."""
        return [source for source, answer in self.answers.items() if not answer.ready]

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields


@dataclass(frozen=True)
class MappedReceipts(Record):
    receipts: list[Receipt]
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Claim(Record):
    """Written before sending, by a run that knows of another that may hold the same delivery."""

    dag_id: str
    run_id: str
    task_id: str
    version: int = field(default=1, kw_only=True)


def revision_key(key: str, number: int) -> str:
    """A wrong revision's key in the record of notices."""
    return f"{key}/{number}/correction"


def delivery_key_from_notice(about: str) -> str:
    """The key of the delivery that a notice was about, whether or not it told of a correction."""
    return about.rsplit("/", 2)[0] if about.endswith("/correction") else about

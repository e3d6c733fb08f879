"""The records that a report's task writes: what was sent, and to whom."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from airflow_delayjobs.common.storage.record import AS_TEXT, IsoDatetime, Record
from airflow_delayjobs.desk.model.admin_actions import ActionKind, AdminAction, DayActions
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail, recipient_key
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX, FileDigests
from airflow_delayjobs.readiness.result import format_value

RECEIPTS_PER_PAGE = 20
"""A new receipt rewrites only its page, so the cost of recording a sending is linear in its readers."""
INTERRUPTED = "The sending stopped before this reader's mail."
"""The reason for a missed reader whose mail was never offered to the server."""
_LONGEST_VALUE = 200
SendReason = Literal["first", "cleared", "asked", "reissued"]


class Evidence(StrEnum):
    """What is known about whether a recipient has a report."""

    ACCEPTED = "accepted"
    """The mail server accepted their mail."""
    REFUSED = "refused"
    """Their mail could not be sent."""
    SAVED = "saved"
    """The report was saved to a folder, and not mailed."""
    ASSUMED = "assumed"
    """The user's own code sent the report, and the row lists them as a reader."""


@dataclass(frozen=True)
class Receipt:
    """What happened to a revision for one recipient. A refusal may be followed by an accepted mail.

    :param to: An address, a channel's key, or ``FILE_PREFIX`` and a saved file's location.
    :param part: For a burst, the value whose rows the recipient got.
    :param file: The name of the first file. ``more_files`` has the name and checksum of each other one.
    :param evidence: Releases up to 0.3.0 did not store it; see :func:`infer_evidence`.
    :param reason: Why the mail was refused.
    """

    to: str
    at: IsoDatetime
    name: str = ""
    part: str = ""
    file: str = ""
    sha256: str = ""
    more_files: FileDigests = field(default_factory=list)
    evidence: Annotated[Evidence, AS_TEXT] = Evidence.ASSUMED
    reason: str = ""

    @property
    def files(self) -> list[tuple[str, str]]:
        """Return the name and checksum of each file."""
        return [(self.file, self.sha256), *self.more_files] if self.file else []

    @property
    def is_reader_with_report(self) -> bool:
        """Check that this is neither a refusal nor a saved file's own receipt."""
        return self.evidence is not Evidence.REFUSED and not self.to.startswith(FILE_PREFIX)


def infer_evidence(receipts: Sequence[Receipt]) -> list[Receipt]:
    """Fill in the evidence that a revision's receipts imply, where none was stored."""
    is_saved = any(receipt.to.startswith(FILE_PREFIX) for receipt in receipts)

    def infer(receipt: Receipt) -> Receipt:
        if receipt.file and not receipt.to.startswith(FILE_PREFIX):
            return replace(receipt, evidence=Evidence.ACCEPTED)
        return replace(receipt, evidence=Evidence.SAVED) if is_saved else receipt

    return [infer(receipt) if receipt.evidence is Evidence.ASSUMED else receipt for receipt in receipts]


def find_reached(receipts: Iterable[Receipt]) -> set[str]:
    """Return the keys of the readers who have the report."""
    return {recipient_key(receipt.to) for receipt in receipts if receipt.is_reader_with_report}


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
    """One sending of a delivery. It is written with its first receipt, and updated until all have it.

    :param why: "asked" means any other new run of a delivery that some reader has, such as a manual one.
    :param answers: The check results by source, including those of a pack's inputs.
    :param receipts: The first page of receipts, and all assumed ones. ``Book.receipts`` returns them all.
    :param whole: It counts as sent: it has ended, and was not refused for every reader.
    :param is_open: It is being sent, or its worker was killed.
    :param missed: Who did not have it when this was written, with the reason if there is one yet.
    :param max_tries: That of its task, which a clear raises and a retry does not.
    :param clears: How often its run had been cleared.
    :param copies: The number of mapped task instances. Each that is a mail of ours has its own
        pages of receipts.
    :param completed: A later sending had all its data. Set by version 1, which stored only the first sending.
    :param after_reissue: The time of the latest reissue that its task saw when it started. Any later recall
        or reissue makes the revision wrong, even one made during the sending.
    :param note: The admin's note, for a reissue or another mail that is marked as a correction.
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
    is_open: bool = False
    missed: dict[str, str] = field(default_factory=dict)
    max_tries: int | None = None
    version: int = field(default=2, kw_only=True)

    @property
    def run(self) -> RunId:
        return RunId(self.dag_id, self.run_id)

    @property
    def displayed_why(self) -> SendReason:
        """Return ``why`` for users. If a recall stopped a sending, a make-up run sends its correction."""
        return "reissued" if self.why == "asked" and self.note else self.why

    @property
    def missing(self) -> list[str]:
        """Return the sources that are known to have lacked their data."""
        return [source for source, result in self.answers.items() if not result.ready]

    def is_wrong(self, actions: DayActions) -> bool:
        """Check whether the actions on its report have recalled or replaced its data."""
        last_action = actions.latest(ActionKind.RECALL, ActionKind.REISSUE)
        return actions.blocking_action is not None or self.is_invalidated_by(last_action)

    def is_invalidated_by(self, action: AdminAction | None) -> bool:
        return action is not None and (self.after_reissue is None or action.at > self.after_reissue)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields


@dataclass(frozen=True)
class ReceiptPage(Record):
    """Receipts that are not in their revision: a later page, or those of a mapped task instance."""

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


def removed_reader_key(key: str) -> str:
    """Build the key that marks a notice as the last one for someone who is no longer a reader."""
    return revision_key(key, 0)


def delivery_key_from_notice(about: str) -> str:
    """Return the key of the delivery that a notice was about, also for a correction notice."""
    return about.rsplit("/", 2)[0] if about.endswith("/correction") else about

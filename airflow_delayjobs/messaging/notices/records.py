"""What the delay and completion tasks store."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.messaging.transport.sent_log import SentMessage, sent_from_version_1

NOTICES_KEY = "delayjobs_notices"
"""The XCom under which a mail task publishes its :class:`NoticeSummary`."""

RECEIPTS_KEY = "delayjobs_receipts"
"""The XCom under which a query mail publishes its :class:`MailReceipts`."""

THE_REPORT = ""
"""Stands for a report's task id where ``to`` is not a mapping."""


@dataclass(frozen=True)
class NoticeSummary(Record):
    """What a delay or completion task has done.

    :param sensors: The task ids of the sensors that it speaks for.
    :param late_reports: The reports that were seen to be late, and so need an ending.
    :param told: By recipient, what they were last told of each report.
    :param untold: How many it has not reached.
    """

    sensors: list[str] = field(default_factory=list)
    late_reports: list[str] = field(default_factory=list)
    told: dict[str, SentMessage] = field(default_factory=dict)
    untold: int = 0
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        told = {key: {"to": one.get("address", key), **one} for key, one in fields["told"].items()}
        return fields | {"told": {key: sent_from_version_1(one) for key, one in told.items()}}


@dataclass(frozen=True)
class MailReceipts(Record):
    """Who has a query mail. The lists hold addresses in lower case.

    After a worker was killed, some of ``to`` may have the mail without being in ``got``.

    :param to: Everyone that it is for.
    :param got: Those whose mail the server has taken since the task was last cleared.
    :param missed: Those to whom it was made ready, and could not be sent.
    :param had: Those who got it before the task was last cleared.
    :param empty: It was skipped for having no rows.
    :param skipped: Those who were left out for having no rows, while others had some.
    :param unread: Up to 50 values of a burst that have rows, and no reader of their own.
    :param saved_as: Where the file was saved, with no login or connection id.
    """

    to: list[str] = field(default_factory=list)
    got: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    had: list[str] = field(default_factory=list)
    empty: bool = False
    skipped: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    saved_as: str = ""
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class MailState(Record):
    """What a task that sends keeps in its state store, besides what it has sent.

    :param have_file: By report, whom its query mails had reached when the completion task last looked.
    """

    past: bool = False
    late_reports: list[str] = field(default_factory=list)
    have_file: dict[str, list[str]] = field(default_factory=dict)
    crashes: int = 0
    outage_since: IsoDatetime | None = None
    outage_max_tries: int | None = None
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class WatchResume(Record):
    """What a delay task hands back to its trigger.

    :param retry_groups: The groups that are late now. With a ``retry_at``, mail about them has yet to go.
    :param not_started: Those of ``seen_late`` that were late for not starting.
    :param was_late: Whether any report has been late.
    """

    run: Run
    seen_late: list[str]
    retry_at: IsoDatetime | None
    retry_groups: list[list[str]]
    not_started: list[str] = field(default_factory=list)
    was_late: bool = True
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class SeenLate(Record):
    """The delay trigger's event."""

    seen_late: list[str]
    not_started: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)

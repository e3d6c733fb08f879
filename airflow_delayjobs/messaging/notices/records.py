"""The records that the delay, completion and query mail tasks store."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.messaging.transport.sent_log import SentMessage, sent_from_version_1

NOTICES_KEY = "delayjobs_notices"
"""The XCom key of a delay or completion task's :class:`NoticeSummary`."""

RECEIPTS_KEY = "delayjobs_receipts"
"""The XCom key of a query mail's :class:`MailReceipts`."""

THE_REPORT = ""
"""The placeholder for the report's task id when ``to`` is not a mapping."""


@dataclass(frozen=True)
class NoticeSummary(Record):
    """The notices that a delay or completion task has sent.

    :param sensors: The task ids of the watched sensors.
    :param late_reports: The reports that were seen to be late, and so need an outcome notice.
    :param told: By recipient, the latest notice about each report.
    :param untold: The number of recipients that could not be reached.
    """

    sensors: list[str] = field(default_factory=list)
    late_reports: list[str] = field(default_factory=list)
    told: dict[str, SentMessage] = field(default_factory=dict)
    untold: int = 0
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        told = {key: {"to": entry.get("address", key), **entry} for key, entry in fields["told"].items()}
        return fields | {"told": {key: sent_from_version_1(entry) for key, entry in told.items()}}


@dataclass(frozen=True)
class MailReceipts(Record):
    """The delivery status of a query mail's recipients. Addresses are in lower case.

    If a worker was killed, some of ``to`` may have the mail without being listed in ``got``.

    :param to: All intended recipients.
    :param got: The recipients whose mail the server has accepted since the task was last cleared.
    :param missed: The recipients whose mail was prepared but could not be sent.
    :param had: The recipients who received it before the task was last cleared.
    :param empty: Whether the task was skipped because the result had no rows.
    :param skipped: The recipients who were skipped because they had no rows, while others had some.
    :param unread: Up to 50 burst values that have rows but no reader of their own.
    :param saved_as: Where the file was saved, without a login or connection id.
    :param timed_out: Whether its data disappeared after its sensor had succeeded, and did not return.
    """

    to: list[str] = field(default_factory=list)
    got: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    had: list[str] = field(default_factory=list)
    empty: bool = False
    skipped: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    saved_as: str = ""
    timed_out: bool = False
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class MailState(Record):
    """The state that a sending task keeps between tries, besides its sent log.

    :param past: Whether the run was found to be a past run, which sends no notices.
    :param have_file: By report, who had received its query mails when the completion task last ran.
    :param crashes: How often the trigger has crashed.
    :param outage_max_tries: The task's ``max_tries`` at ``outage_since``, used to detect a clear.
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
    """The state that a delay task passes to its trigger when it defers again.

    :param retry_groups: The sensor groups that are late now. With ``retry_at``, they have unsent notices.
    :param not_started: The sensors in ``seen_late`` that were late because they had not started.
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

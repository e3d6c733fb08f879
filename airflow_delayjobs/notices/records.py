"""What the delay and completion tasks store."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.common.stored import Moment, Record
from airflow_delayjobs.sending.sent import Sent, sent_from_version_1

NOTICES_KEY = "delayjobs_notices"
"""The XCom under which a mail task publishes its :class:`Notices`."""

THE_REPORT = ""
"""Stands for a report's task id where ``to`` is not a mapping."""


@dataclass(frozen=True)
class Notices(Record):
    """What a delay or completion task has done.

    :param sensors: The task ids of the sensors that it speaks for.
    :param late_reports: The reports that were seen to be late, and so need an ending.
    :param told: By recipient, what they were last told of each report.
    :param untold: How many it has not reached.
    """

    sensors: list[str] = field(default_factory=list)
    late_reports: list[str] = field(default_factory=list)
    told: dict[str, Sent] = field(default_factory=dict)
    untold: int = 0
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        told = {key: {"to": one.get("address", key), **one} for key, one in fields["told"].items()}
        return fields | {"told": {key: sent_from_version_1(one) for key, one in told.items()}}


@dataclass(frozen=True)
class MailState(Record):
    """What a task that sends keeps in its state store, besides what it has sent."""

    past: bool = False
    late_reports: list[str] = field(default_factory=list)
    crashes: int = 0
    outage_since: Moment | None = None
    outage_max_tries: int | None = None
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class WatchAgain(Record):
    """What a delay task hands back to its trigger. Mail about ``retry_groups`` has yet to go."""

    run: Run
    seen_late: list[str]
    retry_at: Moment | None
    retry_groups: list[list[str]]
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class SeenLate(Record):
    """The delay trigger's event."""

    seen_late: list[str]
    version: int = field(default=1, kw_only=True)

"""Work items: the reasons for which the desk must run."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from datetime import date
from enum import Enum
from typing import NamedTuple


class WorkKind(Enum):
    """What the desk must do. The name is hashed; the value is only a template for the log."""

    CREATE_BOOK = "create the book"
    APPLY_EDIT = "apply the edit of {subject}"
    APPLY_ACTION = "apply an admin's {subject}"
    REPORT_UNREADABLE = "report the unreadable record {subject}"
    CHECK_SOURCE = "check {subject} for {day}"
    RECHECK_SOURCE = "recheck {subject} for {day}"
    RECORD_INCIDENT = "record the incident of {subject} for {day}"
    RECORD_DELIVERY = "record the state of {subject} for {day}"
    SEARCH_RUNS = "search the runs of {subject}"
    LOOK_UP_DURATION = "look up how long {subject} for {day} should take"
    START_MAKE_UP = "start a make-up run of {subject} for {day}"
    START_REISSUE = "reissue {subject} for {day}"
    START_BATCH = "start to batch {subject}"
    ALERT_HANGING = "alert the admins that {subject} for {day} hangs"
    ALERT_ARCHIVE = "alert the admins that the archive cannot be written"
    NOTIFY_READERS = "notify the readers of {subject} for {day}"
    NOTIFY_OWNER = "notify the owner of {subject} for {day}"
    NOTIFY_OF_ANNOUNCEMENT = "forward the announcement about {subject} for {day}"
    NOTIFY_OF_OUTAGE = "announce the outage of {subject} on {day}"
    NOTIFY_OF_CHANGE = "report that the load of {subject} for {day} has changed"
    SEND_SUMMARY = "send the summary of {day}"


class Work(NamedTuple):
    """One reason for the desk to run.

    :param subject: What it concerns, such as the key of a delivery or a source.
    :param details: What distinguishes it from earlier work on the same subject, which the desk has handled.
    """

    kind: WorkKind
    subject: str = ""
    day: date | None = None
    details: tuple[str | int | date, ...] = ()

    def describe(self) -> str:
        text = self.kind.value.format(subject=self.subject, day=self.day)
        return f"{text} ({', '.join(map(str, self.details))})" if self.details else text


def hash_work(work: Collection[Work]) -> str:
    """Return a digest that does not depend on the order of the items, or "" if there are none."""
    if not work:
        return ""
    items = sorted(
        json.dumps([item.kind.name, item.subject, item.day, item.details], default=lambda at: at.isoformat())
        for item in work
    )
    return hashlib.sha256("\n".join(items).encode()).hexdigest()[:16]

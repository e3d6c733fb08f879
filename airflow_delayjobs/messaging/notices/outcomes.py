"""Compute a report's outcome for each reader, from the states of the tasks that send it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Literal, Protocol

from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES, FAILED_STATES
from airflow_delayjobs.messaging.notices.records import MailReceipts
from airflow_delayjobs.readiness.wait_state import Wait

_SendStatus = Literal["sent", "sent_to_some", "undelivered", "empty", "failed", "skipped"]


class DataReadiness(StrEnum):
    """How a report's wait for its data ended."""

    ARRIVED = "arrived"
    STARTED_LATE = "started_late"
    """The data was there at the first check, but that check was late."""
    TIMED_OUT = "gave_up"
    """The data was still missing at the deadline."""
    BY_HAND = "by_hand"
    UNCONFIRMED = "unconfirmed"
    """The check returned no result or an error, so the data may have been there."""


class Sensor(Protocol):
    """A sensor's task state, and the wait that it has published."""

    @property
    def state(self) -> str | None: ...

    @property
    def wait(self) -> Wait | None: ...


def readiness_from_sensors(missing: Sequence[Sensor]) -> DataReadiness:
    """Return how a report's wait ended, given its sensors that did not find their data."""
    if not missing:
        return DataReadiness.ARRIVED
    if any(sensor.wait and sensor.wait.timed_out for sensor in missing):
        return DataReadiness.TIMED_OUT
    return DataReadiness.BY_HAND if any(map(_was_ended_by_hand, missing)) else DataReadiness.UNCONFIRMED


def _was_ended_by_hand(sensor: Sensor) -> bool:
    was_still_waiting = sensor.wait is not None and sensor.wait.is_open
    return sensor.state == "success" or (sensor.state in ENDED_STATES and was_still_waiting)


@dataclass(frozen=True)
class SendingTask:
    """A task instance that sends the report. Only a query mail has ``receipts``."""

    state: str | None
    receipts: MailReceipts | None = None

    def status_for(self, reader: str | None) -> _SendStatus:
        """Return the send status for one reader, or for the task as a whole if ``reader`` is None."""
        if reader in self.skipped:
            return "empty"
        if self.state == "success" or reader in self._got:
            return "sent"
        if reader in self._missed:
            return "undelivered"
        if self._got:
            return "sent_to_some"
        if self.receipts and self.receipts.empty and self.state == "skipped":
            return "empty"
        return "failed" if self.state in FAILED_STATES else "skipped"

    @cached_property
    def skipped(self) -> frozenset[str]:
        """Return the readers of a burst who had no rows, and so got no mail."""
        return frozenset(self.receipts.skipped if self.receipts else ())

    @cached_property
    def _got(self) -> frozenset[str]:
        return frozenset(self.receipts.got if self.receipts else ())

    @cached_property
    def _missed(self) -> frozenset[str]:
        return frozenset(self.receipts.missed if self.receipts else ())


def compute_outcome(
    parts: Sequence[SendingTask],
    data: DataReadiness,
    later: Collection[str | None] = (),
    mails: Sequence[SendingTask] = (),
    was_let_through: bool = False,
) -> ReportEvent:
    """Compute a report's outcome. For a query mail's recipient, it depends on the mails addressed to them.

    :param parts: The task instances that send the report.
    :param later: The states of later tasks. Their success proves nothing, but their failure counts.
    :param mails: Query mails among the other tasks. A failure after them does not undo their delivery.
    :param was_let_through: All its sensors succeeded, with or without their data.
    """
    query_mails = [part for part in parts if part.receipts]
    if query_mails and not any(part.status_for(None) in ("sent", "sent_to_some") for part in query_mails):
        parts = query_mails  # The mail is the report, even if other tasks succeeded.
    part_failed = any(part.state in FAILED_STATES for part in parts)
    statuses: set[_SendStatus] = {part.status_for(None) for part in parts}
    if "failed" in later or ("upstream_failed" in later and not part_failed):
        statuses = {"failed"}
    elif statuses == {"skipped"} and any(mail.status_for(None) == "empty" for mail in mails):
        statuses = {"empty"}

    def build_event(statuses: set[_SendStatus]) -> ReportEvent:
        if statuses & {"sent", "sent_to_some"}:
            return _build_sent_event(statuses, data)
        return ReportEvent(NoticeKind.NOT_COMING, _find_unsent_reason(statuses, data, was_let_through))

    common = build_event(statuses)
    skipped = {reader for part in (*parts, *mails) for reader in part.skipped}
    instead = {}
    for reader, own in _statuses_by_reader(mails).items():
        was_tried = bool(own & {"sent", "sent_to_some", "undelivered"})
        if (was_tried and common.kind is NoticeKind.NOT_COMING) or (reader in skipped and not was_tried):
            instead[reader] = build_event(own)
    shared = {part.status_for(None) for part in parts if not part.receipts}
    for reader, own in _statuses_by_reader(parts).items():
        has_nothing = reader in skipped and own == {"empty"}  # Even if other tasks succeeded.
        instead[reader] = build_event(own | (shared - {"sent"} if has_nothing else shared))
    return replace(common, overrides=instead)


def _statuses_by_reader(parts: Sequence[SendingTask]) -> dict[str, set[_SendStatus]]:
    statuses: dict[str, set[_SendStatus]] = defaultdict(set)
    for part in parts:
        for reader in part.receipts.to if part.receipts else ():
            statuses[reader].add(part.status_for(reader))
    return statuses


def _build_sent_event(statuses: set[_SendStatus], data: DataReadiness) -> ReportEvent:
    has_data = data in (DataReadiness.ARRIVED, DataReadiness.STARTED_LATE)
    if statuses & {"failed", "undelivered"}:
        return ReportEvent(NoticeKind.INCOMPLETE, Reason.IN_PART if has_data else Reason.IN_PART_WITHOUT_DATA)
    if not has_data:
        return ReportEvent(
            NoticeKind.INCOMPLETE,
            Reason.SENT_AT_DEADLINE if data is DataReadiness.TIMED_OUT else Reason.BY_HAND,
        )
    if "sent_to_some" in statuses:
        return ReportEvent(NoticeKind.READY, Reason.NOT_TO_ALL)
    return ReportEvent(
        NoticeKind.READY, Reason.STARTED_LATE if data is DataReadiness.STARTED_LATE else Reason.ARRIVED
    )


def _find_unsent_reason(statuses: set[_SendStatus], data: DataReadiness, was_let_through: bool) -> Reason:
    has_data = data in (DataReadiness.ARRIVED, DataReadiness.STARTED_LATE)
    if "undelivered" in statuses:
        return Reason.UNDELIVERED
    if "empty" in statuses and "failed" not in statuses:
        return Reason.EMPTY if has_data else Reason.EMPTY_WITHOUT_DATA
    if has_data:
        return Reason.SKIPPED if statuses == {"skipped"} else Reason.NOT_MADE
    if was_let_through and "failed" in statuses:
        return Reason.FAILED
    if data is DataReadiness.BY_HAND and "failed" not in statuses:
        return Reason.CALLED_OFF
    return Reason.NO_DATA if data is DataReadiness.TIMED_OUT else Reason.UNCONFIRMED

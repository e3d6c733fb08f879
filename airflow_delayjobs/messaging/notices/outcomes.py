"""How a report ended, for each of its readers, from the tasks that send it."""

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

_Fate = Literal["went", "went_to_some", "undelivered", "empty", "failed", "skipped"]


class DataReadiness(StrEnum):
    """How a report's wait for its data ended."""

    ARRIVED = "arrived"
    STARTED_LATE = "started_late"
    """It was there at the first check, which came late."""
    GAVE_UP = "gave_up"
    """The source said "not yet" until the deadline."""
    BY_HAND = "by_hand"
    UNCONFIRMED = "unconfirmed"
    """The source gave no answer, or an error, so it may well have had the data."""


class Sensor(Protocol):
    """A sensor's task state, and what it has published."""

    @property
    def state(self) -> str | None: ...

    @property
    def wait(self) -> Wait | None: ...


def readiness_from_sensors(missing: Sequence[Sensor]) -> DataReadiness:
    """How a report's wait ended, given those of its sensors that have not seen their data."""
    if not missing:
        return DataReadiness.ARRIVED
    if any(sensor.wait and sensor.wait.timed_out for sensor in missing):
        return DataReadiness.GAVE_UP
    return DataReadiness.BY_HAND if any(map(_was_marked, missing)) else DataReadiness.UNCONFIRMED


def _was_marked(sensor: Sensor) -> bool:
    was_still_waiting = sensor.wait is not None and sensor.wait.is_open
    return sensor.state == "success" or (sensor.state in ENDED_STATES and was_still_waiting)


@dataclass(frozen=True)
class SendingTask:
    """A task that sends the report, or one copy of it. Only a query mail has ``receipts``."""

    state: str | None
    receipts: MailReceipts | None = None

    def fate(self, reader: str | None) -> _Fate:
        if reader in self.skipped:
            return "empty"
        if self.state == "success" or reader in self._got:
            return "went"
        if self.receipts and reader in self._missed:
            return "undelivered"
        if self._got:
            return "went_to_some"
        if self.receipts and self.receipts.empty and self.state == "skipped":
            return "empty"
        return "failed" if self.state in FAILED_STATES else "skipped"

    @cached_property
    def skipped(self) -> frozenset[str]:
        """The readers of a burst who had no rows, and so no mail."""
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
) -> ReportEvent:
    """A report's ending. Whoever a query mail was for is judged by the mails that were for them.

    :param later: The states of later steps whose success says nothing, but whose failure does.
    :param mails: Query mails among the other steps. What follows them cannot take a mail back.
    """
    tried = [part for part in parts if part.receipts]
    if tried and not any(part.fate(None) in ("went", "went_to_some") for part in tried):
        parts = tried  # the mail is the report, whatever succeeded beside it
    explained = any(part.state in FAILED_STATES for part in parts)
    fates: set[_Fate] = {part.fate(None) for part in parts}
    if "failed" in later or ("upstream_failed" in later and not explained):
        fates = {"failed"}
    elif fates == {"skipped"} and any(mail.fate(None) == "empty" for mail in mails):
        fates = {"empty"}
    common = _fact(fates, data)
    skipped = {reader for part in (*parts, *mails) for reader in part.skipped}
    instead = {}
    for reader, theirs in _by_reader(mails).items():
        was_tried = bool(theirs & {"went", "went_to_some", "undelivered"})
        if (was_tried and common.kind is NoticeKind.NOT_COMING) or (reader in skipped and not was_tried):
            instead[reader] = _fact(theirs, data)
    shared = {part.fate(None) for part in parts if not part.receipts}
    for reader, theirs in _by_reader(parts).items():
        has_nothing = reader in skipped and theirs == {"empty"}  # whatever succeeded beside the mail
        instead[reader] = _fact(theirs | (shared - {"went"} if has_nothing else shared), data)
    return replace(common, instead=instead)


def _by_reader(parts: Sequence[SendingTask]) -> dict[str, set[_Fate]]:
    fates: dict[str, set[_Fate]] = defaultdict(set)
    for part in parts:
        for reader in part.receipts.to if part.receipts else ():
            fates[reader].add(part.fate(reader))
    return fates


def _fact(fates: set[_Fate], data: DataReadiness) -> ReportEvent:
    if fates & {"went", "went_to_some"}:
        return _of_report_that_went(fates, data)
    return ReportEvent(NoticeKind.NOT_COMING, _why_it_did_not_go(fates, data))


def _of_report_that_went(fates: set[_Fate], data: DataReadiness) -> ReportEvent:
    has_data = data in (DataReadiness.ARRIVED, DataReadiness.STARTED_LATE)
    if fates & {"failed", "undelivered"}:
        return ReportEvent(NoticeKind.INCOMPLETE, Reason.IN_PART if has_data else Reason.IN_PART_WITHOUT_DATA)
    if not has_data:
        return ReportEvent(
            NoticeKind.INCOMPLETE, Reason.WENT_AHEAD if data is DataReadiness.GAVE_UP else Reason.BY_HAND
        )
    if "went_to_some" in fates:
        return ReportEvent(NoticeKind.READY, Reason.NOT_TO_ALL)
    return ReportEvent(
        NoticeKind.READY, Reason.STARTED_LATE if data is DataReadiness.STARTED_LATE else Reason.ARRIVED
    )


def _why_it_did_not_go(fates: set[_Fate], data: DataReadiness) -> Reason:
    has_data = data in (DataReadiness.ARRIVED, DataReadiness.STARTED_LATE)
    if "undelivered" in fates:
        return Reason.UNDELIVERED
    if "empty" in fates and "failed" not in fates:
        return Reason.EMPTY if has_data else Reason.EMPTY_WITHOUT_DATA
    if has_data:
        return Reason.SKIPPED if fates == {"skipped"} else Reason.NOT_MADE
    if data is DataReadiness.BY_HAND and "failed" not in fates:
        return Reason.CALLED_OFF
    return Reason.NO_DATA if data is DataReadiness.GAVE_UP else Reason.UNCONFIRMED

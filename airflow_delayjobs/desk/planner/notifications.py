"""The types of pending notification in a day's plan, and how each is recorded once it has been sent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, datetime

from airflow_delayjobs.desk.model.day_records import DayRecord
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice
from airflow_delayjobs.desk.planner.work import Work, WorkKind
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent

SUMMARY_KEY = "/summary"
"""The morning summary's key in the sent log."""
NOT_COMING_TO_SOME = "not_coming_to_some"
"""A delivery's ``last_news`` after a "not coming" that was sent only to those who were waiting for it."""


@dataclass(frozen=True)
class Notification(ABC):
    """Something that people must be notified of now. One message may cover several notifications.

    :param subject: The key of the delivery or source that it concerns.
    :param key: Its key in the sent log, and in ``UndeliveredNotice.about``.
    """

    subject: str
    key: str

    @abstractmethod
    def to_work(self, day: date) -> Work:
        """Return the work item that wakes the desk to send it."""

    @abstractmethod
    def mark_sent(self, record: DayRecord) -> DayRecord:
        """Return the day's record, changed so that this notification is not planned again."""

    def is_among(self, keys: Collection[str]) -> bool:
        return self.key in keys


@dataclass(frozen=True)
class DeliveryNotification(Notification):
    """A delivery's delay or outcome, for its readers.

    :param is_for_all: If False, only those who have already had a notice about the delivery get it.
    """

    event: ReportEvent
    is_for_all: bool

    @property
    def stored_value(self) -> str:
        """Return the value for ``DeliveryRecord.last_news``.

        A report that was at risk, or held as announced, may still need a "delayed" of its own.
        """
        kind, reason = self.event.kind, self.event.reason
        if kind is NoticeKind.NOT_COMING and not self.is_for_all:
            return NOT_COMING_TO_SOME
        return str(reason if reason in (Reason.AT_RISK, Reason.PLANNED) else kind)

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.NOTIFY_READERS, self.subject, day, (self.event.kind,))

    def mark_sent(self, record: DayRecord) -> DayRecord:
        delivery = replace(record.deliveries[self.subject], last_news=self.stored_value)
        return replace(record, deliveries=record.deliveries | {self.subject: delivery})


@dataclass(frozen=True)
class CorrectionNotification(Notification):
    """A new state of a recalled or reissued delivery, for those who have the wrong revision."""

    event_key: str

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.NOTIFY_READERS, self.subject, day, (self.event_key,))

    def mark_sent(self, record: DayRecord) -> DayRecord:
        return set_correction_notified(record, self.subject, True)

    def is_among(self, keys: Collection[str]) -> bool:
        """Match the key of any revision, since the sent log has one key for each wrong revision."""
        return self.subject in find_corrected_deliveries(keys)


@dataclass(frozen=True)
class IncidentNotification(Notification):
    """A late source, or the outcome of its incident, for its owners."""

    kind: NoticeKind

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.NOTIFY_OWNER, self.key, day, (self.kind,))

    def mark_sent(self, record: DayRecord) -> DayRecord:
        incident = replace(record.incidents[self.subject], last_news=str(self.kind))
        return replace(record, incidents=record.incidents | {self.subject: incident})


@dataclass(frozen=True)
class LoadFailureNotification(Notification):
    """The first failure of a source's load in an incident, for its owners."""

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.NOTIFY_OWNER, self.key, day)

    def mark_sent(self, record: DayRecord) -> DayRecord:
        incident = replace(record.incidents[self.subject], failure_notified=True)
        return replace(record, incidents=record.incidents | {self.subject: incident})


@dataclass(frozen=True)
class AnnouncementNotification(Notification):
    """An admin's announcement about a late source, for the readers of the reports that it holds."""

    announced_at: datetime

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.NOTIFY_OF_ANNOUNCEMENT, self.subject, day, (self.announced_at,))

    def mark_sent(self, record: DayRecord) -> DayRecord:
        incident = replace(record.incidents[self.subject], passed_on=self.announced_at)
        return replace(record, incidents=record.incidents | {self.subject: incident})


@dataclass(frozen=True)
class OutageNotification(Notification):
    """A planned outage of a source, for the readers of the reports that need it."""

    announced_at: datetime

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.NOTIFY_OF_OUTAGE, self.subject, day, (self.announced_at,))

    def mark_sent(self, record: DayRecord) -> DayRecord:
        return replace(record, planned_told=record.planned_told | {self.subject: self.announced_at})


@dataclass(frozen=True)
class ChangeNotification(Notification):
    """A load that changed after its reports were sent, for the source's owners and the admins."""

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.NOTIFY_OF_CHANGE, self.subject, day, (self.key,))

    def mark_sent(self, record: DayRecord) -> DayRecord:
        return set_change_notified(record, self.subject, True)


@dataclass(frozen=True)
class SummaryNotification(Notification):
    """The morning summary."""

    subject: str = ""
    key: str = SUMMARY_KEY

    def to_work(self, day: date) -> Work:
        return Work(WorkKind.SEND_SUMMARY, day=day)

    def mark_sent(self, record: DayRecord) -> DayRecord:
        return replace(record, has_summary=True)


def find_corrected_deliveries(keys: Collection[str]) -> set[str]:
    """Return the keys of the deliveries whose corrections are among these keys of the sent log."""
    return {delivery_key_from_notice(key) for key in keys if delivery_key_from_notice(key) != key}


def set_correction_notified(record: DayRecord, key: str, is_notified: bool) -> DayRecord:
    delivery = record.deliveries[key]
    correction = delivery.correction and replace(delivery.correction, is_told=is_notified)
    return replace(record, deliveries=record.deliveries | {key: replace(delivery, correction=correction)})


def set_change_notified(record: DayRecord, source: str, is_notified: bool) -> DayRecord:
    recheck = record.rechecks[source]
    change = recheck.change and replace(recheck.change, is_told=is_notified)
    return replace(record, rechecks=record.rechecks | {source: replace(recheck, change=change)})

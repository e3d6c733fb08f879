"""Report events, and the notices that are due given what each recipient has already been sent."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from airflow_delayjobs.messaging.transport.addresses import is_mail


class Reason(StrEnum):
    """Why a report is in its state.

    ``words`` describes the reason on the page and in the log. The text for readers is in ``sentences/``.
    """

    words: str

    def __new__(cls, value: str, words: str = "") -> Reason:
        reason = str.__new__(cls, value)
        reason._value_, reason.words = value, words
        return reason

    NONE = ""

    # Not sent yet.
    AT_RISK = "at_risk", "it needs a source that is late"
    PLANNED = "planned", "its source is late, as was announced"
    ON_COURSE = "on_course", "its sources are no longer late"
    NOT_STARTED = "not_started", "no run has taken it up yet"
    OVERDUE = "overdue", "it is still being made"
    NEEDS_REPORT = "needs_report", "it needs another report, which has not been sent yet"
    RECALLED = "recalled", "its data has been recalled"

    # Sent complete.
    ARRIVED = "arrived"
    SENT = "gone_out"
    STARTED_LATE = "started_late", "it started late"
    NOT_TO_ALL = "not_to_all", "some readers were not reached"

    # Sent incomplete.
    SENT_AT_DEADLINE = "went_ahead", "it was sent at the deadline, without its data"
    BY_HAND = "by_hand", "it was released by hand, without its data"
    INPUT_INCOMPLETE = "input_incomplete", "a report that it needs was incomplete"
    IN_PART = "in_part", "only part of it was sent"
    IN_PART_WITHOUT_DATA = "in_part_without_data", "only part of it was sent, without its data"

    # Not sent, because its data was missing.
    NO_DATA = "no_data", "its data did not come in time"
    UNCONFIRMED = "unconfirmed", "its data was not confirmed"
    CALLED_OFF = "called_off", "it was called off"
    EMPTY_WITHOUT_DATA = "empty_without_data", "there was nothing to report, but its data was not confirmed"

    # Not sent, for another reason.
    INPUT_NOT_COMING = "input_not_coming", "a report that it needs is not coming"
    NOT_MADE = "not_made", "its task failed"
    FAILED = "failed", "its task failed"
    SKIPPED = "skipped", "its task was skipped"
    UNDELIVERED = "undelivered", "its mail could not be delivered"
    EMPTY = "empty", "there was nothing to report"
    WITHDRAWN = "withdrawn", "it was taken off the day's list"
    PAUSED = "paused", "its DAG is paused"
    NEVER_STARTED = "never_started", "no run took it up"
    MISSED = "missed", "it was missed: no run took it up within 24 hours"
    UNFINISHED = "unfinished", "it never finished"
    GONE = "gone", "its catalog is gone"
    BAD_ROW = "bad_row", "its row has a mistake"

    # Sent with wrong data.
    NOT_OURS = "not_ours", "another DAG makes it, which the desk only watches"
    NO_LONGER_YOURS = "no_longer_yours"


MISSING_DATA_REASONS = frozenset(
    {
        Reason.SENT_AT_DEADLINE,
        Reason.BY_HAND,
        Reason.IN_PART_WITHOUT_DATA,
        Reason.NO_DATA,
        Reason.UNCONFIRMED,
        Reason.CALLED_OFF,
        Reason.EMPTY_WITHOUT_DATA,
    }
)
"""The reasons that are caused by a source."""
INPUT_REASONS = frozenset({Reason.INPUT_INCOMPLETE, Reason.INPUT_NOT_COMING})
"""The reasons that are caused by a source only if the input report's reason was."""


class NoticeKind(StrEnum):
    """What a notice says about a report, ordered from worst to best.

    A recipient's notices only advance in this order, so "not coming" never follows "ready".
    """

    DELAYED = "delayed"
    ON_COURSE = "on_course"
    """The report was at risk before its due time, and no longer is."""
    NOT_COMING = "not_coming"
    INCOMPLETE = "incomplete"
    READY = "ready"


KINDS = tuple(map(str, NoticeKind))
OUTCOMES = (NoticeKind.NOT_COMING, NoticeKind.INCOMPLETE, NoticeKind.READY)


@dataclass(frozen=True)
class ReportEvent:
    """The current state of one report, as a notice would describe it.

    :param notifies_all: False if the event is only included in a notice that is sent for other events.
    :param overrides: Overrides by recipient, such as for one whom the report did not reach.
    :param after_all: Whether the report was sent after this recipient was notified that it is not coming.
    """

    kind: NoticeKind
    reason: Reason = Reason.NONE
    notifies_all: bool = True
    overrides: Mapping[str, ReportEvent] = field(default_factory=dict)
    after_all: bool = False

    def for_recipient(self, recipient: str) -> ReportEvent:
        return self.overrides.get(recipient, self)


@dataclass(frozen=True)
class PendingNotice:
    """One notice to send. It holds either delays or outcomes, never both."""

    recipient: str
    events: dict[str, ReportEvent]

    @property
    def kind(self) -> str:
        """Return the worst kind among the events. "on_course" counts as the best here."""
        kinds = {event.kind for event in self.events.values()}
        return str(min(kinds - {NoticeKind.ON_COURSE}, key=KINDS.index, default=NoticeKind.ON_COURSE))

    @property
    def kinds(self) -> dict[str, str]:
        """Return each report's kind, in the form that is stored."""
        return {report: str(event.kind) for report, event in self.events.items()}


def pending_notices(
    events: Mapping[str, ReportEvent],
    readers: Mapping[str, Collection[str]],
    notified: Mapping[str, Mapping[str, str]],
) -> list[PendingNotice]:
    """Return the notices that are due.

    Anyone who was notified about a report also gets its outcome, even if they are no longer its reader.

    :param events: By report. A report with nothing to announce has no entry.
    :param readers: Each recipient's reports.
    :param notified: By recipient and report, the kind of the latest notice.
    """
    order = {report: index for index, report in enumerate(events)}
    notices = []
    for recipient in {**readers, **notified}:
        last_kinds = notified.get(recipient, {})
        reports = sorted(order.keys() & {*readers.get(recipient, ()), *last_kinds}, key=order.__getitem__)
        current = {report: events[report].for_recipient(recipient) for report in reports}
        new = {
            report: event for report, event in current.items() if _is_new(event.kind, last_kinds.get(report))
        }
        outcomes = {
            report: _mark_after_all(event, last_kinds.get(report))
            for report, event in new.items()
            if event.kind != NoticeKind.DELAYED
        }
        delays = {report: event for report, event in new.items() if event.kind == NoticeKind.DELAYED}
        in_order = (outcomes, delays)
        if not is_mail(recipient):
            # A channel does not get the mailed report, so it always needs the outcome. Delays come first,
            # so that a pager is not resolved and then triggered again.
            outcomes |= {
                report: replace(event, notifies_all=True)
                for report, event in outcomes.items()
                if report in last_kinds
            }
            in_order = (delays, outcomes)
        notices += [
            PendingNotice(recipient, batch)
            for batch in in_order
            if any(event.notifies_all for event in batch.values())
        ]
    return notices


def _mark_after_all(event: ReportEvent, last_kind: str | None) -> ReportEvent:
    """Force a notice for a report that is sent after "not coming", even if it arrives by mail."""
    return replace(event, notifies_all=True, after_all=True) if last_kind == NoticeKind.NOT_COMING else event


def _is_new(kind: str, last_kind: str | None) -> bool:
    return last_kind is None or KINDS.index(kind) > KINDS.index(last_kind)

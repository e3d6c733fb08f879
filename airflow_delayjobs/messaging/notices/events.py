"""Why a report is as it is.

Who must hear what, given what is so and what they were told.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from airflow_delayjobs.messaging.transport.addresses import is_mail


class Reason(StrEnum):
    """Each has its ``words`` for the page and the log. What readers are told is in ``sentences/``."""

    words: str

    def __new__(cls, value: str, words: str = "") -> Reason:
        reason = str.__new__(cls, value)
        reason._value_, reason.words = value, words
        return reason

    NONE = ""

    # It has not gone yet.
    AT_RISK = "at_risk", "it needs a source that is late"
    PLANNED = "planned", "its source is late, as was announced"
    ON_COURSE = "on_course", "its sources are no longer late"
    NOT_STARTED = "not_started", "no run has taken it up yet"
    OVERDUE = "overdue", "it is still being made"
    NEEDS_REPORT = "needs_report", "it needs another report, which has not gone yet"
    RECALLED = "recalled", "its data has been recalled"

    # It went whole.
    ARRIVED = "arrived"
    GONE_OUT = "gone_out"
    STARTED_LATE = "started_late", "it started late"
    NOT_TO_ALL = "not_to_all", "some readers were not reached"

    # It went, but not whole.
    WENT_AHEAD = "went_ahead", "it went at the deadline, without its data"
    BY_HAND = "by_hand", "it was released by hand, without its data"
    INPUT_INCOMPLETE = "input_incomplete", "a report that it needs was incomplete"
    IN_PART = "in_part", "only part of it went"
    IN_PART_WITHOUT_DATA = "in_part_without_data", "only part of it went, without its data"

    # It did not go, for want of its data.
    NO_DATA = "no_data", "its data did not come in time"
    UNCONFIRMED = "unconfirmed", "its data was not confirmed"
    CALLED_OFF = "called_off", "it was called off"
    EMPTY_WITHOUT_DATA = "empty_without_data", "there was nothing to report, but its data was not confirmed"

    # It did not go, for another cause.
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

    # It went, and was wrong.
    NOT_OURS = "not_ours", "another DAG makes it, which the desk only watches"
    NO_LONGER_YOURS = "no_longer_yours"


MISSING_DATA_REASONS = frozenset(
    {
        Reason.WENT_AHEAD,
        Reason.BY_HAND,
        Reason.IN_PART_WITHOUT_DATA,
        Reason.NO_DATA,
        Reason.UNCONFIRMED,
        Reason.CALLED_OFF,
        Reason.EMPTY_WITHOUT_DATA,
    }
)
"""A source is to blame for these."""
INPUT_REASONS = frozenset({Reason.INPUT_INCOMPLETE, Reason.INPUT_NOT_COMING})
"""For these, one is to blame only if it was for the other report."""


class NoticeKind(StrEnum):
    """What a notice says of a report, from worst to best.

    News only gets better: whoever has a report never hears that it is not coming.
    """

    DELAYED = "delayed"
    ON_COURSE = "on_course"
    """It was at risk before its time, and no longer is."""
    NOT_COMING = "not_coming"
    INCOMPLETE = "incomplete"
    READY = "ready"


KINDS = tuple(map(str, NoticeKind))
OUTCOMES = (NoticeKind.NOT_COMING, NoticeKind.INCOMPLETE, NoticeKind.READY)


@dataclass(frozen=True)
class ReportEvent:
    """What is so about one report.

    :param worth_a_notice: False for what only goes along with other news.
    :param instead: By recipient, what is so for them, such as one whom the report did not reach.
    :param after_all: It has gone, and this recipient has heard that it is not coming.
    """

    kind: NoticeKind
    reason: Reason = Reason.NONE
    notifies_all: bool = True
    instead: Mapping[str, ReportEvent] = field(default_factory=dict)
    after_all: bool = False

    def for_recipient(self, recipient: str) -> ReportEvent:
        return self.instead.get(recipient, self)


@dataclass(frozen=True)
class PendingNotice:
    """One notice to send. It is all delays, or all endings."""

    recipient: str
    events: dict[str, ReportEvent]

    @property
    def kind(self) -> str:
        """That of the worst news in it. "on_course" is the best, though more may follow it."""
        kinds = {fact.kind for fact in self.events.values()}
        return str(min(kinds - {NoticeKind.ON_COURSE}, key=KINDS.index, default=NoticeKind.ON_COURSE))

    @property
    def kinds(self) -> dict[str, str]:
        """By report, as they are stored."""
        return {report: str(fact.kind) for report, fact in self.events.items()}


def pending_notices(
    facts: Mapping[str, ReportEvent],
    readers: Mapping[str, Collection[str]],
    told: Mapping[str, Mapping[str, str]],
) -> list[PendingNotice]:
    """Whoever was told of a report hears how it ends, even if they are no longer its reader.

    :param facts: By report. A report of which there is nothing to say has none.
    :param readers: Each recipient's reports.
    :param told: By recipient and report, the kind of notice that they had last.
    """
    order = {report: place for place, report in enumerate(facts)}
    found = []
    for recipient in {**readers, **told}:
        heard = told.get(recipient, {})
        theirs = sorted(order.keys() & {*readers.get(recipient, ()), *heard}, key=order.__getitem__)
        true = {report: facts[report].for_recipient(recipient) for report in theirs}
        new = {report: fact for report, fact in true.items() if _is_news(fact.kind, heard.get(report))}
        endings = {
            report: _ending_for(fact, heard.get(report))
            for report, fact in new.items()
            if fact.kind != NoticeKind.DELAYED
        }
        delays = {report: fact for report, fact in new.items() if fact.kind == NoticeKind.DELAYED}
        in_order = (endings, delays)
        if not is_mail(recipient):
            # A report that arrives by mail does not end the story that a chat was told. And with delays
            # first, a pager is not resolved only to go off again.
            endings |= {
                report: replace(fact, notifies_all=True)
                for report, fact in endings.items()
                if report in heard
            }
            in_order = (delays, endings)
        found += [
            PendingNotice(recipient, some) for some in in_order if any(f.notifies_all for f in some.values())
        ]
    return found


def _ending_for(fact: ReportEvent, heard: str | None) -> ReportEvent:
    """A report that comes after "not coming" needs a word of why, even if it comes by mail."""
    return replace(fact, notifies_all=True, after_all=True) if heard == NoticeKind.NOT_COMING else fact


def _is_news(kind: str, heard: str | None) -> bool:
    return heard is None or KINDS.index(kind) > KINDS.index(heard)

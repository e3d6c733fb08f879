"""The states of deliveries, incidents and corrections, and what each means for notices and the page.

To add a state, add a member to ``DeliveryState``, and return it from a rule in ``status/delivery.py``.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from airflow_delayjobs.messaging.notices.events import NoticeKind


class Grade(StrEnum):
    """How a delivery counts in the statistics. Each value is a field of ``ReportCounts``."""

    ON_TIME = "on_time"
    LATE = "late"
    INCOMPLETE = "incomplete"
    NOT_SENT = "not_sent"


@dataclass(frozen=True)
class StateInfo:
    """The properties of a delivery state.

    :param label: Its label on the page.
    :param tone: The label's colour.
    :param outcome: The kind of notice that readers get. A state without one is open: the desk keeps following
        it.
    :param notifies_all: Even readers who had no earlier notice are notified of the outcome.
    :param was_sent: Readers have the report.
    :param grade: How the outcome counts in the statistics; ON_TIME becomes LATE if it was sent late. An
        outcome without a grade means that the delivery was not expected after all.
    :param may_become: The only states that can follow, so an empty tuple makes it final. None allows any
        state, as after a clear or an edit.
    """

    label: str
    tone: Literal["plain", "good", "warn", "bad"] = "plain"
    outcome: NoticeKind | None = None
    notifies_all: bool = False
    was_sent: bool = False
    grade: Grade | None = None
    may_become: tuple[str, ...] | None = None


class DeliveryState(StrEnum):
    """The state of a delivery."""

    info: StateInfo

    def __new__(cls, value: str, info: StateInfo) -> DeliveryState:
        state = str.__new__(cls, value)
        state._value_, state.info = value, info
        return state

    UPCOMING = "upcoming", StateInfo("Not due yet")
    STARTING = "starting", StateInfo("Starting")
    HELD = "held", StateInfo("Held", "warn")
    RELEASED = "released", StateInfo("Being made")
    READY = (
        "ready",
        StateInfo("Sent", "good", NoticeKind.READY, was_sent=True, grade=Grade.ON_TIME, may_become=()),
    )
    INCOMPLETE = (
        "incomplete",
        StateInfo(
            "Sent incomplete",
            "warn",
            NoticeKind.INCOMPLETE,
            notifies_all=True,
            was_sent=True,
            grade=Grade.INCOMPLETE,
            may_become=("ready",),
        ),
    )
    NOT_COMING = (
        "not_coming",
        StateInfo("Not coming", "bad", NoticeKind.NOT_COMING, notifies_all=True, grade=Grade.NOT_SENT),
    )
    EMPTY = "empty", StateInfo("Nothing to send", "plain", NoticeKind.NOT_COMING)
    WITHDRAWN = "withdrawn", StateInfo("Taken off the list", "plain", NoticeKind.NOT_COMING)
    PAUSED = "paused", StateInfo("Paused", "plain", NoticeKind.NOT_COMING)

    @property
    def is_open(self) -> bool:
        return self.info.outcome is None

    @property
    def is_in_progress(self) -> bool:
        """Check whether the delivery is due and has not ended."""
        return self.is_open and self is not DeliveryState.UPCOMING

    @property
    def was_sent(self) -> bool:
        return self.info.was_sent

    @property
    def is_final(self) -> bool:
        return self.info.may_become == ()

    @property
    def is_expected(self) -> bool:
        return self.is_open or self.info.grade is not None

    def may_become(self, other: DeliveryState) -> bool:
        allowed = self.info.may_become
        return other is self or allowed is None or other in allowed


STATE_BY_OUTCOME = {
    NoticeKind.READY: DeliveryState.READY,
    NoticeKind.INCOMPLETE: DeliveryState.INCOMPLETE,
    NoticeKind.NOT_COMING: DeliveryState.NOT_COMING,
}


class IncidentState(StrEnum):
    """The state of a late source, with the kind of notice for its owner. Any state can become ARRIVED."""

    notice_kind: NoticeKind

    def __new__(cls, value: str, notice_kind: NoticeKind) -> IncidentState:
        state = str.__new__(cls, value)
        state._value_, state.notice_kind = value, notice_kind
        return state

    OPEN = "open", NoticeKind.DELAYED
    ARRIVED = "landed", NoticeKind.READY
    RELEASED = "released", NoticeKind.INCOMPLETE
    GAVE_UP = "gave_up", NoticeKind.NOT_COMING


class CorrectionState(StrEnum):
    """The state of a delivery that was sent with wrong data, with its label and colour on the page."""

    label: str
    tone: str

    def __new__(cls, value: str, words: str, tone: str) -> CorrectionState:
        state = str.__new__(cls, value)
        state._value_, state.label, state.tone = value, words, tone
        return state

    WITHDRAWN = "withdrawn", "Withdrawn", "bad"
    UNDER_WAY = "being_corrected", "Being corrected", "warn"
    CORRECTED = "corrected", "Corrected", "good"
    NOT_REPLACED = "not_replaced", "Wrong, not replaced", "bad"

    @property
    def is_outcome(self) -> bool:
        return self in (CorrectionState.CORRECTED, CorrectionState.NOT_REPLACED)


class SourceEffect(StrEnum):
    """The effect of a late source on one report that needs it."""

    AT_RISK = "at_risk"
    """The report is not due yet."""
    HELD = "held"
    WAITS_FOR_OTHER = "waits_for_other"
    """This source has released the report, but another still holds it."""
    SENT_WITHOUT = "went_without"
    """The report was sent, or is being sent, without this source's data."""
    LOST = "lost"
    """This source's wait ended in a way that blocks the report."""
    CALLED_OFF = "called_off"
    """The report is not coming, for a reason other than this source."""
    FREED = "freed"
    """The report waited for this source, whose data has arrived."""

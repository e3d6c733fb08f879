"""The states of a delivery and of an incident, and what each means to the desk, the notices and the page.

To add a state, add a line to ``DeliveryState``, and return it from a rule in ``status.py``.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from airflow_delayjobs.messaging.notices.events import NoticeKind


class Grade(StrEnum):
    """How a delivery counts in a month. Each is a field of ``Tally``."""

    ON_TIME = "on_time"
    LATE = "late"
    INCOMPLETE = "incomplete"
    NOT_SENT = "not_sent"


@dataclass(frozen=True)
class StateInfo:
    """What follows from a delivery's being in a state.

    :param words: Its name on the page, where it has the colour of its ``tone``.
    :param ending: What readers hear of it. A state with none is open: the desk keeps following it.
    :param tells_all: Even readers who had heard nothing hear that ending.
    :param went: Readers have the report.
    :param grade: How an ending counts in a month, ON_TIME only if it was. With none, it was not owed.
    :param may_become: The only states that can follow it, so with an empty tuple it is final. If this is
        not given, any state can follow, as after a clear or an edit.
    """

    words: str
    tone: Literal["plain", "good", "warn", "bad"] = "plain"
    outcome: NoticeKind | None = None
    notifies_all: bool = False
    was_sent: bool = False
    grade: Grade | None = None
    may_become: tuple[str, ...] | None = None


class DeliveryState(StrEnum):
    """Where a delivery stands."""

    info: StateInfo

    def __new__(cls, value: str, meaning: StateInfo) -> DeliveryState:
        state = str.__new__(cls, value)
        state._value_, state.info = value, meaning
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
        """It is due, and has not ended."""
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
    """Where a late source stands, and the ``news`` that this is to its owner. Any may yet become LANDED."""

    notice_kind: NoticeKind

    def __new__(cls, value: str, news: NoticeKind) -> IncidentState:
        state = str.__new__(cls, value)
        state._value_, state.notice_kind = value, news
        return state

    OPEN = "open", NoticeKind.DELAYED
    ARRIVED = "landed", NoticeKind.READY
    RELEASED = "released", NoticeKind.INCOMPLETE
    GAVE_UP = "gave_up", NoticeKind.NOT_COMING


class CorrectionState(StrEnum):
    """Where a delivery stands that was sent with wrong data, with its ``words`` and ``tone`` on the page."""

    words: str
    tone: str

    def __new__(cls, value: str, words: str, tone: str) -> CorrectionState:
        state = str.__new__(cls, value)
        state._value_, state.words, state.tone = value, words, tone
        return state

    WITHDRAWN = "withdrawn", "Withdrawn", "bad"
    UNDER_WAY = "being_corrected", "Being corrected", "warn"
    CORRECTED = "corrected", "Corrected", "good"
    NOT_REPLACED = "not_replaced", "Wrong, not replaced", "bad"

    @property
    def is_outcome(self) -> bool:
        return self in (CorrectionState.CORRECTED, CorrectionState.NOT_REPLACED)


class SourceEffect(StrEnum):
    """What a late source has done to one report that needs it."""

    AT_RISK = "at_risk"
    """It is not due yet."""
    HELD = "held"
    WAITS_FOR_OTHER = "waits_for_other"
    """This source has been released, and another still holds it."""
    SENT_WITHOUT = "went_without"
    """It has gone without this source's data, or is going."""
    LOST = "lost"
    """This source's wait has ended in a way that lets it not go."""
    CALLED_OFF = "called_off"
    """It is not coming, for some other cause than this source."""
    FREED = "freed"
    """It waited for this source, which has come."""

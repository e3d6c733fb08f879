"""Why a report is as it is."""

from __future__ import annotations

from enum import StrEnum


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

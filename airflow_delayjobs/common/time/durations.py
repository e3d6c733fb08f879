"""Parse and format durations."""

from __future__ import annotations

import math
import re
from datetime import timedelta
from typing import NamedTuple

_DAY = 86_400
_CALENDAR_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), (1, "second")),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), (60, "second")),
    **dict.fromkeys(("h", "hs", "hr", "hrs", "hour", "hours"), (3600, "second")),
    "d": (1, "day"),
    **{f"{unit}{plural}": (1, unit) for unit in _CALENDAR_DAYS for plural in ("", "s")},
}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]+)"
_PARTS = re.compile(rf"{_PART}(?:,? ?(?:and )?{_PART})*")


class Duration(NamedTuple):
    """A count of "second" for elapsed time, or of "day", "week", "month" or "year" on the calendar."""

    length: float
    unit: str

    @property
    def seconds(self) -> float:
        """Convert to seconds, taking a month as 30 days and a year as 365."""
        return self.length if self.unit == "second" else self.length * _CALENDAR_DAYS[self.unit] * _DAY


def parse_duration(value: object, argument: str) -> Duration:
    """Parse a text such as "90 minutes" or "1h 30m", a timedelta, or a number of seconds."""
    duration = None
    if isinstance(value, str):
        duration = _parse_text(" ".join(value.lower().split()))
    elif isinstance(value, timedelta):
        duration = _from_timedelta(value)
    elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf:
        duration = Duration(value, "second")
    if duration is None:
        raise ValueError(
            f"{argument}={value!r} is not a duration. Give each number its unit, like '90 seconds' or "
            "'1 hour 30 minutes', or pass a timedelta."
        )
    return duration


def parse_seconds(value: str | float | timedelta, argument: str, *, zero: bool = False) -> float:
    """Parse a duration of at most a year into seconds. ``zero`` allows 0."""
    seconds = parse_duration(value, argument).seconds
    if not (0 < seconds <= 366 * _DAY or (zero and seconds == 0)):
        least = "0 or more" if zero else "above 0"
        raise ValueError(f"{argument}={value!r} must be {least}, and at most a year.")
    return float(seconds)


def _parse_text(text: str) -> Duration | None:
    if text in _UNITS and len(text) > 1:  # every="hour"
        text = f"1 {text}"
    if not _PARTS.fullmatch(text):
        return None
    parts = []
    for count, word in re.findall(_PART, text):
        if word not in _UNITS:
            return None
        size, unit = _UNITS[word]
        parts.append(Duration(float(count) * size, unit))
    is_whole = all(part.length % 1 == 0 for part in parts)
    if is_whole and len(parts) == 1:
        return parts[0]
    units = {part.unit for part in parts}
    if units & {"month", "year"}:  # These have no fixed length to add or divide.
        return None
    seconds = round(sum(part.seconds for part in parts), 6)
    return (
        Duration(seconds / _DAY, "day") if is_whole and "second" not in units else Duration(seconds, "second")
    )


def _from_timedelta(value: timedelta) -> Duration:
    """Count whole days and weeks on the calendar, and anything else as elapsed time."""
    seconds = value.total_seconds()
    if seconds % _DAY:
        return Duration(seconds, "second")
    days = seconds // _DAY
    return Duration(days, "day") if days % 7 else Duration(days // 7, "week")


def duration_parts(seconds: float) -> list[tuple[int, str]]:
    """Round a duration and split it into units, such as ``[(2, "hour"), (10, "minute")]``."""
    whole = max(round(seconds), 1)
    if whole < 120 and whole != 60:
        return [(whole, "second")]
    parts = zip(divmod(round(whole / 60), 60), ("hour", "minute"), strict=True)
    return [(count, unit) for count, unit in parts if count]


def format_duration(seconds: float) -> str:
    """Format a duration like ``45 seconds`` or ``2 hours 10 minutes``."""
    return " ".join(f"{count} {unit}{'' if count == 1 else 's'}" for count, unit in duration_parts(seconds))

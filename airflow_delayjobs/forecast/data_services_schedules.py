"""Parse and expand the schedules that a SAP Data Services repository stores."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any

from airflow_delayjobs.common.dates import parse_datetime
from airflow_delayjobs.common.walltime import format_clock, to_instant

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MAX_DAYS_TO_FIRST_RUN = 62
"""The longest wait for a day of the month: from 1 February to 31 March, with a margin."""


def parse_number(value: Any) -> float | None:
    """Parse a numeric column, which the repository may store as text. Return None if it is invalid."""
    try:
        result = float(value)
    except (TypeError, ValueError):
        return None
    return result if math.isfinite(result) else None


@dataclass(frozen=True)
class JobSchedule:
    """One row of ``AL_SCHED_INFO``. ``days`` start at 1, which is Monday in a weekly schedule."""

    start: datetime
    weekly: bool
    days: frozenset[int]
    recurs: bool
    has_interval: bool

    @classmethod
    def parse(cls, start_time: Any, kind: Any, pattern: Any, interval: Any, zone: tzinfo) -> JobSchedule:
        word = str(kind).strip().upper()
        if word not in ("WEEKLY", "MONTHLY"):
            raise ValueError(f"RECURRENCE_TYPE is {kind!r}, and only WEEKLY and MONTHLY are known.")
        last = 7 if word == "WEEKLY" else 31
        value = parse_number(pattern) or 0.0
        bits = int(value)
        days = {day for day in range(1, last + 1) if (bits >> (day - 1) & 1 if bits < 0 else day == bits)}
        if not days or bits != value or bits < -(2**31):
            raise ValueError(f"RECURRENCE_PATTERN is {pattern!r}, which names no day of a {word} schedule.")
        has_interval = bool(str(interval or "").strip()) and parse_number(interval) != 0
        return cls(_parse_start_time(start_time, zone), last == 7, frozenset(days), bits < 0, has_interval)

    def starts(self, zone: tzinfo, low: float, high: float) -> Iterator[float]:
        """Yield the start times from ``low`` up to ``high``. A month that lacks the day has no run."""
        first = self.start.date()
        if self.recurs:
            first = max(first, datetime.fromtimestamp(low, zone).date() - timedelta(days=1))
        count = (datetime.fromtimestamp(high, zone).date() - first).days + 1
        for offset in range(count if self.recurs else min(count, _MAX_DAYS_TO_FIRST_RUN)):
            day = first + timedelta(days=offset)
            if (day.isoweekday() if self.weekly else day.day) in self.days:
                if low <= (start := to_instant(day, self.start.time(), zone).timestamp()) < high:
                    yield start
                if not self.recurs:
                    return

    def __str__(self) -> str:
        if self.weekly:
            days = (
                "every day" if len(self.days) == 7 else ", ".join(_WEEKDAYS[d - 1] for d in sorted(self.days))
            )
        else:
            days = f"day {', '.join(map(str, sorted(self.days)))} of the month"
        once = "" if self.recurs else f", once from {self.start:%Y-%m-%d}"
        return f"{format_clock(self.start.time())} {days}{once}"


def _parse_start_time(value: Any, zone: tzinfo) -> datetime:
    try:
        parsed = parse_datetime(value, "START_TIME")
    except ValueError:
        raise ValueError(f"START_TIME is {value!r}, not a time like '2016-03-10 12:01:00 AM'.") from None
    return parsed.astimezone(zone).replace(tzinfo=None) if parsed.tzinfo else parsed

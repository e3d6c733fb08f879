"""The schedules of SAP Data Services, as its repository stores them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any

from airflow_delayjobs.common.dates import parse_datetime
from airflow_delayjobs.common.walltime import clock_text, to_instant

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_LONGEST_TO_A_DAY = 62
"""From 1 February to 31 March, with room to spare."""


def number(value: Any) -> float | None:
    """A column's number, which the repository may hold as text."""
    try:
        found = float(value)
    except (TypeError, ValueError):
        return None
    return found if math.isfinite(found) else None


@dataclass(frozen=True)
class JobSchedule:
    """One row of ``AL_SCHED_INFO``. ``days`` count from 1, which in a week is Monday."""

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
        value = number(pattern) or 0.0
        bits = int(value)
        days = {day for day in range(1, last + 1) if (bits >> (day - 1) & 1 if bits < 0 else day == bits)}
        if not days or bits != value or bits < -(2**31):
            raise ValueError(f"RECURRENCE_PATTERN is {pattern!r}, which names no day of a {word} schedule.")
        has_interval = bool(str(interval or "").strip()) and number(interval) != 0
        return cls(_local_time(start_time, zone), last == 7, frozenset(days), bits < 0, has_interval)

    def starts(self, zone: tzinfo, low: float, high: float) -> Iterator[float]:
        """Its runs from ``low`` up to ``high``. A month that lacks the day has no run."""
        first = self.start.date()
        if self.recurs:
            first = max(first, datetime.fromtimestamp(low, zone).date() - timedelta(days=1))
        count = (datetime.fromtimestamp(high, zone).date() - first).days + 1
        for offset in range(count if self.recurs else min(count, _LONGEST_TO_A_DAY)):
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
        return f"{clock_text(self.start.time())} {days}{once}"


def _local_time(value: Any, zone: tzinfo) -> datetime:
    try:
        moment = parse_datetime(value, "START_TIME")
    except ValueError:
        raise ValueError(f"START_TIME is {value!r}, not a time like '2016-03-10 12:01:00 AM'.") from None
    return moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment

"""Parse the times and windows of run history queries."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from airflow_delayjobs.common.time.dates import AmbiguousDateError, parse_date_or_datetime
from airflow_delayjobs.common.time.walltime import parse_clock, to_instant

TICK = timedelta(microseconds=1)
"""Airflow's clock resolution: adding it turns "strictly after" into an inclusive bound."""

Time = str | time | date | datetime

_DAYS_AND_CLOCK = re.compile(r"([+-]\d{1,4})[:\s](.+)|(\d{1,4}):(\d\d?:\d\d:\d\d)", re.ASCII)


@dataclass(frozen=True)
class Period:
    """The time from ``first`` to ``last``, inclusive. None leaves that side open."""

    first: datetime | None = None
    last: datetime | None = None

    @classmethod
    def day(cls, day: date, zone: tzinfo) -> Period:
        return cls(to_instant(day, time.min, zone), to_instant(day + timedelta(1), time.min, zone) - TICK)

    def __contains__(self, value: datetime | None) -> bool:
        return value is not None and (self.first or value) <= value <= (self.last or value)

    def __and__(self, other: Period | None) -> Period:
        both = [self, other or self]
        return Period(
            max((period.first for period in both if period.first), default=None),
            min((period.last for period in both if period.last), default=None),
        )

    @property
    def empty(self) -> bool:
        return bool(self.first and self.last and self.first > self.last)


@dataclass(frozen=True)
class TimeSpec:
    """An unresolved time: ``day`` is a date or an offset from today. ``clock`` is None for a bare date."""

    day: date | int
    clock: time | None

    @classmethod
    def parse(cls, value: Time, argument: str) -> TimeSpec:
        try:
            when = cls._parse_value(value, argument)
            if isinstance(when.day, int) or 1900 <= when.day.year < 9000:
                return when
        except AmbiguousDateError:
            raise
        except ValueError:
            pass
        raise ValueError(
            f"{argument}: {value!r} is not a time. Write '03:00' for today, '-1:03:00:00' for yesterday "
            "at that time, or a date such as '2026-03-15' or '2026-03-15 03:00'."
        )

    @classmethod
    def _parse_value(cls, value: Time, argument: str) -> TimeSpec:
        if isinstance(value, str) and (match := _DAYS_AND_CLOCK.fullmatch(value.strip())):
            return cls(int(match[1] or match[3]), parse_clock(match[2] or match[4], argument))
        try:
            value = parse_date_or_datetime(value, argument)
        except AmbiguousDateError:
            raise
        except ValueError:
            return cls(0, parse_clock(value, argument))  # type: ignore[arg-type]
        if isinstance(value, datetime):
            parsed = value.astimezone(UTC) if value.tzinfo else value
            clock = time(parsed.hour, parsed.minute, parsed.second, parsed.microsecond, value.tzinfo and UTC)
            return cls(date(parsed.year, parsed.month, parsed.day), clock)
        return cls(value, None)

    def wall(self, today: date, zone: tzinfo) -> datetime:
        """Resolve to the local time in ``zone``, as a naive datetime."""
        day = today + timedelta(self.day) if isinstance(self.day, int) else self.day
        combined = datetime.combine(day, self.clock or time.min)
        return combined.astimezone(zone).replace(tzinfo=None) if combined.tzinfo else combined

    def instant(self, today: date, zone: tzinfo) -> datetime:
        wall = self.wall(today, zone)
        if self.clock and self.clock.tzinfo:
            return wall.replace(tzinfo=zone).astimezone(UTC)  # ``fold`` disambiguates a repeated hour
        return to_instant(wall.date(), wall.time(), zone)

    def whole_day(self, today: date, zone: tzinfo) -> Period:
        return Period.day(self.wall(today, zone).date(), zone)


def resolve_period(after: TimeSpec | None, before: TimeSpec | None, today: date, zone: tzinfo) -> Period:
    """Return the period strictly between two times.

    Without ``after``, it starts with the day of ``before``. Without ``before``, it ends with today (or the
    day of ``after``, if later), so that a later day's run cannot satisfy a query about today.
    """
    if after and before:
        period = Period(after.instant(today, zone) + TICK, before.instant(today, zone) - TICK)
        if period.empty and after.wall(today, zone) > before.wall(today, zone):
            raise ValueError("after= is later than before=. For the next day, write it like '+1:06:00:00'.")
        return period
    if before:
        require_time_of_day(before)
        return Period(before.whole_day(today, zone).first, before.instant(today, zone) - TICK)
    if after:
        last_day = max(today, after.wall(today, zone).date())
        return Period(after.instant(today, zone) + TICK, Period.day(last_day, zone).last)
    return Period.day(today, zone)


def require_time_of_day(before: TimeSpec) -> None:
    if before.clock is None:
        raise ValueError(
            f"'Before' looks at the earlier part of one day, and {before.day} names no time of day. "
            "Add one, or say from when to look with after= or window=."
        )


@dataclass(frozen=True)
class Window:
    """A ``from..to`` range of end times."""

    start: TimeSpec | None
    end: TimeSpec | None

    @classmethod
    def parse(cls, value: Time) -> Window:
        parts = value.split("..") if isinstance(value, str) else [value]
        times = [TimeSpec.parse(part, "window") if str(part).strip() else None for part in parts]
        if len(times) > 2 or not any(times):
            raise ValueError(f"window={value!r} must be 'from..to', 'from' or '..to', like '03:00..09:00'.")
        window = cls(*[*times, None][:2])
        if all(when and isinstance(when.day, int) for when in times):
            window.on(date(2000, 1, 1), UTC)  # a reversed range is wrong on any day, so fail early
        return window

    def on(self, today: date, zone: tzinfo) -> Period:
        first = self.start.instant(today, zone) if self.start else None
        if self.end is None:
            return Period(first)  # nothing has ended later than now
        day = self.end.whole_day(today, zone)
        last = day.last if self.end.clock is None else self.end.instant(today, zone)
        period = Period(first or day.first, last)
        if period.empty and self.start and self.start.wall(today, zone) > self.end.wall(today, zone):
            raise ValueError("window ends before it starts. For a night, write it like '-1:22:00:00..06:00'.")
        return period

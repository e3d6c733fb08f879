"""Parse wall-clock times as people type them, and convert them to instants."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_CLOCK = re.compile(
    r"(?P<hour>\d{1,2})(?:[:h](?P<minute>\d\d)(?::(?P<second>\d\d))?)?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"|(?P<digits>\d{4}|\d{6})",
    re.ASCII,
)
# 9.5 may be half past nine, and 0.25 is how a spreadsheet holds 06:00. It saves a typed 9.30 as 9.3.
_DOTTED = re.compile(r"^(?!0\.)(\d\d?)\.(\d\d|[0-4])(?![\d.])")
_HOURS = re.compile(r"^(\d\d?) ?h(?: ?(\d\d))?$")
# Access, Excel, SQL Server and Unix put their day zero before a bare time.
_DAY_ZERO = re.compile(
    r"^(?:1899-12-3[01]|(?:0001|1900|1970)-01-01|(?:12/3[01]|3[01][/.]12)[/.]1899|0?1[/.]0?1[/.]19[07]0)[ t]"
)
_DAYS_AHEAD = re.compile(r"\+(\d{1,3})\s+(.+)", re.ASCII)


def to_date(value: date) -> date:
    """Convert a date or a datetime, including pendulum's, to a plain date."""
    return date(value.year, value.month, value.day)


def to_instant(day: date, clock: time, zone: tzinfo) -> datetime:
    """Convert a local date and time in ``zone`` to UTC.

    A time that DST skips moves forward by the gap (02:30 becomes 03:30), and a repeated time is its
    first occurrence, as in RFC 5545.
    """
    return datetime.combine(day, clock.replace(fold=0), zone).astimezone(UTC)


def parse_timestamp(text: str, zone: tzinfo) -> datetime | None:
    """Parse an ISO date and time, in ``zone`` if it has no offset. Return None for any other text."""
    if not re.match(r"\d{4}-\d\d-\d\d[T ]\d", text.strip()):
        return None
    try:
        parsed = datetime.fromisoformat(text.strip())
        return parsed.astimezone(UTC) if parsed.tzinfo else to_instant(parsed.date(), parsed.time(), zone)
    except (OverflowError, ValueError):
        return None


def parse_zone(name: str, argument: str = "timezone") -> ZoneInfo:
    """Return the time zone with this IANA name, or raise a ValueError that names ``argument``."""
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise ValueError(
            f"{argument}={name!r} is not a time zone. Use an IANA name such as 'America/Toronto'."
        ) from None


def reject_midnight(value: object, argument: str, end_of_day: str = "+1 00:00") -> None:
    """Raise a ValueError for the word "midnight", which may mean either end of a day."""
    if isinstance(value, str) and "midnight" in value.lower():
        raise ValueError(
            f"{argument}={value!r} is ambiguous. Write '{end_of_day}' for the end of the day, "
            "or '00:00' for its start."
        )


def parse_clock(value: str | time, argument: str) -> time:
    """Parse a time of day: "09:00", "9:30 PM", "9.30", "9h30", "0900", "noon" or "08:00:00.000"."""
    if isinstance(value, time) and value.tzinfo is None:
        return value.replace(microsecond=0)
    reject_midnight(value, argument, end_of_day="23:59")
    match = _CLOCK.fullmatch(_normalize_clock(value)) if isinstance(value, str) else None
    if match and (match["digits"] or match["minute"] or match["half"]):
        if digits := match["digits"]:
            hour, minute, second = int(digits[:2]), int(digits[2:4]), int(digits[4:] or 0)
        else:
            hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
        if match["half"]:
            hour = hour % 12 + (12 if match["half"] == "p" else 0) if 1 <= hour <= 12 else 24
        if hour < 24 and minute < 60 and second < 60:
            return time(hour, minute, second)
    raise ValueError(f"{argument}={value!r} is not a time of day. Write it like '09:00' or '9:30 PM'.")


def _normalize_clock(text: str) -> str:
    """Rewrite the spellings that have no colon, and drop what a database adds around a time."""
    text = _DAY_ZERO.sub("", " ".join(text.lower().split()))
    text = re.sub(r"(?<=:\d\d:\d\d)\.0+\b", "", text)
    text = re.sub(r"^(?:12(?::00)? ?)?(?:noon|midday)$", "12:00", text)
    text = _DOTTED.sub(lambda match: f"{match[1]}:{match[2]:0<2}", text)
    text = _HOURS.sub(lambda match: f"{match[1]}:{match[2] or '00'}", text)
    return re.sub(r"(?<=:\d\d) ?(?:h|hrs?|uhr)$", "", text)


def format_clock(clock: time) -> str:
    """Format a time like ``09:00``, with seconds only if they are not zero."""
    return clock.strftime("%H:%M:%S" if clock.second else "%H:%M")


@dataclass(frozen=True)
class DayClock:
    """A time on the run date ("08:30") or some days after it ("+1 02:00")."""

    days: int
    clock: time

    @classmethod
    def parse(cls, value: str | time, argument: str) -> DayClock:
        reject_midnight(value, argument)
        ahead = _DAYS_AHEAD.fullmatch(" ".join(value.split())) if isinstance(value, str) else None
        try:
            return cls(int(ahead[1]) if ahead else 0, parse_clock(ahead[2] if ahead else value, argument))
        except ValueError:
            raise ValueError(
                f"{argument}={value!r} is not a time. Write '08:30' for the run date, "
                "or '+1 02:00' for the day after."
            ) from None

    def on(self, run_date: date, zone: tzinfo) -> datetime:
        return to_instant(run_date + timedelta(days=self.days), self.clock, zone)

    def __str__(self) -> str:
        return f"+{self.days} {format_clock(self.clock)}" if self.days else format_clock(self.clock)

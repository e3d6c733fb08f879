"""Parse the individual values of a schedule as users type them. Each error names its argument."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from airflow_delayjobs.common.time.date_words import MONTHS
from airflow_delayjobs.common.time.dates import parse_date_or_datetime
from airflow_delayjobs.common.time.durations import Duration, parse_duration
from airflow_delayjobs.common.time.walltime import WEEKDAYS, parse_clock
from airflow_delayjobs.scheduling.schedule import DAY

POLICIES = ("skip", "run", "ignore", "only", "next", "previous")

_WEEKDAY_GROUPS = {
    **dict.fromkeys(("daily", "all", "*"), range(7)),
    **dict.fromkeys(("weekday", "weekdays"), range(5)),
    **dict.fromkeys(("weekend", "weekends"), range(5, 7)),
}
_MAX_PERIOD_SECONDS = 3660 * DAY


class ClampedMonthdays(tuple[int, ...]):
    """A report list's ``monthdays``: a day that a month lacks moves to the nearest day of that month."""


def split_items(value: Any) -> list[Any]:
    """Convert an iterable, a comma- or semicolon-separated string, or a single value to a list."""
    if isinstance(value, str):
        return [part.strip() for part in re.split("[,;]", value) if part.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def parse_weekdays(value: str | Iterable[str], argument: str = "weekdays") -> tuple[int, ...]:
    """Parse "mon-fri", "Mon, Thu", "Sunday to Thursday" or a list into sorted numbers. Monday is 0."""
    try:
        text = ",".join(split_items(value)).lower()
        text = re.sub(r"\s*(?:[-–—…]|\.{2,})\s*|\s+(?:to|through|thru)\s+", "-", text).replace(".-", "-")
        text = re.sub(r"\b(?:every|each|all)\s*days?\b", "daily", text)
        text = re.sub(r"^daily[,-](?=\w+-\w+$|weekdays?$)", "daily ", text)
        phrases = [_split_phrase(phrase) for phrase in re.split(r"[,;/&+|]|\band\b", text)]
        days = set().union(*map(_parse_phrase, phrases))
        # "Daily, Sat" and "Weekdays, Sun-Thu" may add days, or name the only ones.
        groups = [_parse_phrase(words) for words in phrases if set(words) <= _WEEKDAY_GROUPS.keys()]
        if any(group & own and not group <= own for group in groups for own in map(_parse_phrase, phrases)):
            days.clear()
    except (TypeError, ValueError):
        days = set()
    if not days:
        raise ValueError(
            f"{argument}={value!r} does not name days of the week. Write it like 'mon-fri' or 'Mon, Thu'."
        )
    return tuple(sorted(days))


def _split_phrase(phrase: str) -> list[str]:
    """Split a phrase into words. A colon after a group name and a final full stop are dropped."""
    phrase = re.sub(r"\b(daily|all|weekdays?|weekends?)\s*:", r"\1 ", phrase)
    return re.sub(r"[()]|[.:]\s*$|\.(?!\w)|\b(?:every|each|on|only)\b", " ", phrase).split()


def _parse_phrase(words: list[str]) -> set[int]:
    """Return a phrase's days. Explicit days override a group name: "daily mon-fri", "weekend (fri-sat)"."""
    groups = [set(_WEEKDAY_GROUPS[word]) for word in words if word in _WEEKDAY_GROUPS]
    group_days = set().union(*(group for group in groups if not any(other < group for other in groups)))
    explicit_days = [
        day for word in words if word not in _WEEKDAY_GROUPS for day in _parse_weekday_range(word)
    ]
    # "Weekdays Sat" may add a day, and "Mon-Fri (Wed)" may take one away.
    if len(set(explicit_days)) < len(explicit_days) or (
        group_days and explicit_days and group_days.isdisjoint(explicit_days)
    ):
        raise ValueError(words)
    return set(explicit_days) or group_days


def _parse_weekday_range(word: str) -> list[int]:
    first, last = map(_parse_weekday, word.split("-") if "-" in word else (word, word))
    return [(first + offset) % 7 for offset in range((last - first) % 7 + 1)]


def _parse_weekday(word: str) -> int:
    stem = word.removesuffix("s")
    [number] = [number for number, name in enumerate(WEEKDAYS) if len(stem) > 1 and name.startswith(stem)]
    return number


def parse_on_holiday(value: str, argument: str = "on_holiday") -> str:
    if isinstance(value, str) and (policy := value.strip().lower()) in POLICIES:
        return policy
    raise ValueError(f"{argument}={value!r} is not one of {', '.join(map(repr, POLICIES))}.")


def parse_positions(value: Any, argument: str) -> tuple[int, ...]:
    """Parse positions in a month: 1 is the first, and -1 or "last" is the last."""
    words = [str(item).strip().lower() for item in split_items(value)]
    words = [{"first": "1", "last": "-1"}.get(word, word) for word in words]
    if not words or not all(re.fullmatch(r"-?(0?[1-9]|[12][0-9]|3[01])", word) for word in words):
        raise ValueError(
            f"{argument}={value!r} does not name days of a month. Write it like [1, 15, 'last']: "
            "1 to 31, or -1 to -31 to count from the end."
        )
    return tuple(sorted(set(map(int, words)), key=lambda number: (number < 0, number)))


def parse_months(value: Any, argument: str = "months") -> tuple[int, ...]:
    """Parse "Jan, Apr", "Nov-Feb" or a list of names or numbers into sorted numbers. January is 1."""
    text = ",".join(map(str, split_items(value))).lower()
    text = re.sub(r"\s*[-–—]\s*|\s+(?:to|through|thru)\s+", "-", text)
    months: set[int] = set()
    try:
        for word in re.sub(r"[,/&+|]|\band\b", " ", text).split():
            first, last = map(_parse_month, word.split("-") if "-" in word else (word, word))
            months.update((first - 1 + offset) % 12 + 1 for offset in range((last - first) % 12 + 1))
    except ValueError:
        months.clear()
    if not months:
        raise ValueError(f"{argument}={value!r} does not name months. Write it like 'Jan, Apr' or 'Jun-Aug'.")
    return tuple(sorted(months))


def _parse_month(word: str) -> int:
    stem = word.removesuffix(".")
    [number] = [
        number
        for number, name in enumerate(MONTHS, 1)
        if (len(stem) > 2 and name.startswith(stem)) or word.removeprefix("0") == str(number)
    ]
    return number


def time_to_seconds(clock: time) -> int:
    return clock.hour * 3600 + clock.minute * 60 + clock.second


def parse_times(value: Any, argument: str) -> list[int]:
    if not (times := [time_to_seconds(parse_clock(item, argument)) for item in split_items(value)]):
        raise ValueError(f"{argument}={value!r} names no time. Write it like '09:00'.")
    return times


def parse_period(value: str | float | timedelta, argument: str) -> Duration:
    """Parse a duration that a schedule can store: whole seconds, up to 10 years."""
    period = parse_duration(value, argument)
    if period.length % 1 or not 0 < period.seconds <= _MAX_PERIOD_SECONDS:
        raise ValueError(f"{argument}={value!r} must be whole seconds, from 1 second to 10 years.")
    return period


def parse_bound(value: str | date, argument: str, zone: tzinfo) -> date:
    """Parse a date, or a date and time. The latter becomes a naive datetime in ``zone``."""
    bound = parse_date_or_datetime(value, argument)
    if not 1900 <= bound.year < 3000:
        raise ValueError(f"{argument}={value!r} is not a date from 1900 to 2999.")
    if not isinstance(bound, datetime):
        return bound
    local = datetime.fromtimestamp(bound.timestamp(), zone) if bound.tzinfo else bound
    return datetime(*local.timetuple()[:6])

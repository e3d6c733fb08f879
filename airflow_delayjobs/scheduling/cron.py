"""Split a cron expression into the days and the times that it selects.

croniter parses the expression. Days are matched here, because holidays and moved runs need to know whether a
given day is a regular one, which croniter can only find out by searching.
"""

from __future__ import annotations

import re
from calendar import monthrange
from datetime import date
from functools import lru_cache
from typing import Any

from croniter import croniter

_RANGE = re.compile(r"(\*|\d+|[a-z]{3})(?:-(\w+))?(?:/0*([1-9]\d*))?(#\d)?")
_WEEKDAY_FIELD, _YEAR_FIELD = 4, 6


class Cron:
    """A parsed cron expression: five fields, then optionally seconds and years, as in Airflow."""

    def __init__(self, expression: str) -> None:
        if re.search(r"(?i)(?<![a-z])r(?![a-z])", expression):
            raise ValueError("R picks another time whenever it is read")
        expanded = [
            ",".join(_expand_range(item, position) for item in field.split(","))
            for position, field in enumerate(expression.lower().split())
        ]
        parsed: Any = croniter(" ".join(expanded))
        self.expression = " ".join(parsed.expressions) if expression.startswith("@") else expression
        fields = [None if "*" in field else frozenset(field) for field in parsed.expanded]
        fields += [frozenset([0]), None][len(fields) - 5 :]
        minutes, hours, self._monthdays, self._months, self._weekdays, seconds, self.years = fields
        self.nth = parsed.nth_weekday_of_month
        self._nearest = parsed.nearest_weekday
        self.every_hour = hours is None or len(hours) == 24
        self.runs_a_second_apart = seconds is None or any(second + 1 in seconds for second in seconds)
        self.times = tuple(
            hour * 3600 + minute * 60 + second
            for hour in sorted(hours or range(24))
            for minute in sorted(minutes or range(60))
            for second in sorted(seconds or range(60))
        )

    def matches(self, day: date) -> bool:
        if (self._months and day.month not in self._months) or (self.years and day.year not in self.years):
            return False
        if self._monthdays and self._weekdays and not self.nth and not self._nearest:
            return self._matches_monthday(day) or self._matches_weekday(day)
        return self._matches_weekday(day) and self._matches_monthday(day)

    def _matches_monthday(self, day: date) -> bool:
        if not self._monthdays:
            return True
        length = monthrange(day.year, day.month)[1]
        if self._nearest:
            return any(day.day == _find_nearest_weekday(day, number, length) for number in self._nearest)
        return day.day in self._monthdays or (day.day == length and "l" in self._monthdays)

    def _matches_weekday(self, day: date) -> bool:
        weekday = day.isoweekday() % 7
        if not self.nth:
            return not self._weekdays or weekday in self._weekdays
        wanted = self.nth.get(weekday, ())
        is_last = day.day + 7 > monthrange(day.year, day.month)[1]
        return (day.day + 6) // 7 in wanted or (is_last and "l" in wanted)


def _expand_range(item: str, position: int) -> str:
    """Expand a range or step into a list: croniter's releases disagree on "23/2", "22-4/3" and "1-5#1"."""
    if position > _YEAR_FIELD or not (match := _RANGE.fullmatch(item)) or not (match[2] or match[3]):
        return item
    low, high = croniter.RANGES[position]
    names: dict[str, Any] = {str(number): number for number in range(low, high + 1)}
    names |= (
        croniter.ALPHACONV[position]
        | {"*": low, "l": high}
        | ({"7": 0} if position == _WEEKDAY_FIELD else {})
    )
    first, last = (names.get(re.sub(r"^0+\B", "", word)) for word in (match[1], match[2] or "l"))
    if first is None or last is None or (first > last and position == _YEAR_FIELD):
        raise ValueError(f"{item} is out of range")
    if (
        first == last and match[2] not in (None, "l") and position != _YEAR_FIELD
    ):  # "jan-jan" is the whole year
        first, last = low, high
    span = range(first, last + 1) if first <= last else [*range(first, high + 1), *range(low, last + 1)]
    return ",".join(f"{number}{match[4] or ''}" for number in span[:: int(match[3] or 1)])


def _find_nearest_weekday(month: date, number: int, length: int) -> int:
    """Return the Monday to Friday of the month that is nearest to a day, as ``15W`` requires."""
    number = min(number, length)
    match month.replace(day=number).isoweekday():
        case 6:
            return number - 1 if number > 1 else number + 2
        case 7:
            return number + 1 if number < length else number - 2
    return number


@lru_cache(maxsize=1024)
def parse_cron(expression: str) -> Cron:
    try:
        return Cron(expression)
    except ValueError as error:
        fix = "Use on_server_start()" if expression == "@reboot" else "Write it like '0 9 * * mon-fri'"
        raise ValueError(f"cron={expression!r} is not a cron expression ({error}). {fix}.") from None


def check_seconds(expression: str) -> None:
    """Reject runs a second apart, which result from writing the seconds first, as Quartz and Spring do.

    This is separate from parsing, because a timetable that was stored with such a cron must still load.
    """
    fields = expression.split()
    if parse_cron(expression).runs_a_second_apart:
        raise ValueError(
            f"cron={expression!r} would run every second: the sixth field is the seconds. "
            f"If you wrote the seconds first, leave them out: {' '.join(fields[1:6])!r}. "
            f"Otherwise write {' '.join(fields[:5])!r}."
        )

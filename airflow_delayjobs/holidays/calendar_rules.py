"""What an iCalendar rule costs to follow. dateutil searches on to the year 9999 for a rule's next day."""

from __future__ import annotations

from datetime import date, datetime
from typing import Any

from airflow_delayjobs.holidays.sets import LAST_YEAR

MAX_STEPS = 500_000
"""Over all of a file's rules. A step is one of the days, weeks, months or years that a rule looks at."""
_STEPS_A_YEAR = {"DAILY": 365, "WEEKLY": 52, "MONTHLY": 12, "YEARLY": 1}
_LEAST_STEPS = 250  # what it costs to check a rule


def rule_steps(rule: Any, start: date) -> int | None:
    """About how many steps the rule takes, or None if it never finds a day."""
    if (gap := _years_between_days(rule, start)) is None:
        return None
    last_year = min(rule["UNTIL"][0].year, LAST_YEAR) if "UNTIL" in rule else LAST_YEAR
    years = min(last_year - start.year, rule.get("COUNT", [LAST_YEAR])[0] * max(gap, 1))
    years = max(years, 1) + gap  # The search goes one day past the rule's end.
    return max(years * _STEPS_A_YEAR[rule["FREQ"][0]] // rule.get("INTERVAL", [1])[0], _LEAST_STEPS)


def _years_between_days(rule: Any, start: date) -> int | None:
    """Try the rule in a like year shortly before 9999, where a search that finds nothing soon ends.

    Weekdays and leap years repeat every 28 years, and at least that many are left.
    """
    from dateutil.rrule import rrulestr
    from icalendar import vRecur

    year = next(
        year
        for year in range(9970, 9900, -1)
        if year % 4 == start.year % 4 and date(year, 3, 1).weekday() == date(start.year, 3, 1).weekday()
    )
    endless = vRecur({part: value for part, value in rule.items() if part not in ("UNTIL", "COUNT")})
    try:
        days = iter(rrulestr(endless.to_ical().decode(), dtstart=datetime(year, start.month, start.day)))
        return next(days, datetime.max).year - year if next(days, None) else None
    except (IndexError, ValueError):  # as for the 60th Monday of a year
        return None

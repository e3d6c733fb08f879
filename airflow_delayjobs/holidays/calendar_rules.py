"""Estimate the cost of expanding an iCalendar rule.

dateutil searches up to the year 9999 for a rule's next occurrence, so a bad rule can be very slow.
"""

from __future__ import annotations

from datetime import date, datetime
from typing import Any

from airflow_delayjobs.holidays.sets import LAST_YEAR

MAX_STEPS = 500_000
"""The limit for all rules in a file. A step is one day, week, month or year that a rule examines."""
_STEPS_PER_YEAR = {"DAILY": 365, "WEEKLY": 52, "MONTHLY": 12, "YEARLY": 1}
_MIN_STEPS = 250  # the fixed cost of checking a rule


def estimate_rule_steps(rule: Any, start: date) -> int | None:
    """Estimate how many steps the rule takes. Return None if it has no occurrence."""
    if (gap := _estimate_gap_years(rule, start)) is None:
        return None
    last_year = min(rule["UNTIL"][0].year, LAST_YEAR) if "UNTIL" in rule else LAST_YEAR
    years = min(last_year - start.year, rule.get("COUNT", [LAST_YEAR])[0] * max(gap, 1))
    years = max(years, 1) + gap  # The search continues to the first occurrence after the rule's end.
    return max(years * _STEPS_PER_YEAR[rule["FREQ"][0]] // rule.get("INTERVAL", [1])[0], _MIN_STEPS)


def _estimate_gap_years(rule: Any, start: date) -> int | None:
    """Return the years until the rule's second occurrence, or None if it has no occurrence.

    The rule is run from an equivalent year shortly before 9999, where an unsuccessful search ends quickly.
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
    except (IndexError, ValueError):  # for example, the 60th Monday of a year
        return None

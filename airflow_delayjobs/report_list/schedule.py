"""From the cells that say when a row runs to its ``Timing``."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, time
from typing import NamedTuple

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.report_list.columns.dates import parse_date_cell
from airflow_delayjobs.report_list.columns.days import (
    EVERY_DAY,
    MONTHLY,
    Days,
    Period,
    parse_days,
    parse_places,
)
from airflow_delayjobs.report_list.columns.times import parse_at, take_apart
from airflow_delayjobs.report_list.columns.zones import zone_of_row
from airflow_delayjobs.report_list.report import Report, if_not_ours, is_given
from airflow_delayjobs.report_list.schedule_key import Timing
from airflow_delayjobs.scheduling.cron import parse_cron
from airflow_delayjobs.scheduling.parsing import parse_months, parse_on_holiday
from airflow_delayjobs.scheduling.run_times import clock_of

MAX_CRON_TIMES = 288
"""In a day: every five minutes. The book has a record for each."""
_NEVER = "2999-12-31"
"""From here on, as with a database's 9999-12-31, an ``end`` means that there is none."""


class Defaults(NamedTuple):
    """What the catalog says for all its rows. ``calendars`` are the names that ``days`` may hold."""

    on_holiday: str | None
    timezone: str | None
    has_holidays: bool
    calendars: Collection[str]


def timing_of(report: Report, defaults: Defaults) -> Timing:
    at = times_of(report)
    calendar = calendar_of(report, defaults.calendars)
    days = days_of(replace(report, days=None) if calendar else report)
    if calendar and days != Days():
        raise ValueError(f"days={report.days!r} gives all of the row's dates. Name no other days beside it.")
    start, end = _bounds(report)
    months = _months(report.months) or days.months
    typed_zone = str(report.timezone).strip() if is_given(report.timezone) else ""
    zone = zone_of_row(
        typed_zone, take_apart(report.at).zones, take_apart(report.by).zones, defaults.timezone
    )
    return Timing(
        tuple(sorted(set(at))),
        days.weekdays,
        _calendars_policy(report, defaults) if calendar else _policy(report, days, defaults),
        days.monthdays,
        days.business_days,
        "" if zone == defaults.timezone else zone,
        months,
        _every(report, days, start, months),
        start,
        end,
        _cron(report),
        calendar,
    )


def times_of(report: Report) -> list[time]:
    """In the order typed, which is also that of ``by``."""
    cron = _cron(report)
    return [clock_of(seconds) for seconds in parse_cron(cron).times] if cron else parse_at(report.at)


def calendar_of(report: Report, calendars: Collection[str]) -> str:
    """The calendar that the row's ``days`` names, in any case, or ""."""
    typed = one_line(report.days).casefold() if calendars and isinstance(report.days, str) else None
    return next((name for name in calendars if one_line(name).casefold() == typed), "")


def days_of(report: Report) -> Days:
    said = [parse_days(text) for text in (report.days, take_apart(report.at).days) if is_given(text)]
    period = next((one.period for one in said if one.period), None)
    # "Fortnightly" in one cell and "Monday" in the other do not disagree.
    named = {one._replace(period=None) for one in said if not one.period or one != Days(period=one.period)}
    if len(named) > 1 or any(one.period not in (None, period) for one in said):
        raise ValueError(f"days={report.days!r} and at={report.at!r} disagree. Name the days in one of them.")
    days = (named.pop() if named else Days())._replace(period=period)
    for column in ("monthdays", "business_days"):
        if is_given(value := getattr(report, column)):
            places = parse_places(value, column)
            if getattr(days, column) not in ((), places):
                raise ValueError(f"days={report.days!r} and {column}={value!r} disagree. Empty one of them.")
            days = days._replace(**{column: places})  # type: ignore[arg-type]
    if days.monthdays and days.business_days:
        raise ValueError("a row counts either days of the month or business days. Leave one of them out.")
    if days.business_days and days.never_on_holidays:
        return Days(EVERY_DAY, business_days=days.business_days, period=period)
    return days


def _policy(report: Report, days: Days, defaults: Defaults) -> str:
    policy = parse_on_holiday(report.on_holiday) if report.on_holiday else ""
    if days.never_on_holidays:
        if policy in ("run", "ignore", "only"):
            raise ValueError(
                f"days={report.days!r} leaves holidays out, and on_holiday={policy!r} runs on them. "
                "Write 'mon-fri', or empty on_holiday."
            )
        policy = policy or ("skip" if defaults.has_holidays else "")
    return "" if policy == defaults.on_holiday else policy


def _calendars_policy(report: Report, defaults: Defaults) -> str:
    policy = parse_on_holiday(report.on_holiday) if report.on_holiday else "ignore"
    if policy not in ("ignore", "skip"):
        raise ValueError(
            f"on_holiday={policy!r} cannot move or add to the dates of {report.days!r}. "
            "Change the dates in that calendar, and leave on_holiday empty or write 'skip'."
        )
    return "skip" if policy == "skip" and defaults.has_holidays else ""


def _bounds(report: Report) -> tuple[str, str]:
    start, end = _iso_date(report.start, "start"), _iso_date(report.end, "end")
    if end and end < start:
        raise ValueError(f"end={end!r} is before start={start!r}. Change one of them.")
    return start, "" if end >= _NEVER else end


def _iso_date(value: object, column: str) -> str:
    is_empty = not is_given(value) or str(value).strip().lower() in ("-", "n/a", "none", "null")
    return "" if is_empty else str(parse_date_cell(value, column))


def _months(value: object) -> tuple[int, ...]:
    if not is_given(value) or str(value).strip().lower() in ("all", "*"):
        return ()
    if isinstance(value, str) and value.strip().isdigit():
        raise ValueError(
            f"months={value!r} may be a month or a number of months. Write its name, like 'Dec'. "
            + if_not_ours("months")
        )
    try:
        months = parse_months(value)
    except ValueError as error:
        raise ValueError(f"{error} {if_not_ours('months')}") from None
    return () if len(months) == 12 else months


def _every(report: Report, days: Days, start: str, months: tuple[int, ...]) -> str:
    """``HolidayTimetable``'s ``every``, or "" where the row's months and days say it all."""
    period, typed = days.period, report.days or report.at
    if not period:
        return ""
    in_month = days.monthdays or days.business_days
    if period.unit != "month":
        if in_month:
            raise ValueError(f"{typed!r} counts {period.unit}s, so it cannot have days of the month too.")
        if not start:
            raise ValueError(f"{typed!r} needs a start to count from. Write its first day in start.")
        return str(period)
    if period == MONTHLY:
        if not in_month and (days.weekdays != EVERY_DAY or not start):
            raise ValueError(
                f"days={typed!r} does not say on which day of the month. Write it like '1st of month' or "
                "'First Monday of month', or write its first day in start."
            )
        return "" if in_month else str(MONTHLY)
    if not start and not months:
        raise ValueError(
            f"{typed!r} does not say in which months. Write its first day in start, or name them in months."
        )
    if not in_month and (days.weekdays != EVERY_DAY or not start):
        raise ValueError(
            f"{typed!r} does not say on which day of the month. Add one, like '1st of month' or "
            "'First Monday of month'."
        )
    if not months and _may_mean_its_end(period, in_month, date.fromisoformat(start)):
        raise ValueError(
            f"{typed!r} from {start} may be at the end of the first of each {period}, or of the last. "
            "Write 'End of quarter', or name its months in months, like 'Mar, Jun, Sep, Dec'."
        )
    if not months:
        return str(period)
    if 12 % period.length or months != tuple(range(months[0], months[0] + 12, period.length)):
        raise ValueError(
            f"months={report.months!r} are not {period} apart, as {typed!r} says. Change either."
        )
    return "" if in_month else str(MONTHLY)  # That is on the day of the month that ``start`` has.


def _may_mean_its_end(period: Period, places: Sequence[int], start: date) -> bool:
    """Whether it counts back from a month's end, and starts as a quarter, half-year or year does."""
    opens_a_period = period.length in (3, 6, 12) and start.day == 1 and start.month % period.length == 1
    return opens_a_period and any(place < 0 for place in places)


def _cron(report: Report) -> str:
    if not is_given(report.cron):
        return ""
    for column in ("at", "days", "monthdays", "business_days", "months"):
        if is_given(getattr(report, column)):
            raise ValueError(f"cron stands in place of {column}, and the row has both. Empty one of them.")
    cron = one_line(report.cron).lower()
    # Quartz and Spring put a sixth field first, and Airflow puts it last.
    if len(cron.split()) > 5:
        raise ValueError(
            f"cron={report.cron!r} has more than five fields, which schedulers read differently. "
            "Write minute, hour, day, month and weekday, like '0 9 * * mon-fri'."
        )
    if (count := len(parse_cron(cron).times)) > MAX_CRON_TIMES:
        raise ValueError(
            f"cron={report.cron!r} is due {count:,} times a day, and the limit is {MAX_CRON_TIMES}."
        )
    return cron

"""Combine the cells that say when a row runs into its ``Timing``."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, time
from typing import NamedTuple

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.report_list.columns.days import (
    EVERY_DAY,
    MONTHLY,
    Days,
    Period,
)
from airflow_delayjobs.report_list.columns.table import parse_cell, parse_value
from airflow_delayjobs.report_list.columns.times import split_time_cell
from airflow_delayjobs.report_list.columns.zones import resolve_zone
from airflow_delayjobs.report_list.report import Report, is_given
from airflow_delayjobs.report_list.schedule_key import Timing
from airflow_delayjobs.scheduling.cron import parse_cron
from airflow_delayjobs.scheduling.run_times import seconds_to_time

_NO_END = "2999-12-31"
"""An ``end`` on or after this date, such as a database's 9999-12-31, means that the row never ends."""


class Defaults(NamedTuple):
    """The catalog's defaults for all its rows. ``calendars`` are the names that ``days`` may hold."""

    on_holiday: str | None
    timezone: str | None
    has_holidays: bool
    calendars: Collection[str]


def build_timing(report: Report, defaults: Defaults) -> Timing:
    at = resolve_times(report)
    calendar = find_calendar(report, defaults.calendars)
    days = resolve_days(replace(report, days=None) if calendar else report)
    if calendar and days != Days():
        raise ValueError(f"days={report.days!r} gives all of the row's dates. Name no other days beside it.")
    start, end = _resolve_bounds(report)
    months = parse_cell(report, "months") or days.months
    own_zone = parse_cell(report, "timezone")
    zone = resolve_zone(
        own_zone, split_time_cell(report.at).zones, split_time_cell(report.by).zones, defaults.timezone
    )
    return Timing(
        tuple(sorted(set(at))),
        days.weekdays,
        _resolve_calendar_policy(report, defaults) if calendar else _resolve_policy(report, days, defaults),
        days.monthdays,
        days.business_days,
        "" if zone == defaults.timezone else zone,
        months,
        _resolve_every(report, days, start, months),
        start,
        end,
        _resolve_cron(report),
        calendar,
    )


def resolve_times(report: Report) -> list[time]:
    """Return the due times in the order typed, which is also the order of ``by``."""
    if cron := _resolve_cron(report):
        return [seconds_to_time(seconds) for seconds in parse_cron(cron).times]
    return parse_cell(report, "at")


def find_calendar(report: Report, calendars: Collection[str]) -> str:
    """Return the name of the calendar that the row's ``days`` matches, ignoring case, or ""."""
    typed = one_line(report.days).casefold() if calendars and isinstance(report.days, str) else None
    return next((name for name in calendars if one_line(name).casefold() == typed), "")


def resolve_days(report: Report) -> Days:
    """Merge the days in ``days``, ``at``, ``monthdays`` and ``business_days``, which must agree."""
    parsed = [parse_cell(report, "days"), parse_value("days", split_time_cell(report.at).days)]
    rules: list[Days] = [rule for rule in parsed if rule]
    period = next((rule.period for rule in rules if rule.period), None)
    # "Fortnightly" in one cell and "Monday" in the other do not disagree.
    named = {
        rule._replace(period=None) for rule in rules if not rule.period or rule != Days(period=rule.period)
    }
    if len(named) > 1 or any(rule.period not in (None, period) for rule in rules):
        raise ValueError(f"days={report.days!r} and at={report.at!r} disagree. Name the days in one of them.")
    days = (named.pop() if named else Days())._replace(period=period)
    for column in ("monthdays", "business_days"):
        if positions := parse_cell(report, column):
            if getattr(days, column) not in ((), positions):
                value = getattr(report, column)
                raise ValueError(f"days={report.days!r} and {column}={value!r} disagree. Empty one of them.")
            days = days._replace(**{column: positions})
    if days.monthdays and days.business_days:
        raise ValueError("a row counts either days of the month or business days. Leave one of them out.")
    if days.business_days and days.never_on_holidays:
        return Days(EVERY_DAY, business_days=days.business_days, period=period)
    return days


def _resolve_policy(report: Report, days: Days, defaults: Defaults) -> str:
    policy = parse_cell(report, "on_holiday")
    if days.never_on_holidays:
        if policy in ("run", "ignore", "only"):
            raise ValueError(
                f"days={report.days!r} leaves holidays out, and on_holiday={policy!r} runs on them. "
                "Write 'mon-fri', or empty on_holiday."
            )
        policy = policy or ("skip" if defaults.has_holidays else "")
    return "" if policy == defaults.on_holiday else policy


def _resolve_calendar_policy(report: Report, defaults: Defaults) -> str:
    policy = parse_cell(report, "on_holiday") or "ignore"
    if policy not in ("ignore", "skip"):
        raise ValueError(
            f"on_holiday={policy!r} cannot move or add to the dates of {report.days!r}. "
            "Change the dates in that calendar, and leave on_holiday empty or write 'skip'."
        )
    return "skip" if policy == "skip" and defaults.has_holidays else ""


def _resolve_bounds(report: Report) -> tuple[str, str]:
    start, end = parse_cell(report, "start"), parse_cell(report, "end")
    if end and end < start:
        raise ValueError(f"end={end!r} is before start={start!r}. Change one of them.")
    return start, "" if end >= _NO_END else end


def _resolve_every(report: Report, days: Days, start: str, months: tuple[int, ...]) -> str:
    """Return ``HolidayTimetable``'s ``every``, or "" if the row's months and days make it unnecessary."""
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
    if not months and _may_mean_period_end(period, in_month, date.fromisoformat(start)):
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
    return "" if in_month else str(MONTHLY)  # It then runs on the same day of the month as ``start``.


def _may_mean_period_end(period: Period, positions: Sequence[int], start: date) -> bool:
    """Check whether the row counts from a month's end and starts with a quarter, half-year or year."""
    opens_a_period = period.length in (3, 6, 12) and start.day == 1 and start.month % period.length == 1
    return opens_a_period and any(position < 0 for position in positions)


def _resolve_cron(report: Report) -> str:
    for column in ("at", "days", "monthdays", "business_days", "months") if is_given(report.cron) else ():
        if is_given(getattr(report, column)):
            raise ValueError(f"cron stands in place of {column}, and the row has both. Empty one of them.")
    return parse_cell(report, "cron")

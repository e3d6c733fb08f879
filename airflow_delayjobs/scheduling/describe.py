"""Describe a schedule in plain words, for Airflow's UI."""

from __future__ import annotations

import re
from calendar import month_name
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import groupby

from airflow_delayjobs.common.time.date_words import MONTHS
from airflow_delayjobs.common.time.walltime import WEEKDAYS, format_clock
from airflow_delayjobs.scheduling.cron import parse_cron
from airflow_delayjobs.scheduling.run_times import seconds_to_time
from airflow_delayjobs.scheduling.schedule import Schedule

_POLICIES = {
    "skip": "skipping {}",
    "run": "and on {}",
    "ignore": "even on {}",
    "only": "only on {}",
    "next": "moved to the next business day from {}",
    "previous": "moved to the previous business day from {}",
}
# The forms of each cron field that cron_descriptor describes correctly. It renders "*/10" as "every 10 days",
# whatever the month's length, and misreads "5-5" and "23/2".
_LIST = r"(?!.*\b(\w+)-\1\b)(?:\*|\?|(?:(?:\d+|[a-z]{3})(?:[-,](?!$)|$))+)"
_CLOCK_FIELD = rf"{_LIST}|(?:\*|1?\d|(\d+)-(?!\2/)\d+)/\d+"
_SUPPORTED_FIELDS = (
    _CLOCK_FIELD,
    _CLOCK_FIELD,
    rf"{_LIST}|l|\d+w|w\d+",
    rf"{_LIST}|\*/[2346]",
    rf"(?!0-7){_LIST}|\w+#\d",
)
_MAX_LISTED_TIMES = 12
_MAX_LABEL_LENGTH = 200


def describe(schedule: Schedule) -> str:
    """Return under 1,000 characters, such as "Mon–Fri 09:00 America/Toronto, skipping CA holidays"."""
    parts = [f"{_describe_rule(schedule)} {schedule.timezone}"]
    if schedule.months:
        parts.append("in " + ", ".join(MONTHS[month - 1][:3].title() for month in schedule.months))
    if not schedule.once:
        bounds = (("from", schedule.start), ("through", schedule.end))
        parts.append(" ".join(f"{word} {_format_bound(bound)}" for word, bound in bounds if bound))
    text = ", ".join(filter(None, [*parts, _describe_holidays(schedule)]))
    return text[0].upper() + text[1:] if schedule.active else f"Inactive: {text}"


def _describe_rule(schedule: Schedule) -> str:
    if schedule.cron:
        return _describe_cron(schedule.cron)
    if schedule.once and schedule.start:
        return f"once on {_format_bound(schedule.start)}"
    days = _describe_days(schedule)
    if schedule.step:
        window = "–".join(map(_format_seconds, schedule.window))
        return " ".join(filter(None, [days, _describe_step(schedule.step), window]))
    times = list(map(_format_seconds, schedule.at))
    if len(times) > _MAX_LISTED_TIMES:
        times = [f"{len(times)} times from {times[0]} to {times[-1]}"]
    return f"{days or ('at' if schedule.on_holiday == 'only' else 'daily')} {', '.join(times)}"


def _describe_cron(expression: str) -> str:
    import cron_descriptor  # type: ignore[import-untyped]

    fields, nth = expression.lower().split(), ""
    # cron_descriptor misreads a sixth field, and joins two day fields with "and" where cron means "or".
    if len(fields) == 5 and {fields[2], fields[4]} & {"*", "?"}:
        if fields[2] in "*?" and "#" in fields[4] and re.search("[-,]", fields[4]):
            fields[4], nth = "*", f" on {_describe_nth_weekdays(expression)} of the month,"
        if all(re.fullmatch(form, field) for form, field in zip(_SUPPORTED_FIELDS, fields, strict=True)):
            with suppress(cron_descriptor.FormatException, cron_descriptor.MissingFieldException):
                text = str(
                    cron_descriptor.ExpressionDescriptor(" ".join(fields), use_24hour_time_format=True)
                )
                return f"{text[:300]},{nth}"
    return f"cron {expression[:500]}"


def _describe_nth_weekdays(expression: str) -> str:
    """Describe a cron's ``#`` weekdays, such as "the 1st Mon, Tue and the 3rd Fri"."""
    days: dict[int, list[int]] = {}
    for weekday, positions in parse_cron(expression).nth.items():
        for position in positions:
            days.setdefault(-1 if position == "l" else position, []).append((weekday - 1) % 7)
    return " and ".join(
        f"the {_ordinal(position)} " + ", ".join(WEEKDAYS[day][:3].title() for day in sorted(days[position]))
        for position in sorted(days, key=lambda position: position % 7)
    )


def _describe_days(schedule: Schedule) -> str:
    days = _describe_weekdays(schedule.weekdays)
    period = _describe_period(schedule.interval, schedule.unit) if schedule.unit else ""
    if schedule.unit == "year" and schedule.start:
        period += f" in {month_name[schedule.start.month]}"
    if schedule.day_or_last:
        days = f"the {_ordinal(schedule.day_or_last)}" + (
            " (or last day)" if schedule.day_or_last > 28 else ""
        )
    elif positions := schedule.monthdays or schedule.business_days:
        kind = "day" if schedule.monthdays else "business day"
        weekdays = f" if {days}" if days else ""
        ordinals = ", ".join(map(_ordinal, positions))
        days = f"the {ordinals} {kind} of the month{_describe_fallback(schedule)}{weekdays}"
    return " on ".join(filter(None, [period, days]))


def _describe_fallback(schedule: Schedule) -> str:
    """Name the day that replaces one which a month lacks."""
    if not schedule.clamp_monthdays:
        return ""
    return " (or last day)" if min(schedule.monthdays) >= -28 else " (or nearest day)"


def _describe_weekdays(days: Sequence[int]) -> str:
    spans = []
    for _, span in groupby(enumerate(days), lambda pair: pair[1] - pair[0]):
        names = [WEEKDAYS[day][:3].title() for _, day in span]
        spans += [f"{names[0]}–{names[-1]}"] if len(names) > 2 else names
    return ", ".join(spans)


def _describe_holidays(schedule: Schedule) -> str:
    kinds = []
    if schedule.on_holiday in ("next", "previous") and schedule.weekend:
        kinds.append("weekends" if schedule.weekend == (5, 6) else _describe_weekdays(schedule.weekend))
    if holidays := schedule.holidays:
        kinds.append(f"{holidays.label[:_MAX_LABEL_LENGTH]} holidays")
    if not kinds:
        return ""
    counted = schedule.business_days and schedule.on_holiday == "ignore"
    text = ("not counting {}" if counted else _POLICIES[schedule.on_holiday]).format(" and ".join(kinds))
    if not holidays or not (end := holidays.coverage_end):
        return text
    return f"{text} (through {end.year if (end.month, end.day) == (12, 31) else end})"


def _describe_step(seconds: int) -> str:
    size, unit = (1, "second") if seconds % 60 else (60, "minute") if seconds % 3600 else (3600, "hour")
    return _describe_period(seconds // size, unit)


def _describe_period(count: int, unit: str) -> str:
    return f"every {unit}" if count == 1 else f"every {count} {unit}s"


def _ordinal(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_ordinal(-number)}-last"
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _format_seconds(seconds: int) -> str:
    return format_clock(seconds_to_time(seconds))


def _format_bound(bound: date) -> str:
    return f"{bound.date()} {format_clock(bound.time())}" if isinstance(bound, datetime) else str(bound)

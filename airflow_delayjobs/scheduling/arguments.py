"""Validate ``HolidayTimetable``'s arguments and build a schedule from them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

from airflow_delayjobs.common.time.date_words import MONTHS
from airflow_delayjobs.common.time.walltime import parse_zone, to_date
from airflow_delayjobs.scheduling import parsing
from airflow_delayjobs.scheduling.cron import parse_cron
from airflow_delayjobs.scheduling.recurrence import Recurrence
from airflow_delayjobs.scheduling.schedule import DAY, Schedule

_RULES = ("at", "every", "weekdays", "monthdays", "business_days", "between")
_INCOMPATIBLE = {
    "cron": (*_RULES, "once"),
    "once": (*_RULES, "start", "end"),
    "between": ("at",),
    "business_days": ("monthdays",),
}


def build_schedule(arguments: Mapping[str, Any]) -> Schedule:
    """Build a schedule, or raise a ValueError that says how to fix the arguments.

    :param arguments: The timetable's, with ``holidays`` as a HolidaySet and None for omitted ones.
    """
    given = {name: value for name, value in arguments.items() if value is not None}
    for name, others in _INCOMPATIBLE.items():
        for other in others:
            if name in given and other in given:
                raise ValueError(f"{name}= and {other}= cannot be used together. Leave one of them out.")
    if not isinstance(arguments["active"], bool):
        raise ValueError(f"active={arguments['active']!r} must be True or False.")
    zone = "UTC" if arguments["timezone"] is UTC else arguments["timezone"]
    schedule = Schedule(parse_zone(getattr(zone, "key", zone)).key, active=arguments["active"])
    for parse in (
        _parse_bounds,
        _parse_days,
        _parse_period,
        _parse_times,
        _parse_holidays,
        _parse_misfire_grace,
    ):
        schedule = replace(schedule, **parse(given, schedule))
    if not _has_any_run(schedule):
        names = [name for name in ("cron", *_RULES, "start", "end") if name in given]
        rule = ", ".join(f"{name}={given[name]!r}" for name in names)
        raise ValueError(f"This schedule can never run: nothing meets {rule}. Change the rule.")
    if schedule.once and schedule.holidays and schedule.start and schedule.on_holiday in ("skip", "only"):
        day = to_date(schedule.start)
        if bool(schedule.holidays.between(day, day)) == (schedule.on_holiday == "skip"):
            raise ValueError(
                f"once={given['once']!r} can never run with on_holiday={schedule.on_holiday!r}. "
                "Choose another day, or on_holiday='ignore'."
            )
    return schedule


def limit_to_months(schedule: Schedule, months: tuple[int, ...]) -> Schedule:
    """Return the schedule with its regular runs limited to these months."""
    schedule = replace(schedule, months=months)
    if not _has_any_run(schedule):
        names = ", ".join(MONTHS[month - 1].title() for month in months)
        raise ValueError(f"This schedule can never run: it has no day in {names}. Change its days or months.")
    return schedule


def _parse_bounds(given: Mapping[str, Any], schedule: Schedule) -> dict[str, Any]:
    zone = parse_zone(schedule.timezone)
    bounds = {
        name: parsing.parse_bound(given[name], name, zone)
        for name in ("start", "end", "once")
        if name in given
    }
    if once := bounds.get("once"):
        if not isinstance(once, datetime):
            raise ValueError(f"once={given['once']!r} needs a time too. Write it like '{once} 09:00'.")
        return {"once": True, "start": once, "end": once}
    if len(bounds) == 2 and to_date(bounds["end"]) < to_date(bounds["start"]):
        raise ValueError(f"end={given['end']!r} is before start={given['start']!r}. Change one of them.")
    return bounds


def _parse_days(given: Mapping[str, Any], schedule: Schedule) -> dict[str, Any]:
    parsers = {
        "weekdays": parsing.parse_weekdays,
        "monthdays": parsing.parse_positions,
        "business_days": parsing.parse_positions,
    }
    days = {name: parse(given[name], name) for name, parse in parsers.items() if name in given}
    weekend = parsing.parse_weekdays(given["weekend"], "weekend") if given.get("weekend") else ()
    if len(weekend) == 7:
        raise ValueError(f"weekend={given['weekend']!r} leaves no business day. Name fewer days.")
    clamp = isinstance(given.get("monthdays"), parsing.ClampedMonthdays)
    return {**days, "weekend": weekend, "clamp_monthdays": clamp}


def _parse_period(given: Mapping[str, Any], schedule: Schedule) -> dict[str, Any]:
    if "every" not in given:
        return {}
    length, unit = parsing.parse_period(given["every"], "every")
    count, start, every = int(length), schedule.start, f"every={given['every']!r}"
    # Read as seconds or minutes, a count of days or months would flood the scheduler with runs.
    if re.fullmatch(r"[\d.]+\s*m?", str(given["every"]).strip().lower()):
        raise ValueError(f"{every} does not name its unit. Write it like '5 minutes' or '5 months'.")
    if not start and (unit == "year" or count > (DAY if unit == "second" else 1)):
        raise ValueError(f"{every} needs a start to count from. Add one like start='2027-01-04'.")
    if unit == "second":
        return {"step": count}
    period = {"unit": unit, "interval": count}
    if unit == "day" or schedule.weekdays or schedule.monthdays or schedule.business_days:
        return period
    if not start:
        rule = "weekdays" if unit == "week" else "monthdays"
        raise ValueError(f"{every} does not say on which day. Add {rule}= or start=.")
    return period | ({"weekdays": (start.weekday(),)} if unit == "week" else {"day_or_last": start.day})


def _parse_times(given: Mapping[str, Any], schedule: Schedule) -> dict[str, Any]:
    if "cron" in given:
        return {"cron": parse_cron(" ".join(str(given["cron"]).split())).expression}
    if "between" in given:
        if not schedule.step or schedule.step >= DAY:
            raise ValueError("between= needs a step shorter than a day. Add one like every='30 minutes'.")
        window = parsing.parse_times(given["between"], "between")
        if len(window) != 2 or window[0] == window[1]:
            raise ValueError(
                f"between={given['between']!r} is not two different times. Write it like ('08:00', '17:00')."
            )
        return {"window": tuple(window)}
    if schedule.step:
        if "at" in given:
            raise ValueError(
                f"at= and every={given['every']!r} both give the times. Use between= or start= to place "
                "the steps, or count in days."
            )
        return {}
    if "at" in given:
        return {"at": tuple(sorted(set(parsing.parse_times(given["at"], "at"))))}
    if isinstance(schedule.start, datetime):
        return {"at": (parsing.time_to_seconds(schedule.start.time()),)}
    if schedule.start and schedule.unit:
        return {"at": (0,)}
    raise ValueError("This schedule has no time of day. Add one like at='09:00', or use cron= or once=.")


def _parse_holidays(given: Mapping[str, Any], schedule: Schedule) -> dict[str, Any]:
    holidays = given.get("holidays")
    if "on_holiday" not in given:
        if holidays and not schedule.business_days:
            raise ValueError(
                "holidays= needs on_holiday=, to say what becomes of a run on a holiday: 'skip' drops it, "
                "'next' and 'previous' move it, and 'ignore' keeps it. 'run' and 'only' run on holidays."
            )
        return {"holidays": holidays}
    policy = parsing.parse_on_holiday(given["on_holiday"])
    if not holidays and policy in ("skip", "run", "only"):
        raise ValueError(f"on_holiday={policy!r} needs holidays=, such as Holidays.country('CA').")
    if policy == "only" and schedule.business_days:
        raise ValueError("on_holiday='only' and business_days= can never both hold. Leave one of them out.")
    if policy in ("next", "previous") and schedule.start and (schedule.step or 0) > DAY - 3600:
        raise ValueError(
            f"on_holiday={policy!r} moves a day's runs, but every={given['every']!r} leaves some days "
            "without a time to move them to. Count in days, like every='2 days'."
        )
    return {"holidays": holidays, "on_holiday": policy}


def _parse_misfire_grace(given: Mapping[str, Any], schedule: Schedule) -> dict[str, Any]:
    if "misfire_grace" not in given:
        return {}
    grace = int(parsing.parse_period(given["misfire_grace"], "misfire_grace").seconds)
    if grace < 60:
        raise ValueError(
            f"misfire_grace={given['misfire_grace']!r} would drop runs that are on time, as the scheduler "
            "takes a moment to create them. Allow at least '1 minute'."
        )
    return {"misfire_grace": grace}


def _has_any_run(schedule: Schedule) -> bool:
    """Check for a run either with or without the holidays: a new holiday must not break a DAG file."""
    years = parse_cron(schedule.cron).years if schedule.cron else None
    if not schedule.start:
        schedule = replace(schedule, start=date(min(years or [1970]), 1, 1))
    plain = replace(schedule, holidays=None, on_holiday="ignore")
    return any(Recurrence(rule).first() is not None for rule in (plain, schedule))

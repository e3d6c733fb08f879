"""Apply the other columns that describe a row's days: a frequency, or ticks under the weekdays."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from airflow_delayjobs.report_list.columns.days import (
    EVERY_DAY,
    MONTHLY,
    MONTHLY_WORDS,
    Days,
    normalize_wording,
    parse_days,
    split_period,
)
from airflow_delayjobs.report_list.columns.switches import TICKS
from airflow_delayjobs.report_list.columns.times import split_time_cell
from airflow_delayjobs.report_list.report import Report
from airflow_delayjobs.report_list.schedule import resolve_days

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

_PERIODS = {
    "day": r"daily|quotidien(ne)?|journalier|täglich|diari[oa]",
    "week": r"weekly|(every|once a) week|hebdo(madaire)?|wöchentlich|semanal",
    "month": MONTHLY_WORDS,
    "half month": r"(semi|twice)[ -]?(a )?month(ly)?",
    "other": r"bi[ -]?(week|month)ly|(fortnight|quarter|(half[ -]?)?year|hour)ly|(semi[ -]?)?annual(ly)?"
    r"|every (other|\d+|two) \w+|ad[ -]?hoc|on (demand|request)|once|one[ -]off"
    r"|(tri|se)mestr(iel(le)?|al)|annuel(le)?|anual|quincenal|(viertel|halb)?jährlich",
}


def _classify_frequency(text: str) -> str:
    """Return a key of ``_PERIODS``, or "" if the text is not a frequency."""
    text = normalize_wording(text)
    return next((period for period, words in _PERIODS.items() if re.fullmatch(words, text)), "")


def match_weekdays(headings: Sequence[str]) -> list[str]:
    """Return the weekday of each heading, or []. In ``S M T W T F S`` only the order identifies them."""
    with suppress(ValueError):
        days = [WEEKDAYS[day] for day in parse_days(", ".join(headings)).weekdays]
        for first in range(len(days) if len(days) == len(headings) else 0):
            week = days[first:] + days[:first]
            if all(map(_may_name, headings, week)):
                return week
    return []


def _may_name(heading: str, day: str) -> bool:
    return day.startswith(heading.lower().rstrip(".")[:3]) or (heading.lower(), day) == ("r", "thu")


def apply_ticks(report: Report, ticks: Mapping[str, str]) -> Report:
    """Return the report with its ticked weekdays. ``ticks`` holds the cell under each weekday."""
    for day, cell in ticks.items():
        if cell.lower() not in TICKS:
            raise ValueError(f"{cell!r} under {day.title()} is not a tick. Write 'x', or leave it empty.")
    ticked = ", ".join(day for day, cell in ticks.items() if TICKS[cell.lower()])
    if not ticked:
        other_days = report.days or report.monthdays or report.business_days or report.cron
        if not (other_days or split_time_cell(report.at).days):
            raise ValueError("no weekday is ticked. Tick its days, or switch it off in a column 'active'.")
        return report
    period, named = split_period(str(report.days or ""))
    if period and not named:
        return replace(report, days=f"{report.days}, {ticked}")
    if report.days and parse_days(report.days).weekdays != parse_days(ticked).weekdays:
        raise ValueError(f"days={report.days!r} and the ticks ({ticked}) disagree. Empty one of them.")
    return replace(report, days=report.days or ticked)


def apply_frequency(report: Report, heading: str, text: str) -> Report:
    """Check that the report's days agree with a frequency, which supplies them if there are none."""
    if text.lower() in ("-", "n/a"):
        return report
    period = _classify_frequency(text)
    counted, named = split_period(text)
    if report.cron:
        return _check_cron_frequency(report, heading, text)
    is_by_month = counted.unit == "month" if counted else period.endswith("month")
    if is_by_month and not report.monthdays and re.fullmatch(r"[\d ,;&]+", str(report.days)):
        report = replace(report, days=None, monthdays=report.days)
    days = resolve_days(report)
    in_month = days.monthdays or days.business_days
    if counted and not named and not days.period:
        return replace(report, days=f"{text}, {report.days}" if report.days else text)
    if period == "month" and days == Days() and not (report.days or split_time_cell(report.at).days):
        return replace(report, days=text)
    if counted and not named:
        agrees = counted == days.period
        fix = "Say how often in one of them"
    elif period == "day":
        agrees = not in_month and not days.period and len(days.weekdays) > 1
        fix = "Write its weekdays in days, such as 'mon-fri'"
    elif period == "week":
        agrees = not in_month and days.weekdays != EVERY_DAY
        agrees = agrees or bool(days.period and days.period.unit == "week")
        fix = "Write its weekday in days, such as 'Mon'"
    elif period.endswith("month"):
        agrees = bool(in_month and not days.months) or (period == "month" and days.period == MONTHLY)
        fix = "Write its day in days, such as '1st of month' or 'First Monday of month'"
    else:
        with suppress(ValueError):
            implied = parse_days(text)
            if not report.days and not in_month:
                return replace(report, days=text)
            same_days = implied[:3] == days[:3] or (
                implied.weekdays == days.weekdays and not any(implied[1:3])
            )
            if same_days and implied.period in (None, days.period):
                return report
        agrees = False
        fix = "Write 'Daily', 'Weekly', 'Every 2 weeks', 'Monthly', 'Quarterly' or 'Yearly'"
    if not agrees:
        raise ValueError(
            f"{heading}={text!r} is not how often days={report.days or ''!r} would run it. {fix}. "
            f'If {heading!r} is not about when reports run, map it to "extra" in columns=.'
        )
    return report


def _check_cron_frequency(report: Report, heading: str, text: str) -> Report:
    """Reject a frequency that cron cannot express. It cannot count days or weeks, or unnamed months."""
    period, _ = split_period(text)
    has_all_months = str(report.cron).split()[3:4] == ["*"]
    if period and (period.unit != "month" or has_all_months):
        raise ValueError(
            f"{heading}={text!r} is not how often cron={report.cron!r} would run it. "
            "Write its time in at and its first day in start, and empty cron."
        )
    return report

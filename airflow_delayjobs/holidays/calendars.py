"""The days that an iCalendar file's events cover."""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.tables import MAX_ROWS, text_lines
from airflow_delayjobs.common.walltime import day_of
from airflow_delayjobs.holidays.date_spellings import FIRST_YEAR
from airflow_delayjobs.holidays.sets import LAST_YEAR

_DATED = re.compile(
    r'(DTSTART|DTEND|EXDATE|RDATE|RECURRENCE-ID|DURATION|RRULE)(?:;(?:[^:"]|"[^"]*")*)?:(.*)', re.I
)


def calendar_days(text: str, path: Path) -> list[tuple[date, str]]:
    """Each day with its event's summary. Endless rules are followed through ``LAST_YEAR``."""
    try:
        import icalendar
        import recurring_ical_events
    except ImportError:
        raise ValueError(
            f"{path} is an iCalendar file. To read it, install 'airflow-provider-delayjobs[ics]'."
        ) from None
    lines = _unfolded(text, path)
    _check_lines(lines, path)
    days: list[tuple[date, str]] = []
    try:
        for calendar in icalendar.Calendar.from_ical("\r\n".join(lines.values()), multiple=True):
            for event in _occurrences(recurring_ical_events.of(calendar)):
                if str(event.get("STATUS", "")).upper() != "CANCELLED":
                    days += [(day, str(event.get("SUMMARY", ""))) for day in _covered(event)]
                if len(days) > MAX_ROWS:
                    raise ValueError(f"its events cover more than the limit of {MAX_ROWS:,} days")
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as a holiday calendar: {error}") from None
    return days


def _occurrences(query: Any) -> Iterator[Any]:
    """One event's at a time, so that the limit stops a file of many endless rules early."""
    for series in query.series:
        for occurrence in series.between(date(FIRST_YEAR, 1, 1), date(LAST_YEAR + 1, 1, 1)):
            yield occurrence.as_component(False)


def _covered(event: Any) -> list[date]:
    start, end = event.start, event.end
    if isinstance(start, datetime) and isinstance(end, datetime) and start.tzinfo and end.tzinfo:
        end = end.astimezone(start.tzinfo)
    first = day_of(start)
    last = day_of(end - (timedelta(seconds=1) if isinstance(end, datetime) else timedelta(days=1)))
    return [first + timedelta(days=ahead) for ahead in range(min(max((last - first).days, 0), MAX_ROWS) + 1)]


def _unfolded(text: str, path: Path) -> dict[int, str]:
    """Whole content lines, by the number of the line on which each begins."""
    pieces: dict[int, list[str]] = {}
    for number, line in enumerate(text_lines(text, path), 1):
        if line[0] in " \t" and pieces:
            next(reversed(pieces.values())).append(line[1:].rstrip("\n"))
        elif line.strip():
            pieces[number] = [line.lstrip().rstrip("\n")]
    return {number: "".join(parts).rstrip() for number, parts in pieces.items()}


def _check_lines(lines: dict[int, str], path: Path) -> None:
    """The parser passes over an event's faults, and knows no line numbers."""
    event: dict[str, tuple[int, str]] | None = None
    for number, line in lines.items():
        if line.upper() == "BEGIN:VEVENT":
            event = {"BEGIN": (number, line)}
        elif event and line.upper() == "END:VEVENT":
            _check_event(event, path)
            event = None
        elif event and (found := _DATED.fullmatch(line)):
            event.setdefault(name := found[1].upper(), (number, found[2]))
            if fault := _fault(name, found[2]):
                raise ValueError(f"{path}, line {number}: {line[:80]!r} {fault}. Correct it.")
    if next(reversed(lines.values())).upper() != "END:VCALENDAR":
        raise ValueError(f"{path} does not end with END:VCALENDAR, so it may be cut short. Export it again.")


def _check_event(event: dict[str, tuple[int, str]], path: Path) -> None:
    if "DTSTART" not in event:
        raise ValueError(f"{path}, line {event['BEGIN'][0]}: this event has no DTSTART. Give it a date.")
    if "DTEND" in event and event["DTEND"][1][:8] < event["DTSTART"][1][:8]:
        raise ValueError(f"{path}, line {event['DTEND'][0]}: this event ends before it starts. Correct it.")


def _fault(name: str, value: str) -> str | None:
    from icalendar import vDDDTypes, vRecur

    try:
        if name == "RRULE":
            return _rule_fault(vRecur.from_ical(value))
        for part in value.split(","):
            moment = vDDDTypes.from_ical(part)
            if name in ("DTSTART", "DTEND") and not (isinstance(moment, date) and moment.year >= FIRST_YEAR):
                return f"is not a date from {FIRST_YEAR} on"
            if name == "DTSTART" and day_of(moment).year > LAST_YEAR:
                return f"is after {LAST_YEAR}"
    except (KeyError, ValueError):
        return "is not a valid rule" if name == "RRULE" else "is not a date"
    return None


def _rule_fault(rule: Any) -> str | None:
    """Refuse the rules that would take minutes to follow."""
    if rule["FREQ"][0] not in ("YEARLY", "MONTHLY", "WEEKLY", "DAILY") or any(
        len(rule.get(part, ())) > 1 for part in ("BYHOUR", "BYMINUTE", "BYSECOND")
    ):
        return "repeats within a day"
    if rule.get("INTERVAL", [1])[0] < 1:
        return "is not a valid rule"
    longest = max(monthrange(2000, int(month))[1] for month in rule.get("BYMONTH", [1]))
    return "names a day that never comes" if min(map(abs, rule.get("BYMONTHDAY", [1]))) > longest else None

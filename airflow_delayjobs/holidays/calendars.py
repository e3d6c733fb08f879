"""The days that an iCalendar file's events cover."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.dates import FIRST_YEAR
from airflow_delayjobs.common.tables import MAX_ROWS, text_lines
from airflow_delayjobs.common.walltime import day_of
from airflow_delayjobs.holidays.calendar_rules import MAX_STEPS, rule_steps
from airflow_delayjobs.holidays.columns import Selection
from airflow_delayjobs.holidays.no_day_off import check_days_off
from airflow_delayjobs.holidays.sets import LAST_YEAR

_DATED = re.compile(
    r'(DTSTART|DTEND|EXDATE|RDATE|RECURRENCE-ID|DURATION|RRULE|EXRULE)(?:;(?:[^:"]|"[^"]*")*)?:(.*)', re.I
)


def calendar_days(text: str, selection: Selection, path: Path) -> tuple[list[tuple[date, str]], date | None]:
    """Each day with its event's summary, and the end of the events that are listed year by year.

    Endless rules are followed through ``LAST_YEAR``.
    """
    for argument in selection.columns:
        raise ValueError(f"{path} is an iCalendar file, which has no columns. Leave {argument}= out.")
    try:
        import icalendar
        import recurring_ical_events
    except ImportError:
        raise ValueError(
            f"{path} is an iCalendar file. To read it, install 'airflow-provider-delayjobs[ics]'."
        ) from None
    # Some exporters write every property, with no value where there is none.
    lines = {number: line for number, line in _unfolded(text, path).items() if not _is_empty(line)}
    _check_lines(lines, path)
    days: list[tuple[date, str]] = []
    by_rule: list[bool] = []
    try:
        for calendar in icalendar.Calendar.from_ical("\r\n".join(lines.values()), multiple=True):
            ruled = {event.get("UID") for event in calendar.walk("VEVENT") if "RRULE" in event}
            for event in _occurrences(recurring_ical_events.of(calendar)):
                if str(event.get("STATUS", "")).upper() != "CANCELLED":
                    covered = _covered(event)
                    days += [(day, str(event.get("SUMMARY", ""))) for day in covered]
                    by_rule += [event.get("UID") in ruled] * len(covered)
                if len(days) > MAX_ROWS:
                    raise ValueError(f"its events cover more than the limit of {MAX_ROWS:,} days")
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as a holiday calendar: {error}") from None
    names = dict.fromkeys(name for _, name in days)
    kept = {name for name in names if selection.keeps({"name": name}, str(path))}
    listed = [
        (day, name) for (day, name), rule in zip(days, by_rule, strict=True) if name in kept and not rule
    ]
    days = [(day, name) for day, name in days if name in kept]
    first_days = {name: day for day, name in reversed(days)}
    events = [(f"the event of {first_days[name]}", [name]) for name in names if name in kept]
    check_days_off(events, selection.keep is not None, path)
    return days, _listed_until(listed, days)


def _listed_until(listed: list[tuple[date, str]], days: list[tuple[date, str]]) -> date | None:
    """No rule gives Easter, so a feed lists it for some years, and runs out while its rules go on."""
    years: dict[str, set[int]] = {}
    for day, name in listed:
        years.setdefault(re.sub(r"[\W\d]", "", name).lower(), set()).add(day.year)
    last = max((max(found) for found in years.values() if len(found) > 1), default=None)
    is_endless = any(day.year == LAST_YEAR for day, _ in days)
    return date(last, 12, 31) if last and is_endless else None


def _is_empty(line: str) -> bool:
    return bool((found := _DATED.fullmatch(line)) and not found[2].strip())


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
    event_rules: list[int] = []
    rules: list[tuple[int, date]] = []
    for number, line in lines.items():
        if line.upper() == "BEGIN:VEVENT":
            event = {"BEGIN": (number, line)}
        elif event and line.upper() == "END:VEVENT":
            _check_event(event, path)
            start = date.fromisoformat(event["DTSTART"][1][:8])
            rules += [(rule, start) for rule in event_rules]
            event, event_rules = None, []
        elif event and (found := _DATED.fullmatch(line)):
            event.setdefault(name := found[1].upper(), (number, found[2]))
            if name == "RRULE":
                event_rules.append(number)
            if fault := _fault(name, found[2]):
                raise ValueError(f"{path}, line {number}: {line[:80]!r} {fault}. Correct it.")
    if next(reversed(lines.values())).upper() != "END:VCALENDAR":
        raise ValueError(f"{path} does not end with END:VCALENDAR, so it may be cut short. Export it again.")
    _check_rules(rules, lines, path)


def _check_rules(rules: list[tuple[int, date]], lines: dict[int, str], path: Path) -> None:
    """``rules`` are the numbers of lines, each with its event's first day."""
    from icalendar import vRecur

    total = 0
    for number, start in rules:
        line = lines[number]
        if (steps := rule_steps(vRecur.from_ical(line.rpartition(":")[2]), start)) is None:
            raise ValueError(
                f"{path}, line {number}: {line[:80]!r} names a day that never comes. Correct it."
            )
        if (total := total + steps) > MAX_STEPS:
            raise ValueError(
                f"{path} has rules that take over {MAX_STEPS:,} steps to follow through {LAST_YEAR}. "
                "End them with UNTIL, or export fewer events."
            )


def _check_event(event: dict[str, tuple[int, str]], path: Path) -> None:
    if "DTSTART" not in event:
        raise ValueError(f"{path}, line {event['BEGIN'][0]}: this event has no DTSTART. Give it a date.")
    if "DTEND" in event and event["DTEND"][1][:8] < event["DTSTART"][1][:8]:
        raise ValueError(f"{path}, line {event['DTEND'][0]}: this event ends before it starts. Correct it.")


def _fault(name: str, value: str) -> str | None:
    from icalendar import vDDDTypes, vRecur

    if name == "EXRULE":
        return "is no longer part of iCalendar, and its days would count: list them as EXDATE"
    try:
        if name == "RRULE":
            return _form_fault(vRecur.from_ical(value))
        for part in value.split(","):
            moment = vDDDTypes.from_ical(part)
            if name in ("DTSTART", "DTEND") and not (isinstance(moment, date) and moment.year >= FIRST_YEAR):
                return f"is not a date from {FIRST_YEAR} on"
            if name == "DTSTART" and day_of(moment).year > LAST_YEAR:
                return f"is after {LAST_YEAR}"
    except (KeyError, ValueError):
        return "is not a valid rule" if name == "RRULE" else "is not a date"
    return None


def _form_fault(rule: Any) -> str | None:
    if rule["FREQ"][0] not in ("YEARLY", "MONTHLY", "WEEKLY", "DAILY") or any(
        len(rule.get(part, ())) > 1 for part in ("BYHOUR", "BYMINUTE", "BYSECOND")
    ):
        return "repeats within a day"
    is_valid = rule.get("INTERVAL", [1])[0] >= 1 and isinstance(rule.get("UNTIL", [date.max])[0], date)
    return None if is_valid else "is not a valid rule"

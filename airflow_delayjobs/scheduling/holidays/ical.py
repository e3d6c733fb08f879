"""Parse the days that an iCalendar file's events cover.

dateutil searches up to the year 9999 for a rule's next occurrence, so a bad rule can be very slow. The cost
of each rule is therefore estimated before it is expanded.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.tables import MAX_ROWS, text_lines
from airflow_delayjobs.common.time.dates import FIRST_YEAR
from airflow_delayjobs.common.time.walltime import to_date
from airflow_delayjobs.scheduling.holidays.columns import Selection
from airflow_delayjobs.scheduling.holidays.exclusions import check_days_off
from airflow_delayjobs.scheduling.holidays.sets import LAST_YEAR

MAX_STEPS = 500_000
"""The limit for all rules in a file. A step is one day, week, month or year that a rule examines."""
_STEPS_PER_YEAR = {"DAILY": 365, "WEEKLY": 52, "MONTHLY": 12, "YEARLY": 1}
_MIN_STEPS = 250  # the fixed cost of checking a rule
_DATE_PROPERTY = re.compile(
    r'(DTSTART|DTEND|EXDATE|RDATE|RECURRENCE-ID|DURATION|RRULE|EXRULE)(?:;(?:[^:"]|"[^"]*")*)?:(.*)', re.I
)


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


def parse_calendar(text: str, selection: Selection, path: Path) -> tuple[list[tuple[date, str]], date | None]:
    """Return each day with its event's summary, and the last day that explicit yearly events cover.

    Rules with no end are expanded through ``LAST_YEAR``.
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
    # Some exporters write every property, even those that have no value.
    lines = {
        number: line for number, line in _unfold_lines(text, path).items() if not _is_empty_property(line)
    }
    _check_lines(lines, path)
    days: list[tuple[date, str]] = []
    from_rule: list[bool] = []
    try:
        for calendar in icalendar.Calendar.from_ical("\r\n".join(lines.values()), multiple=True):
            recurring_uids = {event.get("UID") for event in calendar.walk("VEVENT") if "RRULE" in event}
            for event in _iter_occurrences(recurring_ical_events.of(calendar)):
                if str(event.get("STATUS", "")).upper() != "CANCELLED":
                    covered = _list_event_days(event)
                    days += [(day, str(event.get("SUMMARY", ""))) for day in covered]
                    from_rule += [event.get("UID") in recurring_uids] * len(covered)
                if len(days) > MAX_ROWS:
                    raise ValueError(f"its events cover more than the limit of {MAX_ROWS:,} days")
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as a holiday calendar: {error}") from None
    names = dict.fromkeys(name for _, name in days)
    kept = {name for name in names if selection.should_keep({"name": name}, str(path))}
    listed = [
        (day, name) for (day, name), rule in zip(days, from_rule, strict=True) if name in kept and not rule
    ]
    days = [(day, name) for day, name in days if name in kept]
    first_days = {name: day for day, name in reversed(days)}
    events = [(f"the event of {first_days[name]}", [name]) for name in names if name in kept]
    check_days_off(events, selection.keep is not None, path)
    return days, _find_explicit_events_end(listed, days)


def _find_explicit_events_end(listed: list[tuple[date, str]], days: list[tuple[date, str]]) -> date | None:
    """Return the last day that explicit yearly events cover, if the calendar's rules continue past it.

    No rule can express Easter, so a feed lists it for a limited number of years.
    """
    years: dict[str, set[int]] = {}
    for day, name in listed:
        years.setdefault(re.sub(r"[\W\d]", "", name).lower(), set()).add(day.year)
    last = max((max(event_years) for event_years in years.values() if len(event_years) > 1), default=None)
    is_endless = any(day.year == LAST_YEAR for day, _ in days)
    return date(last, 12, 31) if last and is_endless else None


def _is_empty_property(line: str) -> bool:
    return bool((match := _DATE_PROPERTY.fullmatch(line)) and not match[2].strip())


def _iter_occurrences(query: Any) -> Iterator[Any]:
    """Yield occurrences one event at a time, so that the limit stops a file of many endless rules early."""
    for series in query.series:
        for occurrence in series.between(date(FIRST_YEAR, 1, 1), date(LAST_YEAR + 1, 1, 1)):
            yield occurrence.as_component(False)


def _list_event_days(event: Any) -> list[date]:
    start, end = event.start, event.end
    if isinstance(start, datetime) and isinstance(end, datetime) and start.tzinfo and end.tzinfo:
        end = end.astimezone(start.tzinfo)
    first = to_date(start)
    last = to_date(end - (timedelta(seconds=1) if isinstance(end, datetime) else timedelta(days=1)))
    return [
        first + timedelta(days=offset) for offset in range(min(max((last - first).days, 0), MAX_ROWS) + 1)
    ]


def _unfold_lines(text: str, path: Path) -> dict[int, str]:
    """Unfold the content lines, and return them by the line number on which each begins."""
    pieces: dict[int, list[str]] = {}
    for number, line in enumerate(text_lines(text, path), 1):
        if line[0] in " \t" and pieces:
            next(reversed(pieces.values())).append(line[1:].rstrip("\n"))
        elif line.strip():
            pieces[number] = [line.lstrip().rstrip("\n")]
    return {number: "".join(parts).rstrip() for number, parts in pieces.items()}


def _check_lines(lines: dict[int, str], path: Path) -> None:
    """Validate the events' lines. The parser ignores errors in events, and reports no line numbers."""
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
        elif event and (match := _DATE_PROPERTY.fullmatch(line)):
            event.setdefault(name := match[1].upper(), (number, match[2]))
            if name == "RRULE":
                event_rules.append(number)
            if error := _find_property_error(name, match[2]):
                raise ValueError(f"{path}, line {number}: {line[:80]!r} {error}. Correct it.")
    if next(reversed(lines.values())).upper() != "END:VCALENDAR":
        raise ValueError(f"{path} does not end with END:VCALENDAR, so it may be cut short. Export it again.")
    _check_rules(rules, lines, path)


def _check_rules(rules: list[tuple[int, date]], lines: dict[int, str], path: Path) -> None:
    """Reject rules that never occur or are too slow. ``rules`` pairs line numbers with start dates."""
    from icalendar import vRecur

    total = 0
    for number, start in rules:
        line = lines[number]
        if (steps := estimate_rule_steps(vRecur.from_ical(line.rpartition(":")[2]), start)) is None:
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


def _find_property_error(name: str, value: str) -> str | None:
    from icalendar import vDDDTypes, vRecur

    if name == "EXRULE":
        return "is no longer part of iCalendar, and its days would count: list them as EXDATE"
    try:
        if name == "RRULE":
            return _find_rule_error(vRecur.from_ical(value))
        for part in value.split(","):
            parsed = vDDDTypes.from_ical(part)
            if name in ("DTSTART", "DTEND") and not (isinstance(parsed, date) and parsed.year >= FIRST_YEAR):
                return f"is not a date from {FIRST_YEAR} on"
            if name == "DTSTART" and to_date(parsed).year > LAST_YEAR:
                return f"is after {LAST_YEAR}"
    except (KeyError, ValueError):
        return "is not a valid rule" if name == "RRULE" else "is not a date"
    return None


def _find_rule_error(rule: Any) -> str | None:
    if rule["FREQ"][0] not in ("YEARLY", "MONTHLY", "WEEKLY", "DAILY") or any(
        len(rule.get(part, ())) > 1 for part in ("BYHOUR", "BYMINUTE", "BYSECOND")
    ):
        return "repeats within a day"
    is_valid = rule.get("INTERVAL", [1])[0] >= 1 and isinstance(rule.get("UNTIL", [date.max])[0], date)
    return None if is_valid else "is not a valid rule"

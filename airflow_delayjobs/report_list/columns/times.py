"""Parse the times at which a row is due (``at``, ``cron``) and promised (``by``)."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import time
from typing import NamedTuple

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.walltime import DayClock, format_clock, parse_clock
from airflow_delayjobs.report_list.columns.days import parse_days
from airflow_delayjobs.report_list.columns.zones import ZONE
from airflow_delayjobs.report_list.report import is_given
from airflow_delayjobs.scheduling.cron import parse_cron

MAX_CRON_TIMES = 288
"""Per day, which is every five minutes. The book has a record for each."""

_WITHOUT_AM_PM = re.compile(r"(?:[1-9]|1[01])[:.]\d\d?")
_AM_PM = re.compile(r"[ap]\.? ?m?\.?$", re.IGNORECASE)
_TIME = r"(?:\d\d?(?:[:.h]\d[\d:.]*(?: ?[ap]\.?m\.?)?| ?[ap]\.?m\.?|h)|\d{4}|(?:12 )?noon)"
_TIMES_AMONG_WORDS = re.compile(
    rf"(.*?)(?:\bat |@ ?)?\b({_TIME}(?:(?:[ ,;&]|and)+{_TIME})*)(?!\w)(.*)", re.IGNORECASE
)
_ZONE_PHRASE = re.compile(rf"\(?(?:{ZONE.pattern})(?: time)?\)?", re.IGNORECASE)


class TimeCell(NamedTuple):
    """The parts of a cell such as "Mondays at 9am UTC"."""

    times: object
    days: str
    zones: list[str]


def split_time_cell(value: object) -> TimeCell:
    """Split a cell into times, days and zones. Other words stay with the times, which then fail to parse."""
    if not isinstance(value, str):
        return TimeCell(value, "", [])
    zones = ZONE.findall(value)
    text = _ZONE_PHRASE.sub("", value).strip() if zones else value
    if len(text) < 200 and (match := _TIMES_AMONG_WORDS.fullmatch(text)):
        around = [words for part in (match[1], match[3]) if (words := part.strip(" ,-–"))]
        # "9:00 FR" may be French time.
        if len(around) == 1 and len(around[0]) > 2:
            with suppress(ValueError):
                parse_days(around[0])
                return TimeCell(match[2], around[0], zones)
    return TimeCell(text, "", zones)


def parse_at(value: object, column: str = "at") -> list[time]:
    """Return the times in the order typed."""
    items = _split_items(split_time_cell(value).times)
    clocks = [parse_clock(item, column) for item in items]
    _check_am_pm(column, items, clocks)
    return clocks


def _check_am_pm(column: str, items: list[str | time], clocks: list[time]) -> None:
    """Reject a time that may be in the afternoon, like the 2:00 of "2:00 and 4:00 pm" or "9:00, 2:00"."""
    typed = [(str(item), clock) for item, clock in zip(items, clocks, strict=True)]
    last_with_am_pm = max((clock for text, clock in typed if _AM_PM.search(text)), default=time.min)
    latest = time.min  # Among the times so far that may be on a 12-hour clock.
    for text, clock in typed:
        if _WITHOUT_AM_PM.fullmatch(text) and (clock < latest or _to_afternoon(clock) < last_with_am_pm):
            raise ValueError(
                f"{column}: {text!r} may be morning or afternoon beside the other times. "
                f"Write '{format_clock(clock)} AM' or '{format_clock(_to_afternoon(clock))}'."
            )
        if clock.hour <= 12 or _AM_PM.search(text):
            latest = max(latest, clock)


def _to_afternoon(clock: time) -> time:
    return clock.replace(hour=clock.hour % 12 + 12)


def parse_cron_cell(value: str | None, column: str) -> str:
    """Return the normalized expression, or "" for an empty cell."""
    if value is None or not is_given(value):
        return ""
    cron = one_line(value).lower()
    # Quartz and Spring put a sixth field first, and Airflow puts it last.
    if len(cron.split()) > 5:
        raise ValueError(
            f"{column}={value!r} has more than five fields, which schedulers read differently. "
            "Write minute, hour, day, month and weekday, like '0 9 * * mon-fri'."
        )
    if (count := len(parse_cron(cron).times)) > MAX_CRON_TIMES:
        raise ValueError(
            f"{column}={value!r} is due {count:,} times a day, and the limit is {MAX_CRON_TIMES}."
        )
    return cron


def parse_by(value: object, column: str) -> list[tuple[str | time, DayClock]]:
    """Return each promised time, both as typed and parsed, in the order typed."""
    if not is_given(value):
        return []
    cell = split_time_cell(value)
    return [(item, DayClock.parse(item, column)) for item in _split_items(value if cell.days else cell.times)]


def pair_promises(
    parsed: list[tuple[str | time, DayClock]], value: object, at: list[time]
) -> tuple[DayClock, ...]:
    """Pair ``by`` with ``at`` in the order typed. Return one promise per distinct due time, earliest first.

    :param parsed: What ``parse_by`` returned for ``value``.
    """
    promises = [by for _, by in parsed]
    if len(promises) != len(at) or len(set(zip(at, promises, strict=True))) != len(set(at)):
        raise ValueError(
            f"by={value!r} needs one time for each time in at ({', '.join(map(format_clock, at))}), "
            "in the same order."
        )
    today = [(item, by.clock) for item, by in parsed if not by.days]
    if at == sorted(at):
        _check_am_pm("by", [item for item, _ in today], [clock for _, clock in today])
    promised = dict(zip(at, promises, strict=True))
    for due, by in promised.items():
        if not by.days and by.clock <= due:
            later = _to_afternoon(by.clock)
            same_day = (
                f"'{format_clock(later)}' for {later.hour % 12 or 12}:{later:%M} PM"
                if later > due
                else "a later time"
            )
            raise ValueError(
                f"by='{by}' is not after at='{format_clock(due)}', so the report would always be late. "
                f"Write {same_day}, or '+1 {by}' for the day after."
            )
    return tuple(promised[due] for due in sorted(promised))


def is_time(text: str) -> bool:
    try:
        return bool(parse_at(text))
    except ValueError:
        return False


def _split_items(value: object) -> list[str | time]:
    parts = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    items: list[str | time] = []
    for part in parts:
        texts = re.split(r"[,;&\n]|\band\b", str(part))
        items += [part] if isinstance(part, time) else [text.strip() for text in texts if text.strip()]
    return items or [""]

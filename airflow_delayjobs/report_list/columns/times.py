"""A row's times, as people type them: when it is due, and when it is promised."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import time
from typing import NamedTuple

from airflow_delayjobs.common.time.walltime import DayClock, format_clock, parse_clock
from airflow_delayjobs.report_list.columns.days import parse_days
from airflow_delayjobs.report_list.columns.zones import ZONE

_NO_HALF = re.compile(r"(?:[1-9]|1[01])[:.]\d\d?")
_HALF = re.compile(r"[ap]\.? ?m?\.?$", re.IGNORECASE)
_TIME = r"(?:\d\d?(?:[:.h]\d[\d:.]*(?: ?[ap]\.?m\.?)?| ?[ap]\.?m\.?|h)|\d{4}|(?:12 )?noon)"
_AMONG_WORDS = re.compile(
    rf"(.*?)(?:\bat |@ ?)?\b({_TIME}(?:(?:[ ,;&]|and)+{_TIME})*)(?!\w)(.*)", re.IGNORECASE
)
_ZONE_WITH_FRILLS = re.compile(rf"\(?(?:{ZONE.pattern})(?: time)?\)?", re.IGNORECASE)


class Timed(NamedTuple):
    """A cell of times, taken apart: "Mondays at 9am UTC"."""

    times: object
    days: str
    zones: list[str]


def take_apart(value: object) -> Timed:
    """Words that name neither days nor a zone stay with the times, which are then refused."""
    if not isinstance(value, str):
        return Timed(value, "", [])
    zones = ZONE.findall(value)
    text = _ZONE_WITH_FRILLS.sub("", value).strip() if zones else value
    if len(text) < 200 and (found := _AMONG_WORDS.fullmatch(text)):
        around = [words for part in (found[1], found[3]) if (words := part.strip(" ,-–"))]
        # "9:00 FR" may be French time.
        if len(around) == 1 and len(around[0]) > 2:
            with suppress(ValueError):
                parse_days(around[0])
                return Timed(found[2], around[0], zones)
    return Timed(text, "", zones)


def parse_at(value: object) -> list[time]:
    """The times in the order typed."""
    items = _items(take_apart(value).times)
    clocks = [parse_clock(item, "at") for item in items]
    _check_halves("at", items, clocks)
    return clocks


def _check_halves(column: str, items: list[str | time], clocks: list[time]) -> None:
    """The 2:00 of "2:00 and 4:00 pm", or of "9:00, 2:00", may be in the afternoon."""
    typed = [(str(item), clock) for item, clock in zip(items, clocks, strict=True)]
    last_with_half = max((clock for text, clock in typed if _HALF.search(text)), default=time.min)
    latest = time.min  # of those so far that may be on a 12-hour clock
    for text, clock in typed:
        if _NO_HALF.fullmatch(text) and (clock < latest or _afternoon(clock) < last_with_half):
            raise ValueError(
                f"{column}: {text!r} may be morning or afternoon beside the other times. "
                f"Write '{format_clock(clock)} AM' or '{format_clock(_afternoon(clock))}'."
            )
        if clock.hour <= 12 or _HALF.search(text):
            latest = max(latest, clock)


def _afternoon(clock: time) -> time:
    return clock.replace(hour=clock.hour % 12 + 12)


def parse_by(value: object, at: list[time]) -> tuple[DayClock, ...]:
    """One promise for each distinct time of ``at``, from its earliest on. They pair in the order typed."""
    timed = take_apart(value)
    items = _items(value if timed.days else timed.times)
    promises = [DayClock.parse(item, "by") for item in items]
    if len(promises) != len(at) or len(set(zip(at, promises, strict=True))) != len(set(at)):
        raise ValueError(
            f"by={value!r} needs one time for each time in at ({', '.join(map(format_clock, at))}), "
            "in the same order."
        )
    today = [(item, by.clock) for item, by in zip(items, promises, strict=True) if not by.days]
    if at == sorted(at):
        _check_halves("by", [item for item, _ in today], [clock for _, clock in today])
    promised = dict(zip(at, promises, strict=True))
    for due, by in promised.items():
        if not by.days and by.clock <= due:
            later = _afternoon(by.clock)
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


def _items(value: object) -> list[str | time]:
    parts = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    found: list[str | time] = []
    for part in parts:
        texts = re.split(r"[,;&\n]|\band\b", str(part))
        found += [part] if isinstance(part, time) else [text.strip() for text in texts if text.strip()]
    return found or [""]

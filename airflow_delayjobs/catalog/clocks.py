"""A row's times, as people type them: when it is due, and when it is promised."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import time

from airflow_delayjobs.common.walltime import DayClock, clock_text, parse_clock

# 9.5 may be half past nine, and 0.25 is how a spreadsheet holds 06:00. It saves a typed 9.30 as 9.3.
_DOTTED = re.compile(r"(?<![\d:.])(?!0\.)(\d\d?)\.(\d\d|[0-4])(?![\d.])")
_HOURS = re.compile(r"(?<![\d:])(\d\d?) ?h(?: ?(\d\d))?$")


def parse_at(value: object) -> list[time]:
    """The times in the order typed."""
    clocks = []
    for item in _items(value):
        try:
            clocks.append(parse_clock(_with_colon(item), "at"))
        except ValueError:
            raise ValueError(
                f"at={item!r} is not a time of day. Write it like '09:00' or '9:30 PM'."
            ) from None
    return clocks


def parse_by(value: object, at: list[time]) -> tuple[DayClock, ...]:
    """One promise for each distinct time of ``at``, from its earliest on. They pair in the order typed."""
    promises = [DayClock.parse(_with_colon(item), "by") for item in _items(value)]
    if len(promises) != len(at) or len(set(zip(at, promises, strict=True))) != len(set(at)):
        raise ValueError(
            f"by={value!r} needs one time for each time in at ({', '.join(map(clock_text, at))}), "
            "in the same order."
        )
    promised = dict(zip(at, promises, strict=True))
    for due, by in promised.items():
        if not by.days and by.clock <= due:
            raise ValueError(
                f"by='{by}' is not after at='{clock_text(due)}', so the report would always be late. "
                f"Write a later time, or '+1 {by}' for the day after."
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


def _with_colon(item: str | time) -> str | time:
    """9.00, 9h and 9 h 30, in the form that ``parse_clock`` reads."""
    if isinstance(item, time):
        return item
    text = " ".join(item.lower().split())
    text = _DOTTED.sub(lambda found: f"{found[1]}:{found[2]:0<2}", text)
    text = _HOURS.sub(lambda found: f"{found[1]}:{found[2] or '00'}", text)
    text = re.sub(r"(?<=:\d\d) ?(?:h|hrs?|uhr)$", "", text)
    return item if text == item.lower() else text

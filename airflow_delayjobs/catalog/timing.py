"""A row's schedule, and the id of the DAG that it shares with other rows."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from datetime import time
from typing import Any

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True, order=True)
class Timing:
    """A schedule, in one spelling. ``on_holiday`` is empty where it is the catalog's."""

    at: tuple[time, ...]
    weekdays: tuple[int, ...]
    on_holiday: str

    @property
    def id(self) -> str:
        """The end of its DAG's id. It starts with four digits, and must never change for a given row."""
        times = "_".join(clock.strftime("%H%M%S" if clock.second else "%H%M") for clock in self.at)
        days = [_DAYS[day] for day in self.weekdays]
        run_on = len(days) > 2 and self.weekdays[-1] - self.weekdays[0] == len(days) - 1
        named = "daily" if len(days) == 7 else f"{days[0]}-{days[-1]}" if run_on else "_".join(days)
        return slug("_".join(filter(None, [times, named, self.on_holiday])))

    def arguments(self, calendar: dict[str, Any]) -> dict[str, Any]:
        """For ``HolidayTimetable``, given the catalog's ``timezone``, ``holidays`` and ``on_holiday``."""
        own = {"at": self.at, "weekdays": [_DAYS[day] for day in self.weekdays]}
        return {**calendar, **own, "on_holiday": self.on_holiday or calendar["on_holiday"]}


def slug(text: str) -> str:
    """Part of an id. Where characters are lost, a hash keeps different texts apart."""
    slug = re.sub(r"[^\w-]", "_", text)[:100]
    return slug if slug == text else f"{slug}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"

"""A row's schedule, and the id of the DAG that it shares with other rows."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import time
from typing import Any

from airflow_delayjobs.common.time.date_words import MONTHS
from airflow_delayjobs.scheduling.parsing import ClampedMonthdays

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True, order=True)
class Timing:
    """A normalized schedule. ``on_holiday`` and ``timezone`` are empty if they are the catalog's."""

    at: tuple[time, ...]
    weekdays: tuple[int, ...]
    on_holiday: str
    monthdays: tuple[int, ...] = ()
    business_days: tuple[int, ...] = ()
    timezone: str = ""
    months: tuple[int, ...] = ()
    every: str = ""
    """Such as "2 weeks", counted from ``start``."""
    start: str = ""
    """An ISO date, like ``end``."""
    end: str = ""
    cron: str = ""
    """Replaces all day rules. ``at`` then holds the expression's times."""
    calendar: str = ""
    """The key in the catalog's ``calendars`` of its dates. Only a row's own ``on_holiday`` applies to it."""
    part: int = 1
    """The shard's number, if the schedule has too many reports for one DAG."""

    @property
    def id(self) -> str:
        """Return the suffix of the DAG id. It starts with four digits, and must never change."""
        clocks = self.at[:1] if self.cron else self.at
        times = "_".join(clock.strftime("%H%M%S" if clock.second else "%H%M") for clock in clocks)
        days = [_DAYS[day] for day in self.weekdays]
        is_range = len(days) > 2 and self.weekdays[-1] - self.weekdays[0] == len(days) - 1
        named = "daily" if len(days) == 7 else f"{days[0]}-{days[-1]}" if is_range else "_".join(days)
        in_month = _format_positions("day", self.monthdays) or _format_positions(
            "business-day", self.business_days
        )
        if named == "daily" and (in_month or self.every or self.cron or self.calendar):
            named = ""
        words = [
            times,
            named,
            in_month,
            self.cron and f"cron_{hashlib.sha256(self.cron.encode()).hexdigest()[:8]}",
            self.calendar and f"on_{slug(self.calendar)}",
            self.every and f"every-{self.every.replace(' ', '-')}",
            *(MONTHS[month - 1][:3] for month in self.months),
            self.start and f"from_{self.start}",
            self.end and f"to_{self.end}",
            self.on_holiday,
            self.timezone.replace("/", "-"),
        ]
        name = slug("_".join(filter(None, words)))
        return name if self.part == 1 else f"{name}_part{self.part}"

    @property
    def _needs_clamping(self) -> bool:
        """Check for a day that some months lack. A fifth Monday is excluded: it must not move to the 28th."""
        is_fifth_weekday = len(self.weekdays) == 1 and {29, 30, 31} <= set(self.monthdays)
        return not is_fifth_weekday and any(abs(day) > 28 for day in self.monthdays)

    def arguments(
        self, calendar: dict[str, Any], calendars: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Build the arguments of ``HolidayTimetable``.

        :param calendar: The catalog's ``timezone``, ``holidays`` and ``on_holiday``.
        :param calendars: The catalog's sets of dates, by name.
        """
        has_other_days = self.monthdays or self.business_days or self.every or self.cron or self.calendar
        weekdays = () if has_other_days and len(self.weekdays) == 7 else self.weekdays
        own: dict[str, Any] = {
            "cron": self.cron,
            "at": () if self.cron else self.at,
            "weekdays": [_DAYS[day] for day in weekdays],
            "months": self.months,
            "every": self.every,
            "start": self.start,
            "end": self.end,
            "monthdays": ClampedMonthdays(self.monthdays) if self._needs_clamping else self.monthdays,
            "business_days": self.business_days,
            "on_holiday": self.on_holiday,
            "timezone": self.timezone,
        }
        if self.calendar:
            dates = (calendars or {})[self.calendar]
            kept = dates - calendar["holidays"] if self.on_holiday == "skip" else dates
            own |= {"holidays": kept, "on_holiday": "only"}
        return calendar | {name: value for name, value in own.items() if value}


def _format_positions(kind: str, places: tuple[int, ...]) -> str:
    """Format positions like ``day_1_15_last`` or ``day_1-7``. The day before the last is ``last2``."""
    words = [str(place) if place > 0 else "last" if place == -1 else f"last{-place}" for place in places]
    if len(places) > 2 and places == tuple(range(places[0], places[-1] + 1)):
        words = [f"{words[0]}-{words[-1]}"]
    return "_".join([kind, *words]) if places else ""


def slug(text: str) -> str:
    """Make text safe for an id. If characters are lost, a hash keeps different texts distinct."""
    slug = re.sub(r"[^\w-]", "_", text)[:100]
    return slug if slug == text else f"{slug}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"

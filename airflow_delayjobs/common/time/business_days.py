"""Business day arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

_MAX_SHIFT = 2500


@dataclass(frozen=True)
class BusinessDays:
    """A calendar of working days. ``holidays`` returns the holidays between two dates, inclusive."""

    holidays: Callable[[date, date], Collection[date]] | None = None
    weekend: Collection[int] = (5, 6)

    @classmethod
    def from_timetable(cls, timetable: Any) -> BusinessDays:
        """Use a ``HolidayTimetable``'s calendar. For other timetables, every Monday to Friday counts."""
        timetable = getattr(timetable, "timetable", timetable)  # inside an AssetOrTimeSchedule
        if not hasattr(timetable, "holidays_between"):
            return cls()
        return cls(timetable.holidays_between, timetable.serialize().get("weekend", cls.weekend))

    def __contains__(self, day: date) -> bool:
        return day.weekday() not in self.weekend and not (self.holidays and self.holidays(day, day))

    def shift(self, day: date, count: int) -> date:
        """Move ``day`` by ``count`` business days. With 0, return the last one on or before ``day``."""
        if type(count) is not int or abs(count) > _MAX_SHIFT:
            raise ValueError(
                f"business_day({count!r}) needs a whole number from -{_MAX_SHIFT} to {_MAX_SHIFT}, "
                "such as -1 for the previous business day."
            )
        if count == 0:
            day, count = day + timedelta(1), -1
        step = timedelta(1 if count > 0 else -1)
        for _ in range(abs(count)):
            day += step
            while day not in self:
                day += step
        return day

"""Counting in business days."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

_MOST = 2500


@dataclass(frozen=True)
class BusinessDays:
    """Weekdays other than ``holidays``, which gives those from one date through another."""

    holidays: Callable[[date, date], Collection[date]] | None = None
    weekend: Collection[int] = (5, 6)

    @classmethod
    def of_timetable(cls, timetable: Any) -> BusinessDays:
        """A ``HolidayTimetable``'s. Any other has no holidays, and rests on Saturday and Sunday."""
        timetable = getattr(timetable, "timetable", timetable)  # inside an AssetOrTimeSchedule
        if not hasattr(timetable, "holidays_between"):
            return cls()
        return cls(timetable.holidays_between, timetable.serialize().get("weekend", cls.weekend))

    def __contains__(self, day: date) -> bool:
        return day.weekday() not in self.weekend and not (self.holidays and self.holidays(day, day))

    def shift(self, day: date, count: int) -> date:
        """The ``count``-th business day after ``day``, or before it. 0 is the last one up to ``day``."""
        if type(count) is not int or abs(count) > _MOST:
            raise ValueError(
                f"business_day({count!r}) needs a whole number from -{_MOST} to {_MOST}, "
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

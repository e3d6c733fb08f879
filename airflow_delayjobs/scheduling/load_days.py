"""The days on which a source loads, and the data date of each load."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, time, timedelta

from airflow_delayjobs.common.time.business_days import BusinessDays
from airflow_delayjobs.common.time.walltime import DayClock, format_clock, reject_midnight
from airflow_delayjobs.scheduling.parsing import parse_weekdays

DATA_FOR = ("same day", "previous day", "previous business day")
_ONE_DAY = timedelta(days=1)


@dataclass(frozen=True)
class LoadDays:
    """A source's load schedule.

    :param weekdays: Monday is 0. None stands for business days.
    :param data_for: One of ``DATA_FOR``.
    """

    weekdays: tuple[int, ...] | None
    data_for: str

    @classmethod
    def parse(cls, loads_on: str | Iterable[str], data_for: str) -> LoadDays:
        if _normalize(data_for) not in DATA_FOR:
            raise ValueError(f"data_for={data_for!r} must be one of {', '.join(map(repr, DATA_FOR))}.")
        if re.fullmatch(r"(every )?(business|working|work) ?days?", _normalize(loads_on)):
            return cls(None, _normalize(data_for))
        try:
            return cls(parse_weekdays(loads_on), _normalize(data_for))
        except ValueError:
            raise ValueError(
                f"loads_on={loads_on!r} does not say on which days. "
                "Write it like 'mon-fri', 'Tue, Thu', 'daily' or 'business days'."
            ) from None

    def loads_on(self, day: date, business: BusinessDays) -> bool:
        return day in business if self.weekdays is None else day.weekday() in self.weekdays

    def load_day(self, run_date: date, business: BusinessDays) -> date:
        """Return the last day with a load, on or before the run date."""
        day = run_date
        while not self.loads_on(day, business):
            day -= _ONE_DAY
        return day

    def next_load_day(self, run_date: date, business: BusinessDays) -> date:
        day = run_date + _ONE_DAY
        while not self.loads_on(day, business):
            day += _ONE_DAY
        return day

    def data_date(self, run_date: date, business: BusinessDays) -> date:
        day = self.load_day(run_date, business)
        if self.data_for == "previous business day":
            return business.shift(day, -1)
        return day - _ONE_DAY if self.data_for == "previous day" else day


class LoadTime(DayClock):
    """A time of day that may fall before its date, such as "-1 22:00" for the previous evening."""

    @classmethod
    def parse(cls, value: str | time, argument: str) -> LoadTime:
        reject_midnight(value, argument)
        is_day_before = isinstance(value, str) and value.strip().startswith("-")
        try:
            parsed = DayClock.parse(str(value).replace("-", "+", 1) if is_day_before else value, argument)
        except ValueError:
            raise ValueError(
                f"{argument}={value!r} is not a time. Write '05:30' for the day of the load, "
                "or '-1 22:00' for the evening before."
            ) from None
        return cls(-parsed.days if is_day_before else parsed.days, parsed.clock)

    def __str__(self) -> str:
        return f"{self.days} {format_clock(self.clock)}" if self.days < 0 else super().__str__()


def _normalize(value: object) -> str:
    return " ".join(str(value).lower().replace("_", " ").split())

"""A schedule in its normal form, which is also what is stored."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, NamedTuple

from airflow_delayjobs.scheduling.holidays.sets import HolidaySet, holidays_from_json

VERSION = 1
DAY = 86_400


class Schedule(NamedTuple):
    """Times of day are seconds after midnight, weekdays count from Monday as 0, and bounds are local.

    The times come from one of ``cron``, ``at`` and ``step``. Every day rule that is set must hold.
    """

    timezone: str
    cron: str | None = None
    at: tuple[int, ...] = ()
    step: int | None = None
    """Seconds of elapsed time between runs."""
    window: tuple[int, ...] = ()
    unit: str | None = None
    """"day", "week", "month" or "year": one in every ``interval`` of them has runs."""
    interval: int = 1
    weekdays: tuple[int, ...] = ()
    monthdays: tuple[int, ...] = ()
    """-1 is the last."""
    day_or_last: int | None = None
    """This day of the month, or the last day of a shorter month."""
    business_days: tuple[int, ...] = ()
    months: tuple[int, ...] = ()
    """January is 1."""
    once: bool = False
    """One run: ``start`` and ``end`` are both its time."""
    start: date | None = None
    end: date | None = None
    holidays: HolidaySet | None = None
    on_holiday: str = "ignore"
    weekend: tuple[int, ...] = (5, 6)
    active: bool = True
    misfire_grace: int | None = None
    clamp_monthdays: bool = False
    """Whether a day in ``monthdays`` that a month lacks moves to its nearest day, or is skipped."""

    def to_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults, which are therefore part of the stored format."""
        data: dict[str, Any] = {"version": VERSION}
        for name, value in self._asdict().items():
            if value == self._field_defaults.get(name):
                continue
            if isinstance(value, date):
                value = value.isoformat()
            elif isinstance(value, HolidaySet):
                value = value.to_json()
            data[name] = list(value) if isinstance(value, tuple) else value
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Schedule:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in data.items()
        }
        if (version := fields.pop("version", None)) != VERSION:
            raise ValueError(
                f"This schedule was stored in format {version}, and this installation reads format "
                f"{VERSION}. Install the same airflow-provider-delayjobs on every Airflow component."
            )
        for name in fields.keys() & {"start", "end"}:
            fields[name] = (datetime if "T" in fields[name] else date).fromisoformat(fields[name])
        if "holidays" in fields:
            fields["holidays"] = holidays_from_json(fields["holidays"])
        return cls(**{name: value for name, value in fields.items() if name in cls._fields})

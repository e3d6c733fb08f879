"""The normalized form of a schedule, which is also its stored format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from airflow_delayjobs.scheduling.holidays.sets import HolidaySet

VERSION = 1
DAY = 86_400


def _parse_bound(text: str) -> date:
    """Keep a datetime at midnight distinct from a date, which pydantic's own union would not do."""
    return (datetime if "T" in text else date).fromisoformat(text)


_Bound = Annotated[date, PlainValidator(_parse_bound), PlainSerializer(lambda bound: bound.isoformat())]


@dataclass(frozen=True)
class Schedule:
    """The rules of a schedule. Every day rule that is set must hold.

    The times come from one of ``cron``, ``at`` and ``step``. Times of day are seconds after midnight,
    weekdays count from Monday as 0, and ``start`` and ``end`` are local dates or naive datetimes.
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
    """-1 is the last day of the month."""
    day_or_last: int | None = None
    """This day of the month, or the last day of a shorter month."""
    business_days: tuple[int, ...] = ()
    months: tuple[int, ...] = ()
    """January is 1."""
    once: bool = False
    """One run: ``start`` and ``end`` are both its time."""
    start: _Bound | None = None
    end: _Bound | None = None
    holidays: HolidaySet | None = None
    on_holiday: str = "ignore"
    weekend: tuple[int, ...] = (5, 6)
    active: bool = True
    misfire_grace: int | None = None
    clamp_monthdays: bool = False
    """Whether a day in ``monthdays`` that a month lacks moves to its nearest day, or is skipped."""

    def to_json(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults. The defaults are thus part of the format."""
        return {"version": VERSION, **_ADAPTER.dump_python(self, mode="json", exclude_defaults=True)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Schedule:
        """Load a stored schedule, ignoring fields that a later release has added."""
        if (version := data.get("version")) != VERSION:
            raise ValueError(
                f"This schedule was stored in format {version}, and this installation reads format "
                f"{VERSION}. Install the same airflow-provider-delayjobs on every Airflow component."
            )
        return _ADAPTER.validate_python(data)


# Built at import, so that the processes that a service forks inherit it.
_ADAPTER = TypeAdapter(Schedule)

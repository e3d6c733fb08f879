"""Times on a run date, as a catalog gives them."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.time.walltime import DayClock


def time_on_run_date(clock: str, day: date, zone: str) -> datetime:
    """A time such as "09:00", "+1 02:00" or "-1 22:00", from a run date."""
    days, _, time = clock.rpartition(" ")
    return DayClock.parse(time, "time").on(day + timedelta(days=int(days or 0)), ZoneInfo(zone))


def grace_period_end(grace: float | str, began: datetime, day: date, zone: str) -> datetime:
    """A grace is seconds from when it ``began``, or a time on the run date."""
    return time_on_run_date(grace, day, zone) if isinstance(grace, str) else began + timedelta(seconds=grace)


def has_passed(moment: datetime | None, now: datetime) -> bool:
    return moment is not None and moment <= now


def latest(*moments: datetime | None) -> datetime:
    """Of those that are given, which must be at least one."""
    return max(moment for moment in moments if moment)

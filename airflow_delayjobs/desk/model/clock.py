"""Helpers for times on a run date."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.time.walltime import DayClock


def time_on_run_date(clock: str, day: date, zone: str) -> datetime:
    """Resolve a time such as "09:00", "+1 02:00" or "-1 22:00" against a run date."""
    days, _, time = clock.rpartition(" ")
    return DayClock.parse(time, "time").on(day + timedelta(days=int(days or 0)), ZoneInfo(zone))


def grace_period_end(grace: float | str, began: datetime, day: date, zone: str) -> datetime:
    """Return the end of a grace period, given as seconds after ``began`` or as a time on the run date."""
    return time_on_run_date(grace, day, zone) if isinstance(grace, str) else began + timedelta(seconds=grace)


def has_passed(timestamp: datetime | None, now: datetime) -> bool:
    return timestamp is not None and timestamp <= now


def latest(*timestamps: datetime | None) -> datetime:
    """Return the latest of the times, ignoring None. At least one must be set."""
    return max(timestamp for timestamp in timestamps if timestamp)

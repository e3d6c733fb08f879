"""Compute the times of one day's runs, as Unix timestamps."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time, tzinfo
from functools import lru_cache

from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.scheduling.cron import parse_cron
from airflow_delayjobs.scheduling.run_days import ONE_DAY
from airflow_delayjobs.scheduling.schedule import DAY, Schedule


def seconds_to_time(seconds: int) -> time:
    return time(seconds // 3600, seconds // 60 % 60, seconds % 60)


@lru_cache(maxsize=64)  # Consecutive searches for the next run visit the same days.
def _timestamp_at(day: date, seconds: int, zone: tzinfo) -> int:
    return int(to_instant(day, seconds_to_time(seconds), zone).timestamp())


def to_timestamp(local: date, zone: tzinfo) -> int:
    """Return the timestamp of a local datetime, or of the start of a date."""
    clock = local.time() if isinstance(local, datetime) else time()
    return int(to_instant(local, clock, zone).timestamp())


class RunTimes:
    """A schedule's times of day, in its time zone."""

    def __init__(self, schedule: Schedule, zone: tzinfo) -> None:
        cron = parse_cron(schedule.cron) if schedule.cron else None
        self._schedule, self._zone = schedule, zone
        self._times = cron.times if cron else schedule.at
        self._every_hour = bool(cron and cron.every_hour)

    def offsets_on(self, day: date) -> tuple[int, Sequence[int]]:
        """Return a base timestamp and sorted offsets from it, so that many runs need no list."""
        zone, step = self._zone, self._schedule.step
        if len(self._times) == 1:
            return _timestamp_at(day, self._times[0], zone), (0,)
        if step and self._schedule.window:
            opens, closes = self._schedule.window
            first = _timestamp_at(day, opens, zone)
            last = _timestamp_at(day if opens < closes else day + ONE_DAY, closes, zone)
            return first, range(0, max(last - first, 0) + 1, step)
        midnight = _timestamp_at(day, 0, zone)
        length = _timestamp_at(day + ONE_DAY, 0, zone) - midnight
        if step and self._schedule.start:
            return midnight, range((to_timestamp(self._schedule.start, zone) - midnight) % step, length, step)
        if step:
            return midnight, range(0, length, step) if step < DAY else (0,)
        if length == DAY:
            return midnight, self._times
        return 0, _list_runs_across_dst(day, self._times, zone, self._every_hour)


@lru_cache(maxsize=32)
def _list_runs_across_dst(day: date, times: tuple[int, ...], zone: tzinfo, every_hour: bool) -> list[int]:
    timestamps = {_timestamp_at(day, seconds, zone) for seconds in times}
    if every_hour:  # Like Airflow's, a cron for every hour also runs in the repeated hour.
        for seconds in times:
            repeated = datetime.combine(day, seconds_to_time(seconds), zone).replace(fold=1)
            timestamps.add(max(int(repeated.timestamp()), _timestamp_at(day, seconds, zone)))
    return sorted(timestamps)

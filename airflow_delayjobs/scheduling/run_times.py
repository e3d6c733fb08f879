"""The instants of one day's runs, in seconds since 1970."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time, tzinfo
from functools import lru_cache

from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.scheduling.cron import parse_cron
from airflow_delayjobs.scheduling.run_days import ONE_DAY
from airflow_delayjobs.scheduling.schedule import DAY, Schedule


def clock_of(seconds: int) -> time:
    return time(seconds // 3600, seconds // 60 % 60, seconds % 60)


@lru_cache(maxsize=64)  # a search for the next run goes over the days of the last one again
def instant(day: date, seconds: int, zone: tzinfo) -> int:
    return int(to_instant(day, clock_of(seconds), zone).timestamp())


def instant_of(moment: date, zone: tzinfo) -> int:
    """The instant of a local datetime, or of a date's beginning."""
    clock = moment.time() if isinstance(moment, datetime) else time()
    return int(to_instant(moment, clock, zone).timestamp())


class RunTimes:
    def __init__(self, schedule: Schedule, zone: tzinfo) -> None:
        cron = parse_cron(schedule.cron) if schedule.cron else None
        self._schedule, self._zone = schedule, zone
        self._times = cron.times if cron else schedule.at
        self._every_hour = bool(cron and cron.every_hour)

    def on(self, day: date) -> tuple[int, Sequence[int]]:
        """A base and sorted offsets from it, so that a day of many runs can be searched without a list."""
        zone, step = self._zone, self._schedule.step
        if len(self._times) == 1:
            return instant(day, self._times[0], zone), (0,)
        if step and self._schedule.window:
            opens, closes = self._schedule.window
            first = instant(day, opens, zone)
            last = instant(day if opens < closes else day + ONE_DAY, closes, zone)
            return first, range(0, max(last - first, 0) + 1, step)
        midnight = instant(day, 0, zone)
        length = instant(day + ONE_DAY, 0, zone) - midnight
        if step and self._schedule.start:
            return midnight, range((instant_of(self._schedule.start, zone) - midnight) % step, length, step)
        if step:
            return midnight, range(0, length, step) if step < DAY else (0,)
        if length == DAY:
            return midnight, self._times
        return 0, _across_clock_change(day, self._times, zone, self._every_hour)


@lru_cache(maxsize=32)
def _across_clock_change(day: date, times: tuple[int, ...], zone: tzinfo, every_hour: bool) -> list[int]:
    instants = {instant(day, seconds, zone) for seconds in times}
    if every_hour:  # Like Airflow's, a cron for every hour goes on through the repeated hour.
        for seconds in times:
            again = datetime.combine(day, clock_of(seconds), zone).replace(fold=1)
            instants.add(max(int(again.timestamp()), instant(day, seconds, zone)))
    return sorted(instants)

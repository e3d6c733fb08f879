"""Compute a timetable's runs by day, which is much faster than calling it for each run.

Airflow's cron timetable has the same times on every day without a DST change.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta, tzinfo
from typing import Any

from croniter import croniter

from airflow_delayjobs.admin.db.durations import Span
from airflow_delayjobs.admin.forecast.jobs import DAY, day_span
from airflow_delayjobs.common.time.walltime import to_date
from airflow_delayjobs.scheduling.run_days import RunDays
from airflow_delayjobs.scheduling.run_times import RunTimes
from airflow_delayjobs.scheduling.schedule import Schedule


class CronDays:
    """Generates a cron expression's run times by day. Like Airflow, it uses croniter to parse it."""

    def __init__(self, expression: str, zone: tzinfo, stop: float) -> None:
        fields: Any = croniter.expand(expression)[0]
        minutes, hours = fields[:2]
        seconds = fields[5] if fields[5:] else [0]
        self._zone, self._stop = zone, stop
        self.first_left_out: float | None = None
        self._daily = all("*" in days for days in (*fields[2:5], *fields[6:]))
        self._times = sorted(
            hour * 3600 + minute * 60 + second
            for hour in (range(24) if "*" in hours else hours)
            for minute in (range(60) if "*" in minutes else minutes)
            for second in (range(60) if "*" in seconds else seconds)
        )

    def after(self, due: float) -> Iterator[float]:
        """Yield the later runs of the same day and, for a daily schedule, of the days up to a DST change."""
        day = datetime.fromtimestamp(due, self._zone).date()
        # A time that a clock change skips at the end of a day spills into the next.
        previous_midnight, midnight = day_span(day - timedelta(days=1), self._zone)
        index = bisect_right(self._times, due - midnight)
        if midnight - previous_midnight != DAY or self._times[index - 1] != due - midnight:
            return
        while day_span(day, self._zone) == (midnight, midnight + DAY):
            for offset in self._times[index:]:
                if midnight + offset >= self._stop:
                    self.first_left_out = midnight + offset
                    return
                yield midnight + offset
            if not self._daily:
                return
            day, midnight, index = day + timedelta(days=1), midnight + DAY, 0


def count_min_runs(stored: Mapping[str, Any], zone: tzinfo, span: Span, limit: int) -> int:
    """Return a lower bound on the number of runs in a span, capped at ``limit``.

    :param stored: A serialized timetable: this provider's, or Airflow's cron or delta. Others count as 0.
    """
    if "version" in stored:
        count = _count_schedule_runs(Schedule.from_json(stored), zone, span, limit)
    elif isinstance(seconds := stored.get("delta"), int | float):
        count = int((span[1] - span[0]) // seconds)
    else:
        crons = filter(None, stored.get("expressions") or [stored.get("expression")])
        count = max(
            (_count_schedule_runs(Schedule(str(zone), cron), zone, span, limit) for cron in crons), default=0
        )
    return max(0, min(count - 1, limit))  # a DAG's first data interval begins without a run


def _count_schedule_runs(schedule: Schedule, zone: tzinfo, span: Span, limit: int) -> int:
    days, times, count = RunDays(schedule), RunTimes(schedule, zone), 0
    start, end = to_date(schedule.start or date.min), to_date(schedule.end or date.max)
    first, last = (datetime.fromtimestamp(bound, zone).toordinal() for bound in span)
    for day in map(date.fromordinal, range(first, last + 1)):
        if count <= limit and any(start < origin < end for origin in days.find_origins(day)):
            base, offsets = times.offsets_on(day)
            count += bisect_left(offsets, span[1] - base) - bisect_left(offsets, span[0] - base)
    return count

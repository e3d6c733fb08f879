"""A fast path for Airflow's cron timetable, which has the same times on every day without a DST change."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Any

from croniter import croniter

from airflow_delayjobs.forecast.jobs import DAY, day_span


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

"""Count a timetable's runs by day, which is much faster than calling it for each run."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from datetime import date, datetime, tzinfo
from typing import Any

from airflow_delayjobs.common.walltime import to_date
from airflow_delayjobs.metadata.run_times import Span
from airflow_delayjobs.schedules.run_days import RunDays
from airflow_delayjobs.schedules.run_times import RunTimes
from airflow_delayjobs.schedules.schedule import Schedule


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
        if count <= limit and any(start < origin < end for origin in days.origins(day)):
            base, offsets = times.on(day)
            count += bisect_left(offsets, span[1] - base) - bisect_left(offsets, span[0] - base)
    return count

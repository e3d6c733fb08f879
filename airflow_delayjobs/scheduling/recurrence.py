"""Find a schedule's runs. All times are Unix timestamps in whole seconds.

Every search iterates over days, beginning with the day in question. Nothing is counted from ``start`` or from
the last run, so nothing drifts and an old schedule costs no more than a new one.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import date, datetime
from math import inf
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.time.walltime import to_date
from airflow_delayjobs.scheduling.run_days import ONE_DAY, RunDays
from airflow_delayjobs.scheduling.run_times import RunTimes, to_timestamp
from airflow_delayjobs.scheduling.schedule import Schedule

HORIZON_DAYS = 60 * 366
"""How far ahead a search extends. The longest real gap, a 29 February on a given weekday, is 40 years."""
FIRST_RUN_GRACE = 15 * 60


class Recurrence:
    """The sequence of a schedule's runs."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.zone = ZoneInfo(schedule.timezone)
        self._days = RunDays(schedule)
        self._times = RunTimes(schedule, self.zone)
        self._first_day, self._last_day = self._compute_day_range()

    def next_due(
        self, *, last: int | None, earliest: int | None, latest: int | None, catchup: bool, now: int
    ) -> int | None:
        """Return the run to create after ``last``, the latest so far, within the DAG's start and end."""
        schedule = self.schedule
        if not schedule.active:
            return None
        floors = [] if earliest is None else [earliest]
        if last is not None:
            floors.append(last + 1)
        elif not schedule.once and not (catchup and (floors or schedule.start)):
            floors.append(now - FIRST_RUN_GRACE + 1)
        if schedule.misfire_grace and not catchup:
            floors.append(now - schedule.misfire_grace)
        due = self.first_from(max(floors), latest) if floors else self.first()
        if due is not None and due < now and not catchup:
            due = self._find_latest_missed(due, now)
        return None if due is None or (latest is not None and due > latest) else due

    def first(self) -> int | None:
        """Return the first run of a schedule that has a start."""
        return self.first_from(to_timestamp(date.fromordinal(self._first_day - 1), self.zone))

    def first_from(self, floor: int, latest: int | None = None) -> int | None:
        """Return the first run at or after ``floor``. The search may stop at ``latest``."""
        # Yesterday's runs can reach into today: through a window, or when DST skips them.
        begin = max(self._to_ordinal(floor) - 1, self._first_day)
        stop = min(begin + HORIZON_DAYS, self._last_day)
        if latest is not None:
            stop = min(stop, latest // 86_400 + date(1970, 1, 3).toordinal())
        for ordinal in range(begin, stop + 1):
            for due, _ in sorted(self._iter_run_ranges(ordinal, floor, inf)):
                if self._to_ordinal(due) > ordinal:
                    return min([due, *(first for first, _ in self._iter_run_ranges(ordinal + 1, floor, inf))])
                return due
        return None

    def _find_latest_missed(self, missed: int, now: int) -> int:
        """Return the last run up to ``now``, given a run that is not after ``now``."""
        ordinal = min(self._to_ordinal(now) + 1, self._last_day)
        while ordinal >= self._to_ordinal(missed) - 1:
            missed = max([missed, *(last for _, last in self._iter_run_ranges(ordinal, missed, now))])
            ordinal -= 1
        return missed

    def _iter_run_ranges(self, ordinal: int, floor: float, ceiling: float) -> Iterator[tuple[int, int]]:
        """Yield the first and last run of a day within the limits, once for each day that they come from."""
        day = date.fromordinal(ordinal)
        for origin in self._days.find_origins(day):
            low, high = self._compute_bounds(origin, day)
            base, offsets = self._times.offsets_on(day)
            first = bisect_left(offsets, max(low, floor) - base)
            last = bisect_right(offsets, min(high, ceiling) - base) - 1
            if first <= last:
                yield base + offsets[first], base + offsets[last]

    def _compute_bounds(self, origin: date, day: date) -> tuple[float, float]:
        """Return ``start`` and ``end`` as timestamps. They select regular runs, so they move with a run."""
        start, end = self.schedule.start, self.schedule.end
        low, high = -inf, inf
        if isinstance(start, datetime):
            low = to_timestamp(start + (day - origin), self.zone)
        elif start and origin < start:
            low = inf
        if isinstance(end, datetime):
            high = to_timestamp(end + (day - origin), self.zone)
        elif end and origin > end:
            high = -inf
        return low, high

    def _compute_day_range(self) -> tuple[int, int]:
        """Return the ordinals of the first and last days that can have a run."""
        schedule = self.schedule
        first = to_date(schedule.start) - ONE_DAY if schedule.start else date(1900, 1, 1)
        last = to_date(schedule.end) if schedule.end else date(9000, 1, 1)
        if schedule.on_holiday == "previous" and schedule.start:
            first = self._days.business_day(first, -ONE_DAY)
        elif schedule.on_holiday == "next" and schedule.end:
            last = self._days.business_day(last, ONE_DAY)
        elif schedule.on_holiday == "only" and schedule.holidays:
            last = min(last, date(schedule.holidays.last_year, 12, 31))
        return first.toordinal(), last.toordinal()

    def _to_ordinal(self, timestamp: int) -> int:
        return datetime.fromtimestamp(timestamp, self.zone).toordinal()

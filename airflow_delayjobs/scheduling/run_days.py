"""Decide on which days a schedule has runs."""

from __future__ import annotations

from calendar import monthrange
from collections.abc import Sequence
from datetime import date, timedelta

from airflow_delayjobs.common.time.walltime import to_date
from airflow_delayjobs.scheduling.cron import parse_cron
from airflow_delayjobs.scheduling.schedule import Schedule

ONE_DAY = timedelta(days=1)


class RunDays:
    """A schedule's day rules, combined with its holiday policy."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._cron = parse_cron(schedule.cron) if schedule.cron else None
        self._start = to_date(schedule.start or date.min)
        self._cached_month: tuple[date, set[date]] = (date.min, set())

    def find_origins(self, day: date) -> Sequence[date]:
        """Return the days whose runs take place on ``day``: none, itself, or days that were moved to it."""
        policy = self._schedule.on_holiday
        if policy in ("next", "previous"):
            return self._find_days_moved_to(day, -ONE_DAY if policy == "next" else ONE_DAY)
        runs = self._is_regular(day)
        if policy == "run":
            runs = runs or self._is_holiday(day)
        elif runs and policy != "ignore":
            runs = self._is_holiday(day) == (policy == "only")
        return (day,) if runs else ()

    def business_day(self, day: date, step: timedelta) -> date:
        """Find the first business day from ``day`` on. One exists, as holidays and weekends both end."""
        while not self._is_business_day(day):
            day += step
        return day

    def _find_days_moved_to(self, day: date, step: timedelta) -> list[date]:
        if not self._is_business_day(day):
            return []
        gap = abs((self.business_day(day + step, step) - day).days)
        return [origin for offset in range(gap) if self._is_regular(origin := day + offset * step)]

    def _is_holiday(self, day: date) -> bool:
        holidays = self._schedule.holidays
        return holidays is not None and holidays.name(day) is not None

    def _is_business_day(self, day: date) -> bool:
        return day.weekday() not in self._schedule.weekend and not self._is_holiday(day)

    def _is_regular(self, day: date) -> bool:
        if self._cron:
            return self._cron.matches(day)
        rule = self._schedule
        if rule.months and day.month not in rule.months:
            return False
        if (rule.weekdays and day.weekday() not in rule.weekdays) or (
            rule.unit and not self._is_in_period(day)
        ):
            return False
        if rule.business_days:
            return day in self._select_business_days(day.replace(day=1))
        if rule.day_or_last:
            return day.day == min(rule.day_or_last, monthrange(day.year, day.month)[1])
        if rule.monthdays:
            length = monthrange(day.year, day.month)[1]
            numbers = [position if position > 0 else length + 1 + position for position in rule.monthdays]
            if rule.clamp_monthdays:
                numbers = [min(max(number, 1), length) for number in numbers]
            return day.day in numbers
        return True

    def _is_in_period(self, day: date) -> bool:
        start, count = self._start, self._schedule.interval
        match self._schedule.unit:
            case "day":
                return (day - start).days % count == 0
            case "week":
                return ((day - start).days + start.weekday()) // 7 % count == 0
        months = (day.year - start.year) * 12 + day.month - start.month
        return months % (count * 12 if self._schedule.unit == "year" else count) == 0

    def _select_business_days(self, first: date) -> set[date]:
        month, chosen = self._cached_month
        if month != first:
            days = (first + offset * ONE_DAY for offset in range(monthrange(first.year, first.month)[1]))
            working = list(filter(self._is_business_day, days))
            positions = [
                position for position in self._schedule.business_days if abs(position) <= len(working)
            ]
            chosen = {working[position - 1 if position > 0 else position] for position in positions}
            self._cached_month = first, chosen
        return chosen

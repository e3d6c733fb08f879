"""Detect regular peaks and dips in load sizes at the start or end of a month."""

from __future__ import annotations

import calendar
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from statistics import median, median_low
from typing import NamedTuple

_EDGE_DAYS = 5
_HISTORY_DAYS = 190  # Six of each position in a month.
_SURROUNDING_DAYS = 20  # On each side. Most of these are not at a month's edge.
_MIN_DEVIATION = 1.3
_FIT_TOLERANCE = math.log(2)  # Two patterns fit equally well if they differ by less than one load's doubling.


class _Load(NamedTuple):
    """An earlier load: its size relative to the surrounding level, and its weekday's expected share."""

    size: float
    weekday_share: float

    @property
    def ratio(self) -> float:
        return self.size / self.weekday_share


@dataclass(frozen=True)
class _Pattern:
    """A model of the loads at the start or the end of the month.

    :param factors: By day, for those that regularly peak or dip.
    :param by_weekday: A factor multiplies the weekday's share. Otherwise it replaces that share.
    """

    factors: Mapping[date, float]
    by_weekday: bool

    def share(self, day: date, weekday_share: float) -> float:
        if day not in self.factors:
            return weekday_share
        return self.factors[day] * (weekday_share if self.by_weekday else 1)

    def error(self, loads: Mapping[date, _Load]) -> float:
        return sum(
            abs(math.log(load.size / self.share(day, load.weekday_share))) for day, load in loads.items()
        )


class MonthEdges:
    """The regular peaks and dips in the first and last five days, or business days, of a month.

    :param sizes: The load sizes before ``day``, without empty loads and holidays.
    :param shares: Each weekday's share of the source's level.
    """

    def __init__(
        self, sizes: Mapping[date, float], shares: Mapping[int, float], day: date, holidays: Container[date]
    ) -> None:
        loads = _relative_loads(sizes, shares, day)
        months = {(load_day.year, load_day.month) for load_day in (*loads, day)}
        calendar_days = [_days_of(year, month) for year, month in months]
        business_days = [
            [load_day for load_day in month if load_day.weekday() < 5 and load_day not in holidays]
            for month in calendar_days
        ]
        self._start_patterns = _best_patterns(loads, [calendar_days, business_days], range(_EDGE_DAYS))
        self._end_patterns = _best_patterns(loads, [calendar_days, business_days], range(-_EDGE_DAYS, 0))

    def __contains__(self, day: date) -> bool:
        return any(day in pattern.factors for pattern in self._patterns(day))

    def share(self, day: date, weekday_share: float) -> float:
        """Return the day's share of the level: the lowest, if the history fits several patterns."""
        return min(pattern.share(day, weekday_share) for pattern in self._patterns(day))

    def _patterns(self, day: date) -> list[_Pattern]:
        return self._start_patterns if day.day <= 15 else self._end_patterns


def _days_of(year: int, month: int) -> list[date]:
    _, length = calendar.monthrange(year, month)
    return [date(year, month, number) for number in range(1, length + 1)]


def _relative_loads(sizes: Mapping[date, float], shares: Mapping[int, float], day: date) -> dict[date, _Load]:
    """Compare each load with the weeks around it, so that a moving level is not taken for a pattern."""
    recent = [
        load_day
        for load_day in sizes
        if (day - load_day).days <= _HISTORY_DAYS and load_day.weekday() in shares
    ]
    levels = {load_day.toordinal(): sizes[load_day] / shares[load_day.weekday()] for load_day in recent}
    loads = {}
    for load_day in recent:
        around = range(load_day.toordinal() - _SURROUNDING_DAYS, load_day.toordinal() + _SURROUNDING_DAYS + 1)
        level = median(levels[other] for other in around if other in levels)
        loads[load_day] = _Load(sizes[load_day] / level, shares[load_day.weekday()])
    return loads


def _best_patterns(
    loads: Mapping[date, _Load], calendars: Iterable[list[list[date]]], positions: range
) -> list[_Pattern]:
    """Fit a pattern to each way of counting the months' days, and keep those that explain the loads best."""
    patterns = [
        _fit(loads, months, positions, by_weekday) for months in calendars for by_weekday in (True, False)
    ]
    errors = [pattern.error(loads) for pattern in patterns]
    return [
        pattern
        for pattern, error in zip(patterns, errors, strict=True)
        if error < min(errors) + _FIT_TOLERANCE
    ]


def _fit(
    loads: Mapping[date, _Load], months: list[list[date]], positions: range, by_weekday: bool
) -> _Pattern:
    days_at: dict[int, list[date]] = defaultdict(list)
    for month in months:
        for position in positions:
            if -len(month) <= position < len(month):
                days_at[position].append(month[position])
    factors: dict[date, float] = {}
    for days in days_at.values():
        observed = [loads[day] for day in days if day in loads]
        if regular := _regular_loads(observed):
            factor = median_low(load.ratio if by_weekday else load.size for load in regular)
            factors |= dict.fromkeys(days, factor)
    return _Pattern(factors, by_weekday)


def _regular_loads(observed: list[_Load]) -> list[_Load]:
    """Return the peaks or the dips, if there are at least two and they are two thirds of all."""
    peaks = [load for load in observed if load.ratio >= _MIN_DEVIATION]
    dips = [load for load in observed if load.ratio <= 1 / _MIN_DEVIATION]
    outliers = max(peaks, dips, key=len)
    return outliers if len(outliers) >= 2 and 3 * len(outliers) >= 2 * len(observed) else []

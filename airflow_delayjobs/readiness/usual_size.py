"""Estimate a load's usual size: the source's current level, adjusted for weekday and day of the month."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping
from datetime import date, timedelta
from statistics import median, median_low

from airflow_delayjobs.readiness.month_edges import MonthEdges

MIN_LOADS = 3
_MAX_LOADS = 56
_STEADY_DAYS = 15  # A bad week is less than half of these.
_RECENT_DAYS = 5
_DEFAULT_HOLIDAY_SHARE = 0.6  # of the quietest weekday


def usual_size(sizes: Mapping[date, float], day: date, holidays: Container[date] = ()) -> float | None:
    """Estimate the size of a day's load. Return None if fewer than three earlier loads were above zero.

    :param sizes: The sizes on earlier days, including short and empty loads.
    :param day: The day to estimate.
    :param holidays: The days on which a smaller load is expected. They do not count as business days.
    """
    earlier = sorted(load_day for load_day in sizes if load_day < day)
    loads = {load_day: float(sizes[load_day]) for load_day in earlier if sizes[load_day] > 0}
    if len(loads) < MIN_LOADS:
        return None
    ordinary = {load_day: size for load_day, size in loads.items() if load_day not in holidays} or loads
    edges = MonthEdges(ordinary, _weekday_shares(_latest(ordinary)), day, holidays)
    plain = _latest(
        {load_day: size for load_day, size in ordinary.items() if load_day not in edges} or ordinary
    )
    shares = _weekday_shares(plain)
    level = _current_level([size / shares[load_day.weekday()] for load_day, size in plain.items()])
    if day in holidays:
        quietest = level * min(shares.values())
        holiday_sizes = [size for load_day, size in _latest(loads).items() if load_day in holidays]
        usual = min(quietest, median(holiday_sizes)) if holiday_sizes else quietest * _DEFAULT_HOLIDAY_SHARE
        return min(usual, level * edges.share(day, min(shares.values())))
    same_weekdays = [load_day for load_day in earlier[-_MAX_LOADS:] if load_day.weekday() == day.weekday()]
    if same_weekdays and not any(load_day in loads or load_day in holidays for load_day in same_weekdays):
        return 0.0
    return level * edges.share(day, _share_of(day.weekday(), shares))


def _latest(sizes: dict[date, float]) -> dict[date, float]:
    return dict(list(sizes.items())[-_MAX_LOADS:])


def _weekday_shares(sizes: dict[date, float]) -> dict[int, float]:
    """Compare each weekday's size with the week around it, so that a moving level does not skew it."""
    first, last = min(sizes), max(sizes)
    shares: dict[int, list[float]] = defaultdict(list)
    for day, size in sizes.items():
        # Near either end the week is moved inwards, so that it still has each weekday.
        start = max(first, min(day - timedelta(days=3), last - timedelta(days=6)))
        week = [other for load_day, other in sizes.items() if 0 <= (load_day - start).days < 7]
        shares[day.weekday()].append(size / median(week))
    # Pad a short list with an average day, so that one large load does not block that weekday next week.
    return {
        weekday: median(ratios) if len(ratios) > 2 else median_low([*ratios, 1.0])
        for weekday, ratios in shares.items()
    }


def _share_of(weekday: int, shares: dict[int, float]) -> float:
    """Return a weekday's share. With no loads yet, use the other working days' or weekend day's."""
    if weekday in shares:
        return shares[weekday]
    similar = [share for other, share in shares.items() if (other < 5) == (weekday < 5)]
    return median(similar or shares.values())


def _current_level(levels: list[float]) -> float:
    """Return the current level, which follows a moderate decline immediately.

    A rise, or a fall to under half, counts only once it has lasted over a week.
    """
    steady = median(levels[-_STEADY_DAYS:])
    plausible = [level for level in levels if level >= steady / 2]
    return min(steady, median(plausible[-_RECENT_DAYS:]))

"""A load's usual size: the source's present level, adjusted for the weekday and the day of the month."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping
from datetime import date, timedelta
from statistics import median, median_low

from airflow_delayjobs.readiness.month_edges import MonthEdges

FEWEST_LOADS = 3
_LOADS_READ = 56
_STEADY_DAYS = 15  # A bad week is less than half of these.
_RECENT_DAYS = 5
_UNSEEN_HOLIDAY = 0.6  # of the quietest weekday


def usual_size(sizes: Mapping[date, float], day: date, holidays: Container[date] = ()) -> float | None:
    """Estimate the size of the load of ``day``. Returns None with under three earlier loads above zero.

    :param sizes: Earlier days' sizes, short and empty loads included.
    :param holidays: The days on which less is expected. They are no business days.
    """
    earlier = sorted(one for one in sizes if one < day)
    loads = {one: float(sizes[one]) for one in earlier if sizes[one] > 0}
    if len(loads) < FEWEST_LOADS:
        return None
    ordinary = {one: size for one, size in loads.items() if one not in holidays} or loads
    edges = MonthEdges(ordinary, _weekday_shares(_latest(ordinary)), day, holidays)
    plain = _latest({one: size for one, size in ordinary.items() if one not in edges} or ordinary)
    shares = _weekday_shares(plain)
    level = _present_level([size / shares[one.weekday()] for one, size in plain.items()])
    if day in holidays:
        quietest = level * min(shares.values())
        seen = [size for one, size in _latest(loads).items() if one in holidays]
        usual = min(quietest, median(seen)) if seen else quietest * _UNSEEN_HOLIDAY
        return min(usual, level * edges.share(day, min(shares.values())))
    same_weekdays = [one for one in earlier[-_LOADS_READ:] if one.weekday() == day.weekday()]
    if same_weekdays and not any(one in loads or one in holidays for one in same_weekdays):
        return 0.0
    return level * edges.share(day, _share_of(day.weekday(), shares))


def _latest(sizes: dict[date, float]) -> dict[date, float]:
    return dict(list(sizes.items())[-_LOADS_READ:])


def _weekday_shares(sizes: dict[date, float]) -> dict[int, float]:
    """Compare each weekday's size with the week around it, so that a moving level does not skew it."""
    first, last = min(sizes), max(sizes)
    shares: dict[int, list[float]] = defaultdict(list)
    for day, size in sizes.items():
        # Near either end the week is moved inwards, so that it still has each weekday.
        start = max(first, min(day - timedelta(days=3), last - timedelta(days=6)))
        week = [other for one, other in sizes.items() if 0 <= (one - start).days < 7]
        shares[day.weekday()].append(size / median(week))
    # An ordinary day joins a short list, so that one large load does not hold the same day a week later.
    return {
        weekday: median(found) if len(found) > 2 else median_low([*found, 1.0])
        for weekday, found in shares.items()
    }


def _share_of(weekday: int, shares: dict[int, float]) -> float:
    """Judge a weekday that has had no load yet by the other working days, or the other day of the weekend."""
    if weekday in shares:
        return shares[weekday]
    alike = [share for other, share in shares.items() if (other < 5) == (weekday < 5)]
    return median(alike or shares.values())


def _present_level(levels: list[float]) -> float:
    """Follow a decline at once, and a rise or a fall to under half only when it has lasted over a week."""
    steady = median(levels[-_STEADY_DAYS:])
    plausible = [level for level in levels if level >= steady / 2]
    return min(steady, median(plausible[-_RECENT_DAYS:]))

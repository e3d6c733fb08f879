"""Estimate when a late load will arrive, from earlier days on which it was equally late."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice

Arrival = datetime | date | tuple[date, datetime | None]

TARGET_COVERAGE = 0.8  # The share of days on which `by` is meant to hold.
LEARNING_RATE = 0.04  # How far one hit or miss moves the percentile that the next bound uses.
LOWEST_PERCENTILE, HIGHEST_PERCENTILE = 0.55, 0.97
MIN_HISTORY_DAYS = 7
MIN_SIMILAR_DAYS, MAX_SIMILAR_DAYS = 3, 30
SEASON_DAYS = 90
RECENT_DAYS = 9
NEVER = math.inf


@dataclass(frozen=True)
class ExpectedLanding:
    """An arrival estimate for a late load.

    :param likely: The time by which half of the loads on similar days arrived.
    :param by: The time by which four in five arrived.
    """

    likely: datetime
    by: datetime


def expected_landing(
    landings: Iterable[Arrival], now: datetime, *, day: date | None = None
) -> ExpectedLanding | None:
    """Estimate when a load that is still missing at `now` will arrive.

    :param landings: Earlier days, in any order and any zones. Each is an aware datetime, a
        `(day, datetime)` pair that ties an arrival to the day it was awaited for, or a plain date (or
        `(day, None)`) for a day on which it was awaited and never came. A day's first arrival counts,
        and a day with no entry is a day off. The day to estimate and later ones are ignored.
        A bare datetime belongs to its date, unless the load usually comes close to midnight: then
        arrivals on both sides of midnight count for the same night.
    :param now: The current time, as an aware datetime. The estimate uses the wall clock of its zone.
    :param day: The day whose load is awaited. Without it, `now` is placed as a bare datetime is.
    :return: None when there are too few days, too few were as late, or too many of those never arrived.
    """
    zone = _require_zone(now, "now")
    if day is not None and not _is_day(day):
        raise TypeError(f"day must be a date, such as now.date(), not {day!r}.")
    entries = [_parse_entry(arrival, now) for arrival in landings]
    day_start = _day_start([arrived for awaited, arrived in entries if arrived and not awaited])
    clock = _to_local(now, zone)
    day = day or (clock - day_start).date()

    first: dict[date, float] = {}
    for awaited, arrived in entries:
        if arrived:
            awaited = awaited or (arrived - day_start).date()
        if awaited and awaited < day:
            seconds = _seconds_into(awaited, arrived) if arrived else NEVER
            first[awaited] = min(seconds, first.get(awaited, NEVER))

    estimate = _estimate([first[past_day] for past_day in sorted(first)], _seconds_into(day, clock))
    if estimate is None:
        return None
    likely = _to_datetime(day, estimate[0], not_before=now)
    return ExpectedLanding(likely, _to_datetime(day, estimate[1], not_before=likely))


def _estimate(times: list[float], elapsed: float) -> tuple[float, float] | None:
    """Return the median and upper bound of the arrival time for the day after `times`, as of `elapsed`.

    Each day is measured as a delay from the usual time back then, so old days stay useful when the load
    drifts. The estimate is first replayed on every earlier day that was as late: each bound that would have
    missed raises the percentile, and each that held lowers it (adaptive conformal inference). That keeps the
    coverage near TARGET_COVERAGE even if the history is biased.
    """
    if sum(arrived != NEVER for arrived in times) < MIN_HISTORY_DAYS:
        return None
    season = [window[len(window) // 2] for window in _sliding_windows(times, SEASON_DAYS)]
    usual = list(map(_usual_time, season, _sliding_windows(times, RECENT_DAYS)))
    lateness = elapsed - season[-1]
    percentile = TARGET_COVERAGE
    delays: list[float] = []
    for arrived, usual_then, season_then in zip(times, usual, season, strict=False):
        elapsed_then = season_then + lateness
        if arrived > elapsed_then and (waits := _remaining_waits(delays, elapsed_then - usual_then)):
            held = arrived <= elapsed_then + _quantile(waits, percentile)
            percentile += LEARNING_RATE * (TARGET_COVERAGE - held)
            percentile = min(max(percentile, LOWEST_PERCENTILE), HIGHEST_PERCENTILE)
        delays.append(arrived - usual_then)

    waits = _remaining_waits(delays, elapsed - usual[-1])
    if not waits:
        return None
    return elapsed + _quantile(waits, 0.5), elapsed + _quantile(waits, percentile)


def _usual_time(season: float, recent: list[float]) -> float:
    """Return the season's median, or the recent one if all recent days but one are on one side of it."""
    return season if recent[1] <= season <= recent[-2] else recent[len(recent) // 2]


def _sliding_windows(times: list[float], size: int) -> Iterator[list[float]]:
    """Yield the `size` arrivals before each day and before the next day, as one reused sorted list."""
    arrivals = [arrived for arrived in times if arrived != NEVER]
    window = sorted(arrivals[:size])  # The first days have too few before them, and share one window.
    seen = 0
    for arrived in times:
        yield window
        if arrived != NEVER:
            if seen >= size:
                del window[bisect_left(window, arrivals[seen - size])]
                insort(window, arrived)
            seen += 1
    yield window


def _remaining_waits(delays: list[float], delay: float) -> list[float]:
    """Return how much longer the most recent days that exceeded `delay` took, sorted.

    Empty if they are too few, or if so many never arrived that no bound could hold often enough.
    """
    similar = sorted(islice((other - delay for other in reversed(delays) if other > delay), MAX_SIMILAR_DAYS))
    return (
        similar
        if bisect_left(similar, NEVER) >= max(MIN_SIMILAR_DAYS, TARGET_COVERAGE * len(similar))
        else []
    )


def _quantile(waits: list[float], share: float) -> float:
    """Return the wait that a new day stays within with probability `share`, as far as NEVERs allow.

    A new day is below the k-th of n with chance k / (n + 1), not k / n. Past the longest wait that
    ended, the tail is taken to be exponential.
    """
    ended = bisect_left(waits, NEVER)
    rank = min(share * (len(waits) + 1), HIGHEST_PERCENTILE * (ended + 1))
    if rank >= ended:
        return waits[ended - 1] - sum(waits[:ended]) / ended * math.log(ended + 1 - rank)
    below, above = waits[int(rank) - 1], waits[int(rank)]
    return below + (above - below) * (rank % 1)


def _parse_entry(arrival: Arrival, now: datetime) -> tuple[date | None, datetime | None]:
    """Return an entry's day, if given, and its local arrival time, if it had arrived by `now`."""
    match arrival:
        case datetime():
            awaited, arrived = None, arrival
        case date():
            return arrival, None
        case (date() as awaited, None) if _is_day(awaited):
            return awaited, None
        case (date() as awaited, datetime() as arrived) if _is_day(awaited):
            pass
        case _:
            raise TypeError(
                f"landings must hold aware datetimes, dates or (date, datetime) pairs, not {arrival!r}."
            )
    _require_zone(arrived, "Each datetime in landings")
    return awaited, _to_local(arrived, now.tzinfo) if arrived.timestamp() <= now.timestamp() else None


def _day_start(clocks: list[datetime]) -> timedelta:
    """Return the boundary between days: midnight, unless the load usually arrives close to midnight."""
    hours = Counter(clock.hour for clock in clocks)
    busiest = max(sorted(hours), key=hours.__getitem__, default=12)
    if busiest >= 18:
        return timedelta(hours=busiest - 17)  # An evening's load may be six hours late.
    return timedelta(hours=min(0, busiest - 2))  # A night's load may be two hours early.


def _is_day(value: object) -> bool:
    return isinstance(value, date) and not isinstance(value, datetime)


def _require_zone(timestamp: datetime, name: str) -> tzinfo:
    if not isinstance(timestamp, datetime):
        raise TypeError(f"{name} must be an aware datetime, not {timestamp!r}.")
    if timestamp.tzinfo is None:
        raise ValueError(f"{name} needs a time zone, and {timestamp} has none. Give it a tzinfo.")
    return timestamp.tzinfo


def _to_local(timestamp: datetime, zone: tzinfo | None) -> datetime:
    # Use a plain, naive datetime: pendulum subtracts by elapsed time, not by the wall clock.
    return datetime.fromtimestamp(timestamp.timestamp(), zone).replace(tzinfo=None)


def _seconds_into(day: date, clock: datetime) -> float:
    return (clock - datetime.combine(day, time())).total_seconds()


def _to_datetime(day: date, seconds: float, not_before: datetime) -> datetime:
    """Return the time `seconds` into `day`. In a repeated hour, use the first that is still ahead."""
    zone, earliest = not_before.tzinfo, not_before.timestamp()
    clock = datetime.combine(day, time(), zone) + timedelta(seconds=math.ceil(seconds))
    instants = (clock.replace(fold=fold).timestamp() for fold in (0, 1))
    return datetime.fromtimestamp(
        next((instant for instant in instants if instant >= earliest), earliest), zone
    )

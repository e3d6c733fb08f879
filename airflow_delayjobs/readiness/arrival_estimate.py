"""When a load that has not landed yet will come, judged by the days on which it was as late."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import islice

Arrival = datetime | date | tuple[date, datetime | None]

TARGET_COVERAGE = 0.8  # The share of days on which `by` is meant to hold.
CORRECTION = 0.04  # How far one bound's outcome moves the percentile that the next one takes.
LOWEST_PERCENTILE, HIGHEST_PERCENTILE = 0.55, 0.97
MIN_HISTORY_DAYS = 7
MIN_SIMILAR_DAYS, MAX_SIMILAR_DAYS = 3, 30
SEASON_DAYS = 90
RECENT_DAYS = 9
NEVER = math.inf


@dataclass(frozen=True)
class ExpectedLanding:
    """On days like this, half of the loads are in by `likely` and four in five by `by`."""

    likely: datetime
    by: datetime


def expected_landing(
    landings: Iterable[Arrival], now: datetime, *, day: date | None = None
) -> ExpectedLanding | None:
    """Say when a load that is still missing at `now` will land, by the wall clock of `now`.

    :param landings: earlier days, in any order and any zones. Each is an aware datetime, a
        `(day, datetime)` pair that ties a landing to the day it was awaited for, or a plain date (or
        `(day, None)`) for a day on which it was awaited and never came. A day's first landing counts,
        and a day with no entry is a day off. The day asked about and later ones are ignored.
        A bare datetime belongs to its date, unless the load usually comes close to midnight: then
        landings on both sides of midnight count for the same night.
    :param day: the day whose load is awaited. Without it, `now` is placed as a bare datetime is.
    :return: None when there are too few days, too few were as late, or too many of those never landed.
    """
    zone = _zone_of(now, "now")
    if day is not None and not _is_day(day):
        raise TypeError(f"day must be a date, such as now.date(), not {day!r}.")
    entries = [_entry(landing, now) for landing in landings]
    day_start = _day_start([landed for awaited, landed in entries if landed and not awaited])
    clock = _clock(now, zone)
    day = day or (clock - day_start).date()

    first: dict[date, float] = {}
    for awaited, landed in entries:
        if landed:
            awaited = awaited or (landed - day_start).date()
        if awaited and awaited < day:
            seconds = _seconds_into(awaited, landed) if landed else NEVER
            first[awaited] = min(seconds, first.get(awaited, NEVER))

    estimate = _estimate([first[each] for each in sorted(first)], _seconds_into(day, clock))
    if estimate is None:
        return None
    likely = _moment(day, estimate[0], not_before=now)
    return ExpectedLanding(likely, _moment(day, estimate[1], not_before=likely))


def _estimate(times: list[float], asked: float) -> tuple[float, float] | None:
    """The median and the bound, for a day after `times` that is asked about at `asked`.

    Each day counts by its delay after what was usual then, so old days stay of use when the load
    drifts. The same question is first replayed on every earlier day that was as late: each bound
    that would have missed raises the percentile, and each that held lowers it (adaptive conformal
    inference). That keeps the share near HOLDS where the past is a biased guide.
    """
    if sum(landed != NEVER for landed in times) < MIN_HISTORY_DAYS:
        return None
    season = [window[len(window) // 2] for window in _windows(times, SEASON_DAYS)]
    usual = list(map(_usual, season, _windows(times, RECENT_DAYS)))
    lateness = asked - season[-1]
    percentile = TARGET_COVERAGE
    delays: list[float] = []
    for landed, usual_then, season_then in zip(times, usual, season, strict=False):
        asked_then = season_then + lateness
        if landed > asked_then and (waits := _waits(delays, asked_then - usual_then)):
            held = landed <= asked_then + _quantile(waits, percentile)
            percentile += CORRECTION * (TARGET_COVERAGE - held)
            percentile = min(max(percentile, LOWEST_PERCENTILE), HIGHEST_PERCENTILE)
        delays.append(landed - usual_then)

    waits = _waits(delays, asked - usual[-1])
    if not waits:
        return None
    return asked + _quantile(waits, 0.5), asked + _quantile(waits, percentile)


def _usual(season: float, recent: list[float]) -> float:
    """The season's median, until all recent days but one are on the same side of it: then theirs."""
    return season if recent[1] <= season <= recent[-2] else recent[len(recent) // 2]


def _windows(times: list[float], size: int) -> Iterator[list[float]]:
    """For each day, and the one after the last, the `size` landings before it: one sorted list, reused."""
    came = [landed for landed in times if landed != NEVER]
    window = sorted(came[:size])  # The first days have too few before them, and share one window.
    seen = 0
    for landed in times:
        yield window
        if landed != NEVER:
            if seen >= size:
                del window[bisect_left(window, came[seen - size])]
                insort(window, landed)
            seen += 1
    yield window


def _waits(delays: list[float], delay: float) -> list[float]:
    """How much longer the latest days that passed `delay` took, sorted.

    Empty if they are too few, or if so many never landed that no bound could hold often enough.
    """
    alike = sorted(islice((each - delay for each in reversed(delays) if each > delay), MAX_SIMILAR_DAYS))
    return alike if bisect_left(alike, NEVER) >= max(MIN_SIMILAR_DAYS, TARGET_COVERAGE * len(alike)) else []


def _quantile(waits: list[float], share: float) -> float:
    """The wait that a new day stays within with chance `share`, or as near to that as NEVERs allow.

    A new day is below the k-th of n with chance k / (n + 1), not k / n. Past the longest wait that
    ended, the tail is taken to be exponential.
    """
    ended = bisect_left(waits, NEVER)
    rank = min(share * (len(waits) + 1), HIGHEST_PERCENTILE * (ended + 1))
    if rank >= ended:
        return waits[ended - 1] - sum(waits[:ended]) / ended * math.log(ended + 1 - rank)
    below, above = waits[int(rank) - 1], waits[int(rank)]
    return below + (above - below) * (rank % 1)


def _entry(landing: Arrival, now: datetime) -> tuple[date | None, datetime | None]:
    """The day it was awaited for, if told, and the clock time at which it came, if it has by `now`."""
    match landing:
        case datetime():
            awaited, landed = None, landing
        case date():
            return landing, None
        case (date() as awaited, None) if _is_day(awaited):
            return awaited, None
        case (date() as awaited, datetime() as landed) if _is_day(awaited):
            pass
        case _:
            raise TypeError(
                f"landings must hold aware datetimes, dates or (date, datetime) pairs, not {landing!r}."
            )
    _zone_of(landed, "Each datetime in landings")
    return awaited, _clock(landed, now.tzinfo) if landed.timestamp() <= now.timestamp() else None


def _day_start(clocks: list[datetime]) -> timedelta:
    """When one day's landings end and the next's begin: midnight, unless the load comes close to it."""
    hours = Counter(clock.hour for clock in clocks)
    busiest = max(sorted(hours), key=hours.__getitem__, default=12)
    if busiest >= 18:
        return timedelta(hours=busiest - 17)  # An evening's load may be six hours late.
    return timedelta(hours=min(0, busiest - 2))  # A night's load may be two hours early.


def _is_day(value: object) -> bool:
    return isinstance(value, date) and not isinstance(value, datetime)


def _zone_of(moment: datetime, name: str) -> tzinfo:
    if not isinstance(moment, datetime):
        raise TypeError(f"{name} must be an aware datetime, not {moment!r}.")
    if moment.tzinfo is None:
        raise ValueError(f"{name} needs a time zone, and {moment} has none. Give it a tzinfo.")
    return moment.tzinfo


def _clock(moment: datetime, zone: tzinfo | None) -> datetime:
    # A plain, naive datetime: pendulum's subtract by elapsed time, not by the clock.
    return datetime.fromtimestamp(moment.timestamp(), zone).replace(tzinfo=None)


def _seconds_into(day: date, clock: datetime) -> float:
    return (clock - datetime.combine(day, time())).total_seconds()


def _moment(day: date, seconds: float, not_before: datetime) -> datetime:
    """When the clock reads `seconds` into `day`. In a repeated hour, the first such time still ahead."""
    zone, earliest = not_before.tzinfo, not_before.timestamp()
    clock = datetime.combine(day, time(), zone) + timedelta(seconds=math.ceil(seconds))
    instants = (clock.replace(fold=fold).timestamp() for fold in (0, 1))
    return datetime.fromtimestamp(next((each for each in instants if each >= earliest), earliest), zone)

"""From sensors' statuses to sources: which are late now, how late they have been, and when they land."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from airflow_delayjobs.common.walltime import to_instant
from airflow_delayjobs.waiting.wait import Wait

LANDING_HISTORY = timedelta(days=90)
FEWEST_DAYS = 3
"""With fewer comparable days than this, there is no "usually"."""
_START_JITTER = timedelta(minutes=5)


class SourceKey(NamedTuple):
    """``dag_id`` is set for a sensor that names no source: every DAG has its own "wait"."""

    name: str
    conn_id: str
    dag_id: str


@dataclass(frozen=True, slots=True)
class SensorWait:
    """One sensor's wait in one run.

    :param day: The run date.
    :param live: Whether the sensor is waiting now.
    :param until: When it stopped waiting, or now.
    """

    source: SourceKey
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    day: date
    zone: tzinfo
    wait: Wait
    live: bool
    until: datetime


class LatePeriod(NamedTuple):
    """A stretch in which a source was missing. It ended as "landed" or "gave_up", or is "waiting"."""

    day: date
    since: datetime
    until: datetime
    ending: str


class Landing(NamedTuple):
    """Of ``days`` like today, the source landed on ``landed``. ``at`` is None if mostly it did not."""

    at: datetime | None
    days: int
    landed: int


class LateDay(NamedTuple):
    """``ending`` is a period's, or "on_time"."""

    day: date
    seconds: float
    ending: str


def by_source(waits: Iterable[SensorWait]) -> dict[SourceKey, list[SensorWait]]:
    """Gates are left out: a closed one is a decision, not a late source."""
    groups = defaultdict(list)
    for seen in waits:
        if (seen.wait.max_checks, seen.wait.on_timeout) != (1, "skip"):
            groups[seen.source].append(seen)
    return groups


def late_periods(waits: Iterable[SensorWait]) -> list[LatePeriod]:
    """One source's late periods, in order. Thirty reports that wait for one load are one period."""
    seen = sorted(
        LatePeriod(s.day, s.wait.late_since, s.until, _ending(s)) for s in waits if s.wait.late_since
    )
    merged: list[LatePeriod] = []
    for period in seen:
        last = merged[-1] if merged else None
        if not last or last.day != period.day or (last.ending == "landed" and last.until < period.since):
            merged.append(period)
        elif period.until >= last.until:
            merged[-1] = period._replace(since=last.since)
    return merged


def _ending(seen: SensorWait) -> str:
    return "waiting" if seen.live else "landed" if seen.wait.phase == "ready" else "gave_up"


def usual_landing(history: Iterable[LatePeriod], day: date, zone: tzinfo, now: datetime) -> Landing | None:
    """The median landing, by the wall clock, of earlier days on which the source was missing at this hour.

    A day on which the sensors gave up counts as later than any landing: leaving it out would flatter.
    """

    def clock(moment: datetime, run_date: date) -> timedelta:
        return moment.astimezone(zone).replace(tzinfo=None) - datetime.combine(run_date, time.min)

    hour = clock(now, day)
    alike = {
        period.day: period
        for period in history
        if period.day < day
        and period.ending != "waiting"
        and clock(period.since, period.day) - _START_JITTER <= hour < clock(period.until, period.day)
    }
    if len(alike) < FEWEST_DAYS:
        return None
    landings = sorted(clock(s.until, s.day) for s in alike.values() if s.ending == "landed")
    low, high = (len(alike) - 1) // 2, len(alike) // 2
    if high >= len(landings):
        return Landing(None, len(alike), len(landings))
    local = datetime.combine(day, time.min) + (landings[low] + landings[high]) / 2
    return Landing(max(to_instant(local.date(), local.time(), zone), now), len(alike), len(landings))


def late_days(waits: Sequence[SensorWait]) -> list[LateDay]:
    """Each run date on which one source was checked, with the time from its first miss to the wait's end."""
    days = {s.day: LateDay(s.day, 0.0, "on_time") for s in waits if s.wait.phase == "ready"}
    for period in late_periods(waits):
        earlier = days[period.day].seconds if period.day in days else 0.0
        seconds = earlier + (period.until - period.since).total_seconds()
        days[period.day] = LateDay(period.day, seconds, period.ending)
    return sorted(days.values())

"""The forecast's data model, and duration estimates. Times are Unix timestamps."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta, tzinfo
from statistics import median
from typing import NamedTuple

from airflow_delayjobs.admin.db.durations import SAMPLE_SIZE, PastRun, Span
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.time.walltime import to_instant

DAY = 86_400
MAX_DAYS = 366


def check_range(start: float, end: float) -> None:
    if not 0 < end - start <= MAX_DAYS * DAY + 3600:  # the extra hour allows for DST
        raise RequestError(f"The range must end after it starts, and be {MAX_DAYS} days at most.")
    if not 0 <= start < 130 * 365 * DAY:
        raise RequestError("The range must start between 1970 and 2099.")


class Estimate(NamedTuple):
    """A job's usual duration in seconds.

    Each median is computed separately, so ``wait`` and ``work`` need not add up to ``median``.
    """

    median: float
    p90: float
    wait: float
    work: float
    samples: int

    @classmethod
    def from_durations(cls, durations: Sequence[float], waits: Sequence[float] = ()) -> Estimate | None:
        if not durations:
            return None
        waits = waits or [0.0] * len(durations)
        work = [duration - wait for duration, wait in zip(durations, waits, strict=True)]
        return cls(median(durations), p90(durations), median(waits), median(work), len(durations))


class JobReport(NamedTuple):
    """A report that a DAG produces.

    :param dues: Its due times, if a catalog watches it. They may differ from the DAG's start times.
    """

    name: str
    code: str
    dues: Sequence[float] = ()


@dataclass
class Job:
    """A DAG or a Data Services job: one row of the timeline.

    :param matched: The ``reports`` that matched a search.
    :param starts: The forecast start times, sorted.
    :param first_run_only: The ``starts`` that may be followed by repeats at unknown times.
    :param estimates: The duration estimates, by variant.
    :param variant: The variant of its scheduled runs.
    :param note: Why it has no forecast, if that is not an error.
    :param problem: The error that left its forecast missing or incomplete.
    """

    dag_id: str
    name: str
    schedule: str
    tags: Sequence[str] = ()
    reports: Sequence[JobReport] = ()
    matched: Sequence[JobReport] = ()
    paused: bool = False
    in_airflow: bool = True
    starts: Sequence[float] = ()
    first_run_only: frozenset[float] = frozenset()
    past: Sequence[PastRun] = ()
    estimates: dict[str | None, Estimate] = field(default_factory=dict)
    variant: str | None = None
    holidays: Sequence[tuple[float, float, str]] = ()
    note: str | None = None
    problem: str | None = None

    @property
    def estimate(self) -> Estimate | None:
        return self.estimates.get(self.variant)


def filter_jobs(jobs: Iterable[Job], search: str, tag: str) -> Iterator[Job]:
    """Filter jobs by the page's search text and tag. ``timeline.js`` implements the same rule."""
    for job in jobs:
        job_text = " ".join([job.dag_id, job.name, *job.tags]).lower()
        words = [word for word in search.lower().split() if word not in job_text]
        matched = [
            report
            for report in job.reports
            if all(word in f"{report.name} {report.code}".lower() for word in words)
        ]
        if (not words or matched) and (not tag or tag in job.tags):
            yield replace(job, matched=matched if words else [])


def day_span(day: date, zone: tzinfo) -> Span:
    begins, ends = (to_instant(boundary, time.min, zone) for boundary in (day, day + timedelta(days=1)))
    return begins.timestamp(), ends.timestamp()


def p90(values: Sequence[float]) -> float:
    """Return the 90th percentile by nearest rank, so that it is an observed value."""
    return sorted(values)[math.ceil(len(values) * 9 / 10) - 1]


def estimate_durations(successes: Iterable[PastRun]) -> dict[str | None, Estimate]:
    """Compute an estimate for each variant, from successful runs sorted newest first."""
    groups: dict[str | None, tuple[list[float], list[float]]] = {}
    for run in successes:
        durations, waits = groups.setdefault(run.variant, ([], []))
        if run.end is not None and len(durations) < SAMPLE_SIZE:
            durations.append(run.end - run.start)
            waits.append(run.waited if run.waits else 0.0)
    return {
        variant: estimate
        for variant, group in groups.items()
        if (estimate := Estimate.from_durations(*group))
    }


def estimate_end(
    run: PastRun, estimate: Estimate | None, etas: Sequence[float | None], now: float
) -> float | None:
    """Estimate when an unfinished run will end. Return None if that is unknown or in the past.

    :param etas: The expected arrival of each source that the run is waiting for.
    """
    known = [eta for eta in etas if eta is not None]
    if estimate is None or len(known) < len(etas):
        return None
    if run.state == "queued":
        return max(run.start, now) + estimate.median
    end = run.start + run.waited + (max(known, default=now) - now) + estimate.work
    return end if end > now else None

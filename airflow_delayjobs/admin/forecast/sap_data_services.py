"""Read and expand the schedules of a SAP Data Services repository, with SELECTs for any database."""

from __future__ import annotations

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from airflow_delayjobs.admin.db.connection import use_database_connections
from airflow_delayjobs.admin.forecast.jobs import Estimate, Job
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sql.query import Query
from airflow_delayjobs.common.time.dates import parse_datetime
from airflow_delayjobs.common.time.walltime import format_clock, parse_zone, to_instant

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MAX_DAYS_TO_FIRST_RUN = 62
"""The longest wait for a day of the month: from 1 February to 31 March, with a margin."""

PREFIX = "bods:"
MAX_ROWS = 5_000_000
_SCHEMA = re.compile(r"[^\W\d][\w$#]*(\.[^\W\d][\w$#]*)?")

# Every column is named, because JOB_COMMAND can hold a password. INTERVAL is a keyword, except after a dot.
_SCHEDULES = (
    "SELECT s.ACTIVE, s.SCHED_NAME, s.JOB_GUID, l.NAME, "
    "s.START_TIME, s.RECURRENCE_TYPE, s.RECURRENCE_PATTERN, s.INTERVAL "
    "FROM {0}AL_SCHED_INFO s JOIN {0}AL_LANG l ON l.GUID = s.JOB_GUID "
    "WHERE l.TYPE = 0 AND l.OBJECT_TYPE = 0"
)
_VERSIONS = (
    "SELECT l.GUID, l.NAME FROM {0}AL_LANG l WHERE l.TYPE = 0 AND l.OBJECT_TYPE = 0 ORDER BY l.VERSION"
)
_HISTORY = "SELECT h.SERVICE, h.EXECUTION_TIME FROM {0}AL_HISTORY h WHERE h.STATUS = 'D'"


def parse_number(value: Any) -> float | None:
    """Parse a numeric column, which the repository may store as text. Return None if it is invalid."""
    try:
        result = float(value)
    except (TypeError, ValueError):
        return None
    return result if math.isfinite(result) else None


@dataclass(frozen=True)
class JobSchedule:
    """One row of ``AL_SCHED_INFO``. ``days`` start at 1, which is Monday in a weekly schedule."""

    start: datetime
    weekly: bool
    days: frozenset[int]
    recurs: bool
    has_interval: bool

    @classmethod
    def parse(cls, start_time: Any, kind: Any, pattern: Any, interval: Any, zone: tzinfo) -> JobSchedule:
        word = str(kind).strip().upper()
        if word not in ("WEEKLY", "MONTHLY"):
            raise ValueError(f"RECURRENCE_TYPE is {kind!r}, and only WEEKLY and MONTHLY are known.")
        last = 7 if word == "WEEKLY" else 31
        value = parse_number(pattern) or 0.0
        bits = int(value)
        days = {day for day in range(1, last + 1) if (bits >> (day - 1) & 1 if bits < 0 else day == bits)}
        if not days or bits != value or bits < -(2**31):
            raise ValueError(f"RECURRENCE_PATTERN is {pattern!r}, which names no day of a {word} schedule.")
        has_interval = bool(str(interval or "").strip()) and parse_number(interval) != 0
        return cls(_parse_start_time(start_time, zone), last == 7, frozenset(days), bits < 0, has_interval)

    def starts(self, zone: tzinfo, low: float, high: float) -> Iterator[float]:
        """Yield the start times from ``low`` up to ``high``. A month that lacks the day has no run."""
        first = self.start.date()
        if self.recurs:
            first = max(first, datetime.fromtimestamp(low, zone).date() - timedelta(days=1))
        count = (datetime.fromtimestamp(high, zone).date() - first).days + 1
        for offset in range(count if self.recurs else min(count, _MAX_DAYS_TO_FIRST_RUN)):
            day = first + timedelta(days=offset)
            if (day.isoweekday() if self.weekly else day.day) in self.days:
                if low <= (start := to_instant(day, self.start.time(), zone).timestamp()) < high:
                    yield start
                if not self.recurs:
                    return

    def __str__(self) -> str:
        if self.weekly:
            days = (
                "every day" if len(self.days) == 7 else ", ".join(_WEEKDAYS[d - 1] for d in sorted(self.days))
            )
        else:
            days = f"day {', '.join(map(str, sorted(self.days)))} of the month"
        once = "" if self.recurs else f", once from {self.start:%Y-%m-%d}"
        return f"{format_clock(self.start.time())} {days}{once}"


def _parse_start_time(value: Any, zone: tzinfo) -> datetime:
    try:
        parsed = parse_datetime(value, "START_TIME")
    except ValueError:
        raise ValueError(f"START_TIME is {value!r}, not a time like '2016-03-10 12:01:00 AM'.") from None
    return parsed.astimezone(zone).replace(tzinfo=None) if parsed.tzinfo else parsed


class RepositoryError(Exception):
    """The repository could not be read."""


class ScheduledJob(NamedTuple):
    name: str
    schedules: list[JobSchedule]
    problems: list[str]
    estimate: Estimate | None

    def between(self, zone: tzinfo, low: float, high: float) -> Job:
        runs = [
            (start, schedule) for schedule in self.schedules for start in schedule.starts(zone, low, high)
        ]
        return Job(
            dag_id=PREFIX + self.name,
            name=PREFIX + self.name,
            schedule="; ".join(map(str, self.schedules)),
            tags=["Data Services"],
            in_airflow=False,
            starts=sorted(start for start, _ in runs),
            first_run_only=frozenset(start for start, schedule in runs if schedule.has_interval),
            estimates={None: self.estimate} if self.estimate else {},
            problem=" ".join(self.problems) or None,
        )


@dataclass(frozen=True)
class Repository:
    """The connection, time zone and schema of a Data Services repository."""

    conn_id: str
    zone: tzinfo
    schema: str = ""

    @classmethod
    def from_config(
        cls, conn_id: str | None = None, timezone: str | None = None, schema: str | None = None
    ) -> Repository | None:
        """Build a repository from the arguments, taking any that is None from ``[delayjobs]``.

        Return None if no connection is configured.
        """
        from airflow.configuration import conf

        def setting(given: str | None, key: str) -> str:
            return (conf.get("delayjobs", key, fallback="") or "" if given is None else given).strip()

        if not (name := setting(conn_id, "bods_conn_id")):
            if timezone or schema:
                raise RequestError("Name the Data Services repository's connection with --bods-conn-id.")
            return None
        if not (zone := setting(timezone, "bods_timezone")):
            raise RequestError(
                "Data Services stores times without a zone. "
                "Name the job server's with --bods-timezone or [delayjobs] bods_timezone."
            )
        if (prefix := setting(schema, "bods_schema")) and not _SCHEMA.fullmatch(prefix):
            raise RequestError(f"bods_schema={prefix!r} must be a plain name, such as 'dbo' or 'repo.dbo'.")
        try:
            return cls(name, parse_zone(zone, "bods_timezone"), prefix)
        except ValueError as error:
            raise RequestError(str(error)) from None

    def read(self, seconds: float) -> list[ScheduledJob]:
        """Return the jobs with an active schedule, sorted by name. Each query may take ``seconds``."""
        try:
            with use_database_connections():
                return self._read(seconds)
        except Exception as error:
            raise RepositoryError(
                f"The Data Services repository at connection {self.conn_id!r} could not be read: {error}"
            ) from error

    def _read(self, seconds: float) -> list[ScheduledJob]:
        names: dict[str, set[str]] = defaultdict(set)
        rows: dict[str, dict[tuple[Any, ...], None]] = defaultdict(dict)  # deduplicates across job versions
        for active, schedule_name, guid, name, *columns in self._select(_SCHEDULES, seconds):
            if parse_number(active) == 1:
                names[guid.strip()].add(name.strip())
                rows[guid.strip()][schedule_name, *columns] = None
        current = {guid: max(job_names) for guid, job_names in names.items()}
        if any(len(job_names) > 1 for job_names in names.values()):
            with contextlib.suppress(Exception):  # If VERSION is missing, use any of a renamed job's names.
                current |= {guid.strip(): name.strip() for guid, name in self._select(_VERSIONS, seconds)}
        durations = defaultdict(list)
        for service, execution_time in self._select(_HISTORY, seconds):
            if (duration := parse_number(execution_time) or 0) > 0:
                durations[str(service).strip()].append(duration)
        jobs: dict[str, ScheduledJob] = {}
        for guid, schedules in rows.items():
            name = current[guid]
            job = jobs.setdefault(name, ScheduledJob(name, [], [], Estimate.from_durations(durations[name])))
            for schedule_name, start, kind, pattern, interval in schedules:
                try:
                    job.schedules.append(JobSchedule.parse(start, kind, pattern, interval, self.zone))
                except ValueError as error:
                    job.problems.append(f"Schedule {schedule_name!r} is left out: {error}")
        return [jobs[name] for name in sorted(jobs)]

    def _select(self, sql: str, seconds: float) -> list[Any]:
        query = Query(self.conn_id, sql.format(self.schema and f"{self.schema}."), None)
        if len(rows := query.rows(MAX_ROWS + 1, seconds)) > MAX_ROWS:
            raise ValueError(f"a table has over {MAX_ROWS:,} rows. Shorten its history retention period.")
        return rows

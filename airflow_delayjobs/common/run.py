"""A DAG run's identity, due time and run date."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.common.time.walltime import parse_zone

MAX_START_DELAY = timedelta(hours=24)
"""A run that starts later than this after its due time is a run for a past date."""
AIRFLOW_RETRIES = 1000
"""The ``retries`` that Airflow sees on our tasks, enough for a 33-hour outage. See ``sdk.retries``."""
_SCHEDULED_RUN_TYPES = ("scheduled", "backfill")
_DATED_ID = re.compile(
    r"(?:scheduled|manual|backfill|asset_triggered|asset_materialization|operator_triggered|dataset_triggered)"
    r"__(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?[+-]\d\d:\d\d)"
)


def time_from_run_id(run_id: str) -> datetime | None:
    """Return the intended start time in a run id that Airflow generated, or None for any other id."""
    match = _DATED_ID.match(run_id)
    try:
        return datetime.fromisoformat(match[1]) if match else None
    except ValueError:
        return None


def due_time(run_type: str, run_after: datetime, logical_date: datetime | None) -> datetime:
    """Return a run's due time: ``run_after``, or the logical date that a manual run was given."""
    return run_after if run_type in _SCHEDULED_RUN_TYPES or logical_date is None else logical_date


def _read_zone(stored: str | float) -> tzinfo:
    return parse_zone(stored) if isinstance(stored, str) else timezone(timedelta(seconds=stored))


def _write_zone(zone: tzinfo) -> str | float:
    return getattr(zone, "key", None) or (zone.utcoffset(None) or timedelta(0)).total_seconds()


@dataclass(frozen=True)
class Run(Record):
    """One DAG run. ``zone`` is the DAG's time zone."""

    dag_id: str
    run_id: str
    run_type: str
    due: IsoDatetime
    started: IsoDatetime
    zone: Annotated[tzinfo, PlainValidator(_read_zone), PlainSerializer(_write_zone)]
    version: int = field(default=1, kw_only=True)

    @property
    def date(self) -> date:
        """Return the run date."""
        return self.due.astimezone(self.zone).date()

    @property
    def is_scheduled(self) -> bool:
        return self.run_type in _SCHEDULED_RUN_TYPES

    @property
    def is_backfill(self) -> bool:
        return self.run_type == "backfill"

    @property
    def starts_in_the_past(self) -> bool:
        """Check whether this is a backfill or a run that started over a day late.

        This is reliable only on a first try, because clearing a run changes ``started``.
        """
        return self.is_backfill or self.started - self.due > MAX_START_DELAY

    def format_clock(self, timestamp: datetime) -> str:
        """Format a time like ``17:00 EST``."""
        return format_time(timestamp, self.zone)

    def format_time(self, timestamp: datetime) -> str:
        return format_time(timestamp, self.zone, self.date)


def format_time(timestamp: datetime, zone: tzinfo, run_date: date | None = None) -> str:
    """Format a time like ``17:00 EST``, adding the date if it differs from ``run_date``."""
    local = timestamp.astimezone(zone)
    name = local.tzname() or ""
    clock = f"{local:%H:%M} {'UTC' if name.startswith(('+', '-')) else ''}{name}"
    return clock if run_date in (None, local.date()) else f"{clock} on {local.day} {local:%B}"

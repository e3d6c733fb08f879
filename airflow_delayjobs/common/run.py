"""One DAG run, in the readers' terms: when it was due, and for which day."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.common.time.walltime import parse_zone

MAX_START_DELAY = timedelta(hours=24)
AIRFLOW_RETRIES = 1000
"""The ``retries`` that Airflow sees on our tasks, enough for a 33-hour outage. See ``common.retries``."""
_TIMETABLED = ("scheduled", "backfill")
_DATED_ID = re.compile(
    r"(?:scheduled|manual|backfill|asset_triggered|asset_materialization|operator_triggered|dataset_triggered)"
    r"__(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?[+-]\d\d:\d\d)"
)


def time_from_run_id(run_id: str) -> datetime | None:
    """When a run was to start, if Airflow made its id."""
    found = _DATED_ID.match(run_id)
    try:
        return datetime.fromisoformat(found[1]) if found else None
    except ValueError:
        return None


def due_time(run_type: str, run_after: datetime, logical_date: datetime | None) -> datetime:
    """When a run was meant to start: ``run_after``, or the logical date that a manual run was given."""
    return run_after if run_type in _TIMETABLED or logical_date is None else logical_date


def _read_zone(stored: str | float) -> tzinfo:
    return parse_zone(stored) if isinstance(stored, str) else timezone(timedelta(seconds=stored))


def _write_zone(zone: tzinfo) -> str | float:
    return getattr(zone, "key", None) or (zone.utcoffset(None) or timedelta(0)).total_seconds()


@dataclass(frozen=True)
class Run(Record):
    dag_id: str
    run_id: str
    run_type: str
    due: IsoDatetime
    started: IsoDatetime
    zone: Annotated[tzinfo, PlainValidator(_read_zone), PlainSerializer(_write_zone)]
    version: int = field(default=1, kw_only=True)

    @property
    def date(self) -> date:
        """The run date."""
        return self.due.astimezone(self.zone).date()

    @property
    def is_scheduled(self) -> bool:
        return self.run_type in _TIMETABLED

    @property
    def is_backfill(self) -> bool:
        return self.run_type == "backfill"

    @property
    def starts_in_the_past(self) -> bool:
        """Only true to its name on a first try: clearing a run moves ``started``."""
        return self.is_backfill or self.started - self.due > MAX_START_DELAY

    def format_clock(self, moment: datetime) -> str:
        """``17:00 EST``."""
        return format_time(moment, self.zone)

    def format_time(self, moment: datetime) -> str:
        return format_time(moment, self.zone, self.date)


def format_time(moment: datetime, zone: tzinfo, run_date: date | None = None) -> str:
    """``17:00 EST``, with the day where that is not the run date."""
    local = moment.astimezone(zone)
    name = local.tzname() or ""
    clock = f"{local:%H:%M} {'UTC' if name.startswith(('+', '-')) else ''}{name}"
    return clock if run_date in (None, local.date()) else f"{clock} on {local.day} {local:%B}"

"""Compute how late a source has been, when its data arrived, and its ETA while it is late."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, NamedTuple

from airflow_delayjobs.admin.db import runs
from airflow_delayjobs.admin.db.catalogs import StoredCatalog
from airflow_delayjobs.admin.db.loads import read_load
from airflow_delayjobs.admin.db.sensor_waits import SensorWait, SourceKey, group_by_source
from airflow_delayjobs.desk.model.day_records import Announcement, ArrivalHistory, Incident
from airflow_delayjobs.desk.model.states import IncidentState
from airflow_delayjobs.desk.status.incidents import is_announcement_current
from airflow_delayjobs.readiness.arrival_estimate import ExpectedLanding, expected_landing

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags

ARRIVAL_HISTORY = timedelta(days=90)
_START_JITTER = timedelta(minutes=5)

BookDays = dict[date, Incident | None]
"""The days on which a book recorded a source, each with its incident or None."""


class LatePeriod(NamedTuple):
    """A period in which a source's data was missing.

    :param outcome: "waiting", "landed", "gave_up" or "stopped". If a wait was stopped, for example by an
        admin, it is unknown whether the data arrived.
    """

    day: date
    since: datetime
    until: datetime
    outcome: str


class LateDay(NamedTuple):
    """How late a source was on one run date. ``outcome`` is that of its last period, or "on_time"."""

    day: date
    seconds: float
    outcome: str


def find_late_periods(
    waits: Sequence[SensorWait], known_arrivals: Mapping[date, datetime] = {}
) -> list[LatePeriod]:
    """Return one source's late periods, sorted. Waits for the same load are merged into one period.

    :param known_arrivals: Arrival times that something other than a sensor recorded.
    """
    arrivals = defaultdict(list, {day: [at] for day, at in known_arrivals.items()})
    for sensor_wait in waits:
        if sensor_wait.arrived_at:
            arrivals[sensor_wait.day].append(sensor_wait.arrived_at)
    late_waits = (sensor_wait for sensor_wait in waits if sensor_wait.wait.late_since)
    periods = sorted(_period_from_wait(sensor_wait, arrivals[sensor_wait.day]) for sensor_wait in late_waits)
    merged: list[LatePeriod] = []
    for period in periods:
        last = merged[-1] if merged else None
        if not last or last.day != period.day or (last.outcome == "landed" and last.until < period.since):
            merged.append(period)
        elif period.until >= last.until:
            merged[-1] = period._replace(since=last.since)
    return merged


def _period_from_wait(sensor_wait: SensorWait, arrivals: Iterable[datetime]) -> LatePeriod:
    """Convert a wait to a late period. If it ended without data, extend it to the next known arrival."""
    if sensor_wait.is_active:
        return LatePeriod(sensor_wait.day, sensor_wait.since, sensor_wait.until, "waiting")
    wait, arrived_at = sensor_wait.wait, sensor_wait.arrived_at
    if not arrived_at:
        arrived_at = min(
            (at for at in arrivals if at >= (wait.checked_at or sensor_wait.since)), default=None
        )
    elif not wait.late:  # It was cleared and found its data at once, so that may have been seen earlier.
        arrived_at = min((at for at in arrivals if at > sensor_wait.since), default=arrived_at)
    if arrived_at:
        return LatePeriod(sensor_wait.day, sensor_wait.since, arrived_at, "landed")
    return LatePeriod(
        sensor_wait.day,
        sensor_wait.since,
        sensor_wait.until,
        "gave_up" if sensor_wait.wait.phase == "gave_up" else "stopped",
    )


def find_earlier_arrivals(
    history: Sequence[SensorWait], today: SensorWait
) -> list[tuple[date, datetime | None]]:
    """Return each earlier day's first arrival at or after the time of day when ``today`` began.

    A source that several runs a day wait for has several arrivals a day. None means that the wait timed out
    with no arrival.
    """

    def since_midnight(timestamp: datetime, run_date: date) -> timedelta:
        return timestamp.astimezone(today.zone).replace(tzinfo=None) - datetime.combine(run_date, time.min)

    cutoff = since_midnight(today.since, today.day) - _START_JITTER
    outcomes = [(period.day, period.until, period.outcome) for period in find_late_periods(history)]
    outcomes += [(wait.day, wait.arrived_at, "landed") for wait in history if wait.arrived_at]
    arrivals: dict[date, datetime | None] = {}
    for day, at, outcome in sorted(outcomes):
        if day < today.day and outcome in ("landed", "gave_up") and since_midnight(at, day) >= cutoff:
            arrivals[day] = arrivals.get(day) or (at if outcome == "landed" else None)
    return list(arrivals.items())


def find_late_days(waits: Sequence[SensorWait], in_book: BookDays, now: datetime) -> list[LateDay]:
    """Return the time from first miss to end of wait, for each run date on which a source was checked."""
    incidents = {
        day: replace(incident, since=incident.late_from or incident.since)
        for day, incident in in_book.items()
        if incident and not (incident.late_from and (incident.landed_at or now) <= incident.late_from)
    }
    arrivals = {day: incident.landed_at for day, incident in incidents.items() if incident.landed_at}
    periods = find_late_periods(waits, arrivals)
    for day, incident in incidents.items():
        first = next((period for period in periods if period.day == day), None)
        if not first:
            periods.append(_period_from_incident(day, incident, now))
        elif incident.since < first.since:  # The desk found the data missing before any sensor did.
            periods[periods.index(first)] = first._replace(since=incident.since)

    checked = {*in_book, *(sensor_wait.day for sensor_wait in waits if sensor_wait.wait.phase == "ready")}
    days = {day: LateDay(day, 0.0, "on_time") for day in checked}
    for period in periods:
        earlier = days[period.day].seconds if period.day in days else 0.0
        seconds = earlier + (period.until - period.since).total_seconds()
        days[period.day] = LateDay(period.day, seconds, period.outcome)
    return sorted(days.values())


def _period_from_incident(day: date, incident: Incident, now: datetime) -> LatePeriod:
    if incident.landed_at:
        return LatePeriod(day, incident.since, incident.landed_at, "landed")
    if incident.state is IncidentState.OPEN:
        return LatePeriod(day, incident.since, now, "waiting")
    return LatePeriod(
        day, incident.since, incident.wait_ended_at or incident.asked_at or incident.since, "gave_up"
    )


class SourceEta(NamedTuple):
    """When a late source is expected: announced by an admin, or estimated from its usual arrivals."""

    usual: ExpectedLanding | None = None
    announcement: Announcement | None = None

    def get_time(self, now: datetime) -> datetime | None:
        if self.announcement:
            return self.announcement.eta_after(now)
        return self.usual.likely if self.usual else None


def get_catalog_eta(catalog: StoredCatalog, source: str, day: date) -> SourceEta:
    announcement, incident = (
        catalog.book.get(Announcement, day, source),
        catalog.book.day(day).incidents.get(source),
    )
    if announcement and (not incident or is_announcement_current(announcement, incident)):
        return SourceEta(announcement=announcement.without_outdated_eta(incident))
    if (load := read_load(catalog, source, day)) and load.cause.needs_a_person:
        return SourceEta()
    catalog.prefetch(ArrivalHistory, catalog.calendar.sources)
    arrivals = catalog.book.get(ArrivalHistory, source) or ArrivalHistory()
    return SourceEta(arrivals.expected(day, catalog.now.astimezone(catalog.zone)))


def find_wait_etas(
    session: Session,
    dags: Dags,
    catalogs: Sequence[StoredCatalog],
    active_waits: Iterable[SensorWait],
    now: datetime,
) -> dict[tuple[SourceKey, date], SourceEta]:
    """Return ETAs by source and run date, from a catalog's book or else from earlier sensor waits."""
    first: dict[tuple[SourceKey, date], SensorWait] = {}
    for wait in sorted(active_waits, key=lambda wait: (wait.since, wait.dag_id)):
        first.setdefault((wait.source, wait.day), wait)
    in_books = {key: find_catalog_source(catalogs, wait) for key, wait in first.items()}
    etas = {key: get_catalog_eta(*known, key[1]) for key, known in in_books.items() if known}
    others = {key: wait for key, wait in first.items() if key not in etas}
    if not others:
        return etas

    # Read on-time days from only one DAG per source, since hundreds of DAGs would repeat the same data.
    sample_dags = {wait.dag_id for wait in others.values()}
    history = group_by_source(
        runs.find_waits_since(session, dags, now - ARRIVAL_HISTORY, now, on_time_in=sample_dags)
    )
    for key, wait in others.items():
        arrivals = find_earlier_arrivals(history.get(wait.source, ()), wait)
        etas[key] = SourceEta(expected_landing(arrivals, now.astimezone(wait.zone), day=wait.day))
    return etas


def find_catalog_source(
    catalogs: Sequence[StoredCatalog], wait: SensorWait
) -> tuple[StoredCatalog, str] | None:
    """Return the catalog and source key of a wait, if it is a catalog's sensor."""
    candidates = ((catalog, catalog.find_source_key(wait.dag_id, wait.task_id)) for catalog in catalogs)
    return next(((catalog, source) for catalog, source in candidates if source), None)


def find_etas_by_run(
    session: Session, dags: Dags, catalogs: Sequence[StoredCatalog], now: datetime
) -> dict[tuple[str, str], list[float | None]]:
    """Return each waiting run's source ETAs. None means unknown, or after the sensor's deadline."""
    groups = group_by_source(runs.find_active_waits(session, dags, now))
    active_waits = [sensor_wait for group in groups.values() for sensor_wait in group]
    etas = find_wait_etas(session, dags, catalogs, active_waits, now)
    by_run = defaultdict(list)
    for sensor_wait in active_waits:
        at = etas[sensor_wait.source, sensor_wait.day].get_time(now)
        by_run[sensor_wait.dag_id, sensor_wait.run_id].append(
            at.timestamp() if at and at <= sensor_wait.wait.gives_up_at else None
        )
    return by_run

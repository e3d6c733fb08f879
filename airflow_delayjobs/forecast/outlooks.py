"""Compute a late source's ETA, from an admin's announcement or else from earlier days."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, NamedTuple

from airflow_delayjobs.desk.day_records import Announcement, ArrivalHistory
from airflow_delayjobs.desk.incidents import is_announcement_current
from airflow_delayjobs.forecast.source_history import ARRIVAL_HISTORY, find_earlier_arrivals
from airflow_delayjobs.metadata import stored_runs
from airflow_delayjobs.metadata.catalogs import StoredCatalog
from airflow_delayjobs.metadata.sensor_waits import SensorWait, SourceKey, group_by_source
from airflow_delayjobs.waiting.landings import ExpectedLanding, expected_landing

if TYPE_CHECKING:
    from airflow_delayjobs.metadata.database import Session
    from airflow_delayjobs.metadata.stored_runs import Dags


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
        return SourceEta(announcement=announcement)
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
        stored_runs.find_waits_since(session, dags, now - ARRIVAL_HISTORY, now, on_time_in=sample_dags)
    )
    for key, wait in others.items():
        arrivals = find_earlier_arrivals(history.get(wait.source, ()), wait)
        etas[key] = SourceEta(expected_landing(arrivals, now.astimezone(wait.zone), day=wait.day))
    return etas


def find_catalog_source(catalogs: Sequence[StoredCatalog], wait: SensorWait) -> tuple[StoredCatalog, str] | None:
    """Return the catalog and source key of a wait, if it is a catalog's sensor."""
    candidates = ((catalog, catalog.find_source_key(wait.dag_id, wait.task_id)) for catalog in catalogs)
    return next(((catalog, source) for catalog, source in candidates if source), None)


def find_etas_by_run(
    session: Session, dags: Dags, catalogs: Sequence[StoredCatalog], now: datetime
) -> dict[tuple[str, str], list[float | None]]:
    """Return each waiting run's source ETAs. None means unknown, or after the sensor's deadline."""
    groups = group_by_source(stored_runs.find_active_waits(session, dags, now))
    active_waits = [sensor_wait for group in groups.values() for sensor_wait in group]
    etas = find_wait_etas(session, dags, catalogs, active_waits, now)
    by_run = defaultdict(list)
    for sensor_wait in active_waits:
        at = etas[sensor_wait.source, sensor_wait.day].get_time(now)
        by_run[sensor_wait.dag_id, sensor_wait.run_id].append(
            at.timestamp() if at and at <= sensor_wait.wait.gives_up_at else None
        )
    return by_run

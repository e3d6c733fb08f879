"""How late each source has been, day by day."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from statistics import median
from typing import Any

from airflow_delayjobs.admin.db import runs
from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog, is_schedule_dag, load_catalogs
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.db.sensor_waits import SensorWait, SourceKey, group_by_source
from airflow_delayjobs.admin.forecast.arrivals import BookDays, find_catalog_source, find_late_days
from airflow_delayjobs.admin.forecast.jobs import MAX_DAYS
from airflow_delayjobs.common.exceptions import RequestError


@dataclass
class _History:
    """The history of one source, from its sensors and, if it is in a catalog, from the book."""

    today: date = date.min
    dag_ids: set[str] = field(default_factory=set)
    waits: list[SensorWait] = field(default_factory=list)
    in_books: BookDays = field(default_factory=dict)


def build_lateness_view(access: Access, days: int, now: datetime) -> list[dict[str, Any]]:
    """Return each source's last ``days`` run dates, including today, the most often late source first."""
    if not 1 <= days <= MAX_DAYS:
        raise RequestError(f"Ask for 1 to {MAX_DAYS} days.")
    by_catalog: dict[str | None, dict[SourceKey, _History]] = defaultdict(lambda: defaultdict(_History))
    with open_session() as session:
        all_dags = load_dags(session, with_stale=True)
        dags = {dag_id: dag for dag_id, dag in all_dags.items() if access.has_dag(dag_id)}
        waits = runs.find_waits_since(session, dags, now - timedelta(days=days + 1), now)
        today = {zone: now.astimezone(zone).date() for zone in {wait.zone for wait in waits}}
        recent = (wait for wait in waits if 0 <= (today[wait.zone] - wait.day).days < days)
        catalogs = load_catalogs(session, all_dags, now)
        catalog_of = {
            dag_id: catalog.name
            for catalog in catalogs
            for dag_id in dags
            if is_schedule_dag(catalog.name, dag_id)
        }
        for key, group in group_by_source(recent).items():
            for wait in group:
                history = by_catalog[catalog_of.get(wait.dag_id)][key]
                history.today = max(history.today, today[wait.zone])
                history.dag_ids.add(wait.dag_id)
                history.waits.append(wait)
        for catalog in catalogs:
            _add_book_incidents(by_catalog[catalog.name], catalog, access, days)
    cards = (card for name, histories in by_catalog.items() for card in _build_cards(name, histories, now))
    return sorted(
        cards, key=lambda card: (-card["late"], -(card["median"] or 0), card["source"], card["dag_id"] or "")
    )


def _add_book_incidents(
    histories: dict[SourceKey, _History], catalog: StoredCatalog, access: Access, days: int
) -> None:
    """Add the desk's own checks: at ``expected_by``, for watched reports, and after a wait has ended."""
    incidents = catalog.load_incidents([catalog.today - timedelta(days=back) for back in range(days)])
    keys = {}
    for key, history in histories.items():
        for wait in {(wait.dag_id, wait.task_id): wait for wait in history.waits}.values():
            if match := find_catalog_source([catalog], wait):
                keys[match[1]] = key
    setups = [tracked.row.setup for tracked in catalog.rows.values()]
    for source, spec in catalog.calendar.sources.items():
        dag_ids = {
            setup.dag_id for setup in setups if source in setup.sources and access.has_dag(setup.dag_id)
        }
        if dag_ids:
            history = histories[keys.get(source) or SourceKey(spec.name, "", "")]
            history.today = max(history.today, catalog.today)
            history.dag_ids |= dag_ids
            for day, incident in incidents[source].items():
                history.in_books[day] = history.in_books.get(day) or incident


def _build_cards(
    catalog: str | None, histories: dict[SourceKey, _History], now: datetime
) -> Iterator[dict[str, Any]]:
    for key, history in histories.items():
        checked = find_late_days(history.waits, history.in_books, now)
        late = [day.seconds for day in checked if day.outcome != "on_time"]
        if checked:
            yield {
                "source": key.name,
                "catalog": catalog,
                "conn_id": key.conn_id or None,
                "dag_id": key.dag_id or None,
                "today": history.today,
                "dags": len(history.dag_ids),
                "checked": len(checked),
                "late": len(late),
                "gave_up": sum(day.outcome == "gave_up" for day in checked),
                "median": median(late) if late else None,
                "longest": max(late, default=None),
                "days": checked,
            }

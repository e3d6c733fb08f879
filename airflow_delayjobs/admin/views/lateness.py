"""How late each source has been, day by day."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from statistics import median
from typing import Any

from airflow_delayjobs.admin.db import runs
from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog, load_catalogs
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.db.sensor_waits import SensorWait, SourceKey, group_by_source
from airflow_delayjobs.admin.forecast.arrivals import BookDays, find_catalog_source, find_late_days
from airflow_delayjobs.admin.forecast.jobs import MAX_DAYS
from airflow_delayjobs.common.exceptions import RequestError


@dataclass
class _History:
    """What is known of one source: from its sensors, and from the books of the catalogs that have it."""

    today: date = date.min
    dag_ids: set[str] = field(default_factory=set)
    waits: Sequence[SensorWait] = ()
    in_books: BookDays = field(default_factory=dict)


def build_lateness_view(access: Access, days: int, now: datetime) -> list[dict[str, Any]]:
    """Each source's last ``days`` run dates, today included. The most often late comes first."""
    if not 1 <= days <= MAX_DAYS:
        raise RequestError(f"Ask for 1 to {MAX_DAYS} days.")
    histories: dict[SourceKey, _History] = defaultdict(_History)
    with open_session() as session:
        every = load_dags(session, with_stale=True)
        dags = {dag_id: dag for dag_id, dag in every.items() if access.has_dag(dag_id)}
        waits = runs.find_waits_since(session, dags, now - timedelta(days=days + 1), now)
        today = {zone: now.astimezone(zone).date() for zone in {seen.zone for seen in waits}}
        for key, some in group_by_source(
            s for s in waits if 0 <= (today[s.zone] - s.day).days < days
        ).items():
            histories[key] = _History(max(today[s.zone] for s in some), {s.dag_id for s in some}, some)
        for catalog in load_catalogs(session, every, now):
            _add_book(histories, catalog, access, days)
    cards = _cards(histories, now)
    return sorted(cards, key=lambda s: (-s["late"], -(s["median"] or 0), s["source"], s["dag_id"] or ""))


def _add_book(
    histories: dict[SourceKey, _History], catalog: StoredCatalog, access: Access, days: int
) -> None:
    """The desk asks where no sensor does: at ``expected_by``, for watched reports, and after a wait's end."""
    in_book = catalog.load_incidents([catalog.today - timedelta(days=back) for back in range(days)])
    keys = {}
    for key, history in histories.items():
        for seen in {(seen.dag_id, seen.task_id): seen for seen in history.waits}.values():
            if known := find_catalog_source([catalog], seen):
                keys[known[1]] = key
    for source, plan in catalog.calendar.sources.items():
        setups = [known.row.setup for known in catalog.rows.values()]
        dag_ids = {
            setup.dag_id for setup in setups if source in setup.sources and access.has_dag(setup.dag_id)
        }
        if dag_ids:
            history = histories[keys.get(source) or SourceKey(plan.name, "", "")]
            history.today = max(history.today, catalog.today)
            history.dag_ids |= dag_ids
            for day, incident in in_book[source].items():
                history.in_books[day] = history.in_books.get(day) or incident


def _cards(histories: dict[SourceKey, _History], now: datetime) -> Iterator[dict[str, Any]]:
    for key, history in histories.items():
        checked = find_late_days(history.waits, history.in_books, now)
        late = [day.seconds for day in checked if day.outcome != "on_time"]
        if checked:
            yield {
                "source": key.name,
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

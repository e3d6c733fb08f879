"""Sources that are late now, and how late each has been, for the page and the CLI."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from statistics import median
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.overview import stored_runs
from airflow_delayjobs.overview.jobs import MAX_DAYS, RefusedError
from airflow_delayjobs.overview.source_history import (
    LANDING_HISTORY,
    Landing,
    SensorWait,
    SourceKey,
    by_source,
    late_days,
    late_periods,
    usual_landing,
)
from airflow_delayjobs.overview.stored_dags import MAIL_ROLES, reading, stored_dags

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from airflow_delayjobs.notices.records import Notices
    from airflow_delayjobs.overview.stored_runs import Dags

    NoticesByRun = Mapping[tuple[str, str], list[Notices]]


def late_sources(dag_ids: Collection[str] | None, now: datetime) -> list[dict[str, Any]]:
    """The sources that sensors are waiting for, longest first. Readers are counted, never named."""
    with reading() as session:
        dags = stored_dags(session, dag_ids)
        live = by_source(stored_runs.waiting_now(session, dags, now))
        landings = _landings(session, dags, live, now)
        notices = stored_runs.notices_now(session, dags)
    sources = [_late_source(key, waits, landings, dags, notices) for key, waits in live.items()]
    return sorted(sources, key=lambda source: (source["since"], source["source"]))


def landings_by_run(session: Session, dags: Dags, now: datetime) -> dict[tuple[str, str], list[float | None]]:
    """For each run that is waiting, when its sources usually land; None where that is not in time."""
    live = by_source(stored_runs.waiting_now(session, dags, now))
    landings = _landings(session, dags, live, now)
    found = defaultdict(list)
    for key, waits in live.items():
        for seen in waits:
            landing = landings[key, seen.day]
            in_time = landing and landing.at and landing.at <= seen.wait.gives_up_at
            found[seen.dag_id, seen.run_id].append(landing.at.timestamp() if in_time else None)
    return found


def _landings(
    session: Session, dags: Dags, live: Mapping[SourceKey, Sequence[SensorWait]], now: datetime
) -> dict[tuple[SourceKey, Any], Any]:
    """By source and run date."""
    if not live:
        return {}
    history = by_source(stored_runs.waits_since(session, dags, now - LANDING_HISTORY, now, late_only=True))
    found: dict[tuple[SourceKey, Any], Landing | None] = {}
    for key, waits in live.items():
        earlier = late_periods(history.get(key, ()))
        for day, zone in {seen.day: seen.zone for seen in waits}.items():
            found[key, day] = usual_landing(earlier, day, zone, now)
    return found


def _late_source(
    key: SourceKey, waits: list[SensorWait], landings: Mapping[Any, Any], dags: Dags, notices: NoticesByRun
) -> dict[str, Any]:
    waits.sort(key=lambda s: (s.wait.gives_up_at, s.dag_id, s.run_id, s.task_id, s.map_index))
    newest = max((s.wait for s in waits), key=lambda wait: wait.checked_at or wait.started_at)
    landing = landings[key, max(s.day for s in waits)]
    mails = {
        (s.dag_id, s.run_id, s.task_id): [
            record for record in notices.get((s.dag_id, s.run_id), ()) if s.task_id in record.sensors
        ]
        for s in waits
    }
    rows = [_sensor(s, dags, mails[s.dag_id, s.run_id, s.task_id]) for s in waits]
    records = {id(record): record for each in mails.values() for record in each}.values()
    return {
        **_named(key),
        "since": min(s.wait.late_since or s.wait.started_at for s in waits),
        "checked_at": newest.checked_at,
        "interval": newest.interval,
        "value": newest.value,
        "problem": newest.problem,
        "deadline": waits[0].wait.gives_up_at,
        "landing": landing and landing._asdict(),
        **_readers(records, any(row["mails"] for row in rows)),
        "sensors": rows,
    }


def _sensor(seen: SensorWait, dags: Dags, records: list[Notices]) -> dict[str, Any]:
    model, outline = dags[seen.dag_id]
    held = outline.downstream_of(seen.task_id)
    return {
        "dag_id": seen.dag_id,
        "dag_name": model.dag_display_name,
        "run_id": seen.run_id,
        "task_id": seen.task_id,
        "map_index": seen.map_index,
        "run_date": seen.day,
        "deadline": seen.wait.gives_up_at,
        "on_timeout": seen.wait.outcome,
        "reports": [task.name for task in held if task.role not in MAIL_ROLES and not task.is_sensor],
        **_readers(records, any(task.role == "delay" for task in outline.tasks.values())),
    }


def _readers(records: Collection[Notices], has_delay_task: bool) -> dict[str, Any]:
    return {
        "mails": has_delay_task or bool(records),
        "told": len({address.lower() for record in records for address in record.told}),
        "untold": sum(record.untold for record in records),
    }


def _named(key: SourceKey) -> dict[str, Any]:
    return {"source": key.name, "conn_id": key.conn_id or None, "dag_id": key.dag_id or None}


def lateness(dag_ids: Collection[str] | None, days: int, now: datetime) -> list[dict[str, Any]]:
    """Each source's last ``days`` run dates, today included. The most often late comes first."""
    if not 1 <= days <= MAX_DAYS:
        raise RefusedError(f"Ask for 1 to {MAX_DAYS} days.")
    with reading() as session:
        dags = stored_dags(session, dag_ids)
        waits = stored_runs.waits_since(session, dags, now - timedelta(days=days + 1), now)
    today = {zone: now.astimezone(zone).date() for zone in {s.zone for s in waits}}
    sources = []
    for key, seen in by_source(s for s in waits if 0 <= (today[s.zone] - s.day).days < days).items():
        if checked := late_days(seen):
            late = [day.seconds for day in checked if day.ending != "on_time"]
            summary = {
                "today": max(today[s.zone] for s in seen),
                "dags": len({s.dag_id for s in seen}),
                "checked": len(checked),
                "late": len(late),
                "gave_up": sum(day.ending == "gave_up" for day in checked),
                "median": median(late) if late else None,
                "longest": max(late, default=None),
            }
            sources.append({**_named(key), **summary, "days": checked})
    return sorted(sources, key=lambda s: (-s["late"], -(s["median"] or 0), s["source"], s["dag_id"] or ""))

"""Compute a catalog's metrics. The watcher emits the gauges, and the desk the counters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.day_records import DayRecord, UndeliveredNotice
from airflow_delayjobs.desk.model.states import DeliveryState, Grade, IncidentState
from airflow_delayjobs.desk.planner.plan import Plan
from airflow_delayjobs.desk.status import sla

COUNTERS = ("reports_sent", "reports_late", "reports_not_sent", "notices_failed")


def count_new_outcomes(day: date, before: DayRecord, book: Book, now: datetime) -> Counter[str]:
    """Count the outcomes that the book has gained since ``before``, so that a retry counts none again."""
    counts: Counter[str] = Counter()
    record = book.day(day)
    for key, delivery in record.deliveries.items():
        earlier = before.deliveries.get(key)
        if not delivery.outcome or (earlier and (earlier.was_sent or earlier.outcome is delivery.outcome)):
            continue
        if delivery.was_sent:
            sent_at = sla.find_sent_time(book, day, key, delivery)
            result = sla.compute_sla_result(key, delivery, sent_at, record.incidents, now)
            counts.update(reports_sent=1, reports_late=int(bool(result.late_minutes)))
        elif delivery.outcome.info.grade is Grade.NOT_SENT:
            counts.update(reports_not_sent=1)
    return counts


def count_new_failures(before: DayRecord, undelivered: Iterable[UndeliveredNotice]) -> int:
    """Count the notices that have failed for the first time."""
    earlier = {(notice.to, notice.subject) for notice in before.undelivered}
    return sum((notice.to, notice.subject) not in earlier for notice in undelivered)


def count_held_reports(plan: Plan) -> int:
    entries = [entry for day_plan in plan.days for entry in day_plan.status.deliveries.values()]
    return sum(entry.status.state is DeliveryState.HELD for entry in entries)


def measure_lateness(plan: Plan, sources: Iterable[str], now: datetime) -> dict[str, int]:
    """Return for how many seconds each source has been awaited, or 0 if it is not being awaited."""
    seconds = dict.fromkeys(sources, 0)
    for day_plan in plan.days:
        for source, incident in day_plan.status.incidents.items():
            if source in seconds and incident.state is IncidentState.OPEN:
                seconds[source] = max(seconds[source], int((now - incident.since).total_seconds()))
    return seconds

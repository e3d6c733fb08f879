"""Track in a day's record which notifications have been sent."""

from __future__ import annotations

from dataclasses import replace

from airflow_delayjobs.desk.model.day_records import DayRecord, UndeliveredNotice
from airflow_delayjobs.desk.planner import notifications, rechecks
from airflow_delayjobs.desk.planner.plan import DayPlan
from airflow_delayjobs.desk.status import incidents


def mark_notified(day_plan: DayPlan, undelivered: list[UndeliveredNotice]) -> DayRecord:
    """Return the day's record with each notification marked as sent, unless a message is to be retried."""
    to_retry = {key for notice in undelivered if not notice.final for key in notice.about}
    record = replace(day_plan.record, undelivered=undelivered)
    for notification in day_plan.notifications:
        if not notification.is_among(to_retry):
            record = notification.mark_sent(record)
    return record


def requeue_undelivered(record: DayRecord) -> DayRecord:
    """Return the record with all that was undelivered marked as unsent, so that it is planned again."""
    keys = {key for notice in record.undelivered for key in notice.about}
    for key in record.deliveries.keys() & notifications.find_corrected_deliveries(keys):
        record = notifications.set_correction_notified(record, key, False)
    for source, recheck in record.rechecks.items():
        if rechecks.change_key(source, recheck) in keys:
            record = notifications.set_change_notified(record, source, False)
    deliveries, sources = dict(record.deliveries), dict(record.incidents)
    for key in deliveries.keys() & keys:
        deliveries[key] = replace(deliveries[key], last_news="")
    for source, incident in record.incidents.items():
        if incidents.incident_key(source, incident) in keys:
            sources[source] = replace(incident, last_news="")
        if incidents.failure_key(source, incident) in keys:
            sources[source] = replace(sources[source], failure_notified=False)
    return replace(
        record,
        deliveries=deliveries,
        incidents=sources,
        undelivered=[],
        planned_told={} if any(key.endswith("/update") for key in keys) else record.planned_told,
        has_summary=record.has_summary and notifications.SUMMARY_KEY not in keys,
    )

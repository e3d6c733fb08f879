"""Planned outages. Readers are notified at once, and get no "delayed" until the announced time passes."""

from __future__ import annotations

from datetime import datetime

from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.planner.notifications import OutageNotification
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.types import StatusEntry


def outage_key(source: str, day_status: DayStatus) -> str:
    """Return the key of the outage's announcement in the sent log."""
    return incidents.announcement_key(
        source, day_status.incidents.get(source), day_status.planned_outages[source]
    )


def plan_outage_notices(day_plan: DayPlan, plan: Plan) -> None:
    for source, announcement in day_plan.status.planned_outages.items():
        plan.poll_again_at(announcement.eta)
        if day_plan.record.planned_told.get(source) != announcement.at:
            day_plan.is_open = True
            key = outage_key(source, day_plan.status)
            day_plan.notifications.append(OutageNotification(source, key, announcement.at))


def covering_outage_keys(entry: StatusEntry, day_status: DayStatus, now: datetime) -> list[str]:
    """Return the keys of the announcements that explain a held delivery, if they cover all of its sources."""
    awaited = day_status.sources_holding(entry)
    planned = [
        source
        for source in awaited
        if source in day_status.planned_outages and day_status.planned_outages[source].eta_after(now)
    ]
    return [outage_key(source, day_status) for source in planned] if planned == awaited else []


def find_warning_keys(delivery: ExpectedDelivery, day_status: DayStatus) -> list[str]:
    """Return the keys of the announcements that warned a delivery's readers before it was due."""
    return [
        outage_key(source, day_status)
        for source, announcement in day_status.planned_outages.items()
        if source in delivery.sources and source in day_status.record.planned_told
        if not announcement.calls_off
        and announcement.at <= delivery.due <= (announcement.eta or delivery.due)
    ]


def find_open_deliveries(source: str, day_status: DayStatus) -> list[ExpectedDelivery]:
    return [delivery for delivery, status in day_status.deliveries_needing(source) if status.state.is_open]


def find_affected_deliveries(
    source: str, day_status: DayStatus, announcement: Announcement
) -> list[ExpectedDelivery]:
    """Return the deliveries that are late if the source arrives as announced: all, if there is no ETA."""
    if announcement.calls_off:
        return []
    eta = announcement.eta
    return [
        delivery for delivery in find_open_deliveries(source, day_status) if not eta or delivery.due <= eta
    ]

"""An outage that is announced ahead. Readers hear at once, and get no "delayed" until its time has passed."""

from __future__ import annotations

from datetime import datetime

from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.types import StatusEntry


def outage_key(source: str, account: DayStatus) -> str:
    """The announcement's key in the record of notices."""
    return incidents.announcement_key(source, account.incidents.get(source), account.planned[source])


def plan_outage_notices(today: DayPlan, decision: Plan) -> None:
    for source, announcement in today.status.planned.items():
        decision.poll_again_at(announcement.eta)
        if today.record.planned_told.get(source) != announcement.at:
            today.is_open = True
            today.planned_to_tell.append(source)
            decision.work.append(f"tell of the outage of {source} on {today.day} ({announcement.at})")


def covering_outage_keys(entry: StatusEntry, account: DayStatus, now: datetime) -> list[str]:
    """The keys of the announcements that explain why a delivery is held, if they explain all of it."""
    awaited = account.sources_holding(entry)
    planned = [
        source for source in awaited if source in account.planned and account.planned[source].eta_after(now)
    ]
    return [outage_key(source, account) for source in planned] if planned == awaited else []


def open_deliveries(source: str, account: DayStatus) -> list[ExpectedDelivery]:
    return [owed for owed, status in account.deliveries_needing(source) if status.state.is_open]


def affected_by_outage(source: str, account: DayStatus, announcement: Announcement) -> list[ExpectedDelivery]:
    """The deliveries that would be late, if the source came as announced. With no time given, any may be."""
    if announcement.calls_off:
        return []
    eta = announcement.eta
    return [owed for owed in open_deliveries(source, account) if not eta or owed.due <= eta]

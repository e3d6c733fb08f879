"""What a day's record keeps of which news has been told."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from airflow_delayjobs.desk.model.day_records import DayRecord, DeliveryRecord, Recheck, UndeliveredNotice
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice
from airflow_delayjobs.desk.notify.summary import SUMMARY_KEY
from airflow_delayjobs.desk.planner import outages as planned
from airflow_delayjobs.desk.planner import rechecks
from airflow_delayjobs.desk.planner.batching import last_event_value
from airflow_delayjobs.desk.planner.plan import DayPlan
from airflow_delayjobs.desk.status import incidents


def mark_notified(today: DayPlan, undelivered: list[UndeliveredNotice]) -> DayRecord:
    """The day's record after its letters have gone. News is told once no notice of it is pending."""
    record = today.record
    pending = {about for one in undelivered if not one.final for about in one.about}
    deliveries, sources, checks = dict(record.deliveries), dict(record.incidents), dict(record.rechecks)
    for key in today.news.keys() - pending:
        deliveries[key] = replace(deliveries[key], last_news=last_event_value(key, today))
    for key in set(today.corrections_to_tell) - _corrections_among(pending):
        deliveries[key] = _with_correction_told(deliveries[key], True)
    for source, fact in today.owner_news.items():
        if incidents.incident_key(source, sources[source]) not in pending:
            sources[source] = replace(sources[source], last_news=str(fact.kind))
    for source in today.to_pass_on:
        if today.announcement_key(source) not in pending:
            sources[source] = replace(sources[source], passed_on=today.status.announcements[source].at)
    for source in today.changes:
        checks[source] = _with_change_told(
            checks[source], rechecks.change_key(source, checks[source]) not in pending
        )
    outages = {
        source: today.status.planned[source].at
        for source in today.planned_to_tell
        if planned.outage_key(source, today.status) not in pending
    }
    return replace(
        record,
        deliveries=deliveries,
        incidents=sources,
        rechecks=checks,
        undelivered=undelivered,
        planned_told=record.planned_told | outages,
        has_summary=record.has_summary or (today.owes_summary and SUMMARY_KEY not in pending),
    )


def requeue_undelivered(record: DayRecord) -> DayRecord:
    lost = {about for one in record.undelivered for about in one.about}
    deliveries, sources, checks = dict(record.deliveries), dict(record.incidents), dict(record.rechecks)
    for key in deliveries.keys() & lost:
        deliveries[key] = replace(deliveries[key], last_news="")
    for key in deliveries.keys() & _corrections_among(lost):
        deliveries[key] = _with_correction_told(deliveries[key], False)
    for source, incident in record.incidents.items():
        if incidents.incident_key(source, incident) in lost:
            sources[source] = replace(incident, last_news="")
    for source, recheck in record.rechecks.items():
        if rechecks.change_key(source, recheck) in lost:
            checks[source] = _with_change_told(recheck, False)
    return replace(
        record,
        deliveries=deliveries,
        incidents=sources,
        rechecks=checks,
        undelivered=[],
        planned_told={} if any(about.endswith("/update") for about in lost) else record.planned_told,
        has_summary=record.has_summary and SUMMARY_KEY not in lost,
    )


def _corrections_among(abouts: Collection[str]) -> set[str]:
    """The keys of the deliveries whose corrections some notices are about."""
    return {delivery_key_from_notice(about) for about in abouts if delivery_key_from_notice(about) != about}


def _with_correction_told(delivery: DeliveryRecord, is_told: bool) -> DeliveryRecord:
    return replace(delivery, correction=delivery.correction and replace(delivery.correction, is_told=is_told))


def _with_change_told(recheck: Recheck, is_told: bool) -> Recheck:
    return replace(recheck, change=recheck.change and replace(recheck.change, is_told=is_told))

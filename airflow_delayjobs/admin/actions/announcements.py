"""Plan ``announce``: an update on a late source, or advance notice of an outage."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, tzinfo

from airflow_delayjobs.admin.actions.late_source import describe_delivery, get_zone
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.resolve import find_source
from airflow_delayjobs.admin.actions.types import ActionPlan, Backend, format_count, parse_note
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.common.time.walltime import DayClock, parse_timestamp
from airflow_delayjobs.desk.model.admin_actions import ActionKind, AdminAction
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.planner import outages

_NONE = "none"


def plan_announce(request: ActionRequest, backend: Backend) -> ActionPlan:
    source = find_source(request, backend)
    plan = ActionPlan(request, source.key, source.catalog)
    if not (held := source.held):
        return _plan_outage(plan, source)
    zone = get_zone(plan, source)
    plan.announcement = _build_announcement(request, source, zone)
    plan.announce_on = sorted({dependent.day for dependent in held})
    plan.dag_ids = {dependent.delivery.row.setup.dag_id for dependent in held}
    current = [
        status.announcements.get(source.key) for status in source.days if status.day in plan.announce_on
    ]
    if _is_repeat(plan.announcement, current):
        return _plan_nothing(plan)
    plan.reports = [describe_delivery(plan, source, dependent) for dependent in held]
    if not plan.announcement.eta:
        plan.remarks.append("With no time given, notices and the page no longer say when it usually arrives.")
    audience = f"The readers of {format_count(held)} needing {source.spec.name} get one update."
    plan.summary = _summarize(audience, plan.announcement, source, zone)
    return plan


def _plan_outage(plan: ActionPlan, source: CatalogSource) -> ActionPlan:
    """Announce an outage on a future run date, or today before any report is held."""
    catalog, zone = source.catalog, get_zone(plan, source)
    day = plan.request.day or min((dependent.day for dependent in source.at_risk), default=catalog.today)
    if day > (catalog.last_planned_day or day):
        raise RequestError(
            f"The book knows the due times up to {catalog.last_planned_day}. Announce it nearer the day."
        )
    source = replace(source, day=day)
    pending = [dependent for dependent in source.dependents if dependent.status.state.is_open]
    if day < catalog.today or not pending or source.key in source.days[0].seen:
        raise RequestError(
            f"{source.spec.name} holds no report now, and no report for {day} still needs it, so there is "
            "nobody to notify. For a coming day, give its date. A new row counts after two minutes."
        )
    announcement = _build_outage_announcement(plan.request, source, zone)
    plan.dag_ids = {dependent.delivery.row.setup.dag_id for dependent in pending}
    if _is_repeat(announcement, [source.announcement]):
        return _plan_nothing(plan)
    late = outages.find_affected_deliveries(source.key, source.days[0], announcement)
    if not late and not source.announcement:
        raise RequestError(
            f"No report that needs {source.spec.name} is due before then, so none would be late."
        )
    plan.announcement, plan.announce_on = announcement, [day]
    plan.to_record = day, AdminAction(ActionKind.PLAN, catalog.now, source.key)
    affected = [dependent for dependent in pending if dependent.delivery in late or not late]
    plan.reports = [describe_delivery(plan, source, dependent) for dependent in affected]
    if announcement.eta:
        plan.remarks.append('They get no "delayed" for it unless that time passes.')
    audience = (
        f"The readers of {format_count(affected)} needing {source.spec.name} on {day} are notified now."
        if late
        else f"Readers who know of the outage on {day} are notified that their reports are expected on time."
    )
    plan.summary = _summarize(audience, announcement, source, zone)
    return plan


def _summarize(audience: str, announcement: Announcement, source: CatalogSource, zone: tzinfo) -> str:
    eta, today = announcement.eta, source.catalog.now.astimezone(zone).date()
    expected = f"It is expected at about {format_time(eta, zone, today)}." if eta else ""
    return " ".join(filter(None, [audience, expected, announcement.note]))


def _build_announcement(request: ActionRequest, source: CatalogSource, zone: tzinfo) -> Announcement:
    """Update the previous announcement. An empty time or note is kept as it was, and "none" removes it."""
    eta_text, note_text, now = request.eta.strip(), parse_note(request.note), source.catalog.now
    if not eta_text and not note_text:
        raise RequestError("Give the time at which the data is expected, a note, or both.")

    previous = source.announcement
    if not previous or previous.calls_off:
        previous = Announcement(now)
    eta, note = previous.eta_after(now), previous.note
    if eta_text:
        eta = None if eta_text.casefold() == _NONE else _parse_eta(eta_text, source, zone)
    if note_text:
        note = "" if note_text.casefold() == _NONE else note_text
    if not eta and not note:
        raise RequestError(
            "That would leave nothing to announce. Give a time, or a note that says what has changed."
        )
    return Announcement(now, eta, note)


def _build_outage_announcement(request: ActionRequest, source: CatalogSource, zone: tzinfo) -> Announcement:
    """Build the announcement of an outage. Removing its time cancels the outage."""
    old = source.announcement
    if old and request.eta.strip().casefold() == _NONE:
        note = parse_note(request.note)
        new = Announcement(source.catalog.now, note="" if note.casefold() == _NONE else note, calls_off=True)
    else:
        new = _build_announcement(request, source, zone)
    return replace(new, is_planned=True)


def _is_repeat(new: Announcement, current: list[Announcement | None]) -> bool:
    """Check whether an announcement says the same as the current one of each of its run dates."""
    return all(
        old and (old.eta, old.note, old.calls_off) == (new.eta, new.note, new.calls_off) for old in current
    )


def _plan_nothing(plan: ActionPlan) -> ActionPlan:
    summary = "That has been announced already, so nothing is sent. For an update, change the time or note."
    return replace(plan, summary=summary, announcement=None, announce_on=[], changes_nothing=True)


def _parse_eta(text: str, source: CatalogSource, zone: tzinfo) -> datetime:
    now = source.catalog.now
    today = now.astimezone(zone).date()
    day = source.day if source.day and source.day > source.catalog.today else today
    try:
        timestamp = parse_timestamp(text, zone)
        eta = timestamp or DayClock.parse(text, "eta").on(day, zone)
    except ValueError:
        raise RequestError(f"{text!r} is not a time. Write 11:00, or '+1 02:00' for tomorrow.") from None
    if eta <= now:
        hint = "" if timestamp else f" For tomorrow, write '+1 {text}'."
        raise RequestError(f"{format_time(eta, zone, today)} has passed.{hint}")
    deadline = _find_first_deadline(source)
    if deadline and eta > deadline:
        raise RequestError(
            f"{format_time(eta, zone, today)} is after the deadline, {format_time(deadline, zone, today)}, "
            "when the wait ends whatever readers have been promised. Announce a note with no time instead, "
            "and retry the source once its data has arrived. "
            "Or cancel it, to notify them now that it is not coming."
        )
    return eta


def _find_first_deadline(source: CatalogSource) -> datetime | None:
    """Return the earliest deadline of the waits in progress, or else of those that have not started."""
    waits = [dependent.sensor.wait for dependent in source.held if dependent.sensor]
    deadlines = [wait.gives_up_at for wait in waits if wait]
    if not deadlines and source.spec.until:
        deadlines = [
            time_on_run_date(source.spec.until, dependent.day, dependent.delivery.row.zone)
            for dependent in source.dependents
            if dependent.status.state.is_open and not dependent.delivery.row.setup.watched
        ]
    return min(deadlines, default=None)

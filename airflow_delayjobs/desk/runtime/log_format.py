"""Describe the day status and the plan in words, for the log and the web page."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, delivery_key, due_times_on
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.planner.notifications import DeliveryNotification
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import Reason

_INCIDENT_TEXTS = {
    IncidentState.OPEN: "is still late",
    IncidentState.ARRIVED: "has arrived since",
    IncidentState.RELEASED: "no longer holds its reports",
    IncidentState.GAVE_UP: "its wait was given up or called off",
}
_NO_RUN_REASONS = (Reason.NOT_STARTED, Reason.NEVER_STARTED, Reason.MISSED)
log = logging.getLogger("airflow.task")


def explain_status(entry: StatusEntry, day_status: DayStatus, calendar: CatalogCalendar) -> str:
    """Explain why a delivery is in its state, or return "" if there is nothing to explain."""
    zone, causes = ZoneInfo(entry.delivery.row.zone), [_describe_cause(entry, day_status, calendar)]
    for source, eta in day_status.announced_etas(entry).items():
        [name] = _source_names([source], calendar)
        causes.append(f"{name} was announced for about {format_time(eta, zone, day_status.day)}")
    return "; ".join(filter(None, causes))


def _describe_cause(entry: StatusEntry, day_status: DayStatus, calendar: CatalogCalendar) -> str:
    awaited = _source_names(day_status.sources_holding(entry), calendar)
    if entry.status.state is DeliveryState.HELD and awaited:
        return f"it waits for {', '.join(awaited)}"
    inputs = ", ".join(delivery.row.name for delivery, _ in entry.status.inputs)
    if inputs and entry.status.reason in (Reason.NEEDS_REPORT, Reason.INPUT_NOT_COMING):
        return f"{entry.status.reason.words}: {inputs}"
    return entry.status.reason.words


def _source_names(sources: Iterable[str], calendar: CatalogCalendar) -> list[str]:
    return [calendar.sources[key].name if key in calendar.sources else key for key in sources]


def log_plan(plan: Plan, rows: Mapping[str, TrackedReport], calendar: CatalogCalendar) -> None:
    """Log what the desk has found and will do. Reports sent before its last run are left out."""
    if not log.isEnabledFor(logging.INFO):
        return
    for day_plan in plan.days:
        day_status, zone = day_plan.status, ZoneInfo(calendar.zone)
        notifications = day_plan.select(DeliveryNotification)
        for source, incident in day_status.incidents.items():
            [name] = _source_names([source], calendar)
            since, state = format_time(incident.since, zone, day_plan.day), _INCIDENT_TEXTS[incident.state]
            result = incident.answer or "none"
            log.info(
                "%s: %s was missing at %s, and %s. Last result: %s", day_plan.day, name, since, state, result
            )
        for key, entry in day_status.deliveries.items():
            was_sent = entry.delivery.record and entry.delivery.record.was_sent
            if key in notifications or not (was_sent or entry.status.state is DeliveryState.UPCOMING):
                notices = _describe_notices(entry, notifications.get(key), day_plan.day, plan.now)
                log.info(
                    "%s: %s %s", day_plan.day, _describe_delivery(entry, day_plan, calendar, plan), notices
                )
        for key, status in day_status.corrections.items():
            cause = f", as {status.reason.words}" if status.reason.words else ""
            run = f" Its run is {status.run.run_id} of {status.run.dag_id}." if status.run else ""
            log.info(
                "%s: %s was sent with wrong data: %s%s.%s",
                day_plan.day,
                key,
                status.state.label.lower(),
                cause,
                run,
            )
        _log_times_added_too_late(day_plan, rows, calendar, plan)
    if plan.batch_started_at and not any(day_plan.select(DeliveryNotification) for day_plan in plan.days):
        log.info("Some outcomes are being batched, so that one notice covers them all.")
    if not plan.work:
        log.info("There is nothing to send, start or record.")


def _describe_delivery(entry: StatusEntry, day_plan: DayPlan, calendar: CatalogCalendar, plan: Plan) -> str:
    delivery, status = entry
    zone, cause = ZoneInfo(delivery.row.zone), explain_status(entry, day_plan.status, calendar)
    due = format_time(delivery.due, zone, day_plan.day)
    state = status.state.info.label.lower()
    sentences = [
        f"{delivery.row.code} ({delivery.row.name}), due at {due}: {state}{f', as {cause}' if cause else ''}."
    ]
    if status.missing:
        sentences.append(f"It lacks {', '.join(_source_names(status.missing, calendar))}.")
    if status.run and status.reason not in _NO_RUN_REASONS:
        sentences.append(f"Its run is {status.run.run_id} of {status.run.dag_id}.")
    if delivery.report.is_being_edited:
        sentences.append("Its row has been edited, which takes effect after two minutes.")
    if status.needs_run_at:
        when = "now" if status.needs_run_at <= plan.now else f"at {format_time(status.needs_run_at, zone)}"
        sentences.append(f"No run includes it, so a make-up run starts {when}.")
    return " ".join(sentences)


def _describe_notices(
    entry: StatusEntry, notification: DeliveryNotification | None, day: date, now: datetime
) -> str:
    delivery, status = entry
    if notification:
        kind = _format_kind(notification.event.kind)
        if not notification.event.notifies_all:
            return f"It gets no notice of its own, but is listed in other notices as {kind}."
        recipients = "its readers" if notification.is_for_all else "those already notified of it"
        return f"Notifying {recipients}: {kind}."
    if delivery.record and delivery.record.last_news:
        return f"Its last notice was: {_format_kind(delivery.record.last_news)}."
    if status.late_from and status.late_from > now:
        late_from = format_time(status.late_from, ZoneInfo(delivery.row.zone), day)
        return f"Its readers are not notified before {late_from}."
    return "Its readers have had no notice of it."


def _format_kind(kind: str) -> str:
    return kind.replace("_", " ")


def _log_times_added_too_late(
    day_plan: DayPlan, rows: Mapping[str, TrackedReport], calendar: CatalogCalendar, plan: Plan
) -> None:
    for code, tracked in rows.items():
        if (
            tracked.awaits_move
            or tracked.condition is not RowCondition.GOOD
            or tracked.row.run_date_of(plan.now) != day_plan.day
        ):
            continue
        for slot in tracked.slots_on(
            day_plan.day, due_times_on(calendar.dues, tracked.row.setup, day_plan.day)
        ):
            if (
                slot.listed
                and not slot.owed
                and delivery_key(code, slot.number) not in day_plan.status.deliveries
            ):
                due = format_time(slot.due, ZoneInfo(tracked.row.zone))
                log.info(
                    "%s: %s is not expected at %s, as that time was added to the list too late.",
                    day_plan.day,
                    code,
                    due,
                )

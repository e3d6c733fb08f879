"""The account and the desk's decision in words, for the log and the page."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, delivery_key, due_times_on
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import Reason

_FATES = {
    IncidentState.OPEN: "is still late",
    IncidentState.ARRIVED: "has landed since",
    IncidentState.RELEASED: "holds its reports no longer",
    IncidentState.GAVE_UP: "its wait was given up or called off",
}
_NO_RUN = (Reason.NOT_STARTED, Reason.NEVER_STARTED, Reason.MISSED)
log = logging.getLogger("airflow.task")


def explain_status(entry: StatusEntry, account: DayStatus, calendar: CatalogCalendar) -> str:
    """Why a delivery is in its state. Empty where there is nothing to explain."""
    zone, causes = ZoneInfo(entry.delivery.row.zone), [_cause(entry, account, calendar)]
    for source, eta in account.announced_etas(entry).items():
        [name] = _names([source], calendar)
        causes.append(f"{name} was announced for about {format_time(eta, zone, account.day)}")
    return "; ".join(filter(None, causes))


def _cause(entry: StatusEntry, account: DayStatus, calendar: CatalogCalendar) -> str:
    awaited = _names(account.sources_holding(entry), calendar)
    if entry.status.state is DeliveryState.HELD and awaited:
        return f"it waits for {', '.join(awaited)}"
    inputs = ", ".join(owed.row.name for owed, _ in entry.status.inputs)
    if inputs and entry.status.reason in (Reason.NEEDS_REPORT, Reason.INPUT_NOT_COMING):
        return f"{entry.status.reason.words}: {inputs}"
    return entry.status.reason.words


def _names(sources: Iterable[str], calendar: CatalogCalendar) -> list[str]:
    return [calendar.sources[key].name if key in calendar.sources else key for key in sources]


def log_plan(decision: Plan, rows: Mapping[str, TrackedReport], calendar: CatalogCalendar) -> None:
    """Say what the desk has found and what it will do. Reports that went before its last run are left out."""
    if not log.isEnabledFor(logging.INFO):
        return
    for today in decision.days:
        account, zone = today.status, ZoneInfo(calendar.zone)
        for source, incident in account.incidents.items():
            [name] = _names([source], calendar)
            story = (
                f"was missed at {format_time(incident.since, zone, today.day)}, and {_FATES[incident.state]}"
            )
            log.info("%s: %s %s. Its last answer: %s", today.day, name, story, incident.answer or "none")
        for key, entry in account.deliveries.items():
            is_old = entry.delivery.record and entry.delivery.record.was_sent and key not in today.news
            if not is_old and (entry.status.state is not DeliveryState.UPCOMING or key in today.news):
                log.info("%s: %s", today.day, _story(entry, today, calendar, decision))
        for key, status in account.corrections.items():
            cause = f", as {status.reason.words}" if status.reason.words else ""
            run = f" Its run is {status.run.run_id} of {status.run.dag_id}." if status.run else ""
            log.info(
                "%s: %s went with wrong data: %s%s.%s", today.day, key, status.state.words.lower(), cause, run
            )
        _log_not_owed(today, rows, calendar, decision)
    if decision.endings_since and not any(today.news for today in decision.days):
        log.info("Some endings wait for others, so that one notice tells them all.")
    if not decision.work:
        log.info("There is nothing to tell, start or record.")


def _story(entry: StatusEntry, today: DayPlan, calendar: CatalogCalendar, decision: Plan) -> str:
    owed, status = entry
    zone, cause = ZoneInfo(owed.row.zone), explain_status(entry, today.status, calendar)
    due = format_time(owed.due, zone, today.day)
    state = status.state.info.words.lower()
    sentences = [
        f"{owed.row.code} ({owed.row.name}), due at {due}: {state}{f', as {cause}' if cause else ''}."
    ]
    if status.missing:
        sentences.append(f"It lacks {', '.join(_names(status.missing, calendar))}.")
    if status.run and status.reason not in _NO_RUN:
        sentences.append(f"Its run is {status.run.run_id} of {status.run.dag_id}.")
    if owed.report.is_being_edited:
        sentences.append("Its row has been edited, which counts after two minutes.")
    if status.needs_run_at:
        when = (
            "now" if status.needs_run_at <= decision.now else f"at {format_time(status.needs_run_at, zone)}"
        )
        sentences.append(f"No run holds it, so a make-up run starts {when}.")
    sentences.append(_what_readers_hear(entry, today, decision.now))
    return " ".join(sentences)


def _what_readers_hear(entry: StatusEntry, today: DayPlan, now: datetime) -> str:
    (owed, status), news = entry, today.news.get(entry.delivery.key)
    if news and not news.notifies_all:
        return f"That is worth no mail of its own, and goes along with other news as {_spoken(news.kind)}."
    if news:
        whom = "its readers" if owed.key in today.for_all else "those who had heard of it"
        return f"The news for {whom}: {_spoken(news.kind)}."
    if owed.record and owed.record.last_news:
        return f"The last news of it was: {_spoken(owed.record.last_news)}."
    if status.late_from and status.late_from > now:
        late_from = format_time(status.late_from, ZoneInfo(owed.row.zone), today.day)
        return f"Its readers hear nothing before {late_from}."
    return "Its readers have had no notice of it."


def _spoken(kind: str) -> str:
    return kind.replace("_", " ")


def _log_not_owed(
    today: DayPlan, rows: Mapping[str, TrackedReport], calendar: CatalogCalendar, decision: Plan
) -> None:
    for code, known in rows.items():
        if (
            known.awaits_move
            or known.condition is not RowCondition.GOOD
            or known.row.run_date_of(decision.now) != today.day
        ):
            continue
        for slot in known.slots_on(today.day, due_times_on(calendar.dues, known.row.setup, today.day)):
            if (
                slot.listed
                and not slot.owed
                and delivery_key(code, slot.number) not in today.status.deliveries
            ):
                due = format_time(slot.due, ZoneInfo(known.row.zone))
                log.info(
                    "%s: %s is not owed at %s, as that time came into the list too late.",
                    today.day,
                    code,
                    due,
                )

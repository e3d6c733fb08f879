"""The planner: decides from each open day's status what must be sent, started and recorded.

The watcher calls it to learn whether the desk has work, and the desk to learn what that work is.
"""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import ActionKind
from airflow_delayjobs.desk.model.archive_records import ArchiveFault
from airflow_delayjobs.desk.model.catalog_records import AdminAlerts, CatalogCalendar, Checkpoint, WatchedRuns
from airflow_delayjobs.desk.model.clock import grace_period_end, time_on_run_date
from airflow_delayjobs.desk.model.day_records import Correction, Incident
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, LATE_SEND_WINDOW, SCHEDULER_GRACE
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState, IncidentState, SourceEffect
from airflow_delayjobs.desk.planner import rechecks
from airflow_delayjobs.desk.planner.batching import batch_corrections, batch_deliveries
from airflow_delayjobs.desk.planner.loads import has_awaited_load_failed, plan_loads
from airflow_delayjobs.desk.planner.notifications import (
    AnnouncementNotification,
    ChangeNotification,
    DeliveryNotification,
    IncidentNotification,
    LoadFailureNotification,
    SummaryNotification,
)
from airflow_delayjobs.desk.planner.outages import find_open_deliveries, plan_outage_notices
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan, RunRequest
from airflow_delayjobs.desk.planner.work import Work, WorkKind
from airflow_delayjobs.desk.status import incidents, loads, pauses
from airflow_delayjobs.desk.status.correction import CorrectionStatus
from airflow_delayjobs.desk.status.day import (
    DayStatus,
    compute_closed_day_status,
    compute_day_status,
    update_delivery_record,
)
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.open_days import find_days_being_corrected, find_open_days
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import NoticeKind

MIN_ESCALATION_DELAY = timedelta(seconds=30)
"""A source's owner is notified no sooner than this long after the incident opens."""
MAX_PLAN_INTERVAL = timedelta(hours=1)
"""The planner runs this often even if nothing is due, so that it notices a new day."""
PAUSED_DAG_POLL_INTERVAL = timedelta(minutes=5)
"""How often the desk runs while a pause may affect a delivery. The watcher cannot see pauses."""


def build_plan(book: Book, run_states: RunStates, now: datetime) -> Plan:
    checkpoint, calendar, rows = book.get(Checkpoint), book.get(CatalogCalendar), book.rows()
    plan = Plan(now, next_poll_at=now + MAX_PLAN_INTERVAL)
    if not checkpoint or not calendar:
        plan.work.append(Work(WorkKind.CREATE_BOOK))
        return plan

    if (fault := book.get(ArchiveFault)) and fault.is_ongoing(now):
        plan.add_work(WorkKind.ALERT_ARCHIVE, "", None, fault.since)
    for code, tracked in rows.items():
        if tracked.edit and plan.is_due(tracked.edit.seen_at + EDIT_DEBOUNCE):
            plan.add_work(WorkKind.APPLY_EDIT, code, None, tracked.edit.seen_at)
    days = find_open_days(checkpoint, calendar, book, rows, now)
    for day in days:
        day_status = compute_day_status(day, rows, calendar, book, run_states, now)
        record = replace(day_status.record, incidents=dict(day_status.incidents), seen=day_status.seen)
        day_plan = DayPlan(day_status, record)
        plan.days.append(day_plan)
        plan_loads(day_plan, calendar, book, run_states, plan)
        for source in calendar.sources:
            _plan_source(source, day_plan, calendar, plan)
            _plan_recheck(source, day_plan, calendar, plan)
        for entry in day_status.deliveries.values():
            _plan_delivery(entry, run_states, day_plan, plan)
            _plan_run_search(entry, book, run_states, plan)
        plan_outage_notices(day_plan, plan)
        _plan_summary(day_plan, calendar, plan)
    batch_deliveries(plan, checkpoint, run_states)
    for day_plan in plan.days:
        _update_delivery_records(day_plan, plan)

    for day in sorted(find_days_being_corrected(checkpoint, book, now).difference(days)):
        day_status = compute_closed_day_status(day, rows, calendar, book, run_states, now)
        plan.days.append(DayPlan(day_status, day_status.record, is_closed=True))
    for day_plan in plan.days:
        _plan_corrections(day_plan, book, plan)
        _plan_retries(day_plan, book, plan)
        plan.work += [notification.to_work(day_plan.day) for notification in day_plan.notifications]
        for action in day_plan.status.actions.in_force:
            # The action's reports may still be in the book of the catalog that they moved from.
            if action.at > (checkpoint.ran_at or checkpoint.began):
                plan.add_work(WorkKind.APPLY_ACTION, action.verb, None, action.at)

    plan.work += [
        Work(WorkKind.REPORT_UNREADABLE, key) for key in {**book.unreadable, **run_states.unreadable}
    ]
    return plan


def _plan_source(source: str, day_plan: DayPlan, calendar: CatalogCalendar, plan: Plan) -> None:
    day_status, spec = day_plan.status, calendar.sources[source]
    incident, recorded = day_status.incidents.get(source), day_status.record.incidents.get(source)
    if incident:
        check_at = incidents.next_check_time(incident, spec.interval, day_plan.day, calendar.zone)
        day_plan.is_open |= check_at is not None
    elif has_awaited_load_failed(source, day_plan) and source not in day_status.checked:
        check_at = loads.compute_load_start(source, day_plan.day, calendar)  # The data may be there anyway.
    else:
        check_at = _first_check_time(source, day_status, calendar)
    if check_at and plan.is_due(check_at):
        day_plan.to_check.append(source)
        plan.add_work(WorkKind.CHECK_SOURCE, source, day_plan.day, check_at)
    if not incident:
        return

    if recorded and _incident_stage(recorded) != _incident_stage(incident):
        plan.add_work(WorkKind.RECORD_INCIDENT, source, day_plan.day, *_incident_stage(incident))
    announcement = day_status.announcements.get(source)
    is_new = announcement and not announcement.is_planned and announcement.at != incident.passed_on
    if announcement and is_new and day_status.deliveries_affected_by(source, SourceEffect.HELD):
        key = incidents.announcement_key(source, incident, announcement)
        day_plan.notifications.append(AnnouncementNotification(source, key, announcement.at))

    # The result of a check that is about to be made may change what the owner is notified of.
    if spec.escalate_at is not None and source not in day_plan.to_check:
        grace_end = grace_period_end(spec.escalate_at, incident.since, day_plan.day, calendar.zone)
        _plan_owner_notice(source, incident, grace_end, day_plan, plan)


def _plan_owner_notice(
    source: str, incident: Incident, grace_end: datetime, day_plan: DayPlan, plan: Plan
) -> None:
    """Plan the owner's notices. A failed load gets no grace period, since it will not recover by itself."""
    kind = incident.state.notice_kind
    has_failed = incident.state is IncidentState.OPEN and has_awaited_load_failed(source, day_plan)
    if has_failed and not incident.failure_notified:
        day_plan.is_open = True
        day_plan.notifications.append(
            LoadFailureNotification(source, incidents.failure_key(source, incident))
        )
    if kind == incident.last_news:
        return
    is_escalated = has_failed or plan.is_due(max(grace_end, incident.since + MIN_ESCALATION_DELAY))
    if _must_notify_owner(incident, is_escalated):
        day_plan.is_open = True
        day_plan.record.incidents[source] = replace(incident, was_mentioned=True)
        key = incidents.incident_key(source, incident)
        day_plan.notifications.append(IncidentNotification(source, key, kind))


def _plan_recheck(source: str, day_plan: DayPlan, calendar: CatalogCalendar, plan: Plan) -> None:
    spec = calendar.sources[source]
    day_plan.is_open |= rechecks.is_awaiting_admin(source, spec, day_plan.status, plan.now)
    check_at = rechecks.next_recheck_time(source, spec, day_plan.status)
    day_plan.is_open |= check_at is not None
    if check_at and plan.is_due(check_at):
        day_plan.to_recheck.append(source)
        plan.add_work(WorkKind.RECHECK_SOURCE, source, day_plan.day, check_at)
    recheck = day_plan.record.rechecks.get(source)
    if recheck and recheck.change and not recheck.change.is_told:
        day_plan.is_open = True
        day_plan.notifications.append(ChangeNotification(source, rechecks.change_key(source, recheck)))


def _incident_stage(incident: Incident) -> tuple[int, IncidentState, str]:
    """Return the parts of an incident whose change is worth a desk run."""
    return incident.number, incident.state, "desk" if incident.unwatched_since else "sensors"


def _first_check_time(source: str, day_status: DayStatus, calendar: CatalogCalendar) -> datetime | None:
    """Schedule an unchecked source's first check, for when it is expected or a watched report is due."""
    if source in day_status.checked or source in day_status.seen:
        return None
    deliveries = find_open_deliveries(source, day_status)
    times = [delivery.due for delivery in deliveries if delivery.row.setup.watched]
    expected_by = calendar.sources[source].expected_by
    if deliveries and expected_by:
        times.append(time_on_run_date(expected_by, day_status.day, calendar.zone))
    return min(times, default=None)


def _must_notify_owner(incident: Incident, is_escalated: bool) -> bool:
    if incident.state is IncidentState.OPEN:
        return is_escalated
    return incident.was_mentioned or incident.state is not IncidentState.ARRIVED


def _plan_delivery(entry: StatusEntry, run_states: RunStates, day_plan: DayPlan, plan: Plan) -> None:
    (delivery, status), now = entry, plan.now
    plan.poll_again_at(delivery.due, status.hangs_at, status.given_up_at)
    if plan.is_due(status.needs_run_at):
        _request_make_up_run(delivery, day_plan, plan)
    if plan.is_due(status.slow_at):
        day_plan.slow.append(delivery)
        plan.add_work(WorkKind.LOOK_UP_DURATION, delivery.key, day_plan.day)

    day_plan.is_open |= status.state.is_in_progress
    is_unfinished = status.state.info.notifies_all or status.missed is not None
    day_plan.may_be_cleared |= is_unfinished and now < delivery.due + LATE_SEND_WINDOW
    if status.state.is_open:
        plan.runs.update([*delivery.runs, *filter(None, [status.run])])
    if status.state is DeliveryState.PAUSED and not plan.is_due(delivery.due + SCHEDULER_GRACE):
        # If the DAG is unpaused now, its run is on time, and so does not register itself in the book.
        plan.runs.update(delivery.runs)

    # Only the desk can see that a DAG has been paused or unpaused.
    if status.state is DeliveryState.PAUSED and (
        status.sensors or pauses.follows_run_of_first_dag(delivery, run_states)
    ):
        plan.set_alarm(now + PAUSED_DAG_POLL_INTERVAL)
    elif status.state.is_in_progress and delivery.was_mentioned:
        waits_end = max([now, *(wait.gives_up_at for wait in status.waits.values())])
        plan.set_alarm(waits_end + PAUSED_DAG_POLL_INTERVAL)


def _plan_run_search(entry: StatusEntry, book: Book, run_states: RunStates, plan: Plan) -> None:
    """Plan a search for another run of a watched report whose run is missing or has failed."""
    delivery, status = entry
    if not delivery.row.setup.watched or not status.run or status.state.was_sent:
        return
    if status.state is not DeliveryState.NOT_COMING and run_states.task_states(status.run):
        return
    plan.needs_run_search.append(delivery)
    dag_id = delivery.row.setup.dag_id
    last_search, count = book.get(WatchedRuns, dag_id), run_states.run_count(dag_id)
    is_outdated = not last_search or last_search.looked_at < delivery.due or last_search.count != count
    if is_outdated and plan.is_due(delivery.due + SCHEDULER_GRACE):
        plan.add_work(WorkKind.SEARCH_RUNS, dag_id, None, count, delivery.due)


def _update_delivery_records(day_plan: DayPlan, plan: Plan) -> None:
    """Update the day's delivery records. An outcome wakes the desk once all of its due time have ended."""
    entries, records = day_plan.status.deliveries, dict(day_plan.record.deliveries)
    notifications = day_plan.select(DeliveryNotification)
    open_due_times = {delivery.due for delivery, status in entries.values() if status.state.is_open}
    for key, entry in entries.items():
        delivery, state = entry.delivery, entry.status.state
        if state is DeliveryState.UPCOMING and not delivery.record and key not in notifications:
            continue
        before = delivery.record or delivery.new_record()
        record = update_delivery_record(before, entry, plan.now)
        is_reopened = before.outcome and state.is_in_progress
        if is_reopened or (record.outcome != before.outcome and delivery.due not in open_due_times):
            plan.add_work(WorkKind.RECORD_DELIVERY, key, day_plan.day, state)
        if record.hung and not before.hung:
            plan.add_work(WorkKind.ALERT_HANGING, key, day_plan.day)
        if key in notifications:
            event = notifications[key].event
            is_held = event.kind is NoticeKind.DELAYED and event.notifies_all
            was_delayed = event.kind is not NoticeKind.ON_COURSE and (record.was_delayed or is_held)
            record = replace(record, was_mentioned=True, was_delayed=was_delayed)
        records[key] = record
    day_plan.is_open |= bool(notifications)
    day_plan.record = replace(day_plan.record, deliveries=records)


def _plan_corrections(day_plan: DayPlan, book: Book, plan: Plan) -> None:
    records, pending = dict(day_plan.record.deliveries), {}
    for key, status in day_plan.status.corrections.items():
        _plan_reissue(status, day_plan, book, plan)
        # A report may be recalled before the desk has recorded that it was sent.
        record = records.get(key) or status.sent.record
        correction = record.correction
        if not correction or correction.news != status.event_key:
            correction = Correction(status.state, status.reason, plan.now, status.acted_at, status.event_key)
        records[key] = replace(record, correction=correction)
        if not correction.is_told:
            pending[key] = correction
    day_plan.record = replace(day_plan.record, deliveries=records)
    day_plan.is_correcting |= bool(pending)
    batch_corrections(pending, day_plan, plan)


def _plan_reissue(status: CorrectionStatus, day_plan: DayPlan, book: Book, plan: Plan) -> None:
    plan.poll_again_at(status.given_up_at)
    if plan.is_due(status.needs_run_at):
        _request_reissue_run(status, day_plan, book, plan)
    if status.state is CorrectionState.UNDER_WAY:
        day_plan.is_correcting = True
        plan.runs.update(filter(None, [status.run]))


def _request_reissue_run(status: CorrectionStatus, day_plan: DayPlan, book: Book, plan: Plan) -> None:
    sent = status.sent
    action = sent.actions.latest(ActionKind.REISSUE)
    assert action and sent.report, "only a listed report that has been reissued needs a run"
    row, due = sent.report.row, sent.record.due
    if pauses.is_draining(row.setup, book, plan.now):
        day_plan.is_correcting = True  # Follow the day until the drain is over.
        return
    if row.run_date_of(due) != day_plan.day:  # The row's time zone has been edited since.
        due = time_on_run_date("12:00", day_plan.day, row.zone)
    day_plan.request_run(RunRequest(row.setup.dag_id, due, action.at, action.note), sent.key)
    number = len(day_plan.record.reissues) + 1
    plan.add_work(WorkKind.START_REISSUE, sent.key, day_plan.day, number, status.acted_at)


def _request_make_up_run(delivery: ExpectedDelivery, day_plan: DayPlan, plan: Plan) -> None:
    day_plan.request_run(RunRequest(delivery.row.setup.dag_id, delivery.due), delivery.key)
    plan.add_work(WorkKind.START_MAKE_UP, delivery.key, day_plan.day, len(delivery.runs) + 1)


def _plan_retries(day_plan: DayPlan, book: Book, plan: Plan) -> None:
    """Start and follow the runs for missed readers, and wake the desk if one has missed them again."""
    day_status = day_plan.status
    for key, missed in day_status.missed_readers.items():
        if not missed.was_retried:
            continue
        correction = day_status.corrections.get(key)
        if plan.is_due(missed.needs_run_at):
            if correction and correction.missed:
                _request_reissue_run(correction, day_plan, book, plan)
            elif not pauses.is_draining(day_status.deliveries[key].delivery.row.setup, book, plan.now):
                _request_make_up_run(day_status.deliveries[key].delivery, day_plan, plan)
        plan.runs.update(filter(None, [missed.run]))
        day_plan.is_open |= missed.is_being_retried and not day_plan.is_closed
        if (
            not missed.is_being_retried
            and missed.alert_key not in (book.get(AdminAlerts) or AdminAlerts()).matters
        ):
            plan.add_work(WorkKind.RECORD_DELIVERY, key, day_plan.day, missed.alert_key)


def _plan_summary(day_plan: DayPlan, calendar: CatalogCalendar, plan: Plan) -> None:
    """Plan the morning summary. After an outage it is still sent on its own day, but not later."""
    if not calendar.summary_at or day_plan.record.has_summary:
        return
    is_today = plan.now.astimezone(ZoneInfo(calendar.zone)).date() == day_plan.day
    if not is_today or not any(status.state.is_expected for _, status in day_plan.status.deliveries.values()):
        return
    if plan.is_due(time_on_run_date(calendar.summary_at, day_plan.day, calendar.zone)):
        day_plan.notifications.append(SummaryNotification())

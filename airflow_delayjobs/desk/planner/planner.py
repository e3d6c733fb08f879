"""The desk's rule: from the account of each open day, to what must be said, started and recorded.

The watcher asks it whether the desk has anything to do, and the desk asks it what.

The desk's rule for recalled and reissued reports: what must be started, recorded and told.
"""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint, WatchedRuns
from airflow_delayjobs.desk.model.clock import grace_period_end, has_passed, time_on_run_date
from airflow_delayjobs.desk.model.day_records import Correction, Incident
from airflow_delayjobs.desk.model.limits import (
    BATCH_WINDOW,
    EDIT_DEBOUNCE,
    EDIT_RETENTION,
    MAX_OUTCOME_BATCH_WAIT,
    MAX_PLAN_INTERVAL,
    PAUSED_DAG_POLL_INTERVAL,
    SCHEDULER_GRACE,
)
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState, IncidentState, SourceEffect
from airflow_delayjobs.desk.planner import rechecks
from airflow_delayjobs.desk.planner.batching import batch_delays, batch_outcomes
from airflow_delayjobs.desk.planner.outages import plan_outage_notices
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status import incidents, pauses
from airflow_delayjobs.desk.status.correction import CorrectionStatus
from airflow_delayjobs.desk.status.day import (
    DayStatus,
    compute_closed_day_status,
    compute_day_status,
    find_days_being_corrected,
    find_open_days,
    update_delivery_record,
)
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import NoticeKind, ReportEvent


def build_plan(book: Book, facts: RunStates, now: datetime) -> Plan:
    head, calendar, rows = book.get(Checkpoint), book.get(CatalogCalendar), book.rows()
    decision = Plan(now, next_poll_at=now + MAX_PLAN_INTERVAL)
    if not head or not calendar:
        decision.work.append("begin the book")
        return decision

    for code, known in rows.items():
        if known.edit:
            _work_from(known.edit.seen_at + EDIT_DEBOUNCE, f"settle the edit of {code}", decision)
    days = find_open_days(head, calendar, book, rows, now)
    for day in days:
        account = compute_day_status(day, rows, calendar, book, facts, now)
        today = DayPlan(
            account, replace(account.record, incidents=dict(account.incidents), seen=account.seen)
        )
        decision.days.append(today)
        for source in calendar.sources:
            _follow_source(source, today, calendar, decision)
            _follow_recheck(source, today, calendar, decision)
        for entry in account.deliveries.values():
            _follow_delivery(entry, facts, today, decision)
            _follow_watched(entry, book, facts, decision)
        plan_outage_notices(today, decision)
        plan_summary(today, calendar, decision)
    batch_delays(decision, facts)
    batch_outcomes(decision, head)
    for today in decision.days:
        _record_deliveries(today, decision)

    for day in sorted(find_days_being_corrected(head, book, now).difference(days)):
        account = compute_closed_day_status(day, rows, calendar, book, facts, now)
        decision.days.append(DayPlan(account, account.record, is_closed=True))
    for today in decision.days:
        plan_corrections(today, decision)
        for act in today.status.acts.in_force:
            if act.at > (
                head.ran_at or head.began
            ):  # Its reports may still be in the book that they came from.
                decision.work.append(f"take in the {act.verb} of {act.at}")

    decision.work += [f"name the unreadable {key}" for key in {**book.unreadable, **facts.unreadable}]
    return decision


def _work_from(moment: datetime, what: str, decision: Plan) -> None:
    """Make something the desk's work once a moment has passed."""
    decision.poll_again_at(moment)
    if moment <= decision.now:
        decision.work.append(f"{what} ({moment})")


def _follow_source(source: str, today: DayPlan, calendar: CatalogCalendar, decision: Plan) -> None:
    account, plan = today.status, calendar.sources[source]
    incident, recorded = account.incidents.get(source), account.record.incidents.get(source)
    if incident:
        ask_at = incidents.next_check_time(incident, plan.interval, today.day, calendar.zone)
        today.is_open |= ask_at is not None
    else:
        ask_at = _first_question(source, account, calendar)
    if ask_at:
        _work_from(ask_at, f"ask {source} for {today.day}", decision)
    if has_passed(ask_at, decision.now):
        today.to_ask.append(source)
    if not incident:
        return

    if recorded and _stage(recorded) != _stage(incident):
        decision.work.append(f"record {source} for {today.day} as {_stage(incident)}")
    announcement = account.announcements.get(source)
    is_untold = announcement and not announcement.is_planned and announcement.at != incident.passed_on
    if announcement and is_untold and account.deliveries_affected_by(source, SourceEffect.HELD):
        today.to_pass_on.append(source)
        decision.work.append(f"pass on what was announced of {source} for {today.day} ({announcement.at})")

    # An answer that the desk is about to get may change the news.
    news = incident.state.notice_kind
    if plan.escalate_at is None or news == incident.last_news or source in today.to_ask:
        return
    grace_ends = grace_period_end(plan.escalate_at, incident.since, today.day, calendar.zone)
    escalated_at = max(grace_ends, incident.since + BATCH_WINDOW)
    decision.poll_again_at(escalated_at)
    if _owner_must_hear(incident, is_escalated=escalated_at <= decision.now):
        today.owner_news[source] = ReportEvent(news)
        today.record.incidents[source] = replace(incident, was_mentioned=True)
        decision.work.append(
            f"tell the owner of {incidents.incident_key(source, incident)} for {today.day}: {news}"
        )


def _follow_recheck(source: str, today: DayPlan, calendar: CatalogCalendar, decision: Plan) -> None:
    plan = calendar.sources[source]
    today.is_open |= rechecks.awaits_admin(source, plan, today.status, decision.now)
    ask_at = rechecks.next_recheck_time(source, plan, today.status)
    if ask_at:
        today.is_open = True
        _work_from(ask_at, f"ask {source} again for {today.day}", decision)
    if has_passed(ask_at, decision.now):
        today.to_recheck.append(source)
    recheck = today.record.rechecks.get(source)
    if recheck and recheck.change and not recheck.change.is_told:
        today.is_open = True
        today.changes.append(source)
        decision.work.append(f"tell of {rechecks.change_key(source, recheck)} for {today.day}")


def _stage(incident: Incident) -> str:
    followed_by = "the desk" if incident.unwatched_since else "sensors"
    return f"incident {incident.number}, {incident.state}, followed by {followed_by}"


def _first_question(source: str, account: DayStatus, calendar: CatalogCalendar) -> datetime | None:
    """When the desk itself asks a source that no sensor has: as it is expected, or for a watched report."""
    if source in account.checked or source in account.seen:
        return None
    needing = [owed for owed, status in account.deliveries_needing(source) if status.state.is_open]
    moments = [owed.due for owed in needing if owed.row.setup.watched]
    expected_by = calendar.sources[source].expected_by
    if needing and expected_by:
        moments.append(time_on_run_date(expected_by, account.day, calendar.zone))
    return min(moments, default=None)


def _owner_must_hear(incident: Incident, is_escalated: bool) -> bool:
    if incident.state is IncidentState.OPEN:
        return is_escalated
    return incident.was_mentioned or incident.state is not IncidentState.ARRIVED


def _follow_delivery(entry: StatusEntry, facts: RunStates, today: DayPlan, decision: Plan) -> None:
    (owed, status), now = entry, decision.now
    decision.poll_again_at(owed.due, status.needs_run_at, status.slow_at, status.hangs_at, status.given_up_at)
    if has_passed(status.needs_run_at, now):
        today.to_start.append(owed)
        decision.work.append(f"start run {len(owed.runs) + 1} of {owed.key} for {today.day}")
    if has_passed(status.slow_at, now):
        today.slow.append(owed)
        decision.work.append(f"look up how long {owed.key} for {today.day} should take")

    today.is_open |= status.state.is_in_progress
    today.may_go_yet |= status.state.info.notifies_all and now < owed.due + EDIT_RETENTION
    if status.state.is_open:
        decision.runs.update([*owed.runs, *filter(None, [status.run])])
    if status.state is DeliveryState.PAUSED and now < owed.due + SCHEDULER_GRACE:
        # If it is unpaused now, its run is on time, and so does not announce itself.
        decision.runs.update(owed.runs)
        decision.poll_again_at(owed.due + SCHEDULER_GRACE)

    # Only the desk can see that a DAG has been paused or unpaused.
    if status.state is DeliveryState.PAUSED and (
        status.sensors or pauses.follows_run_of_first_dag(owed, facts)
    ):
        decision.set_alarm(now + PAUSED_DAG_POLL_INTERVAL)
    elif status.state.is_in_progress and owed.was_mentioned:
        decision.set_alarm(
            max([now, *(wait.gives_up_at for wait in status.waits.values())]) + PAUSED_DAG_POLL_INTERVAL
        )


def _follow_watched(entry: StatusEntry, book: Book, facts: RunStates, decision: Plan) -> None:
    """Where a watched report has no run, or one that failed, the desk looks whether there is another."""
    owed, status = entry
    if not owed.row.setup.watched or not status.run or status.state.was_sent:
        return
    if status.state is not DeliveryState.NOT_COMING and facts.task_states(status.run):
        return
    decision.unfound.append(owed)
    dag_id = owed.row.setup.dag_id
    found, count = book.get(WatchedRuns, dag_id), facts.run_count(dag_id)
    if not found or found.looked_at < owed.due or found.count != count:
        _work_from(owed.due + SCHEDULER_GRACE, f"search the {count} runs of {dag_id}", decision)


def _record_deliveries(today: DayPlan, decision: Plan) -> None:
    """Bring the day's deliveries up to date. That is worth a run of the desk once a due time is all done."""
    entries, records = today.status.deliveries, dict(today.record.deliveries)
    open_dues = {owed.due for owed, status in entries.values() if status.state.is_open}
    for key, entry in entries.items():
        owed, news = entry.delivery, today.news.get(key)
        if entry.status.state is DeliveryState.UPCOMING and not owed.record and not news:
            continue
        before = owed.record or owed.new_record()
        record = update_delivery_record(before, entry, decision.now)
        is_reopened = before.outcome and entry.status.state.is_in_progress
        if is_reopened or (record.outcome != before.outcome and owed.due not in open_dues):
            decision.work.append(f"record {key} for {today.day} as {entry.status.state}")
        if record.hung and not before.hung:
            decision.work.append(f"tell the admins that {key} for {today.day} hangs")
        if news:
            is_held = news.kind is NoticeKind.DELAYED and news.notifies_all
            record = replace(
                record,
                was_mentioned=True,
                was_delayed=news.kind is not NoticeKind.ON_COURSE and (record.was_delayed or is_held),
            )
            decision.work.append(f"tell the readers of {key} for {today.day}: {news.kind}")
        records[key] = record
    today.is_open |= bool(today.news or today.owner_news)
    today.record = replace(today.record, deliveries=records)


def plan_corrections(today: DayPlan, decision: Plan) -> None:
    deliveries, untold = dict(today.record.deliveries), {}
    for key, status in today.status.corrections.items():
        _follow_run(status, today, decision)
        # A report may be recalled before the desk has recorded that it went.
        delivery = deliveries.get(key) or status.sent.record
        correction = _as_it_stands(delivery.correction, status, decision.now)
        deliveries[key] = replace(delivery, correction=correction)
        if not correction.is_told:
            untold[key] = correction
    today.record = replace(today.record, deliveries=deliveries)
    today.is_correcting |= bool(untold)

    endings = {key: one for key, one in untold.items() if one.state.is_outcome}
    are_ripe = _are_ripe(list(endings.values()), today, decision)
    for key, correction in untold.items():
        if key not in endings or are_ripe:
            today.corrections_to_tell.append(key)
            decision.work.append(f"tell the readers of {key} for {today.day}: {correction.news}")


def _follow_run(status: CorrectionStatus, today: DayPlan, decision: Plan) -> None:
    key = status.sent.key
    decision.poll_again_at(status.needs_run_at, status.given_up_at)
    if has_passed(status.needs_run_at, decision.now):
        today.to_reissue.append(status.sent)
        count = len(today.record.reissues)
        decision.work.append(f"reissue {key} for {today.day}, after {count} runs ({status.acted_at})")
    if status.state is CorrectionState.UNDER_WAY:
        today.is_correcting = True
        decision.runs.update(filter(None, [status.run]))


def _as_it_stands(before: Correction | None, status: CorrectionStatus, now: datetime) -> Correction:
    if before and before.news == status.event_key:
        return before
    return Correction(status.state, status.reason, now, status.acted_at, status.event_key)


def _are_ripe(endings: list[Correction], today: DayPlan, decision: Plan) -> bool:
    """Endings wait a few minutes for the corrections that are under way, so that one notice tells all."""
    if not endings:
        return False
    if all(status.state is not CorrectionState.UNDER_WAY for status in today.status.corrections.values()):
        return True
    first = min(correction.since for correction in endings)
    if first == decision.now:
        decision.work.append(f"begin to gather the corrections for {today.day}")
    decision.poll_again_at(first + MAX_OUTCOME_BATCH_WAIT)
    return decision.now >= first + MAX_OUTCOME_BATCH_WAIT


def plan_summary(today: DayPlan, calendar: CatalogCalendar, decision: Plan) -> None:
    """After an outage it still goes on its own day, and not later."""
    if not calendar.summary_at or today.record.has_summary:
        return
    is_today = decision.now.astimezone(ZoneInfo(calendar.zone)).date() == today.day
    if not is_today or not any(status.state.is_expected for _, status in today.status.deliveries.values()):
        return
    at = time_on_run_date(calendar.summary_at, today.day, calendar.zone)
    decision.poll_again_at(at)
    if at <= decision.now:
        today.owes_summary = True
        decision.work.append(f"send the summary of {today.day}")

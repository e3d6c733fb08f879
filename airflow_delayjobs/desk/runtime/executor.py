"""One run of the desk: read the current state, build a plan, then start, send and record."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book import retention
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.catalog_records import (
    CatalogCalendar,
    ChangeMark,
    Checkpoint,
    ParsedCatalog,
    Transfers,
    WatchedRuns,
)
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec, code_from_key
from airflow_delayjobs.desk.model.day_records import DayRecord, UndeliveredNotice
from airflow_delayjobs.desk.model.limits import CALENDAR_HORIZON, MAX_OUTCOME_BATCH_WAIT
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.desk.notify.admin_alerts import AdminAlerter
from airflow_delayjobs.desk.notify.bookkeeping import mark_notified, requeue_undelivered
from airflow_delayjobs.desk.notify.builder import source_due_time
from airflow_delayjobs.desk.notify.dispatch import send_notices
from airflow_delayjobs.desk.planner import rechecks
from airflow_delayjobs.desk.planner.loads import record_failures
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.planner.planner import build_plan
from airflow_delayjobs.desk.planner.work import hash_work
from airflow_delayjobs.desk.runtime import metrics, recorder, run_starter
from airflow_delayjobs.desk.runtime.archiver import ReceiptArchiver
from airflow_delayjobs.desk.runtime.load_search import search_load_runs
from airflow_delayjobs.desk.runtime.log_format import log_plan
from airflow_delayjobs.desk.status import external_dags, incidents
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.loads import Load, LoadCause
from airflow_delayjobs.desk.status.sla import compute_usual_seconds
from airflow_delayjobs.desk.sync.catalog_sync import sync_catalog
from airflow_delayjobs.desk.sync.migrate_v0_1 import import_earlier_runs
from airflow_delayjobs.messaging.transport.addresses import is_mail
from airflow_delayjobs.messaging.transport.send_loop import OUTCOME_RETRY_WINDOW, next_retry_time
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.readiness.result import CheckResult, format_value

START_RETRY_DELAY = timedelta(minutes=1)
"""The delay after Airflow rejects a new run, as it does until it has parsed an edit."""
CALENDAR_REFRESH_INTERVAL = CALENDAR_HORIZON - timedelta(days=2)
"""An idle desk runs after this long, before the stored due times run out."""

_LONGEST_RETRY_GAP = timedelta(hours=1)
"""A desk that is retrying a notice runs far more often than this, unless it is down."""
log = logging.getLogger("airflow.task")


@dataclass
class DeskRun:
    """One run of the desk.

    :param watcher_run_states: The run states as the watcher sees them: it cannot see that a DAG is paused.
    :param is_manual: Someone triggered or cleared the desk, so notices that were given up are retried.
    :param archiver: None unless the catalog has an archive.
    :param dag_exists: Checks whether Airflow knows a DAG. Only a worker can.
    :param given_up: The notices that this run has given up.
    :param unreadable: The records that it could not read, with the error of each.
    :param counts: The increments of the metrics' counters, for events that this run was the first to record.
    """

    book: Book
    run_states: RunStates
    watcher_run_states: RunStates
    services: Services
    now: datetime
    is_manual: bool = False
    archiver: ReceiptArchiver | None = None
    dag_exists: Callable[[str], bool] = lambda dag_id: True
    given_up: list[UndeliveredNotice] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    _alarms: list[datetime | None] = field(default_factory=list)
    _sender_fault: SendError | None = None

    def run(self, spec: CatalogSpec) -> None:
        book, services, now = self.book, self.services, self.now
        parsed = book.get(ParsedCatalog)
        parser_agrees = parsed is not None and parsed.digest == spec.digest
        # An edit counts from when the parser read it, since the scheduler may have been down since.
        listed_since = parsed.since if parsed and parser_agrees else None
        if book.is_damaged(ActionLog):  # Without the recalls, notices and make-up runs could be wrong.
            self.unreadable = dict(book.unreadable)
            alerter = AdminAlerter(spec, listed_since, book, services, now)
            alerter.record_unreadable_actions()
            self.given_up += alerter.send_alerts()
            return
        checkpoint, calendar, next_sync_at = sync_catalog(spec, listed_since or now, book, services, now)
        import_earlier_runs(book, self.run_states, services.deployment, now)

        plan = self._check_and_plan(calendar)
        self._mark_missing_loads(plan)
        log_plan(plan, book.rows(), calendar)
        open_days = [day_plan.day for day_plan in plan.days if not day_plan.is_closed]
        correcting = [day_plan.day for day_plan in plan.days if day_plan.is_correcting]
        book.put(replace(checkpoint, open_days=open_days, correcting=correcting))
        for day_plan in plan.days:
            self._record_day(day_plan, calendar)
            # Until the parser has read an edit too, there may be no DAG to start, or an outdated one.
            if parser_agrees or not parsed or not parsed.digest:
                run_starter.record_planned_runs(day_plan, book, now)
            if not run_starter.start_runs(day_plan, self.run_states, services):
                self._alarms.append(now + START_RETRY_DELAY)

        failed, self._sender_fault = send_notices(plan, calendar, book, services)
        was_down = checkpoint.ran_at is not None and now - checkpoint.ran_at > _LONGEST_RETRY_GAP
        for day_plan in plan.days:
            undelivered = self._schedule_retries(day_plan.record.undelivered, failed[day_plan.day], was_down)
            book.put(mark_notified(day_plan, undelivered), day_plan.day)
            self.counts["notices_failed"] += metrics.count_new_failures(day_plan.record, undelivered)
            recorder.record_summary(day_plan.day, book, now)
        self._alert_admins(AdminAlerter(spec, listed_since, book, services, now), plan)

        if self.archiver:  # Last, so that a slow store delays no notice.
            self._alarms.append(self.archiver.run(plan, book, now))
        self._alarms += [next_sync_at, now + CALENDAR_REFRESH_INTERVAL]
        self._finish(checkpoint, parsed, plan)

    def _mark_missing_loads(self, plan: Plan) -> None:
        """Tell a late source's load that has not started from one whose DAG does not exist."""
        for day_plan in plan.days:
            for source, load in day_plan.loads.items():
                is_overdue = load.cause is LoadCause.NOT_STARTED and day_plan.status.is_late(source)
                if is_overdue and not self.dag_exists(load.dag_id):
                    day_plan.loads[source] = Load(LoadCause.MISSING, load.dag_id)

    def _record_day(self, day_plan: DayPlan, calendar: CatalogCalendar) -> None:
        """Store the day before any notice is sent. After a crash, it shows who may be awaiting an outcome."""
        recorder.record_watched_revisions(day_plan, self.book, self.services, self.now)
        recorder.close_abandoned_revisions(day_plan, self.book)
        recorder.record_arrivals(day_plan, calendar, self.book)
        recorder.record_sizes(day_plan, self.book, self.services)
        day_plan.record = recorder.with_sources_used(day_plan, self.book)
        day_plan.record = recorder.with_sending_times(day_plan.day, day_plan.record, self.book)
        before = self.book.day(day_plan.day)
        self.book.put(day_plan.record, day_plan.day)
        self.counts += metrics.count_new_outcomes(day_plan.day, before, self.book, self.now)

    def _alert_admins(self, alerter: AdminAlerter, plan: Plan) -> None:
        if self.book.is_damaged(ChangeMark):  # Only the watcher reads it, so repair it here.
            self.book.put(ChangeMark(self.now))
        self.unreadable = {**self.book.unreadable, **self.run_states.unreadable}
        self.given_up = [notice for notice in self.given_up if not alerter.is_known_refusal(notice)]
        alerter.record_alerts(plan, self.unreadable, self._sender_fault)
        given_up = alerter.send_alerts()
        self.given_up += given_up
        self.counts["notices_failed"] += len(given_up)
        self._alarms.append(alerter.alarm)

    def _finish(self, checkpoint: Checkpoint, parsed: ParsedCatalog | None, plan: Plan) -> None:
        """Erase old days and write the checkpoint, which signals to the watcher that the book is current."""
        book, now = self.book, self.now
        pruned_before = retention.erase_old_days(book, checkpoint.pruned_before, now)
        more_to_erase = pruned_before < retention.compute_first_kept_day(now)
        if not checkpoint.ran_at or checkpoint.ran_at.date() < now.date() or checkpoint.is_erasing:
            more_to_erase |= retention.erase_for_inactive_desks(self.services, now)
        if more_to_erase:
            self._alarms.append(now + START_RETRY_DELAY)

        after = build_plan(book, self.run_states, now)
        # The watcher need not wake the desk again for work that this run has tried, and could not do.
        has_tried_all = set(after.work) <= set(plan.work)
        handled = hash_work(build_plan(book, self.watcher_run_states, now).work) if has_tried_all else ""
        book.put(
            Checkpoint(
                began=checkpoint.began,
                pruned_before=pruned_before,
                ran_at=now,
                parsed=parsed.since if parsed else None,
                handled=handled,
                alarm=min(filter(None, [*self._alarms, after.alarm])),
                open_days=[
                    day_plan.day for day_plan in after.days if day_plan.is_open or day_plan.may_be_cleared
                ],
                endings_since=after.batch_started_at,
                is_erasing=more_to_erase,
                correcting=[day_plan.day for day_plan in after.days if day_plan.is_correcting],
            )
        )

    def _check_and_plan(self, calendar: CatalogCalendar) -> Plan:
        """Build a plan, make the checks and lookups that only a worker can, and rebuild it if needed."""
        book, plan = self.book, build_plan(self.book, self.run_states, self.now)
        if plan.needs_run_search:
            self._find_watched_runs(plan.needs_run_search)
            plan = build_plan(book, self.run_states, self.now)
        if search_load_runs(plan, calendar, book, self.run_states, self.services):
            plan = build_plan(book, self.run_states, self.now)
        copied = [
            recorder.copy_transferred_revisions(day_plan, book, self.services) for day_plan in plan.days
        ]
        if any(copied):
            plan = build_plan(book, self.run_states, self.now)
        changed = False
        for day_plan in plan.days:
            # Keep the deliveries as stored, since the results may change what readers are notified of.
            before = replace(
                book.day(day_plan.day), incidents=day_plan.record.incidents, seen=day_plan.record.seen
            )
            record = requeue_undelivered(before) if self.is_manual else before
            if book.is_damaged(DayRecord, day_plan.day):
                record = _rebuild_from_sent_log(record, day_plan, book)
            for source in day_plan.to_check:
                result = self._check_source(source, day_plan, calendar, "which no sensor waits for")
                record = incidents.record_source_check(record, source, result, self.now)
            record = record_failures(record, day_plan, calendar)
            for source in day_plan.to_recheck:
                result = self._check_source(source, day_plan, calendar, "whose reports have been sent")
                recheck = rechecks.record_recheck(source, result, day_plan.status, book, self.now)
                record = replace(record, rechecks=record.rechecks | {source: recheck})
            if day_plan.slow:
                record = self._with_usual_durations(record, day_plan)
            if record != before:
                book.put(record, day_plan.day)
                changed = True
        checkpoint = book.get(Checkpoint)
        if self.is_manual and changed and checkpoint:
            # Backdate the batch, so that the outcomes that are retried are sent at once.
            book.put(replace(checkpoint, endings_since=self.now - MAX_OUTCOME_BATCH_WAIT))
        return build_plan(book, self.run_states, self.now) if changed else plan

    def _check_source(
        self, source: str, day_plan: DayPlan, calendar: CatalogCalendar, reason: str
    ) -> CheckResult:
        due = source_due_time(source, day_plan.status, calendar.zone, self.now)
        result = self.services.check_source(source, due)
        text = result.problem or format_value(result.value)
        log.info("%s: checked %s, %s. Result: %s", day_plan.day, source, reason, text)
        return result

    def _find_watched_runs(self, deliveries: list[ExpectedDelivery]) -> None:
        for dag_id in sorted({delivery.row.setup.dag_id for delivery in deliveries}):
            setups = [tracked.row.setup for tracked in self.book.rows().values()]
            task_ids = {setup.task_id for setup in setups if setup.dag_id == dag_id}
            first_due = min(delivery.due for delivery in deliveries if delivery.row.setup.dag_id == dag_id)
            since = first_due - timedelta(days=1)
            before = self.book.get(WatchedRuns, dag_id)
            runs = external_dags.find_external_runs(
                dag_id, task_ids, before, since, self.run_states, self.services, self.now
            )
            self.book.put(runs, dag_id)

    def _with_usual_durations(self, record: DayRecord, day_plan: DayPlan) -> DayRecord:
        deliveries, origins = dict(record.deliveries), (self.book.get(Transfers) or Transfers()).origins
        for delivery in day_plan.slow:
            chain = reversed(origins.get(code_from_key(delivery.key), []))
            earlier = [self.services.other_books().get(origin.catalog) for origin in chain]
            seconds = compute_usual_seconds([self.book, *filter(None, earlier)], day_plan.day, delivery.key)
            log.info("%s has taken an hour, and usually takes %d seconds.", delivery.key, seconds)
            delivery_record = delivery.record or delivery.new_record()
            deliveries[delivery.key] = replace(delivery_record, slow_since=self.now, usual_seconds=seconds)
        return replace(record, deliveries=deliveries)

    def _schedule_retries(
        self, before: list[UndeliveredNotice], failed: list[UndeliveredNotice], was_down: bool
    ) -> list[UndeliveredNotice]:
        """Merge new failures with the notices given up earlier. Each notice is retried for up to a day.

        :param was_down: The desk has missed its retries, so that day starts again.
        """
        undelivered = [notice for notice in before if notice.final]
        for notice in failed:
            last_try = next((earlier for earlier in before if _is_retry_of(notice, earlier)), None)
            if last_try and last_try.final:
                continue
            since = last_try.since if last_try and last_try.since and not was_down else self.now
            is_blocked = bool(self._sender_fault) and is_mail(notice.to)
            retry = (
                None if notice.final else next_retry_time(since, self.now, OUTCOME_RETRY_WINDOW, is_blocked)
            )
            undelivered.append(replace(notice, since=since, final=not retry))
            if retry:
                self._alarms.append(retry)
            else:
                self.given_up.append(undelivered[-1])
        return undelivered


def _is_retry_of(notice: UndeliveredNotice, earlier: UndeliveredNotice) -> bool:
    """Check that a notice says nothing new. Notices about two times of one report have the same subject."""
    is_alike = (notice.to, notice.subject) == (earlier.to, earlier.subject)
    return is_alike and set(notice.about) <= set(earlier.about)


def _rebuild_from_sent_log(record: DayRecord, day_plan: DayPlan, book: Book) -> DayRecord:
    """Rebuild a damaged day record, marking what the sent log shows to still need an outcome."""
    notified = {about for notice in book.sent_notices(day_plan.day) for about in notice.reports}
    deliveries = {
        key: replace(delivery.new_record(), was_mentioned=True)
        for key, (delivery, _) in day_plan.status.deliveries.items()
        if key in notified
    }
    sources = {
        source: replace(incident, was_mentioned=incidents.incident_key(source, incident) in notified)
        for source, incident in record.incidents.items()
    }
    return replace(record, deliveries=deliveries, incidents=sources)

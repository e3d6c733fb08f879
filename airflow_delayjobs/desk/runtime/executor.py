"""One run of the desk: read everything afresh, decide, then start, send and record."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book import retention
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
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
from airflow_delayjobs.desk.model.limits import (
    CALENDAR_REFRESH_INTERVAL,
    MAX_OUTCOME_BATCH_WAIT,
    START_RETRY_DELAY,
)
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.desk.notify.admin_alerts import AdminAlerter
from airflow_delayjobs.desk.notify.bookkeeping import mark_notified, requeue_undelivered
from airflow_delayjobs.desk.notify.builder import source_due_time
from airflow_delayjobs.desk.notify.dispatch import send_notices
from airflow_delayjobs.desk.planner import rechecks
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.planner.planner import build_plan
from airflow_delayjobs.desk.runtime import recorder, run_starter
from airflow_delayjobs.desk.runtime.log_format import log_plan
from airflow_delayjobs.desk.status import external_dags, incidents
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.sla import usual_seconds
from airflow_delayjobs.desk.sync.catalog_sync import sync_catalog
from airflow_delayjobs.desk.sync.migrate_v0_1 import adopt_earlier_runs
from airflow_delayjobs.messaging.transport.send_loop import OUTCOME_RETRY_WINDOW, next_retry_time
from airflow_delayjobs.readiness.result import CheckResult, format_value

log = logging.getLogger("airflow.task")


@dataclass
class DeskRun:
    """One run of the desk.

    :param watchers_facts: The facts as the watcher has them, which cannot see that a DAG is paused.
    :param by_hand: Someone triggered or cleared the desk, so what was given up is tried again.
    :param given_up: The notices that it has given up.
    :param unreadable: The records that it could not read, and why.
    """

    book: Book
    run_states: RunStates
    watcher_run_states: RunStates
    services: Services
    now: datetime
    is_manual: bool = False
    given_up: list[UndeliveredNotice] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    _alarms: list[datetime | None] = field(default_factory=list)

    def run(self, plan: CatalogSpec) -> None:
        book, services, now = self.book, self.services, self.now
        parsed = book.get(ParsedCatalog)
        parser_agrees = parsed is not None and parsed.digest == plan.digest
        # An edit counts from when the parser read it, since the scheduler may have been down since.
        listed_since = parsed.since if parsed and parser_agrees else None
        head, calendar, look_again = sync_catalog(plan, listed_since or now, book, services, now)
        adopt_earlier_runs(book, self.run_states, services.deployment, now)

        decision = self._decide(calendar)
        log_plan(decision, book.rows(), calendar)
        open_days = [today.day for today in decision.days if not today.is_closed]
        correcting = [today.day for today in decision.days if today.is_correcting]
        book.put(replace(head, open_days=open_days, correcting=correcting))
        for today in decision.days:
            self._record(today, calendar)
            # Until the parser has read an edit too, there may be no DAG to start, or an outdated one.
            if parser_agrees or not parsed or not parsed.digest:
                run_starter.record_planned_runs(today, book, now)
            if not run_starter.start_runs(today, self.run_states, services):
                self._alarms.append(now + START_RETRY_DELAY)

        undelivered = send_notices(decision, calendar, book, services)
        for today in decision.days:
            self._record_what_was_heard(today, undelivered[today.day])
            recorder.record_summary(today.day, book, now)
        self._tell_admins(AdminAlerter(plan, listed_since, book, services, now), decision)

        self._alarms += [look_again, now + CALENDAR_REFRESH_INTERVAL]
        self._close(head, parsed, decision)

    def _record(self, today: DayPlan, calendar: CatalogCalendar) -> None:
        """Record, then tell: after a crash, the record shows who may be waiting for an ending."""
        recorder.record_watched_sendings(today, self.book, self.services, self.now)
        recorder.record_arrivals(today, calendar, self.book)
        recorder.record_sizes(today, self.book, self.services)
        today.record = recorder.with_sources_used(today, self.book)
        today.record = recorder.with_sending_times(today.day, today.record, self.book)
        self.book.put(today.record, today.day)

    def _tell_admins(self, admins: AdminAlerter, decision: Plan) -> None:
        if self.book.is_damaged(ChangeMark):  # The desk has no other use for it, but the watcher has.
            self.book.put(ChangeMark(self.now))
        self.unreadable = {**self.book.unreadable, **self.run_states.unreadable}
        admins.record_alerts(decision, self.unreadable)
        self.given_up += admins.send_alerts()
        self._alarms.append(admins.alarm)

    def _close(self, head: Checkpoint, parsed: ParsedCatalog | None, decision: Plan) -> None:
        """Erase what is old, and write the head, which tells the watcher that the rest is up to date."""
        book, now = self.book, self.now
        pruned_before = retention.erase_old_days(book, head.pruned_before, now)
        more_to_erase = pruned_before < retention.first_day_kept(now)
        if not head.ran_at or head.ran_at.date() < now.date() or head.is_erasing:
            more_to_erase |= retention.erase_for_inactive_desks(self.services, now)
        if more_to_erase:
            self._alarms.append(now + START_RETRY_DELAY)

        after = build_plan(book, self.run_states, now)
        # The watcher need not wake the desk again for work that this run has tried, and could not do.
        has_tried_all = set(after.work) <= set(decision.work)
        handled = build_plan(book, self.watcher_run_states, now).digest if has_tried_all else ""
        book.put(
            Checkpoint(
                began=head.began,
                pruned_before=pruned_before,
                ran_at=now,
                parsed=parsed.since if parsed else None,
                handled=handled,
                alarm=min(filter(None, [*self._alarms, after.alarm])),
                open_days=[one.day for one in after.days if one.is_open or one.may_go_yet],
                endings_since=after.endings_since,
                is_erasing=more_to_erase,
                correcting=[one.day for one in after.days if one.is_correcting],
            )
        )

    def _decide(self, calendar: CatalogCalendar) -> Plan:
        """Decide, find out what only a worker can, and decide again with that."""
        book, decision = self.book, build_plan(self.book, self.run_states, self.now)
        if decision.unfound:
            self._find_watched_runs(decision.unfound)
            decision = build_plan(book, self.run_states, self.now)
        copied = [recorder.copy_sendings_of_moved(today, book, self.services) for today in decision.days]
        if any(copied):
            decision = build_plan(book, self.run_states, self.now)
        changed = False
        for today in decision.days:
            # The deliveries stay as the book has them, since the answers may change what is told of them.
            before = replace(book.day(today.day), incidents=today.record.incidents, seen=today.record.seen)
            record = requeue_undelivered(before) if self.is_manual else before
            if book.is_damaged(DayRecord, today.day):
                record = _from_its_notices(record, today, book)
            for source in today.to_ask:
                answer = self._ask(source, today, calendar, "which no sensor waits for")
                record = incidents.record_source_check(record, source, answer, self.now)
            for source in today.to_recheck:
                answer = self._ask(source, today, calendar, "after its reports went")
                recheck = rechecks.record_recheck(source, answer, today.status, book, self.now)
                record = replace(record, rechecks=record.rechecks | {source: recheck})
            if today.slow:
                record = self._with_usual_durations(record, today)
            if record != before:
                book.put(record, today.day)
                changed = True
        head = book.get(Checkpoint)
        if self.is_manual and changed and head:
            # Backdate the gathering, so that endings which are tried again go at once.
            book.put(replace(head, endings_since=self.now - MAX_OUTCOME_BATCH_WAIT))
        return build_plan(book, self.run_states, self.now) if changed else decision

    def _ask(self, source: str, today: DayPlan, calendar: CatalogCalendar, why: str) -> CheckResult:
        answer = self.services.check_source(
            source, source_due_time(source, today.status, calendar.zone, self.now)
        )
        seen = answer.problem or format_value(answer.value)
        log.info("%s: asked %s, %s. Its answer: %s", today.day, source, why, seen)
        return answer

    def _find_watched_runs(self, unfound: list[ExpectedDelivery]) -> None:
        for dag_id in sorted({owed.row.setup.dag_id for owed in unfound}):
            rows = [known.row for known in self.book.rows().values() if known.row.setup.dag_id == dag_id]
            task_ids = {row.setup.task_id for row in rows}
            since = min(owed.due for owed in unfound if owed.row.setup.dag_id == dag_id) - timedelta(days=1)
            before = self.book.get(WatchedRuns, dag_id)
            found = external_dags.find_external_runs(
                dag_id, task_ids, before, since, self.run_states, self.services, self.now
            )
            self.book.put(found, dag_id)

    def _with_usual_durations(self, record: DayRecord, today: DayPlan) -> DayRecord:
        deliveries, origins = dict(record.deliveries), (self.book.get(Transfers) or Transfers()).origins
        for owed in today.slow:
            chain = reversed(origins.get(code_from_key(owed.key), []))
            earlier = [self.services.other_books().get(origin.catalog) for origin in chain]
            seconds = usual_seconds([self.book, *filter(None, earlier)], today.day, owed.key)
            log.info("%s has taken an hour, and usually takes %d seconds.", owed.key, seconds)
            delivery = owed.record or owed.new_record()
            deliveries[owed.key] = replace(delivery, slow_since=self.now, usual_seconds=seconds)
        return replace(record, deliveries=deliveries)

    def _record_what_was_heard(self, today: DayPlan, failed: list[UndeliveredNotice]) -> None:
        """News counts as told once no notice of it is still to be tried."""
        undelivered = self._undelivered(today.record.undelivered, failed)
        self.book.put(mark_notified(today, undelivered), today.day)

    def _undelivered(
        self, before: list[UndeliveredNotice], failed: list[UndeliveredNotice]
    ) -> list[UndeliveredNotice]:
        """What was given up earlier, and what has just failed. Each notice is tried for a day of its own."""
        earlier = {(one.to, one.subject): one for one in before}
        found = [one for one in before if one.final]
        for one in failed:
            last_try = earlier.get((one.to, one.subject))
            if last_try and last_try.final:
                continue
            since = last_try.since if last_try and last_try.since else self.now
            retry = None if one.final else next_retry_time(since, self.now, OUTCOME_RETRY_WINDOW)
            found.append(replace(one, since=since, final=not retry))
            if retry:
                self._alarms.append(retry)
            else:
                self.given_up.append(found[-1])
        return found


def _from_its_notices(record: DayRecord, today: DayPlan, book: Book) -> DayRecord:
    """A day's record that had to be begun anew, with what its notices show to be owed an ending."""
    heard = {about for told in book.sent_notices(today.day) for about in told.reports}
    deliveries = {
        key: replace(owed.new_record(), was_mentioned=True)
        for key, (owed, _) in today.status.deliveries.items()
        if key in heard
    }
    sources = {
        source: replace(incident, was_mentioned=incidents.incident_key(source, incident) in heard)
        for source, incident in record.incidents.items()
    }
    return replace(record, deliveries=deliveries, incidents=sources)

"""One run of the desk: read everything afresh, decide, then start, send and record."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk import expiry, incidents, rechecks, recording, starting, watched
from airflow_delayjobs.desk.admins import Admins
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.day_records import DayRecord, Undelivered
from airflow_delayjobs.desk.decision import DayDecision, Decision
from airflow_delayjobs.desk.deliveries import Owed
from airflow_delayjobs.desk.explaining import log_decision
from airflow_delayjobs.desk.facts import Facts
from airflow_delayjobs.desk.heard import as_told, with_undelivered_owed_again
from airflow_delayjobs.desk.intake import read_list
from airflow_delayjobs.desk.limits import PLAN_AGAIN, SLOWEST_REPORT, START_AGAIN
from airflow_delayjobs.desk.notice_writer import due_for
from airflow_delayjobs.desk.notifying import tell
from airflow_delayjobs.desk.plan import Plan, code_of
from airflow_delayjobs.desk.records import Calendar, ChangeMark, Head, Moves, Parsed, WatchedRuns
from airflow_delayjobs.desk.results import usual_seconds
from airflow_delayjobs.desk.rule import decide
from airflow_delayjobs.desk.services import Services
from airflow_delayjobs.desk.upgrade import adopt_earlier_runs
from airflow_delayjobs.sending.loop import PATIENCE_FOR_ENDINGS, retry_at
from airflow_delayjobs.waiting.answers import Answer, value_text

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
    facts: Facts
    watchers_facts: Facts
    services: Services
    now: datetime
    by_hand: bool = False
    given_up: list[Undelivered] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    _alarms: list[datetime | None] = field(default_factory=list)

    def run(self, plan: Plan) -> None:
        book, services, now = self.book, self.services, self.now
        parsed = book.get(Parsed)
        parser_agrees = parsed is not None and parsed.digest == plan.digest
        # An edit counts from when the parser read it, since the scheduler may have been down since.
        listed_since = parsed.since if parsed and parser_agrees else None
        head, calendar, look_again = read_list(plan, listed_since or now, book, services, now)
        adopt_earlier_runs(book, self.facts, services.deployment, now)

        decision = self._decide(calendar)
        log_decision(decision, book.rows(), calendar)
        open_days = [today.day for today in decision.days if not today.is_closed]
        correcting = [today.day for today in decision.days if today.is_correcting]
        book.put(replace(head, open_days=open_days, correcting=correcting))
        for today in decision.days:
            self._record(today, calendar)
            # Until the parser has read an edit too, there may be no DAG to start, or an outdated one.
            if parser_agrees or not parsed or not parsed.digest:
                starting.plan_runs(today, book, now)
            if not starting.start_runs(today, self.facts, services):
                self._alarms.append(now + START_AGAIN)

        undelivered = tell(decision, calendar, book, services)
        for today in decision.days:
            self._record_what_was_heard(today, undelivered[today.day])
            recording.record_summary(today.day, book, now)
        self._tell_admins(Admins(plan, listed_since, book, services, now), decision)

        self._alarms += [look_again, now + PLAN_AGAIN]
        self._close(head, parsed, decision)

    def _record(self, today: DayDecision, calendar: Calendar) -> None:
        """Record, then tell: after a crash, the record shows who may be waiting for an ending."""
        recording.record_watched_sendings(today, self.book, self.services, self.now)
        recording.record_landings(today, calendar, self.book)
        recording.record_sizes(today, self.book, self.services)
        today.record = recording.with_sources_used(today, self.book)
        today.record = recording.with_sending_times(today.day, today.record, self.book)
        self.book.put(today.record, today.day)

    def _tell_admins(self, admins: Admins, decision: Decision) -> None:
        if self.book.is_damaged(ChangeMark):  # The desk has no other use for it, but the watcher has.
            self.book.put(ChangeMark(self.now))
        self.unreadable = {**self.book.unreadable, **self.facts.unreadable}
        admins.note(decision, self.unreadable)
        self.given_up += admins.tell()
        self._alarms.append(admins.alarm)

    def _close(self, head: Head, parsed: Parsed | None, decision: Decision) -> None:
        """Erase what is old, and write the head, which tells the watcher that the rest is up to date."""
        book, now = self.book, self.now
        pruned_before = expiry.erase_old_days(book, head.pruned_before, now)
        more_to_erase = pruned_before < expiry.first_day_kept(now)
        if not head.ran_at or head.ran_at.date() < now.date() or head.is_erasing:
            more_to_erase |= expiry.erase_for_absent_desks(self.services, now)
        if more_to_erase:
            self._alarms.append(now + START_AGAIN)

        after = decide(book, self.facts, now)
        # The watcher need not wake the desk again for work that this run has tried, and could not do.
        has_tried_all = set(after.work) <= set(decision.work)
        handled = decide(book, self.watchers_facts, now).digest if has_tried_all else ""
        book.put(
            Head(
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

    def _decide(self, calendar: Calendar) -> Decision:
        """Decide, find out what only a worker can, and decide again with that."""
        book, decision = self.book, decide(self.book, self.facts, self.now)
        if decision.unfound:
            self._find_watched_runs(decision.unfound)
            decision = decide(book, self.facts, self.now)
        copied = [recording.copy_sendings_of_moved(today, book, self.services) for today in decision.days]
        if any(copied):
            decision = decide(book, self.facts, self.now)
        changed = False
        for today in decision.days:
            # The deliveries stay as the book has them, since the answers may change what is told of them.
            before = replace(book.day(today.day), incidents=today.record.incidents, seen=today.record.seen)
            record = with_undelivered_owed_again(before) if self.by_hand else before
            if book.is_damaged(DayRecord, today.day):
                record = _from_its_notices(record, today, book)
            for source in today.to_ask:
                answer = self._ask(source, today, calendar, "which no sensor waits for")
                record = incidents.after_asking(record, source, answer, self.now)
            for source in today.to_recheck:
                answer = self._ask(source, today, calendar, "after its reports went")
                recheck = rechecks.after_asking(source, answer, today.account, book, self.now)
                record = replace(record, rechecks=record.rechecks | {source: recheck})
            if today.slow:
                record = self._with_usual_durations(record, today)
            if record != before:
                book.put(record, today.day)
                changed = True
        head = book.get(Head)
        if self.by_hand and changed and head:
            # Backdate the gathering, so that endings which are tried again go at once.
            book.put(replace(head, endings_since=self.now - SLOWEST_REPORT))
        return decide(book, self.facts, self.now) if changed else decision

    def _ask(self, source: str, today: DayDecision, calendar: Calendar, why: str) -> Answer:
        answer = self.services.ask(source, due_for(source, today.account, calendar.zone, self.now))
        seen = answer.problem or value_text(answer.value)
        log.info("%s: asked %s, %s. Its answer: %s", today.day, source, why, seen)
        return answer

    def _find_watched_runs(self, unfound: list[Owed]) -> None:
        for dag_id in sorted({owed.row.setup.dag_id for owed in unfound}):
            rows = [known.row for known in self.book.rows().values() if known.row.setup.dag_id == dag_id]
            task_ids = {row.setup.task_id for row in rows}
            since = min(owed.due for owed in unfound if owed.row.setup.dag_id == dag_id) - timedelta(days=1)
            before = self.book.get(WatchedRuns, dag_id)
            found = watched.find_runs(dag_id, task_ids, before, since, self.facts, self.services, self.now)
            self.book.put(found, dag_id)

    def _with_usual_durations(self, record: DayRecord, today: DayDecision) -> DayRecord:
        deliveries, origins = dict(record.deliveries), (self.book.get(Moves) or Moves()).origins
        for owed in today.slow:
            chain = reversed(origins.get(code_of(owed.key), []))
            earlier = [self.services.other_books().get(origin.catalog) for origin in chain]
            seconds = usual_seconds([self.book, *filter(None, earlier)], today.day, owed.key)
            log.info("%s has taken an hour, and usually takes %d seconds.", owed.key, seconds)
            delivery = owed.record or owed.new_record()
            deliveries[owed.key] = replace(delivery, slow_since=self.now, usual_seconds=seconds)
        return replace(record, deliveries=deliveries)

    def _record_what_was_heard(self, today: DayDecision, failed: list[Undelivered]) -> None:
        """News counts as told once no notice of it is still to be tried."""
        undelivered = self._undelivered(today.record.undelivered, failed)
        self.book.put(as_told(today, undelivered), today.day)

    def _undelivered(self, before: list[Undelivered], failed: list[Undelivered]) -> list[Undelivered]:
        """What was given up earlier, and what has just failed. Each notice is tried for a day of its own."""
        earlier = {(one.to, one.subject): one for one in before}
        found = [one for one in before if one.final]
        for one in failed:
            last_try = earlier.get((one.to, one.subject))
            if last_try and last_try.final:
                continue
            since = last_try.since if last_try and last_try.since else self.now
            retry = None if one.final else retry_at(since, self.now, PATIENCE_FOR_ENDINGS)
            found.append(replace(one, since=since, final=not retry))
            if retry:
                self._alarms.append(retry)
            else:
                self.given_up.append(found[-1])
        return found


def _from_its_notices(record: DayRecord, today: DayDecision, book: Book) -> DayRecord:
    """A day's record that had to be begun anew, with what its notices show to be owed an ending."""
    heard = {about for told in book.told(today.day) for about in told.reports}
    deliveries = {
        key: replace(owed.new_record(), was_mentioned=True)
        for key, (owed, _) in today.account.deliveries.items()
        if key in heard
    }
    sources = {
        source: replace(incident, was_mentioned=incidents.key(source, incident) in heard)
        for source, incident in record.incidents.items()
    }
    return replace(record, deliveries=deliveries, incidents=sources)

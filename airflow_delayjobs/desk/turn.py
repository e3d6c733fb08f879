"""One run of the desk: read everything afresh, decide, then start, send and record."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

from airflow_delayjobs.desk import incidents
from airflow_delayjobs.desk.book import KEPT, Book
from airflow_delayjobs.desk.decision import DayDecision, Decision
from airflow_delayjobs.desk.facts import MAKE_UP, Facts
from airflow_delayjobs.desk.gathering import as_said
from airflow_delayjobs.desk.outside import Outside
from airflow_delayjobs.desk.plan import KnownRow, Plan, take_in
from airflow_delayjobs.desk.records import (
    AskedRuns,
    Calendar,
    DayRecord,
    Head,
    Landings,
    MakeUp,
    Parsed,
    SentReport,
    Undelivered,
)
from airflow_delayjobs.desk.rule import decide
from airflow_delayjobs.desk.status import SENT, Owed
from airflow_delayjobs.desk.telling import Telling, update_key
from airflow_delayjobs.desk.upgrade import adopt_earlier_runs
from airflow_delayjobs.sending.loop import retry_at

AHEAD = timedelta(days=40)
"""How far the book knows the due times. The desk runs before they run out."""
_START_AGAIN = timedelta(minutes=1)
_DAYS_ERASED_AT_ONCE = 3


@dataclass
class Turn:
    """:param by_hand: Someone triggered or cleared the desk, so what was given up is tried again."""

    book: Book
    facts: Facts
    watchers_facts: Facts
    outside: Outside
    now: datetime
    by_hand: bool = False
    given_up: list[Undelivered] = field(default_factory=list)
    _alarms: list[datetime] = field(default_factory=list)

    def run(self, plan: Plan) -> list[Undelivered]:
        """Returns the notices that it has given up."""
        book, now = self.book, self.now
        parsed = book.get(Parsed)
        digest = parsed.digest if parsed else ""
        # The parser's time counts where it read the same: the scheduler may have been down since.
        head, calendar = self._take_in(plan, parsed.since if parsed and digest == plan.digest else now)
        adopt_earlier_runs(book, self.facts, self.outside.identity[0], now)
        decision = self._decide(calendar)
        book.put(head := replace(head, open_days=[today.day for today in decision.days]))
        sent, failed = 0, {}
        for today in decision.days:
            self._keep_times(today, calendar)
            book.put(today.record, today.day)
            # Until the parser has read the edit too, there may be no DAG to start, or an outdated one.
            self._start_runs(today, in_step=digest in ("", plan.digest))
            count, failed[today.day] = Telling(today, calendar, book, self.outside, now).send()
            sent += count
        stuck_since = self._settle(decision, failed, now if sent else head.stuck_since or now)
        after, seen = decide(book, self.facts, now), decide(book, self.watchers_facts, now)
        book.put(
            Head(
                began=head.began,
                pruned_before=self._erase_old_days(head.pruned_before),
                ran_at=now,
                parsed=parsed.since if parsed else None,
                handled=seen.digest if set(after.work) <= set(decision.work) else "",
                alarm=min(filter(None, [*self._alarms, after.alarm, now + AHEAD - timedelta(days=2)])),
                open_days=[one.day for one in after.days if one.is_open],
                endings_since=after.endings_since,
                stuck_since=stuck_since,
            )
        )
        return self.given_up

    def _take_in(self, plan: Plan, seen_at: datetime) -> tuple[Head, Calendar]:
        book = self.book
        head, before = book.get(Head), book.get(Calendar)
        rows = take_in(book.rows() if head else None, plan, seen_at, self.now)
        head = head or Head(self.now, self.now.date() - timedelta(days=2))
        calendar = _calendar(plan, before, rows, min([self.now.date() - timedelta(days=3), *head.open_days]))
        book.put(calendar)
        book.put_rows(rows)
        book.put(head)
        return head, calendar

    def _decide(self, calendar: Calendar) -> Decision:
        decision = decide(self.book, self.facts, self.now)
        changed = bool(decision.undated)
        for dag_id in {run.dag_id for run in decision.undated}:
            runs = (self.book.get(AskedRuns, dag_id) or AskedRuns()).runs
            found = {
                run.run_id: self.outside.times_of(run, "") for run in decision.undated if run.dag_id == dag_id
            }
            self.book.put(AskedRuns(runs | {one: times[0] for one, times in found.items() if times}), dag_id)
        for today in decision.days:
            # Nothing counts as announced until the decision that follows the answers.
            before = replace(
                self.book.day(today.day), incidents=today.record.incidents, seen=today.record.seen
            )
            record = _with_undelivered_owed_again(before) if self.by_hand else before
            for source in today.to_ask:
                answer = self.outside.ask(source, today.due_for(source, calendar.zone, self.now))
                record = incidents.with_answer(record, source, answer, self.now)
            if record != before:
                self.book.put(record, today.day)
                changed = True
        if self.by_hand and changed and (head := self.book.get(Head)):  # they have been gathered before
            self.book.put(replace(head, endings_since=head.began - timedelta(days=1), stuck_since=None))
        return decide(self.book, self.facts, self.now) if changed else decision

    def _keep_times(self, today: DayDecision, calendar: Calendar) -> None:
        """When each source landed, and when the watched reports went. The others record their own."""
        record = today.record
        for owed, status in today.statuses.values():
            newly = status.state in SENT and not (owed.record and owed.record.outcome in SENT)
            if newly and owed.row.terms.watched and status.run:
                times = self.outside.times_of(status.run, owed.row.terms.task_id)
                sent = SentReport(
                    *status.run, owed.due, (times and times[1]) or self.now, status.state == "ready"
                )
                self.book.put(sent, today.day, owed.key)
        landed: dict[str, datetime | None] = {
            source: None
            for source, incident in record.incidents.items()
            if source in calendar.sources and not today.is_open and not incident.landed_at
        }
        for source, at in (landed | record.seen).items():
            days = (self.book.get(Landings, source) or Landings()).days | {str(today.day): at}
            self.book.put(Landings({day: days[day] for day in sorted(days)[-KEPT.days :]}), source)

    def _start_runs(self, today: DayDecision, in_step: bool) -> None:
        """Record, then start: a run's id is a claim, so starting it twice makes one run."""
        groups: dict[tuple[str, datetime], list[Owed]] = {}
        for owed in today.unheld if in_step else ():
            groups.setdefault((owed.row.terms.dag_id, owed.due), []).append(owed)
        make_ups = list(today.record.make_ups)
        for (dag_id, due), group in groups.items():
            run_id = f"{MAKE_UP}{due.isoformat()}__{len(make_ups) + 1}"
            make_ups.append(MakeUp(dag_id, run_id, due, [owed.key for owed in group], self.now))
        awaited = {status.run for _, status in today.statuses.values() if status.state == "starting"}
        awaited.update(one.run for one in make_ups[len(today.record.make_ups) :])
        today.record = replace(today.record, make_ups=make_ups)
        self.book.put(today.record, today.day)
        for number, make_up in enumerate(make_ups, 1):
            if make_up.run in awaited and not self.facts.states(make_up.run):
                rows = [today.statuses[key][0].row for key in make_up.deliveries if key in today.statuses]
                if not self.outside.start(make_up, number, rows):
                    self._alarms.append(self.now + _START_AGAIN)

    def _settle(
        self, decision: Decision, failed: Mapping[date, list[Undelivered]], stuck_since: datetime
    ) -> datetime | None:
        """Record what everyone has heard, and what they have not. Returns since when mail has been stuck."""
        retry = retry_at(stuck_since, self.now)
        stuck = False
        for today in decision.days:
            record = today.record
            lost = [one for one in record.undelivered if one.final]
            known = [(one.to, one.subject) for one in lost]
            new = [one for one in failed[today.day] if (one.to, one.subject) not in known]
            new = [replace(one, final=one.final or not retry) for one in new]
            self.given_up += [one for one in new if one.final]
            pending = {about for one in new if not one.final for about in one.about}
            stuck |= bool(pending)
            said = {key: as_said(key, today) for key in today.news}
            deliveries = {k: replace(record.deliveries[k], said=said[k]) for k in said if k not in pending}
            sources = {
                source: replace(record.incidents[source], said=fact.kind)
                for source, fact in today.owner_news.items()
                if incidents.key(source, record.incidents[source].number) not in pending
            }
            for source in today.to_pass_on:
                if update_key(source, announcement := today.announcements[source]) not in pending:
                    sources[source] = replace(
                        sources.get(source, record.incidents[source]), passed_on=announcement.at
                    )
            record = replace(
                record,
                deliveries=record.deliveries | deliveries,
                incidents=record.incidents | sources,
                undelivered=lost + new,
            )
            self.book.put(record, today.day)
        if stuck and retry:
            self._alarms.append(retry)
        return stuck_since if stuck else None

    def _erase_old_days(self, first: date) -> date:
        for _ in range(_DAYS_ERASED_AT_ONCE):
            if first < self.now.date() - KEPT - timedelta(days=1):
                self.book.erase(first)
                first += timedelta(days=1)
        return first


def _calendar(plan: Plan, before: Calendar | None, rows: Mapping[str, KnownRow], first: date) -> Calendar:
    """What the catalog has dropped stays for as long as some row's terms name it."""
    every = [terms for known in rows.values() for terms in known.all_terms]
    sources = (before.sources if before else {}) | plan.sources
    dues = {}
    for schedule in sorted({terms.schedule for terms in every}):
        days = (before.dues.get(schedule, {}) if before else {}) | plan.dues.get(schedule, {})
        dues[schedule] = {day: times for day, times in days.items() if day >= str(first)}
    needed = {*plan.sources, *(source for terms in every for source in terms.sources)}
    return Calendar(plan.zone, plan.after, {key: sources[key] for key in sorted(needed)}, dues)


def _with_undelivered_owed_again(record: DayRecord) -> DayRecord:
    about = {key for one in record.undelivered for key in one.about}
    return replace(
        record,
        deliveries={k: replace(one, said="") if k in about else one for k, one in record.deliveries.items()},
        incidents={
            source: replace(one, said="")
            if incidents.key(source, record.incidents[source].number) in about
            else one
            for source, one in record.incidents.items()
        },
        undelivered=[],
    )

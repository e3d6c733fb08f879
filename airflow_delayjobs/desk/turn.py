"""One run of the desk: read everything afresh, decide, then start, send and record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Protocol

from airflow_delayjobs.desk import incidents, stories
from airflow_delayjobs.desk.book import (
    KEPT,
    Book,
    Calendar,
    DayRecord,
    Head,
    MakeUp,
    Parsed,
    Told,
    Undelivered,
)
from airflow_delayjobs.desk.deliveries import Owed
from airflow_delayjobs.desk.facts import MAKE_UP, Facts
from airflow_delayjobs.desk.plan import KnownRow, Plan, Row, take_in
from airflow_delayjobs.desk.rule import DayDecision, Decision, decide
from airflow_delayjobs.desk.upgrade import adopt_earlier_runs
from airflow_delayjobs.notices.news import News, who_must_hear
from airflow_delayjobs.notices.owner_wording import OwnerNotice
from airflow_delayjobs.notices.wording import AT_RISK, Notice
from airflow_delayjobs.sending.loop import Round, retry_at
from airflow_delayjobs.sending.message import Letter, message_id
from airflow_delayjobs.sending.people import Person
from airflow_delayjobs.sending.smtp import SendError
from airflow_delayjobs.waiting.wait import Answer

AHEAD = timedelta(days=40)
"""How far the book knows the due times. The desk runs before they run out."""
_START_AGAIN = timedelta(minutes=1)
_DAYS_ERASED_AT_ONCE = 3

Lookup = tuple[list[Person], Mapping[str, SendError]]
"""Who was found, and the entries that gave nobody."""


class Outside(Protocol):
    """All that a run of the desk does besides reading the facts and writing the book."""

    identity: list[str]
    """What tells this catalog's notices from those of any other, in any Airflow."""
    link: str

    def start(self, make_up: MakeUp, number: int, rows: list[Row]) -> bool:
        """Whether the run exists now."""

    def ask(self, source: str, due: datetime) -> Answer: ...

    def question(self, source: str, due: datetime) -> str: ...

    def readers(self, row: Row, due: datetime) -> Lookup: ...

    def owners(self, source: str, due: datetime) -> Lookup: ...

    def letter(
        self, to: Person, news: News, notice: Notice | OwnerNotice, id: str, thread: str | None
    ) -> Letter: ...

    def send(self, letters: Iterable[Letter], record: Callable[[Letter], None]) -> Round: ...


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
        parsed = book.get(Parsed) or Parsed("", now)
        # The parser's time counts where it read the same: the scheduler may have been down since.
        head, calendar = self._take_in(plan, parsed.since if parsed.digest == plan.digest else now)
        adopt_earlier_runs(book, self.facts, self.outside.identity[0], now)
        decision = self._decide(calendar)
        book.put(head := replace(head, open_days=[today.day for today in decision.days]))
        sent, failed = 0, {}
        for today in decision.days:
            book.put(today.record, today.day)
            # Until the parser has read the edit too, there may be no DAG to start, or an outdated one.
            self._start_runs(today, in_step=parsed.digest == plan.digest)
            count, failed[today.day] = self._tell(today, calendar)
            sent += count
        stuck_since = self._settle(decision, failed, now if sent else head.stuck_since or now)
        after, seen = decide(book, self.facts, now), decide(book, self.watchers_facts, now)
        book.put(
            Head(
                began=head.began,
                pruned_before=self._erase_old_days(head.pruned_before),
                ran_at=now,
                parsed=parsed.digest,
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
        changed = False
        for today in decision.days:
            record = _with_undelivered_owed_again(today.record) if self.by_hand else today.record
            for source in today.to_ask:
                answer = self.outside.ask(source, _due_for(today, source, self.now))
                incident = incidents.asked(record.incidents[source], answer, self.now)
                record = replace(record, incidents=record.incidents | {source: incident})
            if record != today.record:
                self.book.put(record, today.day)
                changed = True
        if self.by_hand and changed and (head := self.book.get(Head)):  # they have been gathered before
            self.book.put(replace(head, endings_since=head.began - timedelta(days=1), stuck_since=None))
        return decide(self.book, self.facts, self.now) if changed else decision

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

    def _tell(self, today: DayDecision, calendar: Calendar) -> tuple[int, list[Undelivered]]:
        """Send the day's news. Returns how many notices went, and those that did not."""
        if not (today.news or today.owner_news):
            return 0, []
        failed: list[Undelivered] = []
        letters = list(self._letters(today, calendar, failed))
        sent: set[str] = set()

        def record(letter: Letter) -> None:
            self.book.add_told(
                today.day, Told(letter.to.address, letter.to.name, letter.reports, id=letter.id)
            )
            sent.add(letter.id)

        errors = self.outside.send(letters, record).failed
        for letter in (letter for letter in letters if letter.id not in sent):
            error = errors[letter.to.address]
            failed.append(
                Undelivered(
                    letter.to.address, letter.subject, str(error), [*letter.reports], not error.temporary
                )
            )
        return len(sent), failed

    def _letters(self, today: DayDecision, calendar: Calendar, failed: list[Undelivered]) -> Iterator[Letter]:
        told = self.book.told(today.day)
        people = {one.key: Person(one.to, one.name) for one in told}
        heard: dict[str, dict[str, str]] = {}
        threads: dict[tuple[str, str], str] = {}
        for one in told:
            heard.setdefault(one.key, {}).update(one.reports)
            threads |= {(one.key, about): one.id for about, kind in one.reports.items() if kind == "delayed"}
        # Whoever has had the all-clear is as if they had heard nothing.
        heard = {who: {k: v for k, v in kinds.items() if v != "on_course"} for who, kinds in heard.items()}
        counts = Counter(one.key for one in told)

        def audience(about: str, name: str, lookup: Lookup) -> list[str]:
            people.update((person.key, person) for person in lookup[0])
            failed.extend(
                Undelivered(k, name, str(e), [about], not e.temporary) for k, e in lookup[1].items()
            )
            return [person.key for person in lookup[0]]

        def letter(news: News, notice: Notice | OwnerNotice) -> Letter:
            who = news.recipient
            # Only a report can be announced anew. The count keeps that apart from a repeat after a crash.
            said = [f"{about}={kind}" for about, kind in news.kinds.items()]
            again = any((who, about) in threads for about in news.facts)
            id = message_id(*self.outside.identity, str(today.day), who, said, str(counts[who] * again))
            thread = next((threads[who, about] for about in news.facts if (who, about) in threads), None)
            return self.outside.letter(people[who], news, notice, id, thread)

        readers: dict[str, list[str]] = {}
        for key in sorted(today.for_all):
            owed = today.statuses[key][0]
            for who in audience(key, owed.row.name, self.outside.readers(owed.row, owed.due)):
                readers.setdefault(who, []).append(key)
        for news in who_must_hear(today.news, readers, heard):
            yield letter(news, stories.readers_notice(news, today, calendar, self.now))
        for source, fact in today.owner_news.items():
            about = _incident_key(source, today.record)
            due = _due_for(today, source, self.now)
            owners = audience(about, calendar.sources[source].name, self.outside.owners(source, due))
            question = self.outside.question(source, due)
            notice = stories.owners_notice(source, today, calendar, self.now, question, self.outside.link)
            for news in who_must_hear({about: fact}, {who: [about] for who in owners}, heard):
                yield letter(news, notice)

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
            said = {key: AT_RISK if f.reason == AT_RISK else f.kind for key, f in today.news.items()}
            deliveries = {k: replace(record.deliveries[k], said=said[k]) for k in said if k not in pending}
            sources = {
                source: replace(record.incidents[source], said=fact.kind)
                for source, fact in today.owner_news.items()
                if _incident_key(source, record) not in pending
            }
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
            source: replace(one, said="") if _incident_key(source, record) in about else one
            for source, one in record.incidents.items()
        },
        undelivered=[],
    )


def _incident_key(source: str, record: DayRecord) -> str:
    return incidents.key(source, record.incidents[source].number)


def _due_for(today: DayDecision, source: str, now: datetime) -> datetime:
    """A due time on the run date, for the source's templates: the latest that has come, if any has."""
    dues = sorted(owed.due for owed, _ in today.statuses.values() if source in owed.row.terms.sources)
    return max(
        (due for due in dues if due <= now), default=dues[0] if dues else today.record.incidents[source].since
    )

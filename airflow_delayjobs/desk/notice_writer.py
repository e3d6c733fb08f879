"""From a day's news to the facts of the notices that tell it. ``notices`` has their wording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.account import DayAccount
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.clock import moment_on
from airflow_delayjobs.desk.day_records import Landings
from airflow_delayjobs.desk.delivery_status import Entry
from airflow_delayjobs.desk.duplicates import is_duplicate
from airflow_delayjobs.desk.records import Calendar
from airflow_delayjobs.desk.revisions import SourceAnswer
from airflow_delayjobs.desk.services import Services
from airflow_delayjobs.desk.states import Effect, State
from airflow_delayjobs.notices.causes import Cause, Item, Outlook
from airflow_delayjobs.notices.correction_wording import ChangeNotice
from airflow_delayjobs.notices.language import Language
from airflow_delayjobs.notices.news import Kind, News
from airflow_delayjobs.notices.owner_wording import OwnerNotice
from airflow_delayjobs.notices.reasons import Reason
from airflow_delayjobs.notices.wording import Notice
from airflow_delayjobs.waiting.answers import Shortfall
from airflow_delayjobs.waiting.wait import end_for_all

_LISTED_TO_OWNER = {
    Kind.DELAYED: (Effect.HELD,),
    Kind.READY: (Effect.FREED, Effect.HELD),  # A sensor may see the load only at its next check.
    Kind.INCOMPLETE: (Effect.WENT_WITHOUT,),
    Kind.NOT_COMING: (Effect.LOST, Effect.CALLED_OFF, Effect.HELD),
}


def due_for(source: str, account: DayAccount, zone: str, now: datetime) -> datetime:
    """A due time on the run date, for the source's templates: the latest that has come, if any has."""
    dues = [owed.due for owed, _ in account.needing(source)]
    dues = [due for due in dues if due.astimezone(ZoneInfo(zone)).date() == account.day]
    first = min(dues, default=moment_on("12:00", account.day, zone))
    return max((due for due in dues if due <= now), default=first)


def _answer_text(answer: SourceAnswer, language: Language) -> str:
    return answer.value or "-" if answer.size is None else language.number(answer.size)


class NoticeWriter:
    def __init__(
        self, account: DayAccount, calendar: Calendar, book: Book, services: Services, now: datetime
    ) -> None:
        self._account = account
        self._calendar = calendar
        self._book = book
        self._services = services
        self._now = now
        self._usual: dict[str, datetime | None] = {}

    def for_readers(self, news: News) -> Notice:
        """It has the language and zone of its first report. Each report's due time is in its own zone."""
        account, entries = self._account, self._entries(news)
        at_risk = [entry for entry in entries if news.facts[entry.owed.key].reason is Reason.AT_RISK]
        main = [entry for entry in entries if news.facts[entry.owed.key].reason is not Reason.AT_RISK]
        first = main[0].owed.row
        zone, language = first.zone, Language(first.language or self._services.language)

        items = self._items(main, news, language, account.day)
        later = self._items(at_risk, news, language, account.day)
        due = items[0].due
        if not later and all(item.due == due and item.kind is not Kind.ON_COURSE for item in items):
            items = [replace(item, due="") for item in items]
        if news.kind == Kind.DELAYED:
            sources = {
                source for entry in main for source in account.awaited_by(entry) if account.is_late(source)
            }
        else:
            sources = {source for entry in main for source in entry.owed.sources}
        waits = [list(entry.status.waits.values()) for entry in main]
        intervals = [wait.interval for some in waits for wait in some]
        until, _ = end_for_all(waits)
        return Notice(
            kind=news.kind,
            items=items,
            at_risk=later,
            sources=sorted(self._calendar.sources[source].name for source in sources),
            run_date=account.day,
            due=due,
            now=self._time(self._now, zone, language),
            interval=language.period(max(intervals)) if intervals else "",
            until=self._time(until, zone, language),
            causes=self._causes([*main, *at_risk], [*items, *later], zone, language)
            if news.kind == Kind.DELAYED
            else [],
            outlooks=self._outlooks(sources, zone, language) if news.kind == Kind.DELAYED else [],
            contact=self._services.contact,
            language=language,
        )

    def _causes(self, entries: list[Entry], items: list[Item], zone: str, language: Language) -> list[Cause]:
        """The reports, by what they wait for."""
        groups: dict[tuple[str, tuple[str, ...]], list[tuple[Entry, Item]]] = defaultdict(list)
        for entry, item in zip(entries, items, strict=True):
            reason = "" if item.reason in (Reason.AT_RISK, Reason.PLANNED) else item.reason
            groups[reason, () if reason else self._late_sources(entry)].append((entry, item))
        causes = []
        for (reason, sources), members in groups.items():
            names = {source: self._calendar.sources[source].name for source in sources}
            until, goes_anyway = end_for_all([list(entry.status.waits.values()) for entry, _ in members])
            if all(
                entry.status.state is State.UPCOMING and not entry.owed.row.setup.watched
                for entry, _ in members
            ):
                until = self._deadline(sources, members[0][0].owed.row.zone)
            cause = Cause(
                items=[item for _, item in members],
                sources=sorted(names.values()),
                reason=reason,
                outlooks=self._outlooks(sources, zone, language),
                until=self._time(until, zone, language),
                goes_anyway=goes_anyway,
                partly=[name for source, name in names.items() if self._shortfall(source)],
            )
            causes.append(cause)
        return causes

    def _late_sources(self, entry: Entry) -> tuple[str, ...]:
        account, harms = self._account, (Effect.HELD, Effect.AT_RISK)
        needed = (source for source in entry.owed.sources if account.is_late(source))
        return tuple(sorted(source for source in needed if account.effect(source, entry) in harms))

    def _deadline(self, sources: Collection[str], zone: str) -> datetime | None:
        """For reports that no sensor waits for yet."""
        clocks = {self._calendar.sources[source].until for source in sources}
        return moment_on(clocks.pop(), self._account.day, zone) if len(clocks) == 1 and all(clocks) else None

    def with_their_days(self, news: News, language: Language) -> list[Item]:
        """The reports of some news, for a notice that covers several run dates."""
        return self._items(self._entries(news), news, language, unspoken_day=date.min)

    def for_owner(self, source: str, kind: Kind, due: datetime) -> OwnerNotice:
        account, zone, language = self._account, self._calendar.zone, Language(self._services.language)

        def items(*effects: Effect) -> list[Item]:
            affected = [owed for owed, _ in account.affected(source, *effects)]
            return [
                Item(one.row.name, kind, due=self._time(one.due, one.row.zone, language)) for one in affected
            ]

        waits = filter(None, (status.waits.get(source) for _, status in account.needing(source)))
        return OwnerNotice(
            kind=kind,
            source=self._calendar.sources[source].name,
            run_date=account.day,
            data_date=self._services.data_date(source, account.day),
            since=self._time(account.incidents[source].since, zone, language),
            now=self._time(self._now, zone, language),
            reports=items(*_LISTED_TO_OWNER[kind]),
            at_risk=items(Effect.AT_RISK),
            unsent=items(Effect.LOST) if kind is Kind.READY else [],
            went_without=items(Effect.WENT_WITHOUT) if kind is Kind.READY else [],
            waiting_for_other=items(Effect.WAITS_FOR_OTHER),
            called_off=items(Effect.CALLED_OFF) if kind is Kind.INCOMPLETE else [],
            question=self._services.question(source, due),
            answer=account.incidents[source].answer,
            short=self._shortfall(source),
            is_accepted=self._is_accepted(source),
            link=self._services.link,
            until=self._time(max((wait.gives_up_at for wait in waits), default=None), zone, language),
            outlooks=self._outlooks([source], zone, language) if kind is Kind.DELAYED else [],
            language=language,
        )

    def of_change(self, source: str, due: datetime) -> ChangeNotice:
        record, language = self._account.record, Language(self._services.language)
        change = record.rechecks[source].change
        assert change, "only a change is told"
        deliveries = sorted((record.deliveries[key] for key in change.deliveries), key=lambda one: one.due)
        return ChangeNotice(
            source=self._calendar.sources[source].name,
            key=source,
            run_date=self._account.day,
            then=_answer_text(change.then, language),
            now=_answer_text(change.now, language),
            is_gone=not change.now.ready and not change.now.size,
            reports=[
                Item(one.name, "", due=self._time(one.due, self._calendar.zone, language))
                for one in deliveries
            ],
            question=self._services.question(source, due),
            link=self._services.link,
            language=language,
        )

    def _is_accepted(self, source: str) -> bool:
        """Whether the load that ended an incident is no larger than the one that an admin accepted."""
        accepted = self._account.acts.accepted_size(source)
        return accepted is not None and self._account.incidents[source].size == accepted

    def _shortfall(self, source: str) -> Shortfall | None:
        return self._account.incidents[source].short if self._account.is_late(source) else None

    def _entries(self, news: News) -> list[Entry]:
        return sorted((self._account.deliveries[key] for key in news.facts), key=lambda entry: entry.owed.due)

    def _items(
        self, entries: Iterable[Entry], news: News, language: Language, unspoken_day: date
    ) -> list[Item]:
        items = []
        for owed, status in entries:
            fact, due = news.facts[owed.key], language.time(owed.due, ZoneInfo(owed.row.zone), unspoken_day)
            # A duplicate is fixed with a new code, and a new row is not sent for a time that has passed.
            has_taken_code = fact.reason is Reason.BAD_ROW and is_duplicate(owed.row)
            reason = "duplicate_row" if has_taken_code else fact.reason
            items.append(Item(owed.row.name, fact.kind, reason, due, status.saved_as, fact.after_all))
        return items

    def _outlooks(self, sources: Collection[str], zone: str, language: Language) -> list[Outlook]:
        """An admin's word takes the place of our estimate, and a time that has passed is not repeated."""
        outlooks = []
        for source in sorted(sources):
            name, announcement = self._calendar.sources[source].name, self._account.announcements.get(source)
            if announcement:
                eta = self._time(announcement.eta_after(self._now), zone, language)
                missed = "" if eta else self._time(announcement.eta, zone, language)
                outlooks.append(Outlook(name, eta=eta, note=announcement.note, missed=missed))
            else:
                outlooks.append(Outlook(name, usually=self._time(self._usually_by(source), zone, language)))
        return outlooks

    def _usually_by(self, source: str) -> datetime | None:
        if source not in self._usual:
            landings = self._book.get(Landings, source) or Landings()
            expected = landings.expected(
                self._account.day, self._now.astimezone(ZoneInfo(self._calendar.zone))
            )
            self._usual[source] = expected.by if expected else None
        return self._usual[source]

    def _time(self, moment: datetime | None, zone: str, language: Language) -> str:
        return language.time(moment, ZoneInfo(zone), self._account.day)

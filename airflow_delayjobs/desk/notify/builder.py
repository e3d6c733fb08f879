"""From a day's news to the facts of the notices that tell it. ``notices`` has their wording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.day_records import ArrivalHistory
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.desk.model.states import DeliveryState, SourceEffect
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.duplicate_codes import is_duplicate
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import NoticeKind, PendingNotice, Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.correction import ChangeNotice
from airflow_delayjobs.messaging.notices.text.owner import OwnerNotice
from airflow_delayjobs.messaging.notices.text.reader import Cause, Eta, NoticeItem, ReaderNotice
from airflow_delayjobs.readiness.result import Shortfall
from airflow_delayjobs.readiness.wait_state import common_deadline

_LISTED_TO_OWNER = {
    NoticeKind.DELAYED: (SourceEffect.HELD,),
    NoticeKind.READY: (
        SourceEffect.FREED,
        SourceEffect.HELD,
    ),  # A sensor may see the load only at its next check.
    NoticeKind.INCOMPLETE: (SourceEffect.SENT_WITHOUT,),
    NoticeKind.NOT_COMING: (SourceEffect.LOST, SourceEffect.CALLED_OFF, SourceEffect.HELD),
}


def source_due_time(source: str, account: DayStatus, zone: str, now: datetime) -> datetime:
    """A due time on the run date, for the source's templates: the latest that has come, if any has."""
    dues = [owed.due for owed, _ in account.deliveries_needing(source)]
    dues = [due for due in dues if due.astimezone(ZoneInfo(zone)).date() == account.day]
    first = min(dues, default=time_on_run_date("12:00", account.day, zone))
    return max((due for due in dues if due <= now), default=first)


def _answer_text(answer: SourceResult, language: Language) -> str:
    return answer.value or "-" if answer.size is None else language.format_number(answer.size)


class NoticeBuilder:
    def __init__(
        self, account: DayStatus, calendar: CatalogCalendar, book: Book, services: Services, now: datetime
    ) -> None:
        self._account = account
        self._calendar = calendar
        self._book = book
        self._services = services
        self._now = now
        self._usual: dict[str, datetime | None] = {}

    def for_readers(self, news: PendingNotice) -> ReaderNotice:
        """It has the language and zone of its first report. Each report's due time is in its own zone."""
        account, entries = self._account, self._entries(news)
        at_risk = [entry for entry in entries if news.events[entry.delivery.key].reason is Reason.AT_RISK]
        main = [entry for entry in entries if news.events[entry.delivery.key].reason is not Reason.AT_RISK]
        first = main[0].delivery.row
        zone, language = first.zone, Language(first.language or self._services.language)

        items = self._items(main, news, language, account.day)
        later = self._items(at_risk, news, language, account.day)
        due = items[0].due
        if not later and all(item.due == due and item.kind is not NoticeKind.ON_COURSE for item in items):
            items = [replace(item, due="") for item in items]
        if news.kind == NoticeKind.DELAYED:
            sources = {
                source
                for entry in main
                for source in account.sources_holding(entry)
                if account.is_late(source)
            }
        else:
            sources = {source for entry in main for source in entry.delivery.sources}
        waits = [list(entry.status.waits.values()) for entry in main]
        intervals = [wait.interval for some in waits for wait in some]
        until, _ = common_deadline(waits)
        return ReaderNotice(
            kind=news.kind,
            items=items,
            at_risk=later,
            sources=sorted(self._calendar.sources[source].name for source in sources),
            run_date=account.day,
            due=due,
            now=self._time(self._now, zone, language),
            interval=language.format_period(max(intervals)) if intervals else "",
            until=self._time(until, zone, language),
            causes=self._causes([*main, *at_risk], [*items, *later], zone, language)
            if news.kind == NoticeKind.DELAYED
            else [],
            etas=self._outlooks(sources, zone, language) if news.kind == NoticeKind.DELAYED else [],
            contact=self._services.contact,
            language=language,
        )

    def _causes(
        self, entries: list[StatusEntry], items: list[NoticeItem], zone: str, language: Language
    ) -> list[Cause]:
        """The reports, by what they wait for."""
        groups: dict[tuple[str, tuple[str, ...]], list[tuple[StatusEntry, NoticeItem]]] = defaultdict(list)
        for entry, item in zip(entries, items, strict=True):
            reason = "" if item.reason in (Reason.AT_RISK, Reason.PLANNED) else item.reason
            groups[reason, () if reason else self._late_sources(entry)].append((entry, item))
        causes = []
        for (reason, sources), members in groups.items():
            names = {source: self._calendar.sources[source].name for source in sources}
            until, goes_anyway = common_deadline([list(entry.status.waits.values()) for entry, _ in members])
            if all(
                entry.status.state is DeliveryState.UPCOMING and not entry.delivery.row.setup.watched
                for entry, _ in members
            ):
                until = self._deadline(sources, members[0][0].delivery.row.zone)
            cause = Cause(
                items=[item for _, item in members],
                sources=sorted(names.values()),
                reason=reason,
                etas=self._outlooks(sources, zone, language),
                until=self._time(until, zone, language),
                sends_anyway=goes_anyway,
                partly=[name for source, name in names.items() if self._shortfall(source)],
            )
            causes.append(cause)
        return causes

    def _late_sources(self, entry: StatusEntry) -> tuple[str, ...]:
        account, harms = self._account, (SourceEffect.HELD, SourceEffect.AT_RISK)
        needed = (source for source in entry.delivery.sources if account.is_late(source))
        return tuple(sorted(source for source in needed if account.effect(source, entry) in harms))

    def _deadline(self, sources: Collection[str], zone: str) -> datetime | None:
        """For reports that no sensor waits for yet."""
        clocks = {self._calendar.sources[source].until for source in sources}
        return (
            time_on_run_date(clocks.pop(), self._account.day, zone)
            if len(clocks) == 1 and all(clocks)
            else None
        )

    def dated_items(self, news: PendingNotice, language: Language) -> list[NoticeItem]:
        """The reports of some news, for a notice that covers several run dates."""
        return self._items(self._entries(news), news, language, unspoken_day=date.min)

    def for_owner(self, source: str, kind: NoticeKind, due: datetime) -> OwnerNotice:
        account, zone, language = self._account, self._calendar.zone, Language(self._services.language)

        def items(*effects: SourceEffect) -> list[NoticeItem]:
            affected = [owed for owed, _ in account.deliveries_affected_by(source, *effects)]
            return [
                NoticeItem(one.row.name, kind, due=self._time(one.due, one.row.zone, language))
                for one in affected
            ]

        waits = filter(None, (status.waits.get(source) for _, status in account.deliveries_needing(source)))
        return OwnerNotice(
            kind=kind,
            source=self._calendar.sources[source].name,
            run_date=account.day,
            data_date=self._services.data_date(source, account.day),
            since=self._time(account.incidents[source].since, zone, language),
            now=self._time(self._now, zone, language),
            reports=items(*_LISTED_TO_OWNER[kind]),
            at_risk=items(SourceEffect.AT_RISK),
            unsent=items(SourceEffect.LOST) if kind is NoticeKind.READY else [],
            sent_without=items(SourceEffect.SENT_WITHOUT) if kind is NoticeKind.READY else [],
            waiting_for_other=items(SourceEffect.WAITS_FOR_OTHER),
            called_off=items(SourceEffect.CALLED_OFF) if kind is NoticeKind.INCOMPLETE else [],
            question=self._services.describe_check(source, due),
            answer=account.incidents[source].answer,
            short=self._shortfall(source),
            is_accepted=self._is_accepted(source),
            link=self._services.link,
            until=self._time(max((wait.gives_up_at for wait in waits), default=None), zone, language),
            etas=self._outlooks([source], zone, language) if kind is NoticeKind.DELAYED else [],
            language=language,
        )

    def for_change(self, source: str, due: datetime) -> ChangeNotice:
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
                NoticeItem(one.name, "", due=self._time(one.due, self._calendar.zone, language))
                for one in deliveries
            ],
            question=self._services.describe_check(source, due),
            link=self._services.link,
            language=language,
        )

    def _is_accepted(self, source: str) -> bool:
        """Whether the load that ended an incident is no larger than the one that an admin accepted."""
        accepted = self._account.acts.accepted_size(source)
        return accepted is not None and self._account.incidents[source].size == accepted

    def _shortfall(self, source: str) -> Shortfall | None:
        return self._account.incidents[source].short if self._account.is_late(source) else None

    def _entries(self, news: PendingNotice) -> list[StatusEntry]:
        return sorted(
            (self._account.deliveries[key] for key in news.events), key=lambda entry: entry.delivery.due
        )

    def _items(
        self, entries: Iterable[StatusEntry], news: PendingNotice, language: Language, unspoken_day: date
    ) -> list[NoticeItem]:
        items = []
        for owed, status in entries:
            fact, due = (
                news.events[owed.key],
                language.format_time(owed.due, ZoneInfo(owed.row.zone), unspoken_day),
            )
            # A duplicate is fixed with a new code, and a new row is not sent for a time that has passed.
            has_taken_code = fact.reason is Reason.BAD_ROW and is_duplicate(owed.row)
            reason = "duplicate_row" if has_taken_code else fact.reason
            items.append(NoticeItem(owed.row.name, fact.kind, reason, due, status.saved_as, fact.after_all))
        return items

    def _outlooks(self, sources: Collection[str], zone: str, language: Language) -> list[Eta]:
        """An admin's word takes the place of our estimate, and a time that has passed is not repeated."""
        outlooks = []
        for source in sorted(sources):
            name, announcement = self._calendar.sources[source].name, self._account.announcements.get(source)
            if announcement:
                eta = self._time(announcement.eta_after(self._now), zone, language)
                missed = "" if eta else self._time(announcement.eta, zone, language)
                outlooks.append(Eta(name, eta=eta, note=announcement.note, missed=missed))
            else:
                outlooks.append(Eta(name, usually=self._time(self._usually_by(source), zone, language)))
        return outlooks

    def _usually_by(self, source: str) -> datetime | None:
        if source not in self._usual:
            landings = self._book.get(ArrivalHistory, source) or ArrivalHistory()
            expected = landings.expected(
                self._account.day, self._now.astimezone(ZoneInfo(self._calendar.zone))
            )
            self._usual[source] = expected.by if expected else None
        return self._usual[source]

    def _time(self, moment: datetime | None, zone: str, language: Language) -> str:
        return language.format_time(moment, ZoneInfo(zone), self._account.day)

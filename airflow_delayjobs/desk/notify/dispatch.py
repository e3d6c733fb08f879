"""Sending the news to those who must hear it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import NamedTuple

from airflow_delayjobs.common.run import MAX_START_DELAY
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.day_records import SentNotice, UndeliveredNotice
from airflow_delayjobs.desk.model.states import SourceEffect
from airflow_delayjobs.desk.notify.builder import NoticeBuilder, source_due_time
from airflow_delayjobs.desk.notify.corrections import build_correction_messages
from airflow_delayjobs.desk.notify.outages import build_outage_messages
from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.notify.summary import build_summary_messages
from airflow_delayjobs.desk.planner import outages, rechecks
from airflow_delayjobs.desk.planner.plan import Plan
from airflow_delayjobs.desk.status import duplicate_codes, incidents
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.messaging.notices.events import (
    NoticeKind,
    PendingNotice,
    Reason,
    ReportEvent,
    pending_notices,
)
from airflow_delayjobs.messaging.transport.message import Message

_Updates = dict[str, set[str]]
"""By the key of an announcement, the deliveries that it is about."""


class _Outgoing(NamedTuple):
    """A letter, and by run date what it says of each report or source."""

    letter: Message
    says: dict[date, dict[str, str]]


def send_notices(
    decision: Plan, calendar: CatalogCalendar, book: Book, services: Services
) -> dict[date, list[UndeliveredNotice]]:
    """Send all that is owed. Returns, by run date, the notices that did not go."""
    now = decision.now
    posts = [Outbox(today, calendar, book, services) for today in decision.days if today.has_news]
    days = [_Day(post, now) for post in posts]
    outgoing = [_Outgoing(letter, {day.date: letter.reports}) for day in days for letter in day.letters()]
    summaries = [
        _Outgoing(one, {post.today.day: one.reports})
        for post in posts
        for one in build_summary_messages(post, decision)
    ]
    outgoing = [*_about_missed_days(days), *outgoing, *summaries]
    unsent = {one.letter.id: one for one in outgoing}

    def record(letter: Message) -> None:
        for day, reports in unsent[letter.id].says.items():
            book.add_sent_notices(
                day, SentNotice(letter.to.address, letter.to.name, reports, at=now, id=letter.id)
            )
        del unsent[letter.id]

    errors = services.send([one.letter for one in outgoing], record).failed if outgoing else {}
    failed: dict[date, list[UndeliveredNotice]] = {today.day: [] for today in decision.days}
    failed |= {post.today.day: post.not_found for post in posts}
    for letter, says in unsent.values():
        to, error = letter.to.address, errors[letter.to.address]
        for day, reports in says.items():
            failed[day].append(
                UndeliveredNotice(to, letter.subject, str(error), [*reports], not error.temporary)
            )
    return failed


def _about_missed_days(days: Sequence[_Day]) -> Iterator[_Outgoing]:
    """After an outage, a reader gets one notice for all the days that were lost."""
    by_reader: dict[str, list[tuple[_Day, PendingNotice]]] = defaultdict(list)
    for day in days:
        for news in day.missed:
            by_reader[news.recipient].append((day, news))
    for found in by_reader.values():
        (first, first_news), (last, _) = found[0], found[-1]
        notice = first.writer.for_readers(first_news)
        if last is not first:
            language = notice.language
            items = [item for day, news in found for item in day.writer.dated_items(news, language)]
            notice = replace(notice, items=items, last_date=last.date)
        letter = first.post.build_message(first_news.recipient, first_news.kinds, notice, "missed")
        yield _Outgoing(replace(letter, resolved=True), {day.date: news.kinds for day, news in found})


class _Day:
    """One run date's letters.

    :param missed: Its news of reports that were lost without a word, which goes with that of other days.
    """

    def __init__(self, post: Outbox, now: datetime) -> None:
        self.post = post
        self._today = post.today
        self._services = post.services
        self._heard = post.heard
        self._now = now
        self.date = post.today.day
        self.writer = NoticeBuilder(post.today.status, post.calendar, post.book, post.services, now)
        self.missed: list[PendingNotice] = []
        self._delayed: dict[str, set[str]] = {}
        self._warned: set[tuple[str, str]] = set()

    def letters(self) -> list[Message]:
        of_outages = list(build_outage_messages(self.post))
        self._warned = {(letter.to.key, about) for letter in of_outages for about in letter.reports}
        return [
            *of_outages,
            *self._to_readers(),
            *self._to_owners(),
            *build_correction_messages(self.post),
            *self._of_changes(),
        ]

    def _to_readers(self) -> Iterator[Message]:
        today, account = self._today, self._today.status
        updates = {
            today.announcement_key(source): {
                owed.key for owed, _ in account.deliveries_affected_by(source, SourceEffect.HELD)
            }
            for source in today.to_pass_on
        }
        reports_of = self._readers(today.for_all.union(*updates.values()), updates)
        unheard = {who: self._unheard(who, keys, updates) for who, keys in reports_of.items()}
        for_all = {who: today.for_all.intersection(keys) for who, keys in reports_of.items()}

        for news in self._without_missed(pending_notices(today.news, for_all, self._heard)):
            # A first "delayed" carries the announcement, and needs no update after it.
            theirs = unheard.get(news.recipient, {})
            carried = [
                key for key in theirs if news.kind == NoticeKind.DELAYED and theirs[key] & news.events.keys()
            ]
            unheard[news.recipient] = {key: held for key, held in theirs.items() if key not in carried}
            said = news.kinds | dict.fromkeys(carried, "update")
            letter = self.post.build_message(news.recipient, said, self.writer.for_readers(news), "readers")
            yield replace(letter, resolved=not self._still_delayed(news))
        for who, theirs in unheard.items():
            if theirs:
                yield self._update(who, theirs)

    def _readers(self, keys: set[str], updates: _Updates) -> dict[str, set[str]]:
        """By reader, which of these deliveries are theirs."""
        reports_of = defaultdict(set)
        for key in sorted(keys):
            owed = self._today.status.deliveries[key].delivery
            about = [key, *(update for update, held in updates.items() if key in held)]
            covered = self._readers_of_original(owed, about)
            for who in self.post.add_lookup(self._services.readers(owed.row, owed.due), owed.row.name, about):
                if who not in covered:
                    reports_of[who].add(key)
        return reports_of

    def _readers_of_original(self, owed: ExpectedDelivery, about: list[str]) -> Collection[str]:
        """Find who would take a notice about a duplicate row for one about the report that they do get."""
        original = duplicate_codes.find_original(owed, self._today.status)
        if not original:
            return ()
        return self.post.add_lookup(self._services.readers(original.row, owed.due), owed.row.name, about)

    def _unheard(self, who: str, reports: set[str], updates: _Updates) -> _Updates:
        """The updates on a reader's own reports that they have not had."""
        heard = self._heard.get(who, {})
        return {key: held & reports for key, held in updates.items() if held & reports and key not in heard}

    def _update(self, who: str, updates: _Updates) -> Message:
        held = sorted(set().union(*updates.values()))
        news = PendingNotice(who, dict.fromkeys(held, ReportEvent(NoticeKind.DELAYED)))
        notice = replace(self.writer.for_readers(news), kind="update")
        letter = self.post.build_message(
            who, news.kinds | dict.fromkeys(updates, "update"), notice, "readers"
        )
        return replace(letter, reports=dict.fromkeys(updates, "update"))

    def _without_missed(self, found: Iterable[PendingNotice]) -> Iterator[PendingNotice]:
        """Without the reports that were lost in an outage, and the delays that their readers expect."""
        for news in found:
            heard = self._heard.get(news.recipient, {})
            missed = {
                key: fact
                for key, fact in news.events.items()
                if fact.kind == NoticeKind.NOT_COMING and key not in heard
                if self._now - self._today.status.deliveries[key].delivery.due > MAX_START_DELAY
            }
            rest = {
                key: fact
                for key, fact in news.events.items()
                if key not in missed and not self._was_warned(news.recipient, key, fact)
            }
            if missed:
                self.missed.append(PendingNotice(news.recipient, missed))
            if any(fact.notifies_all for fact in rest.values()):
                yield PendingNotice(news.recipient, rest)

    def _was_warned(self, who: str, key: str, fact: ReportEvent) -> bool:
        """Whether a reader has had, or is now getting, the announcements that explain a delay."""
        if fact.reason is not Reason.PLANNED:
            return False
        account, heard = self._today.status, self._heard.get(who, {})
        announcements = outages.covering_outage_keys(account.deliveries[key], account, self._now)
        return all(about in heard or (who, about) in self._warned for about in announcements)

    def _to_owners(self) -> Iterator[Message]:
        today = self._today
        for source, fact in today.owner_news.items():
            about = incidents.incident_key(source, today.record.incidents[source])
            due = source_due_time(source, today.status, self.post.calendar.zone, self._now)
            owners = self.post.add_lookup(
                self._services.owners(source, due), self.post.calendar.sources[source].name, [about]
            )
            notice = self.writer.for_owner(source, fact.kind, due)
            for news in pending_notices({about: fact}, {who: [about] for who in owners}, self._heard):
                letter = self.post.build_message(news.recipient, news.kinds, notice, about)
                yield replace(letter, resolved=fact.kind != NoticeKind.DELAYED)

    def _of_changes(self) -> Iterator[Message]:
        """A load that has changed since its reports went is news to its owners and the admins."""
        today, post = self._today, self.post
        for source in today.changes:
            recheck, name = today.record.rechecks[source], post.calendar.sources[source].name
            about, due = (
                rechecks.change_key(source, recheck),
                source_due_time(source, today.status, post.calendar.zone, self._now),
            )
            owners = post.add_lookup(self._services.owners(source, due), name, [about])
            admins = post.add_lookup(self._services.admins(), name, [about])
            notice = self.writer.for_change(source, due)
            for who in dict.fromkeys([*owners, *admins]):
                if about not in self._heard.get(who, {}):
                    yield post.build_message(who, {about: notice.kind}, notice, about)

    def _still_delayed(self, news: PendingNotice) -> set[str]:
        """The deliveries of which its reader, having had this too, has last heard "delayed"."""
        who = news.recipient
        before = {key for key, kind in self._heard.get(who, {}).items() if kind == NoticeKind.DELAYED}
        delayed = self._delayed.setdefault(who, before & self._today.status.deliveries.keys())
        delayed.difference_update(news.events)
        delayed.update(key for key, kind in news.kinds.items() if kind == NoticeKind.DELAYED)
        return delayed

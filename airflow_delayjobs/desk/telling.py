"""Sending one day's news to those who must hear it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk import incidents
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.outside import Lookup, Outside
from airflow_delayjobs.desk.records import Announcement, Calendar, Told, Undelivered
from airflow_delayjobs.desk.rule import DayDecision
from airflow_delayjobs.desk.stories import Stories
from airflow_delayjobs.notices.news import Fact, News, who_must_hear
from airflow_delayjobs.notices.owner_wording import OwnerNotice
from airflow_delayjobs.notices.wording import Notice
from airflow_delayjobs.sending.channels import Channel, channels_by_key
from airflow_delayjobs.sending.message import Letter, digest, message_id
from airflow_delayjobs.sending.people import Person, distinct


def update_key(source: str, announcement: Announcement) -> str:
    """Stands in a record of notices where a delivery's key would."""
    return f"{source}/{announcement.at.isoformat()}/update"


class Telling:
    def __init__(
        self, today: DayDecision, calendar: Calendar, book: Book, outside: Outside, now: datetime
    ) -> None:
        self._today, self._calendar, self._book, self._outside, self._now = (
            today,
            calendar,
            book,
            outside,
            now,
        )
        self._stories = Stories(today, calendar, book, outside, now)
        self._failed: list[Undelivered] = []
        self._people: dict[str, Person] = {}
        self._channels: dict[str, Channel] = {}
        self._delayed: dict[str, set[str]] = {}
        self._heard: dict[str, dict[str, str]] = {}
        self._threads: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()

    def send(self) -> tuple[int, list[Undelivered]]:
        """Returns how many notices went, and those that did not."""
        today = self._today
        if not (today.news or today.owner_news or today.to_pass_on):
            return 0, []
        for told in self._book.told(today.day):
            self._remember(told)
        self._channels = channels_by_key(self._outside.channels, self._people.keys())
        self._people |= self._channels
        letters = [*self._to_readers(), *self._to_owners()]
        sent: set[str] = set()

        def record(letter: Letter) -> None:
            self._book.add_told(
                today.day, Told(letter.to.address, letter.to.name, letter.reports, id=letter.id)
            )
            sent.add(letter.id)

        errors = self._outside.send(letters, record).failed
        for letter in (letter for letter in letters if letter.id not in sent):
            to, error = letter.to.address, errors[letter.to.address]
            self._failed.append(
                Undelivered(to, letter.subject, str(error), [*letter.reports], not error.temporary)
            )
        return len(sent), self._failed

    def _remember(self, told: Told) -> None:
        self._people[told.key] = Person(told.to, told.name)
        self._counts[told.key] += 1
        heard = self._heard.setdefault(told.key, {})
        for about, kind in told.reports.items():
            heard[about] = kind
            if kind == "delayed":
                self._threads.setdefault((told.key, about), told.id)
            elif kind == "on_course":  # whoever has had the all-clear is as if they had heard nothing
                del heard[about]

    def _to_readers(self) -> Iterator[Letter]:
        today = self._today
        updates = {
            update_key(source, today.announcements[source]): {owed.key for owed in today.held_by(source)}
            for source in today.to_pass_on
        }
        readers: dict[str, list[str]] = {}
        for key in sorted(today.for_all.union(*updates.values())):
            owed = today.statuses[key][0]
            about = [key, *(update for update, held in updates.items() if key in held)]
            for who in self._found(self._outside.readers(owed.row, owed.due), owed.row.name, about):
                readers.setdefault(who, []).append(key)
        owed_updates = {
            who: [
                one
                for one, held in updates.items()
                if held.intersection(keys) and one not in self._heard.get(who, ())
            ]
            for who, keys in readers.items()
        }
        for_all = {who: today.for_all.intersection(keys) for who, keys in readers.items()}
        for news in who_must_hear(today.news, for_all, self._heard):
            # A first "delayed" carries the announcement, and needs no update after it.
            mine = owed_updates.get(news.recipient, [])
            carried = [
                one for one in mine if news.kind == "delayed" and updates[one].intersection(news.facts)
            ]
            owed_updates[news.recipient] = [one for one in mine if one not in carried]
            letter = self._letter(news, self._stories.for_readers(news), "readers", carried)
            yield replace(letter, resolved=not self._still_delayed(news))
        for who, mine in owed_updates.items():
            if held := [key for key in readers.get(who, ()) if any(key in updates[one] for one in mine)]:
                news = News(who, dict.fromkeys(held, Fact("delayed")))
                notice = replace(self._stories.for_readers(news), kind="update")
                yield replace(
                    self._letter(news, notice, "readers", mine), reports=dict.fromkeys(mine, "update")
                )

    def _to_owners(self) -> Iterator[Letter]:
        today = self._today
        for source, fact in today.owner_news.items():
            about = incidents.key(source, today.record.incidents[source].number)
            due = today.due_for(source, self._calendar.zone, self._now)
            owners = self._found(
                self._outside.owners(source, due), self._calendar.sources[source].name, [about]
            )
            notice = self._stories.for_owner(source, due)
            for news in who_must_hear({about: fact}, {who: [about] for who in owners}, self._heard):
                yield replace(self._letter(news, notice, about), resolved=fact.kind != "delayed")

    def _still_delayed(self, news: News) -> set[str]:
        """The deliveries of which its reader, having had this too, has last heard "delayed"."""
        who = news.recipient
        before = {key for key, kind in self._heard.get(who, {}).items() if kind == "delayed"}
        delayed = self._delayed.setdefault(who, before & self._today.statuses.keys())
        delayed.difference_update(news.facts)
        delayed.update(key for key, kind in news.kinds.items() if kind == "delayed")
        return delayed

    def _found(self, lookup: Lookup, name: str, about: list[str]) -> list[str]:
        found, errors = lookup
        people = distinct(self._channels.get(person.key, person) for person in found)
        self._people.update((person.key, person) for person in people)
        self._failed += [
            Undelivered(to, name, str(error), about, not error.temporary) for to, error in errors.items()
        ]
        return [person.key for person in people]

    def _letter(
        self, news: News, notice: Notice | OwnerNotice, topic: str, updates: Iterable[str] = ()
    ) -> Letter:
        """:param topic: An incident, or "readers": their notices may span several, so theirs is the day."""
        who, said = news.recipient, news.kinds | dict.fromkeys(updates, "update")
        threads = [self._threads[who, about] for about in news.facts if (who, about) in self._threads]
        # After an all-clear the same news can be true again. The count keeps it apart from a repeat.
        count = self._counts[who] if threads else 0
        words = [f"{about}={kind}" for about, kind in said.items()]
        id = message_id(*self._outside.identity, str(self._today.day), who, words, str(count))
        letter = self._outside.letter(self._people[who], news, notice, id, threads[0] if threads else None)
        return replace(
            letter, reports=said, topic=digest(*self._outside.identity, str(self._today.day), topic)
        )

"""What all of a run date's letters share: who the recipients are, and what each has heard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import RecipientLookup, Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.day_records import SentNotice, UndeliveredNotice
from airflow_delayjobs.desk.planner.plan import DayPlan
from airflow_delayjobs.messaging.notices.events import NoticeKind
from airflow_delayjobs.messaging.notices.render import Notice
from airflow_delayjobs.messaging.notices.text.correction import CorrectionKind
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.messaging.transport.channels import Channel, channels_by_key
from airflow_delayjobs.messaging.transport.message import Message, digest, message_id


class Outbox:
    """Recipients go by their keys.

    :param heard: By recipient, the last that they have heard of each report or source.
    :param not_found: The entries of recipients that gave nobody.
    """

    def __init__(self, today: DayPlan, calendar: CatalogCalendar, book: Book, services: Services) -> None:
        self.today = today
        self.calendar = calendar
        self.book = book
        self.services = services
        self.heard: dict[str, dict[str, str]] = {}
        self.not_found: list[UndeliveredNotice] = []
        self._people: dict[str, Person] = {}
        self._threads: dict[tuple[str, str], SentNotice] = {}
        self._counts: Counter[str] = Counter()
        for told in book.sent_notices(today.day):
            self._remember(told)
        self._channels: dict[str, Channel] = channels_by_key(services.channels, self._people.keys())
        self._people |= self._channels

    def _remember(self, told: SentNotice) -> None:
        self._people[told.key] = Person(told.to, told.name)
        self._counts[told.key] += 1
        heard = self.heard.setdefault(told.key, {})
        for about, kind in told.reports.items():
            heard[about] = kind
            if kind in (NoticeKind.DELAYED, CorrectionKind.WITHDRAWN):
                self._threads.setdefault((told.key, about), told)
            elif kind == NoticeKind.ON_COURSE:  # After the all-clear, a new delay is news again.
                del heard[about]

    def add_recipients(self, people: Iterable[Person]) -> list[str]:
        """Their keys, by which letters can then be written to them."""
        found = [self._channels.get(person.key, person) for person in people]
        self._people.update((person.key, person) for person in found)
        return [person.key for person in found]

    def can_reach(self, who: str) -> bool:
        """A chat that has left the catalog cannot be written to."""
        return is_mail(who) or who in self._channels

    def add_lookup(self, lookup: RecipientLookup, name: str, about: list[str]) -> list[str]:
        """The keys of those whom a lookup has found, each once."""
        people, errors = lookup
        self.not_found += [
            UndeliveredNotice(to, name, str(error), about, not error.temporary)
            for to, error in errors.items()
        ]
        return list(dict.fromkeys(reversed(self.add_recipients(reversed(people)))))

    def build_message(self, who: str, said: Mapping[str, str], notice: Notice, topic: str) -> Message:
        """One notice, threaded under the first "delayed" or "withdrawn" that it follows.

        :param said: What it says of each report, source or announcement.
        :param topic: What a pager groups it by: an incident's key, or "readers" for all of a day's reports.
        """
        threads = [self._threads[who, about] for about in said if (who, about) in self._threads]
        # After an all-clear the same news can be true again. The count keeps it apart from a repeat.
        count = self._counts[who] if threads else 0
        words = [f"{about}={kind}" for about, kind in said.items()]
        services, day, first = self.services, str(self.today.day), threads[0] if threads else None
        id = message_id(services.deployment, services.catalog, day, who, words, str(count))
        letter = services.build_message(self._people[who], notice, id, first.id if first else None)
        # A pager knows the matter by the catalog that first paged it.
        catalog = first.catalog if first and first.catalog else services.catalog
        return replace(letter, reports=dict(said), topic=digest(services.deployment, catalog, day, topic))

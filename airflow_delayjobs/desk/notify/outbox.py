"""The state that all of a run date's messages share: their recipients, and what each has been sent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import RecipientLookup, Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec
from airflow_delayjobs.desk.model.day_records import SentNotice, UndeliveredNotice
from airflow_delayjobs.desk.planner.plan import DayPlan
from airflow_delayjobs.messaging.notices.events import NoticeKind
from airflow_delayjobs.messaging.notices.render import Notice
from airflow_delayjobs.messaging.notices.text.correction import CorrectionKind
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.messaging.transport.channels import Channel, channels_by_key
from airflow_delayjobs.messaging.transport.message import Message, digest, message_id


class Outbox:
    """Builds a run date's messages. Recipients are identified by their keys.

    :ivar last_sent: By recipient, the kind of their last notice about each report or source.
    :ivar lookup_failures: The recipient entries that could not be resolved.
    """

    def __init__(self, day_plan: DayPlan, calendar: CatalogCalendar, book: Book, services: Services) -> None:
        self.day_plan = day_plan
        self.calendar = calendar
        self.book = book
        self.services = services
        self.last_sent: dict[str, dict[str, str]] = {}
        self.lookup_failures: list[UndeliveredNotice] = []
        self._people: dict[str, Person] = {}
        self._threads: dict[tuple[str, str], SentNotice] = {}
        self._counts: Counter[str] = Counter()
        for sent in book.sent_notices(day_plan.day):
            self._index_sent_notice(sent)
        self._channels: dict[str, Channel] = channels_by_key(services.channels, self._people.keys())
        self._people |= self._channels

    def _index_sent_notice(self, sent: SentNotice) -> None:
        self._people[sent.key] = Person(sent.to, sent.name)
        self._counts[sent.key] += 1
        last_sent = self.last_sent.setdefault(sent.key, {})
        for about, kind in sent.reports.items():
            last_sent[about] = kind
            if kind in (NoticeKind.DELAYED, CorrectionKind.WITHDRAWN):
                self._threads.setdefault((sent.key, about), sent)
            elif kind == NoticeKind.ON_COURSE:  # After the all-clear, a new delay is notified again.
                del last_sent[about]

    def add_recipients(self, people: Iterable[Person]) -> list[str]:
        """Register recipients, so that messages can be built for them, and return their keys."""
        resolved = [self._channels.get(person.key, person) for person in people]
        self._people.update((person.key, person) for person in resolved)
        return [person.key for person in resolved]

    def can_reach(self, recipient: str) -> bool:
        """Check whether a recipient is an email address, or a chat channel that the catalog still has."""
        return is_mail(recipient) or recipient in self._channels

    def add_lookup(self, lookup: RecipientLookup, name: str, about: list[str]) -> list[str]:
        """Register the recipients and the errors of a lookup, and return the recipients' distinct keys."""
        people, errors = lookup
        self.lookup_failures += [
            UndeliveredNotice(to, name, str(error), about, not error.temporary)
            for to, error in errors.items()
        ]
        return list(dict.fromkeys(reversed(self.add_recipients(reversed(people)))))

    def add_readers(self, row: ReportSpec, due: datetime, about: list[str]) -> list[str]:
        return self.add_lookup(self.services.readers(row, due), row.name, about)

    def build_message(self, recipient: str, kinds: Mapping[str, str], notice: Notice, topic: str) -> Message:
        """Build a message, threaded under the first "delayed" or "withdrawn" that it follows.

        :param kinds: What it says about each report, source or announcement, by key in the sent log.
        :param topic: What a pager groups it by: an incident's key, or "readers" for all of a day's reports.
        """
        threads = [self._threads[recipient, about] for about in kinds if (recipient, about) in self._threads]
        # After an all-clear the same event can be true again. The count gives it a new message id.
        count = self._counts[recipient] if threads else 0
        id_parts = [f"{about}={kind}" for about, kind in kinds.items()]
        services, day, first = self.services, str(self.day_plan.day), threads[0] if threads else None
        id = message_id(services.deployment, services.catalog, day, recipient, id_parts, str(count))
        message = services.build_message(self._people[recipient], notice, id, first.id if first else None)
        # A pager's topic keeps the catalog that first paged it, even if the report has moved since.
        catalog = first.catalog if first and first.catalog else services.catalog
        return replace(message, reports=dict(kinds), topic=digest(services.deployment, catalog, day, topic))

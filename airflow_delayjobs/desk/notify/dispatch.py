"""Turn a plan's notifications into messages, and send them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import NamedTuple

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, ChangeMark
from airflow_delayjobs.desk.model.day_records import SentNotice, UndeliveredNotice
from airflow_delayjobs.desk.model.limits import MISSED_DELIVERY_AGE
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice, find_reached
from airflow_delayjobs.desk.model.states import SourceEffect
from airflow_delayjobs.desk.notify.builder import NoticeBuilder, source_due_time
from airflow_delayjobs.desk.notify.corrections import build_correction_messages
from airflow_delayjobs.desk.notify.outages import build_outage_messages
from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.notify.summary import build_summary_messages
from airflow_delayjobs.desk.planner import outages
from airflow_delayjobs.desk.planner.loads import has_awaited_load_failed
from airflow_delayjobs.desk.planner.notifications import (
    AnnouncementNotification,
    ChangeNotification,
    DeliveryNotification,
    IncidentNotification,
    LoadFailureNotification,
)
from airflow_delayjobs.desk.planner.plan import Plan
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.sync import duplicate_codes
from airflow_delayjobs.messaging.notices.events import (
    NoticeKind,
    PendingNotice,
    Reason,
    ReportEvent,
    pending_notices,
)
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.send_loop import SendResult
from airflow_delayjobs.messaging.transport.smtp import SendError

_Updates = dict[str, set[str]]
"""By the key of an announcement, the keys of the deliveries that it concerns."""


class _Outgoing(NamedTuple):
    """A message, and by run date what it says about each report or source."""

    message: Message
    kinds_by_day: dict[date, dict[str, str]]


def send_notices(
    plan: Plan, calendar: CatalogCalendar, book: Book, services: Services
) -> tuple[dict[date, list[UndeliveredNotice]], SendError | None]:
    """Send the plan's notifications. Return the undelivered notices by run date, and any sender's fault."""
    now = plan.now
    outboxes = [
        Outbox(day_plan, calendar, book, services) for day_plan in plan.days if day_plan.notifications
    ]
    days = [_DayMessages(outbox, now) for outbox in outboxes]
    outgoing = [
        _Outgoing(message, {day.date: message.reports}) for day in days for message in day.build_messages()
    ]
    summaries = [
        _Outgoing(message, {outbox.day_plan.day: message.reports})
        for outbox in outboxes
        for message in build_summary_messages(outbox, plan)
    ]
    outgoing = [*_build_missed_day_messages(days), *outgoing, *summaries]
    unsent = {item.message.id: item for item in outgoing}

    def record_sent(message: Message) -> None:
        for day, reports in unsent[message.id].kinds_by_day.items():
            book.add_sent_notices(
                day,
                SentNotice(message.to.address, message.to.name, reports, at=services.now(), id=message.id),
            )
        del unsent[message.id]

    result = services.send([item.message for item in outgoing], record_sent) if outgoing else SendResult()
    failed: dict[date, list[UndeliveredNotice]] = {day_plan.day: [] for day_plan in plan.days}
    failed |= {outbox.day_plan.day: outbox.lookup_failures for outbox in outboxes}
    for message, kinds_by_day in unsent.values():
        to, error = message.to.address, result.failed[message.to.address]
        for day, reports in kinds_by_day.items():
            failed[day].append(
                UndeliveredNotice(to, message.subject, str(error), [*reports], not error.temporary)
            )
    return failed, result.sender_fault


def _build_missed_day_messages(days: Sequence[_DayMessages]) -> Iterator[_Outgoing]:
    """Build one message per reader for all the days that were missed in an outage."""
    by_reader: dict[str, list[tuple[_DayMessages, PendingNotice]]] = defaultdict(list)
    for day in days:
        for pending in day.missed:
            by_reader[pending.recipient].append((day, pending))
    for missed in by_reader.values():
        (first, first_pending), (last, _) = missed[0], missed[-1]
        notice = first.builder.build_reader_notice(first_pending)
        if last is not first:
            language = notice.language
            items = [
                item for day, pending in missed for item in day.builder.build_dated_items(pending, language)
            ]
            notice = replace(notice, items=items, last_date=last.date)
        message = first.outbox.build_message(first_pending.recipient, first_pending.kinds, notice, "missed")
        yield _Outgoing(replace(message, resolved=True), {day.date: pending.kinds for day, pending in missed})


class _DayMessages:
    """Builds one run date's messages.

    :ivar missed: The notices about reports that were missed in an outage, to be merged with other days'.
    """

    def __init__(self, outbox: Outbox, now: datetime) -> None:
        self.outbox = outbox
        self._day_plan = outbox.day_plan
        self._services = outbox.services
        self._last_sent = outbox.last_sent
        self._now = now
        self.date = outbox.day_plan.day
        self.builder = NoticeBuilder(self._day_plan, outbox.calendar, outbox.book, self._services, now)
        self.missed: list[PendingNotice] = []
        self._delayed: dict[str, set[str]] = {}
        self._warned: set[tuple[str, str]] = set()

    def build_messages(self) -> list[Message]:
        outage_messages = list(build_outage_messages(self.outbox))
        self._warned = {(message.to.key, about) for message in outage_messages for about in message.reports}
        return [
            *outage_messages,
            *self._build_reader_messages(),
            *self._build_owner_messages(),
            *build_correction_messages(self.outbox),
            *self._build_change_messages(),
        ]

    def _build_reader_messages(self) -> Iterator[Message]:
        day_plan, day_status = self._day_plan, self._day_plan.status
        notifications = day_plan.select(DeliveryNotification)
        events = {key: notification.event for key, notification in notifications.items()}
        for_all = {key for key, notification in notifications.items() if notification.is_for_all}
        updates = {
            notification.key: {
                delivery.key for delivery, _ in day_status.deliveries_affected_by(source, SourceEffect.HELD)
            }
            for source, notification in day_plan.select(AnnouncementNotification).items()
        }
        keys_by_reader = self._find_readers(for_all.union(*updates.values()), updates)
        unsent_updates = {
            recipient: self._find_unsent_updates(recipient, keys, updates)
            for recipient, keys in keys_by_reader.items()
        }
        readers = {recipient: keys & for_all for recipient, keys in keys_by_reader.items()}

        notified = self._add_warnings(readers, events)
        for recipient in {**readers, **notified}:
            kinds, their_keys = notified.get(recipient, {}), readers.get(recipient, set())
            for key in events.keys() & {*kinds, *their_keys}:
                is_not_coming = events[key].for_recipient(recipient).kind == NoticeKind.NOT_COMING
                if is_not_coming and self._is_covered_by_correction(recipient, key):
                    kinds.pop(key, None)
                    their_keys.discard(key)
        for pending in self._filter_notices(pending_notices(events, readers, notified)):
            # A first "delayed" carries the announcement, and needs no update after it.
            their_updates = unsent_updates.get(pending.recipient, {})
            carried = [
                key
                for key in their_updates
                if pending.kind == NoticeKind.DELAYED and their_updates[key] & pending.events.keys()
            ]
            unsent_updates[pending.recipient] = {
                key: held for key, held in their_updates.items() if key not in carried
            }
            kinds = pending.kinds | dict.fromkeys(carried, "update")
            notice = self.builder.build_reader_notice(pending)
            message = self.outbox.build_message(pending.recipient, kinds, notice, "readers")
            yield replace(message, resolved=not self._track_delayed(pending))
        for recipient, their_updates in unsent_updates.items():
            if their_updates:
                yield self._build_update_message(recipient, their_updates)

    def _add_warnings(
        self, readers: dict[str, set[str]], events: dict[str, ReportEvent]
    ) -> dict[str, dict[str, str]]:
        """Return the last notices, counting an outage's warning as the "delayed" that an outcome ends."""
        day_status = self._day_plan.status
        notified = {recipient: dict(kinds) for recipient, kinds in self._last_sent.items()}
        for recipient in readers.keys() & notified.keys():
            for key in readers[recipient]:
                warnings = outages.find_warning_keys(day_status.deliveries[key].delivery, day_status)
                if events[key].kind != NoticeKind.DELAYED and notified[recipient].keys() & warnings:
                    notified[recipient].setdefault(key, NoticeKind.DELAYED)
        return notified

    def _is_covered_by_correction(self, recipient: str, key: str) -> bool:
        """Check whether a reader has the correction, or a withdrawn copy and so gets "not replaced"."""
        book = self.outbox.book
        if book.actions().for_day(self.date).reissued_at:
            number, revision = book.last_revision(self.date, key)
            is_correction = revision and revision.why == "reissued"
            if is_correction and recipient in find_reached(book.receipts(self.date, key, number)):
                return True
        notices = self._last_sent.get(recipient, {})
        if any(about != key and delivery_key_from_notice(about) == key for about in notices):
            return True
        correction = self._day_plan.status.corrections.get(key)
        is_recalled = correction and correction.sent.recall_of(correction.sent.revisions[-1])
        return bool(is_recalled) and recipient in self._find_recalled_readers(key)

    def _find_readers(self, keys: set[str], updates: _Updates) -> dict[str, set[str]]:
        """Return, by reader, which of these deliveries they receive."""
        keys_by_reader = defaultdict(set)
        for key in sorted(keys):
            delivery = self._day_plan.status.deliveries[key].delivery
            about = [key, *(update for update, held in updates.items() if key in held)]
            covered = {*self._find_readers_of_original(delivery, about), *self._find_recalled_readers(key)}
            covered.update(self._find_readers_reached_so_far(key))
            for recipient in self.outbox.add_readers(delivery.row, delivery.due, about):
                if recipient not in covered:
                    keys_by_reader[recipient].add(key)
        return keys_by_reader

    def _find_readers_reached_so_far(self, key: str) -> Collection[str]:
        """Find who already has a report that is still being sent. It is not delayed for them."""
        delivery, status = self._day_plan.status.deliveries[key]
        if not status.state.is_in_progress:
            return ()
        # This saves a call for each held report. A cleared sensor writes the mark before it waits again.
        if status.is_unstarted and (mark := self.outbox.book.get(ChangeMark)) and mark.at < delivery.due:
            return ()
        number, revision = self.outbox.book.last_revision(self.date, key)
        is_open = revision and revision.is_open
        return find_reached(self.outbox.book.receipts(self.date, key, number)) if is_open else ()

    def _find_recalled_readers(self, key: str) -> Collection[str]:
        """Find who has an unfinished sending that was recalled. They get the correction's notices instead."""
        correction = self._day_plan.status.corrections.get(key)
        is_unfinished = correction and not correction.sent.record.was_sent
        return find_reached(self.outbox.book.all_receipts(self.date, key)) if is_unfinished else ()

    def _find_readers_of_original(self, delivery: ExpectedDelivery, about: list[str]) -> Collection[str]:
        """Find the readers who would mistake a notice about a duplicate row for one about the original."""
        original = duplicate_codes.find_original(delivery, self._day_plan.status)
        if not original:
            return ()
        return self.outbox.add_lookup(
            self._services.readers(original.row, delivery.due), delivery.row.name, about
        )

    def _find_unsent_updates(self, recipient: str, reports: set[str], updates: _Updates) -> _Updates:
        """Return the updates about a reader's own reports that they have not been sent."""
        last_sent = self._last_sent.get(recipient, {})
        return {
            key: held & reports for key, held in updates.items() if held & reports and key not in last_sent
        }

    def _build_update_message(self, recipient: str, updates: _Updates) -> Message:
        held = sorted(set().union(*updates.values()))
        pending = PendingNotice(recipient, dict.fromkeys(held, ReportEvent(NoticeKind.DELAYED)))
        notice = replace(self.builder.build_reader_notice(pending), kind="update")
        update_kinds = dict.fromkeys(updates, "update")
        message = self.outbox.build_message(recipient, pending.kinds | update_kinds, notice, "readers")
        return replace(message, reports=update_kinds)

    def _filter_notices(self, notices: Iterable[PendingNotice]) -> Iterator[PendingNotice]:
        """Move reports missed in an outage to ``missed``, and drop the delays that a reader was warned of."""
        for pending in notices:
            last_sent = self._last_sent.get(pending.recipient, {})
            missed = {
                key: event
                for key, event in pending.events.items()
                if event.kind == NoticeKind.NOT_COMING and key not in last_sent
                if self._now - self._day_plan.status.deliveries[key].delivery.due > MISSED_DELIVERY_AGE
            }
            rest = {
                key: event
                for key, event in pending.events.items()
                if key not in missed and not self._was_warned(pending.recipient, key, event)
            }
            if missed:
                self.missed.append(PendingNotice(pending.recipient, missed))
            if any(event.notifies_all for event in rest.values()):
                yield PendingNotice(pending.recipient, rest)

    def _was_warned(self, recipient: str, key: str, event: ReportEvent) -> bool:
        """Check whether a reader has had, or is now getting, the announcements that explain a delay."""
        if event.reason is not Reason.PLANNED:
            return False
        day_status, last_sent = self._day_plan.status, self._last_sent.get(recipient, {})
        announcements = outages.covering_outage_keys(day_status.deliveries[key], day_status, self._now)
        return all(about in last_sent or (recipient, about) in self._warned for about in announcements)

    def _build_owner_messages(self) -> Iterator[Message]:
        select = self._day_plan.select
        for source in {**select(IncidentNotification), **select(LoadFailureNotification)}:
            yield from self._build_incident_messages(source)

    def _build_incident_messages(self, source: str) -> Iterator[Message]:
        """Notify a source's owners. One who knows only that it is late gets one update if its load fails."""
        day_plan, outbox = self._day_plan, self.outbox
        incident, name = day_plan.status.incidents[source], outbox.calendar.sources[source].name
        about, kind = incidents.incident_key(source, incident), incident.state.notice_kind
        has_failed = kind is NoticeKind.DELAYED and has_awaited_load_failed(source, day_plan)
        failure = {incidents.failure_key(source, incident): "update"} if has_failed else {}
        due = source_due_time(source, day_plan.status, outbox.calendar.zone, self._now)
        owners = outbox.add_lookup(self._services.owners(source, due), name, [about, *failure])
        notice = self.builder.build_owner_notice(source, kind, due)
        keys_by_owner = {owner: [about] for owner in owners}
        first = pending_notices({about: ReportEvent(kind)}, keys_by_owner, self._last_sent)
        kinds_by_owner = {pending.recipient: pending.kinds | failure for pending in first}
        for owner in owners:
            if failure.keys() - self._last_sent.get(owner, {}).keys():
                kinds_by_owner.setdefault(owner, dict(failure))
        for owner, kinds in kinds_by_owner.items():
            message = outbox.build_message(owner, {about: str(kind)} | kinds, notice, about)
            yield replace(message, reports=kinds, resolved=kind != NoticeKind.DELAYED)

    def _build_change_messages(self) -> Iterator[Message]:
        """Notify the owners and the admins of each load that has changed since its reports were sent."""
        day_plan, outbox = self._day_plan, self.outbox
        for source, notification in day_plan.select(ChangeNotification).items():
            about, name = notification.key, outbox.calendar.sources[source].name
            due = source_due_time(source, day_plan.status, outbox.calendar.zone, self._now)
            owners = outbox.add_lookup(self._services.owners(source, due), name, [about])
            admins = outbox.add_lookup(self._services.admins(), name, [about])
            notice = self.builder.build_change_notice(source, due)
            for recipient in dict.fromkeys([*owners, *admins]):
                if about not in self._last_sent.get(recipient, {}):
                    yield outbox.build_message(recipient, {about: notice.kind}, notice, about)

    def _track_delayed(self, pending: PendingNotice) -> set[str]:
        """Apply a notice, and return the deliveries for which its reader's last notice is now "delayed"."""
        recipient = pending.recipient
        before = {
            key for key, kind in self._last_sent.get(recipient, {}).items() if kind == NoticeKind.DELAYED
        }
        delayed = self._delayed.setdefault(recipient, before & self._day_plan.status.deliveries.keys())
        delayed.difference_update(pending.events)
        delayed.update(key for key, kind in pending.kinds.items() if kind == NoticeKind.DELAYED)
        return delayed

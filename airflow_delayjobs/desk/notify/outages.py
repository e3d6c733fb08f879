"""Build the notices of a planned outage."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.planner.notifications import OutageNotification
from airflow_delayjobs.desk.planner.outages import find_affected_deliveries, find_open_deliveries
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.daily import OutageEvent, OutageNotice
from airflow_delayjobs.messaging.notices.text.reader import Eta, NoticeItem
from airflow_delayjobs.messaging.transport.message import Message


def _find_held_by_other_sources(source: str, day_status: DayStatus) -> set[str]:
    """Return the keys of the deliveries that are expected to be late whenever this source arrives."""
    held = []
    for other in day_status.planned_outages.keys() - {source}:
        held += find_affected_deliveries(other, day_status, day_status.planned_outages[other])
    for other in day_status.incidents.keys() - {source}:
        held += find_open_deliveries(other, day_status) if day_status.is_late(other) else []
    return {delivery.key for delivery in held}


def build_outage_messages(outbox: Outbox) -> Iterator[Message]:
    day_status = outbox.day_plan.status
    for source, notification in outbox.day_plan.select(OutageNotification).items():
        about, announcement = notification.key, day_status.planned_outages[source]
        prefix = incidents.incident_key_prefix(source, day_status.incidents.get(source))
        # Anyone who had an earlier announcement gets the new one, even if their reports are now on time.
        already_notified = {
            recipient
            for recipient, last_sent in outbox.last_sent.items()
            if any(key.startswith(prefix) and key.endswith("/update") for key in last_sent)
        }
        late = {delivery.key for delivery in find_affected_deliveries(source, day_status, announcement)}
        by_reader = defaultdict(list)
        late_anyway = _find_held_by_other_sources(source, day_status)
        for delivery in find_open_deliveries(source, day_status):
            for recipient in outbox.add_readers(delivery.row, delivery.due, [about]):
                is_on_time = recipient in already_notified and delivery.key not in late_anyway
                if about not in outbox.last_sent.get(recipient, {}) and (delivery.key in late or is_on_time):
                    by_reader[recipient].append(delivery)
        for recipient, deliveries in by_reader.items():
            still_late = [delivery for delivery in deliveries if delivery.key in late]
            notice = _build_notice(source, still_late or deliveries, outbox, are_on_time=not still_late)
            yield outbox.build_message(recipient, {about: notice.kind}, notice, "readers")


def _build_notice(
    source: str, deliveries: list[ExpectedDelivery], outbox: Outbox, are_on_time: bool
) -> OutageNotice:
    day, first, announcement = (
        outbox.day_plan.day,
        deliveries[0].row,
        outbox.day_plan.status.planned_outages[source],
    )
    language = Language(first.language or outbox.services.language)
    items = [
        NoticeItem(
            delivery.row.name, "", due=language.format_time(delivery.due, ZoneInfo(delivery.row.zone), day)
        )
        for delivery in deliveries
    ]
    eta_text = language.format_time(announcement.eta, ZoneInfo(first.zone), day)
    eta = Eta(outbox.calendar.sources[source].name, eta=eta_text, note=announcement.note)
    event: OutageEvent = "on_time" if are_on_time else "planned" if eta_text else "update"
    return OutageNotice(items, eta, day, event, outbox.services.contact, language)

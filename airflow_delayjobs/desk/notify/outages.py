"""Build the notices of a planned outage."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.planner.outages import affected_by_outage, open_deliveries, outage_key
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.daily import OutageEvent, OutageNotice
from airflow_delayjobs.messaging.notices.text.reader import Eta, NoticeItem
from airflow_delayjobs.messaging.transport.message import Message


def _kept_by_other_sources(source: str, account: DayStatus) -> set[str]:
    """The keys of the deliveries that we cannot expect on time, whenever this source comes."""
    kept = []
    for other in account.planned.keys() - {source}:
        kept += affected_by_outage(other, account, account.planned[other])
    for other in account.incidents.keys() - {source}:
        kept += open_deliveries(other, account) if account.is_late(other) else []
    return {owed.key for owed in kept}


def build_outage_messages(post: Outbox) -> Iterator[Message]:
    account = post.today.status
    for source in post.today.planned_to_tell:
        about, announcement = outage_key(source, account), account.planned[source]
        prefix = incidents.incident_key_prefix(source, account.incidents.get(source))
        # Whoever had an earlier word of the outage hears the new one, even if it spares their reports.
        had_word = {
            who
            for who, heard in post.heard.items()
            if any(one.startswith(prefix) and one.endswith("/update") for one in heard)
        }
        late, theirs = (
            {owed.key for owed in affected_by_outage(source, account, announcement)},
            defaultdict(list),
        )
        late_anyway = _kept_by_other_sources(source, account)
        for owed in open_deliveries(source, account):
            for who in post.add_lookup(post.services.readers(owed.row, owed.due), owed.row.name, [about]):
                is_spared = who in had_word and owed.key not in late_anyway
                if about not in post.heard.get(who, {}) and (owed.key in late or is_spared):
                    theirs[who].append(owed)
        for who, deliveries in theirs.items():
            still_late = [owed for owed in deliveries if owed.key in late]
            notice = _notice(source, still_late or deliveries, post, are_spared=not still_late)
            yield post.build_message(who, {about: notice.kind}, notice, "readers")


def _notice(source: str, deliveries: list[ExpectedDelivery], post: Outbox, are_spared: bool) -> OutageNotice:
    day, first, announcement = post.today.day, deliveries[0].row, post.today.status.planned[source]
    language = Language(first.language or post.services.language)
    items = [
        NoticeItem(one.row.name, "", due=language.format_time(one.due, ZoneInfo(one.row.zone), day))
        for one in deliveries
    ]
    eta = language.format_time(announcement.eta, ZoneInfo(first.zone), day)
    outlook = Eta(post.calendar.sources[source].name, eta=eta, note=announcement.note)
    news: OutageEvent = "on_time" if are_spared else "planned" if eta else "update"
    return OutageNotice(items, outlook, day, news, post.services.contact, language)

"""An outage that is announced ahead. Readers hear at once, and get no "delayed" until its time has passed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk import incidents
from airflow_delayjobs.desk.account import DayStatus
from airflow_delayjobs.desk.day_records import Announcement
from airflow_delayjobs.desk.decision import DayPlan, Plan
from airflow_delayjobs.desk.deliveries import ExpectedDelivery
from airflow_delayjobs.desk.delivery_status import StatusEntry
from airflow_delayjobs.desk.post import Outbox
from airflow_delayjobs.notices.causes import NoticeItem, Eta
from airflow_delayjobs.notices.day_wording import OutageEvent, OutageNotice
from airflow_delayjobs.notices.language import Language
from airflow_delayjobs.sending.message import Message


def outage_key(source: str, account: DayStatus) -> str:
    """The announcement's key in the record of notices."""
    return incidents.announcement_key(source, account.incidents.get(source), account.planned[source])


def plan_outage_notices(today: DayPlan, decision: Plan) -> None:
    for source, announcement in today.status.planned.items():
        decision.poll_again_at(announcement.eta)
        if today.record.planned_told.get(source) != announcement.at:
            today.is_open = True
            today.planned_to_tell.append(source)
            decision.work.append(f"tell of the outage of {source} on {today.day} ({announcement.at})")


def covering_outage_keys(entry: StatusEntry, account: DayStatus, now: datetime) -> list[str]:
    """The keys of the announcements that explain why a delivery is held, if they explain all of it."""
    awaited = account.sources_holding(entry)
    planned = [
        source for source in awaited if source in account.planned and account.planned[source].eta_after(now)
    ]
    return [outage_key(source, account) for source in planned] if planned == awaited else []


def _still_to_go(source: str, account: DayStatus) -> list[ExpectedDelivery]:
    return [owed for owed, status in account.deliveries_needing(source) if status.state.is_open]


def affected_by_outage(source: str, account: DayStatus, announcement: Announcement) -> list[ExpectedDelivery]:
    """The deliveries that would be late, if the source came as announced. With no time given, any may be."""
    if announcement.calls_off:
        return []
    eta = announcement.eta
    return [owed for owed in _still_to_go(source, account) if not eta or owed.due <= eta]


def _kept_by_other_sources(source: str, account: DayStatus) -> set[str]:
    """The keys of the deliveries that we cannot expect on time, whenever this source comes."""
    kept = []
    for other in account.planned.keys() - {source}:
        kept += affected_by_outage(other, account, account.planned[other])
    for other in account.incidents.keys() - {source}:
        kept += _still_to_go(other, account) if account.is_late(other) else []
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
        late, theirs = {owed.key for owed in affected_by_outage(source, account, announcement)}, defaultdict(list)
        late_anyway = _kept_by_other_sources(source, account)
        for owed in _still_to_go(source, account):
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
        NoticeItem(one.row.name, "", due=language.format_time(one.due, ZoneInfo(one.row.zone), day)) for one in deliveries
    ]
    eta = language.format_time(announcement.eta, ZoneInfo(first.zone), day)
    outlook = Eta(post.calendar.sources[source].name, eta=eta, note=announcement.note)
    news: OutageEvent = "on_time" if are_spared else "planned" if eta else "update"
    return OutageNotice(items, outlook, day, news, post.services.contact, language)

"""An outage that is announced ahead. Readers hear at once, and get no "delayed" until its time has passed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk import incidents
from airflow_delayjobs.desk.account import DayAccount
from airflow_delayjobs.desk.day_records import Announcement
from airflow_delayjobs.desk.decision import DayDecision, Decision
from airflow_delayjobs.desk.deliveries import Owed
from airflow_delayjobs.desk.delivery_status import Entry
from airflow_delayjobs.desk.post import Post
from airflow_delayjobs.notices.causes import Item, Outlook
from airflow_delayjobs.notices.day_wording import PlannedNews, PlannedNotice
from airflow_delayjobs.notices.language import Language
from airflow_delayjobs.sending.message import Letter


def key(source: str, account: DayAccount) -> str:
    """The announcement's key in the record of notices."""
    return incidents.update_key(source, account.incidents.get(source), account.planned[source])


def follow_planned(today: DayDecision, decision: Decision) -> None:
    for source, announcement in today.account.planned.items():
        decision.look_again_at(announcement.eta)
        if today.record.planned_told.get(source) != announcement.at:
            today.is_open = True
            today.planned_to_tell.append(source)
            decision.work.append(f"tell of the outage of {source} on {today.day} ({announcement.at})")


def covering(entry: Entry, account: DayAccount, now: datetime) -> list[str]:
    """The keys of the announcements that explain why a delivery is held, if they explain all of it."""
    awaited = account.awaited_by(entry)
    planned = [
        source for source in awaited if source in account.planned and account.planned[source].eta_after(now)
    ]
    return [key(source, account) for source in planned] if planned == awaited else []


def _still_to_go(source: str, account: DayAccount) -> list[Owed]:
    return [owed for owed, status in account.needing(source) if status.state.is_open]


def concerned(source: str, account: DayAccount, announcement: Announcement) -> list[Owed]:
    """The deliveries that would be late, if the source came as announced. With no time given, any may be."""
    if announcement.calls_off:
        return []
    eta = announcement.eta
    return [owed for owed in _still_to_go(source, account) if not eta or owed.due <= eta]


def _kept_by_other_sources(source: str, account: DayAccount) -> set[str]:
    """The keys of the deliveries that we cannot expect on time, whenever this source comes."""
    kept = []
    for other in account.planned.keys() - {source}:
        kept += concerned(other, account, account.planned[other])
    for other in account.incidents.keys() - {source}:
        kept += _still_to_go(other, account) if account.is_late(other) else []
    return {owed.key for owed in kept}


def planned_letters(post: Post) -> Iterator[Letter]:
    account = post.today.account
    for source in post.today.planned_to_tell:
        about, announcement = key(source, account), account.planned[source]
        prefix = incidents.prefix(source, account.incidents.get(source))
        # Whoever had an earlier word of the outage hears the new one, even if it spares their reports.
        had_word = {
            who
            for who, heard in post.heard.items()
            if any(one.startswith(prefix) and one.endswith("/update") for one in heard)
        }
        late, theirs = {owed.key for owed in concerned(source, account, announcement)}, defaultdict(list)
        late_anyway = _kept_by_other_sources(source, account)
        for owed in _still_to_go(source, account):
            for who in post.found(post.services.readers(owed.row, owed.due), owed.row.name, [about]):
                is_spared = who in had_word and owed.key not in late_anyway
                if about not in post.heard.get(who, {}) and (owed.key in late or is_spared):
                    theirs[who].append(owed)
        for who, deliveries in theirs.items():
            still_late = [owed for owed in deliveries if owed.key in late]
            notice = _notice(source, still_late or deliveries, post, are_spared=not still_late)
            yield post.letter(who, {about: notice.kind}, notice, "readers")


def _notice(source: str, deliveries: list[Owed], post: Post, are_spared: bool) -> PlannedNotice:
    day, first, announcement = post.today.day, deliveries[0].row, post.today.account.planned[source]
    language = Language(first.language or post.services.language)
    items = [
        Item(one.row.name, "", due=language.time(one.due, ZoneInfo(one.row.zone), day)) for one in deliveries
    ]
    eta = language.time(announcement.eta, ZoneInfo(first.zone), day)
    outlook = Outlook(post.calendar.sources[source].name, eta=eta, note=announcement.note)
    news: PlannedNews = "on_time" if are_spared else "planned" if eta else "update"
    return PlannedNotice(items, outlook, day, news, post.services.contact, language)

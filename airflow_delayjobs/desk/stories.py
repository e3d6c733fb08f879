"""From a day's news to the notices that tell it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.durations import duration_text
from airflow_delayjobs.common.runs import moment_text
from airflow_delayjobs.desk.book import Calendar
from airflow_delayjobs.desk.deliveries import Owed, Status
from airflow_delayjobs.desk.rule import DayDecision
from airflow_delayjobs.notices.news import News
from airflow_delayjobs.notices.owner_wording import OwnerNotice
from airflow_delayjobs.notices.wording import AT_RISK, Item, Notice
from airflow_delayjobs.waiting.wait import Wait, end_of_waits


def readers_notice(news: News, today: DayDecision, calendar: Calendar, now: datetime) -> Notice:
    about = sorted((today.statuses[key] for key in news.facts), key=lambda one: one[0].due)
    main = [(owed, status) for owed, status in about if news.facts[owed.key].reason != AT_RISK]
    zone = ZoneInfo(main[0][0].row.zone)

    def item(owed: Owed) -> Item:
        fact = news.facts[owed.key]
        return Item(owed.row.name, fact.kind, fact.reason, _due_text(owed, today))

    items = [item(owed) for owed, _ in main]
    due = items[0].due
    if all(one.due == due and one.kind != "on_course" for one in items):
        items = [replace(one, due="") for one in items]
    waits = _waits([status for _, status in main])
    if news.kind == "delayed":
        sources = {source for source, _ in waits}
    else:
        sources = {source for owed, _ in main for source in owed.row.terms.sources}
    until, goes_anyway = end_of_waits([wait for _, wait in waits])
    return Notice(
        kind=news.kind,
        items=items,
        at_risk=[item(owed) for owed, _ in about if news.facts[owed.key].reason == AT_RISK],
        sources=sorted(calendar.sources[source].name for source in sources),
        run_date=today.day,
        due=due,
        now=moment_text(now, zone, today.day),
        interval=duration_text(max(wait.interval for _, wait in waits)).removeprefix("1 ") if waits else "",
        until=moment_text(until, zone, today.day) if until else "",
        goes_anyway=goes_anyway,
    )


def owners_notice(
    source: str, today: DayDecision, calendar: Calendar, now: datetime, question: str, link: str
) -> OwnerNotice:
    incident, kind = today.record.incidents[source], today.owner_news[source].kind
    zone = ZoneInfo(calendar.zone)
    needing = [one for one in today.statuses.values() if source in one[0].row.terms.sources]
    needing.sort(key=lambda one: one[0].due)

    def items(states: Collection[str]) -> list[Item]:
        found = (owed for owed, status in needing if status.state in states)
        return [Item(owed.row.name, kind, due=_due_text(owed, today)) for owed in found]

    # A report may not have got as far as its ending when the wait for it has.
    reports = [
        Item(owed.row.name, kind, due=_due_text(owed, today))
        for owed, status in needing
        if status.state not in ("upcoming", "withdrawn", "paused") and _was_held(kind, owed, status, source)
    ]
    deadlines = [wait.gives_up_at for one, wait in _waits([status for _, status in needing]) if one == source]
    return OwnerNotice(
        kind=kind,
        source=calendar.sources[source].name,
        run_date=today.day,
        since=moment_text(incident.since, zone, today.day),
        now=moment_text(now, zone, today.day),
        reports=reports,
        at_risk=items(["upcoming"]) if kind != "ready" else [],
        question=question,
        answer=incident.answer,
        link=link,
        until=moment_text(max(deadlines), zone, today.day) if deadlines else "",
    )


def _was_held(kind: str, owed: Owed, status: Status, source: str) -> bool:
    look = status.looks.get(source)
    if kind != "ready":
        return look is not None and not look.has_data
    missed = look is not None and look.wait is not None and look.wait.late
    return status.state not in ("not_coming", "incomplete") and missed


def _waits(statuses: list[Status]) -> list[tuple[str, Wait]]:
    looks = (look for status in statuses for look in status.looks.items())
    return [(source, look.wait) for source, look in looks if look.waiting and look.wait]


def _due_text(owed: Owed, today: DayDecision) -> str:
    return moment_text(owed.due, ZoneInfo(owed.row.zone), today.day)

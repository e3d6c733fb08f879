"""Copying records: from one book to another, and from a source's old key to its new one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date, datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import Verb
from airflow_delayjobs.desk.model.catalog_records import Transfers
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec, SourceSpec, code_from_key
from airflow_delayjobs.desk.model.day_records import (
    Announcement,
    ArrivalHistory,
    DayRecord,
    LoadSizes,
    PlannedRun,
)
from airflow_delayjobs.desk.model.limits import START_GRACE
from airflow_delayjobs.desk.model.revisions import MappedReceipts, delivery_key_from_notice
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.messaging.notices.events import Reason


def copy_day(
    old: Book, new: Book, day: date, codes: Collection[str], sources: Collection[str], catalog: str
) -> None:
    """Copy what ``catalog``'s book has of some reports and their sources. Doing it twice changes nothing."""
    theirs, ours = old.day(day), new.day(day)
    deliveries = {key: one for key, one in theirs.deliveries.items() if code_from_key(key) in codes}
    found = {source: one for source, one in theirs.incidents.items() if source in sources}
    found = {source: one for source, one in found.items() if source not in ours.incidents}
    announced = {act.source for act in old.actions().for_day(day).actions if act.verb is Verb.PLAN}
    planned = announced.intersection(sources) - ours.planned_told.keys()
    sent_here = {key: one for key, one in ours.deliveries.items() if one.was_sent}
    record = replace(
        ours,
        deliveries=ours.deliveries | deliveries | sent_here,
        incidents=ours.incidents | found,
        seen={source: at for source, at in theirs.seen.items() if source in sources} | ours.seen,
        make_ups=_with_runs(ours.make_ups, theirs.make_ups, deliveries),
        reissues=_with_runs(ours.reissues, theirs.reissues, deliveries),
    )

    for key in deliveries:
        copy_revisions(old, new, day, key)
    for source in {*found, *planned}:
        if announcement := old.get(Announcement, day, source):
            new.put(announcement, day, source)
    of_sources = tuple(
        incidents.incident_key_prefix(source, found.get(source)) for source in {*found, *planned}
    )
    known = {told.id for told in new.sent_notices(day)}
    entries = []
    for told in old.sent_notices(day):
        reports = {
            about: kind
            for about, kind in told.reports.items()
            if delivery_key_from_notice(about) in deliveries
            or (incidents.is_source_key(about) and about.startswith(of_sources))
        }
        # One notice may have named reports that move at different times.
        if reports and (told.id not in known or not _has_heard(new, day, told.id, reports)):
            entries.append(replace(told, reports=reports, catalog=told.catalog or catalog))
    new.add_sent_notices(day, *entries)
    if record != DayRecord():
        new.put(record, day)


def _with_runs(
    ours: list[PlannedRun], theirs: list[PlannedRun], deliveries: Collection[str]
) -> list[PlannedRun]:
    """With those of their runs that were for some of these deliveries."""
    return ours + [
        one for one in theirs if one not in ours and any(key in deliveries for key in one.deliveries)
    ]


def reopen_withdrawn(book: Book, day: date, listed_since: Mapping[str, datetime]) -> None:
    """The old desk may have taken the reports' move for their withdrawal.

    :param listed_since: By code, since when each had been in its old list without a break.
    """
    record = book.day(day)
    reopened = {
        key: replace(delivery, outcome=None, reason=Reason.NONE)
        for key, delivery in record.deliveries.items()
        if delivery.outcome is DeliveryState.WITHDRAWN and code_from_key(key) in listed_since
        if listed_since[code_from_key(key)] <= delivery.due + START_GRACE
    }
    if reopened:
        book.put(replace(record, deliveries=record.deliveries | reopened), day)


def _has_heard(book: Book, day: date, id: str, reports: Mapping[str, str]) -> bool:
    return reports.keys() <= {
        about for told in book.sent_notices(day) if told.id == id for about in told.reports
    }


def copy_revisions(old: Book, new: Book, day: date, key: str) -> None:
    """Add those that the new book lacks."""
    count = len(list(new.revisions(day, key)))
    for number, revision in enumerate(old.revisions(day, key), 1):
        if revision and number > count:
            for copy in range(revision.copies):
                if receipts := old.get(MappedReceipts, day, key, number, copy):
                    new.put(receipts, day, key, number, copy)
            new.put_revision(revision, day, key, number)


def copy_history(old: Book, new: Book, old_key: str, new_key: str) -> None:
    """When a source has landed on earlier days, and how large it was."""
    if landings := old.get(ArrivalHistory, old_key):
        new.put(
            ArrivalHistory(landings.days | (new.get(ArrivalHistory, new_key) or ArrivalHistory()).days),
            new_key,
        )
    if sizes := old.get(LoadSizes, old_key):
        new.put(LoadSizes(sizes.days | (new.get(LoadSizes, new_key) or LoadSizes()).days), new_key)


def find_renamed_sources(
    before: Mapping[str, TrackedReport],
    after: Mapping[str, TrackedReport],
    plan: CatalogSpec,
    sources: Mapping[str, SourceSpec],
) -> dict[str, str]:
    """New keys by old. The catalog no longer has the old one, and its rows have all gained the new one."""
    in_use = {source for one in before.values() for source in one.row.setup.sources}
    gained: dict[str, set[str]] = {}
    for code in before.keys() & after.keys():
        had, has = set(before[code].row.setup.sources), set(after[code].row.setup.sources)
        for old in had - has - plan.declared:
            gained[old] = gained.get(old, has - in_use) & has
    renamed = {}
    for old, candidates in sorted(gained.items()):
        if len(candidates) > 1:  # Several keys were renamed at once.
            candidates = {new for new in candidates if sources[new].check == sources[old].check}
        if len(candidates) == 1:
            [renamed[old]] = candidates
    return renamed


def rename_source(book: Book, old: str, new: str, days: Collection[date]) -> None:
    """Its incidents go on under the new key. If its owner is new too, that one hears of them."""
    for day in days:
        record = book.day(day)
        found, seen = dict(record.incidents), dict(record.seen)
        if old in seen:
            seen.setdefault(new, seen.pop(old))
        if old in found and new not in found:
            incident = found.pop(old)
            found[new] = replace(incident, began_as=incident.began_as or old, last_news="")
        if announcement := book.get(Announcement, day, old):
            book.put(announcement, day, new)
            book.delete(Announcement, day, old)
        told = {new if source == old else source: at for source, at in record.planned_told.items()}
        if (found, seen, told) != (record.incidents, record.seen, record.planned_told):
            book.put(replace(record, incidents=found, seen=seen, planned_told=told), day)
    copy_history(book, book, old, new)
    book.delete(ArrivalHistory, old)
    book.delete(LoadSizes, old)
    if book.actions().by_day:
        book.put(book.actions().with_source_renamed(old, new))
    moves = book.get(Transfers) or Transfers()
    former_keys = sorted({old, *moves.former_keys.get(old, ())})
    book.put(replace(moves, former_keys=moves.former_keys | {new: former_keys}))


def copy_for_corrections(
    book: Book, days: Collection[date], others: Callable[[], Mapping[str, Book]]
) -> None:
    """A report that has moved left its earlier days behind. Copy those that are to be corrected."""
    for day in days:
        moves, acts = book.get(Transfers) or Transfers(), book.actions().for_day(day)
        by_keeper = defaultdict(list)
        for code, chain in moves.origins.items():
            if keeper := next((origin.catalog for origin in chain if origin.keeps(day)), None):
                by_keeper[keeper].append(code)
        origins = dict(moves.origins)
        for catalog, codes in by_keeper.items():
            old = others().get(catalog)
            deliveries = old.day(day).deliveries if old else {}
            wanted = {
                code_from_key(key) for key, one in deliveries.items() if acts.for_report(one.lineage(key))
            }
            wanted.intersection_update(codes)
            if not old or not wanted:
                continue
            sources = {
                one for key in deliveries if code_from_key(key) in wanted for one in deliveries[key].sources
            }
            copy_day(old, book, day, wanted, sources, catalog)
            for code in wanted:
                origins[code] = [replace(one, copied_since=[*one.copied_since, day]) for one in origins[code]]
        if origins != moves.origins:
            book.put(replace(moves, origins=origins))

"""Copy records from one book to another, and from a source's old key to its new one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import date, datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import ActionKind
from airflow_delayjobs.desk.model.catalog_records import Transfers
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec, SourceSpec, code_from_key
from airflow_delayjobs.desk.model.day_records import (
    Announcement,
    ArrivalHistory,
    DayRecord,
    LoadSizes,
    PlannedRun,
)
from airflow_delayjobs.desk.model.limits import LATE_ADDITION_GRACE
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.messaging.notices.events import Reason


def copy_day(
    old: Book,
    new: Book,
    day: date,
    codes: Collection[str],
    sources: Collection[str],
    catalog: str,
    suffix: str = "",
) -> None:
    """Copy one day's records of some reports and their sources from ``catalog``'s book. Idempotent.

    :param suffix: Is appended to the reports' codes in the new book's keys.
    """
    theirs, ours = old.day(day), new.day(day)
    new_keys = {key: _with_suffix(key, suffix) for key in theirs.deliveries if code_from_key(key) in codes}
    deliveries = {new_key: theirs.deliveries[key] for key, new_key in new_keys.items()}
    new_incidents = {
        source: incident
        for source, incident in theirs.incidents.items()
        if source in sources and source not in ours.incidents
    }
    announced = {
        action.source for action in old.actions().for_day(day).actions if action.verb is ActionKind.PLAN
    }
    planned = announced.intersection(sources) - ours.planned_told.keys()
    sent_here = {key: delivery for key, delivery in ours.deliveries.items() if delivery.was_sent}
    record = replace(
        ours,
        deliveries=ours.deliveries | deliveries | sent_here,
        incidents=ours.incidents | new_incidents,
        seen={source: at for source, at in theirs.seen.items() if source in sources} | ours.seen,
        make_ups=_merge_runs(ours.make_ups, theirs.make_ups, new_keys),
        reissues=_merge_runs(ours.reissues, theirs.reissues, new_keys),
    )

    for key in new_keys:
        copy_revisions(old, new, day, key, suffix)
    for source in {*new_incidents, *planned}:
        if announcement := old.get(Announcement, day, source):
            new.put(announcement, day, source)
    source_prefixes = tuple(
        incidents.incident_key_prefix(source, new_incidents.get(source))
        for source in {*new_incidents, *planned}
    )
    entries = []
    for notice in old.sent_notices(day):
        reports = {
            notice_key if incidents.is_source_key(notice_key) else _with_suffix(notice_key, suffix): kind
            for notice_key, kind in notice.reports.items()
            if delivery_key_from_notice(notice_key) in new_keys
            or (incidents.is_source_key(notice_key) and notice_key.startswith(source_prefixes))
        }
        # One notice may have named reports that are transferred at different times.
        if reports and not _is_notice_recorded(new, day, notice.id, reports):
            entries.append(replace(notice, reports=reports, catalog=notice.catalog or catalog))
    new.add_sent_notices(day, *entries)
    if record != DayRecord():
        new.put(record, day)


def _with_suffix(key: str, suffix: str) -> str:
    """Append a suffix to the code with which the key of a delivery or of a correction begins."""
    return key.replace("/", f"{suffix}/", 1)


def _merge_runs(
    ours: list[PlannedRun], theirs: list[PlannedRun], new_keys: Mapping[str, str]
) -> list[PlannedRun]:
    """Add the other book's runs that were for any of these deliveries."""
    copies = (
        replace(run, deliveries=[new_keys.get(key, key) for key in run.deliveries])
        for run in theirs
        if any(key in new_keys for key in run.deliveries)
    )
    return ours + [run for run in copies if run not in ours]


def reopen_withdrawn(book: Book, day: date, listed_since: Mapping[str, datetime]) -> None:
    """Reopen the deliveries that the old desk marked as withdrawn when they were really transferred.

    :param listed_since: By code, since when each had been in its old list without a break.
    """
    record = book.day(day)
    reopened = {
        key: replace(delivery, outcome=None, reason=Reason.NONE)
        for key, delivery in record.deliveries.items()
        if delivery.outcome is DeliveryState.WITHDRAWN and code_from_key(key) in listed_since
        if listed_since[code_from_key(key)] <= delivery.due + LATE_ADDITION_GRACE
    }
    if reopened:
        book.put(replace(record, deliveries=record.deliveries | reopened), day)


def _is_notice_recorded(book: Book, day: date, notice_id: str, reports: Mapping[str, str]) -> bool:
    return reports.keys() <= {
        notice_key
        for notice in book.sent_notices(day)
        if notice.id == notice_id
        for notice_key in notice.reports
    }


def copy_revisions(old: Book, new: Book, day: date, key: str, suffix: str = "") -> None:
    """Copy the revisions that the new book lacks, and those that were still being sent when last copied."""
    new_key = _with_suffix(key, suffix)
    copies = list(new.revisions(day, new_key))
    for number, revision in enumerate(old.revisions(day, key), 1):
        copy = copies[number - 1] if number <= len(copies) else None
        if revision and (number > len(copies) or (copy and copy.is_open and copy.run == revision.run)):
            for (_, _, *position), page in old.receipt_pages(day, key, number).items():
                new.put(page, day, new_key, *position)
            new.put_revision(revision, day, new_key, number)


def copy_history(old: Book, new: Book, old_key: str, new_key: str) -> None:
    """Copy a source's earlier arrival times and load sizes."""
    if arrivals := old.get(ArrivalHistory, old_key):
        own = new.get(ArrivalHistory, new_key) or ArrivalHistory()
        new.put(ArrivalHistory(arrivals.days | own.days), new_key)
    if sizes := old.get(LoadSizes, old_key):
        new.put(LoadSizes(sizes.days | (new.get(LoadSizes, new_key) or LoadSizes()).days), new_key)


def find_renamed_sources(
    before: Mapping[str, TrackedReport],
    after: Mapping[str, TrackedReport],
    spec: CatalogSpec,
    sources: Mapping[str, SourceSpec],
) -> dict[str, str]:
    """Map old source keys to new ones.

    A source was renamed if the catalog no longer declares it, and all its rows have gained the same new key.
    """
    in_use = {source for tracked in before.values() for source in tracked.row.setup.sources}
    gained: dict[str, set[str]] = {}
    for code in before.keys() & after.keys():
        had, has = set(before[code].row.setup.sources), set(after[code].row.setup.sources)
        for old in had - has - spec.declared:
            gained[old] = gained.get(old, has - in_use) & has
    renamed = {}
    for old, candidates in sorted(gained.items()):
        if len(candidates) > 1:  # Several keys were renamed at once.
            candidates = {new for new in candidates if sources[new].check == sources[old].check}
        if len(candidates) == 1:
            [renamed[old]] = candidates
    return renamed


def rename_source(book: Book, old: str, new: str, days: Collection[date]) -> None:
    """Move a source's records to its new key. If its owner is new too, they are notified of its incidents."""
    for day in days:
        record = book.day(day)
        day_incidents, seen = dict(record.incidents), dict(record.seen)
        if old in seen:
            seen.setdefault(new, seen.pop(old))
        if old in day_incidents and new not in day_incidents:
            incident = day_incidents.pop(old)
            day_incidents[new] = replace(incident, began_as=incident.began_as or old, last_news="")
        if announcement := book.get(Announcement, day, old):
            book.put(announcement, day, new)
            book.delete(Announcement, day, old)
        planned = {new if source == old else source: at for source, at in record.planned_told.items()}
        if (day_incidents, seen, planned) != (record.incidents, record.seen, record.planned_told):
            book.put(replace(record, incidents=day_incidents, seen=seen, planned_told=planned), day)
    copy_history(book, book, old, new)
    book.delete(ArrivalHistory, old)
    book.delete(LoadSizes, old)
    if book.actions().by_day:
        book.put(book.actions().with_source_renamed(old, new))
    transfers = book.get(Transfers) or Transfers()
    former_keys = sorted({old, *transfers.former_keys.get(old, ())})
    book.put(replace(transfers, former_keys=transfers.former_keys | {new: former_keys}))


def copy_for_corrections(
    book: Book, days: Collection[date], other_books: Callable[[], Mapping[str, Book]]
) -> None:
    """Copy the days that are being corrected from the books where transferred reports left them."""
    for day in days:
        transfers, actions = book.get(Transfers) or Transfers(), book.actions().for_day(day)
        codes_by_catalog = defaultdict(list)
        for code, chain in transfers.origins.items():
            if holder := next((origin.catalog for origin in chain if origin.still_holds(day)), None):
                codes_by_catalog[holder].append(code)
        origins = dict(transfers.origins)
        for catalog, codes in codes_by_catalog.items():
            old = other_books().get(catalog)
            deliveries = old.day(day).deliveries if old else {}
            affected = (
                key for key, delivery in deliveries.items() if actions.for_report(delivery.lineage(key))
            )
            wanted = set(map(code_from_key, affected)).intersection(codes)
            if not old or not wanted:
                continue
            keys = (key for key in deliveries if code_from_key(key) in wanted)
            sources = {source for key in keys for source in deliveries[key].sources}
            copy_day(old, book, day, wanted, sources, catalog)
            for code in wanted:
                origins[code] = [
                    replace(origin, copied_since=[*origin.copied_since, day]) for origin in origins[code]
                ]
        if origins != transfers.origins:
            book.put(replace(transfers, origins=origins))

"""Bringing the book's rows and calendar in line with what the list says now."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec, DueTimes, SourceSpec
from airflow_delayjobs.desk.model.limits import (
    BOOK_RETENTION,
    CALENDAR_HORIZON,
    CALENDAR_LOOKBACK,
    EDIT_RETENTION,
)
from airflow_delayjobs.desk.model.tracked_reports import (
    TrackedReport,
    sync_tracked_reports,
    with_days_left_open,
    without_old_edits,
)
from airflow_delayjobs.desk.status.day import find_days_being_corrected, find_open_days
from airflow_delayjobs.desk.sync import copy_records, incoming_transfers, outgoing_transfers

log = logging.getLogger("airflow.task")


class SyncResult(NamedTuple):
    """The book's head and calendar, once it has taken in the list.

    :param look_again: When to look whether some rows have moved here after all.
    """

    checkpoint: Checkpoint
    calendar: CatalogCalendar
    next_poll_at: datetime | None


def sync_catalog(
    plan: CatalogSpec, seen_at: datetime, book: Book, services: Services, now: datetime
) -> SyncResult:
    """Take in a list that has read so since ``seen_at``. After a crash, it can all be done again."""
    head = book.get(Checkpoint) or Checkpoint(now, now.date() - CALENDAR_LOOKBACK)
    accounted_to = max(head.ran_at or head.began, now - BOOK_RETENTION)
    first = min([accounted_to.date() - CALENDAR_LOOKBACK, *head.open_days])
    plan = replace(plan, dues=services.due_times(first, now.date() + CALENDAR_HORIZON))

    known = book.rows()
    is_new = not known and not head.ran_at
    # A recall or a recheck can keep a day open for long, and all edits since that day still matter to it.
    first_open = datetime.combine(min(head.open_days, default=now.date()), time.min, UTC)
    forget_to = min(accounted_to, first_open + EDIT_RETENTION)
    arrivals = incoming_transfers.IncomingTransfers(
        services.catalog, book, services, now, without_old_edits(known, forget_to)
    )
    arrivals.import_reports(plan, seen_at)
    first = min([first, *arrivals.days])
    calendars = [*arrivals.calendars, *filter(None, [book.get(CatalogCalendar)])]
    plan = replace(plan, dues=_all_dues(plan, calendars, first, services, now))
    rows = arrivals.mark_undecided(sync_tracked_reports(arrivals.rows, plan, seen_at, now, is_new))
    calendar = _calendar(plan, calendars, rows)
    _log_edits(known, rows)

    pruned_before = min(head.pruned_before, arrivals.first_day)
    head = replace(head, open_days=sorted({*head.open_days, *arrivals.days}), pruned_before=pruned_before)
    head = replace(head, correcting=sorted(arrivals.correcting.union(head.correcting)))
    copy_records.copy_for_corrections(book, find_days_being_corrected(head, book, now), services.other_books)
    days = find_open_days(head, calendar, book, rows, now)
    rows = with_days_left_open(arrivals.rows, rows, days)
    for old, new in copy_records.find_renamed_sources(arrivals.rows, rows, plan, calendar.sources).items():
        log.info("The source %s is now called %s.", old, new)
        copy_records.rename_source(book, old, new, days)
    rows = outgoing_transfers.transfer_rows_out(
        book, rows, outgoing_transfers.find_new_catalogs(services.catalog, rows, services), days, now
    )
    book.put(calendar)
    book.put(head)
    book.put_rows(rows)
    return SyncResult(head, calendar, arrivals.next_poll_at)


def _all_dues(
    plan: CatalogSpec, calendars: Iterable[CatalogCalendar], first: date, services: Services, now: datetime
) -> dict[str, DueTimes]:
    """The plan's due times from ``first`` on, and those of the schedules that it no longer has."""
    dues: dict[str, DueTimes] = {}
    is_covered = all(str(first) in by_day for by_day in plan.dues.values())
    own = plan.dues if is_covered else services.due_times(first, now.date() + CALENDAR_HORIZON)
    for by_schedule in [*(calendar.dues for calendar in calendars), own]:
        for schedule, by_day in by_schedule.items():
            recent = {day: times for day, times in by_day.items() if day >= str(first)}
            dues[schedule] = dues.get(schedule, {}) | recent
    return dues


def _calendar(
    plan: CatalogSpec, calendars: Iterable[CatalogCalendar], rows: Mapping[str, TrackedReport]
) -> CatalogCalendar:
    """What the catalog has dropped stays for as long as some row's setups name it."""
    every = [setup for known in rows.values() for setup in known.all_setups]
    known = {key: source for calendar in calendars for key, source in calendar.sources.items()} | plan.sources
    needed = {*plan.sources, *(source for setup in every for source in setup.sources)}
    return CatalogCalendar(
        zone=plan.zone,
        after=plan.after,
        sources={key: known.get(key) or SourceSpec(key, sensor="") for key in sorted(needed)},
        dues={schedule: plan.dues.get(schedule, {}) for schedule in sorted({one.schedule for one in every})},
        untimed={code: name for code, name in plan.bad.items() if code and code not in rows},
        summary_at=plan.summary_at,
    )


def _log_edits(before: Mapping[str, TrackedReport], after: Mapping[str, TrackedReport]) -> None:
    for code, now in after.items():
        then = before.get(code)
        if now.awaits_move:
            log.info("%s is in another catalog too. It waits to see whether it is moving.", code)
        elif now.edit and not (then and then.edit):
            log.info("%s has been edited. That counts once it has stood for two minutes.", code)
        elif then and (then.row, then.condition) != (now.row, now.condition):
            log.info("The edit of %s now counts, and its row is %s.", code, now.condition)

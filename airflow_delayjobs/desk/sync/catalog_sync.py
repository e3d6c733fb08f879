"""Update the book's rows and calendar to match the catalog's current list."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec, DueTimes, SourceSpec
from airflow_delayjobs.desk.model.limits import BOOK_RETENTION, CALENDAR_HORIZON, EDIT_RETENTION
from airflow_delayjobs.desk.model.tracked_reports import (
    TrackedReport,
    sync_tracked_reports,
    with_days_left_open,
    without_old_edits,
)
from airflow_delayjobs.desk.status.open_days import find_days_being_corrected, find_open_days
from airflow_delayjobs.desk.sync import copy_records, incoming_transfers, outgoing_transfers

CALENDAR_LOOKBACK = timedelta(days=3)
"""How far back the book stores due times. This covers yesterday's run date in every time zone."""

log = logging.getLogger("airflow.task")


class SyncResult(NamedTuple):
    """The book's checkpoint and calendar after a sync.

    :param next_poll_at: When to check again whether some rows were transferred here.
    """

    checkpoint: Checkpoint
    calendar: CatalogCalendar
    next_poll_at: datetime | None


def sync_catalog(
    spec: CatalogSpec, seen_at: datetime, book: Book, services: Services, now: datetime
) -> SyncResult:
    """Sync the book with a list that has been unchanged since ``seen_at``. Safe to repeat after a crash."""
    checkpoint = book.get(Checkpoint) or Checkpoint(now, now.date() - CALENDAR_LOOKBACK)
    processed_until = max(checkpoint.ran_at or checkpoint.began, now - BOOK_RETENTION)
    first = min([processed_until.date() - CALENDAR_LOOKBACK, *checkpoint.open_days])
    spec = replace(spec, due_times=services.due_times(first, now.date() + CALENDAR_HORIZON))

    old_rows = book.rows()
    is_new = not old_rows and not checkpoint.ran_at
    # A recall or a recheck can keep a day open for long, and all edits since that day still matter to it.
    first_open = datetime.combine(min(checkpoint.open_days, default=now.date()), time.min, UTC)
    prune_until = min(processed_until, first_open + EDIT_RETENTION)
    transfers = incoming_transfers.IncomingTransfers(
        services.catalog, book, services, now, without_old_edits(old_rows, prune_until)
    )
    transfers.import_reports(spec, seen_at)
    first = min([first, *transfers.days])
    calendars = [*transfers.calendars, *filter(None, [book.get(CatalogCalendar)])]
    spec = replace(spec, due_times=_merge_due_times(spec, calendars, first, services, now))
    rows = transfers.mark_undecided(sync_tracked_reports(transfers.rows, spec, seen_at, now, is_new))
    load_days = _compute_load_days(spec, first, now.date() + CALENDAR_HORIZON, services)
    calendar = replace(_build_calendar(spec, calendars, rows), load_days=load_days)
    _log_edits(old_rows, rows)

    pruned_before = min(checkpoint.pruned_before, transfers.first_day)
    checkpoint = replace(
        checkpoint, open_days=sorted({*checkpoint.open_days, *transfers.days}), pruned_before=pruned_before
    )
    checkpoint = replace(checkpoint, correcting=sorted(transfers.correcting.union(checkpoint.correcting)))
    copy_records.copy_for_corrections(
        book, find_days_being_corrected(checkpoint, book, now), services.other_books
    )
    days = find_open_days(checkpoint, calendar, book, rows, now)
    rows = with_days_left_open(transfers.rows, rows, days)
    for old, new in copy_records.find_renamed_sources(transfers.rows, rows, spec, calendar.sources).items():
        log.info("The source %s is now called %s.", old, new)
        copy_records.rename_source(book, old, new, days)
    new_catalogs = outgoing_transfers.find_new_catalogs(services.catalog, rows, services)
    rows = outgoing_transfers.transfer_rows_out(book, rows, new_catalogs, days, now)
    book.put(calendar)
    book.put(checkpoint)
    book.put_rows(rows)
    return SyncResult(checkpoint, calendar, transfers.next_poll_at)


def _merge_due_times(
    spec: CatalogSpec, calendars: Iterable[CatalogCalendar], first: date, services: Services, now: datetime
) -> dict[str, DueTimes]:
    """Return the catalog's due times from ``first`` on, and those of the schedules that it no longer has."""
    due_times: dict[str, DueTimes] = {}
    is_covered = all(str(first) in by_day for by_day in spec.due_times.values())
    own = spec.due_times if is_covered else services.due_times(first, now.date() + CALENDAR_HORIZON)
    for by_schedule in [*(calendar.dues for calendar in calendars), own]:
        for schedule, by_day in by_schedule.items():
            recent = {day: times for day, times in by_day.items() if day >= str(first)}
            due_times[schedule] = due_times.get(schedule, {}) | recent
    return due_times


def _compute_load_days(
    spec: CatalogSpec, first: date, last: date, services: Services
) -> dict[str, dict[str, date]]:
    """Compute ``CatalogCalendar.load_days``, since the watcher does not have the catalog's holidays."""
    days = [first + timedelta(days=count) for count in range((last - first).days + 1)]
    return {
        key: {str(day): load_day for day in days if (load_day := services.load_day(key, day)) != day}
        for key, source in spec.sources.items()
        if source.loaded_by
    }


def _build_calendar(
    spec: CatalogSpec, calendars: Iterable[CatalogCalendar], rows: Mapping[str, TrackedReport]
) -> CatalogCalendar:
    """Build the calendar. A removed source or schedule stays as long as some row's setups refer to it."""
    setups = [setup for tracked in rows.values() for setup in tracked.all_setups]
    sources = {
        key: source for calendar in calendars for key, source in calendar.sources.items()
    } | spec.sources
    needed = {*spec.sources, *(source for setup in setups for source in setup.sources)}
    return CatalogCalendar(
        zone=spec.zone,
        after=spec.after,
        sources={key: sources.get(key) or SourceSpec(key, sensor="") for key in sorted(needed)},
        dues={
            schedule: spec.due_times.get(schedule, {})
            for schedule in sorted({setup.schedule for setup in setups})
        },
        untimed={code: name for code, name in spec.bad.items() if code and code not in rows},
        summary_at=spec.summary_at,
    )


def _log_edits(before: Mapping[str, TrackedReport], after: Mapping[str, TrackedReport]) -> None:
    for code, new in after.items():
        old = before.get(code)
        if new.awaits_move:
            log.info("%s is in another catalog too. Waiting to see whether it is being transferred.", code)
        elif new.edit and not (old and old.edit):
            log.info("%s has been edited. The edit takes effect after two minutes without a change.", code)
        elif old and (old.row, old.condition) != (new.row, new.condition):
            log.info("The edit of %s has taken effect, and its row is %s.", code, new.condition)

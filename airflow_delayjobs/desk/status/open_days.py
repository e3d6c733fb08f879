"""Find the run dates that the desk must still follow."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from airflow_delayjobs.desk.model.limits import CORRECTION_FOLLOW_UP
from airflow_delayjobs.desk.model.states import SourceEffect
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status.loads import find_days_awaiting_loads

_INHERITED_EFFECTS = (
    SourceEffect.HELD,
    SourceEffect.LOST,
    SourceEffect.CALLED_OFF,
    SourceEffect.WAITS_FOR_OTHER,
    SourceEffect.SENT_WITHOUT,
)
"""The effects that a pack inherits from its inputs, in order of precedence."""


def find_open_days(
    checkpoint: Checkpoint,
    calendar: CatalogCalendar,
    book: Book,
    rows: Mapping[str, TrackedReport],
    now: datetime,
) -> list[date]:
    """Return the run dates that can still change: today, yesterday, and any left open or unrecorded.

    A future day is included if it has a planned outage or is the next to need a load that may have begun, and
    tomorrow if a source is expected the day before.
    """
    zones = {calendar.zone, *(report.row.zone for report in rows.values())}
    todays = {now.astimezone(ZoneInfo(zone)).date() for zone in zones}
    days = {*todays, min(todays) - timedelta(days=1), *checkpoint.open_days}
    days |= find_unrecorded_days(checkpoint, calendar, now)
    days.update(find_days_awaiting_loads(calendar, rows.values(), now))
    if any(source.expected_by.startswith("-") for source in calendar.sources.values()):
        days.add(max(todays) + timedelta(days=1))
    return sorted(days | book.actions().days_with_outages(min(todays)))


def find_days_being_corrected(checkpoint: Checkpoint, book: Book, now: datetime) -> set[date]:
    """Return the run dates whose corrections can still change, as when someone clears a failed run."""
    since = min(checkpoint.ran_at or checkpoint.began, now - CORRECTION_FOLLOW_UP)
    return book.actions().days_to_follow(since).union(checkpoint.correcting)


def find_unrecorded_days(checkpoint: Checkpoint, calendar: CatalogCalendar, now: datetime) -> set[date]:
    """Return the run dates on which something has become due since the desk's last run."""
    since = checkpoint.ran_at or checkpoint.began
    return {
        date.fromisoformat(day)
        for by_day in calendar.dues.values()
        for day, due_times in by_day.items()
        if due_times and due_times[0] <= now and since < due_times[-1]
        if any(since < due <= now for due in due_times)
    }

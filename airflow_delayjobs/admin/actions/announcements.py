"""What an admin announces of a late source. It starts from what has been announced before."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, tzinfo

from airflow_delayjobs.admin.actions.types import parse_note
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.common.time.walltime import DayClock
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.day_records import Announcement

_NONE = "none"


def build_announcement(source: CatalogSource, eta_text: str, note_text: str, zone: tzinfo) -> Announcement:
    """A time or a note that is left empty stays as it is, and "none" takes it back."""
    eta_text, note_text, now = eta_text.strip(), parse_note(note_text), source.catalog.now
    if not eta_text and not note_text:
        raise RequestError("Give the time at which the data is expected, a note, or both.")

    before = source.announcement
    if not before or before.calls_off:
        before = Announcement(now)
    eta, note = before.eta_after(now), before.note
    if eta_text:
        eta = None if eta_text.casefold() == _NONE else _eta(eta_text, source, zone)
    if note_text:
        note = "" if note_text.casefold() == _NONE else note_text
    if not eta and not note:
        raise RequestError(
            "That would leave nothing to tell. Give a time, or a note that says what has changed."
        )
    return Announcement(now, eta, note)


def build_outage_announcement(
    source: CatalogSource, eta_text: str, note_text: str, zone: tzinfo
) -> Announcement:
    """One that is made before any report is held. There, taking back the time calls the outage off."""
    before = source.announcement
    if before and eta_text.strip().casefold() == _NONE:
        note = parse_note(note_text)
        new = Announcement(source.catalog.now, note="" if note.casefold() == _NONE else note, calls_off=True)
    else:
        new = build_announcement(source, eta_text, note_text, zone)
    if before and (before.eta, before.note, before.calls_off) == (new.eta, new.note, new.calls_off):
        raise RequestError("That has been announced already. Change the time or the note.")
    return replace(new, is_planned=True)


def _eta(text: str, source: CatalogSource, zone: tzinfo) -> datetime:
    now = source.catalog.now
    today = now.astimezone(zone).date()
    is_ahead = source.day is not None and source.day > source.catalog.today
    try:
        eta = DayClock.parse(text, "eta").on(source.day if source.day and is_ahead else today, zone)
    except ValueError:
        raise RequestError(f"{text!r} is not a time. Write 11:00, or '+1 02:00' for tomorrow.") from None
    if eta <= now:
        raise RequestError(f"{format_time(eta, zone)} has passed. For tomorrow, write '+1 {text}'.")
    deadline = _deadline(source)
    if deadline and eta > deadline:
        raise RequestError(
            f"{format_time(eta, zone, today)} is after the deadline, {format_time(deadline, zone, today)}, "
            "when the wait ends whatever readers have been promised. Announce a note with no time instead, "
            "and retry the source once its data has landed. "
            "Or cancel it, to tell them now that it is not coming."
        )
    return eta


def _deadline(source: CatalogSource) -> datetime | None:
    """When the first wait for it ends, of those that go on or are yet to begin."""
    waits = [need.sensor.wait for need in source.held if need.sensor]
    ends = [wait.gives_up_at for wait in waits if wait]
    if not ends and source.spec.until:
        own = [
            need
            for need in source.dependents
            if need.status.state.is_open and not need.delivery.row.setup.watched
        ]
        ends = [time_on_run_date(source.spec.until, need.day, need.delivery.row.zone) for need in own]
    return min(ends, default=None)

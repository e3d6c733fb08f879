"""The data that a report's preconditions share."""

from __future__ import annotations

from functools import cached_property

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard.request import (
    GuardAction,
    GuardDecision,
    SendRequest,
    Worker,
    is_started_by_desk,
)
from airflow_delayjobs.desk.guard.sending import find_revision_to_continue
from airflow_delayjobs.desk.model import slots
from airflow_delayjobs.desk.model.admin_actions import DayActions, Lineage
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import code_from_key, delivery_key, due_times_on
from airflow_delayjobs.desk.model.day_records import DeliveryRecord, PlannedRun
from airflow_delayjobs.desk.model.slots import Slot
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.readiness.wait_state import Wait


class SendContext:
    """The data for one pass through the preconditions.

    Nothing is read until a precondition needs it, and the book and the run states cache what they read.
    Only ``row_edits.reconcile_row`` replaces ``request`` and ``tracked``. It must come before any use of
    ``slot`` or ``key``, which depend on the request.
    """

    def __init__(self, request: SendRequest, worker: Worker) -> None:
        self.request = request
        self.worker = worker
        self.run_states = worker.run_states
        self.now = worker.now()
        self.approval = GuardDecision(GuardAction.SEND)
        """The decision if all the remaining preconditions are met."""

    @property
    def book(self) -> Book:
        return self.worker.book

    @cached_property
    def tracked(self) -> TrackedReport | None:
        return self.book.get_tracked_report(self.request.code)

    @property
    def calendar(self) -> CatalogCalendar | None:
        return self.book.get(CatalogCalendar)

    @cached_property
    def day(self) -> DayContext | None:
        """Return the run date's context, or None if the book has no calendar."""
        calendar, run_date = self.calendar, self.request.run.date
        return DayContext(run_date, calendar, self.book, self.run_states, self.now) if calendar else None

    @property
    def admin_actions(self) -> DayActions:
        """Return the admins' actions on this report or its sources, for the run date."""
        lineage = Lineage(self.request.code, self.request.row.setup.sources)
        return self.book.actions().for_day(self.request.run.date).for_report(lineage)

    @property
    def reissue_run(self) -> PlannedRun | None:
        """Return the desk's record of this run, if it is a reissue run."""
        reissues = self.book.day(self.request.run.date).reissues if self.request.is_reissue else []
        return next((planned for planned in reissues if planned.run == self.request.run_id), None)

    @property
    def delivery_record(self) -> DeliveryRecord | None:
        return self.book.day(self.request.run.date).deliveries.get(self.key)

    @cached_property
    def has_readers_left(self) -> bool:
        """Check whether this task continues a revision that some readers lack, as a retry does."""
        number = find_revision_to_continue(self.request, self.worker, self.key)
        is_asked = is_started_by_desk(self.request.run) or self.request.attempt.number > 1
        return bool(number and is_asked and self.book.missed(self.request.run.date, self.key, number))

    @cached_property
    def key(self) -> str:
        """Return the key of the delivery that the run is for."""
        code = self.request.code
        if not self.request.is_reissue:
            return delivery_key(code, self.slot.number if self.slot else 0)
        # The row may have other times by now, so the run's time does not identify the delivery.
        keys = self.reissue_run.deliveries if self.reissue_run else []
        return next((key for key in keys if code_from_key(key) == code), delivery_key(code, 0))

    @cached_property
    def slot(self) -> Slot | None:
        """Return the latest slot that was due by the run's time, or None for a run before the day's first."""
        request = self.request
        latest_due = max((due for due in request.due_times if due <= request.run.due), default=None)
        return next((slot for slot in self._find_slots() if slot.listed and slot.due == latest_due), None)

    def _find_slots(self) -> list[Slot]:
        request, run, book_times = self.request, self.request.run, self.request.due_times
        if not self.tracked:
            return slots.initial_slots(request.due_times, run.due)
        # The worker may have read an edit that the desk has not, or be on a bundle from before one.
        tracked = self.tracked.with_debounced_edit(self.now)
        if tracked.row.setup.schedule != request.row.setup.schedule:
            calendar = self.calendar
            book_times = due_times_on(calendar.dues, tracked.row.setup, run.date) if calendar else []
        day_slots = tracked.slots_on(run.date, book_times)
        if sorted(slot.due for slot in day_slots if slot.listed) == request.due_times:
            return day_slots
        return slots.slots_after_edit(day_slots, request.due_times, run.due, owed_since=None)

    def read_wait(self, source: str) -> Wait | None:
        """Return what the source's sensor has published in this run."""
        return self.run_states.wait(self.request.run_id, self.request.sensors[source])

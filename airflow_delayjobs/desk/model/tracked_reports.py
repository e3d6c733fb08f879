"""The reports as the book tracks them, and how edits of the list are debounced and applied."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Annotated

from airflow_delayjobs.common.storage.record import AS_TEXT, IsoDate, IsoDatetime
from airflow_delayjobs.desk.model import slots
from airflow_delayjobs.desk.model.catalog_spec import (
    CatalogSpec,
    DueTimes,
    ReportSetup,
    ReportSpec,
    RowCondition,
    due_times_on,
)
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, EDIT_RETENTION, TRANSFER_WINDOW
from airflow_delayjobs.desk.model.slots import Slot


@dataclass(frozen=True)
class PendingEdit:
    """An edit of a report's row that has not taken effect yet.

    :param slots: The slots that the report gets when it does.
    :param added_at: When a new row was added, if it was edited again before the addition took effect.
    """

    row: ReportSpec
    condition: Annotated[RowCondition, AS_TEXT]
    seen_at: IsoDatetime
    slots: dict[str, list[Slot]] = field(default_factory=dict)
    added_at: IsoDatetime | None = None


@dataclass(frozen=True)
class TrackedReport:
    """A report as the book tracks it.

    :param row: The last valid version that outlasted the debounce.
    :param since: When it was added to the catalog.
    :param changed_at: When the latest edit of its setup or condition was first seen.
    :param former: Its recent earlier setups.
    :param edit: What the catalog says now, if that has not taken effect yet.
    :param slots: By run date, its slots where an edit made them differ from ``initial_slots``.
    :param edited_at: When the latest edit of any kind was first seen.
    :param left_at: When its removal took effect.
    :param left_open: The run dates that were still open when the desk first saw its removal.
    :param arrived_at: When the desk first saw it here. Set only while it may still turn out to be a transfer.
    :param awaits_move: Another catalog has it too, and it waits to see whether that one removes it.
    :param came_from: The catalog that it recently moved from.
    :param left_dags: By DAG id, when it left each DAG that it had in other catalogs.
    :param moved_to: The catalog that it moved to, which is now responsible for it.
    """

    row: ReportSpec
    since: IsoDatetime
    condition: Annotated[RowCondition, AS_TEXT] = RowCondition.GOOD
    changed_at: IsoDatetime | None = None
    former: list[ReportSetup] = field(default_factory=list)
    edit: PendingEdit | None = None
    slots: dict[str, list[Slot]] = field(default_factory=dict)
    edited_at: IsoDatetime | None = None
    left_at: IsoDatetime | None = None
    left_open: list[IsoDate] = field(default_factory=list)
    arrived_at: IsoDatetime | None = None
    awaits_move: bool = False
    came_from: str = ""
    left_dags: dict[str, IsoDatetime] = field(default_factory=dict)
    moved_to: str = ""

    @property
    def is_being_edited(self) -> bool:
        edit = self.edit
        return edit is not None and (edit.row.setup, edit.condition) != (self.row.setup, self.condition)

    @property
    def is_missing_from_list(self) -> bool:
        """Check whether the row is gone from the list, even if the removal has not taken effect."""
        return (self.edit.condition if self.edit else self.condition) is RowCondition.REMOVED

    @property
    def all_setups(self) -> list[ReportSetup]:
        """Return every setup that a run may have for this report: current, former and pending."""
        return [self.row.setup, *self.former, *([self.edit.row.setup] if self.edit else [])]

    def slots_on(self, day: date, due_times: Sequence[datetime]) -> list[Slot]:
        """Return the day's slots, given its due times under the current setup."""
        return self.slots.get(str(day)) or slots.initial_slots(due_times, self.since)

    def may_be_in_run(self, dag_id: str, due: datetime) -> bool:
        """Check whether a run's task can be this report's. A catalog that it left may reuse its code."""
        left_at = self.left_dags.get(dag_id)
        return left_at is None or due <= left_at + TRANSFER_WINDOW

    def moved_from(self, catalog: str, now: datetime) -> TrackedReport:
        """Return the report as its new catalog's book first stores it."""
        left_dags = {setup.dag_id: now for setup in self.all_setups if not setup.watched} | self.left_dags
        return replace(self, edit=None, arrived_at=None, came_from=catalog, left_dags=left_dags, moved_to="")

    def with_debounced_edit(self, now: datetime) -> TrackedReport:
        """Apply the pending edit if it has outlasted the debounce."""
        edit = self.edit
        if not edit or now < edit.seen_at + EDIT_DEBOUNCE:
            return self
        if not self.is_being_edited:
            return replace(self, row=edit.row, edit=None)
        return replace(
            self,
            row=edit.row,
            since=self._since_after(edit),
            condition=edit.condition,
            changed_at=edit.seen_at,
            former=self._setups_other_than(edit.row.setup),
            edit=None,
            slots=edit.slots,
            left_at=now if edit.condition is RowCondition.REMOVED else None,
            moved_to="",
        )

    def with_row(self, row: ReportSpec, condition: RowCondition, seen_at: datetime) -> TrackedReport:
        """Record what the catalog now says about the report, as a pending edit if it differs."""
        latest = (self.edit.row, self.edit.condition) if self.edit else (self.row, self.condition)
        if (row, condition) == latest:
            return self
        is_undone = (row, condition) == (self.row, self.condition)
        is_being_added = self.condition is RowCondition.REMOVED and latest[1] is not RowCondition.REMOVED
        added_at = self._since_after(self.edit) if self.edit and is_being_added else None
        edit = None if is_undone else PendingEdit(row, condition, seen_at, added_at=added_at)
        edited = replace(self, edit=edit, edited_at=seen_at)
        if condition is RowCondition.GOOD:  # It may be back in a DAG that it had left.
            left_dags = {dag_id: at for dag_id, at in self.left_dags.items() if dag_id != row.setup.dag_id}
            edited = replace(edited, left_dags=left_dags)
        if not self.is_being_edited:
            return edited
        # Airflow may have created runs from an edit that did not last.
        return replace(edited, former=self._setups_other_than(self.row.setup), changed_at=seen_at)

    def with_slots_for_edit(self, due_times: Mapping[str, DueTimes], now: datetime) -> TrackedReport:
        """Compute the pending edit's slots in advance, since a worker that applies it has no calendar."""
        edit = self.edit
        if not edit or not self.is_being_edited:
            return self
        days = map(date.fromisoformat, due_times.get(edit.row.setup.schedule, {}))
        slots_by_day = {}
        for day in (day for day in days if day <= edit.row.run_date_of(now)):
            before = self.slots_on(day, due_times_on(due_times, self.row.setup, day))
            owed_since = self.since if day == edit.row.run_date_of(edit.seen_at) else None
            if self.condition is RowCondition.REMOVED:  # A restored row is treated like a new one.
                before, owed_since = [replace(slot, owed=False) for slot in before], None
            times = due_times_on(due_times, edit.row.setup, day)
            after = slots.slots_after_edit(before, times, edit.added_at or edit.seen_at, owed_since)
            if after != slots.initial_slots(times, self._since_after(edit)):
                slots_by_day[str(day)] = after
        return replace(self, edit=replace(edit, slots=slots_by_day))

    def _since_after(self, edit: PendingEdit) -> datetime:
        return (edit.added_at or edit.seen_at) if self.condition is RowCondition.REMOVED else self.since

    def _setups_other_than(self, setup: ReportSetup) -> list[ReportSetup]:
        setups = self.all_setups
        return [other for index, other in enumerate(setups) if other != setup and other not in setups[:index]]


def sync_tracked_reports(
    tracked: Mapping[str, TrackedReport],
    spec: CatalogSpec,
    seen_at: datetime,
    now: datetime,
    is_new: bool = False,
) -> dict[str, TrackedReport]:
    """Update the tracked reports from a catalog that has been unchanged since ``seen_at``.

    :param spec: Its ``dues`` must also cover the schedules of the tracked reports.
    :param is_new: The book has never had rows, so new rows take effect without a debounce.
    """
    rows = {}
    for code in {**spec.rows, **tracked}:
        if code in tracked:
            report = tracked[code]
        else:
            row = spec.rows[code]
            report = TrackedReport(row, seen_at, row_condition(row) if is_new else RowCondition.REMOVED)
        report = report.with_row(*_find_listed_row(code, report, spec), seen_at)
        rows[code] = report.with_slots_for_edit(spec.due_times, now).with_debounced_edit(now)
    return rows


def row_condition(row: ReportSpec) -> RowCondition:
    return RowCondition.BAD if row.is_bad else RowCondition.GOOD


def _find_listed_row(code: str, report: TrackedReport, spec: CatalogSpec) -> tuple[ReportSpec, RowCondition]:
    """Return a report's row and condition. A row that turns bad keeps its last valid version."""
    row = spec.rows.get(code)
    if row and (not row.is_bad or report.row.is_bad or report.condition is RowCondition.REMOVED):
        return row, row_condition(row)
    # If a row vanishes while another row's code is unreadable, they are probably the same row.
    is_bad = code in spec.bad or ("" in spec.bad and report.condition is not RowCondition.REMOVED)
    return report.row, RowCondition.BAD if is_bad else RowCondition.REMOVED


def with_days_left_open(
    before: Mapping[str, TrackedReport], after: Mapping[str, TrackedReport], days: list[date]
) -> dict[str, TrackedReport]:
    """Record the open ``days`` on each newly removed report, for its new desk if it has moved."""
    rows = dict(after)
    for code, report in after.items():
        if not report.is_missing_from_list:
            rows[code] = replace(report, left_open=[])
        elif code in before and not before[code].is_missing_from_list:
            rows[code] = replace(report, left_open=days)
    return rows


def without_old_edits(
    rows: Mapping[str, TrackedReport], processed_until: datetime
) -> dict[str, TrackedReport]:
    """Drop the edits that no run can depend on any more, and the rows that were removed as long ago."""
    kept = {}
    for code, report in rows.items():
        if not report.changed_at or report.edit or processed_until - report.changed_at <= EDIT_RETENTION:
            kept[code] = report
        elif report.condition is not RowCondition.REMOVED:
            kept[code] = replace(report, changed_at=None, former=[], slots={}, came_from="", left_dags={})
    return kept

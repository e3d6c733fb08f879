"""The rows as the book knows them, and how it takes in an edit of the list."""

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
    """What the list says of a report, until that counts. It has the ``slots`` that the report then gets.

    :param added_at: When a new row came into the list, if it was edited again before that counted.
    """

    row: ReportSpec
    condition: Annotated[RowCondition, AS_TEXT]
    seen_at: IsoDatetime
    slots: dict[str, list[Slot]] = field(default_factory=dict)
    added_at: IsoDatetime | None = None


@dataclass(frozen=True)
class TrackedReport:
    """A report as the book knows it.

    :param row: The last good form that stood for long enough.
    :param since: When it came into the catalog.
    :param changed_at: When the latest edit of its setup or condition was first seen.
    :param former: The setups that it has had lately.
    :param edit: What the catalog says now, if that does not count yet.
    :param slots: By run date, where an edit has left them other than in the order of its times.
    :param edited_at: When the latest edit of any kind was first seen.
    :param left_at: When the desk took in its removal.
    :param left_open: The run dates that were still open when the desk first saw its removal.
    :param arrived_at: When the desk first saw it here, while it may yet prove to have moved.
    :param awaits_move: Another catalog has it too, and it waits to see whether that one lets it go.
    :param came_from: The catalog that it has lately moved from.
    :param left_dags: By id, when it left each DAG that it had in other catalogs.
    :param moved_to: The catalog that it has moved to, which now speaks for it.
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
        """Whether the list lacks it, though that may not count yet."""
        return (self.edit.condition if self.edit else self.condition) is RowCondition.REMOVED

    @property
    def all_setups(self) -> list[ReportSetup]:
        """Those under which some run may hold it."""
        return [self.row.setup, *self.former, *([self.edit.row.setup] if self.edit else [])]

    def slots_on(self, day: date, dues: Sequence[datetime]) -> list[Slot]:
        """Its slots, given the day's due times under its present setup."""
        return self.slots.get(str(day)) or slots.initial_slots(dues, self.since)

    def may_be_in_run(self, dag_id: str, due: datetime) -> bool:
        """A catalog that it has left may give its code to another report, whose task then has the same id."""
        left_at = self.left_dags.get(dag_id)
        return left_at is None or due <= left_at + TRANSFER_WINDOW

    def moved_from(self, catalog: str, now: datetime) -> TrackedReport:
        """The row as the book of its new catalog first has it."""
        left_dags = {setup.dag_id: now for setup in self.all_setups if not setup.watched} | self.left_dags
        return replace(self, edit=None, arrived_at=None, came_from=catalog, left_dags=left_dags, moved_to="")

    def with_debounced_edit(self, now: datetime) -> TrackedReport:
        """The row with its edit made, if that has stood long enough."""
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
            former=self._others(edit.row.setup),
            edit=None,
            slots=edit.slots,
            left_at=now if edit.condition is RowCondition.REMOVED else None,
            moved_to="",
        )

    def with_row(self, row: ReportSpec, condition: RowCondition, seen_at: datetime) -> TrackedReport:
        """The row once the catalog has been seen to say this."""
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
        # The parser may have made runs from an edit that did not last.
        return replace(edited, former=self._others(self.row.setup), changed_at=seen_at)

    def with_slots_for_edit(self, dues: Mapping[str, DueTimes], now: datetime) -> TrackedReport:
        """Work out now what its edit does to each day so far: a worker that settles it has no calendar."""
        edit = self.edit
        if not edit or not self.is_being_edited:
            return self
        days = map(date.fromisoformat, dues.get(edit.row.setup.schedule, {}))
        found = {}
        for day in (day for day in days if day <= edit.row.run_date_of(now)):
            before = self.slots_on(day, due_times_on(dues, self.row.setup, day))
            owed_since = self.since if day == edit.row.run_date_of(edit.seen_at) else None
            if self.condition is RowCondition.REMOVED:  # Coming back, it is owed no more than a new row is.
                before, owed_since = [replace(slot, owed=False) for slot in before], None
            times = due_times_on(dues, edit.row.setup, day)
            after = slots.slots_after_edit(before, times, edit.added_at or edit.seen_at, owed_since)
            if after != slots.initial_slots(times, self._since_after(edit)):
                found[str(day)] = after
        return replace(self, edit=replace(edit, slots=found))

    def _since_after(self, edit: PendingEdit) -> datetime:
        return (edit.added_at or edit.seen_at) if self.condition is RowCondition.REMOVED else self.since

    def _others(self, setup: ReportSetup) -> list[ReportSetup]:
        every = self.all_setups
        return [one for place, one in enumerate(every) if one != setup and one not in every[:place]]


def sync_tracked_reports(
    known: Mapping[str, TrackedReport],
    plan: CatalogSpec,
    seen_at: datetime,
    now: datetime,
    is_new: bool = False,
) -> dict[str, TrackedReport]:
    """The book's rows after a reading of the catalog, which has said this since ``seen_at``.

    :param plan: Its ``dues`` must cover the schedules that the known rows have, too.
    :param is_new: The book has had no rows, so there is nothing that an edit could take away.
    """
    rows = {}
    for code in {**plan.rows, **known}:
        if code in known:
            one = known[code]
        else:
            row = plan.rows[code]
            one = TrackedReport(row, seen_at, row_condition(row) if is_new else RowCondition.REMOVED)
        one = one.with_row(*_as_listed(code, one, plan), seen_at)
        rows[code] = one.with_slots_for_edit(plan.dues, now).with_debounced_edit(now)
    return rows


def row_condition(row: ReportSpec) -> RowCondition:
    return RowCondition.BAD if row.is_bad else RowCondition.GOOD


def _as_listed(code: str, known: TrackedReport, plan: CatalogSpec) -> tuple[ReportSpec, RowCondition]:
    """A row that turns bad keeps its last good form, which says more."""
    row = plan.rows.get(code)
    if row and (not row.is_bad or known.row.is_bad or known.condition is RowCondition.REMOVED):
        return row, row_condition(row)
    # A row that has vanished while another cannot be read is most likely that one.
    is_bad = code in plan.bad or ("" in plan.bad and known.condition is not RowCondition.REMOVED)
    return known.row, RowCondition.BAD if is_bad else RowCondition.REMOVED


def with_days_left_open(
    before: Mapping[str, TrackedReport], after: Mapping[str, TrackedReport], days: list[date]
) -> dict[str, TrackedReport]:
    """This desk owes nothing for a row that is taken out. If it has moved, its new desk owes those days."""
    rows = dict(after)
    for code, known in after.items():
        if not known.is_missing_from_list:
            rows[code] = replace(known, left_open=[])
        elif code in before and not before[code].is_missing_from_list:
            rows[code] = replace(known, left_open=days)
    return rows


def without_old_edits(rows: Mapping[str, TrackedReport], accounted_to: datetime) -> dict[str, TrackedReport]:
    """Forget the edits that no run can concern any more, and the rows that were taken out as long ago."""
    kept = {}
    for code, one in rows.items():
        if not one.changed_at or one.edit or accounted_to - one.changed_at <= EDIT_RETENTION:
            kept[code] = one
        elif one.condition is not RowCondition.REMOVED:
            kept[code] = replace(one, changed_at=None, former=[], slots={}, came_from="", left_dags={})
    return kept

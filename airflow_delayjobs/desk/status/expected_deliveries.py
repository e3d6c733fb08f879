"""Which deliveries are owed on a run date, and which runs may hold each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Any

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model import slots
from airflow_delayjobs.desk.model.admin_actions import DayActions, Lineage
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, ManualRuns, Transfers
from airflow_delayjobs.desk.model.catalog_spec import (
    ReportSetup,
    ReportSpec,
    RowCondition,
    code_from_key,
    delivery_key,
    due_times_on,
    split_delivery_key,
)
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.day_records import DayRecord, DeliveryRecord, PlannedRun
from airflow_delayjobs.desk.model.run_states import SKIPPED_BY_GUARD, RunId, RunStates, SensorTask
from airflow_delayjobs.desk.model.slots import Slot
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport

_Times = Sequence[tuple[ReportSetup, dict[int, datetime]]]
"""Each setup that a row has or has lately had, with its due times by slot."""


@dataclass(frozen=True)
class Inputs:
    """The deliveries that a report needs first on a run date.

    :param is_unsure: The row of one is being edited, so it may or may not be due.
    :param has_bad_row: The row of one cannot be read at all.
    """

    deliveries: Sequence[ExpectedDelivery] = ()
    is_unsure: bool = False
    has_bad_row: bool = False

    @cached_property
    def keys(self) -> list[str]:
        """With those of their own inputs, and so on."""
        return sorted({key for owed in self.deliveries for key in (owed.key, *owed.inputs.keys)})


_NO_INPUTS = Inputs()


@dataclass(frozen=True)
class ExpectedDelivery:
    """One delivery.

    :param key: Its name within the run date.
    :param is_listed: The list still has it at this time on this day.
    :param runs: Those that may hold it, oldest first, each with the setup that it knows the report by.
    :param is_asked: Someone started one of them by hand.
    :param record: What the book has of it.
    """

    key: str
    report: TrackedReport
    due: datetime
    is_listed: bool
    runs: dict[RunId, ReportSetup]
    is_requested: bool
    record: DeliveryRecord | None
    promised: datetime | None
    inputs: Inputs = _NO_INPUTS

    @cached_property
    def sources(self) -> list[str]:
        """Its row's, and those of the reports that it needs."""
        inherited = (source for owed in self.inputs.deliveries for source in owed.sources)
        return list(dict.fromkeys([*self.row.setup.sources, *inherited]))

    @property
    def lineage(self) -> Lineage:
        return Lineage(code_from_key(self.key), self.sources, self.inputs.keys)

    @property
    def row(self) -> ReportSpec:
        return self.report.row

    @property
    def was_mentioned(self) -> bool:
        return self.record is not None and self.record.was_mentioned

    def new_record(self) -> DeliveryRecord:
        return DeliveryRecord(
            self.row.code, self.row.name, self.due, sources=self.sources, inputs=self.inputs.keys
        )


@dataclass
class DayContext:
    """One run date, as the book and the facts show it at ``now``.

    :param statuses: By key, those that have been worked out, like ``corrections``. Packs ask again.
    """

    date: date
    calendar: CatalogCalendar
    book: Book
    run_states: RunStates
    now: datetime
    statuses: dict[str, Any] = field(default_factory=dict)
    corrections: dict[str, CorrectionState | None] = field(default_factory=dict)
    _as_inputs: dict[str, list[ExpectedDelivery]] = field(default_factory=dict)

    @cached_property
    def record(self) -> DayRecord:
        return self.book.day(self.date)

    @cached_property
    def actions(self) -> DayActions:
        return self.book.actions().for_day(self.date)

    def actions_on(self, owed: ExpectedDelivery) -> DayActions:
        return self.actions.for_report(owed.lineage) if self.actions else self.actions

    @property
    def is_in_calendar(self) -> bool:
        """Whether the book still has its due times."""
        return any(str(self.date) in by_day for by_day in self.calendar.dues.values())

    def inputs_of(self, needs: Sequence[str], due: datetime) -> Inputs:
        """Of each report, the latest delivery that is due by then, or else the day's first."""
        deliveries, is_unsure = [], False
        for code in needs:
            known = self.book.row(code)
            is_unsure |= known is not None and (known.is_being_edited or known.awaits_move)
            theirs = self._listed(code, known) if known and not known.moved_to else []
            earlier = [owed for owed in theirs if owed.due <= due]
            deliveries += earlier[-1:] or theirs[:1]
        return Inputs(deliveries, is_unsure, any(code in self.calendar.untimed for code in needs))

    def _listed(self, code: str, known: TrackedReport) -> list[ExpectedDelivery]:
        """The earliest comes first."""
        if code not in self._as_inputs:
            self._as_inputs[code] = []  # In the middle of an edit, two rows of the book may need each other.
            found = (owed for owed in self.expected_deliveries(code, known) if owed.is_listed)
            self._as_inputs[code] = sorted(found, key=lambda owed: owed.due)
        return self._as_inputs[code]

    def expected_deliveries(self, code: str, known: TrackedReport) -> Iterator[ExpectedDelivery]:
        """A row's deliveries: those of its slots, those that someone asked for, and those on record."""
        dues = self.due_times(known.row.setup)
        by_number = {slot.number: slot for slot in known.slots_on(self.date, dues)}
        own_setups = [setup for setup in known.all_setups if not setup.watched]
        times = [(setup, self._times(known, setup, list(by_number.values()))) for setup in own_setups]
        manual_runs = self._manual_runs(known.row, times)
        listed = {number: slot for number, slot in by_number.items() if slot.listed}

        for number in sorted({*listed, *manual_runs, *self._recorded_slots[code]}):
            key = delivery_key(code, number)
            slot, record, asked = (
                listed.get(number),
                self.record.deliveries.get(key),
                manual_runs.get(number, {}),
            )
            known_time = slot or record
            due = known_time.due if known_time else min(asked.values())
            owed = ExpectedDelivery(
                key=key,
                report=known,
                due=due,
                is_listed=slot is not None,
                runs=self._runs(key, known, times, asked),
                is_requested=bool(asked),
                record=record,
                promised=self._promised(known.row, dues.index(due) if slot and due in dues else 0),
                inputs=self.inputs_of(known.row.setup.needs, due) if known.row.setup.needs else _NO_INPUTS,
            )
            if record or asked or (slot and self._is_owed(owed, slot)):
                yield owed

    def due_times(self, setup: ReportSetup) -> list[datetime]:
        return due_times_on(self.calendar.dues, setup, self.date)

    def task_states(self, run: RunId, setup: ReportSetup) -> list[str | None]:
        """Those of the report's task in a run: one for each copy, and none if the run lacks it."""
        return self.run_states.task_states(run).get(setup.task_id, [])

    def sensors(self, run: RunId, sources: Collection[str]) -> dict[str, SensorTask]:
        plans = self.calendar.sources
        return {source: SensorTask.of(self.run_states, run, plans[source].sensor) for source in sources}

    def has_report(self, run: RunId, setup: ReportSetup) -> bool:
        """Whether the run has the report's task, and that has not left the sending to another run."""
        states = set(self.task_states(run, setup))
        if states <= {"removed"}:
            return False
        if states != {"skipped"}:
            return True
        is_called_off = any(sensor.state == "skipped" for sensor in self.sensors(run, setup.sources).values())
        return is_called_off or self.run_states.skip_reason(run, setup.task_id) != SKIPPED_BY_GUARD

    def make_ups_of(self, key: str) -> list[PlannedRun]:
        return self._make_ups.get(key, [])

    def reissues_of(self, key: str) -> list[PlannedRun]:
        return self._reissues.get(key, [])

    @cached_property
    def _make_ups(self) -> dict[str, list[PlannedRun]]:
        return _by_delivery(self.record.make_ups)

    @cached_property
    def _reissues(self) -> dict[str, list[PlannedRun]]:
        return _by_delivery(self.record.reissues)

    @cached_property
    def _recorded_slots(self) -> dict[str, set[int]]:
        found = defaultdict(set)
        for code, number in map(split_delivery_key, self.record.deliveries):
            found[code].add(number)
        return found

    def _times(self, known: TrackedReport, setup: ReportSetup, found: Sequence[Slot]) -> dict[int, datetime]:
        if setup.schedule == known.row.setup.schedule:
            return {slot.number: slot.due for slot in found if slot.listed}
        return {slot.number: due for due, slot in slots.match_slots(found, self.due_times(setup)).items()}

    def _promised(self, row: ReportSpec, place: int) -> datetime | None:
        return (
            time_on_run_date(row.promised[place], self.date, row.zone) if place < len(row.promised) else None
        )

    def _manual_runs(self, row: ReportSpec, times: _Times) -> dict[int, dict[RunId, datetime]]:
        """By slot. A manual run stands for the latest time that was due by its own, or for slot 0."""
        found: dict[int, dict[RunId, datetime]] = defaultdict(dict)
        for setup, dues in times:
            asked = self.book.get(ManualRuns, setup.dag_id) or ManualRuns()
            for run_id, due in asked.runs.items():
                run = RunId(setup.dag_id, run_id)
                if row.run_date_of(due) == self.date and self.task_states(run, setup):
                    earlier = [(its_due, number) for number, its_due in dues.items() if its_due <= due]
                    found[max(earlier)[1] if earlier else 0][run] = due
        return found

    def _runs(
        self, key: str, known: TrackedReport, times: _Times, manual: Collection[RunId]
    ) -> dict[RunId, ReportSetup]:
        _, number = split_delivery_key(key)
        oldest_first = times[::-1]
        scheduled = [
            RunId.scheduled(setup.dag_id, dues[number])
            for setup, dues in oldest_first
            if number in dues and dues[number] <= self.now and known.may_be_in_run(setup.dag_id, dues[number])
        ]
        make_ups = [make_up.run for make_up in self.make_ups_of(key)]
        by_dag = {setup.dag_id: setup for setup, _ in oldest_first}
        return {run: by_dag[run.dag_id] for run in [*scheduled, *make_ups, *manual] if run.dag_id in by_dag}

    def _is_owed(self, owed: ExpectedDelivery, slot: Slot) -> bool:
        """A time that came into the list too late is owed all the same, if its run has it or still waits."""
        known = owed.report
        if known.condition is RowCondition.REMOVED or self._is_in_another_book(owed):
            return False
        if slot.owed or any(self.has_report(run, setup) for run, setup in owed.runs.items()):
            return True
        if known.changed_at and owed.row.run_date_of(known.changed_at) > self.date:
            return False
        sensors = (one for run in owed.runs for one in self.sensors(run, self.calendar.sources).values())
        return any(not sensor.ended for sensor in sensors)

    def _is_in_another_book(self, owed: ExpectedDelivery) -> bool:
        """A report that has moved here has left its closed days behind, and they may be open for others."""
        moves = self.book.get(Transfers) if owed.report.came_from else None
        origins = moves.origins.get(code_from_key(owed.key), []) if moves else []
        return any(origin.keeps(self.date) for origin in origins)


def _by_delivery(runs: Sequence[PlannedRun]) -> dict[str, list[PlannedRun]]:
    found = defaultdict(list)
    for run in runs:
        for key in run.deliveries:
            found[key].append(run)
    return found

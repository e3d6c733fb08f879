"""The deliveries that are expected on a run date, and the runs that may send each."""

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

_DueTimesBySetup = Sequence[tuple[ReportSetup, dict[int, datetime]]]
"""Each current or recent setup of a report, with its due times by slot number."""


@dataclass(frozen=True)
class Inputs:
    """The deliveries that a pack needs first on a run date.

    :param is_unsure: An input's row is being edited or transferred, so it may or may not be due.
    :param has_bad_row: An input's row cannot be parsed at all.
    """

    deliveries: Sequence[ExpectedDelivery] = ()
    is_unsure: bool = False
    has_bad_row: bool = False

    @cached_property
    def keys(self) -> list[str]:
        """Return the keys of the inputs, including indirect ones."""
        return sorted({key for delivery in self.deliveries for key in (delivery.key, *delivery.inputs.keys)})


_NO_INPUTS = Inputs()


@dataclass(frozen=True)
class ExpectedDelivery:
    """One delivery that is scheduled, requested by hand, or already recorded.

    :param key: Identifies it within the run date.
    :param is_listed: The list still has this due time on this day.
    :param runs: The runs that may send it, oldest first, each with the setup that the report has in that run.
    :param is_requested: One of those runs was started by hand.
    :param record: Its stored record, if any.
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
        """Return the report's own sources and those of its inputs."""
        inherited = (source for delivery in self.inputs.deliveries for source in delivery.sources)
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
    """A cached view of one run date, from the book and the run states at ``now``.

    :param statuses: The delivery statuses computed so far, by key. Packs look up those of their inputs.
    :param corrections: The same cache for the correction states of inputs.
    """

    date: date
    calendar: CatalogCalendar
    book: Book
    run_states: RunStates
    now: datetime
    statuses: dict[str, Any] = field(default_factory=dict)
    corrections: dict[str, CorrectionState | None] = field(default_factory=dict)
    _listed_by_code: dict[str, list[ExpectedDelivery]] = field(default_factory=dict)

    @cached_property
    def record(self) -> DayRecord:
        return self.book.day(self.date)

    @cached_property
    def actions(self) -> DayActions:
        return self.book.actions().for_day(self.date)

    def actions_on(self, delivery: ExpectedDelivery) -> DayActions:
        return self.actions.for_report(delivery.lineage) if self.actions else self.actions

    @property
    def is_in_calendar(self) -> bool:
        """Check whether the book still has the day's due times."""
        return any(str(self.date) in by_day for by_day in self.calendar.dues.values())

    def find_inputs(self, needs: Sequence[str], due: datetime) -> Inputs:
        """Select each needed report's latest delivery that is due by then, or else its first of the day."""
        deliveries, is_unsure = [], False
        for code in needs:
            report = self.book.get_tracked_report(code)
            is_unsure |= report is not None and (report.is_being_edited or report.awaits_move)
            listed = self._listed_deliveries(code, report) if report and not report.moved_to else []
            earlier = [delivery for delivery in listed if delivery.due <= due]
            deliveries += earlier[-1:] or listed[:1]
        return Inputs(deliveries, is_unsure, any(code in self.calendar.untimed for code in needs))

    def _listed_deliveries(self, code: str, report: TrackedReport) -> list[ExpectedDelivery]:
        """Return a report's listed deliveries, earliest first."""
        if code not in self._listed_by_code:
            self._listed_by_code[code] = []  # Stops recursion: during an edit, two rows may need each other.
            listed = (delivery for delivery in self.expected_deliveries(code, report) if delivery.is_listed)
            self._listed_by_code[code] = sorted(listed, key=lambda delivery: delivery.due)
        return self._listed_by_code[code]

    def expected_deliveries(self, code: str, report: TrackedReport) -> Iterator[ExpectedDelivery]:
        """Yield a report's deliveries: those of its slots, of manual runs, and those already recorded."""
        due_times = self.due_times(report.row.setup)
        by_number = {slot.number: slot for slot in report.slots_on(self.date, due_times)}
        own_setups = [setup for setup in report.all_setups if not setup.watched]
        times = [
            (setup, self._due_times_by_slot(report, setup, list(by_number.values()))) for setup in own_setups
        ]
        manual_runs = self._manual_runs(report.row, times)
        listed = {number: slot for number, slot in by_number.items() if slot.listed}

        for number in sorted({*listed, *manual_runs, *self._recorded_slots[code]}):
            key = delivery_key(code, number)
            slot, record = listed.get(number), self.record.deliveries.get(key)
            manual = manual_runs.get(number, {})
            timed = slot or record
            due = timed.due if timed else min(manual.values())
            delivery = ExpectedDelivery(
                key=key,
                report=report,
                due=due,
                is_listed=slot is not None,
                runs=self._find_runs(key, report, times, manual),
                is_requested=bool(manual),
                record=record,
                promised=self._promised(report.row, due_times.index(due) if slot and due in due_times else 0),
                inputs=self.find_inputs(report.row.setup.needs, due)
                if report.row.setup.needs
                else _NO_INPUTS,
            )
            if record or manual or (slot and self._is_expected(delivery, slot)):
                yield delivery

    def due_times(self, setup: ReportSetup) -> list[datetime]:
        return due_times_on(self.calendar.dues, setup, self.date)

    def task_states(self, run: RunId, setup: ReportSetup) -> list[str | None]:
        """Return the state of each instance of the report's task in a run, or [] if the run lacks it."""
        return self.run_states.task_states(run).get(setup.task_id, [])

    def sensors(self, run: RunId, sources: Collection[str]) -> dict[str, SensorTask]:
        specs = self.calendar.sources
        return {source: SensorTask.of(self.run_states, run, specs[source].sensor) for source in sources}

    def has_report(self, run: RunId, setup: ReportSetup) -> bool:
        """Check whether the run has the report's task, and the guard did not make that task skip."""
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
        return _group_by_delivery(self.record.make_ups)

    @cached_property
    def _reissues(self) -> dict[str, list[PlannedRun]]:
        return _group_by_delivery(self.record.reissues)

    @cached_property
    def _recorded_slots(self) -> dict[str, set[int]]:
        by_code = defaultdict(set)
        for code, number in map(split_delivery_key, self.record.deliveries):
            by_code[code].add(number)
        return by_code

    def _due_times_by_slot(
        self, report: TrackedReport, setup: ReportSetup, day_slots: Sequence[Slot]
    ) -> dict[int, datetime]:
        if setup.schedule == report.row.setup.schedule:
            return {slot.number: slot.due for slot in day_slots if slot.listed}
        return {slot.number: due for due, slot in slots.match_slots(day_slots, self.due_times(setup)).items()}

    def _promised(self, row: ReportSpec, index: int) -> datetime | None:
        return (
            time_on_run_date(row.promised[index], self.date, row.zone) if index < len(row.promised) else None
        )

    def _manual_runs(self, row: ReportSpec, times: _DueTimesBySetup) -> dict[int, dict[RunId, datetime]]:
        """Group manual runs by slot. Each counts for the latest due time not after its own, or for slot 0."""
        by_slot: dict[int, dict[RunId, datetime]] = defaultdict(dict)
        for setup, due_times in times:
            manual = self.book.get(ManualRuns, setup.dag_id) or ManualRuns()
            for run_id, due in manual.runs.items():
                run = RunId(setup.dag_id, run_id)
                if row.run_date_of(due) == self.date and self.task_states(run, setup):
                    earlier = [
                        (slot_due, number) for number, slot_due in due_times.items() if slot_due <= due
                    ]
                    by_slot[max(earlier)[1] if earlier else 0][run] = due
        return by_slot

    def _find_runs(
        self, key: str, report: TrackedReport, times: _DueTimesBySetup, manual: Collection[RunId]
    ) -> dict[RunId, ReportSetup]:
        _, number = split_delivery_key(key)
        oldest_first = times[::-1]
        scheduled = [
            RunId.scheduled(setup.dag_id, due_times[number])
            for setup, due_times in oldest_first
            if number in due_times
            and due_times[number] <= self.now
            and report.may_be_in_run(setup.dag_id, due_times[number])
        ]
        make_ups = [make_up.run for make_up in self.make_ups_of(key)]
        by_dag = {setup.dag_id: setup for setup, _ in oldest_first}
        return {run: by_dag[run.dag_id] for run in [*scheduled, *make_ups, *manual] if run.dag_id in by_dag}

    def _is_expected(self, delivery: ExpectedDelivery, slot: Slot) -> bool:
        """Check whether a slot is expected. One added too late still is, if its run has the task or waits."""
        report = delivery.report
        if report.condition is RowCondition.REMOVED or self._is_in_another_book(delivery):
            return False
        if slot.owed or any(self.has_report(run, setup) for run, setup in delivery.runs.items()):
            return True
        if report.changed_at and delivery.row.run_date_of(report.changed_at) > self.date:
            return False
        sensors = (
            sensor for run in delivery.runs for sensor in self.sensors(run, self.calendar.sources).values()
        )
        return any(not sensor.ended for sensor in sensors)

    def _is_in_another_book(self, delivery: ExpectedDelivery) -> bool:
        """Check whether the run date stayed in the book of a catalog that the report moved from."""
        transfers = self.book.get(Transfers) if delivery.report.came_from else None
        origins = transfers.origins.get(code_from_key(delivery.key), []) if transfers else []
        return any(origin.still_holds(self.date) for origin in origins)


def _group_by_delivery(runs: Sequence[PlannedRun]) -> dict[str, list[PlannedRun]]:
    by_key = defaultdict(list)
    for run in runs:
        for key in run.deliveries:
            by_key[key].append(run)
    return by_key

"""Why a source's data is missing, according to the runs of the DAG that loads it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.catalog_spec import SourceSpec, due_times_on
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.run_states import RunId, TaskStates
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES, FAILED_STATES

MAX_INSPECTED_RUNS = 3
"""How many of a day's runs are read, latest first, to find one that is in progress."""
EVENING = time(18)
"""A daily load that starts from this time on, and after the day's reports are due, is the next day's."""
_ONE_DAY = timedelta(days=1)


class LoadCause(StrEnum):
    """The state of a late source's load. SUCCEEDED means that it has ended, and the check still says no."""

    FAILED = "failed"
    RETRYING = "retrying"
    PAUSED = "paused"
    MISSING = "missing"
    NOT_STARTED = "not_started"
    RUNNING = "running"
    SUCCEEDED = "succeeded"

    @property
    def needs_a_person(self) -> bool:
        """Check whether the load cannot go on by itself, so that past days say nothing about its arrival."""
        return self in (LoadCause.FAILED, LoadCause.PAUSED)


@dataclass(frozen=True)
class Load:
    """The load of one source for one run date.

    :param task_id: The task that has failed or is retrying. A run can also fail without one, by a timeout.
    """

    cause: LoadCause
    dag_id: str
    run: RunId | None = None
    task_id: str = ""


class RunProgress(NamedTuple):
    """The state of a run, and those of its tasks."""

    state: str
    tasks: TaskStates


def compute_load_start(source: str, day: date, calendar: CatalogCalendar) -> datetime:
    """Return the time from which the runs of a source's load count for a run date."""
    starts = calendar.sources[source].load_starts
    return time_on_run_date(starts, calendar.load_day(source, day), calendar.zone)


def compute_next_day_start(source: str, day: date, calendar: CatalogCalendar) -> datetime:
    """Return the time from which scheduled runs no longer count for a run date."""
    return time_on_run_date(calendar.sources[source].load_starts, day + _ONE_DAY, calendar.zone)


def find_load(
    spec: SourceSpec,
    run_ids: Sequence[str],
    read_run: Callable[[RunId], RunProgress | None],
    is_paused: bool,
) -> Load:
    """Find the state of a load: that of a run in progress, or else of the latest run that has started.

    :param run_ids: The result of :func:`select_runs`.
    :param read_run: Returns None for a run that has been deleted.
    """
    load = Load(LoadCause.NOT_STARTED, spec.loaded_by)
    for run_id in run_ids[:MAX_INSPECTED_RUNS]:
        run = RunId(spec.loaded_by, run_id)
        progress = read_run(run)
        if not progress or progress.state == "queued":
            continue
        candidate = _describe_run(run, progress, spec.load_task)
        if not load.run or candidate.cause in (LoadCause.RUNNING, LoadCause.RETRYING):
            load = candidate
        if load.cause in (LoadCause.RUNNING, LoadCause.RETRYING):
            break
    if is_paused and load.cause is not LoadCause.FAILED:
        return Load(LoadCause.PAUSED, spec.loaded_by)
    return load


def select_runs(
    source: str, day_status: DayStatus, calendar: CatalogCalendar, starts: Mapping[str, datetime]
) -> list[str]:
    """Return the ids of the runs that count for a run date, latest first.

    :param starts: The planned start of each of the DAG's runs, from a day before the load's start on. Logical
        dates are not used, since asset-triggered runs and many manual ones have none.
    """
    day = day_status.day
    first, end = compute_load_start(source, day, calendar), compute_next_day_start(source, day, calendar)
    # An evening's load may be run again by hand at any time on the run date.
    manual_end = max(end, time_on_run_date("00:00", day + _ONE_DAY, calendar.zone))
    run_ids = [
        run_id
        for run_id, start in starts.items()
        if first <= start < (manual_end if run_id.startswith("manual__") else end)
        and not run_id.startswith("backfill__")
    ]
    run_ids.sort(key=lambda run_id: (starts[run_id], run_id), reverse=True)
    return run_ids + _find_overnight_run(source, day_status, calendar, starts)


def _find_overnight_run(
    source: str, day_status: DayStatus, calendar: CatalogCalendar, starts: Mapping[str, datetime]
) -> list[str]:
    """Return the previous day's only scheduled run, if it starts too late to be for that day's reports."""
    spec, zone = calendar.sources[source], ZoneInfo(calendar.zone)
    if spec.load_starts != "00:00" or spec.loaded_by == spec.awaited_dag:
        return []  # The source has said which runs count.
    day_before = calendar.load_day(source, day_status.day) - _ONE_DAY
    clocks = {
        run_id: start.astimezone(zone).time()
        for run_id, start in starts.items()
        if run_id.startswith("scheduled__") and start.astimezone(zone).date() == day_before
    }
    due_clocks = [
        delivery.due.astimezone(zone).time() for delivery, _ in day_status.deliveries_needing(source)
    ]
    is_overnight = len(clocks) == 1 and min(clocks.values()) >= max([EVENING, *due_clocks])
    return list(clocks) if is_overnight else []


def _describe_run(run: RunId, progress: RunProgress, awaited_task: str) -> Load:
    """Describe a run that has started. With ``awaited_task``, only failures that stop that task count."""
    tasks = progress.tasks

    def find_task(state: str) -> str:
        matching = sorted(task_id for task_id, states in tasks.items() if state in states)
        return awaited_task if awaited_task in matching else next(iter(matching), "")

    awaited = tasks.get(awaited_task)
    states = set(awaited or (state for instances in tasks.values() for state in instances))
    if awaited and states <= {"success"}:
        return Load(LoadCause.SUCCEEDED, run.dag_id, run)
    if states & FAILED_STATES or progress.state == "failed":
        return Load(LoadCause.FAILED, run.dag_id, run, find_task("failed"))
    if progress.state == "success" or states <= ENDED_STATES:
        return Load(LoadCause.SUCCEEDED, run.dag_id, run)
    if "up_for_retry" in states or (None in states and find_task("up_for_retry")):
        return Load(LoadCause.RETRYING, run.dag_id, run, find_task("up_for_retry"))
    return Load(LoadCause.RUNNING, run.dag_id, run)


def find_days_awaiting_loads(
    calendar: CatalogCalendar, rows: Collection[TrackedReport], now: datetime
) -> Iterator[date]:
    """Yield, for each load that may have begun and that a later day may use, the next run date needing it."""
    today = now.astimezone(ZoneInfo(calendar.zone)).date()
    for source in calendar.loaded_sources:
        if compute_load_start(source, today + _ONE_DAY, calendar) > now:
            continue
        setups = [tracked.row.setup for tracked in rows if source in tracked.row.setup.sources]
        load_day = calendar.load_day(source, today + _ONE_DAY)
        day = max(load_day, today)
        while calendar.load_day(source, day) == load_day:
            if any(due_times_on(calendar.dues, setup, day) for setup in setups):
                yield day
                break
            day += _ONE_DAY

"""Follow the DAGs that load the sources, and plan the owner's notice when one fails.

The watcher polls only how many failures such a DAG has had, so a load that succeeds costs no desk run.
"""

from __future__ import annotations

from dataclasses import replace

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, WatchedRuns
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.day_records import DayRecord
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.planner.outages import find_open_deliveries
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.planner.work import WorkKind
from airflow_delayjobs.desk.status import loads

LOAD_RUNS = "load"
"""The suffix of the book's key for a load's ``WatchedRuns``. A watched report may name the same DAG."""


def plan_loads(
    day_plan: DayPlan, calendar: CatalogCalendar, book: Book, run_states: RunStates, plan: Plan
) -> None:
    """Find the state of each load that is late or still awaited, and have the awaited ones polled."""
    day, day_status = day_plan.day, day_plan.status

    def read_run(run: RunId) -> loads.RunProgress | None:
        tasks = run_states.task_states(run)
        return loads.RunProgress(run_states.run_state(run), tasks) if tasks else None

    for source, dag_id in calendar.loaded_sources.items():
        plan.poll_again_at(loads.compute_next_day_start(source, day, calendar))
        is_late = day_status.is_late(source)
        is_awaited = (
            (is_late or source not in day_status.seen)
            and bool(find_open_deliveries(source, day_status))
            and plan.is_due(loads.compute_load_start(source, day, calendar))
        )
        if not is_late and not is_awaited:
            continue
        search = book.get(WatchedRuns, dag_id, LOAD_RUNS)
        if is_awaited:
            plan.load_dags.add(dag_id)
            failures = run_states.failure_count(dag_id)
            if failures != (search.failures if search else 0):
                plan.add_work(WorkKind.SEARCH_RUNS, dag_id, None, failures)
        run_ids = loads.select_runs(source, day_status, calendar, search.runs if search else {})
        is_paused = is_late and run_states.is_paused(dag_id)
        day_plan.loads[source] = loads.find_load(calendar.sources[source], run_ids, read_run, is_paused)


def record_failures(record: DayRecord, day_plan: DayPlan, calendar: CatalogCalendar) -> DayRecord:
    """Record in each failed load's incident whether it began early, and whether it voids an announced ETA."""
    day_status, incidents = day_plan.status, dict(record.incidents)
    for source, load in day_plan.loads.items():
        if source not in incidents or not load.run or not has_awaited_load_failed(source, day_plan):
            continue
        incident = incidents[source]
        if source not in day_status.incidents:  # The failure has just opened it.
            needed_at = [delivery.due for delivery in find_open_deliveries(source, day_status)]
            if expected_by := calendar.sources[source].expected_by:
                needed_at.append(time_on_run_date(expected_by, day_plan.day, calendar.zone))
            incident = replace(incident, late_from=max(min(needed_at), incident.since))
        announcement = day_status.announcements.get(source) or day_status.planned_outages.get(source)
        if announcement and announcement.eta and load.run.run_id not in announcement.failed_runs:
            incident = replace(incident, outdated_announcement=announcement.at)
        incidents[source] = incident
    return replace(record, incidents=incidents)


def has_awaited_load_failed(source: str, day_plan: DayPlan) -> bool:
    """Check whether a source's load has failed while some report still needs it."""
    load = day_plan.loads.get(source)
    if not load or load.cause is not loads.LoadCause.FAILED:
        return False
    return bool(find_open_deliveries(source, day_plan.status))

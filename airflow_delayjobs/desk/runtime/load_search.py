"""Search for the runs of the DAGs that load the sources. Only a worker can."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, WatchedRuns
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.planner.loads import LOAD_RUNS
from airflow_delayjobs.desk.planner.plan import Plan
from airflow_delayjobs.desk.status import external_dags, loads


def search_load_runs(
    plan: Plan, calendar: CatalogCalendar, book: Book, run_states: RunStates, services: Services
) -> bool:
    """Update the stored runs of each load that has a new failure, or may be named in a notice.

    Return whether any were updated.
    """
    since_by_dag: dict[str, datetime] = {}
    may_be_named = set()
    for day_plan in plan.days:
        for source, load in day_plan.loads.items():
            start = loads.compute_load_start(source, day_plan.day, calendar) - timedelta(days=1)
            since_by_dag[load.dag_id] = min(start, since_by_dag.get(load.dag_id, start))
            if day_plan.status.is_late(source) or source in day_plan.to_check:
                may_be_named.add(load.dag_id)

    has_updated = False
    for dag_id, since in since_by_dag.items():
        previous = book.get(WatchedRuns, dag_id, LOAD_RUNS)
        count, failures = (previous.count, previous.failures) if previous else (0, 0)
        has_new_runs = dag_id in may_be_named and run_states.run_count(dag_id) != count
        if has_new_runs or run_states.failure_count(dag_id) != failures:
            book.put(_search(dag_id, previous, since, run_states, services, plan.now), dag_id, LOAD_RUNS)
            has_updated = True
    return has_updated


def _search(
    dag_id: str,
    previous: WatchedRuns | None,
    since: datetime,
    run_states: RunStates,
    services: Services,
    now: datetime,
) -> WatchedRuns:
    failures = run_states.failure_count(dag_id)  # Read first, so that a failure meanwhile is searched for.
    if previous:  # The last search may be weeks old, and the runs of the days between do not matter.
        previous = replace(previous, looked_at=max(previous.looked_at, since))
    task_id = _find_current_task(dag_id, run_states, services, now)
    found = external_dags.find_external_runs(dag_id, [task_id], previous, since, run_states, services, now)
    return replace(found, failures=failures)


def _find_current_task(dag_id: str, run_states: RunStates, services: Services, now: datetime) -> str:
    """Return a task of a recent run, or "". Listing all runs through one task costs far less."""
    latest = services.run_before(dag_id, now + timedelta(days=1))
    if not latest or latest.starts_at < now - external_dags.RUN_SEARCH_WINDOW:
        return ""
    tasks = run_states.task_states(RunId(dag_id, latest.run_id))
    return min((task_id for task_id, states in tasks.items() if "removed" not in states), default="")

"""Plan ``retry`` for a source whose sensors are in hand-written DAGs."""

from __future__ import annotations

from airflow_delayjobs.admin.actions.execute import Database
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.types import ActionPlan, describe_retry
from airflow_delayjobs.admin.db.runs import find_task_states, find_todays_waits
from airflow_delayjobs.admin.db.sensor_waits import SensorWait, find_missed_today, group_by_source
from airflow_delayjobs.admin.db.writes import CLEAR
from airflow_delayjobs.admin.forecast.arrivals import find_catalog_source
from airflow_delayjobs.admin.views.catalog_sources import NEVER_RAN
from airflow_delayjobs.admin.views.standalone_sources import find_failed_after_release
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES


def plan_standalone_retry(request: ActionRequest, database: Database) -> ActionPlan | None:
    """Clear the sensors that missed the source today, and the tasks after them that never ran.

    If a sensor let its tasks through without the data, only those that failed are cleared.
    The completion task is cleared too, so that it reports the new outcome.
    """
    missed = [] if request.catalog else _find_missed_waits(request, database)
    runs = {wait.run for wait in missed}
    task_states, tried = find_task_states(database.session, runs), database.find_tried_tasks(runs)
    plan, unchecked, failed = ActionPlan(request, request.source), list[str](), list[str]()
    for wait in missed:
        run, states, (model, summary) = wait.run, task_states[wait.run], database.dags[wait.dag_id]
        is_released = wait.state == "success"
        if is_released:
            to_run = find_failed_after_release(wait, summary, states)
        else:
            to_run = {task_id for task_id in states if states[task_id] <= NEVER_RAN}.difference(tried[run])
        unsent = [task for task in summary.find_downstream_reports(wait.task_id) if task.task_id in to_run]
        if not unsent:
            continue
        downstream = [
            task.task_id
            for task in summary.iter_downstream(wait.task_id)
            if task.task_id in to_run
            or (task.role == "completion" and states.get(task.task_id, {None}) <= ENDED_STATES)
        ]
        unlisted = [task for task in unsent if task.task_id not in plan.tasks[run]]
        lines = failed if is_released else unchecked
        lines += [f"{task.name} of {model.dag_display_name}, for {wait.day}" for task in unlisted]
        plan.tasks[run] |= dict.fromkeys(downstream if is_released else [wait.task_id, *downstream], CLEAR)
    plan.reports = unchecked + failed
    if not plan.reports:
        return None
    plan.summary = describe_retry(missed[0].source.name, unchecked, failed)
    return plan


def _find_missed_waits(request: ActionRequest, database: Database) -> list[SensorWait]:
    name, dags, now = one_line(request.source).casefold(), database.readable_dags, database.now
    catalogs = [catalog for catalog in database.catalogs if not catalog.is_removed]
    return [
        wait
        for key, waits in group_by_source(find_todays_waits(database.session, dags, now)).items()
        if one_line(key.name).casefold() == name
        for wait in find_missed_today(waits, now)
        if request.day in (None, wait.day)
        if wait.dag_id in (request.dag_ids or dags) and not find_catalog_source(catalogs, wait)
    ]

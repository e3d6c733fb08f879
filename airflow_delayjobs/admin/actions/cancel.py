"""Plan ``cancel``, which either ends a recall or skips the reports that a late source holds."""

from __future__ import annotations

from airflow_delayjobs.admin.actions.corrections import plan_cancel_recall
from airflow_delayjobs.admin.actions.late_source import describe_delivery, select_waits_to_end
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.resolve import find_correction_target
from airflow_delayjobs.admin.actions.types import ActionPlan, Backend, format_count
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.model.run_states import SensorTask


def plan_cancel(request: ActionRequest, backend: Backend) -> ActionPlan:
    target = find_correction_target(request, backend)
    if target.source:
        source = CatalogSource(target.catalog, target.source, day=request.day)
        recalled = [day for day in target.recalled_days if request.day in (None, day)]
        if request.waits_only or not recalled:
            return _plan_cancel_waits(request, source)
        if late := {dependent.day for dependent in source.held}.difference(recalled):
            raise RequestError(
                f"{target.name} is recalled for {recalled[0]}, and late for {min(late)}. Give the date."
            )
    return plan_cancel_recall(request, target)


def _plan_cancel_waits(request: ActionRequest, source: CatalogSource) -> ActionPlan:
    """Skip the sensors, and the reports too, since a custom trigger rule might otherwise run them."""
    plan = ActionPlan(request, source.key, source.catalog)
    held, run_states = select_waits_to_end(plan, source), source.catalog.run_states
    for dependent in held:
        for run, setup in () if dependent.follows_its_inputs else dependent.delivery.runs.items():
            sensor = SensorTask.of(run_states, run, source.spec.sensor)
            if (sensor.waiting or sensor.is_checking) and setup.task_id in run_states.task_states(run):
                plan.tasks[run] |= {source.spec.sensor: "skipped", setup.task_id: "skipped"}
        plan.reports.append(describe_delivery(plan, source, dependent))
    plan.summary = f'Cancel {format_count(held)} held by {source.spec.name}. Readers get "not coming".'
    return plan

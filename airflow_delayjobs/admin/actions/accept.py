"""Plan ``accept``, for a load that is too small or that has changed since its reports were sent."""

from __future__ import annotations

from dataclasses import replace
from datetime import date

from airflow_delayjobs.admin.actions.late_source import (
    clear_missed_deliveries,
    describe_delivery,
    describe_with_other_waits,
)
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.resolve import find_source
from airflow_delayjobs.admin.actions.types import ActionPlan, Backend, format_count
from airflow_delayjobs.admin.db.writes import CLEAR, RESTART
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.admin.views.corrections import find_outdated_deliveries
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.model.admin_actions import ActionKind, AdminAction
from airflow_delayjobs.desk.model.catalog_spec import code_from_key


def plan_accept(request: ActionRequest, backend: Backend) -> ActionPlan:
    """Record the accepted size in the book, and restart the source's sensors so that they read it."""
    source = find_source(request, backend)
    catalog, name = source.catalog, source.spec.name
    plan = ActionPlan(request, source.key, catalog)
    shortfalls = {
        day: incident.short
        for day, incident in source.incidents.items()
        if incident.short and not incident.landed_at
    }
    for day in (day for day in catalog.days_being_corrected if source.day in (None, day)):
        for status in catalog.get_corrections(day).values():
            if shortfall := status.shortfall(source.key):
                shortfalls[day] = shortfall
    if not shortfalls:
        return _plan_accept_change(plan, source)
    if len(shortfalls) > 1:
        raise RequestError(f"{name} is too small for {', '.join(map(str, shortfalls))}. Give the date.")

    [(day, shortfall)] = shortfalls.items()
    source = replace(source, day=day)
    clear_missed_deliveries(plan, source, backend)
    for held in (held for held in source.held if not held.is_recalled):
        if held.status.run and held.sensor and not held.follows_its_inputs:
            plan.tasks[held.status.run][source.spec.sensor] = RESTART
        plan.reports.append(describe_with_other_waits(plan, source, held))
    plan.reports += [describe_delivery(plan, source, dependent) for dependent in source.at_risk]
    _restart_corrections(plan, source, day)
    if not plan.reports:
        raise RequestError(
            f"No report waits for {name} any more, so there is nothing to accept. "
            "To resend reports, use reissue."
        )
    plan.dag_ids = {dependent.delivery.row.setup.dag_id for dependent in source.dependents}
    plan.to_record = day, AdminAction(ActionKind.ACCEPT, catalog.now, source.key, size=shortfall.size)
    plan.summary = f"Take {name} as right at {shortfall}. Send {format_count(plan.reports)} as complete."
    return plan


def _plan_accept_change(plan: ActionPlan, source: CatalogSource) -> ActionPlan:
    """Accept a load that changed after its reports were sent, which removes it from the Now view."""
    catalog, name = source.catalog, source.spec.name
    for day_status in catalog.open_day_statuses:
        if source.day in (None, day_status.day) and (
            keys := find_outdated_deliveries(catalog, day_status, source.key)
        ):
            deliveries = [day_status.record.deliveries[key] for key in keys]
            plan.reports = [f"{delivery.code} {delivery.name}" for delivery in deliveries]
            codes = catalog.rows.keys() & map(code_from_key, keys)
            plan.dag_ids = {catalog.rows[code].row.setup.dag_id for code in codes}
            plan.to_record = day_status.day, AdminAction(ActionKind.ACCEPT, catalog.now, source.key)
            plan.summary = f"Take the change of {name} as harmless, and leave {format_count(keys)} as sent."
            if source.spec.recheck:
                plan.remarks.append(
                    "It is checked again from its new result, and a further change is reported."
                )
            return plan
    raise RequestError(
        f"{name} is not held for its size, so there is nothing to accept. "
        "To send its reports without its data, use release."
    )


def _restart_corrections(plan: ActionPlan, source: CatalogSource, day: date) -> None:
    for status in source.catalog.get_corrections(day).values():
        report, record = status.sent.report, status.sent.record
        if not (status.run and report and status.shortfall(source.key)):
            continue
        if status.sensors[source.key].ended:
            plan.tasks[status.run] |= {source.spec.sensor: CLEAR, report.row.setup.task_id: CLEAR}
        else:
            plan.tasks[status.run][source.spec.sensor] = RESTART
        plan.reports.append(f"{record.code} {record.name}, as a correction")

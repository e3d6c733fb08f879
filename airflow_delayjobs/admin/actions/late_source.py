"""Plan the changes to a late source's sensors, for ``release``, ``cancel`` and ``retry``."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import tzinfo

from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.resolve import find_source
from airflow_delayjobs.admin.actions.types import ActionPlan, Backend, format_count
from airflow_delayjobs.admin.db.writes import CLEAR
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource, DependentDelivery
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.run import format_time


def plan_release(request: ActionRequest, backend: Backend) -> ActionPlan:
    """Mark the waiting sensors successful.

    If a second run holds the same report, its sensor is left waiting, so that the report is not sent twice.
    """
    source = find_source(request, backend)
    plan = ActionPlan(request, source.key, source.catalog)
    waiting = select_waits_to_end(plan, source)
    held = [dependent for dependent in waiting if not dependent.is_recalled]
    if not held:
        raise RequestError(f"A recall holds every report that waits for {source.spec.name}. Use reissue.")
    if recalled := [dependent for dependent in waiting if dependent.is_recalled]:
        plan.remarks.append(f"Left alone, as held by a recall: {format_count(recalled)}.")
    for dependent in held:
        if (run := dependent.status.run) and not dependent.follows_its_inputs:
            plan.tasks[run][source.spec.sensor] = "success"
        plan.reports.append(describe_with_other_waits(plan, source, dependent))
    plan.summary = (
        f'Send {format_count(held)} without the data of {source.spec.name}. Readers get "incomplete".'
    )
    if any(len(dependent.status.waits) > 1 for dependent in held):
        plan.remarks.append("One that still waits for another source is sent once that has arrived.")
    return plan


def select_waits_to_end(plan: ActionPlan, source: CatalogSource) -> list[DependentDelivery]:
    """Return the deliveries that the source's sensors hold, and plan to delete their announcements."""
    if watched := [dependent for dependent in source.held if dependent.delivery.row.setup.watched]:
        plan.remarks.append(
            f"Left alone, as other DAGs send them: {format_count(watched)} that the desk watches."
        )
    if not (held := [dependent for dependent in source.held if not dependent.delivery.row.setup.watched]):
        hint = "Its wait has ended: use retry." if source.lost else "To withdraw sent reports, use recall."
        raise RequestError(
            f"No sensor holds a report for {source.spec.name}, so there is none to {plan.request.verb}. "
            + hint
        )
    if source.at_risk:
        plan.remarks.append(f"Not due yet, and left to wait as usual: {format_count(source.at_risk)}.")
    plan.announce_on = sorted({dependent.day for dependent in held})
    return held


def clear_missed_deliveries(plan: ActionPlan, source: CatalogSource, backend: Backend) -> None:
    """Plan to clear the failed sensors, and the reports that never ran because of them.

    A task that has run before is not cleared, because it would then send regardless of the book.
    """
    tried = backend.find_tried_tasks({lost.status.run for lost in source.lost if lost.status.run})
    for lost in source.lost:
        run, task_id = lost.status.run, lost.delivery.row.setup.task_id
        line = describe_delivery(plan, source, lost)
        if lost.follows_its_inputs:  # The desk starts a pack once its inputs are sent.
            plan.reports.append(f"{line} (after the reports that it needs)")
            continue
        if not (run and lost.sensor) or task_id in tried[run]:
            plan.remarks.append(f"Left alone, as its task has run before: {line}.")
            continue
        if lost.sensor.has_failed:
            plan.tasks[run][source.spec.sensor] = CLEAR
        plan.tasks[run][task_id] = CLEAR
        failed = [key for key, sensor in lost.status.sensors.items() if sensor.has_failed]
        caveat = _format_other_sources(source, "is sent only once you also retry", failed)
        plan.reports.append(line + caveat if caveat else describe_with_other_waits(plan, source, lost))


def describe_delivery(plan: ActionPlan, source: CatalogSource, dependent: DependentDelivery) -> str:
    """Return a delivery's line in the preview."""
    row, zone = dependent.delivery.row, get_zone(plan, source)
    due = format_time(dependent.delivery.due, zone, source.catalog.now.astimezone(zone).date())
    return f"{row.code} {row.name}, due at {due}"


def describe_with_other_waits(plan: ActionPlan, source: CatalogSource, dependent: DependentDelivery) -> str:
    """Return a delivery's line in the preview, naming the other sources that it still waits for."""
    waiting = [key for key, sensor in dependent.status.sensors.items() if sensor.waiting]
    caveat = _format_other_sources(source, "still waits for", waiting)
    return describe_delivery(plan, source, dependent) + caveat


def _format_other_sources(source: CatalogSource, prefix: str, keys: Iterable[str]) -> str:
    names = ", ".join(source.catalog.calendar.sources[key].name for key in keys if key != source.key)
    return f" ({prefix} {names})" if names else ""


def get_zone(plan: ActionPlan, source: CatalogSource) -> tzinfo:
    return plan.request.zone or source.catalog.zone

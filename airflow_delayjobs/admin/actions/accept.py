"""What ``accept`` would touch: a load that is too small, or one that has changed since its reports went."""

from __future__ import annotations

from dataclasses import replace
from datetime import date

from airflow_delayjobs.admin.actions.late_source import clear_lost, report_line
from airflow_delayjobs.admin.actions.types import ActionPlan, format_count
from airflow_delayjobs.admin.db.writes import CLEAR, RESTART
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.admin.views.corrections import still_outdated
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.model.admin_actions import AdminAction, Verb
from airflow_delayjobs.desk.model.catalog_spec import code_from_key


def accept(act: ActionPlan, source: CatalogSource) -> None:
    """Its sensors start anew, and then read in the book that this size will do."""
    catalog, key = source.catalog, source.key
    short = {day: one.short for day, one in source.incidents.items() if one.short and not one.landed_at}
    for day in (one for one in catalog.days_being_corrected if source.day in (None, one)):
        for status in catalog.get_corrections(day).values():
            if shortfall := status.shortfall(key):
                short[day] = shortfall
    if not short and _accept_change(act, source):
        return
    if not short:
        raise RequestError(
            f"{source.spec.name} is not held for its size, so there is nothing to accept. "
            "To send its reports without its data, use release."
        )
    if len(short) > 1:
        raise RequestError(f"{source.spec.name} is too small for {', '.join(map(str, short))}. Give --date.")
    [(day, shortfall)] = short.items()
    source = replace(source, day=day)
    clear_lost(act, source)
    for need in source.held:
        if need.status.run and need.sensor and not need.follows_its_inputs:
            act.tasks[need.status.run][source.spec.sensor] = RESTART
        others = [key for key, one in need.status.sensors.items() if one.waiting and key != source.key]
        act.reports.append(report_line(act, source, need, "still waits for", others))
    act.reports += [report_line(act, source, need) for need in source.at_risk]
    _restart_corrections(act, source, day)
    act.dag_ids = {need.delivery.row.setup.dag_id for need in source.dependents}
    act.to_record = day, AdminAction(Verb.ACCEPT, source.catalog.now, source.key, size=shortfall.size)
    act.summary = (
        f"Take {source.spec.name} as right at {shortfall}. Let {format_count(act.reports)} go as complete."
    )


def _accept_change(act: ActionPlan, source: CatalogSource) -> bool:
    """Take a load that has changed since its reports went off the Now view. Returns whether there is one."""
    catalog = source.catalog
    for account in (one for one in catalog.open_day_statuses if source.day in (None, one.day)):
        if keys := still_outdated(catalog, account, source.key):
            deliveries = [account.record.deliveries[key] for key in keys]
            act.reports = [f"{one.code} {one.name}" for one in deliveries]
            act.dag_ids = {
                catalog.rows[code].row.setup.dag_id
                for code in map(code_from_key, keys)
                if code in catalog.rows
            }
            act.to_record = account.day, AdminAction(Verb.ACCEPT, catalog.now, source.key)
            act.summary = (
                f"Take the change of {source.spec.name} as harmless, and leave {format_count(keys)} as sent."
            )
            if source.spec.recheck:
                act.remarks.append(
                    "It is checked again from its new answer, and a further change is reported."
                )
            return True
    return False


def _restart_corrections(act: ActionPlan, source: CatalogSource, day: date) -> None:
    for status in source.catalog.get_corrections(day).values():
        known, record = status.sent.report, status.sent.record
        if not (status.run and known and status.shortfall(source.key)):
            continue
        if status.sensors[source.key].ended:
            act.tasks[status.run] |= {source.spec.sensor: CLEAR, known.row.setup.task_id: CLEAR}
        else:
            act.tasks[status.run][source.spec.sensor] = RESTART
        act.reports.append(f"{record.code} {record.name}, as a correction")

"""What each act on a late source would touch."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.actions import announcements
from airflow_delayjobs.admin.actions.types import ActionPlan, format_count
from airflow_delayjobs.admin.db import runs as stored_runs
from airflow_delayjobs.admin.db.catalogs import StoredCatalog
from airflow_delayjobs.admin.db.sensor_waits import find_missed_today, group_by_source
from airflow_delayjobs.admin.db.writes import CLEAR
from airflow_delayjobs.admin.forecast.arrivals import find_catalog_source
from airflow_delayjobs.admin.views.catalog_sources import NEVER_RAN, CatalogSource, DependentDelivery
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.model.admin_actions import AdminAction, Verb
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.model.run_states import SensorTask
from airflow_delayjobs.desk.planner import outages
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags


def _announce(act: ActionPlan, source: CatalogSource) -> None:
    if not source.held:
        _announce_ahead(act, source)
        return
    needs, zone = source.held, _zone(act, source)
    act.announcement = announcements.build_announcement(source, act.request.eta, act.request.note, zone)
    act.announce_on = sorted({need.day for need in needs})
    act.dag_ids = {need.delivery.row.setup.dag_id for need in needs}
    act.reports = [report_line(act, source, need) for need in needs]

    if not act.announcement.eta:
        act.remarks.append("With no time given, notices and the page no longer say when it usually lands.")
    who = f"The readers of {format_count(needs)} needing {source.spec.name} get one update."
    act.summary = _with_announcement(who, act.announcement, source, zone)


def _announce_ahead(act: ActionPlan, source: CatalogSource) -> None:
    """A planned outage: on a coming day, or today before anything is held."""
    catalog, zone = source.catalog, _zone(act, source)
    day = act.request.day or min((need.day for need in source.at_risk), default=catalog.today)
    if day > (catalog.last_planned_day or day):
        raise RequestError(
            f"The book knows the due times up to {catalog.last_planned_day}. Announce it nearer the day."
        )
    source = replace(source, day=day)
    needs = [need for need in source.dependents if need.status.state.is_open]
    if day < catalog.today or not needs or source.key in source.days[0].seen:
        raise RequestError(
            f"{source.spec.name} holds no report now, and no report for {day} still needs it, so there is "
            "nobody to tell. For a coming day, give --date. A row that is new counts after two minutes."
        )
    announcement = announcements.build_outage_announcement(source, act.request.eta, act.request.note, zone)
    late = outages.affected_by_outage(source.key, source.days[0], announcement)
    if not late and not source.announcement:
        raise RequestError(
            f"No report that needs {source.spec.name} is due before then, so none would be late."
        )
    act.announcement, act.announce_on = announcement, [day]
    act.to_record = day, AdminAction(Verb.PLAN, catalog.now, source.key)
    act.dag_ids = {need.delivery.row.setup.dag_id for need in needs}
    act.reports = [report_line(act, source, need) for need in needs if need.delivery in late or not late]
    if announcement.eta:
        act.remarks.append('They get no "delayed" for it unless that time passes.')
    who = f"The readers of {format_count(act.reports)} needing {source.spec.name} on {day} hear this now."
    if not late:
        who = f"Those who were told of the outage on {day} hear now that their reports are expected on time."
    act.summary = _with_announcement(who, announcement, source, zone)


def _with_announcement(who: str, announcement: Announcement, source: CatalogSource, zone: tzinfo) -> str:
    eta, today = announcement.eta, source.catalog.now.astimezone(zone).date()
    expected = f"It is expected at about {format_time(eta, zone, today)}." if eta else ""
    return " ".join(filter(None, [who, expected, announcement.note]))


def _release(act: ActionPlan, source: CatalogSource) -> None:
    """Where a second run holds the same report it goes on waiting, or the report would go twice."""
    held = _held_by_sensors(act, source, "release")
    for need in held:
        if (run := need.status.run) and not need.follows_its_inputs:
            act.tasks[run][source.spec.sensor] = "success"
        others = [key for key, one in need.status.sensors.items() if one.waiting and key != source.key]
        act.reports.append(report_line(act, source, need, "still waits for", others))
    act.summary = (
        f'Send {format_count(held)} without the data of {source.spec.name}. Readers get "incomplete".'
    )
    if any(len(need.status.waits) > 1 for need in held):
        act.remarks.append("One that still waits for another source goes once that has come.")


def _cancel(act: ActionPlan, source: CatalogSource) -> None:
    """The reports are skipped too, as a trigger rule of their own may let them follow any ending."""
    held, facts = _held_by_sensors(act, source, "cancel"), source.catalog.run_states
    for need in held:
        for run, setup in () if need.follows_its_inputs else need.delivery.runs.items():
            sensor = SensorTask.of(facts, run, source.spec.sensor)
            if (sensor.waiting or sensor.is_checking) and setup.task_id in facts.task_states(run):
                act.tasks[run] |= {source.spec.sensor: "skipped", setup.task_id: "skipped"}
        act.reports.append(report_line(act, source, need))
    act.summary = f'Call off {format_count(held)} held by {source.spec.name}. Readers get "not coming".'


def _held_by_sensors(act: ActionPlan, source: CatalogSource, verb: str) -> list[DependentDelivery]:
    if watched := [need for need in source.held if need.delivery.row.setup.watched]:
        act.remarks.append(
            f"Left alone, as other DAGs send them: {format_count(watched)} that the desk watches."
        )
    if not (held := [need for need in source.held if not need.delivery.row.setup.watched]):
        hint = (
            " Its wait has ended: use retry." if source.lost else " To take back what has gone, use recall."
        )
        raise RequestError(
            f"No sensor holds a report for {source.spec.name}, so there is none to {verb}.{hint}"
        )
    if source.at_risk:
        act.remarks.append(f"Not due yet, and left to wait as usual: {format_count(source.at_risk)}.")
    act.announce_on = sorted({need.day for need in held})  # What was announced of this wait ends with it.
    return held


def _retry(act: ActionPlan, source: CatalogSource) -> None:
    clear_lost(act, source)
    if not act.reports:
        raise RequestError(
            f"No report is still owed for want of {source.spec.name}, so there is no retry. "
            "To send again what has gone, use reissue."
        )
    act.summary = (
        f"Check {source.spec.name} again, and if its data is there send {format_count(act.reports)}."
    )


def clear_lost(act: ActionPlan, source: CatalogSource) -> None:
    """A cleared task that has run before sends whatever the book says, so none of those is cleared."""
    runs = {need.status.run for need in source.lost if need.status.run}
    tried = stored_runs.find_tried_tasks(source.catalog.session, runs)
    for need in source.lost:
        run, task_id = need.status.run, need.delivery.row.setup.task_id
        if need.follows_its_inputs:  # The desk starts it once those have gone.
            act.reports.append(f"{report_line(act, source, need)} (after the reports that it needs)")
            continue
        if not (run and need.sensor) or task_id in tried[run]:
            act.remarks.append(f"Left alone, as its task has run before: {report_line(act, source, need)}.")
            continue
        if need.sensor.has_failed:
            act.tasks[run][source.spec.sensor] = CLEAR
        act.tasks[run][task_id] = CLEAR
        others = [key for key, one in need.status.sensors.items() if one.has_failed and key != source.key]
        waiting = [key for key, one in need.status.sensors.items() if one.waiting and key != source.key]
        caveat = "goes only once you also retry" if others else "still waits for"
        act.reports.append(report_line(act, source, need, caveat, others or waiting))


def retry_sensors(
    act: ActionPlan, session: Session, dags: Dags, catalogs: list[StoredCatalog], now: datetime
) -> None:
    """Outside a catalog. The completion mail goes again, for the new ending."""
    request, name = act.request, one_line(act.request.source).casefold()
    missed = [
        seen
        for key, waits in group_by_source(stored_runs.find_todays_waits(session, dags, now)).items()
        if one_line(key.name).casefold() == name
        for seen in find_missed_today(waits, now)
        if seen.state != "success" and request.day in (None, seen.day)
        if seen.dag_id in (request.dag_ids or dags) and not find_catalog_source(catalogs, seen)
    ]
    runs = {seen.run for seen in missed}
    states, tried = stored_runs.find_task_states(session, runs), stored_runs.find_tried_tasks(session, runs)
    for seen in missed:
        run, (model, outline) = seen.run, dags[seen.dag_id]
        unrun = {one for one, state in states[run].items() if state <= NEVER_RAN} - tried[run]
        if owed := [task for task in outline.find_downstream_reports(seen.task_id) if task.task_id in unrun]:
            after = [
                task.task_id
                for task in outline.iter_downstream(seen.task_id)
                if task.task_id in unrun
                or (task.role == "completion" and states[run].get(task.task_id, {None}) <= ENDED_STATES)
            ]
            new = [task for task in owed if task.task_id not in act.tasks[run]]
            act.reports += [f"{task.name} of {model.dag_display_name}, for {seen.day}" for task in new]
            act.tasks[run] |= dict.fromkeys([seen.task_id, *after], CLEAR)
    if act.reports:
        act.summary = (
            f"Check {missed[0].source.name} again, and if its data is there send {format_count(act.reports)}."
        )


def report_line(
    act: ActionPlan,
    source: CatalogSource,
    need: DependentDelivery,
    caveat: str = "",
    others: Iterable[str] = (),
) -> str:
    catalog, row = source.catalog, need.delivery.row
    names = ", ".join(catalog.calendar.sources[key].name for key in others)
    zone = _zone(act, source)
    due = format_time(need.delivery.due, zone, catalog.now.astimezone(zone).date())
    return f"{row.code} {row.name}, due at {due}" + (f" ({caveat} {names})" if names else "")


def _zone(act: ActionPlan, source: CatalogSource) -> tzinfo:
    return act.request.zone or source.catalog.zone


ON_LATE_SOURCE = {
    "announce": _announce,
    "release": _release,
    "cancel": _cancel,
    "retry": _retry,
}

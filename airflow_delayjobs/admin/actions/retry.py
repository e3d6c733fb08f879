"""Plan ``retry``: check a missed source again, and send reports to the readers whom they missed."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

from airflow_delayjobs.admin.actions.late_source import clear_missed_deliveries, describe_delivery
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.resolve import CorrectionTarget, find_correction_target, find_source
from airflow_delayjobs.admin.actions.types import (
    ActionPlan,
    Backend,
    describe_retry,
    describe_target,
    format_count,
)
from airflow_delayjobs.admin.db.writes import CLEAR
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.desk.model.admin_actions import ActionKind, AdminAction
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.day_records import DeliveryRecord
from airflow_delayjobs.desk.status.correction import find_reissue_blocker
from airflow_delayjobs.desk.status.missed_readers import MissedReaders

_Unreached = dict[str, tuple[DeliveryRecord, MissedReaders]]
"""The deliveries of one run date that have missed readers, by key."""


def plan_retry(request: ActionRequest, backend: Backend) -> ActionPlan:
    target = find_correction_target(request, backend)
    plan, sentences = ActionPlan(request, target.source, target.catalog), list[str]()
    if target.source:
        source = find_source(request, backend)
        clear_missed_deliveries(plan, source, backend)
        failed = _clear_failed_tasks(plan, source)
        sentences += filter(None, [describe_retry(target.name, plan.reports, failed)])
        plan.reports += failed
    if days := dict(_find_unreached(target, request.day)):
        day, *earlier_days = days
        _add_missed_readers(plan, target, day, days[day])
        sentences.append(f"Send {format_count(days[day])} for {day} again, only to those who were missed.")
        plan.remarks += [
            f"Readers were missed on {other} too. Give that date to retry it." for other in earlier_days
        ]
    if not plan.reports:
        _reject_if_recalled(target, request.day)
        cause = f"No report is still unsent because of {target.name}"
        if target.code:
            cause = f"{target.name} has no missed reader left to try"
        raise RequestError(f"{cause}, so there is no retry. To resend reports, use reissue.")
    plan.summary = " ".join(sentences)
    return plan


def _reject_if_recalled(target: CorrectionTarget, only_day: date | None) -> None:
    """Name the recall that keeps a report from the readers whom it missed, if there is one."""
    book = target.catalog.book
    for day in sorted(target.catalog.days_being_corrected, reverse=True):
        deliveries = book.day(day).deliveries if only_day in (None, day) else {}
        for key, record in deliveries.items():
            is_wanted = code_from_key(key) == target.code or target.source in record.sources
            blocker = book.actions().for_day(day).for_report(record.lineage(key)).blocking_action
            if is_wanted and blocker and book.has_missed_readers(day, key):
                advice = f"Reissue {describe_target(blocker)} for {day} first."
                raise RequestError(f"A retry cannot send what was recalled. {advice}")


def _clear_failed_tasks(plan: ActionPlan, source: CatalogSource) -> list[str]:
    """Plan to clear the reports that failed after their release, and return their lines in the preview."""
    lines = []
    for failed in source.failed:
        if failed.status.run:
            plan.tasks[failed.status.run][failed.delivery.row.setup.task_id] = CLEAR
            lines.append(describe_delivery(plan, source, failed))
    return lines


def _find_unreached(target: CorrectionTarget, only_day: date | None) -> Iterator[tuple[date, _Unreached]]:
    """Yield each run date that the desk follows and that has something to retry, latest first."""
    catalog = target.catalog
    for day in sorted({*catalog.open_days, *catalog.days_being_corrected}, reverse=True):
        if only_day not in (None, day):
            continue
        day_status, unreached = catalog.get_any_day_status(day), {}
        records = day_status.updated_record(catalog.now).deliveries if day_status.missed_readers else {}
        for key, missed in day_status.missed_readers.items():
            code = code_from_key(key)
            is_wanted = code == target.code or target.source in records[key].sources
            if is_wanted and not missed.is_being_retried and not find_reissue_blocker(catalog.rows.get(code)):
                unreached[key] = records[key], missed
        if unreached:
            yield day, unreached


def _add_missed_readers(plan: ActionPlan, target: CorrectionTarget, day: date, unreached: _Unreached) -> None:
    catalog, codes = target.catalog, sorted(set(map(code_from_key, unreached)))
    for record, missed in unreached.values():
        due = format_time(record.due, plan.request.zone or catalog.zone, day)
        readers = format_count(missed.reasons, "reader")
        plan.reports.append(f"{record.code} {record.name}, due at {due} (missed {readers})")
    plan.dag_ids |= {catalog.rows[code].row.setup.dag_id for code in codes}
    plan.to_record = day, AdminAction(ActionKind.RETRY, catalog.now, codes=codes)
    plan.earlier_actions = len(catalog.book.actions().for_day(day).actions)
    plan.starts_runs = True
    plan.remarks.append("If you have just edited the list, sending starts about two minutes after that edit.")

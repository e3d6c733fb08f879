"""The Now view's cards for data that is recalled or being reissued, or changed after it was sent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog
from airflow_delayjobs.admin.views.catalog_sources import find_task, report_key
from airflow_delayjobs.admin.views.source_card import ReaderCounts, TaskRef
from airflow_delayjobs.desk.model.admin_actions import ActionKind, AdminAction
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.revisions import SourceResult, delivery_key_from_notice
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.planner import rechecks
from airflow_delayjobs.desk.status.correction import CorrectionStatus
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.readiness.result import format_number

Stage = Literal["recalled", "being_corrected", "not_replaced", "changed"]
_ACTIONS_BY_STAGE: dict[Stage, tuple[str, ...]] = {
    "recalled": ("reissue", "cancel"),
    "being_corrected": ("recall",),
    "not_replaced": ("reissue", "recall"),
    "changed": ("recall", "reissue", "accept"),
}


@dataclass
class WrongReport:
    """One line of a card, with its state in the page's ``words`` and ``tone``."""

    key: str
    code: str
    name: str
    dag_id: str
    due: datetime
    words: str
    tone: str
    reason: str = ""
    task: TaskRef | None = None


@dataclass(kw_only=True)
class WrongData:
    """One card. It is about a source, which has a ``key``, or about the one report with this ``code``.

    :param note: The admin's note or, for a change, the old and the new result.
    :param is_short: The new load is too small for the reissue to be sent.
    :param acts: The available actions, each with the DAGs that it affects.
    """

    catalog: str
    asset_id: int
    name: str
    key: str
    code: str
    run_date: date
    state: Stage
    since: datetime
    note: str
    reports: list[WrongReport]
    readers: ReaderCounts
    is_short: bool = False
    acts: dict[str, list[str]] = field(default_factory=dict)


def find_wrong_data(catalog: StoredCatalog, access: Access) -> Iterator[WrongData]:
    """Yield the cards with the reports that the user may read. Offer actions only if that is all of them."""
    for card in [*_build_action_cards(catalog), *_build_change_cards(catalog)]:
        dag_ids = sorted({report.dag_id for report in card.reports}) or [catalog.desk_id]
        card.reports = [report for report in card.reports if access.has_dag(report.dag_id)]
        if all(map(access.has_dag, dag_ids)):
            card.acts = dict.fromkeys(_ACTIONS_BY_STAGE[card.state], dag_ids)
            if card.is_short:
                card.acts["accept"] = dag_ids
        if card.reports or card.acts:
            yield card


def _build_action_cards(catalog: StoredCatalog) -> Iterator[WrongData]:
    for day in sorted(catalog.days_being_corrected):
        day_status = catalog.get_any_day_status(day)
        for action in day_status.actions.in_force:
            corrections = {
                key: status
                for key, status in day_status.corrections.items()
                if action in status.sent.actions.actions
            }
            stage = _compute_stage(action, corrections)
            if not stage:
                continue
            reports = [_build_sent_line(catalog, day, status) for status in corrections.values()]
            reports += _build_held_lines(catalog, day_status, action)
            tracked = catalog.rows.get(action.target[1])
            source = catalog.calendar.sources.get(action.source)
            yield WrongData(
                catalog=catalog.name,
                asset_id=catalog.asset_id,
                name=source.name if source else tracked.row.name if tracked else "".join(action.target),
                key=action.source,
                code=tracked.row.code if tracked else action.target[1],
                run_date=day,
                state=stage,
                since=action.at,
                note=action.note,
                reports=reports,
                readers=_count_readers(catalog, day, corrections),
                is_short=any(status.shortfall(action.source) for status in corrections.values()),
            )


def _compute_stage(action: AdminAction, corrections: Mapping[str, CorrectionStatus]) -> Stage | None:
    """Return the card's state, or None once there is nothing left to do or to wait for."""
    states = {status.state for status in corrections.values()}
    if action.verb is not ActionKind.REISSUE:
        return "recalled" if action.verb is ActionKind.RECALL else None
    if CorrectionState.UNDER_WAY in states:
        return "being_corrected"
    return "not_replaced" if CorrectionState.NOT_REPLACED in states else None


def _build_sent_line(catalog: StoredCatalog, day: date, status: CorrectionStatus) -> WrongReport:
    sent, tracked = status.sent, status.sent.report
    causes = []
    for key, sensor in status.sensors.items():
        name = catalog.calendar.sources[key].name
        if sensor.wait and sensor.wait.short:
            causes.append(f"{name} is only partly there: {sensor.wait.short}")
        elif sensor.waiting:
            causes.append(f"it waits for {name}")
    return WrongReport(
        key=report_key(catalog, day, sent.key),
        code=sent.record.code,
        name=sent.record.name,
        dag_id=tracked.row.setup.dag_id if tracked else catalog.desk_id,
        due=sent.record.due,
        words=status.state.label,
        tone=status.state.tone,
        reason="; ".join(causes) or status.reason.words,
        task=find_task(catalog, status.run, tracked.row.setup.task_id) if tracked else None,
    )


def _build_held_lines(
    catalog: StoredCatalog, day_status: DayStatus, action: AdminAction
) -> Iterator[WrongReport]:
    for key, (delivery, status) in day_status.deliveries.items() if action.verb is ActionKind.RECALL else ():
        row = delivery.row
        if status.state.is_open and not row.setup.watched and action.applies_to(delivery.lineage):
            words = "Held" if status.state.is_in_progress else "Will be held"
            fields = (row.code, row.name, row.setup.dag_id, delivery.due)
            yield WrongReport(
                report_key(catalog, day_status.day, key), *fields, words, "warn", Reason.RECALLED.words
            )


def _count_readers(
    catalog: StoredCatalog, day: date, corrections: Mapping[str, CorrectionStatus]
) -> ReaderCounts:
    def is_relevant(keys: Iterable[str]) -> bool:
        return any((key := delivery_key_from_notice(about)) != about and key in corrections for about in keys)

    notified = {notice.key for notice in catalog.load_sent_notices(day) if is_relevant(notice.reports)}
    unreached = {
        notice.to.lower() for notice in catalog.book.day(day).undelivered if is_relevant(notice.about)
    }
    return ReaderCounts(True, len(notified - unreached), len(unreached))


def find_outdated_deliveries(catalog: StoredCatalog, day_status: DayStatus, source: str) -> list[str]:
    """Return the deliveries made from an old result that nobody has dealt with or accepted."""
    recheck = rechecks.current_recheck(source, day_status)
    if not recheck.change or not recheck.asked_at:
        return []

    def was_sent_since(key: str) -> bool:
        return any(
            revision and revision.sent_at > detected_at
            for revision in catalog.book.revisions(day_status.day, key)
        )

    deliveries, detected_at = rechecks.find_deliveries_using(source, day_status), recheck.asked_at
    return [key for key in recheck.change.deliveries if key in deliveries and not was_sent_since(key)]


def _build_change_cards(catalog: StoredCatalog) -> Iterator[WrongData]:
    for day_status in catalog.open_day_statuses:
        for source in day_status.record.rechecks.keys() & catalog.calendar.sources.keys():
            recheck, deliveries = rechecks.current_recheck(source, day_status), day_status.record.deliveries
            change, keys = recheck.change, find_outdated_deliveries(catalog, day_status, source)
            if not change or not keys:
                continue
            reports = []
            for key in keys:
                delivery, tracked = deliveries[key], catalog.rows.get(code_from_key(key))
                dag_id = tracked.row.setup.dag_id if tracked else catalog.desk_id
                fields = (delivery.code, delivery.name, dag_id, delivery.due)
                reports.append(
                    WrongReport(report_key(catalog, day_status.day, key), *fields, "Sent", "plain")
                )
            yield WrongData(
                catalog=catalog.name,
                asset_id=catalog.asset_id,
                name=catalog.calendar.sources[source].name,
                key=source,
                code="",
                run_date=day_status.day,
                state="changed",
                since=recheck.asked_at or catalog.now,
                note=f"Its result was {_describe(change.then)}, and is now {_describe(change.now)}.",
                reports=reports,
                readers=ReaderCounts(True, 0, 0),
            )


def _describe(result: SourceResult) -> str:
    return result.value or "none" if result.size is None else format_number(result.size)

"""The reports in the Now view that are late, have failed or hang, with no source to blame."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.db import runs
from airflow_delayjobs.admin.views.catalog_sources import find_notified_readers, find_task, report_key
from airflow_delayjobs.admin.views.source_card import ReaderCounts, TaskRef
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import STATE_BY_OUTCOME, DeliveryState
from airflow_delayjobs.desk.runtime.log_format import explain_status
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.missed_readers import describe_missed
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import KINDS, NoticeKind, Reason

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags


@dataclass
class LateReport:
    """One late report. That of a hand-written DAG has no ``catalog`` and no ``code``.

    :param words: Its state, as the page shows it, in the colour of its ``tone``.
    """

    catalog: str | None
    code: str | None
    name: str
    dag_id: str
    due: datetime
    state: DeliveryState
    words: str
    tone: str
    reason: str
    readers: ReaderCounts
    task: TaskRef | None


def find_in_catalog(
    catalog: StoredCatalog, access: Access, dags: Dags, on_cards: Collection[str]
) -> Iterator[LateReport]:
    """Yield a catalog's late reports, except those whose keys are already ``on_cards``."""
    for day_status in catalog.open_day_statuses:
        missed_by_key = day_status.missed_readers
        for entry in day_status.deliveries.values():
            delivery, status = entry
            dag_id = (
                catalog.desk_id if delivery.row.is_bad else delivery.row.setup.dag_id
            )  # A bad row has no DAG.
            is_on_a_card = report_key(catalog, day_status.day, delivery.key) in on_cards
            missed = missed_by_key.get(delivery.key)
            is_shown = missed or (not is_on_a_card and _needs_attention(entry, day_status, catalog))
            if not is_shown or not access.has_dag(dag_id):
                continue
            notified, unreached = find_notified_readers(catalog, day_status.day, {delivery.key})
            words, tone = _get_label_and_tone(status.state, has_passed(status.hangs_at, catalog.now))
            reason = explain_status(entry, day_status, catalog.calendar)
            if status.state.is_open and dag_id in dags and dags[dag_id].model.is_stale:
                reason = "its DAG does not import or was removed from its file"
            elif status.state.is_open and not reason:
                is_released = status.state is DeliveryState.RELEASED
                reason = "its wait is over, and it is being made" if is_released else "its run is starting"
            if missed:
                words, tone = (
                    ("Sent to some", "warn") if status.state is DeliveryState.READY else (words, tone)
                )
                reason = explain_missed(reason, missed.reasons, access.has_book(catalog))
            yield LateReport(
                catalog=catalog.name,
                code=delivery.row.code,
                name=delivery.row.name,
                dag_id=dag_id,
                due=delivery.due,
                state=status.state,
                words=words,
                tone=tone,
                reason=reason,
                readers=ReaderCounts(True, len(notified), len(unreached)),
                task=find_task(catalog, status.run, delivery.row.setup.task_id),
            )


def explain_missed(reason: str, missed: Mapping[str, str], may_see_addresses: bool) -> str:
    """Add to a delivery's reason whom its mail missed, and why."""
    other = reason if reason not in (Reason.NOT_TO_ALL.words, Reason.NOT_MADE.words) else ""
    details = [f"not sent to {line}" for line in describe_missed(missed)]
    return "; ".join(filter(None, [other, *(details if may_see_addresses else [Reason.NOT_TO_ALL.words])]))


def _needs_attention(entry: StatusEntry, day_status: DayStatus, catalog: StoredCatalog) -> bool:
    """Check whether a delivery is late or ended badly. An outcome shows until the end of its day."""
    delivery, status = entry
    if status.state.is_in_progress:
        was_reported_late = delivery.record and (delivery.record.was_delayed or delivery.record.hung)
        return bool(was_reported_late) or has_passed(status.late_from, catalog.now)
    is_bad = status.state.info.notifies_all or (
        status.state is DeliveryState.PAUSED and delivery.was_mentioned
    )
    is_new = not delivery.record or not delivery.record.outcome or catalog.is_today(delivery.record.ended_at)
    return is_bad and (day_status.day >= catalog.today or is_new)


def _get_label_and_tone(state: DeliveryState, hangs: bool = False) -> tuple[str, str]:
    if state.is_open:
        return ("Hanging", "bad") if hangs else ("Late", "warn")
    return state.info.label, state.info.tone


def find_in_standalone_dags(
    session: Session, dags: Dags, on_cards: Collection[RunId], now: datetime
) -> Iterator[LateReport]:
    """Yield the reports that delay and completion tasks sent notices about, except in runs ``on_cards``."""
    for run in runs.find_recent_notices(session, dags, now):
        model, summary = dags[run.id.dag_id]
        ended_today = (
            run.ended_at
            and run.ended_at.astimezone(summary.zone).date() == now.astimezone(summary.zone).date()
        )
        if run.id in on_cards or (run.ended_at and not ended_today):
            continue
        for task_id, kinds in run.last_notice_kinds.items():
            worst = NoticeKind(min(kinds.values(), key=KINDS.index))
            state = STATE_BY_OUTCOME.get(worst, DeliveryState.STARTING)
            if state is DeliveryState.READY or (state.is_open and run.ended_at):
                continue
            task = summary.tasks.get(task_id)
            words, tone = _get_label_and_tone(state)
            yield LateReport(
                catalog=None,
                code=None,
                name=task.name if task else model.dag_display_name,
                dag_id=model.dag_id,
                due=run.due,
                state=state,
                words=words,
                tone=tone,
                reason="",
                readers=ReaderCounts(True, len(kinds), run.unnotified_count),
                task=TaskRef(*run.id, task_id if task else ""),
            )

"""The reports in the Now view that are late, have failed or hang, with no source to blame."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.db import runs
from airflow_delayjobs.admin.views.catalog_sources import readers_in_book, report_key
from airflow_delayjobs.admin.views.source_card import ReaderCounts, TaskRef
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import STATE_BY_OUTCOME, DeliveryState
from airflow_delayjobs.desk.runtime.log_format import explain_status
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import KINDS, NoticeKind

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags


@dataclass
class LateReport:
    """One line. A hand-written DAG's has no ``catalog`` and no ``code``.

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


def late_catalog_reports(
    catalog: StoredCatalog, access: Access, on_cards: Collection[str]
) -> Iterator[LateReport]:
    """Those that no source's card has, going by the keys of the reports ``on_cards``."""
    for account in catalog.open_day_statuses:
        for entry in account.deliveries.values():
            owed, status = entry
            dag_id = catalog.desk_id if owed.row.is_bad else owed.row.setup.dag_id  # A bad row has no DAG.
            is_on_a_card = report_key(catalog, account.day, owed.key) in on_cards
            if is_on_a_card or not access.has_dag(dag_id) or not _is_in_trouble(entry, account, catalog):
                continue
            told, untold = readers_in_book(catalog, account.day, {owed.key})
            words, tone = _shown(status.state, has_passed(status.hangs_at, catalog.now))
            has_task = status.run and owed.row.setup.task_id in catalog.run_states.task_states(status.run)
            yield LateReport(
                catalog=catalog.name,
                code=owed.row.code,
                name=owed.row.name,
                dag_id=dag_id,
                due=owed.due,
                state=status.state,
                words=words,
                tone=tone,
                reason=explain_status(entry, account, catalog.calendar),
                readers=ReaderCounts(True, len(told), len(untold)),
                task=TaskRef(*status.run, owed.row.setup.task_id) if status.run and has_task else None,
            )


def _is_in_trouble(entry: StatusEntry, account: DayStatus, catalog: StoredCatalog) -> bool:
    """An ending stays for the rest of the day on which it came."""
    owed, status = entry
    if status.state.is_in_progress:
        was_told_late = owed.record and (owed.record.was_delayed or owed.record.hung)
        return bool(was_told_late) or has_passed(status.late_from, catalog.now)
    is_bad = status.state.info.notifies_all or (status.state is DeliveryState.PAUSED and owed.was_mentioned)
    is_new = not owed.record or not owed.record.outcome or catalog.is_today(owed.record.ended_at)
    return is_bad and (account.day >= catalog.today or is_new)


def _shown(state: DeliveryState, hangs: bool = False) -> tuple[str, str]:
    if state.is_open:
        return ("Hanging", "bad") if hangs else ("Late", "warn")
    return state.info.words, state.info.tone


def late_standalone_reports(
    session: Session, dags: Dags, on_cards: Collection[RunId], now: datetime
) -> Iterator[LateReport]:
    """What delay and completion tasks have told, in the runs that have no sensor ``on_cards``."""
    for run in runs.find_recent_notices(session, dags, now):
        model, outline = dags[run.id.dag_id]
        ended_today = (
            run.ended_at
            and run.ended_at.astimezone(outline.zone).date() == now.astimezone(outline.zone).date()
        )
        if run.id in on_cards or (run.ended_at and not ended_today):
            continue
        for task_id, heard in run.last_notice_kinds.items():
            worst = NoticeKind(min(heard.values(), key=KINDS.index))
            state = STATE_BY_OUTCOME.get(worst, DeliveryState.STARTING)
            if state is DeliveryState.READY or (state.is_open and run.ended_at):
                continue
            task = outline.tasks.get(task_id)
            words, tone = _shown(state)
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
                readers=ReaderCounts(True, len(heard), run.unnotified_count),
                task=TaskRef(*run.id, task_id if task else ""),
            )

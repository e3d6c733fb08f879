"""The Now view's cards for data that is recalled or being reissued, or has changed since its reports went."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog
from airflow_delayjobs.admin.views.catalog_sources import report_key
from airflow_delayjobs.admin.views.source_card import ReaderCounts, TaskRef
from airflow_delayjobs.desk.model.admin_actions import AdminAction, Verb
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.revisions import SourceResult, delivery_key_from_notice
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.planner import rechecks
from airflow_delayjobs.desk.status.correction import CorrectionStatus
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.readiness.result import format_number

Stage = Literal["recalled", "being_corrected", "not_replaced", "changed"]
_ACTS: dict[Stage, tuple[str, ...]] = {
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

    :param note: The admin's, or for a change the old and the new answer.
    :param is_short: The new load is too small for the reissue to go.
    :param acts: The commands that have something to do, each with the DAGs that it is about.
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
    """A user sees the reports whose DAGs they may read, and can act only if that is all of them."""
    for card in [*_acted_on(catalog), *_changed(catalog)]:
        dag_ids = sorted({report.dag_id for report in card.reports}) or [catalog.desk_id]
        card.reports = [report for report in card.reports if access.has_dag(report.dag_id)]
        if all(map(access.has_dag, dag_ids)):
            card.acts = dict.fromkeys(_ACTS[card.state], dag_ids) | (
                {"accept": dag_ids} if card.is_short else {}
            )
        if card.reports or card.acts:
            yield card


def _acted_on(catalog: StoredCatalog) -> Iterator[WrongData]:
    for day in sorted(catalog.days_being_corrected):
        account = catalog.get_any_day_status(day)
        for act in account.acts.in_force:
            corrections = {
                key: one for key, one in account.corrections.items() if act in one.sent.actions.actions
            }
            stage = _stage(act, corrections)
            if not stage:
                continue
            reports = [_sent_line(catalog, day, status) for status in corrections.values()]
            reports += _held_lines(catalog, account, act)
            known = catalog.rows.get(act.target[1])
            source = catalog.calendar.sources.get(act.source)
            yield WrongData(
                catalog=catalog.name,
                asset_id=catalog.asset_id,
                name=source.name if source else known.row.name if known else "".join(act.target),
                key=act.source,
                code=known.row.code if known else act.target[1],
                run_date=day,
                state=stage,
                since=act.at,
                note=act.note,
                reports=reports,
                readers=_readers(catalog, day, corrections),
                is_short=any(status.shortfall(act.source) for status in corrections.values()),
            )


def _stage(act: AdminAction, corrections: Mapping[str, CorrectionStatus]) -> Stage | None:
    """None once there is nothing left to do or to wait for."""
    states = {status.state for status in corrections.values()}
    if act.verb is not Verb.REISSUE:
        return "recalled" if act.verb is Verb.RECALL else None
    if CorrectionState.UNDER_WAY in states:
        return "being_corrected"
    return "not_replaced" if CorrectionState.NOT_REPLACED in states else None


def _sent_line(catalog: StoredCatalog, day: date, status: CorrectionStatus) -> WrongReport:
    sent, known = status.sent, status.sent.report
    causes = []
    for key, sensor in status.sensors.items():
        name = catalog.calendar.sources[key].name
        if sensor.wait and sensor.wait.short:
            causes.append(f"{name} is only partly there: {sensor.wait.short}")
        elif sensor.waiting:
            causes.append(f"it waits for {name}")
    has_task = status.run and known and known.row.setup.task_id in catalog.run_states.task_states(status.run)
    return WrongReport(
        key=report_key(catalog, day, sent.key),
        code=sent.record.code,
        name=sent.record.name,
        dag_id=known.row.setup.dag_id if known else catalog.desk_id,
        due=sent.record.due,
        words=status.state.words,
        tone=status.state.tone,
        reason="; ".join(causes) or status.reason.words,
        task=TaskRef(*status.run, known.row.setup.task_id) if has_task and status.run and known else None,
    )


def _held_lines(catalog: StoredCatalog, account: DayStatus, act: AdminAction) -> Iterator[WrongReport]:
    for key, (owed, status) in account.deliveries.items() if act.verb is Verb.RECALL else ():
        row = owed.row
        if status.state.is_open and not row.setup.watched and act.applies_to(owed.lineage):
            words = "Held" if status.state.is_in_progress else "Will be held"
            about = (row.code, row.name, row.setup.dag_id, owed.due)
            yield WrongReport(
                report_key(catalog, account.day, key), *about, words, "warn", Reason.RECALLED.words
            )


def _readers(catalog: StoredCatalog, day: date, corrections: Mapping[str, CorrectionStatus]) -> ReaderCounts:
    def is_about_them(abouts: Mapping[str, str] | list[str]) -> bool:
        return any(
            about != delivery_key_from_notice(about) and delivery_key_from_notice(about) in corrections
            for about in abouts
        )

    told = {one.key for one in catalog.load_sent_notices(day) if is_about_them(one.reports)}
    untold = {one.to.lower() for one in catalog.book.day(day).undelivered if is_about_them(one.about)}
    return ReaderCounts(True, len(told - untold), len(untold))


def still_outdated(catalog: StoredCatalog, account: DayStatus, source: str) -> list[str]:
    """The deliveries that were made from an old answer, unless someone has seen to them or accepted that."""
    recheck = rechecks.current_recheck(source, account)
    if not recheck.change or not recheck.asked_at:
        return []

    def has_gone_since(key: str) -> bool:
        return any(one and one.sent_at > found_at for one in catalog.book.revisions(account.day, key))

    standing, found_at = rechecks.deliveries_using(source, account), recheck.asked_at
    return [key for key in recheck.change.deliveries if key in standing and not has_gone_since(key)]


def _changed(catalog: StoredCatalog) -> Iterator[WrongData]:
    for account in catalog.open_day_statuses:
        for source in account.record.rechecks.keys() & catalog.calendar.sources.keys():
            recheck, standing = rechecks.current_recheck(source, account), account.record.deliveries
            change, keys = recheck.change, still_outdated(catalog, account, source)
            if not change or not keys:
                continue
            reports = []
            for key in keys:
                delivery, known = standing[key], catalog.rows.get(code_from_key(key))
                dag_id = known.row.setup.dag_id if known else catalog.desk_id
                about = (delivery.code, delivery.name, dag_id, delivery.due)
                reports.append(WrongReport(report_key(catalog, account.day, key), *about, "Sent", "plain"))
            yield WrongData(
                catalog=catalog.name,
                asset_id=catalog.asset_id,
                name=catalog.calendar.sources[source].name,
                key=source,
                code="",
                run_date=account.day,
                state="changed",
                since=recheck.asked_at or catalog.now,
                note=f"Its answer was {_text(change.then)}, and is now {_text(change.now)}.",
                reports=reports,
                readers=ReaderCounts(True, 0, 0),
            )


def _text(answer: SourceResult) -> str:
    return answer.value or "none" if answer.size is None else format_number(answer.size)

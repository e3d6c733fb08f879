"""The Now view: the sources that are late or were missed today, and the other late or failed reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from airflow_delayjobs.admin.db import runs as stored_runs
from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog, is_schedule_dag, load_catalogs
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.forecast import arrivals
from airflow_delayjobs.admin.views import late_reports
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource, build_catalog_card
from airflow_delayjobs.admin.views.corrections import WrongData, find_wrong_data
from airflow_delayjobs.admin.views.late_reports import LateReport
from airflow_delayjobs.admin.views.source_card import LateSource, Stage
from airflow_delayjobs.admin.views.standalone_sources import build_standalone_cards
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import DeliveryState, SourceEffect

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags

_URGENT_FIRST: tuple[Stage, ...] = ("late", "landed", "missed", "released", "cancelled")


class NowView(NamedTuple):
    """The view's contents. Sources are sorted by urgency, and reports by due time."""

    sources: list[LateSource]
    reports: list[LateReport]
    wrong: list[WrongData]


def build_now_view(access: Access, now: datetime) -> NowView:
    with open_session() as session:
        all_dags = load_dags(session, with_stale=True)
        dags = {dag_id: dag for dag_id, dag in all_dags.items() if access.has_dag(dag_id)}
        catalogs = load_catalogs(session, all_dags, now)
        sources = list(_build_source_cards(session, dags, catalogs, access, now))

        wrong = [card for catalog in catalogs for card in find_wrong_data(catalog, access)]
        keys = {report.key for card in sources for report in card.reports}
        keys |= {report.key for card in wrong for report in card.reports}
        sensors = [sensor for card in sources for sensor in card.sensors]
        runs = {RunId(sensor.dag_id, sensor.run_id) for sensor in sensors}
        blocked = {RunId(sensor.dag_id, sensor.run_id) for sensor in sensors if sensor.state != "success"}
        reports: list[LateReport] = []
        for catalog in catalogs:
            reports += late_reports.find_in_catalog(catalog, access, dags, keys)
        reports += [
            report
            for report in late_reports.find_in_standalone_dags(session, dags, blocked, now)
            # The card of a released source explains an incomplete report, but not a failed one.
            if report.state is DeliveryState.NOT_COMING or not (report.task and report.task.run in runs)
        ]

    names = {dag.summary.catalog for dag in all_dags.values()} - {""}
    for card in sources:
        _mark_idle_dags(card, dags)
        _mark_desk_notices(card, names)
    return NowView(
        sorted(sources, key=_urgency), sorted(reports, key=lambda report: (report.due, report.name)), wrong
    )


def _build_source_cards(
    session: Session, dags: Dags, catalogs: Sequence[StoredCatalog], access: Access, now: datetime
) -> Iterator[LateSource]:
    in_books = set()
    for catalog in catalogs:
        for key in catalog.calendar.sources:
            source = CatalogSource(catalog, key, access)
            card = build_catalog_card(source, dags)
            if card:
                in_books |= {(catalog.name, key, day_status.day) for day_status in source.days}
                yield card

    # The book has no record of a past run, nor of a new row while the desk is paused.
    waits = []
    for wait in stored_runs.find_todays_waits(session, dags, now):
        match = arrivals.find_catalog_source(catalogs, wait)
        if not match or (wait.is_active and (match[0].name, match[1], wait.day) not in in_books):
            waits.append(wait)
    yield from build_standalone_cards(session, dags, catalogs, waits, now)


def _mark_idle_dags(card: LateSource, dags: Dags) -> None:
    own = [dags[dag_id] for dag_id in card.dag_ids if dag_id in dags]
    card.stalled = any(dag.model.is_stale for dag in own)
    sensors = [dags[row.dag_id].summary.tasks.get(row.task_id) for row in card.sensors]
    concerned = {*card.dag_ids, card.awaited_dag, *(sensor.awaited_dag for sensor in sensors if sensor)}
    concerned |= {row.dag_id for row in card.sensors if row.state == "waiting"}
    card.paused = sorted(dag_id for dag_id in concerned if dag_id in dags and dags[dag_id].model.is_paused)


def _mark_desk_notices(card: LateSource, catalogs: set[str]) -> None:
    """Mark a catalog's sensors as having notices: the desk sends those, so they need no delay task."""
    for row in card.sensors:
        if any(is_schedule_dag(catalog, row.dag_id) for catalog in catalogs):
            card.readers.mails = row.readers.mails = True


def _urgency(card: LateSource) -> tuple[int, datetime, int, str]:
    timestamp = card.deadline or card.next_due or card.since
    return _URGENT_FIRST.index(card.state), timestamp, -len(card.names(SourceEffect.HELD)), card.source

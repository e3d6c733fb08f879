"""The Now view: the sources that are late or were missed today, and the other reports that are in trouble."""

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
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource, late_in_catalog
from airflow_delayjobs.admin.views.corrections import WrongData, find_wrong_data
from airflow_delayjobs.admin.views.late_reports import LateReport
from airflow_delayjobs.admin.views.source_card import LateSource, Stage
from airflow_delayjobs.admin.views.standalone_sources import late_in_dags
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import SourceEffect

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags

_URGENT_FIRST: tuple[Stage, ...] = ("late", "landed", "missed", "released")


class NowView(NamedTuple):
    """The most urgent source comes first, and the report that was due first."""

    sources: list[LateSource]
    reports: list[LateReport]
    wrong: list[WrongData]


def build_now_view(access: Access, now: datetime) -> NowView:
    with open_session() as session:
        every = load_dags(session, with_stale=True)
        dags = {dag_id: dag for dag_id, dag in every.items() if access.has_dag(dag_id)}
        catalogs = load_catalogs(session, every, now)
        sources = list(_late_sources(session, dags, catalogs, access, now))

        wrong = [card for catalog in catalogs for card in find_wrong_data(catalog, access)]
        keys = {report.key for late in sources for report in late.reports}
        keys |= {report.key for card in wrong for report in card.reports}
        runs = {RunId(sensor.dag_id, sensor.run_id) for late in sources for sensor in late.sensors}
        reports = [
            report
            for catalog in catalogs
            for report in late_reports.late_catalog_reports(catalog, access, keys)
        ]
        reports += late_reports.late_standalone_reports(session, dags, runs, now)

    names = {dag.summary.catalog for dag in every.values()} - {""}
    for late in sources:
        _note_idle_dags(late, dags)
        _note_desks(late, names)
    return NowView(
        sorted(sources, key=_urgency), sorted(reports, key=lambda report: (report.due, report.name)), wrong
    )


def _late_sources(
    session: Session, dags: Dags, catalogs: Sequence[StoredCatalog], access: Access, now: datetime
) -> Iterator[LateSource]:
    in_books = set()
    for catalog in catalogs:
        for key in catalog.calendar.sources:
            source = CatalogSource(catalog, key, access)
            late = late_in_catalog(source, dags)
            if late:
                in_books |= {(catalog.name, key, account.day) for account in source.days}
                yield late

    # The book knows nothing of a past run, nor of a new row while the desk is paused.
    waits = []
    for seen in stored_runs.find_todays_waits(session, dags, now):
        known = arrivals.find_catalog_source(catalogs, seen)
        if not known or (seen.is_active and (known[0].name, known[1], seen.day) not in in_books):
            waits.append(seen)
    yield from late_in_dags(session, dags, catalogs, waits, now)


def _note_idle_dags(late: LateSource, dags: Dags) -> None:
    own = [dags[dag_id] for dag_id in late.dag_ids if dag_id in dags]
    late.stalled = any(dag.model.is_stale for dag in own)
    sensors = [dags[row.dag_id].summary.tasks.get(row.task_id) for row in late.sensors]
    concerned = {*late.dag_ids, late.awaited_dag, *(sensor.awaited_dag for sensor in sensors if sensor)}
    concerned |= {row.dag_id for row in late.sensors if row.state == "waiting"}
    late.paused = sorted(one for one in concerned if one in dags and dags[one].model.is_paused)


def _note_desks(late: LateSource, catalogs: set[str]) -> None:
    """A catalog's sensors have no delay task, and need none."""
    for row in late.sensors:
        if any(is_schedule_dag(catalog, row.dag_id) for catalog in catalogs):
            late.readers.mails = row.readers.mails = True


def _urgency(late: LateSource) -> tuple[int, datetime, int, str]:
    moment = late.deadline or late.next_due or late.since
    return _URGENT_FIRST.index(late.state), moment, -len(late.names(SourceEffect.HELD)), late.source

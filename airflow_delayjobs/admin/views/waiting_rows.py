"""The rows of ``waiting``: wrong data, late sources, and otherwise late reports."""

from __future__ import annotations

from datetime import date, datetime
from typing import Any, NamedTuple

from airflow_delayjobs.admin.views.corrections import WrongData
from airflow_delayjobs.admin.views.late_reports import LateReport
from airflow_delayjobs.admin.views.now import NowView
from airflow_delayjobs.admin.views.source_card import LateSource
from airflow_delayjobs.desk.model.states import SourceEffect


class WaitingRow(NamedTuple):
    """A late source, wrong data (which has a ``run_date``), or a late report (which has no ``source``).

    :param source: The source's name.
    :param state: For a source: ``late``, ``missed``, ``landed`` (it arrived after its wait ended),
        ``released`` or ``cancelled``. For wrong data: ``recalled``, ``being_corrected``, ``not_replaced`` or
        ``changed``. For a report: ``late``, ``hanging``, ``not_coming``, ``sent_incomplete``, ``paused``
        or ``sent_to_some`` (its mail missed some readers).
    :param cause: For a source with ``loaded_by``, the state of its load: ``failed``, ``retrying``,
        ``paused``, ``missing`` (no such DAG), ``not_started``, ``running`` or ``succeeded``.
    :param catalog: The catalog's name.
    :param conn_id: The source's connection.
    :param since: The first check that found no data, or a report's due time.
    :param last_check: The time of the newest check.
    :param value: The result of that check.
    :param problem: What is wrong, if anything.
    :param deadline: The nearest deadline.
    :param usual_landing: The time by which half of the loads on similar days arrived.
    :param usually_by: The time by which four in five arrived.
    :param eta: The arrival time that an admin announced.
    :param note: The admin's note.
    :param dag_ids: The DAGs that wait for the source.
    :param reports: The reports that are held or were not sent.
    :param at_risk: The day's later reports that need the source.
    :param went_without: The reports that were sent without its data.
    :param waits_for_other: The reports that now wait for another source.
    :param called_off: The reports that were cancelled.
    :param paused: The affected DAGs that are paused.
    :param told: How many readers were notified.
    :param untold: How many readers could not be reached.
    :param owner: Whether the owner was notified: ``told``, ``not_yet`` or ``not_reached``.
    :param run_date: The run date of wrong data.
    """

    source: str | None = None
    state: str = ""
    cause: str | None = None
    catalog: str | None = None
    conn_id: str | None = None
    since: datetime | None = None
    last_check: datetime | None = None
    value: Any = None
    problem: str | None = None
    deadline: datetime | None = None
    usual_landing: datetime | None = None
    usually_by: datetime | None = None
    eta: datetime | None = None
    note: str | None = None
    dag_ids: list[str] = []
    reports: list[str] = []
    at_risk: list[str] = []
    went_without: list[str] = []
    waits_for_other: list[str] = []
    called_off: list[str] = []
    paused: list[str] = []
    told: int = 0
    untold: int = 0
    owner: str | None = None
    run_date: date | None = None


def build_rows(view: NowView) -> list[WaitingRow]:
    return [
        *map(_build_wrong_data_row, view.wrong),
        *map(_build_source_row, view.sources),
        *map(_build_report_row, view.reports),
    ]


def _build_wrong_data_row(wrong: WrongData) -> WaitingRow:
    return WaitingRow(
        source=wrong.name if wrong.key else None,
        state=wrong.state,
        catalog=wrong.catalog,
        since=wrong.since,
        note=wrong.note,
        dag_ids=sorted({report.dag_id for report in wrong.reports}),
        reports=[report.name for report in wrong.reports] or [wrong.name],
        told=wrong.readers.told,
        untold=wrong.readers.untold,
        run_date=wrong.run_date,
    )


def _build_source_row(late: LateSource) -> WaitingRow:
    usual, announcement = late.outlook
    return WaitingRow(
        source=late.source,
        state=late.state,
        cause=late.cause,
        catalog=late.catalog,
        conn_id=late.conn_id,
        since=late.since,
        last_check=late.checked_at,
        value=late.value,
        problem=late.problem,
        deadline=late.deadline,
        usual_landing=usual.likely if usual else None,
        usually_by=usual.by if usual else None,
        eta=announcement.eta if announcement else None,
        note=announcement.note if announcement else None,
        dag_ids=late.dag_ids,
        reports=late.names(SourceEffect.HELD, SourceEffect.LOST),
        at_risk=late.names(SourceEffect.AT_RISK),
        went_without=late.names(SourceEffect.SENT_WITHOUT),
        waits_for_other=late.names(SourceEffect.WAITS_FOR_OTHER),
        called_off=late.names(SourceEffect.CALLED_OFF),
        paused=late.paused,
        told=late.readers.told,
        untold=late.readers.untold,
        owner=late.owner,
    )


def _build_report_row(report: LateReport) -> WaitingRow:
    return WaitingRow(
        state=report.words.lower().replace(" ", "_"),
        catalog=report.catalog,
        since=report.due,
        problem=report.reason or None,
        dag_ids=[report.dag_id],
        reports=[report.name],
        told=report.readers.told,
        untold=report.readers.untold,
    )

"""The rows of ``airflow delayjobs waiting``: wrong data, late sources, and otherwise late reports."""

from __future__ import annotations

from datetime import date, datetime, tzinfo
from typing import Any

from airflow_delayjobs.admin.views.corrections import WrongData
from airflow_delayjobs.admin.views.late_reports import LateReport
from airflow_delayjobs.admin.views.now import NowView
from airflow_delayjobs.admin.views.source_card import LateSource
from airflow_delayjobs.cli.output import format_short_time
from airflow_delayjobs.desk.model.states import SourceEffect
from airflow_delayjobs.readiness.result import format_value

Row = dict[str, Any]
_LIST_COLUMNS = ("dag_ids", "reports", "at_risk", "went_without", "waits_for_other", "called_off", "paused")
_COLUMNS = (
    *("source", "state", "catalog", "conn_id", "since", "last_check", "value", "problem", "deadline"),
    *("usual_landing", "usually_by", "eta", "note", *_LIST_COLUMNS, "told", "untold", "owner", "run_date"),
)


def build_rows(view: NowView, zone: tzinfo) -> list[Row]:
    rows = [
        *map(_build_wrong_data_row, view.wrong),
        *map(_build_source_row, view.sources),
        *map(_build_report_row, view.reports),
    ]
    return [{name: _format_cell(name, row.get(name), zone) for name in _COLUMNS} for row in rows]


def _format_cell(name: str, value: Any, zone: tzinfo) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat(timespec="seconds")
    return [] if value is None and name in _LIST_COLUMNS else value


def _build_wrong_data_row(wrong: WrongData) -> Row:
    return {
        "source": wrong.name if wrong.key else None,
        "state": wrong.state,
        "catalog": wrong.catalog,
        "since": wrong.since,
        "note": wrong.note,
        "dag_ids": sorted({report.dag_id for report in wrong.reports}),
        "reports": [report.name for report in wrong.reports] or [wrong.name],
        "told": wrong.readers.told,
        "untold": wrong.readers.untold,
        "run_date": str(wrong.run_date),
    }


def _build_source_row(late: LateSource) -> Row:
    usual, announcement = late.outlook
    return {
        "source": late.source,
        "state": late.state,
        "catalog": late.catalog,
        "conn_id": late.conn_id,
        "since": late.since,
        "last_check": late.checked_at,
        "value": late.value,
        "problem": late.problem,
        "deadline": late.deadline,
        "usual_landing": usual and usual.likely,
        "usually_by": usual and usual.by,
        "eta": announcement and announcement.eta,
        "note": announcement and announcement.note,
        "dag_ids": late.dag_ids,
        "reports": late.names(SourceEffect.HELD, SourceEffect.LOST),
        "at_risk": late.names(SourceEffect.AT_RISK),
        "went_without": late.names(SourceEffect.SENT_WITHOUT),
        "waits_for_other": late.names(SourceEffect.WAITS_FOR_OTHER),
        "called_off": late.names(SourceEffect.CALLED_OFF),
        "paused": late.paused,
        "told": late.readers.told,
        "untold": late.readers.untold,
        "owner": late.owner,
    }


def _build_report_row(report: LateReport) -> Row:
    return {
        "state": report.words.lower().replace(" ", "_"),
        "catalog": report.catalog,
        "since": report.due,
        "problem": report.reason or None,
        "dag_ids": [report.dag_id],
        "reports": [report.name],
        "told": report.readers.told,
        "untold": report.readers.untold,
    }


def shorten_row(row: Row, today: date) -> Row:
    """Reduce a row to the columns that fit a terminal."""
    is_report = row["source"] is None
    value = "no answer" if row["problem"] else format_value(row["value"])
    if row["run_date"]:  # Only rows for wrong data have a run date.
        value = f"for {row['run_date']}: {row['note']}"
    elif is_report:
        value = row["problem"]
    return {
        "source": f"(report) {row['reports'][0]}" if is_report else row["source"],
        "state": row["state"],
        "since": format_short_time(row["since"], str(today)),
        "last_check": format_short_time(row["last_check"], str(today)),
        "value": value,
        "deadline": format_short_time(row["deadline"], str(today)),
        "expected": format_short_time(row["eta"] or row["usual_landing"], str(today)),
        "reports": len(row["reports"]),
        "at_risk": len(row["at_risk"]),
        "told": row["told"],
        "untold": row["untold"],
    }

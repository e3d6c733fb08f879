"""Hold reports until their data is there, tell their readers, and keep the company's holidays.

Every public name is imported on first use: DAG files are parsed all day, and most use a few of them.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

_EXPORTS = {
    "AssetReadySensor": "sensors.asset_ready",
    "Chat": "sending.channels",
    "CompletionEmailOperator": "operators.completion_email",
    "DataReadySensor": "sensors.data_ready",
    "DelayEmailOperator": "operators.delay_email",
    "ExpectedLanding": "waiting.landings",
    "FileReadySensor": "sensors.file_ready",
    "HolidayTimetable": "timetables.holiday",
    "Holidays": "timetables.holidays",
    "LogEmailNotifier": "notifications.log_email",
    "QueryEmailOperator": "operators.query_email",
    "Report": "rows.reports",
    "RunHistory": "history.questions",
    "RunHistorySensor": "sensors.run_history",
    "Source": "catalog.sources",
    "SqlRecipients": "sending.recipients",
    "business_day": "common.run_context",
    "correction_note": "common.reissue_runs",
    "expected_landing": "waiting.landings",
    "is_rerun": "history.run_history",
    "mail_query": "catalog.mail_query",
    "on_server_start": "timetables.server_start",
    "report_dags": "catalog.report_dags",
    "run_date": "common.run_context",
    "run_history": "history.run_history",
    "usual_size": "waiting.usual_size",
}
__all__ = list(_EXPORTS)

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.mail_query import mail_query as mail_query
    from airflow_delayjobs.catalog.report_dags import report_dags as report_dags
    from airflow_delayjobs.catalog.sources import Source as Source
    from airflow_delayjobs.common.reissue_runs import correction_note as correction_note
    from airflow_delayjobs.common.run_context import business_day as business_day
    from airflow_delayjobs.common.run_context import run_date as run_date
    from airflow_delayjobs.history.questions import RunHistory as RunHistory
    from airflow_delayjobs.history.run_history import is_rerun as is_rerun
    from airflow_delayjobs.history.run_history import run_history as run_history
    from airflow_delayjobs.notifications.log_email import LogEmailNotifier as LogEmailNotifier
    from airflow_delayjobs.operators.completion_email import (
        CompletionEmailOperator as CompletionEmailOperator,
    )
    from airflow_delayjobs.operators.delay_email import DelayEmailOperator as DelayEmailOperator
    from airflow_delayjobs.operators.query_email import QueryEmailOperator as QueryEmailOperator
    from airflow_delayjobs.rows.reports import Report as Report
    from airflow_delayjobs.sending.channels import Chat as Chat
    from airflow_delayjobs.sending.recipients import SqlRecipients as SqlRecipients
    from airflow_delayjobs.sensors.asset_ready import AssetReadySensor as AssetReadySensor
    from airflow_delayjobs.sensors.data_ready import DataReadySensor as DataReadySensor
    from airflow_delayjobs.sensors.file_ready import FileReadySensor as FileReadySensor
    from airflow_delayjobs.sensors.run_history import RunHistorySensor as RunHistorySensor
    from airflow_delayjobs.timetables.holiday import HolidayTimetable as HolidayTimetable
    from airflow_delayjobs.timetables.holidays import Holidays as Holidays
    from airflow_delayjobs.timetables.server_start import on_server_start as on_server_start
    from airflow_delayjobs.waiting.landings import ExpectedLanding as ExpectedLanding
    from airflow_delayjobs.waiting.landings import expected_landing as expected_landing
    from airflow_delayjobs.waiting.usual_size import usual_size as usual_size


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})

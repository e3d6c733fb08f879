"""Hold reports until their data is there, notify their readers, and schedule around holidays.

Public names are imported on first use, because DAG files are parsed all day and most need only a few.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

_EXPORTS = {
    "AssetReadySensor": "sensors.asset_ready",
    "CatalogActionOperator": "operators.catalog_action",
    "Chat": "messaging.transport.channels",
    "CompletionEmailOperator": "operators.completion_email",
    "DataReadySensor": "sensors.data_ready",
    "DelayEmailOperator": "operators.delay_email",
    "ExpectedLanding": "readiness.arrival_estimate",
    "FileEmailOperator": "operators.file_email",
    "FileReadySensor": "sensors.file_ready",
    "HolidayTimetable": "timetables.holiday",
    "Holidays": "timetables.holidays",
    "LogEmailNotifier": "notifications.log_email",
    "QueryEmailOperator": "operators.query_email",
    "Report": "report_list.report",
    "RunHistory": "readiness.history.queries",
    "RunHistorySensor": "sensors.run_history",
    "Source": "catalog.sources",
    "SqlRecipients": "messaging.transport.recipients",
    "business_day": "common.sdk.context",
    "correction_note": "common.sdk.reissue",
    "expected_landing": "readiness.arrival_estimate",
    "is_rerun": "readiness.history.api",
    "mail_file": "catalog.mail_operators",
    "mail_query": "catalog.mail_operators",
    "on_server_start": "timetables.server_start",
    "report_dags": "catalog.report_dags",
    "run_date": "common.sdk.context",
    "run_history": "readiness.history.api",
    "usual_size": "readiness.usual_size",
}
__all__ = list(_EXPORTS)

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.mail_operators import mail_file as mail_file
    from airflow_delayjobs.catalog.mail_operators import mail_query as mail_query
    from airflow_delayjobs.catalog.report_dags import report_dags as report_dags
    from airflow_delayjobs.catalog.sources import Source as Source
    from airflow_delayjobs.common.sdk.context import business_day as business_day
    from airflow_delayjobs.common.sdk.context import run_date as run_date
    from airflow_delayjobs.common.sdk.reissue import correction_note as correction_note
    from airflow_delayjobs.messaging.transport.channels import Chat as Chat
    from airflow_delayjobs.messaging.transport.recipients import SqlRecipients as SqlRecipients
    from airflow_delayjobs.notifications.log_email import LogEmailNotifier as LogEmailNotifier
    from airflow_delayjobs.operators.catalog_action import CatalogActionOperator as CatalogActionOperator
    from airflow_delayjobs.operators.completion_email import (
        CompletionEmailOperator as CompletionEmailOperator,
    )
    from airflow_delayjobs.operators.delay_email import DelayEmailOperator as DelayEmailOperator
    from airflow_delayjobs.operators.file_email import FileEmailOperator as FileEmailOperator
    from airflow_delayjobs.operators.query_email import QueryEmailOperator as QueryEmailOperator
    from airflow_delayjobs.readiness.arrival_estimate import ExpectedLanding as ExpectedLanding
    from airflow_delayjobs.readiness.arrival_estimate import expected_landing as expected_landing
    from airflow_delayjobs.readiness.history.api import is_rerun as is_rerun
    from airflow_delayjobs.readiness.history.api import run_history as run_history
    from airflow_delayjobs.readiness.history.queries import RunHistory as RunHistory
    from airflow_delayjobs.readiness.usual_size import usual_size as usual_size
    from airflow_delayjobs.report_list.report import Report as Report
    from airflow_delayjobs.sensors.asset_ready import AssetReadySensor as AssetReadySensor
    from airflow_delayjobs.sensors.data_ready import DataReadySensor as DataReadySensor
    from airflow_delayjobs.sensors.file_ready import FileReadySensor as FileReadySensor
    from airflow_delayjobs.sensors.run_history import RunHistorySensor as RunHistorySensor
    from airflow_delayjobs.timetables.holiday import HolidayTimetable as HolidayTimetable
    from airflow_delayjobs.timetables.holidays import Holidays as Holidays
    from airflow_delayjobs.timetables.server_start import on_server_start as on_server_start


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_EXPORTS})

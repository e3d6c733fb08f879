"""Bad rows whose code is already taken. Each gets a key of its own, so that its readers are notified."""

from __future__ import annotations

from dataclasses import replace

from airflow_delayjobs.desk.model.catalog_spec import ReportSpec, code_from_key
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.messaging.transport.message import digest
from airflow_delayjobs.report_list.columns.codes import code_key, own_task_id


def as_duplicate(row: ReportSpec) -> ReportSpec:
    """Give the row an id that no task has, so that the first row's success does not count for it.

    The id follows the row's content and not its position, so it survives reordering.
    """
    identity = digest(row.name, row.setup.dag_id, sorted(reader.key for reader in row.readers))[:8]
    task_id = f"{own_task_id(row.code)[:150]}.duplicate-{identity}"
    return replace(row, setup=replace(row.setup, task_id=task_id, watched=False))


def is_duplicate(row: ReportSpec) -> bool:
    return row.is_bad and not row.setup.watched and row.setup.task_id != own_task_id(row.code)


def find_original(delivery: ExpectedDelivery, day_status: DayStatus) -> ExpectedDelivery | None:
    """Find the first row's delivery, if it has the same name and due time as this one of a duplicate."""
    if not is_duplicate(delivery.row):
        return None
    wanted = code_key(delivery.row.code), delivery.row.name.casefold(), delivery.due
    for key, (other, _) in day_status.deliveries.items():
        if other.is_listed and (code_from_key(key), other.row.name.casefold(), other.due) == wanted:
            return other
    return None

"""Reading who got a query mail."""

from __future__ import annotations

from airflow_delayjobs.common import task_sdk
from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.notices.records import RECEIPTS_KEY, MailReceipts


def read_receipts(run: Run, task_id: str, map_index: int = -1) -> MailReceipts | None:
    """None unless the task is a query mail that has run. A cleared one's are stale until it runs again."""
    stored = task_sdk.read_published(run, task_id, RECEIPTS_KEY, map_index)
    return MailReceipts.from_stored(stored) if stored else None

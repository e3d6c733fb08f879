"""Trino."""

from __future__ import annotations

import re

from airflow_delayjobs.common.sql.adapters.base import Adapter

_OUTAGE_CLASSES = {"TrinoConnectionError", "Http502Error", "Http503Error", "Http504Error"}
_OUTAGE_NAMES = {
    *("QUERY_QUEUE_FULL", "NO_NODES_AVAILABLE", "CLUSTER_OUT_OF_MEMORY"),
    *("REMOTE_HOST_GONE", "TOO_MANY_REQUESTS_FAILED", "PAGE_TRANSPORT_TIMEOUT"),  # a worker was lost
}
# A fetch turns an HTTP error into an OperationalError with the same text.
_BUSY_STATUS = re.compile(r"error (429|50[234])\b")


class TrinoAdapter(Adapter):
    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        if type(error).__name__ in _OUTAGE_CLASSES or getattr(error, "error_name", None) in _OUTAGE_NAMES:
            return True
        return True if _BUSY_STATUS.match(str(error)) else None

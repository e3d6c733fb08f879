"""Databricks SQL."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from airflow_delayjobs.common.sql.adapters.base import Adapter

_BUSY_STATUSES = (429, 500, 502, 503, 504)


class DatabricksAdapter(Adapter):
    @staticmethod
    def create_hook(airflow_connection: Any) -> Any:
        hooks = import_module("airflow.providers.databricks.hooks.databricks_sql")
        # Fetch arrays as JSON. They would be NumPy's, whose text leaves out the middle of a long one.
        return hooks.DatabricksSqlHook(airflow_connection.conn_id, _use_arrow_native_complex_types=False)

    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        gave_up = any(type(cause).__name__ == "MaxRetryDurationError" for cause in error.args)
        return True if gave_up or getattr(error, "context", {}).get("http-code") in _BUSY_STATUSES else None

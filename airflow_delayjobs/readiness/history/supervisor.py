"""Call the API server through a task's supervisor, and raise run history's own errors."""

from __future__ import annotations

from typing import Any

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.readiness.history.model import HistoryError, HistoryUnavailableError


def send_request(request: str, **fields: Any) -> Any:
    """Send a Task SDK message, given its class name. Return None for "not found"."""
    try:
        return task_sdk.send(request, **fields)
    except task_sdk.ApiError as error:
        status = error.status
        if status == 404 or error.kind == "ASSET_NOT_FOUND":
            return None
        if status is None or status >= 500 or status == 429:
            raise HistoryUnavailableError(f"Airflow's API server did not respond: {error}") from None
        raise HistoryError(f"Airflow's API server rejected {request} ({status}): {error}") from None

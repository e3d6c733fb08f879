"""Private Airflow APIs that database access needs. tests/test_private_names.py checks each."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.sdk.execution_time import context

TASK_HISTORY: Any = TaskInstance
"""The model that holds a task's earlier tries. Before Airflow 3.4, they are in a separate table."""
if not hasattr(TaskInstance, "working_set"):
    TASK_HISTORY = import_module("airflow.models.taskinstancehistory").TaskInstanceHistory


def get_external_ref(stored: Any) -> str | None:
    """Return the reference, if a worker stored the value in its ``[workers] state_store_backend``."""
    return context._unwrap_external_ref(stored) if isinstance(stored, dict) else None


def get_worker_backend() -> Any:
    """Return this process's ``[workers] state_store_backend``, or None."""
    return context._get_worker_state_store_backend()

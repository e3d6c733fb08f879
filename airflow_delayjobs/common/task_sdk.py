"""Task states and our XComs, through the Task SDK. These calls block, and work in a triggerer's threads."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from airflow.sdk.bases.xcom import BaseXCom

from airflow_delayjobs.common.runs import Run


def publish(run: Run, task_id: str, key: str, value: Any, map_index: int = -1) -> None:
    """Write an XCom to the database itself, where the Delays page reads it, whatever the XCom backend."""
    BaseXCom.set(key, value, dag_id=run.dag_id, run_id=run.run_id, task_id=task_id, map_index=map_index)


def published(run: Run, task_id: str, key: str, map_index: int = -1) -> Any:
    return BaseXCom.get_one(
        key=key, dag_id=run.dag_id, run_id=run.run_id, task_id=task_id, map_index=map_index
    )


def publish_result(run: Run, task_id: str, value: Any, map_index: int) -> None:
    """Write a task's return value as a worker would: through the XCom backend."""
    from airflow.sdk.execution_time.xcom import XCom

    key = XCom.XCOM_RETURN_KEY
    XCom.set(key, value, dag_id=run.dag_id, run_id=run.run_id, task_id=task_id, map_index=map_index)


def task_states(run: Run, task_ids: Collection[str]) -> dict[str, list[str | None]]:
    """Each task's state: one for each copy of a mapped task, and none for a task that the run lacks."""
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    named = list(task_ids) if len(task_ids) <= 50 else None  # the ids travel in a URL
    found = RuntimeTaskInstance.get_task_states(run.dag_id, task_ids=named, run_ids=[run.run_id])
    states: dict[str, list[str | None]] = {task_id: [] for task_id in task_ids}
    by_key = found.get(run.run_id, {})
    for key, state in by_key.items():
        mapped, _, index = key.rpartition("_")
        if key in states:
            states[key].append(state)
        elif mapped in states and index.isdigit() and mapped not in by_key:
            states[mapped].append(state)
    return states


def has_listeners() -> bool:
    """Whether a plugin, such as OpenLineage's, expects to hear of a task's success on a worker."""
    from airflow.sdk.listener import get_listener_manager

    return bool(get_listener_manager().hook.on_task_instance_success.get_hookimpls())


def has_post_execute(operator: Any) -> bool:
    """Whether the operator was given a ``post_execute=`` function."""
    return operator._post_execute_hook is not None

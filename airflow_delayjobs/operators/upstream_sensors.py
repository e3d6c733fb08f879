"""Find out whether a mail in a hand-written DAG has its data. In a catalog, the guard does this."""

from __future__ import annotations

import logging
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sdk.context import current_run, now
from airflow_delayjobs.desk.book.sdk_backend import SdkRunStates
from airflow_delayjobs.desk.model.limits import MAX_RESULT_AGE
from airflow_delayjobs.desk.model.run_states import RunId, SensorTask
from airflow_delayjobs.readiness.wait_log import describe_wait
from airflow_delayjobs.readiness.wait_state import MIN_DEFER_TIME, Wait

if TYPE_CHECKING:
    from airflow.sdk import Context

_STORE_KEY_PREFIX = "delayjobs_recheck_"
log = logging.getLogger("airflow.task")


class UpstreamSensors:
    """Our sensors upstream of one mail task.

    A load can be rolled back after its sensor has ended. So if a result is old, the mail task continues that
    sensor's wait in its own state store. It does so only for the sensors directly before it, because a task
    in between may have moved or consumed the data. Someone who clears the task asks for the mail as it is.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._run, self._store = context, current_run(context), context["task_state_store"]
        task, run_states = context["task"], SdkRunStates()
        run_id = RunId(self._run.dag_id, self._run.run_id)
        sensors = {
            upstream.task_id: SensorTask.of(run_states, run_id, upstream.task_id)
            for upstream in task.get_flat_relatives(upstream=True)
            if hasattr(upstream, "on_timeout")
        }
        self._is_released = any(sensor.wait and sensor.is_released for sensor in sensors.values())
        is_cleared = bool(sensors) and context["ti"].max_tries > (task.retries or 0)
        self._waits = {
            task_id: self._load_continued_wait(task_id, sensor.wait)
            for task_id, sensor in sensors.items()
            if task_id in task.upstream_task_ids and sensor.wait and _is_stale(sensor.wait) and not is_cleared
        }

    @property
    def has_timed_out(self) -> bool:
        """Check whether data has disappeared and not returned, and ``on_timeout`` says to send anyway."""
        return any(wait.phase == "gave_up" and not _has_failed(wait) for wait in self._waits.values())

    @property
    def lacks_data(self) -> bool:
        return self._is_released or self.has_timed_out

    def recheck(self) -> datetime | None:
        """Check each source that has no recent "ready". Return when to check again, or None to send now."""
        for task_id, wait in self._waits.items():
            if _is_stale(wait) or wait.is_open or _has_failed(wait):
                self._waits[task_id] = self._check(task_id, wait)
        next_checks = [wait.next_check for wait in self._waits.values() if wait.is_open]
        return max(*next_checks, now() + MIN_DEFER_TIME) if next_checks else None

    def _load_continued_wait(self, task_id: str, original: Wait) -> Wait:
        stored: Any = self._store.get(_STORE_KEY_PREFIX + task_id)
        if stored and (wait := Wait.from_stored(stored)).started_at == original.started_at:
            return wait
        # A skipped mail would lose the report without any alert.
        return replace(original, on_timeout="fail") if original.on_timeout == "skip" else original

    def _check(self, task_id: str, wait: Wait) -> Wait:
        sensor: Any = self._context["dag"].get_task(task_id)
        wait = sensor.check_again(self._context, wait)
        self._store.set(_STORE_KEY_PREFIX + task_id, wait.to_stored())
        message = f"Repeated the check of {task_id!r}, which had succeeded. {describe_wait(wait, self._run)}"
        if _has_failed(wait):
            raise RuntimeError(
                f"{message} To wait for the data again, clear {task_id!r} with its downstream tasks. "
                "To send the report without a check, clear only this task."
            )
        log.info("%s", message)
        return wait


def _is_stale(wait: Wait) -> bool:
    return wait.phase == "ready" and now() - (wait.checked_at or wait.started_at) > MAX_RESULT_AGE


def _has_failed(wait: Wait) -> bool:
    return wait.phase == "gave_up" and wait.outcome != "succeed"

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


class DataGoneError(Exception):
    """A source was ready earlier, and no check has confirmed that by its deadline."""


class UpstreamSensors:
    """Our sensors upstream of one mail task.

    A load can be rolled back after its sensor has ended. So if a result is old, the mail task continues that
    sensor's wait in its own state store. It does not if real work lies between the two, because that task
    may have moved or consumed the data.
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
        nearest = _find_nearest_upstream(task)
        self._waits = {
            task_id: self._load_continued_wait(task_id, sensor.wait)
            for task_id, sensor in sensors.items()
            if task_id in nearest and sensor.wait and _is_stale(sensor.wait)
        }

    @property
    def has_timed_out(self) -> bool:
        """Check whether data has disappeared, and did not return by its deadline."""
        return any(wait.timed_out for wait in self._waits.values())

    @property
    def has_failed(self) -> bool:
        return any(map(_has_failed, self._waits.values()))

    @property
    def lacks_data(self) -> bool:
        return self._is_released or self.has_timed_out

    def recheck(self) -> datetime | None:
        """Check each source that has no recent "ready". Return when to check again, or None to send now."""
        for task_id, wait in self._waits.items():
            if _is_stale(wait) or wait.is_open or _has_failed(wait):
                self._check(task_id, wait)
        next_checks = [wait.next_check for wait in self._waits.values() if wait.is_open]
        return max(*next_checks, now() + MIN_DEFER_TIME) if next_checks else None

    def _store_key(self, task_id: str) -> str:
        """Include ``max_tries``, which a clear raises, so that a cleared task checks again."""
        return f"{_STORE_KEY_PREFIX}{self._context['ti'].max_tries}_{task_id}"

    def _load_continued_wait(self, task_id: str, original: Wait) -> Wait:
        stored: Any = self._store.get(self._store_key(task_id))
        if stored and (wait := Wait.from_stored(stored)).started_at == original.started_at:
            return wait
        # A skipped mail would lose the report without any alert.
        return replace(original, on_timeout="fail") if original.on_timeout == "skip" else original

    def _check(self, task_id: str, wait: Wait) -> None:
        sensor: Any = self._context["dag"].get_task(task_id)
        wait = self._waits[task_id] = sensor.check_again(self._context, wait)
        self._store.set(self._store_key(task_id), wait.to_stored())
        result = "The data is there." if wait.phase == "ready" else describe_wait(wait, self._run)
        message = f"Repeated the check of {task_id!r}, which had succeeded. {result}"
        if _has_failed(wait):
            raise DataGoneError(
                f"{message} To wait for the data again, clear {task_id!r} with its downstream tasks. "
                "To send the report as incomplete, then mark that sensor as successful."
            )
        log.info("%s", message)


def _find_nearest_upstream(task: Any) -> set[str]:
    """Return the ids of the tasks directly upstream, looking past empty tasks."""
    joins = (upstream for upstream in task.upstream_list if upstream.inherits_from_empty_operator)
    return set(task.upstream_task_ids).union(*map(_find_nearest_upstream, joins))


def _is_stale(wait: Wait) -> bool:
    return wait.phase == "ready" and now() - (wait.checked_at or wait.started_at) > MAX_RESULT_AGE


def _has_failed(wait: Wait) -> bool:
    return wait.phase == "gave_up" and wait.outcome != "succeed"

"""Wrappers for the Task SDK, and for every private Airflow name that tasks, triggers and the parser use.

tests/test_private_names.py fails when one of those names moves. The calls block, and also work in a
triggerer's threads. Airflow is imported inside the functions, so that this module is cheap to import.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol

from airflow_delayjobs.common.run import Run

if TYPE_CHECKING:
    from airflow.sdk import Context


DAG_MODULE_PREFIX = "unusual_prefix_"
"""The prefix of the module name that Airflow gives a DAG file."""


class ApiError(Exception):
    """The API server, or the supervisor on its behalf, rejected a request.

    :param kind: The name of an ``ErrorType``.
    :param status: The HTTP status, if there was a response.
    """

    def __init__(self, kind: str, status: int | None, message: object) -> None:
        super().__init__(str(message))
        self.kind = kind
        self.status = status


def send(request: str, **fields: Any) -> Any:
    """Send one of the Task SDK's messages, named by its class, and return the reply."""
    from airflow.sdk.api.client import ServerResponseError
    from airflow.sdk.exceptions import AirflowRuntimeError
    from airflow.sdk.execution_time import comms, task_runner

    try:
        reply = task_runner.SUPERVISOR_COMMS.send(getattr(comms, request)(**fields))
    except AirflowRuntimeError as error:
        reply = error.error
    except ServerResponseError as error:  # dag.test() has no supervisor to wrap it.
        raise ApiError("API_SERVER_ERROR", error.response.status_code, error) from error
    if isinstance(reply, comms.ErrorResponse):
        raise _to_api_error(reply)
    return reply


def _to_api_error(reply: Any) -> ApiError:
    detail = reply.detail or {}
    return ApiError(reply.error.name, detail.get("status_code"), detail.get("message", detail or reply))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def is_api_outage(error: BaseException) -> bool:
    """Check whether an error was caused by the API server being unavailable."""
    from airflow.sdk.exceptions import AirflowRuntimeError

    for cause in _causes(error):
        if isinstance(cause, AirflowRuntimeError):
            cause = _to_api_error(cause.error)
        if isinstance(cause, ApiError) and cause.kind == "API_SERVER_ERROR":
            return cause.status is None or cause.status == 429 or cause.status >= 500
    return False


def is_missing_connection(error: BaseException) -> bool:
    """Check for a "connection not found" error. Airflow also raises it while the API server is down."""
    from airflow.sdk.exceptions import AirflowNotFoundException

    return any(isinstance(cause, AirflowNotFoundException) for cause in _causes(error))


def api() -> Any:
    """Return the class that has ``ti``'s public API calls, for code that has no ``ti``."""
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    return RuntimeTaskInstance


def _xcoms() -> Any:
    from airflow.sdk.bases.xcom import BaseXCom

    return BaseXCom


class RunName(Protocol):
    @property
    def dag_id(self) -> str: ...

    @property
    def run_id(self) -> str: ...


def publish(run: Run, task_id: str, key: str, value: Any, map_index: int = -1) -> None:
    """Write an XCom directly to the database, where the Delays page reads it, bypassing any XCom backend."""
    _xcoms().set(key, value, dag_id=run.dag_id, run_id=run.run_id, task_id=task_id, map_index=map_index)


def read_published(run: RunName, task_id: str, key: str, map_index: int = -1) -> Any:
    return _xcoms().get_one(
        key=key, dag_id=run.dag_id, run_id=run.run_id, task_id=task_id, map_index=map_index
    )


def publish_result(run: Run, task_id: str, value: Any, map_index: int) -> None:
    """Write a task's return value as a worker would: through the XCom backend."""
    from airflow.sdk.execution_time.xcom import XCom

    key = XCom.XCOM_RETURN_KEY
    XCom.set(key, value, dag_id=run.dag_id, run_id=run.run_id, task_id=task_id, map_index=map_index)


def asset_store(name: str) -> Any:
    """Return an asset's state store, even if the task does not declare the asset."""
    from airflow.sdk.execution_time.context import AssetStateStoreAccessor

    return AssetStateStoreAccessor(name=name)


class Variables:
    """Airflow's Variables, as a store of JSON values."""

    def __init__(self) -> None:
        from airflow.sdk import Variable

        self._variables = Variable

    def get(self, key: str, /) -> Any:
        return self._variables.get(key, default=None, deserialize_json=True)

    def set(self, key: str, value: Any, /) -> None:
        self._variables.set(
            key, json.dumps(value), description="Kept by airflow-delayjobs. Leave it as it is."
        )

    def delete(self, key: str, /) -> None:
        self._variables.delete(key)


def task_states(run: RunName, task_ids: Collection[str]) -> dict[str, list[str | None]]:
    """Return each task's states: one per mapped instance, and none if the task is not in the run."""
    return {task_id: list(states.values()) for task_id, states in states_by_map_index(run, task_ids).items()}


def states_by_map_index(run: RunName, task_ids: Collection[str]) -> dict[str, dict[int, str | None]]:
    """Return each task's states by map index, which is -1 for a task that is not mapped."""
    named = list(task_ids) if len(task_ids) <= 50 else None  # the ids are sent in a URL
    by_run = api().get_task_states(run.dag_id, task_ids=named, run_ids=[run.run_id])
    states: dict[str, dict[int, str | None]] = {task_id: {} for task_id in task_ids}
    by_key = by_run.get(run.run_id, {})
    for key, state in by_key.items():
        mapped, _, index = key.rpartition("_")
        if key in states:
            states[key][-1] = state
        elif mapped in states and index.isdigit() and mapped not in by_key:
            states[mapped][int(index)] = state
    return states


def states_by_task(
    fetch: Callable[..., Mapping[str, Mapping[str, str | None]]],
) -> dict[str, dict[str, list[str | None]]]:
    """Return task states by run id and then by task id, with one state per mapped instance.

    :param fetch: Gets the runs' task states from Airflow, optionally filtered by ``map_index``.
    """
    by_run = fetch()
    # Mapped instances have keys like "task_0", which could also be an ordinary task's id.
    may_be_mapped = any(key.endswith("_0") for by_key in by_run.values() for key in by_key)
    first_instances = fetch(map_index=0) if may_be_mapped else {}
    runs: dict[str, dict[str, list[str | None]]] = {run_id: {} for run_id in by_run}
    for run_id, by_key in by_run.items():
        for key, state in by_key.items():
            stem, _, index = key.rpartition("_")
            is_mapped = index.isdigit() and f"{stem}_0" in first_instances.get(run_id, {})
            runs[run_id].setdefault(stem if is_mapped else key, []).append(state)
    return runs


def tasks_that_ran(run: Run) -> set[str]:
    """Return the ids of finished tasks with a non-zero duration. Works only on a worker."""
    ended = api().get_task_breadcrumbs(run.dag_id, run.run_id)
    return {task["task_id"] for task in ended if task["duration"]}


class SkipsDownstream:
    """Mix into an operator whose task calls :func:`skip_downstream`."""

    _can_skip_downstream = True


def skip_downstream(run: Run, task_id: str, skipped: Collection[str]) -> None:
    """Make the scheduler skip these direct downstream tasks, whatever their trigger rules."""
    from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED

    publish(run, task_id, XCOM_SKIPMIXIN_KEY, {XCOM_SKIPMIXIN_SKIPPED: list(skipped)})


def under_dag_test() -> bool:
    from airflow.sdk.execution_time import supervisor, task_runner

    comms = getattr(task_runner, "SUPERVISOR_COMMS", None)  # Outside a task there is none.
    return isinstance(comms, supervisor.InProcessSupervisorComms)


def has_listeners() -> bool:
    """Check whether a plugin, such as OpenLineage, listens for task successes on workers."""
    from airflow.sdk.listener import get_listener_manager

    return bool(get_listener_manager().hook.on_task_instance_success.get_hookimpls())


def has_post_execute(operator: Any) -> bool:
    return operator._post_execute_hook is not None


def can_fetch_runs() -> bool:
    """Check whether this process can fetch a run by id. If it cannot, the request hangs forever."""
    from airflow.sdk.execution_time import comms, task_runner

    channel = getattr(task_runner, "SUPERVISOR_COMMS", None)
    if decoder := getattr(channel, "body_decoder", None):  # it accepts only this process's reply types
        return decoder.validator.isinstance_python(comms.DagRunResult.model_construct())
    return channel is not None


def is_resuming(context: Any) -> bool:
    """Check whether the task is resuming after a deferral."""
    return bool(getattr(context["ti"]._ti_context_from_server, "next_method", None))


def is_bundle_version_pinned(context: Any) -> bool:
    """Check whether the task runs the code version that its run started with, as in a git bundle."""
    bundle = getattr(context["ti"], "bundle_instance", None)  # dag.test() has none.
    return bool(bundle and bundle.version)


def as_current(context: Context) -> AbstractContextManager[Any]:
    """Return a context manager in which ``get_current_context()`` returns this context."""
    from airflow.sdk.execution_time.context import set_current_context

    return set_current_context(context)


def context_for_task(context: Any, task: Any) -> Context:
    """Return a context in which another task of the same run can render its templates."""
    from airflow.sdk.definitions.param import process_params

    params = process_params(context["dag"], task, context["dag_run"].conf, suppress_exception=False)
    return context | {"task": task, "params": params}


def never_expire() -> timedelta:
    """Return the retention that keeps a value in a task's state store as long as its run exists."""
    from airflow.sdk.execution_time.context import NEVER_EXPIRE

    return NEVER_EXPIRE


def remove_task(dag: Any, task_id: str) -> None:
    dag._remove_task(task_id)


def prepend_hook(
    task: Any, hook: Literal["pre_execute", "post_execute"], function: Callable[[Context], None]
) -> None:
    """Run a function before a task's own hook. Airflow has no public way to do so for an existing task."""
    mapped = getattr(task, "partial_kwargs", None)
    existing = getattr(task, f"_{hook}_hook") if mapped is None else mapped.get(hook)

    def combined(context: Context, *args: Any) -> None:
        function(context)
        if existing:
            existing(context, *args)

    if mapped is None:
        setattr(task, f"_{hook}_hook", combined)
    else:
        mapped[hook] = combined


def zone_of_timetable(timetable: Any) -> Any:
    """Return a timetable's time zone, as a name or an object, or None if it has none."""
    timetable = getattr(timetable, "timetable", timetable)  # Inside an AssetOrTimeSchedule.
    timetable = getattr(timetable, "_timetables", [timetable])[0]  # Inside a MultipleCronTriggerTimetable.
    return getattr(timetable, "timezone", None) or getattr(timetable, "_timezone", None)


def api_server_is_up() -> bool:
    """Check whether workers can reach the API server now."""
    from airflow.executors.base_executor import get_execution_api_server_url
    from airflow.sdk.api.client import Client

    try:
        # The workers' own client has their TLS settings. Its request() would retry; send() does not.
        with Client(base_url=get_execution_api_server_url(), token="", timeout=5) as client:
            return client.send(client.build_request("GET", "health")).is_success
    except Exception:  # the client's errors are httpx's on Airflow 3.3, and httpx2's on 3.4
        return False

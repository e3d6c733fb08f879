"""The Task SDK, and every private name of Airflow's that tasks, triggers and the parser use.

tests/test_private_names.py fails when one of them moves. The calls block, and work in a triggerer's threads.
Airflow is imported only within them, so that this module costs nothing to load.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol

from airflow_delayjobs.common.run import Run

if TYPE_CHECKING:
    from airflow.sdk import Context


DAG_MODULE_PREFIX = "unusual_prefix_"
"""How the name starts of the module that Airflow makes of a DAG file."""


class ApiError(Exception):
    """The API server, or the supervisor on its behalf, has refused a message.

    :param kind: The name of an ``ErrorType``.
    :param status: The HTTP status, where there was an answer.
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
        raise _refusal(reply)
    return reply


def _refusal(reply: Any) -> ApiError:
    detail = reply.detail or {}
    return ApiError(reply.error.name, detail.get("status_code"), detail.get("message", detail or reply))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def is_api_outage(error: BaseException) -> bool:
    """Tell whether an error comes from a call that the API server could not answer."""
    from airflow.sdk.exceptions import AirflowRuntimeError

    for cause in _causes(error):
        if isinstance(cause, AirflowRuntimeError):
            cause = _refusal(cause.error)
        if isinstance(cause, ApiError) and cause.kind == "API_SERVER_ERROR":
            return cause.status is None or cause.status == 429 or cause.status >= 500
    return False


def is_missing_connection(error: BaseException) -> bool:
    """Tell whether Airflow found no connection, which it also says while the API server is down."""
    from airflow.sdk.exceptions import AirflowNotFoundException

    return any(isinstance(cause, AirflowNotFoundException) for cause in _causes(error))


def api() -> Any:
    """The calls that are public on a task's ``ti``, for code that has no ``ti``."""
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
    """Write an XCom to the database itself, where the Delays page reads it, whatever the XCom backend."""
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
    """An asset's state store, whether or not the task names the asset."""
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


def assets_of_alias(alias: str) -> list[str]:
    """The names of the assets that have had an event through an alias. Only a worker can ask."""
    return sorted(asset.name for asset in send("GetAssetsByAlias", alias_name=alias).assets)


def last_event_is_from_a_task(asset: str) -> bool:
    """False too if the asset has no event. Only a worker can ask."""
    events = send("GetAssetEventByAsset", name=asset, uri=None, ascending=False, limit=1).asset_events
    return any(event.source_task_id for event in events)


def task_states(run: RunName, task_ids: Collection[str]) -> dict[str, list[str | None]]:
    """Each task's state: one for each copy of a mapped task, and none for a task that the run lacks."""
    return {task_id: list(copies.values()) for task_id, copies in states_by_map_index(run, task_ids).items()}


def states_by_map_index(run: RunName, task_ids: Collection[str]) -> dict[str, dict[int, str | None]]:
    """Each task's states by map index, which is -1 for a task that is not mapped."""
    named = list(task_ids) if len(task_ids) <= 50 else None  # the ids travel in a URL
    found = api().get_task_states(run.dag_id, task_ids=named, run_ids=[run.run_id])
    states: dict[str, dict[int, str | None]] = {task_id: {} for task_id in task_ids}
    by_key = found.get(run.run_id, {})
    for key, state in by_key.items():
        mapped, _, index = key.rpartition("_")
        if key in states:
            states[key][-1] = state
        elif mapped in states and index.isdigit() and mapped not in by_key:
            states[mapped][int(index)] = state
    return states


def states_by_task(
    ask: Callable[..., Mapping[str, Mapping[str, str | None]]],
) -> dict[str, dict[str, list[str | None]]]:
    """By run id and then by task id, one state for each copy of a task.

    :param ask: Gets some runs' task states from Airflow, and takes a ``map_index`` to narrow them.
    """
    found = ask()
    # A mapped task's copies come as "task_0", which could as well be a task's own id.
    may_be_mapped = any(key.endswith("_0") for by_key in found.values() for key in by_key)
    first_copies = ask(map_index=0) if may_be_mapped else {}
    runs: dict[str, dict[str, list[str | None]]] = {run_id: {} for run_id in found}
    for run_id, by_key in found.items():
        for key, state in by_key.items():
            stem, _, index = key.rpartition("_")
            is_copy = index.isdigit() and f"{stem}_0" in first_copies.get(run_id, {})
            runs[run_id].setdefault(stem if is_copy else key, []).append(state)
    return runs


def tasks_that_ran(run: Run) -> set[str]:
    """The ended tasks that took any time. Only a worker can ask this."""
    ended = api().get_task_breadcrumbs(run.dag_id, run.run_id)
    return {task["task_id"] for task in ended if task["duration"]}


class SkipsDownstream:
    """Mix into an operator whose task calls :func:`skip_downstream`."""

    _can_skip_downstream = True


def skip_downstream(run: Run, task_id: str, skipped: Collection[str]) -> None:
    """Have the scheduler skip these direct followers when the task ends, whatever their trigger rule."""
    from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED

    publish(run, task_id, XCOM_SKIPMIXIN_KEY, {XCOM_SKIPMIXIN_SKIPPED: list(skipped)})


def under_dag_test() -> bool:
    from airflow.sdk.execution_time import supervisor, task_runner

    comms = getattr(task_runner, "SUPERVISOR_COMMS", None)  # Outside a task there is none.
    return isinstance(comms, supervisor.InProcessSupervisorComms)


def has_listeners() -> bool:
    """Whether a plugin, such as OpenLineage's, expects to hear of a task's success on a worker."""
    from airflow.sdk.listener import get_listener_manager

    return bool(get_listener_manager().hook.on_task_instance_success.get_hookimpls())


def has_post_execute(operator: Any) -> bool:
    """Whether the operator was given a ``post_execute=`` function."""
    return operator._post_execute_hook is not None


def can_fetch_runs() -> bool:
    """Whether this process may ask for a run by its id. Where it may not, asking hangs for ever."""
    from airflow.sdk.execution_time import comms, task_runner

    channel = getattr(task_runner, "SUPERVISOR_COMMS", None)
    if decoder := getattr(channel, "body_decoder", None):  # it takes only the replies that can come here
        return decoder.validator.isinstance_python(comms.DagRunResult.model_construct())
    return channel is not None


def calling_context() -> Context | None:
    """The context of the running task, or of the callback that Airflow is calling.

    Airflow sets no current context for a callback, so it is taken from the frame that made the call.
    """
    from airflow.sdk import get_current_context

    try:
        return get_current_context()
    except RuntimeError:
        frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("airflow."):
            context: Any = frame.f_locals.get("context")
            if isinstance(context, dict) and "dag" in context:
                return context  # type: ignore[return-value]
    return None


def is_resuming(context: Any) -> bool:
    """Whether the task is coming back from a trigger, in the middle of its work."""
    return bool(getattr(context["ti"]._ti_context_from_server, "next_method", None))


def keeps_its_bundle_version(context: Any) -> bool:
    """Whether the task runs the code that its run began with, as under a git bundle."""
    bundle = getattr(context["ti"], "bundle_instance", None)  # dag.test() has none.
    return bool(bundle and bundle.version)


def as_current(context: Context) -> AbstractContextManager[Any]:
    """Within it, ``get_current_context()`` gives this context."""
    from airflow.sdk.execution_time.context import set_current_context

    return set_current_context(context)


def never_expire() -> timedelta:
    """The retention of a value in a task's state store that must stay as long as its run."""
    from airflow.sdk.execution_time.context import NEVER_EXPIRE

    return NEVER_EXPIRE


def remove_task(dag: Any, task_id: str) -> None:
    dag._remove_task(task_id)


def prepend_hook(
    task: Any, hook: Literal["pre_execute", "post_execute"], ours: Callable[[Context], None]
) -> None:
    """Put a function ahead of a task's own hook. There is no public way to do so once the task is made."""
    mapped = getattr(task, "partial_kwargs", None)
    theirs = getattr(task, f"_{hook}_hook") if mapped is None else mapped.get(hook)

    def both(context: Context, *more: Any) -> None:
        ours(context)
        if theirs:
            theirs(context, *more)

    if mapped is None:
        setattr(task, f"_{hook}_hook", both)
    else:
        mapped[hook] = both


def zone_of_timetable(timetable: Any) -> Any:
    """A name or a time zone, or None for a timetable that has none."""
    timetable = getattr(timetable, "timetable", timetable)  # Inside an AssetOrTimeSchedule.
    timetable = getattr(timetable, "_timetables", [timetable])[0]  # Inside a MultipleCronTriggerTimetable.
    return getattr(timetable, "timezone", None) or getattr(timetable, "_timezone", None)


def api_server_is_up() -> bool:
    """Whether workers could reach the API server now."""
    from airflow.executors.base_executor import get_execution_api_server_url
    from airflow.sdk.api.client import Client

    try:
        # The workers' own client has their TLS settings. Its request() would retry; send() does not.
        with Client(base_url=get_execution_api_server_url(), token="", timeout=5) as client:
            return client.send(client.build_request("GET", "health")).is_success
    except Exception:  # the client's errors are httpx's on Airflow 3.3, and httpx2's on 3.4
        return False

"""The private parts of the Task SDK that run history needs: reading any run, and a callback's context."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.history.entries import HistoryError, HistoryUnavailableError

if TYPE_CHECKING:
    from airflow.sdk import Context


def ask(request: str, **fields: Any) -> Any:
    """Send one of the Task SDK's messages, named by its class. Returns None for "not found"."""
    from airflow.sdk.api.client import ServerResponseError
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time import comms, task_runner

    try:
        reply = task_runner.SUPERVISOR_COMMS.send(getattr(comms, request)(**fields))
        if isinstance(reply, comms.ErrorResponse):  # under dag.test() it is returned
            raise AirflowRuntimeError(reply)
        return reply
    except AirflowRuntimeError as error:
        if error.error.error == ErrorType.ASSET_NOT_FOUND:
            return None
        detail = error.error.detail or {}
        status, message = detail.get("status_code"), detail.get("message", error)
    except ServerResponseError as error:  # under dag.test(), which has no supervisor to wrap it
        status, message = error.response.status_code, error
    if status == 404:
        return None
    if status is None or status >= 500 or status == 429:
        raise HistoryUnavailableError(f"Airflow's API server did not answer: {message}")
    raise HistoryError(f"Airflow's API server refused {request} ({status}): {message}")


def reads_runs() -> bool:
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

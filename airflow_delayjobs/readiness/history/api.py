"""Run history for tasks, templates and callbacks."""

from __future__ import annotations

import re
import time
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import calling_context, current_run
from airflow_delayjobs.common.time.dates import parse_date
from airflow_delayjobs.common.time.durations import parse_seconds
from airflow_delayjobs.common.time.walltime import to_date
from airflow_delayjobs.readiness.history.model import (
    HistoryBackend,
    HistoryError,
    HistoryTarget,
    NeedsApiError,
)
from airflow_delayjobs.readiness.history.queries import RunHistory
from airflow_delayjobs.readiness.history.sdk_backend import SdkBackend
from airflow_delayjobs.readiness.history.time_windows import Time, Window

if TYPE_CHECKING:
    from airflow.sdk import Context

_AIRFLOW_ID = re.compile(r"(?!\.+$)[\w.-]+")


def run_history(
    dag_id: str | None = None,
    *,
    task_id: str | None = None,
    run_id: str | None = None,
    limit: int = 100,
    window: Time | None = None,
    include_self: bool = False,
    api_conn_id: str | None = None,
    context: Context | None = None,
    timeout: str | float | timedelta | None = None,
    today: str | date | None = None,
) -> RunHistory:
    """Return the run history of a DAG, or of one of its tasks. Call it in a task or a callback.

    :param dag_id: The DAG to read, by default the calling one.
    :param task_id: Read this task in each run, instead of the run as a whole.
    :param run_id: Count only the runs whose ids match this shell pattern, such as "order_42_*".
    :param limit: How many of the newest runs ``entries`` and ``counts`` cover. Other queries search further
        back if necessary.
    :param window: A "from..to" range. Count only the runs that ended in it.
    :param include_self: Count the calling run too.
    :param api_conn_id: An HTTP connection to the REST API of this Airflow or another. A callback that runs in
        the DAG processor, as a DAG's callbacks do, needs it.
    :param context: The task's context. It is needed only in a thread that you started.
    :param timeout: A time limit in seconds, starting now, for this call and all queries on its result.
    :param today: The date that queries treat as today, by default the run date.
    """
    check_ids(dag_id=dag_id, task_id=task_id)
    check_texts(run_id=run_id, api_conn_id=api_conn_id)
    ended_in = None if window is None else Window.parse(window)
    deadline = None if timeout is None else time.monotonic() + parse_seconds(timeout, "timeout", zero=True)
    if isinstance(today, str):
        today = parse_date(today, "today")
    context = _require_context(context)
    run = current_run(context)
    target = HistoryTarget(dag_id or run.dag_id, task_id, run_id, limit)
    is_own_dag = target.dag_id == run.dag_id
    excluded_run = run if is_own_dag and not include_self else None
    backend: HistoryBackend
    if api_conn_id:
        from airflow_delayjobs.readiness.history.rest_backend import RestApi, RestBackend

        backend = RestBackend(RestApi(api_conn_id, deadline), target, excluded_run)
    elif task_sdk.can_fetch_runs():
        tasks = context["dag"].task_ids if is_own_dag else []
        backend = SdkBackend(target, run.run_id if excluded_run else None, tasks, deadline)
    else:
        raise NeedsApiError(
            "This code is not on a worker, and only there can the Task SDK read runs. The DAG processor runs "
            "a DAG's own callbacks, and those of a task that was ended from outside."
        )
    return RunHistory(backend, to_date(today or run.date), run.zone, ended_in)


def is_rerun(*, api_conn_id: str | None = None, context: Context | None = None) -> bool:
    """Check whether this run was cleared, or the DAG's previous completed run failed.

    In a template, use ``{{ macros.delayjobs.is_rerun() }}``.

    :param api_conn_id: An HTTP connection to Airflow's REST API. It is needed outside a worker.
    :param context: The task's context. It is needed only in a thread that you started.
    """
    context = _require_context(context)
    if getattr(context["dag_run"], "clear_number", 0):
        return True
    return run_history(api_conn_id=api_conn_id, context=context).query("lastCompletedRunEndedWithError")


def check_ids(**arguments: Any) -> None:
    """Reject any argument that is not a valid DAG or task id, since it becomes part of a URL."""
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, str) and _AIRFLOW_ID.fullmatch(value)):
            raise ValueError(f"{name}={value!r} must be one id, of letters, digits, '_', '-' and '.'.")


def check_texts(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, str) and value.strip()):
            raise ValueError(f"{name}={value!r} must be a text that is not empty, or be left out.")


def _require_context(context: Context | None) -> Context:
    context = context or calling_context()
    if not context or "dag" not in context or not hasattr(context.get("dag_run"), "run_after"):
        raise HistoryError(
            "Run history needs the calling run, for its run date. Call it from a task, a template, or a "
            "task's or DAG's callback; not while the DAG file is parsed, in a trigger or a deadline alert. "
            "In a thread of your own, pass context=."
        )
    return context

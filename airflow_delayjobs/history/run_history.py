"""Run history for tasks, templates and callbacks."""

from __future__ import annotations

import re
import time
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common import task_sdk
from airflow_delayjobs.common.dates import parse_date
from airflow_delayjobs.common.durations import parse_seconds
from airflow_delayjobs.common.run_context import current_run
from airflow_delayjobs.common.walltime import day_of
from airflow_delayjobs.history.entries import HistoryError, NeedsApiError, Runs, Subject
from airflow_delayjobs.history.questions import RunHistory
from airflow_delayjobs.history.sdk_runs import SdkRuns
from airflow_delayjobs.history.times import Time, Window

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
    """The runs of a DAG, or of one of its tasks. Call it in a task or a callback.

    :param dag_id: This DAG by default.
    :param task_id: Tell of this task in each run, instead of the run as a whole.
    :param run_id: Count only the runs whose ids match this shell pattern, such as "order_42_*".
    :param limit: How many of the newest runs to list. Yes/no answers look further back where they must.
    :param window: "from..to": count only the runs that ended then.
    :param include_self: Count the asking run too.
    :param api_conn_id: An HTTP connection to the REST API of this Airflow or another.
    :param context: Needed only in a thread of your own.
    :param timeout: How long from now the history and all questions to it may take.
    :param today: The day that questions mean by "today". The run date by default.
    """
    check_ids(dag_id=dag_id, task_id=task_id)
    check_texts(run_id=run_id, api_conn_id=api_conn_id)
    ended_in = None if window is None else Window.parse(window)
    deadline = None if timeout is None else time.monotonic() + parse_seconds(timeout, "timeout", zero=True)
    if isinstance(today, str):
        today = parse_date(today, "today")
    context = _asking(context)
    run = current_run(context)
    subject = Subject(dag_id or run.dag_id, task_id, run_id, limit)
    own = subject.dag_id == run.dag_id
    leave_out = run if own and not include_self else None
    runs: Runs
    if api_conn_id:
        from airflow_delayjobs.history.rest_api import RestApi
        from airflow_delayjobs.history.rest_runs import RestRuns

        runs = RestRuns(RestApi(api_conn_id, deadline), subject, leave_out)
    elif task_sdk.reads_runs():
        tasks = context["dag"].task_ids if own else []
        runs = SdkRuns(subject, run.run_id if leave_out else None, tasks, deadline)
    else:
        raise NeedsApiError(
            "This code is not on a worker, and only there can the Task SDK read runs. The DAG processor runs "
            "a DAG's own callbacks, and those of a task that was ended from outside."
        )
    return RunHistory(runs, day_of(today or run.date), run.zone, ended_in)


def is_rerun(*, api_conn_id: str | None = None, context: Context | None = None) -> bool:
    """Whether this run was cleared, or the DAG's previous completed run failed.

    In a template it is ``{{ macros.delayjobs.is_rerun() }}``. The arguments are :func:`run_history`'s.
    """
    context = _asking(context)
    if getattr(context["dag_run"], "clear_number", 0):
        return True
    return run_history(api_conn_id=api_conn_id, context=context).query("lastCompletedRunEndedWithError")


def check_ids(**arguments: Any) -> None:
    """Refuse what cannot be a DAG's or a task's id: it would become part of a URL."""
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, str) and _AIRFLOW_ID.fullmatch(value)):
            raise ValueError(f"{name}={value!r} must be one id, of letters, digits, '_', '-' and '.'.")


def check_texts(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, str) and value.strip()):
            raise ValueError(f"{name}={value!r} must be a text that is not empty, or be left out.")


def _asking(context: Context | None) -> Context:
    context = context or task_sdk.calling_context()
    if not context or "dag" not in context or not hasattr(context.get("dag_run"), "run_after"):
        raise HistoryError(
            "Run history needs the asking run, for its run date. Ask from a task, a template, or a task's or "
            "DAG's callback; not while the DAG file is parsed, in a trigger or in a deadline alert. "
            "In a thread of your own, pass context=."
        )
    return context

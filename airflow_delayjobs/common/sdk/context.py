"""Read the current run and its dates from Airflow's context."""

from __future__ import annotations

import inspect
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.run import Run, due_time
from airflow_delayjobs.common.sdk.task_sdk import zone_of_timetable
from airflow_delayjobs.common.time.business_days import BusinessDays
from airflow_delayjobs.common.time.walltime import parse_zone

if TYPE_CHECKING:
    from airflow.sdk import Context


def now() -> datetime:
    return datetime.now(UTC)


def utc(timestamp: datetime) -> datetime:
    """Convert any aware datetime, such as pendulum's, to a plain one in UTC."""
    return datetime.fromtimestamp(timestamp.timestamp(), UTC)


def dag_zone(dag: Any) -> tzinfo:
    """Return the time zone of a DAG's timetable, or else of the DAG. The DAG may be a deserialized one."""
    zone = zone_of_timetable(dag.timetable) or dag.timezone
    if name := zone if isinstance(zone, str) else getattr(zone, "key", None):
        return parse_zone(name)
    return timezone(zone.utcoffset(None) or timedelta(0))


def log_missing_event(log: Any, next_kwargs: dict[str, Any] | None) -> bool:
    """Log why a deferred task was resumed without an event, and return whether its trigger crashed."""
    if crashed := "error" in (next_kwargs or {}):
        log.error("The trigger crashed: %s", next_kwargs)
    else:
        log.info("Resumed without an event, as after the task was removed from its DAG and restored.")
    return crashed


def current_run(context: Context) -> Run:
    dag_run = context["dag_run"]
    run_type = getattr(dag_run.run_type, "value", dag_run.run_type)
    return Run(
        dag_id=dag_run.dag_id,
        run_id=dag_run.run_id,
        run_type=run_type,
        due=utc(due_time(run_type, dag_run.run_after, dag_run.logical_date)),
        started=utc(dag_run.start_date or now()),
        zone=dag_zone(context["dag"]),
    )


def calling_context() -> Context | None:
    """Return the context of the running task or callback.

    Airflow sets no current context for a callback, so it is read from the calling frame.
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


def map_index(context: Context) -> int:
    """Return the task's map index, or -1 if it is not mapped."""
    index = context["ti"].map_index
    return -1 if index is None else index


def is_rerun(context: Context) -> bool:
    """Check whether this task, or a downstream one, may already have run in this DAG run."""
    return context["ti"].try_number > 1 or bool(context["dag_run"].clear_number)


def run_date(context: Context | None = None) -> date:
    """Return the date of this run's due time in the DAG's time zone.

    Unlike ``ds``, it is not the UTC date, and every run has one.

    :param context: The Airflow context. Required in a callback; a task uses its own by default.
    """
    from airflow.sdk import get_current_context

    return current_run(context or get_current_context()).date


def business_day(count: int, context: Context | None = None) -> date:
    """Return the run date moved by ``count`` business days, using the timetable's holidays and weekend.

    :param count: -1 for the previous business day, 1 for the next, or 0 for the last one on or before the run
        date.
    :param context: The Airflow context. Required in a callback; a task uses its own by default.
    """
    from airflow.sdk import get_current_context

    context = context or get_current_context()
    return BusinessDays.from_timetable(context["dag"].timetable).shift(run_date(context), count)


class RunDateInTemplates:
    """A mixin that adds ``run_date`` and ``business_day`` to templates. List it as the first base class."""

    def render_template(self, content: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        if context.get("dag_run"):
            dates = {"run_date": run_date(context), "business_day": partial(business_day, context=context)}
            context = {**dates, **context}
        return super().render_template(content, context, *args, **kwargs)  # type: ignore[misc]

"""The run that a task belongs to, read from Airflow's context."""

from __future__ import annotations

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


def utc(moment: datetime) -> datetime:
    """A plain datetime in UTC, whatever kind Airflow handed over."""
    return datetime.fromtimestamp(moment.timestamp(), UTC)


def dag_zone(dag: Any) -> tzinfo:
    """The one time zone of a DAG, authored or deserialized: its timetable's, else its own."""
    zone = zone_of_timetable(dag.timetable) or dag.timezone
    if name := zone if isinstance(zone, str) else getattr(zone, "key", None):
        return parse_zone(name)
    return timezone(zone.utcoffset(None) or timedelta(0))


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


def map_index(context: Context) -> int:
    """-1 for a task that is not mapped."""
    index = context["ti"].map_index
    return -1 if index is None else index


def is_rerun(context: Context) -> bool:
    """Whether this task, or one after it, may have run before in this run."""
    return context["ti"].try_number > 1 or bool(context["dag_run"].clear_number)


def run_date(context: Context | None = None) -> date:
    """The date of this run's due time in the DAG's time zone.

    Unlike ``ds`` it is not the UTC date, and every run has one.

    :param context: Needed in a callback; a task's own is found without it.
    """
    from airflow.sdk import get_current_context

    return current_run(context or get_current_context()).date


def business_day(count: int, context: Context | None = None) -> date:
    """The business day ``count`` such days from the run date, by the timetable's holidays and weekend.

    :param count: -1 is the one before, 1 the one after, and 0 the last up to the run date itself.
    :param context: As for :func:`run_date`.
    """
    from airflow.sdk import get_current_context

    context = context or get_current_context()
    return BusinessDays.of_timetable(context["dag"].timetable).shift(run_date(context), count)


class RunDateInTemplates:
    """Mix into an operator or a notifier, first, to give its templates ``run_date`` and ``business_day``."""

    def render_template(self, content: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        if context.get("dag_run"):
            dates = {"run_date": run_date(context), "business_day": partial(business_day, context=context)}
            context = {**dates, **context}
        return super().render_template(content, context, *args, **kwargs)  # type: ignore[misc]

"""Whether a path names a day, so that an earlier day's file cannot be mistaken for this one's."""

from __future__ import annotations

import logging
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.run_context import current_run
from airflow_delayjobs.common.task_sdk import as_current
from airflow_delayjobs.waiting.file_names import contains_date

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.sensors.waiting import WaitingSensor

log = logging.getLogger("airflow.task")

_MOMENTS = ("run_after", "logical_date", "data_interval_start", "data_interval_end")
_TEXTS = {
    "ds": "%Y-%m-%d",
    "ds_nodash": "%Y%m%d",
    "ts": "%Y-%m-%dT%H:%M:%S%z",
    "ts_nodash": "%Y%m%dT%H%M%S",
    "ts_nodash_with_tz": "%Y%m%dT%H%M%S%z",
}


def is_dated(sensor: WaitingSensor, template: Any, path: str, context: Context) -> bool:
    """Whether ``path`` spells out the run's day, or its ``template`` would give another on another day.

    The days that are tried lie a week apart in one month, so a year, a month or a weekday is no date.
    """
    dates = sensor.dates(context)
    if any(contains_date(path, day) for day in (dates["run_date"], dates["data_date"])):
        return True
    try:
        return _path_on(14, sensor, template, context) != _path_on(21, sensor, template, context)
    except Exception as error:  # a template may look its day up in a table that has no others
        log.warning("Taking %s for a path with no date, since other days give %r.", path, error)
        return False


def _path_on(day_of_month: int, sensor: WaitingSensor, template: Any, context: Context) -> str:
    other = _moved(context, timedelta(days=day_of_month - current_run(context).date.day))
    other |= sensor.dates(other)
    with as_current(other):
        return str(sensor.render_template(template, other, context["dag"].get_template_env()))


def _moved(context: Any, by: timedelta) -> Any:
    """The context of a run that is due that much later."""
    run = context["dag_run"]
    names = {name: getattr(run, name) + by for name in _MOMENTS if getattr(run, name)}
    names["run_id"] = f"{run.run_id}{by.days:+}"
    moved = {**context, **names, "dag_run": run.model_copy(update=names)}
    for name in _MOMENTS:
        if context.get(name):  # the context has them as pendulum's, whose methods a template may call
            moved[name] = context[name] + by
    if logical_date := moved.get("logical_date"):
        moved |= {name: logical_date.strftime(form) for name, form in _TEXTS.items()}
    return moved

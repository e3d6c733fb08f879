"""Asking a source once, outside its sensor's task: for a report whose answer is old, and for the desk."""

from __future__ import annotations

import logging
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_delayjobs.common.run_context import RunDateInTemplates, now
from airflow_delayjobs.common.task_sdk import as_current
from airflow_delayjobs.waiting.failed_checks import result_from_error

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.sensors.waiting import WaitingSensor
    from airflow_delayjobs.waiting.answers import CheckResult

log = logging.getLogger("airflow.task")


class _Renderer(RunDateInTemplates, BaseOperator):
    """It is in no DAG, and never runs."""


def rendered_sensor(catalog: Catalog, source: str, context: Any) -> WaitingSensor:
    sensor = catalog.make_sensor(source)
    with as_current(context):
        sensor.render_template_fields(context, context["dag"].get_template_env())
    return sensor


def rendered(value: Any, context: Any) -> Any:
    """A value with its templates filled in as for our own tasks, whatever operator the context is of."""
    return _Renderer(task_id="render").render_template(value, context, context["dag"].get_template_env())


def check_source(catalog: Catalog, source: str, context: Any) -> CheckResult:
    try:
        sensor = rendered_sensor(catalog, source, context)
        with as_current(context):
            answer, rule = sensor.check(context, sensor.query_timeout), sensor.size_rule(context)
        return rule.evaluate(answer, None, now()) if rule else answer
    except Exception as error:
        log.warning("Could not ask %s.", source, exc_info=True)
        return result_from_error(error)


def context_at(catalog: Catalog, context: Any, due: datetime) -> Any:
    """The desk's context, as a run of the catalog that is due then would have it."""
    import pendulum
    from airflow.sdk import DAG

    from airflow_delayjobs.timetables.holiday import HolidayTimetable

    timetable = HolidayTimetable(at="00:00", **catalog.calendar)
    dag = DAG(context["dag"].dag_id, schedule=timetable, **catalog.dag_args)
    dag.fileloc = context["dag"].fileloc
    moment = pendulum.instance(due).in_timezone("UTC")
    dates = dict.fromkeys(("logical_date", "data_interval_start", "data_interval_end"), moment)
    return {
        **context,
        **dates,
        "dag": dag,
        "dag_run": context["dag_run"].model_copy(update={**dates, "run_after": moment}),
        "ds": f"{moment:%Y-%m-%d}",
        "ds_nodash": f"{moment:%Y%m%d}",
        "ts": moment.isoformat(),
        "ts_nodash": f"{moment:%Y%m%dT%H%M%S}",
    }

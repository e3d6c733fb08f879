"""Check a source once, outside its sensor's task: for the desk, or for a report whose result is stale."""

from __future__ import annotations

import logging
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.sdk.task_sdk import as_current
from airflow_delayjobs.readiness.check_errors import result_from_error
from airflow_delayjobs.timetables.holiday import HolidayTimetable

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.readiness.result import CheckResult
    from airflow_delayjobs.sensors.base import WaitingSensor

log = logging.getLogger("airflow.task")


def render_sensor(catalog: Catalog, source: str, context: Any) -> WaitingSensor:
    sensor = catalog.make_sensor(source)
    with as_current(context):
        sensor.render_template_fields(context, context["dag"].get_template_env())
    return sensor


def check_source(catalog: Catalog, source: str, context: Any) -> CheckResult:
    try:
        sensor = render_sensor(catalog, source, context)
        with as_current(context):
            result, rule = sensor.check(context, sensor.query_timeout), sensor.size_rule(context)
        return rule.evaluate(result, None, now()) if rule else result
    except Exception as error:
        log.warning("Could not check the source %s.", source, exc_info=True)
        return result_from_error(error)


def build_context(catalog: Catalog, context: Any, due: datetime) -> Any:
    """Adapt the desk's context to that of a catalog run that is due at ``due``."""
    import pendulum
    from airflow.sdk import DAG

    timetable = HolidayTimetable(at="00:00", **catalog.calendar)
    dag = DAG(context["dag"].dag_id, schedule=timetable, **catalog.dag_args)
    dag.fileloc = context["dag"].fileloc
    logical_date = pendulum.instance(due).in_timezone("UTC")
    dates = dict.fromkeys(("logical_date", "data_interval_start", "data_interval_end"), logical_date)
    return {
        **context,
        **dates,
        "dag": dag,
        "dag_run": context["dag_run"].model_copy(update={**dates, "run_after": logical_date}),
        "ds": f"{logical_date:%Y-%m-%d}",
        "ds_nodash": f"{logical_date:%Y%m%d}",
        "ts": logical_date.isoformat(),
        "ts_nodash": f"{logical_date:%Y%m%dT%H%M%S}",
    }

"""Wrap any Airflow sensor, so that it has our deadlines and publishes our status."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, BaseSensorOperator, PokeReturnValue
from airflow.sdk.exceptions import AirflowRescheduleException, AirflowSkipException, TaskDeferred

from airflow_delayjobs.common.sql.errors import is_outage
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.readiness.check_errors import result_from_error
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.sql_check import as_json
from airflow_delayjobs.readiness.wait_state import DEFAULT_TIMEOUT, MIN_DEFER_TIME
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.triggers.base import BaseTrigger, TriggerEvent

_LIMIT_ARGUMENTS = ("poke_interval", "timeout", "soft_fail", "never_fail", "silent_fail")
_EXECUTION_ARGUMENTS = (
    "retries",
    "retry_delay",
    "queue",
    "pool",
    "executor",
    "executor_config",
    "run_as_user",
)
# Other arguments, such as a request's headers or a command, may hold secrets.
_SAFE_TO_SHOW = (
    *("filepath", "path", "bucket", "bucket_name", "bucket_key", "object", "prefix", "container_name"),
    *("blob_name", "external_dag_id", "external_task_id", "table", "sql", "target_time"),
)


class WrappedSensor(WaitingSensor):
    """Pokes another sensor once per check, without holding a worker between checks.

    Also takes the arguments of :class:`~airflow_delayjobs.sensors.base.WaitingSensor`, which override the
    wrapped sensor's.

    :param make: A function that returns the sensor when called as ``make(**task)``, or a ``@task.sensor``
        function.
    """

    def __init__(self, *, make: Callable[..., Any], **kwargs: Any) -> None:
        sensor = _build_sensor(make, kwargs["task_id"], kwargs.get("dag"))
        arguments = _inherited_arguments(sensor) | kwargs
        if "on_timeout" in kwargs:
            arguments["soft_fail"] = kwargs.get("soft_fail", False)
        if not isinstance(sensor, WaitingSensor) and "poke_interval" not in kwargs:
            # Keep a poking sensor on the worker if its interval is too short to reschedule safely.
            stays_on_worker = sensor.mode == "poke" and not getattr(sensor, "deferrable", False)
            if stays_on_worker and sensor.poke_interval < MIN_DEFER_TIME.total_seconds():
                arguments.setdefault("mode", "poke")
        super().__init__(**arguments)
        self._make = make
        self._sensor = sensor
        self._template_variables: dict[str, Any] = {}

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        dag = context["dag"]
        sensor = self._sensor = _build_sensor(self._make, self.task_id, dag)
        if isinstance(sensor, WaitingSensor):
            sensor.load_days, sensor.holidays = self.load_days, self.holidays
        params = {**sensor.params, **context.get("params", {})}
        self._template_variables = {**self.dates(context), "params": params}
        sensor.render_template_fields(self._context(context), jinja_env or dag.get_template_env())

    def check(self, context: Context, seconds: float) -> CheckResult:
        if isinstance(self._sensor, WaitingSensor):
            return self._sensor.check(self._context(context), seconds)
        future = run_in_thread(lambda: self._poke_once(self._context(context), seconds))
        try:
            error = future.exception(seconds)
        except TimeoutError:
            return CheckResult(problem=f"the sensor did not answer in {seconds:.0f} s")
        if isinstance(error, Exception) and is_outage(error):
            return CheckResult(problem=result_from_error(error).problem)
        return future.result()

    def describe_check(self) -> str:
        sensor = self._sensor
        if isinstance(sensor, WaitingSensor):
            return sensor.describe_check()
        name = getattr(getattr(sensor, "python_callable", None), "__name__", sensor.operator_name)
        fields = [*_SAFE_TO_SHOW, *(field for field in vars(sensor) if field.endswith("conn_id"))]
        lines = [f"{field}: {value}" for field in fields if (value := vars(sensor).get(field))]
        return self.mask_secrets("\n".join([f"Does {name} succeed?", *lines]))

    def _context(self, context: Context) -> Any:
        """Return a copy of the context, because sensors modify it."""
        return {**context, **self._template_variables}

    def _poke_once(self, context: Context, seconds: float) -> CheckResult:
        if not _can_poke(self._sensor):
            return self._execute(context, seconds / 4)
        poked = self._sensor.poke(context)
        return CheckResult(
            bool(poked), _to_json(poked.xcom_value) if isinstance(poked, PokeReturnValue) else None
        )

    def _execute(self, context: Context, trigger_seconds: float) -> CheckResult:
        """Check a sensor that only defers, by running its trigger here. No event means not ready."""
        sensor = self._sensor
        step = partial(sensor.execute, context)
        while True:
            try:
                return CheckResult(True, _to_json(step()))
            except AirflowRescheduleException:
                return CheckResult()
            except TaskDeferred as deferred:
                event = asyncio.run(_first_event(deferred.trigger, trigger_seconds))
                if event is None:
                    return CheckResult()
                if state := getattr(event, "task_instance_state", None):  # the trigger ends the task itself
                    return _result_from_state(state)
                arguments = {**(deferred.kwargs or {}), "event": event.payload}
                step = partial(sensor.resume_execution, deferred.method_name, arguments, context)


def _build_sensor(make: Any, task_id: str, dag: DAG | None) -> BaseSensorOperator:
    """Build the sensor in a separate DAG that Airflow never sees."""
    hint = "Write it like lambda **task: FileSensor(filepath=..., **task)."
    if not callable(make):
        raise ValueError(f"make={make!r} must be a function that gives a sensor. {hint}")
    with DAG(
        dag.dag_id if dag else "source",
        default_args=dag.default_args if dag else {},
        render_template_as_native_obj=bool(dag and dag.render_template_as_native_obj),
        auto_register=False,
    ) as scratch_dag:
        made = make.override(task_id=task_id)() if hasattr(make, "override") else make(task_id=task_id)
    sensor = getattr(made, "operator", made)  # a call of a @task.sensor function gives its output
    if not isinstance(sensor, BaseSensorOperator):
        raise ValueError(f"make gave {made!r}, which is not one sensor. {hint}")
    if scratch_dag.tasks != [sensor]:
        raise ValueError(f"make must make one new sensor, with no other task and no dag=. {hint}")
    # Airflow's poke_mode_only gives a class such a property.
    if isinstance(getattr(type(sensor), "mode", None), property) or type(sensor).__name__ == "WaitSensor":
        raise ValueError(
            f"make gave a {type(sensor).__name__}, which cannot give a result in a single poke. "
            "For files that must have stopped changing, use Source.file."
        )
    if not _can_poke(sensor) and type(sensor).execute is BaseSensorOperator.execute:
        raise ValueError(f"make gave a {type(sensor).__name__}, which has neither poke nor execute.")
    return sensor


def _can_poke(sensor: BaseSensorOperator) -> bool:
    return type(sensor).poke is not BaseSensorOperator.poke


def _inherited_arguments(sensor: BaseSensorOperator) -> dict[str, Any]:
    """Return the sensor's non-default arguments for how long and where to wait."""
    with DAG("plain", auto_register=False):
        plain = BaseSensorOperator(task_id="plain")
    given = {name: getattr(sensor, name) for name in _LIMIT_ARGUMENTS + _EXECUTION_ARGUMENTS}
    if isinstance(sensor, WaitingSensor):
        given.update(retries=sensor.own_retries.retries, retry_delay=sensor.own_retries.retry_delay)
    inherited = {name: value for name, value in given.items() if value != getattr(plain, name)}
    if isinstance(sensor, WaitingSensor):
        limits = sensor.limits
        inherited |= {"until": sensor.until, "max_checks": limits.max_checks, "on_timeout": limits.on_timeout}
        inherited["timeout"] = None if limits.timeout == DEFAULT_TIMEOUT else limits.timeout
    return inherited


async def _first_event(trigger: BaseTrigger, seconds: float) -> TriggerEvent | None:
    limit = asyncio.timeout(seconds)
    try:
        async with limit:
            return await anext(trigger.run(), None)
    except TimeoutError:
        if limit.expired():
            return None
        raise
    finally:
        with contextlib.suppress(Exception):  # as the triggerer does
            await trigger.cleanup()


def _result_from_state(state: str) -> CheckResult:
    if state == "skipped":
        raise AirflowSkipException("The sensor's trigger skipped it.")
    if state != "success":
        raise RuntimeError("The sensor's trigger failed it.")
    return CheckResult(True)


def _to_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return as_json(value)

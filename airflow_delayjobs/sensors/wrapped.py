"""Any sensor as a check of ours, so that it has our deadlines and publishes our status."""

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

_LIMITS = ("poke_interval", "timeout", "soft_fail", "never_fail", "silent_fail")
_RUNNING = ("retries", "retry_delay", "queue", "pool", "executor", "executor_config", "run_as_user")
# Other arguments, such as a request's headers or a command, may hold secrets.
_SHOWN = (
    *("filepath", "path", "bucket", "bucket_name", "bucket_key", "object", "prefix", "container_name"),
    *("blob_name", "external_dag_id", "external_task_id", "table", "sql", "target_time"),
)


class WrappedSensor(WaitingSensor):
    """Asks another sensor once for each check, and holds no worker between checks.

    Takes :class:`~airflow_delayjobs.sensors.base.WaitingSensor`'s arguments too, which outrank the
    other sensor's own.

    :param make: ``make(**task)`` gives the sensor. A ``@task.sensor`` function will do as it is.
    """

    def __init__(self, *, make: Callable[..., Any], **kwargs: Any) -> None:
        sensor = _make_apart(make, kwargs["task_id"], kwargs.get("dag"))
        arguments = _own_arguments(sensor) | kwargs
        if "on_timeout" in kwargs:
            arguments["soft_fail"] = kwargs.get("soft_fail", False)
        if not isinstance(sensor, WaitingSensor) and "poke_interval" not in kwargs:
            # Too quick to leave the worker safely, and it would not have left by itself.
            stays = sensor.mode == "poke" and not getattr(sensor, "deferrable", False)
            if stays and sensor.poke_interval < MIN_DEFER_TIME.total_seconds():
                arguments.setdefault("mode", "poke")
        super().__init__(**arguments)
        self._make = make
        self._sensor = sensor
        self._names: dict[str, Any] = {}

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        dag = context["dag"]
        sensor = self._sensor = _make_apart(self._make, self.task_id, dag)
        if isinstance(sensor, WaitingSensor):
            sensor.load_days, sensor.holidays = self.load_days, self.holidays
        params = {**sensor.params, **context.get("params", {})}
        self._names = {**self.dates(context), "params": params}
        sensor.render_template_fields(self._context(context), jinja_env or dag.get_template_env())

    def check(self, context: Context, seconds: float) -> CheckResult:
        if isinstance(self._sensor, WaitingSensor):
            return self._sensor.check(self._context(context), seconds)
        asking = run_in_thread(lambda: self._ask(self._context(context), seconds))
        try:
            error = asking.exception(seconds)
        except TimeoutError:
            return CheckResult(problem=f"the sensor did not answer in {seconds:.0f} s")
        if isinstance(error, Exception) and is_outage(error):
            return CheckResult(problem=result_from_error(error).problem)
        return asking.result()

    def describe_check(self) -> str:
        sensor = self._sensor
        if isinstance(sensor, WaitingSensor):
            return sensor.describe_check()
        name = getattr(getattr(sensor, "python_callable", None), "__name__", sensor.operator_name)
        fields = [*_SHOWN, *(field for field in vars(sensor) if field.endswith("conn_id"))]
        lines = [f"{field}: {value}" for field in fields if (value := vars(sensor).get(field))]
        return self.masked("\n".join([f"Does {name} succeed?", *lines]))

    def _context(self, context: Context) -> Any:
        """A copy, since sensors write into it."""
        return {**context, **self._names}

    def _ask(self, context: Context, seconds: float) -> CheckResult:
        if not _can_poke(self._sensor):
            return self._execute(context, seconds / 4)
        said = self._sensor.poke(context)
        return CheckResult(bool(said), _value(said.xcom_value) if isinstance(said, PokeReturnValue) else None)

    def _execute(self, context: Context, trigger_seconds: float) -> CheckResult:
        """For a sensor that only defers: its trigger runs here, and a silent one means "not yet"."""
        sensor = self._sensor
        step = partial(sensor.execute, context)
        while True:
            try:
                return CheckResult(True, _value(step()))
            except AirflowRescheduleException:
                return CheckResult()
            except TaskDeferred as deferred:
                event = asyncio.run(_first_event(deferred.trigger, trigger_seconds))
                if event is None:
                    return CheckResult()
                if state := getattr(event, "task_instance_state", None):  # the trigger ends the task itself
                    return _ended(state)
                arguments = {**(deferred.kwargs or {}), "event": event.payload}
                step = partial(sensor.resume_execution, deferred.method_name, arguments, context)


def _make_apart(make: Any, task_id: str, like: DAG | None) -> BaseSensorOperator:
    """The sensor, in a DAG of its own that Airflow never sees."""
    mend = "Write it like lambda **task: FileSensor(filepath=..., **task)."
    if not callable(make):
        raise ValueError(f"make={make!r} must be a function that gives a sensor. {mend}")
    with DAG(
        like.dag_id if like else "source",
        default_args=like.default_args if like else {},
        render_template_as_native_obj=bool(like and like.render_template_as_native_obj),
        auto_register=False,
    ) as apart:
        made = make.override(task_id=task_id)() if hasattr(make, "override") else make(task_id=task_id)
    sensor = getattr(made, "operator", made)  # a call of a @task.sensor function gives its output
    if not isinstance(sensor, BaseSensorOperator):
        raise ValueError(f"make gave {made!r}, which is not one sensor. {mend}")
    if apart.tasks != [sensor]:
        raise ValueError(f"make must make one new sensor, with no other task and no dag=. {mend}")
    # Airflow's poke_mode_only gives a class such a property.
    if isinstance(getattr(type(sensor), "mode", None), property) or type(sensor).__name__ == "WaitSensor":
        raise ValueError(
            f"make gave a {type(sensor).__name__}, which cannot answer in one look, as a source must. "
            "For files that must have stopped changing, use Source.file."
        )
    if not _can_poke(sensor) and type(sensor).execute is BaseSensorOperator.execute:
        raise ValueError(f"make gave a {type(sensor).__name__}, which has neither poke nor execute.")
    return sensor


def _can_poke(sensor: BaseSensorOperator) -> bool:
    return type(sensor).poke is not BaseSensorOperator.poke


def _own_arguments(sensor: BaseSensorOperator) -> dict[str, Any]:
    """What the sensor was told about when and where to wait."""
    with DAG("plain", auto_register=False):
        plain = BaseSensorOperator(task_id="plain")
    given = {name: getattr(sensor, name) for name in _LIMITS + _RUNNING}
    if isinstance(sensor, WaitingSensor):
        given.update(retries=sensor.own_retries.retries, retry_delay=sensor.own_retries.retry_delay)
    own = {name: value for name, value in given.items() if value != getattr(plain, name)}
    if isinstance(sensor, WaitingSensor):
        limits = sensor.limits
        own |= {"until": sensor.until, "max_checks": limits.max_checks, "on_timeout": limits.on_timeout}
        own["timeout"] = None if limits.timeout == DEFAULT_TIMEOUT else limits.timeout
    return own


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


def _ended(state: str) -> CheckResult:
    if state == "skipped":
        raise AirflowSkipException("The sensor's trigger skipped it.")
    if state != "success":
        raise RuntimeError("The sensor's trigger failed it.")
    return CheckResult(True)


def _value(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return as_json(value)

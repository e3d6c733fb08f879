"""The base class of our sensors: deadlines, the three waiting modes, outcomes and the published status."""

from __future__ import annotations

import time as clock
from collections.abc import Iterable
from dataclasses import replace
from datetime import date, time, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseSensorOperator
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    TaskDeferralError,
)
from airflow.sdk.log import redact

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import current_run, log_missing_event, map_index, now
from airflow_delayjobs.common.sdk.durable_task_store import with_store_inlet
from airflow_delayjobs.common.sdk.retries import retry_infrastructure_errors
from airflow_delayjobs.common.time.business_days import BusinessDays
from airflow_delayjobs.common.time.durations import parse_seconds
from airflow_delayjobs.readiness.check_errors import result_from_error
from airflow_delayjobs.readiness.dag_validation import validate_mapped_trigger_rules, validate_trigger_rules
from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult
from airflow_delayjobs.readiness.size_check import KnownSizes, SizeHistory, SizeRule
from airflow_delayjobs.readiness.wait_log import describe_wait
from airflow_delayjobs.readiness.wait_state import MIN_DEFER_TIME, STATUS_KEY, DeferredWait, Wait, WaitLimits
from airflow_delayjobs.scheduling.load_days import LoadDays
from airflow_delayjobs.sensors.wait_store import load_late_since, load_wait, save_late_since, save_wait
from airflow_delayjobs.timetables.holidays import Holidays

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.definitions.mappedoperator import OperatorPartial
    from airflow.triggers.base import BaseTrigger

    from airflow_delayjobs.common.run import Run

_MAX_CRASHES = 3
_FATAL_ERRORS = (BrokenCheckError, AirflowFailException, AirflowSkipException)
_NOT_FROM_DEFAULT_ARGS: dict[str, Any] = {
    "execution_timeout": None,  # Airflow enforces it only on a worker, so the modes would differ
    "depends_on_past": False,  # after one wait had timed out, no later one would start
    "wait_for_downstream": False,
}


class WaitingSensor(BaseSensorOperator):
    """Checks repeatedly until a source is ready or the wait ends. Subclasses implement :meth:`check`.

    Returns ``{"ready", "late", "checks", "waited_seconds", "value"}``.

    :param source: The source's name in notices and pages.
    :param poke_interval: The time between checks.
    :param until: When to give up: "08:30" on the run date, or "+1 02:00" on the day after.
    :param timeout: How long to wait from the first check. With no other limit, 24 hours.
    :param max_checks: The maximum number of checks.
    :param on_timeout: "fail" (with no retry), "skip" or "succeed".
    :param query_timeout: How long one check may take.
    :param deferrable: Release the worker slot between checks.
    :param mode: "reschedule" (which checks at most every 15 seconds) or "poke", instead of deferring.
    :param loads_on: The weekdays on which the source loads, or "business days".
    :param data_for: Which day's data a load contains: "same day", "previous day" or "previous business day".
        Templates get that day as ``{{ data_date }}``, for the last load up to the run date.
    :param holidays: The holidays for those business days, instead of the timetable's.
    :param soft_fail: The same as ``on_timeout="skip"``.
    """

    has_trigger = False
    """Whether :meth:`make_trigger` is implemented. If not, ``deferrable`` waits by rescheduling."""

    def __init__(
        self,
        *,
        source: str | None = None,
        poke_interval: str | float | timedelta = 60,
        until: str | time | None = None,
        timeout: str | float | timedelta | None = None,
        max_checks: int | None = None,
        on_timeout: str = "fail",
        query_timeout: str | float | timedelta = 60,
        deferrable: bool = True,
        mode: str | None = None,
        loads_on: str | Iterable[str] = "daily",
        data_for: str = "same day",
        holidays: Holidays | None = None,
        soft_fail: bool = False,
        never_fail: bool = False,
        silent_fail: bool = False,
        exponential_backoff: bool = False,
        **kwargs: Any,
    ) -> None:
        if never_fail or silent_fail:
            raise ValueError(
                f"{'never_fail' if never_fail else 'silent_fail'}=True would hide a broken check. Remove it, "
                "and use on_timeout='skip' or 'succeed' to say what late data should do."
            )
        if exponential_backoff:
            raise ValueError("exponential_backoff=True is not supported. Remove it, and set poke_interval.")
        if soft_fail and on_timeout == "succeed":
            raise ValueError("soft_fail=True means on_timeout='skip', not 'succeed'. Remove one of them.")
        if mode not in (None, "poke", "reschedule"):
            raise ValueError(f"mode={mode!r} must be 'reschedule' or 'poke'. Leave it out to defer.")
        if soft_fail and on_timeout == "fail":
            on_timeout = "skip"
        if holidays is not None and not isinstance(holidays, Holidays):
            raise ValueError(f"holidays= takes a Holidays, not a {type(holidays).__name__}.")
        self.load_days = LoadDays.parse(loads_on, data_for)
        self.holidays = holidays
        self.limits = WaitLimits.parse(poke_interval, until, timeout, max_checks, on_timeout)
        super().__init__(
            poke_interval=self.limits.interval,
            timeout=self.limits.max_wait_seconds(time.min),
            mode=mode or ("reschedule" if deferrable and not self.has_trigger else "poke"),
            soft_fail=False,
            **_NOT_FROM_DEFAULT_ARGS | kwargs,
        )
        self.own_retries = retry_infrastructure_errors(self)
        self.inlets = with_store_inlet(self.inlets)
        self.source = source
        self.until = until
        self.max_checks = max_checks
        self.on_timeout = on_timeout
        self.query_timeout = parse_seconds(query_timeout, "query_timeout")
        self.deferrable = deferrable and mode is None

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        """Apply the same defaults to a mapped task, which reads ``default_args`` before ``__init__``."""
        mapped = super().partial(**_NOT_FROM_DEFAULT_ARGS | kwargs)
        validate_mapped_trigger_rules(
            mapped.kwargs["task_id"], mapped.kwargs["dag"], mapped.kwargs["task_group"]
        )
        mapped.kwargs["inlets"] = with_store_inlet(mapped.kwargs.get("inlets"))
        retry_infrastructure_errors(mapped.kwargs)
        return mapped

    def prepare_template(self) -> None:
        """Validate the DAG. Airflow calls this once the whole DAG is defined."""
        validate_trigger_rules(self)

    def business_days(self, context: Context) -> BusinessDays:
        business = BusinessDays.from_timetable(context["dag"].timetable)
        return replace(business, holidays=self.holidays.days.between) if self.holidays else business

    def load_day(self, context: Context) -> date:
        return self.load_days.load_day(current_run(context).date, self.business_days(context))

    def dates(self, context: Context) -> dict[str, Any]:
        """Return the date variables for templates."""
        day, business = current_run(context).date, self.business_days(context)
        data_date = self.load_days.data_date(day, business)
        return {"run_date": day, "data_date": data_date, "business_day": partial(business.shift, day)}

    def render_template(self, content: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
        names: Any = self.dates(context) if context.get("dag_run") else {}
        return super().render_template(content, names | context, *args, **kwargs)

    def check(self, context: Context, seconds: float) -> CheckResult:
        """Check once, within ``seconds``. Raise if the check is broken, but return an outage as a result."""
        raise NotImplementedError

    def size_rule(self, context: Context) -> SizeRule | None:
        """Return the size and stability that this run date's results must show, if any."""
        return None

    def known_sizes(self, history: SizeHistory | None, context: Context) -> KnownSizes:
        dates = self.dates(context)
        return history(dates["run_date"], dates["data_date"]) if history else KnownSizes()

    def describe_check(self) -> str:
        """Describe the check for the source's owner. Call this after the templates are rendered."""
        return f"Is {self.source or self.task_id} there?"

    def make_trigger(self, context: Context, run: Run, wait: Wait) -> BaseTrigger:
        raise NotImplementedError

    def trigger_spec(self, context: Context, run: Run, wait: Wait, **check_arguments: Any) -> dict[str, Any]:
        return DeferredWait(
            run,
            wait,
            {**check_arguments, "query_timeout": self.query_timeout},
            self.task_id,
            map_index(context),
            ends_task=self.ends_without_worker(),
            push_result=self.do_xcom_push,
        ).to_stored()

    def check_in_wait(self, context: Context, seconds: float, wait: Wait) -> CheckResult:
        """Run :meth:`check`. A sensor that depends on its earlier checks overrides this."""
        return self.check(context, seconds)

    def check_again(self, context: Context, wait: Wait) -> Wait:
        """Add one check to this sensor's ``wait``, from the context of a downstream task."""
        sensor, started = self.prepare_for_execution(), now()
        try:
            with task_sdk.as_current(context := task_sdk.context_for_task(context, sensor)):
                sensor.render_template_fields(context)
                result = wait.evaluate(sensor.check_in_wait(context, self.query_timeout, wait), started)
        except Exception as error:
            self.log.warning("The check failed, although an earlier one completed.", exc_info=True)
            result = result_from_error(error)
        return wait.after_check(result, started, now())

    @staticmethod
    def mask_secrets(text: str) -> str:
        """Mask the secrets that Airflow would hide in a log."""
        return str(redact(text))

    def execute(self, context: Context) -> dict[str, Any]:
        run = current_run(context)
        wait = self.limits.begin(self.source or self.task_display_name, run, now())
        wait = replace(wait, named=bool(self.source), interval=self._interval())
        crashes = 0
        if saved := load_wait(context):
            if saved.max_tries != context["ti"].max_tries:  # a clear increases it, and a retry does not
                wait = replace(wait, late_since=saved.wait.late_since)
            else:
                wait = saved.reopen()
                if self.deferrable and self.has_trigger:
                    wait = wait.with_lost_checks(now())
                crashes = saved.crashes
                self._publish(context, run, wait)  # Airflow has just deleted the task's XComs
        elif late_since := load_late_since(context):  # a clear deleted the saved wait
            wait = replace(wait, late_since=late_since)
        if context["ti"].try_number > 1:
            if crashes > _MAX_CRASHES:
                raise AirflowFailException("The check keeps killing its worker. Does it run out of memory?")
            save_wait(context, wait, crashes + 1)  # a completed check resets the count
        return self._wait(context, run, replace(wait, size_rule=self.size_rule(context)))

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """Continue from the trigger's state. If it could not check, check here, where errors are visible."""
        run = current_run(context)
        event = (next_kwargs or {}).get("event")
        crashes = 0
        if event is None:
            crashes = saved.crashes if (saved := load_wait(context)) else 0
            if log_missing_event(self.log, next_kwargs):
                crashes += 1
            event = task_sdk.read_published(run, self.task_id, STATUS_KEY, map_index(context))
            if event is None:  # a task that was removed from its DAG and restored has no XComs
                return self.execute(context)
        wait = Wait.from_stored(event)
        save_wait(context, wait)
        if crashes > _MAX_CRASHES:
            raise TaskDeferralError(
                "The trigger keeps crashing. Is this provider installed on the triggerer?"
            )
        if wait.is_open:
            return self._wait(context, run, wait, crashes)
        self._publish(context, run, wait)
        return self._end(run, wait)

    def _interval(self) -> float:
        """Return the check interval, raised to the scheduler's safe minimum except under ``dag.test()``."""
        if self.reschedule and not task_sdk.under_dag_test():
            return max(self.limits.interval, MIN_DEFER_TIME.total_seconds())
        return self.limits.interval

    def _wait(self, context: Context, run: Run, wait: Wait, crashes: int = 0) -> dict[str, Any]:
        has_retried = False
        while True:
            started = now()
            try:
                result = self.check_in_wait(context, wait.check_timeout(started, self.query_timeout), wait)
            except Exception as error:
                if not wait.answered or isinstance(error, _FATAL_ERRORS):
                    save_wait(context, wait)  # so that a retry keeps the deadline
                    if has_retried or not task_sdk.is_missing_connection(error):
                        raise
                    has_retried = True  # the save reached the API server, so a second error is real
                    continue
                self.log.warning("The check failed, although an earlier one completed.", exc_info=True)
                result = result_from_error(error)
            missed_before = wait.late_since
            wait = wait.after_check(wait.evaluate(result, started), started, now())
            if wait.late_since and not missed_before:
                save_late_since(context, wait.late_since)
            if wait.late or wait.is_open:
                save_wait(context, wait, crashes)
            self._publish(context, run, wait)
            if not wait.is_open:
                return self._end(run, wait)
            self.log.info("%s", describe_wait(wait, run))
            earliest_resume = now() + MIN_DEFER_TIME
            if self.reschedule and self._interval() < MIN_DEFER_TIME.total_seconds():  # only under dag.test()
                raise AirflowRescheduleException(wait.next_check)
            ends_soon = wait.deadline is not None and max(wait.deadline, wait.next_check) <= earliest_resume
            if not ends_soon:  # a wait that ends soon stays on the worker
                if self.reschedule:
                    raise AirflowRescheduleException(max(wait.next_check, earliest_resume))
                if self.deferrable:
                    self.defer(trigger=self.make_trigger(context, run, wait), method_name="execute")
            while (pause := (wait.next_check - now()).total_seconds()) > 0:
                clock.sleep(pause)

    def _end(self, run: Run, wait: Wait) -> dict[str, Any]:
        message = describe_wait(wait, run)
        if wait.outcome == "succeed":
            self.log.info("%s", message)
            return wait.result()
        if wait.outcome == "skip":
            raise AirflowSkipException(message)
        if self.limits.precedes(run):
            message += (
                f" This run was due at {run.format_time(run.due)}, after its until='{self.limits.until}', "
                f"so it could not wait. For the next day, write until='+1 {self.limits.until}'."
            )
        raise AirflowSensorTimeout(message)

    def ends_without_worker(self) -> bool:
        """Check whether the trigger may end the task, because no user code has to run on success."""
        return not (
            self.on_success_callback
            or self.outlets
            or self.multiple_outputs
            or task_sdk.has_post_execute(self)
            or not type(self).__module__.startswith("airflow_delayjobs.")
            or any(self.iter_mapped_dependants())
            or task_sdk.has_listeners()
        )

    def _publish(self, context: Context, run: Run, wait: Wait) -> None:
        task_sdk.publish(run, self.task_id, STATUS_KEY, wait.to_stored(), map_index(context))

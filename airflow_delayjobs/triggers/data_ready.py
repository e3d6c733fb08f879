"""The trigger behind ``DataReadySensor``."""

from __future__ import annotations

from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any

from airflow.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.async_helpers import after_other_calls, call_airflow, log_async, sleep_until
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.messaging.notices.lateness import SensorState
from airflow_delayjobs.messaging.notices.sensor_poller import SensorPoller
from airflow_delayjobs.readiness.api_health import api_server
from airflow_delayjobs.readiness.shared_poller import SharedQuery, SqlCheck
from airflow_delayjobs.readiness.wait_log import describe_wait
from airflow_delayjobs.readiness.wait_state import MIN_DEFER_TIME, STATUS_KEY, DeferredWait, Wait

_PUBLISH_INTERVAL = timedelta(minutes=10)


class DataReadyTrigger(BaseTrigger):
    """Continues a wait until it ends or a check breaks. The event is the stored ``Wait``.

    :param spec: A stored ``DeferredWait``.
    """

    check_class: type[SharedQuery] = SqlCheck

    def __init__(self, spec: dict[str, Any], **_: Any) -> None:
        super().__init__()
        self.spec = spec
        self._task = DeferredWait.from_stored(spec)
        self._run, self._wait, self._task_id = self._task.run, self._task.wait, self._task.task_id

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow_delayjobs.triggers.data_ready.DataReadyTrigger", {"spec": self.spec}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        earliest_resume = now() + MIN_DEFER_TIME
        has_scheduler = self.task_instance is not None  # under dag.test() there is none
        with SensorPoller.reporting(self._run, self._task_id) as poller:
            try:
                if has_scheduler:
                    await api_server.discover()
                await self._keep_checking(poller)
                wait = self._wait
                if has_scheduler and self._task.ends_task and wait.outcome == "succeed":
                    if self._task.push_result:
                        await self._call(task_sdk.publish_result, wait.result())
                    # The triggerer does a round of database work for each batch of log lines, and Airflow
                    # parses the DAG file for each batch of such events. So batch them across sensors.
                    await after_other_calls()
                    await log_async(self.log.ainfo("%s", describe_wait(wait, self._run)))
                    await api_server.wait_until_up()
                    # Airflow stores this XCom as JSON text. Publishing it would cost a call per sensor.
                    yield TaskSuccessEvent(xcoms={STATUS_KEY: wait.to_stored()})
                    poller.report(SensorState("success", wait))
                    return
                poller.report(SensorState("deferred", wait))
                await self._publish()
            except Exception as error:
                kind = type(error).__name__
                await log_async(self.log.awarning("Handing over to a worker, after %s: %s", kind, error))
            if has_scheduler:
                await sleep_until(earliest_resume)
                await api_server.wait_until_up()
            yield TriggerEvent(self._wait.to_stored())

    async def _keep_checking(self, poller: SensorPoller) -> None:
        if now() > self._wait.next_check:  # another triggerer may have checked since the task deferred
            self._wait = await self._latest_status()
        poller.report(SensorState("deferred", self._wait))
        published_at = now()
        with self.check_class.shared(**self._task.question) as shared_query:
            while self._wait.is_open:
                before = self._wait
                self._wait, ran_query = await shared_query.run_check(before)
                if not self._wait.is_open:
                    break
                # Each log line and each XCom costs the triggerer a round of database work. So the sensor
                # that ran the query reports for all, unless this check must survive a restart.
                has_changed = _significant_state(before) != _significant_state(self._wait)
                must_publish = before.max_checks or has_changed
                if must_publish:
                    poller.report(SensorState("deferred", self._wait))
                if ran_query or must_publish or now() - published_at > _PUBLISH_INTERVAL:
                    await log_async(self.log.ainfo("%s", describe_wait(self._wait, self._run)))
                    await self._publish()
                    published_at = now()

    async def _latest_status(self) -> Wait:
        stored = await self._call(task_sdk.read_published, STATUS_KEY)
        latest = Wait.from_stored(stored) if stored else self._wait
        return latest if latest.started_at == self._wait.started_at else self._wait

    async def _publish(self) -> None:
        try:
            await self._call(task_sdk.publish, STATUS_KEY, self._wait.to_stored())
        except Exception as error:
            await log_async(self.log.awarning("Could not publish the status: %r", error))

    async def _call(self, function: Any, *arguments: Any) -> Any:
        return await call_airflow(function, self._run, self._task_id, *arguments, self._task.map_index)


def _significant_state(wait: Wait) -> tuple[Any, ...]:
    """Return the fields whose changes must be published immediately, and must survive a restart."""
    return wait.phase, wait.answered, wait.error, wait.refusals, wait.short is None, wait.settles_at

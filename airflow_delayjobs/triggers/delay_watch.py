"""The trigger behind ``DelayEmailOperator``."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from airflow.triggers.base import BaseTrigger, TaskSkippedEvent, TaskSuccessEvent, TriggerEvent

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.async_helpers import call_airflow, log_async, sleep_until
from airflow_delayjobs.common.sdk.context import current_run, is_rerun, now
from airflow_delayjobs.messaging.notices.lateness import ON_TIME, SensorState, WatchSpec
from airflow_delayjobs.messaging.notices.records import SeenLate, WatchResume
from airflow_delayjobs.messaging.notices.sensor_poller import SensorPoller
from airflow_delayjobs.readiness.api_health import api_server
from airflow_delayjobs.readiness.wait_state import MIN_DEFER_TIME, Wait

CLASS_PATH = "airflow_delayjobs.triggers.delay_watch.DelayWatchTrigger"
_BATCH_WINDOW = timedelta(seconds=30)  # wait for the other sensors' first checks, so one notice covers all


class DelayWatchTrigger(BaseTrigger):
    """Watches sensors until a worker has something to do. The event lists the sensors seen late.

    :param watch: A stored ``WatchSpec``, with the sensor groups that are still undecided.
    :param again: A stored ``WatchResume`` if a worker deferred the task, or None if it starts in the
        triggerer.
    """

    def __init__(self, watch: str, again: dict[str, Any] | None = None, **_: Any) -> None:
        super().__init__()
        self.watch = watch
        self.again = again
        self._watch = WatchSpec.from_stored(watch)
        self._seen_late: set[str] = set()
        self._not_started: set[str] = set()
        self._idle_since: dict[str, datetime] = {}
        self._waits: dict[str, Wait] = {}

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return CLASS_PATH, {"watch": self.watch, "again": self.again}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        event = await (self._resume(WatchResume.from_stored(self.again)) if self.again else self._begin())
        if event is None:
            await api_server.wait_until_up()
        yield event or TriggerEvent(SeenLate(sorted(self._seen_late), sorted(self._not_started)).to_stored())

    async def _begin(self) -> TriggerEvent | None:
        """Start watching. Return the event that ends the task, or None if it needs a worker."""
        instance: Any = self.task_instance
        context = instance.get_template_context()
        run = current_run(context)
        if run.is_backfill:
            return await self._skip(run, "A backfill sends no mail.")
        # Only a worker can store that a run is past, or read what an earlier try sent.
        if is_rerun(context):
            await self._skip_completions(run, [])  # a task that starts here keeps its XComs when cleared
            await self._watch_sensors(run)
        elif not run.starts_in_the_past and await self._watch_sensors(run):
            return await self._skip(run, ON_TIME)
        return None

    async def _resume(self, resume: WatchResume) -> TriggerEvent | None:
        """Resume watching. Return the event that ends the task, or None if it needs a worker."""
        earliest_resume = now() + MIN_DEFER_TIME
        self._seen_late.update(resume.seen_late)
        self._not_started.update(resume.not_started)
        all_on_time = await self._watch_sensors(resume.run, resume.retry_at, resume.retry_groups)
        await sleep_until(earliest_resume)
        if resume.retry_at or not all_on_time:
            return None
        if not resume.was_late:
            return await self._skip(resume.run, ON_TIME)
        await api_server.wait_until_up()
        return TaskSuccessEvent()

    async def _skip(self, run: Run, reason: str) -> TriggerEvent:
        await log_async(self.log.ainfo("%s", reason))
        await self._skip_completions(run, self._watch.completions)
        return TaskSkippedEvent()

    async def _skip_completions(self, run: Run, skipped: list[str]) -> None:
        if not self._watch.completions:
            return
        instance: Any = self.task_instance
        try:
            await call_airflow(task_sdk.skip_downstream, run, instance.task_id, skipped)
        except Exception as error:  # the completion task then checks for itself, on a worker
            await log_async(self.log.awarning("Could not skip the completion task: %r", error))

    async def _watch_sensors(
        self, run: Run, retry_at: datetime | None = None, late_groups: Sequence[list[str]] = ()
    ) -> bool:
        """Watch until a worker is needed or nothing is pending. Return whether all groups were on time.

        ``late_groups`` are watched while their notice can be retried, or else until they finish.
        """
        watch, changed = self._watch, asyncio.Event()
        followed = ("late",) if retry_at else ("late", "pending")
        batch_end: datetime | None = None
        with contextlib.ExitStack() as stack:
            pollers = {
                sensor: stack.enter_context(
                    SensorPoller.watching(run, sensor, ours, watch.upstream.get(sensor), changed)
                )
                for sensor, ours in watch.ours.items()
            }
            while True:
                changed.clear()
                current_time = now()
                seen = {
                    sensor: self._record_state(sensor, pollers[sensor].latest, run, current_time)
                    for sensor in pollers
                }
                decisions = {watch.compute_lateness(group, seen, run, current_time) for group in watch.groups}
                following = any(
                    watch.compute_lateness(group, seen, run, current_time) in followed
                    for group in late_groups
                )
                if decisions & {"late", "was_late"}:
                    batch_end = batch_end or current_time + _BATCH_WINDOW
                if "pending" not in decisions and (batch_end or not following):
                    return not batch_end
                wake_times = [wake_at for wake_at in (batch_end, retry_at) if wake_at]
                if wake_times and min(wake_times) <= current_time:
                    return False
                grace_ends = (watch.late_from(sensor, seen[sensor], run) for sensor in seen)
                wake_times += [grace for grace in grace_ends if grace and grace > current_time]
                await sleep_until(min(wake_times, default=None), changed)

    def _record_state(
        self, sensor: str, status: SensorState, run: Run, current_time: datetime
    ) -> SensorState:
        """Record a sensor's current state, and return it combined with the earlier observations."""
        if status.wait:
            self._waits[sensor] = status.wait
        elif status.state in ("scheduled", "queued"):  # Airflow 3.4 archives a failed try's XComs at once
            status = replace(status, wait=self._waits.get(sensor))
        if status.idle:
            status = replace(status, idle_since=self._idle_since.setdefault(sensor, current_time))
        elif status.state or status.wait:
            self._idle_since.pop(sensor, None)
        if self._watch.is_late(sensor, status, run, current_time):
            if not status.idle:
                self._not_started.discard(sensor)
            elif sensor not in self._seen_late:
                self._not_started.add(sensor)
            self._seen_late.add(sensor)
        return replace(
            status, seen_late=sensor in self._seen_late, seen_unstarted=sensor in self._not_started
        )

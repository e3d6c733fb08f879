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
_GATHER = timedelta(seconds=30)  # for the other sensors' first checks, so that one notice names all


class DelayWatchTrigger(BaseTrigger):
    """Watches sensors until there is something for a worker to do. The event names those seen late.

    :param watch: A stored ``WatchSpec``. Its groups are those still undecided.
    :param again: Absent when the task starts here. After a worker's turn, a stored ``WatchResume``.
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
        ending = await (self._go_on(WatchResume.from_stored(self.again)) if self.again else self._begin())
        if ending is None:
            await api_server.wait_until_up()
        yield ending or TriggerEvent(SeenLate(sorted(self._seen_late), sorted(self._not_started)).to_stored())

    async def _begin(self) -> TriggerEvent | None:
        """The event that ends the task, or None if it needs a worker."""
        instance: Any = self.task_instance
        context = instance.get_template_context()
        run = current_run(context)
        if run.is_backfill:
            return await self._skip(run, "A backfill sends no mail.")
        # Only a worker can store that a run is past, or read what an earlier try sent.
        if is_rerun(context):
            await self._skip_completions(run, [])  # a task that starts here keeps its XComs when cleared
            await self._until_news(run)
        elif not run.starts_in_the_past and await self._until_news(run):
            return await self._skip(run, ON_TIME)
        return None

    async def _go_on(self, again: WatchResume) -> TriggerEvent | None:
        settled = now() + MIN_DEFER_TIME
        self._seen_late.update(again.seen_late)
        self._not_started.update(again.not_started)
        quiet = await self._until_news(again.run, again.retry_at, again.retry_groups)
        await sleep_until(settled)
        if again.retry_at or not quiet:
            return None
        if not again.was_late:
            return await self._skip(again.run, ON_TIME)
        await api_server.wait_until_up()
        return TaskSuccessEvent()

    async def _skip(self, run: Run, why: str) -> TriggerEvent:
        await log_async(self.log.ainfo("%s", why))
        await self._skip_completions(run, self._watch.completions)
        return TaskSkippedEvent()

    async def _skip_completions(self, run: Run, skipped: list[str]) -> None:
        if not self._watch.completions:
            return
        instance: Any = self.task_instance
        try:
            await call_airflow(task_sdk.skip_downstream, run, instance.task_id, skipped)
        except Exception as error:  # the completion task then finds out for itself, on a worker
            await log_async(self.log.awarning("Could not tell the completion task: %r", error))

    async def _until_news(
        self, run: Run, retry_at: datetime | None = None, late_groups: Sequence[list[str]] = ()
    ) -> bool:
        """Return whether the undecided groups were all on time.

        The late ones are followed while their notice is worth another try, or else to their end.
        """
        watch, changed = self._watch, asyncio.Event()
        followed = ("late",) if retry_at else ("late", "pending")
        gathered: datetime | None = None
        with contextlib.ExitStack() as stack:
            feeds = {
                sensor: stack.enter_context(
                    SensorPoller.watching(run, sensor, ours, watch.upstream.get(sensor), changed)
                )
                for sensor, ours in watch.ours.items()
            }
            while True:
                changed.clear()
                moment = now()
                seen = {sensor: self._note(sensor, feeds[sensor].latest, run, moment) for sensor in feeds}
                verdicts = {watch.verdict(group, seen, run, moment) for group in watch.groups}
                following = any(watch.verdict(group, seen, run, moment) in followed for group in late_groups)
                if verdicts & {"late", "was_late"}:
                    gathered = gathered or moment + _GATHER
                if "pending" not in verdicts and (gathered or not following):
                    return not gathered
                alarms = [alarm for alarm in (gathered, retry_at) if alarm]
                if alarms and min(alarms) <= moment:
                    return False
                graces = (watch.late_from(sensor, seen[sensor], run) for sensor in seen)
                alarms += [grace for grace in graces if grace and grace > moment]
                await sleep_until(min(alarms, default=None), changed)

    def _note(self, sensor: str, status: SensorState, run: Run, moment: datetime) -> SensorState:
        """Remember what this look shows, and return it with what earlier ones showed."""
        if status.wait:
            self._waits[sensor] = status.wait
        elif status.state in ("scheduled", "queued"):  # Airflow 3.4 archives a failed try's XComs at once
            status = replace(status, wait=self._waits.get(sensor))
        if status.idle:
            status = replace(status, idle_since=self._idle_since.setdefault(sensor, moment))
        elif status.state or status.wait:
            self._idle_since.pop(sensor, None)
        if self._watch.is_late(sensor, status, run, moment):
            if not status.idle:
                self._not_started.discard(sensor)
            elif sensor not in self._seen_late:
                self._not_started.add(sensor)
            self._seen_late.add(sensor)
        return replace(
            status, seen_late=sensor in self._seen_late, seen_unstarted=sensor in self._not_started
        )

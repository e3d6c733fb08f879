"""The trigger behind ``DelayEmailOperator``."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from airflow.triggers.base import BaseTrigger, TaskSkippedEvent, TriggerEvent

from airflow_delayjobs.common.event_loop import sleep_until
from airflow_delayjobs.common.run_context import current_run, now
from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.notices.lateness import Watch
from airflow_delayjobs.notices.records import SeenLate, WatchAgain
from airflow_delayjobs.notices.sensor_feed import SensorFeed
from airflow_delayjobs.waiting.api_outage import api_server
from airflow_delayjobs.waiting.wait import SETTLE

CLASS_PATH = "airflow_delayjobs.triggers.delay_watch.DelayWatchTrigger"
_GATHER = timedelta(seconds=30)  # for the other sensors' first checks, so that one notice names all


class DelayWatchTrigger(BaseTrigger):
    """Watches sensors until there is something for a worker to do. The event names those seen late.

    :param watch: A stored ``Watch``. Its groups are those still undecided.
    :param again: Absent when the task starts here. After a worker's turn, a stored ``WatchAgain``.
    """

    def __init__(self, watch: str, again: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.watch = watch
        self.again = again

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return CLASS_PATH, {"watch": self.watch, "again": self.again}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        seen_late: set[str] = set()
        if self.again:
            settled = now() + SETTLE
            again = WatchAgain.from_stored(self.again)
            seen_late.update(again.seen_late)
            await self._watch(again.run, seen_late, again.retry_at, again.retry_groups)
            await sleep_until(settled)
        else:
            instance: Any = self.task_instance
            run = current_run(instance.get_template_context())
            first_try = instance.try_number == 1
            if run.backfill:
                self.log.info("A backfill sends no mail.")
                yield TaskSkippedEvent()
                return
            # Only a worker can store that a run is past, or read what an earlier try sent.
            if not (first_try and run.starts_in_the_past):
                on_time = await self._watch(run, seen_late)
                if on_time and first_try:
                    self.log.info("The data was there in time: nobody needs to be told.")
                    yield TaskSkippedEvent()
                    return
        await api_server.wait_until_up()
        yield TriggerEvent(SeenLate(sorted(seen_late)).to_stored())

    async def _watch(
        self,
        run: Run,
        seen_late: set[str],
        retry_at: datetime | None = None,
        retry_groups: list[list[str]] | None = None,
    ) -> bool:
        """Return whether all was on time."""
        watch = Watch.from_stored(self.watch)
        changed = asyncio.Event()
        gathered: datetime | None = None
        with contextlib.ExitStack() as stack:
            feeds = {
                sensor: stack.enter_context(SensorFeed.watching(run, sensor, ours, changed))
                for sensor, ours in watch.ours.items()
            }
            while True:
                changed.clear()
                moment = now()
                seen = {sensor: feed.latest for sensor, feed in feeds.items()}
                seen_late.update(
                    sensor for sensor in seen if watch.is_late(sensor, seen[sensor], run, moment)
                )
                seen = {sensor: replace(seen[sensor], seen_late=sensor in seen_late) for sensor in seen}
                verdicts = {watch.verdict(group, seen, run, moment) for group in watch.groups}
                still_true = any(
                    watch.verdict(group, seen, run, moment) == "late" for group in retry_groups or ()
                )
                if verdicts & {"late", "was_late"}:
                    gathered = gathered or moment + _GATHER
                if "pending" not in verdicts and (gathered or not still_true):
                    return verdicts == {"on_time"}
                alarms = [alarm for alarm in (gathered, retry_at) if alarm]
                if alarms and min(alarms) <= moment:
                    return False
                graces = (watch.late_from(sensor, seen[sensor], run) for sensor in seen)
                alarms += [grace for grace in graces if grace and grace > moment]
                await sleep_until(min(alarms, default=None), changed)

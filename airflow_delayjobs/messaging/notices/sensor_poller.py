"""The latest state of each watched sensor, shared by all the triggers in one triggerer.

A sensor whose own trigger runs here reports in, and costs its watchers nothing. Any other is polled, once
for all its watchers, and less often the longer it waits and the more of them there are.

Reading who got a query mail.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import structlog

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.async_helpers import call_airflow, log_async
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES, SensorState
from airflow_delayjobs.messaging.notices.records import RECEIPTS_KEY, MailReceipts
from airflow_delayjobs.readiness.wait_state import STATUS_KEY, Wait

log = structlog.get_logger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 15.0
_PAUSE_PER_SENSOR, _LONGEST_CROWDED_PAUSE = 0.3, 120.0
_feeds: dict[tuple[str, str, str], SensorPoller] = {}
_polling: set[asyncio.Task[None]] = set()


def poll_sensors(run: Run, ours: Mapping[str, bool]) -> dict[str, SensorState]:
    """The task's state is read first, so an ended sensor's status is its last."""
    seen = {}
    for sensor, states in task_sdk.task_states(run, ours).items():
        state = states[0] if states else "removed"
        status = task_sdk.read_published(run, sensor, STATUS_KEY) if ours[sensor] and state else None
        if ours[sensor] and not status and state == "up_for_retry":  # That alone says nothing of its data.
            state = "scheduled"
        seen[sensor] = SensorState(state, Wait.from_stored(status) if status else None)
    return seen


def poll_sensors_on_worker(run: Run, ours: Mapping[str, bool]) -> dict[str, SensorState]:
    """On a worker, which can also tell whether someone else's sensor ran before it was skipped."""
    seen = poll_sensors(run, ours)
    if skipped := [sensor for sensor in seen if not ours[sensor] and seen[sensor].state == "skipped"]:
        ran = task_sdk.tasks_that_ran(run)
        seen |= {sensor: replace(seen[sensor], ran=sensor in ran) for sensor in skipped}
    return seen


def _all_ended(run: Run, task_ids: Sequence[str]) -> bool:
    return all(ENDED_STATES.issuperset(states) for states in task_sdk.task_states(run, task_ids).values())


class SensorPoller:
    def __init__(self, run: Run, sensor: str, ours: bool) -> None:
        self.latest = SensorState(None)
        self._run, self._sensor, self._ours = run, sensor, ours
        self._watchers: dict[asyncio.Event, contextvars.Context] = {}
        self._reporters = 0
        self._upstream: Sequence[str] | None = None
        self._poller: asyncio.Task[None] | None = None

    @classmethod
    @contextlib.contextmanager
    def watching(
        cls, run: Run, sensor: str, ours: bool, upstream: Sequence[str] | None, changed: asyncio.Event
    ) -> Iterator[SensorPoller]:
        """``changed`` is set whenever there is news."""
        with cls._shared(run, sensor, ours) as feed:
            feed._upstream = upstream
            if not feed._reporters:
                feed.latest = SensorState(None)  # the sensor may have been cleared since
            feed._watchers[changed] = contextvars.copy_context()
            feed._arrange()
            try:
                yield feed
            finally:
                del feed._watchers[changed]

    @classmethod
    @contextlib.contextmanager
    def reporting(cls, run: Run, sensor: str) -> Iterator[SensorPoller]:
        with cls._shared(run, sensor, ours=True) as feed:
            feed._reporters += 1
            feed._arrange()
            try:
                yield feed
            finally:
                feed._reporters -= 1

    @classmethod
    @contextlib.contextmanager
    def _shared(cls, run: Run, sensor: str, ours: bool) -> Iterator[SensorPoller]:
        key = (run.dag_id, run.run_id, sensor)
        feed = _feeds.setdefault(key, cls(run, sensor, ours))
        try:
            yield feed
        finally:
            feed._arrange()
            if not feed._watchers and not feed._reporters:
                del _feeds[key]

    def report(self, state: SensorState) -> None:
        self.latest = state
        for changed in self._watchers:
            changed.set()

    def _arrange(self) -> None:
        wanted = self._watchers and not self._reporters and not self.latest.ended
        if self._poller and (self._poller.done() or not wanted):
            self._poller.cancel()
            self._poller = None
        if wanted and not self._poller:
            self._poller = asyncio.create_task(self._poll())
            _polling.add(self._poller)
            self._poller.add_done_callback(_polling.discard)

    async def _poll(self) -> None:
        pause = _FIRST_PAUSE
        while not self.latest.ended:
            await asyncio.sleep(max(pause, min(len(_polling) * _PAUSE_PER_SENSOR, _LONGEST_CROWDED_PAUSE)))
            pause = min(pause * 1.4, _LONGEST_PAUSE)
            # Airflow 3.4 takes the asker's identity from the context, and refuses a task that has ended.
            # So each look is made in the name of a trigger that is still watching.
            *_, newest = self._watchers.values()
            await asyncio.create_task(self._poll_once(), context=newest.copy())

    async def _poll_once(self) -> None:
        try:
            seen = await call_airflow(self._look)
        except Exception as error:
            await log_async(log.aerror("Could not look at %s; trying again.", self._sensor, exc_info=error))
            return
        if seen.state == "running":
            seen = replace(seen, running_since=self.latest.running_since or now())
        self.report(seen)

    def _look(self) -> SensorState:
        seen = poll_sensors(self._run, {self._sensor: self._ours})[self._sensor]
        if seen.state is None and self._upstream:
            return replace(seen, unblocked=_all_ended(self._run, self._upstream))
        return replace(seen, unblocked=self._upstream is not None)


def read_receipts(run: Run, task_id: str, map_index: int = -1) -> MailReceipts | None:
    """None unless the task is a query mail that has run. A cleared one's are stale until it runs again."""
    stored = task_sdk.read_published(run, task_id, RECEIPTS_KEY, map_index)
    return MailReceipts.from_stored(stored) if stored else None

"""Read the states of sensors and the receipts of query mails."""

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
_pollers: dict[tuple[str, str, str], SensorPoller] = {}
_poll_tasks: set[asyncio.Task[None]] = set()


def poll_sensors(run: Run, ours: Mapping[str, bool]) -> dict[str, SensorState]:
    """Read each sensor's task state and then its wait, so that a finished sensor's wait is final."""
    polled = {}
    for sensor, states in task_sdk.task_states(run, ours).items():
        state = states[0] if states else "removed"
        status = task_sdk.read_published(run, sensor, STATUS_KEY) if ours[sensor] and state else None
        if ours[sensor] and not status and state == "up_for_retry":  # This says nothing about the data.
            state = "scheduled"
        polled[sensor] = SensorState(state, Wait.from_stored(status) if status else None)
    return polled


def poll_sensors_on_worker(run: Run, ours: Mapping[str, bool]) -> dict[str, SensorState]:
    """Poll the sensors, and also check whether a skipped third-party sensor ran. Needs a worker."""
    polled = poll_sensors(run, ours)
    if skipped := [sensor for sensor in polled if not ours[sensor] and polled[sensor].state == "skipped"]:
        ran = task_sdk.tasks_that_ran(run)
        polled |= {sensor: replace(polled[sensor], ran=sensor in ran) for sensor in skipped}
    return polled


def _all_ended(run: Run, task_ids: Sequence[str]) -> bool:
    return all(ENDED_STATES.issuperset(states) for states in task_sdk.task_states(run, task_ids).values())


class SensorPoller:
    """The latest state of one sensor, shared by all the triggers in a triggerer.

    If the sensor's own trigger runs in this process, it reports its state and no polling is needed. Otherwise
    the sensor is polled once for all its watchers, less often as the wait and the number of polled sensors
    grow.
    """

    def __init__(self, run: Run, sensor: str, ours: bool) -> None:
        self.latest = SensorState(None)
        self._run, self._sensor, self._ours = run, sensor, ours
        self._watchers: dict[asyncio.Event, contextvars.Context] = {}
        self._reporters = 0
        self._upstream: Sequence[str] | None = None
        self._task: asyncio.Task[None] | None = None

    @classmethod
    @contextlib.contextmanager
    def watching(
        cls, run: Run, sensor: str, ours: bool, upstream: Sequence[str] | None, changed: asyncio.Event
    ) -> Iterator[SensorPoller]:
        """Watch a sensor. ``changed`` is set whenever its state is updated."""
        with cls._shared(run, sensor, ours) as poller:
            poller._upstream = upstream
            if not poller._reporters:
                poller.latest = SensorState(None)  # The sensor may have been cleared since.
            poller._watchers[changed] = contextvars.copy_context()
            poller._start_or_stop_polling()
            try:
                yield poller
            finally:
                del poller._watchers[changed]

    @classmethod
    @contextlib.contextmanager
    def reporting(cls, run: Run, sensor: str) -> Iterator[SensorPoller]:
        """Suspend polling while the sensor's own trigger reports its state."""
        with cls._shared(run, sensor, ours=True) as poller:
            poller._reporters += 1
            poller._start_or_stop_polling()
            try:
                yield poller
            finally:
                poller._reporters -= 1

    @classmethod
    @contextlib.contextmanager
    def _shared(cls, run: Run, sensor: str, ours: bool) -> Iterator[SensorPoller]:
        key = (run.dag_id, run.run_id, sensor)
        poller = _pollers.setdefault(key, cls(run, sensor, ours))
        try:
            yield poller
        finally:
            poller._start_or_stop_polling()
            if not poller._watchers and not poller._reporters:
                del _pollers[key]

    def report(self, state: SensorState) -> None:
        self.latest = state
        for changed in self._watchers:
            changed.set()

    def _start_or_stop_polling(self) -> None:
        wanted = self._watchers and not self._reporters and not self.latest.ended
        if self._task and (self._task.done() or not wanted):
            self._task.cancel()
            self._task = None
        if wanted and not self._task:
            self._task = asyncio.create_task(self._poll())
            _poll_tasks.add(self._task)
            self._task.add_done_callback(_poll_tasks.discard)

    async def _poll(self) -> None:
        pause = _FIRST_PAUSE
        while not self.latest.ended:
            await asyncio.sleep(max(pause, min(len(_poll_tasks) * _PAUSE_PER_SENSOR, _LONGEST_CROWDED_PAUSE)))
            pause = min(pause * 1.4, _LONGEST_PAUSE)
            # Airflow 3.4 takes the caller's identity from the context, and rejects a finished task.
            # So poll in the context of a trigger that is still watching.
            *_, newest = self._watchers.values()
            await asyncio.create_task(self._poll_once(), context=newest.copy())

    async def _poll_once(self) -> None:
        try:
            state = await call_airflow(self._read_state)
        except Exception as error:
            await log_async(log.aerror("Could not poll %s; trying again.", self._sensor, exc_info=error))
            return
        if state.state == "running":
            state = replace(state, running_since=self.latest.running_since or now())
        self.report(state)

    def _read_state(self) -> SensorState:
        state = poll_sensors(self._run, {self._sensor: self._ours})[self._sensor]
        if state.state is None and self._upstream:
            return replace(state, unblocked=_all_ended(self._run, self._upstream))
        return replace(state, unblocked=self._upstream is not None)


def read_receipts(run: Run, task_id: str, map_index: int = -1) -> MailReceipts | None:
    """Read a query mail's receipts, or None if it has not run. They are stale from a clear to the rerun."""
    stored = task_sdk.read_published(run, task_id, RECEIPTS_KEY, map_index)
    return MailReceipts.from_stored(stored) if stored else None

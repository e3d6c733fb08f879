"""The latest sighting of each watched sensor, shared by all the triggers in one triggerer.

A sensor whose own trigger runs here reports in, and costs its watchers nothing. Any other is polled, once
for all its watchers, and less often the longer it waits and the more of them there are.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from dataclasses import replace

from airflow_delayjobs.common import task_sdk
from airflow_delayjobs.common.event_loop import call_airflow
from airflow_delayjobs.common.run_context import now
from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.notices.lateness import Sighting

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 15.0
_PAUSE_PER_SENSOR, _LONGEST_CROWDED_PAUSE = 0.3, 120.0
_lookouts: dict[tuple[str, str, str], Lookout] = {}
_polling: set[asyncio.Task[None]] = set()


class Lookout:
    def __init__(self, run: Run, sensor: str, ours: bool) -> None:
        self.sighting = Sighting(None)
        self._run, self._sensor, self._ours = run, sensor, ours
        self._watchers: set[asyncio.Event] = set()
        self._reporters = 0
        self._poller: asyncio.Task[None] | None = None

    @classmethod
    @contextlib.contextmanager
    def watching(cls, run: Run, sensor: str, ours: bool, changed: asyncio.Event) -> Iterator[Lookout]:
        """``changed`` is set whenever there is a new sighting."""
        with cls._shared(run, sensor, ours) as lookout:
            if not lookout._reporters:
                lookout.sighting = Sighting(None)  # the sensor may have been cleared since
            lookout._watchers.add(changed)
            lookout._arrange()
            try:
                yield lookout
            finally:
                lookout._watchers.discard(changed)

    @classmethod
    @contextlib.contextmanager
    def reporting(cls, run: Run, sensor: str) -> Iterator[Lookout]:
        with cls._shared(run, sensor, ours=True) as lookout:
            lookout._reporters += 1
            lookout._arrange()
            try:
                yield lookout
            finally:
                lookout._reporters -= 1

    @classmethod
    @contextlib.contextmanager
    def _shared(cls, run: Run, sensor: str, ours: bool) -> Iterator[Lookout]:
        key = (run.dag_id, run.run_id, sensor)
        lookout = _lookouts.setdefault(key, cls(run, sensor, ours))
        try:
            yield lookout
        finally:
            lookout._arrange()
            if not lookout._watchers and not lookout._reporters:
                del _lookouts[key]

    def report(self, sighting: Sighting) -> None:
        self.sighting = sighting
        for changed in self._watchers:
            changed.set()

    def _arrange(self) -> None:
        wanted = self._watchers and not self._reporters and not self.sighting.ended
        if self._poller and (self._poller.done() or not wanted):
            self._poller.cancel()
            self._poller = None
        if wanted and not self._poller:
            self._poller = asyncio.create_task(self._poll())
            _polling.add(self._poller)
            self._poller.add_done_callback(_polling.discard)

    async def _poll(self) -> None:
        pause = _FIRST_PAUSE
        while not self.sighting.ended:
            await asyncio.sleep(max(pause, min(len(_polling) * _PAUSE_PER_SENSOR, _LONGEST_CROWDED_PAUSE)))
            pause = min(pause * 1.4, _LONGEST_PAUSE)
            try:
                seen = await call_airflow(task_sdk.sight, self._run, {self._sensor: self._ours})
            except Exception:
                log.exception("Could not look at %s; trying again.", self._sensor)
                continue
            sighting = seen[self._sensor]
            if sighting.state == "running":
                sighting = replace(sighting, running_since=self.sighting.running_since or now())
            self.report(sighting)

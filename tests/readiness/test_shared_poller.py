"""Airflow 3.4 keeps a trigger's task in a context variable, and refuses the reads of one that has ended."""

import asyncio
from contextvars import ContextVar
from datetime import UTC, datetime

import pytest

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.messaging.notices import sensor_poller
from airflow_delayjobs.messaging.notices.lateness import SensorState
from airflow_delayjobs.messaging.notices.sensor_poller import SensorPoller

ASKER = ContextVar("asker")
NOW = datetime.now(UTC)
RUN = Run("d", "r", "manual", NOW, NOW, UTC)


@pytest.mark.parametrize("first", ["another delay task", "the sensor's own trigger"])
def test_polling_goes_on_in_the_name_of_a_task_that_is_still_there(monkeypatch, first):
    askers = []

    def look_at(run, ours):
        askers.append(ASKER.get())
        return {"wait": SensorState("success")}

    async def leaves():
        ASKER.set("gone")
        watching = SensorPoller.watching(RUN, "wait", True, None, asyncio.Event())
        with watching if first == "another delay task" else SensorPoller.reporting(RUN, "wait"):
            await asyncio.sleep(0)

    async def stays():
        ASKER.set("live")
        with SensorPoller.watching(RUN, "wait", True, None, changed := asyncio.Event()):
            await changed.wait()

    async def both():
        await asyncio.wait_for(asyncio.gather(leaves(), stays()), 30)

    monkeypatch.setattr(sensor_poller, "poll_sensors", look_at)
    monkeypatch.setattr(sensor_poller, "_FIRST_PAUSE", 0)
    asyncio.run(both())
    assert askers == ["live"]

"""The delay trigger's log lines must not pause the triggerer's loop."""

import asyncio
import json
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import structlog

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.messaging.notices import sensor_poller
from airflow_delayjobs.messaging.notices.lateness import WatchSpec
from airflow_delayjobs.messaging.notices.records import WatchResume
from airflow_delayjobs.triggers import delay_watch


@pytest.mark.parametrize("groups", [[], [["wait"]]], ids=["nothing was late", "the sensor cannot be seen"])
def test_the_loop_goes_on_while_the_logs_reader_is_stalled(monkeypatch, groups):
    writing, loop_went_on, outcomes = threading.Event(), threading.Event(), []

    def stalled(line):
        writing.set()
        outcomes.append(loop_went_on.wait(5))

    sink = SimpleNamespace(info=stalled, warning=stalled, error=stalled)
    log = structlog.make_filtering_bound_logger(0)(sink, [lambda _, __, line: line["event"]], {})
    monkeypatch.setattr(delay_watch.DelayWatchTrigger, "log", log)
    monkeypatch.setattr(delay_watch, "MIN_DEFER_TIME", delay_watch.MIN_DEFER_TIME * 0)
    monkeypatch.setattr(sensor_poller, "log", log)
    monkeypatch.setattr(sensor_poller, "poll_sensors", lambda *_: 1 / 0)
    now = datetime.now(UTC)
    again = WatchResume(Run("d", "r", "manual", now, now, UTC), [], None, [], was_late=False)
    trigger = delay_watch.DelayWatchTrigger(
        json.dumps(WatchSpec({"wait": True}, groups).to_stored()), again.to_stored()
    )

    async def beside():
        event = asyncio.ensure_future(anext(trigger.run()))
        while not writing.is_set() and not event.done():
            await asyncio.sleep(0.01)
        loop_went_on.set()

    asyncio.run(asyncio.wait_for(beside(), 30))
    assert outcomes and all(outcomes)

"""A trigger's log lines must not pause the triggerer's loop."""

import asyncio
import threading
from datetime import UTC, datetime

import structlog

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.wait_state import DeferredWait, WaitLimits
from airflow_delayjobs.triggers.file_ready import FileReadyTrigger


def test_the_loop_goes_on_while_the_logs_reader_is_stalled(tmp_path, monkeypatch):
    writing, loop_went_on, outcomes = threading.Event(), threading.Event(), []

    class Stalled:
        def info(self, line):
            writing.set()
            outcomes.append(loop_went_on.wait(5))

        warning = info

    log = structlog.make_filtering_bound_logger(0)(Stalled(), [lambda _, __, line: line["event"]], {})
    monkeypatch.setattr(FileReadyTrigger, "log", log)
    now = datetime.now(UTC)
    run = Run("d", "r", "manual", now, now, UTC)
    wait = (
        WaitLimits.parse(0.3, None, None, 3, "fail").begin("s", run, now).after_check(CheckResult(), now, now)
    )
    question = {"path": f"{tmp_path}/a", "conn_id": None, "stable_for": 0, "folder": None, "query_timeout": 9}
    trigger = FileReadyTrigger(DeferredWait(run, wait, question, "wait", -1, False, False).to_stored())

    async def beside():
        event = asyncio.ensure_future(anext(trigger.run()))
        while not writing.is_set() and not event.done():
            await asyncio.sleep(0.01)
        loop_went_on.set()
        return await event

    assert asyncio.run(beside()).payload["phase"] == "gave_up"
    assert outcomes and all(outcomes)

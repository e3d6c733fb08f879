"""The stored form of ``on_server_start``'s trigger. Its runs are tested on a real Airflow."""

import asyncio

import pytest
from airflow.sdk.module_loading import import_string

from airflow_delayjobs import on_server_start

VERSION_1 = "airflow_delayjobs.triggers.server_start.ServerStartTrigger", {"version": 1}


def test_version_1_fires_once_and_stays_alive():
    [watcher] = on_server_start().watchers
    assert watcher.trigger.serialize() == VERSION_1

    async def watch():
        events = import_string(VERSION_1[0])(**VERSION_1[1]).run()
        assert (await anext(events)).payload["event"] == "server start"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.05)

    asyncio.run(watch())

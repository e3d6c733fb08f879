"""The trigger behind ``on_server_start``."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import TriggerEvent

from airflow_delayjobs.common.sdk.watched_asset import WatcherTrigger


class ServerStartTrigger(WatcherTrigger):
    """Fire once when a triggerer takes this trigger on. Airflow gives it to one triggerer at a time."""

    def __init__(self, version: int = 1, **_: Any) -> None:
        super().__init__()
        self.version = version

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.ServerStartTrigger", self.with_queue({"version": self.version})

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent({"version": self.version, "event": "server start"})
        # Airflow starts a watcher's trigger again as soon as it ends, which would be another run.
        await asyncio.Event().wait()

"""The watcher of a catalog's book, which wakes its desk."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from datetime import timedelta
from functools import partial
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_delayjobs.common.run_context import now

CLASS_PATH = "airflow_delayjobs.triggers.desk.DeskTrigger"
_AFTER_AN_ERROR = timedelta(seconds=10)


class DeskTrigger(BaseEventTrigger):
    """An event only wakes the desk, which reads everything itself. So a lost or repeated one does no harm.

    :param digest: Changes with the catalog, which makes Airflow replace the watcher.
    """

    def __init__(self, catalog: str, digest: str, version: int = 1, **_: Any) -> None:
        super().__init__()
        self.catalog, self.digest, self.version = catalog, digest, version

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return CLASS_PATH, {"catalog": self.catalog, "digest": self.digest, "version": self.version}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        from airflow_delayjobs.common.event_loop import sleep_until
        from airflow_delayjobs.common.threads import in_thread
        from airflow_delayjobs.desk import task_sdk
        from airflow_delayjobs.desk.book import desk_id
        from airflow_delayjobs.desk.watcher import Watcher

        watcher = Watcher(
            self.digest,
            now(),
            task_sdk.open_book(self.catalog),
            partial(task_sdk.SdkFacts, sees_pauses=False),
            partial(task_sdk.desk_is_busy, desk_id(self.catalog)),
        )
        while True:
            try:
                why, again = await asyncio.wrap_future(in_thread(lambda: watcher.look(now())))
            except Exception as error:  # a new asset has no store until the scheduler has seen it
                self.log.warning("Could not look at the book of %s: %r", self.catalog, error)
                why, again = None, now() + _AFTER_AN_ERROR
            if why:
                yield TriggerEvent({"why": why})
            await sleep_until(again)

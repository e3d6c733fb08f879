"""The triggers that watch a catalog's book, and wake its desk."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from airflow.triggers.base import TriggerEvent

from airflow_delayjobs.common.sdk import metrics
from airflow_delayjobs.common.sdk.async_helpers import call_airflow, log_async, sleep_until
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.sdk.watched_asset import WatcherTrigger
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.desk.book import sdk_backend
from airflow_delayjobs.desk.book.book import desk_id
from airflow_delayjobs.desk.book.sdk_backend import PolledRunStates
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.runtime.metrics import count_held_reports, measure_lateness
from airflow_delayjobs.desk.runtime.watcher import Watcher, record_catalog_change, record_parsed_catalog

_RETRY_DELAY = timedelta(seconds=5)
_ERRORS_PER_WARNING = 6
"""Only every sixth error is logged, because a new asset has no store until the scheduler has seen it."""
_ERRORS_UNTIL_WAKING = 24
"""Two minutes of errors. The desk then does the work without the watcher, or fails with the same error."""


class DeskTrigger(WatcherTrigger):
    """Wakes the desk when it has work. The desk rereads everything, so a lost or repeated event is safe."""

    def __init__(self, catalog: str, version: int = 1, **_: Any) -> None:
        super().__init__()
        self.catalog, self.version = catalog, version

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.DeskTrigger", self.with_queue({"catalog": self.catalog, "version": self.version})

    async def run(self) -> AsyncIterator[TriggerEvent]:
        watcher = Watcher(
            now(),
            sdk_backend.open_book(self.catalog),
            PolledRunStates,
            partial(sdk_backend.is_desk_busy, desk_id(self.catalog)),
        )

        def poll() -> tuple[str | None, datetime]:
            result = watcher.poll(now())
            emit_watcher_metrics(self.catalog, watcher, now())
            return result

        errors = 0
        while True:
            try:
                reason, next_poll_at = await asyncio.wrap_future(run_in_thread(poll))
                errors = 0
            except Exception as error:
                reason, next_poll_at, errors = None, now() + _RETRY_DELAY, errors + 1
                if errors % _ERRORS_PER_WARNING == 0:
                    await log_async(self.log.awarning("Cannot read the book of %s: %r", self.catalog, error))
                if errors % _ERRORS_UNTIL_WAKING == 0:
                    reason = "the watcher cannot look"
            if reason:
                yield TriggerEvent({"why": reason})
            await sleep_until(next_poll_at)


def emit_watcher_metrics(catalog: str, watcher: Watcher, at: datetime) -> None:
    """Emit the heartbeat and the gauges after a poll, unless the desk has stopped doing its work."""
    if watcher.is_desk_overdue(at):
        return
    metrics.increment("heartbeat", catalog=catalog)
    if watcher.plan and (calendar := watcher.book.get(CatalogCalendar)):
        metrics.set_gauge("reports_held", count_held_reports(watcher.plan), catalog=catalog)
        for source, seconds in measure_lateness(watcher.plan, calendar.sources, at).items():
            metrics.set_gauge("source_late_seconds", seconds, catalog=catalog, source=source)


class ReadingTrigger(WatcherTrigger):
    """Represents the parsed version of a catalog. Airflow replaces it when ``digest`` changes.

    A "reading" is one parse of the list. Airflow stores the class's name, so it cannot change.

    Airflow drops the old trigger at one parse, and adds the new one only at the next. So its removal also
    signals a change, and the watching is done by ``DeskTrigger``, whose arguments never change.
    """

    def __init__(self, catalog: str, digest: str, version: int = 1, **_: Any) -> None:
        super().__init__()
        self.catalog, self.digest, self.version = catalog, digest, version

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"catalog": self.catalog, "digest": self.digest, "version": self.version}
        return f"{__name__}.ReadingTrigger", self.with_queue(arguments)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        since = now()
        while True:
            try:
                await call_airflow(
                    record_parsed_catalog, sdk_backend.open_book(self.catalog), self.digest, since
                )
                break
            except Exception:  # DeskTrigger logs the book's errors
                await sleep_until(now() + _RETRY_DELAY)
        await sleep_until(None)
        yield TriggerEvent({})  # never reached, but a trigger must be a generator

    async def on_kill(self) -> None:
        await call_airflow(record_catalog_change, sdk_backend.open_book(self.catalog), self.digest, now())

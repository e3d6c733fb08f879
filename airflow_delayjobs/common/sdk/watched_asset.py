"""Assets that start a DAG from a watcher."""

from __future__ import annotations

from typing import Any

from airflow.sdk import Asset, conf
from airflow.triggers.base import BaseEventTrigger


class BatchedAsset(Asset):
    """An asset whose queued events start one run together. Airflow 3.4 would start a run for each."""

    @property
    def requires_batching(self) -> bool:
        return True


class WatcherTrigger(BaseEventTrigger):
    """A watcher's trigger, in the triggerer queue ``[delayjobs] watcher_queue``. Airflow 3.3 ignores that."""

    def __init__(self) -> None:
        super().__init__()
        self.queue = conf.get("delayjobs", "watcher_queue", fallback="").strip() or None

    def with_queue(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Add the queue to the stored arguments, because Airflow replaces a watcher only when they change."""
        return arguments | {"queue": self.queue} if self.queue else arguments

"""Save a sensor's wait, so that it continues after a retry or a reschedule."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_delayjobs.common.sdk.durable_task_store import DurableTaskStore
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.readiness.wait_state import Wait

if TYPE_CHECKING:
    from airflow.sdk import Context

_STORE_KEY = "delayjobs_wait"
_LATE_SINCE_KEY = "delayjobs_late_since"


@dataclass(frozen=True)
class SavedWait(Record):
    """A wait, with the task's ``max_tries`` when it was saved and the number of consecutive crashes."""

    wait: Wait
    max_tries: int
    crashes: int = 0
    version: int = field(default=1, kw_only=True)

    def reopen(self) -> Wait:
        """Return the wait for a new try, which checks again even if the wait had ended."""
        wait = self.wait
        return replace(wait, phase="waiting" if wait.late else "settling" if wait.is_open else "new")


def load_wait(context: Context) -> SavedWait | None:
    stored = context["task_state_store"].get(_STORE_KEY)
    return SavedWait.from_stored(stored) if stored else None


def save_wait(context: Context, wait: Wait, crashes: int = 0) -> None:
    saved = SavedWait(wait, context["ti"].max_tries, crashes)
    context["task_state_store"].set(_STORE_KEY, saved.to_stored())


def load_late_since(context: Context) -> datetime | None:
    """Return the time of the run's first missed check, which survives a clear."""
    stored = DurableTaskStore(context).get(_LATE_SINCE_KEY)
    return datetime.fromisoformat(stored) if stored else None


def save_late_since(context: Context, late_since: datetime) -> None:
    DurableTaskStore(context).set(_LATE_SINCE_KEY, late_since.isoformat())

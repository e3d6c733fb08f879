"""What a task has sent in this run, in its state store, which outlives retries, clears and restarts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk.execution_time.context import NEVER_EXPIRE

from airflow_delayjobs.common.stored import stamp, unstamp

if TYPE_CHECKING:
    from airflow.sdk import Context

_PAGE = 20


class Ledger:
    """A list of JSON entries that only grows. It is kept in pages, so one more entry is one small write.

    The records never expire: they are deleted with their run.
    """

    def __init__(self, context: Context) -> None:
        self._store = context["task_state_store"]
        self.entries: list[dict[str, Any]] = []
        while page := self._store.get(self._key()):
            self.entries += unstamp(page, "record of sent mail")["entries"]
            if len(self.entries) % _PAGE:
                break

    def add(self, **entry: Any) -> None:
        page = [*self.entries[len(self.entries) // _PAGE * _PAGE :], entry]
        self._store.set(self._key(), stamp({"entries": page}), retention=NEVER_EXPIRE)
        self.entries.append(entry)

    def _key(self) -> str:
        return f"delayjobs_sent_{len(self.entries) // _PAGE}"

"""Per-run task state that survives a clear.

Airflow 3.4 empties a cleared task's state store, and so does ``[state_store] clear_on_success``. So each
value is backed up in the state store of one asset, under these keys:

    <task>              a RunList, since keys cannot be listed
    <task>/<run>        a KeyList
    <task>/<run>/<key>  the value
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from airflow.sdk import Asset, get_parsing_context

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.asset_pinning import pin_shared_asset
from airflow_delayjobs.common.sdk.context import is_rerun, now, utc
from airflow_delayjobs.common.storage.record import IsoDate, Record

if TYPE_CHECKING:
    from airflow.sdk import Context

BACKUP_ASSET = "delayjobs_late_runs"
BACKUP_RETENTION = timedelta(days=366)
MAX_RUNS = 1000  # per task; keeps the RunList under Airflow's 64 KB limit
_PRUNE_BATCH_SIZE = 5  # pruning delays a notice
log = logging.getLogger("airflow.task")


def with_store_inlet(inlets: Any) -> list[Any]:
    """Add the backup asset to a task's inlets, so that the scheduler does not empty its store.

    It is omitted when a worker parses the DAG. There it would fail the task if the asset were inactive, and
    make ``context["asset_state_store"]`` ambiguous for an author who has an asset of their own.
    """
    others = without_store_inlet(inlets)
    return others if get_parsing_context().task_id else [*others, Asset(BACKUP_ASSET)]


def without_store_inlet(inlets: Any) -> list[Any]:
    given = inlets if isinstance(inlets, list | tuple | set) else [inlets] if inlets else []
    return [inlet for inlet in given if inlet != Asset(BACKUP_ASSET)]


class TaskStore(Protocol):
    """A ``DurableTaskStore``, or a task's own state store."""

    def get(self, key: str) -> Any: ...

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None: ...


@dataclass(frozen=True)
class RunList(Record):
    """The date of the first backup of each of a task's runs, oldest first."""

    runs: dict[str, IsoDate] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class KeyList(Record):
    """A run's backed-up keys, with its ``clear_number`` and start time when the last key was added."""

    clears: int
    started: str
    keys: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)

    def is_from_deleted_run(self, current: KeyList) -> bool:
        """Detect a deleted run with the same id: only a clear changes the start, and clears never drop."""
        return self.clears > current.clears or (
            self.clears == current.clears and self.started != current.started
        )


class DurableTaskStore:
    """A task's state store with a backup. If the backup is unreachable, it continues without it.

    :param of: The id of another task in this run, to read that task's backup instead.
    """

    def __init__(self, context: Context, of: str | None = None) -> None:
        self._context = context
        self._own = None if of else context["task_state_store"]
        dag_run, ti = context["dag_run"], context["ti"]
        index = -1 if of or ti.map_index is None else ti.map_index
        self._task = _digest(dag_run.dag_id, of or ti.task_id, index)
        self._run = _digest(dag_run.run_id, utc(dag_run.run_after).isoformat())
        self._backup = task_sdk.asset_store(BACKUP_ASSET)
        self._is_unreachable = False

    @property
    def may_have_lost_keys(self) -> bool:
        """Check whether a missing key may have been set before a clear."""
        return self._is_unreachable and bool(self._context["dag_run"].clear_number)

    def get(self, key: str) -> Any:
        value = None if self._own is None else self._own.get(key)
        if self._is_unreachable or (self._own is not None and not is_rerun(self._context)):
            return value
        with self._ignore_backup_errors():
            if value is None and key in self._listed.keys:
                return self._backup.get(f"{self._task}/{self._run}/{key}")
            if value is not None and key not in self._listed.keys:
                self._back_up(key, value)
        return value

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        if self._own is None:
            raise TypeError("Another task's store is read-only.")
        self._own.set(key, value, retention=retention)
        if not self._is_unreachable:
            with self._ignore_backup_errors():
                self._back_up(key, value)

    def pin_backup(self) -> None:
        """Preserve the backup after its DAGs are deleted. This takes effect when this task succeeds."""
        if not self._is_unreachable:
            with self._ignore_backup_errors():
                pin_shared_asset(self._context, BACKUP_ASSET)

    @contextlib.contextmanager
    def _ignore_backup_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._is_unreachable = True
            log.warning("Continuing without the state store of the asset %s: %r", BACKUP_ASSET, error)

    @cached_property
    def _current(self) -> KeyList:
        dag_run = self._context["dag_run"]
        return KeyList(dag_run.clear_number or 0, utc(dag_run.start_date or dag_run.run_after).isoformat())

    @cached_property
    def _listed(self) -> KeyList:
        listed = self._read_keys(self._run)
        if listed and listed.is_from_deleted_run(self._current):
            self._remove(self._run)
            return self._current
        return listed or self._current

    def _read_keys(self, run: str) -> KeyList | None:
        stored = self._backup.get(f"{self._task}/{run}")
        return KeyList.from_stored(stored) if stored else None

    def _back_up(self, key: str, value: Any) -> None:
        if key not in self._listed.keys:
            self._register_run()
            self._listed = replace(self._current, keys=[*self._listed.keys, key])
            self._backup.set(f"{self._task}/{self._run}", self._listed.to_stored())
        self._backup.set(f"{self._task}/{self._run}/{key}", value)

    def _register_run(self) -> None:
        """Add this run to the RunList, and prune old runs.

        If two runs do this at the same instant, one may stay unlisted and never be pruned.
        """
        stored, today = self._backup.get(self._task), now().date()
        runs = RunList.from_stored(stored).runs if stored else {}
        if self._run in runs:
            return
        oldest_first = sorted(runs, key=runs.__getitem__)
        surplus = len(runs) + 1 - MAX_RUNS
        expired = [
            run
            for position, run in enumerate(oldest_first[:_PRUNE_BATCH_SIZE])
            if position < surplus or today - runs[run] > BACKUP_RETENTION
        ]
        kept = {run: runs[run] for run in oldest_first if run not in expired}
        self._backup.set(self._task, RunList(kept | {self._run: today}).to_stored())
        for run in expired:
            self._remove(run)

    def _remove(self, run: str) -> None:
        if listed := self._read_keys(run):
            for key in listed.keys:
                self._backup.delete(f"{self._task}/{run}/{key}")
            self._backup.delete(f"{self._task}/{run}")


def _digest(*names: Any) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:20]

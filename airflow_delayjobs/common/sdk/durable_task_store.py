"""What a task must remember of a run, where a clear cannot reach it.

Airflow 3.4 empties a cleared task's state store, and so does ``[state_store] clear_on_success``. So each
value has a copy in the state store of one asset, under these keys:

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
MAX_RUNS = 1000  # of one task; their list stays under the 64 KB that Airflow wants of a value
_REMOVED_AT_ONCE = 5  # a notice is waiting meanwhile
log = logging.getLogger("airflow.task")


def with_store_inlet(inlets: Any) -> list[Any]:
    """The scheduler empties the store of an asset that no DAG names.

    A worker's parse leaves it out. There it would fail the task if the asset were not active, and make
    ``context["asset_state_store"]`` ambiguous for an author who has an asset of their own.
    """
    asset = Asset(BACKUP_ASSET)
    given = inlets if isinstance(inlets, list | tuple | set) else [inlets] if inlets else []
    others = [inlet for inlet in given if inlet != asset]
    return others if get_parsing_context().task_id else [*others, asset]


class TaskStore(Protocol):
    """A ``DurableTaskStore``, or a task's own state store."""

    def get(self, key: str) -> Any: ...

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None: ...


@dataclass(frozen=True)
class RunList(Record):
    """When each of a task's runs got its first copy, oldest first."""

    runs: dict[str, IsoDate] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class KeyList(Record):
    """The keys that have a copy, and the run's ``clear_number`` and start when the last was added."""

    clears: int
    started: str
    keys: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)

    def is_of_a_deleted_run(self, current: KeyList) -> bool:
        """A run's start moves with a clear, and its count of clears never falls."""
        return self.clears > current.clears or (
            self.clears == current.clears and self.started != current.started
        )


class DurableTaskStore:
    """A task's state store, with the copies behind it. If they are out of reach, it goes on without.

    :param of: Another task of this run, whose copies are to be read.
    """

    def __init__(self, context: Context, of: str | None = None) -> None:
        self._context = context
        self._own = None if of else context["task_state_store"]
        dag_run, ti = context["dag_run"], context["ti"]
        index = -1 if of or ti.map_index is None else ti.map_index
        self._task = _digest(dag_run.dag_id, of or ti.task_id, index)
        self._run = _digest(dag_run.run_id, utc(dag_run.run_after).isoformat())
        self._copies = task_sdk.asset_store(BACKUP_ASSET)
        self._out_of_reach = False

    @property
    def may_have_lost_keys(self) -> bool:
        """Whether a key that was not found may have been set before a clear."""
        return self._out_of_reach and bool(self._context["dag_run"].clear_number)

    def get(self, key: str) -> Any:
        value = None if self._own is None else self._own.get(key)
        if self._out_of_reach or (self._own is not None and not is_rerun(self._context)):
            return value
        with self._if_in_reach():
            if value is None and key in self._listed.keys:
                return self._copies.get(f"{self._task}/{self._run}/{key}")
            if value is not None and key not in self._listed.keys:
                self._copy(key, value)
        return value

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        if self._own is None:
            raise TypeError("Only its own task writes to a run's store.")
        self._own.set(key, value, retention=retention)
        if not self._out_of_reach:
            with self._if_in_reach():
                self._copy(key, value)

    def pin_backup(self) -> None:
        """Have the copies outlive every DAG that names their asset. It counts once this task succeeds."""
        if not self._out_of_reach:
            with self._if_in_reach():
                pin_shared_asset(self._context, BACKUP_ASSET)

    @contextlib.contextmanager
    def _if_in_reach(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._out_of_reach = True
            log.warning("Going on without the state store of the asset %s: %r", BACKUP_ASSET, error)

    @cached_property
    def _current(self) -> KeyList:
        dag_run = self._context["dag_run"]
        return KeyList(dag_run.clear_number or 0, utc(dag_run.start_date or dag_run.run_after).isoformat())

    @cached_property
    def _listed(self) -> KeyList:
        listed = self._keys_of(self._run)
        if listed and listed.is_of_a_deleted_run(self._current):
            self._remove(self._run)
            return self._current
        return listed or self._current

    def _keys_of(self, run: str) -> KeyList | None:
        stored = self._copies.get(f"{self._task}/{run}")
        return KeyList.from_stored(stored) if stored else None

    def _copy(self, key: str, value: Any) -> None:
        if key not in self._listed.keys:
            self._list_this_run()
            self._listed = replace(self._current, keys=[*self._listed.keys, key])
            self._copies.set(f"{self._task}/{self._run}", self._listed.to_stored())
        self._copies.set(f"{self._task}/{self._run}/{key}", value)

    def _list_this_run(self) -> None:
        """Of two runs that do this in the same instant, one may stay unlisted, and so never be removed."""
        stored, today = self._copies.get(self._task), now().date()
        runs = RunList.from_stored(stored).runs if stored else {}
        if self._run in runs:
            return
        oldest_first = sorted(runs, key=runs.__getitem__)
        surplus = len(runs) + 1 - MAX_RUNS
        old = [
            run
            for place, run in enumerate(oldest_first[:_REMOVED_AT_ONCE])
            if place < surplus or today - runs[run] > BACKUP_RETENTION
        ]
        kept = {run: runs[run] for run in oldest_first if run not in old}
        self._copies.set(self._task, RunList(kept | {self._run: today}).to_stored())
        for run in old:
            self._remove(run)

    def _remove(self, run: str) -> None:
        if listed := self._keys_of(run):
            for key in listed.keys:
                self._copies.delete(f"{self._task}/{run}/{key}")
            self._copies.delete(f"{self._task}/{run}")


def _digest(*names: Any) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:20]

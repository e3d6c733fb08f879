"""The run states and the book, through the Task SDK. The calls block, and work in a triggerer's threads."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from airflow_delayjobs.common.run import time_from_run_id
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.asset_pinning import list_books
from airflow_delayjobs.common.sdk.context import utc
from airflow_delayjobs.common.sdk.mysql_limits import is_known_mysql
from airflow_delayjobs.common.storage.portable_keys import portable_key
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import Book, BookUnreachableError, book_name, catalogs_of_books
from airflow_delayjobs.desk.book.interfaces import DatedRun
from airflow_delayjobs.desk.model.run_states import ERROR_KEY, SENDING_STATES, SKIP_KEY, RunId, TaskStates
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, RECEIPTS_KEY, MailReceipts, NoticeSummary
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.readiness.history.partial_runs import EarlierRun
from airflow_delayjobs.readiness.history.supervisor import send_request
from airflow_delayjobs.readiness.wait_state import STATUS_KEY, Wait

R = TypeVar("R", bound=Record)
Key = tuple[Any, ...]
"""A cache key. It starts with its run, and may end with its task's states at the time of reading."""
_LARGE_RUN_TASKS = 100
"""Above this many tasks, reading their states costs far more than counting them."""


class _BookStore:
    """A book's asset store. It is not an inlet, as that would change a report's own ``asset_state_store``."""

    def __init__(self, catalog: str) -> None:
        self._name = book_name(catalog)
        self._store = task_sdk.asset_store(self._name)

    def get(self, key: str, /) -> Any:
        return self._call(self._store.get, key)

    def set(self, key: str, value: Any, /) -> None:
        self._call(self._store.set, key, value)

    def delete(self, key: str, /) -> None:
        self._call(self._store.delete, key)

    def _call(self, method: Callable[..., Any], key: str, *value: Any) -> Any:
        if portable_key(key) != key and is_known_mysql():  # The SDK would retry the API server's error.
            raise BookUnreachableError(f"MySQL cannot hold the key {key}.")
        try:
            return method(key, *value)
        except Exception as error:
            raise BookUnreachableError(
                f"The store of {self._name} is unreachable for the key {key}: {error!r}"
            ) from error


class _DryRunStore(_BookStore):
    """A store that reads the real book, but keeps its writes in memory."""

    def __init__(self, catalog: str) -> None:
        super().__init__(catalog)
        self._written: dict[str, Any] = {}

    def get(self, key: str, /) -> Any:
        return self._written[key] if key in self._written else super().get(key)

    def set(self, key: str, value: Any, /) -> None:
        self._written[key] = value

    def delete(self, key: str, /) -> None:
        self._written[key] = None


def open_book(catalog: str) -> Book:
    """Open a catalog's book. A redirected ``dags test`` reaches no reader, so its writes are not stored."""
    return Book(_DryRunStore(catalog) if redirect.is_dry_run() else _BookStore(catalog))


def other_books(catalog: str) -> dict[str, Book]:
    """Return the books of the other catalogs whose desk has ever run, by name. Works only on a worker."""
    return {name: open_book(name) for name in catalogs_of_books(list_books()) if name != catalog}


def is_desk_busy(dag_id: str) -> bool:
    return task_sdk.api().get_dr_count(dag_id, states=["queued", "running"]) > 0


def count_sending(dag_id: str, task_id: str, run_id: str | None = None) -> int:
    """Count the running or deferred instances of a task, in one run or in all."""
    run_ids = [run_id] if run_id else None
    return task_sdk.api().get_ti_count(
        dag_id, task_ids=[task_id], run_ids=run_ids, states=sorted(SENDING_STATES)
    )


def start_run(run: RunId, run_after: datetime, logical_date: datetime, conf: dict[str, Any]) -> str | None:
    """Start a run. Return the error, or None if the run exists now."""
    error = _trigger(run, run_after=run_after, logical_date=logical_date, conf=conf)
    return None if error is None else str(error)


def is_stale(run: RunId) -> bool:
    """Check whether a DAG is stale or deleted. A task learns that only by trying to start a run of it."""
    error = _trigger(run)
    return error is not None and error.status == 404


def dag_exists(dag_id: str) -> bool:
    """Check whether Airflow knows a DAG. Only a "not found" counts as no."""
    try:
        task_sdk.send("GetDag", dag_id=dag_id)
    except task_sdk.ApiError as error:
        return error.status != 404
    return True


def _trigger(run: RunId, **arguments: Any) -> task_sdk.ApiError | None:
    """Trigger a run. Return the error, or None if the run exists now."""
    try:
        task_sdk.send("TriggerDagRun", **run._asdict(), **arguments)
    except task_sdk.ApiError as error:
        return None if error.kind == "DAGRUN_ALREADY_EXISTS" else error
    return None


def run_before(dag_id: str, before: datetime) -> DatedRun | None:
    """Return the latest run whose logical date is before the given time. Works only on a worker."""
    reply = send_request("GetPreviousDagRun", dag_id=dag_id, logical_date=before)
    if not reply or not (run := reply.dag_run):
        return None
    return DatedRun(run.run_id, utc(run.logical_date), time_from_run_id(run.run_id) or utc(run.run_after))


def find_run_ids(dag_id: str, task_ids: Collection[str]) -> list[str]:
    return list(task_sdk.api().get_task_states(dag_id, task_ids=None if "" in task_ids else sorted(task_ids)))


def read_task_error(run: RunId, task_id: str) -> str:
    """Return the error that a catalog's failed task published. For a mapped task, return the first."""
    states = task_sdk.states_by_map_index(run, [task_id])[task_id]
    failed = [index for index, state in states.items() if state == "failed"]
    errors = (task_sdk.read_published(run, task_id, ERROR_KEY, index) for index in sorted(failed))
    return str(next(filter(None, errors), ""))


def read_run_times(run: RunId, task_id: str = "") -> tuple[datetime, datetime | None] | None:
    """Return when a run was due to start, and when it or its task ended. Works only on a worker."""
    dag_run = send_request("GetDagRun", **run._asdict())
    if dag_run and task_id and dag_run.logical_date:
        later = dag_run.logical_date + timedelta(microseconds=1)
        task = send_request(
            "GetPreviousTI", dag_id=run.dag_id, task_id=task_id, logical_date=later
        ).task_instance
        if task and task.run_id == run.run_id:
            return dag_run.run_after, task.end_date
    return dag_run and (dag_run.run_after, dag_run.end_date)


@dataclass
class SdkRunStates:
    """Run states from Airflow's API. Each value is fetched once and cached.

    :param sees_pauses: False for a triggerer, which can neither query pauses nor look up a run by its date.
    """

    sees_pauses: bool = True
    cache: dict[Key, Any] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)

    def task_states(self, run: RunId) -> TaskStates:
        fetch = partial(task_sdk.api().get_task_states, run.dag_id, run_ids=[run.run_id])
        return self._get_cached((run,), lambda: task_sdk.states_by_task(fetch).get(run.run_id, {}))

    def run_count(self, dag_id: str) -> int:
        return self._get_cached((RunId(dag_id, ""),), lambda: task_sdk.api().get_dr_count(dag_id))

    def failure_count(self, dag_id: str) -> int:
        def fetch() -> int:
            # A task can fail long before its run does, and a run can time out with no failed task.
            api = task_sdk.api()
            return api.get_ti_count(dag_id, states=["failed"]) + api.get_dr_count(dag_id, states=["failed"])

        return self._get_cached((RunId(dag_id, ""), "failures"), fetch)

    def run_state(self, run: RunId) -> str:
        return self._get_cached((run, "state", ("running",)), lambda: task_sdk.api().get_dagrun_state(*run))

    def run_before(self, dag_id: str, before: datetime) -> EarlierRun | None:
        if not self.sees_pauses:
            return None
        run = self._get_cached((dag_id, before, ()), lambda: run_before(dag_id, before))
        return EarlierRun(run.logical_date, run.run_id) if run else None

    def task_states_if_succeeded(self, run: RunId) -> TaskStates:
        states = self.task_states(run)
        return states if states and self.run_state(run) == "success" else {}

    def wait(self, run: RunId, sensor: str) -> Wait | None:
        return self._read_record(Wait, run, sensor, STATUS_KEY)

    def receipts(self, run: RunId, task_id: str) -> MailReceipts | None:
        return self._read_record(MailReceipts, run, task_id, RECEIPTS_KEY)

    def notices(self, run: RunId, task_id: str) -> NoticeSummary | None:
        return self._read_record(NoticeSummary, run, task_id, NOTICES_KEY)

    def skip_reason(self, run: RunId, task_id: str) -> str | None:
        return self._read_xcom(run, task_id, SKIP_KEY, str)

    def is_paused(self, dag_id: str) -> bool:
        from airflow.sdk.exceptions import AirflowRuntimeError

        try:
            return self.sees_pauses and self._get_cached(
                (dag_id,), lambda: task_sdk.api().get_dag(dag_id).is_paused
            )
        except AirflowRuntimeError:  # The DAG processor has not created the DAG yet.
            return False

    def _read_record(self, kind: type[R], run: RunId, task_id: str, key: str) -> R | None:
        return self._read_xcom(run, task_id, key, kind.from_stored)

    def _read_xcom(self, run: RunId, task_id: str, key: str, parse: Callable[[Any], Any]) -> Any:
        def fetch() -> Any:
            stored = task_sdk.read_published(run, task_id, key)
            try:
                return parse(stored) if stored else None
            except (ValueError, TypeError) as error:
                self.unreadable[f"XCom {key} of {task_id} in {' '.join(run)}"] = one_line(str(error))[:200]
                return None

        return self._get_cached(
            (run, task_id, key, tuple(self.cache.get((run,), {}).get(task_id, ()))), fetch
        )

    def _get_cached(self, key: Key, fetch: Callable[[], Any]) -> Any:
        if key not in self.cache:
            self.cache[key] = fetch()
        return self.cache[key]


@dataclass
class PolledRunStates(SdkRunStates):
    """The watcher's run states. They stay cached between polls, and only what may change is fetched again."""

    sees_pauses: bool = False
    _fetchers: dict[Key, Callable[[], Any]] = field(default_factory=dict)
    _unchanged: set[RunId] = field(default_factory=set)
    _turn: int = 0

    def refresh(self, runs: Collection[RunId]) -> bool:
        """Fetch again what may have changed in these runs, and return whether anything has.

        A ``RunId`` with an empty ``run_id`` stands for only the counts of its DAG.
        """
        active = {run for run in runs if run.run_id}.difference(self._find_still_waiting(runs))
        before = {run: self.cache.pop((run,)) for run in active if (run,) in self.cache}
        changed = {run for run, states in before.items() if self.task_states(run) != states}
        self._unchanged = set(runs) - changed

        subjects = {*runs, *(RunId(run.dag_id, "") for run in runs)}
        stale = [key for key in self.cache if key[0] in subjects and self._can_change_silently(key)]
        previous = {key: self.cache.pop(key) for key in stale}
        return bool(changed) or any(
            self._get_cached(key, self._fetchers[key]) != previous[key] for key in stale
        )

    def _find_still_waiting(self, runs: Collection[RunId]) -> list[RunId]:
        """Return the large runs that were only waiting at the last two polls, or none if one has progressed.

        Each poll counts the tasks of just one of them, in turn, since they mostly wait for the same sources.
        """
        waiting = sorted(run for run in runs if run in self._unchanged and self._is_large_and_waiting(run))
        if not waiting:
            return []
        self._turn += 1
        run = waiting[self._turn % len(waiting)]
        count = task_sdk.api().get_ti_count(run.dag_id, run_ids=[run.run_id], states=["deferred", "null"])
        return (
            waiting if count == sum(state not in ENDED_STATES for state in self._cached_states(run)) else []
        )

    def _is_large_and_waiting(self, run: RunId) -> bool:
        states = self._cached_states(run)
        return len(states) > _LARGE_RUN_TASKS and set(states) - ENDED_STATES - {None} == {"deferred"}

    def _cached_states(self, run: RunId) -> list[str | None]:
        return [state for states in self.cache.get((run,), {}).values() for state in states]

    def _can_change_silently(self, key: Key) -> bool:
        """Check whether a cached value can change while the states of its run's tasks do not.

        A task's XCom changes only while it runs on a worker, or when a "settling" wait turns late in its
        trigger.
        """
        subject, *rest = key
        if not subject.run_id:  # It is a DAG's count of runs or of failures.
            return True
        if not rest:  # It is a run's states.
            return False
        value = self.cache[key]
        return "running" in rest[-1] or (isinstance(value, Wait) and value.phase == "settling")

    def _get_cached(self, key: Key, fetch: Callable[[], Any]) -> Any:
        self._fetchers[key] = fetch
        return super()._get_cached(key, fetch)

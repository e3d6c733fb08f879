"""The facts and the book, through the Task SDK. These calls block, and work in a triggerer's threads.

The watcher's facts, which it keeps from one look to the next and asks again only where they may change.
"""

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
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import BOOK_SUFFIX, Book, BookUnreachableError, book_name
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
"""Names a fact. It starts with the run that it is about, and may end with its task's states at the time."""


class _BookStore:
    """A book's asset store. It is no inlet, as that would change a report's own ``asset_state_store``."""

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
        try:
            return method(key, *value)
        except Exception as error:
            raise BookUnreachableError(
                f"The store of {self._name} did not answer for {key}: {error!r}"
            ) from error


class _RehearsalStore(_BookStore):
    """Reads the real book, and keeps what is written to itself."""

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
    """A redirected ``dags test`` reaches no reader, so it must not count as their delivery or notice."""
    return Book(_RehearsalStore(catalog) if redirect.is_dry_run() else _BookStore(catalog))


def other_books(catalog: str) -> dict[str, Book]:
    """By catalog, those whose desk has ever run. Only a worker can ask."""
    names = [name.removesuffix(BOOK_SUFFIX) for name in list_books() if name.endswith(BOOK_SUFFIX)]
    return {name: open_book(name) for name in names if name != catalog}


def desk_is_busy(dag_id: str) -> bool:
    return task_sdk.api().get_dr_count(dag_id, states=["queued", "running"]) > 0


def count_sending(dag_id: str, task_id: str, run_id: str | None = None) -> int:
    """How many instances of a task are under way, in one run or in all."""
    run_ids = [run_id] if run_id else None
    return task_sdk.api().get_ti_count(
        dag_id, task_ids=[task_id], run_ids=run_ids, states=sorted(SENDING_STATES)
    )


def start_run(run: RunId, run_after: datetime, logical_date: datetime, conf: dict[str, Any]) -> str | None:
    """Why it could not be started; None if it exists now."""
    refusal = _trigger(run, run_after=run_after, logical_date=logical_date, conf=conf)
    return None if refusal is None else str(refusal)


def is_stale(run: RunId) -> bool:
    """Whether a DAG is stale or deleted. A task learns that only by trying to start a run of it."""
    refusal = _trigger(run)
    return refusal is not None and refusal.status == 404


def _trigger(run: RunId, **more: Any) -> task_sdk.ApiError | None:
    """None if the run exists now."""
    try:
        task_sdk.send("TriggerDagRun", **run._asdict(), **more)
    except task_sdk.ApiError as refusal:
        return None if refusal.kind == "DAGRUN_ALREADY_EXISTS" else refusal
    return None


def run_before(dag_id: str, moment: datetime) -> DatedRun | None:
    """Only a worker can ask."""
    reply = send_request("GetPreviousDagRun", dag_id=dag_id, logical_date=moment)
    if not reply or not (run := reply.dag_run):
        return None
    return DatedRun(run.run_id, utc(run.logical_date), time_from_run_id(run.run_id) or utc(run.run_after))


def run_ids(dag_id: str, task_ids: Collection[str]) -> list[str]:
    return list(task_sdk.api().get_task_states(dag_id, task_ids=None if "" in task_ids else sorted(task_ids)))


def read_task_error(run: RunId, task_id: str) -> str:
    """What a failed task of a catalog has published. Of a mapped one, the first copy that has."""
    states = task_sdk.states_by_map_index(run, [task_id])[task_id]
    failed = [index for index, state in states.items() if state == "failed"]
    errors = (task_sdk.read_published(run, task_id, ERROR_KEY, index) for index in sorted(failed))
    return str(next(filter(None, errors), ""))


def read_run_times(run: RunId, task_id: str = "") -> tuple[datetime, datetime | None] | None:
    """When a run was to start, and when it or its task ended. Only a worker can ask."""
    found = send_request("GetDagRun", **run._asdict())
    if found and task_id and found.logical_date:
        later = found.logical_date + timedelta(microseconds=1)
        task = send_request(
            "GetPreviousTI", dag_id=run.dag_id, task_id=task_id, logical_date=later
        ).task_instance
        if task and task.run_id == run.run_id:
            return found.run_after, task.end_date
    return found and (found.run_after, found.end_date)


@dataclass
class SdkRunStates:
    """The facts, each asked of Airflow once.

    :param sees_pauses: False for a triggerer, which can ask neither about pauses nor for a run by its date.
    """

    sees_pauses: bool = True
    cache: dict[Key, Any] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)

    def task_states(self, run: RunId) -> TaskStates:
        ask = partial(task_sdk.api().get_task_states, run.dag_id, run_ids=[run.run_id])
        return self._once((run,), lambda: task_sdk.states_by_task(ask).get(run.run_id, {}))

    def run_count(self, dag_id: str) -> int:
        return self._once((RunId(dag_id, ""),), lambda: task_sdk.api().get_dr_count(dag_id))

    def run_state(self, run: RunId) -> str:
        return self._once((run, "state", ("running",)), lambda: task_sdk.api().get_dagrun_state(*run))

    def run_before(self, dag_id: str, moment: datetime) -> EarlierRun | None:
        if not self.sees_pauses:
            return None
        run = self._once((dag_id, moment, ()), lambda: run_before(dag_id, moment))
        return EarlierRun(run.logical_date, run.run_id) if run else None

    def task_states_if_succeeded(self, run: RunId) -> TaskStates:
        states = self.task_states(run)
        return states if states and self.run_state(run) == "success" else {}

    def wait(self, run: RunId, sensor: str) -> Wait | None:
        return self._record(Wait, run, sensor, STATUS_KEY)

    def receipts(self, run: RunId, task_id: str) -> MailReceipts | None:
        return self._record(MailReceipts, run, task_id, RECEIPTS_KEY)

    def notices(self, run: RunId, task_id: str) -> NoticeSummary | None:
        return self._record(NoticeSummary, run, task_id, NOTICES_KEY)

    def skip_reason(self, run: RunId, task_id: str) -> str | None:
        return self._xcom(run, task_id, SKIP_KEY, str)

    def is_paused(self, dag_id: str) -> bool:
        from airflow.sdk.exceptions import AirflowRuntimeError

        try:
            return self.sees_pauses and self._once(
                (dag_id,), lambda: task_sdk.api().get_dag(dag_id).is_paused
            )
        except AirflowRuntimeError:  # The parser has yet to make the DAG.
            return False

    def _record(self, kind: type[R], run: RunId, task_id: str, key: str) -> R | None:
        return self._xcom(run, task_id, key, kind.from_stored)

    def _xcom(self, run: RunId, task_id: str, key: str, read: Callable[[Any], Any]) -> Any:
        def ask() -> Any:
            stored = task_sdk.read_published(run, task_id, key)
            try:
                return read(stored) if stored else None
            except (ValueError, TypeError) as error:
                self.unreadable[f"XCom {key} of {task_id} in {' '.join(run)}"] = one_line(str(error))[:200]
                return None

        return self._once((run, task_id, key, tuple(self.cache.get((run,), {}).get(task_id, ()))), ask)

    def _once(self, key: Key, ask: Callable[[], Any]) -> Any:
        if key not in self.cache:
            self.cache[key] = ask()
        return self.cache[key]


_LARGE_RUN = 100
"""Tasks. To read the states of more costs far more than to count them."""


@dataclass
class PolledRunStates(SdkRunStates):
    """A ``desk.watcher.RefreshableRunStates``."""

    sees_pauses: bool = False
    _questions: dict[Key, Callable[[], Any]] = field(default_factory=dict)
    _unchanged: set[RunId] = field(default_factory=set)
    _turn: int = 0

    def refresh(self, runs: Collection[RunId]) -> bool:
        moving = set(runs).difference(self._still_waiting(runs))
        before = {run: self.cache.pop((run,)) for run in moving if (run,) in self.cache}
        changed = {run for run, states in before.items() if self.task_states(run) != states}
        self._unchanged = set(runs) - changed

        subjects = {*runs, *(RunId(run.dag_id, "") for run in runs)}
        stale = [key for key in self.cache if key[0] in subjects and self._changes_unseen(key)]
        answers = {key: self.cache.pop(key) for key in stale}
        return bool(changed) or any(self._once(key, self._questions[key]) != answers[key] for key in stale)

    def _still_waiting(self, runs: Collection[RunId]) -> list[RunId]:
        """The large runs that had only waiting to do at the last two looks, unless one of them has moved.

        A look counts the tasks of just one, each in its turn. They mostly wait for the same sources.
        """
        waiting = sorted(run for run in runs if run in self._unchanged and self._is_large_and_waits(run))
        if not waiting:
            return []
        self._turn += 1
        run = waiting[self._turn % len(waiting)]
        count = task_sdk.api().get_ti_count(run.dag_id, run_ids=[run.run_id], states=["deferred", "null"])
        return waiting if count == sum(state not in ENDED_STATES for state in self._known_states(run)) else []

    def _is_large_and_waits(self, run: RunId) -> bool:
        states = self._known_states(run)
        return len(states) > _LARGE_RUN and set(states) - ENDED_STATES - {None} == {"deferred"}

    def _known_states(self, run: RunId) -> list[str | None]:
        return [state for copies in self.cache.get((run,), {}).values() for state in copies]

    def _changes_unseen(self, key: Key) -> bool:
        """Whether a fact can change while the states of its run's tasks do not.

        What a task has published does so only on a worker, or as a settling wait turns late in its trigger.
        """
        subject, *rest = key
        if not rest:  # It is a run's states or, where no run is named, a DAG's count of runs.
            return not subject.run_id
        fact = self.cache[key]
        return "running" in rest[-1] or (isinstance(fact, Wait) and fact.phase == "settling")

    def _once(self, key: Key, ask: Callable[[], Any]) -> Any:
        self._questions[key] = ask
        return super()._once(key, ask)

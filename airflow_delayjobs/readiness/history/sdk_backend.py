"""Read a DAG's runs through the Task SDK, which needs no setup but has no call to list runs.

One call returns every run id with one task's state, unordered. Airflow's generated ids contain the scheduled
start, which gives the order. The relevant runs are then read one by one.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, cached_property, partial
from typing import Any

from airflow_delayjobs.common.run import due_time, time_from_run_id
from airflow_delayjobs.common.sdk.context import now, utc
from airflow_delayjobs.common.sdk.task_sdk import states_by_task
from airflow_delayjobs.readiness.history import supervisor
from airflow_delayjobs.readiness.history.model import (
    IN_PROGRESS,
    HistoryEntry,
    HistoryError,
    HistoryTarget,
    HistoryUnavailableError,
    NeedsApiError,
    RunFilter,
    TaskStateLoader,
    TaskStates,
    Times,
    combine_mapped_states,
    combine_mapped_times,
)
from airflow_delayjobs.readiness.history.partial_runs import (
    EarlierRun,
    find_latest_before,
    iter_comparison_runs,
)
from airflow_delayjobs.readiness.history.time_windows import TICK, Period

LOOK_BACK = timedelta(days=1)
LOOK_BACK_RUNS = 100
"""A run may start or end long after it was due. A search covers the runs due in the period or up to
``LOOK_BACK`` before it, and this many older ones (or ``limit``, if that is greater)."""

MAX_CUSTOM_IDS = 5000
_MAX_IDS_PER_REQUEST = 50
_RUN_STATES = frozenset({"running", "success", "failed"})
_END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)


class SdkBackend:
    """The history backend that uses the Task SDK.

    :param excluded_run_id: The calling run's id, if it must not be counted.
    :param known_tasks: Tasks that the DAG is known to have. A worker may have built only its own task.
    :param deadline: A ``time.monotonic()`` value after which no more calls are made.
    """

    def __init__(
        self,
        target: HistoryTarget,
        excluded_run_id: str | None,
        known_tasks: Sequence[str],
        deadline: float | None,
    ) -> None:
        self._target = target
        self._excluded_run_id = excluded_run_id
        self._deadline = deadline
        self._responses: dict[str, Any] = {}
        self._runs: dict[str, Any] = {}
        self._entries: dict[str, HistoryEntry] = {}
        if not known_tasks and self._request("GetDag") is None:
            raise HistoryError(f"There is no DAG {target.dag_id!r} in this Airflow.")
        if (
            target.task_id
            and target.task_id not in known_tasks
            and not self._mapped_states
            and self._count_runs()
        ):
            raise HistoryError(
                f"No run of DAG {target.dag_id!r} has a task {target.task_id!r}. Check its id, with "
                "its group's prefix. A task added since the DAG last ran is seen only with api_conn_id=."
            )

    def list_newest(self) -> list[HistoryEntry]:
        entries = list(self._read_entries(list(self._start_times)[: self._target.limit]))
        return sorted(entries, key=lambda entry: self._runs[entry.run_id].run_after, reverse=True)

    def find_candidates(self, run_filter: RunFilter) -> Iterator[Iterable[HistoryEntry]]:
        period = run_filter.due or run_filter.start or run_filter.end or Period()
        if run_filter.states <= IN_PROGRESS:
            period = Period()  # runs in progress are few, and are found by state whatever their age
        if period.first and period.last and not run_filter.latest:
            yield self._read_entries(self._find_by_logical_date(period.first, period.last, run_filter.states))

        depth = max(self._target.limit, LOOK_BACK_RUNS)
        near = (
            Period(period.first - LOOK_BACK, period.last) if period.first and not run_filter.due else period
        )
        ids = [run_id for run_id, start in self._start_times.items() if start in near]
        if near.first and not run_filter.due:
            ids += [run_id for run_id, start in self._start_times.items() if start < near.first][:depth]
        yield self._read_entries(self._filter_by_state(ids[:depth], run_filter.states))
        for run_id in self._filter_by_state(ids[depth:], run_filter.states):
            yield self._read_entries([run_id])

    def _find_by_logical_date(self, first: datetime, last: datetime, states: frozenset[str]) -> Iterator[str]:
        """Yield run ids by logical date. A manual run is due then, which its id may not show."""
        state, *others = states & _RUN_STATES
        state_filter = None if others or self._target.task_id else state
        run = self._find_run_before(last + TICK, state_filter)
        while run and run.logical_date >= first:
            if self._is_included(run.run_id):
                yield run.run_id
            run = self._find_run_before(run.logical_date, state_filter)

    def _filter_by_state(self, ids: list[str], states: frozenset[str]) -> Iterator[str]:
        """Filter run ids by state, where that takes fewer calls than reading the runs."""
        if self._target.task_id:
            yield from (
                run_id
                for run_id in ids
                if combine_mapped_states(self._mapped_states[run_id].values()) in states
            )
            return
        run_states = sorted(states & _RUN_STATES)
        if "success" in states or not ids:
            yield from ids
            return
        remaining = self._count_runs(states=run_states)
        if remaining and self._excluded_run_id:
            remaining -= self._count_runs(states=run_states, run_ids=[self._excluded_run_id])
        for offset in range(0, len(ids), _MAX_IDS_PER_REQUEST):
            if remaining <= 0:
                return
            for run_id in self._bisect(ids[offset : offset + _MAX_IDS_PER_REQUEST], run_states):
                remaining -= 1
                yield run_id

    def _bisect(self, ids: list[str], states: list[str]) -> Iterator[str]:
        """Find the runs in these states by bisection, since the SDK can only count them."""
        count = self._count_runs(states=states, run_ids=ids)
        if count == len(ids):
            yield from ids
        elif count:
            yield from self._bisect(ids[: len(ids) // 2], states)
            yield from self._bisect(ids[len(ids) // 2 :], states)

    @cached_property
    def _start_times(self) -> dict[str, datetime]:
        """Return the scheduled start of every included run, by run id, newest first."""
        ids = self._mapped_states if self._target.task_id else self._list_run_ids()
        starts = {run_id: time_from_run_id(run_id) for run_id in ids if self._is_included(run_id)}
        custom = [run_id for run_id, start in starts.items() if start is None]
        if len(custom) > MAX_CUSTOM_IDS:
            raise NeedsApiError(
                f"DAG {self._target.dag_id!r} has {len(custom):,} runs with custom ids. The Task SDK reads "
                f"those one by one, which is done for {MAX_CUSTOM_IDS:,} at most."
            )
        starts |= {run_id: run.run_after for run_id in custom if (run := self._read_run(run_id))}
        dated = sorted(((start, run_id) for run_id, start in starts.items() if start), reverse=True)
        return {run_id: start for start, run_id in dated}

    def _list_run_ids(self) -> set[str]:
        """List all run ids, through one task if possible: listing all tasks is far more expensive."""
        ids: set[str] = set()
        before: datetime | None = _END_OF_TIME
        while before and (run := self._find_run_before(before)) and run.run_id not in ids:
            tasks = self._read_task_states(run_ids=[run.run_id], map_index=-1).get(run.run_id)
            if not tasks:
                break
            ids.update(self._read_task_states(task_ids=[min(tasks)]))
            if len(ids) >= self._count_runs():
                return ids
            # Older runs lack this task. Continue with a task from the run before its first.
            before = min((start for start in map(time_from_run_id, ids) if start), default=None)
        return set(self._read_task_states())

    @cached_property
    def _mapped_states(self) -> dict[str, dict[int, str | None]]:
        """Return the task's states, by run id and map index."""
        task_id = str(self._target.task_id)
        return {
            run_id: {int(key[len(task_id) + 1 :] or -1): state for key, state in states.items()}
            for run_id, states in self._read_task_states(task_ids=[task_id]).items()
        }

    def _is_included(self, run_id: str) -> bool:
        has_task = not self._target.task_id or run_id in self._mapped_states
        return has_task and run_id != self._excluded_run_id and self._target.matches_run_id(run_id)

    def _read_entries(self, ids: Iterable[str]) -> Iterator[HistoryEntry]:
        for run_id in ids:
            if run_id not in self._entries and (run := self._read_run(run_id)):
                self._entries[run_id] = self._build_entry(run)
            if run_id in self._entries:
                yield self._entries[run_id]

    def _build_entry(self, run: Any) -> HistoryEntry:
        due = utc(due_time(run.run_type.value, run.run_after, run.logical_date))
        start, end = _get_times(run)
        if not self._target.task_id:
            loader = TaskStateLoader(
                lambda: self._read_run_tasks([run.run_id])[0], partial(self._read_comparison_runs, run)
            )
            return HistoryEntry(
                run.dag_id, run.run_id, due, run.state.value, lambda: (start, end), task_loader=loader
            )
        states = self._mapped_states[run.run_id]
        bounds = None
        if run.logical_date is None or len(states) > 1:
            # Not from the run's start: clearing one task moves that past the others' times.
            bounds = Period(min(utc(run.run_after), start or _END_OF_TIME), end or now())
        times = cache(lambda: combine_mapped_times([self._read_task_times(run, index) for index in states]))
        return HistoryEntry(
            run.dag_id, run.run_id, due, combine_mapped_states(states.values()), times, bounds
        )

    def _read_run_tasks(self, run_ids: list[str]) -> list[TaskStates]:
        if not run_ids:  # Airflow would take that to mean all runs.
            return []
        runs = states_by_task(partial(self._read_task_states, run_ids=run_ids))
        return [runs.get(run_id, {}) for run_id in run_ids]

    def _read_comparison_runs(self, run: Any, zone: tzinfo) -> list[TaskStates]:
        """Load the task states of the earlier successful runs to compare this run with.

        Scheduled runs are found by logical date. Other runs appear only in the list of all run ids.
        """
        if run.run_type.value == "scheduled" and run.logical_date and not self._target.pattern:
            runs = iter_comparison_runs(utc(run.logical_date), zone, self._find_success_before)
            return self._read_run_tasks([earlier.run_id for earlier in runs])
        others = {run_id: utc(start) for run_id, start in self._start_times.items() if run_id != run.run_id}
        runs = iter_comparison_runs(utc(run.run_after), zone, partial(find_latest_before, runs=others))
        entries = self._read_entries(earlier.run_id for earlier in runs)
        return self._read_run_tasks([entry.run_id for entry in entries if entry.state == "success"])

    def _find_success_before(self, logical_date: datetime) -> EarlierRun | None:
        run = self._find_run_before(logical_date, "success")
        return run and EarlierRun(utc(run.logical_date), run.run_id)

    def _read_task_times(self, run: Any, map_index: int) -> Times:
        if run.logical_date:
            fields = {"task_id": self._target.task_id, "logical_date": run.logical_date + TICK}
            task = self._request("GetPreviousTI", map_index=map_index, **fields).task_instance
            if task and task.run_id == run.run_id:
                return _get_times(task)
        raise NeedsApiError(
            f"The Task SDK cannot read when {self._target} started or ended in run {run.run_id!r}: "
            "it finds a task's times only through a run's logical date."
        )

    def _read_run(self, run_id: str) -> Any:
        """Fetch a run. Return None if it was deleted after it was listed."""
        if run_id not in self._runs:
            run = self._request("GetDagRun", run_id=run_id)
            if (run is None or run.run_id != run_id) and self._count_runs(run_ids=[run_id]):
                raise NeedsApiError(
                    f"The Task SDK cannot read run {run_id!r}, whose id does not fit in a URL."
                )
            self._runs[run_id] = run
        return self._runs[run_id]

    def _find_run_before(self, logical_date: datetime, state: str | None = None) -> Any:
        run = self._request("GetPreviousDagRun", logical_date=logical_date, state=state).dag_run
        return run and self._runs.setdefault(run.run_id, run)

    def _read_task_states(self, **filters: Any) -> dict[str, dict[str, str | None]]:
        return self._request("GetTaskStates", **filters).task_states

    def _count_runs(self, **filters: Any) -> int:
        return self._request("GetDRCount", **filters).count

    def _request(self, request: str, **fields: Any) -> Any:
        key = f"{request} {fields}"
        if key not in self._responses:
            if self._deadline is not None and time.monotonic() > self._deadline:
                raise HistoryUnavailableError(f"the history of {self._target} could not be read in time")
            self._responses[key] = supervisor.send_request(request, dag_id=self._target.dag_id, **fields)
        return self._responses[key]


def _get_times(record: Any) -> Times:
    return record.start_date and utc(record.start_date), record.end_date and utc(record.end_date)

"""The status of watched reports, which an existing DAG sends, and the search for that DAG's runs."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from enum import IntEnum, auto
from functools import partial
from itertools import chain, filterfalse
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.run import time_from_run_id
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import WatchedRuns
from airflow_delayjobs.desk.model.run_states import RunId, RunStates, TaskStates
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES, FAILED_STATES
from airflow_delayjobs.readiness.history.partial_runs import (
    COMPARED_RUNS,
    TIME_OF_DAY_TOLERANCE,
    EarlierRun,
    describe_missed_tasks,
    find_latest_before,
    iter_comparison_runs,
)

EARLY_RUN_TOLERANCE = timedelta(minutes=15)
"""A run that starts up to this long before a due time counts for that time."""
RUN_SEARCH_WINDOW = timedelta(days=8)
"""How far back a DAG's runs are fetched one by one. This covers the last run of a weekly DAG."""

_BUCKETS = 1024


class ExternalProgress(IntEnum):
    """The progress of a watched run, ordered from best to worst."""

    SENT = auto()
    RUNNING = auto()
    IN_PART = auto()
    FAILED = auto()
    NO_RUN = auto()


OUTCOMES = {
    ExternalProgress.SENT: (DeliveryState.READY, Reason.SENT),
    ExternalProgress.IN_PART: (DeliveryState.INCOMPLETE, Reason.IN_PART),
    ExternalProgress.FAILED: (DeliveryState.NOT_COMING, Reason.FAILED),
}


def find_external_progress(delivery: ExpectedDelivery, day: DayContext) -> tuple[ExternalProgress, RunId]:
    """Return the best progress among the runs that count for a delivery, and that run."""
    scheduled = RunId.scheduled(delivery.row.setup.dag_id, delivery.due)
    candidates = [(_find_progress(scheduled, delivery, day), scheduled)]
    if candidates[0][0] not in (ExternalProgress.SENT, ExternalProgress.RUNNING):
        candidates += [(_find_progress(run, delivery, day), run) for run in _other_runs(delivery, day)]
    return min(candidates, key=lambda candidate: candidate[0])


def _other_runs(delivery: ExpectedDelivery, day: DayContext) -> Iterator[RunId]:
    """Yield the runs that count for a delivery. Each counts for the last due time up to about its start."""
    setup = delivery.row.setup
    due_times, watched = day.due_times(setup) or [delivery.due], day.book.get(WatchedRuns, setup.dag_id)
    for run_id, starts_at in watched.runs.items() if watched else ():
        run_due = max(
            (due for due in due_times if due <= starts_at + EARLY_RUN_TOLERANCE), default=due_times[0]
        )
        if (
            delivery.row.run_date_of(starts_at) == day.date
            and run_due == delivery.due
            and not run_id.startswith("backfill__")
        ):
            yield RunId(setup.dag_id, run_id)


def _find_progress(run: RunId, delivery: ExpectedDelivery, day: DayContext) -> ExternalProgress:
    setup, run_states = delivery.row.setup, day.run_states
    by_task = run_states.task_states(run)
    states = by_task.get(setup.task_id, []) if setup.task_id else list(chain(*by_task.values()))
    if set(states) <= {"removed"}:
        return ExternalProgress.NO_RUN
    if setup.task_id and ENDED_STATES.issuperset(states):
        if "success" not in states:
            return ExternalProgress.FAILED
        return ExternalProgress.IN_PART if FAILED_STATES.intersection(states) else ExternalProgress.SENT
    if setup.task_id and any(states):
        return ExternalProgress.RUNNING
    run_state = run_states.run_state(run)
    if run_state == "success" and not setup.task_id:
        missed_tasks = describe_missed_tasks(by_task, partial(_find_comparison_states, run, delivery, day))
        return ExternalProgress.FAILED if missed_tasks else ExternalProgress.SENT
    unfinished = {"queued": ExternalProgress.NO_RUN, "running": ExternalProgress.RUNNING}
    return unfinished.get(run_state, ExternalProgress.FAILED)


def _find_comparison_states(run: RunId, delivery: ExpectedDelivery, day: DayContext) -> list[TaskStates]:
    """Return the task states of the successful runs that a run is compared with.

    Airflow finds the runs that have a logical date, and the book has the others. The watcher has only the
    book, so it may mistake a partial run for a complete one, and wake the desk to record that. The desk then
    sees the run correctly, and stores the earlier runs in the book while it searches for another run.
    """
    watched = day.book.get(WatchedRuns, run.dag_id)
    known = watched.runs if watched else {}
    starts_at = known.get(run.run_id, delivery.due)
    latest = day.run_states.run_before(run.dag_id, starts_at + TIME_OF_DAY_TOLERANCE)
    is_scheduled = latest is not None and latest.run_id == run.run_id and run.run_id.startswith("scheduled__")

    def run_before(timestamp: datetime) -> EarlierRun | None:
        in_book = None if is_scheduled else find_latest_before(timestamp, known)
        return max(filter(None, [day.run_states.run_before(run.dag_id, timestamp), in_book]), default=None)

    # Where a run covers an interval, its logical date is that long before its start.
    timestamp = latest.at if latest and is_scheduled else starts_at
    runs = iter_comparison_runs(timestamp, ZoneInfo(delivery.row.zone), run_before)
    ids = dict.fromkeys(other.run_id for other in runs if other.run_id != run.run_id)
    states = [day.run_states.task_states_if_succeeded(RunId(run.dag_id, run_id)) for run_id in ids]
    return list(filter(None, states))


def find_external_runs(
    dag_id: str,
    task_ids: Collection[str],
    previous: WatchedRuns | None,
    since: datetime,
    run_states: RunStates,
    services: Services,
    now: datetime,
) -> WatchedRuns:
    """Find a watched DAG's runs from ``since`` on. This needs a worker, so the desk does it for the watcher.

    Airflow returns runs one at a time, latest first, but omits those without a logical date. Those appear
    only in the list of all the DAG's run ids. That list is therefore fetched if the run count shows that a
    run is missing, or if the DAG seems to have no dated runs.
    """
    count, known = run_states.run_count(dag_id), previous.runs if previous else {}
    horizon = max(min(since, previous.looked_at), since - RUN_SEARCH_WINDOW) if previous else since
    fetched, has_dated_runs = {}, False
    timestamp = now + timedelta(days=1)
    while run := services.run_before(dag_id, timestamp):
        has_dated_runs, timestamp = True, run.logical_date
        if run.run_id in known or run.starts_at < horizon:
            break
        fetched[run.run_id] = run.starts_at
    runs, checksums = known | fetched, previous.checksums if previous else {}

    if not previous or not has_dated_runs or count != previous.count + len(fetched):
        ids = services.run_ids(dag_id, task_ids)
        earlier, checksums = checksums, _checksums(ids)
        for run_id in ids:
            if run_id in runs:
                continue
            if in_id := time_from_run_id(run_id):
                runs[run_id] = in_id
            elif checksums[_bucket(run_id)] != earlier.get(_bucket(run_id)):
                times = services.run_times(RunId(dag_id, run_id), "")
                runs |= {run_id: times[0]} if times else {}
    recent = {run_id: at for run_id, at in runs.items() if at >= since - RUN_SEARCH_WINDOW}
    to_compare = _last_of_each_day(runs) if "" in task_ids else {}
    return WatchedRuns(now, count, to_compare | recent, checksums)


def _last_of_each_day(runs: Mapping[str, datetime]) -> dict[str, datetime]:
    """Return the last run of each recent day, for as many days as a run is compared with."""
    by_day = {runs[run_id].date(): run_id for run_id in sorted(runs, key=lambda run_id: runs[run_id])}
    return {run_id: runs[run_id] for run_id in list(by_day.values())[-COMPARED_RUNS:]}


def _bucket(run_id: str) -> str:
    return str(zlib.crc32(run_id.encode()) % _BUCKETS)


def _checksums(ids: Collection[str]) -> dict[str, int]:
    """Compute a checksum per bucket of undated run ids, since storing the ids would grow without limit."""
    checksums: dict[str, int] = {}
    for run_id in sorted(filterfalse(time_from_run_id, ids)):
        checksums[_bucket(run_id)] = zlib.crc32(run_id.encode(), checksums.get(_bucket(run_id), 0))
    return checksums

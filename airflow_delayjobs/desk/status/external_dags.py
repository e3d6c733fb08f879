"""Reports that an existing DAG makes, and that the desk only watches."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from enum import IntEnum, auto
from functools import partial
from itertools import chain
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.run import time_from_run_id
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import WatchedRuns
from airflow_delayjobs.desk.model.limits import EARLY_RUN_TOLERANCE, RUN_SEARCH_WINDOW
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

_GROUPS = 1024


class ExternalProgress(IntEnum):
    """How far a watched run has got, the best first."""

    SENT = auto()
    RUNNING = auto()
    IN_PART = auto()
    FAILED = auto()
    NO_RUN = auto()


OUTCOMES = {
    ExternalProgress.SENT: (DeliveryState.READY, Reason.GONE_OUT),
    ExternalProgress.IN_PART: (DeliveryState.INCOMPLETE, Reason.IN_PART),
    ExternalProgress.FAILED: (DeliveryState.NOT_COMING, Reason.FAILED),
}


def find_external_progress(owed: ExpectedDelivery, day: DayContext) -> tuple[ExternalProgress, RunId]:
    """The best of the runs that count for a delivery, and how far it has got."""
    usual = RunId.scheduled(owed.row.setup.dag_id, owed.due)
    found = [(_progress(usual, owed, day), usual)]
    if found[0][0] not in (ExternalProgress.SENT, ExternalProgress.RUNNING):
        found += [(_progress(run, owed, day), run) for run in _other_runs(owed, day)]
    return min(found, key=lambda one: one[0])


def _other_runs(owed: ExpectedDelivery, day: DayContext) -> Iterator[RunId]:
    """A run counts for the latest of the row's times that had come, or nearly had, when it was to start."""
    setup = owed.row.setup
    dues, found = day.due_times(setup) or [owed.due], day.book.get(WatchedRuns, setup.dag_id)
    for run_id, moment in found.runs.items() if found else ():
        its_due = max((due for due in dues if due <= moment + EARLY_RUN_TOLERANCE), default=dues[0])
        if (
            owed.row.run_date_of(moment) == day.date
            and its_due == owed.due
            and not run_id.startswith("backfill__")
        ):
            yield RunId(setup.dag_id, run_id)


def _progress(run: RunId, owed: ExpectedDelivery, day: DayContext) -> ExternalProgress:
    setup, facts = owed.row.setup, day.run_states
    by_task = facts.task_states(run)
    states = by_task.get(setup.task_id, []) if setup.task_id else list(chain(*by_task.values()))
    if set(states) <= {"removed"}:
        return ExternalProgress.NO_RUN
    if setup.task_id and ENDED_STATES.issuperset(states):
        if "success" not in states:
            return ExternalProgress.FAILED
        return ExternalProgress.IN_PART if FAILED_STATES.intersection(states) else ExternalProgress.SENT
    if setup.task_id and any(states):
        return ExternalProgress.RUNNING
    run_state = facts.run_state(run)
    if run_state == "success" and not setup.task_id:
        left_undone = describe_missed_tasks(by_task, partial(_earlier, run, owed, day))
        return ExternalProgress.FAILED if left_undone else ExternalProgress.SENT
    return {"queued": ExternalProgress.NO_RUN, "running": ExternalProgress.RUNNING}.get(
        run_state, ExternalProgress.FAILED
    )


def _earlier(run: RunId, owed: ExpectedDelivery, day: DayContext) -> list[TaskStates]:
    """The green runs to compare a run with. Airflow finds those with a logical date; the book has others.

    The watcher has only the book, and so may take a partial run for a whole one. It then wakes the desk to
    record that. The desk knows better, and puts the runs in the book as it looks for another run.
    """
    found = day.book.get(WatchedRuns, run.dag_id)
    known = found.runs if found else {}
    starts_at = known.get(run.run_id, owed.due)
    latest = day.run_states.run_before(run.dag_id, starts_at + TIME_OF_DAY_TOLERANCE)
    is_scheduled = latest is not None and latest.run_id == run.run_id and run.run_id.startswith("scheduled__")

    def run_before(moment: datetime) -> EarlierRun | None:
        in_book = None if is_scheduled else find_latest_before(moment, known)
        return max(filter(None, [day.run_states.run_before(run.dag_id, moment), in_book]), default=None)

    # Where a run covers an interval, its logical date is that long before its start.
    moment = latest.at if latest and is_scheduled else starts_at
    runs = iter_comparison_runs(moment, ZoneInfo(owed.row.zone), run_before)
    ids = dict.fromkeys(one.run_id for one in runs if one.run_id != run.run_id)
    states = [day.run_states.task_states_if_succeeded(RunId(run.dag_id, run_id)) for run_id in ids]
    return [one for one in states if one]


def find_external_runs(
    dag_id: str,
    task_ids: Collection[str],
    before: WatchedRuns | None,
    since: datetime,
    facts: RunStates,
    services: Services,
    now: datetime,
) -> WatchedRuns:
    """A watched DAG's runs from ``since`` on. Only a worker can find them, so the desk does for the watcher.

    Airflow gives runs one by one, the latest first, but leaves out those with no logical date. Those show
    only in the list of all the DAG's run ids. So that is fetched where the count of runs says that one is
    missing, or where the DAG seems to have no other kind.
    """
    count, known = facts.run_count(dag_id), before.runs if before else {}
    horizon = max(min(since, before.looked_at), since - RUN_SEARCH_WINDOW) if before else since
    walked, has_dated_runs = {}, False
    moment = now + timedelta(days=1)
    while run := services.run_before(dag_id, moment):
        has_dated_runs, moment = True, run.logical_date
        if run.run_id in known or run.starts_at < horizon:
            break
        walked[run.run_id] = run.starts_at
    runs, checksums = known | walked, before.checksums if before else {}

    if not before or not has_dated_runs or count != before.count + len(walked):
        ids = services.run_ids(dag_id, task_ids)
        earlier, checksums = checksums, _checksums(ids)
        for run_id in (one for one in ids if one not in runs):
            if in_id := time_from_run_id(run_id):
                runs[run_id] = in_id
            elif checksums[_group(run_id)] != earlier.get(_group(run_id)):
                times = services.run_times(RunId(dag_id, run_id), "")
                runs |= {run_id: times[0]} if times else {}
    recent = {run_id: at for run_id, at in runs.items() if at >= since - RUN_SEARCH_WINDOW}
    to_compare = _last_of_each_day(runs) if "" in task_ids else {}
    return WatchedRuns(now, count, to_compare | recent, checksums)


def _last_of_each_day(runs: Mapping[str, datetime]) -> dict[str, datetime]:
    """As many as a whole run is compared with."""
    by_day = {runs[run_id].date(): run_id for run_id in sorted(runs, key=lambda run_id: runs[run_id])}
    return {run_id: runs[run_id] for run_id in list(by_day.values())[-COMPARED_RUNS:]}


def _group(run_id: str) -> str:
    return str(zlib.crc32(run_id.encode()) % _GROUPS)


def _checksums(ids: Collection[str]) -> dict[str, int]:
    """They stand in for the ids of all old runs, which would grow without end."""
    checksums: dict[str, int] = {}
    for run_id in sorted(one for one in ids if not time_from_run_id(one)):
        checksums[_group(run_id)] = zlib.crc32(run_id.encode(), checksums.get(_group(run_id), 0))
    return checksums

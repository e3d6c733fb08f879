"""Detect successful runs that did not complete their usual tasks.

A run succeeds even if a check short-circuits it. Only the DAG's earlier runs show whether the skipped tasks
normally run, or run only occasionally.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from airflow_delayjobs.readiness.history.model import FAILED, TaskStates, combine_mapped_states

RECENT_RUNS = 30
"""A task that has not succeeded in this many of the compared runs is no longer expected to."""
COMPARED_RUNS = 40
"""More than ``RECENT_RUNS``, so that even the oldest recent success has earlier runs to compare with."""
TIME_OF_DAY_TOLERANCE = timedelta(minutes=5)
"""A run that starts up to this much later in its day counts as having the same time of day."""
_MAX_LISTED_TASKS = 5

_Run = Mapping[str, str | None]
"""A run's states by task id, with the instances of a mapped task combined."""


class EarlierRun(NamedTuple):
    at: datetime
    run_id: str


def describe_missed_tasks(tasks: TaskStates, earlier: Callable[[], Sequence[TaskStates]]) -> str:
    """Describe the usual tasks that a successful run missed ("load was skipped"), or return "".

    :param earlier: Loads the successful runs among :func:`iter_comparison_runs`. Most runs do not need it.
    """
    run = _combine_states(tasks)
    succeeded = _get_succeeded(run)
    not_succeeded = sorted(run.keys() - succeeded)
    if not succeeded:
        return _describe_tasks(not_succeeded, run) or "it had no task"
    if not not_succeeded:
        return ""

    past = [_combine_states(states) for states in earlier()]
    usual = [task for task in not_succeeded if _is_usual(task, past)]
    # A task that runs only after a failure is usually an alert, so it does not replace the failed task.
    missed = [task for task in usual if run[task] in FAILED or not _was_replaced(task, succeeded, past)]
    return _describe_tasks(missed, run)


def iter_comparison_runs(
    start: datetime, zone: tzinfo, run_before: Callable[[datetime], EarlierRun | None]
) -> Iterator[EarlierRun]:
    """Yield the last run before ``start``, then one run per day at its time of day, newest first.

    An hourly DAG is thus compared over as many days as a daily one, and a morning run with morning runs.
    """
    same_time = start.astimezone(zone) + TIME_OF_DAY_TOLERANCE
    before = start
    for _ in range(COMPARED_RUNS):
        run = run_before(before)
        if run is None:
            return
        yield run
        while same_time.astimezone(UTC) > run.at:
            same_time -= timedelta(days=1)
        before = same_time.astimezone(UTC)


def find_latest_before(before: datetime, runs: Mapping[str, datetime]) -> EarlierRun | None:
    """Return the latest run before a given time.

    :param runs: Each run's scheduled start, by run id.
    """
    return max((EarlierRun(at, run_id) for run_id, at in runs.items() if at < before), default=None)


def _combine_states(tasks: TaskStates) -> _Run:
    states = {task: combine_mapped_states(instances) for task, instances in tasks.items()}
    return {task: state for task, state in states.items() if state != "removed"}


def _get_succeeded(run: _Run) -> set[str]:
    return {task for task, state in run.items() if state == "success"}


def _is_usual(task: str, past: Sequence[_Run]) -> bool:
    """Check whether the task succeeded in most runs, up to its latest success.

    Later runs are excluded, or a few short-circuited days would make skipping look normal.
    """
    successes = [run[task] == "success" for run in past if task in run]
    if True not in successes[:RECENT_RUNS]:
        return False
    if sum(successes) > 1:  # A single success is no pattern, unless it is the only run.
        successes = successes[successes.index(True) :]
    return sum(successes) > len(successes) / 2


def _was_replaced(task: str, succeeded: set[str], past: Sequence[_Run]) -> bool:
    """Check whether the run took another branch: a task that never succeeds together with this one."""
    alongside = {other for run in past if run.get(task) == "success" for other in _get_succeeded(run)}
    return bool(succeeded - alongside)


def _describe_tasks(tasks: Sequence[str], run: _Run) -> str:
    phrases = [
        f"{task} {'failed' if run[task] in FAILED else 'was skipped'}" for task in tasks[:_MAX_LISTED_TASKS]
    ]
    if len(tasks) > _MAX_LISTED_TASKS:
        phrases.append(f"and {len(tasks) - _MAX_LISTED_TASKS} more")
    return ", ".join(phrases)

"""Rules that make-up runs and reissue runs share: the backoff, and how a report's task ended."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta

from airflow_delayjobs.desk.model.catalog_spec import ReportSetup
from airflow_delayjobs.desk.model.day_records import PlannedRun
from airflow_delayjobs.desk.model.run_states import NOTHING_TO_SEND, RunId
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES, FAILED_STATES

FIRST_RUN_BACKOFF = timedelta(minutes=1)
"""The delay between the first and second make-up or reissue run. It doubles with each further run."""
MAX_RUN_ATTEMPTS = 10
"""The most make-up runs per delivery, or runs per reissue. With the backoff, they span eight hours."""


def is_exhausted(attempts: Collection[PlannedRun]) -> bool:
    """Check whether the desk has planned as many runs for a delivery as it may."""
    return len(attempts) >= MAX_RUN_ATTEMPTS


def backoff_end(previous: PlannedRun, attempts: Collection[PlannedRun]) -> datetime:
    """Return when another run may follow ``previous``. The delay doubles with each of the ``attempts``.

    A run can lack the report's task, because Airflow stores an edited DAG only at its next parse.
    """
    return previous.made_at + FIRST_RUN_BACKOFF * 2 ** (len(attempts) - 1)


def has_task_ended(run: RunId, setup: ReportSetup, day: DayContext) -> bool:
    """Check whether every instance of the report's task has ended. This holds too if the run has none."""
    return ENDED_STATES.issuperset(day.task_states(run, setup))


def has_task_succeeded(run: RunId, setup: ReportSetup, day: DayContext) -> bool:
    """Check whether an instance of the report's task succeeded, and none failed."""
    states = day.task_states(run, setup)
    return "success" in states and FAILED_STATES.isdisjoint(states)


def had_nothing_to_send(run: RunId, setup: ReportSetup, day: DayContext) -> bool:
    """Check whether the report's task skipped itself because it had nothing to send."""
    states = day.task_states(run, setup)
    is_skipped = "skipped" in states and FAILED_STATES.isdisjoint(states)
    return is_skipped and day.run_states.skip_reason(run, setup.task_id) == NOTHING_TO_SEND

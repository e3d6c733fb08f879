"""Whether a paused DAG holds a report.

A very large schedule is split into several DAGs, and Airflow creates the extra ones unpaused. Pausing the
first DAG therefore holds the reports of all of them: their tasks skip, and they get a make-up run only if the
first DAG has a run for the same time.
"""

from __future__ import annotations

from datetime import datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import DrainingDags
from airflow_delayjobs.desk.model.catalog_spec import ReportSetup
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus
from airflow_delayjobs.report_list.sharding import first_dag_id


def is_paused(setup: ReportSetup, run_states: RunStates) -> bool:
    return run_states.is_paused(setup.dag_id) or is_first_dag_paused(setup, run_states)


def is_draining(setup: ReportSetup, book: Book, now: datetime) -> bool:
    """Check whether Airflow is draining the report's DAG, or the first DAG of its schedule."""
    draining = book.get(DrainingDags)
    if not draining or draining.until < now:
        return False
    first_id = first_dag_id(setup.dag_id) if _is_in_extra_dag(setup) else setup.dag_id
    return not {setup.dag_id, first_id}.isdisjoint(draining.dag_ids)


def is_stopped_by_drain(setup: ReportSetup, status: DeliveryStatus, day: DayContext) -> bool:
    """Check whether a report needs a new run of a draining DAG. The runs that are open still finish."""
    if not is_draining(setup, day.book, day.now):
        return False
    return not (status.run and not status.needs_run_at and day.run_states.task_states(status.run))


def is_first_dag_paused(setup: ReportSetup, run_states: RunStates) -> bool:
    """Check whether the report is in an extra DAG of a schedule whose first DAG is paused."""
    return _is_in_extra_dag(setup) and run_states.is_paused(first_dag_id(setup.dag_id))


def is_left_out_with_first_dag(delivery: ExpectedDelivery, run_states: RunStates) -> bool:
    """Check whether a pause left the first DAG without a run for this delivery of an extra DAG."""
    setup = delivery.row.setup
    if not _is_in_extra_dag(setup) or delivery.is_requested or follows_run_of_first_dag(delivery, run_states):
        return False
    was_paused = delivery.record is not None and delivery.record.outcome is DeliveryState.PAUSED
    return was_paused or is_first_dag_paused(setup, run_states)


def follows_run_of_first_dag(delivery: ExpectedDelivery, run_states: RunStates) -> bool:
    """Check whether the first or only DAG has a run for the delivery, which a pause then only delays."""
    setup = delivery.row.setup
    first_run = RunId.scheduled(first_dag_id(setup.dag_id), delivery.due)
    return not setup.watched and bool(run_states.task_states(first_run))


def _is_in_extra_dag(setup: ReportSetup) -> bool:
    return not setup.watched and first_dag_id(setup.dag_id) != setup.dag_id

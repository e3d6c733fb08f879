"""Which pause holds a report.

A very large schedule has several DAGs, and Airflow makes a further one unpaused. So pausing the first DAG
holds the reports of all: their tasks stand down, and they get a make-up run if the first DAG has a run too.
"""

from __future__ import annotations

from airflow_delayjobs.desk.model.catalog_spec import ReportSetup
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.report_list.sharding import first_dag_id


def is_paused(setup: ReportSetup, facts: RunStates) -> bool:
    return facts.is_paused(setup.dag_id) or is_first_dag_paused(setup, facts)


def is_first_dag_paused(setup: ReportSetup, facts: RunStates) -> bool:
    """False for a report of the first DAG itself."""
    return _is_in_further_dag(setup) and facts.is_paused(first_dag_id(setup.dag_id))


def is_left_out_with_first_dag(owed: ExpectedDelivery, facts: RunStates) -> bool:
    """Whether the first DAG has no run for the delivery's time, because of a pause."""
    if not _is_in_further_dag(owed.row.setup) or owed.is_requested or follows_run_of_first_dag(owed, facts):
        return False
    was_paused = owed.record is not None and owed.record.outcome is DeliveryState.PAUSED
    return was_paused or is_first_dag_paused(owed.row.setup, facts)


def follows_run_of_first_dag(owed: ExpectedDelivery, facts: RunStates) -> bool:
    """Whether the delivery is in a further DAG, and the first has a run for its time."""
    setup = owed.row.setup
    first_run = RunId.scheduled(first_dag_id(setup.dag_id), owed.due)
    return _is_in_further_dag(setup) and bool(facts.task_states(first_run))


def _is_in_further_dag(setup: ReportSetup) -> bool:
    return not setup.watched and first_dag_id(setup.dag_id) != setup.dag_id

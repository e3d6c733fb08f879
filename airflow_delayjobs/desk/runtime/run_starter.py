"""Start make-up runs for missing deliveries, and runs that send corrections."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.common.sdk.reissue import REISSUE_PREFIX
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec
from airflow_delayjobs.desk.model.day_records import PlannedRun
from airflow_delayjobs.desk.model.run_states import MAKE_UP_PREFIX, RunStates
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState
from airflow_delayjobs.desk.planner.plan import DayPlan

_FIRST_REISSUE_OFFSET = 100_000
"""A DAG's runs must differ in their logical dates, and templates such as ``ds`` need one. So each of the
desk's runs is some microseconds after its due time. Make-up runs count from 1, and reissues from this."""


def record_planned_runs(day_plan: DayPlan, book: Book, now: datetime) -> None:
    """Store the requested runs before they are started. The stored run id makes starting idempotent."""
    make_ups, reissues = list(day_plan.record.make_ups), list(day_plan.record.reissues)
    for (dag_id, due, reissued_at, note), keys in day_plan.run_requests.items():
        runs, prefix = (reissues, REISSUE_PREFIX) if reissued_at else (make_ups, MAKE_UP_PREFIX)
        run_id = f"{prefix}{due.isoformat()}__{len(runs) + 1}"
        runs.append(PlannedRun(dag_id, run_id, due, keys, now, reissued_at, note))
    day_plan.record = replace(day_plan.record, make_ups=make_ups, reissues=reissues)
    book.put(day_plan.record, day_plan.day)


def start_runs(day_plan: DayPlan, run_states: RunStates, services: Services) -> bool:
    """Start the new runs, and earlier ones that Airflow rejected or a crash prevented.

    Return whether all of them exist now.
    """
    day_status, record = day_plan.status, day_plan.record
    rows: dict[str, ReportSpec] = {key: delivery.row for key, (delivery, _) in day_status.deliveries.items()}
    rows |= {
        key: status.sent.report.row for key, status in day_status.corrections.items() if status.sent.report
    }
    awaited = {
        status.run for _, status in day_status.deliveries.values() if status.state is DeliveryState.STARTING
    }
    awaited |= {
        status.run for status in day_status.corrections.values() if status.state is CorrectionState.UNDER_WAY
    }
    awaited |= {missed.run for missed in day_status.missed_readers.values()}
    recorded_before = [*day_status.record.make_ups, *day_status.record.reissues]

    all_exist = True
    for offset, run in [*enumerate(record.make_ups, 1), *enumerate(record.reissues, _FIRST_REISSUE_OFFSET)]:
        if (run not in recorded_before or run.run in awaited) and not run_states.task_states(run.run):
            its_rows = [rows[key] for key in run.deliveries if key in rows]
            all_exist &= services.start_run(run, run.due + timedelta(microseconds=offset), its_rows)
    return all_exist

"""The runs that the desk starts: to make up for one that is missing, and to send corrections."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.common.sdk.reissue import REISSUE_PREFIX
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.admin_actions import Verb
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.day_records import PlannedRun
from airflow_delayjobs.desk.model.run_states import MAKE_UP_PREFIX, RunStates
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState
from airflow_delayjobs.desk.planner.plan import DayPlan

_FIRST_REISSUE = 100_000
"""A DAG's runs must differ in their logical dates, and templates such as ``ds`` need one. So each of the
desk's runs is some microseconds after its due time: a make-up run from one on, and a reissue from this on."""


def record_planned_runs(today: DayPlan, book: Book, now: datetime) -> None:
    """Record, then start: a run's id is a claim, so starting it twice makes one run."""
    today.record = replace(today.record, make_ups=_make_ups(today, now), reissues=_reissues(today, now))
    book.put(today.record, today.day)


def _make_ups(today: DayPlan, now: datetime) -> list[PlannedRun]:
    groups = defaultdict(list)
    for owed in today.to_start:
        groups[owed.row.setup.dag_id, owed.due].append(owed.key)
    runs = list(today.record.make_ups)
    for (dag_id, due), keys in groups.items():
        runs.append(PlannedRun(dag_id, f"{MAKE_UP_PREFIX}{due.isoformat()}__{len(runs) + 1}", due, keys, now))
    return runs


def _reissues(today: DayPlan, now: datetime) -> list[PlannedRun]:
    groups = defaultdict(list)
    for sent in today.to_reissue:
        act = sent.actions.latest(Verb.REISSUE)
        assert act and sent.report, "only a listed report that has been reissued needs a run"
        row, due = sent.report.row, sent.record.due
        if row.run_date_of(due) != today.day:  # Its row has another time zone by now.
            due = time_on_run_date("12:00", today.day, row.zone)
        groups[row.setup.dag_id, due, act.at, act.note].append(sent.key)
    runs = list(today.record.reissues)
    for (dag_id, due, at, note), keys in groups.items():
        runs.append(
            PlannedRun(
                dag_id, f"{REISSUE_PREFIX}{due.isoformat()}__{len(runs) + 1}", due, keys, now, at, note
            )
        )
    return runs


def start_runs(today: DayPlan, facts: RunStates, services: Services) -> bool:
    """Start those just planned, and earlier ones that Airflow refused or a crash cut off.

    Returns whether all of them exist now.
    """
    account, record = today.status, today.record
    rows: dict[str, ReportSpec] = {key: owed.row for key, (owed, _) in account.deliveries.items()}
    rows |= {key: one.sent.report.row for key, one in account.corrections.items() if one.sent.report}
    awaited = {
        status.run for _, status in account.deliveries.values() if status.state is DeliveryState.STARTING
    }
    awaited |= {one.run for one in account.corrections.values() if one.state is CorrectionState.UNDER_WAY}
    recorded_before = [*account.record.make_ups, *account.record.reissues]

    all_exist = True
    for number, run in [*enumerate(record.make_ups, 1), *enumerate(record.reissues, _FIRST_REISSUE)]:
        if (run not in recorded_before or run.run in awaited) and not facts.task_states(run.run):
            its_rows = [rows[key] for key in run.deliveries if key in rows]
            all_exist &= services.start_run(run, run.due + timedelta(microseconds=number), its_rows)
    return all_exist

"""Reports that an existing DAG makes, and that the desk only watches."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.runs import time_in_id
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.facts import Facts, RunId
from airflow_delayjobs.desk.plan import Row, Terms
from airflow_delayjobs.desk.records import AskedRuns
from airflow_delayjobs.notices.lateness import ENDED, FAILED

_A_LITTLE_EARLY = timedelta(minutes=15)
Progress = Literal["none", "going", "sent", "in_part", "failed"]
_BEST_FIRST: tuple[Progress, ...] = ("sent", "going", "in_part", "failed", "none")


def progress(
    row: Row, day: date, dues: Sequence[datetime], due: datetime, book: Book, facts: Facts
) -> tuple[Progress, RunId]:
    """How far the best run has got of those that are due on the run date, and nearest to this due time."""
    terms = row.terms
    usual = RunId.scheduled(terms.dag_id, due)
    if (found := _progress(usual, terms, facts)) in ("sent", "going"):  # which saves listing the DAG's runs
        return found, usual
    runs: list[tuple[Progress, RunId]] = [(found, usual)]
    for run_id, moment in dated_runs(terms, book, facts).items():
        if moment and moment.astimezone(ZoneInfo(row.zone)).date() == day:
            nearest = dues[max(bisect_right(dues, moment + _A_LITTLE_EARLY) - 1, 0)] if dues else due
            run = RunId(terms.dag_id, run_id)
            runs += [(_progress(run, terms, facts), run)] if nearest == due else []
    return min(runs, key=lambda one: _BEST_FIRST.index(one[0]))


def dated_runs(terms: Terms, book: Book, facts: Facts) -> dict[str, datetime | None]:
    """Airflow's own run ids hold their time. The desk looks up the others, which the watcher cannot."""
    ids = [one for one in facts.run_ids(terms.dag_id, terms.task_id) if not one.startswith("backfill__")]
    looked_up = (book.get(AskedRuns, terms.dag_id) or AskedRuns()).runs
    return {run_id: time_in_id(run_id) or looked_up.get(run_id) for run_id in ids}


def _progress(run: RunId, terms: Terms, facts: Facts) -> Progress:
    by_task = facts.states(run)
    states = by_task.get(terms.task_id, []) if terms.task_id else [s for one in by_task.values() for s in one]
    if set(states) <= {"removed"}:
        return "none"
    if terms.task_id and ENDED.issuperset(states):
        return "failed" if "success" not in states else "in_part" if FAILED.intersection(states) else "sent"
    state = facts.run_state(run) if not terms.task_id or not any(states) else "running"
    if state == "success" and "success" in states:
        return "sent"
    return "none" if state == "queued" else "going" if state == "running" else "failed"

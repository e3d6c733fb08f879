"""Build the forecast for the page and the CLI. The number of queries does not grow with the DAG count."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from typing import NamedTuple

from airflow_delayjobs.admin.db import durations as past_runs
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access, StoredCatalog, load_catalogs
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import DagSummary, StoredDag, load_dags
from airflow_delayjobs.admin.forecast.arrivals import find_etas_by_run
from airflow_delayjobs.admin.forecast.future_runs import DagForecast, forecast_dags
from airflow_delayjobs.admin.forecast.jobs import (
    DAY,
    Job,
    JobReport,
    check_range,
    day_span,
    estimate_durations,
    estimate_end,
)
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.scheduling.holidays.sets import EXPIRY_WARNING_PERIOD

_MAX_LOOK_BACK = 2 * DAY


def build_forecast(
    start: float,
    end: float,
    now: datetime,
    access: Access = FULL_ACCESS,
    *,
    paused: bool = False,
    by_param: str | None = None,
    past_from: float | None = None,
    reaching_in: bool = False,
) -> list[Job]:
    """Return a job for each DAG, with its actual and forecast runs from ``start`` up to ``end``.

    :param past_from: An earlier start for the actual runs.
    :param reaching_in: Include forecast runs that begin before ``start`` and are expected to end after it.
    """
    check_range(start, end)
    now_ts = now.timestamp()
    first = start if past_from is None else past_from
    with open_session() as session:
        all_dags = load_dags(session, with_stale=True)
        dags = {
            dag_id: dag
            for dag_id, dag in all_dags.items()
            if access.has_dag(dag_id) and not dag.model.is_stale and (paused or not dag.is_paused_or_draining)
        }
        query_args = (session, dags, by_param, now_ts, access.statuses)
        successes = past_runs.find_recent_successes(*query_args) if access.runs else {}
        estimates_by_dag = {dag_id: estimate_durations(runs) for dag_id, runs in successes.items()}
        durations = (
            estimate.median for by_variant in estimates_by_dag.values() for estimate in by_variant.values()
        )
        look_back = min(max(durations, default=0), _MAX_LOOK_BACK) if reaching_in else 0
        dag_forecasts = forecast_dags(session, dags.values(), max(start - look_back, now_ts), end, now_ts)
        jobs = [_build_job(dag, future, by_param, first, end) for dag, future in dag_forecasts]
        catalogs = load_catalogs(session, all_dags, now)
        for catalog in catalogs:
            _add_watched_reports(jobs, catalog, first, end)
        if not access.runs:
            return jobs
        past = past_runs.find_runs_between(*query_args, (first, end))
        etas = find_etas_by_run(session, dags, catalogs, now) if access.statuses else {}
    for job in jobs:
        job.estimates = estimates_by_dag.get(job.dag_id, {})
        if look_back:
            finished_count = bisect_right(job.starts, start - (job.estimate.median if job.estimate else 0))
            job.starts = job.starts[min(finished_count, bisect_left(job.starts, start)) :]
        runs = past.get(job.dag_id, [])[::-1]
        for run in runs:
            if run.end is None:
                awaited = etas.get((job.dag_id, run.run_id), [])
                run.expected_end = estimate_end(run, job.estimates.get(run.variant), awaited, now_ts)
        job.past = [run for run in runs if (run.end or run.expected_end or max(now_ts, run.start)) >= first]
    return jobs


def _build_job(dag: StoredDag, future: DagForecast, by_param: str | None, start: float, end: float) -> Job:
    model = dag.model
    job = Job(
        dag_id=model.dag_id,
        name=model.dag_display_name,
        schedule=_describe_schedule(dag),
        tags=dag.summary.tags,
        reports=_list_reports(dag.summary),
        paused=dag.is_paused_or_draining,
        starts=future.starts,
        variant=past_runs.get_variant(dag, by_param) if by_param else None,
        note=future.note,
        problem=future.problem,
    )
    try:
        job.holidays = list(_iter_holidays(dag.summary, start, end))
    except Exception as error:
        job.problem = job.problem or f"Its holidays cannot be read: {type(error).__name__}: {error}"
    return job


def _list_reports(outline: DagSummary) -> list[JobReport]:
    """Return the non-sensor tasks that have a display name. In a catalog, the task id is the report code."""
    named = (task for task in outline.tasks.values() if task.name != task.task_id and not task.is_sensor)
    return [JobReport(task.name, task.task_id) for task in named]


def _add_watched_reports(jobs: list[Job], catalog: StoredCatalog, start: float, end: float) -> None:
    by_id = {job.dag_id: job for job in jobs}
    for tracked in catalog.rows.values():
        row, job = tracked.row, by_id.get(tracked.row.setup.dag_id)
        if job and row.setup.watched and tracked.condition is RowCondition.GOOD:
            by_day = catalog.calendar.dues.get(row.setup.schedule, {})
            dues = sorted(due.timestamp() for dues in by_day.values() for due in dues)
            job.reports = [
                *job.reports,
                JobReport(row.name, row.code, [at for at in dues if start <= at < end]),
            ]


def _describe_schedule(dag: StoredDag) -> str:
    """Describe the schedule, adding the time zone that Airflow's cron description omits."""
    text = dag.model.timetable_description or dag.model.timetable_summary or ""
    zone = str(dag.summary.zone)
    return f"{text} ({zone})" if re.search(r"\d\d:\d\d", text) and zone not in text else text


def _iter_holidays(outline: DagSummary, start: float, end: float) -> Iterator[tuple[float, float, str]]:
    """Yield the holidays, unless they are the only days with runs, as a catalog's ``calendars`` are."""
    timetable = outline.time_timetable
    if hasattr(timetable, "holidays_between") and timetable.serialize().get("on_holiday") != "only":
        first, last = (datetime.fromtimestamp(bound, outline.zone).date() for bound in (start, end - 1))
        for day, name in timetable.holidays_between(first, last).items():
            yield *day_span(day, outline.zone), name


class ExpiringHolidayList(NamedTuple):
    """A holiday list that has ended or ends soon, and the DAGs that use it."""

    label: str
    last_day: date
    ended: bool
    dag_ids: list[str]

    def __str__(self) -> str:
        ends = "ended" if self.ended else "ends"
        return f"The holiday list {self.label} {ends} on {self.last_day}. Add the dates that follow."


def find_expiring_holiday_lists(dags: Iterable[StoredDag], now: datetime) -> list[ExpiringHolidayList]:
    """Find the holiday lists that have ended or end within 60 days, while a schedule still needs them."""
    users = defaultdict(list)
    for model, outline in dags:
        last_day = getattr(outline.time_timetable, "holidays_end", None)
        if not isinstance(last_day, date) or not getattr(outline.time_timetable, "active", True):
            continue
        today, latest = now.astimezone(outline.zone).date(), outline.restriction.latest
        outlives = latest is None or latest.astimezone(outline.zone).date() > last_day
        if outlives and last_day <= today + EXPIRY_WARNING_PERIOD:
            label = getattr(outline.time_timetable, "holidays_label", None) or "without a name"
            users[label, last_day, last_day < today].append(model.dag_id)
    return sorted(ExpiringHolidayList(*key, dag_ids) for key, dag_ids in users.items())

"""Faults that would otherwise show only on the morning that they matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from airflow.configuration import conf

from airflow_delayjobs.admin.db import health
from airflow_delayjobs.admin.db.catalogs import (
    Access,
    StoredCatalog,
    find_book_ids,
    find_desks,
    find_unreadable_books,
    is_schedule_dag,
    load_catalogs,
)
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import StoredDag, find_broken_files, load_dags
from airflow_delayjobs.admin.db.runs import Dags
from airflow_delayjobs.admin.forecast.future_runs import DagForecast, forecast_dags
from airflow_delayjobs.admin.forecast.service import find_expiring_holiday_lists
from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.desk.book.book import desk_id
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.day_records import DayRecord, LoadSizes
from airflow_delayjobs.desk.model.run_states import STALENESS_PROBE_RUN_ID
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.readiness.usual_size import FEWEST_LOADS

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session

UNDELIVERED_DAYS = 7
_SHOWN_ADDRESSES = 5


class Problem(NamedTuple):
    check: str
    problem: str
    dag_ids: list[str]
    run_id: str | None = None

    @property
    def is_fault(self) -> bool:
        """Tell a fault from a note: a staging copy and a new catalog must be able to pass ``check``."""
        return self.check not in ("redirect", "sizes")


def all_problems(now: datetime) -> list[Problem]:
    """Paused DAGs are checked too: that is how a new one arrives."""
    moment = now.timestamp()
    with open_session() as session:
        dags = load_dags(session).values()
        schedules = list(forecast_dags(session, dags, moment, moment + 60, moment))
    found = []
    for dag, future in schedules:
        if future.problem or (future.exhausted and not _ended_on_purpose(dag, future)):
            why = future.problem or "Its schedule has no next run."
            found.append(Problem("schedule", why, [dag.model.dag_id]))
    for model, outline in dags:
        if outline.lacks_admin:
            why = f"{outline.catalog} has no admin, so nobody hears when a report fails or its list breaks."
            found.append(Problem("admin", f"{why} Give report_dags an admin=.", [model.dag_id]))
    return [*quick_problems(Access(), now), *found, *_missing_connections(dags)]


def book_problems() -> list[str]:
    """Why some catalogs are missing from what the commands show."""
    with open_session() as session:
        return list(find_unreadable_books(session, load_dags(session, with_stale=True)).values())


def quick_problems(access: Access, now: datetime) -> list[Problem]:
    """Those that the database alone shows, which is quick enough for the page."""
    with open_session() as session:
        every = load_dags(session, with_stale=True)
        dags = {dag_id: dag for dag_id, dag in every.items() if not dag.model.is_stale}
        found = [*_broken_and_stranded(session, every, access), *_idle_desks(session, dags, now)]
        unknown = list(_never_imported(session, every)) if access.import_errors else []
        found += [
            Problem("book", why, [desk_id(name)])
            for name, why in find_unreadable_books(session, every).items()
        ]
        silent_since = health.find_stale_scheduler_heartbeat(session, now)
        for catalog in load_catalogs(session, every, now):
            found += _undelivered(catalog, access)
            found += _missing_watched(catalog, dags)
            found += _missing_size_history(catalog)
    for dag_id, (_, outline) in dags.items():
        found += [Problem("catalog", row, [dag_id]) for one in outline.tasks.values() for row in one.bad_rows]
    found += [
        Problem("holidays", str(one), one.dag_ids) for one in find_expiring_holiday_lists(dags.values(), now)
    ]
    found.sort(key=lambda one: not one.is_fault)  # The page folds away all but the first.
    readable = (one._replace(dag_ids=list(filter(access.has_dag, one.dag_ids))) for one in found)
    for_everyone = [*_redirection(), *_dead_scheduler(silent_since, now)]
    return [*for_everyone, *unknown, *(one for one in readable if one.dag_ids)]


def _redirection() -> Iterator[Problem]:
    if not redirect.is_enabled():
        return
    try:
        address = redirect.target().address
    except SendError as error:
        yield Problem("config", str(error), [])
    else:
        why = f"[delayjobs] redirect_to is on: every mail, chat, page and saved file goes to {address} alone."
        yield Problem("redirect", why, [])


def _dead_scheduler(silent_since: datetime | None, now: datetime) -> Iterator[Problem]:
    if silent_since:
        silence = format_duration((now - silent_since).total_seconds())
        why = f"No scheduler has run for {silence}, so no report goes out and nobody is told. Start one."
        yield Problem("scheduler", why, [])


def _not_imported(file: str | None, dag_ids: list[str]) -> Problem:
    why = f"{file} does not import, so none of its reports goes out and nobody is told."
    return Problem("import", f"{why} Mend it: Airflow's import errors say what is wrong.", dag_ids)


def _never_imported(session: Session, dags: Dags) -> Iterator[Problem]:
    """Airflow knows no DAG of such a file, so only its error or its text can show that it is one of ours."""
    for file, text in health.iter_import_errors(session, other_than={dag.file for dag in dags.values()}):
        if "airflow_delayjobs" in text or "report_dags" in text:
            yield _not_imported(file, [])


def _broken_and_stranded(session: Session, dags: Dags, access: Access) -> Iterator[Problem]:
    """Airflow schedules nothing in a stale DAG. Its runs go on if its file is mended, or else never."""
    names = {dag.summary.catalog for dag in dags.values()} - {""}
    stale = {
        dag_id: dag
        for dag_id, dag in dags.items()
        if dag.model.is_stale
        and (dag.summary.uses_provider or any(is_schedule_dag(one, dag_id) for one in names))
    }
    broken, in_file = find_broken_files(session), defaultdict(list)
    for dag_id, dag in list(stale.items()):
        if dag.file in broken:
            in_file[dag.file].append(dag_id)
            del stale[dag_id]
    for (_, file), dag_ids in sorted(in_file.items()):
        yield _not_imported(file, dag_ids)
    for dag_id, run_id, state in health.find_unfinished_runs(session, stale) if access.runs else ():
        if (
            run_id == STALENESS_PROBE_RUN_ID
        ):  # It asked a desk that has since gone, and nothing depends on it.
            continue
        in_catalog = any(is_schedule_dag(name, dag_id) for name in names)
        mend = (
            "Mark the run failed; the desk sees to any report that is still owed."
            if in_catalog
            else "Bring the DAG back to let the run go on, or mark the run failed."
        )
        why = f"The run {run_id} is left {state}, as {dag_id} is no longer in its file. {mend}"
        yield Problem("stranded", why, [dag_id], run_id)


def _idle_desks(session: Session, dags: Dags, now: datetime) -> Iterator[Problem]:
    if not (by_name := find_desks(session, dags)):
        return
    watchers = health.find_watchers(session, now)
    ids = find_book_ids(session, by_name)
    for name, (model, _) in by_name.items():
        cost = f"so nobody hears of late reports of {name}, and none is made up"
        if model.is_paused:
            yield Problem("desk", f"{model.dag_id} is paused, {cost}. Unpause it.", [model.dag_id])
        elif ids.get(name) not in watchers.registered:
            mend = "Once it is unpaused, Airflow makes one at the file's next parse."
            yield Problem("desk", f"{model.dag_id} has no watcher, {cost}. {mend}", [model.dag_id])
        elif ids[name] not in watchers.running:
            mend = "Run a triggerer without --queues."
            yield Problem("desk", f"No triggerer watches for {model.dag_id}, {cost}. {mend}", [model.dag_id])


def _undelivered(catalog: StoredCatalog, access: Access) -> Iterator[Problem]:
    days = [catalog.today - timedelta(days=back) for back in range(-1, UNDELIVERED_DAYS)]
    catalog.prefetch(DayRecord, days)
    for day in days:
        for final in (True, False):
            if not (
                lost := [one for one in catalog.book.day_of_report(day, "").undelivered if one.final == final]
            ):
                continue
            text = f"{len(lost)} of the notices of {catalog.name} for {day} could not be delivered"
            if access.has_book(catalog):
                whom = sorted({one.to for one in lost})
                more = f" and {len(whom) - _SHOWN_ADDRESSES} more" if whom[_SHOWN_ADDRESSES:] else ""
                text += f", to {', '.join(whom[:_SHOWN_ADDRESSES])}{more} ({lost[0].problem.rstrip('.')})"
            if not final:
                mend = "The desk is still trying."
            elif day >= catalog.today - timedelta(days=1):
                mend = f"Mend the cause, then trigger {catalog.desk_id}."
            else:
                mend = "It is too late to send them, but mend the cause."
            yield Problem("undelivered", f"{text}. {mend}", [catalog.desk_id])


def _missing_watched(catalog: StoredCatalog, dags: Dags) -> Iterator[Problem]:
    for known in catalog.rows.values():
        row, condition = (
            (known.edit.row, known.edit.condition) if known.edit else (known.row, known.condition)
        )
        dag, setup = dags.get(row.setup.dag_id), row.setup
        if not setup.watched or condition is not RowCondition.GOOD:
            continue
        if not dag:
            what = f"the DAG {setup.dag_id!r}, which does not exist or does not import"
        elif setup.task_id and setup.task_id not in dag.summary.tasks:
            what = f"the task {setup.task_id!r}, which {setup.dag_id} does not have"
        else:
            continue
        yield Problem("watched", f"Report {row.code} watches {what}. Mend its row.", [catalog.desk_id])


def _missing_size_history(catalog: StoredCatalog) -> Iterator[Problem]:
    plans = {key: plan for key, plan in catalog.calendar.sources.items() if plan.needs_size_history}
    catalog.prefetch(LoadSizes, plans)
    lacking = []
    for key, plan in plans.items():
        loads = sum(size > 0 for size in (catalog.book.get(LoadSizes, key) or LoadSizes()).days.values())
        if loads < FEWEST_LOADS:
            lacking.append(f"{plan.name} ({loads} of {FEWEST_LOADS} loads recorded)")
    if lacking:
        note = (
            f"Note: {catalog.name} has no usual size yet for {', '.join(lacking)}, so at_least lets any load "
            "above zero pass. To hold short loads until then, give at_least a number."
        )
        yield Problem("sizes", note, [catalog.desk_id])


def _ended_on_purpose(dag: StoredDag, future: DagForecast) -> bool:
    """A single run that has happened, or a DAG that ran its course and was then paused."""
    clock = dag.summary.time_timetable
    single = not clock.periodic or clock.serialize().get("once") is True
    return future.has_run and (single or dag.model.is_paused)


def _missing_connections(dags: Iterable[StoredDag]) -> Iterator[Problem]:
    users: dict[str, set[str]] = defaultdict(set)
    if repository := conf.get("delayjobs", "bods_conn_id", fallback=""):
        users[repository] = set()
    for model, outline in dags:
        for task in outline.tasks.values():
            for conn_id in task.conn_ids:
                users[conn_id].add(model.dag_id)
    for conn_id, dag_ids in sorted(users.items()):
        if not health.has_connection(conn_id):
            yield Problem("connection", f"The connection {conn_id!r} is missing.", sorted(dag_ids))

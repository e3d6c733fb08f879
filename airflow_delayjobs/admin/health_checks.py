"""Health checks, which find configuration problems before they cause a missed report or notice."""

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
from airflow_delayjobs.admin.db.dags import StoredDag, find_broken_files, get_team_name, load_dags
from airflow_delayjobs.admin.db.runs import Dags
from airflow_delayjobs.admin.forecast.future_runs import DagForecast, forecast_dags
from airflow_delayjobs.admin.forecast.service import find_expiring_holiday_lists
from airflow_delayjobs.admin.views.loads import find_load_problems
from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.desk.book.book import desk_id
from airflow_delayjobs.desk.model.admin_contacts import AdminContacts
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.day_records import DayRecord, LoadSizes
from airflow_delayjobs.desk.model.run_states import STALENESS_PROBE_RUN_ID
from airflow_delayjobs.desk.status.missed_readers import drop_outdated_notices
from airflow_delayjobs.messaging.transport import domains, redirect
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.readiness.usual_size import MIN_LOADS

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session

UNDELIVERED_DAYS = 7
_MAX_LISTED_ADDRESSES = 5


class Problem(NamedTuple):
    """A finding: the name of the check, its message, and the DAGs and run that it concerns.

    The checks look for:

    - ``redirect``, ``config``: a staging copy, or an invalid ``redirect_to`` or ``allowed_domains``.
    - ``domains``: a recipient outside the allowed domains.
    - ``import``: a file that uses this provider and does not import.
    - ``desk``, ``scheduler``: a desk that is paused or has no live watcher, or no scheduler heartbeat.
    - ``book``, ``stranded``: a book that cannot be read from here, or a run whose DAG has left its file.
    - ``undelivered``: notices of the last 7 days that were not sent.
    - ``catalog``, ``admin``: a bad row or list, or a catalog with no admin.
    - ``watched``: a watched DAG or task that does not exist.
    - ``load``: a source's ``loaded_by`` DAG that is missing or paused.
    - ``holidays``: a holiday list that ends within 60 days.
    - ``schedule``: an active schedule that fails or has no next run.
    - ``watchdog``: a catalog whose admins are all Airflow notifiers, which the watchdog cannot call.
    - ``sizes``: a source whose ``at_least`` is a share, and that has no usual size yet.
    - ``connection``: a missing connection. Templated ids and most subclasses are not checked.

    :param check: The name of the check.
    :param problem: The message.
    :param dag_ids: The affected DAGs.
    :param run_id: The affected run, if there is one.
    """

    check: str
    problem: str
    dag_ids: list[str]
    run_id: str | None = None

    @property
    def is_error(self) -> bool:
        """Check whether this fails ``check``. A note describes a setup that may be intended."""
        return self.check not in ("redirect", "sizes", "watchdog")


def find_all_problems(access: Access, now: datetime) -> list[Problem]:
    """Run every check. Paused DAGs are included, because a new DAG starts paused."""
    timestamp = now.timestamp()
    with open_session() as session:
        dags = load_dags(session).values()
        schedules = list(forecast_dags(session, dags, timestamp, timestamp + 60, timestamp))
    problems = []
    for dag, future in schedules:
        if future.problem or (future.exhausted and not _has_ended_on_purpose(dag, future)):
            message = future.problem or "Its schedule has no next run."
            problems.append(Problem("schedule", message, [dag.model.dag_id]))
    for model, summary in dags:
        if summary.lacks_admin:
            message = (
                f"{summary.catalog} has no admin, so nobody is alerted to failed reports or a broken list."
            )
            problems.append(Problem("admin", f"{message} Give report_dags an admin=.", [model.dag_id]))
        elif summary.admin_contacts:
            contacts = AdminContacts.from_stored(summary.admin_contacts)
            if not (contacts.admins or contacts.has_lookups):
                note = (
                    f"Note: the admins of {summary.catalog} are all notifiers, which the watchdog cannot "
                    "call. Add an address or a Chat to admin=, or alert on the heartbeat metric."
                )
                problems.append(Problem("watchdog", note, [model.dag_id]))
    problems += [*_check_connections(dags), *_check_domains(dags)]
    return [*find_quick_problems(access, now), *_select_readable(problems, access)]


def _select_readable(problems: Iterable[Problem], access: Access) -> Iterator[Problem]:
    """Drop the DAGs that the user may not read, and the problems that concern only those."""
    for problem in problems:
        dag_ids = list(filter(access.has_dag, problem.dag_ids))
        if dag_ids or not problem.dag_ids:
            yield problem._replace(dag_ids=dag_ids)


def find_quick_problems(access: Access, now: datetime) -> list[Problem]:
    """Run the checks that need only the metadata database, which are fast enough for the page."""
    with open_session() as session:
        all_dags = load_dags(session, with_stale=True)
        dags = {dag_id: dag for dag_id, dag in all_dags.items() if not dag.model.is_stale}
        problems = [*_check_stale_dags(session, all_dags, access), *_check_desks(session, dags, now)]
        never_imported = list(_check_new_files(session, all_dags)) if access.import_errors else []
        problems += [
            Problem("book", message, [desk_id(name)])
            for name, message in find_unreadable_books(session, all_dags).items()
        ]
        silent_since = health.find_stale_scheduler_heartbeat(session, now)
        for catalog in load_catalogs(session, all_dags, now):
            problems += _check_undelivered_notices(catalog, access)
            problems += _check_watched_tasks(catalog, dags)
            problems += [Problem("load", *found) for found in find_load_problems(catalog, dags)]
            problems += _check_size_history(catalog)
    for dag_id, (_, summary) in dags.items():
        problems += [
            Problem("catalog", row, [dag_id]) for task in summary.tasks.values() for row in task.bad_rows
        ]
    problems += [
        Problem("holidays", str(expiring), expiring.dag_ids)
        for expiring in find_expiring_holiday_lists(dags.values(), now)
    ]
    problems.sort(key=lambda problem: not problem.is_error)  # The page collapses all but the first.
    for_everyone = [*_check_mail_options(), *_check_scheduler(silent_since, now)]
    return [*for_everyone, *never_imported, *_select_readable(problems, access)]


def _check_mail_options() -> Iterator[Problem]:
    try:
        allowed = domains.find_allowed()
        address = redirect.is_enabled() and redirect.target(allowed).address
    except SendError as error:
        yield Problem("config", str(error), [])
        return
    if address:
        message = (
            f"[delayjobs] redirect_to is on: every mail, chat, page and saved file goes to {address} alone."
        )
        yield Problem("redirect", message, [])


def _check_scheduler(silent_since: datetime | None, now: datetime) -> Iterator[Problem]:
    if silent_since:
        silence = format_duration((now - silent_since).total_seconds())
        message = f"No scheduler has run for {silence}, so no reports or notices are sent. Start one."
        yield Problem("scheduler", message, [])


def _build_import_problem(file: str | None, dag_ids: list[str]) -> Problem:
    message = f"{file} does not import, so none of its reports or notices are sent."
    return Problem("import", f"{message} Fix it: Airflow's import errors say what is wrong.", dag_ids)


def _check_new_files(session: Session, dags: Dags) -> Iterator[Problem]:
    """Find our files that have never imported. They have no DAG, so their error or text identifies them."""
    for file, text in health.iter_import_errors(session, other_than={dag.file for dag in dags.values()}):
        if "airflow_delayjobs" in text or "report_dags" in text:
            yield _build_import_problem(file, [])


def _check_stale_dags(session: Session, dags: Dags, access: Access) -> Iterator[Problem]:
    """Find stale DAGs whose files fail to import, and unfinished runs of DAGs that were removed."""
    names = {dag.summary.catalog for dag in dags.values()} - {""}
    stale = {
        dag_id: dag
        for dag_id, dag in dags.items()
        if dag.model.is_stale
        and (dag.summary.uses_provider or any(is_schedule_dag(name, dag_id) for name in names))
    }
    broken, in_file = find_broken_files(session), defaultdict(list)
    for dag_id, dag in list(stale.items()):
        if dag.file in broken:
            in_file[dag.file].append(dag_id)
            del stale[dag_id]
    for (_, file), dag_ids in sorted(in_file.items()):
        yield _build_import_problem(file, dag_ids)
    for dag_id, run_id, state in health.find_unfinished_runs(session, stale) if access.runs else ():
        if run_id == STALENESS_PROBE_RUN_ID:  # Nothing depends on the probe of a removed desk.
            continue
        in_catalog = any(is_schedule_dag(name, dag_id) for name in names)
        fix = (
            "Mark the run failed; the desk makes up any report that is still expected."
            if in_catalog
            else "Bring the DAG back to let the run go on, or mark the run failed."
        )
        message = f"The run {run_id} is left {state}, as {dag_id} is no longer in its file. {fix}"
        yield Problem("stranded", message, [dag_id], run_id)


def _check_desks(session: Session, dags: Dags, now: datetime) -> Iterator[Problem]:
    if not (by_name := find_desks(session, dags)):
        return
    watchers = health.find_watchers(session, now)
    ids = find_book_ids(session, by_name)
    for name, (model, _) in by_name.items():
        impact = f"so nobody is notified of late reports of {name}, and none is made up"
        if model.is_paused:
            yield Problem("desk", f"{model.dag_id} is paused, {impact}. Unpause it.", [model.dag_id])
        elif ids.get(name) not in watchers.registered:
            fix = "Once it is unpaused, Airflow makes one at the file's next parse."
            yield Problem("desk", f"{model.dag_id} has no watcher, {impact}. {fix}", [model.dag_id])
        elif ids[name] not in watchers.running:
            queue = watchers.queues[ids[name]]
            fix = (
                f"Run a triggerer with --queues {queue}."
                if queue
                else "Run a triggerer without --queues or, from Airflow 3.4, set [delayjobs] watcher_queue."
            )
            yield Problem("desk", f"No triggerer watches for {model.dag_id}, {impact}. {fix}", [model.dag_id])


def _check_undelivered_notices(catalog: StoredCatalog, access: Access) -> Iterator[Problem]:
    days = [catalog.today - timedelta(days=back) for back in range(-1, UNDELIVERED_DAYS)]
    catalog.prefetch(DayRecord, days)
    for day in days:
        recorded = catalog.book.get_day_for_report(day, "").undelivered
        undelivered = drop_outdated_notices(recorded, catalog.book, day)
        for final in (True, False):
            if not (failed := [notice for notice in undelivered if notice.final == final]):
                continue
            text = f"{len(failed)} of the notices of {catalog.name} for {day} could not be delivered"
            if access.has_book(catalog):
                addresses = sorted({f"{notice.to} ({notice.problem.rstrip('.')})" for notice in failed})
                listed, rest = addresses[:_MAX_LISTED_ADDRESSES], addresses[_MAX_LISTED_ADDRESSES:]
                more = f" and {len(rest)} more" if rest else ""
                text += f", to {', '.join(listed)}{more}"
            if not final:
                fix = "The desk is still trying."
            elif day >= catalog.today - timedelta(days=1):
                fix = f"Fix the cause, then trigger {catalog.desk_id}."
            else:
                fix = "It is too late to send them, but fix the cause."
            yield Problem("undelivered", f"{text}. {fix}", [catalog.desk_id])


def _check_watched_tasks(catalog: StoredCatalog, dags: Dags) -> Iterator[Problem]:
    for report in catalog.rows.values():
        latest = report.edit or report
        row, condition = latest.row, latest.condition
        dag, setup = dags.get(row.setup.dag_id), row.setup
        if not setup.watched or condition is not RowCondition.GOOD:
            continue
        if not dag:
            missing = f"the DAG {setup.dag_id!r}, which does not exist or does not import"
        elif setup.task_id and setup.task_id not in dag.summary.tasks:
            missing = f"the task {setup.task_id!r}, which {setup.dag_id} does not have"
        else:
            continue
        yield Problem("watched", f"Report {row.code} watches {missing}. Fix its row.", [catalog.desk_id])


def _check_size_history(catalog: StoredCatalog) -> Iterator[Problem]:
    specs = {key: spec for key, spec in catalog.calendar.sources.items() if spec.needs_size_history}
    catalog.prefetch(LoadSizes, specs)
    lacking = []
    for key, spec in specs.items():
        loads = sum(size > 0 for size in (catalog.book.get(LoadSizes, key) or LoadSizes()).days.values())
        if loads < MIN_LOADS:
            lacking.append(f"{spec.name} ({loads} of {MIN_LOADS} loads recorded)")
    if lacking:
        note = (
            f"Note: {catalog.name} has no usual size yet for {', '.join(lacking)}, so at_least lets any load "
            "above zero pass. To hold short loads until then, give at_least a number."
        )
        yield Problem("sizes", note, [catalog.desk_id])


def _has_ended_on_purpose(dag: StoredDag, future: DagForecast) -> bool:
    """Check whether a DAG has run, and either is meant to run once or has been paused since."""
    timetable = dag.summary.time_timetable
    single = not timetable.periodic or timetable.serialize().get("once") is True
    return future.has_run and (single or dag.model.is_paused)


def _check_domains(dags: Iterable[StoredDag]) -> Iterator[Problem]:
    users: dict[str, set[str]] = defaultdict(set)
    for model, summary in dags:
        for task in summary.tasks.values():
            for address in task.refused_addresses:
                users[address].add(model.dag_id)
    for address, dag_ids in sorted(users.items()):
        message = f"{address} is not in allowed_domains, so it gets no mail. Correct it, or add it there."
        yield Problem("domains", message, sorted(dag_ids))


def _check_connections(dags: Iterable[StoredDag]) -> Iterator[Problem]:
    users: dict[tuple[str, str], set[str]] = defaultdict(set)
    if repository := conf.get("delayjobs", "bods_conn_id", fallback=""):
        users[repository, ""] = set()
    has_teams = conf.getboolean("core", "multi_team", fallback=False)
    for model, summary in dags:
        conn_ids = {conn_id for task in summary.tasks.values() for conn_id in task.conn_ids}
        team = get_team_name(model.dag_id) if has_teams and conn_ids else None
        for conn_id in conn_ids:
            users[conn_id, team or ""].add(model.dag_id)
    for (conn_id, team), dag_ids in sorted(users.items()):
        if not health.has_connection(conn_id, team or None):
            scope = f" for the team {team}" if team else ""
            yield Problem("connection", f"The connection {conn_id!r} is missing{scope}.", sorted(dag_ids))

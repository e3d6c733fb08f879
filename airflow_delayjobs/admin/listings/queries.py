"""Parse a listing's filters, and find the rows that a user may see."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, tzinfo
from typing import Any, NamedTuple

from airflow import settings

from airflow_delayjobs.admin import health_checks
from airflow_delayjobs.admin.db.catalogs import Access, find_unreadable_books, is_schedule_dag, load_catalogs
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.views import reports, sent_log, waiting_rows
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.rows import row_to_dict
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.time.walltime import parse_zone


@dataclass(frozen=True)
class Filters:
    """The parsed filters of any listing. ``month`` is the month's first day."""

    zone: tzinfo
    day: date | None
    month: date | None
    code: str
    catalog: str
    search: str


class Result(NamedTuple):
    """A listing's rows.

    :param day: The run date of the reports, or the first day of their month.
    :param note: Why there may be no rows, if that is not simply because nothing was due.
    """

    rows: Sequence[Any]
    zone: tzinfo = UTC
    day: date | None = None
    note: str = ""

    def to_dicts(self) -> list[dict[str, Any]]:
        return [row_to_dict(row, self.zone) for row in self.rows]


def parse_filters(values: Mapping[str, str | None], prefix: str = "") -> Filters:
    """Parse the filters' text. ``prefix`` precedes their names in error messages."""
    day, month = values.get("date"), values.get("month")
    if day and month:
        raise RequestError(f"Give {prefix}date or {prefix}month, not both.")
    return Filters(
        zone=parse_timezone(values.get("timezone"), f"{prefix}timezone"),
        day=reports.parse_day(day) if day else None,
        month=reports.parse_month(month) if month else None,
        code=values.get("code") or "",
        catalog=values.get("catalog") or "",
        search=values.get("search") or "",
    )


def parse_timezone(name: str | None, argument: str) -> tzinfo:
    """Parse a time zone's name. The default is Airflow's."""
    try:
        return parse_zone(name or settings.TIMEZONE.name, argument)
    except ValueError as error:
        raise RequestError(str(error)) from None


def _check_catalog(access: Access, name: str) -> None:
    """Reject an unknown catalog. One of which the user may read no DAG gets the same answer."""
    if not name:
        return
    with open_session() as session:
        dags = load_dags(session, with_stale=True)
        desks = [dag for dag in dags.values() if dag.summary.catalog == name]
        dag_ids = [desk.model.dag_id for desk in desks]
        dag_ids += [dag_id for dag_id in dags if desks and is_schedule_dag(name, dag_id)]
        for catalog in load_catalogs(session, dags, now(), with_gone=True):
            if catalog.name == name:  # It may have been removed, or watch other DAGs.
                dag_ids += [catalog.desk_id, *(report.row.setup.dag_id for report in catalog.rows.values())]
    if not any(map(access.has_dag, dag_ids)):
        raise RequestError(f"There is no catalog {name!r}.")


def list_waiting(access: Access, filters: Filters) -> Result:
    return Result(waiting_rows.build_rows(build_now_view(access, now())), filters.zone)


def list_reports(access: Access, filters: Filters) -> Result:
    if filters.code and not filters.month:
        raise RequestError("A code lists one report's days in a month. Give the month too.")
    _check_catalog(access, filters.catalog)
    if not filters.month:
        found = reports.rows_for_day(access, now(), filters.day, filters.search)
    elif filters.code:
        found = reports.rows_for_report(access, now(), filters.month, filters.code)
    else:
        found = reports.rows_for_month(access, now(), filters.month, filters.search)
    rows = [row for row in found.rows if filters.catalog in ("", row.catalog)]
    return Result(rows, filters.zone, found.day, found.note)


def list_sent(access: Access, filters: Filters) -> Result:
    _check_catalog(access, filters.catalog)
    rows = sent_log.find_sent_rows(
        access, now(), filters.day, filters.month, filters.search, filters.code, filters.catalog
    )
    return Result(rows, filters.zone)


def list_problems(access: Access, quick: bool = False) -> Result:
    """List the findings of ``check``. With ``quick``, run only the checks that need just the database."""
    find_problems = health_checks.find_quick_problems if quick else health_checks.find_all_problems
    return Result(find_problems(access, now()))


def find_book_errors(access: Access) -> list[str]:
    """Return an error for each book that cannot be read, and so is missing from the listings."""
    with open_session() as session:
        dags = load_dags(session, with_stale=True)
        readable = {dag_id: dag for dag_id, dag in dags.items() if access.has_dag(dag_id)}
        return list(find_unreadable_books(session, readable).values())

"""Find what stops each catalog, from the metadata database alone."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from airflow.configuration import conf
from airflow.sdk.log import redact

from airflow_delayjobs.admin.db import health
from airflow_delayjobs.admin.db.catalogs import StoredCatalog, find_book_ids, find_desks, load_catalogs
from airflow_delayjobs.admin.db.dags import StoredDag, load_dags
from airflow_delayjobs.desk.book.book import BookUnreachableError, desk_id
from airflow_delayjobs.desk.model.admin_contacts import AdminContacts
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec, RowCondition, due_times_on
from airflow_delayjobs.messaging.notices.text.watchdog import CatalogOutages, Outage, ReportAtStake
from airflow_delayjobs.messaging.transport.addresses import unique_people

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session

IMPORT_ERROR_GRACE = timedelta(minutes=1)
"""Enough for the next parse, after one that read a half-deployed folder or timed out."""
RESTART_GRACE = timedelta(minutes=3)
_DAYS_TO_NEXT_DUE = 7

log = logging.getLogger(__name__)


@dataclass
class CatalogHealth:
    """The state of one catalog at one poll.

    :param outages: Each current outage, with how long it must last before the admins are alerted.
    :param excused: The outages that need no alert, because someone paused or removed what they would stop.
    """

    name: str
    desk: StoredDag
    contacts: AdminContacts | None
    is_removed: bool = False
    outages: dict[Outage, timedelta] = field(default_factory=dict)
    excused: set[Outage] = field(default_factory=set)


def check_catalogs(session: Session, removed: Collection[str], now: datetime) -> list[CatalogHealth]:
    """Check each catalog that has a desk DAG, stale or not.

    :param removed: The catalogs that were last seen to be removed. Airflow marks every DAG that was ever in a
        file when that file breaks, so the database alone cannot tell them from the catalogs that it stops.
    """
    dag_ids = health.find_dag_ids_ending_in(session, desk_id(""))
    dags = load_dags(session, dag_ids, with_stale=True) if dag_ids else {}
    if not (desks := {dag.summary.catalog: dag for dag in dags.values() if dag.summary.catalog}):
        return []
    defined = find_desks(session, dags)
    watchers, book_ids = health.find_watchers(session, now), find_book_ids(session, defined)
    scheduler_is_down = health.find_stale_scheduler_heartbeat(session, now) is not None

    catalogs = []
    for name, desk in sorted(desks.items()):
        catalog = CatalogHealth(name, desk, _read_contacts(desk))
        catalogs.append(catalog)
        if name not in defined or (desk.model.is_stale and name in removed):
            catalog.is_removed = True
        elif desk.model.is_stale:
            catalog.outages[Outage.IMPORT] = IMPORT_ERROR_GRACE
        elif desk.model.is_paused:
            catalog.excused.add(Outage.WATCHER)
        elif book_ids.get(name) not in watchers.registered:
            catalog.outages[Outage.WATCHER] = _compute_registration_grace()
        elif book_ids[name] not in watchers.running:
            catalog.outages[Outage.WATCHER] = RESTART_GRACE
        if scheduler_is_down and not catalog.is_removed:
            catalog.outages[Outage.SCHEDULER] = RESTART_GRACE
        if catalog.outages or (catalog.contacts and catalog.contacts.has_lookups):
            with suppress(BookUnreachableError):  # One catalog's book must not stop the others' alerts.
                _apply_book(session, catalog, now)
    return catalogs


def _read_contacts(desk: StoredDag) -> AdminContacts | None:
    stored = desk.summary.admin_contacts
    return AdminContacts.from_stored(stored) if stored else None


def _compute_registration_grace() -> timedelta:
    """Allow for two parses, which Airflow may need to make the watcher of a new or unpaused desk."""
    interval = timedelta(seconds=conf.getint("dag_processor", "min_file_process_interval"))
    return max(RESTART_GRACE, 2 * interval + IMPORT_ERROR_GRACE)


def _apply_book(session: Session, catalog: CatalogHealth, now: datetime) -> None:
    """Add the admins that the desk looked up, and excuse a catalog that is paused as a whole."""
    has_active_reports = False
    for stored in _load_book(session, catalog, now):
        catalog.contacts = _with_lookups(catalog.contacts, stored)
        has_active_reports = catalog.desk.model.is_paused and bool(_find_active_rows(stored, catalog))
    if catalog.desk.model.is_paused and not has_active_reports:
        catalog.excused |= catalog.outages.keys()
        catalog.outages = {}


def describe_outages(session: Session, catalog: CatalogHealth, now: datetime) -> CatalogOutages:
    """Collect the error and the reports at stake. This computes the day's status, so it is not polled."""
    error = str(redact(health.find_import_error(session, catalog.desk.file)))
    reports = []
    try:
        for stored in _load_book(session, catalog, now):
            reports = _find_reports_at_stake(stored, catalog)
    except Exception:  # The alert matters more than its list of reports.
        log.warning("Could not list the reports of %s for the watchdog.", catalog.name, exc_info=True)
    return CatalogOutages(catalog.name, list(catalog.outages), reports, catalog.desk.file[1] or "", error)


def _load_book(session: Session, catalog: CatalogHealth, now: datetime) -> list[StoredCatalog]:
    """Return the catalog with its book, or nothing if its desk has never run."""
    return load_catalogs(session, {catalog.desk.model.dag_id: catalog.desk}, now)


def _with_lookups(contacts: AdminContacts | None, stored: StoredCatalog) -> AdminContacts | None:
    if not contacts or not contacts.has_lookups or not (resolved := stored.book.get(AdminContacts)):
        return contacts
    admins = unique_people([*contacts.admins, *resolved.admins])
    return replace(contacts, admins=admins, smtp_conn_id=contacts.smtp_conn_id or resolved.smtp_conn_id)


def _find_active_rows(stored: StoredCatalog, catalog: CatalogHealth) -> list[ReportSpec]:
    """Return the reports that nobody has paused. A watched report is at stake only while the desk runs."""
    rows = [report.row for report in stored.rows.values() if report.condition is RowCondition.GOOD]
    paused = health.find_paused_dag_ids(stored.session, {row.setup.dag_id for row in rows})
    return [
        row
        for row in rows
        if row.setup.dag_id not in paused and not (row.setup.watched and catalog.desk.model.is_paused)
    ]


def _find_reports_at_stake(stored: StoredCatalog, catalog: CatalogHealth) -> list[ReportAtStake]:
    """List the active reports, the most urgent first."""
    overdue = defaultdict(list)
    for day_status in stored.open_day_statuses:
        for delivery, status in day_status.deliveries.values():
            if status.state.is_in_progress:
                overdue[delivery.row.code].append(delivery.due)
    days = [stored.today + timedelta(days=ahead) for ahead in range(-1, _DAYS_TO_NEXT_DUE)]
    reports = []
    for row in _find_active_rows(stored, catalog):
        dues = [due for day in days for due in due_times_on(stored.calendar.dues, row.setup, day)]
        due = min([*overdue[row.code], *(due for due in dues if due >= stored.now)], default=None)
        local_due = due.astimezone(stored.zone) if due else None
        reports.append(ReportAtStake(row.code, row.name, local_due, is_overdue=bool(overdue[row.code])))
    return sorted(reports, key=lambda report: (report.due is None, report.due, report.code))

"""The only task of a catalog's desk DAG."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.log import redact

from airflow_delayjobs.catalog import admin_contacts, list_loader
from airflow_delayjobs.catalog.desk_runtime import SdkServices
from airflow_delayjobs.common.sdk import metrics
from airflow_delayjobs.common.sdk.asset_pinning import pin_book
from airflow_delayjobs.common.sdk.context import RunDateInTemplates, now
from airflow_delayjobs.common.sdk.retries import retry_until_begun
from airflow_delayjobs.desk.book.book import book_name
from airflow_delayjobs.desk.book.sdk_backend import SdkRunStates, dag_exists, open_book
from airflow_delayjobs.desk.model.archive_records import ArchiveAddress
from airflow_delayjobs.desk.model.catalog_records import ChangeMark
from airflow_delayjobs.desk.model.run_states import STALENESS_PROBE_RUN_ID
from airflow_delayjobs.desk.runtime.archiver import ReceiptArchiver
from airflow_delayjobs.desk.runtime.executor import DeskRun
from airflow_delayjobs.desk.runtime.metrics import COUNTERS
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.channels import Channel
from airflow_delayjobs.messaging.transport.domains import list_refused
from airflow_delayjobs.messaging.transport.recipients import connection_ids, mail_entries

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec
    from airflow_delayjobs.report_list.schedule_key import Timing

_PRIORITY_ABOVE_REPORTS = 1_000_000_000
_MAX_ERROR_LINES = 50


class DeskOperator(RunDateInTemplates, BaseOperator):
    """Reconcile the book with the run states, start make-up runs, and send the pending notices.

    The task fails, listing them, if it has given up on notices or cannot read records. Clearing it, or
    triggering the desk, retries those notices.
    """

    template_fields: Sequence[str] = (
        "delayjobs_role",
        "catalog_name",
        "mail_conn_ids",
        "has_admin",
        "refused_addresses",
    )
    delayjobs_role = "desk"
    ui_color = "#fdf0d5"

    def __init__(
        self,
        *,
        catalog: Catalog,
        spec: CatalogSpec,
        schedules: Mapping[str, Timing],
        addresses: Iterable[str],
        **kwargs: Any,
    ) -> None:
        super().__init__(
            retries=3,  # A worker may be killed.
            retry_delay=timedelta(seconds=10),
            email_on_retry=False,
            priority_weight=_PRIORITY_ABOVE_REPORTS,
            weight_rule="absolute",
            # Airflow serializes doc_json whole, but truncates a template field. OpenLineage exports it,
            # addresses included, unless there is a doc too.
            doc="Sends the catalog's notices, and starts the runs that are missing.",
            doc_json=json.dumps(admin_contacts.build_contacts(catalog).to_stored(brief=True)),
            **kwargs,
        )
        retry_until_begun(self)
        self._catalog, self._spec, self._schedules = catalog, spec, schedules
        self.catalog_name = catalog.name
        self.has_admin = bool(catalog.admin)
        self.refused_addresses = list_refused(map(Person, addresses), self.dag_id)
        recipients = [
            *catalog.channels.values(),
            *catalog.recipients,
            *catalog.admin,
            *catalog.summary_to,
            *(entry for source in catalog.sources.values() for entry in source.owner),
        ]
        self.channels = [entry for entry in recipients if isinstance(entry, Channel)]
        self.mail_conn_ids = connection_ids(recipients)
        if mail_entries(recipients) or any(mail_entries(row.readers) for row in spec.rows.values()):
            self.mail_conn_ids.insert(0, catalog.smtp_conn_id)
        if catalog.archive and (conn_id := catalog.archive.folder.conn_id):
            self.mail_conn_ids.append(conn_id)  # So that the ``check`` command looks for it.

    def execute(self, context: Context) -> None:
        catalog, dag_run = self._catalog, context["dag_run"]
        pin_book(context, book_name(catalog.name))
        book, run_states = open_book(catalog.name), SdkRunStates()
        is_triggered = dag_run.run_type != "asset_triggered" and dag_run.run_id != STALENESS_PROBE_RUN_ID
        is_manual = is_triggered or bool(dag_run.clear_number)
        services = SdkServices(self, catalog, self._schedules, self.channels, context)
        desk_run = DeskRun(
            book, run_states, replace(run_states, sees_pauses=False), services, now(), is_manual
        )
        desk_run.archiver, desk_run.dag_exists = _build_archiver(catalog), dag_exists
        try:
            desk_run.run(self._spec)
        finally:
            for name in COUNTERS:  # Zeros too, so that each series exists before its first event.
                metrics.increment(name, desk_run.counts[name], catalog=catalog.name)
        if dag_run.run_type != "asset_triggered" or is_manual:
            book.put(ChangeMark(now()))
        if not any(report.edit for report in book.rows().values()):
            list_loader.save_listing(catalog.listing, catalog.name)
        admin_contacts.store_lookups(catalog, services, book)
        if errors := _list_errors(desk_run):
            raise AirflowFailException("\n".join(errors))


def _build_archiver(catalog: Catalog) -> ReceiptArchiver | None:
    if not catalog.archive or redirect.is_enabled():  # A staging deployment writes nothing to it.
        return None
    folder, append = catalog.archive.folder, partial(catalog.archive.append_receipts, catalog.name)
    return ReceiptArchiver(ArchiveAddress(folder.address, folder.conn_id), append, redact)


def _list_errors(desk_run: DeskRun) -> list[str]:
    lines = []
    if desk_run.given_up:
        lines.append(
            "Some notices were not delivered. Fix the cause, then clear this task or trigger the desk "
            "to retry only those recipients."
        )
        for notice in desk_run.given_up[:_MAX_ERROR_LINES]:
            lines.append(f"{notice.to} did not get {notice.subject!r}: {notice.problem}")
    if desk_run.unreadable:
        lines.append("These records cannot be read:")
        lines += [
            f"{key}: {problem}" for key, problem in list(desk_run.unreadable.items())[:_MAX_ERROR_LINES]
        ]
    return lines

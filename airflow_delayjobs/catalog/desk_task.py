"""The one task of a catalog's desk."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException

from airflow_delayjobs.catalog import list_loader
from airflow_delayjobs.catalog.desk_runtime import SdkServices
from airflow_delayjobs.common.sdk.asset_pinning import pin_book
from airflow_delayjobs.common.sdk.context import RunDateInTemplates, now
from airflow_delayjobs.common.sdk.retries import retry_until_begun
from airflow_delayjobs.desk.book.book import book_name
from airflow_delayjobs.desk.book.sdk_backend import SdkRunStates, open_book
from airflow_delayjobs.desk.model.catalog_records import ChangeMark
from airflow_delayjobs.desk.model.run_states import STALENESS_PROBE_RUN_ID
from airflow_delayjobs.desk.runtime.executor import DeskRun
from airflow_delayjobs.messaging.transport.channels import Channel
from airflow_delayjobs.messaging.transport.recipients import connection_ids, mail_entries

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec
    from airflow_delayjobs.report_list.schedule_key import Timing

_AHEAD_OF_REPORTS = 1_000_000_000
_MOST_LINES = 50


class DeskOperator(RunDateInTemplates, BaseOperator):
    """Compares the book with the facts, starts what no run holds, and sends the notices that are owed.

    It fails, naming them, for notices that it has given up and for records that it cannot read. Clearing it,
    or triggering the desk, tries those notices again.
    """

    template_fields: Sequence[str] = ("delayjobs_role", "catalog_name", "mail_conn_ids", "has_admin")
    delayjobs_role = "desk"
    ui_color = "#fdf0d5"

    def __init__(
        self, *, catalog: Catalog, plan: CatalogSpec, schedules: Mapping[str, Timing], **kwargs: Any
    ) -> None:
        super().__init__(
            retries=3,  # A worker may be killed.
            retry_delay=timedelta(seconds=10),
            email_on_retry=False,
            priority_weight=_AHEAD_OF_REPORTS,
            weight_rule="absolute",
            **kwargs,
        )
        retry_until_begun(self)
        self._catalog, self._plan, self._schedules = catalog, plan, schedules
        self.catalog_name = catalog.name
        self.has_admin = bool(catalog.admin)
        looked_up = [
            *catalog.channels.values(),
            *catalog.recipients,
            *catalog.admin,
            *catalog.summary_to,
            *(one for source in catalog.sources.values() for one in source.owner),
        ]
        self.channels = [one for one in looked_up if isinstance(one, Channel)]
        self.mail_conn_ids = connection_ids(looked_up)
        if mail_entries(looked_up) or any(mail_entries(row.readers) for row in plan.rows.values()):
            self.mail_conn_ids.insert(0, catalog.smtp_conn_id)

    def execute(self, context: Context) -> None:
        catalog, dag_run = self._catalog, context["dag_run"]
        pin_book(context, book_name(catalog.name))
        book, facts = open_book(catalog.name), SdkRunStates()
        is_triggered = dag_run.run_type != "asset_triggered" and dag_run.run_id != STALENESS_PROBE_RUN_ID
        by_hand = is_triggered or bool(dag_run.clear_number)
        services = SdkServices(self, catalog, self._schedules, self.channels, context)
        desk_run = DeskRun(book, facts, replace(facts, sees_pauses=False), services, now(), by_hand)
        desk_run.run(self._plan)
        if dag_run.run_type != "asset_triggered" or by_hand:
            book.put(ChangeMark(now()))
        if not any(known.edit for known in book.rows().values()):
            list_loader.save(catalog.listing, catalog.name)
        if faults := _faults(desk_run):
            raise AirflowFailException("\n".join(faults))


def _faults(desk_run: DeskRun) -> list[str]:
    lines = []
    if desk_run.given_up:
        lines.append(
            "Some notices were not delivered. Mend the cause, then clear this task or trigger the desk, "
            "to write to those people alone."
        )
        for one in desk_run.given_up[:_MOST_LINES]:
            lines.append(f"{one.to} did not get {one.subject!r}: {one.problem}")
    if desk_run.unreadable:
        lines.append("Some records cannot be read. All else has been done.")
        lines += [f"{key}: {problem}" for key, problem in list(desk_run.unreadable.items())[:_MOST_LINES]]
    return lines

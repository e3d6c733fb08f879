"""The services that a report's guard uses, implemented for a real Airflow."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_delayjobs.catalog.source_checks import check_source
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import RunDateInTemplates, current_run, map_index, now
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.sdk_backend import SdkRunStates, count_sending, open_book, other_books
from airflow_delayjobs.desk.guard.request import SendRequest, TaskAttempt
from airflow_delayjobs.desk.model.revisions import Claim
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.recipients import RecipientResolver

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.readiness.result import CheckResult
    from airflow_delayjobs.report_list.validation import GoodRow


class _Renderer(RunDateInTemplates, BaseOperator):
    """An operator that only renders templates. It is in no DAG, and never runs."""


def _render(value: Any, context: Any) -> Any:
    """Render a value's templates as our own operators do, whichever operator the context belongs to."""
    return _Renderer(task_id="render").render_template(value, context, context["dag"].get_template_env())


class SdkWorker:
    """Implements the guard's ``Worker`` interface through the Task SDK."""

    def __init__(self, catalog: Catalog, row: GoodRow, context: Any) -> None:
        self._catalog = catalog
        self._row = row
        self._context = context
        self._ti = context["ti"]
        self.book = open_book(catalog.name)
        self.run_states: RunStates = SdkRunStates()

    def request(self) -> SendRequest:
        context, ti = self._context, self._ti
        run, index = current_run(context), map_index(context)
        attempt = TaskAttempt(
            number=ti.try_number,
            max_tries=ti.max_tries,
            run_clears=context["dag_run"].clear_number or 0,
            map_index=None if index < 0 else index,
            map_count=0 if index < 0 else len(task_sdk.task_states(run, [ti.task_id])[ti.task_id]),
        )
        return replace(
            self._catalog.build_request(self._row, run, attempt),
            resumed=task_sdk.is_resuming(context),
            is_built_in_mail=getattr(ti.task, "publishes_receipts", False),
            follows_sensors=ti.task.trigger_rule == "all_success",
            is_test=task_sdk.under_dag_test(),
            is_dry_run=redirect.is_dry_run(),
            pinned=task_sdk.is_bundle_version_pinned(context),
        )

    def now(self) -> datetime:
        return now()

    def sleep(self, seconds: float) -> None:
        if not task_sdk.under_dag_test():  # A test run may have no book at all.
            time.sleep(seconds)

    def load_state(self, key: str) -> Any:
        return self._context["task_state_store"].get(key)

    def save_state(self, key: str, value: Any) -> None:
        self._context["task_state_store"].set(key, value)

    def other_books(self) -> Mapping[str, Book]:
        return other_books(self._catalog.name)

    def claim_states(self, claim: Claim) -> list[str | None]:
        return task_sdk.task_states(claim, [claim.task_id])[claim.task_id]

    def is_sending_elsewhere(self, dag_id: str, task_id: str) -> bool:
        if dag_id != self._ti.dag_id:
            return count_sending(dag_id, task_id) > 0
        # Other mapped task instances may start or end between two counts, which could hide a concurrent run.
        here = count_sending(dag_id, task_id, self._ti.run_id)
        everywhere = count_sending(dag_id, task_id)
        return everywhere > min(here, count_sending(dag_id, task_id, self._ti.run_id))

    def check_source(self, source: str) -> CheckResult | None:
        return check_source(self._catalog, source, self._context) if source in self._catalog.sources else None

    def readers(self) -> list[Person]:
        if getattr(self._ti.task, "mails_readers", False):
            return []
        resolver = RecipientResolver(lambda value: _render(value, self._context))
        people = resolver.people(self._catalog.readers(self._row))
        for entry, error in resolver.failed.items():
            self._ti.task.log.warning(
                "Could not resolve the readers of %s, so they are not recorded: %s", entry, error
            )
        return people

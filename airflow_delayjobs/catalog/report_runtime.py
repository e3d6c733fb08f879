"""Asking a source once, outside its sensor's task: for a report whose answer is old, and for the desk.

A report's worker in a real Airflow.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import RunDateInTemplates, current_run, map_index, now
from airflow_delayjobs.common.sdk.task_sdk import as_current
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.sdk_backend import SdkRunStates, count_sending, open_book, other_books
from airflow_delayjobs.desk.guard.request import SendRequest, TaskAttempt
from airflow_delayjobs.desk.model.revisions import Claim, Receipt
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.recipients import RecipientResolver
from airflow_delayjobs.messaging.transport.sent_log import SentLog
from airflow_delayjobs.readiness.check_errors import result_from_error

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.readiness.result import CheckResult
    from airflow_delayjobs.sensors.base import WaitingSensor
if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.readiness.result import CheckResult
    from airflow_delayjobs.report_list.validation import GoodRow

log = logging.getLogger("airflow.task")


class _Renderer(RunDateInTemplates, BaseOperator):
    """It is in no DAG, and never runs."""


def rendered_sensor(catalog: Catalog, source: str, context: Any) -> WaitingSensor:
    sensor = catalog.make_sensor(source)
    with as_current(context):
        sensor.render_template_fields(context, context["dag"].get_template_env())
    return sensor


def rendered(value: Any, context: Any) -> Any:
    """A value with its templates filled in as for our own tasks, whatever operator the context is of."""
    return _Renderer(task_id="render").render_template(value, context, context["dag"].get_template_env())


def check_source(catalog: Catalog, source: str, context: Any) -> CheckResult:
    try:
        sensor = rendered_sensor(catalog, source, context)
        with as_current(context):
            answer, rule = sensor.check(context, sensor.query_timeout), sensor.size_rule(context)
        return rule.evaluate(answer, None, now()) if rule else answer
    except Exception as error:
        log.warning("Could not ask %s.", source, exc_info=True)
        return result_from_error(error)


def context_at(catalog: Catalog, context: Any, due: datetime) -> Any:
    """The desk's context, as a run of the catalog that is due then would have it."""
    import pendulum
    from airflow.sdk import DAG

    from airflow_delayjobs.timetables.holiday import HolidayTimetable

    timetable = HolidayTimetable(at="00:00", **catalog.calendar)
    dag = DAG(context["dag"].dag_id, schedule=timetable, **catalog.dag_args)
    dag.fileloc = context["dag"].fileloc
    moment = pendulum.instance(due).in_timezone("UTC")
    dates = dict.fromkeys(("logical_date", "data_interval_start", "data_interval_end"), moment)
    return {
        **context,
        **dates,
        "dag": dag,
        "dag_run": context["dag_run"].model_copy(update={**dates, "run_after": moment}),
        "ds": f"{moment:%Y-%m-%d}",
        "ds_nodash": f"{moment:%Y%m%d}",
        "ts": moment.isoformat(),
        "ts_nodash": f"{moment:%Y%m%dT%H%M%S}",
    }


class SdkWorker:
    """A ``desk.worker.Worker``, through the Task SDK."""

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
            map_count=0 if index < 0 else context.get("expanded_ti_count") or index + 1,
        )
        return replace(
            self._catalog.request(self._row, run, attempt),
            resumed=task_sdk.is_resuming(context),
            follows_sensors=ti.task.trigger_rule == "all_success",
            is_test=task_sdk.under_dag_test(),
            is_dry_run=redirect.is_dry_run(),
            pinned=task_sdk.keeps_its_bundle_version(context),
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
        # Other copies of a mapped task may start or end between two counts, which could hide a rival.
        here = count_sending(dag_id, task_id, self._ti.run_id)
        everywhere = count_sending(dag_id, task_id)
        return everywhere > min(here, count_sending(dag_id, task_id, self._ti.run_id))

    def check_source(self, source: str) -> CheckResult | None:
        return check_source(self._catalog, source, self._context) if source in self._catalog.sources else None

    def readers(self) -> list[Person]:
        if getattr(self._ti.task, "mails_readers", False):
            return []
        directory = RecipientResolver(lambda value: rendered(value, self._context))
        people = directory.people(self._catalog.readers(self._row))
        for entry, error in directory.failed.items():
            self._ti.task.log.warning("The book will not have the readers of %s: %s", entry, error)
        return people

    def sent_receipts(self) -> list[Receipt]:
        entries = SentLog(self._context["task_state_store"]).entries if self._is_our_mail else []
        return [
            Receipt(sent.to, sent.at or now(), sent.name, sent.part, file=sent.file, sha256=sent.sha256)
            for sent in entries
            if sent.max_tries == self._ti.max_tries
        ]

    @cached_property
    def _is_our_mail(self) -> bool:
        return getattr(self._ti.task, "publishes_receipts", False)

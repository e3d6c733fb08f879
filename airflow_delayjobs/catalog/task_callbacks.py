"""The hooks that run before and after a catalog's sensors and reports, whatever their operators."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import get_parsing_context
from airflow.sdk.exceptions import AirflowRescheduleException, AirflowSkipException
from airflow.sdk.log import redact

from airflow_delayjobs.catalog.report_runtime import SdkWorker
from airflow_delayjobs.common.run import AIRFLOW_RETRIES
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import current_run, map_index, now
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.sdk_backend import open_book
from airflow_delayjobs.desk.guard.lifecycle import ReportGuard, register_unexpected_run
from airflow_delayjobs.desk.guard.request import GuardAction, is_started_by_desk
from airflow_delayjobs.desk.model.archive_records import UnarchivedDay
from airflow_delayjobs.desk.model.run_states import ERROR_KEY, NOTHING_TO_SEND, SKIP_KEY, SKIPPED_BY_GUARD
from airflow_delayjobs.desk.runtime.archiver import record_archive_fault

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.common.sdk.retries import OwnRetries
    from airflow_delayjobs.report_list.validation import GoodRow

MAKE_UP_TASKS = "delayjobs_tasks"
"""In a make-up run's conf: the sensors and reports that it is for."""
_MAX_ERROR_LENGTH = 500
_MAX_RESUMES = 5
"""How often a mail of ours is resumed after a kill. It is limited, as the report itself may cause them."""
log = logging.getLogger("airflow.task")


def add_hooks(task: Any, before: Any, after: Any = None, skipped: Any = None, failed: Any = None) -> None:
    """Add hooks and callbacks that run before the task's own."""
    task_sdk.prepend_hook(task, "pre_execute", before)
    if after:
        task_sdk.prepend_hook(task, "post_execute", after)
    if skipped:
        task.on_skipped_callback = [skipped, *(task.on_skipped_callback or ())]
    # Only on a worker. Airflow calls it in the DAG processor after a kill, and there it can write nothing.
    if failed and get_parsing_context().task_id:
        task.on_failure_callback = [failed, *(task.on_failure_callback or ())]


def _enter_run(context: Any, book: Book) -> None:
    """Skip a task that a make-up run is not for, and register the run if the desk does not expect it."""
    run, ti, dag_run = current_run(context), context["ti"], context["dag_run"]
    requested_tasks = (dag_run.conf or {}).get(MAKE_UP_TASKS, ())
    never_cleared = ti.try_number == 1 or not dag_run.clear_number or ti.max_tries == AIRFLOW_RETRIES
    if is_started_by_desk(run) and never_cleared and ti.task_id not in requested_tasks:
        raise AirflowSkipException("The desk started this run for other reports.")
    try:
        register_unexpected_run(run, bool(dag_run.clear_number), book, now())
    except Exception as error:
        log.warning("Could not register this run with the desk. Continuing anyway: %r", error)


def publish_error(context: Any) -> None:
    """Publish the task's error for the admins' alert."""
    error = context.get("exception")
    text = one_line(str(redact(f"{type(error).__name__}: {error}")))[:_MAX_ERROR_LENGTH] if error else ""
    if text:
        task_sdk.publish(current_run(context), context["ti"].task_id, ERROR_KEY, text, map_index(context))


def _report_archive_fault(book: Book, error: Exception) -> None:
    try:
        record_archive_fault(book, str(redact(str(error))), now())
    except Exception as book_error:
        log.warning("Could not ask the desk to alert the admins. The next try will: %r", book_error)


@dataclass
class SensorHook:
    """The ``pre_execute`` hook of a catalog's sensor."""

    catalog: str

    def __call__(self, context: Any) -> None:
        _enter_run(context, open_book(self.catalog))


class ReportHooks:
    """Translate the decisions of a ``ReportGuard`` into Airflow's exceptions and XComs."""

    def __init__(self, catalog: Catalog, row: GoodRow, retries: OwnRetries) -> None:
        self._catalog = catalog
        self._row = row
        self._retries = retries
        self._active_guard: ReportGuard | None = None

    def __deepcopy__(self, memo: Any) -> ReportHooks:
        return self

    def before(self, context: Any) -> None:
        self._active_guard = None
        worker = SdkWorker(self._catalog, self._row, context)
        _enter_run(context, worker.book)
        guard = ReportGuard(worker.request(), worker)
        decision = guard.before()
        if decision.action == GuardAction.WAIT:
            log.info("Not yet. %s", decision.reason)
            raise AirflowRescheduleException(now() + decision.retry_delay)
        if decision.action == GuardAction.SKIP:
            task_sdk.publish(current_run(context), context["ti"].task_id, SKIP_KEY, SKIPPED_BY_GUARD)
            raise AirflowSkipException(f"This run does not send the report. {decision.reason}")
        self._active_guard = guard
        task = context["ti"].task
        if task_sdk.under_dag_test():  # Its DAG was not parsed by a worker, so ``add_hooks`` left this out.
            task.on_failure_callback = [self.failed, *(task.on_failure_callback or ())]
        is_resumable = guard.request.is_built_in_mail
        if is_resumable:
            task.sent_before, task.sending = guard.sent_before, guard.start_sending()
            task.warning_language = self._row.language or self._catalog.language
            if archive := self._catalog.archive:
                task.archive = replace(archive, on_error=partial(_report_archive_fault, worker.book))
        self._mark_unarchived(context)  # Now too, since a killed task runs no later hook.
        self._retries.begin(context, extra_tries=_MAX_RESUMES if is_resumable else 0)

    def after(self, context: Any) -> None:
        if self._active_guard:
            self._active_guard.after()
            self._mark_unarchived(context)

    def skipped(self, context: Any) -> None:
        if self._active_guard:
            task_sdk.publish(current_run(context), context["ti"].task_id, SKIP_KEY, NOTHING_TO_SEND)
            self._retries.reset(context)  # Airflow runs it again if it leaves its DAG and comes back.

    def failed(self, context: Any) -> None:
        if self._active_guard:
            self._active_guard.failed()
            self._mark_unarchived(context)
        publish_error(context)

    def _mark_unarchived(self, context: Any) -> None:
        """Have the desk export this run date's receipts, even if it no longer follows that day."""
        if not self._catalog.archive:
            return
        try:
            open_book(self._catalog.name).put(UnarchivedDay(now()), current_run(context).date)
        except Exception as error:
            log.warning("Could not mark the run date for the archive. Continuing anyway: %r", error)

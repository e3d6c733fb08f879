"""Shared code of the tasks that send mail: their state between tries, and their retry schedule."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import RunDateInTemplates, current_run, now
from airflow_delayjobs.common.sdk.durable_task_store import DurableTaskStore, TaskStore
from airflow_delayjobs.common.sdk.retries import retry_until_begun
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, MailState, NoticeSummary
from airflow_delayjobs.messaging.transport.message import Message, message_id
from airflow_delayjobs.messaging.transport.recipients import RecipientResolver
from airflow_delayjobs.messaging.transport.send_loop import SendResult, next_retry_time, send_messages
from airflow_delayjobs.messaging.transport.sent_log import SentLog, SentMessage
from airflow_delayjobs.messaging.transport.smtp import deployment_id

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.common.run import Run

_STORE_KEY = "delayjobs_mail"

_TASK_DEFAULTS = {
    "retries": 5,
    "retry_delay": timedelta(seconds=10),
    "retry_exponential_backoff": 2,
    "retry_policy": None,
    "email_on_retry": False,
    "on_retry_callback": None,
    "execution_timeout": None,
    "depends_on_past": False,
    "wait_for_downstream": False,
    "pool": None,
    "pool_slots": 1,
    "max_active_tis_per_dag": None,
    "max_active_tis_per_dagrun": None,
}
"""These override a DAG's default_args, which are meant for its reports. The retries cover a killed worker."""


class MailTask(RunDateInTemplates, BaseOperator):
    """Base class of the delay and completion tasks.

    ``to``, ``subject`` and ``body`` are not template fields, because Airflow would fail the task on a bad
    template. ``delayjobs_role`` is one, because only template fields reach the serialized DAG, where the
    Delays page reads it.
    """

    template_fields: Sequence[str] = ("delayjobs_role",)
    ui_color = "#fdf0d5"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**_TASK_DEFAULTS, **kwargs})
        self.own_retries = retry_until_begun(self)

    def _build_resolver(self, context: Context) -> RecipientResolver:
        environment = self.get_template_env()
        return RecipientResolver(lambda content: self.render_template(content, context, environment))

    def _send(
        self,
        messages: Iterable[Message],
        sent_log: SentLog,
        resolver: RecipientResolver,
        smtp_conn_id: str,
        from_email: str | None,
    ) -> SendResult:
        def record(message: Message) -> None:
            sent_log.add(SentMessage(message.to.address, message.to.name, message.reports))

        result = send_messages(messages, record, smtp_conn_id, from_email, self.dag_id)
        result.failed |= resolver.failed
        return result

    def _publish_summary(
        self, run: Run, sensors: list[str], late: list[str], sent_log: SentLog, result: SendResult
    ) -> None:
        summary = NoticeSummary(sensors, late, last_notices(sent_log.entries), len(result.failed))
        task_sdk.publish(run, self.task_id, NOTICES_KEY, summary.to_stored())


def read_notice_summary(context: Context, task_id: str) -> NoticeSummary:
    """Read another mail task's summary of this run.

    Fall back on its state store, because in Airflow 3.4 a clear or a retry deletes the XCom.
    """
    if stored := task_sdk.read_published(current_run(context), task_id, NOTICES_KEY):
        return NoticeSummary.from_stored(stored)
    store = DurableTaskStore(context, of=task_id)
    return NoticeSummary(
        late_reports=mail_state(store).late_reports, told=last_notices(SentLog(store).entries)
    )


def last_notices(entries: Iterable[SentMessage]) -> dict[str, SentMessage]:
    """Return, by recipient, the latest kind of notice that was sent for each report."""
    latest: dict[str, SentMessage] = {}
    for sent in entries:
        first = latest.get(sent.key, sent)
        latest[sent.key] = replace(first, reports=first.reports | sent.reports)
    return latest


def notice_id(run: Run, task_id: str, recipient: str, kind: str, reports: Iterable[str] = ()) -> str:
    return message_id(deployment_id(), run.dag_id, run.run_id, task_id, recipient, kind, sorted(reports))


def mail_state(store: TaskStore, **changes: Any) -> MailState:
    """Save any given changes to the task's state, and return the state."""
    stored = store.get(_STORE_KEY)
    before = MailState.from_stored(stored) if stored else MailState()
    if (state := replace(before, **changes)) != before:
        store.set(_STORE_KEY, state.to_stored(), retention=task_sdk.never_expire())
    return state


def next_try(
    context: Context, store: TaskStore, result: SendResult, retry_window: timedelta | None = None
) -> datetime | None:
    """Return when to retry, or None if nothing can be retried or the outage has lasted too long."""
    state = mail_state(store)
    if not result.is_retryable:
        if state.outage_since:
            mail_state(store, outage_since=None, outage_max_tries=None)
        return None
    max_tries = context["ti"].max_tries  # Clearing the task raises this, which restarts the retry window.
    if result.sent or state.outage_max_tries != max_tries:
        state = mail_state(store, outage_since=now(), outage_max_tries=max_tries)
    if retry_at := next_retry_time(
        state.outage_since or now(), now(), retry_window, bool(result.sender_fault)
    ):
        context["task"].log.info("Trying again in %d seconds.", round((retry_at - now()).total_seconds()))
    return retry_at

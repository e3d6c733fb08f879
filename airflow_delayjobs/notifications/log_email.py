"""Mail a task's log."""

from __future__ import annotations

import copy
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseNotifier
from markupsafe import Markup

from airflow_delayjobs.common.sdk.context import RunDateInTemplates, now
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.attachments.formats import MEGABYTE
from airflow_delayjobs.messaging.attachments.task_log import (
    TaskLog,
    failed_tasks,
    log_text,
    mask_secrets,
    redact,
    run_link,
)
from airflow_delayjobs.messaging.transport.addresses import Person, parse_people
from airflow_delayjobs.messaging.transport.message import Message, html_from_text, message_id
from airflow_delayjobs.messaging.transport.recipients import (
    RecipientResolver,
    To,
    connection_ids,
    parse_mail_to,
)
from airflow_delayjobs.messaging.transport.send_loop import SendResult, next_retry_time, send_messages
from airflow_delayjobs.messaging.transport.smtp import SendError

if TYPE_CHECKING:
    from airflow.sdk import Context

_MAX_LOGS = 5
_MAX_LOG_MB = 10
_MAX_ERROR_LENGTH = 500
_RETRY_WINDOW = timedelta(seconds=4)  # Airflow never retries a callback, and allows it 20 seconds.
_OUTCOMES = {
    "success": "succeeded",
    "failed": "failed",
    "skipped": "was skipped",
    "up_for_retry": "failed, and will be retried",
    "running": "started",
}
_LINK = Markup('<p style="margin:0 0 6px 20px"><a href="{}">{}</a></p>')


class LogEmailNotifier(RunDateInTemplates, BaseNotifier):
    """Mails a task's log as an attachment, with secrets masked and a link to the UI.

    As a DAG callback, it mails the logs of the failed tasks or, if there are none, of the last task.

    :param to: Addresses, ``SqlRecipients``, or a list of these (templated).
    :param subject: Replaces the default subject, "<DAG>: <task> failed" (templated).
    :param max_log_mb: The size limit. Only the end of a larger log is sent.
    :param smtp_conn_id: The connection to the mail server.
    :param from_email: The sender. Defaults to the connection's sender.
    """

    template_fields: Sequence[str] = ("smtp_conn_id", "from_email", "recipient_conn_ids")

    def __init__(
        self,
        to: To,
        *,
        subject: str | None = None,
        max_log_mb: float = 1,
        smtp_conn_id: str = "smtp_default",
        from_email: str | None = None,
    ) -> None:
        if type(max_log_mb) not in (int, float) or not 0 < max_log_mb <= _MAX_LOG_MB:
            raise ValueError(
                f"max_log_mb={max_log_mb!r} must be a number above 0, and {_MAX_LOG_MB} at most."
            )
        if from_email and "{{" not in from_email:
            parse_people(from_email, "from_email")
        self.to = parse_mail_to(to)
        self.recipient_conn_ids = connection_ids(self.to)
        self.subject = subject
        self.max_log_mb = max_log_mb
        self.smtp_conn_id = smtp_conn_id
        self.from_email = from_email
        super().__init__()

    def __call__(self, *args: Any) -> None:
        """Call a copy, because Airflow renders a notifier in place and one notifier may serve many runs."""
        BaseNotifier.__call__(copy.copy(self), dict(args[0]))

    def get_template_env(self, dag: Any = None) -> Any:
        """Ignore a serialized DAG, which ``dag.test()`` passes to DAG callbacks: it has no environment."""
        return super().get_template_env(dag if hasattr(dag, "get_template_env") else None)

    def notify(self, context: Context) -> None:
        """Send the mail, and raise ``RuntimeError`` if the subject or any recipient failed.

        :param context: The context of the task or DAG callback.
        """
        environment = self.get_template_env(context["dag"])
        resolver = RecipientResolver(lambda value: self.render_template(value, context, environment))
        people = resolver.people(self.to)
        problems = SendResult(failed=resolver.failed).problems()
        subject = None
        try:
            subject = self.subject and str(resolver.render(self.subject))
        except Exception as error:  # Send the alert anyway, with the default subject.
            problems.append(f"Could not render subject={self.subject!r}: {error}")
        with tempfile.TemporaryDirectory(prefix="delayjobs-") as folder:
            messages = list(map(self._message_factory(context, subject, Path(folder)), people))
            problems += self._send(messages, context["dag"].dag_id).problems()
        if problems:
            raise RuntimeError("\n".join(problems))

    def _send(self, messages: list[Message], dag_id: str) -> SendResult:
        started_at = now()
        rejected: dict[str, SendError] = {}
        while True:
            result = send_messages(messages, lambda _: None, self.smtp_conn_id, self.from_email, dag_id)
            rejected |= {
                to: error for to, error in result.failed.items() if error.sender_fault or not error.temporary
            }
            messages = [
                message for message in messages if message.to.address in result.failed.keys() - rejected
            ]
            if not (messages and (retry_at := next_retry_time(started_at, now(), _RETRY_WINDOW))):
                return SendResult(failed=rejected | result.failed)
            time.sleep(max((retry_at - now()).total_seconds(), 0))

    def _message_factory(
        self, context: Context, subject: str | None, folder: Path
    ) -> Callable[[Person], Message]:
        dag = context["dag"]
        origin, outcome, logs = _describe_event(context)
        title = f"{dag.dag_display_name}: {origin} {_OUTCOMES.get(outcome, 'ended')}"
        details = [f"Run: {context['run_id']}", *_describe_cause(context)]
        links = (
            [] if _is_task_callback(context) else [("Open the run", run_link(dag.dag_id, context["run_id"]))]
        )
        files: list[tuple[str, Path]] = []
        notes = []
        shown = [log if log.try_number else log.latest() for log in logs[:_MAX_LOGS]]
        for index, log in enumerate(shown):
            links.append((f"Open the log of {log.name}", log.link))
            name, path = f"{log.name}.try-{log.try_number}.log", folder / str(index)
            try:
                note = self._write_attachment(log, path, int(self.max_log_mb * MEGABYTE / len(shown)))
            except Exception as error:  # Send the alert without this log.
                notes.append(f"The log of {log.name} is not attached: {error}")
            else:
                notes.append(f"The log of {log.name}, try {log.try_number}, is attached.{note}")
                files.append((name, path))
        if remaining := len(logs) - len(shown):
            notes.append(f"{remaining} more failed: see the run.")
        summary = mask_secrets("\n\n".join([title, "\n".join(details), "\n".join(notes)]), redact)
        text = summary + "".join(f"\n\n{label}:\n{url}" for label, url in links)
        anchors = Markup().join(_LINK.format(url, f"{label} in Airflow") for label, url in links)
        html = html_from_text(summary, {"success": "ready", "failed": "not_coming"}.get(outcome, ""), anchors)
        title = mask_secrets(subject or title, redact)
        return lambda to: Message(to, message_id(uuid.uuid4().hex), title, text, html, files=files)

    def _write_attachment(self, log: TaskLog, path: Path, max_bytes: int) -> str:
        """Write the log to ``path``. Return a note for the reader if it was truncated."""
        if "exception" in log.context:  # Only the task's own process sets this key, possibly to None.
            log.flush()
        if not (files := log.files()):
            raise FileNotFoundError("it is not on the machine that sent this mail.")
        text, omitted = log_text(files, max_bytes, redact)
        note = f"The first {omitted:,} bytes are left out; the whole log is in Airflow." if omitted else ""
        path.write_text((note and f"[{note}]\n") + text, "utf-8", errors="replace")
        return note and f" {note}"


def _is_task_callback(context: Context) -> bool:
    return "ti" in context and "reason" not in context


def _describe_event(context: Context) -> tuple[str, str, list[TaskLog]]:
    """Return what the callback is about (a task or the run), its state, and the logs to attach."""
    if _is_task_callback(context):
        log = TaskLog.own(context)
        # A task whose worker was lost is reported by the DAG processor, which gives it no state.
        state = getattr(context["ti"], "state", None) or "failed"
        return log.name, getattr(state, "value", state), [log]
    reason = context.get("reason")
    outcome = "ended" if reason is None else "success" if reason == "success" else "failed"
    if "ti" not in context:
        return "the run", outcome, []
    failed = failed_tasks(context) if outcome == "failed" else []
    return "the run", outcome, failed or [TaskLog.own(context)]


def _describe_cause(context: Context) -> list[str]:
    if error := context.get("exception"):
        # Mask before truncating, because half a secret would not be recognised.
        text = one_line(mask_secrets(f"{type(error).__name__}: {error}", redact))
        return [f"Error: {text[:_MAX_ERROR_LENGTH]}{'…' if len(text) > _MAX_ERROR_LENGTH else ''}"]
    reason = context.get("reason")
    return [f"Reason: {reason.replace('_', ' ')}"] if reason and reason != "success" else []

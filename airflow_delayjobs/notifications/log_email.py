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

_MOST_LOGS = 5
_MOST_MB = 10
_ERROR_CHARACTERS = 500
_PATIENCE = timedelta(seconds=4)  # Airflow never runs a callback again, and a worker gives it 20 seconds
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

    As a DAG's callback, it mails the logs of the tasks that failed, or else of the last task.

    :param to: Addresses, ``SqlRecipients``, or a list of these (templated).
    :param subject: In place of "<DAG>: <task> failed" (templated).
    :param max_log_mb: Of a larger log, only the end is sent.
    :param smtp_conn_id: The mail server's connection.
    :param from_email: The sender; by default the connection's.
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
        if type(max_log_mb) not in (int, float) or not 0 < max_log_mb <= _MOST_MB:
            raise ValueError(f"max_log_mb={max_log_mb!r} must be a number above 0, and {_MOST_MB} at most.")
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
        """Airflow renders a notifier in place, and one notifier may serve many runs in one process."""
        BaseNotifier.__call__(copy.copy(self), dict(args[0]))

    def get_template_env(self, dag: Any = None) -> Any:
        """``dag.test()`` gives a DAG's callback the serialized DAG, which has no templates of its own."""
        return super().get_template_env(dag if hasattr(dag, "get_template_env") else None)

    def notify(self, context: Context) -> None:
        environment = self.get_template_env(context["dag"])
        directory = RecipientResolver(lambda value: self.render_template(value, context, environment))
        people = directory.people(self.to)
        faults = SendResult(failed=directory.failed).problems()
        subject = None
        try:
            subject = self.subject and str(directory.render(self.subject))
        except Exception as error:  # the alert matters more than its subject
            faults.append(f"Could not render subject={self.subject!r}: {error}")
        with tempfile.TemporaryDirectory(prefix="delayjobs-") as folder:
            faults += self._send(list(map(self._prepare(context, subject, Path(folder)), people))).problems()
        if faults:
            raise RuntimeError("\n".join(faults))

    def _send(self, letters: list[Message]) -> SendResult:
        began = now()
        refused: dict[str, SendError] = {}
        while True:
            result = send_messages(letters, lambda _: None, self.smtp_conn_id, self.from_email)
            refused |= {to: error for to, error in result.failed.items() if not error.temporary}
            letters = [one for one in letters if one.to.address in result.failed.keys() - refused]
            if not (letters and (moment := next_retry_time(began, now(), _PATIENCE))):
                return SendResult(failed=refused | result.failed)
            time.sleep(max((moment - now()).total_seconds(), 0))

    def _prepare(self, context: Context, subject: str | None, folder: Path) -> Callable[[Person], Message]:
        dag = context["dag"]
        what, outcome, logs = _event(context)
        title = f"{dag.dag_display_name}: {what} {_OUTCOMES.get(outcome, 'ended')}"
        facts = [f"Run: {context['run_id']}", *_cause(context)]
        links = [] if _is_task(context) else [("Open the run", run_link(dag.dag_id, context["run_id"]))]
        files: list[tuple[str, Path]] = []
        notes = []
        shown = [log if log.try_number else log.latest() for log in logs[:_MOST_LOGS]]
        for index, log in enumerate(shown):
            links.append((f"Open the log of {log.name}", log.link))
            name, path = f"{log.name}.try-{log.try_number}.log", folder / str(index)
            try:
                note = self._write(log, path, int(self.max_log_mb * MEGABYTE / len(shown)))
            except Exception as error:  # the alert goes without it
                notes.append(f"The log of {log.name} is not attached: {error}")
            else:
                notes.append(f"The log of {log.name}, try {log.try_number}, is attached.{note}")
                files.append((name, path))
        if more := len(logs) - len(shown):
            notes.append(f"{more} more failed: see the run.")
        words = mask_secrets("\n\n".join([title, "\n".join(facts), "\n".join(notes)]), redact)
        text = words + "".join(f"\n\n{label}:\n{url}" for label, url in links)
        anchors = Markup().join(_LINK.format(url, f"{label} in Airflow") for label, url in links)
        html = html_from_text(words, {"success": "ready", "failed": "not_coming"}.get(outcome, ""), anchors)
        title = mask_secrets(subject or title, redact)
        return lambda to: Message(to, message_id(uuid.uuid4().hex), title, text, html, files=files)

    def _write(self, log: TaskLog, path: Path, most: int) -> str:
        """Write the attachment, and return what its reader must know."""
        if "exception" in log.context:  # only the task's own process sets it, if only to None
            log.flush()
        if not (files := log.files()):
            raise FileNotFoundError("it is not on the machine that sent this mail.")
        text, left_out = log_text(files, most, redact)
        note = f"The first {left_out:,} bytes are left out; the whole log is in Airflow." if left_out else ""
        path.write_text((note and f"[{note}]\n") + text, "utf-8", errors="replace")
        return note and f" {note}"


def _is_task(context: Context) -> bool:
    return "ti" in context and "reason" not in context


def _event(context: Context) -> tuple[str, str, list[TaskLog]]:
    """What ended, in what state, and whose logs tell of it."""
    if _is_task(context):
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


def _cause(context: Context) -> list[str]:
    if error := context.get("exception"):
        # Masked before it is cut: no mask knows half a secret.
        text = one_line(mask_secrets(f"{type(error).__name__}: {error}", redact))
        return [f"Error: {text[:_ERROR_CHARACTERS]}{'…' if len(text) > _ERROR_CHARACTERS else ''}"]
    reason = context.get("reason")
    return [f"Reason: {reason.replace('_', ' ')}"] if reason and reason != "success" else []

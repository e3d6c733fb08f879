"""What the delay and completion tasks share: their own retry rules, and sending person by person."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.execution_time.context import NEVER_EXPIRE

from airflow_delayjobs.common.run_context import RunDateInTemplates, now
from airflow_delayjobs.common.stored import stamp, unstamp
from airflow_delayjobs.sending.recipients import Directory

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.common.runs import Run
    from airflow_delayjobs.notices.wording import Notice
    from airflow_delayjobs.sending.people import Person
    from airflow_delayjobs.sending.sent import Ledger

_STORE_KEY = "delayjobs_mail"
_OUTAGE = timedelta(hours=1)
_PAUSES = (timedelta(seconds=15), timedelta(minutes=5))

# These replace a DAG's default_args, which are meant for its reports. The retries are for a killed worker.
_OWN_DEFAULTS = {
    "retries": 5,
    "retry_delay": timedelta(seconds=10),
    "retry_exponential_backoff": 2,
    "retry_policy": None,
    "email_on_retry": False,
    "on_retry_callback": None,
    "execution_timeout": None,
    "depends_on_past": False,
    "wait_for_downstream": False,
}


@dataclass(frozen=True)
class Letter:
    person: Person
    notice: Notice
    id: str
    record: dict[str, Any]
    """What goes into the ledger once it is sent."""
    subject: str | None = None
    body: str | None = None
    reply_to_id: str | None = None


@dataclass
class Round:
    """What did not go, as lines for the log."""

    failed: list[str] = field(default_factory=list)
    to_retry: list[str] = field(default_factory=list)


class MailTask(RunDateInTemplates, BaseOperator):
    """``to``, ``subject`` and ``body`` are not template fields: Airflow would fail the task on a bad one."""

    template_ext: Sequence[str] = (".sql",)
    ui_color = "#fdf0d5"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**_OWN_DEFAULTS, **kwargs})

    def _directory(self, context: Context) -> Directory:
        environment = self.get_template_env()
        return Directory(lambda content: self.render_template(content, context, environment))

    def _message_id(
        self, run: Run, task_id: str, person: Person, kind: str, reports: Sequence[str] = ()
    ) -> str:
        from airflow_delayjobs.sending.message import message_id
        from airflow_delayjobs.sending.smtp import deployment

        return message_id(deployment(), run.dag_id, run.run_id, task_id, person.key, kind, sorted(reports))

    def _deliver(
        self,
        context: Context,
        letters: Iterable[Letter],
        ledger: Ledger,
        directory: Directory,
        smtp_conn_id: str,
        from_email: str | None,
    ) -> Round:
        """Send, then record, person by person, over one connection."""
        from airflow_delayjobs.sending.smtp import MailError, SmtpSession

        result = Round(list(directory.faults), list(directory.outages.values()))
        for problem in result.failed + result.to_retry:
            self.log.warning("%s", problem)
        general: MailError | None = None
        with SmtpSession(smtp_conn_id, from_email) as smtp:
            for letter in letters:
                fault = general
                try:
                    if not general:
                        smtp.send(self._compose(context, letter, smtp.sender))
                except MailError as error:
                    fault, general = error, None if error.personal else error
                    self.log.warning("Could not write to %s. %s", letter.person.address, error)
                if fault:
                    (result.to_retry if fault.temporary else result.failed).append(
                        f"{letter.person.address}: {fault}"
                    )
                else:
                    ledger.add(to=letter.person.address, name=letter.person.name, **letter.record)
                    self.log.info("Told %s: %s", letter.person.address, letter.notice.subject())
        return result

    def _compose(self, context: Context, letter: Letter, sender: Person) -> Any:
        from airflow_delayjobs.sending.message import build_message, html_from_text
        from airflow_delayjobs.sending.smtp import MailError

        variables = {**context, **letter.notice.variables(), "name": letter.person.name}
        text = self._fill(letter.body, variables) or letter.notice.body()
        try:
            return build_message(
                sender=sender,
                to=letter.person,
                subject=self._fill(letter.subject, variables) or letter.notice.subject(),
                text=text,
                html=html_from_text(text, letter.notice.kind),
                id=letter.id,
                reply_to_id=letter.reply_to_id,
            )
        except ValueError as error:  # such as a domain that has no IDNA form
            raise MailError(str(error), temporary=False, personal=True) from error

    def _fill(self, template: str | None, variables: dict[str, Any]) -> str | None:
        if not template:
            return None
        try:
            return self.dag.get_template_env(force_sandboxed=True).from_string(template).render(variables)
        except Exception as error:
            self.log.error("Using the standard wording, as the template %r failed: %s", template, error)
            return None

    def _retry_at(self, context: Context, state: dict[str, Any], result: Round) -> datetime | None:
        """When to try again; None if there is no need, or the outage has lasted too long."""
        if not result.to_retry:
            return None
        max_tries = context["ti"].max_tries  # a clear raises it, and so starts a new hour
        if state.get("outage_max_tries") != max_tries:
            self._save(context, state, outage_since=now().isoformat(), outage_max_tries=max_tries)
        lasted = now() - datetime.fromisoformat(state["outage_since"])
        if lasted >= _OUTAGE:
            return None
        pause = min(max(lasted / 3, _PAUSES[0]), _PAUSES[1])
        self.log.info("Trying again in %d seconds.", pause.total_seconds())
        return now() + pause

    def _state(self, context: Context) -> dict[str, Any]:
        stored = context["task_state_store"].get(_STORE_KEY)
        return unstamp(stored, "mail task state") if stored else {}

    def _save(self, context: Context, state: dict[str, Any], **changes: Any) -> None:
        if any(state.get(name) != value for name, value in changes.items()):
            state.update(changes)
            context["task_state_store"].set(_STORE_KEY, stamp(state), retention=NEVER_EXPIRE)


def check_template(template: Any, argument: str) -> None:
    if not isinstance(template, str):
        raise ValueError(f"{argument}={template!r} must be a text, which may be a Jinja template.")
    if error := _syntax_error(template):
        raise ValueError(f"{argument}={template!r} is not a valid Jinja template: {error}")


@cache
def _syntax_error(template: str) -> str | None:
    from jinja2 import Environment, TemplateSyntaxError

    try:
        Environment(extensions=["jinja2.ext.do"]).parse(template)
    except TemplateSyntaxError as error:
        return str(error)
    return None

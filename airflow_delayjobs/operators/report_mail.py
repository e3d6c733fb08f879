"""The base class of the operators that mail or save a report's files."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_delayjobs.common.sdk.context import RunDateInTemplates, current_run
from airflow_delayjobs.common.sdk.durable_task_store import with_store_inlet
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.domains import list_refused
from airflow_delayjobs.messaging.transport.recipients import To, connection_ids
from airflow_delayjobs.operators.report_arguments import check_limits, check_mail, parse_folder, parse_readers
from airflow_delayjobs.operators.report_sender import ReportSender
from airflow_delayjobs.readiness.files.location import FileLocation

if TYPE_CHECKING:
    from os import PathLike

    from airflow.sdk import Context, ObjectStoragePath

    from airflow_delayjobs.desk.guard.sending import Sending
    from airflow_delayjobs.messaging.attachments.archive import Archive
    from airflow_delayjobs.messaging.attachments.audience import BurstTo, Reader
    from airflow_delayjobs.messaging.attachments.parts import Parts, Values


class ReportMailOperator(RunDateInTemplates, BaseOperator):
    """A subclass makes the files in ``produce``, and ``ReportSender`` does the rest."""

    template_fields: Sequence[str] = (
        "subject",
        "body",
        "save_to",
        "save_conn_id",
        "smtp_conn_id",
        "from_email",
        "recipient_conn_ids",
        "refused_addresses",
    )
    publishes_receipts = True
    mails_readers = True
    """False for a task that only saves its file."""
    sent_before: Collection[str] = ()
    """The recipients who have received the report from any run. A catalog sets this."""
    sending: Sending | None = None
    """The report's revision in the book. A catalog sets this."""
    warning_language = "en"
    """The language of the warning that the report lacks its data. A catalog sets this."""
    archive: Archive | None = None
    """Where each file is stored before it is sent. A catalog sets this."""

    def __init__(
        self,
        *,
        to: To | BurstTo | None,
        subject: str | None,
        body: str | None,
        burst: str | None,
        save_to: str | PathLike[str] | ObjectStoragePath | None,
        if_empty: str,
        max_attachment_mb: float,
        smtp_conn_id: str,
        from_email: str | None,
        **kwargs: Any,
    ) -> None:
        shares = parse_readers(to, burst, save_to)
        if shares:
            check_mail(subject, from_email)
        check_limits(if_empty, max_attachment_mb)
        folder, folder_conn_id = parse_folder(save_to)
        super().__init__(**kwargs)
        self.inlets = with_store_inlet(self.inlets)
        self.shares = shares
        self.to = [share.entry for share in shares]
        self.refused_addresses = list_refused(self.to, self.dag_id)
        self.mails_readers = bool(shares)
        self.recipient_conn_ids = connection_ids(self.to)
        self.burst = burst and burst.strip()
        self.saves = save_to is not None  # A template may still render as None.
        self.save_to = folder
        self.save_conn_id = folder_conn_id
        self.subject = subject
        self.body = body
        self.if_empty = if_empty
        self.max_attachment_mb = max_attachment_mb
        # Empty if no mail is sent, so that the ``check`` command does not require the connection.
        self.smtp_conn_id = smtp_conn_id if shares or redirect.is_enabled() else ""
        self.from_email = from_email

    def produce(
        self, parts: Parts, readers: Sequence[Reader], wanted: Sequence[Values], context: Context
    ) -> None:
        """Make the files, and add a part or an error to ``parts`` for each set of values in ``wanted``.

        :param readers: All readers, including those whom an earlier try has mailed.
        """
        raise NotImplementedError

    def get_openlineage_facets_on_start(self) -> Any:
        """Describe what ``produce`` reads."""
        raise NotImplementedError

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """Add the mail and the folder as outputs, if the task has really delivered to them."""
        from airflow_delayjobs.readiness.lineage import file_dataset, mail_dataset

        lineage = self.get_openlineage_facets_on_start()
        if task_instance.state != "success" or redirect.is_enabled():
            return lineage
        if self.mails_readers:
            lineage.outputs.append(mail_dataset(self.dag_id, self.task_id))
        if self.saves:
            folder = FileLocation.parse(str(self.save_to).strip().removesuffix("/"), self.save_conn_id)
            lineage.outputs.append(file_dataset(folder))
        return lineage

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        self.execute(context)

    def execute(self, context: Context) -> None:
        sender = ReportSender(self, context)
        if retry_at := sender.run():
            from airflow.providers.standard.triggers.temporal import DateTimeTrigger

            self.log.info("Leaving the worker until %s.", current_run(context).format_time(retry_at))
            self.defer(trigger=DateTimeTrigger(retry_at), method_name="execute")
        if sender.result.failed:
            raise RuntimeError("\n".join(["Not everyone has the mail.", *sender.result.problems()]))

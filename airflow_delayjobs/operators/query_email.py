"""Mail a query's result, or save it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_delayjobs.common.sdk.context import RunDateInTemplates, current_run
from airflow_delayjobs.common.sql.query import Parameters, check_arguments
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.recipients import To, connection_ids, sql_template
from airflow_delayjobs.operators.query_arguments import (
    check_file,
    check_mail,
    parse_folder,
    parse_readers,
    parse_sheets,
)
from airflow_delayjobs.operators.query_execution import QuerySender

if TYPE_CHECKING:
    from os import PathLike

    from airflow.sdk import Context, ObjectStoragePath

    from airflow_delayjobs.messaging.attachments.audience import BurstTo


class QueryEmailOperator(RunDateInTemplates, BaseOperator):
    """Mails a query's full result as CSV or XLSX, in a separate message to each recipient.

    The task waits for a busy mail server. A retry mails only the recipients who do not have the result yet.
    Clearing the task mails everyone again, marked "Sent again". In a catalog's reissue, the mail is marked
    "Corrected" and gives the reason.

    :param conn_id: Any common-sql connection.
    :param sql: A query or a ``.sql`` file, or a dict from sheet names to these (templated).
    :param to: Addresses, ``SqlRecipients``, or a list of these (templated). With ``burst``, a dict from
        values to these, where "*" gets all rows, or a ``SqlRecipients`` whose second column has the values.
    :param subject: The subject. Required with ``to`` (templated).
    :param body: Plain text, shown above the result (templated).
    :param parameters: Query parameters for the database driver, passed to every sheet's query (templated).
    :param attachment: The file name, which ends in ``.csv`` or ``.xlsx`` (templated).
    :param burst: A column that every sheet has. Each recipient gets only the rows with their values in it.
    :param save_to: A folder in any ``ObjectStoragePath`` store, in which to save the file (templated).
        ``%Y``, ``%m`` and ``%d`` are the run date's year, month and day.
    :param if_empty: What to do when no sheet has rows: "send" the mail anyway, or "skip" it.
    :param max_rows: Fail if a query returns more rows than this.
    :param max_attachment_mb: Fail if a mailed file is larger than this. The default keeps a mail just under
        25 MB.
    :param smtp_conn_id: The connection to the mail server.
    :param from_email: The sender. Defaults to the connection's sender.
    """

    template_fields: Sequence[str] = (
        "conn_id",
        "sql",
        "parameters",
        "subject",
        "body",
        "attachment",
        "save_to",
        "save_conn_id",
        "smtp_conn_id",
        "from_email",
        "recipient_conn_ids",
    )
    template_fields_renderers = {"sql": "sql", "parameters": "json"}
    publishes_receipts = True
    mails_readers = True
    """False for a task that only saves its file."""
    sent_before: Collection[str] = ()
    """The recipients who have received the report from any run. A catalog sets this."""

    def __init__(
        self,
        *,
        conn_id: str,
        sql: str | Mapping[str, str],
        to: To | BurstTo | None = None,
        subject: str | None = None,
        body: str | None = None,
        parameters: Parameters = None,
        attachment: str = "results.csv",
        burst: str | None = None,
        save_to: str | PathLike[str] | ObjectStoragePath | None = None,
        if_empty: str = "send",
        max_rows: int = 1_000_000,
        max_attachment_mb: float = 18,
        smtp_conn_id: str = "smtp_default",
        from_email: str | None = None,
        **kwargs: Any,
    ) -> None:
        sheets = parse_sheets(sql)
        for query in sheets.values():
            check_arguments(conn_id, query, parameters)
        shares = parse_readers(to, burst, save_to)
        if shares:
            check_mail(subject, from_email)
        check_file(attachment, len(sheets), if_empty, max_rows, max_attachment_mb)
        folder, folder_conn_id = parse_folder(save_to)
        super().__init__(**kwargs)
        self.conn_id = conn_id
        templates = {name: sql_template(query) for name, query in sheets.items()}
        self.sql = templates if isinstance(sql, Mapping) else sql_template(sql)
        self.shares = shares
        self.to = [share.entry for share in shares]
        self.mails_readers = bool(shares)
        self.recipient_conn_ids = connection_ids(self.to)
        self.burst = burst and burst.strip()
        self.saves = save_to is not None  # A template may still render as None.
        self.save_to = folder
        self.save_conn_id = folder_conn_id
        self.subject = subject
        self.body = body
        self.parameters = parameters
        self.attachment = attachment
        self.if_empty = if_empty
        self.max_rows = max_rows
        self.max_attachment_mb = max_attachment_mb
        # Empty if no mail is sent, so that the ``check`` command does not require the connection.
        self.smtp_conn_id = smtp_conn_id if shares or redirect.is_enabled() else ""
        self.from_email = from_email

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        self.execute(context)

    def execute(self, context: Context) -> None:
        sender = QuerySender(self, context)
        if retry_at := sender.run():
            from airflow.providers.standard.triggers.temporal import DateTimeTrigger

            self.log.info("Leaving the worker until %s.", current_run(context).format_time(retry_at))
            self.defer(trigger=DateTimeTrigger(retry_at), method_name="execute")
        if sender.result.failed:
            raise RuntimeError("\n".join(["Not everyone has the mail.", *sender.result.problems()]))

"""Mail a query's result, or save it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sql.query import Parameters, check_arguments, stream_rows
from airflow_delayjobs.messaging.attachments.burst_rows import BurstRows
from airflow_delayjobs.messaging.attachments.files import ResultWriter
from airflow_delayjobs.messaging.attachments.formats import QueryResult, file_name
from airflow_delayjobs.messaging.transport.recipients import To, sql_template
from airflow_delayjobs.operators.report_arguments import check_result_file, parse_sheets
from airflow_delayjobs.operators.report_mail import ReportMailOperator

if TYPE_CHECKING:
    from os import PathLike

    from airflow.sdk import Context, ObjectStoragePath

    from airflow_delayjobs.messaging.attachments.audience import BurstTo, Reader
    from airflow_delayjobs.messaging.attachments.parts import Parts, Values

log = logging.getLogger("airflow.task")


class QueryEmailOperator(ReportMailOperator):
    """Mails a query's full result as CSV or XLSX, in a separate message to each recipient.

    The task waits for a busy mail server. A retry mails only the recipients who do not have the result yet.
    Clearing the task mails everyone again, marked "Sent again". In a catalog's reissue, the mail is marked
    "Corrected" and gives the reason.

    :param conn_id: Any common-sql connection. The task sends no commit, but BigQuery, Databricks, Snowflake
        and Trino commit each statement themselves.
    :param sql: A query or a ``.sql`` file, or a dict from sheet names to these (templated).
    :param to: Addresses, ``SqlRecipients``, or a list of these (templated). With ``burst``, a dict from
        values to these, where "*" gets all rows, or a ``SqlRecipients`` whose second column has the values.
        Optional with ``save_to``.
    :param subject: The subject. Required with ``to`` (templated).
    :param body: Plain text, shown above the result (templated). A blank line starts a paragraph, and "- " a
        list item.
    :param parameters: Query parameters for the database driver, passed to every sheet's query (templated).
    :param attachment: The file name (templated). Its ending, ``.csv`` or ``.xlsx``, sets the format.
        Characters that Windows forbids become ``_``.
    :param burst: A column that every sheet has. Each recipient gets only the rows with their values in it. It
        cannot be combined with ``save_to``.
    :param save_to: A folder in any ``ObjectStoragePath`` store, in which to save the file (templated).
        ``%Y``, ``%m`` and ``%d`` are the run date's year, month and day.
    :param if_empty: What to do when no sheet has rows: "send" mails the header alone, and "skip" skips the
        task.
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
        "attachment",
        *ReportMailOperator.template_fields,
    )
    template_fields_renderers = {"sql": "sql", "parameters": "json"}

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
        check_result_file(attachment, len(sheets), max_rows)
        super().__init__(
            to=to,
            subject=subject,
            body=body,
            burst=burst,
            save_to=save_to,
            if_empty=if_empty,
            max_attachment_mb=max_attachment_mb,
            smtp_conn_id=smtp_conn_id,
            from_email=from_email,
            **kwargs,
        )
        self.conn_id = conn_id
        templates = {name: sql_template(query) for name, query in sheets.items()}
        self.sql = templates if isinstance(sql, Mapping) else sql_template(sql)
        self.parameters = parameters
        self.attachment = attachment
        self.max_rows = max_rows

    def produce(
        self, parts: Parts, readers: Sequence[Reader], wanted: Sequence[Values], context: Context
    ) -> None:
        writer = ResultWriter(parts, file_name(self.attachment, len(parse_sheets(self.sql))), self.max_rows)
        with self._run_queries() as results:
            if not self.burst:
                writer.write(results)
                return
            rows = BurstRows(self.burst, readers, parts.folder)
            for result in results:
                rows.add(result, self.max_rows)
        parts.unread = rows.unread
        for values in wanted:
            writer.write_part(rows, values)

    def get_openlineage_facets_on_start(self) -> Any:
        from airflow_delayjobs.readiness.lineage import describe_queries

        return describe_queries(self.conn_id, list(parse_sheets(self.sql).values()))

    @contextlib.contextmanager
    def _run_queries(self) -> Iterator[Iterator[QueryResult]]:
        """Yield the sheets' results. If one fails, even while its rows are read, log which sheet it is."""
        seconds = self.execution_timeout.total_seconds() if self.execution_timeout else None
        sheets, current = parse_sheets(self.sql), None

        def run_each() -> Generator[QueryResult, None, None]:
            nonlocal current
            for current, sql in sheets.items():
                with stream_rows(self.conn_id, sql, self.parameters, seconds) as (columns, rows):
                    yield QueryResult(current, columns, rows)
            current = None

        try:
            with contextlib.closing(run_each()) as results:
                yield results
        except Exception as error:
            if current and len(sheets) > 1:  # The error keeps its type, which a retry policy may test.
                log.error("The sheet %r failed: %s", current, error)
            raise

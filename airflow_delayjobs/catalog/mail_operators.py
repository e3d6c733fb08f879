"""Build reports that mail or save a query's result, or the files that a user's function makes."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, literal

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.recipients import SqlRecipients, mail_entries
from airflow_delayjobs.report_list.columns.table import parse_value

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.operators.file_email import FileEmailOperator
    from airflow_delayjobs.operators.query_email import QueryEmailOperator
    from airflow_delayjobs.report_list.report import Report
    from airflow_delayjobs.report_list.validation import GoodRow

current_row: ContextVar[tuple[Catalog, GoodRow, DAG]] = ContextVar("being_built")
"""The row whose task is being built. It cannot be an argument, as the user's function may wrap ours."""
_MAX_SHEET_NAME_LENGTH = 31


def mail_query(conn_id: str, **arguments: Any) -> Callable[..., QueryEmailOperator]:
    """Return an ``operator=`` for ``report_dags`` that runs a row's ``query`` and mails the result.

    ``query`` names a ``.sql`` file. The result is sent to the row's readers as a workbook, or as CSV if the
    row's ``format`` says so. The cells ``burst``, ``save_to``, ``parameters``, ``mail_subject`` and
    ``mail_text`` take precedence over ``arguments``.

    :param conn_id: Any common-sql connection.
    :param arguments: For each ``QueryEmailOperator``, such as ``if_empty`` or ``body``.
    """
    from airflow_delayjobs.operators.query_email import QueryEmailOperator

    _check_mail_arguments(partial(QueryEmailOperator, conn_id=conn_id, sql="SELECT 1"), arguments)

    def operator(report: Report, **task: Any) -> QueryEmailOperator:
        _, row, dag = current_row.get()
        cells = {heading.strip().casefold(): text.strip() for heading, text in report.extra.items()}
        extension = parse_value("format", cells.get("format", ""))
        files = _find_query_files(cells.get("query", ""), dag)
        if len(files) > 1 and extension == "csv":
            raise ValueError(f"its query names {len(files)} files, and a CSV file holds one. Use XLSX.")
        defaults: dict[str, Any] = {
            "sql": _name_sheets(files) if len(files) > 1 else files[0],
            "attachment": f"{_name_template(report)} {{{{ run_date }}}}.{extension}",
        }
        if row.parameters:
            task = {"parameters": _merge_parameters(row, arguments.get("parameters") or {}), **task}
        return QueryEmailOperator(conn_id=conn_id, **defaults | _build_mail_arguments(arguments) | task)

    return operator


def mail_file(
    make: Callable[[Report, date, Path], Any], **arguments: Any
) -> Callable[..., FileEmailOperator]:
    """Return an ``operator=`` for ``report_dags`` that mails the files that ``make`` writes.

    The cells ``burst``, ``save_to``, ``mail_subject`` and ``mail_text`` take precedence over ``arguments``.

    :param make: ``make(report, run_date, folder)`` writes into the temporary ``folder``, and returns a path
        or a list of paths. For a row with ``burst``, it returns a dict from each value to these. None means
        that there is nothing to report. It is called again when a sending is resumed or reissued.
    :param arguments: For each ``FileEmailOperator``, such as ``body`` or ``max_attachment_mb``.
    """
    from airflow_delayjobs.operators.file_email import FileEmailOperator, check_function

    check_function(make, "make", "report", "run_date", "folder")
    _check_mail_arguments(partial(FileEmailOperator, files=lambda *_: None), arguments)

    def operator(report: Report, **task: Any) -> FileEmailOperator:
        return FileEmailOperator(files=partial(make, report), **_build_mail_arguments(arguments) | task)

    return operator


def _check_mail_arguments(build: Callable[..., object], arguments: dict[str, Any]) -> None:
    """Build a trial operator, so that a bad argument is an import error and not an error of every row."""
    to = {"*": "a@example.com"} if arguments.get("burst") else "a@example.com"
    with DAG("trial", auto_register=False):  # This keeps the task out of any DAG that is being built.
        build(task_id="trial", **{"to": to, "subject": "-", **arguments})


def _build_mail_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the current row's mail arguments: the defaults, then ``arguments``, then the row's cells."""
    catalog, row, _ = current_row.get()
    report = row.report
    defaults: dict[str, Any] = {
        "to": catalog.mail_readers(row),
        "subject": f"{_name_template(report)} ({{{{ run_date }}}})",
        "smtp_conn_id": catalog.smtp_conn_id,
        "from_email": catalog.from_email,
    }
    overrides: dict[str, Any] = {}
    if row.burst:
        overrides |= {"burst": row.burst, "to": _list_burst_readers(catalog, row)}
    if report.save_to:
        if "{" in str(report.save_to):
            raise ValueError(
                "its save_to has a {, and a cell is no template. For the date, write %Y, %m and %d."
            )
        overrides["save_to"] = report.save_to
        if not row.arrives_by_mail:
            overrides["to"] = None
    if report.mail_subject:
        overrides["subject"] = _escape_template(report.mail_subject)
    if report.mail_text:
        overrides["body"] = _escape_template(report.mail_text)
    return defaults | arguments | overrides


def _merge_parameters(row: GoodRow, shared: object) -> dict[str, Any]:
    if not isinstance(shared, Mapping):
        raise ValueError("it has parameters, so those of mail_query must be a dict, to be added to.")
    return {**shared, **{name: literal(value) for name, value in row.parameters.items()}}


def _name_template(report: Report) -> str:
    return _escape_template(one_line(report.name)[:150])


def _list_burst_readers(catalog: Catalog, row: GoodRow) -> list[Any]:
    """Return the readers by value. Of the shared readers only SQL lookups count, as only they have values."""
    parts = {value: mail_entries(people) for value, people in row.readers_by_value.items()}
    lookups = [entry for entry in catalog.shared_readers(row.report.code) if isinstance(entry, SqlRecipients)]
    return [{value: people for value, people in parts.items() if people}, *lookups]


def _escape_template(text: str) -> str:
    """Return a Jinja template that renders to exactly this text."""
    return f"{{{{ {str(text)!r} }}}}"


def _find_query_files(typed: str, dag: DAG) -> list[str]:
    """Find the files that a cell names. A name may contain a comma, so the whole cell is tried first."""
    if whole := _find_sql_file(typed, dag):
        return [whole]
    files = []
    for name in filter(None, map(str.strip, re.split(r"[;,\n]", typed))):
        if not (file := _find_sql_file(name, dag)):
            raise ValueError(
                f"query={name!r} was not found. Put the file beside the DAG file, or in template_searchpath."
            )
        files.append(file)
    if not files:
        raise ValueError("its query column is empty. Name a .sql file there.")
    return files


def _find_sql_file(typed: str, dag: DAG) -> str | None:
    from jinja2 import TemplateNotFound

    name = typed.replace("\\", "/").removesuffix(".sql") + ".sql"
    environment = dag.get_template_env()
    try:
        environment.loader.get_source(environment, name)  # type: ignore[union-attr]
    except TemplateNotFound:
        return None
    return name


def _name_sheets(files: list[str]) -> dict[str, str]:
    """Name a sheet after each file, within Excel's limits."""
    sheets: dict[str, str] = {}
    for file in files:
        stem = re.sub(r"[\[\]:*?']", "_", file.rpartition("/")[2].removesuffix(".sql"))
        name, number = stem[:_MAX_SHEET_NAME_LENGTH], 1
        while name.lower() in map(str.lower, sheets):
            number += 1
            suffix = f" ({number})"
            name = stem[: _MAX_SHEET_NAME_LENGTH - len(suffix)] + suffix
        sheets[name] = file
    return sheets

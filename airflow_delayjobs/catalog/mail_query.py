"""Reports that are a query's result, mailed to their readers or saved."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, literal

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.recipients import SqlRecipients, mail_entries

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.operators.query_email import QueryEmailOperator
    from airflow_delayjobs.report_list.validation import GoodRow, Report

being_built: ContextVar[tuple[Catalog, GoodRow, DAG]] = ContextVar("being_built")
"""The row whose task is being made. It cannot be an argument, as the author's function may stand between."""
_ENDINGS = {"": "xlsx", "xlsx": "xlsx", "xls": "xlsx", "excel": "xlsx", "workbook": "xlsx", "csv": "csv"}
_LONGEST_SHEET_NAME = 31


def mail_query(conn_id: str, **arguments: Any) -> Callable[..., QueryEmailOperator]:
    """For ``report_dags(operator=...)``: run the ``.sql`` file in a row's ``query``, and mail the result.

    It goes to the row's readers as a workbook, or as CSV if the row's ``format`` says so. The row's cells
    ``burst``, ``save_to``, ``parameters``, ``mail_subject`` and ``mail_text`` go before ``arguments``.

    :param conn_id: Any common-sql connection.
    :param arguments: For each ``QueryEmailOperator``, such as ``if_empty`` or ``body``.
    """
    from airflow_delayjobs.operators.query_email import QueryEmailOperator

    stand_ins: dict[str, Any] = {"sql": "SELECT 1", "to": "a@example.com", "subject": "-"}
    if arguments.get("burst"):
        stand_ins["to"] = {"*": "a@example.com"}
    # Bad arguments fail here, and not as each row's mistake. A DAG of its own keeps the trial out of any
    # that is being built.
    with DAG("trial", auto_register=False):
        QueryEmailOperator(task_id="trial", conn_id=conn_id, **stand_ins | arguments)

    def operator(report: Report, **task: Any) -> QueryEmailOperator:
        catalog, row, dag = being_built.get()
        cells = {heading.strip().casefold(): text.strip() for heading, text in report.extra.items()}
        ending = _ENDINGS.get(cells.get("format", "").casefold().removeprefix("."))
        if not ending:
            raise ValueError(f"format={cells['format']!r} must be XLSX or CSV.")
        files = _query_files(cells.get("query", ""), dag)
        if len(files) > 1 and ending == "csv":
            raise ValueError(f"its query names {len(files)} files, and a CSV file holds one. Use XLSX.")
        name = _as_text(one_line(report.name)[:150])
        own: dict[str, Any] = {
            "sql": _sheets(files) if len(files) > 1 else files[0],
            "to": catalog.mail_readers(row),
            "subject": f"{name} ({{{{ run_date }}}})",
            "attachment": f"{name} {{{{ run_date }}}}.{ending}",
            "smtp_conn_id": catalog.smtp_conn_id,
            "from_email": catalog.from_email,
        }
        return QueryEmailOperator(
            conn_id=conn_id, **own | arguments | _from_cells(catalog, row, arguments) | task
        )

    return operator


def _from_cells(catalog: Catalog, row: GoodRow, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a row's optional cells give."""
    report = row.report
    found: dict[str, Any] = {}
    if row.burst:
        found |= {"burst": row.burst, "to": _burst_readers(catalog, row)}
    if report.save_to:
        if "{" in str(report.save_to):
            raise ValueError(
                "its save_to has a {, and a cell is no template. For the date, write %Y, %m and %d."
            )
        found["save_to"] = report.save_to
        if not row.arrives_by_mail:
            found["to"] = None
    if row.parameters:
        shared = arguments.get("parameters") or {}
        if not isinstance(shared, Mapping):
            raise ValueError("it has parameters, so those of mail_query must be a dict, to be added to.")
        found["parameters"] = {**shared, **{name: literal(value) for name, value in row.parameters.items()}}
    if report.mail_subject:
        found["subject"] = _as_text(report.mail_subject)
    if report.mail_text:
        found["body"] = _as_text(report.mail_text)
    return found


def _burst_readers(catalog: Catalog, row: GoodRow) -> list[Any]:
    """Of the catalog's shared readers, only a lookup can say whose rows are whose. The rest get none."""
    parts = {value: mail_entries(people) for value, people in row.parts.items()}
    lookups = [one for one in catalog.shared_readers(row.report.code) if isinstance(one, SqlRecipients)]
    return [{value: people for value, people in parts.items() if people}, *lookups]


def _as_text(text: str) -> str:
    """A template that gives this very text, whatever Jinja would make of it."""
    return f"{{{{ {str(text)!r} }}}}"


def _query_files(typed: str, dag: DAG) -> list[str]:
    """One file's name may have a comma in it, so the whole cell is tried first."""
    if whole := _find(typed, dag):
        return [whole]
    files = []
    for name in filter(None, map(str.strip, re.split(r"[;,\n]", typed))):
        if not (file := _find(name, dag)):
            raise ValueError(
                f"query={name!r} was not found. Put the file beside the DAG file, or in template_searchpath."
            )
        files.append(file)
    if not files:
        raise ValueError("its query column is empty. Name a .sql file there.")
    return files


def _find(typed: str, dag: DAG) -> str | None:
    from jinja2 import TemplateNotFound

    name = typed.replace("\\", "/").removesuffix(".sql") + ".sql"
    environment = dag.get_template_env()
    try:
        environment.loader.get_source(environment, name)  # type: ignore[union-attr]
    except TemplateNotFound:
        return None
    return name


def _sheets(files: list[str]) -> dict[str, str]:
    """Each is called as its file is, as far as Excel allows."""
    sheets: dict[str, str] = {}
    for file in files:
        stem = re.sub(r"[\[\]:*?']", "_", file.rpartition("/")[2].removesuffix(".sql"))
        name, number = stem[:_LONGEST_SHEET_NAME], 1
        while name.lower() in map(str.lower, sheets):
            number += 1
            mark = f" ({number})"
            name = stem[: _LONGEST_SHEET_NAME - len(mark)] + mark
        sheets[name] = file
    return sheets

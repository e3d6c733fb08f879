"""The columns of a report list, each with its parser.

To add one, give it a ``Setting`` here, and a field with a ``:param`` in ``Report``. The file reader,
the row checks and ``preview`` take it from this table, and its parsed value is in ``GoodRow.settings``.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.notices.i18n import parse_language
from airflow_delayjobs.report_list.columns.codes import parse_code
from airflow_delayjobs.report_list.columns.dates import parse_iso_date
from airflow_delayjobs.report_list.columns.days import (
    Days,
    parse_days,
    parse_month_positions,
    parse_months_cell,
)
from airflow_delayjobs.report_list.columns.dependencies import parse_needs
from airflow_delayjobs.report_list.columns.parameters import parse_parameters
from airflow_delayjobs.report_list.columns.switches import parse_active, parse_inactive
from airflow_delayjobs.report_list.columns.times import parse_at, parse_by, parse_cron_cell
from airflow_delayjobs.report_list.columns.zones import parse_timezone
from airflow_delayjobs.report_list.report import Report, custom_column_hint, is_given
from airflow_delayjobs.scheduling.parsing import parse_on_holiday

_NO_ID = re.compile(r"[-–—_.]*|none|null|nil|nan|n[/.]?a\.?|no?|false|0|aucun|keine?|ninguno", re.IGNORECASE)
_PLACEHOLDER_ID = re.compile(r"tb[acd]|to-?do|pending|unknown|new|x+|y|yes|true", re.IGNORECASE)
_EXTENSIONS = {"": "xlsx", "xlsx": "xlsx", "xls": "xlsx", "excel": "xlsx", "workbook": "xlsx", "csv": "csv"}
_FIELD_HELP = dict(re.findall(r":param (\w+): (.+?)(?= :param |$)", " ".join((Report.__doc__ or "").split())))


@dataclass(frozen=True)
class Column:
    """One column of a report list. The check that needs its value calls ``parse_cell``.

    :param parse: Takes a cell, which may be empty, and the column's name. Returns the value or raises
        ValueError. None if the cell cannot be parsed without other cells or the catalog's arguments.
    :param synonyms: Headings for which an error suggests this column. They are never accepted for it.
    :param own_help: For a column that is not a field of ``Report``, whose docstring describes the others.
    """

    name: str
    parse: Callable[[Any, str], Any] | None
    synonyms: tuple[str, ...] = ()
    own_help: str = ""

    @property
    def help(self) -> str:
        return self.own_help or _FIELD_HELP.get(self.name, "")

    @property
    def summary(self) -> str:
        """Return the first sentence of the help as plain text, for an error message."""
        return re.split(r"(?<=\.) ", self.help)[0].replace("``", "'")


class Setting(Column):
    """A column that is parsed for every row and shown by ``preview``. An empty cell has the value ""."""


def _parse_name(value: object, column: str) -> str:
    return one_line(value) if isinstance(value, str) else ""


def _parse_days(value: object, column: str) -> Days | None:
    return parse_days(value) if is_given(value) else None


def _parse_month_positions(value: object, column: str) -> tuple[int, ...]:
    return parse_month_positions(value, column) if is_given(value) else ()


def _parse_on_holiday(value: str | None, column: str) -> str:
    return parse_on_holiday(value, column) if value else ""


def _parse_delivery(value: str | None, column: str) -> bool:
    """Return whether the report itself arrives by mail."""
    return (value or "").strip().lower() in ("email", "e-mail")


def _parse_format(value: str, column: str) -> str:
    """Return the file extension for a format."""
    if not (extension := _EXTENSIONS.get(value.casefold().removeprefix("."))):
        raise ValueError(f"{column}={value!r} must be XLSX or CSV.")
    return extension


def _parse_text(value: object, column: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{column}={value!r} must be a text.")
    return value.strip()


def _parse_parameters(value: object, column: str) -> dict[str, int | float | str]:
    return parse_parameters(_parse_text(value, column))


def _parse_language(value: object, column: str) -> str:
    try:
        return parse_language(value)
    except ValueError as error:
        raise ValueError(f"{error} {custom_column_hint(column)}") from None


def _parse_airflow_id(value: object, column: str) -> str:
    text = str(value).strip()
    if _NO_ID.fullmatch(text):
        return ""
    if _PLACEHOLDER_ID.fullmatch(text):
        raise ValueError(
            f"{column}={text!r} stands in for an id. Write the id of what makes this report. "
            "If the catalog is to run it, leave dag_id and task_id empty."
        )
    if not re.fullmatch(r"[\w.-]{1,250}", text):
        raise ValueError(f"{column}={text!r} is not one Airflow id: letters, digits, '-', '_' and '.'.")
    return text


_TABLE = (
    Column("code", parse_code, ("id", "report id")),
    Column("name", _parse_name, ("title", "report name")),
    Column("source", None, ("data source", "feed")),
    Column("at", parse_at, ("time", "run time", "start time")),
    Column("days", _parse_days, ("weekday", "run days")),
    Column("monthdays", _parse_month_positions, ("day of month",)),
    Column("business_days", _parse_month_positions, ("working day",)),
    Column("months", parse_months_cell),
    Column(
        "frequency",
        None,
        ("recurrence",),
        own_help="How often it runs, such as ``Weekly``. Its days must agree with it.",
    ),
    Column("start", parse_iso_date, ("start date",)),
    Column("end", parse_iso_date, ("end date",)),
    Column("cron", parse_cron_cell, ("cron expression",)),
    Column("on_holiday", _parse_on_holiday, ("holidays",)),
    Column("timezone", parse_timezone, ("tz",)),
    Column("by", parse_by, ("deadline", "sla")),
    Column("needs", parse_needs, ("depends on",)),
    Setting("language", _parse_language, ("lang",)),
    Column("delivery", _parse_delivery),
    Column("recipients", None, ("to", "cc", "readers")),
    Column("active", parse_active, ("enabled", "status")),
    Column(
        "inactive",
        parse_inactive,
        ("disabled", "not active"),
        own_help="``yes`` switches the row off. Empty means no.",
    ),
    Setting("dag_id", _parse_airflow_id, ("dag",)),
    Setting("task_id", _parse_airflow_id),
    Column(
        "query",
        None,
        ("sql file",),
        own_help="The ``.sql`` file that ``mail_query`` runs, relative to the DAG file. "
        "Several files (``orders.sql; refunds.sql``) become sheets.",
    ),
    Column(
        "format",
        _parse_format,
        ("file format",),
        own_help="The type of the file that ``mail_query`` sends: ``XLSX`` (the default) or ``CSV``.",
    ),
    Setting("burst", _parse_text, ("split by",)),
    Setting("parameters", _parse_parameters, ("params",)),
    Setting("save_to", _parse_text, ("output folder",)),
    Setting("mail_subject", _parse_text, ("subject", "email subject")),
    Setting("mail_text", _parse_text, ("body", "email text")),
)
COLUMNS = {column.name: column for column in _TABLE}


def parse_value(name: str, value: object) -> Any:
    """Parse a value with the parser of the named column."""
    column = COLUMNS[name]
    if column.parse is None:
        raise TypeError(f"The column {name!r} has no parser of its own.")
    return "" if isinstance(column, Setting) and not is_given(value) else column.parse(value, name)


def parse_cell(report: Report, name: str) -> Any:
    return parse_value(name, getattr(report, name))


def parse_settings(report: Report) -> dict[str, Any]:
    """Parse every ``Setting``, and return the values by column name."""
    return {column.name: parse_cell(report, column.name) for column in _TABLE if isinstance(column, Setting)}

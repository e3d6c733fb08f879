"""The columns of a report list.

To add one, give it an entry here and a field in ``Report``. The file reader, the row checks and ``preview``
take it from this table, and its parsed value is in ``GoodRow.values``.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from airflow_delayjobs.messaging.notices.i18n import parse_language
from airflow_delayjobs.report_list.columns.parameters import parse_parameters
from airflow_delayjobs.report_list.report import Report, if_not_ours, is_given

_NO_ID = re.compile(r"[-–—_.]*|none|null|nil|nan|n[/.]?a\.?|no?|false|0|aucun|keine?|ninguno", re.IGNORECASE)
_PLACEHOLDER_ID = re.compile(r"tb[acd]|to-?do|pending|unknown|new|x+|y|yes|true", re.IGNORECASE)


class Column(NamedTuple):
    """One column of a report list.

    :param parse: Takes a filled cell and the column's name, and returns its value or raises ValueError.
        None if the cell has a meaning only together with other cells or the catalog's arguments, as the
        schedule's do. ``check_reports`` parses those as a group.
    :param synonyms: Headings for which an error suggests this column. They are never read as it unasked.
    """

    name: str
    parse: Callable[[Any, str], Any] | None
    help: str
    synonyms: tuple[str, ...] = ()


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
        raise ValueError(f"{error} {if_not_ours(column)}") from None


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
    Column("code", None, "The report's unique code, which is also its task id.", ("id", "report id")),
    Column("name", None, "What readers call the report.", ("title", "report name")),
    Column("source", None, "The keys of the sources that the report waits for.", ("data source", "feed")),
    Column("at", None, "The times of day at which the report is due.", ("time", "run time", "start time")),
    Column("days", None, "The days on which it runs. Empty means every day.", ("weekday", "run days")),
    Column("monthdays", None, "The days of the month on which it runs.", ("day of month",)),
    Column("business_days", None, "The business days of the month on which it runs.", ("working day",)),
    Column("months", None, "The only months in which it runs."),
    Column("frequency", None, "How often it runs, which its days must agree with.", ("recurrence",)),
    Column("start", None, "Its first day.", ("start date",)),
    Column("end", None, "Its last day.", ("end date",)),
    Column("cron", None, "A cron expression, in place of the times and days.", ("cron expression",)),
    Column("on_holiday", None, "Its holiday rule, if not the catalog's.", ("holidays",)),
    Column("timezone", None, "Its IANA time zone, if not the catalog's.", ("tz",)),
    Column("by", None, "The time by which it is promised.", ("deadline", "sla")),
    Column("needs", None, "The codes of the reports that must be sent first.", ("depends on",)),
    Column("language", _parse_language, "The language of its notices.", ("lang",)),
    Column("delivery", None, "'email' if the report itself arrives by mail."),
    Column("recipients", None, "Its readers: addresses and channels.", ("to", "cc", "readers")),
    Column("active", None, "'no' switches the row off. Empty means yes.", ("enabled", "status")),
    Column("inactive", None, "'yes' switches the row off. Empty means no.", ("disabled", "not active")),
    Column("dag_id", _parse_airflow_id, "An existing DAG that makes the report.", ("dag",)),
    Column("task_id", _parse_airflow_id, "The task of that DAG that makes the report."),
    Column("query", None, "The .sql files that mail_query runs.", ("sql file",)),
    Column("format", None, "The type of the report's file.", ("file format",)),
    Column("burst", _parse_text, "The result column that says whose each row is.", ("split by",)),
    Column("parameters", _parse_parameters, "The query's parameters: 'region=East; top=10'.", ("params",)),
    Column("save_to", _parse_text, "The folder in which its file is saved.", ("output folder",)),
    Column("mail_subject", _parse_text, "The subject of its mail.", ("subject", "email subject")),
    Column("mail_text", _parse_text, "The text of its mail.", ("body", "email text")),
)
COLUMNS = {column.name: column for column in _TABLE}


def parse_cell(report: Report, name: str) -> Any:
    """Parse a report's value for a column that has a parser. Return "" if it is empty."""
    parse, value = COLUMNS[name].parse, getattr(report, name)
    return parse(value, name) if parse and is_given(value) else ""


def parse_cells(report: Report) -> dict[str, Any]:
    """Parse every column that has a parser of its own, and return the values by column name."""
    return {name: parse_cell(report, name) for name, column in COLUMNS.items() if column.parse}

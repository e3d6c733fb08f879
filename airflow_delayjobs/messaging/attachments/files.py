"""Write the files of a query mail: one for everyone or, in a burst, one for each set of values."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, Template

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.attachments.burst_rows import BurstRows
from airflow_delayjobs.messaging.attachments.burst_values import ALL, BurstError
from airflow_delayjobs.messaging.attachments.cells import display_text, is_number
from airflow_delayjobs.messaging.attachments.formats import (
    PREVIEW_ROWS,
    QueryResult,
    TooLargeError,
    write_results,
)
from airflow_delayjobs.messaging.attachments.parts import WHOLE, Attachment, Body, Parts, Values

log = logging.getLogger("airflow.task")
_MAX_TABLE_COLUMNS = 12
_MAX_CELL_LENGTH = 200
_MAX_VALUES = 20
_TABLE = """\
{% if title %}<p dir="auto" style="margin:16px 0 0;font-weight:600">{{ title }}</p>{% endif -%}
<table cellpadding="6" border="1" style="margin-top:8px;border-collapse:collapse;border:1px solid #cbd5e1;\
font-size:14px">
{%- for row in lines %}{% set tag = "th" if loop.first else "td" %}
<tr valign="top"{% if loop.first %} style="background:#e2e8f0;color:#0f172a"{% endif %}>
{%- for cell in row %}<{{ tag }} align="{{ 'right' if numeric[loop.index0] else 'left' }}"
{{- ' nowrap' if cell|length <= 32 }}>{{ cell }}</{{ tag }}>{% endfor %}</tr>
{%- endfor %}</table>
"""


def build_body(body: str, file_name: str, results: Sequence[QueryResult], remark: str = "") -> Body:
    """Build a mail's body: the author's text, a summary, and each small result as a table."""
    several = len(results) > 1
    if several:
        counts = "".join(f"\n- {result.name}: {_format_row_count(result)}" for result in results)
        summary = f"{file_name} is attached:{counts}"
    else:
        summary = f"{file_name} is attached, with {_format_row_count(results[0])}."
    if remark:
        summary += f"\n\n{remark}"
    if fragile := [result.columns[index] for result in results for index in sorted(result.fragile_columns)]:
        summary += (
            "\n\nExcel drops leading zeros and rounds long numbers when it opens a CSV file. To keep them, "
            f"use Data > From Text/CSV and load these columns as text: {one_line(', '.join(fragile))}."
        )
    text, tables = "", ""
    for result in results:
        if lines := _table_lines(result):
            title = result.name if several else ""
            numeric = [any(map(is_number, column)) for column in zip(*result.first_rows, strict=True)]
            tables += _table_template().render(title=title, lines=lines, numeric=numeric)
            text += "\n\n" + (title and f"{title}\n") + _text_table(lines, numeric)
    return Body(f"{body.strip()}\n\n{summary}".strip(), text, tables)


@cache
def _table_template() -> Template:
    return Environment(autoescape=True).from_string(_TABLE)


def no_rows_remark(column: str, values: Sequence[str]) -> str:
    """List a reader's values that have no rows, so that they can spot a wrong one."""
    if not values:
        return ""
    named = " or ".join(f'"{value}"' for value in values[:_MAX_VALUES])
    more = f", or {len(values) - _MAX_VALUES:,} more of your values" if values[_MAX_VALUES:] else ""
    return one_line(f"There are no rows where {column} is {named}{more}.")


def _format_row_count(result: QueryResult) -> str:
    return {0: "no rows", 1: "1 row"}.get(result.count, f"{result.count:,} rows")


def _table_lines(result: QueryResult) -> list[list[str]]:
    """Return the header and rows, or nothing if the result is empty or too large to show in full."""
    if not 0 < result.count <= PREVIEW_ROWS or len(result.columns) > _MAX_TABLE_COLUMNS:
        return []
    lines = [[display_text(value) for value in row] for row in (result.columns, *result.first_rows)]
    if any(len(cell) > _MAX_CELL_LENGTH for line in lines for cell in line):
        return []
    return [[one_line(cell) for cell in line] for line in lines]


def _text_table(lines: list[list[str]], numeric: list[bool]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric, strict=True)
        ).rstrip()
        for line in (lines[0], ["-" * width for width in widths], *lines[1:])
    )


@dataclass
class ResultWriter:
    """Writes query results into ``parts``. All of the files are sent under the same ``name``."""

    parts: Parts
    name: str
    max_rows: int

    def write(self, results: Iterable[QueryResult], values: Values = WHOLE, remark: str = "") -> None:
        parts, name = self.parts, self.name
        path = parts.folder / f"result-{len(parts.by_values)}"
        written = write_results(path, name, results, max_rows=self.max_rows, max_mb=parts.max_mb)
        rows = sum(result.count for result in written)
        body = build_body(parts.intro, name, written, remark)
        parts.add(values, [Attachment.from_path(name, path)], body, is_empty=not rows)
        label = f" for {', '.join(values)}" if values else ""
        log.info("%s%s has %d rows in %d bytes.", name, label, rows, path.stat().st_size)

    def write_part(self, rows: BurstRows, values: Values) -> None:
        """Write the file for one set of burst values. Record an error instead of failing the other parts."""
        empty = [value for value in values if value != ALL and not rows.has_rows(value)]
        try:
            for value in values:
                rows.matcher.check_near_miss(value, rows.has_rows(value), "rows have")
            self.write(rows.results_for(values), values, no_rows_remark(rows.column, empty))
        except (BurstError, TooLargeError) as error:
            self.parts.errors[values] = str(error)

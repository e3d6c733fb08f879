"""The body of a mail that carries query results."""

from __future__ import annotations

from collections.abc import Sequence

from jinja2 import Environment
from markupsafe import Markup

from airflow_delayjobs.attachments.cells import cell_text, is_number
from airflow_delayjobs.attachments.results import SHORT_ROWS, QueryResult
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.sending.message import html_from_text

_SHORT_COLUMNS = 12
_SHORT_CELL = 200
_MOST_VALUES = 20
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


def result_body(body: str, file_name: str, results: Sequence[QueryResult], remark: str = "") -> tuple[str, str]:
    """The text and the HTML: the author's words, what is attached, and each short result as a table."""
    several = len(results) > 1
    if several:
        summary = f"{file_name} is attached:" + "".join(f"\n- {one.name}: {_count(one)}" for one in results)
    else:
        summary = f"{file_name} is attached, with {_count(results[0])}."
    if remark:
        summary += f"\n\n{remark}"
    if fragile := [one.columns[index] for one in results for index in sorted(one.fragile_columns)]:
        summary += (
            "\n\nExcel drops leading zeros and rounds long numbers when it opens a CSV file. To keep them, "
            f"use Data > From Text/CSV and load these columns as text: {one_line(', '.join(fragile))}."
        )
    text = words = f"{body.strip()}\n\n{summary}".strip()
    tables = Markup()
    template = Environment(autoescape=True).from_string(_TABLE)
    for result in results:
        if lines := _lines(result):
            title = result.name if several else ""
            numeric = [any(map(is_number, column)) for column in zip(*result.first_rows, strict=True)]
            tables += Markup(template.render(title=title, lines=lines, numeric=numeric))
            text += "\n\n" + (title and f"{title}\n") + _text_table(lines, numeric)
    return text, html_from_text(words, appendix=tables)


def no_rows_remark(column: str, values: Sequence[str]) -> str:
    """Name those of a reader's own values that have no rows, so that they can spot a wrong one."""
    if not values:
        return ""
    named = " or ".join(f'"{value}"' for value in values[:_MOST_VALUES])
    more = f", or {len(values) - _MOST_VALUES:,} more of your values" if values[_MOST_VALUES:] else ""
    return one_line(f"There are no rows where {column} is {named}{more}.")


def _count(result: QueryResult) -> str:
    return {0: "no rows", 1: "1 row"}.get(result.count, f"{result.count:,} rows")


def _lines(result: QueryResult) -> list[list[str]]:
    """The header and the rows; nothing for a result that would have to be cut to fit."""
    if not 0 < result.count <= SHORT_ROWS or len(result.columns) > _SHORT_COLUMNS:
        return []
    lines = [[cell_text(value) for value in row] for row in (result.columns, *result.first_rows)]
    if any(len(cell) > _SHORT_CELL for line in lines for cell in line):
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

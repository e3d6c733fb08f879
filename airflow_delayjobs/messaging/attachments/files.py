"""The body of a mail that carries query results.

The files of one sending: one for everyone, or in a burst one for each set of values.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment
from markupsafe import Markup

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.attachments.burst_rows import BurstRows
from airflow_delayjobs.messaging.attachments.burst_values import ALL
from airflow_delayjobs.messaging.attachments.cells import cell_text, is_number
from airflow_delayjobs.messaging.attachments.formats import (
    SHORT_ROWS,
    QueryResult,
    TooLargeError,
    write_results,
)
from airflow_delayjobs.messaging.transport.message import html_from_text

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


def result_body(
    body: str, file_name: str, results: Sequence[QueryResult], remark: str = ""
) -> tuple[str, str]:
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


Values = tuple[str, ...]
WHOLE: Values = ()
"""The values of a reader of a result that is not split."""


@dataclass(frozen=True)
class ResultFile:
    """A file, with the body of its mail beside it: a thousand bodies would fill the memory."""

    name: str
    path: Path
    rows: int
    sha256: str

    def body(self) -> tuple[str, str]:
        """The text and the HTML."""
        text, html = json.loads(self.path.with_suffix(".body").read_text())
        return text, html


@dataclass
class ResultFiles:
    """Makes files in ``folder``, all of which are sent as ``name``.

    :param words: The author's, with which each body begins.
    """

    folder: Path
    name: str
    words: str
    max_rows: int
    max_mb: float
    by_values: dict[Values, ResultFile] = field(default_factory=dict)
    errors: dict[Values, str] = field(default_factory=dict)
    """In a burst, why there is no file for some values."""

    def write(self, results: Iterable[QueryResult], values: Values = WHOLE, remark: str = "") -> None:
        path = self.folder / f"result-{len(self.by_values)}"
        written = write_results(path, self.name, results, max_rows=self.max_rows, max_mb=self.max_mb)
        body = result_body(self.words, self.name, written, remark)
        path.with_suffix(".body").write_text(json.dumps(body))
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        self.by_values[values] = ResultFile(self.name, path, sum(one.count for one in written), checksum)

    def write_part(self, rows: BurstRows, values: Values) -> None:
        """What is wrong with one part costs the others nothing."""
        for value in values:
            if other := rows.near_miss(value):
                self.errors[values] = (
                    f"Their value is {value!r}, and some rows have {other!r}, which may or may not be "
                    "theirs. Spell the two alike, with one value in each entry or lookup row. If they are "
                    "different values, give the second a reader."
                )
                return
        empty = [value for value in values if value != ALL and not rows.has_rows(value)]
        try:
            self.write(rows.results_for(values), values, no_rows_remark(rows.column, empty))
        except TooLargeError as error:
            self.errors[values] = str(error)

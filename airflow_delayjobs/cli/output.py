"""Print rows in Airflow's four output formats.

Airflow's own printer is not used: it turns numbers into text, reads ``[brackets]`` in a name as markup,
truncates long cells, and takes many seconds for a week of runs.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from airflow.utils import yaml
from tabulate import DataRow, Line, TableFormat, tabulate

from airflow_delayjobs.common.text import one_line

_ROW = DataRow("", " | ", "")
_AIRFLOW_TABLE_FORMAT = TableFormat(None, Line("", "=", "=+=", ""), None, None, _ROW, _ROW, 0, None)


def print_rows(rows: Sequence[Mapping[str, Any]], output: str, empty_message: str) -> None:
    if output == "json":
        print(json.dumps(rows))
    elif output == "yaml":
        print(yaml.dump(rows, sort_keys=False), end="")
    elif not rows:
        print(empty_message)
    else:
        cells = [[_format_cell(value) for value in row.values()] for row in rows]
        style = _AIRFLOW_TABLE_FORMAT if output == "table" else "plain"
        print(tabulate(cells, list(rows[0]), style, disable_numparse=True))


def print_note(text: str) -> None:
    """Print a message to standard error, so that JSON output stays valid."""
    print(_format_cell(text), file=sys.stderr)


def format_short_time(iso: str | None, implied_day: str) -> str | None:
    """Shorten an ISO timestamp to the minute, and omit its date if that is ``implied_day``."""
    return iso and iso[:16].replace("T", " ").removeprefix(f"{implied_day} ")


def drop_columns(rows: Sequence[Mapping[str, Any]], names: Collection[str]) -> list[dict[str, Any]]:
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


def _format_cell(value: Any) -> str:
    return one_line(", ".join(value) if isinstance(value, list) else "-" if value is None else value)

"""Airflow's four output formats.

Airflow's own printer turns numbers into text, reads ``[brackets]`` in a name as markup, cuts long cells
short, and takes many seconds over a week of runs.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.utils import yaml
from tabulate import DataRow, Line, TableFormat, tabulate

from airflow_delayjobs.common.text import one_line

_ROW = DataRow("", " | ", "")
_LIKE_AIRFLOWS = TableFormat(None, Line("", "=", "=+=", ""), None, None, _ROW, _ROW, 0, None)


def show(rows: Sequence[Mapping[str, Any]], output: str, empty: str) -> None:
    if output == "json":
        print(json.dumps(rows))
    elif output == "yaml":
        print(yaml.dump(rows, sort_keys=False), end="")
    elif not rows:
        print(empty)
    else:
        cells = [[_cell(value) for value in row.values()] for row in rows]
        style = _LIKE_AIRFLOWS if output == "table" else "plain"
        print(tabulate(cells, list(rows[0]), style, disable_numparse=True))


def print_note(text: str) -> None:
    """Say something beside the rows, where it does not spoil JSON."""
    print(_cell(text), file=sys.stderr)


def short_time(iso: str | None, unspoken_day: str) -> str | None:
    """A time to the minute, with its date unless that goes without saying."""
    return iso and iso[:16].replace("T", " ").removeprefix(f"{unspoken_day} ")


def _cell(value: Any) -> str:
    return one_line(", ".join(value) if isinstance(value, list) else "-" if value is None else value)

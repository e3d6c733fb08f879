"""Airflow's four output formats.

Airflow's own printer turns numbers into text, reads ``[brackets]`` in a name as markup, cuts long cells
short, and takes many seconds over a week of runs.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.utils import yaml

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


def show(rows: Sequence[Mapping[str, Any]], output: str, empty: str) -> None:
    if output == "json":
        print(json.dumps(rows))
    elif output == "yaml":
        print(yaml.dump(rows, sort_keys=False), end="")
    elif not rows:
        print(empty)
    else:
        lines = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        gap = " | " if output == "table" else "  "
        text = [gap.join(map(str.ljust, line, widths)).rstrip() for line in lines]
        if output == "table":
            text.insert(1, "=+=".join("=" * width for width in widths))
        print("\n".join(text))


def remark(text: str) -> None:
    """Say something beside the rows, where it does not spoil JSON."""
    print(_cell(text), file=sys.stderr)


def _cell(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "-" if value is None else str(value)
    return _CONTROL.sub(" ", text)

"""Several DAGs for a very large schedule, as the scheduler loads every task of an open run in each loop."""

from __future__ import annotations

import hashlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from airflow_delayjobs.report_list.validation import GoodRow, code_key

MAX_REPORTS_PER_DAG = 1000
PART_SIZE = 500
"""A schedule with more gets a DAG for about so many."""
_PART_IN_ID = re.compile(r"_part(\d+)$")


def shard_rows(rows: Sequence[GoodRow]) -> list[GoodRow]:
    """A whole list's rows, each in its part. Those that someone else's DAG makes have no task to count."""
    sizes = Counter(row.timing for row in rows if not row.dag_id)
    found = []
    for row in rows:
        parts = 1 if row.dag_id else shard_count(sizes[row.timing])
        found.append(row if parts == 1 else _in_part(row, _part_of(row.report.code, parts)))
    return found


def shard_count(reports: int) -> int:
    return 1 if reports <= MAX_REPORTS_PER_DAG else math.ceil(reports / PART_SIZE)


def as_in_dag(row: GoodRow, dag_id: str) -> GoodRow:
    """The row in the part that a DAG's id names. A worker checks only its own row, so it cannot count."""
    named = _PART_IN_ID.search(dag_id)
    return _in_part(row, int(named[1])) if named else row


def first_dag_id(dag_id: str) -> str:
    return _PART_IN_ID.sub("", dag_id)


def _part_of(code: str, parts: int) -> int:
    """Each part draws a fixed lot for the code. So a further part moves only the reports that it wins."""
    key = code_key(code)
    return max(range(1, parts + 1), key=lambda part: hashlib.sha256(f"{key}/{part}".encode()).digest())


def _in_part(row: GoodRow, part: int) -> GoodRow:
    return replace(row, timing=replace(row.timing, part=part))

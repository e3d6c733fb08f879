"""Split a very large schedule into several DAGs.

The scheduler loads every task of an open run in each loop, so one huge DAG would slow it down.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from airflow_delayjobs.report_list.columns.codes import code_key
from airflow_delayjobs.report_list.validation import GoodRow

MAX_REPORTS_PER_DAG = 1000
PART_SIZE = 500
"""The approximate number of reports per DAG, once a schedule exceeds ``MAX_REPORTS_PER_DAG``."""
_PART_IN_ID = re.compile(r"_part(\d+)$")


def shard_rows(rows: Sequence[GoodRow]) -> list[GoodRow]:
    """Assign each row of a whole list to its shard. Rows made by an external DAG are not counted."""
    sizes = Counter(row.timing for row in rows if not row.dag_id)
    sharded = []
    for row in rows:
        parts = 1 if row.dag_id else shard_count(sizes[row.timing])
        sharded.append(row if parts == 1 else _with_shard(row, _choose_shard(row.report.code, parts)))
    return sharded


def shard_count(reports: int) -> int:
    return 1 if reports <= MAX_REPORTS_PER_DAG else math.ceil(reports / PART_SIZE)


def assign_shard_from_dag_id(row: GoodRow, dag_id: str) -> GoodRow:
    """Assign a row to the shard in a DAG id. A worker checks only its own row, so it cannot count."""
    match = _PART_IN_ID.search(dag_id)
    return _with_shard(row, int(match[1])) if match else row


def first_dag_id(dag_id: str) -> str:
    """Return the id of the first shard of a DAG's schedule."""
    return _PART_IN_ID.sub("", dag_id)


def _choose_shard(code: str, parts: int) -> int:
    """Choose a shard by rendezvous hashing, so that adding one moves only the reports that it receives."""
    key = code_key(code)
    return max(range(1, parts + 1), key=lambda part: hashlib.sha256(f"{key}/{part}".encode()).digest())


def _with_shard(row: GoodRow, part: int) -> GoodRow:
    return replace(row, timing=replace(row.timing, part=part))

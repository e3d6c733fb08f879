"""Parse the reports that a row needs, and detect cycles among them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from airflow_delayjobs.report_list.report import is_given, split_cell

Graph = Mapping[str, Collection[str]]

_CODE = re.compile(r'\s*"([^"]+)"|([^,;+\n]+)')
_NOTHING = re.compile(r"[-–—]|none|n/a", re.IGNORECASE)


def parse_needs(needs: object, column: str) -> list[str]:
    """Return the codes as typed. In a string, a code with a comma, semicolon or plus sign is quoted."""
    if not is_given(needs) or _NOTHING.fullmatch(str(needs).strip()):
        return []
    if isinstance(needs, str):
        needs = [quoted or bare for quoted, bare in _CODE.findall(needs)]
    return split_cell(needs, r"\n")


def find_cycles(needs: Graph) -> Iterator[list[str]]:
    """Yield the sorted keys of each cycle. A row that only depends on a cycle is not part of it."""
    needed_by = defaultdict(list)
    for key, inputs in needs.items():
        for needed in inputs:
            needed_by[needed].append(key)
    candidates = _find_blocked(needs) & _find_blocked(needed_by)
    for key in sorted(candidates):
        if key in candidates:
            group = _find_reachable(key, needs, candidates) & _find_reachable(key, needed_by, candidates)
            candidates -= group
            if group:
                yield sorted(group)


def _find_blocked(graph: Graph) -> set[str]:
    """Return the keys that are in a cycle or depend on one."""
    sorter, blocked = TopologicalSorter(graph), set(graph)
    with suppress(CycleError):  # The sorter still yields every key that no cycle blocks.
        sorter.prepare()
    while ready := sorter.get_ready():
        sorter.done(*ready)
        blocked.difference_update(ready)
    return blocked


def _find_reachable(start: str, graph: Graph, within: set[str]) -> set[str]:
    reached, stack = set(), [start]
    while stack:
        for key in graph[stack.pop()]:
            if key in within and key not in reached:
                reached.add(key)
                stack.append(key)
    return reached

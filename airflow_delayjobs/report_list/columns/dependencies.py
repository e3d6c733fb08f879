"""The reports that a row waits for, and the rows that wait for each other."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from airflow_delayjobs.report_list.report import is_given, items_of

Graph = Mapping[str, Collection[str]]

_CODE = re.compile(r'\s*"([^"]+)"|([^,;+\n]+)')
_NOTHING = re.compile(r"[-–—]|none|n/a", re.IGNORECASE)


def parse_needs(needs: object) -> list[str]:
    """As typed. In a text, a code with a comma, semicolon or plus sign of its own stands in quotes."""
    if not is_given(needs) or _NOTHING.fullmatch(str(needs).strip()):
        return []
    if isinstance(needs, str):
        needs = [quoted or bare for quoted, bare in _CODE.findall(needs)]
    return items_of(needs, r"\n")


def find_cycles(needs: Graph) -> Iterator[list[str]]:
    """Each group of rows that wait for each other, sorted. A row that only waits for a group is in none."""
    needed_by = defaultdict(list)
    for key, inputs in needs.items():
        for one in inputs:
            needed_by[one].append(key)
    suspects = _never_ready(needs) & _never_ready(needed_by)
    for key in sorted(suspects):
        if key in suspects:
            group = _reached(key, needs, suspects) & _reached(key, needed_by, suspects)
            suspects -= group
            if group:
                yield sorted(group)


def _never_ready(graph: Graph) -> set[str]:
    """The keys that are in a cycle, or wait for one."""
    sorter, left = TopologicalSorter(graph), set(graph)
    with suppress(CycleError):  # The sorter still gives all that the cycles do not block.
        sorter.prepare()
    while ready := sorter.get_ready():
        sorter.done(*ready)
        left.difference_update(ready)
    return left


def _reached(start: str, graph: Graph, within: set[str]) -> set[str]:
    reached, ahead = set(), [start]
    while ahead:
        for key in graph[ahead.pop()]:
            if key in within and key not in reached:
                reached.add(key)
                ahead.append(key)
    return reached

"""Which of the tasks after a sensor say how its report ended."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any, Literal

_ALERTS = ("one_failed", "all_failed", "all_skipped")
_REGARDLESS = (
    "all_done",
    "all_done_setup_success",
    "all_done_min_one_success",
    "always",
    "none_skipped",
    "one_done",
)
_Role = Literal["report", "later", "aside", "alert"]
"""A report's success means that it went out, and a later step's only that it did not fail itself."""


@dataclass(frozen=True)
class OutcomeTasks:
    """The task ids behind the arguments of :func:`~airflow_delayjobs.notices.endings.compute_outcome`."""

    parts: list[str]
    later: list[str] = field(default_factory=list)
    mails: list[str] = field(default_factory=list)


def is_query_mail(task: Any) -> bool:
    return getattr(task.operator_class, "publishes_receipts", False)


def find_outcome_tasks(last: Iterable[str], held: Mapping[str, Any]) -> OutcomeTasks:
    """Look back from the ``last`` tasks, past alerts, clean-ups and markers.

    :param held: By task id, all that the sensors hold.
    """
    earlier = {task_id: held.keys() & task.upstream_task_ids for task_id, task in held.items()}
    roles = _roles(held, earlier)
    met = _reached(held.keys() & set(last), lambda one: () if roles[one] == "report" else earlier[one])
    reports = {one for one in met if roles[one] == "report"}
    before = _reached({one for report in reports for one in earlier[report]}, earlier.__getitem__)
    parts = reports - before
    # A clean-up may hang on the sensor itself. Alone there, it is the report.
    parts = {one for one in parts if held[one].trigger_rule not in _REGARDLESS} or parts
    mails = [one for one in (met | before) - parts if roles[one] != "alert" and is_query_mail(held[one])]
    return OutcomeTasks(sorted(parts), sorted(one for one in met if roles[one] == "later"), sorted(mails))


def _roles(held: Mapping[str, Any], earlier: Mapping[str, set[str]]) -> dict[str, _Role]:
    roles: dict[str, _Role] = {}
    proof: dict[str, bool] = {}  # whether its success shows that the steps before it did their work
    for task_id in TopologicalSorter(earlier).static_order():
        task, before = held[task_id], earlier[task_id]
        rule = task.trigger_rule
        proof[task_id] = rule not in (*_REGARDLESS, "none_failed") and all(proof[one] for one in before)
        if rule in _ALERTS or (before and all(roles[one] == "alert" for one in before)):
            roles[task_id], proof[task_id] = "alert", False
        elif not before:
            roles[task_id], proof[task_id] = "report", rule not in _REGARDLESS
        elif task.inherits_from_empty_operator or (rule in _REGARDLESS and not is_query_mail(task)):
            roles[task_id] = "aside"
        else:
            roles[task_id] = "report" if proof[task_id] else "later"
    return roles


def _reached(start: set[str], next_to: Callable[[str], Iterable[str]]) -> set[str]:
    found, queue = set(start), list(start)
    while queue:
        new = set(next_to(queue.pop())) - found
        found |= new
        queue += new
    return found

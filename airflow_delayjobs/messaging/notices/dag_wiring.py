"""Validate how the notice tasks are wired into a DAG, and find the tasks that decide a report's outcome."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import time
from graphlib import TopologicalSorter
from typing import Any, Literal

from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.messaging.notices.records import THE_REPORT
from airflow_delayjobs.readiness.wait_state import WaitLimits

_ALERT_RULES = ("one_failed", "all_failed", "all_skipped")
_UNCONDITIONAL_RULES = (
    "all_done",
    "all_done_setup_success",
    "all_done_min_one_success",
    "always",
    "none_skipped",
    "one_done",
)
_Role = Literal["report", "later", "ignored", "alert"]
"""The success of a "report" task shows that the report was sent. That of a "later" task does not."""


@dataclass(frozen=True)
class OutcomeTasks:
    """The task ids for the arguments of :func:`outcomes.compute_outcome`."""

    parts: list[str]
    later: list[str] = field(default_factory=list)
    mails: list[str] = field(default_factory=list)


def is_query_mail(task: Any) -> bool:
    return getattr(task.operator_class, "publishes_receipts", False)


def find_outcome_tasks(last: Iterable[str], tasks: Mapping[str, Any]) -> OutcomeTasks:
    """Search upstream from ``last`` for the report's tasks, past alerts, clean-ups and empty tasks.

    :param tasks: All tasks downstream of the sensors, by task id.
    """
    parents = {task_id: tasks.keys() & task.upstream_task_ids for task_id, task in tasks.items()}
    roles = _assign_roles(tasks, parents)
    start = tasks.keys() & set(last)
    visited = _find_reachable(start, lambda task_id: () if roles[task_id] == "report" else parents[task_id])
    reports = {task_id for task_id in visited if roles[task_id] == "report"}
    ancestors = _find_reachable(set().union(*(parents[report] for report in reports)), parents.__getitem__)
    parts = reports - ancestors
    # A clean-up task may follow the sensor directly. It counts as the report only if nothing else does.
    parts = {task_id for task_id in parts if tasks[task_id].trigger_rule not in _UNCONDITIONAL_RULES} or parts
    mails = [
        task_id
        for task_id in (visited | ancestors) - parts
        if roles[task_id] != "alert" and is_query_mail(tasks[task_id])
    ]
    later = [task_id for task_id in visited if roles[task_id] == "later"]
    return OutcomeTasks(sorted(parts), sorted(later), sorted(mails))


def _assign_roles(tasks: Mapping[str, Any], parents: Mapping[str, set[str]]) -> dict[str, _Role]:
    roles: dict[str, _Role] = {}
    conclusive: dict[str, bool] = {}  # Whether a task's success implies that its upstream tasks succeeded.
    for task_id in TopologicalSorter(parents).static_order():
        task, upstream = tasks[task_id], parents[task_id]
        rule = task.trigger_rule
        needs_success = rule not in (*_UNCONDITIONAL_RULES, "none_failed")
        conclusive[task_id] = needs_success and all(conclusive[parent] for parent in upstream)
        if rule in _ALERT_RULES or (upstream and all(roles[parent] == "alert" for parent in upstream)):
            roles[task_id], conclusive[task_id] = "alert", False
        elif not upstream:
            roles[task_id], conclusive[task_id] = "report", rule not in _UNCONDITIONAL_RULES
        elif task.inherits_from_empty_operator or (rule in _UNCONDITIONAL_RULES and not is_query_mail(task)):
            roles[task_id] = "ignored"
        else:
            roles[task_id] = "report" if conclusive[task_id] else "later"
    return roles


def _find_reachable(start: set[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    reached, queue = set(start), list(start)
    while queue:
        new = set(neighbours(queue.pop())) - reached
        reached |= new
        queue += new
    return reached


@dataclass(frozen=True)
class DagWiring:
    """One delay task's DAG, and the task ids of its sensors and reports."""

    dag: Any
    sensors: list[str]
    reports: list[str]

    def sensors_by_report(self) -> dict[str, list[str]]:
        if THE_REPORT in self.reports:
            return {THE_REPORT: sorted(self.sensors)}
        downstream = {
            sensor: self.dag.get_task(sensor).get_flat_relative_ids() for sensor in sorted(self.sensors)
        }
        return {
            report: [sensor for sensor in downstream if report in downstream[sensor]]
            for report in self.reports
        }

    def check_delay(self, delay: Any) -> None:
        dag, name = self.dag, repr(delay.task_id)
        if followers := sorted(delay.downstream_task_ids - set(delay.completion_ids)):
            raise ValueError(
                f"{followers[0]!r} is downstream of {name}, which is skipped when the data is on time, so it "
                "would be skipped too. Put it downstream of the sensor, and nothing after the delay task."
            )
        if waited := sorted(delay.get_flat_relative_ids(upstream=True).intersection(self.sensors)):
            raise ValueError(
                f"{name} is downstream of its sensor {waited[0]!r}, so it could only start after the wait. "
                "Remove that dependency: sensor= is the only link that it needs."
            )
        for report, sensors in self.sensors_by_report().items():
            if not sensors:
                expected = "downstream of its sensor" if dag.has_task(report) else "a task of this DAG"
                raise ValueError(
                    f"to of {name} names {report!r}, which is not {expected}. "
                    "Its keys are the reports' task ids, as in 'group.task'."
                )
        _check_not_mapped([delay, *map(dag.get_task, [*self.sensors, *delay.completion_ids])])
        self._check_dag(delay)

    def _check_dag(self, delay: Any) -> None:
        dag = self.dag
        if dag.fail_fast:
            raise ValueError(
                f"fail_fast=True would skip {delay.task_id!r} and the report when {self.sensors[0]!r} fails, "
                "and Airflow would show that run as a success. Remove fail_fast."
            )
        poking = [sensor for sensor in self.sensors if _holds_worker_slot(dag.get_task(sensor))]
        if poking and dag.max_active_tasks <= len(poking):
            raise ValueError(
                f"max_active_tasks={dag.max_active_tasks} leaves {delay.task_id!r} no room while "
                f"{poking[0]!r} pokes, so no delay notice could be sent. Raise it, or let the sensor defer "
                "or reschedule."
            )
        for sensor in self.sensors if dag.dagrun_timeout else ():
            if dag.dagrun_timeout.total_seconds() < (longest := _longest_wait(dag.get_task(sensor))):
                raise ValueError(
                    f"dagrun_timeout={dag.dagrun_timeout} is shorter than the wait of {sensor!r}, up to "
                    f"{format_duration(longest)}. Airflow would end the run, and no outcome would be sent. "
                    "Raise or remove dagrun_timeout, or give the sensor a shorter timeout."
                )

    def check_completion(self, completion: Any) -> None:
        name = repr(completion.task_id)
        if followers := sorted(completion.downstream_task_ids):
            raise ValueError(
                f"{followers[0]!r} is downstream of {name}, which is skipped when the data is on time, so it "
                "would be skipped too. Put it downstream of the report instead."
            )
        upstream = completion.get_flat_relative_ids(upstream=True)
        for needed in [*filter(None, self.reports), *self.sensors]:
            if needed not in upstream:
                raise ValueError(
                    f"{name} does not wait for {needed!r}, so it could not know the outcome. "
                    f"Wire it last: sensor >> report >> {completion.task_id}."
                )
        notify_ready = completion.notify_ready
        if isinstance(notify_ready, frozenset) and (unknown := notify_ready - set(self.reports)):
            raise ValueError(f"notify_ready of {name} names {min(unknown)!r}, which is not a key of to.")

    def follow_reports(self, completion: Any) -> None:
        """Make the completion task wait for the report's tasks.

        Otherwise, with ``wait >> [report, completion]`` or after an alert task, the outcome could be sent
        before the report has finished.
        """
        if THE_REPORT not in self.reports:
            return
        downstream = self._downstream_tasks()
        tasks = find_outcome_tasks(completion.upstream_task_ids, downstream)
        if not tasks.parts:
            leaves = [
                task for task in downstream.values() if not downstream.keys() & task.downstream_task_ids
            ]
            self._add_upstream(completion, [task.task_id for task in leaves])
            tasks = find_outcome_tasks(completion.upstream_task_ids, downstream)
        self._add_upstream(completion, [*tasks.parts, *tasks.later])

    def _add_upstream(self, completion: Any, task_ids: list[str]) -> None:
        missing = [task_id for task_id in task_ids if task_id not in completion.upstream_task_ids]
        completion.set_upstream([self.dag.get_task(task_id) for task_id in missing])

    def outcome_tasks(self, completion: Any, report: str) -> OutcomeTasks:
        """Return the tasks that decide a report's outcome: the sensors, if no report follows them."""
        if report != THE_REPORT:
            return OutcomeTasks([report])
        downstream = self._downstream_tasks()
        tasks = find_outcome_tasks(completion.upstream_task_ids, downstream)
        if tasks.parts:
            return tasks
        last = {task.task_id for task in completion.upstream_list if not _sends_notices(task)} - set(
            downstream
        )
        return OutcomeTasks(list(self.sensors), sorted(last.union(self.sensors)))

    def _downstream_tasks(self) -> dict[str, Any]:
        tasks = [self.dag.get_task(sensor) for sensor in self.sensors]
        after = set().union(*(task.get_flat_relative_ids() for task in tasks)) - set(self.sensors)
        downstream = {task_id: self.dag.get_task(task_id) for task_id in sorted(after)}
        return {task_id: task for task_id, task in downstream.items() if not _sends_notices(task)}


def _sends_notices(task: Any) -> bool:
    return getattr(task, "delayjobs_role", None) in ("delay", "completion")


def _holds_worker_slot(sensor: Any) -> bool:
    return getattr(sensor, "mode", "poke") == "poke" and not getattr(sensor, "deferrable", False)


def _check_not_mapped(tasks: list[Any]) -> None:
    for task in tasks:
        if group := task.get_closest_mapped_task_group():
            raise ValueError(
                f"{task.task_id!r} is in the mapped task group {group.group_id!r}, and a delay task cannot "
                "distinguish mapped task instances. Create the groups in a loop, or keep the sensor and the "
                "mail tasks outside the group."
            )


def _longest_wait(sensor: Any) -> float:
    if not isinstance(limits := getattr(sensor, "limits", None), WaitLimits):
        return getattr(sensor, "timeout", 0)
    from airflow_delayjobs.scheduling.earliest_due import find_earliest_due_time

    return limits.max_wait_seconds(find_earliest_due_time(sensor.dag) if limits.until else time.min)

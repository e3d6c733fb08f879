"""Which of the tasks after a sensor say how its report ended.

How the mail tasks sit in their DAG: what each speaks for, and the wiring that would lose work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import time
from graphlib import TopologicalSorter
from typing import Any, Literal

from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.messaging.notices.records import THE_REPORT
from airflow_delayjobs.readiness.wait_state import WaitLimits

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
    """The task ids behind the arguments of :func:`outcomes.compute_outcome`."""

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


@dataclass(frozen=True)
class DagWiring:
    """One delay task's DAG, and the task ids of its sensors and reports."""

    dag: Any
    sensors: list[str]
    reports: list[str]

    def sensors_by_report(self) -> dict[str, list[str]]:
        if THE_REPORT in self.reports:
            return {THE_REPORT: sorted(self.sensors)}
        held = {sensor: self.dag.get_task(sensor).get_flat_relative_ids() for sensor in sorted(self.sensors)}
        return {report: [sensor for sensor in held if report in held[sensor]] for report in self.reports}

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
                what = "downstream of its sensor" if dag.has_task(report) else "a task of this DAG"
                raise ValueError(
                    f"to of {name} names {report!r}, which is not {what}. "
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
        poking = [sensor for sensor in self.sensors if _holds_a_slot(dag.get_task(sensor))]
        if poking and dag.max_active_tasks <= len(poking):
            raise ValueError(
                f"max_active_tasks={dag.max_active_tasks} leaves {delay.task_id!r} no room while "
                f"{poking[0]!r} pokes, so nobody would hear of a delay. Raise it, or let the sensor defer or "
                "reschedule."
            )
        for sensor in self.sensors if dag.dagrun_timeout else ():
            if dag.dagrun_timeout.total_seconds() < (longest := _longest_wait(dag.get_task(sensor))):
                raise ValueError(
                    f"dagrun_timeout={dag.dagrun_timeout} is shorter than the wait of {sensor!r}, up to "
                    f"{format_duration(longest)}. Airflow would end the run, leaving readers with no ending. "
                    "Raise or remove dagrun_timeout, or give the sensor a shorter timeout."
                )

    def check_completion(self, done: Any) -> None:
        name = repr(done.task_id)
        if followers := sorted(done.downstream_task_ids):
            raise ValueError(
                f"{followers[0]!r} is downstream of {name}, which is skipped when the data is on time, so it "
                "would be skipped too. Put it downstream of the report instead."
            )
        upstream = done.get_flat_relative_ids(upstream=True)
        for needed in [*filter(None, self.reports), *self.sensors]:
            if needed not in upstream:
                raise ValueError(
                    f"{name} does not wait for {needed!r}, so it could not know the ending. "
                    f"Wire it last: sensor >> report >> {done.task_id}."
                )
        if isinstance(done.notify_ready, frozenset) and (unknown := done.notify_ready - set(self.reports)):
            raise ValueError(f"notify_ready of {name} names {min(unknown)!r}, which is not a key of to.")

    def follow_reports(self, done: Any) -> None:
        """After ``wait >> [report, done]``, or an alert, the ending could go before the report had ended."""
        if THE_REPORT not in self.reports:
            return
        held = self._held()
        steps = find_outcome_tasks(done.upstream_task_ids, held)
        if not steps.parts:
            leaves = [task for task in held.values() if not held.keys() & task.downstream_task_ids]
            self._follow(done, [task.task_id for task in leaves])
            steps = find_outcome_tasks(done.upstream_task_ids, held)
        self._follow(done, [*steps.parts, *steps.later])

    def _follow(self, done: Any, task_ids: list[str]) -> None:
        done.set_upstream([self.dag.get_task(one) for one in task_ids if one not in done.upstream_task_ids])

    def outcome_tasks(self, done: Any, report: str) -> OutcomeTasks:
        """The tasks that say how a report ended. Where the sensors hold none, they say it themselves."""
        if report != THE_REPORT:
            return OutcomeTasks([report])
        steps = find_outcome_tasks(done.upstream_task_ids, self._held())
        if steps.parts:
            return steps
        last = {task.task_id for task in done.upstream_list if not _sends_notices(task)} - set(self._held())
        return OutcomeTasks(list(self.sensors), sorted(last.union(self.sensors)))

    def _held(self) -> dict[str, Any]:
        tasks = [self.dag.get_task(sensor) for sensor in self.sensors]
        after = set().union(*(task.get_flat_relative_ids() for task in tasks)) - set(self.sensors)
        held = {task_id: self.dag.get_task(task_id) for task_id in sorted(after)}
        return {task_id: task for task_id, task in held.items() if not _sends_notices(task)}


def _sends_notices(task: Any) -> bool:
    return getattr(task, "delayjobs_role", None) in ("delay", "completion")


def _holds_a_slot(sensor: Any) -> bool:
    return getattr(sensor, "mode", "poke") == "poke" and not getattr(sensor, "deferrable", False)


def _check_not_mapped(tasks: list[Any]) -> None:
    for task in tasks:
        if group := task.get_closest_mapped_task_group():
            raise ValueError(
                f"{task.task_id!r} is in the mapped task group {group.group_id!r}, and a delay task cannot "
                "tell the copies apart. Make the groups in a loop, or keep the sensor and the mail tasks "
                "outside the group."
            )


def _longest_wait(sensor: Any) -> float:
    if not isinstance(limits := getattr(sensor, "limits", None), WaitLimits):
        return getattr(sensor, "timeout", 0)
    from airflow_delayjobs.scheduling.earliest_due import earliest_due

    return limits.longest(earliest_due(sensor.dag) if limits.until else time.min)

"""How the mail tasks sit in their DAG: what each speaks for, and the wiring that would lose work."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import time
from typing import Any

from airflow_delayjobs.common.durations import duration_text
from airflow_delayjobs.notices.records import THE_REPORT
from airflow_delayjobs.waiting.wait import Limits

_REGARDLESS = ("all_done", "all_done_setup_success", "always")


@dataclass(frozen=True)
class Wiring:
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
        for sensor in self.sensors if dag.dagrun_timeout else ():
            if dag.dagrun_timeout.total_seconds() < (longest := _longest_wait(dag.get_task(sensor))):
                raise ValueError(
                    f"dagrun_timeout={dag.dagrun_timeout} is shorter than the wait of {sensor!r}, up to "
                    f"{duration_text(longest)}. Airflow would end the run, leaving readers with no ending. "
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
        """After ``wait >> [report, done]`` the ending would say "ready" before the report had run."""
        held = self._held()
        if not done.about_source and not held & done.upstream_task_ids:
            tasks = [self.dag.get_task(task_id) for task_id in sorted(held)]
            done.set_upstream([task for task in tasks if not held & task.downstream_task_ids])

    def deciding_tasks(self, done: Any, report: str) -> tuple[list[str], list[str]]:
        """The tasks whose success means that a report went out, and those whose failure alone counts.

        The second kind, such as a clean-up with ``trigger_rule="all_done"``, succeed whatever became of it.
        """
        if report != THE_REPORT:
            return [report], []
        held = self._held()
        last = [task for task in done.upstream_list if not _sends_notices(task)]
        queue = [task for task in last if task.task_id in held]
        others = {task.task_id for task in last if task.task_id not in held}
        if not queue:
            return list(self.sensors), sorted(others)
        delivering = set()
        while queue:
            task = queue.pop()
            earlier = [before for before in task.upstream_list if before.task_id in held]
            if earlier and task.trigger_rule in _REGARDLESS:
                queue += [] if task.task_id in others else earlier
                others.add(task.task_id)
            else:
                delivering.add(task.task_id)
        return sorted(delivering), sorted(others)

    def _held(self) -> set[str]:
        after = set().union(*(self.dag.get_task(sensor).get_flat_relative_ids() for sensor in self.sensors))
        return {one for one in after - set(self.sensors) if not _sends_notices(self.dag.get_task(one))}


def _sends_notices(task: Any) -> bool:
    return getattr(task, "delayjobs_role", None) in ("delay", "completion")


def _longest_wait(sensor: Any) -> float:
    if not isinstance(limits := getattr(sensor, "limits", None), Limits):
        return getattr(sensor, "timeout", 0)
    from airflow_delayjobs.schedules.earliest_due import earliest_due

    return limits.longest(earliest_due(sensor.dag) if limits.until else time.min)

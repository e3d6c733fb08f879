"""How the mail tasks sit in their DAG: what each speaks for, and the wiring that would lose work."""

from __future__ import annotations

from datetime import time
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.durations import duration_text
from airflow_delayjobs.notices.records import THE_REPORT
from airflow_delayjobs.operators.mail_task import MailTask
from airflow_delayjobs.sensors.waiting import WaitingSensor

if TYPE_CHECKING:
    from airflow_delayjobs.operators.completion_email import CompletionEmailOperator
    from airflow_delayjobs.operators.delay_email import DelayEmailOperator

_REGARDLESS = ("all_done", "all_done_setup_success", "always")


def sensors_by_report(delay: DelayEmailOperator) -> dict[str, list[str]]:
    """The sensors, of those that the delay task watches, that each of its reports waits for."""
    if THE_REPORT in delay.audience:
        return {THE_REPORT: sorted(delay.sensor_ids)}
    held = {sensor: delay.dag.get_task(sensor).get_flat_relative_ids() for sensor in sorted(delay.sensor_ids)}
    return {report: [sensor for sensor in held if report in held[sensor]] for report in delay.audience}


def check_delay(delay: DelayEmailOperator) -> None:
    dag, name = delay.dag, repr(delay.task_id)
    if followers := sorted(delay.downstream_task_ids - set(delay.completion_ids)):
        raise ValueError(
            f"{followers[0]!r} is downstream of {name}, which is skipped when the data is on time, so it "
            "would be skipped too. Put it downstream of the sensor, and nothing after the delay task."
        )
    if waited := sorted(delay.get_flat_relative_ids(upstream=True).intersection(delay.sensor_ids)):
        raise ValueError(
            f"{name} is downstream of its sensor {waited[0]!r}, so it could only start after the wait. "
            "Remove that dependency: sensor= is the only link that it needs."
        )
    for report, sensors in sensors_by_report(delay).items():
        if not sensors:
            what = "is not downstream of its sensor" if dag.has_task(report) else "is not a task of this DAG"
            raise ValueError(
                f"to of {name} names {report!r}, which {what}. "
                "Its keys are the reports' task ids, as in 'group.task'."
            )
    if limit := dag.dagrun_timeout:
        for sensor in delay.sensor_ids:
            if limit.total_seconds() < (longest := _longest_wait(dag.get_task(sensor))):
                raise ValueError(
                    f"dagrun_timeout={limit} is shorter than the wait of {sensor!r}, up to "
                    f"{duration_text(longest)}. Airflow would end the run, leaving readers with no ending. "
                    "Raise or remove dagrun_timeout, or give the sensor a shorter timeout."
                )


def _longest_wait(sensor: Any) -> float:
    if not isinstance(sensor, WaitingSensor):
        return getattr(sensor, "timeout", 0)
    if not sensor.limits.until:
        return sensor.limits.longest(time.min)
    from airflow_delayjobs.schedules.earliest_due import earliest_due

    return sensor.limits.longest(earliest_due(sensor.dag))


def check_completion(done: CompletionEmailOperator) -> None:
    delay, name = done.delay, repr(done.task_id)
    if followers := sorted(done.downstream_task_ids):
        raise ValueError(
            f"{followers[0]!r} is downstream of {name}, which is skipped when the data is on time, so it "
            "would be skipped too. Put it downstream of the report instead."
        )
    upstream = done.get_flat_relative_ids(upstream=True)
    for needed in [*filter(None, delay.audience), *delay.sensor_ids]:
        if needed not in upstream:
            raise ValueError(
                f"{name} does not wait for {needed!r}, so it could not know the ending. "
                f"Wire it last: sensor >> report >> {done.task_id}."
            )
    if isinstance(done.notify_ready, frozenset) and (
        unknown := sorted(done.notify_ready - set(delay.audience))
    ):
        raise ValueError(f"notify_ready of {name} names {unknown[0]!r}, which is not a key of to.")


def follow_reports(done: CompletionEmailOperator) -> None:
    """After ``wait >> [report, done]`` the ending would say "ready" before the report had run."""
    held = _held(done)
    if not done.about_source and not held & done.upstream_task_ids:
        tasks = [done.dag.get_task(task_id) for task_id in sorted(held)]
        done.set_upstream([task for task in tasks if not held & task.downstream_task_ids])


def _held(done: CompletionEmailOperator) -> set[str]:
    dag, sensors = done.dag, done.delay.sensor_ids
    downstream = set().union(*(dag.get_task(sensor).get_flat_relative_ids() for sensor in sensors))
    return {
        task_id for task_id in downstream - set(sensors) if not isinstance(dag.get_task(task_id), MailTask)
    }


def deciding_tasks(done: CompletionEmailOperator, report: str) -> tuple[list[str], list[str]]:
    """The tasks whose success means that a report went out, and those whose failure alone counts.

    The second kind, such as a clean-up with ``trigger_rule="all_done"``, succeed whatever became of it.
    """
    if report != THE_REPORT:
        return [report], []
    sensors, held = done.delay.sensor_ids, _held(done)
    last = [task for task in done.upstream_list if not isinstance(task, MailTask)]
    queue = [task for task in last if task.task_id in held]
    others = {task.task_id for task in last if task.task_id not in held}
    if not queue:
        return list(sensors), sorted(others)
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

"""Reject a DAG whose defaults would let a report run after its sensor has given up."""

from __future__ import annotations

from typing import Any

_NEED_A_SUCCESS = ("one_success", "none_failed_min_one_success", "all_done_min_one_success")


def validate_trigger_rules(sensor: Any) -> None:
    """Validate the tasks downstream of a sensor. Call this once the whole DAG is defined."""
    _check_fail_fast(sensor.task_id, sensor.dag)
    held = sensor.get_flat_relative_ids() | {sensor.task_id}
    for task_id in sorted(held - {sensor.task_id}):
        task = sensor.dag.get_task(task_id)
        rule = _default_rule(sensor.dag, task.task_group)
        # A task does not record where its rule came from, so assume that an equal rule is the default.
        if rule == "all_success" or task.trigger_rule != rule:
            continue
        if task.is_teardown or getattr(task, "delayjobs_role", None) in ("delay", "completion"):
            continue
        # no other task can provide the success
        if rule in _NEED_A_SUCCESS and task.upstream_task_ids <= held:
            continue
        raise _trigger_rule_error(rule, repr(task_id), sensor.task_id)


def validate_mapped_trigger_rules(task_id: str, dag: Any, group: Any) -> None:
    """Validate a mapped sensor's defaults. Airflow has no hook that shows it the finished DAG."""
    _check_fail_fast(task_id, dag)
    if dag and (rule := _default_rule(dag, group)) != "all_success":
        raise _trigger_rule_error(rule, "a report", task_id)


def _check_fail_fast(sensor: str, dag: Any) -> None:
    if dag and dag.fail_fast:
        raise ValueError(
            f"fail_fast=True would skip the report when {sensor!r} gives up, and Airflow would show that run "
            "as a success. Remove fail_fast."
        )


def _default_rule(dag: Any, group: Any) -> str:
    rule = {**dag.default_args, **(group.default_args if group else {})}.get("trigger_rule", "all_success")
    return getattr(rule, "value", rule)


def _trigger_rule_error(rule: str, report: str, sensor: str) -> ValueError:
    return ValueError(
        f"default_args has trigger_rule={rule!r}, so {report} could run without its data after {sensor!r} "
        "had failed or been skipped. Take trigger_rule out of default_args, and give it to each task that "
        "needs it. To send a report whatever the data, give the sensor on_timeout='succeed'."
    )

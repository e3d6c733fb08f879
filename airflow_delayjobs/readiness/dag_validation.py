"""Refuse a DAG whose ``default_args`` would let a report go although its sensor had given up."""

from __future__ import annotations

from typing import Any

_NEED_A_SUCCESS = ("one_success", "none_failed_min_one_success", "all_done_min_one_success")


def validate_trigger_rules(sensor: Any) -> None:
    """Call it once the whole DAG is known."""
    _check_fail_fast(sensor.task_id, sensor.dag)
    held = sensor.get_flat_relative_ids() | {sensor.task_id}
    for task_id in sorted(held - {sensor.task_id}):
        task = sensor.dag.get_task(task_id)
        rule = _default_rule(sensor.dag, task.task_group)
        # A task does not tell whence it has its rule, so one that equals the default is taken for it.
        if rule == "all_success" or task.trigger_rule != rule:
            continue
        if task.is_teardown or getattr(task, "delayjobs_role", None) in ("delay", "completion"):
            continue
        if rule in _NEED_A_SUCCESS and task.upstream_task_ids <= held:  # no success comes from elsewhere
            continue
        raise _refusal(rule, repr(task_id), sensor.task_id)


def validate_mapped_trigger_rules(task_id: str, dag: Any, group: Any) -> None:
    """Airflow gives a mapped sensor no look at the whole DAG, so it goes by the defaults around it."""
    _check_fail_fast(task_id, dag)
    if dag and (rule := _default_rule(dag, group)) != "all_success":
        raise _refusal(rule, "a report", task_id)


def _check_fail_fast(sensor: str, dag: Any) -> None:
    if dag and dag.fail_fast:
        raise ValueError(
            f"fail_fast=True would skip the report when {sensor!r} gives up, and Airflow would show that run "
            "as a success. Remove fail_fast."
        )


def _default_rule(dag: Any, group: Any) -> str:
    rule = {**dag.default_args, **(group.default_args if group else {})}.get("trigger_rule", "all_success")
    return getattr(rule, "value", rule)


def _refusal(rule: str, report: str, sensor: str) -> ValueError:
    return ValueError(
        f"default_args has trigger_rule={rule!r}, so {report} could run without its data after {sensor!r} "
        "had failed or been skipped. Take trigger_rule out of default_args, and give it to each task that "
        "needs it. To send a report whatever the data, give the sensor on_timeout='succeed'."
    )

"""What a catalog's reports wait for."""

from __future__ import annotations

from datetime import date, time, timedelta
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.walltime import DayClock
from airflow_delayjobs.notices.lateness import parse_after
from airflow_delayjobs.sending.recipients import To, parse_to

if TYPE_CHECKING:
    from airflow_delayjobs.sensors.waiting import WaitingSensor


class Source:
    """Something that reports wait for.

    :param conn_id: As for ``DataReadySensor``, like ``sql`` and all other keyword arguments.
    :param owner: Who is told that it holds reports, and how that ended.
    :param escalate_at: When the owner is told: a time on the run date, or a timedelta. At once by default.
    """

    def __init__(
        self,
        conn_id: str,
        sql: str,
        *,
        owner: To | None = None,
        escalate_at: str | time | timedelta | None = None,
        **sensor_arguments: Any,
    ) -> None:
        if escalate_at is not None and owner is None:
            raise ValueError("escalate_at needs an owner to tell. Add owner='etl@example.com'.")
        self.owner = [] if owner is None else parse_to(owner, "owner")
        self.escalate_at = parse_after(escalate_at, "escalate_at")
        until = sensor_arguments.get("until")
        self.until = until and DayClock.parse(until, "until")
        self.expected_by = sensor_arguments.pop("expected_by", None)
        self._arguments = {"conn_id": conn_id, "sql": sql, **sensor_arguments}

    def data_date(self, run_date: date, calendar: dict[str, Any]) -> date:
        return run_date

    def make_sensor(self, key: str, task_id: str, calendar: dict[str, Any]) -> WaitingSensor:
        """In the DAG that is being built, if there is one."""
        from airflow_delayjobs.sensors.data_ready import DataReadySensor

        return DataReadySensor(task_id=task_id, **{"source": key, **self._arguments})

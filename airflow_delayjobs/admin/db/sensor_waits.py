"""Sensor waits, grouped by source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import NamedTuple

from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES
from airflow_delayjobs.readiness.wait_state import Wait


class SourceKey(NamedTuple):
    """Identifies a source across DAGs.

    ``dag_id`` is set only if the sensor names no source, since unrelated DAGs may use the same task id.
    """

    name: str
    conn_id: str
    dag_id: str


@dataclass(frozen=True, slots=True)
class SensorWait:
    """One sensor's wait in one run.

    :param day: The run date.
    :param state: The task instance's state.
    :param is_active: Whether the sensor is waiting now.
    :param until: When it stopped waiting, or now.
    :param arrived_at: When it found its data, if it has.
    """

    source: SourceKey
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    day: date
    zone: tzinfo
    wait: Wait
    state: str | None
    is_active: bool
    until: datetime
    arrived_at: datetime | None

    @property
    def run(self) -> RunId:
        return RunId(self.dag_id, self.run_id)

    @property
    def since(self) -> datetime:
        return self.wait.late_since or self.wait.started_at


def group_by_source(waits: Iterable[SensorWait]) -> dict[SourceKey, list[SensorWait]]:
    """Group waits by source. A sensor that checks once and then skips is a branch, and is excluded."""
    groups = defaultdict(list)
    for sensor_wait in waits:
        if (sensor_wait.wait.max_checks, sensor_wait.wait.on_timeout) != (1, "skip"):
            groups[sensor_wait.source].append(sensor_wait)
    return groups


def find_missed_today(waits: Sequence[SensorWait], now: datetime) -> list[SensorWait]:
    """Return those of one source's waits that ended without data, and are for today or ended today.

    A wait is excluded if the same sensor found that run date's data later, in another run.
    """
    arrivals = defaultdict(list)
    for wait in waits:
        if wait.arrived_at:
            arrivals[wait.dag_id, wait.task_id, wait.map_index, wait.day].append(wait.arrived_at)
    return [
        wait
        for wait in waits
        if wait.state in ENDED_STATES - {"removed"} and not wait.arrived_at
        if now.astimezone(wait.zone).date() in (wait.day, wait.until.astimezone(wait.zone).date())
        if not any(at > wait.since for at in arrivals[wait.dag_id, wait.task_id, wait.map_index, wait.day])
    ]

"""Whether a run is late, and how it ended, from the states of its tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from typing import Literal

from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.common.stored import Record
from airflow_delayjobs.common.walltime import DayClock
from airflow_delayjobs.waiting.wait import Wait

FAILED = frozenset({"failed", "upstream_failed"})
ENDED = FAILED | {"success", "skipped", "removed"}
_BETWEEN_CHECKS = frozenset({"deferred", "up_for_reschedule", "up_for_retry"})
FIRST_POKE = timedelta(seconds=15)
"""What someone else's sensor is allowed for its first poke before "running" means "waiting"."""

Verdict = Literal["pending", "on_time", "late", "was_late"]
"""``late`` is still waiting. ``was_late`` is over, and needs an ending."""


@dataclass(frozen=True)
class SensorState:
    """One sensor, as last seen. Only ours have a ``wait``, and a cleared one's is stale until it runs."""

    state: str | None
    wait: Wait | None = None
    running_since: datetime | None = None
    seen_late: bool = False
    """An earlier look found it late, which a look between two checks cannot always tell."""

    @property
    def ended(self) -> bool:
        return self.state in ENDED


@dataclass(frozen=True)
class Watch(Record):
    """What a delay task looks at.

    :param ours: By task id, whether each sensor is one of ours, and so publishes its status.
    :param groups: Each distinct set of sensors that some report waits for.
    :param after: Seconds of grace, or a clock time.
    """

    ours: dict[str, bool]
    groups: list[list[str]]
    after: float | str = 0.0
    version: int = field(default=1, kw_only=True)

    def verdict(
        self, group: Iterable[str], seen: Mapping[str, SensorState], run: Run, now: datetime
    ) -> Verdict:
        sensors = {sensor: seen[sensor] for sensor in group}
        if any(look.ended and look.state != "success" for look in sensors.values()):
            return "was_late"
        if any(self.is_late(sensor, look, run, now) for sensor, look in sensors.items()):
            return "late"
        if not all(look.ended for look in sensors.values()):
            return "pending"
        return "was_late" if any(self._came_late(*item, run) for item in sensors.items()) else "on_time"

    def is_late(self, sensor: str, look: SensorState, run: Run, now: datetime) -> bool:
        if look.seen_late and not look.ended:
            return look.wait is None or look.wait.phase == "waiting"
        moment = self.late_from(sensor, look, run)
        return moment is not None and moment <= now

    def late_from(self, sensor: str, look: SensorState, run: Run) -> datetime | None:
        """For a sensor that is waiting, the moment from which that is worth a notice."""
        if self.ours[sensor]:
            wait = look.wait
            if wait and wait.phase == "waiting" and not look.ended:
                return self._grace_ends(run, wait.started_at)
        elif look.state in _BETWEEN_CHECKS:
            return self._grace_ends(run, run.started)
        elif look.state == "running" and look.running_since:
            return max(self._grace_ends(run, run.started), look.running_since + FIRST_POKE)
        return None

    def has_data(self, sensor: str, look: SensorState) -> bool:
        """A success is not enough: ours also succeeds after ``on_timeout``, or by an admin's hand."""
        confirmed = not self.ours[sensor] or (look.wait is not None and look.wait.phase == "ready")
        return look.state == "success" and confirmed

    def _came_late(self, sensor: str, look: SensorState, run: Run) -> bool:
        if look.seen_late or not self.has_data(sensor, look):
            return True
        wait = look.wait
        if not (wait and wait.late and wait.checked_at):
            return False
        return wait.checked_at >= self._grace_ends(run, wait.started_at)

    def _grace_ends(self, run: Run, began: datetime) -> datetime:
        if isinstance(self.after, str):
            return DayClock.parse(self.after, "after").on(run.date, run.zone)
        return began + timedelta(seconds=self.after)


def parse_after(after: timedelta | str | time | None, argument: str = "after") -> float | str:
    if after is None:
        return 0.0
    if isinstance(after, str | time):
        return str(DayClock.parse(after, argument))
    if isinstance(after, timedelta) and timedelta(0) <= after <= timedelta(days=366):
        return after.total_seconds()
    raise ValueError(
        f"{argument}={after!r} must be a period such as timedelta(minutes=30), or a time: '11:00'."
    )


def outcome(delivering: Sequence[str | None], others: Sequence[str | None], has_data: bool) -> str:
    """A report's ending.

    :param delivering: The states of the tasks whose success means that it went out.
    :param others: The states of tasks that run whatever happens, so that only their failure says anything.
    """
    if "success" not in delivering or FAILED.intersection([*delivering, *others]):
        return "not_coming"
    return "ready" if has_data else "incomplete"

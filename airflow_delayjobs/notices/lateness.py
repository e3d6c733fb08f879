"""Whether a run is late, and how it ended, from the states of its tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, time, timedelta
from typing import Any, Literal

from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.common.stored import stamp, unstamp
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
class Sighting:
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
class Watch:
    """What a delay task looks at.

    :param ours: By task id, whether each sensor is one of ours, and so publishes its status.
    :param groups: Each distinct set of sensors that some report waits for.
    :param after: Seconds of grace, or a clock time.
    """

    ours: dict[str, bool]
    groups: list[list[str]]
    after: float | str = 0.0

    def verdict(self, group: Iterable[str], seen: Mapping[str, Sighting], run: Run, now: datetime) -> Verdict:
        sensors = {sensor: seen[sensor] for sensor in group}
        if any(sighting.ended and sighting.state != "success" for sighting in sensors.values()):
            return "was_late"
        if any(self.is_late(sensor, sighting, run, now) for sensor, sighting in sensors.items()):
            return "late"
        if not all(sighting.ended for sighting in sensors.values()):
            return "pending"
        return "was_late" if any(self._came_late(*item, run) for item in sensors.items()) else "on_time"

    def is_late(self, sensor: str, sighting: Sighting, run: Run, now: datetime) -> bool:
        if sighting.seen_late and not sighting.ended:
            return sighting.wait is None or sighting.wait.phase == "waiting"
        moment = self.late_from(sensor, sighting, run)
        return moment is not None and moment <= now

    def late_from(self, sensor: str, sighting: Sighting, run: Run) -> datetime | None:
        """For a sensor that is waiting, the moment from which that is worth a notice."""
        if self.ours[sensor]:
            wait = sighting.wait
            if wait and wait.phase == "waiting" and not sighting.ended:
                return self._grace_ends(run, wait.started_at)
        elif sighting.state in _BETWEEN_CHECKS:
            return self._grace_ends(run, run.started)
        elif sighting.state == "running" and sighting.running_since:
            return max(self._grace_ends(run, run.started), sighting.running_since + FIRST_POKE)
        return None

    def has_data(self, sensor: str, sighting: Sighting) -> bool:
        """A success is not enough: ours also succeeds after ``on_timeout``, or by an admin's hand."""
        confirmed = not self.ours[sensor] or (sighting.wait is not None and sighting.wait.phase == "ready")
        return sighting.state == "success" and confirmed

    def _came_late(self, sensor: str, sighting: Sighting, run: Run) -> bool:
        if sighting.seen_late or not self.has_data(sensor, sighting):
            return True
        wait = sighting.wait
        if not (wait and wait.late and wait.checked_at):
            return False
        return wait.checked_at >= self._grace_ends(run, wait.started_at)

    def _grace_ends(self, run: Run, began: datetime) -> datetime:
        if isinstance(self.after, str):
            return DayClock.parse(self.after, "after").on(run.date, run.zone)
        return began + timedelta(seconds=self.after)

    def to_stored(self) -> dict[str, Any]:
        return stamp(asdict(self))

    @classmethod
    def from_stored(cls, stored: Any) -> Watch:
        return cls(**unstamp(stored, "delay trigger"))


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

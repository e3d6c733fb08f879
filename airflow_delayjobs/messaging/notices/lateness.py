"""Whether a run is late, from the states of its tasks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from typing import Literal

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.common.time.durations import parse_seconds
from airflow_delayjobs.common.time.walltime import DayClock
from airflow_delayjobs.readiness.wait_state import Wait

FAILED_STATES = frozenset({"failed", "upstream_failed"})
ENDED_STATES = FAILED_STATES | {"success", "skipped", "removed"}
_BETWEEN_CHECKS = frozenset({"deferred", "up_for_reschedule", "up_for_retry"})
_BEFORE_RUNNING = frozenset({None, "scheduled", "queued"})
FIRST_POKE = timedelta(seconds=15)
"""What someone else's sensor is allowed for its first poke before "running" means "waiting"."""

ON_TIME = "No report had to wait for its data: nobody needs to be told."

Lateness = Literal["pending", "on_time", "late", "was_late"]
"""``late`` is still waiting. ``was_late`` is over, and needs an ending."""


@dataclass(frozen=True)
class SensorState:
    """One sensor, as last seen. Only ours have a ``wait``, and a cleared one's is stale until it runs."""

    state: str | None
    wait: Wait | None = None
    running_since: datetime | None = None
    seen_late: bool = False
    """An earlier look found it late, which a look between two checks cannot always tell."""
    seen_unstarted: bool = False
    """That was only because it had not started."""
    unblocked: bool = False
    """Nothing is left upstream of it."""
    idle_since: datetime | None = None
    ran: bool = True
    """False for someone else's sensor that is known to have been skipped without running."""

    @property
    def ended(self) -> bool:
        return self.state in ENDED_STATES

    @property
    def waiting(self) -> bool:
        """Whether it is known to have missed its data."""
        return self.wait.phase == "waiting" if self.wait else self.state in _BETWEEN_CHECKS

    @property
    def idle(self) -> bool:
        """Whether it could have started, and has not."""
        return self.unblocked and self.state in _BEFORE_RUNNING and not self.waiting

    @property
    def unstarted(self) -> bool:
        """Whether it is late through no fault of the data's."""
        return self.seen_unstarted and not self.waiting


@dataclass(frozen=True)
class WatchSpec(Record):
    """What a delay task looks at.

    :param ours: By task id, whether each sensor is one of ours, and so publishes its status.
    :param groups: Each distinct set of sensors that some report waits for.
    :param after: Seconds of grace, or a clock time.
    :param upstream: By sensor, the tasks that it follows.
    :param start_within: The seconds that a sensor may take to start once they have ended.
    :param completions: The task ids of the completion tasks.
    """

    ours: dict[str, bool]
    groups: list[list[str]]
    after: float | str = 0.0
    upstream: dict[str, list[str]] = field(default_factory=dict)
    start_within: float = 900.0
    completions: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)

    def verdict(
        self, group: Iterable[str], seen: Mapping[str, SensorState], run: Run, now: datetime
    ) -> Lateness:
        sensors = {sensor: seen[sensor] for sensor in group if not self.left_out(sensor, seen[sensor])}
        if any(status.ended and status.state != "success" for status in sensors.values()):
            return "was_late"
        if any(self.is_late(sensor, status, run, now) for sensor, status in sensors.items()):
            return "late"
        if not all(status.ended for status in sensors.values()):
            return "pending"
        return "was_late" if any(self._came_late(*item, run) for item in sensors.items()) else "on_time"

    def left_out(self, sensor: str, status: SensorState) -> bool:
        """Whether it was skipped before any check, as by a branch, so that nothing waited for its data."""
        checked = bool(status.wait and status.wait.phase != "ready") if self.ours[sensor] else status.ran
        return status.state == "skipped" and not checked

    def is_late(self, sensor: str, status: SensorState, run: Run, now: datetime) -> bool:
        if status.seen_late and not status.ended:
            return (
                status.wait is None
                or status.waiting
                or (status.unstarted and status.state in _BEFORE_RUNNING)
            )
        moment = self.late_from(sensor, status, run)
        return moment is not None and moment <= now

    def late_from(self, sensor: str, status: SensorState, run: Run) -> datetime | None:
        """For a sensor that is waiting or idle, the moment from which that is worth a notice."""
        if status.idle_since:
            patience = status.idle_since + timedelta(seconds=self.start_within)
            return max(patience, self._grace_ends(run, status.idle_since))
        if self.ours[sensor]:
            wait = status.wait
            if wait and wait.phase == "waiting" and not status.ended:
                return self._grace_ends(run, wait.started_at)
        elif status.state in _BETWEEN_CHECKS:
            return self._grace_ends(run, run.started)
        elif status.state == "running" and status.running_since:
            return max(self._grace_ends(run, run.started), status.running_since + FIRST_POKE)
        return None

    def has_data(self, sensor: str, status: SensorState) -> bool:
        """A success is not enough: ours also succeeds after ``on_timeout``, or by an admin's hand."""
        confirmed = not self.ours[sensor] or (status.wait is not None and status.wait.phase == "ready")
        return status.state == "success" and confirmed

    def _came_late(self, sensor: str, status: SensorState, run: Run) -> bool:
        if status.seen_late or not self.has_data(sensor, status):
            return True
        wait = status.wait
        if not (wait and wait.late and wait.checked_at):
            return False
        return wait.checked_at >= self._grace_ends(run, wait.started_at)

    def _grace_ends(self, run: Run, began: datetime) -> datetime:
        if isinstance(self.after, str):
            return DayClock.parse(self.after, "after").on(run.date, run.zone)
        return began + timedelta(seconds=self.after)


def parse_after(after: timedelta | str | time | None, argument: str = "after") -> float | str:
    """Parse a duration into seconds, or a time on the run date into its text."""
    if after is None:
        return 0.0
    if isinstance(after, timedelta):
        return parse_seconds(after, argument, zero=True)
    try:
        clock = DayClock.parse(after, argument)
    except ValueError:
        if isinstance(after, str):  # A bare number may count minutes as well as seconds.
            with suppress(ValueError):
                return parse_seconds(after, argument, zero=True)
        raise ValueError(
            f"{argument}={after!r} is not a time or a duration of at most a year. "
            "Write it like '11:00', '+1 02:00' or '30 minutes'."
        ) from None
    if not clock.days and re.search(r"\d\s*(h|hrs?)\s*$", str(after).lower()):
        raise ValueError(
            f"{argument}={after!r} may be a time or a duration. "
            f"Write '{clock}' for the time, or a duration like '2 hours' or '90 minutes'."
        )
    return str(clock)

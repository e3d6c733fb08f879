"""Decide from the states of its sensors whether a run is late."""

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
from airflow_delayjobs.common.time.walltime import DayClock, reject_midnight
from airflow_delayjobs.readiness.wait_state import Wait

FAILED_STATES = frozenset({"failed", "upstream_failed"})
ENDED_STATES = FAILED_STATES | {"success", "skipped", "removed"}
_BETWEEN_CHECKS = frozenset({"deferred", "up_for_reschedule", "up_for_retry"})
_BEFORE_RUNNING = frozenset({None, "scheduled", "queued"})
FIRST_POKE = timedelta(seconds=15)
"""How long a third-party sensor's first poke may take before "running" counts as waiting."""

ON_TIME = "No report had to wait for its data: no notice is needed."

Lateness = Literal["pending", "on_time", "late", "was_late"]
"""``late`` means still waiting. ``was_late`` means that the wait is over and needs an outcome notice."""


@dataclass(frozen=True)
class SensorState:
    """The last polled state of a sensor.

    Only this provider's sensors have a ``wait``. After a clear, it is stale until the sensor runs again.
    """

    state: str | None
    wait: Wait | None = None
    running_since: datetime | None = None
    seen_late: bool = False
    """Whether an earlier poll found it late, which a poll between two checks cannot always detect."""
    seen_unstarted: bool = False
    """Whether it was late only because it had not started."""
    unblocked: bool = False
    """Whether all its upstream tasks have finished."""
    idle_since: datetime | None = None
    ran: bool = True
    """False for a third-party sensor that is known to have been skipped without running."""

    @property
    def ended(self) -> bool:
        return self.state in ENDED_STATES

    @property
    def waiting(self) -> bool:
        """Check whether the sensor is known to be waiting for missing data."""
        return self.wait.phase == "waiting" if self.wait else self.state in _BETWEEN_CHECKS

    @property
    def idle(self) -> bool:
        """Check whether the sensor could have started, but has not."""
        return self.unblocked and self.state in _BEFORE_RUNNING and not self.waiting

    @property
    def unstarted(self) -> bool:
        """Check whether the sensor is late because it did not start, and not because of its data."""
        return self.seen_unstarted and not self.waiting


@dataclass(frozen=True)
class WatchSpec(Record):
    """The sensors that a delay task watches, and when they count as late.

    :param ours: By task id, whether the sensor is from this provider, and so publishes its wait.
    :param groups: Each distinct set of sensors that some report waits for.
    :param after: A grace period in seconds, or a clock time.
    :param upstream: By sensor, its upstream task ids.
    :param start_within: How many seconds a sensor may take to start after its upstream tasks finish.
    :param completions: The task ids of the completion tasks.
    """

    ours: dict[str, bool]
    groups: list[list[str]]
    after: float | str = 0.0
    upstream: dict[str, list[str]] = field(default_factory=dict)
    start_within: float = 900.0
    completions: list[str] = field(default_factory=list)
    version: int = field(default=1, kw_only=True)

    def compute_lateness(
        self, group: Iterable[str], states: Mapping[str, SensorState], run: Run, now: datetime
    ) -> Lateness:
        sensors = {
            sensor: states[sensor]
            for sensor in group
            if not self.was_skipped_unchecked(sensor, states[sensor])
        }
        if any(status.ended and status.state != "success" for status in sensors.values()):
            return "was_late"
        if any(self.is_late(sensor, status, run, now) for sensor, status in sensors.items()):
            return "late"
        if not all(status.ended for status in sensors.values()):
            return "pending"
        return "was_late" if any(self._was_late(*item, run) for item in sensors.items()) else "on_time"

    def was_skipped_unchecked(self, sensor: str, status: SensorState) -> bool:
        """Check whether the sensor was skipped before any check, as by a branch, so that nothing waited."""
        checked = bool(status.wait and status.wait.phase != "ready") if self.ours[sensor] else status.ran
        return status.state == "skipped" and not checked

    def is_late(self, sensor: str, status: SensorState, run: Run, now: datetime) -> bool:
        if status.seen_late and not status.ended:
            return (
                status.wait is None
                or status.waiting
                or (status.unstarted and status.state in _BEFORE_RUNNING)
            )
        late_from = self.late_from(sensor, status, run)
        return late_from is not None and late_from <= now

    def late_from(self, sensor: str, status: SensorState, run: Run) -> datetime | None:
        """Return the time from which a waiting or idle sensor counts as late, or None for any other."""
        if status.idle_since:
            start_by = status.idle_since + timedelta(seconds=self.start_within)
            return max(start_by, self._grace_period_end(run, status.idle_since))
        if self.ours[sensor]:
            wait = status.wait
            if wait and wait.phase == "waiting" and not status.ended:
                return self._grace_period_end(run, wait.started_at)
        elif status.state in _BETWEEN_CHECKS:
            return self._grace_period_end(run, run.started)
        elif status.state == "running" and status.running_since:
            return max(self._grace_period_end(run, run.started), status.running_since + FIRST_POKE)
        return None

    def has_data(self, sensor: str, status: SensorState) -> bool:
        """Check whether the data was found. Our sensors also succeed on ``on_timeout`` or when marked."""
        confirmed = not self.ours[sensor] or (status.wait is not None and status.wait.phase == "ready")
        return status.state == "success" and confirmed

    def _was_late(self, sensor: str, status: SensorState, run: Run) -> bool:
        if status.seen_late or not self.has_data(sensor, status):
            return True
        wait = status.wait
        if not (wait and wait.late and wait.checked_at):
            return False
        return wait.checked_at >= self._grace_period_end(run, wait.started_at)

    def _grace_period_end(self, run: Run, started_at: datetime) -> datetime:
        if isinstance(self.after, str):
            return DayClock.parse(self.after, "after").on(run.date, run.zone)
        return started_at + timedelta(seconds=self.after)


def parse_after(after: timedelta | str | time | None, argument: str = "after") -> float | str:
    """Parse a duration into seconds, or a time on the run date into its text."""
    if after is None:
        return 0.0
    if isinstance(after, timedelta):
        return parse_seconds(after, argument, zero=True)
    reject_midnight(after, argument)
    try:
        clock = DayClock.parse(after, argument)
    except ValueError:
        if isinstance(after, str):  # A bare number is ambiguous: it may mean minutes or seconds.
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

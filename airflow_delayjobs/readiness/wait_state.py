"""A sensor's wait: when to check, when to stop, and the outcome. Workers and triggers share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from typing import Any, Literal

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.common.time.durations import parse_seconds
from airflow_delayjobs.common.time.walltime import DayClock
from airflow_delayjobs.readiness.result import CheckResult, Failure, Observation, Shortfall
from airflow_delayjobs.readiness.size_check import SizeRule

STATUS_KEY = "delayjobs_status"
"""The XCom under which a sensor publishes its :class:`Wait`."""

MIN_DEFER_TIME = timedelta(seconds=15)
"""The scheduler may fail a task that returns to a worker sooner than this after leaving one, because it
mistakes the first worker's exit for the second's ("state mismatch").
"""

DEFAULT_TIMEOUT = 24 * 3600.0
LAST_CHECK_SECONDS = 5.0
ERROR_SECONDS = 3600.0
"""How long errors that are not clearly outages are retried."""

LOGIN_RETRY_SECONDS = (300.0, 1200.0, 2100.0)
"""Four attempts in that hour. Five failed logins in a row lock an account on Snowflake and elsewhere."""

Phase = Literal["new", "settling", "waiting", "ready", "gave_up"]
"""In "settling", the data was present at the first check and must only stay unchanged. It is not late."""


@dataclass(frozen=True)
class WaitLimits:
    """A sensor's deadline arguments, validated."""

    interval: float
    until: DayClock | None
    timeout: float | None
    max_checks: int | None
    on_timeout: str

    @classmethod
    def parse(
        cls,
        poke_interval: str | float | timedelta,
        until: str | time | None,
        timeout: str | float | timedelta | None,
        max_checks: int | None,
        on_timeout: str,
    ) -> WaitLimits:
        if on_timeout not in ("fail", "skip", "succeed"):
            raise ValueError(f"on_timeout={on_timeout!r} must be 'fail', 'skip' or 'succeed'.")
        if max_checks is not None and (type(max_checks) is not int or max_checks < 1):
            raise ValueError(f"max_checks={max_checks!r} must be a whole number, 1 or more.")
        if until is None and timeout is None and max_checks is None:
            timeout = DEFAULT_TIMEOUT
        return cls(
            parse_seconds(poke_interval, "poke_interval"),
            None if until is None else DayClock.parse(until, "until"),
            None if timeout is None else parse_seconds(timeout, "timeout", zero=True),
            max_checks,
            on_timeout,
        )

    def begin(self, source: str, run: Run, now: datetime) -> Wait:
        ends = [self.until.on(run.date, run.zone)] if self.until else []
        if self.timeout is not None:
            ends.append(now + timedelta(seconds=self.timeout))
        return Wait(
            source=source,
            interval=self.interval,
            started_at=now,
            deadline=min(ends, default=None),
            max_checks=1 if run.is_backfill else self.max_checks,
            on_timeout="fail" if self.precedes(run) else self.on_timeout,
        )

    def precedes(self, run: Run) -> bool:
        """Check whether the run is scheduled after its own ``until``. That is a mistake, not a timeout."""
        return self.until is not None and run.is_scheduled and self.until.on(run.date, run.zone) < run.due

    def max_wait_seconds(self, earliest_due: time) -> float:
        """Return the longest wait, in wall-clock seconds, of a run that is due at this time of day."""
        lengths = [] if self.timeout is None else [self.timeout]
        if self.max_checks is not None:
            lengths.append((self.max_checks - 1) * self.interval)
        if self.until:
            day = datetime.min.date()
            span = datetime.combine(day, self.until.clock) - datetime.combine(day, earliest_due)
            lengths.append(span.total_seconds() + self.until.days * 86400)
        return min(lengths)


@dataclass(frozen=True)
class Wait(Record):
    """The progress of one sensor's wait.

    ``checked_at`` is when the latest check started, which is also the end of a finished wait. ``late_since``
    is the run's first missed check, and is the only field that survives a clear. ``answered`` is whether any
    check has completed. ``size``, ``short`` and ``settles_at`` come from the latest result.

    If an admin marks the sensor, or its check breaks, ``phase`` keeps its last value. Then only the task's
    state shows that the wait has ended.
    """

    source: str
    interval: float
    started_at: IsoDatetime
    deadline: IsoDatetime | None
    max_checks: int | None
    on_timeout: str
    phase: Phase = "new"
    checks: int = 0
    answered: bool = False
    checked_at: IsoDatetime | None = None
    check_seconds: float = 0.0
    value: Any = None
    problem: str | None = None
    late_since: IsoDatetime | None = None
    named: bool | None = None
    """Whether the author set ``source``, which is otherwise the task's name. None in older records."""
    error: Failure | None = None
    error_seconds: float = 0.0
    """How long errors have lasted since the last completed check, excluding clear outages."""
    refusals: int = 0
    """The number of consecutive login failures."""
    seen: Observation | None = None
    size_rule: SizeRule | None = None
    size: float | None = None
    short: Shortfall | None = None
    settles_at: IsoDatetime | None = None
    in_overtime: bool = False
    """The last check found data that must only stay unchanged, so the wait gets one more check."""
    version: int = field(default=1, kw_only=True)

    @property
    def is_open(self) -> bool:
        return self.phase in ("settling", "waiting")

    @property
    def last_result(self) -> CheckResult:
        return CheckResult(self.phase == "ready", self.value, self.problem, size=self.size, short=self.short)

    def evaluate(self, result: CheckResult, started: datetime) -> CheckResult:
        """Apply this wait's ``at_least`` and ``stable_for`` to a result that other waits may share."""
        return self.size_rule.evaluate(result, self.seen, started) if self.size_rule else result

    def after_check(self, result: CheckResult, started: datetime, ended: datetime) -> Wait:
        """Return the wait after one more check. ``result`` must have passed through :meth:`evaluate`."""
        answered = result.problem is None
        is_unchanged = result.settles_at is not None and result.settles_at == self.settles_at
        checked = self._with_result(result, started, ended)
        if result.settles_at and (self.phase == "new" or (self.phase == "settling" and is_unchanged)):
            return replace(checked, phase="settling")
        # A result describes the data at the check's start, so the last check must start after the deadline.
        last = self.is_last(started if answered else ended)
        error_seconds, login_failures = (0.0, 0) if answered else (self.error_seconds, self.refusals)
        if result.error:
            if self.error and self.checked_at:
                error_seconds += (started - self.checked_at).total_seconds()
            login_failures = login_failures + 1 if result.error == "login" else 0
            last = last or error_seconds >= ERROR_SECONDS or login_failures > len(LOGIN_RETRY_SECONDS)
        gets_overtime = last and result.settles_at is not None and (is_unchanged or not self.in_overtime)
        return replace(
            checked,
            phase="ready" if result.ready else "gave_up" if last and not gets_overtime else "waiting",
            checks=self.checks + 1,
            error_seconds=error_seconds,
            refusals=login_failures,
            late_since=self.late_since or (None if result.ready else started),
            in_overtime=gets_overtime,
        )

    def _with_result(self, result: CheckResult, started: datetime, ended: datetime) -> Wait:
        """Record a check's result. A check that did not complete keeps the previous value and size."""
        checked = replace(
            self,
            checked_at=started,
            problem=result.problem,
            error=result.error,
            seen=result.seen or self.seen,
            settles_at=result.settles_at,
        )
        if result.problem:
            return checked
        seconds = (ended - started).total_seconds()
        return replace(
            checked,
            answered=True,
            check_seconds=seconds,
            value=result.value,
            size=result.size,
            short=result.short,
        )

    def with_lost_checks(self, now: datetime) -> Wait:
        """Count the checks that were due since the latest one, because a retry loses the trigger's."""
        if self.max_checks is None or self.checked_at is None or self.phase != "waiting":
            return self
        before_next = int((now - self.checked_at).total_seconds() / self.interval) - 1
        lost = max(0, min(before_next, self.max_checks - 1 - self.checks))
        moved = self.checked_at + timedelta(seconds=lost * self.interval)
        return replace(self, checks=self.checks + lost, checked_at=moved)

    def is_last(self, check_time: datetime) -> bool:
        """Check whether a check at ``check_time`` would be the last."""
        if self.max_checks is not None and self.checks + 1 >= self.max_checks:
            return True
        return self.deadline is not None and check_time >= self.deadline

    @property
    def next_check(self) -> datetime:
        if self.checked_at is None:
            return self.started_at
        if self.settles_at and (self.phase == "settling" or self.in_overtime):
            return self.settles_at
        pause = max(LOGIN_RETRY_SECONDS[: self.refusals]) if self.error == "login" else 0
        regular = self.checked_at + timedelta(seconds=max(self.interval, pause))
        return min(filter(None, [regular, self.deadline, self.settles_at]))

    @property
    def gives_up_at(self) -> datetime:
        """Return the deadline, or the expected time of the last of ``max_checks`` if that is sooner."""
        ends = [self.deadline] if self.deadline else []
        if self.max_checks is not None:
            left = min((self.max_checks - max(self.checks, 1)) * self.interval, 1e9)
            ends.append((self.checked_at or self.started_at) + timedelta(seconds=left))
        return min(ends)

    def check_timeout(self, now: datetime, query_timeout: float) -> float:
        """Return a check's timeout in seconds, so that a hung check ends soon after the deadline."""
        if self.deadline is None or (self.deadline <= now and not self.checks):
            return query_timeout
        left = max((self.deadline - now).total_seconds(), 0)
        return min(query_timeout, left + max(LAST_CHECK_SECONDS, 2 * self.check_seconds))

    @property
    def late(self) -> bool:
        return self.checks > (1 if self.phase == "ready" else 0)

    @property
    def waited_seconds(self) -> float:
        return round((self.checked_at - self.started_at).total_seconds(), 3) if self.checked_at else 0.0

    @property
    def timed_out(self) -> bool:
        """Check whether the wait ended because the data was not ready, and not because of an error."""
        return self.phase == "gave_up" and self.answered and not self.error

    @property
    def outcome(self) -> str:
        """Return the outcome of a finished wait: "succeed", "skip" or "fail"."""
        if self.phase == "ready":
            return "succeed"
        return self.on_timeout if self.answered and not self.error else "fail"

    def result(self) -> dict[str, Any]:
        """Build the sensor's return value."""
        return {
            "ready": self.phase == "ready",
            "late": self.late,
            "checks": self.checks,
            "waited_seconds": self.waited_seconds if self.late else 0.0,
            "value": self.value,
        }


def _report_deadline(waits: Sequence[Wait]) -> tuple[datetime | None, bool]:
    """Return when a report's wait ends, and whether the report is then sent anyway.

    The first sensor to fail or skip ends it. If none can, the last one to time out does.
    """
    strict = [wait.gives_up_at for wait in waits if wait.on_timeout != "succeed"]
    if strict or not waits:
        return min(strict, default=None), False
    return max(wait.gives_up_at for wait in waits), True


def common_deadline(reports: Sequence[Sequence[Wait]]) -> tuple[datetime | None, bool]:
    """Return the deadline that several reports' waits share, if any, and whether all are then sent."""
    ends = [_report_deadline(waits) for waits in reports if waits]
    deadlines = sorted(deadline for deadline, _ in ends if deadline)
    if not deadlines or deadlines[-1] - deadlines[0] > timedelta(minutes=1):
        return None, False
    return deadlines[0], all(sends_anyway for _, sends_anyway in ends)


@dataclass(frozen=True)
class DeferredWait(Record):
    """A sensor's arguments for its trigger.

    :param question: The arguments of the check.
    :param ends_task: Whether the trigger may mark the task successful without a worker.
    """

    run: Run
    wait: Wait
    question: dict[str, Any]
    task_id: str
    map_index: int
    ends_task: bool
    push_result: bool
    version: int = field(default=1, kw_only=True)

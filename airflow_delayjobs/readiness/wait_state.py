"""When to check, when to stop, and what a wait came to. The same rules serve the worker and the trigger."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from typing import Any, Literal

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.storage.record import IsoDatetime, Record
from airflow_delayjobs.common.time.durations import format_duration, parse_seconds
from airflow_delayjobs.common.time.walltime import DayClock
from airflow_delayjobs.readiness.result import CheckResult, Failure, Observation, Shortfall
from airflow_delayjobs.readiness.size_check import SizeRule

STATUS_KEY = "delayjobs_status"
"""The XCom under which a sensor publishes its :class:`Wait`."""

MIN_DEFER_TIME = timedelta(seconds=15)
"""A task that is sent back to a worker sooner than this after leaving one may be failed by the scheduler,
which takes the first worker's exit for the second's ("state mismatch")."""

DEFAULT_TIMEOUT = 24 * 3600.0
LAST_CHECK_SECONDS = 5.0
ERROR_SECONDS = 3600.0
"""How long errors that are not plainly outages are waited out."""

LOGIN_RETRY_SECONDS = (300.0, 1200.0, 2100.0)
"""Four tries in that hour: five refusals in a row lock an account on Snowflake, and under many a policy."""

Phase = Literal["new", "settling", "waiting", "ready", "gave_up"]
"""While "settling", the data was there at the first check, and has only to stay so. That is no delay."""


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
        """Whether the schedule puts this run after its own ``until``: a mistake, and never a timeout."""
        return self.until is not None and run.is_scheduled and self.until.on(run.date, run.zone) < run.due

    def longest(self, earliest_due: time) -> float:
        """The longest wait in seconds, by the wall clock, of a run due at this time of day."""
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
    """One sensor's wait so far.

    ``checked_at`` is when the latest check started, so once the wait is over it is when it ended.
    ``late_since`` is the run's first miss, and alone survives a clear. A sensor that an admin marked, or
    whose check broke, keeps its last ``phase``: only the task's state says that it has ended.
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
    """Whether the author gave ``source``, or it is the task's name. Older records do not say."""
    error: Failure | None = None
    """The latest check's."""
    error_seconds: float = 0.0
    """How long errors have lasted since the last answer. A plain outage between them does not count."""
    refusals: int = 0
    """Logins refused in a row."""
    seen: Observation | None = None
    size_rule: SizeRule | None = None
    size: float | None = None
    short: Shortfall | None = None
    settles_at: IsoDatetime | None = None
    """Like the two before it, the latest answer's."""
    in_overtime: bool = False
    """Its last check found data that had only to stay as it was, and so it gets one more."""
    version: int = field(default=1, kw_only=True)

    @property
    def is_open(self) -> bool:
        return self.phase in ("settling", "waiting")

    @property
    def last_result(self) -> CheckResult:
        return CheckResult(self.phase == "ready", self.value, self.problem, size=self.size, short=self.short)

    def evaluate(self, answer: CheckResult, started: datetime) -> CheckResult:
        """The answer by this wait's own ``at_least`` and ``stable_for``. Others may share the same check."""
        return self.size_rule.evaluate(answer, self.seen, started) if self.size_rule else answer

    def after_check(self, answer: CheckResult, started: datetime, ended: datetime) -> Wait:
        """The wait after one more check, which ran from ``started`` to ``ended`` and has been ``judged``."""
        answered = answer.problem is None
        is_unchanged = answer.settles_at is not None and answer.settles_at == self.settles_at
        checked = self._with_answer(answer, started, ended)
        if answer.settles_at and (self.phase == "new" or (self.phase == "settling" and is_unchanged)):
            return replace(checked, phase="settling")
        # An answer shows the data as it was at the start, so only a later start is the deadline's check.
        last = self.is_last(started if answered else ended)
        error_seconds, refusals = (0.0, 0) if answered else (self.error_seconds, self.refusals)
        if answer.error:
            if self.error and self.checked_at:
                error_seconds += (started - self.checked_at).total_seconds()
            refusals = refusals + 1 if answer.error == "login" else 0
            last = last or error_seconds >= ERROR_SECONDS or refusals > len(LOGIN_RETRY_SECONDS)
        gets_overtime = last and answer.settles_at is not None and (is_unchanged or not self.in_overtime)
        return replace(
            checked,
            phase="ready" if answer.ready else "gave_up" if last and not gets_overtime else "waiting",
            checks=self.checks + 1,
            error_seconds=error_seconds,
            refusals=refusals,
            late_since=self.late_since or (None if answer.ready else started),
            in_overtime=gets_overtime,
        )

    def _with_answer(self, answer: CheckResult, started: datetime, ended: datetime) -> Wait:
        """A check that got no answer leaves what the last one saw."""
        checked = replace(
            self,
            checked_at=started,
            problem=answer.problem,
            error=answer.error,
            seen=answer.seen or self.seen,
            settles_at=answer.settles_at,
        )
        if answer.problem:
            return checked
        seconds = (ended - started).total_seconds()
        return replace(
            checked,
            answered=True,
            check_seconds=seconds,
            value=answer.value,
            size=answer.size,
            short=answer.short,
        )

    def with_lost_checks(self, now: datetime) -> Wait:
        """Count the checks that have been due since the latest, as a retry forgets those of the trigger."""
        if self.max_checks is None or self.checked_at is None or self.phase != "waiting":
            return self
        before_next = int((now - self.checked_at).total_seconds() / self.interval) - 1
        lost = max(0, min(before_next, self.max_checks - 1 - self.checks))
        moved = self.checked_at + timedelta(seconds=lost * self.interval)
        return replace(self, checks=self.checks + lost, checked_at=moved)

    def is_last(self, moment: datetime) -> bool:
        """Whether a check at ``moment`` would be the last."""
        if self.max_checks is not None and self.checks + 1 >= self.max_checks:
            return True
        return self.deadline is not None and moment >= self.deadline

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
        """The deadline, or the time that ``max_checks`` is expected to come to if that is sooner."""
        ends = [self.deadline] if self.deadline else []
        if self.max_checks is not None:
            left = min((self.max_checks - max(self.checks, 1)) * self.interval, 1e9)
            ends.append((self.checked_at or self.started_at) + timedelta(seconds=left))
        return min(ends)

    def check_timeout(self, now: datetime, query_timeout: float) -> float:
        """Seconds that a check may take: a hung one must not carry the wait far past its deadline."""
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
        """It is over, and the source said "not yet" to the end. One that ends on an error says nothing."""
        return self.phase == "gave_up" and self.answered and not self.error

    @property
    def outcome(self) -> str:
        """For a wait that is over: "succeed", "skip" or "fail"."""
        if self.phase == "ready":
            return "succeed"
        return self.on_timeout if self.answered and not self.error else "fail"

    def result(self) -> dict[str, Any]:
        """The sensor's return value."""
        return {
            "ready": self.phase == "ready",
            "late": self.late,
            "checks": self.checks,
            "waited_seconds": self.waited_seconds if self.late else 0.0,
            "value": self.value,
        }

    def describe(self, run: Run) -> str:
        """The latest check and what follows, for the log."""
        seen = self.short or ("no value" if self.value is None else repr(self.value))
        if self.settles_at and self.is_open:
            until = f"{self.settles_at.astimezone(run.zone):%H:%M:%S}"
            return f"{self.source} is there: the check saw {seen}. It is ready if it stays so until {until}."
        saw = f"got no answer ({self.problem})" if self.problem else f"saw {seen}"
        check = f"check {self.checks} {saw}"
        if self.phase == "ready":
            waited = f", after {format_duration(self.waited_seconds)}" if self.late else ""
            return f"{self.source} is ready{waited}: {check}."
        if self.phase == "waiting":
            limit = f", after {self.max_checks} checks at most" if self.max_checks else ""
            every = f"and every {format_duration(self.interval)}"
            then = "and no sooner, so as not to lock the account" if self.error == "login" else every
            limit += ", or after an hour of errors" if self.error else ""
            return (
                f"{self.source} is not ready: {check}. Looking again at "
                f"{self.next_check.astimezone(run.zone):%H:%M:%S} {then}; "
                f"giving up at {run.format_time(self.gives_up_at)}{limit}."
            )
        then = {"fail": "Failing", "skip": "Skipping", "succeed": "Going ahead without it"}[self.outcome]
        why = "" if self.answered else ", because no check was ever answered"
        why = ", because the last check ended in an error" if self.error else why
        return f"{self.source} was not ready when the wait ended: {check}. {then}{why}."


def _end_of_waits(waits: Sequence[Wait]) -> tuple[datetime | None, bool]:
    """When a report's wait ends, and whether it then goes with what there is.

    The first sensor to give up for good ends it; otherwise the last to go ahead does.
    """
    strict = [wait.gives_up_at for wait in waits if wait.on_timeout != "succeed"]
    if strict or not waits:
        return min(strict, default=None), False
    return max(wait.gives_up_at for wait in waits), True


def common_deadline(reports: Sequence[Sequence[Wait]]) -> tuple[datetime | None, bool]:
    """Given each report's waits: when they end, and whether they then go, as far as that is true of all."""
    ends = [_end_of_waits(waits) for waits in reports if waits]
    moments = sorted(moment for moment, _ in ends if moment)
    if not moments or moments[-1] - moments[0] > timedelta(minutes=1):
        return None, False
    return moments[0], all(goes_anyway for _, goes_anyway in ends)


@dataclass(frozen=True)
class SavedWait(Record):
    """What a sensor keeps in its state store."""

    wait: Wait
    max_tries: int
    crashes: int = 0
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class DeferredWait(Record):
    """What a sensor hands to its trigger. With ``ends_task``, its success needs no worker."""

    run: Run
    wait: Wait
    question: dict[str, Any]
    task_id: str
    map_index: int
    ends_task: bool
    push_result: bool
    version: int = field(default=1, kw_only=True)

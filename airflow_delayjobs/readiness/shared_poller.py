"""A check that is made once an interval for all the sensors in a triggerer that ask the same question."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Protocol

from airflow_delayjobs.common.sdk.async_helpers import sleep_until
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.sql.query import DatabaseUnavailableError, Parameters, Query
from airflow_delayjobs.common.storage.record import known_arguments
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.readiness.check_errors import LoginError, result_from_error
from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult, Observation
from airflow_delayjobs.readiness.sql_check import evaluate_row
from airflow_delayjobs.readiness.wait_state import LOGIN_RETRY_SECONDS, Wait

_SLACK_SECONDS = 20  # for finding the connection and loading its driver, before the query's own clock starts
_questions: dict[str, SharedQuery] = {}
_refusals: dict[str, tuple[datetime, CheckResult]] = {}
"""By connection, the latest refused login. It answers other questions too, or each would add its own."""


def check_query(query: Query, ready_when: str, seconds: float) -> CheckResult:
    try:
        rows = query.rows(1, seconds)
    except DatabaseUnavailableError as error:
        return CheckResult(problem=str(error))
    except Exception as error:
        if query.reading and not query.logged_in:
            raise LoginError(f"Could not log in to {query.conn_id!r}: {error}") from error
        raise
    return evaluate_row(rows[0] if rows else None, ready_when)


class Probe(Protocol):
    """One query, or one look at a store."""

    login: str

    @property
    def pending_work(self) -> Future[Any] | None:
        """The work that may hang, once it has begun."""

    def run(self, seconds: float) -> CheckResult: ...

    def cancel(self) -> None: ...


@dataclass
class CheckRun:
    started: datetime
    probe: Probe
    task: asyncio.Task[None] | None = None
    answer: CheckResult | None = None
    error: Exception | None = None
    ended: datetime | None = None

    @property
    def conclusive(self) -> bool:
        return self.error is not None or (self.answer is not None and self.answer.ready)


class SharedQuery:
    """Subclasses say what a check is."""

    def __init__(self, query_timeout: float) -> None:
        self._query_timeout = query_timeout
        self._askers = 0
        self._answered = False
        self._latest: CheckRun | None = None
        self._concluded = asyncio.Event()
        self._hung: list[Future[Any]] = []
        self._last_query = now()

    @classmethod
    @contextlib.contextmanager
    def shared(cls, **arguments: Any) -> Iterator[SharedQuery]:
        arguments = known_arguments(cls, arguments)
        key = json.dumps([cls.__name__, arguments], sort_keys=True, default=repr)
        question = _questions.setdefault(key, cls(**arguments))
        question._askers += 1
        try:
            yield question
        finally:
            question._askers -= 1
            if not question._askers:
                del _questions[key]
                if question._latest and not question._latest.ended:
                    question._latest.probe.cancel()

    def new_probe(self, seen: Observation | None) -> Probe:
        """``seen`` is what the asker had found before it came here."""
        raise NotImplementedError

    async def run_check(self, wait: Wait) -> tuple[Wait, bool]:
        """The wait after its next check, and whether this asker was the one to run the query.

        A check that someone else ran since this asker's previous one will do, except as its last: giving
        up needs an answer from the deadline itself. Good news wakes every asker at once.
        """
        due, previous = wait.next_check, wait.checked_at or wait.started_at
        while True:
            check = self._latest
            newer = check is not None and check.started > previous
            if check and newer and check.conclusive:
                return self._apply(wait, check), False
            if now() < due:
                await sleep_until(due, self._concluded)
                continue
            usable = check is not None and newer and (check.started >= due or not wait.is_last(due))
            seconds = wait.check_timeout(now(), self._query_timeout)
            mine = check is None or (check.ended is not None and not usable)
            if check is None or mine:
                check = self._latest = CheckRun(now(), self.new_probe(wait.seen))
                check.task = asyncio.create_task(self._run(check, seconds, previous))
            if check.task and not check.task.done():
                await asyncio.wait([check.task], timeout=None if mine else seconds)
            if check.ended is None:
                return wait.after_check(
                    CheckResult(problem="an earlier check has not ended yet"), due, now()
                ), False
            if mine or usable:
                return self._apply(wait, check), mine

    def _apply(self, wait: Wait, check: CheckRun) -> Wait:
        if check.error or not check.answer or not check.ended:
            raise check.error or asyncio.CancelledError()
        if check.answer.error and not (wait.answered and (self._answered or wait.error)):
            raise BrokenCheckError(check.answer.problem)  # or it is broken only here: a worker can tell
        answer = wait.evaluate(check.answer, check.started)
        # Taking on another's rhythm would use up max_checks early.
        keep_rhythm = wait.max_checks and not answer.is_present
        shift = max(wait.next_check - check.started, timedelta(0)) if keep_rhythm else timedelta(0)
        return wait.after_check(answer, check.started + shift, check.ended + shift)

    async def _run(self, check: CheckRun, seconds: float, previous: datetime) -> None:
        login = check.probe.login
        refused_at, refusal = _refusals.get(login, (previous, None))
        try:
            if refused_at > previous and (now() - refused_at).total_seconds() < LOGIN_RETRY_SECONDS[0]:
                check.answer = refusal
            else:
                check.answer = await self._answer(check.probe, seconds)
            if check.answer and not check.answer.problem:
                self._answered = True
                _refusals.pop(login, None)
        except Exception as error:
            if (
                isinstance(error, BrokenCheckError) or not check.probe.pending_work
            ):  # or no such connection here
                check.error = error
            else:
                check.answer = result_from_error(error)
                if isinstance(error, LoginError):
                    _refusals[login] = check.started, check.answer
        check.ended = now()
        if check.conclusive:
            self._concluded.set()
            self._concluded = asyncio.Event()

    async def _answer(self, probe: Probe, seconds: float) -> CheckResult:
        # A thread that hangs in a driver cannot be ended, so each one doubles the pause before another.
        self._hung = [thread for thread in self._hung if not thread.done()]
        pause = self._query_timeout * 2 ** (len(self._hung) - 2)
        if len(self._hung) > 2 and (now() - self._last_query).total_seconds() < pause:
            return CheckResult(problem="the driver still hangs in earlier checks")
        self._last_query = now()
        thread = run_in_thread(lambda: probe.run(seconds))
        try:
            return await asyncio.wait_for(asyncio.wrap_future(thread), seconds + _SLACK_SECONDS)
        except TimeoutError:
            probe.cancel()
            return CheckResult(problem="the connection could not be looked up in time")
        finally:
            self._hung.append(probe.pending_work or thread)


class SqlProbe:
    def __init__(self, query: Query, ready_when: str) -> None:
        self._query, self._ready_when = query, ready_when
        self.login = query.conn_id

    @property
    def pending_work(self) -> Future[Any] | None:
        return self._query.reading

    def run(self, seconds: float) -> CheckResult:
        return check_query(self._query, self._ready_when, seconds)

    def cancel(self) -> None:
        self._query.cancel()


class SqlCheck(SharedQuery):
    def __init__(
        self, conn_id: str, sql: str, parameters: Parameters, ready_when: str, query_timeout: float
    ) -> None:
        super().__init__(query_timeout)
        self._query, self._ready_when = (conn_id, sql, parameters), ready_when

    def new_probe(self, seen: Observation | None) -> Probe:
        return SqlProbe(Query(*self._query), self._ready_when)

"""Run each distinct check once per interval, and share its result among the sensors in a triggerer."""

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

_SETUP_SECONDS = 20  # to look up the connection and import its driver, before the query's timeout starts
_shared_queries: dict[str, SharedQuery] = {}
_login_failures: dict[str, tuple[datetime, CheckResult]] = {}
"""The latest login failure by connection. Other checks reuse it, so that they do not each try to log in."""


def check_query(query: Query, ready_when: str, seconds: float) -> CheckResult:
    try:
        rows = query.rows(1, seconds)
    except DatabaseUnavailableError as error:
        return CheckResult(problem=str(error))
    except Exception as error:
        if query.pending_rows and not query.logged_in:
            raise LoginError(f"Could not log in to {query.conn_id!r}: {error}") from error
        raise
    return evaluate_row(rows[0] if rows else None, ready_when)


class Probe(Protocol):
    """One query, or one listing of a file store. ``login`` identifies its credentials."""

    login: str

    @property
    def pending_work(self) -> Future[Any] | None:
        """Return the background work that may hang, once it has started."""

    def run(self, seconds: float) -> CheckResult: ...

    def cancel(self) -> None: ...


@dataclass
class CheckRun:
    """One execution of a probe, and its outcome."""

    started: datetime
    probe: Probe
    task: asyncio.Task[None] | None = None
    result: CheckResult | None = None
    error: Exception | None = None
    ended: datetime | None = None

    @property
    def is_conclusive(self) -> bool:
        return self.error is not None or (self.result is not None and self.result.ready)


class SharedQuery:
    """A check that sensors with the same arguments share. Subclasses implement :meth:`new_probe`."""

    def __init__(self, query_timeout: float) -> None:
        self._query_timeout = query_timeout
        self._subscribers = 0
        self._has_succeeded = False
        self._latest: CheckRun | None = None
        self._concluded = asyncio.Event()
        self._hung: list[Future[Any]] = []
        self._last_query = now()

    @classmethod
    @contextlib.contextmanager
    def shared(cls, **arguments: Any) -> Iterator[SharedQuery]:
        """Subscribe to the instance with these arguments. The last subscriber cancels its running check."""
        arguments = known_arguments(cls, arguments)
        key = json.dumps([cls.__name__, arguments], sort_keys=True, default=repr)
        shared = _shared_queries.setdefault(key, cls(**arguments))
        shared._subscribers += 1
        try:
            yield shared
        finally:
            shared._subscribers -= 1
            if not shared._subscribers:
                del _shared_queries[key]
                if shared._latest and not shared._latest.ended:
                    shared._latest.probe.cancel()

    def new_probe(self, seen: Observation | None) -> Probe:
        """Create a probe. ``seen`` is the subscriber's observation from before it subscribed."""
        raise NotImplementedError

    async def run_check(self, wait: Wait) -> tuple[Wait, bool]:
        """Wait for the next check. Return the updated wait, and whether this subscriber ran the query.

        A check that another subscriber ran since this one's previous check is reused, except as the last
        check: giving up requires a result from the deadline itself. A ready result wakes every subscriber.
        """
        due, previous = wait.next_check, wait.checked_at or wait.started_at
        while True:
            check = self._latest
            newer = check is not None and check.started > previous
            if check and newer and check.is_conclusive:
                return self._apply(wait, check), False
            if now() < due:
                await sleep_until(due, self._concluded)
                continue
            usable = check is not None and newer and (check.started >= due or not wait.is_last(due))
            seconds = wait.check_timeout(now(), self._query_timeout)
            is_own = check is None or (check.ended is not None and not usable)
            if check is None or is_own:
                check = self._latest = CheckRun(now(), self.new_probe(wait.seen))
                check.task = asyncio.create_task(self._run(check, seconds, previous))
            if check.task and not check.task.done():
                # Only the deadline interrupts another subscriber's check, or its result would count again.
                ends_in_time = is_own or seconds >= self._query_timeout
                await asyncio.wait([check.task], timeout=None if ends_in_time else seconds)
            if check.ended is None:
                blocked = CheckResult(problem="an earlier check has not ended yet")
                return wait.after_check(blocked, due, now()), False
            if is_own or usable:
                return self._apply(wait, check), is_own

    def _apply(self, wait: Wait, check: CheckRun) -> Wait:
        if check.error or not check.result or not check.ended:
            raise check.error or asyncio.CancelledError()
        if check.result.error and not (wait.answered and (self._has_succeeded or wait.error)):
            # it may fail only in the triggerer, so let a worker check
            raise BrokenCheckError(check.result.problem)
        result = wait.evaluate(check.result, check.started)
        # Adopting another subscriber's schedule would use up max_checks early.
        keep_schedule = wait.max_checks and not result.is_present
        shift = max(wait.next_check - check.started, timedelta(0)) if keep_schedule else timedelta(0)
        return wait.after_check(result, check.started + shift, check.ended + shift)

    async def _run(self, check: CheckRun, seconds: float, previous: datetime) -> None:
        login = check.probe.login
        failed_at, failure = _login_failures.get(login, (previous, None))
        try:
            if failed_at > previous and (now() - failed_at).total_seconds() < LOGIN_RETRY_SECONDS[0]:
                check.result = failure
            else:
                check.result = await self._run_probe(check.probe, seconds)
            if check.result and not check.result.problem:
                self._has_succeeded = True
                _login_failures.pop(login, None)
        except Exception as error:
            # With no pending work, the connection could not be found in the triggerer.
            if isinstance(error, BrokenCheckError) or not check.probe.pending_work:
                check.error = error
            else:
                check.result = result_from_error(error)
                if isinstance(error, LoginError):
                    _login_failures[login] = check.started, check.result
        check.ended = now()
        if check.is_conclusive:
            self._concluded.set()
            self._concluded = asyncio.Event()

    async def _run_probe(self, probe: Probe, seconds: float) -> CheckResult:
        # A thread that hangs in a driver cannot be killed, so each one doubles the delay before the next.
        self._hung = [thread for thread in self._hung if not thread.done()]
        pause = self._query_timeout * 2 ** (len(self._hung) - 2)
        if len(self._hung) > 2 and (now() - self._last_query).total_seconds() < pause:
            return CheckResult(problem="the driver still hangs in earlier checks")
        self._last_query = now()
        thread = run_in_thread(lambda: probe.run(seconds))
        try:
            return await asyncio.wait_for(asyncio.wrap_future(thread), seconds + _SETUP_SECONDS)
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
        return self._query.pending_rows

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

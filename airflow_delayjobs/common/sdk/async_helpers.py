"""Log, sleep and call Airflow without blocking the triggerer's event loop."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.threads import run_in_thread

T = TypeVar("T")

_LOG_TIMEOUT_SECONDS = 1
_calls = asyncio.Semaphore(4)


async def log_async(line: Coroutine[Any, Any, None]) -> None:
    """Await an asynchronous log call, for a second at most.

    A plain log call writes to a blocking socket, which would pause every trigger. An asynchronous one needs
    one of the loop's few threads, which other providers' hung calls may all occupy.
    """
    await asyncio.wait([asyncio.create_task(line)], timeout=_LOG_TIMEOUT_SECONDS)


async def call_airflow(function: Callable[..., T], *arguments: Any) -> T:
    """Make a Task SDK call in a thread. The triggerer serves one at a time, so a few threads suffice."""
    async with _calls:
        return await asyncio.wait_for(asyncio.wrap_future(run_in_thread(partial(function, *arguments))), 60)


async def after_other_calls() -> None:
    """Wait until the calls that are already queued have started."""
    async with _calls:
        pass


async def sleep_until(wake_at: datetime | None, unless: asyncio.Event | None = None) -> None:
    """Sleep until the wall-clock time ``wake_at`` (forever if None), or until ``unless`` is set."""
    unless = unless or asyncio.Event()
    while not unless.is_set() and (wake_at is None or wake_at > now()):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout((wake_at - now()).total_seconds() if wake_at else None):
                await unless.wait()

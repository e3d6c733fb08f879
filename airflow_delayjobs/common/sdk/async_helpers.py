"""Logging from the triggerer's loop.

What our triggers need from their event loop.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.threads import run_in_thread

_SECONDS = 1


async def log_async(line: Coroutine[Any, Any, None]) -> None:
    """A plain log call writes to a blocking socket, and so would pause every trigger.

    An asynchronous one waits for the loop's few threads, which other providers' hung calls may all hold.
    """
    await asyncio.wait([asyncio.create_task(line)], timeout=_SECONDS)


T = TypeVar("T")

_calls = asyncio.Semaphore(4)


async def call_airflow(function: Callable[..., T], *arguments: Any) -> T:
    """A Task SDK call. The triggerer answers one at a time, so a few threads are enough."""
    async with _calls:
        return await asyncio.wait_for(asyncio.wrap_future(run_in_thread(partial(function, *arguments))), 60)


async def after_other_calls() -> None:
    """Wait until the calls that are queued now have had their turn."""
    async with _calls:
        pass


async def sleep_until(moment: datetime | None, unless: asyncio.Event | None = None) -> None:
    """Sleep until the wall clock shows ``moment`` (for ever, if None), or ``unless`` is set."""
    unless = unless or asyncio.Event()
    while not unless.is_set() and (moment is None or moment > now()):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout((moment - now()).total_seconds() if moment else None):
                await unless.wait()

"""What our triggers need from their event loop."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from airflow_delayjobs.common.run_context import now
from airflow_delayjobs.common.threads import run_in_thread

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

"""Logging from the triggerer's loop."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

_SECONDS = 1


async def log_async(line: Coroutine[Any, Any, None]) -> None:
    """A plain log call writes to a blocking socket, and so would pause every trigger.

    An asynchronous one waits for the loop's few threads, which other providers' hung calls may all hold.
    """
    await asyncio.wait([asyncio.create_task(line)], timeout=_SECONDS)

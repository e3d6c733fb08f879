"""Hold a trigger's event while the API server is down.

A triggerer works without it, so a report would be released only to fail before it had started.
"""

from __future__ import annotations

import asyncio
import time

from airflow_delayjobs.common.sdk.task_sdk import api_server_is_up
from airflow_delayjobs.common.threads import run_in_thread

_FRESH_SECONDS = 2
_UNSEEN_SECONDS = 60
_LONGEST_HOLD_SECONDS = 900


class ApiServer:
    """As one triggerer sees it. One that has never seen it up may have no route to it, and holds nothing."""

    def __init__(self) -> None:
        self._seen_up = False
        self._asked = float("-inf")
        self._answer: asyncio.Future[bool] | None = None

    async def find_route(self) -> None:
        if not self._seen_up:
            await self._is_up(_UNSEEN_SECONDS)

    async def wait_until_up(self) -> None:
        ends = time.monotonic() + _LONGEST_HOLD_SECONDS
        while self._seen_up and not await self._is_up(_FRESH_SECONDS) and time.monotonic() < ends:
            await asyncio.sleep(_FRESH_SECONDS)

    async def _is_up(self, fresh_seconds: float) -> bool:
        if self._answer is None or (self._answer.done() and time.monotonic() - self._asked > fresh_seconds):
            self._asked, self._answer = time.monotonic(), asyncio.wrap_future(run_in_thread(api_server_is_up))
        up = await asyncio.shield(self._answer)
        self._seen_up |= up
        return up


api_server = ApiServer()

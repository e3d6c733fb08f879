"""Delay a trigger's event while the API server is down.

A triggerer works without the API server, so it would release a report that then fails before it starts.
"""

from __future__ import annotations

import asyncio
import time

from airflow_delayjobs.common.sdk.task_sdk import api_server_is_up
from airflow_delayjobs.common.threads import run_in_thread

_POLL_SECONDS = 2
_DISCOVERY_POLL_SECONDS = 60
_MAX_WAIT_SECONDS = 900


class ApiServer:
    """The API server's health, as seen from one triggerer.

    A triggerer that has never seen the server up may have no route to it, so it delays nothing.
    """

    def __init__(self) -> None:
        self._seen_up = False
        self._checked_at = float("-inf")
        self._check: asyncio.Future[bool] | None = None

    async def discover(self) -> None:
        if not self._seen_up:
            await self._is_up(_DISCOVERY_POLL_SECONDS)

    async def wait_until_up(self) -> None:
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while self._seen_up and not await self._is_up(_POLL_SECONDS) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    async def _is_up(self, max_age: float) -> bool:
        if self._check is None or (self._check.done() and time.monotonic() - self._checked_at > max_age):
            self._checked_at, self._check = (
                time.monotonic(),
                asyncio.wrap_future(run_in_thread(api_server_is_up)),
            )
        up = await asyncio.shield(self._check)
        self._seen_up |= up
        return up


api_server = ApiServer()

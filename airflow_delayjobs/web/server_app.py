"""The app that the API server mounts: the watchdog's lifespan, in front of the routes in ``app``."""

from __future__ import annotations

import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from airflow.configuration import conf
from airflow.exceptions import AirflowConfigException
from fastapi import FastAPI

WATCHDOG_INTERVAL = timedelta(seconds=20)

log = logging.getLogger(__name__)


class ServerApp(FastAPI):
    """Imports the routes at the first request. Airflow runs the lifespan only of a real ``FastAPI``."""

    def __init__(self) -> None:
        super().__init__(lifespan=_watchdog_lifespan, openapi_url=None)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from airflow_delayjobs.web.app import app

        await app(scope, receive, send)


@asynccontextmanager
async def _watchdog_lifespan(_: FastAPI) -> AsyncIterator[None]:
    """Run the watchdog in a daemon thread, so that a slow mail server delays no request and no shutdown."""
    stop = threading.Event()
    if _is_watchdog_enabled():
        threading.Thread(target=_run_watchdog, args=[stop], name="delayjobs-watchdog", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _is_watchdog_enabled() -> bool:
    try:
        return conf.getboolean("delayjobs", "watchdog", fallback=True)
    except AirflowConfigException:
        log.warning("[delayjobs] watchdog must be True or False. The watchdog stays on.")
        return True


def _run_watchdog(stop: threading.Event) -> None:
    watchdog = None
    while not stop.wait(WATCHDOG_INTERVAL.total_seconds()):
        try:
            # Imported after the first wait, so that it does not compete with the server's start.
            from airflow_delayjobs.admin.watchdog.runner import Watchdog

            watchdog = watchdog or Watchdog()
            watchdog.poll()
        except Exception:
            log.exception("The delayjobs watchdog could not finish its checks, and will try again.")

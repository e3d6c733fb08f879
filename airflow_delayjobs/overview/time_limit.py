"""Running other people's code, which may never return."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Sequence
from typing import Any, Protocol

_WATCH_SECONDS = 0.1


class Work(Protocol):
    def __call__(self) -> Any: ...

    def seconds_allowed(self) -> float:
        """This may grow as the work gets on."""


def in_turn(works: Sequence[Work]) -> list[Any]:
    """What each one returns or raises, or a TimeoutError. They share a thread until one of them hangs."""
    outcomes: list[Any] = []
    while len(outcomes) < len(works):
        outcomes += _until_one_hangs(works[len(outcomes) :])
    return outcomes


def _until_one_hangs(works: Sequence[Work]) -> list[Any]:
    outcomes: list[Any] = []
    abandoned = threading.Event()

    def run() -> None:
        for work in works:
            try:
                outcomes.append(work())
            except BaseException as error:
                outcomes.append(error)
            if abandoned.is_set():
                return

    thread = threading.Thread(target=run, name="delayjobs-forecast", daemon=True)
    thread.start()
    done, since = 0, time.monotonic()
    while done < len(works):
        thread.join(_WATCH_SECONDS)
        if len(outcomes) > done:
            done, since = len(outcomes), time.monotonic()
        elif time.monotonic() - since > works[done].seconds_allowed():
            abandoned.set()
            # A loop that was left running would take a core from the API server until it restarts.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            )
            return [*outcomes[:done], TimeoutError()]
    return outcomes

"""Running other people's code, which may never return."""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def within(seconds: Callable[[], float], work: Callable[[], T]) -> T:
    """What ``work`` returns or raises, or a TimeoutError. ``seconds`` may grow as the work gets on."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    began = time.monotonic()
    thread = threading.Thread(target=run, name="delayjobs-forecast", daemon=True)
    thread.start()
    while thread.is_alive() and (left := began + seconds() - time.monotonic()) > 0:
        thread.join(left)
    if results:
        return results[0]
    if errors:
        raise errors[0]
    if thread.is_alive() and thread.ident:
        # A loop that was only abandoned would take a core from the API server until it restarts.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))
    raise TimeoutError(f"no answer within {seconds():.0f} seconds")

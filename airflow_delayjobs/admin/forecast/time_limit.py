"""Run third-party code with a time limit.

Python can kill a process, but not a thread. The process is forked, because a new interpreter would take
seconds to load Airflow and its plugins.
"""

from __future__ import annotations

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

TimedFunction = Callable[[Callable[[float], Any]], Any]
"""A function whose argument is a callback that sets how many more seconds it may take."""


def run_with_time_limit(functions: Iterable[TimedFunction]) -> Generator[Any, None, None]:
    """Run each function in a child process, and yield its result, or None if it timed out.

    The functions share one process until one of them times out.
    """
    pending, fork = deque(functions), multiprocessing.get_context("fork")
    while pending:
        results, sender = fork.Pipe(duplex=False)
        child = fork.Process(target=_run_in_child, args=(pending, sender.send))
        child.start()
        sender.close()
        try:
            while pending:
                pending.popleft()
                yield results.recv()
        except EOFError:
            yield None
        finally:
            child.kill()
            child.join()
            results.close()


def _run_in_child(functions: Iterable[TimedFunction], send: Callable[[Any], None]) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the default action kills the process, even an orphan
    for function in functions:
        result = function(lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds))
        signal.alarm(0)
        send(result)

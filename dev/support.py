"""Ports and waiting."""

import socket
import time

HOST = "127.0.0.1"
TIMEOUT = 1200
"""Seconds until a wait fails. Pass a shorter time only where the test is about that time.

On a busy Airflow, a run's last task can queue for minutes, as it has the lowest priority. And if a file is
parsed just as a desk's run ends, Airflow starts no other until the next parse, five minutes later here.
"""


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_for(probe, what, timeout=TIMEOUT, interval=0.5):
    """Return the first true result of ``probe``. ``what`` is a text, or a function that makes one."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return result

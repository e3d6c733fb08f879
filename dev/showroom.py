"""A throw-away Airflow with the example DAGs, a SQLite warehouse and a mailbox."""

import contextlib
import shutil
import signal
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import httpx

from dev.local_airflow import LocalAirflow
from dev.mailbox import Mailbox, text_of
from dev.support import wait_for
from dev.warehouse import SqliteWarehouse

EXAMPLES = Path(__file__).parents[1] / "example_dags"


class ShowroomAirflow(LocalAirflow):
    """An Airflow for people to look at: a service that ends is restarted, where a test would fail.

    :param prepare: Called with this Airflow once its database exists, and before any service starts.
    """

    def __init__(self, home, prepare, **options):
        super().__init__(home, **options)
        self._prepare = prepare

    def prepare_database(self):
        super().prepare_database()
        self._prepare(self)

    def start(self, service, *arguments):
        if service == "scheduler":  # It starts tasks at once, and they need the API server.
            wait_for(self._is_api_up, f"the API server; see the logs in {self.home}", timeout=240)
        super().start(service, *arguments)

    def _is_api_up(self):
        try:
            return self._client.get("/api/v2/monitor/health").is_success
        except httpx.TransportError:
            return False

    def healthy(self):
        return not self.restart_ended() and super().healthy()

    def restart_ended(self):
        """Restart ended services. When many runs start at once, SQLite's lock can end the scheduler."""
        ended = [name for name, process in self.processes.items() if process.poll() is not None]
        for name in ended:
            print(f"The {name} has ended, and is started again. See {self.home / name}.log", flush=True)
            self.start(name)
        return ended


@contextlib.contextmanager
def showroom(pattern, env=None, files=None, prepare=lambda airflow, warehouse: None):
    """Yields Airflow, the warehouse and the mailbox, with the examples whose names match.

    :param files: More files for the DAG folder: their names and texts.
    :param prepare: Called with Airflow and the warehouse before any service starts.
    """
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit(1))  # so that the services are stopped
    with tempfile.TemporaryDirectory(prefix="delayjobs-") as home, Mailbox() as mailbox:
        warehouse = SqliteWarehouse(Path(home) / "warehouse.db")
        connections = {"warehouse": warehouse.connection(), "smtp_default": mailbox.connection()}
        airflow = ShowroomAirflow(
            home, lambda airflow: prepare(airflow, warehouse), connections=connections, env=env
        )
        for example in EXAMPLES.glob(pattern) if pattern else ():
            if example.is_file():
                shutil.copy(example, airflow.dags)
        for name, text in (files or {}).items():
            (airflow.dags / name).write_text(text)
        with airflow:
            yield airflow, warehouse, mailbox


def show(message):
    heading = f"To: {message['To']}\nSubject: {message['Subject']}\n\n"
    body = "\n".join(textwrap.fill(line, 90) for line in text_of(message).splitlines())
    print("\n" + textwrap.indent(heading + body, "    | ", lambda _: True) + "\n", flush=True)


def keep_running(airflow, mailbox, each_second=lambda: None):
    """Print each new mail, until someone stops it."""
    shown = 0
    while True:
        time.sleep(1)
        airflow.restart_ended()
        for message in mailbox.messages[shown:]:
            show(message)
            shown += 1
        each_second()

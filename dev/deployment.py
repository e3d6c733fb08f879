"""Airflow on PostgreSQL, with a PostgreSQL warehouse and a mailbox: for the benchmark and the fault tests."""

import contextlib
import time

import psutil

from dev.local_airflow import LocalAirflow
from dev.mailbox import Mailbox
from dev.postgres import Postgres


class Deployment(contextlib.ExitStack):
    """``dag_files`` maps file names to their text. The warehouse has its own cluster, to fail alone."""

    def __init__(self, home, dag_files, env=None):
        super().__init__()
        self._home, self._dag_files, self._env = home, dag_files, env

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.metadata = stack.enter_context(Postgres())
            self.metadata.create("airflow")
            self.warehouse = stack.enter_context(Postgres(log_statement="all"))
            self.sql("CREATE TABLE load_log (source text)")
            self.mailbox = stack.enter_context(Mailbox())
            self.airflow = LocalAirflow(
                self._home,
                database=self.metadata.uri("airflow", "postgresql+psycopg"),
                connections={
                    "warehouse": self.warehouse.uri("postgres", "postgres"),
                    "smtp_default": self.mailbox.connection(),
                },
                env=self._env,
            )
            for name, text in self._dag_files.items():
                (self.airflow.dags / name).write_text(text)
            stack.enter_context(self.airflow)
            self.push(stack.pop_all())
        return self

    def sql(self, statement, parameters=None):
        return self.warehouse.execute("postgres", statement, parameters)

    def load(self, *sources):
        self.sql("INSERT INTO load_log SELECT unnest(%s::text[])", [list(sources)])

    def count(self, rows):
        """How many there are of ``table WHERE ...`` in the metadata database; costs Airflow nothing."""
        return self.metadata.execute("airflow", f"SELECT COUNT(*) FROM {rows}")[0][0]

    def checks(self):
        """How many checks the warehouse's own log shows."""
        return self.warehouse.log.read_text().count("SELECT COUNT(*) FROM load_log")

    def cpu(self):
        """CPU seconds so far by service, with all that each has started, ended processes included."""
        while True:
            try:
                return {
                    name: sum(
                        sum(one.cpu_times()[:4]) for one in (process, *process.children(recursive=True))
                    )
                    for name, process in self.airflow.processes.items()
                }
            except psutil.NoSuchProcess:  # its time has just moved to its parent
                time.sleep(0.05)

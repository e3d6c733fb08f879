"""The deployment on which a morning is measured."""

import contextlib
import re
import tempfile
import time
from datetime import UTC, datetime, timedelta

from dev.bench.morning_dags import INTERVAL, WARM_UP, dag_files
from dev.deployment import Deployment
from dev.support import wait_for

WINDOW = 2 * INTERVAL
# Parsing on a timer would land in one side's window and not in the other's.
QUIET = {
    f"AIRFLOW__DAG_PROCESSOR__{name}": "7200" for name in ("MIN_FILE_PROCESS_INTERVAL", "REFRESH_INTERVAL")
}
# Airflow often notices a task's end only at its next heartbeat. This is for when no task is measured.
BRISK = {"AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "1"}


class Morning(Deployment):
    def until(self, rows, count, interval=1):
        wait_for(
            lambda: self.count(rows) == count,
            lambda: f"{count} of {rows}, not {self.count(rows)}",
            3000,
            interval,
        )

    def begin(self, which="dag_id <> 'warm_up'"):
        self.metadata.execute("airflow", f"UPDATE dag SET is_paused = false WHERE {which}")

    def warm_up(self):
        """A real morning finds the services warm. A triggerer's first API call alone costs seconds."""
        self.sql("CREATE SEQUENCE warm_up")
        self.begin("dag_id = 'warm_up'")
        self.finish(1)
        self.metadata.execute("airflow", "DELETE FROM dag_run WHERE dag_id = 'warm_up'")

    def spent(self, since):
        by_service = {name: round(seconds - since[name], 2) for name, seconds in self.cpu().items()}
        loop = sum(self.airflow.processes["scheduler"].cpu_times()[:2])
        print(
            f"    CPU-s by service: {by_service}; the scheduler's loop since its start: {loop:.0f}",
            flush=True,
        )
        return sum(by_service.values())

    def cpu_a_minute(self, seconds):
        cpu = self.cpu()
        time.sleep(seconds)
        return self.spent(cpu) * 60 / seconds

    def triggerer_cpu(self, seconds):
        before = self.cpu()["triggerer"]
        time.sleep(seconds)
        return self.cpu()["triggerer"] - before

    def pause_desk(self):
        """The parse takes its watchers out of the triggerer."""
        self.airflow.api("PATCH", "dags/morning_reports_desk", {"is_paused": True})
        self.airflow.cli("dags", "reserialize")

    def waiting(self, deferred):
        """Queries per interval and CPU-s a minute, once all is deferred and has settled."""
        self.until("task_instance WHERE state = 'deferred'", deferred)
        self.until("task_instance WHERE state IN ('scheduled', 'queued', 'running')", 0)
        time.sleep(INTERVAL + 5)
        checks, cpu = self.checks(), self.cpu_a_minute(WINDOW)
        return {"queries": (self.checks() - checks) * INTERVAL / WINDOW, "waiting": cpu}

    def finish(self, runs):
        """Until every run has succeeded, and the DAG processor has had the callbacks that Airflow queues."""
        self.until("dag_run WHERE state IN ('success', 'failed') AND right(dag_id, 5) <> '_desk'", runs)
        self.until("callback", 0)
        processor = self.airflow.processes["dag-processor"]
        wait_for(
            lambda: not any(time.sleep(0.5) or processor.children() for _ in range(4)), "the DAG processor"
        )
        if failed := self.count("task_instance WHERE state = 'failed'"):
            raise RuntimeError(f"{failed} tasks failed")

    def value(self, query):
        return self.metadata.execute("airflow", query)[0][0]

    def pauses(self):
        """The lengths of those of over 0.2 s that the triggerer's watchdog has reported."""
        log = (self.airflow.home / "triggerer.log").read_text()
        return [float(seconds) for seconds in re.findall(r"async thread was blocked for ([\d.]+)", log)]


def in_seconds(seconds):
    return datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=seconds)


def sleep_until(moment):
    if (seconds := moment.timestamp() - time.time()) < 0:
        raise RuntimeError(f"This machine was {-seconds:.0f} s too slow to be ready by {moment}.")
    time.sleep(seconds)


@contextlib.contextmanager
def morning(name, reports, dags, *, due=None, ends=None, warm=False, env=None):
    print(f"  {name}, {reports} reports", flush=True)
    files = dag_files(name, reports, due or in_seconds(0), ends) | ({"warm_up.py": WARM_UP} if warm else {})
    env = QUIET | (env or {})
    with tempfile.TemporaryDirectory(prefix="delayjobs-") as home, Morning(home, files, env) as deployment:
        deployment.until("serialized_dag", dags + warm)
        if warm:
            deployment.warm_up()
        time.sleep(3)
        yield deployment

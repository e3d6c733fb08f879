"""``make bench-morning``: a late morning on a real deployment, ours and stock Airflow one after the other.

Each measurement gets a new Airflow. It takes about an hour; ``--help`` shows how to run a part.
"""

import argparse
import contextlib
import os
import platform
import tempfile
import time
from datetime import UTC, datetime

from dev.bench.morning_dags import INTERVAL, READERS, SOURCES, WARM_UP, dag_files
from dev.deployment import Deployment
from dev.support import wait_for

WINDOW = 2 * INTERVAL
LATE_BY = 2 * INTERVAL + 15
# Parsing on a timer would land in one side's window and not in the other's.
QUIET = {
    f"AIRFLOW__DAG_PROCESSOR__{name}": "7200" for name in ("MIN_FILE_PROCESS_INTERVAL", "REFRESH_INTERVAL")
}


class Morning(Deployment):
    def until(self, rows, count, interval=1):
        wait_for(
            lambda: self.count(rows) == count,
            lambda: f"{count} of {rows}, not {self.count(rows)}",
            1500,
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
        by_service = {name: round(seconds - since[name], 1) for name, seconds in self.cpu().items()}
        print(f"    CPU-s by service: {by_service}", flush=True)
        return sum(by_service.values())

    def waiting(self, deferred):
        """Queries per interval and CPU-s a minute, once all is deferred and has settled."""
        self.until("task_instance WHERE state = 'deferred'", deferred)
        self.until("task_instance WHERE state IN ('scheduled', 'queued', 'running')", 0)
        time.sleep(INTERVAL + 5)
        checks, cpu = self.checks(), self.cpu()
        time.sleep(WINDOW)
        return {
            "queries": (self.checks() - checks) * INTERVAL / WINDOW,
            "waiting": self.spent(cpu) * 60 / WINDOW,
        }

    def finish(self, runs):
        """Until every run has succeeded, and the DAG processor has had the callbacks that Airflow queues."""
        self.until("dag_run WHERE state IN ('success', 'failed') AND right(dag_id, 5) <> '_desk'", runs)
        self.until("callback", 0)
        processor = self.airflow.processes["dag-processor"]
        wait_for(
            lambda: not any(time.sleep(0.5) or processor.children() for _ in range(4)), "the DAG processor"
        )
        if failed := self.count("task_instance WHERE state NOT IN ('success', 'skipped')"):
            print(f"    {failed} tasks did not succeed", flush=True)


@contextlib.contextmanager
def morning(name, reports, dags, warm=False):
    print(f"  {name}, {reports} reports", flush=True)
    files = dag_files(name, reports, datetime.now(UTC).replace(microsecond=0))
    files |= {"warm_up.py": WARM_UP} if warm else {}
    with tempfile.TemporaryDirectory(prefix="delayjobs-") as home, Morning(home, files, QUIET) as deployment:
        deployment.until("serialized_dag", dags + warm)
        if warm:
            deployment.warm_up()
        time.sleep(3)
        yield deployment


def sensors(name, reports):
    with morning(name, reports, reports) as one:
        one.begin()
        figures = one.waiting(reports)
        checks = one.checks()
        wait_for(lambda: one.checks() > checks, "a check", interval=0.2)
        time.sleep(1)  # commit just after a check, which is the worst moment
        cpu, committed = one.cpu(), time.time()
        one.load(*SOURCES)
        one.finish(reports)
        [(last,)] = one.metadata.execute("airflow", "SELECT max(end_date) FROM task_instance")
        return figures | {"release": one.spent(cpu), "latency": last.timestamp() - committed}


def with_mails(reports):
    with morning("our_mails", reports, reports) as one:
        one.begin()
        one.until("xcom WHERE task_id = 'warn' AND key = 'delayjobs_notices'", reports)
        one.until("task_instance WHERE task_id = 'warn' AND state = 'deferred'", reports)
        if len(one.mailbox.messages) != reports:
            raise RuntimeError(f"{len(one.mailbox.messages)} notices went out, not {reports}")
        return one.waiting(2 * reports)


def on_time(reports):
    with morning("our_mails", reports, reports) as one:
        one.load(*SOURCES)
        one.begin()
        one.finish(reports)
        logs = (one.airflow.home / "logs").glob("dag_id=*/*/task_id=*/*.log")
        ours = (log.read_text() for log in logs if log.parent.name != "task_id=report")
        return sum(text.count("Filling up the DagBag") for text in ours) / reports


def whole_morning(name, reports):
    ours = name == "our_catalog"
    runs = 1 if ours else reports + len(SOURCES)
    with morning(name, reports, runs + ours, warm=True) as one:
        cpu = one.cpu()
        one.begin()
        time.sleep(LATE_BY)
        one.load(*SOURCES)
        one.finish(runs)
        mails = 2 * (min(reports, READERS) + len(SOURCES)) if ours else 0
        wait_for(lambda: len(one.mailbox.messages) >= mails, "the endings")
        one.until("dag_run WHERE state IN ('queued', 'running')", 0)
        if len(one.mailbox.messages) != mails:
            raise RuntimeError(f"{len(one.mailbox.messages)} mails went out, not {mails}")
        return one.spent(cpu)


def thousand(count=1000):
    with morning("our_thousand", count, count // 20) as one:
        one.begin()
        one.until("task_instance WHERE state = 'deferred'", count)
        [runner] = one.airflow.processes["triggerer"].children()
        ends = time.monotonic() + WINDOW
        sessions = "SELECT COUNT(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
        with one.warehouse.connect("postgres") as holder, holder.transaction():
            holder.execute("LOCK TABLE load_log")  # so that all the checks are open at once
            time.sleep(INTERVAL + 5)
            threads, connections = runner.num_threads(), one.sql(sessions)[0][0] - 1
        while time.monotonic() < ends:
            threads = max(threads, runner.num_threads())
            time.sleep(0.2)
        one.load(*SOURCES)
        one.finish(count // 20)
        blocked = (one.airflow.home / "triggerer.log").read_text().count("async thread was blocked")
    row("Triggerer, 1,000 sensors: loop blocked over 0.2 s", f"{blocked} times", "", "never", not blocked)
    row("  threads", threads, "", "by source", threads < 8 * len(SOURCES))
    row("  warehouse connections, table locked", connections, "", "by source", connections <= len(SOURCES))


def row(measure, ours, stock, target, met):
    print(
        f"{measure:52}{ours!s:>10}{stock!s:>10}   target {target}: {'met' if met else 'MISSED'}", flush=True
    )


def main():
    parts = ["sensors", "mails", "on-time", "catalog", "thousand"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for reports in arguments.reports:
        print(
            f"\n{reports} reports, {len(SOURCES)} sources, every {INTERVAL} s. Columns: ours, stock.",
            flush=True,
        )
        if {"sensors", "mails"}.intersection(arguments.only):
            stock = sensors("stock_sensors", reports)
        if "sensors" in arguments.only:
            ours = sensors("our_sensors", reports)
            ratio = ours["release"] / stock["release"]
            both = {name: (round(ours[name], 1), round(stock[name], 1)) for name in ours}
            row("Warehouse queries per interval", *both["queries"], "5", ours["queries"] <= len(SOURCES))
            row(f"CPU-s to release ({ratio:.2f} of stock)", *both["release"], "0.3", ratio <= 0.3)
            row(
                "Seconds from commit to last success",
                *both["latency"],
                "45",
                ours["latency"] <= INTERVAL + 15,
            )
            row(
                "CPU-s a minute waiting, sensors only",
                *both["waiting"],
                "stock",
                ours["waiting"] <= stock["waiting"],
            )
        if "mails" in arguments.only:
            cpu, bare = with_mails(reports)["waiting"], stock["waiting"]
            row(
                "CPU-s a minute waiting, with mails and escalation",
                f"{cpu:.1f}",
                f"{bare:.1f}",
                "stock",
                cpu <= bare,
            )
        if "on-time" in arguments.only and reports == min(arguments.reports):
            executions = on_time(reports)
            row("Worker executions per report, on time", executions, "", "1", executions == 1)
        if "catalog" in arguments.only:
            cpu, assets = whole_morning("our_catalog", reports), whole_morning("stock_assets", reports)
            row(
                "CPU-s for the late morning: catalog, Assets",
                f"{cpu:.1f}",
                f"{assets:.1f}",
                "stock",
                cpu <= assets,
            )
    if "thousand" in arguments.only:
        thousand()


if __name__ == "__main__":
    main()

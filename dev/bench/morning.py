"""``make bench-morning``: a late morning on a real deployment, ours and stock Airflow one after the other.

Each measurement gets a new Airflow. The whole takes over two hours; ``--only`` runs a part.
"""

import argparse
import os
import platform
import re
import time
from collections import Counter
from datetime import timedelta
from statistics import median

from airflow_delayjobs.desk.model.limits import MAX_OUTCOME_BATCH_WAIT
from airflow_delayjobs.desk.runtime.watcher import BUSY_POLL_INTERVAL
from airflow_delayjobs.report_list.sharding import shard_count
from dev.bench.morning_dags import INTERVAL, READERS, SOURCES
from dev.bench.morning_site import BRISK, WINDOW, in_seconds, morning, sleep_until
from dev.mailbox import text_of
from dev.support import wait_for

LATE_BY = 2 * INTERVAL + 15
START_UP = 90
# On a busy machine, a task keeps its slot for five seconds after its end. Four slots would then sit idle.
MANY_SLOTS = {"AIRFLOW__CORE__PARALLELISM": "24"}
IDLE_WINDOW = 100  # three of them hold the watcher's reading of the whole book
SENSOR_FIGURES = {
    "queries": "Warehouse queries per interval, against deferrable SqlSensor",
    "waiting": "CPU-s a minute while waiting",
    "release": "CPU-s to release",
    "latency": "Seconds from the commit to the last success",
}


def whole_morning(name, reports):
    """CPU-s from the due time until all has ended, and seconds from the first miss to the last notice."""
    ours, due = name == "our_catalog", in_seconds(START_UP)
    runs = {"stock_assets": reports + len(SOURCES), "our_catalog": shard_count(reports)}.get(name, 1)
    with morning(name, reports, runs + ours, due=due, warm=True, env=MANY_SLOTS) as one:
        one.begin()
        sleep_until(due - timedelta(seconds=1))
        cpu = one.cpu()
        time.sleep(LATE_BY)
        delays = [mail.taken_at for mail in one.mailbox.messages if mail.recipients[0].startswith("reader")]
        one.load(*SOURCES)
        one.finish(runs)
        if ours:
            await_endings(one, reports, len(delays))
        one.until("dag_run WHERE state IN ('queued', 'running')", 0)
        # A sensor starts before its first check, so this errs on the long side.
        missed = one.value("SELECT min(start_date) FROM task_instance WHERE task_id LIKE 'wait%'")
        print(f"    {time.time() - due.timestamp():.0f} s in all", flush=True)
        return one.spent(cpu), max(delays) - missed.timestamp() if ours else None


def await_endings(one, reports, delays):
    """Each report has one ending, and a reader one notice of them for every five minutes that they take."""

    def mails(name):
        return [mail for mail in one.mailbox.messages if mail.recipients[0].startswith(name)]

    def ended():
        texts = map(text_of, mails("reader")[delays:])
        return sorted(int(number) for text in texts for number in set(re.findall(r"Report (\d+)", text)))

    wait_for(lambda: len(ended()) >= reports, "the endings", interval=1)
    one.until("dag_run WHERE state IN ('queued', 'running')", 0)
    took = one.value("SELECT max(end_date) - min(end_date) FROM task_instance WHERE task_id LIKE 'report%'")
    readers, endings, to_owner = min(reports, READERS), len(mails("reader")) - delays, len(mails("etl"))
    most = max(Counter(mail.recipients[0] for mail in mails("reader")[delays:]).values())
    if (delays, to_owner, ended()) != (readers, 2 * len(SOURCES), list(range(reports))) or (
        most > 1 + took // MAX_OUTCOME_BATCH_WAIT
    ):
        raise RuntimeError(
            f"{delays} delays, {endings} endings of {len(ended())} reports, {to_owner} to owners"
        )
    print(f"    {endings} notices of endings, for reports that took {took.seconds} s", flush=True)


def catalog(reports, larger, repeats):
    pairs = [
        (*whole_morning("our_catalog", reports), whole_morning("stock_assets", reports)[0])
        for _ in range(repeats)
    ]
    ours, notices, stock = zip(*pairs, strict=True)
    row("CPU-s for a catalog's late morning, against sensors and Assets", ours, stock)
    row("Seconds from the first miss to the last reader's notice", notices)
    grown("our_catalog", ours, larger)


def one_dag(name, reports, larger):
    """What Airflow takes for a catalog's shape: its tasks in one DAG, with none of our code."""
    spent = [whole_morning(name, reports)[0]]
    row("CPU-s for the same morning in one stock DAG", spent)
    grown(name, spent, larger)


def grown(name, before, larger):
    if larger:
        after = [whole_morning(name, larger)[0]]
        row(f"CPU-s for {larger} reports, against the smaller morning", after, before)


def idle(reports):
    with morning("our_catalog", reports, 2, due=in_seconds(4 * 3600), warm=True) as one:
        one.until("dag_run WHERE state = 'success'", 1)
        one.until("trigger", 2)
        time.sleep(15)
        watched = [one.cpu_a_minute(IDLE_WINDOW) for _ in range(3)]
        one.pause_desk()
        one.until("trigger", 0)
        time.sleep(15)
        alone = [one.cpu_a_minute(IDLE_WINDOW) for _ in range(3)]
    row("CPU-s a minute when idle, with a desk and without", watched, alone)


def watcher(reports):
    """What the triggerer spends on a look while all reports are held: with the desk, less without it."""
    dags, due = shard_count(reports), in_seconds(START_UP)
    with morning("our_catalog", reports, dags + 1, due=due, warm=True) as one:
        one.begin()
        wait_for(lambda: len(one.mailbox.messages) >= READERS + len(SOURCES), "the delays", 300, 1)
        one.until("dag_run WHERE right(dag_id, 5) = '_desk' AND state <> 'success'", 0)
        time.sleep(3 * BUSY_POLL_INTERVAL.seconds)
        watched = [one.triggerer_cpu(WINDOW) for _ in range(3)]
        one.pause_desk()
        one.until("trigger", dags * len(SOURCES))
        time.sleep(BUSY_POLL_INTERVAL.seconds)
        alone = [one.triggerer_cpu(WINDOW) for _ in range(3)]
    row("The triggerer's CPU-s a minute, with a watcher and without", watched, alone)
    looks = WINDOW / BUSY_POLL_INTERVAL.seconds
    print(f"CPU-s for one look at {reports} held reports: {(median(watched) - median(alone)) / looks:.3f}")


def release(name, reports, with_waiting):
    # No worker has a part in our release.
    with morning(name, reports, reports, env=BRISK if name == "our_sensors" else None) as one:
        one.begin()
        one.until("task_instance WHERE state = 'deferred'", reports)
        figures = one.waiting(reports) if with_waiting else {}
        time.sleep(10)  # the last workers and triggers settle
        checks = one.checks()
        wait_for(lambda: one.checks() > checks, "a check", interval=0.2)
        time.sleep(1)  # commit just after a check, which is the worst moment
        cpu, committed = one.cpu(), time.time()
        one.load(*SOURCES)
        one.finish(reports)
        last = one.value("SELECT max(end_date) FROM task_instance")
        return figures | {"release": one.spent(cpu), "latency": last.timestamp() - committed}


def sensors(reports, repeats):
    """Only the first pair measures the waiting too."""
    pairs = [
        [release(name, reports, with_waiting=not repeat) for name in ("our_sensors", "stock_sensors")]
        for repeat in range(repeats)
    ]
    for figure in pairs[0][0]:
        sides = ([run[figure] for run in side if figure in run] for side in zip(*pairs, strict=True))
        row(SENSOR_FIGURES[figure], *sides)


def timers(reports):
    """What it costs Airflow to end tasks from the triggerer, when they check nothing."""
    ends = in_seconds(START_UP + INTERVAL + reports // 4)
    with morning("stock_timers", reports, reports, ends=ends, env=BRISK) as one:
        one.begin()
        one.until("task_instance WHERE state = 'deferred'", reports)
        sleep_until(ends - timedelta(seconds=INTERVAL - 1))
        cpu = one.cpu()
        one.finish(reports)
        row("CPU-s to release stock timers", [one.spent(cpu)])


def with_mails(reports):
    with morning("our_mails", reports, reports, env=BRISK) as one:
        one.begin()
        one.until("xcom WHERE task_id = 'warn' AND key = 'delayjobs_notices'", reports)
        one.until("task_instance WHERE task_id = 'warn' AND state = 'deferred'", reports)
        if len(one.mailbox.messages) != reports:
            raise RuntimeError(f"{len(one.mailbox.messages)} notices went out, not {reports}")
        row("CPU-s a minute while waiting, with mails and escalation", [one.waiting(2 * reports)["waiting"]])


def on_time(reports=30):
    with morning("our_mails", reports, reports) as one:
        one.load(*SOURCES)
        one.begin()
        one.finish(reports)
        logs = (one.airflow.home / "logs").glob("dag_id=*/*/task_id=*/*.log")
        ours = (log.read_text() for log in logs if log.parent.name != "task_id=report")
        executions = sum(text.count("Filling up the DagBag") for text in ours)
    row("Worker executions per report on time", [executions / reports])


def thousand(count=1000):
    with morning("our_thousand", count, count // 20, env=BRISK) as one:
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
        print(f"1,000 sensors: {threads} threads, {connections} connections, pauses of {one.pauses()} s")


def thousand_timers(count=1000):
    ends = in_seconds(START_UP + count // 4)
    with morning("stock_thousand", count, count // 20, ends=ends, env=BRISK) as one:
        one.begin()
        one.until("task_instance WHERE state = 'deferred'", count)
        one.finish(count // 20)
        print(f"1,000 stock timers: pauses of {one.pauses()} s")


def row(measure, *sides):
    """Each side's median, with its runs where there are several, and the ratio of two sides."""
    texts = [
        f"{median(runs):.2f}" + (f" ({', '.join(f'{run:.2f}' for run in runs)})" if runs[1:] else "")
        for runs in sides
    ]
    ratio = f" = {median(sides[0]) / median(sides[1]):.2f}" if sides[1:] else ""
    print(f"{measure}: {' / '.join(texts)}{ratio}", flush=True)


def main():
    parts = {
        "catalog": lambda: catalog(reports, arguments.larger, arguments.repeats),
        "one-dag": lambda: one_dag("stock_one_dag", reports, arguments.larger),
        "two-calls": lambda: one_dag("stock_two_calls", reports, 0),
        "idle": lambda: idle(reports),
        "watcher": lambda: watcher(arguments.larger),
        "sensors": lambda: sensors(reports, arguments.repeats),
        "timers": lambda: timers(reports),
        "mails": lambda: with_mails(reports),
        "on-time": on_time,
        "thousand": thousand,
        "thousand-timers": thousand_timers,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=300)
    parser.add_argument("--larger", type=int, default=3000, help="a second size of catalog, or 0")
    parser.add_argument(
        "--repeats", type=int, default=3, help="of the part catalog, and of the sensors' release"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    reports = arguments.reports
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(f"{reports} reports, {len(SOURCES)} sources, checked every {INTERVAL} s", flush=True)
    for part in arguments.only:
        parts[part]()


if __name__ == "__main__":
    main()

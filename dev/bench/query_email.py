"""The memory that QueryEmailOperator takes for a million rows, beyond what it takes for a thousand.

Each case is a process of its own that queries, writes the file and mails it to a server on loopback.
``--burst`` measures only the result that is split among 1,000 readers.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from dev import postgres
from dev.mailbox import Mailbox
from dev.warehouse import SqliteWarehouse

TARGET_MB = 200
BURST_TARGET_MB = 50
READERS = 1000
QUERIES = {
    "SQLite": "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {rows}) "
    "SELECT n, 'Client n° ' || n AS name, n / 100.0 AS amount, hex(randomblob(16)) AS reference FROM c",
    "PostgreSQL": "SELECT n, 'Client n° ' || n AS name, round(n / 100.0, 2) AS amount, "
    "md5(n::text) AS reference, now() + n * interval '1 s' AS at FROM generate_series(1, {rows}) AS n",
}


def execute(**arguments):
    """Run a QueryEmailOperator with no Airflow around it."""
    from airflow.sdk import DAG

    from airflow_delayjobs import QueryEmailOperator
    from airflow_delayjobs.common.sdk import task_sdk

    task_sdk.publish = lambda *_: None  # there is no Airflow to take an XCom
    store = SimpleNamespace(get=lambda key: None, set=lambda *_, **__: None)
    task_sdk.asset_store = lambda name: store
    with DAG("bench") as dag:
        task = QueryEmailOperator(task_id="mail", **arguments)
    now = datetime.now(UTC)
    run = {"run_id": "r", "run_type": "manual", "run_after": now, "logical_date": now, "start_date": now}
    task.execute(
        {
            "dag": dag,
            "task": task,
            "dag_run": SimpleNamespace(dag_id=dag.dag_id, clear_number=0, **run),
            "ti": SimpleNamespace(task_id="mail", try_number=1, max_tries=0, map_index=-1),
            "task_state_store": store,
        }
    )


def mail(sql, attachment, readers):
    """Run the task, and print this process's peak memory in MB."""
    by_value = {number: f"reader{number}@example.com" for number in range(int(readers))}
    execute(
        conn_id="dw",
        sql=sql,
        to=by_value or "reader@example.com",
        burst="store" if by_value else None,
        subject="Rows",
        attachment=attachment,
        max_attachment_mb=200,
    )
    # Not getrusage, whose peak starts at that of the parent, which holds the mails.
    status = Path("/proc/self/status").read_text()
    print(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)


def children_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def measure(env, sql, attachment, readers=0):
    """Return a process's peak memory in MB, and its CPU seconds with its imports."""
    before = children_cpu_seconds()
    command = [sys.executable, "-m", __spec__.name, sql, attachment, str(readers)]
    done = subprocess.run(command, env={**os.environ, **env}, stdout=subprocess.PIPE, text=True, check=True)
    return float(done.stdout.splitlines()[-1]), children_cpu_seconds() - before


def whole_results(database, env, box):
    for attachment in ("rows.csv", "rows.xlsx"):
        few, _ = measure(env, QUERIES[database].format(rows=1000), attachment)
        many, seconds = measure(env, QUERIES[database].format(rows=1_000_000), attachment)
        (part,) = box.messages.pop().iter_attachments()
        print(
            f"  {database:<10} {attachment:<9} {many - few:5.0f} MB more ({few:.0f} to {many:.0f}), "
            f"a file of {len(part.get_payload(decode=True)) / 1e6:.0f} MB, {seconds:.0f} CPU-s: "
            f"{'met' if many - few < TARGET_MB else 'MISSED'}",
            flush=True,
        )


def bursts(database, env, box):
    """Neighbouring rows go to different readers, which is the worst order for reading them back."""

    def burst(rows, readers, attachment):
        sql = f"SELECT n % {readers} AS store, * FROM ({QUERIES[database].format(rows=rows)}) AS sales"
        box.messages.clear()
        figures = measure(env, sql, attachment, readers)
        assert len(box.messages) == readers
        return figures

    for attachment in ("rows.csv", "rows.xlsx"):
        few, _ = burst(1000, 2, attachment)
        _, seconds_for_a_quarter = burst(250_000, READERS, attachment)
        many, seconds = burst(1_000_000, READERS, attachment)
        print(
            f"  {database:<10} {attachment:<9} {many - few:5.0f} MB more ({few:.0f} to {many:.0f}), "
            f"{seconds:.0f} CPU-s, and {seconds_for_a_quarter:.0f} CPU-s for a quarter of the rows: "
            f"{'met' if many - few < BURST_TARGET_MB else 'MISSED'}",
            flush=True,
        )


def main(only_bursts):
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        box = stack.enter_context(Mailbox(data_size_limit=None))
        databases = {"SQLite": SqliteWarehouse(home / "warehouse.db").connection()}
        if postgres.binaries():
            databases["PostgreSQL"] = stack.enter_context(postgres.Postgres()).uri("postgres", "postgres")
        shared = {"AIRFLOW_HOME": str(home), "AIRFLOW_CONN_SMTP_DEFAULT": box.connection()}
        envs = {database: shared | {"AIRFLOW_CONN_DW": uri} for database, uri in databases.items()}
        if not only_bursts:
            print(f"QueryEmailOperator, 1,000,000 rows against 1,000 (target: under {TARGET_MB} MB more)")
            for database, env in envs.items():
                whole_results(database, env, box)
        print(f"1,000,000 rows to {READERS:,} readers against 1,000 to 2 (target: {BURST_TARGET_MB} MB more)")
        database = "PostgreSQL" if "PostgreSQL" in envs else "SQLite"
        bursts(database, envs[database], box)


if __name__ == "__main__":
    if sys.argv[1:] in ([], ["--burst"]):
        main(only_bursts="--burst" in sys.argv)
    else:
        mail(*sys.argv[1:])

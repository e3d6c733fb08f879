"""``make ui``: the demo's Airflow with all the examples and some history, left running."""

import contextlib
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

from dev.showroom import show, showroom
from dev.support import wait_for

SOURCES = ("sales", "stock", "orders", "ledger", "payroll")
SOON = {
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "10",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "60",
}


def days():
    """Yesterday and today in UTC, which covers today in each example's zone."""
    return [str(datetime.now(UTC).date() - timedelta(days=back)) for back in (1, 0)]


def main():
    print("Starting a throw-away Airflow with the examples. It takes about a minute.", flush=True)
    with showroom("*", SOON) as (airflow, warehouse, mailbox):

        def dags():
            return airflow.api("GET", "dags", limit=100)["dags"]

        warehouse.execute(
            "CREATE TABLE transactions (id INT, day TEXT, customer TEXT, amount REAL, status TEXT)"
        )
        for number, day in enumerate(days(), 1):
            warehouse.execute(
                "INSERT INTO transactions VALUES (?, ?, 'Shop 7', 19.5, 'failed')", [number, day]
            )
        files = {path.name for path in airflow.dags.glob("*.py")}
        wait_for(lambda: files <= {dag["relative_fileloc"] for dag in dags()}, "the examples to be parsed")
        subprocess.run([sys.executable, "-m", "dev.seed_history"], env=airflow.env, check=True)
        for dag in dags():
            airflow.unpause(dag["dag_id"])
        airflow.trigger("stock_reports")

        land = airflow.home / "land"
        print(
            f"\nAirflow:   {airflow.url}   (admin / {airflow.passwords['admin']})"
            f"\nDAG files: {airflow.dags}"
            f"\nWarehouse: {warehouse.path}"
            f"\n\nToday's loads are late: see Delays in the navigation. To land them: touch {land}"
            "\nMails appear below. Ctrl-C stops and deletes everything.",
            flush=True,
        )
        shown = 0
        while True:
            time.sleep(1)
            for message in mailbox.messages[shown:]:
                show(message)
                shown += 1
            if land.exists():
                land.unlink()
                for source in SOURCES:
                    for day in days():
                        warehouse.load(source, day)
                print("The loads have landed.", flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()

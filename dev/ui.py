"""``make ui``: the demo's Airflow with all the examples and some history, left running."""

import contextlib
import shutil
import subprocess
import sys
from datetime import UTC, datetime

from dev import shop
from dev.showroom import EXAMPLES, keep_running, showroom
from dev.support import wait_for

SOURCES = ("sales", "stock", "orders", "ledger", "payroll")
SOON = {
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "10",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "60",
}


def copy_examples(folder, zone):
    """In a zone where it is morning, so that today's runs are due and their deadlines are hours away."""
    for example in EXAMPLES.iterdir():
        if example.suffix == ".py" and not example.name.startswith("shop"):
            (folder / example.name).write_text(example.read_text().replace("America/Toronto", zone.key))
        elif example.is_file() and not example.name.startswith("shop"):
            shutil.copy(example, folder)


def days(today):
    """The example with no zone of its own goes by UTC's date."""
    return sorted({str(today), str(datetime.now(UTC).date())})


def prepare(airflow, warehouse):
    """Add the examples and their history.

    This must end before the services start. SQLite has one writer, so the long insert would lock them out,
    and the scheduler would create some of the same runs.
    """
    today = shop.prepare(airflow.dags, warehouse)
    copy_examples(airflow.dags, shop.morning_zone())
    warehouse.execute("CREATE TABLE transactions (id INT, day TEXT, customer TEXT, amount REAL, status TEXT)")
    for number, day in enumerate(days(today), 1):
        warehouse.execute("INSERT INTO transactions VALUES (?, ?, 'Shop 7', 19.5, 'failed')", [number, day])
    warehouse.execute("CREATE TABLE journal (department TEXT, account TEXT, amount INT)")
    warehouse.execute("INSERT INTO journal VALUES ('Sales', 'Revenue', 9000), ('Workshop', 'Parts', -2500)")
    airflow.cli("dags", "reserialize")
    subprocess.run([sys.executable, "-m", "dev.seed_history", "--leave-today"], env=airflow.env, check=True)


def main():
    print("Starting a throw-away Airflow with the examples. It takes about a minute.", flush=True)
    today = datetime.now(shop.morning_zone()).date()
    with showroom("*.csv", SOON, prepare=prepare) as (airflow, warehouse, mailbox):
        for dag in airflow.api("GET", "dags", limit=100)["dags"]:
            airflow.unpause(dag["dag_id"])
        airflow.trigger("stock_reports")

        wait_for(airflow.healthy, "all services to be healthy")
        land = airflow.home / "land"
        print(
            f"\nAirflow:   {airflow.url}   (admin / {airflow.passwords['admin']})"
            f"\nDAG files: {airflow.dags}"
            f"\nWarehouse: {warehouse.path}"
            f"\nThe examples' clocks are those of {shop.morning_zone()}, where it is morning."
            f"\n\nToday's loads are late: see Delays in the navigation. To land them: touch {land}"
            "\nMails appear below. Ctrl-C stops and deletes everything.",
            flush=True,
        )

        def land_if_asked():
            if land.exists():
                land.unlink()
                for source in SOURCES:
                    for day in days(today):
                        warehouse.load(source, day)
                airflow.trigger("orders_load")
                airflow.trigger("close_load")
                shop.land(airflow, warehouse, today)
                print("The loads have landed.", flush=True)

        keep_running(airflow, mailbox, each_second=land_if_asked)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()

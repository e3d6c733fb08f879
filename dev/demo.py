"""``make demo``: one late source that holds a catalog's reports across two due times."""

import sys
import time
from datetime import datetime, timedelta

from dev.shop import morning_zone
from dev.showroom import show, showroom
from dev.stories import kinds
from dev.support import wait_for

DAG_FILE = """
from airflow_delayjobs import Source, report_dags

LOADED = "SELECT COUNT(*) FROM load_log WHERE source = 'stock' AND load_date = '{{ run_date }}'"

report_dags(  # the Airflow DAGs for a list of reports
    "reports.csv",
    name="demo",
    sources={
        "stock": Source("warehouse", LOADED, name="Stock counts", owner="etl@example.com", poke_interval=10)
    },
    run=lambda report, run_date: print(f"Sending {report.name}"),
    timezone="%s",
)
"""
LIST = """\
code,name,source,at,recipients
levels,Stock levels,stock,{first:%H:%M},stores@example.com; buying@example.com
reorders,Items to reorder,stock,{second:%H:%M},buying@example.com
"""
EXPECTED = {f"{name}@example.com": ["delayed", "ready"] for name in ("stores", "buying", "etl")}
BEGAN = time.monotonic()


def say(text):
    print(f"[{time.monotonic() - BEGAN:3.0f} s] {text}", flush=True)


def main():
    now = datetime.now(zone := morning_zone())
    first, second = now, now + timedelta(minutes=2, seconds=20)
    files = {"demo.py": DAG_FILE % zone.key, "reports.csv": LIST.format(first=first, second=second)}
    say("Starting a throw-away Airflow, a SQLite warehouse and a mailbox on 127.0.0.1, with this list:")
    print(f"\n{files['reports.csv']}")
    with showroom(None, files=files) as (airflow, warehouse, mailbox):
        say("The first report is due, but today's stock load has not landed.")
        wait_for(lambda: len(mailbox.messages) >= 3, "the delay notices", 240)
        say("Each reader gets one notice about their own reports, and the owner one about the source:")
        for message in mailbox.messages:
            show(message)

        later = f"demo_{second:%H%M}_daily"
        [run] = wait_for(lambda: airflow.runs(later), "the second due time", 240)
        run.wait_for_task("wait__stock", "deferred")
        say("The second report is due, and is held too. Its reader knows already, so no mail goes.")
        time.sleep(5)
        held = run.states()["reorders"] is None and len(mailbox.messages) == 3
        warehouse.load("stock", first.date())
        say("The load lands.")
        wait_for(lambda: len(mailbox.messages) >= 6, "the endings", 240)
        say("Both reports have gone out. The endings:")
        for message in mailbox.messages[3:]:
            show(message)
        heard = {address: kinds(mailbox, address) for address in EXPECTED}
        right = held and run.wait() == "success" and heard == EXPECTED
    if not right:
        sys.exit(f"That is not what should happen. Expected {EXPECTED}, and got {heard}.")
    say("Those were the right mails. Airflow is stopped and deleted.")


if __name__ == "__main__":
    main()

"""``make demo``: one late load, from the first check to the last mail."""

import sys
import time
from datetime import datetime

from dev.showroom import show, showroom
from dev.stories import kinds
from dev.support import wait_for

EXPECTED = {
    "stores@example.com": ["delayed", "ready"],
    "buying@example.com": ["delayed", "ready"],
    "oncall@example.com": [],
}
BEGAN = time.monotonic()


def say(text):
    print(f"[{time.monotonic() - BEGAN:3.0f} s] {text}", flush=True)


def main():
    say("Starting a throw-away Airflow, a SQLite warehouse and a mailbox on 127.0.0.1.")
    with showroom("escalation.py") as (airflow, warehouse, mailbox):
        run = airflow.trigger("stock_reports")
        say("The two reports of example_dags/escalation.py are due, but today's stock load has not landed.")
        wait_for(lambda: len(mailbox.messages) >= 2, "the delay notices")
        say("Each reader gets one notice, about their own reports:")
        for message in mailbox.messages:
            show(message)

        time.sleep(15)
        held = all(run.states()[report] is None for report in ("levels", "reorders"))
        say(f"The reports are {'still held' if held else 'NOT held'}, and the wait takes no worker.")
        warehouse.load("stock", datetime.fromisoformat(run.details()["run_after"]).date())
        say("The load lands.")
        state = run.wait()
        say(f"The run has ended ({state}) after {run.xcom('wait')['checks']} checks. The endings:")
        for message in mailbox.messages[2:]:
            show(message)
        heard = {address: kinds(mailbox, address) for address in EXPECTED}
        right = held and state == "success" and heard == EXPECTED and len(mailbox.messages) == 4
    if not right:
        sys.exit(f"That is not what should happen. Expected {EXPECTED}, and got {heard}.")
    say("Those were the right mails, and on-call was left in peace. Airflow is stopped and deleted.")


if __name__ == "__main__":
    main()

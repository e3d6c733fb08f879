"""A catalog with no retries, whose worker is killed once, just before it mails its fourth reader."""

import os
import signal
from pathlib import Path

from airflow_delayjobs import Source, mail_file, report_dags
from airflow_delayjobs.messaging.transport.smtp import SmtpSession

KILLED = Path(__file__).with_suffix(".killed")


def make(report, run_date, folder):
    send = SmtpSession.send

    def send_or_die(session, message):
        if message.to.address.startswith("r4.") and not KILLED.exists():
            KILLED.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        send(session, message)

    SmtpSession.send = send_or_die  # Only in this task's own process.
    path = folder / "close.txt"
    path.write_text("The figures.")
    return path


report_dags(
    "killed.csv",
    name="killed",
    sources={"prompt": Source("warehouse", "SELECT 1")},
    operator=mail_file(make),
    admin="admin.killed@example.com",
    timezone=os.environ["CATALOG_ZONE"],
)  # an Airflow DAG file

"""One outage of the API server, across the due time of tasks that have no ``retries``."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from dev import postgres
from dev.catalog_site import ENV, ZONE, CatalogSite, catalog_files
from dev.stories import kinds, wait_for_kinds
from dev.support import wait_for

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="PostgreSQL is not installed")

SETTINGS = ENV | {
    "AIRFLOW__CORE__PARALLELISM": "8",
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "5",
    "AIRFLOW__WORKERS__EXECUTION_API_RETRIES": "2",  # A worker gives up in seconds, so the outage is short.
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",  # A slow first answer must not be a second outage.
}
# The report's task must be due while the API server is down, so its sensor has to succeed before.
POOLED = (
    (Path(__file__).parent / "catalog_dags.py")
    .read_text()
    .replace("run=deliver,", 'run=deliver, task_args={"pool": "gate"},')
)


@pytest.fixture
def site(tmp_path):
    files = {"dags.py": (Path(__file__).parent / "dags.py").read_text()}
    with CatalogSite(tmp_path, files, SETTINGS) as deployment:
        yield deployment


def test_no_wait_and_no_report_is_lost(site):
    def has_been_failed(dag_id, task_id):
        return site.count(
            f"log WHERE event = 'state mismatch' AND dag_id LIKE '{dag_id}' AND task_id = '{task_id}'"
        )

    site.load("released.prompt", "due.prompt", "on_time")
    site.airflow.api("POST", "pools", {"name": "gate", "slots": 0})
    site.write(catalog_files("released", ("a", "prompt", 0, ["ann"])) | {"released.py": POOLED})
    released = "task_instance WHERE dag_id LIKE 'released%' AND task_id = 'a' AND state = 'scheduled'"
    wait_for(lambda: site.count(released), "the report to be released")
    site.airflow.unpause("plain")
    soon = (datetime.now(ZONE) + timedelta(seconds=10)).isoformat()
    for run_id in ("on_time", "late"):
        run = {"dag_run_id": run_id, "logical_date": None, "run_after": soon}
        site.airflow.api("POST", "dags/plain/dagRuns", run)

    site.airflow.kill("api-server")
    site.metadata.execute("airflow", "UPDATE slot_pool SET slots = 1 WHERE pool = 'gate'")
    site.write(catalog_files("due", ("a", "prompt", 0, ["ann"])))
    for task in [("plain", "wait"), ("released%", "a"), ("due%", "wait__prompt")]:
        wait_for(lambda task=task: has_been_failed(*task), f"Airflow to fail {task}")
    site.airflow.start("api-server")
    wait_for(site.airflow.healthy, "the API server")

    lost = "SELECT dag_id, task_id FROM task_instance WHERE state = 'failed' AND try_number > max_tries"
    assert site.metadata.execute("airflow", lost) == []
    wait_for_kinds(site.mailbox, "late@example.com", "delayed")
    site.load("late")
    site.settle()
    assert sorted(site.sql("SELECT id, had_data FROM sent")) == [
        ("due.a", True),
        ("late", True),
        ("on_time", True),
        ("released.a", True),
    ]
    assert not site.count("dag_run WHERE state = 'failed'")
    assert kinds(site.mailbox, "late@example.com") == ["delayed", "ready"]
    assert {message.recipients[0] for message in site.mailbox.messages} == {"late@example.com"}

"""On a new Airflow, two tasks give our assets their first events in the same instant. Both must succeed.

Airflow's API server links an asset to an alias while it stores a task's success. The tests hold those writes
back until two are under way, which otherwise happens only by chance.
"""

import contextlib
from pathlib import Path

import pytest

from dev import postgres
from dev.catalog_site import ZONE, CatalogSite, catalog_files
from dev.stories import wait_for_kinds
from dev.support import wait_for

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="PostgreSQL is not installed")
ENV = {
    "CATALOG_ZONE": ZONE.key,
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "5",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "20",
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "500",  # the first task waits for the second
}
# The start of the query fits both the table of aliases and that of their links, asset_alias_asset.
HELD_BACK = (
    "pg_stat_activity WHERE wait_event_type = 'Lock' AND starts_with(query, 'INSERT INTO asset_alias')"
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    files = {"dags.py": (Path(__file__).parent / "dags.py").read_text()}
    with CatalogSite(tmp_path_factory.mktemp("first"), files, ENV) as site:
        yield site


@contextlib.contextmanager
def two_at_once(site):
    with site.metadata.connect("airflow") as connection, connection.transaction():
        connection.execute("LOCK TABLE asset_alias_asset IN SHARE MODE")
        yield
        wait_for(lambda: site.count(HELD_BACK) >= 2, "two tasks to end")


def aliases_of(site, asset):
    return site.count(f"asset_alias_asset JOIN asset ON asset.id = asset_id WHERE name = '{asset}'")


def late_run(site, run_id):
    """A run of a hand-written DAG, whose delay task is waiting for the data."""
    run = site.airflow.trigger("plain", run_id)
    wait_for_kinds(site.mailbox, f"{run_id}@example.com", "delayed")
    run.wait_for_task("warn", "deferred")
    return run


def assert_ends_well(run):
    assert run.wait() == "success"
    assert (run.states()["warn"], run.states()["done"]) == ("success", "success")
    assert "Continuing without" not in run.log("done")


def test_two_desks_run_for_the_first_time(site):
    with two_at_once(site):
        site.write(catalog_files("north", ("sales", "prompt", -120, ["ann"])))
        site.write(catalog_files("south", ("stock", "prompt", -120, ["bob"])))
    for name in ("north", "south"):
        assert site.airflow.runs(f"{name}_desk")[0].wait() == "success"
        assert aliases_of(site, f"{name}_book") == 1


def test_the_first_two_late_runs_end_together(site):
    runs = [late_run(site, "first"), late_run(site, "second")]
    with two_at_once(site):
        site.load("first", "second")
    for run in runs:
        assert_ends_well(run)
    assert aliases_of(site, "delayjobs_late_runs") == len(runs)

    later = late_run(site, "third")
    site.load("third")
    assert_ends_well(later)
    assert aliases_of(site, "delayjobs_late_runs") == len(runs)

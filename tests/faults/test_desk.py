"""One late morning of three catalogs, in which everything is killed, paused or edited while they wait."""

import json
import subprocess
import time
from collections import Counter

import pytest

from dev import postgres, short_times
from dev.catalog_site import ENV, CatalogSite, catalog_files
from dev.support import wait_for

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="PostgreSQL is not installed")
CROWD = [f"person{number}" for number in range(40)]


def commit(repository, files):
    for name, text in files.items():
        (repository / name).write_text(text)
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Edit the list"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home, repository = tmp_path_factory.mktemp("desk"), tmp_path_factory.mktemp("repository")
    commit(repository, catalog_files("versioned", ("a", "late", 1, ["ann"]), ("b", "late", 1, ["bob"])))
    git = {"repo_url": str(repository), "tracking_ref": "main", "refresh_interval": 10}
    bundles = [
        {
            "name": "dags-folder",
            "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
            "kwargs": {},
        },
        {"name": "git", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": git},
    ]
    env = ENV | {
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(bundles),
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(home / "bundles"),
    }
    files = catalog_files("crowd", ("a", "late", 1, CROWD)) | catalog_files(
        "paused", ("a", "late", 1, ["ann"])
    )
    with CatalogSite(home, files, env | short_times.environment()) as deployment:
        deployment.repository = repository
        yield deployment


def to_crowd(site):
    return [one for one in site.mailbox.messages if one.recipients[0].startswith("person")]


def test_the_desks_worker_is_killed_in_mid_send(site):
    site.mailbox.delay = 0.2
    wait_for(lambda: len(to_crowd(site)) >= 15, "some notices", interval=0.05)
    [(instance,)] = site.metadata.execute(
        "airflow", "SELECT id::text FROM task_instance WHERE dag_id = 'crowd_desk' AND state = 'running'"
    )
    assert site.airflow.kill_worker(instance) and len(to_crowd(site)) < len(CROWD)
    site.mailbox.delay = 0
    # The edits need EDIT_DEBOUNCE to count, which the next tests fill.
    site.hears("versioned", "ann", "delayed")
    files = catalog_files("versioned", ("a", "late", 5, ["ann"]))
    kept = (site.repository / "versioned.csv").read_text().splitlines()[-1]
    commit(site.repository, {"versioned.csv": f"{files['versioned.csv']}\n{kept}"})
    wait_for(lambda: all(site.heard("crowd", person) for person in CROWD), "the other notices")
    copies = Counter(one["Message-ID"] for one in to_crowd(site))
    assert len(copies) == len(CROWD) and copies.total() <= len(CROWD) + 1


def test_a_paused_desk_holds_no_report_and_tells_afterwards(site):
    site.hears("paused", "ann", "delayed")
    site.airflow.api("PATCH", "dags/paused_desk", {"is_paused": True})
    site.load("paused.late")
    assert wait_for(lambda: site.sent("paused"), "the report") == [("a", True)]
    assert "paused_desk" in site.airflow.cli("delayjobs", "check", check=False).stdout
    assert site.heard("paused", "ann") == ["delayed"]
    site.airflow.unpause("paused_desk")


def test_every_service_is_killed_and_a_second_triggerer_started(site):
    for service in ("triggerer", "scheduler", "api-server"):
        site.airflow.kill(service)
        time.sleep(5)
        site.airflow.start(service)
    site.airflow.start("triggerer", "second")
    wait_for(site.airflow.healthy, "the services")
    site.hears("paused", "ann", "delayed", "ready")
    site.load("crowd.late")
    wait_for(lambda: all(site.heard("crowd", person)[-1] == "ready" for person in CROWD), "the endings")
    assert site.sent("crowd") == [("a", True)]
    assert all(site.heard("crowd", person).count("ready") == 1 for person in CROWD)
    site.hears("crowd", "etl", "delayed", "ready")


def test_an_edit_under_a_git_bundle_leaves_two_runs_that_hold_one_report(site):
    holding = "task_instance WHERE dag_id LIKE 'versioned%' AND task_id = 'a' AND state IS NULL"
    wait_for(lambda: site.count(holding) == 2, "the old and the new run")
    site.load("versioned.late")
    for reader in ("ann", "bob", "etl"):
        site.hears("versioned", reader, "delayed", "ready")
    site.settle()
    assert site.sent("versioned") == [("a", True), ("b", True)]

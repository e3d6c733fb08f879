"""What a shop does in a year, while a report is held. Each story has a catalog of its own.

A DAG file has been removed from the bundle before: only then does Airflow drop what stale DAGs refer to.
"""

import json
import time
from pathlib import Path

import pytest

from dev import postgres, short_times
from dev.catalog_site import ENV, CatalogSite, catalog_files
from dev.mailbox import text_of
from dev.statsd_listener import StatsdListener
from dev.stories import tell_together
from dev.support import wait_for

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="PostgreSQL is not installed")
QUICK = {
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "15",
    "AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD": "15",
    "AIRFLOW__SCHEDULER__PARSING_CLEANUP_INTERVAL": "10",
}
SEVERAL_CLEANUPS = 45


def begin(site, name):
    """A catalog that has sent one report, and has told Ann that the other is delayed."""
    files = catalog_files(name, ("held", "late", 1, ["ann"]), ("prompt", "prompt", 1, ["bob"]))
    site.load(f"{name}.prompt")
    site.write(files)
    site.hears(name, "ann", "delayed")
    site.hears(name, "etl", "delayed")
    wait_for(lambda: site.sent(name), "the prompt report")
    site.wait_for_desk(name)
    return files


def ends_well(site, name):
    site.load(f"{name}.late")
    site.hears(name, "ann", "delayed", "ready")
    site.hears(name, "etl", "delayed", "ready")
    delayed, ready = site.mailbox.to(f"ann.{name}@example.com")
    assert ready["In-Reply-To"] == delayed["Message-ID"]
    assert site.sent(name) == [("held", True), ("prompt", True)] and site.heard(name, "bob") == []


def wait_until_stale(site, dag_id):
    wait_for(lambda: site.count(f"dag WHERE dag_id = '{dag_id}' AND is_stale"), f"{dag_id} to be stale")


def keys_of(site, asset):
    return site.count(f"asset_state_store JOIN asset ON asset.id = asset_id WHERE name = '{asset}'")


def typo(site):
    files = begin(site, "typo")
    site.write({"typo.py": files["typo.py"] + "def ("})
    wait_until_stale(site, "typo_desk")
    time.sleep(SEVERAL_CLEANUPS)
    assert keys_of(site, "typo_book")
    [alert] = wait_for(lambda: site.mailbox.to("admin.typo@example.com"), "the watchdog's alert", 300)
    assert "SyntaxError" in text_of(alert) and "HELD (held)" in text_of(alert)
    site.load("typo.late")
    site.write(files)
    ends_well(site, "typo")
    wait_for(lambda: site.mailbox.to("admin.typo@example.com")[1:], "the watchdog's second mail", 300)
    _, closing = site.mailbox.to("admin.typo@example.com")
    assert closing["Subject"].startswith("typo is running again")
    site.wait_for_desk("typo")
    values = site.statsd.values
    assert values("heartbeat.typo") and max(values("reports_held.typo")) == 1
    assert max(values("source_late_seconds.typo.late")) > 0
    notices = [mail for mail in site.mailbox.messages if ".typo@" in mail["To"] and "admin" not in mail["To"]]
    assert (sum(values("reports_sent.typo")), sum(values("notices_sent.typo"))) == (2, len(notices))


def desk_deleted(site):
    files = begin(site, "deleted")
    (site.airflow.dags / "deleted.py").unlink()
    wait_until_stale(site, "deleted_desk")
    site.airflow.api("DELETE", "dags/deleted_desk")
    time.sleep(SEVERAL_CLEANUPS)
    assert keys_of(site, "deleted_book")
    site.write(files)
    ends_well(site, "deleted")


def book_of(site, name):
    rows = json.loads(site.airflow.cli("delayjobs", "reports", "-o", "json").stdout)
    return sorted(
        (row["catalog"], row["code"], row["state"]) for row in rows if row["catalog"].startswith(name)
    )


def renamed(site):
    files = begin(site, "renamed")
    site.write({name.replace("renamed", "renamed-new"): text for name, text in files.items()})
    for name in files:
        (site.airflow.dags / name).unlink()
    held = "task_instance WHERE dag_id LIKE 'renamed-new%' AND task_id = 'wait__late' AND state = 'deferred'"
    wait_for(lambda: site.count(held), "the new catalog's wait")
    time.sleep(SEVERAL_CLEANUPS)
    ends_well(site, "renamed")
    both = [("renamed-new", "held", "ready"), ("renamed-new", "prompt", "ready")]
    assert book_of(site, "renamed") == both
    assert "is not gone" in site.airflow.cli("delayjobs", "forget", "renamed-new", "-y", check=False).stderr
    site.airflow.cli("delayjobs", "forget", "renamed", "--yes")
    assert (keys_of(site, "renamed_book"), book_of(site, "renamed")) == (0, both)


def split(site):
    files = begin(site, "split")
    header, held, prompt = files["split.csv"].splitlines()
    other = {"split-off.py": files["split.py"], "split-off.csv": f"{header}\n{held}\n{prompt}"}
    site.write(other | {"split.csv": f"{header}\nstays,Stays,prompt,23:59,"})
    wait_for(lambda: site.count("dag_run WHERE dag_id = 'split-off_desk'"), "the new desk")
    ends_well(site, "split")


def broken_list(site):
    files = begin(site, "broken")
    (site.airflow.dags / "broken.csv").unlink()
    site.airflow.wait_for_dags("broken_bad_rows")
    ends_well(site, "broken")
    [to_admin] = wait_for(lambda: site.mailbox.to("admin.broken@example.com"), "the admin's notice")
    assert "its list cannot be read" in to_admin["Subject"] and "broken.csv cannot be read" in text_of(
        to_admin
    )
    assert (
        "the last good one stays in force"
        in site.airflow.cli("delayjobs", "check", "-o", "json", check=False).stdout
    )
    site.write(files)
    wait_until_stale(site, "broken_bad_rows")


def cut_list(site):
    """The file is cut so that its last row still parses, and no longer waits for the late source."""
    files = catalog_files("cut", ("held", "prompt + late", 1, ["ann"]))
    code, name, source, at, reader = files["cut.csv"].splitlines()[1].split(",")
    whole = f"code,name,at,recipients,source\n{code},{name},{at},{reader},{source}\n"
    site.load("cut.prompt")
    site.write(files | {"cut.csv": whole})
    site.hears("cut", "ann", "delayed")
    wait_for(lambda: site.count("variable WHERE key = 'delayjobs_list_cut'"), "the saved list")
    site.write({"cut.csv": whole.removesuffix(" + late\n")})
    site.airflow.wait_for_dags("cut_bad_rows")
    [to_admin] = wait_for(lambda: site.mailbox.to("admin.cut@example.com"), "the admin's notice")
    assert "cut off" in text_of(to_admin) and site.sent("cut") == []
    # The report records whether its row's whole source cell is in the load log, as its worker read it.
    site.load(f"cut.{source}")
    site.load("cut.late")
    site.hears("cut", "ann", "delayed", "ready")
    assert site.sent("cut") == [("held", True)]


def failed_report(site):
    site.load("failed.prompt")
    site.write(catalog_files("failed", ("broken", "prompt", 1, ["ann"]), ("typo", "promt", 1, ["bob"])))
    site.hears("failed", "ann", "not coming")
    site.hears("failed", "bob", "not coming")

    def told():
        return "".join(map(text_of, site.mailbox.to("admin.failed@example.com")))

    wait_for(lambda: "source='promt'" in told() and "BROKEN (broken)" in told(), "the admin's notices")
    assert told().count("RuntimeError: The template is missing.") == told().count("/tasks/broken") == 1


def killed_mail(site):
    """The worker dies after three of five mails. A sixth address is dead, until it is retried."""
    names = [f"r{number}" for number in range(1, 7)]
    *alive, dead = addresses = [f"{name}.killed@example.com" for name in names]
    site.mailbox.refused[dead] = "550 5.1.1 No such user"
    dag = Path(__file__).with_name("killed_mail_dag.py").read_text()
    site.write(catalog_files("killed", ("close", "prompt", 1, names)) | {"killed.py": dag})
    [alert] = wait_for(lambda: site.mailbox.to("admin.killed@example.com"), "the admin's alert")
    assert (site.airflow.dags / "killed.killed").exists()
    assert [len(site.mailbox.to(address)) for address in alive] == [1] * 5
    assert f"{dead}: " in text_of(alert) and "No such user" in text_of(alert)

    del site.mailbox.refused[dead]
    site.airflow.cli("delayjobs", "retry", "--report", "close", "--catalog", "killed", "--yes")
    wait_for(
        lambda: site.count("dag_run WHERE dag_id LIKE 'killed_%daily' AND state = 'success'"),
        "the retry",
    )
    assert [len(site.mailbox.to(address)) for address in addresses] == [1] * 6
    rows = json.loads(site.airflow.cli("delayjobs", "sent", "--catalog", "killed", "-o", "json").stdout)
    receipts = [(row["to"], row["revision"], row["evidence"]) for row in rows if row["kind"] == "report"]
    assert receipts == [*((to, 1, "accepted") for to in alive), (dead, 1, "refused"), (dead, 1, "accepted")]


STORIES = [killed_mail, typo, desk_deleted, renamed, split, broken_list, cut_list, failed_report]


@pytest.fixture(scope="module")
def told(request, tmp_path_factory):
    files = {"old.py": "from airflow.sdk import DAG\n\nold = DAG('old')\n"}
    env = ENV | QUICK | short_times.environment() | {"AIRFLOW__API__WORKERS": "2"}  # Each has a watchdog.
    home = tmp_path_factory.mktemp("book")
    with StatsdListener() as statsd, CatalogSite(home, files, env | statsd.environment()) as site:
        site.statsd = statsd
        site.airflow.wait_for_dags("old")
        (site.airflow.dags / "old.py").unlink()
        wait_until_stale(site, "old")
        yield tell_together(request, STORIES, site)


@pytest.mark.parametrize("story", STORIES)
def test_story(story, told):
    told[story].result()

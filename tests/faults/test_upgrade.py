"""An earlier release runs a late morning, and this one replaces it while the reports wait."""

import json
import re
from pathlib import Path

import httpx
import pytest

from dev import postgres, wheel
from dev.catalog_site import ENV, CatalogSite, catalog_files
from dev.local_airflow import SERVICES
from dev.stories import wait_for_kinds
from dev.support import wait_for

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="PostgreSQL is not installed")
RELEASES = dict(re.findall(r"## ([\d.]+)\n\n.*[Cc]ommit `(\w+)`", (wheel.ROOT / "CHANGELOG.md").read_text()))


@pytest.mark.parametrize("release", ["0.3.0", "0.2.0", "0.1.0"])
def test_an_upgrade_in_the_middle_of_a_late_morning(tmp_path, release):
    wheel.install(tmp_path / "site", RELEASES[release])
    delays = ["delayed"] * (2 if release == "0.1.0" else 1)  # That one wrote once for each schedule.
    rows = ("a", "late", 1, ["ann", "bob"]), ("b", "prompt", 1, ["ann"]), ("c", "late", 2, ["ann"])
    files = {"dags.py": (Path(__file__).parent / "dags.py").read_text()}
    env = ENV | {"PYTHONPATH": str(tmp_path / "site"), "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "10"}
    with CatalogSite(tmp_path, files, env) as site:
        airflow = site.airflow
        site.load("shop.prompt", "earlier")
        # Added only now: in these releases, a task that starts before the API server is up fails for good.
        site.write(catalog_files("shop", *rows))
        earlier, waiting = airflow.trigger("plain", "earlier"), airflow.trigger("plain", "waiting")
        wait_for_kinds(site.mailbox, "waiting@example.com", "delayed")
        site.hears("shop", "bob", "delayed")
        for reader in ("ann", "etl"):
            site.hears("shop", reader, *delays)
        wait_for(lambda: site.sent("shop") and earlier.state() == "success", "the prompt reports")
        wait_for(lambda: not site.count("task_instance WHERE state IN ('running', 'queued')"), "idle workers")

        for service in SERVICES:
            airflow.kill(service)
        wheel.install(tmp_path / "site")
        for service in SERVICES:
            airflow.start(service)
        wait_for(airflow.healthy, "the new release")
        airflow.wait_for_dags("shop_desk")
        wait_for(lambda: site.count("variable WHERE key = 'delayjobs_list_shop'"), "the new desk")
        site.load("shop.late", "waiting")

        wait_for_kinds(site.mailbox, "waiting@example.com", "delayed", "ready")
        site.hears("shop", "bob", "delayed", "ready")
        for reader in ("ann", "etl"):
            site.hears("shop", reader, *delays, "ready")
        site.settle()
        assert site.sent("shop") == [("a", True), ("b", True), ("c", True)]
        assert waiting.state() == "success" and len(site.mailbox.messages) == 6 + 2 * len(delays)
        assert site.sql("SELECT * FROM sent WHERE id NOT LIKE 'shop%' ORDER BY id") == [
            ("earlier", True),
            ("waiting", True),
        ]
        delayed, ready = site.mailbox.to("bob.shop@example.com")
        assert ready["In-Reply-To"] == delayed["Message-ID"]
        page = httpx.get(
            f"{airflow.url}/delayjobs/api/lateness", headers={"Authorization": f"Bearer {airflow.token()}"}
        )
        late_days = {source["source"]: source["late"] for source in page.json()["sources"]}
        assert late_days == {"late": 1, "prompt": 0, "wait": 1}
        reports = json.loads(airflow.cli("delayjobs", "reports", "-o", "json").stdout)
        assert sorted((row["code"], row["state"]) for row in reports) == [(code, "ready") for code in "abc"]

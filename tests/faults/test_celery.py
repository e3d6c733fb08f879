"""A late morning on the CeleryExecutor. One worker begins it, and another that saw none of that ends it."""

from pathlib import Path

import httpx

from dev.catalog_site import ENV, CatalogSite, catalog_files
from dev.celery_workers import redis, start_worker
from dev.stories import wait_for_kinds
from dev.support import wait_for


def tasks_run_in(home):
    return {log.parent.name.removeprefix("task_id=") for log in home.glob("logs/dag_id=*/*/task_id=*/*.log")}


def test_a_late_morning_on_two_workers(tmp_path):
    rows = [("a", "late", 1, ["ann", "bob"]), ("b", "prompt", 1, ["ann"]), ("c", "late", 2, ["ann"])]
    crowd = [(f"r{number}", "second", 1, ["cy"]) for number in range(10)]
    files = catalog_files("shop", *rows, *crowd) | {
        "dags.py": (Path(__file__).parent / "dags.py").read_text()
    }
    first, second = tmp_path / "first", tmp_path / "second"
    with redis(tmp_path) as celery, CatalogSite(tmp_path / "main", files, ENV | celery) as site:
        airflow = site.airflow
        site.load("shop.prompt")
        start_worker(airflow, "first", first)
        waiting = airflow.trigger("plain", "waiting")
        wait_for_kinds(site.mailbox, "waiting@example.com", "delayed")
        for reader in ("ann", "bob", "cy"):
            site.hears("shop", reader, "delayed")
        site.hears("shop", "etl", "delayed", "delayed")

        start_worker(airflow, "second", second)
        site.load("shop.second")
        site.hears("shop", "cy", "delayed", "ready")
        for home in (first, second):
            assert tasks_run_in(home) & {code for code, *_ in crowd}

        busy = "task_instance WHERE state IN ('scheduled', 'running', 'queued')"
        wait_for(lambda: not site.count(busy), "idle workers")
        airflow.kill("first")
        site.load("shop.late", "waiting")
        wait_for_kinds(site.mailbox, "waiting@example.com", "delayed", "ready")
        for reader in ("ann", "bob"):
            site.hears("shop", reader, "delayed", "ready")
        site.hears("shop", "etl", "delayed", "delayed", "ready", "ready")
        site.settle()

        assert site.sent("shop") == [(code, True) for code, *_ in rows + crowd]
        assert site.sql("SELECT * FROM sent WHERE id NOT LIKE 'shop%'") == [("waiting", True)]
        assert waiting.state() == "success" and len(site.mailbox.messages) == 12
        assert not site.count("task_instance WHERE state NOT IN ('success', 'skipped')")
        assert tasks_run_in(second) >= {"a", "c", "report", "done", "desk"}
        for address in ("bob.shop@example.com", "waiting@example.com"):
            delayed, ready = site.mailbox.to(address)
            assert ready["In-Reply-To"] == delayed["Message-ID"]
        page = httpx.get(
            f"{airflow.url}/delayjobs/api/lateness", headers={"Authorization": f"Bearer {airflow.token()}"}
        )
        late_days = {source["source"]: source["late"] for source in page.json()["sources"]}
        assert late_days == {"late": 1, "second": 1, "prompt": 0, "wait": 1}

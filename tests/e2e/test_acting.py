"""Acting on a catalog's source from the command line or a task, and what its readers then hear."""

import json

import httpx
import pytest

from dev import postgres
from dev.mailbox import text_of
from dev.stories import tell_together
from tests.e2e.test_catalog import AIRFLOW_ENV, Shop  # noqa: F401


def act(shop, verb, source, *more):
    return shop.airflow.cli("delayjobs", verb, source, "--catalog", shop.name, "--yes", *more).stdout


def rows(shop, command):
    found = json.loads(shop.airflow.cli("delayjobs", command, "-o", "json").stdout)
    return [row for row in found if row["catalog"] == shop.name]


def announced_and_released(open_shop):
    shop = open_shop("announced_and_released")
    shop.write(shop.row("a"), shop.row("b", minutes=-2))
    shop.hears("ann", "delayed")
    shop.until(lambda: [len(row["reports"]) for row in rows(shop, "waiting")] == [2], "both to be held")
    act(shop, "announce", "orders", "--eta", shop.at(60)[:5], "--note", "The feed is stuck.")

    def heard(words):
        mails = shop.inbox.to(shop.address("ann"))
        return [mail for mail in mails if words in f"{mail['Subject']} {' '.join(text_of(mail).split())}"]

    [update] = shop.until(lambda: heard("The feed is stuck."), "the update")
    assert shop.at(60)[:5] in text_of(update)
    assert "Send 2 reports" in act(shop, "release", "orders")
    shop.until(lambda: heard("incomplete"), "the ending")
    assert shop.sent() == ["a", "b"]
    assert [row["state"] for row in rows(shop, "reports")] == ["incomplete"] * 2
    events = shop.airflow.api("GET", "eventLogs", event="delayjobs_release")["event_logs"]
    assert len([event for event in events if event["dag_id"].startswith(shop.name)]) == 2


def cancelled_and_retried(open_shop):
    shop = open_shop("cancelled_and_retried")
    shop.load("ledger")
    shop.write(shop.row("a"), shop.row("prompt", "ledger"))
    shop.hears("ann", "delayed")
    [late] = rows(shop, "waiting")
    assert (late["told"], late["reports"]) == (1, ["A"])
    act(shop, "cancel", "orders")
    assert "called off" in text_of(shop.hears("ann", "delayed", "not coming"))
    assert [row["state"] for row in rows(shop, "waiting")] == ["cancelled"]
    shop.load("orders")
    act(shop, "retry", "orders")
    shop.hears("ann", "delayed", "not coming", "ready")
    assert shop.sent() == ["a", "prompt"]
    assert rows(shop, "waiting") == []
    problems = json.loads(shop.airflow.cli("delayjobs", "check", "-o", "json", check=False).stdout)
    assert [one for one in problems if f"{shop.name}_desk" in one["dag_ids"]] == []


def retried_after_the_deadline(open_shop):
    shop = open_shop("retried_after_the_deadline")
    shop.write(shop.row("a", "brief"))
    shop.until(lambda: "not coming" in shop.heard("ann"), "the wait to be given up")
    shop.load("brief")
    act(shop, "retry", "brief")
    shop.until(lambda: shop.heard("ann")[-1] == "ready", "the ending")
    assert shop.sent() == ["a"]


def announced_by_a_task(open_shop):
    shop = open_shop("announced_by_a_task")
    airflow, url = shop.airflow, f"{shop.airflow.url}/delayjobs/api/v1"
    shop.write(shop.row("a"))
    shop.hears("ann", "delayed")

    def audited_notes():
        query = {"event": "delayjobs_announce", "dag_id": f"{shop.name}_desk"}
        events = airflow.api("GET", "eventLogs", **query)["event_logs"]
        return sorted((event["owner"], json.loads(event["extra"])["note"]) for event in events)

    with httpx.Client(base_url=url, timeout=90, trust_env=False) as api:
        assert api.get("openapi.json").status_code == 401
        api.headers["Authorization"] = f"Bearer {airflow.token()}"
        assert api.get("openapi.json").json()["servers"] == [{"url": "/airflow/delayjobs"}]
        [late] = [row for row in api.get("waiting").json()["rows"] if row["catalog"] == shop.name]
        assert (late["state"], late["reports"]) == ("late", ["A"])
        body = {"catalog": shop.name, "source": "orders", "note": "A preview.", "dry_run": True}
        assert "The readers of 1 report" in api.post("actions/announce", json=body).json()["summary"]

    run = airflow.trigger("api_tasks")
    run.wait()
    assert run.states() == {"announce": "success", "command": "failed"}
    assert "Use CatalogActionOperator" in run.log("command") and "sqlalchemy" not in run.log("command")
    assert run.xcom("announce")["replayed"] and audited_notes() == [("admin", "Stuck at step 1.")]
    shop.until(lambda: "Stuck at step" in text_of(shop.inbox.to(shop.address("ann"))[-1]), "the update")
    run.clear("announce")
    shop.until(lambda: len(audited_notes()) == 2, "the cleared task to act again")


STORIES = [announced_and_released, announced_by_a_task, cancelled_and_retried, retried_after_the_deadline]
DAG_FILES = {f"{story.__name__}.py": "catalog.py" for story in STORIES} | {"api_tasks.py": "api_tasks.py"}


def begin(request, airflow, inbox, warehouse):
    stories = STORIES if postgres.binaries() else []
    return stories and tell_together(request, stories, lambda name: Shop(name, airflow, inbox, warehouse))


BACKGROUND = begin


@pytest.mark.parametrize("story", STORIES)
def test_story(story, background):
    if story not in background:
        pytest.skip("SQLite cannot bear so many runs at once; install PostgreSQL")
    background[story].result()

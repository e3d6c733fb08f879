"""Catalogs and their desks under a real scheduler. Each story has a catalog of its own."""

import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest

from dev import postgres, short_times
from dev.mailbox import text_of
from dev.stories import kinds, tell_together, wait_for_kinds
from dev.support import wait_for

ZONE = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+}")  # where it is far from midnight
AIRFLOW_ENV = {"CATALOG_ZONE": ZONE.key}


class Shop:
    def __init__(self, name, airflow, inbox, warehouse):
        self.name, self.airflow, self.inbox, self.warehouse = name, airflow, inbox, warehouse
        self.began = datetime.now(ZONE).replace(second=1, microsecond=0)
        self.list = airflow.dags / f"{name}.csv"

    def at(self, minutes):
        return f"{self.began + timedelta(minutes=minutes):%H:%M:%S}"

    def row(self, code, source="orders", minutes=-1, to="ann", name=None, delivery=""):
        readers = "; ".join(map(self.address, to.split()))
        return f"{code},{name or code.upper()},{self.at(minutes)},{readers},{delivery},{source}"

    def address(self, name):
        return f"{name}.{self.name}@example.com"

    def write(self, *rows, ahead=False):
        text = "\n".join(["code,name,at,recipients,delivery,source", *rows])
        self.list.with_suffix(".ahead" if ahead else ".csv").write_text(text)
        if not ahead:
            self.parse()

    def parse(self):
        self.airflow.wait_for_dags(f"{self.name}_file")
        token = self.airflow.api("GET", f"dags/{self.name}_file")["file_token"]
        self.airflow.api("PUT", f"parseDagFile/{token}")

    def load(self, *sources):
        for source in sources:
            self.warehouse.load(f"{self.name}.{source}", self.began.date())

    def sent(self):
        path = self.list.with_suffix(".sent")
        return sorted(line.split()[0] for line in path.read_text().splitlines()) if path.exists() else []

    def hears(self, name, *expected):
        wait_for_kinds(self.inbox, self.address(name), *expected)
        return self.inbox.to(self.address(name))[-1]

    def heard(self, name):
        return kinds(self.inbox, self.address(name))

    def runs(self, suffix):
        self.airflow.wait_for_dags(dag_id := f"{self.name}_{suffix}")
        return wait_for(lambda: self.airflow.runs(dag_id), f"a run of {dag_id}", interval=2)

    def runs_at(self, minutes):
        return self.runs(f"{self.at(minutes).replace(':', '')}_daily")

    def until(self, probe, what):
        return wait_for(probe, f"{what} in {self.name}", interval=2)


def morning(open_shop):
    shop = open_shop("morning")
    shop.load("ledger")
    shop.write(
        shop.row("margins", to="ann bob"),
        shop.row("broken", name="Broken"),
        shop.row("mailed", "orders + ledger", to="cy", delivery="email"),
        shop.row("prompt", "ledger"),
        shop.row("later", minutes=90),
        shop.row("lost", "typo", to="dee"),
    )
    delayed = shop.hears("ann", "delayed")
    assert all(f"\n- {name}, due at " in text_of(delayed) for name in ("Broken", "MARGINS", "LATER"))
    assert "LATER" not in text_of(shop.hears("bob", "delayed"))
    alert = text_of(shop.hears("etl", "delayed"))
    assert f"load_date = '{shop.began.date()}'" in alert and "Last result: 0" in alert
    assert shop.until(shop.sent, "the prompt report") == ["prompt"]
    shop.load("orders")
    ending = shop.hears("ann", "delayed", "not coming")
    assert ending["In-Reply-To"] == delayed["Message-ID"] and "no longer at risk" in text_of(ending)
    shop.hears("bob", "delayed", "ready")
    shop.hears("etl", "delayed", "ready")
    shop.hears("dee", "not coming")
    assert (shop.sent(), shop.heard("cy")) == (["mailed", "margins", "prompt"], ["delayed"])
    [bad_rows] = shop.runs("bad_rows")[:1]
    assert bad_rows.wait() == "failed" and "line 7: source='typo' is not one of" in bad_rows.log("bad_rows")


def moved_after_sending(open_shop):
    shop = open_shop("moved_after_sending")
    shop.load("orders")
    shop.write(shop.row("a"))
    assert shop.runs_at(-1)[0].wait() == "success"
    time.sleep(30)
    # One run begins the book, the event that keeps the book starts another, and one records the due time.
    assert len(shop.runs("desk")) <= 3
    shop.write(shop.row("a", minutes=-2))
    [run] = shop.runs_at(-2)
    assert (run.wait(), run.states()["a"], shop.sent()) == ("success", "skipped", ["a"])
    run.clear("a")
    shop.until(lambda: shop.sent() == ["a", "a"], "the cleared report")
    assert shop.heard("ann") == shop.heard("etl") == []


def moved_while_waiting(open_shop):
    shop = open_shop("moved_while_waiting")
    shop.write(shop.row("a"))
    shop.hears("ann", "delayed")
    shop.write(shop.row("a", minutes=-40))
    [run] = shop.runs_at(-40)
    assert run.run_id.startswith("make_up__")
    shop.load("orders")
    shop.hears("ann", "delayed", "ready")
    assert shop.list.with_suffix(".sent").read_text() == f"a {shop.began.date()}\n"


def worker_reads_the_edit_first(open_shop):
    shop = open_shop("worker_reads_the_edit_first")
    shop.write(shop.row("a"), shop.row("gone", to="bob"))
    shop.hears("bob", "delayed")
    shop.write(shop.row("a", "orders + ledger"), ahead=True)
    shop.load("orders")
    [run] = shop.runs_at(-1)
    run.wait_for_task("a", "up_for_reschedule")
    shop.list.with_suffix(".ahead").replace(shop.list)
    shop.parse()
    assert "taken off the day's list" in text_of(shop.hears("bob", "delayed", "not coming"))
    assert shop.sent() == []
    shop.load("ledger")
    shop.hears("ann", "delayed", "ready")
    assert shop.sent() == ["a"]


def withdrawn(open_shop):
    shop = open_shop("withdrawn")
    shop.load("orders")
    shop.write(*(shop.row(code, "orders + ledger") for code in "ab"))
    shop.runs_at(-1)[0].wait_for_task("wait__orders", "success")
    time.sleep(short_times.SECONDS["MAX_RESULT_AGE"])
    shop.hears("ann", "delayed")
    shop.warehouse.execute("DELETE FROM load_log WHERE source = 'withdrawn.orders'")
    shop.load("ledger")
    shop.until(lambda: len(shop.runs_at(-1)) > 1, "a make-up run")
    first, second = shop.runs_at(-1)[:2]
    second.wait_for_task("wait__orders", "deferred")
    assert (
        shop.sent() == []
        and sum(run.log(code).count("Checked orders again") for run in (first, second) for code in "ab") == 1
    )
    shop.load("orders")
    shop.hears("ann", "delayed", "ready")
    assert shop.sent() == ["a", "b"]


def comes_after_all(open_shop):
    shop = open_shop("comes_after_all")
    shop.inbox.refused[shop.address("bob")] = "550 No such user"
    shop.write(shop.row("a", "brief", to="ann bob"))
    shop.until(lambda: shop.heard("ann")[-1:] == shop.heard("etl")[-1:] == ["not coming"], "the endings")
    failed = shop.until(
        lambda: [run for run in shop.runs("desk") if run.state() == "failed"], "a failed desk"
    )
    assert f"{shop.address('bob')} did not get" in failed[0].log("desk")
    del shop.inbox.refused[shop.address("bob")]
    shop.airflow.trigger(f"{shop.name}_desk")
    shop.hears("bob", "not coming")
    shop.load("brief")
    shop.until(lambda: shop.heard("etl")[-1] == "ready", "the owner's all-clear")
    assert shop.sent() == []


def mapped(open_shop):
    shop = open_shop("mapped")
    shop.write(shop.row("a", minutes=-120))
    shop.runs("desk")[0].wait()
    shop.airflow.trigger(f"mapped_{shop.began - timedelta(minutes=120):%H%M%S}_daily", "by_hand")
    shop.hears("ann", "delayed")
    shop.load("orders")
    shop.hears("ann", "delayed", "ready")
    assert shop.sent() == ["a", "a"]


def causes(open_shop):
    """One load is running and one is paused. A third fails early, in a run with no logical date."""
    shop = open_shop("causes")
    running = shop.airflow.trigger("causes_orders")
    running.wait_for_task("merge", "deferred")
    shop.write(shop.row("margins"), shop.row("cash", "ledger"), shop.row("later", "brief", 90, to="bob"))
    assert "causes_orders, which loads it, is still running" in text_of(shop.hears("orders", "delayed"))
    assert "causes_ledger, which loads it, is paused" in text_of(shop.hears("ledger", "delayed"))
    delayed = text_of(shop.hears("ann", "delayed"))
    assert "The load is still running." in delayed and "The load has been paused." in delayed
    assert shop.heard("brief") == []

    run = shop.airflow.trigger("causes_brief")
    failed = text_of(shop.hears("brief", "delayed"))
    assert "The task merge of the DAG causes_brief failed" in failed
    assert f"{shop.airflow.url}/dags/causes_brief/runs/{quote(run.run_id, safe='')}/tasks/merge" in failed
    shop.load("orders", "ledger", "brief")
    running.mark("merge", "success")
    shop.airflow.unpause("causes_ledger")
    shop.hears("brief", "delayed", "ready")
    assert shop.heard("bob") == []


STORIES = [
    morning,
    moved_after_sending,
    moved_while_waiting,
    worker_reads_the_edit_first,
    withdrawn,
    comes_after_all,
    mapped,
    causes,
]
DAG_FILES = {f"{story.__name__}.py": "catalog.py" for story in STORIES}


def begin(request, airflow, inbox, warehouse):
    stories = STORIES if postgres.binaries() else STORIES[:1]
    return tell_together(request, stories, lambda name: Shop(name, airflow, inbox, warehouse))


BACKGROUND = begin


@pytest.mark.parametrize("story", STORIES)
def test_story(story, background):
    if story not in background:
        pytest.skip("SQLite cannot bear so many runs at once; install PostgreSQL")
    background[story].result()

"""A catalog's metrics: what is counted on simulated days, and what a real StatsD listener receives."""

from collections import Counter
from datetime import timedelta

import pytest
import time_machine
from airflow.sdk.observability import stats
from airflow.sdk.observability.metrics.stats_utils import get_stats_factory

from airflow_delayjobs.common.sdk import metrics
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.runtime.executor import DeskRun
from airflow_delayjobs.desk.runtime.watcher import Watcher
from airflow_delayjobs.triggers.desk import emit_watcher_metrics
from dev.simulation.desk import WatchersFacts
from dev.statsd_listener import StatsdListener
from dev.support import wait_for
from tests.catalog.test_recipes import MONDAY, open_book
from tests.desk.test_failures import ANN, BOB, row, shop


def configure_stats():
    stats.initialize(factory=get_stats_factory(), export_legacy_names=True)


@pytest.fixture
def statsd():
    with StatsdListener() as listener, pytest.MonkeyPatch.context() as patch:
        for name, value in listener.environment().items():
            patch.setenv(name, value)
        configure_stats()
        yield listener
    configure_stats()


def flush(statsd):
    """Wait until the listener has all that was sent."""
    count = len(statsd.values("flush"))
    metrics.increment("flush")
    wait_for(lambda: len(statsd.values("flush")) > count, "the listener", 10, 0.01)


@pytest.fixture
def count_totals(monkeypatch):
    """Return a function that adds up the counts of all the simulated desk runs, crashed ones included."""
    runs, run = [], DeskRun.run
    monkeypatch.setattr(DeskRun, "run", lambda self, spec: runs.append(self) or run(self, spec))
    return lambda: sum((desk_run.counts for desk_run in runs), Counter())


@pytest.mark.parametrize("writes_until_crash", [None, *range(8)])
def test_each_outcome_is_counted_once(count_totals, writes_until_crash):
    world = shop(row("prompt", at="08:00"), row("slow", "ledger"), row("broken"), loaded=["orders"])
    world.broken.add("broken")
    world.until("11:00").load("ledger")
    world.writes_until_crash = writes_until_crash
    world.until("12:00").desk.wake(by_hand=True)
    world.until("+1 03:00")
    assert count_totals() == {"reports_sent": 2, "reports_late": 1, "reports_not_sent": 1}


def test_a_failed_notice_is_counted_once_however_often_it_is_retried(count_totals):
    world = shop(row("a", recipients=f"{ANN}; {BOB}"), loaded=())
    world.mail_is_down = True
    world.until("10:00")
    assert len(world.desk.runs) > 10
    world.mail_is_down = False
    world.until("10:30")
    assert count_totals() == {"notices_failed": len(world.mails)} and len(world.mails) >= 2


def start_watcher(world):
    return Watcher(world.now, Book(world.store), lambda: WatchersFacts(world.airflow), lambda: False)


def poll(watcher, statsd, now):
    watcher.poll(now)
    emit_watcher_metrics("shop", watcher, now)
    flush(statsd)


def test_the_gauges_follow_a_late_source(statsd):
    world = shop(row("a"), row("b"), row("c", at="15:00"), row("d", "ledger"), loaded=["ledger"])
    poll(start_watcher(world.until("09:30")), statsd, world.now)
    world.load("orders")
    poll(start_watcher(world.until("10:00")), statsd, world.now)
    assert statsd.values("reports_held.shop") == [2, 0]
    assert statsd.values("source_late_seconds.shop.orders") == [pytest.approx(30 * 60, abs=30), 0]
    assert statsd.values("source_late_seconds.shop.ledger") == [0, 0]
    assert statsd.values("heartbeat.shop") == [1, 1]


def test_the_heartbeat_stops_while_the_desk_does_not_do_its_work(statsd):
    world = shop(row("a"), loaded=()).until("08:00")
    watcher, beats = start_watcher(world), []
    world.airflow.scheduler_is_up = False
    for clock in ("08:30", "09:20", "09:23", "09:30", "09:50"):
        poll(watcher, statsd, world.until(clock).now)
        beats.append(len(statsd.values("heartbeat.shop")))
    assert beats == [1, 2, 3, 3, 3]
    world.airflow.scheduler_is_up = True
    world.desk.wake()
    poll(watcher, statsd, world.until("10:30").now)
    assert len(statsd.values("heartbeat.shop")) == 4


def test_a_real_desk_counts_its_notices(statsd, dag_files, metadata_db, sqlite_warehouse, mailbox):
    call = f"""
        report_dags(
            [Report("a", "A", "s", "23:00")], sources={{"s": Source("warehouse", "SELECT 1")}}, run=print,
            name="counted", timezone="UTC", summary_at="13:00", summary_to="{ANN}, {BOB}, cy@example.com",
        )
    """
    mailbox.refused[BOB] = "550 No such user"
    with time_machine.travel(MONDAY) as clock:
        open_book(desk := dag_files.parse(call)["counted_desk"])
        clock.shift(timedelta(minutes=65))
        desk.test()
    flush(statsd)
    assert sum(statsd.values("notices_sent.counted")) == len(mailbox.messages) == 2
    assert sum(statsd.values("notices_failed.counted")) == 1
    assert set(statsd.values("reports_not_sent.counted")) == {0}


@pytest.mark.parametrize(
    ("influxdb", "source", "line"),
    [
        (False, "EU: orders|v2.1", "late.my_shop.EU__orders_v2_1:5|g"),
        (False, "売上", "late.my_shop.u58f2u4e0a:5|g"),
        (True, "a, b", "late,catalog=my_shop,source=a__b:5|g"),
    ],
)
def test_a_metric_is_sent_once_with_its_catalog_and_source(statsd, monkeypatch, influxdb, source, line):
    monkeypatch.setenv("AIRFLOW__METRICS__STATSD_INFLUXDB_ENABLED", str(influxdb))
    configure_stats()
    metrics.set_gauge("late", 5, catalog="my.shop", source=source)
    flush(statsd)
    assert statsd.lines[:-1] == [f"airflow.delayjobs.{line}"]


def test_a_broken_backend_stops_nothing(statsd, monkeypatch, caplog):
    monkeypatch.setenv("AIRFLOW__METRICS__STATSD_PORT", "none")
    configure_stats()
    metrics.increment("heartbeat", catalog="shop")
    assert "Could not emit the metric heartbeat" in caplog.text

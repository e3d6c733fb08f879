"""A source's load on Now, in ``waiting`` and in ``check``, and the arguments that name it."""

from datetime import timedelta

import pytest

from airflow_delayjobs import Source
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access
from airflow_delayjobs.admin.health_checks import find_quick_problems
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.source_card import LoadRow
from airflow_delayjobs.desk.model.day_records import Announcement, ArrivalHistory, DayRecord, Incident
from tests.metadata_fixtures import REPORTS

HOUR = timedelta(hours=1)


@pytest.fixture
def catalog(open_catalog):
    catalog = open_catalog(REPORTS, loaded_by="etl_orders")
    catalog.morning()
    return catalog


def add_run(shop, hours_ago, state, **tasks):
    start = shop.now - hours_ago * HOUR
    end = None if state in ("queued", "running") else start + HOUR
    run = shop.run("etl_orders", start, end, state)
    for task_id, task_state in tasks.items():
        shop.task(run, task_id, task_state, start, start + HOUR / 2)
    shop.save()
    return run


def find_card(shop, access=FULL_ACCESS):
    return next(card for card in build_now_view(access, shop.now).sources if card.source == "Orders")


@pytest.mark.parametrize(
    ("hours_ago", "state", "task_state", "is_paused", "cause", "has_estimate"),
    [
        (3, "failed", "failed", False, "failed", False),
        (3, "failed", "failed", True, "failed", False),
        (3, "failed", "skipped", False, "failed", False),  # The run has timed out.
        (3, "success", "failed", False, "failed", False),
        (3, "running", "up_for_retry", False, "retrying", True),
        (3, "running", "running", False, "running", True),
        (3, "queued", None, False, "not_started", True),
        (3, "queued", None, True, "paused", False),
        (3, "success", "success", False, "succeeded", True),
        (24, "failed", "failed", False, "not_started", True),
    ],
)
def test_waiting_has_the_cause(
    shop, catalog, cli, hours_ago, state, task_state, is_paused, cause, has_estimate
):
    shop.job("etl_orders", paused=is_paused)
    add_run(shop, hours_ago, state, work=task_state)
    earlier = [shop.now - timedelta(days=back) + HOUR for back in range(1, 40)]
    catalog.put(ArrivalHistory({str(at.date()): at for at in earlier}), "Orders")
    rows = {row["source"]: row for row in cli("waiting").rows}
    assert (rows["Orders"]["cause"], rows["Ledger"]["cause"]) == (cause, None)
    assert bool(rows["Orders"]["usually_by"]) is has_estimate
    assert cause in cli("waiting", output="plain").out


def test_only_a_user_who_may_read_the_load_sees_its_task(shop, catalog):
    shop.job("etl_orders")
    run = add_run(shop, 3, "failed", merge="failed", publish="upstream_failed")
    assert find_card(shop).load == LoadRow("etl_orders", run["run_id"], "merge", shop.now - 2.5 * HOUR)
    card = find_card(shop, Access(set(catalog.dags)))
    assert card.cause == "failed" and "etl_orders" not in repr(card) and "merge" not in repr(card)


@pytest.mark.parametrize(
    ("tasks", "cause", "task_id"),
    [
        ({"post": "running", "other": "failed"}, "running", None),
        ({"post": "success", "other": "running"}, "succeeded", None),
        ({"post": "failed", "other": "failed"}, "failed", "post"),
        ({"post": "upstream_failed", "other": "failed"}, "failed", "other"),
        ({"post": None, "other": "up_for_retry"}, "retrying", "other"),
    ],
)
def test_a_source_that_waits_for_one_task_goes_by_that_task(
    shop, open_catalog, monkeypatch, tasks, cause, task_id
):
    monkeypatch.setattr(
        "tests.metadata_fixtures.Source", lambda *_, **more: Source.dag("etl_orders", "post", **more)
    )
    open_catalog(REPORTS).morning()
    shop.job("etl_orders")
    add_run(shop, 3, "running", **tasks)
    card = find_card(shop)
    assert (card.cause, card.load.task_id) == (cause, task_id)
    assert "etl_orders" not in repr(find_card(shop, Access(set(card.dag_ids))))


def test_check_reports_a_load_that_is_missing_or_paused(shop, catalog, cli):
    def problems():
        return [row["problem"] for row in cli("check").rows if row["check"] == "load"]

    assert ["'etl_orders', which does not exist" in problem for problem in problems()] == [True]
    shop.job("etl_orders", paused=True)
    assert ["'etl_orders', which is paused" in problem for problem in problems()] == [True]
    assert "etl_orders" not in repr(find_quick_problems(Access(set(catalog.dags)), shop.now))
    shop.job("etl_orders")
    assert problems() == []


def test_every_kind_of_source_takes_loaded_by():
    sources = [
        Source("warehouse", "SELECT 1", loaded_by="etl"),
        Source.file("/data/a.csv", loaded_by="etl"),
        Source.asset("orders", loaded_by="etl"),
        Source.dag("publish", loaded_by="etl"),
        Source.dag("etl"),
    ]
    assert {source.loaded_by for source in sources} == {"etl"}


@pytest.mark.parametrize(
    ("dag_id", "arguments"),
    [("etl", {"loaded_by": None}), ("etl", {"api_conn_id": "other"}), ("{{ var.value.etl }}", {})],
)
def test_a_dag_that_cannot_be_followed_is_not_implied(dag_id, arguments):
    assert not Source.dag(dag_id, **arguments).loaded_by


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loaded_by": ["a", "b"]}, "loaded_by=.* must be one id"),
        ({"loaded_by": ""}, "loaded_by=.* must be one id"),
        ({"load_starts": "-1 22:00"}, "Add loaded_by="),
        ({"loaded_by": "etl", "load_starts": "tonight"}, "load_starts='tonight' is not a time"),
        ({"loaded_by": "etl", "load_starts": "+1 02:00"}, "must be on the load day"),
    ],
)
def test_a_bad_argument_fails_when_the_dag_is_parsed(arguments, message):
    with pytest.raises(ValueError, match=message):
        Source("warehouse", "SELECT 1", **arguments)


def test_a_load_dag_that_does_not_exist_is_its_own_cause(shop, open_catalog):
    open_catalog(REPORTS, loaded_by="load_ghost").morning()
    assert find_card(shop).cause == "missing"


def test_an_announcement_records_the_failure_that_it_follows_and_loses_its_time_to_a_later_one(
    shop, catalog, act
):
    shop.job("etl_orders")
    run, today = add_run(shop, 3, "failed", work="failed"), shop.now.date()
    act("announce", "Orders", "--eta", "16:00", "--yes")
    announcement = catalog.get(Announcement, today, "Orders")
    assert announcement.failed_runs == [run["run_id"]] and find_card(shop).outlook.announcement.eta
    incident = Incident(shop.now - HOUR, outdated_announcement=announcement.at)
    catalog.put(DayRecord(incidents={"Orders": incident}), today)
    assert find_card(shop).outlook.announcement.eta is None

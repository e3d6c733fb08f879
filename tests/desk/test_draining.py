"""A DAG that Airflow 3.4 is draining finishes its open runs, and gets no new one."""

from datetime import timedelta

import pytest
import time_machine
from airflow.models import DagModel
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_delayjobs.admin.watchdog.runner import Watchdog
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, DrainingDags
from airflow_delayjobs.desk.model.states import DeliveryState
from dev.simulation.world import World
from tests.desk.test_receipts import BOB, mailed
from tests.desk.test_receipts import shop as mailing_world
from tests.desk.test_wrong_data import row

needs_draining = pytest.mark.skipif(not hasattr(DagModel, "is_draining"), reason="Needs Airflow 3.4")


def drain(*dag_ids):
    with create_session() as session:
        session.execute(update(DagModel).values(is_draining=DagModel.dag_id.in_(dag_ids)))


@pytest.fixture
def today(catalog):
    """Return a function that plans today. The 13:00 run is missing, and the 14:00 run is waiting."""
    catalog.run(14, Orders="waiting", Ledger="waiting")
    yield lambda: next(plan for plan in catalog.days() if plan.day == catalog.shop.now.date())
    if hasattr(DagModel, "is_draining"):
        drain()


def test_without_a_drain_the_watchdog_records_nothing(catalog, today):
    Watchdog().poll()
    assert catalog.get(DrainingDags) is None
    assert list(today().run_requests.values()) == [["r1/1"]]


@needs_draining
def test_a_draining_dag_gets_no_make_up_run_and_its_open_run_goes_on(catalog, today):
    catalog.shop.job("another_teams")
    drain(catalog.dag_id(13), catalog.dag_id(14), "another_teams")
    Watchdog().poll()
    assert catalog.get(DrainingDags).dag_ids == [catalog.dag_id(13), catalog.dag_id(14)]
    assert not today().run_requests
    states = {key: status.state for key, (_, status) in today().status.deliveries.items()}
    assert (states["r1/1"], states["r2/1"]) == (DeliveryState.PAUSED, DeliveryState.HELD)

    drain()
    Watchdog().poll()
    assert list(today().run_requests.values()) == [["r1/1"]]
    assert catalog.get(ChangeMark)


@needs_draining
def test_a_reissue_warns_of_a_draining_dag(catalog, today, act):
    catalog.went("r1", 13, catalog.shop.now.date())
    reissue = ("reissue", "--report", "r1", "--note", "Fixed.", "--yes")
    drain(catalog.dag_id(13))
    assert f"{catalog.dag_id(13)} is draining" in act(*reissue).out


@pytest.mark.parametrize("actions", [["retry"], ["reissue"], ["reissue", "retry"]], ids=" then ".join)
def test_an_admins_run_waits_for_the_end_of_a_drain(actions):
    world = mailing_world(mailed(names=["ann", "bob"]))
    world.refused.add(BOB)
    world.until("10:00")
    for action in actions[:-1]:
        getattr(world.admin, action)(report="a")
    world.until("11:00").refused.clear()
    book, runs = Book(world.store), set(world.airflow.runs)
    book.put(DrainingDags([book.rows()["a"].row.setup.dag_id], world.now + timedelta(days=1)))
    getattr(world.admin, actions[-1])(report="a").until("15:00")
    assert (set(world.airflow.runs), world.received("bob")) == (runs, [])

    book.delete(DrainingDags)
    book.put(ChangeMark(world.now))
    assert world.until("15:05").received("bob") == ["A"]


@needs_draining
def test_a_drain_is_forgotten_unless_the_watchdog_confirms_it(catalog, today):
    drain(catalog.dag_id(13))
    Watchdog().poll()
    catalog.shop.now += timedelta(minutes=15)
    assert today().run_requests
    with time_machine.travel(catalog.shop.now, tick=False):
        Watchdog().poll()
    assert not today().run_requests


@needs_draining
def test_a_draining_dag_has_no_forecast(catalog, today, cli):
    assert catalog.dag_id(20) in cli("forecast").out
    drain(catalog.dag_id(20))
    assert catalog.dag_id(20) not in cli("forecast").out


@pytest.mark.parametrize("ends_in_pause", [False, True])
def test_a_report_that_a_drain_cut_off_is_made_up_afterwards(ends_in_pause):
    """The orders are deleted after their sensor has succeeded, so the report needs a second run."""
    dag_id = "shop_0900_daily"
    world = World([row("a", "orders + ledger")], {"orders": {}, "ledger": {}}).load("orders").until("10:00")
    book = Book(world.store)
    book.put(DrainingDags([dag_id], world.now + timedelta(days=1)))
    world.load("orders", there=False).load("ledger").until("11:00").load("orders")
    assert (len(world.airflow.runs), world.heard("ann")[-1]) == (1, {"a": "not_coming"})

    if ends_in_pause:
        world.airflow.paused_dags.add(dag_id)
    book.delete(DrainingDags)
    book.put(ChangeMark(world.now))
    desk_runs = len(world.desk.runs)
    world.until("12:00")
    assert len(world.sent("a")) == (0 if ends_in_pause else 1)
    assert len(world.desk.runs) - desk_runs < 15  # It looks for the end of a pause every five minutes.
    world.do("unpause", world.airflow.paused_dags.clear).until("12:15")
    assert (len(world.sent("a")), world.heard("ann")[-1]) == (1, {"a": "ready"})

"""The Lateness view of catalogs' sources."""

from dataclasses import replace
from datetime import date, timedelta

from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
from airflow_delayjobs.admin.views.lateness import build_lateness_view
from airflow_delayjobs.desk.model.day_records import DayRecord, Incident
from airflow_delayjobs.desk.model.states import IncidentState
from airflow_delayjobs.readiness.wait_state import STATUS_KEY, Wait

TODAY = date(2027, 3, 10)
LIST = "code,name,at,source\nr1,Early,14:00,Orders"


def arrived_after(due, seconds):
    incident = Incident(due, IncidentState.ARRIVED, landed_at=due + timedelta(seconds=seconds))
    return DayRecord(incidents={"Orders": incident})


def test_a_retry_does_not_stretch_the_bar_past_the_arrival(shop, open_catalog):
    catalog, due = open_catalog(LIST), shop.due(0)
    catalog.put(arrived_after(due, 261), TODAY)
    retried = due + timedelta(seconds=585)
    wait = Wait.from_stored(shop.status("Orders", retried, retried, ready=True)[STATUS_KEY])
    xcoms = {STATUS_KEY: replace(wait, late_since=due, named=True).to_stored()}
    shop.task(shop.run(catalog.dag_id(14), due, retried), "wait__Orders", "success", retried, xcoms=xcoms)
    shop.save()
    [card] = build_lateness_view(FULL_ACCESS, 7, shop.now)
    assert card["days"] == [(TODAY, 261, "landed")]


def test_sources_of_one_name_in_two_catalogs_have_a_card_each(shop, open_catalog):
    north, south = (open_catalog(LIST, name=name) for name in ("north", "south"))
    north.run(14, Orders="waiting")
    south.run(14, Orders="ready")
    for catalog, seconds in ((north, 100), (south, 200)):
        catalog.put(arrived_after(shop.due(1), seconds), TODAY - timedelta(days=1))
    cards = build_lateness_view(FULL_ACCESS, 7, shop.now)
    assert [[day.seconds for day in card["days"]] for card in cards] == [[100, 30 * 60], [200, 20 * 60]]
    assert [card["catalog"] for card in cards] == ["north", "south"]

"""The books of catalogs that are gone: their history, and ``forget``."""

from datetime import date, timedelta

import pytest
from airflow.models import DagModel, Log, Variable
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.utils.session import create_session
from sqlalchemy import func, select, update

from airflow_delayjobs.desk.model.catalog_records import TransferOrigin, Transfers
from airflow_delayjobs.desk.model.day_records import DayRecord, DeliveryRecord, SentNotice, SentNoticePage
from airflow_delayjobs.desk.model.revisions import Revision

LIST = "code,name,at,source\nr1,Margins,20:00,Orders\n"
EARLIER, YESTERDAY = date(2027, 3, 2), date(2027, 3, 9)


def went(catalog, day, *codes):
    due = catalog.shop.now.replace(day=day.day, hour=20, minute=0)
    catalog.put(
        DayRecord({f"{code}/1": DeliveryRecord(code, "Margins", due, outcome="ready") for code in codes}), day
    )
    for code in codes:
        catalog.put(Revision("dag", "run", due, due + timedelta(minutes=1), True), day, f"{code}/1")
        catalog.put(
            SentNoticePage([SentNotice("ann@example.com", reports={f"{code}/1": "ready"})]),
            day,
            codes.index(code),
        )


@pytest.fixture
def moved(shop, open_catalog):
    """r1 has moved from "old" to "new" this morning, and r2 has gone with its catalog."""
    old = open_catalog(LIST + "r2,Margins,20:00,Orders\n", name="old")
    with create_session() as session:
        session.execute(update(DagModel).values(is_stale=True))
    new = open_catalog(LIST, name="new")
    went(old, EARLIER, "r1", "r2")
    went(old, YESTERDAY, "r1")
    went(new, YESTERDAY, "r1")
    new.put(Transfers({"r1": [TransferOrigin("old", YESTERDAY, shop.now)]}))
    return old, new


def month(cli, *more):
    return sorted(
        (row["catalog"], row["code"], row["owed"]) for row in cli("reports", "--month", "2027-03", *more).rows
    )


def count(model):
    with create_session() as session:
        return session.scalar(select(func.count()).select_from(model))


def test_a_reports_history_follows_it_and_no_day_counts_twice(moved, cli):
    assert month(cli) == [("new", "r1", 2), ("old", "r2", 1)]
    assert [(row["catalog"], row["code"]) for row in cli("reports").rows] == [("new", "r1")]


def test_forget_erases_a_book_and_leaves_what_has_moved_its_history(moved, cli):
    old, _ = moved
    Variable.set("delayjobs_list_old", "{}")
    Variable.set("delayjobs_list_older", "{}")
    said = cli("forget", "old", "--yes", output=None).out
    assert "1 of its own deliveries" in said and "keep their history, in new" in said
    assert month(cli) == month(cli, "--search", "ann@example.com") == [("new", "r1", 2)]
    assert old.get(DayRecord, EARLIER) is None and count(Log) == 1
    assert [Variable.get(f"delayjobs_list_{name}", None) for name in ("old", "older")] == [None, "{}"]


@pytest.mark.parametrize(("name", "words"), [("new", "is not gone"), ("typo", "that are gone: old")])
def test_only_a_catalog_that_is_gone_is_forgotten(moved, cli, name, words):
    before = count(AssetStateStoreModel)
    assert words in cli("forget", name, "--yes", output=None).exit
    assert count(AssetStateStoreModel) == before


def test_a_catalog_whose_file_does_not_import_is_not_gone(shop, catalog, cli):
    shop.break_file("shop.py")
    assert "shop.py does not import" in cli("forget", "shop", "--yes", output=None).exit


def test_forget_asks_first(moved, cli, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "n")
    assert "Nothing was done" in cli("forget", "old", output=None).exit
    assert len(month(cli)) == 2

"""The example shop's late morning under a real scheduler."""

import io
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest

from dev import postgres, shop
from dev.mailbox import text_of
from dev.support import wait_for

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="SQLite cannot bear it; install PostgreSQL")
REAL_TIMES = True  # It counts the notices of five loads that land within one BATCH_WINDOW.
REPORTS = {"sales": 2, "ventes": 1, "finance": 3, "stores": 1, "laval": 1, "quebec": 1, "director": 1}


def prepare(dags, warehouse):
    global DAY
    DAY = shop.prepare(dags, warehouse)


def story(airflow, inbox, warehouse):
    def mails(name, attached):
        return [
            one for one in inbox.to(f"{name}@example.com") if bool(list(one.iter_attachments())) is attached
        ]

    def everyone(what, probe):
        wait_for(
            probe,
            lambda: f"{what}: { {name: inbox.subjects(f'{name}@example.com') for name in shop.READERS} }",
            interval=2,
        )

    airflow.unpause("shop_routes")
    everyone(
        "the delays", lambda: len(mails("etl", False)) == 5 and all(mails(name, False) for name in REPORTS)
    )
    everyone(
        "the watched report", lambda: any("Delivery routes" in text_of(one) for one in mails("stores", False))
    )
    assert not any(mails(name, True) for name in REPORTS)
    shop.land(airflow, warehouse, DAY)
    everyone("the reports", lambda: {name: len(mails(name, True)) for name in REPORTS} == REPORTS)
    everyone(
        "the endings",
        lambda: len(mails("etl", False)) == 10 and "ready" in mails("stores", False)[-1]["Subject"],
    )
    everyone("the pack", lambda: len(mails("board", False)) == 2)
    return mails


def begin(request, *parts):
    return ThreadPoolExecutor(1).submit(story, *parts)


BACKGROUND = begin


@pytest.fixture(scope="module")
def mails(background):
    return background.result()


def test_each_reader_hears_once_and_in_their_language(mails):
    [finance], [ventes] = mails("finance", False), mails("ventes", False)
    assert finance["Subject"].startswith("3 reports are delayed")
    for words in ("Bank rates", "Customer list", "General ledger", "Web orders", "reports@example.com"):
        assert words in text_of(finance)
    assert "en retard" in ventes["Subject"]


def test_the_owner_hears_of_each_source(mails):
    alert = next(
        text_of(one) for one in mails("etl", False) if one["Subject"].startswith("Web orders is delayed")
    )
    assert "FROM load_log WHERE source = 'orders'" in alert and f"'{DAY}'" not in alert


def test_the_reports_arrive_as_files(mails):
    files = {part.get_filename(): part for one in mails("sales", True) for part in one.iter_attachments()}
    assert sorted(files) == [f"Large orders {DAY}.csv", f"Orders by store {DAY}.xlsx"]
    sheet = openpyxl.load_workbook(io.BytesIO(files[f"Orders by store {DAY}.xlsx"].get_content())).active
    assert list(sheet.values) == [("store", "orders", "takings"), ("Laval", 1, 120), ("Québec", 1, 45.5)]


def test_each_store_gets_its_own_rows(mails):
    def stores(name):
        [mail] = mails(name, True)
        [file] = mail.iter_attachments()
        return [row[0] for row in openpyxl.load_workbook(io.BytesIO(file.get_content())).active.values][1:]

    assert [stores(name) for name in ("laval", "quebec", "director")] == [
        ["Laval"],
        ["Québec"],
        ["Laval", "Québec"],
    ]
    assert "Québec" not in text_of(mails("laval", True)[0])


def test_the_pack_waits_for_its_inputs_and_is_saved(mails, airflow):
    delayed, ready = mails("board", False)
    assert "Web orders" in text_of(delayed) and mails("board", True) == []
    [file] = (airflow.home / "shop_packs").iterdir()
    assert str(file) in text_of(ready)
    assert openpyxl.load_workbook(file).sheetnames == ["by_store", "large"]

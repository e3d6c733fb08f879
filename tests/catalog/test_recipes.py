"""The catalogs in the guides, run as they are printed under ``dag.test()``, desks included."""

import io
import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openpyxl
import pypdf
import pytest
import time_machine
from airflow.models.asset import AssetActive, AssetModel
from airflow.utils.session import create_session
from sqlalchemy import select

from dev.dag_files import FinishedRun
from dev.mailbox import text_of

ROOT = Path(__file__).parents[2]
MONDAY = datetime(2027, 3, 1, 12, tzinfo=UTC)  # 07:00 in Toronto
PAST_MONDAY = datetime(2025, 3, 3, 12, tzinfo=UTC)  # Its `until` has passed, so a sensor checks once.


def read_blocks(page, language="python"):
    text = (ROOT / "docs/guides" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


RECIPES = [
    block
    for page in ("catalogs.md", "sources.md", "notices.md", "mailing-reports.md", "wrong-data.md")
    for block in read_blocks(page)
]
# The names that a guide defines once for all its examples. test_docs.py checks that it does.
HEAD = """
QUERY = {"query": "shop_queries/by_store.sql"}


def deliver(report, run_date):
    print(f"Sending {report.name} for {run_date}")

"""


@pytest.fixture
def recipe(dag_files, metadata_db, sqlite_warehouse, mailbox):
    shutil.copytree(ROOT / "example_dags/shop_queries", dag_files.folder / "shop_queries")

    def recipe(name, more=""):
        [text] = [text for text in RECIPES if f'name="{name}"' in text]
        once = "import airflow_delayjobs.readiness.wait_state as w\n"
        once += "w.DEFAULT_TIMEOUT, kept = 0, w.DEFAULT_TIMEOUT\n"  # so that a sensor checks once
        return dag_files.parse(f"{once}{HEAD}{text}{more}\nw.DEFAULT_TIMEOUT = kept\n", f"{name}.py")

    return recipe


def goes(dag, code, due):
    return FinishedRun(dag.test(logical_date=due)).states[code] == "success"


def open_book(desk):
    """The scheduler would make the asset active."""
    desk.test(mark_success_pattern="desk")
    with create_session() as session:
        asset = session.scalar(select(AssetModel).filter_by(name=desk.dag_id.replace("_desk", "_book")))
        session.merge(AssetActive.for_asset(asset))
    assert desk.test().state == "success"


def run_desk(desk, clock):
    for _ in range(2):  # endings are gathered for half a minute
        clock.shift(timedelta(minutes=1))
        assert desk.test().state == "success"


def test_the_first_catalog(recipe, dag_files, sqlite_warehouse):
    (dag_files.folder / "reports.csv").write_text(*read_blocks("catalogs.md", "csv"))
    dags = recipe("morning")
    assert set(dags) == {"morning_0900_mon-fri", "morning_desk"}
    sqlite_warehouse.load("orders", "2025-03-03")
    dag, due = dags["morning_0900_mon-fri"], PAST_MONDAY + timedelta(hours=2)
    assert goes(dag, "0101", due) and not goes(dag, "0102", due + timedelta(days=1))


def test_the_first_list(dag_files):
    (dag_files.folder / "reports.csv").write_text(*read_blocks("report-list.md", "csv"))
    dags = dag_files.parse("""
        sources = {key: Source("warehouse", "SELECT 1") for key in ("orders", "ledger")}
        report_dags("reports.csv", name="list", sources=sources, run=print, timezone="UTC")
    """)
    assert {task for dag in dags.values() for task in dag.task_ids} >= {"0101", "0201", "0301"}
    assert "list_bad_rows" not in dags


def test_the_first_source(recipe, sqlite_warehouse):
    dag = recipe("daily")["daily_0700_daily"]
    sqlite_warehouse.load("orders", "2025-03-03")
    assert goes(dag, "sales", PAST_MONDAY) and not goes(dag, "sales", PAST_MONDAY + timedelta(days=1))


def test_yesterdays_data(recipe, sqlite_warehouse):
    dag = recipe("yesterday")["yesterday_0700_daily"]
    sqlite_warehouse.load("orders", "2027-02-25")
    assert goes(dag, "sales", MONDAY - timedelta(days=2)) and not goes(dag, "sales", MONDAY)
    sqlite_warehouse.load("orders", "2027-02-26")
    assert goes(dag, "sales", MONDAY)


def test_max_loaded_at(recipe, sqlite_warehouse):
    dag = recipe("fresh")["fresh_0700_daily"]
    sqlite_warehouse.execute("CREATE TABLE stock AS SELECT '2027-03-01 04:10:00' AS loaded_at")
    assert goes(dag, "stock", MONDAY) and not goes(dag, "stock", MONDAY + timedelta(days=1))


def test_a_vendors_file(recipe, dag_files):
    dag = recipe("vendor")["vendor_0900_daily"]
    assert not goes(dag, "rates", MONDAY)
    (file := dag_files.folder / "inbox" / "rates_20270301_v2.csv").parent.mkdir()
    file.write_text("USD,1.37")
    os.utime(file, (0, file.stat().st_mtime - 200))
    assert goes(dag, "rates", MONDAY)


def test_a_query_as_excel(recipe, sqlite_warehouse, mailbox):
    sqlite_warehouse.load("orders")
    sqlite_warehouse.execute(
        "CREATE TABLE orders AS SELECT '2027-02-26' AS day, 'Laval' AS store, 12 AS amount"
    )
    assert goes(recipe("excel")["excel_0700_daily"], "takings", MONDAY)
    [mail] = mailbox.to("sales@example.com")
    [file] = mail.iter_attachments()
    assert (mail["Subject"], file.get_filename()) == ("Takings (2027-03-01)", "Takings 2027-03-01.xlsx")
    assert list(openpyxl.load_workbook(io.BytesIO(file.get_content())).active.values)[1] == ("Laval", 1, 12)


def test_a_burst(recipe, sqlite_warehouse, mailbox):
    sqlite_warehouse.load("orders")
    sqlite_warehouse.execute("CREATE TABLE orders (day, store, amount)")
    for store in ("Laval", "Gatineau"):
        sqlite_warehouse.execute(f"INSERT INTO orders VALUES ('2027-02-26', '{store}', 12)")
    assert goes(recipe("split")["split_0700_daily"], "takings", MONDAY)
    [mail] = mailbox.to("ann@example.com")
    assert "Laval" in text_of(mail) and "Gatineau" not in text_of(mail)


def pdf_words(mail):
    """Return the words of each attached PDF, by its name."""
    assert {file.get_content_type() for file in mail.iter_attachments()} == {"application/pdf"}
    return {
        file.get_filename(): pypdf.PdfReader(io.BytesIO(file.get_content())).pages[0].extract_text().split()
        for file in mail.iter_attachments()
    }


def test_a_pdf(recipe, sqlite_warehouse, mailbox):
    sqlite_warehouse.load("orders")
    sqlite_warehouse.execute("CREATE TABLE orders AS SELECT 'Québec' AS store, 12 AS amount")
    assert goes(recipe("pdf")["pdf_0700_daily"], "takings", MONDAY)
    [mail] = mailbox.to("sales@example.com")
    assert mail["Subject"] == "Takings (2027-03-01)"
    assert pdf_words(mail) == {"Takings 2027-03-01.pdf": ["Store", "Takings", "Québec", "12"]}


def test_the_example_with_a_pdf_for_each_store(dag_files, metadata_db, sqlite_warehouse, mailbox):
    sqlite_warehouse.load("orders")
    sqlite_warehouse.execute("CREATE TABLE orders (day, store, amount)")
    sqlite_warehouse.execute("INSERT INTO orders VALUES ('Friday', 'Laval', 12), ('Friday', 'Québec', 1500)")
    dags = dag_files.parse((ROOT / "example_dags/pdf_statements.py").read_text(), "pdfs.py")
    assert goes(dags["pdfs_0700_daily"], "statement", MONDAY)
    laval, quebec = (
        f"Store statement: {store} Day Takings Friday {total}".split()
        for store, total in (("Laval", "12.00"), ("Québec", "1,500.00"))
    )
    assert {mail.recipients[0]: list(pdf_words(mail).values()) for mail in mailbox.messages} == {
        "laval@example.com": [laval],
        "quebec@example.com": [quebec],
        "director@example.com": [laval, quebec],
    }


def test_existing_dags(recipe, mailbox):
    theirs = """
with DAG("routes", is_paused_upon_creation=False):
    EmptyOperator(task_id="send")
with DAG("finance", is_paused_upon_creation=False):
    task(lambda: 1 / 0, task_id="send_cash")()
"""
    with time_machine.travel(MONDAY - timedelta(hours=2)) as clock:
        dags = recipe("existing", theirs)
        open_book(desk := dags["existing_desk"])
        clock.shift(timedelta(hours=3))
        dags["finance"].test()
        run_desk(desk, clock)
        dags["routes"].test()
        run_desk(desk, clock)
    assert mailbox.subjects("cfo@example.com") == ["Cash position is not coming (1 March 2027)"]
    assert mailbox.subjects("stores@example.com") == [
        f"Delivery routes is {state} (1 March 2027)" for state in ("delayed", "ready")
    ]


def test_two_languages(recipe, mailbox):
    with time_machine.travel(MONDAY + timedelta(hours=1)) as clock:
        dags = recipe("bilingual")
        open_book(dags["bilingual_desk"])
        dags["bilingual_0700_daily"].test()
        run_desk(dags["bilingual_desk"], clock)
    [french], [english] = mailbox.to("ventes@example.com"), mailbox.to("sales@example.com")
    assert english["Subject"] == "Daily sales is not coming (1 March 2027)"
    assert "mars 2027" in french["Subject"] and "données" in text_of(french)

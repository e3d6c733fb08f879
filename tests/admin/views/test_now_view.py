"""The Now view and its buttons in Chromium, whose requests go straight to the routes."""

import csv
import re
import shutil
from dataclasses import replace
from datetime import date

import pytest
from airflow.api_fastapi.app import create_auth_manager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from airflow_delayjobs.desk.model.day_records import Announcement, DayRecord
from airflow_delayjobs.desk.model.revisions import Evidence, Receipt, Revision
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.web.app import app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
URL = "http://127.0.0.1/delayjobs"
BESIDE_AIRFLOWS_NAVIGATION = {"width": 1280 - 64, "height": 720}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture
def catalog(open_catalog):
    rows = [f"r{number:02},<b>Report</b> {number},14:00,Orders" for number in range(14)]
    catalog = open_catalog("\n".join(["code,name,at,source", *rows, "cash,Cash,14:00,Ledger"]))
    catalog.run(14, Orders="waiting", Ledger="waiting")
    return catalog


def log_in():
    token = create_auth_manager().generate_jwt(SimpleAuthManagerUser(username="on-call", role="admin"))
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def client(shop, monkeypatch):
    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "a test's secret " * 4)
    return TestClient(app, "http://127.0.0.1", headers=log_in())


@pytest.fixture
def page(shop, catalog, client):
    for name in ("north", "south", "west"):
        shop.report(name)
        shop.waiting(name, f"Sales of the {name}ern stores")
    shop.save()

    def serve(route):
        asked = route.request
        answer = client.request(
            asked.method, asked.url.removeprefix(URL), content=asked.post_data, headers=asked.headers
        )
        route.fulfill(
            status=answer.status_code, body=answer.content, content_type=answer.headers["content-type"]
        )

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
            viewport=BESIDE_AIRFLOWS_NAVIGATION
        )
        page.route("**/*", serve)
        page.goto(f"{URL}/")
        yield page


def test_five_sources_show_at_a_glance_and_open_to_all_their_reports(page):
    cards = page.locator(".source")
    expect(cards).to_have_count(5)
    expect(cards.first).to_contain_text("Ledger")
    expect(cards.last).to_be_in_viewport(ratio=1)
    orders = cards.filter(has_text="14 held")
    orders.locator("summary").click()
    orders.get_by_role("button", name="and 6 more").click()
    expect(orders).to_contain_text("<b>Report</b> 13")


def test_acting_takes_a_preview_and_a_second_click(page, catalog):
    orders, dialog = page.locator(".source").filter(has_text="Orders"), page.get_by_role("dialog")
    orders.get_by_role("button", name="Announce").click()
    dialog.get_by_label("Expected at").fill("09:00")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog).to_contain_text("has passed")
    dialog.get_by_label("Expected at").fill("16:00")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog).to_contain_text("<b>Report</b> 13")
    assert catalog.get(Announcement, date(2027, 3, 10), "Orders") is None
    dialog.get_by_role("button", name="Send the update").click()
    expect(orders).to_contain_text("Announced")

    orders.get_by_role("button", name="Cancel").click()
    dialog.get_by_role("button", name="Cancel the reports").click()
    expect(orders.locator("summary")).to_contain_text(re.compile("Cancelled.*14 cancelled"))
    expect(orders.locator("summary .pill")).to_have_class("pill plain")
    expect(page.locator("#now h2")).to_have_text("4 sources late, holding 4 reports · 1 source cancelled")
    expect(page.locator("#late-count")).to_have_text("4")
    expect(orders.get_by_role("button")).to_have_text(["Retry"])


def test_an_announcement_is_typed_and_changed_with_the_keyboard_alone(page, catalog):
    orders, dialog = page.locator(".source").filter(has_text="Orders"), page.get_by_role("dialog")
    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    orders.get_by_role("button", name="Announce").click()
    page.keyboard.type("+1 01:00\n")
    expect(dialog).to_contain_text("at about 01:00 JST on 11 March")
    page.keyboard.press("Enter")
    expect(orders).to_contain_text("Thu 11 Mar, 01:00")

    orders.get_by_role("button", name="Announce").click()
    expect(dialog.get_by_label("Expected at")).to_have_value("+1 01:00")
    dialog.get_by_label("Note").fill("The bank is late.")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog.get_by_role("button", name="Send the update")).to_be_focused()
    page.keyboard.press("Enter")
    expect(orders).to_contain_text("The bank is late.")
    assert catalog.get(Announcement, date(2027, 3, 10), "Orders").eta == catalog.shop.now.replace(
        hour=16, minute=0
    )


def test_a_months_row_opens_into_its_days(page):
    page.get_by_role("tab", name="Reports").click()
    page.locator("#reports").get_by_role("button", name="Month").click()
    page.get_by_role("button", name="cash Cash").click()
    expect(page.locator(".its-days")).to_contain_text("Wed 10 Mar14:00Held30 minit waits for Ledger")


def test_the_previous_periods_rows_take_no_click_while_the_next_one_loads(page):
    open_reports(page)
    requests = []
    page.route(re.compile("month="), lambda route: requests.append(route), times=1)
    page.locator("#reports").get_by_role("button", name="Month").click()
    row = page.get_by_role("button", name="cash Cash")
    row.click(force=True)
    expect(row).to_have_attribute("aria-expanded", "false")
    while not requests:
        page.wait_for_timeout(10)
    requests[0].fallback()
    row.click()
    expect(page.locator(".its-days")).to_contain_text("Wed 10 Mar")


def test_the_current_month_is_the_catalogs_and_not_the_browsers(page):
    open_reports(page, "Month")
    page.clock.set_fixed_time("2027-04-01T12:00:00Z")
    page.reload()
    expect(page.locator("#period")).to_have_text("March 2027")


def test_an_open_page_moves_to_the_next_month_when_it_begins(page, client, time_machine):
    open_reports(page, "Month")
    expect(page.locator("#period")).to_have_text("March 2027")
    time_machine.move_to("2027-04-02T12:00:00Z")
    client.headers.update(log_in())
    page.locator("#reports-today").click()
    expect(page.locator("#period")).to_have_text("April 2027")


def test_the_timeline_names_the_report_that_was_searched_for(page):
    page.get_by_role("tab", name="Timeline").click()
    page.get_by_label("Search DAGs and reports").fill("cash")
    expect(page.locator(".rows .label a")).to_have_text(["Cash"])


def refresh(page):
    """Make the page refresh as its timer would, and wait until it has replaced the view's contents."""
    page.evaluate("""() => {
        for (const node of document.querySelectorAll(".source, table, .row, .history")) node.dataset.old = "";
        document.dispatchEvent(new Event("visibilitychange"));
    }""")
    expect(page.locator("main:visible [data-old]")).to_have_count(0)


def open_reports(page, period="Day"):
    page.get_by_role("tab", name="Reports").click()
    page.locator("#reports").get_by_role("button", name=period, exact=True).click()
    expect(page.locator("#reports")).to_have_attribute("aria-busy", "false")


def test_the_focus_stays_with_its_source_when_the_cards_move(page, act):
    ledger, orders = (page.locator(".source").filter(has_text=name) for name in ("Ledger", "Orders"))
    ledger.get_by_role("button", name="Cancel").focus()
    act("release", "Ledger", "--yes")
    refresh(page)
    expect(ledger.locator("summary")).to_be_focused()

    orders.get_by_role("button", name="Release").click()
    expect(page.get_by_role("dialog")).to_contain_text("14 reports")
    refresh(page)
    page.keyboard.press("Escape")
    expect(orders.get_by_role("button", name="Release")).to_be_focused()


def test_the_focus_stays_inside_an_expanded_row(page, catalog):
    catalog.went("cash", 14, date(2027, 3, 9), source="Ledger")
    open_reports(page, "Month")
    page.get_by_role("button", name="cash Cash").click()
    page.get_by_role("button", name="Tue 9 Mar").click()
    recall = page.get_by_role("button", name="Recall this report")
    recall.focus()
    refresh(page)
    expect(recall).to_be_focused()


def test_the_focus_stays_on_its_run_when_the_timeline_gains_a_row(page, shop):
    page.get_by_role("tab", name="Timeline").click()
    run = page.locator(".rows .row").filter(has_text="west").locator("a.run")
    run.focus()
    shop.job("added")
    refresh(page)
    expect(run).to_be_focused()


@pytest.mark.parametrize("width", [360, 700])
def test_long_addresses_and_paths_fit_a_narrow_screen(page, catalog, width):
    day, address = date(2027, 3, 9), f"{'accounts.receivable.' * 3}team@subsidiary.example.com"
    path = f"s3://archive/{'finance_and_controlling/' * 5}cash.xlsx"
    catalog.went("cash", 14, day, source="Ledger")
    sent = catalog.get(Revision, day, "cash/1")
    catalog.put(replace(sent, receipts=[Receipt(address, sent.sent_at, file=path)]), day, "cash/1")
    page.set_viewport_size({"width": width, "height": 1200})
    open_reports(page)
    page.get_by_label("Previous").click()
    expect(page.locator("#period")).to_contain_text("9 March")
    page.get_by_role("button", name="cash Cash").click()
    for text in (address, path):
        expect(page.get_by_text(text)).to_be_in_viewport(ratio=1)


def test_a_report_that_was_sent_with_no_recorded_recipients_says_so(page, catalog):
    catalog.went("cash", 14, date(2027, 3, 9), to="", source="Ledger")
    open_reports(page)
    page.get_by_role("button", name="cash Cash").click()
    expect(page.locator(".its-days")).to_contain_text("Nothing has been sent.")
    page.get_by_label("Previous").click()
    expect(page.locator("#period")).to_contain_text("9 March")
    page.get_by_role("button", name="cash Cash").click()
    expect(page.locator(".its-days")).to_contain_text("It was sent, but its recipients were not recorded.")


def test_a_month_offers_a_line_for_each_delivery(page, client):
    open_reports(page, "Month")
    page.get_by_label("Search reports and readers").fill("cash")
    link = page.get_by_role("link", name="Download deliveries")
    expect(link).to_have_attribute("href", re.compile("month=.*cash"))
    text = client.get(link.get_attribute("href")).content.decode("utf-8-sig")
    rows = [(row["code"], row["run_date"], row["reason"]) for row in csv.DictReader(text.splitlines())]
    assert rows == [("cash", "2027-03-10", "it waits for Ledger")]


def test_a_bounce_is_shown_in_words_with_the_buttons_to_retry_and_recall(page, catalog):
    day, why = date(2027, 3, 10), "550 <b>No such user</b>"
    catalog.went("cash", 14, day, source="Ledger", missed={"bob@example.com": why})
    sent, record = catalog.get(Revision, day, "cash/1"), catalog.get(DayRecord, day)
    receipts = [
        Receipt("ann@example.com", sent.due, evidence=Evidence.ACCEPTED),
        Receipt("bob@example.com", sent.due, evidence=Evidence.REFUSED, reason=why),
    ]
    catalog.put(replace(sent, receipts=receipts), day, "cash/1")
    delivery = replace(record.deliveries["cash/1"], reason=Reason.NOT_TO_ALL)
    catalog.put(replace(record, deliveries={"cash/1": delivery}), day)
    page.reload()
    expect(page.get_by_text("Sent to some")).to_be_visible()
    open_reports(page)
    page.get_by_role("button", name="cash Cash").click()
    for text in ("Accepted by the server", f"Not sent{why}", "Recall this report"):
        expect(page.locator(".its-days")).to_contain_text(text)
    page.get_by_role("button", name="Retry this report").click()
    expect(page.locator("#act-preview")).to_contain_text("only to those who were missed")


def test_a_fixed_address_offers_no_retry_and_no_word_is_broken(page, catalog):
    day, why = date(2027, 3, 10), "SMTP connection 'smtp': the server answered 550 5.1.1 No such user. " * 3
    catalog.went("cash", 14, day, source="Ledger")
    sent = catalog.get(Revision, day, "cash/1")
    receipts = [
        Receipt("bobb@example.com", sent.due, evidence=Evidence.REFUSED, reason=why),
        Receipt("bob@example.com", sent.due, file="Cash 2027-03-10.pdf", sha256="a" * 64),
    ]
    catalog.put(replace(sent, receipts=receipts), day, "cash/1")
    page.reload()
    open_reports(page)
    page.get_by_role("button", name="cash Cash").click()
    expect(page.get_by_role("button", name="Recall this report")).to_be_visible()
    broken = page.locator(".its-days :is(th, [title=To])").evaluate_all("""cells => cells
        .filter((cell) => {
            const range = document.createRange();
            range.selectNodeContents(cell);
            return range.getClientRects().length > 1;
        })
        .map((cell) => cell.textContent)""")
    assert (broken, page.get_by_role("button", name="Retry this report").count()) == ([], 0)

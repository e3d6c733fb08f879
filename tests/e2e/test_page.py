"""The Delays page, in Chromium, inside the UI of an Airflow whose ``base_url`` has a path."""

import csv
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

DAG_FILES = ["page.py"]
AIRFLOW_ENV = {"AIRFLOW__CORE__PLUGINS_FOLDER": str(Path(__file__).parent / "page_plugins")}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
SOURCE, HOLIDAY = "<i>Page</i> load", "</script><img src=x> Day"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def late_run(airflow):
    """A real run that is waiting and whose readers have been told, after six weeks of made-up ones."""
    airflow.wait_for_dags("page_sales", "page_noon", "page_outdated", "page_minutely")
    seed = [sys.executable, "-m", "dev.seed_history", "page_sales"]
    subprocess.run(seed, env=airflow.env, cwd=Path(__file__).parents[2], check=True)
    run = airflow.trigger("page_sales")
    run.wait_for_task("wait", "deferred")
    return run


@pytest.fixture(scope="module")
def browser(airflow, late_run):
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=CHROMIUM).new_context(
            viewport={"width": 1440, "height": 900}, timezone_id="UTC"
        )
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.goto(f"{airflow.url}/")
        page.locator("[name=username]").fill("viewer")
        page.locator("[name=password]").fill(airflow.passwords["viewer"])
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Delays").wait_for()
        yield page


@pytest.fixture
def ui(browser, airflow):
    """The page, freshly opened from Airflow's navigation. It may neither fail nor ask another host."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Content Security" in message.text and faults.append(message.text),
        "request": lambda request: (
            request.url.startswith((airflow.url, "data:")) or faults.append(request.url)
        ),
    }
    browser.goto(f"{airflow.url}/dags")
    browser.evaluate("sessionStorage.removeItem('delayjobs')")
    for name, listener in listeners.items():
        browser.on(name, listener)
    browser.get_by_role("link", name="Delays").click()
    yield SimpleNamespace(page=browser, frame=browser.frame_locator("iframe"))
    for name, listener in listeners.items():
        browser.remove_listener(name, listener)
    assert faults == []


def open_timeline(frame, length):
    frame.get_by_role("tab", name="Timeline").click()
    frame.get_by_label("Paused").check()
    frame.get_by_role("button", name=length, exact=True).click()
    frame.locator("#timeline[aria-busy=false]").wait_for()
    frame.get_by_label("Search DAGs and reports").fill("page_")


def row(frame, name):
    return frame.locator(".rows .row").filter(has_text=name)


def test_the_login_is_needed(airflow):
    for path in ("", "api/now", "api/export.csv"):
        assert httpx.get(f"{airflow.url}/delayjobs/{path}", trust_env=False).status_code == 401


def test_a_timetable_that_hangs_is_stopped(airflow):
    airflow.wait_for_dags("third_party")
    login = {"Authorization": f"Bearer {airflow.token()}"}

    def forecast(first_day):
        start = time.time() + first_day * 86_400
        query = {"start": start, "end": start + 7 * 86_400, "paused": True}
        url = f"{airflow.url}/delayjobs/api/timeline"
        jobs = httpx.get(url, params=query, headers=login, timeout=60, trust_env=False).json()["jobs"]
        return next(job for job in jobs if job["dag_id"] == "third_party")

    assert "too long" in forecast(70)["problem"]
    assert [series[1:] for series in forecast(2)["series"]] == [[86_400, 7]]


def test_now_shows_the_late_source_and_links_to_its_task(ui, late_run):
    card = ui.frame.locator(".source").filter(has_text=SOURCE)
    card.locator("summary").click()
    for text in ("2 notified", "result: 0", "<u>Report</u>", "Late for"):
        expect(card).to_contain_text(text)
    expect(card).not_to_contain_text("example.com")
    expect(ui.frame.locator("#problems")).to_contain_text("page_outdated")
    link = card.get_by_role("link", name="<b>Sales</b> › wait")
    with ui.page.context.expect_page() as tab:
        link.click(modifiers=["Control"])
    expect(tab.value).to_have_url(re.compile("/tasks/wait"))
    tab.value.close()
    link.click()
    expect(ui.page).to_have_url(re.compile(r"/airflow/dags/page_sales/runs/manual__.*/tasks/wait"))
    expect(ui.page.get_by_text("DataReadySensor").first).to_be_visible()
    ui.page.go_back()
    expect(card).to_be_visible()


def test_the_timeline(ui):
    frame = ui.frame
    open_timeline(frame, "Month")
    expect(frame.locator(".rows .row")).to_have_count(4)
    expect(row(frame, "<b>Sales</b>").locator("i.success").first).to_be_visible()
    expect(row(frame, "<b>Sales</b>").locator("i.waiting").first).to_be_attached()
    expect(frame.locator(".backdrop .now-line")).to_be_attached()
    expect(frame.locator(".overlap")).to_contain_text(re.compile(r"At most [3-5] runs at once"))

    band = row(frame, "page_minutely").locator(".run")
    expect(band).to_have_count(1)
    band.hover()
    expect(frame.get_by_role("tooltip")).to_contain_text(re.compile(r"\d\d,\d{3} runs.*every1 min"))
    row(frame, "page_noon").locator(".holiday").hover(position={"x": 3, "y": 2})
    expect(frame.get_by_role("tooltip")).to_contain_text(HOLIDAY)

    frame.get_by_label("Search DAGs and reports").fill("<u>report")
    expect(frame.locator(".rows .row")).to_have_text([re.compile("<b>Sales</b>")])
    frame.get_by_label("Search DAGs and reports").fill("")
    frame.get_by_label("Tag").select_option("page_reports")
    expect(frame.locator(".rows .row")).to_have_count(1)
    frame.get_by_label("Search DAGs and reports").fill("nothing like it")
    expect(frame.get_by_text("Clear the search")).to_be_visible()


def test_keyboard_zone_and_download(ui):
    frame = ui.frame
    frame.get_by_label("Time zone").select_option("Asia/Tokyo")
    open_timeline(frame, "Week")
    frame.get_by_label("Search DAGs and reports").fill("page_outdated")
    row(frame, "page_outdated").get_by_role("link").focus()
    ui.page.keyboard.press("Tab")
    tip = frame.get_by_role("tooltip")
    expect(tip).to_contain_text(re.compile("21:00.*unknown"))
    first = tip.text_content()
    ui.page.keyboard.press("ArrowRight")
    expect(tip).not_to_have_text(first)

    menu = frame.locator("#download summary")
    menu.click()
    ui.page.keyboard.press("Escape")
    expect(frame.get_by_text("Spreadsheet")).to_be_hidden()
    menu.click()
    with ui.page.expect_download() as download:
        frame.get_by_text("Spreadsheet").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert {(run["dag_id"], run["start"][11:]) for run in rows} == {("page_outdated", "21:00:00+09:00")}


def test_a_downloaded_timeline_opens_on_its_range(ui, tmp_path):
    open_timeline(ui.frame, "Day")
    ui.frame.get_by_label("Later").click()
    shown = ui.frame.locator("#range").text_content()
    ui.frame.locator("#download summary").click()
    with ui.page.expect_download() as download:
        ui.frame.get_by_text("This timeline").click()
    download.value.save_as(path := tmp_path / "day.html")
    page = ui.page.context.new_page()
    page.goto(path.as_uri())
    expect(page.locator("#range")).to_have_text(shown)
    page.close()


def test_airflows_change_of_zone_is_followed(ui):
    expect(ui.frame.get_by_label("Time zone")).to_have_value("UTC")
    ui.page.evaluate("localStorage.setItem('timezone', JSON.stringify('Europe/Paris'))")
    expect(ui.frame.get_by_label("Time zone")).to_have_value("Europe/Paris")
    ui.page.evaluate("localStorage.removeItem('timezone')")


def test_no_view_scrolls_sideways_on_a_phone(ui):
    ui.page.set_viewport_size({"width": 390, "height": 800})
    try:
        for view in ("Timeline", "Lateness", "Reports", "Now"):
            ui.frame.get_by_role("tab", name=view).click()
            shown = ui.frame.locator(f"#{view.lower()}[aria-busy=false]")
            assert shown.evaluate("main => main.scrollWidth <= main.clientWidth && main.clientWidth < 390")
    finally:
        ui.page.set_viewport_size({"width": 1440, "height": 900})


def test_lateness_and_the_dark_theme(ui):
    ui.frame.get_by_role("tab", name="Lateness").click()
    card = ui.frame.locator(".history").filter(has_text=SOURCE)
    expect(card).to_contain_text(re.compile(r"Late on \d+ of (29|30) days"))
    expect(card.locator("i.waiting")).to_have_count(1)
    for scheme in ("dark", "light"):
        ui.page.emulate_media(color_scheme=scheme)
        expect(ui.frame.locator("html")).to_have_css("color-scheme", scheme)


def test_an_exported_timeline_needs_no_server(browser, airflow, tmp_path):
    path = tmp_path / "runs.html"
    airflow.cli("delayjobs", "forecast", "--dag-id", "page_sales", "--dag-id", "page_noon", "--export", path)
    page, asked = browser.context.new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(path.as_uri())
    expect(row(page, "page_noon")).to_contain_text(HOLIDAY)
    expect(row(page, "<b>Sales</b>").locator("i.forecast").first).to_be_attached()
    page.get_by_label("Earlier").click()
    assert row(page, "<b>Sales</b>").locator(".run").count() in (7, 8)  # a late run may cross into the week
    assert asked == [path.as_uri()]
    page.close()


def test_now_empties_by_itself_when_the_data_lands(ui, airflow, late_run, warehouse):
    card = ui.frame.locator(".source").filter(has_text=SOURCE)
    expect(card).to_be_visible()
    waiting = json.loads(airflow.cli("delayjobs", "waiting", "-o", "json").stdout)
    assert [source["told"] for source in waiting if source["source"] == SOURCE] == [2]
    warehouse.load("page")
    expect(card).to_have_count(0)
    assert late_run.wait() == "success"
    *_, previous, last = airflow.runs("page_sales")
    assert last.run_id == late_run.run_id
    assert late_run.xcom("report") == f"{late_run.details()['run_after'][:10]} {previous.state() == 'failed'}"

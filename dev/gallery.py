"""``make gallery``: every kind of notice in every language, as pages and pictures in ``gallery/``.

The notices are those that a simulated shop really sends.
"""

import html
import logging
import shutil
from pathlib import Path

from airflow_delayjobs import Report
from airflow_delayjobs.messaging.notices.i18n import LANGUAGES
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import html_from_text
from dev.simulation.world import World

FOLDER = Path(__file__).parents[1] / "gallery"
READER = "director@example.com"
SOURCES = {
    "Ledger": {"at_least": 40_000, "recheck": "6 hours"},
    "Orders": {"until": "12:00"},
    "Rates": {"until": "10:00", "on_timeout": "succeed"},
}
ROWS = [
    ("Trial balance", "Ledger", "09:00"),
    ("Cash position", "Ledger", "09:00"),
    ("Orders by region", "Orders", "09:00"),
    ("Takings in dollars", "Rates", "09:00"),
    ("Margins", "Ledger", "15:00"),
]
_PAGE = """<!doctype html><meta charset="utf-8"><title>Notices</title>
<body style="margin:16px;font:14px sans-serif;background:#e2e8f0;columns:390px">{cards}</body>"""
_CARD = """<div class="{kind}" style="break-inside:avoid;margin-bottom:16px;width:390px;background:#fff">
<div style="padding:10px 16px;border-bottom:1px solid #cbd5e1">
<small>To {to}</small><br><b>{subject}</b></div>
<div style="padding:16px;font:15px/1.5 sans-serif;overflow-wrap:anywhere">{body}</div></div>"""


def notices(language):
    """Those of two bad days."""
    rows = [Report(f"r{number}", *row, recipients=READER) for number, row in enumerate(ROWS, 1)]
    world = World(rows, SOURCES, days=2, summary_at="10:30")
    world.desk.language, world.desk.contact = language, "bi@example.com"
    world.desk.admin = [Person("admin@example.com")]
    world.load("Ledger", size=5000).until("09:30")
    world.admin.announce("Ledger", "10:15", "Two stores are being sent again.").until("10:10")
    world.load("Ledger", size=50_000).until("13:00").load("Orders")
    world.do("a retry", lambda: world.airflow.clear(lambda _, state: state in ("failed", "upstream_failed")))
    world.until("15:30").load("Ledger", size=60_000).until("16:00")
    world.admin.recall("Ledger").until("16:30").broken.add("r2")
    world.admin.reissue("Ledger").until("17:00").broken.clear()

    tomorrow = world.days[1]
    world.admin.plan_outage("Ledger", "+1 10:00", tomorrow).until("17:10")
    world.admin.plan_outage("Ledger", None, tomorrow, "Move postponed.").until("17:20")
    world.admin.plan_outage("Orders", "+1 11:00", tomorrow, "Database upgrade.")
    world.until("+1 08:00").load("Rates", "Ledger", size=50_000).until("+1 10:45").load("Orders")
    return world.until("+1 12:00").mails + _no_longer_at_risk(language)


def _no_longer_at_risk(language):
    """Its reader hears of the later report along with another, which is then still late."""
    rows = [
        Report("a", "Orders by region", "Orders", "09:00", recipients=READER),
        Report("b", "Margins", "Rates", "15:00", recipients=READER),
    ]
    world = World(rows, {"Orders": {}, "Rates": {"expected_by": "08:00"}})
    world.desk.language = language
    return [
        mail for mail in world.until("10:00").load("Rates").until("11:00").mails if mail.kind == "on_course"
    ]


def page(language):
    cards = [
        _CARD.format(
            kind=mail.kind,
            to=html.escape(mail.to.address),
            subject=html.escape(mail.subject),
            body=html_from_text(mail.text, mail.kind),
        )
        for mail in notices(language)
    ]
    return _PAGE.format(cards="".join(cards))


def main():
    from playwright.sync_api import sync_playwright

    logging.disable(logging.WARNING)  # The desk would tell its whole day.
    FOLDER.mkdir(exist_ok=True)
    for language in LANGUAGES:
        (FOLDER / f"{language}.html").write_text(page(language), "utf-8")
    if not (chromium := shutil.which("chromium")):
        print(f"The pages are in {FOLDER}. For pictures, install Chromium.")
        return
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 2100, "height": 900}
        )
        for language in LANGUAGES:
            tab.goto((FOLDER / f"{language}.html").as_uri())
            tab.screenshot(path=FOLDER / f"{language}.png", full_page=True)
            tab.locator(".delayed", has_text=READER).first.screenshot(path=FOLDER / f"{language}-delayed.png")
    print(f"The pages and pictures are in {FOLDER}.")


if __name__ == "__main__":
    main()

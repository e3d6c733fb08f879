"""A list that is saved truncated, and restored within the time that an edit takes to count."""

import time

import pytest

from dev import postgres
from dev.stories import tell_together
from tests.e2e.test_catalog import ZONE, Shop

pytestmark = pytest.mark.skipif(not postgres.binaries(), reason="SQLite cannot bear it; install PostgreSQL")
DAG_FILES = {"cut_short.py": "catalog.py"}
AIRFLOW_ENV = {"CATALOG_ZONE": ZONE.key, "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0"}
REAL_TIMES = True  # A task must run and the file be parsed twice within EDIT_DEBOUNCE, on a busy machine too.


def cut_short(shop):
    shop.load("orders")
    rows = shop.row("a", "orders + ledger"), shop.row("b", "ledger")
    shop.write(*rows)
    shop.hears("ann", "delayed")
    # Without the line break, the parser would see the cut itself; tests/faults/test_book.py has that story.
    shop.write(rows[0].removesuffix(" + ledger") + "\n")
    shop.runs_at(-1)[0].wait_for_task("a", "up_for_reschedule", timeout=100)
    shop.write(*rows)
    time.sleep(35)  # The report's task tries again every 30 seconds.
    shop.parse()
    time.sleep(20)
    assert shop.sent() == []
    shop.load("ledger")
    shop.hears("ann", "delayed", "ready")
    assert shop.sent() == ["a", "b"]


def begin(request, *site):
    return tell_together(request, [cut_short], Shop("cut_short", *site))


BACKGROUND = begin


@pytest.mark.parametrize("story", [cut_short])
def test_story(story, background):
    background[story].result()

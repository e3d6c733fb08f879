"""The ledger's story: a short load is accepted, turns out to be wrong, and is recalled and reissued."""

import hashlib
import json

import pytest

from dev import postgres
from dev.mailbox import text_of
from dev.stories import tell_together
from tests.e2e.test_acting import act, rows
from tests.e2e.test_catalog import AIRFLOW_ENV, Shop  # noqa: F401

DAG_FILES = ["ledger.py"]


def prepare(dags, warehouse):
    (dags / "ledger_total.sql").write_text("SELECT SUM(amount) AS total FROM ledger")
    warehouse.execute("CREATE TABLE ledger (amount INTEGER)")
    warehouse.execute("INSERT INTO ledger VALUES (100), (200)")


def the_ledger(shop):
    def mail(name, words):
        found = shop.until(
            lambda: [one for one in shop.inbox.to(shop.address(name)) if words in one["Subject"]],
            f"{words} to {name}",
        )
        return found[0]

    lines = [
        "code,name,at,recipients,source,query",
        f"total,Total,{shop.at(-1)},{shop.address('ann')},ledger,ledger_total.sql",
        f"portal,Portal,{shop.at(-1)},{shop.address('bob')},ledger,",
    ]
    shop.list.write_text("\n".join(lines))
    shop.parse()
    assert "2, where at least 4 is needed" in text_of(mail("etl", "delayed"))
    assert "only partly there" in text_of(mail("ann", "delayed"))
    act(shop, "accept", "ledger")
    assert "300" in text_of(mail("ann", "Total (2"))
    mail("bob", "ready")

    shop.warehouse.execute("INSERT INTO ledger VALUES (300), (400)")
    for name in ("etl", "admin"):
        assert "The result of its check was 2, and is now 4." in text_of(mail(name, "has changed"))
    act(shop, "recall", "ledger", "--note", "Two stores were {{ missing }}.")
    for name in ("ann", "bob"):
        assert "Two stores were {{ missing }}." in text_of(mail(name, "withdrawn"))
    act(shop, "reissue", "ledger", "--note", "All stores are in.")
    corrected = mail("ann", "Corrected: Total")
    assert text_of(corrected).index("All stores are in.") < text_of(corrected).index("1000")
    assert "All stores are in." in text_of(mail("bob", "corrected"))

    assert shop.list.with_suffix(".sent").read_text().splitlines() == [
        "portal None",
        "portal All stores are in.",
    ]
    assert [(row["correction"], row["revisions"]) for row in rows(shop, "reports")] == [("corrected", 2)] * 2
    assert rows(shop, "waiting") == []
    sent = json.loads(
        shop.airflow.cli("delayjobs", "sent", "--search", shop.address("ann"), "-o", "json").stdout
    )
    assert [(row["kind"], row["revision"]) for row in sent] == [
        ("delayed", None),
        ("report", 1),
        ("withdrawn", 1),
        ("report", 2),
    ]
    [file] = corrected.iter_attachments()
    assert sent[-1]["sha256"] == hashlib.sha256(file.get_content()).hexdigest()
    assert len(shop.inbox.to(shop.address("ann"))) == 4


def begin(request, airflow, inbox, warehouse):
    stories = [the_ledger] if postgres.binaries() else []
    return stories and tell_together(request, stories, Shop("ledger", airflow, inbox, warehouse))


BACKGROUND = begin


@pytest.mark.parametrize("story", [the_ledger])
def test_story(story, background):
    if story not in background:
        pytest.skip("SQLite cannot bear so many runs at once; install PostgreSQL")
    background[story].result()

"""A bounce in a real task under ``dag.test()``, mapped or not, and what the real desk makes of it."""

from datetime import timedelta

import pytest
import time_machine

from dev.mailbox import text_of
from tests.catalog.test_recipes import MONDAY, open_book

ANN, BOB, ADMIN = "ann@example.com", "bob@example.com", "admin@example.com"
CATALOG = """
mail = dict(conn_id="warehouse", sql="SELECT 1", subject="Sales")
readers = ["ann@example.com", "bob@example.com"]
report_dags(
    [Report("sales", "Sales", "dw", "12:00", recipients=readers, delivery="email")],
    name={name!r}, admin="admin@example.com", timezone="UTC",
    sources={{"dw": Source("warehouse", "SELECT 1")}},
    operator=lambda report, **task: {operator},
)
"""
OPERATORS = {
    "plain": "QueryEmailOperator(to=readers, **mail, **task)",
    "mapped": "QueryEmailOperator.partial(**mail, **task).expand(to=readers)",
}


@pytest.mark.parametrize("kind", OPERATORS)
def test_a_bounce_is_one_readers_problem(kind, dag_files, metadata_db, sqlite_warehouse, mailbox, cli):
    name, mailbox.refused[BOB] = f"bounce_{kind}", "550 5.1.1 No such user"
    with time_machine.travel(MONDAY - timedelta(hours=1)) as clock:
        dags = dag_files.parse(CATALOG.format(name=name, operator=OPERATORS[kind]))
        open_book(desk := dags[f"{name}_desk"])
        clock.shift(timedelta(hours=1))
        dags[f"{name}_1200_daily"].test(logical_date=MONDAY)
        for _ in range(2):  # Outcomes are batched.
            clock.shift(timedelta(minutes=1))
            desk.test()
        [report], sent = cli("reports", "--catalog", name).rows, cli("sent", "--catalog", name).rows

    assert (report["state"], report["on_time"], report["revisions"]) == ("ready", True, 1)
    assert sorted((row["to"], row["evidence"]) for row in sent if row["code"]) == [
        (ANN, "accepted"),
        (BOB, "refused"),
    ]
    assert mailbox.subjects(ANN) == ["Sales"]
    [alert] = mailbox.to(ADMIN)
    for text in (text_of(alert), report["reason"]):
        assert f"{BOB}: " in text and "No such user" in text

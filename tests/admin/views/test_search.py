"""The Reports view's search, and the deliveries of a month."""

from datetime import date

import pytest

from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access
from airflow_delayjobs.admin.views import reports

MARCH = date(2027, 3, 1)
LIST = """code,name,at,days,source,recipients
early,Early,13:00,Daily,Orders,ann@example.com
late,Evening,20:00,Daily,Orders,ann@example.com
fri,Weekly,09:00,Friday,Orders,ann@example.com
other,Other,20:00,Daily,Orders,joann@example.com
"""


def test_a_pasted_recipient_is_found_by_address(open_catalog, cli):
    open_catalog(LIST)
    for pasted in (
        "Ann <ann@example.com>;",
        '"Lee, Ann" <Ann@Example.com>, ',
        "Lee, Ann <ann@example.com>",
        "<ann@example.com>",
        "ann@example.com;",
        "mailto:ann@example.com",
    ):
        assert [row["code"] for row in cli("reports", "--search", pasted).rows] == ["early", "late"], pasted
    assert [row["code"] for row in cli("reports", "--search", "evening ann@example.com;").rows] == ["late"]


def test_a_search_of_this_month_finds_reports_that_are_not_due_yet(shop, open_catalog, cli):
    open_catalog(LIST)
    rows = cli("reports", "--month", "2027-03", "--search", "ann@example.com").rows
    assert {row["code"]: row["owed"] for row in rows} == {"early": 1, "late": 0, "fri": 0}
    [friday] = cli("reports", "--month", "2027-03", "--code", "fri").rows
    assert (friday["run_date"], friday["state"]) == ("2027-03-12", "upcoming")
    assert cli("reports", "--month", "2027-02", "--search", "ann@example.com").rows == []
    for access in (Access({"another"}), Access(has_book=lambda catalog: False)):
        assert reports.rows_for_month(access, shop.now, MARCH, "ann@example.com").rows == []


@pytest.mark.parametrize(
    ("search", "codes"), [("", ["r1", "r2", "r1", "r2", "r3", "r4"]), ("r2", ["r2"] * 2)]
)
def test_a_month_has_a_line_for_each_delivery(shop, catalog, search, codes):
    catalog.went("r1", 13, date(2027, 3, 2))
    catalog.went("r2", 14, date(2027, 3, 3))
    catalog.morning()
    rows = reports.deliveries_for_month(FULL_ACCESS, shop.now, MARCH, search).rows
    assert [row.code for row in rows] == codes
    assert [(row.run_date.day, row.reason) for row in rows if row.code == "r2"] == [
        (3, ""),
        (10, "it waits for Orders"),
    ]

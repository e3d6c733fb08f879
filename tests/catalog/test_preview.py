"""``airflow delayjobs preview``."""

import json
import os
import subprocess
import sys
from datetime import datetime

import pytest
from airflow.cli.cli_parser import get_parser

DAG_FILE = """
from airflow_delayjobs import Holidays, QueryEmailOperator, Source, report_dags
from shop_settings import ZONE

print("loading")
report_dags(
    "reports.csv",
    sources={"sales": Source("warehouse", "SELECT 1")},
    timezone=ZONE,
    operator=lambda report, **task: QueryEmailOperator(
        conn_id="dw", sql="SELECT 1", subject="-", burst="region", to={"*": "a@example.com"}, **task
    ),
    calendars={"Payday": Holidays.dates(["2927-01-15"])},
)
if __name__ == "__main__":
    raise SystemExit("This would have sent the reports.")
"""
LIST = """\
code,name,source,at,days,recipients,needs,burst,save_to,active,Note
a,Orders,sales,09:00,,ann@example.com,,,,,mine
b,Regions,sales,10:00,Mon,East: ann@example.com; West: bob@example.com,,region,,,
p,Pack,,11:00,Payday,cy@example.com,a,,/packs,,
x,Old,sales,09:00,,ann@example.com,,,,no,
"""


@pytest.fixture
def shop(tmp_path):
    def shop(text=LIST, folder="new", zone="Europe/Paris"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "reports.csv").write_text(text)
        (tmp_path / folder / "shop_settings.py").write_text(f"ZONE = {zone!r}")
        (tmp_path / folder / "shop.py").write_text(DAG_FILE)
        return str(tmp_path / folder / "shop.py")

    return shop


@pytest.fixture
def preview(capsys):
    def preview(*words, output="json"):
        args, code = get_parser().parse_args(["delayjobs", "preview", *words, "-o", output]), 0
        try:
            args.func(args)
        except SystemExit as exit:
            code = exit.code
        out, err = capsys.readouterr()
        return code, json.loads(out) if out and output == "json" else out, err

    return preview


def test_each_row(shop, preview):
    code, [orders, regions, pack, old], remarks = preview(shop(), "--days", "14")
    assert code == 0 and remarks.rstrip().endswith("passed over: Note.")
    assert list(orders) == ["code", "name", "schedule", "next", "readers", "problem"]
    assert (orders["schedule"], len(orders["next"])) == ("Mon–Sun 09:00 Europe/Paris", 14)
    assert [f"{datetime.fromisoformat(due):%a %H:%M}" for due in regions["next"]] == ["Mon 10:00"] * 2
    assert regions["readers"] == ["ann@example.com (East)", "bob@example.com (West)"]
    assert pack["schedule"] == "At 11:00 Europe/Paris, on the dates of Payday"
    assert (old["schedule"], old["next"]) == ("Switched off", [])


def test_a_bad_row_fails_it_though_it_was_bad_before(shop, preview):
    path = shop(LIST + "z,Typo,sales,25:00\n")
    code, table, _ = preview(path, output="table")
    assert code == 1 and "line 6: at='25:00'" in table and "and 4 more" in table
    code, rows, remarks = preview(path, "--against", path)
    assert (code, rows) == (1, []) and "at='25:00'" in remarks


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("10:00,Mon", "10h,Monday", {}),
        ("Mon", "Tue", {"b": "moves from Mon 10:00 Europe/Paris to Tue 10:00 Europe/Paris"}),
        ("cy@", "di@", {"p": "di@example.com gains it; cy@example.com loses it"}),
        ("West:", "*:", {"b": "bob@example.com gets all rows in place of the rows of West"}),
        (",a,,/packs", ",a + b,,", {"p": "needs a, b in place of a; is no longer saved to /packs"}),
        (",no,", ",yes,", {"x": "runs again, and was switched off; ann@example.com gains it"}),
        (",,mine", ",no,mine", {"a": "stops: switched off; ann@example.com loses it"}),
        ("mine", "ours", {"a": "has Note ours in place of mine"}),
        (
            "p,Pack",
            "q,Pack",
            {
                "q": "new; needs a; is saved to /packs; cy@example.com gains it",
                "p": "removed; cy@example.com loses it",
            },
        ),
    ],
)
def test_against_another_version(shop, preview, old, new, changes):
    code, rows, _ = preview(shop(LIST.replace(old, new)), "--against", shop(folder="old"))
    assert (code, {row["code"]: row["change"] for row in rows}) == (0, changes)


def test_a_table_of_changes_leaves_out_what_is_the_same(shop, preview):
    new = shop(LIST.replace("cy@", "di@"))
    _, table, _ = preview(new, "--against", shop(folder="old"), output="table")
    assert "di@example.com gains it" in table and "Europe/Paris" not in table


def test_each_version_imports_its_own_modules(shop, preview):
    _, rows, _ = preview(shop(), "--against", shop(folder="old", zone="UTC"))
    assert rows[0]["change"] == "moves from Mon–Sun 09:00 UTC to Mon–Sun 09:00 Europe/Paris"


def test_what_cannot_be_shown(shop, preview, tmp_path):
    (tmp_path / "plain.py").write_text("")
    assert "Did you mean 'active'?" in preview(shop(LIST.replace("active", "Enabled")))[0]
    assert "does not call report_dags" in preview(str(tmp_path / "plain.py"))[0]
    assert "There is no file" in preview(str(tmp_path / "none.py"))[0]
    assert "--days must be" in preview(str(tmp_path / "plain.py"), "--days", "0")[0]


@pytest.mark.slow
def test_it_needs_no_database_and_writes_nothing(shop, tmp_path):
    path = shop()
    before = set(tmp_path.rglob("*"))
    database = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/none.db"}
    command = [sys.executable, "-m", "airflow", "delayjobs", "preview", path, "-o", "json"]
    done = subprocess.run(command, env=os.environ | database, capture_output=True, check=True, timeout=100)
    assert [row["code"] for row in json.loads(done.stdout)] == ["a", "b", "p", "x"]
    assert set(tmp_path.rglob("*")) == before

"""Holidays, and the files that they come from."""

from datetime import date, datetime

import openpyxl
import pytest
from airflow.dag_processing.dagbag import DagBag
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import Holidays, HolidayTimetable

EVER = date(1900, 1, 1), date(2200, 1, 1)
BOTH = {date(2027, 1, 2): "Second", date(2027, 12, 25): "Christmas"}


def test_published_calendars():
    assert date(2027, 6, 24) in Holidays.country("ca", subdiv="qc")
    assert date(2027, 6, 24) not in Holidays.country("CA")
    assert datetime(2027, 3, 26, 9) in Holidays.market("NYSE")
    assert Holidays.country("US").between("2027-07-01", "2027-07-31") == {
        date(2027, 7, 4): "Independence Day",
        date(2027, 7, 5): "Independence Day (observed)",
    }
    assert "2027-12-31" in Holidays.country("US")  # observed for the next year's New Year's Day


def test_union_and_difference():
    ours = (Holidays.country("CA") | Holidays.dates({"2027-07-02": "Bridge"})) - Holidays.dates(
        [date(2027, 7, 1)]
    )
    assert ours.between(date(2027, 6, 1), date(2027, 7, 31)) == {date(2027, 7, 2): "Bridge"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Holidays.country("XX"), "ISO code"),
        (lambda: Holidays.country("CA", "ZZ"), "one of AB, BC"),
        (lambda: Holidays.market("NOPE"), "NYSE"),
        (lambda: Holidays.dates(["2027-13-01"]), "'2027-13-01' is not a date"),
        (lambda: Holidays.file("/nowhere/HDAYCORP.ERR"), "HDAYCORP.ERR cannot be read"),
        (lambda: Holidays.file("any.csv", date_order="ymd"), "date_order='ymd'"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_webfocus_file(read):
    content = '20271225 Christmas, "Noël\r\n20270101\r\n\r\n20270101 New Year\r\n20270704 4th of July\r\n\x1a'
    assert read(content, "hdaycorp.err") == {
        date(2027, 1, 1): "New Year",
        date(2027, 7, 4): "4th of July",
        date(2027, 12, 25): 'Christmas, "Noël',
    }


@pytest.mark.parametrize(
    "content",
    [
        "2027-01-02,Second\n2027-12-25,Christmas",
        "20270102\tSecond\n20271225\tChristmas\n",
        "sep=;\nFeiertag;Datum\nSecond;02.01.2027\nChristmas;25.12.2027\n;\n",
        "Name,Date\nSecond,1/2/27\nChristmas,12/25/27 12:00 AM\n",
        "No,Day,Date,Name\n1,Sat,2027/1/2,Second\n2,Sat,2027/12/25,Christmas\nTotal,2\n",
        '"Saturday, January 2, 2027",Second\n"Sat Dec 25th, 2027",Christmas\n',
        "January 2, 2027,Second\nDecember 25, 2027,Christmas\n",
        "samedi 2 janvier 2027;Second\n25. Dezember 2027;Christmas\n",
        "2 de enero de 2027|Second\n25-Dec-27|Christmas\n",
        "2027年1月2日(土),Second\n２０２７年１２月２５日,Christmas\n",
        "2027-01-02 – Second\n# 2027-06-01 dropped\n2027-12-25: Christmas\n",
        "2027 holidays\nUpdated 2026-10-01\n\nDate,Name\n2027-01-02,Second\n2027-12-25*,Christmas\n\n"
        "* Offices close on 24 Dec 2027\n1) Ask HR\nDecember 24 is a half day\nRevised:,2026-11-01\n",
        "As of 1 Oct 2026\nName,Date\nSecond,2027-01-02\nChristmas,2027-12-25\nLast updated,2026-10-01\n",
        "Stand:;01.10.2026\nName;Datum\nSecond;02.01.2027\nChristmas;25.12.2027\n",
        "2026-10-01\nDate,Name\n2027-01-02,Second\n2027-12-25,Christmas\n",
        "Printed,2026-10-01\n\nName,Date\nSecond,2027-01-02\nChristmas,2027-12-25\n",
        "Date,Name\n2027-01-02,Second\nWinter\nDate,Name\n2027-12-25,Christmas\n",
        "From,To,Name\n2027-01-02,2027-01-02,Second\n2027-12-25,,Christmas\n",
    ],
)
def test_lists_as_people_write_them(read, content):
    assert read(content) == BOTH


def test_a_column_for_each_year(read):
    content = "Holiday,2027,2028\nEaster,2027-03-28,2028-04-16\nChristmas,2027-12-25,2028-12-25\n"
    assert [f"{day} {name}" for day, name in read(content).items()] == [
        "2027-03-28 Easter",
        "2027-12-25 Christmas",
        "2028-04-16 Easter",
        "2028-12-25 Christmas",
    ]


def test_a_comma_in_a_plain_lists_name_is_kept(read):
    assert read("2027-12-27 Christmas, observed") == {date(2027, 12, 27): "Christmas, observed"}


@pytest.mark.parametrize("encoding", ["cp932", "utf-16", "utf-8-sig"])
def test_encodings(read, encoding):
    content = "休日の月日,休日の名称\r\n2027/1/1,元日\r\n2027/1/11,成人の日\r\n2027/2/11,建国記念の日\r\n"
    assert list(read(content.encode(encoding)).values()) == ["元日", "成人の日", "建国記念の日"]


def test_a_named_encoding_is_obeyed(read):
    assert read(b"20271225 No\xebl", encoding="cp1252") == {date(2027, 12, 25): "Noël"}
    with pytest.raises(ValueError, match="name its encoding="):
        read(b"20271225 No\xebl", encoding="utf-8")


def test_date_order_is_needed_only_where_the_file_leaves_it_open(read):
    with pytest.raises(ValueError, match=r"line 2: '01/07/2027'.*date_order='dmy'"):
        read("01/01/2027\n01/07/2027\n")
    assert list(read("01/07/2027", date_order="dmy")) == [date(2027, 7, 1)]
    assert list(read("01/07/2027", date_order="MDY")) == [date(2027, 1, 7)]
    assert list(read("01/01/2027\n05/05/2027")) == [date(2027, 1, 1), date(2027, 5, 5)]


TYPOS = [
    "20261301",
    "2026121",
    "202612011",
    "2O261201",
    "1225",
    "2026-02-30",
    "2026-12",
    "2026 1201",
    "31/31/2026",
]
TYPOS += [
    "1 Decmber 2026",
    "1-Dex-2026",
    "Dec 25",
    "Mondy 7 Dec 2026",
    "24-26 Dec 2026",
    "12/25",
    "0226-12-01",
    "TBD",
    "#REF!",
]


@pytest.mark.parametrize("typo", TYPOS)
@pytest.mark.parametrize("line", [1, 3, 4])
@pytest.mark.parametrize("form", ["{}", "{},Name", "Name;{}"])
def test_a_mistyped_date_is_never_a_title_or_a_footnote(read, typo, line, form):
    dates = ["20260101", "20260701", "20261225"]
    dates.insert(line - 1, typo)
    with pytest.raises(ValueError, match=rf"HDAYCORP\.ERR, line {line}\b"):
        read("\n".join(map(form.format, dates)), "HDAYCORP.ERR")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no dates"),
        ("Date,Name\n", "has no dates"),
        ("20260101 A\n20260701 B\n20261301 C\n", "line 3: '20261301 C' is not a date"),
        ("2027-01-01,A\n,B\n2027-03-01,C\n", "line 2: the date is missing"),
        ("2027-01-01,A\n2027-03-01,B\n,C\n", "line 3: the date is missing"),
        ("2027-01-01,A\nsoon,B\n2027-03-01,C\n", "line 2: 'soon' is not a date"),
        ("2027-01-01,A\n2027-03-01,B\nC,2027-04-01\n", "line 3: this date is not in column 1"),
        ("2027-01-01,A\n2027-03-01,B\n2027-12-24 is a half day\n", "line 3 may be a holiday or a note"),
        ("A,2027-01-01\nB,2027-03-01\nStand:,2026-10-01\n", "line 3 may be a holiday or a note"),
        ("From,To\n2027-12-24,2027-12-31\n", "line 2 has two different dates"),
        ("Name,Date\nA,2027-01-01\nB,2027-03-01\nChristmas Day,\n", "line 4: the date is missing"),
        ("Name,Date\nNew Year,\nA,2027-01-01\nB,2027-03-01\n", "line 2: the date is missing"),
        ("Date,Name\n,New Year\n2027-01-01,A\n2027-03-01,B\n", "line 2: the date is missing"),
        ("2027-12-24 to Dec 31,Shutdown\n", "line 1 has two different dates"),
        ("2027-12-24 to 31,Shutdown\n", "line 1 has two different dates"),
        ("24/12/2027 - 31/12,Shutdown\n", "line 1 has two different dates"),
        ("2027-12-24 to 2027-12-31\n", "line 1 has two different dates"),
        ("25/12/2027\n12/26/2027\n", "line 1.*day first.*line 2"),
        ("27/01/01\n27/12/25\n", "four digits"),
        ("46388,New Year\n", "line 1: 46388 looks like Excel's number"),
        ('2027-01-01,"A\n2027-03-01,B\n', "line 1.*quotes"),
        ("20270101\n" * 50_001, "50,000 rows"),
        ("20270101\n" + "no date\n" * 1001, "not a list of holidays"),
        (" " * 5_000_001, "5 MB"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_faults_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"holidays\.csv.*{message}"):
        read(content)


@pytest.mark.slow
@given(
    st.sets(st.dates(date(2000, 1, 1), date(2060, 1, 1)), max_size=8),
    st.sampled_from(
        ["%Y%m%d", "%F", "%d.%m.%Y", "%m/%d/%Y", "%A %d %B %Y", "%b %d %Y", "%d-%b-%y", "%FT00:00:00"]
    ),
    st.sampled_from(["{}", "{} Closed", "{},Closed", "Closed;{}", "7\t{}\tClosed"]),
)
def test_any_spelling_in_any_layout(tmp_path_factory, days, spelling, layout):
    days = sorted({*days, date(2027, 12, 25)})
    path = tmp_path_factory.getbasetemp() / "spelled.txt"
    path.write_text("\n".join(layout.format(day.strftime(spelling)) for day in days))
    assert list(Holidays.file(path).between(*EVER)) == days


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path / "holidays.xlsx")
    return Holidays.file(path / "holidays.xlsx").between(*EVER)


def test_workbooks(tmp_path):
    rows = [["Our holidays"], [], [None, "Jour", "Fête"], [None, datetime(2027, 1, 2), "Second"]]
    rows.append([None, 20271225, "Christmas"])
    assert workbook(tmp_path, notes=[["Ask HR"]], days=rows, hidden=[[date(2020, 1, 1)]]) == BOTH
    assert len(workbook(tmp_path, this=rows, next=[[date(2028, 1, 1)], [date(2028, 7, 1)]])) == 4
    with pytest.raises(ValueError, match="sheets 'us' and 'uk'"):
        workbook(tmp_path, us=rows, uk=[[date(2027, 5, 3)], [date(2027, 8, 30)]])
    with pytest.raises(ValueError, match="sheet 'days', line 6: '20271301'"):
        workbook(tmp_path, days=[*rows, [None, 20271301, "Typo"]])


def test_a_relative_path_is_the_dag_files_even_through_a_helper(tmp_path, monkeypatch):
    dags, helpers = tmp_path / "dags", tmp_path / "helpers"
    dags.mkdir()
    helpers.mkdir()
    monkeypatch.syspath_prepend(helpers)
    (helpers / "company_days.py").write_text(
        "from airflow_delayjobs import Holidays\ndef closed(): return Holidays.file('HDAYCORP.ERR')\n"
    )
    (dags / "report.py").write_text(
        "from airflow.sdk import DAG\nfrom airflow_delayjobs import HolidayTimetable\nimport company_days\n"
        "table = HolidayTimetable(at='0900', timezone='UTC', on_holiday='skip',\n"
        "    holidays=company_days.closed())\n"
        "dag = DAG('report', schedule=table)\n"
    )
    (dags / "HDAYCORP.ERR").write_text("20270102 Second\n20271225 Christmas\n")
    table = DagBag(dags).dags["report"].timetable
    assert table.holidays_between(*EVER) == BOTH
    assert table.description == "Daily 09:00 UTC, skipping HDAYCORP.ERR holidays (through 2027)"

    (dags / "HDAYCORP.ERR").write_text("20270102\n20271225\n20271301\n")
    [error] = DagBag(dags).import_errors.values()
    assert f"{dags / 'HDAYCORP.ERR'}, line 3" in error


def test_names_with_numbers_are_no_ranges(read):
    names = ["July 4th", "2nd Christmas Day", "1st Monday in September", "A day off", "Day 2"]
    days = ["20270704", "20271226", "20270906", "20270907", "20270908"]
    assert sorted(read("\n".join(map(" ".join, zip(days, names, strict=True)))).values()) == sorted(names)


def test_a_formula_with_no_result_is_not_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([date(2027, 1, 1)])
    book.active.append(["=A1+1"])
    book.save(tmp_path / "days.xlsx")
    with pytest.raises(ValueError, match="cell A2: the formula has no stored result"):
        Holidays.file(tmp_path / "days.xlsx")


@pytest.mark.parametrize(("day", "rule"), [("2027-07-01", "skip"), ("2027-07-02", "only")])
def test_a_single_run_that_the_holidays_rule_out_is_refused(day, rule):
    with pytest.raises(ValueError, match="can never run with on_holiday"):
        HolidayTimetable(
            once=f"{day} 09:00", timezone="UTC", holidays=Holidays.country("CA"), on_holiday=rule
        )

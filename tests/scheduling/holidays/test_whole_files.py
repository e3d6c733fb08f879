"""A list is read whole, or refused with the argument that settles it."""

import json
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import Holidays

SHUTDOWN = dict.fromkeys([date(2027, 12, 28), date(2027, 12, 29), date(2027, 12, 30)], "Shutdown")


def days_from(first, count):
    return [first + timedelta(days=ahead) for ahead in range(count)]


def day_by_day(days):
    return "date,day_off\n" + "".join(f"{day},{int(day.day == 1)}\n" for day in days)


@pytest.fixture
def read_sheet(read, tmp_path):
    def read_sheet(*rows, **options):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "book.xlsx")
        return read((tmp_path / "book.xlsx").read_bytes(), **options)

    return read_sheet


@pytest.mark.parametrize(
    "days",
    [
        days_from(date(2027, 1, 1), 365),
        days_from(date(2027, 10, 1), 92),
        [day for day in days_from(date(2027, 7, 1), 365) if day.weekday() < 5],
    ],
)
def test_a_row_for_each_day_needs_keep(read, days):
    with pytest.raises(ValueError, match="keep="):
        read(day_by_day(days))
    kept = read(day_by_day(days), keep=lambda row: row["day_off"] == "1")
    assert list(kept) == [day for day in days if day.day == 1]


def test_most_days_of_a_year_count_only_if_keep_says_so(read):
    year = days_from(date(2027, 7, 1), 365)
    weekdays, weekends = ([day for day in year if (day.weekday() < 5) == kind] for kind in (True, False))
    with pytest.raises(ValueError, match=r"most days of the year from 2027-07-01.*keep="):
        read("\n".join(map(str, weekdays)))
    with pytest.raises(ValueError, match="most days"):
        read("Shutdown,2027-12-28,2028-12-30", end_column=3)
    assert list(read("\n".join(map(str, weekdays)), keep=lambda row: True)) == weekdays
    assert list(read("\n".join(map(str, weekends)))) == weekends


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        (lambda row: row["day_off"], "line 3: keep= returned the text '0'"),
        (lambda row: row["day_off"] != 0, "keeps every day"),
        (lambda row: row["day_off"] == 1, "each cell as text"),
        (lambda row: row["off"], "line 2: keep= failed with KeyError.*'day_off'"),
        ("day_off", "must be a function"),
    ],
)
def test_a_mistaken_keep_is_named(read, keep, message):
    with pytest.raises(ValueError, match=message):
        read(day_by_day(days_from(date(2027, 1, 1), 365)), keep=keep)


def test_keep_sees_the_same_cells_in_csv_and_excel(read, read_sheet):
    seen = []

    def keep(row):
        seen.append(row)
        return True

    read("Our holidays\n#,Date,Off,Note\n1,2027-01-01,TRUE,\n", keep=keep)
    read_sheet(["#", "Date", "Off", "Note"], [1, date(2027, 1, 1), True], keep=keep)
    read("2027-01-01,QC", keep=keep)
    cells = {"#": "1", "Date": "2027-01-01", "Off": "TRUE", "Note": ""}
    assert seen == [cells, cells, {1: "2027-01-01", 2: "QC"}]


def test_keep_finds_a_heading_whatever_its_case(read):
    content = "DATE,Day Off\n2027-01-01,1\n2027-01-02,0"
    assert list(read(content, keep=lambda row: row["day_off"] == row.get("DAY OFF") == "1")) == [
        date(2027, 1, 1)
    ]


def test_rows_left_out_may_be_faulty_and_still_show_the_date_order(read):
    content = "Date,Office\n01/07/2027,CA\n25/12/2027,US\nTBD,US\n"
    assert list(read(content, keep=lambda row: row["Office"] == "CA")) == [date(2027, 7, 1)]


@pytest.mark.parametrize(
    "content",
    [
        "[2027-01-01, 2027-03-26, 2027-12-24]",
        "[01/01/27, 26/03/27, 24/12/27]",
        "2027-12-28,Shutdown,30 Dec",
        "Summer holidays,late July\nEve,2027-12-24",
        "Holiday,late December\nEve,2027-12-24",
        "Eve,2027-12-24\nTotal eclipse,to be confirmed",
        "holidays = [2027-01-01, 2027-03-26]",
        "holidays = [2027-01-01,\n2027-03-26,\n2027-12-24]",
        "Closed on 2027-01-01, 2027-03-26",
        "2027-01-01 New Year 2027-03-26 Good Friday",
        "20271224 Shutdown until 31 Dec 2027",
        "2027-12-24,Shutdown (to 2027-12-31)",
        "24 Dec 2027 and 27 Dec,Christmas",
        "2027-01-01\nGood Friday 2027-03-26\n2027-12-24",
        "2027-01-01\n2027-03-26\nChristmas 2027-12-24",
        "2027-01-01\n2027-03-26\nChristmas to be confirmed",
        "first of January\n2027-03-26\n2027-12-24",
    ],
)
def test_no_date_on_a_line_is_passed_over(read, content):
    with pytest.raises(ValueError, match=r"line \d"):
        read(content)


def test_a_name_may_say_which_day_it_stands_for(read):
    assert list(read("20271227 In lieu of Saturday 25 Dec 2027")) == [date(2027, 12, 27)]


@pytest.mark.parametrize(
    "cell",
    [
        "to be confirmed",
        "first of January",
        "24 & 27 Dec 2027",
        "soon",
        "date varies",
        "date TBC",
        "Datum folgt",
        "",
    ],
)
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("form", ["{1},{0}", "{0},{1}"])
@pytest.mark.parametrize("header", [[], [("Date", "Name")]])
def test_a_holiday_with_no_date_is_refused_in_any_row(read, cell, place, form, header):
    rows = [("2027-03-26", "Good Friday"), ("2027-07-01", "Canada Day")]
    rows.insert(place, (cell, "Christmas"))
    with pytest.raises(ValueError, match=rf"line {len(header) + place + 1}\b"):
        read("\n".join(form.format(*row) for row in header + rows))


@pytest.mark.parametrize(
    "header",
    [
        "Holiday,When",
        "x,Date of the public holiday",
        "HOL_NM,HOL_DT",
        "x,HOLDATE",
        "Wat,Datum (dd-mm-jjjj)",
        "Праздник,Дата",
        "祝日,日付",
        ",date",
    ],
)
def test_headers_in_many_forms(read, header):
    note = "If a holiday falls on a Saturday, the Friday before is off."
    assert read(f"Company,Acme\n{header}\nEve,2027-12-24\n* Half days, too\nTotal,1\n{note}") == {
        date(2027, 12, 24): "Eve"
    }


def test_an_unknown_header_is_settled_by_naming_it(read):
    with pytest.raises(ValueError, match="If it is the header, give date_column='Noiz'"):
        read("Acme,Bilbao\nJaia,Noiz\nEve,2027-12-24")
    assert read("Jaia,Noiz\nEve,2027-12-24", date_column="Noiz") == {date(2027, 12, 24): "Eve"}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Shutdown;28.12.2027;30.12.2027", {"date_column": 2, "end_column": "3"}),
        ("Name,From,To\nShutdown,28 Dec 2027,30 Dec 2027", {"end_column": " to"}),
        ("Name,From,To\nShutdown,2027-12-28,2027-12-29\nShutdown,2027-12-30,", {"end_column": "To"}),
        ("Name,From,To\nShutdown,2027-12-28T00:00:00Z,2027-12-31T00:00:00Z", {"end_column": "To"}),
        ("Name,From,To\nShutdown,2027-12-28 00:00,2027-12-30 23:59", {"end_column": "To"}),
        ("Name,From,To\nShutdown,12/28/2027 12:00 AM,12/30/2027 12:00 PM", {"end_column": "To"}),
        (
            "Subject,Start Date,Start Time,End Date,End Time,Reminder Date\n"
            "Shutdown,12/28/2027,12:00:00 AM,12/31/2027,12:00:00 AM,12/27/2027",
            {"date_column": "Start Date", "end_column": "End Date"},
        ),
    ],
)
def test_ranges(read, content, options):
    with pytest.raises(ValueError, match=r"date_column=.*end_column="):
        read(content)
    assert read(content, **options) == SHUTDOWN


@pytest.mark.parametrize(
    "end",
    [
        [date(2027, 12, 30)],
        [datetime(2027, 12, 31)],
        [datetime(2027, 12, 30, 17)],
        [date(2027, 12, 31), time()],
    ],
)
def test_a_workbooks_last_day_goes_by_the_time_that_it_shows(read_sheet, end):
    assert read_sheet(["Shutdown", datetime(2027, 12, 28), *end], end_column=3) == SHUTDOWN


@given(st.dates(date(2000, 1, 1), date(2060, 1, 1)), st.integers(1, 60), st.sampled_from(["%F", "%d.%m.%Y"]))
def test_a_range_is_its_days_however_its_end_is_written(tmp_path_factory, first, count, form):
    *days, after = days_from(first, count + 1)
    path = tmp_path_factory.getbasetemp() / "range.csv"
    for end in (f"{days[-1]:{form}}", f"{after:{form}} 00:00"):
        path.write_text(f"{first:{form}};{end}")
        assert list(Holidays.file(path, date_order="dmy", end_column=2).between(first, after)) == days


def test_columns_side_by_side(read):
    content = "closed,half_day\n,2027-03-25\n2027-12-25,2027-12-24\n2028-01-01,\n,2027-12-31\n"
    with pytest.raises(ValueError, match="date_column="):
        read(content)
    assert list(read(content, date_column="closed")) == [date(2027, 12, 25), date(2028, 1, 1)]
    assert [day.day for day in read(content, date_column="half_day")] == [25, 24, 31]


def test_a_named_holiday_with_nothing_in_the_chosen_column_needs_keep(read):
    content = "Name,Date,Observed\nNew Year,2027-01-01,\nChristmas,2027-12-25,2027-12-27\n"
    with pytest.raises(ValueError, match=r"line 2.*keep="):
        read(content, date_column="Observed")
    found = read(content, date_column="Observed", keep=lambda row: row["Observed"] != "")
    assert found == {date(2027, 12, 27): "Christmas"}


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("A,2027-12-28,2027-12-27", {"end_column": "To"}, "line 2 ends before it starts"),
        ("A,2027-12-28,30 Dec", {"end_column": "To"}, "line 2: '30 Dec' is not a date"),
        ("A,1927-12-28,2127-12-30", {"end_column": "To"}, "50,000 days"),
        ("A,2027-12-28", {"end_column": "Until"}, "no heading 'Until'.*'Name', 'From', 'To'"),
        ("A,2027-12-28", {"end_column": 4}, "no column 4"),
        ("A,2027-12-28", {"end_column": 2, "date_column": "From"}, "column of first days"),
        ("A,2027-12-28", {"date_column": "Name"}, "no dates in date_column='Name'"),
        ("A,2027-12-28", {"date_column": 0}, "number from 1"),
        ("A,2027-12-28,2027-12-30,2027-01-01", {"end_column": "To"}, "several columns of dates"),
    ],
)
def test_faults_of_named_columns(read, row, options, message):
    with pytest.raises(ValueError, match=message):
        read(f"Name,From,To\n{row}", **options)


@pytest.mark.parametrize(
    "data", [["2027-01-01"], [20270101, 20271225], {"2027-01-01": "New Year"}, [{"date": "2027-01-01"}]]
)
@pytest.mark.parametrize("indent", [None, 2])
def test_json_is_named(read, data, indent):
    with pytest.raises(ValueError, match=r"is JSON.*Holidays\.dates"):
        read(json.dumps(data, indent=indent))


def test_an_error_cell_is_not_an_empty_one(read_sheet):
    with pytest.raises(ValueError, match="line 2: '#REF!' is not a date"):
        read_sheet([date(2027, 1, 1)], ["#REF!"])


def test_the_limit_on_cells_is_for_all_sheets_together(tmp_path):
    book = openpyxl.Workbook()
    for _ in range(50):
        book.create_sheet().cell(2000, 900, "stray")
    book.save(tmp_path / "sparse.xlsx")
    with pytest.raises(ValueError, match="2,000,000 cells in all"):
        Holidays.file(tmp_path / "sparse.xlsx")

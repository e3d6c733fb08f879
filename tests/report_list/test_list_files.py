"""A list's headings, and the cells that a file or Excel has changed."""

import csv
import json
from datetime import time

import pytest
import xlsxwriter

from airflow_delayjobs.report_list.reader import CatalogFile
from airflow_delayjobs.report_list.validation import check_reports


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None):
        (tmp_path / "list.csv").write_text(text, encoding="utf-8")
        return CatalogFile(tmp_path / "list.csv", columns=columns).rows()

    return read


def with_column(heading, *cells):
    rows = [f'{code},A,sales,09:00,"{cell}"' for code, cell in enumerate(cells)]
    return "\n".join([f"code,name,source,at,{heading}", *rows])


def mend_for(read, text, columns=None):
    with pytest.raises(ValueError, match=r"list\.csv, line \d") as refusal:
        read(text, columns)
    return json.loads(str(refusal.value).rpartition("columns=")[2])


def test_one_mapping_settles_a_whole_header_and_keeps_what_was_given(read):
    text = "Our reports\nReport ID,Report name,Input,Time,Run days,Frequency\n1,A,sales,9h,mon,Weekly"
    mend = mend_for(read, text, {"Input": "source"})
    assert list(mend.values()) == ["source", "code", "name", "at", "days"]
    [row], _ = check_reports(read(text, mend), ["sales"], None)
    assert (row.report.code, row.timing.id, row.report.extra["Frequency"]) == ("1", "0900_mon", "Weekly")


def test_a_column_that_switches_off(read):
    text = with_column("Disabled", "Y", "", "no", "disabled", "maybe")
    rows, [bad] = check_reports(read(text, {"disabled": "inactive"}), ["sales"], None)
    assert ([row.report.code for row in rows], bad.code) == (["1", "2"], "4")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Notes": "note"}, "maps 'Notes' to 'note'"),
        (["Notes"], "columns must map"),
        ({"Run days": "days"}, "'Run days', which is not there"),
        ({"Notes": "query", "name": "query"}, "two columns are called 'query'"),
        ({"Notes": "name"}, "two columns are called 'name'"),
    ],
)
def test_bad_columns(read, columns, message):
    with pytest.raises(ValueError, match=message):
        read(with_column("Notes", "x"), columns)


def test_optional_columns_are_fields_and_extra_too(read):
    extra = {"Day(s)": "M-F", "Business days": "1", "Time zone": "UTC", "Language": "fr", "By": "10h"}
    extra |= {"DAG ID": "sales", "task_id": "send"}
    text = f"code,name,at,{','.join(extra)}\n1,A,9h,{','.join(extra.values())}"
    [row], _ = check_reports(read(text), ["sales"], None)
    assert row.report.extra == extra
    assert (row.timing.id, str(row.promised[0])) == ("0900_mon-fri_business-day_1_UTC", "10:00")
    assert (row.language, row.dag_id, row.task_id, row.sources) == ("fr", "sales", "send", ())


@pytest.mark.parametrize(
    ("header", "line", "code"),
    [
        ("code,name,source,at", "7,Sales, East,sales,9h", "7"),
        ("code;name;source;at", '7;"Sales;sales;9h', "7"),
        ("code,name,source,at", '"7,Sales,sales,9h', ""),
        ("name,code,source,at", "Sales,7,sales,9h,10h", "7"),
        ("name,code,source,at", "Sales, East,7,sales,9h", ""),
    ],
)
def test_a_broken_line_keeps_its_code_where_that_is_sure(read, header, line, code):
    sound = header.replace("source", "sales").replace("at", "9h")
    rows, [bad] = check_reports(read("\n".join([header, sound, line])), ["sales"], None)
    assert (len(rows), bad.code) == (1, code)


@pytest.mark.parametrize(
    ("times", "read_as"),
    [([9, 9.3, 14.05, 9.5], ["0900", "0930", "1405"]), ([900, 15], ["0900"])],
)
def test_times_that_excel_made_numbers_of(tmp_path, times, read_as):
    with xlsxwriter.Workbook(tmp_path / "list.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["code", "name", "source", "at", "by", "monthdays"])
        for line, at in enumerate(times, 1):
            sheet.write_row(line, 0, [line, "A", "sales", at, "", 15])
            sheet.write_number(line, 4, 26 / 24, book.add_format({"num_format": "[h]:mm"}))
    rows, [bad] = check_reports(CatalogFile(tmp_path / "list.xlsx").rows(), ["sales"], None)
    assert [row.timing.id for row in rows] == [f"{at}_day_15" for at in read_as]
    assert {(row.promised[0].days, row.promised[0].clock) for row in rows} == {(1, time(2))}
    assert f"at='{times[-1]}' is not a time" in bad.problem


HEADER = ["code", "name", "source", "at"]


def workbook(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name == "Hidden":
                book.worksheets()[0].activate()
                sheet.hide()
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
    return path


@pytest.mark.parametrize(
    "before",
    [
        {"Read me": [["Fill in the next sheet."], ["code", "What it is known by"], ["at", "When it is due"]]},
        {"Read me": [["For example:"], HEADER, ["X", "Example", "sales", "9h"]]},
        {
            "Cover": [["Name", "Email"], ["BI", "bi@example.com"]],
            "Hidden": [HEADER, ["X", "A", "sales", "9h"]],
        },
    ],
)
def test_the_list_is_the_first_sheet_that_is_one(tmp_path, before):
    lists = {"Reports": [HEADER, ["new", "A", "sales", "9h"]], "Old": [HEADER, ["old", "A", "sales", "9h"]]}
    [(_, report)] = CatalogFile(workbook(tmp_path / "l.xlsx", before | lists)).rows()
    assert report.code == "new"


@pytest.mark.parametrize(
    "header",
    [
        [*HEADER[:3], "Hour"],
        ["Job code", "Report name", "Data source", "When"],
        ["ID", "Title", "Feed", "Time"],
    ],
)
def test_an_old_sheet_does_not_stand_in_for_one_with_a_faulty_header(tmp_path, header):
    row = ["1", "A", "sales", "9h"]
    path = workbook(tmp_path / "l.xlsx", {"Reports": [header, row], "Old": [HEADER, row]})
    with pytest.raises(ValueError, match=r"sheet 'Reports', line 1: the list has no column .*'at'"):
        CatalogFile(path)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_times_as_sql_agent_stores_them(tmp_path, kind):
    rows = [HEADER, *([str(at), "A", "sales", at] for at in (143000, 80000, 0, "0900", 1500, 500))]
    path = tmp_path / f"l.{kind}"
    if kind == "csv":
        path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    else:
        workbook(path, {"Jobs": rows})
    good, bad = check_reports(CatalogFile(path).rows(), ["sales"], None)
    assert [row.timing.at for row in good] == [(time(14, 30),), (time(8),), (time(0),), (time(9),)]
    assert [row.code for row in bad] == ["1500", "500"]
    assert "beside 143000, the time 1500 may be 15:00 or 00:15:00" in bad[0].problem


@pytest.mark.parametrize("cell", ['"{}"', "{}"])
def test_a_cell_of_7000_addresses(read, cell):
    addresses = [f"reader.number{number}@example.com" for number in range(7000)]
    limit = csv.field_size_limit()
    text = f"code,name,source,at,recipients\n1,A,sales,9h,{cell.format('; '.join(addresses))}"
    [row], _ = check_reports(read(text), ["sales"], None)
    assert [person.address for person in row.readers] == addresses
    assert csv.field_size_limit() == limit

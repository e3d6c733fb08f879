"""The table reader that holiday lists and the report catalog share."""

from datetime import date, time

import openpyxl
import pytest

from airflow_delayjobs.common.tables import decode, is_workbook, read_bytes, text_rows, workbook_sheets


def read_table(path):
    content = read_bytes(path)
    if is_workbook(content):
        return next(workbook_sheets(content, path, merged=True))
    return text_rows(decode(content, None, path), path)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_keeps_zeros_and_line_numbers(tmp_path, separator, declared, newline):
    lines = [
        "sep=~" if declared else "",
        "code~days~note",
        "~~",
        '007~ "Mon, Thu" ~"two',
        'lines"',
        "012~Fri~",
    ]
    (tmp_path / "t.csv").write_text(newline.join(lines).replace("~", separator), newline="")
    assert [(row.line, row.cells) for row in read_table(tmp_path / "t.csv")] == [
        (2, ["code", "days", "note"]),
        (4, ["007", "Mon, Thu", "two\nlines"]),
        (6, ["012", "Fri"]),
    ]


@pytest.mark.parametrize("text", ["code;to\n1;a,b,c\n2;d,e,f\n", "code,to\n1,a;b;c\n2,d;e;f\n"])
def test_a_list_in_a_cell_is_not_taken_for_columns(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert [row.cells[0] for row in read_table(tmp_path / "t.csv")] == ["code", "1", "2"]


def test_a_workbooks_cells_keep_their_types_and_places(tmp_path):
    book = openpyxl.Workbook()
    for column, value in enumerate(["007", 12, 1.5, time(9, 30), date(2027, 1, 2), True, "#REF!"], 2):
        book.active.cell(3, column, value)
    book.save(tmp_path / "t.xlsx")
    [row] = read_table(tmp_path / "t.xlsx")
    assert row.line == 3
    assert repr(row.cells) == repr(["", "007", 12, 1.5, time(9, 30), date(2027, 1, 2), True, "#REF!"])


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_loaded(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "code", "stray"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="1,048,576 rows by 16,384 columns"):
        read_table(tmp_path / "t.xlsx")

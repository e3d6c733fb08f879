"""What a reader of the file would take for a holiday is one, and nothing else is."""

import io
import zipfile
from datetime import date
from pathlib import Path

import pytest

LIST = "Holiday,Date\nNew Year,2027-01-01\nEve,2027-12-24\n"
DAYS = {date(2027, 1, 1): "New Year", date(2027, 12, 24): "Eve"}


def as_list(name):
    return f'{LIST}"{name}",2027-12-30\n'


def as_calendar(name):
    events = "".join(
        f"BEGIN:VEVENT\nUID:{day}\nDTSTART;VALUE=DATE:{day:%Y%m%d}\nSUMMARY:{summary}\nEND:VEVENT\n"
        for day, summary in {**DAYS, date(2027, 12, 30): name}.items()
    )
    return f"BEGIN:VCALENDAR\n{events}END:VCALENDAR\n"


@pytest.mark.parametrize("form", [as_list, as_calendar])
@pytest.mark.parametrize(
    "name",
    [
        "Working day (make-up)",
        "Shortened working day",
        "Spring Festival holiday make-up workday",
        "New Year's Eve (half day)",
        "春节 补班",
        "Office reopens",
        "Next review",
        "Approved by HR",
        "Valid until",
    ],
)
def test_a_working_day_or_a_note_is_refused_and_each_advice_works(read, form, name):
    with pytest.raises(ValueError, match=r"(line 4|2027-12-30).*may be a working day or a note.*keep="):
        read(form(name))
    assert read(form(name), keep=lambda row: name not in row.values()) == DAYS
    assert len(read(form(name), keep=lambda row: True)) == 3


@pytest.mark.parametrize("form", [as_list, as_calendar])
@pytest.mark.parametrize(
    "name",
    [
        "Non-working day",
        "Нерабочий день",
        "Workers' Day",
        "Make-up holiday",
        "Day off for a working Saturday",
        "Closed - reopens on Monday",
        "Classes cancelled",
    ],
)
def test_a_day_off_may_speak_of_work(read, form, name):
    assert read(form(name)) == {**DAYS, date(2027, 12, 30): name}


@pytest.mark.parametrize("form", [as_list, as_calendar])
@pytest.mark.parametrize("name", ["Canceled: Picnic", "Picnic (cancelled)", "Picnic - CANCELLED"])
def test_a_name_that_calls_the_day_off_is_refused(read, form, name):
    with pytest.raises(ValueError, match=r"says.*Picnic.*keep="):
        read(form(name))


@pytest.mark.parametrize("status", ["Cancelled", "withdrawn", "Working day"])
def test_a_status_is_not_passed_over(read, status):
    content = (
        "Date,Name,Status,Remark\n2027-01-01,New Year,Approved,Pay goes out a working day before\n"
        f"2027-07-01,Picnic,{status},\n2027-12-24,Eve,Approved,Pay goes out a working day before"
    )
    with pytest.raises(ValueError, match=rf"line 3.*{status}.*keep="):
        read(content)
    assert read(content, keep=lambda row: row["Status"] != status) == DAYS


def test_a_status_in_the_first_column_is_no_stamp(read):
    content = "Status,Date,Name\nApproved,2027-01-01,New Year\n{},2027-12-24,Eve"
    assert read(content.format("Approved")) == DAYS
    with pytest.raises(ValueError, match="line 2 may be a holiday or a note"):
        read(content.format("Confirmed"))


def test_choosing_by_another_column_lets_no_cancelled_row_in(read):
    with pytest.raises(ValueError, match="line 2 says 'Cancelled'"):
        read("Date,Office,Status\n2027-07-01,CA,Cancelled", keep=lambda row: row["Office"] == "CA")


def ods():
    def row(day, name, shown="visible", style="plain"):
        return (
            f'<table:table-row table:visibility="{shown}">'
            f'<table:table-cell office:value-type="date" office:date-value="{day}"/>'
            f'<table:table-cell table:style-name="{style}" office:value-type="string">'
            f"<text:p>{name}</text:p></table:table-cell></table:table-row>"
        )

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "style")
    )
    content = (
        f'<office:document-content {spaces}><office:automatic-styles><style:style style:name="struck">'
        '<style:text-properties style:text-line-through-style="solid"/></style:style>'
        '</office:automatic-styles><office:body><office:spreadsheet><table:table table:name="Days">'
        '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>'
        + row("2027-01-01", "New Year")
        + row("2027-10-11", "Hidden", shown="collapse")
        + row("2027-11-11", "Struck", style="struck")
        + row("2027-12-24", "Eve")
        + "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_hidden_and_struck_rows_in_other_workbooks(read, kind):
    """withdrawn.xls has the same four rows as the ODS file, from line 1."""
    content, first = (
        (ods(), 4) if kind == "ods" else (Path(__file__).with_name("withdrawn.xls").read_bytes(), 1)
    )
    with pytest.raises(ValueError, match=f"line {first + 1} is hidden or struck"):
        read(content)
    with pytest.raises(ValueError, match=f"line {first + 2} is hidden or struck"):
        read(content, keep=lambda row: row[2] != "Hidden")
    assert read(content, keep=lambda row: row[2] not in ("Hidden", "Struck")) == DAYS


@pytest.mark.parametrize(
    "headings",
    [
        "Date 2027,Date 2028",
        "2027_date,2028_date",
        "Date 2027,2028_date",
        "FY2027,FY2028",
        "2027,2028 (provisional)",
    ],
)
def test_a_column_for_each_year_however_it_is_headed(read, headings):
    found = read(f"Fest,{headings}\nEaster,2027-03-28,2028-04-16\nVote,,2028-11-07")
    assert found == {date(2027, 3, 28): "Easter", date(2028, 4, 16): "Easter", date(2028, 11, 7): "Vote"}


def test_each_year_may_have_its_weekdays_and_one_year_may_stand_alone(read):
    content = "Name,Day 2027,Date 2027,Day 2028,Date 2028\nEve,Friday,2027-12-24,Sunday,2028-12-24"
    assert read(content) == {date(2027, 12, 24): "Eve", date(2028, 12, 24): "Eve"}
    assert read(LIST.replace("Date", "2027_date")) == DAYS


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " "])
@pytest.mark.parametrize("spelling", ["%F", "%Y%m%d", "%d/%m/%Y"])
@pytest.mark.parametrize("title", ["", "Holidays\n"])
def test_a_line_of_dates(read, separator, spelling, title):
    days = [date(2027, 1, 2), date(2027, 3, 4), date(2027, 12, 24)]
    assert list(read(title + separator.join(day.strftime(spelling) for day in days))) == days


@pytest.mark.parametrize(
    "content",
    [
        "Name,Start 2027,End 2028\nShutdown,2027-12-24,2028-01-03",
        "Name,Date 2027,Observed 2027\nChristmas,2027-12-25,2027-12-27",
        "From,To,Back\n2027-12-24,2027-12-31,2028-01-03",
        "2027-01-01, 2027-12-24 - 2027-12-31",
        "2027-12-24,2027-12-31",
        "Date,Name\n2027-12-24,Shutdown until Friday 31 Dec 2027",
        "Date,Name\n2027-12-24,Shutdown 24-31 Dec 2027",
        "Date,Name\n2027-12-24,Shutdown 2027-12-24 - 2027-12-31",
        "Date,Name\n2027-12-25,Christmas (observed 2027-12-27)",
        "Start date,Name\n2027-12-24,Shutdown (2027-12-31)",
    ],
)
def test_dates_that_may_be_a_range_or_alternatives_are_still_refused(read, content):
    with pytest.raises(ValueError, match="two different dates"):
        read(content)


@pytest.mark.parametrize(
    "name", ["Victory of 8 May 1945", "8 May 1945 Victory Day", "Bridge day (swapped with 2027-05-15)"]
)
@pytest.mark.parametrize("form", ["{0},{1}", "{1},{0}"])
def test_a_name_may_hold_a_date_beside_a_column_of_dates(read, name, form):
    rows = [("date", "name"), ("2027-01-01", "New Year"), ("2027-05-07", name)]
    found = read("\n".join(form.format(*row) for row in rows))
    assert found == {date(2027, 1, 1): "New Year", date(2027, 5, 7): name}

"""No day is lost or invented, and a refusal's advice leads to the right days."""

from datetime import date

import openpyxl
import pytest
from openpyxl.styles import Font

LIST = "Holiday,Date\nNew Year,2027-01-01\nEve,2027-12-24\n"
DAYS = {date(2027, 1, 1): "New Year", date(2027, 12, 24): "Eve"}
YEARS = "Holiday,2027,2028\nEve,2027-12-24,2028-12-24\nElection,{},2028-11-07\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Holiday,From,To\nShutdown,12/24/2027,12/31", "line 2.*'12/31' has no year.*end_column="),
        ("24.12.2027;31.12.", "'31.12.' has no year"),
        ("Holiday,Date,Observed\nIndependence,2027-07-04,Mon Jul 5", "'Mon Jul 5' has no year"),
        ("Date,Observed\n2027-07-04,5 July (Mon)", "has no year"),
        ("2027-12-24,Shutdown through Dec 31", "has no year"),
        ("20270704 Independence Day (observed July 5)", "has no year"),
        ("20271224 - 31 Shutdown", "two different dates"),
        ("Date,Name,Days\n2027-12-27,Shutdown,5", "line 2: '5' may be the holiday's length"),
        ("2027-12-27,Shutdown (2 weeks)", "length"),
        (LIST + "\nFounders Day,", "line 5: the date is missing"),
        (LIST + "\nFounders Day (US),", "line 5: the date is missing"),
        ('Xmas,"Friday, December 25, 2027"', "'Friday', but 2027-12-25 is a Saturday"),
        ("vendredi 25 décembre 2027", "is a Saturday"),
        ("2027-12-25 (Fri),Xmas", "is a Saturday"),
        ("Holiday,Day,Date\nLabor,Monday,2027-09-07", "is a Tuesday"),
        ("New Year - January 1, 2027", "line 1 has a date among other words"),
        ("A: January 1, 2027\nB: May 3, 2027\nC: December 24 - December 31, 2027", "line 3"),
        ("Valid from,2027-02-01\n\nA,2027-03-01\nB,2027-05-01", "line 1.*blank line"),
        ("A: 2027-01-01\nB: 2027-05-03\nStand: 2026-10-01", "line 3 may be a holiday or a note"),
        (YEARS.format("TBD"), "line 3: 'TBD'.*'-' if that year has none"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        "New Year: January 1, 2027\nEve: Friday, December 24, 2027",
        "Effective date,2027-02-01\n" + LIST,
        LIST.replace("\n", "\n\n"),
        LIST + "\nOffices close at noon on the day before.",
        "Date,Name,Days,Hours,State\n2027-01-01,New Year,1,7.5,MA\n2027-12-24,Eve,1/2 day,9-12,MO",
        'Date,Name,Note\n2027-01-01,New Year,"two\nlines"\n2027-12-24,Eve',
        "Fr;01.01.2027;New Year\nFr;24.12.2027;Eve",
    ],
)
def test_lists_that_leave_no_doubt(read, content):
    assert read(content) == DAYS


@pytest.mark.parametrize("note", ["Approved by HR,2027-01-15", "Next review,2028-11-15"])
def test_a_dated_footer_is_refused_and_each_advice_works(read, note):
    with pytest.raises(ValueError, match=r"line 5.*delete the blank line.*'#'.*keep="):
        read(f"{LIST}\n{note}")
    assert read(f"{LIST}\n#{note}") == DAYS
    assert read(f"{LIST}\n{note}", keep=lambda row: row["Holiday"] not in note) == DAYS


def test_blank_lines_may_part_years(read):
    assert len(read(LIST + "\nNew Year,2028-01-01")) == 3
    assert len(read(LIST + "\nA,2028-01-01\nB,2028-05-01\nC,2028-07-01")) == 5


def test_a_date_above_the_header_is_blamed_and_not_the_header(read):
    with pytest.raises(ValueError, match="begin line 1 with '#'"):
        read("Valid from,2027-02-01\n" + LIST)
    assert read("#Valid from,2027-02-01\n" + LIST) == DAYS


@pytest.mark.parametrize("none", ["", "-", "N/A"])
def test_a_holiday_that_only_some_years_have(read, none):
    eves = [date(2027, 12, 24), date(2028, 12, 24)]
    assert list(read(YEARS.format(none))) == sorted([*eves, date(2028, 11, 7)])
    assert list(read(YEARS.format(none), keep=lambda row: row["2027"] != none and row["2028"])) == eves


@pytest.mark.parametrize("hidden", [True, False])
def test_a_hidden_or_struck_row_is_refused(read, tmp_path, hidden):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("R&D")
    for day, name in [*DAYS.items(), (date(2027, 10, 11), "Columbus")]:
        sheet.append([day, name])
    sheet.row_dimensions[3].hidden = hidden
    sheet["B3"].font = Font(strike=not hidden)
    book.save(tmp_path / "book.xlsx")
    content = (tmp_path / "book.xlsx").read_bytes()
    with pytest.raises(ValueError, match=r"line 3 is hidden or struck through.*keep="):
        read(content)
    assert read(content, keep=lambda row: row[2] != "Columbus") == DAYS

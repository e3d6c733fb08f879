"""A list's days of the month and of the quarter, and the order of its dates."""

from calendar import monthrange
from datetime import UTC, date, datetime

import pytest
from airflow.sdk.definitions.context import _AIRFLOW_PARSING_CONTEXT_DAG_ID as PARSED_DAG
from airflow.sdk.definitions.context import _AIRFLOW_PARSING_CONTEXT_TASK_ID as PARSED_TASK
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from airflow_delayjobs import HolidayTimetable, Report, report_dags
from airflow_delayjobs.admin.forecast.fast_paths import count_min_runs
from airflow_delayjobs.catalog.list_loader import SavedList
from tests.catalog.test_row_schedules import ARGUMENTS, days_in_2027, read

NO_HOLIDAYS = {"holidays": None, "on_holiday": None}


@pytest.fixture
def file(tmp_path):
    def write(headings, *lines):
        rows = [f"r{number},A,sales,9h,{line}" for number, line in enumerate(lines)]
        (tmp_path / "l.csv").write_text("\n".join([f"code,name,source,at,{headings}", *rows]))
        return tmp_path / "l.csv"

    return write


@pytest.mark.parametrize(
    ("headings", "line", "days"),
    [
        ("days,start", "Monthly,2027-10-15", "10-15 11-15 12-15"),
        ("days,start,end", "Every month,2027-01-31,2027-04-30", "01-31 02-28 03-31 04-30"),
        ("days,start,months", "Monthly,2027-01-30,Feb-Mar", "02-28 03-30"),
        ("days,monthdays,months", "Monthly,5,Feb-Mar", "02-05 03-05"),
        ("days,Frequency,start", ",Monthly,2027-10-15", "10-15 11-15 12-15"),
        ("days,Frequency,start", "Monthly,Monthly,2027-11-15", "11-15 12-15"),
        ("days", "Last day of quarter", "03-31 06-30 09-30 12-31"),
        ("days", "End of quarter", "03-31 06-30 09-30 12-31"),
        ("days", "Quarter-end", "03-31 06-30 09-30 12-31"),
        ("days", "1st of quarter", "01-01 04-01 07-01 10-01"),
        ("days", "First Monday of each quarter", "01-04 04-05 07-05 10-04"),
        ("days,start", "Last business day of the quarter,2027-05-01", "06-30 09-30 12-31"),
        ("days,Frequency", "End of quarter,Quarterly", "03-31 06-30 09-30 12-31"),
        ("days,months", 'End of quarter,"Jan, Apr, Jul, Oct"', "01-31 04-30 07-31 10-31"),
        ("days,end", "30th of month,2027-03-31", "01-30 02-28 03-30"),
        ("days,start", '"Quarterly, 31st",2027-03-01', "03-31 06-30 09-30 12-31"),
        ("days,start", '"Yearly, 30th",2027-02-01', "02-28"),
        ("days,start", "Quarterly,2026-11-30", "02-28 05-30 08-30 11-30"),
        ("monthdays,months", '"30, 31",Feb-Apr', "02-28 03-30 03-31 04-30"),
        ("monthdays,months", "30,Feb", "02-28"),
        ("monthdays,months", "-31,Jan-Feb", "01-01 02-01"),
        ("monthdays,days,months", "31,mon-fri,Feb-Apr", "03-31 04-30"),
        ("days", "5th Sunday", "01-31 05-30 08-29 10-31"),
        ("cron,end", "0 9 30 * *,2027-03-31", "01-30 03-30"),
    ],
)
def test_the_days_of_a_row(file, headings, line, days):
    path = file(headings, line)
    if "cron" in headings:
        path.write_text(path.read_text().replace("9h", ""))
    assert days_in_2027(read(path, **NO_HOLIDAYS)) == days


@pytest.mark.parametrize(
    ("headings", "line", "why"),
    [
        ("days", "Monthly", "its first day in start"),
        ("days", "31st of quarter", "does not say on which days"),
        ("days", "1st and last day of quarter", "does not say on which days"),
        ("days,months", "End of quarter,Jan-Feb", "not 3 months apart"),
        ("days,Frequency", "End of quarter,Monthly", "not how often"),
        ("days,Frequency,start", "Mon,Monthly,2027-01-04", "1st of month"),
        ("days,Frequency,start", ",Twice a month,2027-01-04", "not how often"),
    ],
)
def test_a_bad_row_says_why(file, headings, line, why):
    _, good, [bad], _ = read(file(headings, line))
    assert good == [] and why in bad.problem


def timetable_of(**cells):
    catalog, [row], _, _ = read([Report("a", "A", "sales", "09:00", **cells)], **NO_HOLIDAYS)
    return catalog.dag_id(row.timing), catalog.timetable(row.timing)


def test_a_row_keeps_its_dag_id_and_says_what_it_does_in_a_short_month():
    dag_id, timetable = timetable_of(days="30th of month")
    assert dag_id == "shop_0900_day_30"
    assert timetable.summary == "The 30th day of the month (or last day) 09:00 America/Toronto"
    own = HolidayTimetable(timezone="America/Toronto", at="09:00", monthdays=28)
    assert timetable_of(days="28th of month")[1] == own


def test_a_timetables_own_day_and_a_stored_one_still_skip_a_short_month():
    stored = {"version": 1, "timezone": "UTC", "at": [32400], "monthdays": [30]}
    assert HolidayTimetable(timezone="UTC", at="09:00", monthdays=30).serialize() == stored
    assert HolidayTimetable.deserialize(stored).summary == "The 30th day of the month 09:00 UTC"
    year = tuple(datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2027, 2028))
    assert count_min_runs(stored, UTC, year, 99) + 1 == 11


@seed(1)
@settings(max_examples=40)
@given(st.sets(st.integers(26, 31), min_size=1), st.integers(2027, 2032))
def test_each_month_has_its_days_once_and_the_forecast_counts_them(monthdays, year):
    catalog, [row], _, _ = read(
        [Report("a", "A", "sales", "09:00", monthdays=list(monthdays))], **NO_HOLIDAYS
    )
    expected = {
        date(year, month, min(day, monthrange(year, month)[1])) for month in range(1, 13) for day in monthdays
    }
    dues = catalog.due_times(row.timing, date(year, 1, 1), date(year, 12, 31))
    assert [due.date() for day in dues.values() for due in day] == sorted(expected)
    timetable = catalog.timetable(row.timing)
    span = tuple(datetime(one, 1, 1, tzinfo=timetable.timezone).timestamp() for one in (year, year + 1))
    assert count_min_runs(timetable.serialize(), timetable.timezone, span, 999) + 1 == len(expected)


@pytest.mark.parametrize(("other", "start"), [("30/06/2027", "2027-01-04"), ("6/30/2027", "2027-04-01")])
def test_the_parser_a_worker_and_the_saved_list_agree_on_the_order(file, monkeypatch, other, start):
    path = file("start,end", "04/01/2027,", f",{other}")
    catalog, good, bad, _ = read(path)
    [timing] = [row.timing for row in good if row.report.code == "r0"]
    assert (timing.start, bad) == (start, [])

    saved, _ = catalog.validate_rows(SavedList.from_rows(catalog.listing.read("")).rows()[:1])
    assert saved[0].timing == timing

    monkeypatch.setenv(PARSED_DAG, f"shop_0900_daily_from_{start}")
    monkeypatch.setenv(PARSED_TASK, "r0")
    built = []
    report_dags(path, **ARGUMENTS, task_args=lambda report: built.append(report.code) or {})
    assert built == ["r0"]  # Had its row given another DAG id, the worker would have built the whole list.


@pytest.mark.parametrize(
    "others", [[], ["2027-06-30"], ["06/06/2027"], ["31/06/2027"], ["30/06/27"], ["30/06/2027", "06/30/2027"]]
)
def test_a_date_stays_ambiguous_unless_the_list_shows_one_order(file, others):
    _, _, bad, _ = read(file("start", "04/01/2027", *others))
    assert bad[0].code == "r0"
    assert "may be 2027-01-04 or 2027-04-01" in bad[0].problem and "neither order, or both" in bad[0].problem


@seed(1)
@settings(max_examples=40)
@given(
    st.lists(st.dates(date(2027, 1, 1), date(2040, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]),
)
def test_a_list_in_one_order_reads_back(days, spelling):
    days = [*days, date(2027, 6, 30)]
    reports = [
        Report(f"r{n}", "A", "sales", "9h", start=day.strftime(spelling)) for n, day in enumerate(days)
    ]
    starts = {row.report.code: row.timing.start for row in read(reports).good}
    assert starts == {f"r{n}": str(day) for n, day in enumerate(days)}

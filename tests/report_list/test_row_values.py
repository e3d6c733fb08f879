"""A row's cells, as people type them, and what makes a row bad."""

import re
from datetime import UTC, date, datetime, time
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import Holidays, HolidayTimetable, Report
from airflow_delayjobs.common.time.walltime import DayClock
from airflow_delayjobs.report_list.validation import check_reports
from airflow_delayjobs.scheduling.recurrence import Recurrence
from airflow_delayjobs.scheduling.schedule import Schedule

ZONE = "America/Toronto"


def check(policy="skip", options=None, **cells):
    report = Report(**{"code": "1", "name": "A", "source": "sales", "at": "09:00", **cells})
    return check_reports([("row", report)], ["sales", "stock"], policy, timezone=ZONE, **(options or {}))


def good(*arguments, **cells):
    rows, bad = check(*arguments, **cells)
    assert bad == []
    return rows[0]


def problem(*arguments, **cells):
    rows, [bad] = check(*arguments, **cells)
    assert (rows, bad.code) == ([], "1")
    return bad.problem


def first_runs(count, policy, **cells):
    """From 2027 on, whose first day is a Friday and a holiday."""
    calendar = {"timezone": ZONE, "holidays": Holidays.dates(["2027-01-01"]), "on_holiday": policy}
    timetable = HolidayTimetable(**good(policy, **cells).timing.arguments(calendar))
    recurrence = Recurrence(Schedule.from_json(timetable.serialize()))
    runs, due = [], int(datetime(2027, 1, 1, tzinfo=UTC).timestamp())
    for _ in range(count):
        due = recurrence.first_from(due + 1)
        runs.append(datetime.fromtimestamp(due, ZoneInfo(ZONE)))
    return runs


DAYS = {
    "daily": ["", "Daily", "Every day", "each day", "SMTWTFS", "M-Su", "Nightly", "Every 1 day(s)"],
    "mon-fri": ["M-F", "m – f", "Every weekday", "Week days", "MTWTF", "MTWRF", "MTWThF", "Business days"],
    "mon_wed_fri": ["MWF", "M/W/F", "M, W, F", "M-W-F", "MoWeFr", ["mon", "W", "fri"]],
    "tue_thu": ["TTh", "TuTh", "T/Th", "TR", "Every Tuesday and Thursday"],
    "mon": ["Every Monday", "Mondays only", "Weekly on Monday", "Weekly (Mon)", "on\xa0Monday"],
    "fri": ["Every 1 week(s) on Friday"],
    "mon-thu": ["M-Th"],
    "day_1": ["1st of month", "1st", "First day of the month", "Monthly on the 1st", "1st of every month"],
    "day_1_15_last": ["1st, 15th and last", "15th, 1st, and last day of each month"],
    "day_last": ["Last day of month", "Month end", "Every 1 month(s) on the last day", "End of the month"],
    "business-day_last": ["Last business day", "last working day of the month", "Every last workday"],
    "business-day_3": ["3rd business day", "Third business day of month"],
    "mon_day_8-14": ["2nd Monday", "Every second Monday of the month"],
    "fri_day_last7-last": ["Last Friday of month"],
}


@pytest.mark.parametrize(("days", "named"), [(one, named) for named, typed in DAYS.items() for one in typed])
def test_days(days, named):
    assert good(days=days).timing.id == f"0900_{named}"


@pytest.mark.parametrize(
    "days",
    [
        *("T", "M", "W", "MT", "M-S", "Mth", "Weekly", "Monthly", "1", "1-5", "last", "32nd", "6th Monday"),
        *("Every 2nd Monday", "Every 2nd day", "Mon, 1st", "M-F except Wed", ","),
        *("Every 1 week(s)", "Bimonthly", "Every other"),
        *("Last weekday", "45th day of quarter", "1st of March", "Every", "Biweekly Monday", "2nd last day"),
    ],
)
def test_days_that_could_mean_two_things_are_refused(days):
    assert f"days={days!r} does not say" in problem(days=days)


@pytest.mark.parametrize(
    ("policy", "cells", "days"),
    [
        ("ignore", {"days": "Business days"}, [(1, 4), (1, 5)]),
        ("ignore", {"days": "M-F"}, [(1, 1), (1, 4)]),
        ("skip", {"business_days": "1"}, [(1, 4), (2, 1)]),
        ("skip", {"business_days": 1, "days": "Business days"}, [(1, 4), (2, 1)]),
        ("skip", {"days": "Last business day"}, [(1, 29), (2, 26)]),
        ("next", {"days": "1st of month"}, [(1, 4), (2, 1)]),
        ("skip", {"monthdays": "15th & last"}, [(1, 15), (1, 31)]),
        ("skip", {"monthdays": "1-7", "days": "tue"}, [(1, 5), (2, 2)]),
        ("skip", {"monthdays": "5., 15.0"}, [(1, 5), (1, 15)]),
        ("skip", {"monthdays": [-2]}, [(1, 30), (2, 27)]),
        ("skip", {"days": "Last Friday"}, [(1, 29), (2, 26)]),
    ],
)
def test_the_days_on_which_a_row_runs(policy, cells, days):
    assert [run.date() for run in first_runs(2, policy, **cells)] == [date(2027, *day) for day in days]


def test_business_days_without_holidays_are_weekdays():
    assert good(None, days="Business days").timing.id == "0900_mon-fri"
    assert good("next", {"has_holidays": False}, days="Business days").timing.id == "0900_mon-fri"


def test_a_zone_of_its_own_gets_its_own_dag():
    assert good(timezone=ZONE).timing == good().timing
    assert good(timezone="Europe/Paris").timing.id == "0900_daily_Europe-Paris"
    assert first_runs(1, "skip", timezone="Europe/Paris")[0].time() == time(3)


@pytest.mark.parametrize(
    ("at", "named"),
    [
        *[(at, "0900") for at in ("9.00", "09.00", "9h", "9 H", "9h00", "9.00 am", "9.00 Uhr", time(9))],
        *[(at, "2130") for at in ("21.30", "21.3", "9.30 p.m.", "21 h 30", "21:30h")],
        *[(at, "1200") for at in ("noon", "12 Noon", "12:00 noon")],
        *[(at, "0800") for at in ("08:00:00.0000000", "1899-12-30 08:00:00", "1900-01-01T08:00:00.000")],
        *[(at, "0800") for at in ("12/30/1899 8:00:00 AM", "8am daily", "8am ET", "8:00 (Eastern Time)")],
        ("9am and noon every day", "0900_1200"),
        ("9h and 14.15", "0900_1415"),
        ([time(14), "9h"], "0900_1400"),
    ],
)
def test_times(at, named):
    assert good(at=at).timing.id == f"{named}_daily"


@pytest.mark.parametrize(
    ("at", "named"),
    [
        *[(at, "0900_mon") for at in ("Monday 9am", "Every Monday at 9:00", "9am on Mondays", "Mon @ 0900")],
        ("Mon-Fri, 9:00 AM, 3:00 PM", "0900_1500_mon-fri"),
        ("1st of month 9h", "0900_day_1"),
        *[(at, "0900_daily_UTC") for at in ("09:00 UTC", "9am (utc)", "09:00:00Z")],
        ("Friday 17:00 Europe/Paris", "1700_fri_Europe-Paris"),
    ],
)
def test_days_and_a_zone_beside_the_time(at, named):
    assert good(at=at).timing.id == named


@pytest.mark.parametrize(
    "at",
    [
        *("9", "9.5", "9.75", "0.25", "0.375", "24h", "1.2.27", "", "afternoon", "Monday 9"),
        *("2027-03-01 08:00:00", "Mon 9am Thu 2pm", "Mon 9am Thu", "9-10am", "9:00 FR", "Weekly 9am"),
        *("9am except Monday", "after 9am"),
    ],
)
def test_times_that_could_mean_two_things_are_refused(at):
    assert f"at={at!r} is not a time" in problem(at=at)


def test_midnight_is_refused_as_ambiguous():
    assert "at='midnight' is ambiguous. Write '23:59'" in problem(at="midnight")


@given(st.times(), st.sampled_from(["{0:02}.{1:02}", "{0}h{1:02}", "{0} h {1:02}", "{0:02}{1:02}"]))
def test_any_time_reads_back(clock, spelling):
    assert good(at=spelling.format(clock.hour, clock.minute)).timing.at == (time(clock.hour, clock.minute),)


@given(st.sets(st.integers(0, 6), min_size=1), st.sampled_from(["", "/", " "]))
def test_initials_are_read_rightly_or_refused(days, between):
    rows, bad = check(days=between.join("MTWTFSS"[day] for day in sorted(days)))
    assert bad or rows[0].timing.weekdays == tuple(sorted(days))


def test_promises_pair_with_times_in_the_order_typed():
    assert good().promised == ()
    assert good(by="10h").promised == (DayClock(0, time(10)),)
    row = good(at="22:00, 9:00", by="+1 02:00, 9.30")
    assert (row.timing.at, [*map(str, row.promised)]) == ((time(9), time(22)), ["09:30", "+1 02:00"])


def test_a_watched_dag_needs_no_source():
    row = good(source="", dag_id="sales_daily", task_id="mail.send")
    assert (row.sources, row.dag_id, row.task_id) == ((), "sales_daily", "mail.send")
    assert good(dag_id="sales_daily").sources == ("sales",)


@pytest.mark.parametrize(
    ("typed", "language"),
    [(None, ""), ("FR", "fr"), ("fr-CA", "fr"), ("German", "de"), ("French", "fr"), ("Français", "fr")],
)
def test_languages(typed, language):
    assert good(language=typed).language == language


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"by": "08:00"}, "or '+1 08:00' for the day after"),
        ({"by": "09:00"}, "is not after at='09:00'"),
        ({"by": "17:00", "at": "9h, 15h"}, "one time for each time in at (09:00, 15:00)"),
        ({"by": "10h, 11h", "at": "9h, 9h"}, "one time for each"),
        ({"by": "Ann"}, "by='Ann' is not a time"),
        ({"monthdays": 0}, "monthdays=0 does not name"),
        ({"monthdays": "1", "business_days": "1"}, "either days of the month or business days"),
        ({"monthdays": "2", "days": "1st"}, "disagree"),
        ({"days": "Business days", "on_holiday": "ignore"}, "leaves holidays out"),
        ({"timezone": "Paris"}, "timezone='Paris' is not a time zone"),
        ({"language": "it"}, "language='it' is not one of"),
        ({"task_id": "send"}, "needs the dag_id"),
        ({"dag_id": "a, b"}, "dag_id='a, b' is not one Airflow id"),
        ({"dag_id": "a", "source": "sails"}, "source='sails'"),
    ],
)
def test_bad_rows(cells, message):
    assert message in problem(**cells)


def test_a_row_due_after_its_sources_until_is_bad():
    options = {"deadlines": {"sales": DayClock(1, time(2)), "stock": DayClock(0, time(12))}}
    assert good("skip", options, at="22:00")
    assert good("skip", options, at="12:00", source="stock")
    assert good("skip", options, at="15:00", source="stock", dag_id="other")
    message = problem("skip", options, at="9h, 15h", source="SALES + STOCK")
    assert "at='15:00' is after until='12:00' of the source 'stock'" in message


def test_any_code_has_a_task_id_of_its_own():
    codes = ["RPT 001", "RPT/001", "RPT_001", "a..b", "wait  x", "0042", "é.1-x"]
    rows = [(code, Report(code, "A", "sales", "9h")) for code in codes]
    found, bad = check_reports(rows, ["sales"], None)
    ids = [EmptyOperator(task_id=row.own_task_id).task_id for row in found]
    assert ([row.report.code for row in found], bad, len(set(ids))) == (codes, [], len(codes))
    assert [code for code in codes if code in ids] == ["RPT_001", "0042", "é.1-x"]

    clashes = [(code, Report(code, "A", "sales", "9h")) for code in ("rpt  001", ids[0])]
    _, bad = check_reports(rows + clashes, ["sales"], None)
    assert ["is already that of RPT 001" in row.problem for row in bad] == [True, True]


@pytest.mark.parametrize("code", ["", "#", "a\nb", "x" * 201, 7])
def test_what_is_no_code(code):
    assert "must be text on one line" in check(code=code)[1][0].problem


@pytest.mark.parametrize("source", ["sales + stock", "SALES; Stock"])
def test_several_sources(source):
    assert good(source=source).sources == ("sales", "stock")


def test_each_spelling_in_the_docs_table_of_days():
    page = (Path(__file__).parents[2] / "docs/guides/report-list.md").read_text(encoding="utf-8")
    table = page.partition("### Days")[2].partition("| A key of")[0]
    spellings = [re.findall("`(.+?)`", line.split("|")[1]) for line in table.splitlines() if "| `" in line]
    timings = [[good("ignore", days=days, start="2027-01-04").timing for days in line] for line in spellings]
    assert [[timing.id[5:].replace("_from_2027-01-04", "") for timing in line] for line in timings] == [
        ["daily"] * 3,
        ["mon-fri"] * 5,
        ["mon-fri_skip"] * 2,
        ["mon_thu", "mon_wed_fri", "tue_thu", "mon_wed_fri", "mon"],
        ["day_1", "day_1_15", "day_last", "day_last"],
        ["business-day_last", "business-day_3"],
        ["mon_day_1-7", "fri_day_last7-last"],
        ["every-2-weeks", "mon_every-2-weeks", "fri_every-2-weeks", "every-3-days"],
        ["every-3-months", "every-12-months", "every-6-months", "business-day_last_every-2-months"],
        ["every-1-month"],
        [*["day_last_mar_jun_sep_dec"] * 2, "day_1_jan_apr_jul_oct", "business-day_last_mar_jun_sep_dec"],
    ]

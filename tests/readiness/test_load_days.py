"""Load days, data dates and business days."""

from datetime import UTC, date, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import DataReadySensor, Holidays, HolidayTimetable
from airflow_delayjobs.common.time.business_days import BusinessDays
from airflow_delayjobs.scheduling.load_days import DATA_FOR, LoadDays, LoadTime

QUEBEC = BusinessDays(Holidays.country("CA", "QC").days.between)  # Monday 7 September 2026 is Labour Day
DAYS = st.dates(date(2020, 1, 1), date(2035, 1, 1))


@pytest.mark.parametrize(
    ("loads_on", "data_for", "run_day", "data_day"),
    [
        ("business days", "previous business day", 14, 11),  # Monday asks for Friday
        ("business days", "previous business day", 12, 10),  # Saturday for Thursday
        ("Business Days", "Previous business day", 8, 4),  # the Tuesday after the holiday for Friday
        ("business days", "previous business day", 7, 3),
        ("business days", "previous day", 14, 13),
        ("business days", "same day", 7, 4),
        ("mon-fri", "same day", 7, 7),
        ("daily", "previous day", 13, 12),
        ("daily", "previous business day", 13, 11),
        (["tue"], "same day", 14, 8),
    ],
)
def test_data_date(loads_on, data_for, run_day, data_day):
    found = LoadDays.parse(loads_on, data_for).data_date(date(2026, 9, run_day), QUEBEC)
    assert found == date(2026, 9, data_day)


@given(DAYS, st.sampled_from(["daily", "business days", "sun", "tue, thu"]), st.sampled_from(DATA_FOR))
def test_the_days_between_two_loads_ask_for_the_same_data(day, loads_on, data_for):
    loads = LoadDays.parse(loads_on, data_for)
    last, following = loads.load_day(day, QUEBEC), loads.next_load_day(day, QUEBEC)
    days = [last + timedelta(count) for count in range((following - last).days + 1)]
    assert day in days[:-1]
    assert [one for one in days if loads.loads_on(one, QUEBEC)] == [last, following]
    [data_date] = {loads.data_date(one, QUEBEC) for one in days[:-1]}
    assert data_date <= last


@given(DAYS, st.integers(-30, 30))
def test_shift_counts_business_days(day, count):
    near = [one for away in range(-70, 70) if (one := day + timedelta(away)) in QUEBEC]
    if count > 0:
        expected = [one for one in near if one > day][count - 1]
    else:
        expected = [one for one in near if one < day or (one == day and not count)][count or -1]
    assert QUEBEC.shift(day, count) == expected


def test_a_timetable_gives_its_weekend_and_holidays():
    holidays = Holidays.dates(["2026-09-10"])
    gulf = HolidayTimetable(
        at="09:00", timezone="UTC", weekend="fri, sat", holidays=holidays, on_holiday="skip"
    )
    assert BusinessDays.from_timetable(gulf).shift(date(2026, 9, 13), -1) == date(2026, 9, 9)
    no_weekend = HolidayTimetable(at="09:00", timezone="UTC", weekend=())
    assert BusinessDays.from_timetable(no_weekend).shift(date(2026, 9, 14), -1) == date(2026, 9, 13)


def test_load_times():
    assert LoadTime.parse("-1 22:00", "after") == LoadTime(-1, time(22))
    assert LoadTime.parse(time(5, 30), "after") == LoadTime(0, time(5, 30))
    for bad in ("-22:00", "yesterday", 5):
        with pytest.raises(ValueError, match=r"after=.*'-1 22:00'"):
            LoadTime.parse(bad, "after")


@pytest.mark.parametrize("bad", [{"loads_on": "often"}, {"data_for": "yesterday"}, {"holidays": "CA"}])
def test_bad_arguments(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))}="):
        DataReadySensor(task_id="wait", conn_id="dw", sql="SELECT 1", **bad)


def test_a_sensors_templates_go_by_its_timetable(run_dag, sqlite_warehouse):
    run = run_dag(
        "DataReadySensor(task_id='wait', conn_id='warehouse', ready_when='rows', loads_on='business days', "
        "data_for='previous business day', sql=\"SELECT '{{ data_date }} {{ business_day(-2) }}'\")",
        "schedule=HolidayTimetable(at='21:00', timezone='America/Toronto', "
        "holidays=Holidays.country('CA'), on_holiday='skip')",
        logical_date=datetime(2026, 9, 9, 1, tzinfo=UTC),
    )
    assert run.xcom("wait")["value"] == "2026-09-04 2026-09-03"


def test_business_day_works_wherever_run_date_does(run_dag, sqlite_warehouse, mailbox):
    body = """
        @task
        def days(rendered, **context):
            return [rendered, str(business_day(-1)), str(business_day(-1, context))]

        days("{{ macros.delayjobs.business_day(-1) }}")
        QueryEmailOperator(
            task_id="mail", conn_id="warehouse", sql="SELECT 1", to="ann@example.com",
            subject="{{ business_day(-1) }}",
        )
    """
    run = run_dag(
        body,
        "schedule=HolidayTimetable(at='09:00', timezone='UTC', holidays=Holidays.country('CA'), "
        "on_holiday='skip')",
        logical_date=datetime(2026, 9, 8, 9, tzinfo=UTC),
    )
    assert run.xcom("days") + mailbox.subjects("ann@example.com") == ["2026-09-04"] * 4

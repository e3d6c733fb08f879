"""HolidayTimetable as the scheduler uses it: every timetable here has been through Airflow's serializer."""

import copy
import json
from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pendulum
import pytest
import time_machine
from airflow.models.dag import DagModel
from airflow.serialization.decoders import decode_timetable
from airflow.serialization.encoders import encode_timetable
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.trigger import CronTriggerTimetable
from croniter import croniter
from dateutil import rrule
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_delayjobs import Holidays, HolidayTimetable
from airflow_delayjobs.report_list.columns.days import parse_days

NEW_YORK = "America/New_York"
US = Holidays.country("US")


def stored(timetable):
    return json.dumps(encode_timetable(timetable))


def timetable(cron=None, timezone="UTC", **arguments):
    return decode_timetable(json.loads(stored(HolidayTimetable(cron, timezone=timezone, **arguments))))


def instant(value):
    return pendulum.parse(value) if isinstance(value, str) else value and pendulum.instance(value)


def ask(table, last=None, earliest=None, latest=None, catchup=False):
    info = table.next_dagrun_info(
        last_automated_data_interval=last and DataInterval.exact(instant(last)),
        restriction=TimeRestriction(instant(earliest), instant(latest), catchup),
    )
    assert info is None or info.run_after == info.logical_date == info.data_interval.end
    return info and info.run_after


def each_run(table, earliest, latest=None):
    run = None
    while run := ask(table, run, earliest, latest, catchup=True):
        yield run


def runs(table, earliest, count, form="%m-%d %H:%M"):
    return [run.strftime(form) for run in islice(each_run(table, earliest), count)]


def at(now):
    return time_machine.travel(instant(now).timestamp(), tick=False)


CLOCK_CHANGES = [
    ({"at": "02:30"}, "2021-03-14", "03-14 07:30, 03-15 06:30"),
    ({"cron": "30 2 * * *"}, "2021-03-14", "03-14 07:30, 03-15 06:30"),
    ({"at": "01:30"}, "2021-11-07", "11-07 05:30, 11-08 06:30"),
    ({"cron": "30 1 * * *"}, "2021-11-07", "11-07 05:30, 11-08 06:30"),
    ({"at": ["02:30", "03:00", "03:30"]}, "2021-03-14", "03-14 07:00, 03-14 07:30, 03-15 06:30"),
    ({"cron": "0 * * * *"}, "2021-11-07T04:00", "11-07 04:00, 11-07 05:00, 11-07 06:00, 11-07 07:00"),
    ({"cron": "0 * * * *"}, "2021-03-14T06:00", "03-14 06:00, 03-14 07:00, 03-14 08:00"),
    ({"every": "2 hours"}, "2021-11-07T04:00", "11-07 04:00, 11-07 06:00, 11-07 08:00"),
    ({"every": "24 hours"}, "2021-11-07", "11-07 04:00, 11-08 05:00"),
    (
        {"every": "1 hour", "between": ("01:00", "02:00")},
        "2021-11-07",
        "11-07 05:00, 11-07 06:00, 11-07 07:00",
    ),
    ({"every": "1 hour", "between": ("02:30", "03:00")}, "2021-03-14", "03-14 07:30, 03-15 06:30"),
    ({"every": timedelta(days=1), "start": "2021-03-13 09:00"}, "2021-03-01", "03-13 14:00, 03-14 13:00"),
    ({"every": "24 hours", "start": "2021-03-13 09:00"}, "2021-03-01", "03-13 14:00, 03-14 14:00"),
    (
        {"at": "00:00", "weekdays": "sun", "timezone": "America/Santiago"},
        "2022-08-29",
        "09-04 04:00, 09-11 04:00, 09-18 03:00",
    ),
    (  # 23:30 is skipped, and so comes after the next day's 00:15
        {"at": ["00:15", "23:30"], "timezone": "America/Nuuk"},
        "2025-03-29T12:00",
        "03-30 01:15, 03-30 01:30, 03-31 00:30",
    ),
]


@pytest.mark.parametrize(("arguments", "since", "expected"), CLOCK_CHANGES)
def test_clock_changes(arguments, since, expected):
    expected = expected.split(", ")
    assert runs(timetable(**{"timezone": NEW_YORK, **arguments}), since, len(expected)) == expected


# 2027 begins on a Friday. "None" ends a schedule.
NINE = {"at": "09:00"}
KINDS = [
    ({"at": ["9:30 PM", "0900", time(9, 0, 15)]}, "01-01 09:00, 01-01 09:00, 01-01 21:30"),
    ({"cron": "0 9 L * *"}, "01-31, 02-28, 03-31"),
    ({"cron": "0 9 * * fri#2"}, "01-08, 02-12"),
    ({"cron": "@quarterly"}, "01-01 00:00, 04-01"),
    ({"cron": "@Annually"}, "01-01 00:00, 01-01 00:00"),
    ({"cron": "0 9 1,* * *"}, "01-01, 01-02"),
    # croniter's releases disagree on these.
    ({"cron": "0 9 8-12 * mon#2"}, "01-11, 02-08, 03-08, 04-12, 05-10, 07-12"),
    ({"cron": "0 9 * * 1-5#1"}, "01-01, 01-04, 01-05, 01-06, 01-07, 02-01"),
    ({"cron": "0 23/2 * * *"}, "01-01 23:00, 01-02 23:00"),
    ({"cron": "0 22-4/3 * * *"}, "01-01 01:00, 01-01 04:00, 01-01 22:00"),
    ({"cron": "0 9 31-L * *"}, "01-31, 03-31"),
    ({"cron": "0 9 */2 * 0-6"}, "01-01, 01-02"),
    ({"cron": "0 9 1 7 * 0 2027-2027"}, "07-01, None"),
    ({"cron": "0 9 * * mon-fri", "holidays": US, "on_holiday": "skip"}, "01-04"),
    ({"once": "2027-03-01 9:30 PM"}, "03-01 21:30, None"),
    ({"once": "2027-01-01 09:00", "holidays": US, "on_holiday": "next"}, "01-04 09:00, None"),
    ({"once": pendulum.datetime(2027, 3, 1, 9, tz=NEW_YORK)}, "03-01 14:00, None"),
    ({**NINE, "weekdays": "Mon, Thu"}, "01-04, 01-07, 01-11"),
    ({**NINE, "weekdays": "Saturday to Monday"}, "01-02, 01-03, 01-04, 01-09"),
    ({**NINE, "monthdays": [1, 15, "last"]}, "01-01, 01-15, 01-31, 02-01, 02-15, 02-28"),
    ({**NINE, "monthdays": [31]}, "01-31, 03-31, 05-31"),
    ({**NINE, "monthdays": [13], "weekdays": ["fri"]}, "08-13, 10-13"),
    ({**NINE, "business_days": [1, -1], "holidays": US}, "01-04, 01-29, 02-01, 02-26"),
    ({**NINE, "business_days": 1, "weekend": ("fri", "sat")}, "01-03, 02-01"),
    ({"every": "2 weeks", "start": "2026-12-23 07:00"}, "01-06 07:00, 01-20 07:00"),
    ({**NINE, "every": "2 weeks", "start": "2027-01-06", "weekdays": "mon,sun"}, "01-10, 01-18, 01-24"),
    ({"every": "3 days", "start": date(2026, 12, 30)}, "01-02 00:00, 01-05"),
    ({**NINE, "every": "1 month", "start": "2027-01-31"}, "01-31, 02-28, 03-31, 04-30, 05-31"),
    ({**NINE, "every": "3 months", "start": "2026-12-01", "business_days": [-1]}, "03-31, 06-30"),
    ({**NINE, "every": "1 year", "start": "2024-02-29"}, "02-28, 02-29, 02-28"),
    ({"every": "7 hours"}, "01-01 00:00, 01-01 07:00, 01-01 14:00, 01-01 21:00, 01-02 00:00"),
    ({"every": "7 hours", "start": "2026-12-31 20:00"}, "01-01 03:00, 01-01 10:00, 01-01 17:00, 01-02 00:00"),
    ({"every": "45 minutes", "between": ("08:00", "09:30")}, "01-01 08:00, 01-01 08:45, 01-01 09:30, 01-02"),
    (
        {"every": "2 hours", "between": ("22:00", "02:00"), "weekdays": "fri", "end": "2027-01-01"},
        "01-01 22:00, 01-02 00:00, 01-02 02:00, None",
    ),
    ({**NINE, "start": "2027-01-02 09:01", "end": "2027-01-04 09:00"}, "01-03, 01-04, None"),
    ({**NINE, "start": "2027-01-02", "end": "2027-01-03"}, "01-02, 01-03, None"),
    ({**NINE, "active": False}, "None"),
    ({**NINE, "monthdays": 1, "holidays": US, "on_holiday": "skip"}, "02-01"),
    ({**NINE, "monthdays": 1, "holidays": US, "on_holiday": "ignore"}, "01-01, 02-01"),
    ({**NINE, "monthdays": 2, "holidays": US, "on_holiday": "run"}, "01-01, 01-02, 01-18, 02-02"),
    ({**NINE, "holidays": US, "on_holiday": " Only"}, "01-01, 01-18, 02-15"),
    ({**NINE, "weekdays": "mon", "holidays": US, "on_holiday": "only"}, "01-18, 02-15"),
    ({**NINE, "holidays": Holidays.dates(["2027-05-05"]), "on_holiday": "only"}, "05-05, None"),
    ({**NINE, "monthdays": [1, 2, 4], "holidays": US, "on_holiday": "next"}, "01-04, 02-01"),
    ({**NINE, "monthdays": 18, "holidays": US, "on_holiday": "previous"}, "01-15, 02-18"),
    ({**NINE, "monthdays": "last", "end": "2027-01-31", "on_holiday": "next"}, "02-01, None"),
    ({**NINE, "every": "1 month", "start": "2027-05-01", "on_holiday": "previous"}, "04-30, 06-01"),
    ({**NINE, "monthdays": 2, "start": "2027-01-03", "on_holiday": "next"}, "02-02"),
]


@pytest.mark.parametrize(("arguments", "expected"), KINDS)
def test_each_kind_of_schedule(arguments, expected):
    expected = expected.split(", ")
    found = [*runs(timetable(**arguments), "2027-01-01", len(expected)), "None"][: len(expected)]
    assert [run[: len(start)] for run, start in zip(found, expected, strict=False)] == expected


@pytest.mark.parametrize("arguments", [arguments for arguments, _ in KINDS])
def test_storing_changes_no_run_and_ignores_the_clock(arguments):
    with at("2026-06-01"):
        original = HolidayTimetable(timezone=NEW_YORK, **arguments)
        text = stored(original)
    with at("2031-01-01"):
        assert stored(HolidayTimetable(timezone=NEW_YORK, **arguments)) == text
    loaded = decode_timetable(json.loads(text))
    assert stored(loaded) == text
    assert loaded == original == copy.deepcopy(original)
    assert loaded.description == original.description
    assert runs(loaded, "2027-01-01", 20, "%c") == runs(original, "2027-01-01", 20, "%c")


def test_version_1_opens():
    table = decode_timetable(
        json.loads("""{"__type": "airflow_delayjobs.timetables.holiday.HolidayTimetable", "__var": {
          "version": 1, "timezone": "America/Toronto", "at": [32400], "unit": "week", "interval": 2,
          "weekdays": [4], "start": "2027-06-21", "end": "2027-12-31T12:00:00", "on_holiday": "next",
          "misfire_grace": 3600, "holidays": {"kind": "union", "parts": [
            {"kind": "country", "code": "CA", "subdiv": "QC"},
            {"kind": "dates", "label": "listed", "dates": {"2027-06-25": "Bridge day"}}]}}}""")
    )
    assert runs(table, "2027-01-01", 2) == ["06-28 13:00", "07-09 13:00"]
    assert table.timezone.key == "America/Toronto"
    assert (table.active, table.holidays_label, table.holidays_end) == (
        True,
        "CA-QC + listed",
        date(2027, 12, 31),
    )
    assert table.holidays_between(date(2027, 6, 25), date(2027, 7, 1)) == {
        date(2027, 6, 25): "Bridge day",
        date(2027, 7, 1): "Canada Day",
    }
    with pytest.raises(ValueError, match="format 2"):
        HolidayTimetable.deserialize({**table.serialize(), "version": 2})


@pytest.mark.parametrize(
    ("arguments", "last", "now", "expected"),
    [
        ({}, "2027-01-04T04:00", "2027-01-05T03:59", "2027-01-05T04:00"),
        ({}, "2027-01-04T04:00", "2027-01-05T04:00:02", "2027-01-05T04:00"),
        ({}, "2027-01-05T04:00", "2027-01-05T04:00:02", "2027-01-06T04:00"),
        ({}, "2020-01-04T04:00", "2027-01-05T04:00", "2027-01-05T04:00"),
        ({"weekdays": "tue,thu"}, "2026-12-31T04:00", "2027-01-08T12:00", "2027-01-07T04:00"),
        ({"weekdays": "tue,thu"}, "2027-01-07T04:00", "2027-01-08T12:00", "2027-01-12T04:00"),
        ({"misfire_grace": "2 hours"}, "2027-01-01T04:00", "2027-01-05T06:00", "2027-01-05T04:00"),
        ({"misfire_grace": timedelta(hours=2)}, "2027-01-01T04:00", "2027-01-05T06:01", "2027-01-06T04:00"),
        ({}, None, "2027-01-05T04:14", "2027-01-05T04:00"),
        ({}, None, "2027-01-05T04:15", "2027-01-06T04:00"),
        ({"start": "2020-01-01"}, None, "2027-01-05T15:00", "2027-01-06T04:00"),
        ({"at": None, "once": "2026-06-01 04:00"}, None, "2027-01-05", "2026-06-01T04:00"),
        ({"at": None, "once": "2026-06-01 04:00"}, "2026-06-01T04:00", "2027-01-05", None),
        ({"at": None, "once": "2026-06-01 04:00", "misfire_grace": "1 day"}, None, "2027-01-05", None),
    ],
)
@pytest.mark.parametrize("start_date", [None, "2019-01-01"])
def test_without_catch_up(arguments, last, now, expected, start_date):
    with at(now):
        assert ask(timetable(**{"at": "04:00", **arguments}), last, start_date) == instant(expected)


def test_catch_up_gives_every_run_whatever_the_grace():
    with at("2030-01-01"):
        assert runs(timetable(at="04:00", misfire_grace="1 hour"), "2027-01-01", 2) == [
            "01-01 04:00",
            "01-02 04:00",
        ]


def test_the_dags_own_dates_hold_and_are_included():
    table = timetable(at="04:00")
    assert [run.day for run in each_run(table, "2027-01-02T04:00", "2027-01-04T04:00")] == [2, 3, 4]
    assert [run.day for run in each_run(table, "2027-01-02T04:00:00.5", "2027-01-04T03:59:59.5")] == [3]
    with at("2027-01-10"):
        assert ask(table, earliest="2027-02-01") == instant("2027-02-01T04:00")
        assert ask(table, last="2027-01-01T04:00", latest="2027-01-05") is None


def test_a_run_stored_before_an_outage_waits_for_a_parse_once_its_grace_is_over():
    due = instant("2027-01-05T04:00")

    def offered(parsed, now, grace="1 hour"):
        model = DagModel(dag_id="report", next_dagrun=due, next_dagrun_create_after=due)
        model.next_dagrun_data_interval, model.last_parsed_time = (due, due), instant(parsed)
        with at(now):
            info = timetable(at="04:00", misfire_grace=grace).next_run_info_from_dag_model(dag_model=model)
        return info and info.run_after

    assert offered("2027-01-05T03:00", "2027-01-05T04:59") == due
    assert offered("2027-01-05T03:00", "2027-01-05T05:01") is None
    assert offered("2027-01-05T05:01", "2027-01-05T05:02") == due  # the parse kept it: catchup=True
    assert offered("2027-01-05T03:00", "2027-01-09", grace=None) == due


@pytest.mark.parametrize("policy", ["skip", "next", "previous"])
def test_every_day_a_holiday_gives_no_run(policy):
    always = Holidays.dates(date(2026, 1, 1) + timedelta(days) for days in range(75 * 365))
    with at("2027-01-01"):
        assert ask(timetable(at="09:00", holidays=always, on_holiday=policy)) is None


def test_runs_go_on_after_the_list_ends_and_rare_days_are_found():
    table = timetable(at="09:00", holidays=Holidays.dates(["2026-01-01"]), on_holiday="skip")
    assert runs(table, "2027-01-01", 1) == ["01-01 09:00"]
    leap_monday = timetable(every="1 year", start="2073-02-01 09:00", monthdays=29, weekdays="mon")
    assert runs(leap_monday, "2073-01-01", 1, "%F") == ["2112-02-29"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no time of day"),
        ({"weekdays": "mon", "start": "2027-01-01"}, "no time of day"),
        ({**NINE, "timezone": "Toronto"}, "timezone='Toronto'"),
        ({"at": "25:00"}, "at='25:00'"),
        ({"at": 900}, "at=900"),
        ({"at": []}, "names no time"),
        ({**NINE, "cron": "0 9 * * *"}, "cron= and at="),
        ({"cron": "0 9 * *"}, "not a cron expression"),
        ({"cron": "0 9 L-2 * *"}, "not a cron expression"),
        ({"cron": "0 9-24 * * *"}, "9-24 is out of range"),
        ({"cron": "R 9 * * *"}, "R picks another time"),
        ({"cron": "0 0 6 * * *"}, r"every second.*'0 6 \* \* \*'"),
        ({"cron": "0 0 6 * * 1-5"}, "every second"),
        ({"cron": "0 0 6 * * 0-59 2027"}, "every second"),
        ({"cron": "0 9 30 2 *"}, "never run"),
        ({**NINE, "every": "1 year", "start": "2027-02-01", "monthdays": 30}, "never run"),
        ({**NINE, "every": "7 days", "start": "2027-01-04", "weekdays": "tue"}, "never run"),
        ({**NINE, "weekdays": "mon-fri", "start": "2027-01-02", "end": "2027-01-03"}, "never run"),
        ({**NINE, "business_days": 24}, "never run"),
        ({**NINE, "start": "2027-02-01", "end": "2027-01-01"}, "before start"),
        ({**NINE, "start": "01/02/2027"}, "start='01/02/2027'"),
        ({"once": "2027-02-30 09:00"}, "once="),
        ({"once": "2027-02-01"}, "needs a time"),
        ({**NINE, "every": "2 weeks"}, "needs a start"),
        ({"every": "36 hours"}, "needs a start"),
        ({**NINE, "every": "1 week"}, "which day"),
        ({**NINE, "every": "45 minutes"}, "both give the times"),
        ({"every": "0 minutes"}, "every='0 minutes'"),
        ({"every": "5 m"}, "every='5 m'"),
        ({"every": timedelta(milliseconds=10)}, "whole seconds"),
        ({"between": ("08:00", "17:00")}, "needs a step"),
        ({"every": "1 hour", "between": ("08:00",)}, "two different times"),
        ({**NINE, "weekdays": "mon-fry"}, "weekdays='mon-fry'"),
        ({**NINE, "weekdays": "T"}, "weekdays='T'"),
        ({**NINE, "weekdays": "Daily, Sat"}, "weekdays='Daily, Sat'"),
        ({**NINE, "weekdays": "daily except Sunday"}, "weekdays="),
        ({**NINE, "weekdays": [1]}, "weekdays="),
        ({**NINE, "weekdays": []}, "weekdays="),
        ({**NINE, "monthdays": [0]}, "monthdays="),
        ({**NINE, "monthdays": 1, "business_days": 1}, "cannot be used together"),
        ({**NINE, "holidays": US}, "needs on_holiday"),
        ({**NINE, "holidays": "US", "on_holiday": "skip"}, "takes a Holidays"),
        ({**NINE, "on_holiday": "skip"}, "needs holidays"),
        ({**NINE, "holidays": US, "on_holiday": "later"}, "on_holiday='later'"),
        ({"business_days": 1, **NINE, "holidays": US, "on_holiday": "only"}, "never both hold"),
        ({"every": "36 hours", "start": "2027-01-01", "on_holiday": "next"}, "Count in days"),
        ({**NINE, "weekend": "mon-sun"}, "no business day"),
        ({**NINE, "active": "no"}, "True or False"),
        ({**NINE, "misfire_grace": timedelta(seconds=5)}, "at least"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        HolidayTimetable(**{"timezone": "UTC", **arguments})


def test_a_stored_cron_for_every_second_still_loads():
    data = HolidayTimetable("0 0 6 * * 30", timezone="UTC").serialize() | {"cron": "0 0 6 * * *"}
    after = TimeRestriction(pendulum.datetime(2027, 1, 1), None, True)
    info = HolidayTimetable.deserialize(data).next_dagrun_info(
        last_automated_data_interval=None, restriction=after
    )
    assert info.run_after == pendulum.datetime(2027, 1, 6)


@pytest.mark.parametrize(
    "weekdays",
    [
        "MON - FRI",
        "Mon–Fri",
        "monday through friday",
        "Weekdays",
        "Mo Tu We Th Fr",
        "Mon.-Fri.",
        "Mon..Fri",
        "Mon … Fri",
        "Daily: Mon-Fri",
        "Daily Mon-Fri",
        "All weekdays",
        "Daily (Mon-Fri)",
        "Daily, Mon-Fri",
        "Daily - Mon to Fri",
        "Mon-Fri daily",
        "every weekday",
        "Every day Mon-Fri",
        "weekdays only",
    ],
)
def test_weekdays_as_people_type_them(weekdays):
    assert timetable(**NINE, weekdays=weekdays) == timetable(
        **NINE, weekdays=["mon", "tues-thurs", "Fridays"]
    )


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Weekdays Mon-Thu", "mon-thu"),
        ("Weekdays (Sun-Thu)", "sun-thu"),
        ("Weekend (Fri-Sat)", "fri, sat"),
        ("Daily Mon, Wed", "mon, wed"),
        ("Weekdays and Sat", "mon-sat"),
        ("weekdays weekends", "mon-sun"),
        ("All", "mon-sun"),
        ("every day", "mon-sun"),
    ],
)
def test_a_word_for_several_days_means_the_days_beside_it(typed, meant):
    assert timetable(**NINE, weekdays=typed) == timetable(**NINE, weekdays=meant)


@pytest.mark.parametrize(
    "typed",
    ["Mon:Fri", "Mon.Fri", "Weekdays (Sat)", "Weekends Fri, Sat", "Weekdays, Sun-Thu", "Mon-Fri (Wed)"],
)
def test_weekdays_with_two_readings_are_refused_in_a_catalog_too(typed):
    with pytest.raises(ValueError, match="weekdays="):
        timetable(**NINE, weekdays=typed)
    with pytest.raises(ValueError, match="days="):
        parse_days(typed)


@pytest.mark.parametrize("zone", [ZoneInfo("UTC"), pendulum.timezone("UTC"), UTC])
def test_a_zone_may_be_an_object(zone):
    assert timetable(**NINE, timezone=zone).timezone.key == "UTC"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            {"weekdays": "mon-fri", "timezone": "America/Toronto", "holidays": Holidays.country("CA")}
            | {**NINE, "on_holiday": "skip"},
            "Mon–Fri 09:00 America/Toronto, skipping CA holidays",
        ),
        (
            {**NINE, "business_days": [1, -1], "holidays": Holidays.dates(["2030-01-01"])},
            "The 1st, last business day of the month 09:00 UTC, not counting listed holidays (through 2030)",
        ),
        ({"every": "45 minutes", "between": ("08:00", "17:00")}, "Every 45 minutes 08:00–17:00 UTC"),
        ({"every": "2 weeks", "start": "2027-01-04"}, "Every 2 weeks on Mon 00:00 UTC, from 2027-01-04"),
        ({"cron": "0 9 * * 1-5"}, "At 09:00, Monday through Friday, UTC"),
        ({"cron": "0 9 * * 1-5#1"}, "At 09:00, on the 1st Mon, Tue, Wed, Thu, Fri of the month, UTC"),
        ({"cron": "0 9 * * sun#3,mon#1"}, "At 09:00, on the 1st Mon and the 3rd Sun of the month, UTC"),
        ({"cron": "0 9 * * tue#2"}, "At 09:00, on the second Tuesday of the month, UTC"),
        ({"cron": "0 9 * * MON-FRI"}, "At 09:00, Monday through Friday, UTC"),
        ({"cron": "0 9 5-5 * *"}, "Cron 0 9 5-5 * * UTC"),
        ({"cron": "0 23/2 * * *"}, "Cron 0 23/2 * * * UTC"),
        ({"cron": "0 9 */10 * *"}, "Cron 0 9 */10 * * UTC"),
        ({"cron": "@midnight"}, "At 00:00, UTC"),
        ({"cron": "0 9 1 * mon"}, "Cron 0 9 1 * mon UTC"),
        ({**NINE, "active": False}, "Inactive: daily 09:00 UTC"),
    ],
)
def test_plain_words(arguments, words):
    table = timetable(**arguments)
    assert table.summary == table.description == words


def test_the_description_fits_airflows_column():
    everything = [*range(1, 32), *range(-31, 0)]
    table = timetable(
        at=[time(hour) for hour in range(24)], monthdays=everything, holidays=US, on_holiday="next"
    )
    assert len(table.description) <= DagModel.timetable_description.type.length


ZONES = st.sampled_from(
    ["Australia/Lord_Howe", "America/Santiago", "America/Havana", "Asia/Beirut", "America/St_Johns", NEW_YORK]
).map(ZoneInfo)
STARTS = st.dates(date(2015, 1, 1), date(2030, 1, 1))
TIMES = st.sets(
    st.builds(time, st.sampled_from([0, 1, 2, 3, 23]), st.sampled_from([0, 15, 30])), min_size=1, max_size=3
)
NAMES = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def in_utc(days, times, zone):
    return sorted({datetime.combine(day, clock, zone).astimezone(UTC) for day in days for clock in times})


@pytest.mark.slow
@given(ZONES, STARTS, TIMES, st.sampled_from(["day", "week", "month"]), st.integers(1, 4), st.data())
def test_calendar_rules_agree_with_rrule(zone, start, times, unit, interval, data):
    weekdays = data.draw(st.sets(st.integers(0, 6), min_size=1)) if unit == "week" else None
    monthdays = (
        data.draw(st.sets(st.sampled_from([1, 9, 28, -1]), min_size=1)) | {31} if unit == "month" else None
    )
    end = start + timedelta(days=400)
    frequency = {"day": rrule.DAILY, "week": rrule.WEEKLY, "month": rrule.MONTHLY}[unit]
    days = rrule.rrule(
        frequency, start, interval, rrule.MO, until=end, byweekday=weekdays, bymonthday=monthdays
    )
    table = timetable(
        timezone=zone,
        at=times,
        every=f"{interval} {unit}s",
        weekdays=weekdays and [NAMES[day] for day in weekdays],
        monthdays=monthdays,
        start=start,
        end=end,
    )
    expected = in_utc(days, times, zone)
    assert list(each_run(table, "2000-01-01")) == expected
    missed = data.draw(st.integers(1, len(expected) - 2))
    with at(expected[missed + 1] - timedelta(seconds=1)):
        assert ask(table, last=expected[0]) == expected[missed]


@given(
    ZONES, STARTS, TIMES, st.sets(st.integers(0, 6), min_size=1), st.sets(st.integers(-9, 70)), st.booleans()
)
def test_moved_runs_are_neither_lost_nor_doubled(zone, start, times, weekdays, closed, forward):
    closed, end = {start + timedelta(days) for days in closed}, start + timedelta(days=60)
    moved = set()
    for regular in rrule.rrule(rrule.DAILY, start, until=end, byweekday=weekdays):
        day = regular.date()
        while day in closed or day.weekday() > 4:
            day += timedelta(days=1 if forward else -1)
        moved.add(day)
    table = timetable(
        timezone=zone,
        at=times,
        weekdays=[NAMES[day] for day in weekdays],
        start=start,
        end=end,
        holidays=Holidays.dates(closed),
        on_holiday="next" if forward else "previous",
    )
    assert list(each_run(table, "2000-01-01")) == in_utc(moved, times, zone)


@settings(max_examples=40)
@given(ZONES, STARTS, st.integers(400, 4000))
def test_steps_from_a_start_never_drift(zone, start, minutes):
    table = timetable(timezone=zone, every=f"{minutes} minutes", start=start)
    [first] = in_utc([start], [time()], zone)
    expected = rrule.rrule(rrule.MINUTELY, first, minutes, until=first + timedelta(days=240))
    assert list(each_run(table, "2000-01-01", first + timedelta(days=240))) == list(expected)


@given(
    st.sampled_from(["0 9", "*/20 0,23", "5 8-10"]),
    st.sampled_from(["* * *", "L * *", "1,L 2-4 *", "15W * *", "1W * *", "31W * *", "*/9 * 7", "13 * fri"])
    | st.sampled_from(["* * 1-5", "? * sun#1,sun#5", "* */5 L5", "29 2 *", "* * 6 15,45"]),
    STARTS,
)
def test_cron_agrees_with_croniter(times, days, start):
    expression, begin = f"{times} {days}", datetime.combine(start, time(0, 0, 1))
    oracle = croniter(expression, begin)
    assert runs(timetable(expression), begin, 12, "%c") == [
        f"{oracle.get_next(datetime):%c}" for _ in range(12)
    ]


@pytest.mark.parametrize("expression", ["*/30 * * * *", "0 9 * * 1-5", "@daily"])
@pytest.mark.parametrize("since", ["2027-03-13", "2027-11-06"])
def test_cron_takes_the_place_of_airflows(expression, since):
    stock = CronTriggerTimetable(expression, timezone=NEW_YORK)
    ours = timetable(expression, NEW_YORK)
    assert list(islice(each_run(ours, since), 100)) == list(islice(each_run(stock, since), 100))

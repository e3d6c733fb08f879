"""Every argument that takes a time, a date or a duration reads the same spellings."""

import re
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
from airflow.sdk import DAG
from hypothesis import given, seed
from hypothesis import strategies as st

from airflow_delayjobs import (
    AssetReadySensor,
    DataReadySensor,
    DelayEmailOperator,
    FileReadySensor,
    Holidays,
    HolidayTimetable,
    Report,
    RunHistorySensor,
    Source,
)
from airflow_delayjobs.messaging.notices.i18n import LANGUAGES, Language
from airflow_delayjobs.readiness.history.time_windows import Window
from tests.catalog.test_row_schedules import read

PAGE = (Path(__file__).parents[2] / "docs/reference/times.md").read_text(encoding="utf-8")
SENSORS = {
    DataReadySensor: {"conn_id": "warehouse", "sql": "SELECT 1"},
    FileReadySensor: {"path": "/data/sales.csv"},
    AssetReadySensor: {"asset": "sales"},
    RunHistorySensor: {"external_dag_id": "load"},
}
ROW = {"code": "a", "name": "A", "source": "sales", "at": "00:00"}


def documented(heading):
    """List each spelling in a table of the manual, with what the manual says that it means."""
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.+) \| (.+) \|$", section, re.MULTILINE)
    assert rows
    return [(text, meaning) for texts, meaning in rows for text in re.findall("`(.+?)`", texts)]


def sensor(kind=DataReadySensor, **arguments):
    with DAG("spellings", auto_register=False):
        return kind(task_id="wait", **SENSORS[kind], **arguments)


def delay_after(value):
    with DAG("spellings", auto_register=False):
        wait = DataReadySensor(task_id="wait", **SENSORS[DataReadySensor])
        return DelayEmailOperator(task_id="warn", sensor=wait, to="a@example.com", after=value).watch.after


def source(**arguments):
    return Source("warehouse", "SELECT 1", owner="etl@example.com", **arguments)


def stored(**arguments):
    return HolidayTimetable(timezone="UTC", **arguments).serialize()


def row(**cells):
    _, good, bad, _ = read([Report(**ROW | cells)])
    if bad:
        raise ValueError(bad[0].problem)
    return good[0]


def declared(**arguments):
    return read([Report(**ROW)], admin="admin@example.com", **arguments).catalog


def clock(seconds):
    return f"{datetime.min + timedelta(seconds=seconds):%H:%M}"


EITHER = {
    "report_dags after": lambda value: declared(after=value).after,
    "DelayEmailOperator after": delay_after,
    "Source escalate_at": lambda value: source(escalate_at=value).escalate_at,
}
TIMES = {
    "row at": lambda value: f"{row(at=value).timing.at[0]:%H:%M}",
    "row by": lambda value: row(by=value).promised[0],
    "report_dags summary_at": lambda value: declared(summary_at=value).summary_at,
    "Source until": lambda value: source(until=value).until,
    "Source expected_by": lambda value: source(expected_by=value).expected_by,
    **{
        f"{kind.__name__} until": lambda value, kind=kind: sensor(kind, until=value).limits.until
        for kind in SENSORS
    },
    "FileReadySensor after": lambda value: sensor(FileReadySensor, after=value)._after,
    "AssetReadySensor after": lambda value: sensor(AssetReadySensor, after=value).after,
    "HolidayTimetable at": lambda value: clock(stored(at=value)["at"][0]),
    "HolidayTimetable between": lambda value: clock(
        stored(every="1h", between=(value, "23:00"))["window"][0]
    ),
    "HolidayTimetable once": lambda value: stored(once=f"31 Mar 2027 {value}")["start"][11:16],
    "run_history window": lambda value: f"{Window.parse(value).start.clock:%H:%M}",
}
DATES = {
    "row start": lambda value: row(start=value).timing.start,
    "row end": lambda value: row(end=value).timing.end,
    "HolidayTimetable start": lambda value: stored(at="9am", start=value)["start"],
    "HolidayTimetable end": lambda value: stored(at="9am", end=value)["end"],
    "HolidayTimetable once": lambda value: stored(once=f"{value} 9am")["start"][:10],
    "Holidays dates": lambda value: min(Holidays.dates([value]).between(date(1990, 1, 1), date(2090, 1, 1))),
    "run_history window": lambda value: Window.parse(value).start.day,
}
DURATIONS = {
    **{
        f"{kind.__name__} {name}": lambda value, kind=kind, name=name: getattr(
            sensor(kind, **{name: value}), name
        )
        for kind in SENSORS
        for name in ("poke_interval", "timeout", "query_timeout")
    },
    "DataReadySensor stable_for": lambda value: sensor(stable_for=value).stable_for,
    "FileReadySensor stable_for": lambda value: sensor(FileReadySensor, stable_for=value).stable_for,
    "Source recheck": lambda value: source(recheck=value).recheck,
    "HolidayTimetable every": lambda value: stored(every=value, start="2027-01-01")["step"],
    "HolidayTimetable misfire_grace": lambda value: stored(at="9am", misfire_grace=value)["misfire_grace"],
}


@pytest.mark.parametrize("argument", TIMES | EITHER)
def test_every_argument_reads_every_time(argument):
    for text, meaning in documented("Times of day"):
        if not (argument in EITHER and text == "21h"):
            assert str((TIMES | EITHER)[argument](text)) == meaning, text


@pytest.mark.parametrize("argument", DATES)
def test_every_argument_reads_every_date(argument):
    for text, meaning in documented("Dates"):
        assert str(DATES[argument](text)) == meaning, text


@pytest.mark.parametrize("argument", DURATIONS | EITHER)
def test_every_argument_reads_every_duration(argument):
    for text, meaning in documented("Durations"):
        seconds = int(meaning.split()[0])
        # ``recheck`` is at most a week. ``every`` has tests of its own for days and for "m".
        is_special = seconds > 86_400 or (text == "90m" and argument.endswith("every"))
        if not (is_special and argument.endswith(("recheck", "every"))):
            assert (DURATIONS | EITHER)[argument](text) == seconds, text


@pytest.mark.parametrize(
    ("readers", "text"),
    [
        *[(TIMES, text) for text in ("9", "9.5", "midnight", "25:00", "2 hours")],
        *[
            (DATES, text)
            for text in ("04/01/2027", "31/03/27", "2027-02-30", "Monday 31 March 2027", "31 Mar")
        ],
        *[(DURATIONS, text) for text in ("30", "9h30", "0900", "5 ms", "-5 minutes", "1.5 months", True)],
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value),
)
def test_every_argument_refuses_the_same_texts_by_name(readers, text):
    for argument, reader in readers.items():
        with pytest.raises(ValueError, match=f"{argument.split()[1]}[=:]"):
            reader(text)


@pytest.mark.parametrize(
    "argument", sorted((TIMES | EITHER).keys() - {"HolidayTimetable once", "run_history window"})
)
def test_midnight_is_called_ambiguous_and_both_of_its_fixes_work(argument):
    reader = (TIMES | EITHER)[argument]
    with pytest.raises(ValueError, match="is ambiguous") as error:
        reader("Midnight")
    end, start = re.findall(r"'([+\d :]+)' for", str(error.value))
    assert start == "00:00" and str(reader(end)) == end


@pytest.mark.parametrize("argument", EITHER)
def test_a_time_or_a_duration_has_one_meaning_or_is_refused(argument):
    reader = EITHER[argument]
    meanings = {"9h30": "09:30", "0900": "09:00", "+1 2h": "+1 02:00", "1h30m": 5400, "36h": 129_600}
    meanings |= {time(11): "11:00", timedelta(0): 0, timedelta(minutes=5): 300}
    assert {value: reader(value) for value in meanings} == meanings
    for value in ("2h", "1:30 hrs", "1.25h", "30", 30):
        with pytest.raises(ValueError, match=r"=.* like .*minutes'"):
            reader(value)


@pytest.mark.parametrize("every", [2, "5m"])
def test_every_needs_a_unit_that_cannot_be_days_or_months(every):
    with pytest.raises(ValueError, match="'5 minutes' or '5 months'"):
        stored(every=every)


@pytest.mark.parametrize("text", ["2 weeks", "14d", "1 week 7 days"])
def test_whole_days_in_every_follow_the_calendar(text):
    timetable = HolidayTimetable(timezone="UTC", every=text, start="2027-01-04 09:00")
    assert re.match("Every (2 weeks on Mon|14 days) 09:00", timetable.summary)


@pytest.mark.parametrize("day", ["2027-03-31", "31/03/2027"])
def test_a_date_may_have_a_databases_time_or_an_offset(day):
    assert row(end=f"{day} 23:59:59.997").timing.end == row(end=f"{day} 12:00 AM").timing.end == "2027-03-31"
    assert stored(once=f"{day} 09:00-04:00")["start"] == "2027-03-31T13:00:00"
    with pytest.raises(ValueError, match="is not a date alone"):
        row(end=f"{day} 09:00")


def test_the_command_line_reads_every_date(cli, catalog):
    expected = cli("reports", "--date", "2027-03-31")
    forecast = cli("forecast", "--start", "2027-03-31T12:00", "--days", 1)
    assert forecast.rows and "2027-03-31" in str(forecast.rows)
    for text in ("31/03/2027", "31 Mar 2027"):
        assert cli("reports", "--date", text) == expected
        assert cli("forecast", "--start", f"{text} noon", "--days", 1).rows == forecast.rows
    for command in (("reports", "--date"), ("sent", "--date"), ("forecast", "--start")):
        assert "may be 2027-01-04 or 2027-04-01" in cli(*command, "04/01/2027").exit


def test_an_announced_time_has_the_same_spellings(act, catalog):
    assert "16:30" in act("announce", "Orders", "--eta", "16.30", "--yes").out


@seed(1)
@given(
    st.dates(date(2000, 1, 1), date(2068, 12, 31)),
    st.sampled_from(["%Y%m%d", "%Y/%m/%d", "%d-%b-%y", "%A, %B %d, %Y", "%d %m %Y", "%d/%m/%Y", "%m/%d/%y"]),
)
def test_any_date_reads_back_or_is_named_as_one_of_its_readings(day, spelling):
    try:
        assert DATES["HolidayTimetable start"](day.strftime(spelling)) == str(day)
    except ValueError as error:
        assert re.match("%[dm].%[dm]", spelling) and re.search(f"may be .*{day}", str(error))


@seed(1)
@given(
    st.integers(0, 99),
    st.integers(0, 59),
    st.integers(1, 59),
    st.sampled_from(["{}h{}m{}s", "{} hrs {} mins {} secs", " {} Hours, {} minutes and {}\xa0seconds"]),
)
def test_any_duration_reads_back(hours, minutes, seconds, spelling):
    expected = timedelta(hours=hours, minutes=minutes, seconds=seconds).total_seconds()
    assert sensor(timeout=spelling.format(hours, minutes, seconds)).timeout == expected


@seed(1)
@given(st.text("0123456789:./-+ hmdTapé", max_size=14))
def test_any_text_is_read_or_refused_by_name(text):
    for reader in (
        DATES["HolidayTimetable start"],
        DURATIONS["Source recheck"],
        EITHER["Source escalate_at"],
    ):
        try:
            reader(text)
        except ValueError as error:
            assert re.match("(start|recheck|escalate_at)=", str(error))


@pytest.mark.parametrize("code", LANGUAGES)
def test_an_interval_never_loses_a_count(code):
    assert Language(code).format_period(5400).lower().startswith("90 minut")
    for minutes in range(2, 200):
        words = Language(code).format_period(minutes * 60)
        assert words[0].isdigit() or (minutes == 60 and " " not in words)

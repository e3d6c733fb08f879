"""Properties of wall-clock times and of the wait."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.time.walltime import DayClock, parse_clock, to_instant
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.wait_state import Wait, WaitLimits

ZONES = st.sampled_from(["America/Toronto", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]).map(
    ZoneInfo
)
CLOCKS = st.times().map(lambda clock: clock.replace(microsecond=0, fold=0))
NOW = datetime(2027, 3, 13, 14, tzinfo=UTC)
RUN = Run("dag", "run", "scheduled", NOW, NOW, ZoneInfo("America/Toronto"))


@given(CLOCKS)
def test_every_spelling_of_a_time_reads_alike(clock):
    for spelling in ("%H:%M:%S", "%H%M%S", "%I:%M:%S %p", " %I:%M:%S%p "):
        assert parse_clock(clock.strftime(spelling), "at") == clock


@given(st.text(max_size=12))
def test_any_other_text_names_the_argument(text):
    try:
        read = DayClock.parse(text, "until")
    except ValueError as error:
        assert str(error).startswith("until=")
    else:
        assert DayClock.parse(str(read), "until") == read


@given(st.dates(date(2015, 1, 1), date(2035, 1, 1)), CLOCKS, ZONES)
def test_an_instant_shows_its_time_or_the_one_after_the_gap(day, clock, zone):
    shown = to_instant(day, clock, zone).astimezone(zone)
    assert shown.replace(tzinfo=None) - datetime.combine(day, clock) in [
        timedelta(minutes=m) for m in (0, 30, 60)
    ]
    assert shown.fold == 0


def test_until_follows_the_wall_clock_over_a_dst_change():
    assert WaitLimits.parse(60, "+1 02:30", None, None, "fail").begin("s", RUN, NOW).deadline == datetime(
        2027, 3, 14, 7, 30, tzinfo=UTC
    )
    assert to_instant(date(2021, 11, 7), time(1, 30), RUN.zone) == datetime(2021, 11, 7, 5, 30, tzinfo=UTC)


def test_with_no_limit_the_wait_is_a_day():
    assert WaitLimits.parse(60, None, None, None, "fail").begin("s", RUN, NOW).deadline == NOW + timedelta(
        days=1
    )


@given(st.integers(1, 600), st.integers(0, 3000), st.none() | st.integers(1, 30), st.integers(0, 90))
def test_the_wait_ends_at_its_first_limit_with_a_check(interval, timeout, max_checks, takes):
    wait, now = WaitLimits.parse(interval, None, timeout, max_checks, "skip").begin("s", RUN, NOW), NOW
    starts = []
    while wait.phase != "gave_up":
        starts.append(started := max(now, wait.next_check))
        now = started + timedelta(seconds=takes)
        wait = Wait.from_stored(wait.after_check(CheckResult(), started, now).to_stored())
    assert wait.checks == len(starts) <= (max_checks or len(starts))
    assert all(start < wait.deadline for start in starts[:-1])
    assert wait.checks == max_checks or wait.deadline <= starts[-1] <= wait.deadline + timedelta(
        seconds=takes
    )


@pytest.mark.parametrize(("answers", "outcome"), [([None, "down"], "succeed"), (["down", "down"], "fail")])
def test_going_ahead_needs_one_answer(answers, outcome):
    wait = WaitLimits.parse(60, None, None, 2, "succeed").begin("s", RUN, NOW)
    for problem in answers:
        wait = wait.after_check(CheckResult(problem=problem), NOW, NOW)
    assert (wait.phase, wait.outcome) == ("gave_up", outcome)

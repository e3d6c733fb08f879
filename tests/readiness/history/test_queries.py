"""The questions that a RunHistory answers, over runs held in a list."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import RunHistory
from airflow_delayjobs.readiness.history.model import HistoryEntry, NeedsApiError, combine_mapped_states
from airflow_delayjobs.readiness.history.queries import QUERIES
from airflow_delayjobs.readiness.history.time_windows import Period, Window

TORONTO = ZoneInfo("America/Toronto")


def at(text):
    """A time in Toronto, on 15 January 2026 unless it names its day."""
    text = text if "-" in text else f"2026-01-15 {text}"
    return datetime.fromisoformat(text).replace(tzinfo=TORONTO).astimezone(UTC)


def run(start, end=None, state="success", due=None):
    times = at(start), end and at(end)
    return HistoryEntry("load", start, at(due or start), state, lambda: times)


class Listed:
    def __init__(self, runs, limit):
        self.runs, self.limit = sorted(runs, key=lambda entry: entry.due, reverse=True), limit

    def list_newest(self):
        return self.runs[: self.limit]

    def find_candidates(self, wanted):
        return [self.runs]


def history(*runs, today="2026-01-15", window=None, limit=100, zone=TORONTO):
    window = None if window is None else Window.parse(window)
    return RunHistory(Listed(runs, limit), date.fromisoformat(today), zone, window)


def true_names(*runs):
    """Leaves out the second spellings."""
    return {
        name
        for name in QUERIES
        if name.startswith(("isS", "isC", "isD", "last")) and history(*runs).query(name)
    }


def test_what_a_success_today_makes_true():
    assert true_names(run("03:00", "03:10")) == {
        *("isStartedToday", "isStartedTodayCompleted", "isStartedTodayCompletedSuccessful"),
        *("isCompletedToday", "isCompletedTodaySuccessful", "isDueTodaySuccessful"),
        *("isStartedAfter", "isStartedSuccessfulAfter", "isCompletedAfter", "isCompletedSuccessfulAfter"),
        *("isCompletedBefore", "isCompletedSuccessfulBefore"),
        *("lastCompletedRunEndedSuccessful", "lastCompletedRunEndedTodaySuccessful"),
    }


def test_what_a_failure_today_makes_true():
    assert true_names(run("03:00", "03:10", "failed")) == {
        *("isStartedToday", "isStartedTodayCompleted", "isStartedTodayCompletedWithError"),
        *("isCompletedToday", "isCompletedTodayWithError"),
        *("isStartedAfter", "isStartedWithErrorAfter", "isCompletedAfter", "isCompletedWithErrorAfter"),
        *("isCompletedBefore", "isCompletedWithErrorBefore"),
        *("lastCompletedRunEndedWithError", "lastCompletedRunEndedTodayWithError"),
    }


@pytest.mark.parametrize("state", ["running", "deferred", "up_for_retry"])
def test_a_run_that_is_still_going_has_only_started(state):
    going = run("03:00", "03:10", state)  # Airflow leaves an end time on a task that awaits a retry
    assert true_names(going) == {"isStartedToday", "isStartedAfter", "isStartedSuccessfulAfter"}
    assert (going.end, going.duration_text) == (None, None)
    assert not history(going).started(outcome="success")


@pytest.mark.parametrize("state", ["skipped", "queued", None])
def test_work_that_was_not_done_answers_nothing(state):
    assert true_names(run("03:00", "03:10", state)) == set()


def test_a_task_whose_upstream_failed_has_failed_without_starting():
    asked = history(run("03:00", "03:00", "upstream_failed"))
    assert (asked.completed(outcome="failed"), asked.started(), asked.last.error) == (True, False, True)


@pytest.mark.parametrize("day", ["2025-01-15", "2026-01-14", "2026-01-16"])
def test_another_day_answers_only_the_names_that_ask_about_no_day(day):
    assert true_names(run(f"{day} 03:00", f"{day} 03:10")) == {
        "isCompletedBefore",
        "isCompletedSuccessfulBefore",
        "lastCompletedRunEndedSuccessful",
    }


def test_a_later_failure_does_not_undo_a_success():
    asked = history(run("03:00", "03:10"), run("04:00", "04:10", "failed"))
    assert asked.query("isCompletedTodaySuccessful")
    assert not asked.query("lastCompletedRunEndedSuccessful")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("isCompletedAfter(03:10)", False),
        ("isCompletedAfter(03:09:59)", True),
        ("isCompletedBefore(03:10)", False),
        ("isCompletedBefore(03:10:01)", True),
        ("isCompletedBefore(+1:23:00:00)", False),
        ("isStartedAfter(03:00)", False),
        ("  STARTEDwithSuccessfulAFTER ( 02:59 ) ", True),
        ("isCompletedTodaySuccessfully()", True),
        ("endedWithErrorAfter(0:01:00:00)", False),
        ("endedSuccessfulAfter('-1:10:48:33')", True),
        ("isCompletedAfter(2026-01-15)", True),
        ("isCompletedAfter(2026-01-15T03:11)", False),
        ("isCompletedAfter(2026-01-15T08:09Z)", True),
        ("isCompletedAfter(2026-01-15 09:11+01:00)", False),
    ],
)
def test_times_and_spellings(query, expected):
    assert history(run("03:00", "03:10")).query(query) is expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("isCompletedTodaySucessful", "Did you mean 'isCompletedTodaySuccessful'"),
        ("", "Did you mean"),
        ("isStartedToday(03:00)", "takes no time"),
        ("isStartedAfter(25:00)", "'25:00' is not a time"),
        ("isStartedAfter(9999-12-31)", "is not a time"),
        ("isStartedAfter(03:00", "must be a name"),
        ("isCompletedBefore(2026-01-15)", "names no time of day"),
        (None, "must be a name"),
    ],
)
def test_a_bad_query_says_what_is_wrong(query, message):
    with pytest.raises(ValueError, match=message):
        history().query(query)


def test_started_and_completed_default_to_today():
    night = history(run("23:00", "2026-01-16 00:20"))
    assert night.started(outcome="success")
    assert not night.completed()
    assert not night.completed(after="22:00")
    assert night.completed(after=time(22), before="+1 06:00")
    assert night.completed(after=date(2026, 1, 16))
    assert night.completed(before=at("2026-01-16 00:21"))
    assert history(run("2026-01-14 23:00", "00:00")).completed()
    with pytest.raises(ValueError, match="later than before"):
        night.completed(after="22:00", before="06:00")
    with pytest.raises(ValueError, match="outcome='ok'"):
        night.completed(outcome="ok")


@given(
    st.sampled_from(["America/Toronto", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]),
    st.sampled_from(["2026-03-09", "2026-04-06", "2026-09-07", "2026-10-05", "2026-11-02"]),
    st.integers(-3, 0),
    st.times(time(3, 1))
    .map(lambda clock: clock.replace(microsecond=0, fold=0))
    .filter(lambda clock: clock.hour < 23),
)
def test_days_back_keep_the_clock_time_across_dst(zone, today, days, clock):
    end = datetime.combine(date.fromisoformat(today) + timedelta(days), clock, ZoneInfo(zone)).astimezone(UTC)
    for seconds, expected in ((0, False), (1, True)):
        times = end, end + timedelta(seconds=seconds)
        entry = HistoryEntry("load", "run", end, "success", lambda times=times: times)
        assert history(entry, today=today, zone=ZoneInfo(zone)).completed(after=f"{days}:{clock}") is expected


def test_an_offset_tells_the_repeated_hour_apart():
    second = datetime(2026, 11, 1, 1, 30, tzinfo=timezone(timedelta(hours=-5)))
    asked = history(run("2026-11-01 01:00", "2026-11-01 01:45"), today="2026-11-01")
    assert asked.completed(after="01:30")
    assert not asked.completed(after=second)


CLOCKS = st.from_regex(r"([-+][0-2]:)?[0-2][0-9]:[0-5]0:00", fullmatch=True) | st.just("")


@given(st.text("0123456789:-+. Tz", max_size=24) | st.builds("{}..{}".format, CLOCKS, CLOCKS))
def test_any_window_is_read_or_refused_clearly(text):
    runs = [
        run(f"2026-01-{day} {hour:02}:00", f"2026-01-{day} {hour:02}:10")
        for day in (13, 14, 15, 16)
        for hour in (3, 12, 21)
    ]
    try:
        asked = history(*runs, window=text)
    except ValueError as error:
        assert "window" in str(error)
    else:
        period = Window.parse(text).on(date(2026, 1, 15), TORONTO)
        assert {entry.run_id for entry in asked} == {entry.run_id for entry in runs if entry.end in period}


@pytest.mark.parametrize(
    ("window", "positions"),
    [
        ("03:10..04:10", [1, 2]),
        ("03:10:01..04:09:59", []),
        ("..03:10", [2]),
        ("04:10", [1]),
        ("-1:00:00:00..", [1, 2, 3]),
        ("..2026-01-14", [3]),
        ("2026-01-14 .. 2026-01-15", [1, 2, 3]),
    ],
)
def test_a_window_picks_by_end_time_and_keeps_positions(window, positions):
    runs = [run("05:00", state="running"), run("04:00", "04:10"), run("03:00", "03:10")]
    asked = history(*runs, run("2026-01-14 03:00", "2026-01-14 03:10"), window=window)
    assert [entry.position for entry in asked.entries] == positions
    assert asked.query("isCompletedBefore") is bool(positions)
    assert asked.completed() is bool({1, 2} & set(positions))
    assert asked.running.position == 0


@pytest.mark.parametrize("window", ["", "..", "1..2..3", "09:00..03:00", "2026-01-16..2026-01-15", "soon"])
def test_a_bad_window_is_refused(window):
    with pytest.raises(ValueError, match="window"):
        history(window=window)


def test_the_named_entries_and_the_counts():
    asked = history(
        run("06:00", state="queued"),
        run("05:00", state="running"),
        run("04:00", "04:10"),
        run("05:30", "05:40", due="03:00"),
        run("02:00", "02:10", "failed"),
        limit=4,
    )
    assert [entry.position for entry in (asked.last, asked.running, asked.last_completed)] == [0, 1, 3]
    assert (asked.last_failed.run_id, asked.last_failed.position) == ("02:00", None)
    assert asked.counts == {"entries": 4, "started": 3, "completed": 2, "succeeded": 2, "failed": 0}
    assert asked.counts.succeeded == 2
    empty = history()
    assert [empty.last, empty.running, empty.last_completed, empty.last_failed] == [None] * 4


@pytest.mark.parametrize(("end", "text"), [("04:02:03", "01:02:03"), ("2026-01-17 03:00:05", "2:00:00:05")])
def test_duration_text(end, text):
    assert run("03:00", end).duration_text == text


def test_times_that_cannot_be_read_are_an_error_only_where_they_matter():
    def unreadable():
        raise NeedsApiError("No times.")

    vague = HistoryEntry(
        "load", "vague", at("03:00"), "success", unreadable, Period(at("03:00"), at("04:00"))
    )
    assert history(vague).completed(after="02:00")
    assert not history(vague).completed(after="04:00")
    assert history(vague, run("01:00", "02:00", "failed")).query("lastCompletedRunEndedTodaySuccessful")
    assert history(vague, run("01:00", "05:00")).completed(after="03:30")
    with pytest.raises(NeedsApiError, match="api_conn_id"):
        history(vague).completed(after="03:30")
    with pytest.raises(NeedsApiError):
        history(vague, run("01:00", "03:30", "failed")).query("lastCompletedRunEndedSuccessful")


@pytest.mark.parametrize(
    ("copies", "state"),
    [
        (["success", "scheduled"], "running"),
        (["failed", "running"], "running"),
        ([None, "queued"], "scheduled"),
        (["success", "failed"], "failed"),
        (["success", "skipped", "removed"], "success"),
        (["skipped", "removed"], "skipped"),
    ],
)
def test_a_mapped_task_has_one_state(copies, state):
    assert combine_mapped_states(copies) == state

"""Run history on a real scheduler, through the Task SDK and through the REST API."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from dev.bench.past_runs import PastRun, write_past
from dev.mailbox import text_of
from dev.stories import wait_for_kinds
from dev.support import wait_for

DAG_FILES = ["history.py"]
NOON = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+d}")
AIRFLOW_ENV = {"HISTORY_ZONE": NOON.key, "HISTORY_DUE": f"{datetime.now(NOON):%H:%M}"}
READER = "history@example.com"


def toronto(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("America/Toronto")).astimezone(UTC)


class CheckedRun(PastRun):
    def task_rows(self):
        for task_id in ("check", "load"):
            yield from PastRun.task_rows(replace(self, task_id=task_id))


PAST = {
    "history_watched": [CheckedRun(toronto("2026-01-14 03:00"))],
    "history_past": [
        PastRun(toronto("2025-01-15 03:00")),
        PastRun(toronto("2026-01-15 03:00"), "failed"),
        PastRun(toronto("2026-01-16 03:00")),
        PastRun(toronto("2026-02-02 23:00"), end=toronto("2026-02-03 00:20")),  # a Monday
        PastRun(toronto("2026-03-07 02:00"), "failed", end=toronto("2026-03-07 02:30")),
        PastRun(toronto("2026-03-07 03:00"), end=toronto("2026-03-07 03:30")),  # clocks change on the 8th
        PastRun(toronto("2026-04-01 12:00"), run_type="manual", logical_date=toronto("2026-03-08 01:00")),
    ],
    "history_busy": [
        PastRun(toronto("2025-06-01 00:00"), start=toronto("2026-01-15 23:00")),  # old, and cleared that day
        *(
            PastRun(toronto("2026-01-15 00:00") + timedelta(minutes=5 * at), "success" if at else "failed")
            for at in range(130)
        ),
    ],
    "history_mapped": [
        PastRun(toronto("2026-01-14 03:00"), task=["success", "success"]),
        PastRun(toronto("2026-01-15 03:00"), "failed", task=["success", "failed", "success"]),
        PastRun(toronto("2026-01-16 03:00"), task=["skipped", "skipped"]),
        PastRun(toronto("2026-03-08 04:00"), "running", task=["success", "scheduled"]),
    ],
}
BOTH_WAYS = [
    # The same day of last year is not today, and the 16th does not answer for the 15th.
    ("2026-01-15", "past", "isCompletedTodaySuccessful", False),
    ("2026-01-15", "past", "isDueTodaySuccessful", False),
    ("2026-01-15", "past", "isCompletedSuccessfulAfter(03:00)", False),
    ("2026-01-15", "past", "isStartedTodayCompletedSuccessful", False),
    ("2026-01-15", "past", "isCompletedTodayWithError", True),
    ("2026-01-15", "past", "isCompletedSuccessfulBefore", True),
    # The only failure is 130 runs back.
    ("2026-01-15", "busy", "isCompletedTodayWithError", True),
    ("2026-01-15", "mapped", "isDueTodaySuccessful", False),
    ("2026-01-15", "mapped", "isStartedTodayCompletedWithError", True),
    ("2026-01-15", "mapped", "isCompletedSuccessfulBefore(-1:04:00:00)", True),
    # A green run in which every task was skipped.
    ("2026-01-16", "mapped", "isDueTodaySuccessful", False),
    # One copy has succeeded, and the other has yet to start.
    ("2026-03-08", "mapped", "isDueTodaySuccessful", False),
    ("2026-03-08", "mapped", "isStartedToday", True),
    # 24 hours before 03:00 on the 8th it was 02:00 on the 7th.
    ("2026-03-08", "past", "isCompletedWithErrorAfter(-1:03:00:00)", False),
    ("2026-03-08", "past", "isCompletedWithErrorAfter(-1:02:00:00)", True),
    ("2026-03-08", "past", "isCompletedSuccessfulAfter(-1:03:00:00)", True),
    # Triggered weeks later, for this date.
    ("2026-03-08", "past", "isDueTodaySuccessful", True),
    ("2026-03-08", "past", "isCompletedToday", False),
]
QUESTIONS = {
    (dag, query, task_id, day): {"dag_id": f"history_{dag}", "task_id": task_id, "query": query}
    for day, dag, query, _ in BOTH_WAYS
    for task_id in (None, "load")
} | {
    ("old run cleared", "2026-01-15"): {"dag_id": "history_busy", "query": "isStartedAfter(22:00)"},
    ("pages", "2026-01-15"): {"dag_id": "history_busy", "limit": 120},
    ("window", "2026-01-15"): {"dag_id": "history_past", "window": "..2026-01-16"},
    ("mapped", "2026-01-15"): {"dag_id": "history_mapped", "task_id": "load"},
    ("no dag", "2026-01-15"): {"dag_id": "history_pats"},
    ("no task", "2026-01-15"): {"dag_id": "history_past", "task_id": "lode"},
}
TODAYS_QUESTIONS = {
    "all": {"dag_id": "history_live"},
    "orders": {"dag_id": "history_live", "run_id": "order_*"},
    "asset task": {"dag_id": "history_live", "run_id": "asset_*", "task_id": "load"},
    "asset task today": {
        "dag_id": "history_live",
        "run_id": "asset_*",
        "task_id": "load",
        "query": "isCompletedTodaySuccessful",
    },
    "task going": {"dag_id": "history_live", "run_id": "held", "task_id": "load", "query": "isStartedToday"},
    "viewer": {
        "dag_id": "history_live",
        "task_id": "load",
        "query": "isCompletedToday",
        "api_conn_id": "history_viewer",
    },
    "wrong password": {"api_conn_id": "history_mistyped"},
    "own": {},
    "own with self": {"include_self": True},
}


@pytest.fixture(scope="module")
def started(airflow):
    airflow.wait_for_dags(*PAST, "history_late", "history_whole_run")
    for dag_id, runs in PAST.items():
        write_past(airflow.env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"], dag_id, runs)
    report = airflow.trigger("history_report")
    live = [
        airflow.trigger("history_live", "order_1"),
        airflow.trigger("history_live", "order_2", conf={"fail": True}),
        airflow.trigger("history_live", logical_date=datetime.now(UTC)),
    ]
    held = airflow.trigger("history_live", "held", conf={"hold": True})
    asset = airflow.api("GET", "assets", name_pattern="history")["assets"][0]
    airflow.api("POST", "assets/events", {"asset_id": asset["id"]})
    asks = {}
    for day in {key[-1] for key in QUESTIONS}:
        asked = {key[:-1]: question for key, question in QUESTIONS.items() if key[-1] == day}
        conf = {"questions": list(asked.values())}
        asks[day] = asked, airflow.trigger("history_ask", logical_date=toronto(f"{day} 21:00"), conf=conf)
    return SimpleNamespace(
        report=report,
        live=live,
        held=held,
        asks=asks,
        watched=airflow.trigger("history_watched", conf={"empty": True}),
        loads=[
            airflow.trigger("history_partial", logical_date=toronto(f"{day} 03:00"), conf={"empty": empty})
            for day, empty in (("2026-01-14", False), ("2026-01-15", True))
        ],
        monday=airflow.trigger("history_gate", logical_date=toronto("2026-02-02 23:30")),
        tuesday=airflow.trigger("history_gate", logical_date=toronto("2026-02-03 23:30")),
        callbacks=airflow.trigger("history_callbacks"),
        first=airflow.trigger("history_rerun"),
    )


def answers(run, keys):
    assert run.wait() == "success"
    return dict(zip(keys, run.xcom("ask"), strict=True))


@pytest.fixture(scope="module")
def past(started):
    return {day: answers(run, asked) for day, (asked, run) in started.asks.items()}


@pytest.fixture(scope="module")
def today(airflow, started):
    wait_for(lambda: len(airflow.runs("history_live")) == 6, "the scheduled and the asset-triggered run")
    started.held.wait_for_task("load", "up_for_reschedule")
    for run in airflow.runs("history_live"):
        if run.run_id != "held":
            run.wait()
    for name, password in (("viewer", airflow.passwords["viewer"]), ("mistyped", "not-it")):
        login = {"conn_type": "http", "host": airflow.url, "login": "viewer", "password": password}
        airflow.api("POST", "connections", {"connection_id": f"history_{name}", **login})
    started.live[0].clear()
    assert started.live[0].wait() == "success"
    run = airflow.trigger("history_ask_today", "asking", conf={"questions": list(TODAYS_QUESTIONS.values())})
    return answers(run, TODAYS_QUESTIONS)


def agreed(answer):
    assert answer["sdk"] == answer["rest"]
    return answer["sdk"]


def test_the_mails_tell_of_a_late_load_and_of_its_arrival(airflow, inbox, started):
    report = started.report
    wait_for(lambda: inbox.to(READER), lambda: f"the delay mail: {report.states()}")
    report.wait_for_task("wait", "up_for_reschedule")
    assert report.states()["report"] is None
    assert "history_late.load" in text_of(inbox.to(READER)[0])

    airflow.trigger("history_late")
    assert report.wait() == "success"
    assert set(report.states().values()) == {"success"}
    delayed, ready = inbox.subjects(READER)
    assert "delayed" in delayed.lower()
    assert "delayed" not in ready.lower()
    result = report.xcom("wait")
    assert (result["ready"], result["late"], result["value"]) == (True, True, True)
    assert result["checks"] > 1


@pytest.mark.parametrize("task_id", [None, "load"])
@pytest.mark.parametrize(("day", "dag", "query", "expected"), BOTH_WAYS)
def test_today_is_the_asking_runs_date(past, day, dag, query, expected, task_id):
    assert past[day][dag, query, task_id] == {"sdk": expected, "rest": expected}


def test_an_old_run_that_was_cleared_today_is_seen(past):
    assert agreed(past["2026-01-15"]["old run cleared",]) is True


@pytest.mark.parametrize("way", ["sdk", "rest"])
def test_entries_go_on_past_a_page(past, way):
    summary = past["2026-01-15"]["pages",][way]
    newest_first = [run.run_id for run in reversed(PAST["history_busy"])]
    assert [tuple(entry[:2]) for entry in summary["entries"]] == list(enumerate(newest_first[:120]))
    assert summary["last_failed"] == PAST["history_busy"][1].run_id


def test_the_api_finds_the_last_run_to_end_however_old_it_is(past):
    assert past["2026-01-15"]["pages",]["rest"]["last_completed"] == PAST["history_busy"][0].run_id


def test_a_window_keeps_positions(past):
    assert [entry[0] for entry in agreed(past["2026-01-15"]["window",])["entries"]] == [4]


def test_a_mapped_task_is_one_entry_for_each_run(past):
    states = [entry[2] for entry in agreed(past["2026-01-15"]["mapped",])["entries"]]
    assert states == ["running", "skipped", "failed", "success"]


@pytest.mark.parametrize("way", ["sdk", "rest"])
def test_an_unknown_dag_or_task_is_an_error(past, way):
    assert past["2026-01-15"]["no dag",][way].startswith("HistoryError: There is no DAG 'history_pats'")
    assert past["2026-01-15"]["no task",][way].startswith("HistoryError: ")
    assert "task 'lode'" in past["2026-01-15"]["no task",][way]


def test_a_load_that_ends_after_midnight_releases_its_own_day_alone(started):
    assert started.monday.wait() == started.tuesday.wait() == "success"
    assert started.monday.states() == {"gate": "success", "report": "success"}
    assert started.tuesday.states() == {"gate": "skipped", "report": "skipped"}


def test_a_green_run_that_was_short_circuited_releases_nothing(airflow, started):
    assert [run.wait() for run in started.loads] == ["success", "success"]
    assert started.loads[1].states() == {"check": "success", "load": "skipped", "alert": "skipped"}
    loaded, empty = (
        airflow.trigger("history_whole_run", logical_date=toronto(f"2026-01-{day} 07:00")) for day in (14, 15)
    )
    assert loaded.wait() == empty.wait() == "success"
    for way in ("sdk", "rest"):
        assert loaded.xcom(way)["ready"] is True
        assert empty.xcom(way)["ready"] is False
        assert empty.xcom(way)["value"] == "no: its run is green, but load was skipped"


def test_every_kind_of_run_counts(today):
    summary = agreed(today["all"])
    kinds = sorted(entry[1].partition("__")[0] for entry in summary["entries"])
    assert kinds == ["asset_triggered", "held", "manual", "order_1", "order_2", "scheduled"]
    assert summary["counts"] == {"entries": 6, "started": 6, "completed": 5, "succeeded": 4, "failed": 1}
    assert (summary["running"], summary["last_failed"]) == ("held", "order_2")
    assert summary["last_completed"] == summary["last_succeeded"] == "order_1"  # cleared, so it ended last
    assert agreed(today["task going"]) is True


def test_a_pattern_picks_runs_by_their_ids(today):
    assert [entry[1] for entry in agreed(today["orders"])["entries"]] == ["order_2", "order_1"]


def test_a_task_in_a_run_with_no_logical_date_has_exact_times_only_through_the_api(today):
    assert agreed(today["asset task today"]) is True
    assert "api_conn_id" in today["asset task"]["sdk"]
    ((*_, start, end),) = today["asset task"]["rest"]["entries"]
    assert datetime.fromisoformat(start) < datetime.fromisoformat(end)


def test_a_viewers_login_is_enough_and_a_wrong_password_is_an_error(today):
    assert agreed(today["viewer"]) is True
    assert today["wrong password"]["rest"].startswith("HistoryError: ")
    assert "password" in today["wrong password"]["rest"]


def test_the_asking_run_counts_only_on_request(today):
    assert agreed(today["own"])["entries"] == []
    assert agreed(today["own with self"])["running"] == "asking"


def test_callbacks_read_the_history_or_say_how_to(airflow, started):
    seen = {}
    for kind in ("task", "dag"):
        path = airflow.home / f"history-{kind}-callback.json"
        seen[kind] = json.loads(wait_for(lambda path=path: path.exists() and path.read_text(), path))
    newest = PAST["history_past"][-1].run_id
    assert [summary["last"] for summary in (*seen["task"], seen["dag"][1])] == [newest] * 3
    assert "api_conn_id" in seen["dag"][0]


def test_a_shell_job_learns_that_it_is_a_rerun(airflow, started):
    def said(run):
        assert run.wait() == "success"
        return run.xcom("job")

    assert said(started.first) == "False"
    started.first.clear()
    assert said(started.first) == "True"
    assert airflow.trigger("history_rerun", conf={"exit": 1}).wait() == "failed"
    assert said(airflow.trigger("history_rerun")) == "True"


def test_a_watched_report_that_was_short_circuited_is_not_coming(airflow, inbox, started):
    assert started.watched.wait() == "success"
    wait_for_kinds(inbox, "history.watched@example.com", "not coming")
    assert "It could not be produced." in text_of(inbox.to("history.watched@example.com")[0])
    assert "Cannot read the book of watching" not in (airflow.home / "triggerer.log").read_text()

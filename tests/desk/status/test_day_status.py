"""What is told, counted and logged where several sources and an admin decide a report."""

import logging

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import ChangeMark
from airflow_delayjobs.desk.model.day_records import Announcement, DaySummary
from airflow_delayjobs.desk.model.run_states import NOTHING_TO_SEND
from airflow_delayjobs.desk.planner.planner import build_plan
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from dev.simulation.checks import faults
from dev.simulation.world import World

SOURCES = {"orders": {}, "ledger": {}}
BOTH = Report("both", "Margins", ["orders", "ledger"], "09:00", recipients="ann@example.com")


def mark(world, **states):
    for source, state in states.items():
        world.do(f"{source} is marked {state}", lambda: world.airflow.mark(source, state))  # noqa: B023
    return world


def retry(world):
    return world.do("retry", lambda: world.airflow.clear(lambda _, state: state in ("skipped", "failed")))


def to_owner_of(world, source):
    return [mail.text for mail in world.inbox("oncall") if mail.subject.startswith(source)]


def test_the_owner_of_a_released_source_is_not_told_that_a_cancelled_report_went():
    world = mark(World([BOTH], SOURCES).until("10:00"), orders="success", ledger="skipped").until("10:30")
    ending = to_owner_of(world, "orders")[-1]
    assert "Not sent, for another cause:\n\n- Margins" in ending and "Released without it" not in ending


def test_nor_that_one_went_which_another_source_still_holds():
    world = mark(World([BOTH], SOURCES).until("10:00"), orders="success").until("10:30")
    ending = to_owner_of(world, "orders")[-1]
    assert "Still waiting for another source:\n\n- Margins" in ending and "Released without it" not in ending


def test_a_released_report_that_has_all_its_data_by_the_time_it_goes_is_ready():
    world = mark(World([BOTH], SOURCES).until("10:00"), orders="success", ledger="skipped").until("10:30")
    retry(world.load("orders", "ledger").until("10:31")).until("23:00")
    assert [heard["both"] for heard in world.heard("ann")] == ["delayed", "not_coming", "ready"]
    assert Book(world.store).first_complete_revision(world.day, "both/1").had_data and faults(world) == []


def test_one_that_still_lacks_a_source_is_incomplete():
    world = mark(World([BOTH], SOURCES).until("10:00"), orders="success").until("10:30")
    world.load("ledger").until("23:00")
    assert [heard["both"] for heard in world.heard("ann")] == ["delayed", "incomplete"]


def test_an_announcement_on_a_wait_that_has_ended_is_not_sent_after_a_retry():
    world = World([Report("a", "A", "orders", "09:00", recipients="ann@example.com")], SOURCES).until("10:00")
    Book(world.store).put(Announcement(world.now, note="Back by eleven."), world.day, "orders")
    Book(world.store).put(ChangeMark(world.now))
    retry(mark(world, orders="skipped").until("10:30")).until("12:00")
    assert not any("Back by eleven." in mail.text for mail in world.mails)


@pytest.mark.slow
def test_the_days_summary_counts_late_incomplete_and_not_sent_apart():
    rows = [Report(code, code, source, "09:00") for code, source in zip("abcde", "vwxyw", strict=True)]
    world = World(rows, {key: {"until": "12:00"} for key in "vwxy"}).load("v")
    world.broken.add("e")
    mark(world.until("10:00").load("w"), x="success").until("23:00")
    found = Book(world.store).get(DaySummary, world.day).reports
    assert {code: (t.on_time, t.late, t.incomplete, t.not_sent, t.blamed) for code, t in found.items()} == {
        "a": (1, 0, 0, 0, {}),
        "b": (0, 1, 0, 0, {"w": 1}),
        "c": (0, 0, 1, 0, {"x": 1}),
        "d": (0, 0, 0, 1, {"y": 1}),
        "e": (0, 0, 0, 1, {}),
    }
    assert 60 <= found["b"].late_minutes <= 63


def test_the_log_says_why_a_report_has_not_gone(caplog):
    with caplog.at_level(logging.INFO, "airflow.task"):
        World([BOTH], SOURCES).load("orders").until("09:05")
    assert "both (Margins), due at 09:00 UTC: held, as it waits for ledger." in caplog.text
    assert "Notifying its readers: delayed." in caplog.text
    assert "Sent to ann@example.com: Margins is delayed" in caplog.text


def test_a_mapped_report_with_a_failed_copy_is_not_one_that_had_nothing_to_send(monkeypatch):
    world = World([Report("a", "A", "orders", "09:00", recipients="ann@example.com")], SOURCES).until("09:05")
    monkeypatch.setattr(
        world.airflow, "task_states", lambda run: {"wait__orders": ["success"], "a": ["skipped", "failed"]}
    )
    monkeypatch.setattr(world.airflow, "skip_reason", lambda run, task_id: NOTHING_TO_SEND)
    [today] = [
        one for one in build_plan(Book(world.store), world.airflow, world.now).days if one.day == world.day
    ]
    assert today.status.deliveries["a/1"].status.state == "not_coming"


@pytest.mark.parametrize("language", ["en", "de", "es", "fr"])
def test_each_cause_of_an_ending_has_its_sentence(language):
    only_on_the_page = {Reason.NONE, Reason.AT_RISK, Reason.PLANNED, Reason.GONE}
    tables = ("reason", "cause", "correction_remark")
    unspoken = [
        one for one in Reason if not any(Language(language).has(f"{table}.{one}") for table in tables)
    ]
    assert set(unspoken) <= only_on_the_page


def test_a_report_that_was_called_off_blames_the_source_that_was_cancelled():
    world = mark(World([BOTH], SOURCES).until("10:00"), ledger="success", orders="skipped").until("10:30")
    assert Book(world.store).get(DaySummary, world.day).reports["both"].blamed == {"orders": 1}


def test_a_promised_report_whose_dag_nobody_started_is_not_said_to_be_under_way(caplog):
    watched = Report("a", "A", "", "09:00", by="09:05", dag_id="theirs", recipients="ann@example.com")
    with caplog.at_level(logging.INFO, "airflow.task"):
        World([watched], SOURCES).until("09:10")
    assert "no run has taken it up yet" in caplog.text and "Its run is" not in caplog.text


def test_an_owners_all_clear_names_what_went_without_the_data():
    world = mark(World([BOTH], SOURCES).load("ledger").until("10:00"), orders="success").until("10:30")
    all_clear = to_owner_of(world.load("orders").until("12:00"), "orders")[-1]
    assert "has arrived" in all_clear and "Released without it:\n\n- Margins" in all_clear

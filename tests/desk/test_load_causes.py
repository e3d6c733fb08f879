"""What owners and readers are told about the DAG that loads a source, in simulated time."""

from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import pytest

from airflow_delayjobs import Holidays, Report
from airflow_delayjobs.admin.forecast.arrivals import find_late_days
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.day_records import Announcement, ArrivalHistory
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation import desk
from dev.simulation.airflow import Airflow, DagRun, Task
from dev.simulation.world import World

FAILED = {"extract": "success", "merge": "failed", "publish": "upstream_failed"}
RETRYING = {"extract": "success", "merge": "up_for_retry", "publish": None}
RUNNING = RETRYING | {"merge": "running"}
SUCCEEDED = dict.fromkeys(FAILED, "success")
FRIDAY = date(2027, 3, 5)


def shop(source=None, report=None, **world):
    row = Report("a", "Sales", "orders", "09:00", recipients="ann@example.com", **(report or {}))
    return World([row], {"orders": {"loaded_by": "etl_orders", **(source or {})}}, **world)


def set_run(world, start, states, kind="scheduled"):
    """Create or change a run of the load."""
    start = world.time(start)
    run_id = f"{kind}__{start.isoformat()}" if kind != "custom" else f"rerun-{start:%H%M}"
    run = Run("etl_orders", run_id, kind, start, start, world.zone)
    tasks = {task_id: Task(state) for task_id, state in states.items()}
    world.airflow.runs[RunId("etl_orders", run_id)] = DagRun(run, None, tasks=tasks)
    return world.do(f"the load's run is {states}", lambda: None)


def owners_story(world):
    return [mail.kind for mail in world.inbox("oncall")]


@pytest.mark.parametrize("kind", ["scheduled", "manual", "asset_triggered", "custom"])
def test_the_owner_is_told_of_a_failure_within_two_minutes_before_anything_is_due(kind):
    world = set_run(shop({"escalate_at": "10:00"}).until("03:00"), "03:00", RUNNING, kind).until("03:21")
    assert world.mails == []
    [mail] = set_run(world, "03:00", FAILED, kind).until("03:23").mails
    assert mail.to.address == "oncall@example.com" and "its load failed" in mail.subject
    assert "The task merge of the DAG etl_orders failed" in mail.text and "/tasks/merge\n" in mail.text
    assert "Sales, due at 09:00" in mail.text
    assert world.until("08:59").mails == [mail]


def test_a_failed_task_counts_while_other_tasks_of_its_run_go_on():
    world = set_run(shop().until("03:00"), "03:00", {"merge": "failed", "other": "running"})
    assert owners_story(world.until("03:02")) == ["delayed"]


def test_retries_and_repeated_failures_stay_one_story():
    world = shop().until("03:00")
    assert set_run(world, "03:00", RETRYING).until("03:10").mails == []
    for states in (FAILED, RUNNING, RETRYING, FAILED):
        set_run(world, "03:00", states).until(world.now + timedelta(minutes=10))
    set_run(world.until("09:30"), "09:30", FAILED, "manual").until("10:00")
    world.load("orders").until("23:00")
    assert owners_story(world) == ["delayed", "ready"]


def test_a_load_that_is_fixed_before_anything_is_due_ends_its_story_and_readers_hear_nothing():
    world = set_run(shop({"escalate_at": "10:00"}).until("03:00"), "03:00", FAILED).until("04:00")
    set_run(world, "04:00", SUCCEEDED, "manual").load("orders").until("04:06")
    failed, ready = world.inbox("oncall")
    assert (ready.kind, ready.reply_to_id) == ("ready", failed.id) and "etl_orders" not in ready.text
    assert world.until("23:00").mails == [failed, ready] and world.sent("a") == ["09:00"]


def test_an_owner_who_knew_only_of_the_delay_gets_one_update_when_the_load_fails():
    world = set_run(shop().until("08:00"), "08:00", RUNNING).until("09:30")
    [late] = world.inbox("oncall")
    assert "is still running" in late.text
    _, failed = set_run(world, "08:00", FAILED).until("09:32").inbox("oncall")
    assert "The task merge" in failed.text and failed.reply_to_id == late.id
    set_run(world, "09:32", FAILED, "manual").until("10:00").load("orders").until("11:00")
    assert owners_story(world) == ["delayed", "delayed", "ready"]
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "ready"}]


@pytest.mark.parametrize(
    ("states", "is_paused", "to_owner", "to_reader", "has_estimate"),
    [
        (FAILED, False, "merge of the DAG etl_orders failed.", "failed, and its owner has been told.", False),
        (RETRYING, False, "merge of the DAG etl_orders failed, and will be", "ran into a problem", True),
        (None, True, "etl_orders, which loads it, is paused", "has been paused.", False),
        (None, False, "etl_orders, which loads it, has not started", "has not started yet.", True),
        (RUNNING, False, "etl_orders, which loads it, is still running", "is still running.", True),
        (SUCCEEDED, False, "etl_orders has finished", "has finished, but", True),
    ],
)
def test_each_cause_is_named_once_the_source_is_late(states, is_paused, to_owner, to_reader, has_estimate):
    world = shop()
    arrivals = {str(world.day - timedelta(days=back)): world.time(f"-{back} 10:00") for back in range(1, 40)}
    Book(world.store).put(ArrivalHistory(arrivals), "orders")
    if is_paused:
        world.airflow.paused_dags.add("etl_orders")
    if states:
        set_run(world.until("03:00"), "03:00", states)
    assert len(world.until("08:59").mails) == (states is FAILED)
    [owner], [reader] = world.until("09:30").inbox("oncall"), world.inbox("ann")
    assert to_owner in owner.text and f"The load {to_reader}" in reader.text
    assert "etl_orders" not in reader.text and "merge" not in reader.text
    assert ("usually in by" in owner.text, "usually in by" in reader.text) == (has_estimate, has_estimate)


def test_readers_are_notified_no_sooner_for_a_failure():
    failed, unnamed = shop(after="09:20"), shop({"loaded_by": None}, after="09:20")
    for world in (failed, unnamed):
        set_run(world.until("03:00"), "03:00", FAILED).until("10:00")
    assert [f"{mail.at:%H:%M}" for mail in failed.inbox("ann") + unnamed.inbox("ann")] == ["09:20"] * 2
    assert "load" not in unnamed.inbox("ann")[0].text


def test_readers_are_not_told_that_an_unreached_owner_has_been_told():
    world = shop()
    world.refused.add("oncall@example.com")
    [mail] = set_run(world.until("03:00"), "03:00", FAILED).until("09:30").mails
    assert "The load failed." in mail.text and "owner" not in mail.text


def test_the_notice_of_a_failure_outlasts_a_mail_outage():
    world = set_run(shop().until("08:00"), "08:00", RUNNING).until("09:30")
    world.mail_is_down = True
    set_run(world, "08:00", FAILED).until("09:40").mail_is_down = False
    assert ["merge" in mail.text for mail in world.until("10:30").inbox("oncall")] == [False, True]


def test_yesterdays_failure_does_not_count_today():
    world = set_run(shop(), "-1 03:00", FAILED)
    set_run(world, "-1 23:30", FAILED, "manual")
    assert world.until("08:59").mails == []
    assert "has not started" in world.until("09:30").inbox("oncall")[0].text


def test_a_failed_backfill_is_not_todays_load():
    assert set_run(shop().until("04:00"), "03:00", FAILED, "backfill").until("08:59").mails == []


def test_a_later_run_replaces_a_failed_one():
    world = set_run(shop().until("03:00"), "03:00", FAILED).until("08:00")
    set_run(world, "08:00", RUNNING, "manual")
    assert "The load is still running." in world.until("09:30").inbox("ann")[0].text


def test_a_cleared_run_replaces_a_later_one_that_failed():
    world = set_run(set_run(shop().until("04:00"), "03:00", FAILED), "04:00", FAILED, "manual").until("08:00")
    set_run(world, "03:00", RUNNING)
    assert "The load is still running." in world.until("09:30").inbox("ann")[0].text


def test_a_failure_after_the_data_is_there_is_no_incident():
    world = set_run(shop().until("03:00").load("orders"), "03:00", FAILED)
    assert world.until("23:00").mails == [] and world.sent("a") == ["09:00"]


def test_nobody_is_told_on_a_holiday_when_no_report_needs_the_load():
    world = shop(holidays=Holidays.dates(["2027-03-02", "2027-12-31"]), days=2)
    assert set_run(world.until("03:00"), "03:00", FAILED).until("+1 08:59").mails == []


def test_fridays_load_is_followed_for_saturdays_report():
    world = shop({"loads_on": "mon-fri"}, {"days": "sat"}, day=FRIDAY, days=2)
    [mail] = set_run(world.until("03:00"), "03:00", FAILED).until("03:02").mails
    assert "(6 March 2027)" in mail.subject
    assert "The load failed, and" in world.until("+1 09:30").inbox("ann")[0].text
    assert len(world.inbox("oncall")) == 1


def test_a_load_that_two_days_share_is_one_story():
    world = shop({"loads_on": "mon-fri"}, day=FRIDAY, days=2)
    assert len(set_run(world.until("03:00"), "03:00", FAILED).until("08:00").mails) == 1


@pytest.mark.parametrize("source", [{"expected_by": "-1 23:30"}, {"load_starts": "-1 21:00"}])
def test_an_evenings_load_counts_for_the_next_day(source):
    world = shop(source, days=2).load("orders").until("21:00")
    [mail] = set_run(world, "21:00", FAILED).until("21:02").mails
    assert "its load failed (3 March 2027)" in mail.subject


def test_a_nightly_load_that_starts_before_midnight_counts_for_the_next_day():
    world = set_run(shop(days=2).load("orders").until("23:00"), "23:00", RUNNING).until("+1 01:01")
    [mail] = set_run(world, "23:00", FAILED).until("+1 01:03").mails
    assert "its load failed (3 March 2027)" in mail.subject
    assert "The load failed" in world.until("+1 09:30").inbox("ann")[0].text


@pytest.mark.parametrize(("starts", "due"), [(["22:00", "23:00"], "09:00"), (["19:00"], "21:00")])
def test_last_nights_failure_does_not_count_if_the_load_serves_its_own_day(starts, due):
    world = World([Report("a", "Sales", "orders", due)], {"orders": {"loaded_by": "etl_orders"}})
    for start in starts:
        set_run(world, f"-1 {start}", FAILED)
    assert world.until("08:59").mails == []


def test_a_good_day_costs_no_extra_desk_run_however_often_the_load_runs():
    named, unnamed = shop(), shop({"loaded_by": None})
    for world in (named, unnamed):
        for hour in range(1, 9):
            set_run(world.until(f"{hour:02}:00"), f"{hour:02}:00", SUCCEEDED)
        world.load("orders").until("23:00")
    assert len(named.desk.runs) == len(unnamed.desk.runs)


@pytest.mark.parametrize(("loaded_by", "polled_from"), [(None, "00:00"), ("etl_orders", "09:10")])
def test_a_load_is_not_polled_unless_it_is_named_and_awaited(loaded_by, polled_from, monkeypatch):
    world = shop({"loaded_by": loaded_by}).load("orders").until(polled_from)
    monkeypatch.setattr(Airflow, "failure_count", lambda *_: pytest.fail("The load was polled."))
    assert set_run(world.until("10:00"), "10:00", FAILED).until("23:00").mails == []


@pytest.mark.parametrize(("delivery", "kinds"), [(None, ["planned", "ready"]), ("email", ["planned"])])
def test_a_reader_who_was_warned_of_a_failed_load_gets_one_outcome(delivery, kinds):
    world = set_run(shop(report={"delivery": delivery} if delivery else {}).until("03:00"), "03:00", FAILED)
    world.until("04:00").admin.announce("orders", "", "The load failed.")
    world.until("05:00").load("orders").until("23:00")
    assert [mail.kind for mail in world.inbox("ann")] == kinds and world.sent("a") == ["09:00"]
    assert "It may be late" in world.inbox("ann")[0].text


def test_a_failure_voids_the_time_that_was_announced_before_it():
    world = set_run(shop().until("08:00"), "08:00", RUNNING).until("09:30")
    world.admin.announce("orders", "11:00", "Slow today").until("09:40")
    assert "11:00 UTC. Slow today. We wait" in world.inbox("ann")[-1].text
    failed = set_run(world, "08:00", FAILED).until("09:42").inbox("oncall")[-1]
    assert "its load failed" in failed.subject and "Slow today" in failed.text and "11:00" not in failed.text
    set_run(world, "08:00", RUNNING).until("09:50").admin.announce("orders", "", "Restarted.").until("09:55")
    assert "Restarted." in world.inbox("ann")[-1].text and "11:00" not in world.inbox("ann")[-1].text


def test_a_time_that_was_announced_after_the_failure_holds():
    world = set_run(shop().until("08:00"), "08:00", RUNNING).until("09:30")
    announcement = Announcement(world.now, world.time("11:00"))
    known = replace(announcement, failed_runs=[f"scheduled__{world.time('08:00').isoformat()}"])
    Book(world.store).put(known, world.day, "orders")
    assert "about 11:00" in set_run(world, "08:00", FAILED).until("09:35").inbox("oncall")[-1].text


@pytest.mark.parametrize(
    ("source", "fixed_at", "minutes"),
    [({}, "05:00", 0), ({}, "09:30", 30), ({"expected_by": "04:00"}, "05:00", 60)],
)
def test_a_failed_load_is_late_only_from_when_it_is_needed(source, fixed_at, minutes):
    world = (
        set_run(shop(source).until("03:00"), "03:00", FAILED).until(fixed_at).load("orders").until("12:00")
    )
    incident = Book(world.store).day(world.day).incidents["orders"]
    [day] = find_late_days([], {world.day: incident}, world.now)
    assert day.seconds / 60 == pytest.approx(minutes, abs=5) and (day.outcome == "on_time") is (not minutes)


def test_a_load_dag_that_does_not_exist_is_named_to_the_owner_and_once_to_the_admin(monkeypatch):
    monkeypatch.setattr(desk, "DeskRun", partial(desk.DeskRun, dag_exists=lambda dag_id: False))
    world = shop()
    world.desk.admin = [Person("admin@example.com")]
    world.until("10:00").load("orders").until("12:00")
    assert "etl_orders, which is said to load it, does not exist" in world.inbox("oncall")[0].text
    [alert] = world.inbox("admin")
    assert "orders: loaded_by='etl_orders'" in alert.text and "load" not in world.inbox("ann")[0].text

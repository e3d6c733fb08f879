"""What readers and owners hear, in simulated time."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard import preconditions
from airflow_delayjobs.desk.guard.request import GuardAction
from airflow_delayjobs.desk.model.catalog_records import ChangeMark, Checkpoint
from airflow_delayjobs.desk.model.day_records import Announcement, ArrivalHistory, DayRecord
from airflow_delayjobs.desk.model.run_states import RunId
from dev.simulation.airflow import DagRun, Task
from dev.simulation.checks import faults
from dev.simulation.world import World

ANN, BOB = "ann@example.com", "bob@example.com"
SOURCES = {"orders": {}, "ledger": {}}


def row(code, source="orders", at="09:00", recipients=ANN, **more):
    return Report(code, code.upper(), source, at, recipients=recipients, **more)


def clock(mail):
    return f"{mail.at:%H:%M}"


def test_a_day_on_time_costs_one_run_a_due_time():
    rows = [row("a"), row("b", "ledger", days="mon-fri"), row("c", at="07:00; 13:00")]
    world = World(rows, SOURCES).load("orders", "ledger").until("+1 06:00")
    assert world.mails == []
    assert [f"{run:%H}" for run in world.desk.runs[1:]] == ["07", "09", "13"]
    assert (world.sent("a"), world.sent("c")) == (["09:00"], ["07:00", "13:00"])


def test_the_moment_before_a_run_is_made_costs_no_read_for_each_report(monkeypatch):
    world = World([row(f"r{number}") for number in range(100)], SOURCES).until("08:59")
    world.airflow.scheduler_is_up = False
    read, get = [], world.store.read_json
    monkeypatch.setattr(world.store, "read_json", lambda key: read.append(key) or get(key))
    world.until("09:00:30")
    assert 0 < len(read) < 30


def test_a_shop_with_five_late_sources():
    sources = {f"s{number}": {} for number in range(6)}
    rows = [
        row(
            f"r{n}",
            f"s{n % 6}",
            f"{7 + n // 6 % 3:02}:00",
            ANN if n < 15 else BOB,
            days=["daily", "tue"][n % 2],
        )
        for n in range(60)
    ]
    world = World(rows, sources).load("s5").until("10:00")
    [delayed] = world.inbox("ann")
    assert clock(delayed) == "07:00" and len(delayed.reports) == 13
    assert delayed.subject.startswith("5 reports are delayed")
    assert "- R6, due at 08:00 UTC (not due yet, and at risk)\n" in delayed.text and "R15" not in delayed.text
    world.load(*sources).until("23:00")
    assert [set(heard.values()) for heard in world.heard("ann")] == [{"delayed"}, {"ready"}]
    assert world.inbox("ann")[1].reply_to_id == delayed.id
    assert (len(world.inbox("oncall")), len(world.sendings), faults(world)) == (10, 60, [])


@pytest.mark.parametrize(
    ("queued", "notices"),
    [(5, ["09:00"]), (100, ["09:01"]), (600, ["09:02", "09:10"])],
)
def test_a_delay_waits_two_minutes_at_most_for_a_first_check_in_the_workers_queue(queued, notices):
    world = World([row("a"), row("b", "ledger")], SOURCES)
    world.queued["wait__ledger"] = queued
    assert [clock(mail) for mail in world.until("10:00").inbox("ann")] == notices
    assert {code for heard in world.heard("ann") for code in heard} == {"a", "b"}


def test_a_dag_that_is_unpaused_just_after_its_time_has_its_delay_told_at_once():
    world = World([row("a")], SOURCES)
    world.airflow.paused_dags.add("shop_0900_daily")
    world.until("09:00:10").desk.wake()
    world.until("09:00:30").desk.replace_watcher(restart=True)
    world.until("09:00:40").do("unpaused", world.airflow.paused_dags.clear)
    assert [clock(mail) for mail in world.until("10:00").inbox("ann")] == ["09:01"]


def test_a_later_report_is_no_longer_at_risk_once_the_load_lands():
    world = World([row("a"), row("b", at="15:00"), row("c", at="15:00", recipients=BOB)], SOURCES)
    world.until("10:00").load("orders").until("23:00")
    assert world.heard("ann") == [{"a": "delayed", "b": "delayed"}, {"a": "ready", "b": "on_course"}]
    assert (
        "- A, due at 09:00 UTC: ready\n- B, due at 15:00 UTC: no longer at risk" in world.inbox("ann")[1].text
    )
    assert world.inbox("bob") == []


def test_a_report_that_arrives_by_mail_needs_no_ready():
    rows = [row("a", recipients=f"{ANN}, {BOB}", delivery="email"), row("b", at="15:00", recipients=BOB)]
    world = World(rows, SOURCES).until("10:00").load("orders").until("23:00")
    assert world.heard("ann") == [{"a": "delayed"}]
    assert world.inbox("bob")[1].subject.startswith("A is ready, and another is no longer at risk")


def test_endings_wait_five_minutes_at_most_for_a_slow_report():
    world = World([row("a"), row("b"), row("c")], SOURCES)
    world.slow = {"b": 120, "c": 1200}
    world.until("10:00").load("orders").until("23:00")
    assert world.heard("ann")[1:] == [{"a": "ready", "b": "ready"}, {"c": "ready"}]
    first = min(one.at for one in world.sendings)
    assert timedelta(minutes=4) < world.inbox("ann")[1].at - first <= timedelta(minutes=5, seconds=10)


def test_a_report_that_fails_on_time_is_not_coming_until_it_is_cleared():
    world = World([row("a"), row("b")], SOURCES).load("orders")
    world.broken = {"a"}
    world.until("10:00").broken.clear()
    world.do("clear", lambda: world.airflow.clear(lambda name, state: state == "failed")).until("11:00")
    assert (world.heard("ann"), world.inbox("oncall")) == ([{"a": "not_coming"}, {"a": "ready"}], [])


def test_a_queue_for_workers_is_no_delay():
    world = World([row("a")], SOURCES).load("orders")
    world.queue_seconds = lambda task_id: 1800
    assert world.until("23:00").sent("a") == ["10:00"] and world.mails == []


def test_a_report_that_no_run_takes_up_is_delayed_without_blaming_the_data():
    world = World([row("a")], SOURCES).load("orders")
    world.airflow.start_run = lambda *_: False
    [mail] = world.until("10:00").inbox("ann")
    assert clock(mail) == "09:15" and "Not started yet" in mail.text and "data" not in mail.text


def test_a_paused_dag_owes_nothing_new_but_its_endings():
    world = World([row("a"), row("b", at="11:00", recipients=BOB)], SOURCES).until("09:30")
    world.airflow.paused_dags = {"shop_0900_daily", "shop_1100_daily"}
    world.until("12:00").load("orders").until("13:00")
    assert (world.heard("ann")[1:], world.inbox("bob"), world.sendings) == ([{"a": "not_coming"}], [], [])
    assert len(world.until("16:00").desk.runs) < 70
    world.do("unpause", world.airflow.paused_dags.clear).until("23:00")
    assert (world.heard("ann")[2:], world.sent("a"), world.sent("b")) == ([{"a": "ready"}], ["16:00"], [])


def test_the_owner_hears_at_escalation_and_when_the_data_comes_after_all():
    sources = {"orders": {"until": "12:00", "escalate_at": "10:00"}}
    world = World([row("a"), row("b", at="11:00")], sources).until("14:00").load("orders").until("23:00")
    opened, over, after_all = world.inbox("oncall")
    assert [clock(opened), clock(over)] == ["10:00", "12:00"] and "14:00" <= clock(after_all) <= "14:16"
    assert world.heard("oncall") == [{"orders": kind} for kind in ("delayed", "not_coming", "ready")]
    for part in (
        "Held:\n\n- A,",
        "At risk:\n\n- B,",
        "SELECT COUNT(*) FROM orders",
        "Last result: 0",
        "https://",
    ):
        assert part in opened.text
    assert "Still not sent. Retry on the Delays page sends them:\n\n- A," in after_all.text
    assert after_all.reply_to_id == opened.id


def test_nobody_hears_of_a_load_that_comes_within_the_grace():
    world = World([row("a")], {"orders": {"escalate_at": "10:00"}}, after=timedelta(minutes=30))
    assert world.until("09:20").load("orders").until("23:00").mails == []


@pytest.mark.slow
def test_mail_is_retried_and_what_was_given_up_is_tried_again_by_hand():
    world = World([row("a", recipients=f"{ANN}, {BOB}")], {"orders": {"escalate_at": "16:00"}})
    world.mail_is_down, world.refused = True, {BOB}
    world.until("09:20").mail_is_down = False
    assert world.until("09:30").heard("ann") == [{"a": "delayed"}]
    assert [one.to for one in world.desk.given_up] == [BOB]
    world.mail_is_down = True
    world.load("orders").until("10:20")
    assert world.sent("a") and len(world.desk.given_up) == 1
    assert [one.to for one in world.until("+1 10:00").desk.given_up] == [BOB, ANN, BOB]
    world.mail_is_down, world.refused = False, set()
    world.desk.wake(by_hand=True)
    assert world.until("+1 10:01").heard("ann")[1:] == world.heard("bob") == [{"a": "ready"}]
    assert Book(world.store).day(world.day).undelivered == []


@pytest.mark.parametrize("at", ["08:00", "10:00"])
def test_a_manual_run_counts_and_sends(at):
    world = World([row("a")], SOURCES).until(at)
    world.do("trigger", lambda: world.airflow.start_run("shop_0900_daily", "mine", "manual", world.now))
    world.until("11:00").load("orders").until("23:00")
    assert any(one.asked for one in world.sendings)
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "ready"}]


def test_a_rerun_sends_again_and_rewrites_nothing():
    world = World([row("a")], {"orders": {"until": "10:00", "on_timeout": "succeed"}}).until("11:00")
    before = Book(world.store).first_complete_revision(world.day, "a/1")
    world.load("orders").do("clear", lambda: world.airflow.clear(lambda *_: True)).until("12:00")
    book = Book(world.store)
    assert (world.sent("a"), book.first_complete_revision(world.day, "a/1").sent_at) == (
        ["10:00", "11:00"],
        before.sent_at,
    )
    assert book.day(world.day).deliveries["a/1"].outcome == "incomplete"
    assert [heard["a"] for heard in world.heard("ann")] == ["delayed", "incomplete", "ready"]


@pytest.mark.parametrize(("days", "kept"), [(400, True), (403, False)])
def test_the_book_keeps_a_day_for_400_days(days, kept):
    world = World([row("a")], SOURCES).until("10:00").load("orders").until("23:00")
    world.desk.pause(True)
    world.until(world.now + timedelta(days=days - 1)).desk.paused = False
    for _ in range(4):
        world.desk.wake()
        world.until(world.now + timedelta(minutes=1))
    assert bool(Book(world.store).get(DayRecord, world.day)) is kept
    assert any(str(world.day) in key for key in world.store) is kept
    assert Book(world.store).get(Checkpoint).pruned_before <= world.now.date() - timedelta(days=400)


def test_a_promise_holds_whatever_keeps_the_report():
    world = World([row("a", by="09:30"), row("b", by="10:30")], SOURCES).load("orders")
    world.slow = {"a": 3600, "b": 3600}
    world.until("23:00")
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "ready"}]
    assert clock(world.mails[0]) == "09:30" and "Not finished yet" in world.mails[0].text


def watched_run(world, run_id, state):
    run = Run("theirs", run_id, "scheduled", world.now, world.now, world.zone)
    one = world.airflow.runs.setdefault(RunId("theirs", run_id), DagRun(run, None))
    one.tasks["send"] = Task(state)
    world.do(f"their run is {state}", lambda: None)


@pytest.mark.parametrize("task_id", [None, "send"])
@pytest.mark.parametrize(
    "run_id", ["scheduled__2027-03-02T09:00:00+00:00", "asset_triggered__2027-03-02T08:40:00+00:00_x", "mine"]
)
@pytest.mark.parametrize(
    ("by", "ends", "state", "heard"),
    [
        (None, "09:10", "success", []),
        ("10:00", "09:50", "success", []),
        (None, "09:50", "success", ["delayed", "ready"]),
        ("10:00", "10:10", "failed", ["delayed", "not_coming"]),
    ],
)
def test_an_existing_dag_is_only_watched(task_id, run_id, by, ends, state, heard):
    world = World([row("a", "", by=by, dag_id="theirs", task_id=task_id)], SOURCES).until("09:00")
    watched_run(world, run_id, "running")
    watched_run(world.until(ends), run_id, state)
    assert [one["a"] for one in world.until("23:00").heard("ann")] == heard
    assert len(world.airflow.runs) == 1
    assert bool(Book(world.store).first_complete_revision(world.day, "a/1")) is (state == "success")


def test_a_watched_reports_source_is_asked_by_the_desk():
    world = World([row("a", dag_id="theirs")], SOURCES).until("09:05")
    assert "Waiting for orders" in world.inbox("ann")[0].text
    watched_run(world.load("orders").until("09:12"), "mine", "success")
    assert world.until("23:00").heard("oncall") == [{"orders": "delayed"}, {"orders": "ready"}]
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "ready"}]


@pytest.mark.parametrize(("lands", "readers"), [("07:00", []), ("10:00", ["delayed", "ready"])])
def test_the_owner_knows_before_a_report_is_due(lands, readers):
    world = World([row("a")], {"orders": {"expected_by": "05:30"}}).until(lands).load("orders").until("23:00")
    opened, over = world.inbox("oncall")
    assert (
        clock(opened) <= "05:31" and "at risk from 09:00 UTC" in opened.subject and "is ready" in over.subject
    )
    assert [one["a"] for one in world.heard("ann")] == readers
    landed = Book(world.store).get(ArrivalHistory, "orders").days[str(world.day)]
    assert timedelta(0) <= landed - world.time(lands) < timedelta(minutes=6)


def test_a_load_that_is_there_when_expected_costs_one_look():
    world = World([row("a")], {"orders": {"expected_by": "05:30"}}).load("orders").until("23:00")
    assert ([f"{run:%H:%M}" for run in world.desk.runs[1:]], world.mails) == (["05:30", "09:00"], [])


def test_a_day_without_a_landing_is_kept_as_such():
    world = World([row("a")], SOURCES).until("+1 06:00")
    assert Book(world.store).get(ArrivalHistory, "orders").days == {str(world.day): None}


def test_notices_say_when_it_usually_lands_until_an_admin_says_otherwise():
    rows = [row("a"), row("b", at="09:50", recipients=BOB), row("c", "ledger", recipients="cy@example.com")]
    world = World(rows, SOURCES).load("ledger")
    days = {
        world.day - timedelta(days=n): world.time("10:20" if n % 3 else "06:00") - timedelta(days=n)
        for n in range(1, 40)
    }
    Book(world.store).put(ArrivalHistory({str(day): at for day, at in days.items()}), "orders")
    assert "On days like this it is usually in by 10:20 UTC." in world.until("09:30").inbox("ann")[0].text
    Book(world.store).put(
        Announcement(world.now, world.time("11:00"), "The vendor resends."), world.day, "orders"
    )
    Book(world.store).put(ChangeMark(world.now))
    world.do("announce", lambda: None).until("10:30")
    (delayed, update), [later] = world.inbox("ann"), world.inbox("bob")
    assert (clock(update), update.reply_to_id) == ("09:30", delayed.id)
    assert update.subject == "An update on A: data expected at about 11:00 UTC (2 March 2027)"
    for mail in (update, later):
        assert (
            "We expect it at about 11:00 UTC. The vendor resends." in mail.text and "usually" not in mail.text
        )
    assert (
        world.load("orders").until("23:00").heard("ann")[2:] == [{"a": "ready"}] and world.inbox("cy") == []
    )


def test_a_notice_names_each_causes_own_deadline():
    rows = [row("a", recipients=f"{ANN}, {BOB}"), row("b", "ledger")]
    world = World(rows, {"orders": {"until": "10:00"}, "ledger": {}}).until("09:30")
    assert "until 10:00" in world.inbox("bob")[0].text and "17:00" not in world.inbox("bob")[0].text
    assert "orders:\nWe wait until 10:00" in world.inbox("ann")[0].text
    assert "ledger:\nWe wait until 17:00" in world.inbox("ann")[0].text


def test_no_false_alarm_when_an_edit_takes_away_the_sensor_that_saw_the_load():
    rows = [row("a"), row("z", "ledger", recipients=BOB)]
    world = World(rows, {"orders": {"poke_interval": 10}, "ledger": {"escalate_at": "16:00"}})
    world.until("09:00:08").desk.wake()
    world.until("09:00:19").desk.pause(True)
    world.load("orders").until("09:00:45").edit("a", 0, at="08:00").until("09:00:50").desk.pause(False)
    assert (len(world.until("12:00").sent("a")), world.inbox("oncall")) == (1, [])


def test_a_report_that_was_taken_away_unheard_and_then_comes_back_and_fails_is_not_coming():
    rows = [row("a", at="07:00"), row("b", recipients=BOB)]
    world = World(rows, SOURCES).until("07:30").load("orders").until("08:00").edit("b").until("09:30")
    world.broken.add("b")
    assert world.write(rows).until("23:00").heard("bob") == [{"b": "not_coming"}]


def test_a_manual_run_does_not_go_by_a_list_that_was_cut_short():
    rows = [row("a", ["orders", "ledger"], "23:00")]
    world = World(rows, SOURCES).load("orders").until("09:00")
    world.do("run", lambda: world.airflow.start_run("shop_2300_daily", "manual__1", "manual", world.now))
    world.until("10:00").write([row("a", "orders", "23:00")], lasting=False).until("10:01").write(rows)
    assert world.until("11:00").load("ledger").until("12:00").sent("a") in (["11:00"], ["11:01"])


def test_a_cleared_run_on_an_old_bundle_version_waits_for_a_source_that_its_row_has_gained():
    world = World([row("a")], {"orders": {"until": "10:00"}, "ledger": {}}, versioned=True).until("10:30")
    world.edit("a", source=["orders", "ledger"]).until("11:00").load("orders")
    world.do("clear", lambda: world.airflow.clear(lambda _, state: "failed" in (state or "")))
    assert world.until("12:00").sent("a") == []


@pytest.mark.parametrize(
    ("how", "action"),
    [({}, GuardAction.SKIP), ({"cleared": True}, GuardAction.SEND), ({"resumed": True}, GuardAction.SEND)],
)
def test_without_the_book_only_a_report_that_was_asked_for_or_has_begun_goes_without_its_data(how, action):
    world = World([row("a")], {"orders": {"until": "10:00"}}).load("orders").until("09:05")
    [sent] = world.sendings
    sent.run.tasks["wait__orders"] = Task("failed")
    worker = SimpleNamespace(book=Book(world.store), run_states=world.airflow, now=lambda: world.now)
    verdict = preconditions.check_without_book(replace(sent.report.request, **how), worker)
    assert (verdict.action, verdict.had_data) == (action, False)


def test_a_delay_notice_costs_no_read_for_each_held_report(monkeypatch):
    world = World([row(f"r{number}") for number in range(20)], SOURCES).until("08:59")
    read, get = [], world.store.read_json
    monkeypatch.setattr(world.store, "read_json", lambda key: read.append(key) or get(key))
    world.until("09:05")
    assert world.heard("ann") == [{f"r{number}": "delayed" for number in range(20)}]
    assert [key for key in read if key.startswith("sent/")] == []


def test_a_clear_brings_no_delay_notice_to_a_reader_who_has_the_interrupted_mail():
    world = World([row("a", recipients=[ANN, BOB], delivery="email")], SOURCES, uses_mailer=True)
    world.load("orders").kill_mailer(after_mails=1).until("09:00")
    while not world.received("ann"):
        world.until(world.now + timedelta(seconds=1))
    world.load("orders", there=False).do(
        "a user clears the run", lambda: world.airflow.clear(lambda *_: True)
    )
    world.until("09:30")
    assert (world.heard("ann"), world.heard("bob")) == ([], [{"a": "delayed"}])

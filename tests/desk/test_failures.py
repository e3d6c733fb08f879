"""Outages, hangs and damage, in simulated time: what readers and admins hear, and what the book keeps."""

import json
from datetime import date, timedelta

import pytest

from airflow_delayjobs import Holidays, Report
from airflow_delayjobs.common.run import AIRFLOW_RETRIES, Run
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation.airflow import DagRun, Task
from dev.simulation.checks import faults
from dev.simulation.world import World

ANN, BOB = "ann@example.com", "bob@example.com"
FRIDAY = date(2027, 3, 5)


def row(code, source="orders", at="09:00", recipients=ANN, **more):
    return Report(code, code.upper(), source, at, recipients=recipients, **more)


def shop(*rows, loaded=("orders", "ledger"), **options):
    world = World(rows, {"orders": {}, "ledger": {}}, **options)
    world.desk.admin = [Person("admin@example.com")]
    for day in world.days:
        world.load(*loaded, day=day)
    return world


def clocks(mails):
    return [f"{mail.at:%d %H:%M}" for mail in mails]


def outcomes(world, day):
    return {key: (one.outcome, one.reason) for key, one in Book(world.store).day(day).deliveries.items()}


def test_a_weekends_outage_is_in_the_book_and_a_reader_gets_one_notice():
    world = shop(row("a", at="07:00; 17:00"), row("b", recipients=BOB, days="sat"), day=FRIDAY, days=4)
    world.until("12:00").shut_down("+3 08:00").until("+3 12:00")
    [notice] = world.inbox("ann")
    assert notice.subject == "4 reports are not coming (5 March 2027 to 7 March 2027)"
    for due in ("17:00 UTC on 5", "07:00 UTC on 6", "17:00 UTC on 6", "07:00 UTC on 7"):
        assert f"- A, due at {due} March: not coming (it was missed)" in notice.text
    assert outcomes(world, FRIDAY) == {"a/1": ("ready", "arrived"), "a/2": ("not_coming", "missed")}
    assert [(one.day.day, one.due.hour) for one in world.sendings if one.code == "a"] in (
        [(5, 7), (7, 17), (8, 7)],
        [(5, 7), (8, 7), (7, 17)],
    )
    [to_admin] = world.inbox("admin")
    assert "3 missed days" in to_admin.subject and "- 6 March 2027: 3 reports" in to_admin.text
    assert faults(world.until("+5 03:00")) == []


@pytest.mark.parametrize("days", [10, 60])
def test_what_went_while_the_desk_was_paused_for_long_is_in_the_book(days):
    world = shop(row("a"), days=days).until("12:00")
    world.desk.pause(True)
    world.until(f"+{days} 12:00").desk.pause(False)
    world.until(f"+{days} 13:00")
    assert [outcomes(world, day) for day in world.days] == [{"a/1": ("ready", "arrived")}] * days
    assert world.mails == []


@pytest.mark.slow
def test_a_report_that_hangs_is_delayed_after_an_hour_and_ends_within_a_day():
    world = shop(row("a"))
    world.slow["a"] = 30 * 3600
    world.until("+2 03:00")
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "not_coming"}, {"a": "ready"}]
    assert clocks(world.inbox("ann"))[:2] == ["02 10:00", "03 08:00"]
    [to_admin] = world.inbox("admin")
    assert "1 report that hangs" in to_admin.subject and "/shop_0900_daily/tasks/a" in to_admin.text


def test_a_report_that_usually_takes_long_hangs_an_hour_after_that():
    world = shop(row("a"), days=5)
    for day, hours in enumerate([0.9, 1.5, 2, 2, 9]):
        world.until(f"+{day} 08:00").slow["a"] = hours * 3600
    assert clocks(world.until("+4 23:00").inbox("ann")) == ["06 11:45", "06 18:00"]


def test_with_a_promise_its_readers_hear_then_and_its_admin_when_it_hangs():
    world = shop(row("a", by="15:00"))
    world.slow["a"] = 8 * 3600
    world.until("23:00")
    assert (clocks(world.inbox("admin")), clocks(world.inbox("ann"))[0]) == (["02 10:00"], "02 15:00")


def test_a_report_that_is_cleared_hours_later_gets_its_hour_anew():
    world = shop(row("a"))
    world.broken.add("a")
    world.until("14:00").broken.clear()
    world.slow["a"] = 1800
    world.do("clear", lambda: world.airflow.clear(lambda _, state: state == "failed")).until("23:00")
    assert world.heard("ann") == [{"a": "not_coming"}, {"a": "ready"}] and len(world.inbox("admin")) == 1


def test_failed_reports_reach_their_admin_in_one_notice_with_error_and_log():
    world = shop(row("a"), row("b"), row("c"))
    world.broken = {"a", "b"}
    [mail] = world.until("+1 12:00").inbox("admin")
    assert mail.subject == "shop needs attention: 2 failed reports (2 March 2027)"
    assert (
        "A (a), due at 09:00 UTC\nRuntimeError: It broke.\nhttps://" in mail.text and "(c)" not in mail.text
    )


def test_a_late_source_is_not_the_admins_to_mend():
    assert shop(row("a"), loaded=()).until("+1 12:00").inbox("admin") == []


def test_a_wait_that_ends_before_the_desks_first_run_is_told():
    world = World([row("a")], {"orders": {"timeout": 0}}, begins="08:59")
    world.desk.paused = True
    world.until("09:05").desk.pause(False)
    assert world.until("23:00").heard("ann") == [{"a": "not_coming"}]


def test_a_row_that_is_bad_from_the_first_parse_is_not_coming_until_it_is_mended():
    bad = [
        row("a", "typo", recipients=f"{ANN}; bob@"),
        row("b", at="soon", recipients=BOB),
        row("z", at="23:00"),
    ]
    world = shop(*bad).until("12:00")
    assert (clocks(world.inbox("ann")), world.inbox("bob")) == (["02 09:00"], [])
    assert outcomes(world, world.day) == {"a/1": ("not_coming", "bad_row")}
    [to_admin] = world.inbox("admin")
    assert "2 bad rows" in to_admin.subject and "line 2: source='typo'" in to_admin.text
    world.write([bad[2], row("a"), bad[1]]).until("22:00")
    assert world.heard("ann") == [{"a": "not_coming"}, {"a": "ready"}] and len(world.inbox("admin")) == 1
    assert len(world.edit("a", source="typo").until("22:30").inbox("admin")) == 2


def test_a_row_that_is_bad_for_a_moment_is_no_news_to_the_admin():
    world = shop(row("a")).until("07:00").write([row("a", "ord")], lasting=False)
    assert world.until("07:01").write([row("a")]).until("23:00").mails == []


def test_the_admin_hears_once_of_a_holiday_list_that_runs_out():
    holidays = Holidays.dates(["2027-01-01", "2027-12-25"])
    world = shop(row("a"), day=date(2027, 10, 29), days=90, holidays=holidays)
    [mail] = world.until("+8 00:00").mails
    assert mail.at.date() == date(2027, 11, 1) and "ends on 31 December 2027" in mail.text


def test_the_owner_is_told_that_the_check_failed_and_not_that_the_load_is_late(monkeypatch):
    def raise_in_first_check(run, name, task):
        task.state, task.wait = "failed", None

    world = shop(row("a"), loaded=[])
    monkeypatch.setattr(world.airflow, "_check", raise_in_first_check)
    [mail] = world.until("09:30").inbox("oncall")
    assert "could not be checked" in mail.text and "Its check failed" in mail.text
    assert "Last result: RuntimeError: It broke." in mail.text


def test_a_wait_that_times_out_is_not_called_a_failed_check():
    world = World([row("a")], {"orders": {"until": "09:20"}}).until("09:40")
    assert "is not coming in time" in world.inbox("oncall")[-1].text


def test_a_source_that_gives_no_answer_when_asked_anew_is_waited_for():
    world = shop(row("a", "orders + ledger"), loaded=["orders"]).until("09:50")
    world.silent.add("orders")
    assert world.load("ledger").until("10:20").sendings == []
    world.silent.clear()
    [sent] = world.until("23:00").sendings
    assert f"{sent.at:%H:%M}" <= "10:22" and len(world.airflow.runs) == 1


@pytest.mark.slow
def test_a_source_that_never_answers_again_ends_at_its_deadline():
    world = shop(row("a", "orders + ledger"), loaded=["orders"]).until("09:50")
    world.silent.add("orders")
    world.load("ledger").until("23:00")
    assert (world.sendings, world.heard("ann")[-1]) == ([], {"a": "not_coming"})
    assert "02 17:00" <= clocks(world.inbox("ann"))[-1] <= "02 17:10"


def run_again(world):
    """As Airflow does with a task that has left its DAG and come back."""
    run = world.airflow.runs[RunId.scheduled("shop_0900_daily", world.time("09:00"))]
    run.tasks["a"].state, run.open = "removed", True
    return world.do("the task comes back", lambda: None).until("23:00")


@pytest.mark.parametrize("failures", [4, 100])
def test_a_report_is_not_sent_again_while_the_book_is_unreachable(failures):
    world = shop(row("a")).until("10:00")
    world.store_failures = failures
    assert len(run_again(world).sendings) == 1


def test_a_report_waits_for_an_unreachable_book_and_is_then_sent():
    world = shop(row("a"))
    world.store_failures = 100_000
    assert world.until("10:00").sent("a") == []
    world.store_failures = 0
    assert world.until("12:00").sent("a") == ["10:00"]


@pytest.mark.parametrize("failures", [5, 100], ids=["only the recalls can be read", "nothing can be read"])
def test_a_recalled_report_is_not_sent_while_the_book_is_unreachable(failures):
    world = shop(row("a")).until("08:00").admin.recall("orders")
    world.store_failures = failures
    assert (world.until("12:00").sent("a"), world.store_failures) == ([], 0)


def test_a_report_is_sent_if_the_recalls_can_be_read_and_the_rest_of_the_book_fails():
    world = shop(row("a"))
    world.store_failures = 5  # One for each attempt.
    assert world.until("09:00:25").sent("a") == ["09:00"]


def test_a_retry_is_no_clear_whatever_retries_has_become():
    world = shop(row("a"), row("b"))
    world.queued["wait__orders"] = 60
    run = world.until("09:00:30").airflow.runs[RunId.scheduled("shop_0900_daily", world.time("09:00"))]
    run.tasks["a"].max_tries = 3
    world.until("10:00").do("clear another", lambda: world.airflow.clear(lambda name, _: name == "b"))
    assert len(run_again(world).sent("a")) == 1


def test_a_try_that_airflow_lost_is_no_clear():
    world = shop(row("a"), row("b"))
    world.queued["wait__orders"] = 60
    run = world.until("09:00:30").airflow.runs[RunId.scheduled("shop_0900_daily", world.time("09:00"))]
    run.tasks["a"].tries, run.tasks["a"].max_tries = 1, AIRFLOW_RETRIES
    world.until("10:00").do("clear another", lambda: world.airflow.clear(lambda name, _: name == "b"))
    assert len(run_again(world).sent("a")) == 1


DAMAGE = {"text": "nonsense", "fields": {"version": 1, "rows": 5, "entries": 5, "deliveries": 5, "days": 5}}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("key", ["head", "calendar", "rows/3", "day/2027-03-02", "changed", "parsed"])
def test_one_record_that_cannot_be_read_stops_nothing_and_is_named(key, damage):
    world = shop(row("a"), row("b", "ledger", recipients=BOB), loaded=["ledger"]).until("10:00")
    world.store.set(key, DAMAGE[damage])
    world.do("restart", world.restart_triggerer).until("11:00").load("orders").until("23:00")
    assert (len(world.sent("a")), world.sent("b"), world.inbox("bob")) == (1, ["09:00"], [])
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "ready"}]
    assert world.store.get(f"unreadable/{key}") == {"value": DAMAGE[damage]}
    if key != "parsed":  # Its trigger writes that one anew when it starts.
        assert list(world.desk.unreadable) == [key] and key in world.inbox("admin")[0].text


def test_a_sending_whose_record_cannot_be_read_is_not_repeated():
    world = shop(row("a")).until("10:00")
    world.store.set("sent/2027-03-02/a/1", "nonsense")
    assert len(run_again(world).sendings) == 1


def test_a_notice_whose_record_cannot_be_read_takes_no_other_with_it():
    readers = [f"r{number}@example.com" for number in range(30)]
    world = shop(row("a", recipients=readers), loaded=()).until("10:00")
    world.store.set("told/2027-03-02/0", "nonsense")
    world.load("orders").until("23:00")
    assert all(world.heard(f"r{n}") == [{"a": "delayed"}, {"a": "ready"}] for n in range(30))
    assert list(world.desk.unreadable) == ["told/2027-03-02/0"]


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_list_that_is_cut_short_in_a_reader_mails_nobody_new(versioned, by_hand):
    whole = [row("a", recipients=f"{ANN}, {BOB}")]
    world = shop(*whole, versioned=versioned).until("08:59:40")
    world.write([row("a", recipients=f"{ANN}, bob@example.co")], 1, lasting=False).until("08:59:50")
    if by_hand and not versioned:
        world.do("run", lambda: world.airflow.start_run("shop_0900_daily", "mine", "manual", world.now))
    world.until("09:00:40").write(whole).until("23:00")
    assert world.sendings and all(one.readers == [ANN, BOB] for one in world.sendings)


def test_a_new_reader_counts_after_two_minutes():
    world = shop(row("a")).until("08:59:40").edit("a", 1, recipients=BOB).until("23:00")
    [sent] = world.sendings
    assert sent.readers == [BOB] and "09:01:40" <= f"{sent.at:%H:%M:%S}" <= "09:03:00"


@pytest.mark.slow
@pytest.mark.parametrize(("hours", "heard"), [(23, ["delayed", "ready"]), (25, ["delayed"])])
def test_an_ending_is_tried_for_a_day(hours, heard):
    world = shop(row("a"), loaded=()).until("10:00")
    world.mail_is_down = True
    world.load("orders").until(world.now + timedelta(hours=hours)).mail_is_down = False
    assert [one["a"] for one in world.until("+2 12:00").heard("ann")] == heard
    assert [f"{ANN} did not get" in mail.text for mail in world.inbox("admin")] == [True] * (hours > 24)


def test_each_sending_is_a_revision_with_its_answers_and_readers():
    world = shop(row("a", recipients=f"Ann <{ANN}>, #team")).until("10:00")
    first = world.store["sent/2027-03-02/a/1"]
    world.edit("a", recipients=BOB).until("11:00")
    world.do("clear", lambda: world.airflow.clear(lambda name, _: name == "a")).until("12:00")
    world.do("run", lambda: world.airflow.start_run("shop_0900_daily", "mine", "manual", world.now))
    revisions = list(Book(world.until("13:00").store).revisions(world.day, "a/1"))
    assert [(one.why, one.sent_at.hour) for one in revisions] == [
        ("first", 9),
        ("cleared", 11),
        ("asked", 12),
    ]
    assert [[(to.to, to.name) for to in one.receipts] for one in revisions[:2]] == [
        [(ANN, "Ann"), ("chat:team", "")],
        [(BOB, "")],
    ]
    assert (revisions[0].answers["orders"].value, world.store["sent/2027-03-02/a/1"]) == ("1", first)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows",
    [
        lambda: [row(f"report_{number}") for number in range(400)],
        lambda: [row(f"r{n}", at="; ".join(f"{hour:02}:00" for hour in range(24))) for n in range(15)],
        lambda: [row("a", recipients=[f"Reader {n} <reader.{n}@example.com>" for n in range(2000)])],
    ],
    ids=["rows", "times", "readers"],
)
def test_no_value_passes_64_kb_and_age_erases_them_all(rows):
    world = shop(*rows(), loaded=())
    world.queue_seconds = lambda task_id: 1
    world.random.uniform = lambda low, high: high
    world.until("09:30").mail_is_down = True
    world.load("orders").until("10:00").mail_is_down = False
    world.until("+1 06:00")
    assert len(world.sendings) == sum(len(one.at.split(";")) for one in world.file.reports)
    assert world.store.largest <= 65_535 and any("zipped" in text for text in world.store.values())
    world.desk.pause(True)
    world.until(world.now + timedelta(days=403)).desk.pause(False)
    assert not [key for key in world.until(world.now + timedelta(hours=1)).store if str(world.day) in key]


def their_run(world, run_id, state):
    run = Run("theirs", run_id, "manual", world.now, world.now, world.zone)
    world.airflow.runs[RunId("theirs", run_id)] = DagRun(run, None, tasks={"send": Task(state)})
    world.do(f"their run is {state}", lambda: None)


@pytest.mark.parametrize(
    ("run_id", "listings"), [("scheduled__{:%Y-%m-%dT%H:%M:%S+00:00}", 1), ("job {}", 30)]
)
def test_what_is_kept_of_a_watched_dag_does_not_grow_with_its_past(run_id, listings):
    world = shop(row("a", "", dag_id="theirs", task_id="send"), days=30)
    for day in range(30):
        their_run(world.until(f"+{day} 08:30"), run_id.format(world.now), "success")
    kept = json.loads(world.until("+30 06:00").store["watched/theirs"])
    assert (world.mails, world.desk.listings) == ([], listings) and len(kept["runs"]) <= 10
    assert all(outcomes(world, day) == {"a/1": ("ready", "gone_out")} for day in world.days)


def test_a_report_that_failed_on_friday_and_is_cleared_on_monday_is_ready():
    world = shop(row("a"), day=FRIDAY, days=4)
    world.broken.add("a")
    world.until("23:00").broken.clear()
    world.until("+3 10:00").do("clear", lambda: world.airflow.clear(lambda _, state: state == "failed"))
    assert world.until("+3 11:00").heard("ann") == [{"a": "not_coming"}, {"a": "ready"}]
    assert outcomes(world, FRIDAY) == {"a/1": ("ready", "arrived")}

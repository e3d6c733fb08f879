"""A report that moves to another catalog, in simulated time."""

from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import CatalogOwnership, Transfers
from dev.simulation.checks import faults
from dev.simulation.world import World

SENT = Report("sent", "Sent", "orders", "09:00", recipients="bob@example.com")
HELD = Report("held", "Held", "ledger", "09:00", recipients="ann@example.com")
STAYS = Report("stays", "Stays", "orders", "09:00", recipients="cy@example.com")
SOURCES = {"orders": {}, "ledger": {}}


@pytest.fixture(params=[False, True], ids=["local", "versioned"])
def world(request):
    return World([SENT, HELD, STAYS], SOURCES, versioned=request.param).load("orders")


def assert_one_story(world):
    world.until("11:00").load("ledger").until("+1 06:00")
    assert world.sent("sent") == world.sent("stays") == ["09:00"] and len(world.sent("held")) == 1
    assert world.heard("ann") == [{"held": "delayed"}, {"held": "ready"}]
    assert world.heard("oncall") == [{"ledger": "delayed"}, {"ledger": "ready"}]
    for delayed, ending in (world.inbox("ann"), world.inbox("oncall")):
        assert (ending.reply_to_id, ending.topic) == (delayed.id, delayed.topic)
    assert world.inbox("bob") == world.inbox("cy") == faults(world) == []


@pytest.mark.parametrize("at", ["09:05", "09:16"])
@pytest.mark.parametrize("lags", [{"shop": 20, "new": 20}, {"shop": 150, "new": 5}, {"shop": 5, "new": 280}])
class TestAMoveInTheMiddleOfAMorning:
    def test_of_the_whole_catalog(self, world, at, lags):
        assert_one_story(world.until(at).rename("new", lags))

    def test_of_some_rows(self, world, at, lags):
        assert_one_story(world.until(at).move(["sent", "held"], "new", lags))


def test_into_a_catalog_that_has_a_book_already(world):
    world.until("07:00").move(["stays"], "other").until("09:05").move(["sent", "held"], "other")
    assert_one_story(world)


def test_there_and_back(world):
    assert_one_story(world.until("09:05").rename("new").until("09:45").rename("shop"))


@pytest.mark.parametrize("writes", range(0, 60, 3))
def test_a_desk_that_dies_in_the_middle_of_a_move(writes):
    world = World([SENT, HELD, STAYS], SOURCES).load("orders").until("09:16").rename("new", 1)
    world.writes_until_crash = writes
    world.until("10:00").writes_until_crash = None
    assert_one_story(world)


def test_a_report_that_is_being_sent_at_the_time_goes_once():
    world = World([SENT], SOURCES).load("orders")
    world.slow = {"sent": 600}
    assert world.until("09:03").rename("new").until("23:00").sent("sent") == ["09:10"]
    assert Book(world.store).first_complete_revision(world.day, "sent/1").dag_id == "shop_0900_daily"


@pytest.mark.parametrize("catalogs", [["new"], ["new", "newer"]])
def test_a_sending_counts_though_its_task_leaves_a_dag_that_goes_on(catalogs):
    """Airflow marks such a task as removed the moment that it ends."""
    world = World([SENT, HELD], SOURCES).load("orders")
    world.slow = {"sent": 3000}
    for at, catalog in zip(["09:03", "09:20"], catalogs, strict=False):
        world.until(at).move(["sent"], catalog)
    assert world.until("23:00").sent("sent") == ["09:50"]
    assert (
        Book(world.stores[catalogs[-1]]).first_complete_revision(world.day, "sent/1").dag_id
        == "shop_0900_daily"
    )
    assert world.inbox("bob") == []


@pytest.mark.parametrize("later", [None, "edited", "moved"])
def test_a_new_row_that_takes_the_code_of_a_moved_report_does_not_stand_in_for_it(later):
    world = World([HELD, STAYS], SOURCES).load("orders").until("06:00").move(["held"], "new")
    twin_of(world.until("07:00"), [replace(SENT, code="held"), STAYS], "shop").until("10:00")
    if later == "edited":
        twin_of(world, [replace(HELD, source="ledger + orders")], "new")
    if later == "moved":
        twin_of(twin_of(world, [replace(SENT, code="other")], "new"), [HELD], "newer")
    world.until("11:00").load("ledger").until("23:00")
    assert [one.readers for one in world.sendings if one.code == "held"] == [
        ["bob@example.com"],
        ["ann@example.com"],
    ]


@pytest.mark.parametrize("renamed", [["ledger"], ["ledger", "orders"]])
def test_a_sources_key_is_changed(world, renamed):
    world.until("10:00").renamed |= set(renamed)
    assert_one_story(world.write(world.file.reports))


def test_two_keys_of_one_row_are_changed_at_once():
    world = World([replace(HELD, source="orders + ledger")], SOURCES).until("10:00")
    world.renamed |= set(SOURCES)
    world.write(world.file.reports).until("11:00").load("orders").until("12:00").load("ledger").until("23:00")
    assert world.heard("oncall")[2:] == [{"orders": "ready"}, {"ledger": "ready"}]


def twin_of(world, reports, catalog="west"):
    """Add a second catalog that has rows with the same codes, and leave the first as it is."""
    other = World(reports, SOURCES).rename(catalog).file.catalogs[catalog]
    world.file.catalogs[catalog] = other
    world.after(20, lambda: world.airflow.parse(catalog))
    return world


@pytest.mark.parametrize(("reader", "latest"), [("bob", "09:12"), ("dee", "09:06")])
def test_two_live_catalogs_with_the_same_code_and_name_stay_apart(reader, latest):
    world = World([SENT], SOURCES).load("orders").until("09:05")
    first, second = (
        twin_of(world, [replace(SENT, recipients=f"{reader}@example.com")]).until("23:00").sendings
    )
    assert (first.run.run.dag_id, second.run.run.dag_id) == ("shop_0900_daily", "west_0900_daily")
    assert f"{second.at:%H:%M}" <= latest


def test_the_same_code_under_another_name_is_another_report():
    world = World([SENT], SOURCES).load("orders").until("09:05")
    world.name = "new"
    assert len(world.write([replace(SENT, name="Something else")]).until("23:00").sent("sent")) == 2


def test_a_catalog_that_was_gone_for_long_owes_nothing_for_the_time_between():
    world = World([SENT], SOURCES, days=20).load("orders").until("10:00")
    world.name = "new"
    world.write([]).until("+14 15:00").write([SENT]).until("+15 08:00").load("orders").until("+15 12:00")
    assert ([one.day.day for one in world.sendings], world.mails) == ([2, 17], [])


@pytest.mark.slow
def test_the_days_of_a_catalog_that_is_gone_expire():
    world = World([HELD], SOURCES).until("+1 06:00")
    world.name = "new"
    old = world.write([STAYS]).until(world.now + timedelta(days=395)).stores["shop"]
    assert any(str(world.day) in key for key in old)
    assert world.until(world.now + timedelta(days=50)).stores["shop"] == {}


@pytest.mark.slow
def test_a_move_leaves_each_day_in_the_history_though_a_much_earlier_one_is_still_open():
    weekly = replace(HELD, days="Tue")
    world = World([SENT, weekly], {"orders": {}, "ledger": {"recheck": "7 days"}}, days=7).load("ledger")
    for count in range(7):
        world.until(f"+{count} 08:00").load("orders")
    world.until("+6 12:00").rename("new").until("+6 13:00")
    books = {name: Book(store) for name, store in world.stores.items()}
    homes = CatalogOwnership({name: book.get(Transfers) or Transfers() for name, book in books.items()})
    shown = [
        day
        for day in world.days
        for name, book in books.items()
        if homes.owning_catalog(name, "sent", day) and book.was_sent(day, "sent/1")
    ]
    assert shown == [world.day + timedelta(days=count) for count in range(7)]


@pytest.mark.slow
def test_a_row_that_is_dropped_in_a_rename_gets_its_ending(world):
    world.until("10:00").name = "new"
    world.write([SENT, STAYS]).until("+1 06:00")
    assert (world.heard("ann"), world.sent("held")) == ([{"held": "delayed"}, {"held": "not_coming"}], [])


@pytest.mark.parametrize("rows", [[SENT, replace(HELD, source="orders")], [SENT]], ids=["edited", "removed"])
def test_the_owner_of_a_source_that_no_row_needs_any_more_gets_an_ending_after_a_rename(world, rows):
    world.until("09:30").write(rows).until("10:00").rename("new")
    world.until("11:00").load("ledger").until("+1 06:00")
    assert world.heard("oncall") == [{"ledger": "delayed"}, {"ledger": "ready"}]


def test_a_move_while_the_scheduler_is_down(world):
    world.until("09:10").airflow.scheduler_is_up = False
    world.move(["sent", "held"], "new").until("10:30")
    assert_one_story(world.do("start", lambda: setattr(world.airflow, "scheduler_is_up", True)))


@pytest.mark.parametrize("days", [3, 9])
@pytest.mark.parametrize(
    ("down", "change"), [("scheduler", "move"), ("scheduler", "rename"), ("all", "move")]
)
def test_each_day_that_an_outage_cost_is_told_though_the_report_moved_meanwhile(days, down, change):
    world = World([SENT, STAYS], SOURCES, days=days + 1).load("orders").until("12:00")
    if down == "all":
        world.shut_down(f"+{days} 12:00")
    world.airflow.scheduler_is_up = False
    world.until("+1 12:00")
    if change == "move":
        world.move(["sent"], "new")
    else:
        world.rename("new")
    world.until(f"+{days} 12:00").do("start", lambda: setattr(world.airflow, "scheduler_is_up", True))
    world.load("orders").until(f"+{days + 1} 06:00")
    told = "".join(mail.text for mail in world.inbox("bob"))
    missed = [world.day + timedelta(days=count) for count in range(1, days)]
    assert [day for day in missed if f" {day.day} March" not in told] == faults(world) == []
    assert len(world.sent("sent")) == 2


@pytest.mark.parametrize("cut", [{"recipients": "ann@example.co"}, {"name": "He"}], ids=["reader", "name"])
def test_a_rename_whose_first_list_is_cut_short_is_still_a_move(world, cut):
    world.until("10:00").name = "new"
    world.write([SENT, STAYS, replace(HELD, **cut)], lasting=False).until("10:01").write([SENT, STAYS, HELD])
    assert_one_story(world)


@pytest.mark.parametrize(
    "change",
    [{"recipients": "dee@example.com"}, {"recipients": "dee@example.com", "name": "Other"}],
    ids=["readers", "name"],
)
def test_a_row_whose_code_goes_to_another_report_in_a_rename_gets_its_outcome(world, change):
    world.until("10:00").name = "new"
    world.write([SENT, STAYS, replace(HELD, source="orders", at="12:00", **change)])
    world.until("11:00").load("ledger").until("13:00").rename("newer").until("+1 06:00")
    delayed, outcome = world.inbox("ann")
    assert (list(outcome.reports.values()), outcome.reply_to_id) == (["not_coming"], delayed.id)
    assert world.heard("oncall") == [{"ledger": "delayed"}, {"ledger": "ready"}]
    assert [one.readers for one in world.sendings if one.code == "held"] == [["dee@example.com"]]
    assert world.inbox("dee") == []
    assert "held" not in Book(world.stores["new"]).get(Transfers).origins


def test_a_report_that_was_sent_just_before_its_code_went_to_another_is_called_ready(world):
    world.until("10:00").desk.pause(True)
    world.load("ledger").until("10:10").name = "new"
    world.write([SENT, STAYS, replace(HELD, at="12:00", recipients="dee@example.com")]).until("+1 06:00")
    assert [list(mail.reports.values()) for mail in world.inbox("ann")] == [["delayed"], ["ready"]]
    readers = [one.readers for one in world.sendings if one.code == "held"]
    assert readers == [["ann@example.com"], ["dee@example.com"]]


def test_a_catalog_that_goes_on_keeps_its_report_when_the_code_is_also_used_where_another_moved(world):
    world.until("10:00").move(["sent"], "west")
    twin_of(world, [SENT, replace(HELD, at="12:00", recipients="dee@example.com")])
    world.until("11:00").load("ledger").until("+1 06:00")
    assert world.heard("ann") == [{"held": "delayed"}, {"held": "ready"}]


@pytest.mark.parametrize("writes", range(0, 24, 4))
@pytest.mark.parametrize("rows", [[], [replace(HELD, name="Other", at="23:00")]], ids=["dropped", "replaced"])
def test_a_desk_that_dies_in_a_rename_still_ends_the_rows_that_did_not_move(rows, writes):
    world = World([SENT, HELD], SOURCES).load("orders").until("10:00")
    world.name = "new"
    world.write([SENT, *rows], 1).until("10:04" if rows else "10:00").writes_until_crash = writes
    world.until("10:30").writes_until_crash = None
    assert list(world.until("11:00").inbox("ann")[-1].reports.values()) == ["not_coming"]


def test_a_sources_owner_gets_the_outcome_though_its_only_row_is_dropped_unnotified_in_a_rename():
    world = World([SENT, HELD], {"orders": {}, "ledger": {"escalate_at": "09:30"}}, after="12:00")
    world.load("orders").until("10:00")
    world.name = "new"
    world.write([SENT]).until("11:00").load("ledger").until("+1 06:00")
    assert world.heard("oncall") == [{"ledger": "delayed"}, {"ledger": "ready"}]


@pytest.mark.parametrize("steps", [["move"], ["recall", "move"], ["move", "recall"]], ids="-".join)
def test_clearing_a_task_of_the_former_catalog_does_not_send_a_recalled_report(steps):
    world = World([SENT, STAYS], SOURCES, versioned=True).load("orders")
    for at, step in zip(["10:00", "11:00"], steps, strict=False):
        if step == "move":
            world.until(at).move(["sent"], "new")
        else:
            world.until(at).admin.recall(report="sent")
    world.until("11:30").do("clear", lambda: world.airflow.clear(lambda name, _: name == "sent"))
    assert world.until("12:00").sent("sent") == (["09:00"] if "recall" in steps else ["09:00", "11:30"])


@pytest.mark.parametrize(("recalled_at", "renamed_at"), [("09:05", "09:20"), ("09:20", "09:05")])
def test_a_recall_stops_a_slow_mail_whose_catalog_is_renamed(recalled_at, renamed_at):
    world = World([replace(SENT, delivery="email")], SOURCES, uses_mailer=True).load("orders")
    world.slow = {"sent": 3000}
    world.at(recalled_at, lambda: world.admin.recall("orders"))
    world.at(renamed_at, lambda: world.rename("new"))
    assert world.until("11:00").received("bob") == []
    assert len(world.admin.reissue("orders").until("+1 06:00").received("bob")) == 1
    assert faults(world) == []

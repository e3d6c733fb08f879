"""Once a day, whatever is edited: whoever reads the edit first, and on a versioned bundle too."""

from dataclasses import replace

import pytest

from airflow_delayjobs import Report
from dev.simulation.checks import faults
from dev.simulation.world import World

A = Report("a", "A", "orders", "09:00", recipients="ann@example.com")
OTHER = Report("z", "Z", "orders", "09:00")
LATE_THEN_READY = [{"a": "delayed"}, {"a": "ready"}]


@pytest.fixture(params=["parser first", "worker first", "versioned"])
def shop(request):
    worlds = []

    def shop(*rows, **options):
        world = World(rows, {"orders": {}, "ledger": {}}, versioned=request.param == "versioned", **options)
        write, lag = world.write, 200 if request.param == "worker first" else 1
        world.write = lambda rows, _=None, lasting=True: write(rows, lag, lasting)
        worlds.append(world)
        return world

    yield shop
    assert [faults(world.until("+1 06:00")) for world in worlds] == [[]]


@pytest.mark.parametrize("change", [{"at": "11:00"}, {"at": "09:50"}, {"days": "tue"}])
def test_changed_after_it_was_sent(shop, change):
    world = shop(A, OTHER).load("orders").until("10:00").edit("a", **change)
    world.until("12:00").write([A, OTHER]).until("23:00")
    assert (world.sent("a"), world.mails) == (["09:00"], [])


@pytest.mark.parametrize("others", [[], [OTHER]], ids=["alone", "not alone"])
@pytest.mark.parametrize(("at", "first", "last"), [("11:00", "11:00", "11:00"), ("06:00", "08:02", "08:07")])
def test_changed_before_its_time(shop, others, at, first, last):
    world = shop(A, *others).load("orders").until("08:00").edit("a", at=at).until("23:00")
    [sent] = world.sent("a")
    assert first <= sent <= last and world.mails == []


@pytest.mark.parametrize("others", [[], [OTHER]], ids=["alone", "not alone"])
@pytest.mark.parametrize("lands", ["10:00:30", "10:30"])
@pytest.mark.parametrize(("at", "first", "last"), [("11:00", "11:00", "11:00"), ("09:55", "10:02", "10:32")])
def test_changed_while_it_waits(shop, others, lands, at, first, last):
    world = shop(A, *others).until("10:00").edit("a", at=at).until(lands).load("orders").until("23:00")
    [sent] = world.sent("a")
    assert first <= sent <= last
    assert world.heard("ann") in (LATE_THEN_READY, [{"a": "delayed"}, {"a": "on_course"}])


@pytest.mark.parametrize("source", ["ledger", "orders + ledger"])
def test_its_source_is_changed_or_one_added(shop, source):
    world = shop(A, OTHER).until("10:00").edit("a", source=source).until("10:00:30").load("orders")
    world.until("12:00").load("ledger").until("23:00")
    assert world.sent("a") in (["12:00"], ["12:01"]) and world.heard("ann") == LATE_THEN_READY


def test_a_late_source_is_taken_away(shop):
    world = shop(replace(A, source="orders + ledger"), replace(OTHER, source="ledger")).load("orders")
    [sent] = world.until("10:00").edit("a", source="orders").until("23:00").sent("a")
    assert "10:02" <= sent <= "10:08" and world.heard("ann") == LATE_THEN_READY


@pytest.mark.parametrize("change", [{}, {"active": "no"}, {"days": "fri"}])
def test_taken_off_the_day(shop, change):
    later = replace(A, code="b", at="15:00", source="ledger")
    world = shop(A, OTHER, later).until("10:00").edit("a", **change).edit("b", **change)
    world.until("10:00:30").load("orders", "ledger").until("23:00")
    assert (world.sent("a"), world.sent("b")) == ([], [])
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "not_coming"}]


def test_a_row_turns_bad_and_is_mended(shop):
    world = shop(A, OTHER).load("orders").until("08:00").edit("a", source="typo").until("14:00")
    assert (world.sent("a"), world.heard("ann")) == ([], [{"a": "not_coming"}])
    assert "has a mistake" in world.mails[0].text
    [sent] = world.write([A, OTHER]).until("23:00").sent("a")
    assert "14:02" <= sent <= "14:08" and world.heard("ann")[1:] == [{"a": "ready"}]


def test_a_row_mended_the_next_day_does_not_go_for_this_one(shop):
    world = shop(A, OTHER).load("orders").until("08:00").edit("a", source="typo")
    assert world.until("+1 01:00").write([A, OTHER]).until("+1 06:00").sent("a") == []


@pytest.mark.parametrize("cut", [None, {"source": "orders"}, {"source": "orders + led"}, {"at": "9:5 "}])
def test_the_file_is_cut_short_for_a_minute(shop, cut):
    whole = [OTHER, replace(A, source="orders + ledger")]
    world = shop(*whole).load("orders").until("10:00")
    world.write([OTHER, *([replace(whole[1], **cut)] if cut else [])], lasting=False).after(
        1, world.airflow.parse
    )
    world.until("10:01").write(whole).until("12:00").load("ledger").until("23:00")
    assert world.sent("a") in (["12:00"], ["12:01"]) and world.heard("ann") == LATE_THEN_READY
    assert len(world.sent("z")) == 1 and len(world.inbox("oncall")) == 2


def test_the_scheduler_is_down_across_its_times(shop):
    world = shop(replace(A, at="09:00; 10:00"), begins="08:00").load("orders")
    world.airflow.scheduler_is_up = False
    world.until("12:00").do("start", lambda: setattr(world.airflow, "scheduler_is_up", True))
    assert [sent[:4] for sent in world.until("23:00").sent("a")] == ["12:0", "12:0"]


def test_a_load_is_withdrawn_while_the_report_waits_for_another(shop):
    world = (
        shop(replace(A, source="orders + ledger")).load("orders").until("09:30").load("orders", there=False)
    )
    world.until("10:00").load("ledger").until("11:00").load("orders").until("23:00")
    assert world.sent("a") in (["11:00"], ["11:01"]) and world.heard("ann") == LATE_THEN_READY


def test_deploying_in_the_afternoon_sends_no_morning_reports(shop):
    world = shop(A, begins="15:00").load("orders").until("16:00").write([A, replace(A, code="b", at="10:00")])
    assert (world.until("23:00").sendings, world.mails) == ([], [])


def test_a_row_added_to_a_run_that_still_waits_is_owed(shop):
    world = shop(OTHER).until("10:00").write([OTHER, A]).until("11:00").load("orders").until("23:00")
    assert len(world.sent("a")) == 1 and world.heard("ann") == LATE_THEN_READY


def test_a_paused_desk_holds_no_report(shop):
    world = shop(A).load("orders").until("07:00")
    world.desk.pause(True)
    world.desk_was_away = True
    assert world.edit("a", at="11:00").until("12:00").sent("a") in (["11:02"], ["11:03"])
    world.desk.pause(False)
    assert len(world.until("23:00").sent("a")) == 1

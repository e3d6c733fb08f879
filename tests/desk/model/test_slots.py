"""A row with several times, edited during the day."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import Report
from airflow_delayjobs.desk.model.slots import initial_slots, slots_after_edit
from dev.simulation.checks import faults
from dev.simulation.world import World


def row(at, code="a"):
    return Report(code, code.upper(), "orders", at, recipients="ann@example.com")


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize(
    ("first", "edits", "hours"),
    [
        ("07:00; 13:00", {"10:00": "13:00"}, [7, 13]),
        ("07:00; 13:00", {"10:00": "14:00"}, [7, 14]),
        ("07:00; 13:00", {"10:00": "08:00; 14:00"}, [7, 14]),
        ("07:00; 13:00", {"10:00": "13:00", "11:00": "07:00; 13:00"}, [7, 13]),
        ("07:00; 13:00", {"10:00": "13:00", "11:00": "13:00; 17:00"}, [7, 13, 17]),
        ("09:00", {"10:00": "06:00; 09:00"}, [9]),
        ("09:00", {"09:05": "06:00; 09:00"}, [9]),
        ("09:00", {"10:00": "09:00; 15:00"}, [9, 15]),
        ("09:00", {"10:00": "15:00", "10:30": "09:00; 15:00"}, [9, 15]),
        ("13:00", {"10:00": "07:00; 13:00"}, [13]),
    ],
)
def test_each_time_goes_once(first, edits, hours, versioned):
    world = World([row(first)], {"orders": {}}, versioned=versioned, days=2).load("orders")
    for moment, at in edits.items():
        world.until(moment).edit("a", at=at)
    assert [one.at.hour for one in world.until("23:00").sendings] == hours
    world.until("+1 00:10").load("orders").until("+2 06:00")
    assert world.sent("a")[len(hours) :] == at.split("; ")
    assert (world.mails, faults(world)) == ([], [])


def test_a_time_that_was_owed_and_is_moved_into_the_past_goes_now():
    world = World([row("23:00", "z")], {"orders": {}}).load("orders")
    world.until("12:30").write([row("23:00", "z"), row("17:30")]).until("13:00").edit("a", at="11:30")
    [sent] = world.until("23:30").sent("a")
    assert "13:02" <= sent <= "13:08"


def test_a_paused_desk_neither_loses_nor_doubles_a_time():
    world = World([row("07:00; 13:00")], {"orders": {}}).load("orders").until("09:00")
    world.desk.pause(True)
    world.until("10:00").edit("a", at="13:00").until("14:00").desk.pause(False)
    assert [one.at.hour for one in world.until("23:00").sendings] == [7, 13]


MIDNIGHT = datetime(2027, 3, 2, tzinfo=UTC)
TIMES = st.sets(st.integers(0, 23), max_size=6).map(
    lambda hours: [MIDNIGHT + timedelta(hours=hour) for hour in sorted(hours)]
)


@given(before=TIMES, after=TIMES, hour=st.integers(0, 23))
def test_one_edit_keeps_the_times_that_stayed_and_the_order_of_those_that_moved(before, after, hour):
    numbers = {slot.due: slot.number for slot in initial_slots(before, MIDNIGHT)}
    slots = slots_after_edit(
        initial_slots(before, MIDNIGHT), after, MIDNIGHT + timedelta(hours=hour), MIDNIGHT
    )
    listed = {slot.due: slot.number for slot in slots if slot.listed}
    assert list(listed) == after and len({slot.number for slot in slots}) == len(slots)
    assert all(listed[due] == numbers[due] for due in set(before) & set(after))
    moved = [number for due, number in listed.items() if due not in before and number <= len(before)]
    assert moved == sorted(moved) and len(slots) == max(len(before), len(after))

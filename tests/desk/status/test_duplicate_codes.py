"""Two rows with one code: the first runs, and the readers of the second are told that it is not coming."""

from dataclasses import replace

import pytest

from airflow_delayjobs import Report
from dev.simulation.world import World

ANN, BOB = "ann@example.com", "bob@example.com"
FIRST = Report("a", "Sales", "orders", "09:00", recipients=ANN)
SECOND = Report("A", "Stock", "orders", "09:00", recipients=BOB)


def shop(*rows):
    return World(rows, {"orders": {}})


def notices(world, name):
    return [
        (f"{mail.at.astimezone(world.zone):%H:%M}", mail.subject.partition(" (")[0])
        for mail in world.inbox(name)
    ]


@pytest.mark.parametrize("at", ["08:00", "09:00", "11:00"])
@pytest.mark.parametrize("name", ["Sales", "Stock"])
def test_the_second_rows_readers_are_told_when_it_is_due(name, at):
    world = shop(FIRST, replace(SECOND, name=name, at=at)).load("orders").until("23:00")
    assert (world.sent("a"), world.sent("A"), notices(world, "ann")) == (["09:00"], [], [])
    assert notices(world, "bob") == [(at, f"{name} is not coming")]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"name": "Sales"}, []),
        ({"name": "SALES", "days": "mon-sat"}, []),
        ({"name": "Stock"}, [("09:00", "Stock is not coming")]),
        ({"name": "Sales", "at": "11:00"}, [("11:00", "Sales is not coming")]),
    ],
)
def test_a_reader_of_both_is_told_only_of_what_they_do_not_get(change, expected):
    world = shop(FIRST, replace(SECOND, recipients=f"{ANN}; {BOB}", **change)).load("orders").until("23:00")
    assert (world.sent("a"), notices(world, "ann")) == (["09:00"], expected)
    assert len(world.inbox("bob")) == 1


def test_the_first_rows_delay_is_no_news_to_the_seconds_readers():
    world = shop(FIRST, SECOND).until("10:00").load("orders").until("23:00")
    assert world.heard("ann") == [{"a": "delayed"}, {"a": "ready"}]
    assert notices(world, "bob") == [("09:00", "Stock is not coming")]


def test_a_bad_row_above_a_good_one_and_a_third_row():
    third = replace(SECOND, name="Cash", recipients="cat@example.com")
    world = shop(replace(SECOND, source="typo"), FIRST, third).load("orders").until("23:00")
    assert (world.sent("a"), notices(world, "ann")) == (["09:00"], [])
    assert notices(world, "bob") == [("09:00", "Stock is not coming")]
    assert notices(world, "cat") == [("09:00", "Cash is not coming")]


def test_a_new_code_before_its_time_lets_it_run():
    world = shop(FIRST, SECOND).load("orders").until("08:00")
    world.write([FIRST, replace(SECOND, code="b")]).until("23:00")
    assert (world.sent("a"), world.sent("b"), world.mails) == (["09:00"], ["09:00"], [])


def test_a_new_code_after_its_time_breaks_no_promise():
    world = shop(FIRST, SECOND).load("orders").until("10:00")
    world.write([FIRST, replace(SECOND, code="b")]).until("23:00")
    [notice] = world.inbox("bob")
    assert world.sent("b") == []
    assert "has a mistake" in notice.text and "still go out" not in notice.text

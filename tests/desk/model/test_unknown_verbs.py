"""An admin action whose verb this release does not know, such as one that a later release stored."""

from datetime import UTC, date, datetime

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.catalog_records import ChangeMark
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation.admin import NOTE
from dev.simulation.checks import faults
from dev.simulation.world import World

EARLY = Report("early", "Early", "ledger", "09:00", recipients="ann@example.com")
LATE = Report("late", "Late", "ledger", "15:00", recipients="bob@example.com")


def store_unknown_action(world, **fields):
    action = {"verb": "snooze", "at": world.now.isoformat(), **fields}
    stored = world.store.get("acts")
    stored["by_day"][str(world.day)].append(action)
    world.store.set("acts", stored)
    world.do("a later release stores an action", lambda: Book(world.store).put(ChangeMark(world.now)))
    return action


@pytest.fixture
def recalled():
    world = World([EARLY, LATE], {"ledger": {}}, summary_at="12:00").load("ledger")
    world.desk.admin = [Person("admin@example.com")]
    return world.until("10:00").admin.recall("ledger").until("11:00")


@pytest.mark.parametrize("target", [{"source": "ledger"}, {"codes": ["late"]}, {}])
def test_it_leaves_a_recall_in_force_and_is_kept(recalled, target):
    action = store_unknown_action(recalled, **target)
    assert recalled.until("16:00").sent("late") == []

    recalled.admin.reissue("ledger").until("+1 06:00")
    assert (recalled.sent("late"), recalled.corrected("early")) == (["16:00"], [(2, "16:00")])
    assert action in recalled.store.get("acts")["by_day"][str(recalled.day)]
    assert faults(recalled) == []


@pytest.mark.parametrize("verb", ["snooze", "accept"])
def test_only_a_corrections_note_explains_it_in_the_summary(recalled, verb):
    store_unknown_action(recalled, verb=verb, source="ledger", note="Unrelated words.")
    recalled.until("11:30").admin.reissue("ledger")
    stored = recalled.store.get("acts")
    del stored["by_day"][str(recalled.day)][-1]["note"]
    recalled.store.set("acts", stored)

    summary = recalled.until("12:30").inbox("admin")[-1].text
    assert NOTE in summary
    assert "Unrelated words." not in summary


def test_it_accepts_no_size():
    at = datetime(2027, 3, 2, 9, tzinfo=UTC).isoformat()
    actions = [
        {"verb": "accept", "at": at, "source": "ledger", "size": 500},
        {"verb": "snooze", "at": at, "source": "ledger", "size": 1},
    ]
    acts = ActionLog.from_stored({"version": 1, "by_day": {"2027-03-02": actions}})
    assert acts.for_day(date(2027, 3, 2)).accepted_size("ledger") == 500

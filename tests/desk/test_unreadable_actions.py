"""An action log that cannot be read must not lift the recalls in it."""

import pytest

from tests.desk.test_wrong_data import BOB, CY, row, shop, subjects


@pytest.mark.parametrize("damage", ["nonsense", {"version": 1, "by_day": 5}, {"version": 99, "by_day": {}}])
def test_recalls_that_cannot_be_read_hold_every_report_until_they_can(damage):
    world = shop(row("a"), row("b", at="13:00", recipients=BOB), row("c", "orders", "13:00", CY))
    world.until("10:00").admin.recall("ledger").until("11:00")
    actions = world.store.get("acts")
    world.store.set("acts", damage)
    world.until("15:00")
    assert (world.sent("b"), world.sent("c"), world.store.get("acts")) == ([], [], damage)
    [alert] = world.inbox("admin")
    assert "all reports are held" in alert.subject and "acts: " in alert.text

    world.store.set("acts", actions)
    world.until("17:00")
    assert (world.sent("b"), len(world.sent("c")), subjects(world, "ann")) == ([], 1, ["A is withdrawn"])
    world.admin.reissue("ledger").until("+1 06:00")
    assert (world.sent("b"), world.corrected("a")) == (["17:00"], [(2, "17:00")])

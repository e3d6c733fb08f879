"""Which runs a restored Airflow repeats, in simulated time, as docs/guides/backup.md describes it.

The model has no ``redirect_to``. tests/catalog/test_restore.py shows that a redirected report counts as sent.
"""

import pytest

from dev.simulation.world import World
from tests.desk.test_wrong_data import row

BACKUP, FAILURE, RESTART, CAUGHT_UP = "09:00", "+2 12:30", "+2 13:00", "+2 13:15"


def shop():
    """Return a world at the time of the backup. Each call gives the same one."""
    reports = [row("a", at="08:00, 12:00, 16:00", delivery="email")]
    world = World(reports, {"ledger": {}}, days=3, uses_mailer=True)
    for day in world.days:
        world.load("ledger", day=day)
    return world.until(BACKUP)


@pytest.fixture
def restored():
    """A restore leaves the state of the backup, as if Airflow had been down since."""
    return shop().shut_down(until=RESTART)


def sendings(world):
    """List the due day and hour, and the kind of run, of each report that was sent after the backup."""
    sent = [sending for sending in world.sendings if sending.at > world.time(BACKUP)]
    return sorted((f"{sending.due:%d %H}", sending.run.run.run_id.partition("__")[0]) for sending in sent)


def test_the_scheduler_and_the_desk_both_repeat_reports(restored):
    assert {"03 16", "04 08", "04 12"} < {due for due, _ in sendings(shop().until(FAILURE))}
    restored.until(CAUGHT_UP)
    assert sendings(restored) == [("03 16", "make_up"), ("04 08", "make_up"), ("04 12", "scheduled")]
    assert any("not coming" in mail.subject for mail in restored.inbox("ann"))


def test_nothing_is_repeated_after_the_catch_up_and_a_restart(restored):
    restored.until(CAUGHT_UP)
    reports, notices = sendings(restored), list(restored.mails)
    restored.shut_down(until="+2 13:20").until("+3 23:00")
    assert sendings(restored) == [*reports, ("04 16", "scheduled")]
    assert restored.mails == notices


def test_pausing_only_postpones_the_scheduled_run(restored):
    restored.airflow.paused_dags |= set(restored.airflow.dags)
    assert sendings(restored.until(CAUGHT_UP)) == []
    restored.do("unpause", restored.airflow.paused_dags.clear).until("+2 14:00")
    assert ("04 12", "scheduled") in sendings(restored)


def test_a_repeated_recall_holds_the_days_later_report(restored):
    restored.until("+2 13:05").admin.recall("ledger").until("+2 16:30")
    assert "04 16" not in dict(sendings(restored))


def test_a_clear_sends_a_report_that_its_readers_never_got(restored):
    restored.until(CAUGHT_UP)
    before, run = restored.received("ann"), restored.sendings[-1].run
    restored.do("clear", lambda: restored.airflow.clear_task(run, run.tasks["a"])).until("+2 14:00")
    assert restored.received("ann") == [*before, "Sent again: A"]

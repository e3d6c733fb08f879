"""Faults that random days found, each reduced to the steps that cause it."""

from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation import mailer
from dev.simulation.checks import faults
from dev.simulation.world import World

SALES = Report("sales", "Sales", "orders", "09:00", recipients="ann@example.com")
COSTS = Report("costs", "Costs", "ledger", "09:00", recipients="bob@example.com")
STAYS = Report("stays", "Stays", "orders", "09:00", recipients="cy@example.com")


def loaded(*reports, ledger=None, **options):
    """Return a world in which all data is there on every day."""
    world = World(reports, {"orders": {}, "ledger": ledger or {}}, **options)
    for day in world.days:
        world.load("orders", "ledger", day=day)
    return world


def days_sent(world, code):
    return [sending.day.day for sending in world.sendings if sending.code == code]


def news(world, name):
    """Return (day of the month, kind) for each thing that a reader was told."""
    return [(day.day, kind) for mail in world.inbox(name) for day, _, kind in mail.says]


def with_first_day_closed_and_open():
    """Return a world in which Sales missed its first day, which only the catalog of Costs still has open."""
    world = loaded(SALES, replace(COSTS, at="07:00", days="Tue"), STAYS, ledger={"recheck": "7 days"}, days=5)
    world.until("06:00").move(["costs"], "other").until("08:00").shut_down("+1 10:00")
    return world.until("+4 12:00")


def assert_only_the_first_day_was_missed(world):
    world.until("+5 06:00")
    assert days_sent(world, "sales") == [3, 4, 5, 6]
    assert [kind for day, kind in news(world, "ann") if day == 2] == ["not_coming"]
    assert faults(world) == []


@pytest.mark.slow
def test_a_report_that_moves_to_a_catalog_with_an_older_open_day_brings_its_record_of_that_day():
    world = with_first_day_closed_and_open().rename("other")
    assert_only_the_first_day_was_missed(world)
    assert "sales/1" in Book(world.stores["other"]).day(world.day).deliveries


@pytest.mark.slow
def test_a_closed_day_stays_closed_for_a_report_that_moves_in_with_one_whose_day_is_open():
    world = with_first_day_closed_and_open().move(["sales"], "third")
    assert_only_the_first_day_was_missed(world.until("+4 13:00").move(["costs"], "third"))


def test_the_recall_of_a_report_that_has_moved_can_be_cancelled_for_the_pack_that_stayed():
    pack = Report("pack", "Pack", "", "10:00", needs=["sales"], recipients="bob@example.com")
    world = loaded(SALES, pack).until("11:00").admin.recall(report="sales")
    world.until("12:00").move(["sales"], "other")
    world.until("12:30").desk.wake()  # The old desk notes where the report has gone.
    world.until("13:00").admin.cancel(report="sales").until("+1 06:00")
    assert news(world, "ann") == news(world, "bob") == [(2, "withdrawn"), (2, "not_replaced")]
    assert faults(world) == []


def test_a_missed_report_stays_missed_when_it_moves_after_a_reissue():
    early = Report("early", "Early", "orders", "01:00", recipients="cy@example.com")  # to be reissued
    world = loaded(SALES, STAYS, early, days=3).until("+1 02:00").shut_down("+2 12:00")
    world.until("+2 13:00").admin.reissue("orders", day=world.days[1])
    world.until("+2 14:00").move(["sales"], "other").until("+3 06:00")
    assert days_sent(world, "sales") == [2, 4]
    assert [kind for day, kind in news(world, "ann") if day == 3] == ["not_coming"]
    assert faults(world) == []


def after_an_early_reissue():
    return loaded(SALES).until("07:00").admin.recall("orders").until("08:00").admin.reissue("orders")


def test_a_report_that_goes_after_a_reissue_and_moves_at_once_is_not_withdrawn():
    world = after_an_early_reissue()
    world.slow["sales"] = 120
    world.until("09:01").rename("new").until("+1 06:00")
    assert (days_sent(world, "sales"), world.corrected("sales")) == ([2], [])
    assert world.inbox("ann") == faults(world) == []


def test_a_report_that_went_after_a_reissue_is_not_withdrawn_when_its_revision_is_missing():
    world = after_an_early_reissue().until("10:00")
    del world.store[f"sent/{world.day}/sales/1"]
    world.desk.wake()
    world.until("+1 06:00")
    assert (days_sent(world, "sales"), world.corrected("sales")) == ([2], [])
    assert world.inbox("ann") == faults(world) == []


def test_a_run_that_starts_on_the_old_version_as_its_report_moves_away_does_not_send_it():
    world = World([SALES, replace(COSTS, at="12:00")], {"orders": {}, "ledger": {}}, versioned=True)
    world.until("08:59").move(["sales"], "other", parsed_after=90)
    world.desk.wake()  # It reads the edit before the parser does, and before the run starts.
    world.until("10:00").load("orders", "ledger")
    # This brings back the DAG that Sales left, whose run then goes on.
    world.until("11:00").edit("costs", at="09:00").until("+1 06:00")
    assert days_sent(world, "sales") == [2]
    assert faults(world) == []


def test_a_withdrawal_gets_its_ending_when_a_second_reissue_overtakes_the_first_and_fails():
    world = loaded(SALES).until("10:00").admin.recall("orders").until("11:00").admin.reissue("orders")
    while not world.corrections and world.now < world.time("11:10"):
        world.until(world.now + timedelta(seconds=1))
    assert len(world.corrections) == 1
    world.broken.add("sales")
    world.admin.reissue("orders").until("+1 12:00")
    assert news(world, "ann") == [(2, "withdrawn"), (2, "not_replaced")]
    assert faults(world) == []


def test_days_missed_in_a_long_outage_are_told_though_their_reports_moved_meanwhile():
    world = loaded(SALES, STAYS, days=5).until("08:00").shut_down("+4 12:00")
    world.until("+2 07:00").move(["sales"], "other", {"shop": 5, "other": 60}).until("+5 06:00")
    assert days_sent(world, "sales") == [6]
    assert [day for day, kind in news(world, "ann") if kind == "not_coming"] == [2, 3, 4, 5]
    assert faults(world) == []


def test_a_report_that_moves_while_its_old_desk_is_paused_is_announced_once():
    world = World([replace(SALES, at="09:00; 13:00")], {"orders": {}}).until("12:00")
    old_desk = world.desk
    old_desk.pause(True)
    world.until("12:50").move(["sales"], "other").until("15:00")
    old_desk.pause(False)
    world.until("+1 06:00")
    assert news(world, "ann") == [(2, "delayed")] * 2 + [(2, "not_coming")] * 2
    assert faults(world) == []


def test_a_new_row_that_is_edited_again_during_an_outage_is_still_owed():
    world = loaded(STAYS, days=2).until("12:00").write([STAYS, SALES])
    world.until("12:01").shut_down("+1 16:00")
    world.until("+1 10:00").edit("sales", at="08:00").until("+2 06:00")
    assert days_sent(world, "sales") == [3]
    assert faults(world) == []


def mailed_to_three(*more_reports, **options):
    """Return a world in which our own operator mails Sales to Ann, Bob and Cy, in that order."""
    readers = [f"{name}@example.com" for name in ("ann", "bob", "cy")]
    return loaded(
        replace(SALES, delivery="email", recipients=readers), *more_reports, uses_mailer=True, **options
    )


def recalled_after_one_mail():
    world = mailed_to_three().kill_mailer(after_mails=1)
    while not world.report_mails and world.now < world.time("09:10"):
        world.until(world.now + timedelta(seconds=5))
    return world.admin.recall("orders")


def test_a_reader_whom_the_wrong_report_never_reached_is_not_told_that_it_is_corrected():
    world = recalled_after_one_mail().until("10:00").admin.reissue("orders").until("+1 06:00")
    assert [len(world.received(name)) for name in ("ann", "bob", "cy")] == [2, 1, 1]
    assert (2, "corrected") not in news(world, "bob") + news(world, "cy")
    assert faults(world) == []


def test_the_replacement_of_an_unfinished_sending_is_one_corrected_mail():
    world = recalled_after_one_mail().until("10:00").admin.reissue("orders").until("+1 06:00")
    assert (world.received("ann"), world.received("bob")) == (["Sales", "Corrected: Sales"], ["Sales"])
    assert news(world, "ann") == [(2, "withdrawn")]
    assert faults(world) == []


def test_a_reader_of_an_unfinished_sending_is_notified_once_of_its_recall_and_once_of_the_cancel():
    world = recalled_after_one_mail().until("10:00").admin.cancel("orders").until("+1 06:00")
    assert news(world, "ann") == [(2, "withdrawn"), (2, "not_replaced")]
    assert news(world, "bob") == [(2, "delayed"), (2, "not_coming")]
    assert faults(world) == []


def test_a_reader_of_a_late_and_unfinished_sending_gets_only_one_outcome_of_its_recall():
    world = mailed_to_three().load("orders", there=False).kill_mailer(after_mails=1)
    until_mailed(world.until("09:30").load("orders"), 1).admin.recall("orders").until("10:00")
    world.admin.cancel("orders").until("+1 06:00")
    assert news(world, "ann") == [(2, "delayed"), (2, "withdrawn"), (2, "not_replaced")]
    assert news(world, "bob") == [(2, "delayed"), (2, "not_coming")]
    assert faults(world) == []


def test_a_reader_whose_replacement_bounces_is_notified_once_and_of_the_true_reason():
    world = recalled_after_one_mail().until("10:00")
    world.refused.add("ann@example.com")
    world.admin.reissue("orders")
    until_mailed(world, 2).refused.clear()
    world.until("+1 06:00")
    assert "no longer" not in world.inbox("ann")[-1].text
    assert news(world, "ann") == [(2, "withdrawn"), (2, "not_replaced")]
    assert faults(world) == []


TWENTY = [f"reader{number}" for number in range(20)]


def mailed_to_twenty(*more_reports, **changes):
    row = replace(SALES, delivery="email", recipients=[f"{name}@example.com" for name in TWENTY], **changes)
    return loaded(row, *more_reports, uses_mailer=True)


def until_mailed(world, count):
    world.until(max(world.now, world.time("09:00")))
    while len(world.report_mails) < count and world.now < world.time("12:00"):
        world.until(world.now + timedelta(seconds=1))
    return world


@pytest.mark.parametrize("is_recalled", [True, False], ids=["recall and reissue", "reissue"])
def test_a_long_sending_stops_when_its_data_turns_out_to_be_wrong(is_recalled):
    world = until_mailed(mailed_to_twenty(), 4)
    if is_recalled:
        world.admin.recall("orders").until("10:00")
    world.admin.reissue("orders").until("+1 06:00")
    received = [world.received(name) for name in TWENTY]
    assert (received[:4], received[8:]) == ([["Sales", "Corrected: Sales"]] * 4, [["Sales"]] * 12)
    assert faults(world) == []


def test_a_recall_stops_a_correction():
    world = mailed_to_twenty().until("10:00").admin.reissue("orders")
    until_mailed(world, 24).admin.recall("orders").until("11:00")
    assert len(world.report_mails) <= 28
    world.admin.reissue("orders").until("+1 06:00")
    assert [world.received(name) for name in TWENTY[8:]] == [["Sales", "Corrected: Sales"]] * 12
    assert faults(world) == []


def test_a_report_that_is_recalled_while_its_files_are_made_reaches_nobody():
    world = mailed_to_three()
    world.slow["sales"] = 600
    assert world.until("09:05").admin.recall("orders").until("10:00").report_mails == []
    world.admin.reissue("orders").until("+1 06:00")
    assert [world.received(name) for name in ("ann", "bob", "cy")] == [["Sales"]] * 3
    assert faults(world) == []


@pytest.mark.parametrize("is_deferred", [False, True])
def test_a_recall_of_its_input_stops_a_pack(is_deferred):
    world = until_mailed(mailed_to_twenty(COSTS, needs="costs"), 4)
    world.sender_is_throttled = is_deferred
    world.until(world.now + timedelta(seconds=3 * is_deferred)).sender_is_throttled = False
    assert len(world.admin.recall("ledger").until("11:00").report_mails) <= 8
    world.admin.reissue("ledger").until("+1 06:00")
    assert [world.received(name) for name in TWENTY[8:]] == [["Sales"]] * 12
    assert faults(world) == []


def test_a_short_sending_does_not_read_the_recalls_again(monkeypatch):
    world = mailed_to_three().until("08:00")
    world.slow["sales"], keys, get = 0, [], world.store.get
    world.desk.pause(True)
    monkeypatch.setattr(mailer, "SECONDS_PER_MAIL", 1)
    monkeypatch.setattr(type(world.store), "get", lambda _, key: keys.append(key) or get(key))
    world.before_step.append(lambda _, step: step == "make" and keys.clear())
    until_mailed(world, 3)
    assert len(world.report_mails) == 3
    assert "acts" not in keys


def test_a_report_that_moves_twice_is_taken_from_the_catalog_that_had_it_last():
    world = loaded(SALES, replace(STAYS, at="23:00")).until("07:00")
    # The first desk has no reason to run again, and so does not note where the report has gone.
    world.move(["sales"], "other", {"shop": 5, "other": 200}).until("09:05")
    world.move(["sales"], "third", {"other": 60, "third": 5}).until("+1 06:00")
    assert days_sent(world, "sales") == [2]
    assert faults(world) == []


def renamed_while_two_readers_are_left():
    def throttle(sender, step):
        world.sender_is_throttled = len(sender.mails) == 1

    world = mailed_to_three()
    world.before_step.append(throttle)
    world.until("09:01").before_step.clear()
    world.sender_is_throttled = False
    return world.rename("other")


def test_a_sending_is_resumed_by_the_catalog_that_its_report_moves_to():
    world = renamed_while_two_readers_are_left().until("+1 06:00")
    assert [world.received(name) for name in ("ann", "bob", "cy")] == [["Sales"]] * 3
    assert faults(world) == []


def test_a_recall_reaches_a_reader_whom_the_former_catalog_had_mailed():
    world = renamed_while_two_readers_are_left().until("09:10").admin.recall("orders").until("10:00")
    assert (2, "withdrawn") in news(world, "ann")


def test_missed_readers_are_notified_though_the_report_is_recalled_at_once_and_never_reissued():
    world = mailed_to_three()
    world.refused.add("bob@example.com")
    while len(world.report_mails) < 2 and world.now < world.time("09:10"):
        world.until(world.now + timedelta(seconds=1))
    world.refused.clear()
    world.admin.recall("orders").until("10:00").admin.cancel("orders").until("+1 06:00")
    assert news(world, "bob") == [(2, "not_coming")]
    assert faults(world) == []


def test_a_reader_who_got_an_incomplete_report_is_told_so_though_the_rest_of_its_sending_had_the_data():
    row = replace(SALES, delivery="email", recipients=["ann@example.com", "bob@example.com"])
    world = World(
        [row], {"orders": {"until": None, "timeout": 3600, "on_timeout": "succeed"}}, uses_mailer=True
    )
    world.kill_mailer(after_mails=1, is_final=True).until("10:30").load("orders").until("+1 06:00")
    assert [f"{mail.at:%H:%M}" for mail in world.report_mails] == ["10:00", "10:30"]
    assert news(world, "ann")[-1] == (2, "incomplete")
    assert faults(world) == []


def test_an_outage_of_airflow_does_not_use_up_the_retries_of_a_notice():
    world = loaded(SALES).until("10:00")
    world.busy.add("ann@example.com")
    world.admin.recall("orders").until("10:05").shut_down("+1 12:00").until("+1 12:10").busy.clear()
    assert news(world.until("+1 13:00"), "ann") == [(2, "withdrawn")]


def test_a_missed_reader_who_has_got_the_correction_meanwhile_is_not_told_that_it_is_not_coming():
    world = mailed_to_three()
    world.busy.add("cy@example.com")
    world.until("11:00")
    world.before_step.append(
        lambda sender, step: (len(sender.mails), step) == (2, "mail") and world.busy.clear()
    )
    world.admin.reissue("orders").until("+1 06:00")
    assert (world.received("cy"), news(world, "cy")) == (["Sales"], [])
    assert faults(world) == []


@pytest.mark.parametrize("is_recalled", [True, False])
def test_a_report_that_every_reader_bounced_can_be_retried_after_its_source_is_reissued(is_recalled):
    world = mailed_to_three(replace(STAYS, recipients="di@example.com"))
    world.refused |= {"ann@example.com", "bob@example.com", "cy@example.com"}
    world.admins.append(Person("admin@example.com"))
    world.until("10:00").refused.clear()
    if is_recalled:
        world.admin.recall("orders").until("10:30")
        with pytest.raises(RequestError):
            world.admin.retry(report="sales")
    world.admin.reissue("orders").until("11:00").admin.retry(report="sales").until("+1 06:00")
    assert "failed" not in {kind for alert in world.inbox("admin") for kind in alert.reports.values()}
    assert [world.received(name) for name in ("ann", "bob", "cy")] == [["Sales"]] * 3
    assert faults(world) == []


def test_a_sending_that_is_given_up_after_a_day_counts_for_the_reader_who_has_it():
    world = mailed_to_three().kill_mailer(after_mails=1, is_final=True)
    while not world.report_mails:
        world.until(world.now + timedelta(seconds=1))
    world.queued["sales"] = 200_000  # The make-up run never gets a worker.
    world.until("+1 12:00")
    assert [news(world, name)[-1:] for name in ("ann", "bob")] == [[], [(2, "not_coming")]]


def test_a_killed_manual_sending_before_the_days_first_time_is_resumed():
    world = mailed_to_three().kill_mailer(after_mails=1, is_final=True).until("07:00")
    world.do("run", lambda: world.airflow.start_run("shop_0900_daily", "manual__1", "manual", world.now))
    assert [world.until("07:30").received(name) for name in ("ann", "bob", "cy")] == [["Sales"]] * 3
    assert faults(world.until("+1 06:00")) == []


def test_a_notice_is_retried_though_an_earlier_one_with_the_same_subject_was_given_up():
    world = loaded(replace(SALES, at="08:00; 09:00"))
    world.broken.add("sales")
    world.refused.add("ann@example.com")
    world.until("08:30").refused.clear()
    world.busy.add("ann@example.com")
    world.until("09:30").busy.clear()
    assert [mail.reports for mail in world.until("12:00").inbox("ann")] == [{"sales/2": "not_coming"}]


def test_the_notice_that_no_replacement_is_coming_ends_the_delay_of_an_unfinished_incomplete_sending():
    row = replace(SALES, delivery="email", recipients=["ann@example.com", "bob@example.com"])
    limits = {"until": None, "timeout": 3600, "on_timeout": "succeed"}
    world = World([row], {"orders": limits}, uses_mailer=True).kill_mailer(after_mails=1).until("10:00")
    while not world.report_mails and world.now < world.time("10:10"):
        world.until(world.now + timedelta(seconds=5))
    world.admin.recall(report="sales").until("10:30").admin.cancel(report="sales").until("+1 06:00")
    assert [kind for _, kind in news(world, "ann")] == ["delayed", "withdrawn", "not_replaced"]
    assert faults(world) == []


def test_a_correction_ends_the_delay_of_a_reader_whom_the_first_sending_missed():
    world = mailed_to_three().load("orders", there=False).until("09:30").load("orders")
    world.busy.add("cy@example.com")
    world.until("11:00").before_step.append(
        lambda sender, step: (len(sender.mails), step) == (2, "mail") and world.busy.clear()
    )
    world.admin.reissue("orders").until("+1 06:00")
    assert (world.received("cy"), news(world, "cy")) == (["Sales"], [(2, "delayed")])
    assert faults(world) == []


def test_a_bounced_manual_sending_before_the_days_first_time_can_be_retried():
    world = loaded(replace(SALES, delivery="email"), uses_mailer=True).until("07:00")
    world.refused.add("ann@example.com")
    world.do("run", lambda: world.airflow.start_run("shop_0900_daily", "manual__1", "manual", world.now))
    world.until("07:30").refused.clear()
    assert world.admin.retry(report="sales").until("+1 06:00").sent("sales") == ["07:30", "09:00"]
    assert faults(world) == []


def test_a_manual_run_is_an_extra_sending_while_the_scheduled_one_waits_for_the_mail_server():
    world = loaded(replace(SALES, delivery="email"), uses_mailer=True)
    world.sender_is_throttled = True
    world.until("09:05").sender_is_throttled = False
    world.do("run", lambda: world.airflow.start_run("shop_0900_daily", "manual__1", "manual", world.now))
    assert world.until("+1 06:00").sent("sales") == ["09:05", "09:15"]
    assert faults(world) == []


@pytest.mark.parametrize("seconds", [20, 300], ids=["too briefly for a notice", "for minutes"])
def test_an_owner_gets_the_outcome_though_the_source_is_late_again_before_it_can_be_sent(seconds):
    later = replace(STAYS, at="10:00")
    world = World([SALES, later], {"orders": {"poke_interval": 10}}).until("09:20").load("orders")
    world.sender_is_throttled = True
    world.until("09:50").load("orders", there=False)
    world.until(world.time("10:00") + timedelta(seconds=seconds)).load("orders").until("10:20")
    world.sender_is_throttled = False
    world.until("12:00")
    assert [notice["orders"] for notice in world.heard("oncall")] == ["delayed", "ready"]
    assert faults(world) == []

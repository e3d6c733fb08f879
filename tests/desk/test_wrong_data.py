"""Short loads, recalls, reissues and rechecks, in simulated time: what goes, and what each person hears."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.revisions import Receipt, Revision
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation.checks import faults
from dev.simulation.world import World

ANN, BOB, CY = "ann@example.com", "bob@example.com", "cy@example.com"


def row(code, source="ledger", at="09:00", recipients=ANN, **more):
    return Report(code, code.upper(), source, at, recipients=recipients, **more)


def shop(*rows, size=50_000, days=1, **ledger):
    world = World(rows, {"orders": {}, "ledger": ledger}, days=days)
    world.desk.admin = [Person("admin@example.com")]
    for day in world.days:
        world.load("orders", "ledger", day=day, size=size)
    return world


def subjects(world, name):
    return [mail.subject.partition(" (")[0] for mail in world.inbox(name)]


def test_a_recall_reaches_exactly_those_who_were_sent_it_and_a_reissue_sends_each_once():
    world = shop(
        row("a"),
        row("b", at="09:30"),
        row("c", "orders", recipients=BOB),
        row("d", at="15:00", recipients=CY),
    )
    world.until("10:00").edit("a", recipients=BOB).until("11:00").admin.recall("ledger").until("16:00")
    [withdrawn] = world.inbox("ann")
    assert withdrawn.subject == "2 reports are withdrawn (2 March 2027)"
    assert (
        "Please do not use these reports" in withdrawn.text
        and "Why: Two stores were missing." in withdrawn.text
    )
    assert world.inbox("bob") == []
    assert (world.sent("d"), subjects(world, "cy")) == ([], ["D is delayed"])
    assert "its data has been found to be wrong" in world.inbox("cy")[0].text

    world.admin.reissue("ledger").until("+1 06:00")
    assert [world.corrected(code) for code in "abcd"] == [[(2, "16:00")], [(2, "16:00")], [], []]
    assert world.sent("d") == ["16:00"]
    corrected = world.inbox("ann")[1]
    assert subjects(world, "ann") == ["2 reports are withdrawn", "B has been corrected"]
    assert corrected.reply_to_id == withdrawn.id
    assert "- A, due at 09:00 UTC (you are no longer among its readers" in withdrawn.text
    assert subjects(world, "cy") == ["D is delayed", "D is ready"]
    revisions = list(Book(world.store).revisions(world.day, "b/1"))
    assert [(one.why, one.note) for one in revisions] == [
        ("first", ""),
        ("reissued", "Two stores were missing."),
    ]
    assert faults(world) == []


def test_a_reissue_needs_no_recall_and_can_be_repeated():
    world = shop(row("a"), row("b", "orders")).until("10:00")
    world.admin.reissue(report="a").until("11:00").admin.reissue("ledger").until("+1 06:00")
    assert (world.corrected("a"), world.corrected("b")) == ([(2, "10:00"), (2, "11:00")], [])
    assert subjects(world, "ann") == ["A has been corrected"] * 2


def test_a_cancel_ends_the_recall_for_those_who_have_it_and_those_who_wait():
    world = shop(row("a"), row("b", at="11:00", recipients=BOB), row("c", at="20:00", recipients=CY))
    world.until("10:00").admin.recall("ledger").until("12:00").admin.cancel("ledger").until("+1 06:00")
    assert subjects(world, "ann") == ["A is withdrawn", "The replacement for A is not coming"]
    assert subjects(world, "bob") == ["B is delayed", "B is not coming"]
    assert subjects(world, "cy") == ["C is not coming"]
    assert (len(world.sendings), world.corrections, world.inbox("admin")) == (1, [], [])


@pytest.mark.parametrize(
    ("mishap", "why"),
    [
        (lambda world: world.broken.add("a"), "it could not be produced again"),
        (
            lambda world: world.load("ledger", there=False),
            "we could not confirm that its data had been put right",
        ),
        (lambda world: world.edit("a"), "it is no longer on the list of reports"),
        (lambda world: world.edit("a", source="typo"), "its entry in the list of reports has a mistake"),
        (lambda world: world.slow.update(a=200_000), "it has been running for far too long"),
    ],
)
def test_whoever_heard_withdrawn_gets_an_ending_when_the_reissue_fails(mishap, why):
    world = shop(row("a"), row("b", "orders", recipients=BOB), on_timeout="succeed")
    world.until("10:00").admin.recall("ledger").until("11:00")
    mishap(world)
    world.until("12:00").admin.reissue("ledger").until("+1 18:00")
    assert subjects(world, "ann") == ["A is withdrawn", "The replacement for A is not coming"]
    assert why in world.inbox("ann")[1].text
    assert world.corrections == []
    assert "1 wrong report not replaced" in world.inbox("admin")[-1].subject


def test_a_failed_correction_that_is_cleared_still_goes():
    world = shop(row("a")).until("10:00").admin.recall("ledger").until("11:00")
    world.broken.add("a")
    world.admin.reissue("ledger").until("12:00").broken.clear()
    world.do("a clear", lambda: world.airflow.clear(lambda name, state: state == "failed")).until("13:00")
    assert world.corrected("a") == [(2, "12:00")]
    assert subjects(world, "ann")[1:] == ["The replacement for A is not coming", "A has been corrected"]


def test_nothing_sends_a_recalled_report_not_even_a_clear():
    world = shop(row("a")).until("10:00").admin.recall("ledger").until("11:00")
    world.do("a clear", lambda: world.airflow.clear(lambda name, state: name == "a")).until("+1 06:00")
    assert (world.sent("a"), subjects(world, "ann")) == (["09:00"], ["A is withdrawn"])


@pytest.mark.parametrize("verb", ["recall", "reissue"])
def test_a_report_that_is_being_made_during_the_act_is_wrong_too(verb):
    world = shop(row("a"))
    world.slow["a"] = 600
    getattr(world.until("09:05").admin, verb)("ledger").until("12:00")
    assert subjects(world, "ann") == ["A is withdrawn" if verb == "recall" else "A has been corrected"]


def test_a_source_that_no_row_needs_any_more_can_be_recalled_and_reissued():
    world = shop(row("a"), row("b", "orders", recipients=BOB)).until("10:00")
    world.edit("a", source="orders").until("11:00").admin.recall("ledger").until("12:00")
    assert (subjects(world, "ann"), world.inbox("bob")) == (["A is withdrawn"], [])
    world.admin.reissue("ledger").until("+1 06:00")
    assert (world.corrected("a"), world.corrected("b")) == ([(2, "12:00")], [])


def test_a_report_of_two_recalled_sources_goes_once_both_are_right():
    world = shop(row("a", ["ledger", "orders"])).until("10:00")
    world.admin.recall("ledger").admin.recall("orders").until("11:00").admin.reissue("ledger")
    world.until("12:00").admin.reissue("orders").until("13:00")
    assert world.corrected("a") == [(2, "12:00")]
    assert subjects(world, "ann") == ["A is withdrawn", "A has been corrected"]


@pytest.mark.parametrize("edit", ["times", "catalog", "source key"])
def test_an_old_day_goes_again_for_its_own_date_whatever_has_been_edited_since(edit):
    world = shop(row("a"), days=20).until("+10 12:00")
    if edit == "times":
        world.edit("a", at="07:00; 13:00")
    elif edit == "catalog":
        world.rename("other")
    else:
        world.rename_source("ledger")
    world.until("+19 15:00").admin.recall("ledger", day=world.days[1]).until("+19 16:00")
    world.admin.reissue("ledger", day=world.days[1]).until("+19 17:00")
    assert world.corrected("a") == [(3, "16:00")]
    assert [mail.subject for mail in world.inbox("ann")] == [
        "A is withdrawn (3 March 2027)",
        "A has been corrected (3 March 2027)",
    ]


@pytest.mark.slow
def test_a_report_that_a_recall_has_held_for_days_still_goes():
    world = shop(row("a"), days=8).until("08:00").admin.recall("ledger").until("+1 12:00")
    world.edit("a", at="09:00; 10:00").until("+7 12:00").admin.reissue("ledger", day=world.day).until(
        "+7 13:00"
    )
    assert [f"{one.at:%d %H}" for one in world.sendings if one.day == world.day] == ["09 12"]
    assert subjects(world, "ann") == ["A is delayed", "A is ready"]


def test_a_count_that_has_only_to_settle_is_no_delay():
    world = shop(row("a"), at_least=40_000, poke_interval=600).until("12:00")
    assert (world.sent("a"), world.mails) == (["09:01"], [])


def test_a_count_that_keeps_growing_is_late():
    world = shop(row("a"), at_least=40_000)
    for minute in range(10):
        world.until(f"09:0{minute}:30").load("ledger", size=50_001 + minute)
    assert world.until("12:00").sent("a") == ["09:11"]
    assert subjects(world, "ann") == ["A is delayed", "A is ready"]


@pytest.mark.slow
def test_a_load_far_under_its_usual_size_is_late_until_it_is_accepted():
    world = shop(row("a"), row("b", at="15:00"), days=16, size=50_200, at_least="50%")
    world.until("+15 06:00").load("ledger", size=5000).until("+15 10:00")
    assert len(world.sent("a")) == 15
    assert "5,000, where about 50,000 is usual" in world.inbox("oncall")[0].text
    assert "Waiting for ledger:\nIt is only partly there." in world.inbox("ann")[0].text
    world.admin.accept("ledger").until("+15 18:00")
    assert (world.sent("a")[15:], world.sent("b")[15:]) == (["10:00"], ["15:00"])
    assert "an admin has accepted it as it is" in world.inbox("oncall")[1].text
    assert "incomplete" not in " ".join(subjects(world, "ann"))


@pytest.mark.parametrize(("loads", "sent"), [(2, 3), (3, 3)])
def test_a_one_row_load_is_held_from_three_earlier_loads_on(loads, sent):
    world = shop(row("a"), days=loads + 1, at_least="50%").until(f"+{loads} 06:00").load("ledger", size=1)
    assert len(world.until(f"+{loads} 12:00").sent("a")) == sent


@pytest.mark.slow
@pytest.mark.parametrize(("days", "last"), [("Monthly, 2nd", 92), ("Quarterly, 2nd", 275)])
def test_the_book_keeps_the_sizes_of_a_source_that_is_seldom_needed(days, last):
    world = shop(row("a", days=days, start="2027-03-02"), days=last + 1, at_least="50%")
    world.until(world.time("06:00") + timedelta(days=last)).load("ledger", size=1)
    world.until(world.now + timedelta(hours=4))
    assert len(world.sent("a")) == 3
    assert "1, where about 50,000 is usual" in world.inbox("oncall")[0].text


def changes(world, name="oncall"):
    return [
        found
        for mail in world.inbox(name)
        for found in re.findall(r"was (\S+), and is now (\S+)\.", mail.text)
    ]


@pytest.mark.parametrize(
    ("more", "at", "is_told"),
    [({}, "10:55", True), ({}, "11:10", False), ({"recheck": False}, "09:30", False)],
)
def test_a_source_with_a_minimum_is_rechecked_for_two_hours(more, at, is_told):
    world = shop(row("a"), size=45_000, at_least=40_000, **more).until(at).load("ledger", size=100_000)
    assert changes(world.until("18:00")) == [("45,000", "100,000")] * is_told


def test_each_change_after_an_accepted_one_is_reported_once_and_can_be_recalled():
    world = shop(row("a"), size=45_000, at_least=40_000).until("09:30").load("ledger", size=100_000)
    world.until("12:00").admin.accept_change("ledger")  # The first two hours are over.
    world.until("12:30").load("ledger", size=100_500).until("13:00").load("ledger", there=False)
    world.until("14:00").admin.accept_change("ledger").until("15:00").load("ledger", size=45_000)
    world.until("16:00")
    expected = [("45,000", "100,000"), ("100,000", "0"), ("0", "45,000")]
    assert changes(world) == changes(world, "admin") == expected
    assert world.inbox("ann") == []
    world.admin.recall("ledger").until("17:00").admin.reissue("ledger").until("+1 06:00")
    assert subjects(world, "ann") == ["A is withdrawn", "A has been corrected"]
    assert changes(world) == expected


def test_an_accepted_change_to_a_short_load_is_not_reported_again():
    world = shop(row("a"), at_least=40_000).until("09:30").load("ledger", size=5000)
    world.until("10:00").admin.accept_change("ledger").until("11:00").load("ledger", there=False)
    assert changes(world.until("18:00")) == [("50,000", "5,000"), ("5,000", "0")]


def test_checks_end_two_hours_after_an_accept():
    world = shop(row("a"), at_least=40_000).until("09:30").load("ledger", size=60_000)
    world.until("10:00").admin.accept_change("ledger").until("12:10").load("ledger", size=70_000)
    assert changes(world.until("18:00")) == [("50,000", "60,000")]


@pytest.mark.parametrize("is_accepted", [True, False])
def test_a_report_that_is_reissued_alone_is_checked_from_its_new_answer(is_accepted):
    world = shop(row("a"), at_least=40_000).until("09:30").load("ledger", size=60_000).until("10:00")
    if is_accepted:
        world.admin.accept_change("ledger").until("10:05")
    world.admin.recall(report="a").until("10:10").load("ledger", size=70_000)
    world.admin.reissue(report="a").until("11:00").load("ledger", size=80_000)
    assert changes(world.until("18:00")) == [("50,000", "60,000"), ("70,000", "80,000")]


@pytest.mark.slow
def test_a_change_that_is_found_days_later_can_still_be_accepted():
    world = shop(row("a"), recheck="7 days").until("+3 09:00").load("ledger", size=60_000).until("+4 09:00")
    world.admin.accept_change("ledger").until("+5 09:00").load("ledger", there=False)
    assert changes(world.until("+6 09:00")) == [("50,000", "60,000"), ("60,000", "0")]


@pytest.mark.parametrize(
    ("size", "hours", "is_told"), [(50_400, 1, False), (49_000, 5, True), (0, 1, True), (1, 7, False)]
)
def test_a_recheck_tells_the_owner_and_the_admin_once(size, hours, is_told):
    world = shop(row("a"), row("b", "orders"), recheck="6 hours")
    world.until(world.time("09:00") + timedelta(hours=hours)).load("ledger", there=size > 0, size=size)
    world.until("+1 06:00")
    assert world.inbox("ann") == []
    for name in ("oncall", "admin"):
        assert len(world.inbox(name)) == is_told
        for mail in world.inbox(name):
            assert f"The result of its check was 50,000, and is now {size:,}." in mail.text
            assert "- A, due at" in mail.text and "- B" not in mail.text
    assert len(world.desk.runs) < 50


def test_a_recheck_is_silent_about_a_reload_that_an_admin_is_seeing_to():
    world = shop(row("a"), recheck="6 hours").until("10:00").admin.recall("ledger")
    world.until("10:30").load("ledger", size=60_000).until("11:30").admin.reissue("ledger").until("13:00")
    assert world.inbox("oncall") == []
    world.load("ledger", size=70_000).until("14:00")
    assert "The result of its check was 60,000, and is now 70,000." in world.inbox("oncall")[0].text


def test_a_recall_is_the_cause_that_is_told_whatever_the_check_says():
    world = shop(row("a"), row("b", at="11:00", recipients=BOB)).until("10:00").admin.recall("ledger")
    world.load("ledger", there=False).until("18:00")
    assert "found to be wrong" in world.inbox("bob")[0].text
    assert (subjects(world, "bob"), world.inbox("oncall")) == (["B is delayed"], [])
    world.load("ledger").admin.reissue("ledger").until("19:00")
    assert world.sent("b") == ["18:00"]


def test_a_recall_between_two_tries_of_a_mail_reaches_those_who_have_it():
    world = shop(row("a", recipients=[ANN, BOB], delivery="email"))
    world.slow["a"] = 600
    [run] = world.until("09:05").airflow.runs.values()
    task = run.tasks["a"]
    receipts = [Receipt(ANN, world.now, file="a.csv")]
    begun = Revision(run.run.dag_id, run.run.run_id, run.run.due, world.now, True, receipts=receipts)
    Book(world.store).put_revision(replace(begun, whole=False, is_open=True), world.day, "a/1", 1)
    task.state, task.turn = None, task.turn + 1  # Its first try has failed, and the second is to come.
    world.slow.clear()
    world.admin.recall("ledger").until("10:00")
    assert (world.sendings, subjects(world, "ann")[0]) == ([], "A is withdrawn")
    assert "A is withdrawn" not in subjects(world, "bob")
    world.admin.reissue("ledger").until("11:00")
    assert (len(world.sendings), world.corrections) == (1, [])
    assert subjects(world, "ann")[-1] == "A has been corrected"


def gains_the_ledger_while_it_waits():
    """Its run keeps the old list, and has a sensor of the ledger for another report."""
    world = World([row("a", "orders"), row("b")], {"orders": {}, "ledger": {}}, versioned=True).load("ledger")
    world.until("09:20").write([row("a", "orders + ledger"), row("b")])
    return world.until("09:40")


def test_a_run_on_an_earlier_bundle_asks_a_gained_source_anew_and_records_its_answer():
    world = gains_the_ledger_while_it_waits().until("10:00").load("orders").until("11:00")
    [revision] = Book(world.store).revisions(world.day, "a/1")
    assert (len(world.sent("a")), sorted(revision.answers)) == (1, ["ledger", "orders"])


def test_a_recall_of_a_gained_source_holds_a_run_on_an_earlier_bundle():
    world = gains_the_ledger_while_it_waits()
    world.admin.recall("ledger")
    assert world.until("10:00").load("orders").until("11:00").sent("a") == []


def test_a_recall_finds_a_report_that_went_from_an_earlier_bundle_with_a_source_that_its_row_had_lost():
    rows = [row("a", "orders + ledger"), row("b", at="15:00", recipients=BOB)]  # b keeps the source listed.
    world = World(rows, {"orders": {}, "ledger": {}}, versioned=True).load("orders")
    world.slow = {"a": 600}
    world.until("09:30").load("ledger").until("09:36").edit("a", source="orders")
    world.until("12:00").admin.recall("ledger").until("13:00")
    assert subjects(world, "ann")[-1] == "A is withdrawn"

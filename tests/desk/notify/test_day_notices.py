"""Causes in a "delayed", planned outages and the morning summary, in simulated time."""

import pytest

from airflow_delayjobs import report_dags
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation.world import World
from tests.desk.test_wrong_data import ANN, BOB, CY, row, subjects

SOURCES = {"ledger": {"until": "12:00"}, "orders": {}}


def shop(*rows, **options):
    world = World(rows, SOURCES, **options)
    world.desk.admin = [Person("admin@example.com")]
    return world


def test_a_delayed_groups_its_reports_by_cause_each_with_its_deadline():
    world = shop(row("a"), row("b", "orders"), row("c"), row("d", "orders", at="15:00")).until("10:00")
    [mail] = world.inbox("ann")
    assert mail.text.split("\n\n")[2:] == [
        "Waiting for ledger:\nWe wait until 12:00 UTC at the latest.",
        "- A, due at 09:00 UTC\n- C, due at 09:00 UTC",
        "Waiting for orders:\nWe wait until 17:00 UTC at the latest.",
        "- B, due at 09:00 UTC\n- D, due at 15:00 UTC (not due yet, and at risk)",
        "Each will go out as soon as its data is there. If one cannot, we will tell you.\n",
    ]


def test_a_report_that_comes_by_mail_after_not_coming_gets_a_word_of_why():
    world = shop(row("a", delivery="email")).until("12:05").load("ledger")
    world.do("a retry", lambda: world.airflow.clear(lambda _, state: state != "success")).until("13:00")
    assert subjects(world, "ann") == ["A is delayed", "A is not coming", "A is ready"]
    assert "could be sent after all. The data has arrived" in world.inbox("ann")[2].text


def test_an_owner_is_not_told_what_was_announced_of_an_earlier_incident():
    world = (
        shop(row("a", "orders", at="09:00; 14:00"))
        .until("09:30")
        .admin.announce("orders", "10:00", "The feed.")
    )
    world.until("10:00").load("orders").until("13:00").load("orders", there=False).until("15:00")
    assert (
        "delayed" in world.inbox("oncall")[-1].subject and "The feed." not in world.inbox("oncall")[-1].text
    )


def outage():
    rows = [
        row("a"),
        row("b", at="09:30"),
        row("c", at="11:30", recipients=BOB),
        row("d", "orders", recipients=CY),
    ]
    world = shop(*rows, days=3)
    for day in world.days:
        world.load("orders", day=day)
    world.load("ledger", day=world.days[0]).load("ledger", day=world.days[1])
    return (
        world.until("15:00")
        .admin.plan_outage("ledger", "+2 11:00", world.days[2], "A move.")
        .until("+2 08:00")
    )


def test_readers_hear_of_a_planned_outage_at_once_and_get_no_delayed():
    world = outage().until("+2 10:55").load("ledger").until("+3 06:00")
    warning, ready = world.inbox("ann")
    assert (warning.subject, f"{warning.at:%d %H}") == ("2 reports will be late (4 March 2027)", "02 15")
    assert (
        "A move.\n\nWe expect ledger at about 11:00 UTC. We will write again if that time passes."
        in warning.text
    )
    assert ready.subject.startswith("2 reports are ready")
    assert world.inbox("bob") == world.inbox("cy") == []


def test_they_get_one_if_its_time_passes():
    world = outage().until("+2 11:20")
    assert subjects(world, "ann") == ["2 reports will be late", "2 reports are delayed"]
    assert f"{world.inbox('ann')[1].at:%H:%M}" == "11:00"
    assert "It has not come at the time that was announced. A move." in world.inbox("ann")[1].text


def test_a_reader_who_was_added_since_the_announcement_hears_on_the_day():
    world = outage().edit("a", recipients=[ANN, BOB]).until("+2 10:00")
    assert (subjects(world, "ann"), subjects(world, "bob")) == (["2 reports will be late"], ["A is delayed"])


def test_an_outage_can_be_called_off():
    world = outage()
    world.admin.plan_outage("ledger", "+2 08:30", world.days[2], "It is over.").until("+2 08:30").load(
        "ledger"
    )
    assert subjects(world.until("+3 06:00"), "ann") == [
        "2 reports will be late",
        "2 reports are expected on time",
    ]


def test_calling_it_off_tells_only_those_who_had_heard_and_a_delay_on_the_day_is_an_ordinary_one():
    world = outage()
    world.admin.plan_outage("ledger", None, world.days[2], "It is off.").until("+2 09:30")
    _, all_clear, delayed, *_ = world.inbox("ann")
    assert all_clear.subject.startswith("2 reports are expected on time") and "It is off." in all_clear.text
    assert all_clear.kind == "on_time"
    assert "is delayed" in delayed.subject and "It is off." not in delayed.text
    assert not [mail for mail in world.inbox("bob") if mail.at < world.time("+2 09:00")]


def test_calling_one_outage_off_is_no_all_clear_for_a_report_that_another_keeps_late():
    world = shop(row("a"), row("both", "ledger; orders"), days=3).until("07:00")
    world.admin.plan_outage("ledger", "+2 11:00", world.days[2], "").until("07:10")
    world.admin.plan_outage("orders", "+2 10:00", world.days[2], "").until("07:20")
    world.admin.plan_outage("ledger", None, world.days[2], "It is off.").until("07:30")
    assert subjects(world, "ann") == ["2 reports will be late", "BOTH will be late", "A is expected on time"]


def test_a_summary_goes_on_good_days_too_and_not_when_nothing_is_due():
    rows = [row("a", days="tue, wed"), row("b", at="15:00", days="tue")]
    world = shop(*rows, days=3, summary_at="09:30")
    for day in world.days:
        world.load("ledger", day=day)
    first, second = world.until("+4 06:00").inbox("admin")
    assert (first.subject, f"{first.at:%H:%M}") == ("shop: 1 report, sent on time (2 March 2027)", "09:30")
    assert "1 more is due later today." in first.text and "3 March" in second.subject


def test_a_summary_names_each_report_that_is_late_failed_or_corrected_with_its_cause():
    early = {"at": "07:00"}
    rows = [
        row("a"),
        row("b", "orders", **early),
        row("c", "orders", **early),
        row("d", "orders", at="08:30"),
    ]
    world = shop(*rows, summary_at="09:30")
    world.broken.add("c")
    world.until("07:40").load("orders").until("09:00").admin.reissue(report="d").until("10:00")
    [summary] = [mail for mail in world.inbox("admin") if mail.kind == "summary"]
    assert summary.subject.startswith("shop: 1 of 4 reports were sent on time")
    for line in (
        "Failed, or not coming:\n\n- C [c], due at 07:00 UTC (it could not be produced)",
        "Past their time, and not sent yet:\n\n- A [a], due at 09:00 UTC (it waits for ledger)",
        "Sent late:\n\n- B [b], due at 07:00 UTC (41 minutes late; it waited for orders)",
        "or else within 15 minutes of its due time.",
        "Corrected:\n\n- D [d], due at 08:30 UTC (Two stores were missing.)",
    ):
        assert line in summary.text


def test_a_summary_gives_the_time_that_was_announced():
    world = shop(row("a"), row("b", "orders"), summary_at="09:30").until("07:00")
    [summary] = world.admin.plan_outage("ledger", "11:00", world.day, "").until("10:00").inbox("admin")
    assert "09:00 UTC (it waits for ledger; ledger was announced for about 11:00 UTC)" in summary.text
    assert "09:00 UTC (it waits for orders)" in summary.text


def test_an_update_names_no_time_in_its_subject_while_another_source_is_late_too():
    world = shop(row("a", "ledger + orders")).until("09:30").admin.announce("ledger", "11:00", "")
    assert world.until("10:00").inbox("ann")[-1].subject == "An update on A (2 March 2027)"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"summary_at": "09:30"}, "summary_to= or admin="),
        ({"summary_to": ANN}, "Add summary_at"),
        ({"summary_at": "+1 09:30", "admin": ANN}, "on the run date itself"),
    ],
)
def test_bad_arguments_of_a_summary(arguments, words):
    with pytest.raises(ValueError, match=words):
        report_dags([], name="bad", timezone="UTC", **arguments)


def test_a_chat_that_was_warned_gets_the_outcome_of_a_mailed_report():
    world = shop(row("a", recipients=[ANN, "#team"], delivery="email")).until("07:00")
    world.admin.announce("ledger", "", "A move.").until("08:00").load("ledger").until("12:00")
    assert [mail.kind for mail in world.mails if mail.to.address != ANN] == ["planned", "ready"]
    assert [mail.kind for mail in world.inbox("ann")] == ["planned"]


@pytest.mark.parametrize(("arrives", "subject"), [(True, "A"), (False, "Incomplete: A")])
def test_a_reports_own_mail_says_if_it_lacks_its_data(arrives, subject):
    sources = {"ledger": {"until": "10:00", "on_timeout": "succeed"}}
    world = World([row("a", delivery="email")], sources, uses_mailer=True).until("09:30")
    assert world.load("ledger", there=arrives).until("11:00").received("ann") == [subject]

"""Kills, bounces and retries of our own mails, in simulated time, through the real sender."""

import json
from datetime import timedelta

import pytest

from airflow_delayjobs.admin.actions.corrections import plan_reissue
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.status import sla
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation.admin import NOTE, Backend
from dev.simulation.checks import faults
from dev.simulation.world import World
from tests.desk.test_wrong_data import ANN, BOB, row, subjects

FIVE = ["ann", "bob", "cy", "dee", "eve"]
BOTH_KILLS = pytest.mark.parametrize("is_final", [False, True], ids=["airflow retries", "the task fails"])


def mailed(code="a", names=FIVE, **more):
    return row(code, recipients=[f"{name}@example.com" for name in names], delivery="email", **more)


def shop(*rows):
    world = World(rows, {"ledger": {}}, uses_mailer=True).load("ledger")
    world.desk.admin = [Person("admin@example.com")]
    return world


def receipts(world, number=1):
    found = Book(world.store).receipts(world.day, "a/1", number)
    return [(receipt.to.partition("@")[0], receipt.evidence) for receipt in found]


def preview_reissue(world):
    return plan_reissue(ActionRequest("reissue", "ledger", note=NOTE), Backend(world))


def accepted(names):
    return [(name, "accepted") for name in names]


@BOTH_KILLS
def test_a_killed_sending_resumes_with_the_remaining_readers(is_final):
    world = shop(mailed()).kill_mailer(3, is_final=is_final).until("12:00")
    assert [world.received(name) for name in FIVE] == [["A"]] * 5
    assert (receipts(world), receipts(world, 2), world.mails) == (accepted(FIVE), [], [])
    assert faults(world) == []


@BOTH_KILLS
def test_a_killed_correction_resumes_and_nobody_is_told_that_it_is_not_coming(is_final):
    world = shop(mailed()).until("10:00").admin.recall("ledger").until("10:30")
    world.kill_mailer(3, is_final=is_final).admin.reissue("ledger").until("12:00")
    assert [world.received(name) for name in FIVE] == [["A", "Corrected: A"]] * 5
    assert [subjects(world, name) for name in [*FIVE, "admin"]] == [["A is withdrawn"]] * 5 + [[]]
    assert (receipts(world, 2), receipts(world, 3)) == (accepted(FIVE), [])


def test_a_recall_after_a_kill_reaches_only_those_who_have_the_report():
    world = shop(mailed()).kill_mailer(3)
    while len(world.report_mails) < 3:
        world.until(max(world.now, world.time("09:00")) + timedelta(seconds=1))
    world.until(world.now + timedelta(seconds=5)).admin.recall("ledger").until("12:00")
    assert [subjects(world, name) for name in FIVE] == [["A is withdrawn"]] * 3 + [["A is delayed"]] * 2
    assert len(world.report_mails) == 3
    world.admin.reissue("ledger").until("13:00")
    assert [world.received(name) for name in FIVE] == [["A", "Corrected: A"]] * 3 + [["A"]] * 2
    assert Book(world.store).revision(world.day, "a/1", 2).displayed_why == "reissued"
    texts = [mail.text for mail in world.report_mails[3:]]
    assert [NOTE in text for text in texts] == [True] * 3 + [False] * 2
    assert ["This replaces the report" in text for text in texts] == [True] * 3 + [False] * 2
    assert faults(world) == []


def test_a_sending_that_cannot_be_resumed_counts_as_sent_to_some():
    world = shop(mailed()).kill_mailer(3, is_final=True)
    world.before_step.append(lambda mailer, step: len(mailer.mails) == 3 and world.broken.add("a"))
    world.until("12:00")
    assert [subjects(world, name) for name in FIVE] == [[]] * 3 + [["A is not coming"]] * 2
    [alert] = world.inbox("admin")
    assert "dee@example.com, eve@example.com: " in alert.text
    assert Book(world.store).was_sent(world.day, "a/1")


def test_a_bounce_counts_as_sent_and_the_admin_is_told_once_who_was_missed():
    world = shop(mailed())
    world.refused.add(BOB)
    [alert] = world.until("+6 00:00").inbox("admin")
    assert alert.text.count(BOB) == 1 and f"{BOB}: No such mailbox." in alert.text
    assert "retry --report a" in alert.text and "clear" not in alert.text
    book = Book(world.store)
    assert book.missed(world.day, "a/1", 1) == {BOB: "No such mailbox."}
    assert sla.summarize_day(world.day, book.day(world.day), book, world.now).reports["a"].on_time == 1


@pytest.mark.parametrize("names", [FIVE, ["bob"]], ids=["sent to some", "not sent"])
def test_a_retry_reaches_only_those_who_were_missed(names):
    world = shop(mailed(names=names))
    world.refused.add(BOB)
    world.until("10:00").admin.retry(report="a").until("11:00")
    assert len(world.inbox("admin")) == 2  # It has bounced again.
    world.refused.clear()
    world.admin.retry("ledger").until("12:00")
    assert [world.received(name) for name in names] == [["A"]] * len(names)
    assert (receipts(world)[-1], receipts(world, 2)) == (("bob", "accepted"), [])
    assert len(world.inbox("admin")) == 2
    with pytest.raises(RequestError, match="no missed reader"):
        world.admin.retry(report="a")


def bounced_by_everyone(*other_rows):
    world = shop(mailed(names=["ann", "bob"]), *other_rows)
    world.refused |= {ANN, BOB}
    world.until("10:00").refused.clear()
    return world


@pytest.mark.parametrize("target", [{"source": "ledger"}, {"report": "a"}])
def test_a_reissue_of_a_report_that_everyone_bounced_is_refused_and_names_retry(target):
    world = bounced_by_everyone()
    with pytest.raises(RequestError, match=r"1 report that nobody got\. For that, use retry"):
        world.admin.reissue(**target)
    world.admin.retry(**target).until("12:00")
    assert [world.received(name) for name in ("ann", "bob")] == [["A"]] * 2


def test_a_reissue_does_not_name_retry_for_a_report_that_only_a_clear_can_send():
    world = shop(mailed(), row("b", recipients="zoe@example.com"))
    world.mail_is_down = True
    world.until("11:00").mail_is_down = False
    with pytest.raises(RequestError, match="no retry"):
        world.until("12:00").admin.retry(report="a")
    assert preview_reissue(world).remarks == []


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_the_advice_for_a_recalled_report_that_everyone_bounced_gets_it_sent(is_cancelled):
    world = bounced_by_everyone(mailed("b", ["zoe"])).admin.recall("ledger").until("10:30")
    if is_cancelled:
        world.admin.cancel("ledger").until("11:00")
    with pytest.raises(RequestError, match=f"Reissue the source ledger for {world.day} first"):
        world.admin.retry(report="a")
    assert "use retry" in " ".join(preview_reissue(world).remarks)
    world.admin.reissue("ledger").until("11:30").admin.retry(report="a").until("12:00")
    assert [world.received(name) for name in ("ann", "bob")] == [["A"]] * 2
    [alert] = world.inbox("admin")
    assert "clear" not in alert.text
    assert faults(world) == []


def test_a_retry_reaches_a_mistyped_reader_at_the_fixed_address():
    world = shop(mailed(names=["ann", "bbo"]))
    world.refused.add("bbo@example.com")
    world.until("10:00").edit("a", recipients=[ANN, BOB]).until("10:30").admin.retry(report="a").until(
        "12:00"
    )
    assert (world.received("ann"), world.received("bob")) == (["A"], ["A"])
    assert Book(world.store).missed(world.day, "a/1", 1) == {}


def test_a_bounced_correction_releases_its_pack_and_can_be_retried():
    world = shop(mailed(), mailed("pack", ["zoe"], at="09:30", needs="a"))
    world.until("10:00").refused.add(BOB)
    world.admin.reissue("ledger").until("11:00")
    assert world.received("zoe") == ["PACK", "Corrected: PACK"]
    [alert] = world.inbox("admin")
    assert f"{BOB}: No such mailbox." in alert.text
    for run in world.airflow.runs.values():  # Airflow runs a task again when it returns to its DAG.
        if "a" in run.tasks:
            run.tasks["a"].state, run.open = None, True
    world.do("the tasks are back", lambda: None).until("11:30").refused.clear()
    world.admin.retry(report="a").until("12:00")
    assert [world.received(name) for name in FIVE] == [["A", "Corrected: A"]] * 5
    assert [subjects(world, name) for name in FIVE] == [[]] * 5


def test_a_reader_whom_the_wrong_report_missed_gets_its_correction_as_an_ordinary_mail():
    world = shop(mailed(names=["ann", "bob"]))
    world.refused.add(BOB)
    world.until("10:00").admin.reissue("ledger").until("11:00").refused.clear()
    world.admin.retry(report="a").until("12:00")
    assert (world.received("ann"), world.received("bob")) == (["A", "Corrected: A"], ["A"])


@pytest.mark.parametrize("is_recalled", [True, False])
@pytest.mark.parametrize("delivery", ["email", None])
def test_a_removed_reader_gets_one_short_withdrawn(is_recalled, delivery):
    world = shop(row("a", recipients=[ANN, BOB], delivery=delivery))
    world.until("10:00").edit("a", recipients=ANN).until("10:30")
    if is_recalled:
        world.admin.recall("ledger").until("11:00")
    world.admin.reissue("ledger").until("12:00").admin.recall("ledger").until("13:00")
    [notice] = world.inbox("bob")
    assert notice.subject.startswith("A is withdrawn")
    assert NOTE not in notice.text and "You will get" not in notice.text
    assert NOTE in world.inbox("ann")[-1].text


@pytest.mark.parametrize("parsed_after", [0, 20])
def test_a_reader_who_is_removed_seconds_before_a_recall_gets_no_note(parsed_after):
    world = shop(mailed(names=["ann", "bob"])).until("10:00").edit("a", parsed_after, recipients=ANN)
    world.until(world.now + timedelta(seconds=5)).admin.recall("ledger").until("10:30")
    [notice] = world.admin.reissue("ledger").until("12:00").inbox("bob")
    assert notice.subject.startswith("A is withdrawn")
    assert NOTE not in notice.text and "You will get" not in notice.text
    assert NOTE in world.inbox("ann")[0].text


def test_a_recall_after_a_bounce_is_no_failure():
    world = shop(mailed())
    world.refused.add(BOB)
    world.until("10:00").admin.recall("ledger").until("11:00").refused.clear()
    [alert] = world.admin.reissue("ledger").until("12:00").inbox("admin")
    assert "retry --report a" in alert.text


def test_a_reader_who_is_removed_after_a_recall_gets_the_promised_notice_without_the_note():
    world = shop(mailed(names=["ann", "bob"])).until("10:00").admin.recall("ledger").until("10:30")
    world.edit("a", recipients=ANN).until("11:00").admin.reissue("ledger").until("12:00")
    assert subjects(world, "bob") == ["A is withdrawn", "The replacement for A is not coming"]
    assert NOTE not in world.inbox("bob")[1].text


def test_each_receipt_of_a_large_sending_costs_one_small_write(monkeypatch):
    names = [f"reader{number}" for number in range(200)]
    world, sizes = shop(mailed(names=names)).kill_mailer(150), []
    write = world.store.set

    def measure(key, value):
        if key.startswith(("sent/", "receipts/")):
            sizes.append(len(json.dumps(value)))
        write(key, value)

    monkeypatch.setattr(world.store, "set", measure)
    world.until("12:00")
    assert receipts(world) == accepted(names)
    assert len(names) <= len(sizes) <= len(names) + 2
    assert max(sizes[20:150]) < 6000

    Book(world.store).delete_revisions(world.day, "a/1")
    assert not [key for key in world.store if key.startswith(("sent/", "receipts/"))]


def test_a_notice_has_the_time_at_which_the_server_took_it(monkeypatch):
    world = shop(row("a", recipients=[ANN, BOB])).until("10:00")
    monkeypatch.setattr(world.desk, "now", lambda: world.now + timedelta(seconds=12 * len(world.mails)))
    world.admin.recall("ledger").until("11:00")
    first, second = Book(world.store).sent_notices(world.day)
    assert second.at - first.at == timedelta(seconds=12)


def test_those_who_have_the_report_are_not_told_of_the_delay_that_a_busy_mailbox_causes():
    world = shop(mailed(by="09:20"))
    world.busy.add(BOB)
    world.until("09:40").busy.clear()
    world.until("12:00")
    assert [world.received(name) for name in FIVE] == [["A"]] * 5
    assert [subjects(world, name) for name in FIVE if name != "bob"] == [[]] * 4
    assert faults(world) == []


@pytest.mark.parametrize("busy", [FIVE, ["bob"]], ids=["nobody has it", "the others have it"])
def test_a_deferred_mail_is_not_made_from_a_load_that_was_rolled_back_meanwhile(busy):
    world = shop(mailed())
    world.busy.update(f"{name}@example.com" for name in busy)
    world.until("09:20").load("ledger", there=False).until("09:50").busy.clear()
    assert world.until("11:00").received("bob") == []
    world.load("ledger").until("12:00")
    assert [world.received(name) for name in FIVE] == [["A"]] * 5
    assert subjects(world, "bob") == ["A is delayed"]
    assert faults(world) == []


def test_a_report_that_queued_for_a_worker_checks_its_only_source_again():
    world = shop(mailed())
    world.queue_seconds = lambda task: 1800 if task == "a" else 1
    world.until("09:10").load("ledger", there=False)
    assert world.until("10:30").report_mails == []
    world.load("ledger").until("12:00")
    assert [world.received(name) for name in FIVE] == [["A"]] * 5
    assert faults(world) == []

"""Random days. ``make simulate`` runs many more."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain, count

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard import deduplication, dependencies, preconditions, sending
from airflow_delayjobs.desk.guard.request import GuardAction, GuardDecision
from airflow_delayjobs.desk.guard.sending import Sending
from airflow_delayjobs.desk.model import slots
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec
from airflow_delayjobs.desk.model.revisions import Evidence, Receipt
from airflow_delayjobs.desk.model.run_states import SensorTask
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState
from airflow_delayjobs.desk.notify import corrections
from airflow_delayjobs.desk.planner import batching, planner
from airflow_delayjobs.desk.status import active_runs, correction, delivery, missed_readers
from airflow_delayjobs.desk.sync import incoming_transfers
from airflow_delayjobs.messaging.transport import send_loop
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.operators.report_sender import ReportSender
from dev.simulation.__main__ import verdict
from dev.simulation.checks import faults
from dev.simulation.days import random_day
from dev.simulation.status_cache import cache_day_statuses
from dev.simulation.store import CachingBook
from dev.simulation.world import World


@pytest.fixture(autouse=True)
def only_the_story_is_shown(monkeypatch):
    monkeypatch.setattr(send_loop.log, "disabled", True)


@pytest.mark.slow
def test_random_days():
    for seed in range(40):
        if story := verdict(seed):
            pytest.fail(story, pytrace=False)


@pytest.mark.parametrize("seed", [3, 4, 13])
def test_the_caches_do_not_change_a_day(seed, monkeypatch):
    def outcome(world):
        books = {name: {key: store.get(key) for key in store} for name, store in world.stores.items()}
        return world.story, [(mail.id, mail.at) for mail in world.mails], books

    simulate = random_day.__wrapped__
    with cache_day_statuses() as cache:
        cached = simulate(seed)
    assert cache.hits > cache.misses
    monkeypatch.setattr(CachingBook, "_load", Book._load)
    assert outcome(cached) == outcome(simulate(seed))


STATUS_OF_CORRECTION = correction.compute_correction_status


def by_order(found, dues):
    return dict(zip(dues, sorted(found, key=lambda slot: slot.number), strict=False))


def only_recent_days(head, calendar, book, rows, now):
    return [now.date() + timedelta(days=count) for count in (-1, 0)]


def always_needs_a_run(sent, day):
    """As if the first run of a reissue had not sent it."""
    planned = day.reissues_of(sent.key)
    if sent.actions.blocking_action or len(planned) != 1:
        return STATUS_OF_CORRECTION(sent, day)
    return correction.CorrectionStatus(sent, CorrectionState.UNDER_WAY, needs_run_at=day.now)


BROKEN_RULES = {
    "sensors": (
        "went without its data",
        preconditions,
        "check_sensors",
        lambda *_: GuardDecision(GuardAction.SEND),
    ),
    "rivals": ("too often", deduplication, "check_concurrent_runs", lambda *_: None),
    "no run": (
        "did not go",
        active_runs,
        "_in_no_run",
        lambda *_: delivery.DeliveryStatus(DeliveryState.UPCOMING),
    ),
    "endings": ("had no ending", batching, "_outcome_event", lambda *_: None),
    "who was told": ("twice", Book, "add_sent_notices", lambda *_: None),
    "ready": ("before it was", SensorTask, "has_data", True),
    "slots": ("too often", slots, "match_slots", by_order),
    "moves": ("had no ending", incoming_transfers, "find_transfer_candidates", lambda *_: []),
    "outages": ("did not go", planner, "find_open_days", only_recent_days),
    "recalls": ("while it was recalled", preconditions, "check_not_recalled", lambda *_: None),
    "withdrawals": ("never heard that it was recalled", corrections, "_find_recipients", lambda *_: {}),
    "corrections": ("times for the reissue", correction, "compute_correction_status", always_needs_a_run),
    "packs": ("which it needs", dependencies, "check_inputs", lambda *_: None),
    "new readers": ("not its readers", ReportSpec, "content", []),
}


def days_of_rare_edits():
    """Random days come upon each of these only now and then."""
    row = Report("a", "A", "orders", "09:00; 13:00", recipients="bob@example.com")

    def morning():
        return World([row], {"orders": {}, "ledger": {}}).load("orders")

    yield morning().until("08:50").edit("a", 3600, source=["orders", "ledger"])
    yield morning().until("10:00").edit("a", at="07:00; 09:00; 13:00")
    yield morning().until("09:30").edit("a", at="09:40; 13:00")
    yield World([row], {"orders": {}}).until("10:00").rename("other").until("11:00").load("orders")
    cut_short = replace(row, recipients="bob@example.co")
    yield morning().until("08:59:50").write([cut_short], lasting=False).until("09:01").write([row])
    yield morning().until("10:00").admin.recall("orders").until("14:00").admin.reissue("orders")
    yield (
        World([row, replace(row, code="p", source="", needs=["a"])], {"orders": {}})
        .until("10:00")
        .load("orders")
    )


@pytest.mark.slow
def test_days_of_rare_edits():
    assert [faults(world.until("+1 06:00")) for world in days_of_rare_edits()] == [[]] * 7


@pytest.mark.slow
@pytest.mark.parametrize("broken", BROKEN_RULES)
def test_a_broken_rule_is_caught(broken, monkeypatch):
    fault, *patch = BROKEN_RULES[broken]
    monkeypatch.setattr(*patch)
    if broken == "corrections":  # The task would catch the desk's mistake.
        monkeypatch.setattr(deduplication, "check_reissue", lambda *_: None)
    days = chain((world.until("+1 06:00") for world in days_of_rare_edits()), map(random_day, range(60)))
    assert any(fault in found for world in days for found in faults(world))


READERS = [f"{name}@example.com" for name in ("ann", "bob", "cy")]
MAILED = Report("a", "A", "orders", "09:00", delivery="email", recipients=READERS)
ADD_RECEIPTS, BUILD_MESSAGE = Sending.add, ReportSender._build_message


def mailing(report=MAILED):
    world = World([report], {"orders": {}}, uses_mailer=True).load("orders")
    world.admins.append(Person("admin@example.com"))
    return world


def killed():
    return mailing().kill_mailer(after_mails=1, is_final=True)


def bounced():
    world = mailing()
    world.refused.add(READERS[1])
    return world


def recalled():
    return bounced().until("10:00").admin.recall("orders")


def bounced_correction():
    world = mailing().until("10:00").admin.recall("orders").until("11:00")
    world.refused.add(READERS[1])
    return world.admin.reissue("orders")


def burst():
    return mailing(replace(MAILED, burst="region", recipients={"East": READERS[:1], "West": READERS[1:]}))


def refuse_as_accepted(sending, to, reason, name="", part=""):
    return Receipt(to, sending._worker.now(), evidence=Evidence.ACCEPTED)


def drop_first_reader(sending, *receipts):
    return ADD_RECEIPTS(sending, *(receipt for receipt in receipts if receipt.to != READERS[0]))


def first_part_for_all(sender, to, part):
    return BUILD_MESSAGE(sender, to, vars(sender).setdefault("first_part", part))


BROKEN_MAIL_RULES = {
    "receipts": (mailing, "the book has no receipt", Sending, "add", drop_first_reader),
    "evidence": (bounced, "the server has no such mail", Sending, "_build_refusal", refuse_as_accepted),
    "refusals": (bounced, "the book has no refusal", Sending, "refuse", lambda *_: None),
    "continuing": (killed, "got a duplicate", sending, "find_revision_to_continue", lambda *_: 0),
    "resuming": (killed, "was not resumed", missed_readers, "was_interrupted", lambda *_: False),
    "missed readers": (bounced, "got neither", Book, "missed", lambda *_: {}),
    "correcting too many": (
        bounced_correction,
        "had only one version",
        Receipt,
        "is_reader_with_report",
        True,
    ),
    "reached readers": (
        bounced,
        "and heard not_coming",
        Book,
        "missed",
        lambda *_: dict.fromkeys(READERS, ""),
    ),
    "recalling too many": (recalled, "had no mail of it", Receipt, "is_reader_with_report", True),
    "recalling too few": (
        recalled,
        "never heard that it was recalled",
        corrections,
        "_find_recipients",
        lambda *_: {},
    ),
    "bursts": (burst, "which is not theirs", ReportSender, "_build_message", first_part_for_all),
}


@pytest.mark.parametrize("broken", BROKEN_MAIL_RULES)
def test_a_broken_rule_of_sending_is_caught(broken, monkeypatch):
    start_day, fault, *patch = BROKEN_MAIL_RULES[broken]
    assert faults(start_day().until("+1 06:00")) == []
    monkeypatch.setattr(*patch)
    assert fault in "; ".join(faults(start_day().until("+1 06:00")))


@pytest.mark.slow
@pytest.mark.parametrize("is_correction", [False, True])
@pytest.mark.parametrize("is_final", [False, True])
def test_a_kill_at_each_step_of_a_sending(is_correction, is_final):
    def kill(world, number, mailer, step):
        if mailer.steps == number:
            world.before_step.clear()
            mailer.kill(is_final)

    for number in count():
        world = burst()
        if is_correction:
            world.until("10:00").admin.recall("orders").until("11:00").admin.reissue("orders")
        world.before_step.append(partial(kill, world, number))
        assert faults(world.until("12:00")) == [], world.story
        if world.before_step:  # The sending has fewer steps.
            break
    assert number > 2 * len(READERS)

"""Random days. ``make simulate`` runs many more."""

from dataclasses import replace
from datetime import timedelta
from itertools import chain

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard import deduplication, dependencies, preconditions
from airflow_delayjobs.desk.guard.request import GuardAction, GuardDecision
from airflow_delayjobs.desk.model import slots
from airflow_delayjobs.desk.model.catalog_spec import ReportSpec
from airflow_delayjobs.desk.model.run_states import SensorTask
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState
from airflow_delayjobs.desk.notify import corrections
from airflow_delayjobs.desk.planner import batching, planner
from airflow_delayjobs.desk.status import active_runs, correction, delivery
from airflow_delayjobs.desk.sync import incoming_transfers
from airflow_delayjobs.messaging.transport import send_loop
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

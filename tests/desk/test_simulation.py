"""Random days. ``make simulate`` runs many more."""

import pytest

from airflow_delayjobs.desk import gate, gathering, turn
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.facts import Look
from airflow_delayjobs.sending import loop
from dev.simulation.__main__ import verdict
from dev.simulation.days import faults, random_day


@pytest.fixture(autouse=True)
def only_the_story_is_shown(monkeypatch):
    monkeypatch.setattr(loop.log, "disabled", True)


def test_random_days():
    for seed in range(300):
        if story := verdict(seed):
            pytest.fail(story, pytrace=False)


BROKEN_RULES = {
    "went without its data": (gate, "by_sensors", lambda *_: gate.Verdict("send")),
    "went 2 times": (gate, "_against_rivals", lambda *_: None),
    "did not go": (turn.Turn, "_start_runs", lambda *_, **__: None),
    "had no ending": (gathering, "_ending", lambda *_: None),
    "twice": (Book, "add_told", lambda *_: None),
    "before it was": (Look, "has_data", True),
}


@pytest.mark.parametrize("fault", BROKEN_RULES)
def test_a_broken_rule_is_caught(fault, monkeypatch):
    monkeypatch.setattr(*BROKEN_RULES[fault])
    assert any(fault in found for seed in range(300) for found in faults(random_day(seed)))

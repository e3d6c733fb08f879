"""What readers hear of a watched DAG whose run is green, though it skipped tasks."""

import json
from datetime import timedelta

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.common.run import Run, time_from_run_id
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.readiness.history.partial_runs import find_latest_before
from dev.simulation.airflow import Airflow, DagRun, Task
from dev.simulation.desk import WatchersFacts
from dev.simulation.world import World

FULL = {"check": "success", "send": "success", "extra": "skipped"}
SHORT = FULL | {"send": "skipped"}
EXTRA = FULL | {"extra": "success"}
BRANCH = SHORT | {"extra": "success"}
KINDS = ["scheduled", "asset_triggered"]


@pytest.fixture(autouse=True)
def earlier_runs(monkeypatch):
    """In the model, only scheduled runs have a logical date. A triggerer cannot search by it."""

    def run_before(airflow, dag_id, moment):
        ids = [one.run_id for one in airflow.runs if one.run_id.startswith("scheduled")]
        return find_latest_before(moment, {run_id: time_from_run_id(run_id) for run_id in ids})

    def task_states_if_succeeded(airflow, run):
        return airflow.task_states(run) if airflow.run_state(run) == "success" else {}

    monkeypatch.setattr(Airflow, "run_before", run_before, raising=False)
    monkeypatch.setattr(WatchersFacts, "run_before", lambda *_: None, raising=False)
    monkeypatch.setattr(Airflow, "task_states_if_succeeded", task_states_if_succeeded, raising=False)


def their_run(world, kind, at, states):
    run = Run("theirs", f"{kind}__{at.isoformat()}", kind, at, at, world.zone)
    tasks = {task_id: Task(state) for task_id, state in states.items()}
    world.airflow.runs[RunId("theirs", run.run_id)] = DagRun(run, None, tasks=tasks)
    world.do("their run changes", lambda: None)


def watching():
    report = Report("a", "A", "", "09:00", recipients="ann@example.com", dag_id="theirs")
    return World([report], {"orders": {}})


def morning(kind, newest_first):
    """At 09:40, when the readers have heard that today's run is late."""
    world = watching().until("09:00")
    due = world.now
    for days, states in enumerate(newest_first, 1):
        their_run(world, kind, due - timedelta(days=days), states)
    their_run(world, kind, due, {"check": "running"})
    return world.until("09:40"), due


def heard(world):
    return [one["a"] for one in world.until("23:00").heard("ann")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("today", "newest_first", "ending"),
    [
        (SHORT, [FULL] * 3, "not_coming"),
        (SHORT, [SHORT] * 20 + [FULL] * 3, "not_coming"),
        (FULL, [FULL] * 3, "ready"),
        (FULL, ([EXTRA] + [FULL] * 6) * 2, "ready"),
        (BRANCH, [FULL] * 3, "ready"),
        (FULL, [], "ready"),
    ],
)
def test_only_a_run_that_did_its_work_is_ready(kind, today, newest_first, ending):
    world, due = morning(kind, newest_first)
    their_run(world, kind, due, today)
    assert heard(world) == ["delayed", ending]
    assert Book(world.store).was_sent(world.day, "a/1") is (ending == "ready")


@pytest.mark.parametrize("is_cleared", [True, False])
def test_a_whole_run_after_a_partial_one_is_ready(is_cleared):
    world, due = morning("scheduled", [FULL] * 3)
    their_run(world, "scheduled", due, SHORT)
    world.until("11:00")
    their_run(world, *(("scheduled", due) if is_cleared else ("manual", world.now)), FULL)
    assert [one["a"] for one in world.until("11:15").heard("ann")] == ["delayed", "not_coming", "ready"]


def test_readers_hear_at_once_of_a_partial_run_that_was_on_time():
    world = watching().until("08:59")
    due = world.now + timedelta(minutes=1)
    for days in (1, 2):
        their_run(world, "scheduled", due - timedelta(days=days), FULL)
    their_run(world.until("09:00"), "scheduled", due, SHORT)
    assert world.until("09:10").heard("ann") == [{"a": "not_coming"}]
    runs_of_the_desk = len(world.desk.runs)
    assert len(world.until("12:00").desk.runs) == runs_of_the_desk


def test_what_is_kept_does_not_grow_with_the_past():
    worlds = [morning("asset_triggered", [FULL] * days)[0] for days in (50, 200)]
    short, long = (json.loads(world.store["watched/theirs"])["runs"] for world in worlds)
    assert short == long

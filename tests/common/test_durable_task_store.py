"""What outlives a clear. The stores are dicts here; real ones are in tests/notices and tests/e2e."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG, Asset

from airflow_delayjobs import DataReadySensor
from airflow_delayjobs.common.sdk import durable_task_store
from airflow_delayjobs.common.sdk.durable_task_store import BACKUP_ASSET, DurableTaskStore

DUE = datetime(2027, 3, 2, 3, tzinfo=UTC)
LATER = DUE + timedelta(hours=1)


class Store(dict):
    def set(self, key, value, retention=None):
        self[key] = json.loads(json.dumps(value))

    def delete(self, key):
        self.pop(key, None)


@pytest.fixture(autouse=True)
def copies(monkeypatch):
    store = Store()
    monkeypatch.setattr("airflow_delayjobs.common.sdk.task_sdk.asset_store", lambda name: store)
    return store


def opened(clears=0, started=DUE, run_id="r", task="warn", index=-1, own=None, of=None, run_after=DUE):
    """As a task finds it, by default with its own store empty."""
    run = {"run_id": run_id, "run_after": run_after, "start_date": started, "clear_number": clears}
    context = {
        "dag_run": SimpleNamespace(dag_id="d", **run),
        "ti": SimpleNamespace(task_id=task, map_index=index, try_number=1 + clears),
        "task_state_store": Store() if own is None else own,
    }
    return DurableTaskStore(context, of)


def test_a_value_outlives_a_clear_for_its_own_task_and_run_alone():
    opened().set("k", {"n": 1})
    assert opened(1, LATER).get("k") == opened(task="done", of="warn").get("k") == {"n": 1}
    for other in ({"run_id": "s"}, {"task": "done"}, {"index": 0}, {"run_after": LATER}):
        assert opened(1, LATER, **other).get("k") is None


def test_reading_nothing_writes_nothing(copies):
    assert (opened().get("k"), opened(1).get("k"), copies) == (None, None, {})


def test_what_is_only_in_the_tasks_own_store_opens_and_gets_a_copy():
    assert opened(1, own=Store(k="old")).get("k") == "old"
    assert opened(2).get("k") == "old"


@pytest.mark.parametrize("clears_of_the_deleted_run", [0, 3])
def test_a_run_that_is_made_again_starts_afresh(clears_of_the_deleted_run):
    opened(clears_of_the_deleted_run).set("k", "old")
    opened(0, LATER).set("other", "new")
    cleared = opened(1, LATER + timedelta(hours=1))
    assert (cleared.get("k"), cleared.get("other")) == (None, "new")


def test_old_runs_are_removed_as_new_ones_come(copies, monkeypatch):
    for days in (0, 1, 367):
        monkeypatch.setattr(durable_task_store, "now", lambda days=days: DUE + timedelta(days=days))
        opened(run_id=str(days)).set("k", f"day {days}")
    assert [value for value in copies.values() if isinstance(value, str)] == ["day 1", "day 367"]


def test_a_task_keeps_a_bounded_number_of_runs_in_values_of_a_size_that_airflow_takes(copies):
    for number in range(durable_task_store.MAX_RUNS + 2):
        opened(run_id=str(number)).set("k", number)
    assert len(copies) == 1 + 2 * durable_task_store.MAX_RUNS
    assert [opened(1, run_id=run_id).get("k") for run_id in "012"] == [None, None, 2]
    assert max(len(json.dumps(value)) for value in copies.values()) < 65535


def test_with_the_copies_out_of_reach_it_goes_on_and_says_what_it_may_have_missed(copies):
    copies.get = lambda key: 1 / 0
    first, cleared = opened(), opened(1)
    first.set("k", "v")
    assert (first.get("k"), first.may_have_lost_keys) == ("v", False)
    assert (cleared.get("k"), cleared.may_have_lost_keys) == (None, True)


@pytest.mark.parametrize("on_a_worker", [False, True])
def test_the_parser_sees_the_asset_and_a_worker_only_the_authors_own(monkeypatch, on_a_worker):
    if on_a_worker:
        monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "wait")
    with DAG("d"):
        arguments = {"conn_id": "dw", "inlets": Asset("theirs")}
        plain = DataReadySensor(task_id="wait", sql="SELECT 1", **arguments)
        mapped = DataReadySensor.partial(task_id="waits", **arguments).expand(sql=["SELECT 1"])
    for sensor in (plain, mapped):
        assert [inlet.name for inlet in sensor.inlets] == (
            ["theirs"] if on_a_worker else ["theirs", BACKUP_ASSET]
        )

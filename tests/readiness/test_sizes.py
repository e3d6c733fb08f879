"""``at_least`` and ``stable_for``, under ``dag.test()``."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import DataReadySensor, FileReadySensor, Source
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.size_check import SizeRule
from airflow_delayjobs.readiness.wait_state import Wait
from tests.readiness.test_sensor import MODES, sensor


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("rows", "state"), [(2, "failed"), (3, "success")])
def test_a_count_must_reach_its_floor_and_waiting_for_it_to_settle_is_no_delay(
    run_dag, sqlite_warehouse, mode, rows, state
):
    for _ in range(rows):
        sqlite_warehouse.load("sales")
    run = run_dag(sensor(f"{mode}, at_least=3, stable_for=0.3, poke_interval=1, max_checks=1"))
    assert run.states["wait"] == state
    if state == "success":
        assert run.xcom("wait") == {
            "ready": True,
            "late": False,
            "checks": 1,
            "waited_seconds": 0,
            "value": 3,
        }


def test_a_first_cell_that_is_no_number_is_a_broken_check(run_dag, sqlite_warehouse, capfd):
    assert run_dag(sensor("at_least=3", "SELECT 'Y'")).states["wait"] == "failed"
    assert "'Y' is not a number" in "".join(capfd.readouterr())


@pytest.mark.parametrize(("least", "state"), [(10, "success"), (11, "failed")])
def test_files_count_by_their_bytes_together(run_dag, tmp_path, least, state):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("12345")
    arguments = f"path='{tmp_path}/*.csv', at_least={least}, stable_for=0.2, max_checks=1"
    wait = f"FileReadySensor(task_id='wait', {arguments})"
    assert run_dag(wait).states["wait"] == state


@given(
    st.lists(st.sampled_from([0, 5, 10, 11, 12]), min_size=1, max_size=12),
    st.sampled_from([20, 60, 300]),
    st.integers(0, 400),
)
def test_a_count_is_ready_only_once_it_is_large_enough_and_has_stood_for_a_minute(counts, interval, timeout):
    """The table has each count for half a minute, and then keeps the last."""
    start = datetime(2027, 3, 1, 9, tzinfo=UTC)
    wait = Wait(
        "s",
        interval,
        start,
        start + timedelta(seconds=timeout),
        None,
        "fail",
        size_rule=SizeRule(10, stable_for=60),
    )
    seen = []
    while wait.phase not in ("ready", "gave_up"):
        now = wait.next_check
        count = counts[min((now - start).seconds // 30, len(counts) - 1)]
        seen.append((now, count))
        wait = wait.after_check(wait.evaluate(CheckResult(count > 0, count, size=count), now), now, now)
        assert now <= start + timedelta(seconds=timeout + 120)
    if wait.phase == "ready":
        assert count >= 10
        last_other = max((at for at, one in seen if one != count), default=None)
        assert now - min(at for at, _ in seen if not last_other or at > last_other) >= timedelta(seconds=60)
    if set(counts) == {10}:
        assert (wait.phase, wait.late) == ("ready", False)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: DataReadySensor(task_id="w", conn_id="c", sql="S", at_least="50%"), "only a catalog"),
        (lambda: FileReadySensor(task_id="w", path="/in/a.csv", at_least=0.5), "a number from 1 up"),
        (lambda: Source("c", "S", at_least="150%"), "up to 100%"),
        (lambda: Source("c", "S", at_least="many"), "at_least='many'"),
        (lambda: Source("c", "S", at_least=5, ready_when="rows"), "conflicts with ready_when"),
        (lambda: Source.dag("load", at_least=5), "a query or a file"),
        (lambda: Source("c", "S", recheck="soon"), "recheck='soon' is not a duration"),
        (lambda: Source("c", "S", recheck="30 days"), "at most 7 days"),
    ],
)
def test_bad_arguments(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.parametrize("period", ["6 hours", "6h", "5 hrs 60 min", "0.25 Days", timedelta(hours=6), 21_600])
def test_ways_to_write_a_recheck(period):
    assert Source.file("/in/a.csv", at_least="50 %", recheck=period).recheck == 6 * 3600


@pytest.mark.parametrize("off", [False, 0, timedelta(0)])
def test_only_a_source_with_a_minimum_is_rechecked_by_default(off):
    assert (
        Source("c", "S", at_least=5).recheck == Source.file("/in/a.csv", at_least="50%").recheck == 2 * 3600
    )
    assert Source("c", "S").recheck == Source("c", "S", at_least=5, recheck=off).recheck == 0

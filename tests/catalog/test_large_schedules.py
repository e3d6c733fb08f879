"""A schedule with too many reports for one DAG."""

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.report_list import sharding
from dev.simulation.checks import faults
from dev.simulation.world import World

CALL = """
report_dags("reports.csv", sources={"sales": Source("warehouse", "SELECT 1")}, run=print, timezone="UTC")
"""
FIRST = "dag_reports_0900_daily"


@pytest.fixture
def dag_of(dag_files):
    """By code, the DAG of each of so many reports at 09:00, and of one at 10:00."""

    def build(count):
        rows = "".join(f"r{number},Report,sales,09:00\n" for number in range(count))
        (dag_files.folder / "reports.csv").write_text(f"code,name,source,at\n{rows}later,Later,sales,10:00\n")
        dags = dag_files.parse(CALL)
        reports = [task for dag in dags.values() for task in dag.tasks if hasattr(task, "report")]
        return {task.task_id: task.dag_id for task in reports}

    return build


def test_up_to_a_thousand_keep_their_dag(dag_of):
    assert set(dag_of(1000).values()) == {FIRST, "dag_reports_1000_daily"}


def test_more_are_shared_out_and_a_further_dag_moves_reports_only_to_itself(dag_of):
    before, after = dag_of(1500), dag_of(1501)
    assert before.pop("later") == "dag_reports_1000_daily"
    sizes = [list(before.values()).count(one) for one in (FIRST, f"{FIRST}_part2", f"{FIRST}_part3")]
    assert sum(sizes) == 1500 and max(sizes) < 560
    assert {after[code] for code in before if after[code] != before[code]} == {f"{FIRST}_part4"}


def test_a_worker_builds_only_its_report_in_its_part(dag_of, monkeypatch):
    code, dag_id = next(pair for pair in dag_of(1001).items() if pair[1].endswith("_part3"))
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", dag_id)
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", code)
    assert dag_of(1001) == {code: dag_id}


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("edited_at", ["08:00", "09:00", "09:30", "10:30"])
@pytest.mark.parametrize(("before", "after"), [(6, 7), (7, 6)])
def test_each_report_goes_once_when_an_edit_splits_or_joins_its_schedule(
    monkeypatch, before, after, edited_at, versioned
):
    monkeypatch.setattr(sharding, "MAX_REPORTS_PER_DAG", 6)
    monkeypatch.setattr(sharding, "PART_SIZE", 3)
    rows = [Report(f"r{n}", f"R{n}", "orders", "09:00", recipients="ann@example.com") for n in range(7)]
    world = World(rows[:before], {"orders": {}}, versioned=versioned)
    world.at(world.time("10:00"), lambda: world.load("orders"))
    dags_before = world.file.catalogs["shop"].dags
    world.until(edited_at).write(rows[:after])
    world.until("+1 06:00")
    assert {len(dags_before), len(world.file.catalogs["shop"].dags)} == {1, 3}
    assert ([len(world.sent(row.code)) for row in rows[:6]], faults(world)) == ([1] * 6, [])


@pytest.fixture
def paused_schedule(monkeypatch):
    """Seven reports in three DAGs, of which the first is paused at a given time."""
    monkeypatch.setattr(sharding, "MAX_REPORTS_PER_DAG", 6)
    monkeypatch.setattr(sharding, "PART_SIZE", 3)

    def build(paused_at, source="orders"):
        rows = [Report(f"r{n}", f"R{n}", source, "09:00", recipients="ann@example.com") for n in range(7)]
        world = World(rows[:6], {"orders": {"until": "12:00"}})
        world.until("08:00").write(rows)
        world.until(paused_at).airflow.paused_dags.add("shop_0900_daily")
        return world

    return build


@pytest.mark.parametrize(
    ("source", "loaded_at"), [("orders", "08:30"), ("orders", "10:00"), ("orders", "13:00"), ("", "08:30")]
)
def test_a_paused_schedule_sends_and_says_nothing_from_its_further_dags(paused_schedule, source, loaded_at):
    world = paused_schedule("08:00", source).until(loaded_at).load("orders").until("16:00")
    assert (world.sendings, world.inbox("ann"), world.inbox("oncall")) == ([], [], [])
    assert len(world.desk.runs) < 15
    world.do("unpause", world.airflow.paused_dags.clear).until("23:00")
    assert (world.sendings, world.inbox("ann")) == ([], [])


@pytest.mark.slow
def test_a_schedule_that_is_paused_in_mid_run_goes_whole_when_it_is_unpaused(paused_schedule):
    world = paused_schedule("09:30").until("10:00").load("orders").until("16:00")
    assert world.sendings == []
    world.do("unpause", world.airflow.paused_dags.clear).until("16:15")
    assert [len(world.sent(f"r{n}")) for n in range(7)] == [1] * 7
    last_heard = {code: kind for notice in world.until("23:00").heard("ann") for code, kind in notice.items()}
    assert last_heard == {f"r{n}": "ready" for n in range(7)}

"""A schedule with too many reports for one DAG."""

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.rows import large_schedules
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
    monkeypatch.setattr(large_schedules, "MOST_IN_ONE_DAG", 6)
    monkeypatch.setattr(large_schedules, "PART_SIZE", 3)
    rows = [Report(f"r{n}", f"R{n}", "orders", "09:00", recipients="ann@example.com") for n in range(7)]
    world = World(rows[:before], {"orders": {}}, versioned=versioned)
    world.at(world.time("10:00"), lambda: world.load("orders"))
    dags_before = world.file.catalogs["shop"].dags
    world.until(edited_at).write(rows[:after])
    world.until("+1 06:00")
    assert {len(dags_before), len(world.file.catalogs["shop"].dags)} == {1, 3}
    assert ([len(world.sent(row.code)) for row in rows[:6]], faults(world)) == ([1] * 6, [])

"""What the watcher's looks at an open run notice, against Airflow's own database."""

from datetime import UTC, datetime
from unittest import mock

import pytest
from airflow.configuration import conf
from airflow.models import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.desk.book.sdk_backend import PolledRunStates
from airflow_delayjobs.desk.model.run_states import RunId
from dev.bench.past_runs import PastRun, write_past


@pytest.fixture
def held_run(with_past):
    """The task's first copy stands for a waiting sensor, and the others for the reports that it holds."""

    def make(reports):
        run = PastRun(datetime(2026, 1, 15, 9, tzinfo=UTC), "running", task=["deferred", *[None] * reports])
        return RunId(with_past([run]), run.run_id)

    return make


def mark(run, copy, state):
    with create_session() as session:
        which = TaskInstance.dag_id == run.dag_id, TaskInstance.map_index == copy
        session.execute(update(TaskInstance).where(*which).values(state=state))


@pytest.mark.parametrize("reports", [3, 300])
@pytest.mark.parametrize(("copy", "state"), [(0, "success"), (0, "scheduled"), (2, "failed")])
def test_a_change_is_seen_at_the_next_look(held_run, in_task, reports, copy, state):
    run = held_run(reports)

    def look():
        facts = PolledRunStates()
        facts.task_states(run)
        quiet = [facts.refresh([run]) for _ in range(3)]
        mark(run, copy, state)
        return quiet, facts.refresh([run]), facts.task_states(run)["load"].count(state), facts.refresh([run])

    assert in_task(look) == ([False] * 3, True, 1, False)


def test_the_states_of_a_large_run_that_only_waits_are_not_read_again(held_run, in_task):
    run = held_run(300)

    def look():
        facts, api = PolledRunStates(), task_sdk.api()
        facts.task_states(run)
        facts.refresh([run])
        with mock.patch.object(api, "get_task_states", wraps=api.get_task_states) as reading:
            return facts.refresh([run]), reading.call_count

    assert in_task(look) == (False, 0)


@pytest.mark.parametrize("which", range(3))
def test_of_three_large_runs_a_change_in_any_is_seen_within_three_looks(held_run, in_task, which):
    runs = [held_run(150) for _ in range(3)]

    def look():
        facts = PolledRunStates()
        for run in runs:
            facts.task_states(run)
        facts.refresh(runs)
        mark(runs[which], 0, "success")
        return sorted(facts.refresh(runs) for _ in runs), facts.task_states(runs[which])["load"].count(
            "success"
        )

    assert in_task(look) == ([False, False, True], 1)


def test_a_new_run_of_the_dag_is_a_change(held_run, in_task):
    run = held_run(1)

    def look():
        facts = PolledRunStates()
        counts = [facts.run_count(run.dag_id)]
        write_past(conf.get("database", "sql_alchemy_conn"), run.dag_id, [PastRun(datetime.now(UTC))])
        return facts.refresh([run]), [*counts, facts.run_count(run.dag_id)]

    assert in_task(look) == (True, [1, 2])

"""The forms that docs/guides/run-history.md gives in words, with no snippet."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest
from airflow.sdk import get_current_context

from airflow_delayjobs import RunHistorySensor, run_history
from dev.bench.past_runs import PastRun

EVENING = datetime(2026, 1, 14, 23, tzinfo=UTC)
MORNING = datetime(2026, 1, 15, 4, tzinfo=UTC)
NEXT_NIGHT = datetime(2026, 1, 16, 2, tzinfo=UTC)
GATE = {"max_checks": 1, "on_timeout": "skip"}


@pytest.mark.parametrize(
    ("query", "state"),
    [("isCompletedSuccessfulAfter(-1:22:00:00)", "success"), ("isDueTodaySuccessful", "skipped")],
)
def test_a_load_that_is_due_the_evening_before(query, state, with_past, run_task):
    dag_id = with_past([PastRun(EVENING)])
    assert run_task(RunHistorySensor, external_dag_id=dag_id, query=query, **GATE).state == state


def test_the_ids_and_the_source_are_templates(with_past, run_task):
    dag_id = with_past([PastRun(MORNING, run_type="manual", run_id="order_42_a")])
    task = run_task(
        RunHistorySensor,
        external_dag_id="{{ params.dag }}",
        external_task_id="{{ params.task }}",
        external_run_id="order_{{ 6 * 7 }}_*",
        source="Order {{ 6 * 7 }}",
        params={"dag": dag_id, "task": "load"},
        **GATE,
    )
    assert task.state == "success"
    assert task.xcom_pull(task_ids="ask", key="delayjobs_status")["source"] == "Order 42"


def test_every_way_to_write_a_time(with_past, in_task):
    dag_id = with_past([PastRun(MORNING)])
    before_it = ["03:00", "03:00:00", "3 am", "-1:10:48:33", "-1 10:48", "2026-01-15", "2026-01-15T03:00"]
    before_it += ["2026-01-15T03:00Z", date(2026, 1, 15), datetime(2026, 1, 15, 3)]
    after_it = ["5 am", "+1:06:00:00", "+1 06:00", "2026-01-15T03:00-05:00"]

    def ask():
        history = run_history(dag_id)
        return [history.completed(after=moment) for moment in before_it + after_it]

    assert in_task(ask) == [True] * len(before_it) + [False] * len(after_it)


def test_a_later_day_answers_only_on_request(with_past, in_task):
    dag_id = with_past([PastRun(NEXT_NIGHT)])

    def ask():
        history = run_history(dag_id)
        tomorrow = run_history(dag_id, today=date(2026, 1, 16))
        return (
            history.completed(after="22:00"),
            history.completed(after="22:00", before="+1 06:00"),
            tomorrow.started(),
        )

    assert in_task(ask) == (False, True, True)


def test_jobschedulers_time_limits_and_positions(with_past, in_task):
    past = [PastRun(MORNING - timedelta(days=days), "success" if days else "failed") for days in range(10)]
    dag_id = with_past(past)

    def ask():
        windows = ("-8:10:00:00..-4:14:00:00", "..10:00:00")
        positions = [[entry.position for entry in run_history(dag_id, window=one)] for one in windows]
        return positions, run_history(dag_id).last_succeeded.position

    assert in_task(ask) == ([[4, 5, 6, 7], [0]], 1)


def test_a_thread_of_ones_own_passes_the_context(with_past, in_task):
    dag_id = with_past([PastRun(MORNING)])

    def ask():
        context = get_current_context()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: run_history(dag_id, context=context, timeout=60).completed()).result()

    assert in_task(ask) is True

"""run_history through the Task SDK, against Airflow's own execution API and database."""

import random
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from airflow.providers.standard.operators.python import PythonOperator
from pydantic import TypeAdapter

from airflow_delayjobs import RunHistory, is_rerun, run_history
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.readiness.history import sdk_backend, supervisor
from airflow_delayjobs.readiness.history.model import (
    HistoryEntry,
    HistoryError,
    HistoryUnavailableError,
    NeedsApiError,
)
from airflow_delayjobs.readiness.history.queries import QUERIES
from airflow_delayjobs.readiness.history.time_windows import Window
from dev.bench.past_runs import PastRun

TODAY = datetime(2026, 1, 15, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def random_past(chance):
    for index, hours in enumerate(chance.sample(range(-60, 40), 6)):
        moment = TODAY + hours * HOUR
        run = {"state": chance.choice(["success", "success", "failed", "running", "queued"])}
        kind = chance.choice(["scheduled", "custom id", "asset", "for another date"])
        if kind == "custom id":
            run |= {"run_type": "manual", "run_id": f"order_{index}", "logical_date": None}
        elif kind == "asset":
            run |= {"run_type": "asset_triggered", "logical_date": None}
        elif kind == "for another date":
            run |= {"run_type": "manual", "logical_date": moment - DAY + timedelta(minutes=index + 1)}
        if run["state"] in ("success", "failed"):
            run["end"] = moment + chance.randint(1, 30) * HOUR + timedelta(minutes=index)
        yield PastRun(moment, **run)


@pytest.mark.parametrize("seed", range(6))
def test_answers_are_those_of_the_whole_history_whatever_the_limit(seed, with_past, in_task):
    past = list(random_past(random.Random(seed)))
    dag_id = with_past(past)
    everything = [
        HistoryEntry(
            dag_id, run.run_id, run.logical_date or run.run_after, run.state, lambda r=run: (r.start, r.end)
        )
        for run in past
    ]
    queries = [*QUERIES, *(f"{name}(-1:12:30:00)" for name in QUERIES if name.endswith(("After", "Before")))]
    window = "-1:06:00:00..18:00" if seed % 2 else None
    whole = SimpleNamespace(find_candidates=lambda run_filter: [everything])
    truth = RunHistory(whole, date(2026, 1, 15), UTC, window and Window.parse(window))

    def ask(history):
        return {query: history.query(query) for query in queries}

    assert in_task(lambda: ask(run_history(dag_id, limit=1, window=window))) == ask(truth)


def test_calls_do_not_grow_with_the_history(with_past, in_task):
    def calls(dag_id):
        with mock.patch.object(supervisor, "send_request", wraps=supervisor.send_request) as ask:
            assert not run_history(dag_id).query("isCompletedTodaySuccessful")
        return ask.call_count

    short, long = (
        with_past([PastRun(TODAY - DAY * (days + 1)) for days in range(size)]) for size in (100, 900)
    )
    few, many = in_task(lambda: (calls(short), calls(long)))
    assert many <= few + 2


@pytest.mark.parametrize(("age", "limit", "seen"), [(100, 1, True), (103, 100, False), (103, 110, True)])
def test_how_far_back_a_run_cleared_today_is_seen(age, limit, seen, with_past, in_task):
    past = [PastRun(TODAY - DAY * days, "failed") for days in range(1, 110) if days != age]
    dag_id = with_past([*past, PastRun(TODAY - DAY * age, start=TODAY + HOUR)])
    assert in_task(lambda: run_history(dag_id, limit=limit).completed(outcome="success")) is seen


def test_a_rare_state_is_found_however_old(with_past, in_task):
    old = [PastRun(TODAY - DAY * 400, "running", start=TODAY + HOUR), PastRun(TODAY - DAY * 300, "failed")]
    dag_id = with_past([*old, *(PastRun(TODAY - DAY * days) for days in range(1, 200))])

    def ask():
        history = run_history(dag_id, limit=2)
        return history.running.run_id, history.last_failed.run_id, history.query("isStartedToday")

    assert in_task(ask) == (old[0].run_id, old[1].run_id, True)


@pytest.mark.parametrize("logical_date", [True, None])
def test_runs_from_before_a_task_was_renamed_count(logical_date, with_past, in_task):
    past = [
        PastRun(TODAY - DAY * days, task_id=task_id, logical_date=logical_date)
        for days, task_id in enumerate(["load", "load", "old_load", "oldest_load"])
    ]
    dag_id = with_past(past)
    assert in_task(lambda: [entry.run_id for entry in run_history(dag_id)]) == [run.run_id for run in past]


def test_a_green_run_whose_task_was_skipped_did_not_load(with_past, in_task):
    dag_id = with_past([PastRun(TODAY + HOUR, task="skipped")])
    asked = in_task(
        lambda: [run_history(dag_id, task_id=t).query("isDueTodaySuccessful") for t in (None, "load")]
    )
    assert asked == [False, False]


def test_a_task_has_its_own_times(with_past, in_task):
    dag_id = with_past([PastRun(TODAY, start=TODAY, end=TODAY + HOUR), PastRun(TODAY + DAY)])
    assert in_task(lambda: run_history(dag_id, task_id="load").entries[1].duration_text) == "00:59:58"


def test_a_time_inside_a_run_with_no_logical_date_needs_the_api(with_past, in_task):
    dag_id = with_past([PastRun(TODAY, end=TODAY + 2 * HOUR, run_type="asset_triggered", logical_date=None)])
    with pytest.raises(NeedsApiError, match="api_conn_id"):
        in_task(lambda: run_history(dag_id, task_id="load").completed(after="01:00"))


def test_too_many_custom_ids_need_the_api_or_a_pattern(with_past, in_task, monkeypatch):
    monkeypatch.setattr(sdk_backend, "MAX_CUSTOM_IDS", 2)
    dag_id = with_past([PastRun(TODAY - DAY * n, run_type="manual", run_id=f"order_{n}") for n in range(3)])
    assert in_task(lambda: len(run_history(dag_id, run_id="order_[01]"))) == 2
    with pytest.raises(NeedsApiError, match="3 runs with custom ids"):
        in_task(lambda: run_history(dag_id).entries)


def test_a_run_that_cannot_be_read_is_not_dropped(with_past, in_task):
    dag_id = with_past([PastRun(TODAY, run_type="manual", run_id="eu/west/7", logical_date=None)])
    with pytest.raises(NeedsApiError, match="eu/west/7"):
        in_task(lambda: run_history(dag_id).completed())


def test_a_dag_that_never_ran_has_an_empty_history(with_past, in_task):
    dag_id = with_past([])
    assert (
        in_task(lambda: [run_history(dag_id, task_id=t).completed() for t in (None, "load")]) == [False] * 2
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dag_id": "nobody"}, HistoryError, "no DAG 'nobody'"),
        ({"task_id": "nothing"}, HistoryError, "has a task 'nothing'"),
        ({"dag_id": "a/b"}, ValueError, "dag_id='a/b'"),
        ({"dag_id": ""}, ValueError, "dag_id=''"),
        ({"run_id": 7}, ValueError, "run_id=7"),
        ({"limit": 0}, ValueError, "limit=0"),
    ],
)
def test_bad_arguments(arguments, error, message, in_task):
    with pytest.raises(error, match=message):
        in_task(lambda: run_history(**arguments))


def test_no_call_is_made_once_the_time_is_up(with_past, in_task):
    dag_id = with_past([])
    with pytest.raises(HistoryUnavailableError, match="in time"):
        in_task(lambda: run_history(dag_id, timeout=0))


def test_a_failure_callback_needs_no_context_argument(run_task):
    seen = []
    run_task(
        PythonOperator,
        python_callable=lambda: 1 / 0,
        on_failure_callback=lambda _: seen.append((run_history(include_self=True).running.due, is_rerun())),
    )
    assert seen == [(TODAY + 12 * HOUR, False)]


@pytest.mark.parametrize("function", [run_history, is_rerun])
def test_outside_a_run_it_says_where_to_ask(function):
    with pytest.raises(HistoryError, match="needs the calling run"):
        function()


def test_only_a_worker_may_ask_for_a_run(monkeypatch):
    from airflow.dag_processing.processor import ToDagProcessor
    from airflow.jobs.triggerer_job_runner import ToTriggerRunner
    from airflow.sdk.execution_time import comms, task_runner

    for messages, expected in ((comms.ToTask, True), (ToDagProcessor, False), (ToTriggerRunner, False)):
        channel = comms.CommsDecoder(socket=None, body_decoder=TypeAdapter(messages))
        monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", channel, raising=False)
        assert task_sdk.can_fetch_runs() is expected

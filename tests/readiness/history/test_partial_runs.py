"""Green runs that did only part of their work, through the Task SDK and against Airflow's own database."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest import mock
from zoneinfo import ZoneInfo

import pytest
from airflow.utils.session import create_session

from airflow_delayjobs import RunHistorySensor, run_history
from airflow_delayjobs.admin.db.catalog_backend import EarlierRuns
from airflow_delayjobs.desk.book.sdk_backend import SdkRunStates
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.readiness.history import supervisor
from airflow_delayjobs.readiness.history.partial_runs import (
    describe_missed_tasks,
    find_latest_before,
    iter_comparison_runs,
)
from dev.bench.past_runs import PastRun

TODAY = datetime(2026, 1, 15, 3, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
SKIPPED = "load was skipped"


def tasks(text):
    """A task has succeeded, unless it is marked: "-" skipped, "!" failed, "~" removed."""
    marks = {"-": "skipped", "!": "failed", "~": "removed"}
    states = {}
    for word in text.split():
        states.setdefault(word.lstrip("-!~"), []).append(marks.get(word[0], "success"))
    return states


FULL, SHORT = "check load -extra", "check -load -extra"
EXTRA = "check load extra"


@pytest.mark.parametrize(
    ("today", "newest_first", "undone"),
    [
        (SHORT, [FULL], SKIPPED),
        (SHORT, [SHORT] * 5 + [FULL] * 2, SKIPPED),
        (SHORT, [SHORT] * 29 + [FULL] * 11, SKIPPED),
        (SHORT, [SHORT] * 30 + [FULL] * 10, ""),
        (SHORT, [FULL] + [SHORT] * 10 + [FULL] * 29, SKIPPED),
        (SHORT, [], ""),
        ("-check -load", [], "check was skipped, load was skipped"),
        ("", [], "it had no task"),
        # An alert
        (FULL, [FULL] * 9, ""),
        (FULL, [EXTRA, FULL], ""),
        (FULL, [FULL, EXTRA], ""),
        (FULL, ["check !load extra"] * 2, ""),
        ("check !load extra", [FULL] * 9, "load failed"),
        # Monday's task is not in the load's place.
        ("check -load extra", [FULL] * 6 + [EXTRA], SKIPPED),
        # A branch, and one beside a load
        ("pick -a b", ["pick a -b"] * 9, ""),
        ("pick -a b", ["pick a"] * 9, ""),
        ("pick -a b -load", ["pick a -b load", "pick -a b load"] * 3, SKIPPED),
        # Tasks that have left the DAG, or joined it
        ("check", [FULL] * 9, ""),
        ("check ~load", [FULL] * 9, ""),
        (SHORT, [FULL] * 2 + ["check"] * 9, SKIPPED),
        (FULL, ["check load"] * 9, ""),
        # Mapped tasks
        ("check load -load", ["check load load load"] * 9, ""),
        ("check -load -load", ["check load -load"] * 9, SKIPPED),
        ("check load !load", ["check load load"] * 9, "load failed"),
    ],
)
def test_what_a_green_run_left_undone(today, newest_first, undone):
    assert describe_missed_tasks(tasks(today), lambda: [tasks(one) for one in newest_first]) == undone


@pytest.mark.slow
@pytest.mark.parametrize(("every", "lasts"), [(7, 1), (7, 2), (30, 1), (31, 3)])
@pytest.mark.parametrize("hours", [24, 12, 1])
def test_a_task_for_some_days_never_holds_the_others(every, lasts, hours):
    starts = {str(n): TODAY + n * hours * HOUR for n in range(100 * 24 // hours)}
    did = {run: tasks(EXTRA if (at - TODAY).days % every < lasts else FULL) for run, at in starts.items()}
    for run in list(starts)[45 * 24 // hours :: 23 if hours == 1 else 1]:
        compared = iter_comparison_runs(starts[run], UTC, partial(find_latest_before, runs=starts))
        assert describe_missed_tasks(did[run], [did[one.run_id] for one in compared].copy) == ""


def test_mornings_are_compared_with_mornings_across_a_clock_change():
    zone = ZoneInfo("America/Toronto")
    times = [datetime(2026, 3, day, hour, tzinfo=zone) for day in range(5, 11) for hour in (9, 17)]
    starts = {f"{at:%d %H}": at.astimezone(UTC) for at in times}
    compared = iter_comparison_runs(starts["10 09"], zone, partial(find_latest_before, runs=starts))
    assert [one.run_id for one in compared] == ["09 17", "09 09", "08 09", "07 09", "06 09", "05 09"]


def test_a_long_list_of_tasks_is_cut():
    undone = describe_missed_tasks(
        tasks("check -a -b -c -d -e -f -g"), lambda: [tasks("check a b c d e f g")]
    )
    assert undone.endswith("e was skipped, and 2 more")


@dataclass
class RunOfTasks(PastRun):
    tasks: dict = field(default_factory=dict)

    def task_rows(self):
        for task_id, states in self.tasks.items():
            one = replace(self, task_id=task_id, task=states if len(states) > 1 else states[0])
            yield from PastRun.task_rows(one)


def past(newest_first, step=DAY, **more):
    return [RunOfTasks(TODAY - n * step, tasks=tasks(text), **more) for n, text in enumerate(newest_first)]


def undone_in(dag_id, **arguments):
    history = run_history(dag_id, **arguments)
    return history.query("isDueTodaySuccessful"), history.left_undone


@pytest.mark.parametrize("kind", [{}, {"run_type": "asset_triggered", "logical_date": None}])
def test_the_default_query(kind, with_past, in_task):
    held = [
        past([SHORT] * 4 + [FULL] * 3, **kind),
        past([SHORT] * 80 + [FULL] * 80, HOUR, **kind),
        past([SHORT, "check load load", "check load load load"], **kind),
    ]
    released = [
        past([FULL, EXTRA, FULL], **kind),
        past([SHORT, FULL, FULL], HOUR, **kind),  # An earlier run of the day has loaded.
        past([SHORT], **kind),
        past([FULL], **kind) + past([EXTRA] * 3, state="failed", **kind)[1:],
    ]
    dag_ids = [with_past(runs) for runs in held + released]
    answers = in_task(lambda: [undone_in(dag_id) for dag_id in dag_ids])
    assert answers[: len(held)] == [(False, SKIPPED)] * len(held)
    assert [yes for yes, _ in answers[len(held) :]] == [True] * len(released)


def test_only_runs_that_match_the_pattern_are_compared(with_past, in_task):
    runs = past([FULL, EXTRA, EXTRA, EXTRA, FULL], run_type="manual")
    for run, run_id in zip(runs, ["eu_2", "us_3", "us_2", "us_1", "eu_1"], strict=True):
        run.run_id = run_id
    dag_id = with_past(runs)
    answers = in_task(lambda: [undone_in(dag_id, run_id=pattern) for pattern in ("eu_*", None)])
    assert answers == [(True, ""), (False, "extra was skipped")]


def test_what_is_read_does_not_grow_with_the_past(with_past, in_task):
    def read(dag_id):
        with mock.patch.object(supervisor, "send_request", wraps=supervisor.send_request) as ask:
            assert undone_in(dag_id) == (True, "")
        lists = [call.kwargs["run_ids"] for call in ask.call_args_list if call.args == ("GetTaskStates",)]
        return ask.call_count, sum(map(len, lists))

    short, long = (with_past(past([FULL] * days)) for days in (50, 300))
    few, many = in_task(lambda: (read(short), read(long)))
    assert few == many


@pytest.mark.parametrize(
    ("negate", "ready", "value"),
    [(False, False, f"no: its run is green, but {SKIPPED}"), (True, True, False)],
)
def test_the_sensors_answer_names_what_was_skipped(negate, ready, value, with_past, run_task):
    dag_id = with_past(past([SHORT, FULL]))
    task = run_task(
        RunHistorySensor, external_dag_id=dag_id, negate=negate, max_checks=1, on_timeout="succeed"
    )
    result = task.xcom_pull(task_ids="ask")
    assert (result["ready"], result["value"]) == (ready, value)


def test_the_desk_and_the_page_find_the_same_earlier_runs(with_past, in_task):
    runs = past(["check -load", "check load load", "check !load"])
    runs[2].state = "failed"
    dag_id = with_past(runs)

    def ask(facts):
        found = [facts.run_before(dag_id, run.run_after) for run in runs]
        return found, [facts.task_states_if_succeeded(RunId(dag_id, one.run_id)) for one in found if one]

    expected = [*((run.run_after, run.run_id) for run in runs[1:]), None], [runs[1].tasks, {}]
    assert in_task(lambda: ask(SdkRunStates())) == expected
    with create_session() as session:
        assert ask(EarlierRuns(session)) == expected

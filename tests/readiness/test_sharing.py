"""Many sensors in one event loop, against PostgreSQL."""

import asyncio
import threading
from datetime import UTC, datetime

import pytest

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.readiness import shared_poller
from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult
from airflow_delayjobs.readiness.shared_poller import SqlCheck
from airflow_delayjobs.readiness.wait_state import WaitLimits
from dev.support import HOST, wait_for

COUNTED = "SELECT CASE WHEN nextval('asked') >= %s THEN 1 ELSE 0 END"


@pytest.fixture
def warehouse(postgres, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DW", postgres.uri("postgres", "postgres"))
    postgres.execute("postgres", "DROP SEQUENCE IF EXISTS asked; CREATE SEQUENCE asked")
    return postgres


async def wait_out(
    sql, parameters=None, join_after=0.0, interval=0.5, timeout=60, max_checks=None, query_timeout=30
):
    await asyncio.sleep(join_after)
    now = datetime.now(UTC)
    wait = WaitLimits.parse(interval, None, timeout, max_checks, "fail").begin(
        "s", Run("d", "r", "manual", now, now, UTC), now
    )
    wait = wait.after_check(CheckResult(), now, now)  # the worker's check
    question = {"conn_id": "dw", "sql": sql, "parameters": parameters, "ready_when": "true"}
    with SqlCheck.shared(**question, query_timeout=query_timeout) as shared:
        while wait.phase == "waiting":
            wait, _ = await shared.run_check(wait)
    return wait


def together(*waits):
    async def gather():
        return await asyncio.gather(*waits)

    return asyncio.run(gather())


def test_one_question_is_one_query_an_interval(warehouse):
    waits = together(*(wait_out(COUNTED, [4], join_after=number / 500) for number in range(200)))
    assert {wait.phase for wait in waits} == {"ready"}
    assert warehouse.execute("postgres", "SELECT last_value FROM asked") == [(4,)]


def test_sharing_does_not_use_up_max_checks_early(warehouse):
    _, counted = together(
        wait_out(COUNTED, [99], interval=0.1, timeout=2), wait_out(COUNTED, [99], max_checks=3)
    )
    assert counted.checks == 3 and counted.waited_seconds >= 1


def test_a_shared_query_that_times_out_counts_as_one_check(warehouse):
    slow = "SELECT pg_sleep(20)"
    results = []

    async def follow():
        now = datetime.now(UTC)
        limits = WaitLimits.parse(0.05, None, None, 3, "fail")
        wait = limits.begin("s", Run("d", "r", "manual", now, now, UTC), now)
        wait = wait.after_check(CheckResult(), now, now)  # the worker's check
        question = {"conn_id": "dw", "sql": slow, "parameters": None, "ready_when": "true"}
        with SqlCheck.shared(**question, query_timeout=0.5) as shared:
            await asyncio.sleep(0)  # so that both have subscribed
            while wait.is_open:
                wait, _ = await shared.run_check(wait)
                results.append(wait.problem)

    together(follow(), follow())
    assert len(results) == 4 and all(problem.startswith("the database took over") for problem in results)


def test_blocked_sources_delay_no_other_and_are_cancelled(warehouse):
    warehouse.execute("postgres", "CREATE TABLE IF NOT EXISTS locked (x int)")
    with warehouse.connect("postgres") as holder:
        holder.execute("BEGIN; LOCK TABLE locked")
        blocked = [wait_out(f"SELECT {number % 12} FROM locked", timeout=3) for number in range(120)]
        free, *held = together(wait_out(COUNTED, [2]), *blocked)
        wait_for(
            lambda: not warehouse.execute("postgres", "SELECT 1 FROM pg_locks WHERE NOT granted"), "it", 5
        )
    assert free.phase == "ready" and free.checked_at < min(wait.deadline for wait in held)
    assert all(wait.phase == "gave_up" and wait.problem for wait in held)


def test_a_hanging_driver_does_not_get_a_thread_each_interval(warehouse, monkeypatch):
    never, calls = threading.Event(), []
    hook = "airflow.providers.postgres.hooks.postgres.PostgresHook.get_conn"
    monkeypatch.setattr(hook, lambda _: calls.append(1) or never.wait())
    [wait] = together(wait_out("SELECT 1", interval=0.05, max_checks=30, query_timeout=0.3))
    never.set()
    assert wait.checks == 30 and 3 <= len(calls) <= 8


def test_a_changed_password_is_tried_once_for_all_the_questions(warehouse, monkeypatch):
    warehouse.execute("postgres", "CREATE ROLE changed LOGIN PASSWORD 'old'")
    monkeypatch.setenv("AIRFLOW_CONN_DW", f"postgres://changed:old@{HOST}:{warehouse.port}/postgres")
    monkeypatch.setattr(shared_poller, "_login_failures", {})

    async def change():
        await asyncio.sleep(3.5)
        warehouse.execute("postgres", "ALTER ROLE changed PASSWORD 'new'")

    # Each has one answer and one refusal, and then no check until its deadline.
    asking = [wait_out(f"SELECT 0, {n % 4}", join_after=n % 4 / 4, interval=2, timeout=8) for n in range(20)]
    *waits, _ = together(*asking, change())
    assert {(wait.phase, wait.error, wait.refusals, wait.checks) for wait in waits} == {
        ("gave_up", "login", 2, 4)
    }
    assert warehouse.log.read_text().count('password authentication failed for user "changed"') == 2


def test_an_error_that_no_worker_has_seen_is_handed_to_one(warehouse):
    with pytest.raises(BrokenCheckError, match="nowhere"):
        together(wait_out("SELECT 1 FROM nowhere"))

"""FileReadySensor on local files."""

import asyncio
import os
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from airflow.sdk import ObjectStoragePath
from fsspec.implementations.local import LocalFileSystem

from airflow_delayjobs import FileReadySensor
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.readiness.files.completeness import FileInfo, evaluate_files
from airflow_delayjobs.readiness.files.poller import FileCheck
from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult
from airflow_delayjobs.readiness.wait_state import WaitLimits

MODES = ["deferrable=True", "mode='poke'", "mode='reschedule'"]
NOON = datetime(2026, 1, 15, 12, tzinfo=UTC)


def put(path, text="data", age=3600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)


def ask(path, seconds=10, **arguments):
    return FileReadySensor(task_id="wait", path=path, **arguments).check({}, seconds)


@pytest.mark.parametrize(
    ("pattern", "ready"),
    [
        ("in/sales.csv", True),
        ("in/sal?s.*", True),
        ("*/s*.csv", True),
        ("**/deep.csv", True),
        ("in/q[1] #2.csv", True),
        ("in/link*", True),
        ("parts/*", True),  # beside an empty marker
        ("in/empty.csv", False),
        ("in/fresh.csv", False),
        ("in/*.csv", False),  # one of them is fresh
        ("in/*tmp", False),
        ("in/a*", False),
        ("in/broken*", False),
        ("nowhere/sales.csv", False),
        ("nowhere/*/*.csv", False),
    ],
)
def test_what_is_ready(tmp_path, pattern, ready):
    for name in ("in/sales.csv", "in/a/b/deep.csv", "in/q[1] #2.csv", "in/.upload.tmp", "parts/0"):
        put(tmp_path / name)
    put(tmp_path / "in/empty.csv", "")
    put(tmp_path / "parts/_SUCCESS", "")
    put(tmp_path / "in/fresh.csv", age=30)
    (tmp_path / "in/link").symlink_to(tmp_path / "in/sales.csv")
    (tmp_path / "in/broken").symlink_to(tmp_path / "gone")
    answer = ask(f"{tmp_path}/{pattern}")
    assert (answer.ready, answer.problem) == (ready, None)


@pytest.mark.parametrize("name", ["rates.csv", "rates_*.csv", "*/rates.csv", "{a,b}/rates.csv"])
def test_a_missing_folder_is_late_data_and_is_named(tmp_path, name):
    folder = tmp_path / "inbx"
    result = ask(f"{folder}/{name}")
    assert (result.ready, result.problem) == (False, None)
    assert result.value == f"no file: the folder {folder} does not exist"
    folder.mkdir()
    assert ask(f"{folder}/{name}").value == "no file"


def test_paths_of_any_type(tmp_path):
    put(path := tmp_path / "sales.csv")
    assert all(ask(one).ready for one in (path, f"file://{path}", ObjectStoragePath(f"file://{path}")))


def test_a_folder_is_a_mistake(tmp_path):
    with pytest.raises(BrokenCheckError, match="is a folder"):
        ask(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "in/sales.csv"}, "whole path"),
        ({"path": "/in/"}, r"'/in/\*'"),
        ({"path": ["/a", "/b"]}, "one path"),
        ({"path": "sftp://ann:hunter2@host/a"}, "^path holds a password"),
        ({"path": "/a", "stable_for": "a while"}, "stable_for="),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        FileReadySensor(task_id="wait", **arguments)


def test_the_question_names_the_place():
    assert FileReadySensor(task_id="wait", path="s3://vendor@drop/in/*.csv").describe_check() == (
        "Is s3://drop/in/*.csv there, not empty, and unchanged for 1 minute?\nConnection: vendor"
    )


@pytest.mark.parametrize(
    ("looks", "ready"),
    [
        ([(5, -600), (6, -600), (6, -600)], [True, False, True]),  # it grew under an old time
        ([None, (5, 130)], [False, True]),  # it came between two looks, and has rested
        ([None, (5, -600), (5, -600)], [False, False, True]),  # a copy with its original's time
        ([(5, -10), (6, 100), (7, 300)], [False] * 3),  # it grows, in a store whose clock is slow
        ([(5, 9000), (5, 9000)], [False, True]),  # the store's clock is ahead
        ([(5, None), (5, None)], [False, True]),
    ],
)
def test_what_was_seen_outranks_the_stores_times(looks, ready):
    """Looks are 200 s apart. Each gives a size, and a time in seconds from the first look."""
    seen, answers = None, []
    for number, look in enumerate(looks):
        files = [FileInfo("f", look[0], look[1] and NOON + timedelta(seconds=look[1]))] if look else []
        answer = evaluate_files(files, seen, 60, NOON + timedelta(seconds=200 * number))
        seen = answer.seen
        answers.append(answer.ready)
    assert answers == ready


def test_one_ask_settles_a_file_from_the_future(tmp_path):
    put(tmp_path / "sales.csv", age=-3600)
    assert ask(tmp_path / "sales.csv", stable_for=0.1).ready


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_remembers_its_looks(run_dag, tmp_path, mode):
    put(tmp_path / "2026-01-14.csv", age=-3600)
    run = run_dag(
        f"FileReadySensor(task_id='wait', path='{tmp_path}/{{{{ data_date }}}}.csv', {mode}, "
        "data_for='previous day', stable_for=0.5, poke_interval=0.5, max_checks=3)",
        logical_date=NOON,
    )
    result = run.xcom("wait")
    assert (result["ready"], result["late"], result["value"]) == (True, False, f"{tmp_path}/2026-01-14.csv")


async def wait_out(path, folder=None, max_checks=None, query_timeout=30):
    now = datetime.now(UTC)
    wait = WaitLimits.parse(0.3, None, 60, max_checks, "fail").begin(
        "s", Run("d", "r", "manual", now, now, UTC), now
    )
    wait = wait.after_check(CheckResult(), now, now)
    question = {"path": str(path), "conn_id": None, "stable_for": 0, "folder": folder}
    with FileCheck.shared(**question, query_timeout=query_timeout) as shared:
        while wait.phase == "waiting":
            wait, _ = await shared.run_check(wait)
    return wait


def test_looks_are_shared_and_a_hung_mount_holds_no_other(tmp_path, monkeypatch):
    info, looks, never = LocalFileSystem.info, [], threading.Event()

    def counted(store, path):
        if path.endswith("hung"):
            never.wait()
        else:
            looks.append(path)
            if len(looks) == 3:
                put(tmp_path / "sales.csv")
        return info(store, path)

    async def together():
        hung = wait_out(tmp_path / "hung", max_checks=3, query_timeout=0.5)
        return await asyncio.gather(hung, *(wait_out(tmp_path / "sales.csv") for _ in range(200)))

    monkeypatch.setattr(LocalFileSystem, "info", counted)
    hung, *waits = asyncio.run(together())
    never.set()
    assert {wait.phase for wait in waits} == {"ready"} and len(looks) == 3
    assert hung.phase == "gave_up" and "did not answer" in hung.problem


def test_a_triggerer_without_the_workers_folder_does_not_call_it_late(tmp_path):
    with pytest.raises(BrokenCheckError, match="does not have the worker's folder"):
        asyncio.run(wait_out(tmp_path / "mount/sales.csv", folder=str(tmp_path / "mount")))

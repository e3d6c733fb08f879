"""Files, assets and other people's sensors, under a real scheduler."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from dev.stories import tell_together
from dev.support import wait_for

DAG_FILES = ["source_kinds.py"]


def a_file_is_awaited_until_it_stops_growing(airflow):
    run = airflow.trigger("kinds_file", run_id="growing")
    wait_for(lambda: "check 2 saw 'no file" in run.log("wait"), "the triggerer's look")
    (folder := airflow.home / "drop" / "growing").mkdir(parents=True)
    for size in range(1, 25):
        (folder / "sales.csv").write_text("x" * size)
        time.sleep(0.5)
    assert run.states()["wait"] == "deferred"
    assert run.wait() == "success"
    assert run.xcom("wait")["value"] == str(folder / "sales.csv")
    assert "may still be growing" in run.log("wait")
    # A busy triggerer may close the task's log first, and then writes a trigger's last lines to its own.
    lines = (run.log("wait") + (airflow.home / "triggerer.log").read_text()).splitlines()
    assert any("is ready, after" in line and str(folder) in line for line in lines)
    assert run.executions("wait") == 1


def an_event_releases_only_its_own_day(airflow):
    run = airflow.trigger("kinds_asset")
    run.wait_for_task("wait", "up_for_reschedule")
    assert airflow.trigger("kinds_load").wait() == "success"
    earlier = airflow.trigger("kinds_asset", logical_date=datetime.now(UTC) - timedelta(days=1))
    assert run.wait() == "success"
    assert run.xcom("wait")["late"]
    wait_for(lambda: "check 1 saw 'no event'" in earlier.log("wait"), "the earlier day's miss")
    earlier.mark("wait", "failed")


def a_mistyped_asset_fails(airflow):
    run = airflow.trigger("kinds_mistyped")
    assert run.wait() == "failed"
    assert "There is no asset 'kinds_ordres'" in run.log("wait")


def a_decorated_sensor_publishes_its_wait(airflow):
    run = airflow.trigger("kinds_wrapped")
    run.wait_for_task("wait", "up_for_reschedule")
    airflow.api("POST", "variables", {"key": "kinds_signed_off", "value": "finance"})
    assert run.wait() == "success"
    status = run.xcom("wait", "delayjobs_status")
    assert (status["phase"], status["value"]) == ("ready", "finance") and status["late_since"]


def eight_sensors_that_reschedule_quickly_all_make_their_checks(airflow):
    dag_ids = [f"kinds_quick_{number}" for number in range(8)]
    airflow.wait_for_dags(*dag_ids)
    for run in [airflow.trigger(dag_id) for dag_id in dag_ids]:
        assert run.wait() == "success"
        result = run.xcom("wait")
        assert result["checks"] == 3 and result["waited_seconds"] >= 2 * 15


STORIES = [
    eight_sensors_that_reschedule_quickly_all_make_their_checks,
    a_file_is_awaited_until_it_stops_growing,
    an_event_releases_only_its_own_day,
    a_mistyped_asset_fails,
    a_decorated_sensor_publishes_its_wait,
]


@pytest.fixture(scope="module")
def told(request, airflow):
    airflow.wait_for_dags("kinds_load")
    return tell_together(request, STORIES, airflow)


@pytest.mark.parametrize("story", STORIES)
def test_story(told, story):
    told[story].result()

"""Schedules on a real scheduler."""

from datetime import UTC, datetime

import httpx
import pytest

from dev.support import wait_for

DAG_FILES = ["schedules.py"]
# By default, a DAG that was stored in the last 30 seconds is not stored again.
AIRFLOW_ENV = {"AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0"}
BACKFILL = {"from_date": "2025-06-30T00:00:00Z", "to_date": "2025-07-03T00:00:00Z"}


@pytest.fixture(scope="module", autouse=True)
def started(airflow):
    airflow.wait_for_dags(
        "schedule_catchup", "schedule_backfill", "schedule_inactive", "schedule_server_start"
    )
    airflow.api("POST", "backfills", {"dag_id": "schedule_backfill", **BACKFILL})
    airflow.trigger("schedule_inactive", "undated")
    airflow.trigger("schedule_inactive", "dated", logical_date=datetime(2025, 7, 1, 15, tzinfo=UTC))
    edit_holidays(airflow, "20800101 New Year's Day\n")
    airflow.wait_for_dags("schedule_file")


def details(airflow, name):
    return airflow.api("GET", f"dags/schedule_{name}")


def edit_holidays(airflow, text):
    (airflow.dags / "HDAYTEST.ERR").write_text(text)
    airflow.api("PUT", f"parseDagFile/{details(airflow, 'once')['file_token']}")


def finished(airflow, name, count):
    wait_for(lambda: len(airflow.runs(f"schedule_{name}")) >= count, f"{count} runs of {name}")
    runs = airflow.runs(f"schedule_{name}")
    assert {run.wait() for run in runs} == {"success"}
    return [run.details() for run in runs]


def test_catch_up_keeps_the_dags_dates_and_skips_the_holiday(airflow):
    runs = finished(airflow, "catchup", 4)
    due = [f"2025-{day}T13:00:00Z" for day in ("06-27", "06-30", "07-02", "07-03")]
    assert [run["logical_date"] for run in runs] == [run["run_after"] for run in runs] == due
    dag = details(airflow, "catchup")
    assert dag["next_dagrun_run_after"] is None
    assert dag["timetable_summary"] == "Mon–Fri 09:00 America/Toronto, skipping CA holidays"


def test_a_backfill_skips_the_holiday(airflow):
    runs = [run for run in finished(airflow, "backfill", 2) if run["run_type"] == "backfill"]
    assert [run["logical_date"] for run in runs] == ["2025-06-30T13:00:00Z", "2025-07-02T13:00:00Z"]


def test_once_runs_however_late(airflow):
    assert [run["logical_date"] for run in finished(airflow, "once", 1)] == ["2025-01-15T23:00:00Z"]
    assert details(airflow, "once")["next_dagrun_run_after"] is None


def test_an_inactive_schedule_has_only_its_manual_runs(airflow):
    runs = {run["dag_run_id"]: run["logical_date"] for run in finished(airflow, "inactive", 2)}
    assert runs == {"dated": "2025-07-01T15:00:00Z", "undated": None}


def test_editing_the_file_moves_the_next_run(airflow):
    assert details(airflow, "file")["next_dagrun_run_after"] == "2080-01-02T14:00:00Z"
    edit_holidays(airflow, "20800101\n20800102\n20800104\n")
    wait_for(lambda: details(airflow, "file")["next_dagrun_run_after"] == "2080-01-03T14:00:00Z", "the edit")
    assert details(airflow, "file")["timetable_description"].endswith("(through 2080)")
    printed = airflow.cli("dags", "next-execution", "schedule_file", "--num-executions", 2).stdout
    assert [line[:10] for line in printed.splitlines() if line.startswith("2080")] == [
        "2080-01-03",
        "2080-01-05",
    ]
    assert airflow.api("GET", "dags/schedule_catchup/dagVersions")["total_entries"] == 1


def test_the_calendar_view_leaves_holidays_out(airflow):
    airflow.trigger("schedule_file", logical_date=datetime(2080, 1, 1, tzinfo=UTC))
    view = httpx.get(
        f"{airflow.url}/ui/calendar/schedule_file",
        headers={"Authorization": f"Bearer {airflow.token()}"},
        trust_env=False,
        timeout=60,
    ).raise_for_status()
    planned = {day["date"][:10] for day in view.json()["dag_runs"] if day["state"] == "planned"}
    assert planned & {"2080-01-01", "2080-01-03", "2080-01-05", "2080-01-06"} == {"2080-01-03", "2080-01-05"}


def test_server_start_gives_one_run_however_often_the_file_is_parsed(airflow):
    assert [run["run_type"] for run in finished(airflow, "server_start", 1)] == ["asset_triggered"]

"""Queries run in the session's own time zone: a real PostgreSQL in UTC, under DAGs in other zones."""

import asyncio
import json
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pendulum
import pytest
from airflow.sdk import DAG

from airflow_delayjobs import DataReadySensor
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.wait_state import Wait, WaitLimits
from airflow_delayjobs.triggers.data_ready import DataReadyTrigger

ZONES = ["America/Toronto", "UTC", "Asia/Tokyo"]
# A timestamp column that holds UTC, with a row for each of the last 48 hours. The newest is four hours old.
LOADS = (
    "(SELECT now() AT TIME ZONE 'UTC' - n * interval '1 hour' AS loaded_at FROM generate_series(4, 48) n) l"
)
SESSION_ZONE = "SELECT current_setting('TimeZone')"


@pytest.fixture(scope="module")
def utc_database(postgres):
    postgres.create("zones")
    postgres.execute("postgres", "ALTER DATABASE zones SET timezone = 'UTC'")
    return postgres.uri("zones", "postgres")


@pytest.fixture(autouse=True, params=["psycopg", "psycopg2"])
def driver(request, utc_database, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DW", utc_database)
    monkeypatch.setattr("airflow.providers.postgres.hooks.postgres.USE_PSYCOPG3", request.param == "psycopg")


def check(sql, zone):
    dag = DAG("d", start_date=pendulum.datetime(2027, 1, 1, tz=zone))
    return DataReadySensor(task_id="wait", conn_id="dw", sql=sql).check({"dag": dag}, 20)


@pytest.mark.parametrize("zone", ZONES)
def test_a_four_hour_old_load_is_not_fresh(zone):
    assert not check(f"SELECT max(loaded_at) > now() - interval '1 hour' FROM {LOADS}", zone).ready


@pytest.mark.parametrize("zone", ZONES)
def test_the_last_24_hours_have_the_same_rows_in_every_dag(zone):
    sql = f"SELECT count(*) FROM {LOADS} WHERE loaded_at > now() - interval '24 hours'"
    assert check(sql, zone).value == len(range(4, 24))


def test_the_connections_options_choose_another_zone(utc_database, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DW", f"{utc_database}?options={quote('-c timezone=Asia/Tokyo')}")
    assert check(f"{SESSION_ZONE} = 'Asia/Tokyo'", "America/Toronto").ready


@pytest.mark.parametrize(
    "stored_too",
    [{}, {"zone": "America/Toronto"}, {"added_later": 1}],
    ids=["this release", "0.3.0", "a later release"],
)
def test_a_trigger_uses_the_sessions_zone(monkeypatch, stored_too):
    monkeypatch.setattr("airflow_delayjobs.common.sdk.task_sdk.publish", lambda *_: None)
    monkeypatch.setattr("airflow_delayjobs.common.sdk.task_sdk.read_published", lambda *_: None)
    now = datetime.now(UTC)
    run = Run("d", "r", "manual", now, now, ZoneInfo("America/Toronto"))
    wait = (
        WaitLimits.parse(0.2, None, 60, 2, "fail").begin("s", run, now).after_check(CheckResult(), now, now)
    )
    sensor = DataReadySensor(task_id="wait", dag=DAG("d"), conn_id="dw", sql=f"{SESSION_ZONE} = 'UTC'")
    trigger = sensor.make_trigger({"ti": SimpleNamespace(map_index=-1)}, run, wait)
    stored = json.loads(json.dumps(trigger.serialize()[1]))
    stored["spec"]["question"] |= stored_too

    async def events():
        return [event async for event in DataReadyTrigger(**stored).run()]

    [event] = asyncio.run(events())
    assert Wait.from_stored(event.payload).result()["value"] is True

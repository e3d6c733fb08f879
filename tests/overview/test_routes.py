"""Who may see what. The page itself is tested in a browser, in tests/e2e."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from airflow.api_fastapi.app import create_auth_manager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi.testclient import TestClient

from airflow_delayjobs import Holidays, HolidayTimetable
from airflow_delayjobs.web.app import app
from dev.warehouse import SqliteWarehouse

PATHS = [route.path.replace("{kind}", "csv") for route in app.routes]


@pytest.fixture
def reader(shop, monkeypatch):
    """Someone who may read the DAG "ours" and not "theirs", nor any entity that is put in ``denied``."""
    holidays = Holidays.dates(["2026-12-31"])
    for name in ("ours", "theirs"):
        shop.report(
            name, schedule=HolidayTimetable(at="14:00", timezone="UTC", holidays=holidays, on_holiday="skip")
        )
        shop.landed(name, 1, 20, source=f"load of {name}")
        shop.waiting(name, f"load of {name}", value=float(2**70))
    shop.save()
    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "a test's secret " * 4)
    manager, denied = create_auth_manager(), set()

    def allowed(*, details=None, access_entity=None, **_):
        return details.id in (None, "ours", "bods:ours") and getattr(access_entity, "value", "") not in denied

    monkeypatch.setattr(manager, "is_authorized_dag", allowed)
    token = manager.generate_jwt(SimpleAuthManagerUser(username="reader", role="viewer"))
    client = TestClient(app, headers={"Authorization": f"Bearer {token}"})
    span = {"start": shop.due(2).timestamp(), "end": shop.due(-2).timestamp()}
    return SimpleNamespace(get=lambda path, **more: client.get(path, params=span | more), denied=denied)


def test_every_route_needs_the_login(shop):
    create_auth_manager()
    assert len(PATHS) > 5
    assert {TestClient(app).get(path).status_code for path in PATHS} == {401}


def test_every_route_shows_only_the_users_dags(reader):
    for path in set(PATHS) - {"/"} | {"/api/export.html", "/api/export.ics", "/api/export.sqlite"}:
        content = reader.get(path).raise_for_status().content
        assert b"ours" in content, path
        assert b"theirs" not in content, path


def test_statuses_and_runs_need_their_own_permissions(reader):
    def past():
        return reader.get("/api/timeline").json()["jobs"][0]["past"]

    assert [bool(run[4]) for run in past()] == [True, True]
    reader.denied.add("XCOM")
    assert [reader.get(path).status_code for path in ("/api/now", "/api/lateness")] == [403, 403]
    assert [bool(run[4]) for run in past()] == [False, False]
    reader.denied.add("RUN")
    assert past() == []


def test_data_services_jobs_are_guarded_like_dags(reader, tmp_path, monkeypatch):
    database = SqliteWarehouse(tmp_path / "bods.db")
    database.execute("CREATE TABLE AL_HISTORY (SERVICE, STATUS, EXECUTION_TIME)")
    database.execute(
        "CREATE TABLE AL_LANG AS SELECT 'g' || column1 GUID, column1 NAME, 0 TYPE, 0 OBJECT_TYPE "
        "FROM (VALUES ('ours'), ('theirs'))"
    )
    database.execute(
        "CREATE TABLE AL_SCHED_INFO AS SELECT 's' SCHED_NAME, GUID JOB_GUID, '2016-03-10 09:00' START_TIME, "
        "'WEEKLY' RECURRENCE_TYPE, -2147483521 RECURRENCE_PATTERN, 1 ACTIVE, 0 INTERVAL FROM AL_LANG"
    )
    monkeypatch.setenv("AIRFLOW_CONN_REPO", database.connection())
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__BODS_TIMEZONE", "UTC")
    for conn_id, jobs in {"repo": ["ours", "bods:ours"], "missing": ["ours"]}.items():
        monkeypatch.setenv("AIRFLOW__DELAYJOBS__BODS_CONN_ID", conn_id)
        timeline = reader.get("/api/timeline").json()
        assert [job["dag_id"] for job in timeline["jobs"]] == jobs
        assert bool(timeline["problem"]) == (conn_id == "missing")


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/api/timeline", {"start": 0}),
        ("/api/timeline", {"end": "nan"}),
        ("/api/timeline", {"end": 0}),
        ("/api/lateness", {"days": 367}),
        ("/api/export.exe", {}),
        ("/api/export.csv", {"zone": "Nowhere"}),
    ],
)
def test_bad_requests_are_refused(reader, path, query):
    assert reader.get(path, **query).status_code == 400


def test_the_plugin_and_the_cli_definition_import_nothing_heavy():
    code = (
        "import sys, airflow.plugins_manager, airflow.cli.cli_config; before = set(sys.modules);"
        "import airflow_delayjobs.plugin, airflow_delayjobs.cli.definition; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "airflow_delayjobs.plugin" in loaded
    heavy = ("fastapi", "airflow_delayjobs.web", "airflow_delayjobs.overview")
    assert not [name for name in loaded.split() if name.startswith(heavy)]

"""Who may see what. The page itself is tested in a browser, in tests/e2e."""

import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
from airflow.api_fastapi.app import create_auth_manager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi.testclient import TestClient

from airflow_delayjobs import Holidays, HolidayTimetable
from airflow_delayjobs.web import api
from airflow_delayjobs.web.app import app
from dev.warehouse import SqliteWarehouse

ROUTES = [route for route in (*app.routes, *api.router.routes) if "GET" in getattr(route, "methods", ())]
PATHS = {route.path.replace("{kind}", "csv") for route in ROUTES}
OF_CATALOGS = {"/api/v1/reports", "/api/reports.csv", "/api/deliveries.csv"}
WITH_ADDRESSES = {"/api/v1/sent", "/api/sent.csv", "/api/report-details"}
FROM_THE_PAGE = {"X-Requested-With": "delayjobs"}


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

    def get(path, **more):
        return client.get(path, params=more if "/v1/" in path else span | more)

    return SimpleNamespace(get=get, denied=denied)


def test_every_route_needs_the_login(shop):
    create_auth_manager()
    assert len(PATHS) > 5
    assert {TestClient(app).get(path).status_code for path in PATHS} == {401}
    assert TestClient(app).post("/api/v1/actions/release", headers=FROM_THE_PAGE).status_code == 401


def test_every_route_shows_only_the_users_dags(reader):
    for path in PATHS - {"/", "/api/v1/openapi.json"} - OF_CATALOGS - WITH_ADDRESSES | {
        "/api/export.html",
        "/api/export.ics",
        "/api/export.sqlite",
    }:
        content = reader.get(path).raise_for_status().content
        assert b"ours" in content, path
        assert b"theirs" not in content, path


def test_statuses_and_runs_need_their_own_permissions(reader):
    def past():
        return reader.get("/api/timeline").json()["jobs"][0]["past"]

    assert [bool(run[4]) for run in past()] == [True, True]
    reader.denied.add("XCOM")
    for path in ("now", "lateness", "v1/waiting", "v1/reports", "v1/sent"):
        assert reader.get(f"/api/{path}").status_code == 403
    assert [bool(run[4]) for run in past()] == [False, False]
    reader.denied.add("RUN")
    assert past() == []


@pytest.fixture
def admin(catalog, monkeypatch):
    """Someone who may do anything, but with the DAGs or "asset" that ``denied`` pairs with a method."""
    catalog.morning()
    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "a test's secret " * 4)
    manager, denied = create_auth_manager(), set()
    monkeypatch.setattr(
        manager, "is_authorized_dag", lambda method, details, **_: (method, details.id) not in denied
    )
    monkeypatch.setattr(manager, "is_authorized_asset", lambda method, **_: (method, "asset") not in denied)
    token = manager.generate_jwt(SimpleAuthManagerUser(username="on-call", role="admin"))
    client = TestClient(app, cookies={"_token": token})

    def act(verb, headers=FROM_THE_PAGE, **more):
        body = {"source": "Orders", "dry_run": "digest" not in more, **more}
        return client.post(f"/api/v1/actions/{verb}", json=body, headers=headers)

    def acts():
        return {source["source"]: list(source["acts"]) for source in client.get("/api/now").json()["sources"]}

    return SimpleNamespace(get=client.get, act=act, acts=acts, denied=denied, token=token)


def test_an_act_needs_the_rights_for_all_that_it_touches(admin, catalog):
    digest = admin.act("release").json()["digest"]
    for right in (("PUT", catalog.dag_id(13)), ("GET", catalog.dag_id(13))):
        admin.denied.clear()
        admin.denied.add(right)
        refused = admin.act("release", digest=digest)
        assert refused.status_code == 403
        assert "Early" not in refused.text
    admin.denied.symmetric_difference_update({right, ("PUT", catalog.dag_id(13)), ("PUT", "asset")})
    assert admin.acts() == {"Ledger": ["release", "cancel"], "Orders": []}
    assert admin.act("announce", note="Soon").status_code == 403
    admin.denied.clear()
    assert admin.act("release", digest=digest).status_code == 200
    assert "release" not in admin.acts()["Orders"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 403),
        (FROM_THE_PAGE | {"Sec-Fetch-Site": "same-site"}, 403),
        (FROM_THE_PAGE | {"Origin": "http://other.example"}, 403),
        (FROM_THE_PAGE | {"Origin": "null"}, 403),
        (FROM_THE_PAGE | {"Origin": "http://testserver"}, 200),
        (FROM_THE_PAGE | {"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 200),
    ],
)
def test_only_the_page_may_ask_for_an_act(admin, headers, status):
    assert admin.act("cancel", headers).status_code == status


def test_a_bearer_token_does_not_excuse_a_cross_site_request_with_the_cookie(admin):
    bearer, elsewhere = {"Authorization": f"Bearer {admin.token}"}, {"Origin": "http://other.example"}
    assert admin.act("cancel", bearer).status_code == 200
    assert admin.act("cancel", bearer | elsewhere).status_code == 403
    body = {"source": "Orders", "dry_run": True}
    assert TestClient(app).post("/api/v1/actions/cancel", json=body, headers=bearer | elsewhere).is_success


def test_readers_are_searched_only_with_the_asset_and_never_shown(admin, catalog):
    def codes(search=""):
        return [row["code"] for row in admin.get("/api/v1/reports", params={"search": search}).json()["rows"]]

    assert codes("ann@") == ["r1", "r2", "r4"]
    for path in ("/api/now", *OF_CATALOGS):
        assert (
            "example.com"
            not in admin.get(path, params={"code": "r2", "month": "2027-03"}).raise_for_status().text
        )
    admin.denied.add(("GET", catalog.dag_id(13)))
    assert codes("ann@") == ["r2", "r4"]
    assert "Early" not in admin.get("/api/reports.csv").text
    deliveries = admin.get("/api/deliveries.csv", params={"month": "2027-03"}).text
    assert ("Early" in deliveries, "Margins" in deliveries) == (False, True)
    admin.denied.add(("GET", "asset"))
    assert (codes("ann@"), codes("margins")) == ([], ["r2"])


def test_the_timeline_finds_a_report_and_keeps_a_run_that_crosses_midnight(admin, shop):
    shop.job("night", "30 23 * * *")
    shop.run("night", shop.due(1), shop.due(1) + timedelta(hours=1))
    shop.save()
    midnight = shop.due(-2).replace(hour=0).timestamp()
    span = {"start": midnight, "end": midnight + 86_400}
    jobs = {job["dag_id"]: job for job in admin.get("/api/timeline", params=span).json()["jobs"]}
    assert jobs["night"]["series"] == [[midnight - 1800, 86_400, 2]]
    assert jobs["shop_2000_daily"]["series"] == [[midnight + 20 * 3600, 0, 1]]
    [_, row] = admin.get("/api/export.csv", params=span | {"search": "evening"}).text.splitlines()
    assert row.startswith("shop_2000_daily")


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


@pytest.mark.slow
def test_the_plugin_and_the_cli_definition_import_nothing_heavy():
    code = (
        "import sys, airflow.plugins_manager, airflow.cli.cli_config; before = set(sys.modules);"
        "import airflow_delayjobs.plugin, airflow_delayjobs.cli.definition; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "airflow_delayjobs.plugin" in loaded
    heavy = ("fastapi", "airflow_delayjobs.web", "airflow_delayjobs.admin", "airflow_delayjobs.desk")
    registry = {f"airflow_delayjobs.admin{name}" for name in ("", ".actions", ".actions.registry")}
    registry |= {"airflow_delayjobs.admin.listings", "airflow_delayjobs.admin.listings.registry"}
    assert {name for name in loaded.split() if name.startswith(heavy)} == registry


def test_who_was_sent_what_and_taking_it_back_need_the_asset(admin, catalog):
    catalog.went("r4", 20, yesterday := catalog.shop.now.date() - timedelta(days=1))
    query = {"date": str(yesterday), "code": "r4", "catalog": "shop"}
    opened = admin.get("/api/report-details", params=query).json()
    assert [row["to"] for row in admin.get("/api/v1/sent", params=query).json()["rows"]] == [
        "ann@example.com"
    ]
    assert [subject["name"] for subject in opened["subjects"]] == ["Evening", "Orders"]
    assert "ann@example.com,r4,report,1" in admin.get("/api/sent.csv", params=query).text

    recall = {"note": "Wrong.", "date": str(yesterday)}
    digest = admin.act("recall", **recall).json()["digest"]
    for right in (("PUT", "asset"), ("PUT", catalog.dag_id(20))):
        admin.denied.clear()
        admin.denied.add(right)
        assert admin.act("recall", digest=digest, **recall).status_code == 403
        assert admin.get("/api/report-details", params=query).json()["subjects"] == []
    admin.denied.clear()
    admin.denied.add(("GET", "asset"))
    for path in WITH_ADDRESSES:
        assert "ann@" not in admin.get(path, params=query).text

    assert admin.act("recall", digest=digest, **recall).status_code == 200
    [card] = admin.get("/api/now").json()["wrong"]
    assert (card["state"], list(card["acts"])) == ("recalled", ["reissue", "cancel"])

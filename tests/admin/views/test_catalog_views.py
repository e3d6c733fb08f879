"""A catalog on the page and the command line: Now, check and reports, from its book and its runs."""

from dataclasses import replace
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from airflow import settings, state
from airflow.jobs.job import Job
from airflow.models import DagModel, Trigger
from airflow.models.asset import AssetWatcherModel
from airflow.models.errors import ParseImportError
from airflow.sdk.execution_time.context import _wrap_external_ref
from airflow.state.metastore import MetastoreBackend
from airflow.utils.session import create_session
from sqlalchemy import delete, event, update

from airflow_delayjobs.admin.db import catalog_backend
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access, find_book_ids
from airflow_delayjobs.admin.forecast.service import build_forecast
from airflow_delayjobs.admin.health_checks import find_quick_problems
from airflow_delayjobs.admin.views.lateness import build_lateness_view
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.reports import rows_for_month
from airflow_delayjobs.desk.model.day_records import (
    Announcement,
    ArrivalHistory,
    DayRecord,
    DeliveryRecord,
    Incident,
    SentNotice,
    SentNoticePage,
    UndeliveredNotice,
)
from airflow_delayjobs.desk.model.revisions import Revision

MINUTE = timedelta(minutes=1)
TODAY = date(2027, 3, 10)


def late(shop, access=FULL_ACCESS):
    return {source.source: source for source in build_now_view(access, shop.now).sources}


def checks(cli):
    return {row["check"]: row["problem"] for row in cli("check").rows if row["check"] != "connection"}


def test_a_source_spans_its_schedules_and_its_owner_is_no_reader(shop, catalog, cli):
    catalog.morning()
    catalog.put(
        SentNoticePage([SentNotice("etl@example.com", reports={"Orders/1/incident": "delayed"})]), TODAY, 0
    )
    orders = late(shop)["Orders"]
    assert orders.names("held") == ["Early", "Margins", "Both"]
    assert orders.names("at_risk") == ["Evening"]
    assert (orders.readers.told, orders.owner, late(shop)["Ledger"].owner) == (0, "told", None)
    assert list(orders.acts) == ["announce", "release", "cancel"]

    catalog.put(
        SentNoticePage([SentNotice("Ann@example.com", reports={"r1/1": "delayed", "r2/1": "delayed"})]),
        TODAY,
        0,
    )
    lost = UndeliveredNotice("bob@example.com", "Delayed", "550 No such user", ["r2/1"], True)
    catalog.put(DayRecord(undelivered=[lost]), TODAY)
    row = next(row for row in cli("waiting").rows if row["source"] == "Orders")
    assert (row["told"], row["untold"], row["owner"]) == (1, 1, "not_yet")
    assert "example.com" not in cli("waiting").out


def test_the_nearest_deadline_comes_first(shop, catalog):
    catalog.morning()
    assert list(late(shop)) == ["Ledger", "Orders"]


def test_only_the_reports_of_readable_dags_count(shop, catalog):
    catalog.morning()
    found = late(shop, Access({catalog.dag_id(13)}))
    assert {name: source.names("held") for name, source in found.items()} == {"Orders": ["Early"]}
    assert not found["Orders"].names("at_risk")
    assert not found["Orders"].acts
    assert late(shop, Access(set())) == {}


def test_a_report_that_one_sensor_has_ended_is_not_held_by_the_other(shop, catalog):
    catalog.run(14, Orders="waiting", Ledger="marked", r3="upstream_failed")
    found = late(shop)
    [sensor] = found["Orders"].sensors
    assert (sensor.reports, sensor.called_off) == (["Margins"], ["Both"])
    assert (found["Ledger"].state, list(found["Ledger"].acts)) == ("missed", ["retry"])


def test_a_missed_source_stays_and_says_when_it_has_come(shop, catalog):
    catalog.run(13, Orders="gave_up", r1="upstream_failed")
    assert (late(shop)["Orders"].state, late(shop)["Orders"].names("lost")) == ("missed", ["Early"])
    came = shop.now - MINUTE
    incident = Incident(shop.now - 90 * MINUTE, "landed", landed_at=came)
    catalog.put(DayRecord(incidents={"Orders": incident}), TODAY)
    catalog.put(ArrivalHistory({str(TODAY): came}), "Orders")
    orders = late(shop)["Orders"]
    assert (orders.state, orders.landed_at, list(orders.acts)) == ("landed", came, ["retry"])
    [history] = build_lateness_view(FULL_ACCESS, 7, shop.now)
    assert history["days"] == [(TODAY, 89 * 60, "landed")]


def test_an_incident_needs_no_sensor(shop, catalog):
    incident = Incident(shop.now - 5 * MINUTE, unwatched_since=shop.now, asked_at=shop.now, answer="0")
    catalog.put(DayRecord(incidents={"Orders": incident}), TODAY)
    orders = late(shop)["Orders"]
    assert (orders.state, orders.sensors, orders.value, list(orders.acts)) == ("late", [], "0", ["announce"])
    assert orders.next_due == shop.now.replace(hour=20, minute=0)


def test_a_watched_report_is_held_by_its_sources_incident(shop, open_catalog, cli):
    shop.job("theirs")
    catalog = open_catalog("code,name,at,source,dag_id\nW1,Routes,14:00,Orders,theirs\n")
    catalog.put(DayRecord(incidents={"Orders": Incident(shop.due(0), unwatched_since=shop.due(0))}), TODAY)
    orders = late(shop)["Orders"]
    assert (orders.state, orders.names("held"), list(orders.acts)) == ("late", ["Routes"], ["announce"])
    assert "No sensor holds" in cli("release", "Orders", "--yes", output=None).exit
    jobs = build_forecast(shop.now.timestamp(), shop.now.timestamp() + 60, shop.now)
    assert [job.dag_id for job in jobs if "Routes" in dict(one[:2] for one in job.reports)] == ["theirs"]


def test_an_announcement_takes_the_place_of_the_estimate(shop, catalog, cli):
    for days_ago in range(1, 4):
        shop.run(catalog.dag_id(13), shop.due(days_ago), shop.due(days_ago) + 10 * MINUTE)
    catalog.run(13, Orders="waiting")
    days = {str(shop.due(back).date()): shop.due(back) + 60 * MINUTE * (back % 2) for back in range(1, 21)}
    catalog.put(ArrivalHistory(days), "Orders")

    def seen():
        [row] = cli("waiting").rows
        [run] = [one for one in cli("forecast", "--start", TODAY).rows if one["state"] == "running"]
        return [
            moment and moment[11:16] for moment in (row["usual_landing"], row["eta"], run["expected_end"])
        ]

    assert seen() == ["15:00", None, "15:10"]
    catalog.put(Announcement(shop.now, shop.now + 120 * MINUTE), TODAY, "Orders")
    assert seen() == [None, "16:30", "16:40"]


def test_another_backend_is_asked_key_by_key(shop, catalog, monkeypatch):
    class Elsewhere(MetastoreBackend):
        def get(self, scope, key, *, session=None):
            if key == f"told/{TODAY}/0":
                return '{"version": 1, "entries": [{"to": "a@example.com", "reports": {"r1/1": "delayed"}}]}'
            return super().get(scope, key, session=session)

    catalog.morning()
    monkeypatch.setattr(state, "_backend_instance", Elsewhere())
    assert late(shop)["Orders"].readers.told == 1


def test_a_value_that_a_worker_stored_elsewhere_is_fetched(shop, catalog, monkeypatch):
    page = SentNoticePage([SentNotice("a@example.com", reports={"r1/1": "delayed"})]).to_stored()
    far = SimpleNamespace(deserialize_asset_state_store_from_ref={"s3://book/0": page}.get)
    monkeypatch.setattr("airflow.sdk.execution_time.context._get_worker_state_store_backend", lambda: far)
    catalog.morning()
    with create_session() as session:
        store = catalog_backend.AssetStore(session, find_book_ids(session, ["shop"])["shop"])
        store.set(f"told/{TODAY}/0", _wrap_external_ref("s3://book/0"))
    assert late(shop)["Orders"].readers.told == 1


def test_queries_do_not_grow_with_the_reports(shop, open_catalog):
    def queries(hours):
        rows = (f"r{hour}_{n},Report,{hour}:00,Orders" for hour in hours for n in range(len(hours)))
        catalog, made = open_catalog("\n".join(["code,name,at,source", *rows])), []
        for hour in hours:
            catalog.run(hour, Orders="waiting")
        late(shop)
        event.listen(settings.engine, "before_cursor_execute", note := lambda *_: made.append(1))
        assert len(late(shop)["Orders"].names("held")) == len(hours) ** 2
        rows_for_month(FULL_ACCESS, shop.now, TODAY)
        event.remove(settings.engine, "before_cursor_execute", note)
        return len(made)

    assert queries([10]) == queries([11, 12, 13, 14])


def test_a_broken_file_is_named_and_its_sources_stay(shop, catalog, cli):
    catalog.morning()
    assert checks(cli) == {}
    shop.break_file("shop.py")
    assert list(checks(cli)) == ["import"]
    assert "shop.py does not import" in checks(cli)["import"]
    assert [(source.state, source.stalled) for source in late(shop).values()] == [("late", True)] * 2
    assert len(build_lateness_view(FULL_ACCESS, 7, shop.now)) == 2
    assert find_quick_problems(Access({"another"}), shop.now) == []


def test_a_catalog_with_no_admin_is_named(shop, open_catalog, cli):
    open_catalog("code,name,at,source\nr1,A,20:00,Orders", admin=None)
    assert "shop has no admin" in checks(cli)["admin"]


def test_bad_rows_are_among_the_days_reports(shop, open_catalog, cli):
    open_catalog("code,name,at,source\nr1,A,13:00,Ordres\nr2,B,soon,Orders")
    assert [(row["code"], row["due"], row["state"], row["reason"]) for row in cli("reports").rows] == [
        ("r1", "2027-03-10T13:00:00+00:00", "not_coming", "its row has a mistake"),
        ("r2", None, "not_coming", "its row has a mistake"),
    ]
    assert "r2" in cli("reports", output="table").out


def test_a_catalog_that_has_never_imported(shop, cli, dag_files):
    for name, text in {"new.py": "from airflow_delayjobs import report_dags(", "theirs.py": "def ("}.items():
        (dag_files.folder / name).write_text(text)
        with create_session() as session:
            session.add(ParseImportError(filename=name, bundle_name="dags-folder", stacktrace="SyntaxError"))
    assert [row["problem"].split()[0] for row in cli("check").rows] == ["new.py"]
    assert find_quick_problems(Access(import_errors=False), shop.now) == []


def test_a_run_left_in_a_dag_that_has_gone(shop, catalog, cli):
    run = catalog.run(13, Orders="waiting")
    with create_session() as session:
        session.execute(update(DagModel).where(DagModel.dag_id == run["dag_id"]).values(is_stale=True))
    assert run["run_id"] in checks(cli)["stranded"]
    assert "Mark the run failed" in checks(cli)["stranded"]
    assert "Orders" in late(shop)
    assert [source["source"] for source in build_lateness_view(FULL_ACCESS, 7, shop.now)] == ["Orders"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda now: update(DagModel).values(is_paused=True), "is paused"),
        (lambda now: update(Trigger).values(triggerer_id=None), "--queues"),
        (lambda now: delete(AssetWatcherModel), "has no watcher"),
        (lambda now: update(Job).values(latest_heartbeat=now - 5 * MINUTE), "No triggerer"),
    ],
)
def test_a_desk_that_is_not_at_work(shop, catalog, cli, change, words):
    with create_session() as session:
        session.execute(change(shop.now))
    assert words in checks(cli)["desk"]
    assert cli("check").exit == 1


def test_undelivered_notices_are_named_only_to_those_who_may_read_the_book(shop, catalog, cli):
    lost = DayRecord(
        undelivered=[UndeliveredNotice("bob@example.com", "Delayed", "550 bob@example.com", [], True)]
    )
    catalog.put(lost, TODAY - timedelta(days=8))
    assert checks(cli) == {}
    catalog.put(lost, TODAY)
    assert "to bob@example.com" in checks(cli)["undelivered"]
    [problem] = find_quick_problems(Access(has_book=lambda catalog: False), shop.now)
    assert problem.check == "undelivered"
    assert "bob" not in problem.problem


@pytest.mark.parametrize(
    ("watched", "words"),
    [("typo,", "the DAG 'typo'"), ("theirs,typo", "the task 'typo'"), ("theirs,work", None)],
)
def test_a_watched_row_must_name_what_exists(shop, open_catalog, cli, watched, words):
    shop.job("theirs")
    open_catalog(f"code,name,at,dag_id,task_id\nW1,Watched,20:00,{watched}\n")
    found = checks(cli)
    assert list(found) == (["watched"] if words else []), found
    assert not words or words in found["watched"]


def test_the_reports_of_a_day(shop, catalog, cli):
    early = catalog.run(13, Orders="ready", r1="success")
    catalog.put(
        Revision(early["dag_id"], early["run_id"], early["run_after"], shop.due(0), True), TODAY, "r1/1"
    )
    catalog.run(14, Orders="ready", Ledger="waiting", r2="failed")
    assert [(row["code"], row["state"], row["sent"], row["reason"]) for row in cli("reports").rows] == [
        ("r1", "ready", "2027-03-10T14:00:00+00:00", "it was slow to start or to make"),
        ("r2", "not_coming", None, "its task failed"),
        ("r3", "held", None, "it waits for Ledger"),
        ("r4", "upcoming", None, ""),
    ]
    assert {row["state"] for row in cli("reports", "--date", "2027-03-12").rows} == {"upcoming"}
    assert [row["code"] for row in cli("reports", "--search", "BOB@").rows] == ["r2"]
    assert "2027-03-10 13:00 | ready" in cli("reports", output="table").out


def test_the_reports_of_a_month(shop, catalog, cli):
    def day(number, minutes, promised=None, outcome="ready", **landed):
        due = shop.now.replace(day=number, hour=14, minute=0)
        delivery = DeliveryRecord(
            "r3", "Both", due, promised and due + promised * MINUTE, ["Ledger", "Orders"]
        )
        incidents = {key: Incident(due, landed_at=at and due + at * MINUTE) for key, at in landed.items()}
        catalog.put(DayRecord({"r3/1": replace(delivery, outcome=outcome)}, incidents), due.date())
        if minutes is not None:
            catalog.put(Revision("dag", "run", due, due + minutes * MINUTE, True), due.date(), "r3/1")

    day(1, 15)
    day(2, 16)
    day(3, 50, promised=60, Orders=45)
    day(4, 90, Orders=20, Ledger=80)
    day(5, None, outcome="not_coming", Ledger=None, Orders=30)
    day(6, 40, Orders=35)
    day(7, None, outcome="withdrawn")
    [row] = cli("reports", "--month", "2027-03", "--search", "both").rows
    assert [row[name] for name in ("owed", "on_time", "on_time_percent", "to_blame")] == [
        7,
        2,
        28.6,
        "Ledger",
    ]
    assert cli("reports", "--date", "2027-03-04").rows[0]["reason"] == "it waited for Ledger"
    assert cli("reports", "--month", "2027-02").rows == []


@pytest.mark.parametrize(
    "arguments", ["--date 10/03/2027", "--month 2027-13", "--date 2027-03-01 --month 2027-03"]
)
def test_a_bad_day_or_month_is_refused(cli, shop, arguments):
    assert "2027-03" in (exit := cli("reports", *arguments.split()).exit) or "not both" in exit


@pytest.mark.parametrize(("work", "expected"), [("success", "ready"), ("skipped", "not_coming")])
def test_a_watched_run_is_compared_with_its_earlier_ones(shop, open_catalog, work, expected):
    shop.job("theirs")
    catalog = open_catalog("code,name,at,dag_id\nW1,Routes,14:00,theirs\n")
    for days_ago, outcome in [(21, "success"), (14, "success"), (7, "skipped"), (0, work)]:
        run = shop.run("theirs", shop.due(days_ago), shop.due(days_ago) + MINUTE)
        shop.task(run, "check", "success")
        shop.task(run, "work", outcome)
    shop.save()
    [today] = [one for one in catalog.days() if one.day == TODAY]
    assert [entry.status.state for entry in today.status.deliveries.values()] == [expected]

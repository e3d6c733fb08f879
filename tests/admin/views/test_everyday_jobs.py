"""The questions that on-call asks of the page and the command line, each with its true answer."""

import csv
from dataclasses import replace
from datetime import UTC, date, timedelta

import pytest
from airflow.jobs.job import Job
from airflow.models import DagModel, DagRun
from airflow.sdk.execution_time.context import _wrap_external_ref
from airflow.utils.session import create_session
from sqlalchemy import update

from airflow_delayjobs.admin.db.catalog_backend import AssetStore
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access, find_book_ids
from airflow_delayjobs.admin.forecast.jobs import filter_jobs
from airflow_delayjobs.admin.forecast.service import build_forecast
from airflow_delayjobs.admin.views.lateness import build_lateness_view
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.desk.model.day_records import (
    Announcement,
    DayRecord,
    DaySummary,
    DeliveryRecord,
    Incident,
    ReportCounts,
    SentNotice,
    SentNoticePage,
    UndeliveredNotice,
)
from airflow_delayjobs.desk.model.revisions import Receipt, Revision
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import DeliveryState, IncidentState
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, NoticeSummary
from airflow_delayjobs.messaging.transport.sent_log import SentMessage
from airflow_delayjobs.web import page

MINUTE = timedelta(minutes=1)
TODAY = date(2027, 3, 10)


def waiting(cli):
    return {row["source"] or row["reports"][0]: row for row in cli("waiting").rows}


def act(cli, *arguments):
    return cli(*arguments, "--yes", output=None)


def test_a_report_that_was_released_from_one_source_and_called_off_for_another(catalog, cli):
    catalog.run(14, Orders="waiting", Ledger="waiting")
    act(cli, "release", "Orders")
    orders = waiting(cli)["Orders"]
    assert (orders["went_without"], orders["waits_for_other"]) == (["Margins"], ["Both"])
    act(cli, "cancel", "Ledger")
    orders = waiting(cli)["Orders"]
    assert (orders["went_without"], orders["called_off"]) == (["Margins"], ["Both"])


def test_a_released_report_keeps_its_name_and_its_log_once_the_desk_has_recorded_it(shop, catalog):
    run = catalog.run(13, Orders="released", r1="success")
    sent = DeliveryRecord(
        "r1", "Early", run["run_after"], outcome=DeliveryState.INCOMPLETE, reason=Reason.BY_HAND
    )
    sent = replace(sent, missing=["Orders"], run=RunId(run["dag_id"], run["run_id"]))
    incident = Incident(run["run_after"], IncidentState.RELEASED)
    catalog.put(DayRecord({"r1/1": sent}, {"Orders": incident}), TODAY)
    [orders] = build_now_view(FULL_ACCESS, shop.now).sources
    assert (orders.reports[0].name, orders.reports[0].task[:3]) == ("Early", (*sent.run, "r1"))
    assert [(sensor.task_id, sensor.reports) for sensor in orders.sensors] == [("wait__Orders", ["Early"])]

    landed = replace(incident, state=IncidentState.ARRIVED, landed_at=shop.now)
    catalog.put(DayRecord({"r1/1": sent}, {"Orders": landed}), TODAY)
    [orders], others, _ = build_now_view(FULL_ACCESS, shop.now)
    assert (orders.names("went_without"), orders.landed_at, others) == (["Early"], shop.now, [])


def test_a_sensor_still_holds_its_report_in_the_moment_of_a_check(shop, catalog, cli):
    run = shop.run(catalog.dag_id(13), shop.now.replace(hour=13, minute=0), None, "running")
    shop.task(run, "wait__Orders", "running", shop.now)
    shop.task(run, "r1", None)
    shop.save()
    catalog.put(DayRecord(incidents={"Orders": Incident(run["run_after"])}), TODAY)
    assert waiting(cli)["Orders"]["reports"] == ["Early"]


def test_reports_with_no_source_to_blame_are_listed(shop, open_catalog, cli):
    catalog = open_catalog("code,name,at,by,source\nslow,Slow,13:00,13:30,Orders\nbad,Broken,13:00,,Orders")
    catalog.run(13, Orders="ready", slow="running", bad="failed")
    catalog.put(SentNoticePage([SentNotice("ann@example.com", reports={"slow/1": "delayed"})]), TODAY, 0)
    assert {name: (row["state"], row["problem"], row["told"]) for name, row in waiting(cli).items()} == {
        "Slow": ("late", "it is still being made", 1),
        "Broken": ("not_coming", "its task failed", 0),
    }
    assert "(report) Slow" in cli("waiting", output="table").out
    assert build_now_view(Access({"another"}), shop.now).reports == []


def test_so_is_a_hand_written_one_whose_sensor_never_started(shop, cli):
    shop.report("sales")
    told = {"ann@example.com": SentMessage("ann@example.com", reports={"": "delayed"})}
    run = shop.run("sales", shop.due(0), None, "running")
    shop.task(
        run,
        "warn",
        "deferred",
        shop.due(0),
        xcoms={NOTICES_KEY: NoticeSummary(["wait"], [""], told).to_stored()},
    )
    shop.save()
    assert [(name, row["state"], row["told"]) for name, row in waiting(cli).items()] == [("sales", "late", 1)]


def test_a_reader_whom_an_update_did_not_reach_is_not_told(shop, catalog, cli):
    catalog.morning()
    catalog.put(SentNoticePage([SentNotice("ann@example.com", reports={"r1/1": "delayed"})]), TODAY, 0)
    lost = UndeliveredNotice(
        "ann@example.com", "An update", "550", [f"Orders/{shop.now.isoformat()}/update"], True
    )
    catalog.put(DayRecord(undelivered=[lost]), TODAY)
    assert [waiting(cli)["Orders"][name] for name in ("told", "untold")] == [0, 1]


def test_a_dead_scheduler_and_a_paused_dag_show(shop, catalog, cli):
    catalog.morning()
    with create_session() as session:
        session.add(job := Job(job_type="SchedulerJob", state="running"))
        job.latest_heartbeat = shop.now - 10 * MINUTE
        session.execute(update(DagModel).where(DagModel.dag_id == catalog.dag_id(13)).values(is_paused=True))
    assert "No scheduler has run for 10 minutes" in cli("check").out
    orders = next(one for one in build_now_view(FULL_ACCESS, shop.now).sources if one.source == "Orders")
    assert orders.paused == [catalog.dag_id(13)]
    assert all(sensor.readers.mails for sensor in orders.sensors)


def test_a_book_in_the_workers_own_backend_is_named(shop, catalog, cli):
    catalog.morning()
    with create_session() as session:
        AssetStore(session, find_book_ids(session, ["shop"])["shop"]).set(
            "head", _wrap_external_ref("s3://b/head")
        )
    for said in (
        cli("check").out,
        cli("reports").err,
        cli("waiting").err,
        act(cli, "release", "Orders").exit,
    ):
        assert "[workers] state_store_backend" in said
    assert all(source.readers.mails for source in build_now_view(FULL_ACCESS, shop.now).sources)


def test_lateness_has_what_only_the_desk_saw(shop, catalog):
    missed = shop.now.replace(hour=5, minute=30)
    landed = Incident(missed, IncidentState.ARRIVED, landed_at=missed + 40 * MINUTE)
    catalog.put(DayRecord(incidents={"Orders": landed, "Ledger": Incident(shop.now - MINUTE)}), TODAY)
    catalog.put(DaySummary(seen=["Orders"]), TODAY - timedelta(days=1))
    assert {card["source"]: card["days"] for card in build_lateness_view(FULL_ACCESS, 7, shop.now)} == {
        "Orders": [(TODAY - timedelta(days=1), 0, "on_time"), (TODAY, 40 * 60, "landed")],
        "Ledger": [(TODAY, 60, "waiting")],
    }
    assert build_lateness_view(Access({"another"}), 7, shop.now) == []


@pytest.fixture
def february(shop, catalog):
    """Margins, promised by 14:30: on time, late, incomplete, and failed after a late load."""

    def day(number, minutes, landed, outcome, reason, receipts=()):
        due = shop.now.replace(month=2, day=number, hour=14, minute=0)
        delivery = DeliveryRecord("r2", "Margins", due, due + 30 * MINUTE, ["Orders"], outcome, reason)
        incidents = {"Orders": Incident(due, landed_at=landed and due + landed * MINUTE)}
        catalog.put(DayRecord({"r2/1": delivery}, incidents), due.date())
        if minutes:
            sent = Revision(
                "d", "r", due, due + minutes * MINUTE, outcome is DeliveryState.READY, receipts=[*receipts]
            )
            catalog.put(sent, due.date(), "r2/1")

    day(22, 20, 15, DeliveryState.READY, Reason.ARRIVED, [Receipt("presales@example.com", shop.now)])
    day(23, 75, 70, DeliveryState.READY, Reason.ARRIVED)
    day(24, 10, None, DeliveryState.INCOMPLETE, Reason.BY_HAND)
    day(25, None, 10, DeliveryState.NOT_COMING, Reason.NOT_MADE)


def test_which_were_late_last_month_how_late_and_why(february, cli):
    [row] = cli("reports", "--month", "2027-02").rows
    counts = ("owed", "on_time", "late", "incomplete", "not_sent", "late_minutes", "to_blame")
    assert [row[name] for name in counts] == [4, 1, 1, 1, 1, 45, "Orders"]
    days = cli("reports", "--month", "2027-02", "--code", "R2").rows
    assert [(day["on_time"], day["late_minutes"], day["to_blame"], day["reason"]) for day in days] == [
        (True, 0, None, ""),
        (False, 45, "Orders", "it waited for Orders"),
        (False, 0, "Orders", "it was released by hand, without its data"),
        (False, None, None, "its task failed"),
    ]
    assert days[1]["promised"] == "2027-02-23T14:30:00+00:00"


@pytest.mark.parametrize("period", [("--month", "2027-02"), ("--date", "2027-02-22")])
def test_a_search_by_address_goes_by_whole_addresses_and_by_who_was_sent_it(february, cli, period):
    def found(words):
        return [row["code"] for row in cli("reports", *period, "--search", words).rows]

    assert found("PreSales@example.com") == found("presales@") == found("@example.com") == ["r2"]
    assert found("sales@example.com") == found("presales@example.co") == []


def test_a_backfill_counts_though_the_desk_has_summed_up_the_day(shop, february, catalog, cli):
    day, due = date(2027, 2, 25), shop.now.replace(month=2, day=25, hour=14, minute=0)
    catalog.put(DaySummary({"r2": ReportCounts("r2", "Margins", not_sent=1)}, unsent=["r2/1"]), day)
    assert cli("reports", "--month", "2027-02").rows[0]["not_sent"] == 1
    catalog.put(Revision("d", "backfill", due, due + timedelta(days=1), True), day, "r2/1")
    assert [cli("reports", "--month", "2027-02").rows[0][name] for name in ("late", "not_sent")] == [2, 0]


def test_no_answer_is_not_no_report(shop, open_catalog, cli):
    open_catalog("code,name,at,by,source\nr1,Held,14:00,18:00,Orders").run(14, Orders="waiting")
    assert "due times up to 2027-03-13" in cli("reports", "--date", "2027-06-01", output="table").out
    assert "before the book begins" in cli("reports", "--month", "2026-06", output="table").out
    assert [row["under_way"] for row in cli("reports", "--month", "2027-03").rows] == [1]


def test_an_announcement_starts_from_the_last(shop, catalog, cli):
    def announced(*arguments):
        assert not act(cli, "announce", "Orders", *arguments).exit
        return [waiting(cli)["Orders"][name] for name in ("eta", "note")]

    catalog.morning()
    assert announced("--eta", "16:00") == ["2027-03-10T16:00:00+00:00", ""]
    assert announced("--note", "The bank.") == ["2027-03-10T16:00:00+00:00", "The bank."]
    assert announced("--eta", "none") == [None, "The bank."]
    act(cli, "cancel", "Orders")
    assert catalog.get(Announcement, TODAY, "Orders") is None


def test_a_time_after_the_deadline_is_refused(catalog, cli):
    catalog.morning()
    refusal = act(cli, "announce", "Ledger", "--eta", "15:30").exit
    assert "after the deadline, 15:00 UTC" in refusal and "retry" in refusal
    assert catalog.get(Announcement, TODAY, "Ledger") is None


def test_a_download_names_the_report_that_was_searched_for(shop, open_catalog, tmp_path):
    shop.job("theirs", "0 15 * * *")
    open_catalog("code,name,at,dag_id\nW1,Routes,16:00,theirs\nW2,Vans,17:00,theirs\n")
    span = (shop.now.timestamp(), shop.now.timestamp() + 8 * 3600)
    jobs = list(filter_jobs(build_forecast(*span, shop.now), "routes", ""))
    for name in ("runs.csv", "runs.ics"):
        page.export(tmp_path / name, jobs, span, UTC, shop.now)
    rows = csv.DictReader((tmp_path / "runs.csv").read_text().splitlines())
    assert [(row["start"][11:16], row["state"], row["reports"]) for row in rows] == [
        ("15:00", "forecast", "Routes"),
        ("16:00", "due", "Routes"),
    ]
    assert "SUMMARY:Routes (theirs)" in (tmp_path / "runs.ics").read_text()


def test_a_clear_does_not_erase_a_runs_wait(shop, cli):
    shop.report("sales")
    shop.landed("sales", 1, 40)
    shop.save()
    again = shop.due(1) + timedelta(hours=3)
    with create_session() as session:
        session.execute(update(DagRun).values(start_date=again, end_date=again + 10 * MINUTE, clear_number=1))
    [run] = [row for row in cli("forecast", "--start", "2027-03-09").rows if row["run_id"]]
    assert (run["wait_seconds"], run["work_seconds"]) == (40 * 60, 10 * 60)

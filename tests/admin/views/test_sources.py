"""What is late now, when it usually lands, and how late it has been."""

import json
from datetime import timedelta

import pytest
from airflow.models import Log, TaskInstance
from airflow.models.xcom import XComModel
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow.utils.session import create_session

from airflow_delayjobs import DataReadySensor, DelayEmailOperator
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
from airflow_delayjobs.admin.views.lateness import build_lateness_view
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.desk.planner.notifications import DeliveryNotification, IncidentNotification
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, NoticeSummary
from airflow_delayjobs.messaging.transport.sent_log import SentMessage
from airflow_delayjobs.readiness.wait_state import STATUS_KEY
from dev.seed_history import seed, store_dags

MINUTE = timedelta(minutes=1)


def told(*addresses, untold=0, sensor="wait"):
    notices = NoticeSummary(
        [sensor], told={address: SentMessage(address) for address in addresses}, untold=untold
    )
    return {NOTICES_KEY: notices.to_stored()}


def test_a_source_gathers_its_sensors(shop, cli):
    shop.report("north")
    shop.report("south")
    north, _ = shop.waiting("north", checked=shop.now - 9 * MINUTE, value="stale")
    south, _ = shop.waiting("south", value="newest")
    shop.task(north, "warn", "deferred", xcoms=told("ann@example.com", "bob@example.com"))
    shop.task(north, "done", None, xcoms=told("told.before.a.clear@example.com"))
    shop.task(north, "other", "deferred", xcoms=told("cat@example.com", sensor="another"))
    shop.task(south, "warn", "deferred", xcoms=told("ann@example.com", untold=1))
    for days_ago, minutes in enumerate([0, 10, 20, 60, 0, 60, 0, 60, 5, 60], 1):
        shop.landed("north", days_ago, minutes)
    shop.save()
    assert cli("waiting").rows == [
        {
            "source": "Sales",
            "state": "late",
            "cause": None,
            "catalog": None,
            "conn_id": "warehouse",
            "since": "2027-03-10T14:00:00+00:00",
            "last_check": "2027-03-10T14:30:00+00:00",
            "value": "newest",
            "problem": None,
            "deadline": "2027-03-10T22:00:00+00:00",
            "usual_landing": "2027-03-10T15:00:00+00:00",
            "usually_by": "2027-03-10T15:00:00+00:00",
            "eta": None,
            "note": None,
            "at_risk": [],
            "went_without": [],
            "waits_for_other": [],
            "called_off": [],
            "paused": [],
            "owner": None,
            "run_date": None,
            "dag_ids": ["north", "south"],
            "reports": ["Report of north", "Report of south"],
            "told": 2,
            "untold": 1,
        }
    ]


def test_sources_that_only_share_a_name_stay_apart(shop, cli):
    sensors = {"a": ("wait", "dw"), "b": ("wait", "dw"), "c": ("Sales", "dw"), "d": ("Sales", "test_dw")}
    for dag_id, (source, conn_id) in sensors.items():
        shop.report(dag_id, conn_id)
        shop.waiting(dag_id, source)
    shop.save()
    assert sorted(row["dag_ids"] for row in cli("waiting").rows) == [["a"], ["b"], ["c"], ["d"]]


@pytest.mark.parametrize(("named", "groups"), [(True, [["a", "b"]]), (False, [["a"], ["b"]])])
def test_a_source_may_have_its_sensors_name(shop, cli, named, groups):
    for dag_id in ("a", "b"):
        shop.report(dag_id)
        shop.landed(dag_id, 1, 20, source="wait")  # as an older release wrote it, without "named"
        status = shop.status("wait", shop.due(0), shop.now)
        status[STATUS_KEY]["named"] = named
        shop.task(shop.run(dag_id, shop.due(0), None, "running"), "wait", "deferred", xcoms=status)
    shop.save()
    assert sorted(row["dag_ids"] for row in cli("waiting").rows) == groups
    assert [(source["dags"], source["late"]) for source in build_lateness_view(FULL_ACCESS, 7, shop.now)] == [
        (len(group), 2) for group in groups
    ]


def test_only_a_sensor_in_mid_wait_is_late(shop, cli):
    late = ["deferred", "running", "up_for_reschedule", "up_for_retry"]
    for state in [*late, None, "scheduled", "queued"]:
        shop.report(f"is_{state}")
        shop.waiting(f"is_{state}", state=state)
    for dag_id in ("resuming", "rescheduled", "run_failed"):
        shop.report(dag_id)
    shop.waiting("resuming", state="queued", next_method="execute")
    shop.reschedule(shop.waiting("rescheduled", state="scheduled")[1], shop.now, shop.now)
    shop.waiting("run_failed")[0]["state"] = "failed"
    shop.save()
    [row] = cli("waiting").rows
    assert row["dag_ids"] == [*(f"is_{state}" for state in late), "rescheduled", "resuming"]


def test_only_a_sensors_latest_try_counts(shop, cli):
    shop.report("retried")
    run, task = shop.waiting("retried", value="first try")
    shop.save()
    with create_session() as session:
        session.get(TaskInstance, task["id"]).prepare_db_for_next_try(session)
    status = shop.status("Sales", shop.due(0), shop.now, value="second try")[STATUS_KEY]
    XComModel.set(STATUS_KEY, status, dag_id="retried", run_id=run["run_id"], task_id="wait", serialize=False)
    [source] = build_now_view(FULL_ACCESS, shop.now).sources
    assert (source.value, len(source.sensors)) == ("second try", 1)
    assert cli("forecast", "--start", "2027-03-10").rows[0]["wait_seconds"] == 1800


def test_a_status_may_be_text_and_an_unreadable_one_is_passed_over(shop, cli):
    status = shop.status("[red]Sales[/b]", shop.due(0), shop.now)[STATUS_KEY]
    for dag_id, value in {"text": json.dumps(status), "newer": status | {"version": 9}, "junk": [1]}.items():
        shop.report(dag_id)
        shop.task(
            shop.run(dag_id, shop.due(0), None, "running"), "wait", "deferred", xcoms={STATUS_KEY: value}
        )
    shop.save()
    assert [row["dag_ids"] for row in cli("waiting").rows] == [["text"]]
    assert "[red]Sales[/b]" in cli("waiting", output="table").out


@pytest.mark.parametrize(("never", "expected"), [(0, "2027-03-10T15:00:00+00:00"), (4, None)])
def test_the_estimate_is_for_this_hours_load_and_counts_days_without_one(shop, cli, never, expected):
    shop.report("north")
    shop.waiting("north")
    for days_ago in range(1, 13):
        early = shop.due(days_ago) - 300 * MINUTE
        status = shop.status("Sales", early, early, ready=True)
        shop.task(shop.run("north", early, early), "wait", "success", early, early, xcoms=status)
        if days_ago > never:
            shop.landed("north", days_ago, 60)
        else:
            shop.missed("north", days_ago=days_ago)
    shop.save()
    assert cli("waiting").rows[0]["usual_landing"] == expected


def test_a_missed_source_stays_for_the_day(shop, cli):
    for dag_id in ("today", "yesterday", "rerun", "overtaken", "other"):
        shop.report(dag_id)
        shop.missed(dag_id, dag_id, days_ago=dag_id == "yesterday") if dag_id != "other" else None
    for dag_id, source in {"rerun": "rerun", "other": "overtaken"}.items():
        later = shop.run(dag_id, shop.now, shop.now, run_type="manual")
        shop.task(later, "wait", "success", shop.now, xcoms=shop.status(source, shop.now, shop.now, True))
    shop.save()
    found = build_now_view(FULL_ACCESS, shop.now).sources
    assert [(one.source, one.state, list(one.acts)) for one in found] == [
        ("overtaken", "landed", ["retry"]),
        ("today", "missed", ["retry"]),
    ]


def test_two_sensors_of_which_one_is_watched_and_one_marked_failed(shop):
    with DAG("pair") as dag:
        one, two, three = (DataReadySensor(task_id=name, conn_id="dw", sql="SELECT 1") for name in "abc")
        [one, two] >> EmptyOperator(task_id="work")
        DelayEmailOperator(task_id="warn", sensor=[one, two], to="ann@example.com")
    store_dags([dag])
    run = shop.run("pair", shop.due(0), None, "running")
    for sensor, state in {one: "deferred", two: "failed", three: "deferred"}.items():
        shop.task(run, sensor.task_id, state, xcoms=shop.status(sensor.task_id, shop.due(0), shop.now))
    shop.task(run, "work", "upstream_failed")
    shop.save()
    found = {source.source: source for source in build_now_view(FULL_ACCESS, shop.now).sources}
    assert (found["a"].names("held"), found["a"].sensors[0].called_off) == ([], ["work"])
    assert [found[name].readers.mails for name in "abc"] == [True, True, False]


def test_a_load_that_others_saw_has_landed_for_a_wait_that_was_stopped(shop):
    shop.report("north")
    shop.report("south")
    due = shop.due(1)
    marked = shop.run("north", due, due + 10 * MINUTE, "failed")
    shop.task(marked, "wait", "failed", due, due + 10 * MINUTE, xcoms=shop.status("Sales", due, due + MINUTE))
    later = due + 40 * MINUTE
    shop.task(
        shop.run("south", later, later), "wait", "success", xcoms=shop.status("Sales", later, later, True)
    )
    shop.save()
    assert build_lateness_view(FULL_ACCESS, 7, shop.now)[0]["days"] == [(due.date(), 2400, "landed")]


@pytest.mark.parametrize(("by_hand", "minutes"), [(False, 4), (True, 10)])
def test_clearing_a_late_run_does_not_make_it_later(shop, by_hand, minutes):
    shop.report("north")
    due = shop.due(0)
    run = shop.run("north", due, shop.now)
    task = shop.task(run, "wait", "success", due, due + 4 * MINUTE)
    shop.save()
    with create_session() as session:
        session.get(TaskInstance, task["id"]).prepare_db_for_next_try(session)
        if by_hand:
            session.add(Log("delayjobs_release", dag_id="north", run_id=run["run_id"]))
    again = due + 10 * MINUTE
    status = shop.status("Sales", again, again, True)[STATUS_KEY] | {"late_since": due.isoformat()}
    XComModel.set(STATUS_KEY, status, dag_id="north", run_id=run["run_id"], task_id="wait", serialize=False)
    assert build_lateness_view(FULL_ACCESS, 7, shop.now)[0]["longest"] == minutes * 60


def test_a_sensor_whose_file_breaks_stays_with_a_warning(shop, cli):
    shop.report("north")
    shop.waiting("north")
    shop.save()
    shop.break_file("north.py")
    assert [source.stalled for source in build_now_view(FULL_ACCESS, shop.now).sources] == [True]
    assert [row["check"] for row in cli("check").rows] == ["import"]


def test_lateness_counts_days_and_not_sensors(shop):
    for dag_id in ("north", "south"):
        shop.report(dag_id)
        for days_ago, minutes in {1: 0, 2: 20, 3: 60, 7: 300}.items():
            shop.landed(dag_id, days_ago, minutes)
    shop.landed("north", 4, 500, run_type="backfill")
    due = shop.due(5)
    marked = shop.run("north", due, due + 90 * MINUTE, "failed")
    shop.task(marked, "wait", "failed", due, due + 90 * MINUTE, xcoms=shop.status("Sales", due, due + MINUTE))
    shop.save()
    [source] = build_lateness_view(FULL_ACCESS, 7, shop.now)
    assert [(day.day.day, day.seconds / 60, day.outcome) for day in source["days"]] == [
        (5, 90, "stopped"),
        (7, 60, "landed"),
        (8, 20, "landed"),
        (9, 0, "on_time"),
    ]
    assert [source[name] for name in ("checked", "late", "gave_up", "median", "dags")] == [4, 3, 0, 3600, 2]


def test_the_seeded_history_fills_every_view(shop, cli):
    with DAG("demo", schedule="0 14 * * *") as dag:
        DataReadySensor(task_id="wait", source="Sales", conn_id="dw", sql="SELECT 1", until="17:00")
    store_dags([dag])
    assert seed({"demo": dag}, shop.now, leave_today=True) == ["demo"]
    assert seed({"demo": dag}, shop.now) == []
    assert cli("forecast").rows[0]["samples"] == 30
    [source] = build_lateness_view(FULL_ACCESS, 30, shop.now)
    assert 1 < source["late"] < source["checked"] == 29


def test_the_seeded_history_fills_a_catalogs_book(shop, catalog, cli):
    seed(catalog.dags, shop.now, leave_today=True)
    rows = cli("reports", "--month", "2027-02").rows
    assert [row["owed"] for row in rows] == [28] * 4
    assert 0 < rows[0]["on_time"] < rows[-1]["on_time"] <= 28
    assert rows[0]["to_blame"] in ("Orders", "Ledger")
    assert not [
        key
        for day in catalog.days()
        for key in (*day.select(DeliveryNotification), *day.select(IncidentNotification))
        if day.day < shop.now.date()
    ]


def test_a_closed_gate_is_no_late_source(shop):
    for dag_id, max_checks in (("gate", 1), ("patient", 2)):
        shop.report(dag_id)
        status = shop.status(dag_id, shop.due(0), shop.now)
        status[STATUS_KEY] |= {"phase": "gave_up", "max_checks": max_checks, "on_timeout": "skip"}
        shop.task(shop.run(dag_id, shop.due(0), shop.now), "wait", "skipped", shop.due(0), xcoms=status)
    shop.save()
    assert [source["source"] for source in build_lateness_view(FULL_ACCESS, 7, shop.now)] == ["patient"]


def test_the_table_counts_reports_and_shortens_times(shop, cli):
    shop.report("north")
    shop.waiting("north")
    shop.save()
    table = cli("waiting", output="table").out
    assert "22:00" in table and "2027" not in table and "Report of north" not in table

"""``announce``, ``release``, ``cancel`` and ``retry``. What the desk then tells is tested in tests/e2e."""

import io
import json
from datetime import date

import pytest
from airflow.models import DagRun, Log, TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select, update

from airflow_delayjobs.admin.actions import execute
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.types import ActionPlan
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.model.catalog_records import ChangeMark
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.planner.notifications import OutageNotification

TODAY = date(2027, 3, 10)


def states(*dag_ids):
    with create_session() as session:
        found = session.scalars(select(TaskInstance).where(TaskInstance.dag_id.in_(dag_ids)))
        return {task.task_id: task.state for task in found}


def audit(verb):
    with create_session() as session:
        found = session.scalars(select(Log).where(Log.event == f"delayjobs_{verb}"))
        return {entry.dag_id: json.loads(entry.extra) for entry in found if entry.owner}


def reports(cli):
    return {row["code"]: (row["state"], row["reason"]) for row in cli("reports").rows}


def test_release_covers_every_schedule(shop, catalog, act):
    catalog.morning()
    result = act("release", "orders", "--yes")
    assert "Send 3 reports without the data of Orders" in result.out
    assert "Both, due at 14:00 UTC (still waits for Ledger)" in result.out
    assert states(catalog.dag_id(13)) == {"wait__Orders": "success", "r1": None}
    assert states(catalog.dag_id(14)) == {
        "wait__Orders": "success",
        "wait__Ledger": "deferred",
        "r2": None,
        "r3": None,
    }
    assert set(audit("release")) == {catalog.dag_id(13), catalog.dag_id(14)}
    assert catalog.get(ChangeMark) == ChangeMark(shop.now)
    assert "none to release" in act("release", "orders", "--yes").exit


def test_an_action_that_changes_no_task_or_record_is_audited_too(catalog, act, monkeypatch):
    catalog.morning()
    monkeypatch.setattr(
        "airflow_delayjobs.admin.actions.late_source.plan_release",
        lambda request, backend: ActionPlan(request, request.source, backend.catalogs[0]),
    )
    act("release", "Orders", "--yes")
    assert [entry["source"] for entry in audit("release").values()] == ["Orders"]


@pytest.mark.parametrize(("typed", "state"), [("", "deferred"), ("n\n", "deferred"), ("Y\n", "success")])
def test_it_asks_first(catalog, act, monkeypatch, typed, state):
    catalog.run(13, Orders="waiting")
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    result = act("release", "Orders")
    assert "r1 Early" in result.out
    assert states(catalog.dag_id(13))["wait__Orders"] == state
    assert bool(result.exit) == (not audit("release")) == (state == "deferred")


def test_nothing_is_done_that_was_not_shown(shop, catalog):
    catalog.run(13, Orders="waiting")
    shown = execute.run_action(ActionRequest("cancel", "Orders"), shop.now, dry_run=True)
    catalog.run(14, Orders="waiting", Ledger="waiting")
    with pytest.raises(RequestError, match="changed"):
        execute.run_action(ActionRequest("cancel", "Orders"), shop.now, digest=shown.digest)
    assert states(catalog.dag_id(13))["wait__Orders"] == "deferred"


def test_cancel_calls_off_and_retry_brings_back(catalog, act, cli):
    catalog.morning()
    act("cancel", "Ledger", "--yes")
    assert reports(cli)["r3"] == ("not_coming", "it was called off")
    assert reports(cli)["r2"] == ("held", "it waits for Orders")
    assert "send 1 report" in act("retry", "Ledger", "--yes").out
    assert states(catalog.dag_id(14)) == {
        "wait__Orders": "deferred",
        "wait__Ledger": None,
        "r2": None,
        "r3": None,
    }


def test_cancel_reaches_a_second_run_that_holds_the_report_and_release_does_not(shop, catalog):
    catalog.run(13, Orders="waiting")
    catalog.run(13, Orders="waiting", by_hand=True)
    assert [
        len(execute.run_action(ActionRequest(verb, "Orders"), shop.now, dry_run=True).runs)
        for verb in ("cancel", "release")
    ] == [
        2,
        1,
    ]


def test_retry_never_clears_a_report_that_has_run(catalog, act):
    catalog.run(13, Orders="gave_up", r1="success")
    assert "no retry" in act("retry", "Orders", "--yes").exit
    run = catalog.run(14, Orders="gave_up", Ledger="gave_up", r2="upstream_failed", r3="upstream_failed")
    with create_session() as session:
        ran = (TaskInstance.dag_id == run["dag_id"], TaskInstance.task_id == "r2")
        session.execute(update(TaskInstance).where(*ran).values(try_number=1))
    out = act("retry", "Orders", "--yes").out
    assert "has run before: r2 Margins" in out
    assert "also retry Ledger" in out
    assert states(catalog.dag_id(13)) == {"wait__Orders": "failed", "r1": "success"}
    assert states(run["dag_id"]) == {
        "wait__Orders": None,
        "wait__Ledger": "failed",
        "r2": "upstream_failed",
        "r3": None,
    }
    with create_session() as session:
        assert session.scalar(select(DagRun.state).where(DagRun.dag_id == run["dag_id"])) == "queued"


def test_retry_outside_a_catalog(shop, act):
    shop.report("north")
    shop.missed("north")
    shop.save()
    assert "No catalog has" in act("release", "Sales", "--yes").exit
    assert "Report of north" in act("retry", "sales", "--yes").out
    assert states("north") == {"wait": None, "warn": "success", "work": None, "done": None}


def test_announce(shop, catalog, act):
    catalog.morning()
    result = act("announce", "Orders", "--eta", "4pm", "--note", "The feed\nis stuck.", "--yes")
    assert "at about 16:00 UTC" in result.out
    eta = shop.now.replace(hour=16, minute=0)
    assert catalog.get(Announcement, TODAY, "Orders") == Announcement(shop.now, eta, "The feed is stuck.")
    assert catalog.get(ChangeMark)
    assert audit("announce")["shop_desk"]["note"] == "The feed is stuck."


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["Ordres", "--eta", "16:00"], "Ledger, Orders"),
        (["Ledger", "--eta", "16:00", "--date", "2027-03-09"], "holds no report"),
        (["Orders"], "a note, or both"),
        (["Orders", "--eta", "soon"], "not a time"),
        (["Orders", "--eta", "09:00"], "'+1 09:00'"),
        (["Orders", "--note", "x" * 1001], "may have 1,000"),
        (["Orders", "--eta", "16:00", "--date", "2027-03-01"], "holds no report"),
    ],
)
def test_a_bad_announcement_is_refused(catalog, act, arguments, words):
    catalog.run(13, Orders="waiting")
    assert words in act("announce", *arguments, "--yes").exit
    assert not catalog.get(Announcement, TODAY, "Orders")


def test_retry_says_what_a_report_still_waits_for(catalog, act):
    catalog.morning()
    act("cancel", "ledger", "--yes")
    assert "Both, due at 14:00 UTC (still waits for Orders)" in act("retry", "ledger", "--yes").out


def test_an_outage_is_announced_for_a_coming_day(shop, catalog, act):
    day = date(2027, 3, 12)
    out = act("announce", "orders", "--date", day, "--eta", "15:00", "--yes").out
    assert (
        f"The readers of 3 reports needing Orders on {day} are notified now" in out and "Evening" not in out
    )
    [planned] = [today for today in catalog.days() if today.day == day]
    assert list(planned.select(OutageNotification)) == ["Orders"]
    assert planned.status.planned_outages["Orders"].eta.isoformat() == "2027-03-12T15:00:00+00:00"
    assert "none would be late" in act("announce", "ledger", "--date", day, "--eta", "10:00", "--yes").exit
    assert "nearer the day" in act("announce", "orders", "--date", "2028-01-01", "--note", "x", "--yes").exit


def test_reports_shows_which_ones_an_outage_will_make_late(shop, catalog, act, cli):
    act("announce", "orders", "--date", "2027-03-12", "--eta", "15:00", "--yes")
    reasons = {row["name"]: row["reason"] for row in cli("reports", "--date", "2027-03-12").rows}
    assert not reasons.pop("Evening")
    assert list(reasons.values()).count("Orders was announced for about 15:00 UTC") == 3


def test_an_outage_is_not_announced_twice_and_can_be_called_off(shop, catalog, act):
    day = date(2027, 3, 12)

    def announce(*words):
        return act("announce", "orders", "--date", day, *words, "--yes")

    announce("--eta", "15:00", "--note", "A move.")
    assert "announced already" in announce("--eta", "15:00").out
    assert "their reports are expected on time" in announce("--eta", "none").out
    [planned] = [today.status.planned_outages["Orders"] for today in catalog.days() if today.day == day]
    assert (planned.calls_off, planned.eta, planned.note) == (True, None, "")

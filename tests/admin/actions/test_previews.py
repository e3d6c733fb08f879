"""What an action offers and counts, and how Now shows its effect."""

from datetime import date, timedelta

from airflow_delayjobs.admin.actions.execute import run_action
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.desk.model.day_records import (
    Announcement,
    DayRecord,
    DeliveryRecord,
    Incident,
    SentNotice,
    SentNoticePage,
)
from airflow_delayjobs.desk.model.states import IncidentState
from airflow_delayjobs.desk.status.incidents import announcement_key

TODAY = date(2027, 3, 10)


def orders(shop):
    return next(card for card in build_now_view(FULL_ACCESS, shop.now).sources if card.source == "Orders")


def test_an_unchanged_announcement_changes_nothing(catalog, act):
    catalog.morning()
    assert not act("announce", "Orders", "--eta", "16:00", "--note", "The bank.", "--yes").exit
    for same in (["--eta", "4pm", "--note", "The bank."], ["--eta", "16:00"], ["--note", "The bank."]):
        repeat = act("announce", "Orders", *same, "--yes")
        assert "announced already" in repeat.out and not repeat.exit
    assert not act("announce", "Orders", "--eta", "16:30", "--yes").exit


def test_readers_who_had_only_an_announcement_count_as_notified(shop, catalog, act):
    incident = Incident(shop.now - timedelta(hours=2), unwatched_since=shop.now, asked_at=shop.now)
    catalog.put(DayRecord(incidents={"Orders": incident}), TODAY)
    assert not act("announce", "Orders", "--eta", "21:00", "--yes").exit
    key = announcement_key("Orders", incident, catalog.get(Announcement, TODAY, "Orders"))
    notices = [SentNotice(f"{name}@example.com", reports={key: "planned"}) for name in ("ann", "bob")]
    catalog.put(SentNoticePage(notices), TODAY, 0)
    assert orders(shop).readers.told == 2
    catalog.morning()
    assert [sensor.readers.told for sensor in orders(shop).sensors] == [1, 2]


def test_a_recalled_report_is_neither_released_nor_accepted(shop, catalog, act):
    catalog.run(13, Orders="short")
    catalog.run(14, Orders="short", Ledger="waiting")
    assert not act("recall", "--report", "r1", "--note", "Wrong.", "--yes").exit
    assert "3 reports" in run_action(ActionRequest("accept", "Orders"), shop.now, dry_run=True).summary
    preview = act("release", "Orders", "--yes").out
    assert "Send 2 reports" in preview
    assert "r1 Early" not in preview
    assert "held by a recall: 1 report" in preview
    assert "reissue" in act("release", "Orders", "--yes").exit


def test_a_released_short_source_has_nothing_to_accept(shop, open_catalog, act):
    open_catalog("code,name,at,source\nr1,Early,13:00,Orders").run(13, Orders="short")
    assert "accept" in orders(shop).acts
    act("release", "Orders", "--yes")
    assert "accept" not in orders(shop).acts
    assert "nothing to accept" in act("accept", "Orders", "--yes").exit


def test_a_cancelled_source_is_not_missed_and_can_be_retried(shop, open_catalog, act, cli):
    catalog = open_catalog("code,name,at,source,needs\nr1,Early,13:00,Orders,\npack,Pack,14:00,,r1")
    catalog.run(13, Orders="waiting")
    act("cancel", "Orders", "--yes")
    [row] = cli("waiting").rows
    assert (row["state"], row["reports"], row["called_off"]) == ("cancelled", [], ["Early", "Pack"])
    arrived = Incident(shop.now - timedelta(hours=1), IncidentState.ARRIVED, landed_at=shop.now)
    catalog.put(DayRecord(incidents={"Orders": arrived}), TODAY)
    assert (orders(shop).state, list(orders(shop).acts)) == ("cancelled", ["retry"])


def test_a_source_is_still_missed_if_only_a_later_wait_was_cancelled(shop, catalog, act):
    catalog.run(13, Orders="gave_up", r1="upstream_failed")
    catalog.run(14, Orders="waiting", Ledger="ready")
    act("cancel", "Orders", "--yes")
    card = orders(shop)
    assert (card.state, card.names("lost"), card.names("called_off")) == (
        "missed",
        ["Early"],
        ["Margins", "Both"],
    )


def test_a_broken_dag_file_is_named_by_an_action_and_as_a_late_reports_reason(shop, catalog, act):
    catalog.run(13, Orders="ready")
    catalog.run(14, Orders="waiting", Ledger="waiting")
    delayed = DeliveryRecord("r1", "Early", shop.now.replace(hour=13, minute=0), was_delayed=True)
    catalog.put(DayRecord({"r1/1": delayed}), TODAY)
    assert "being made" in build_now_view(FULL_ACCESS, shop.now).reports[0].reason
    assert "Nobody is notified" not in act("announce", "Orders", "--note", "One.", "--yes").out
    shop.break_file("shop.py")
    assert "does not import. Nobody is notified" in act("announce", "Orders", "--note", "Two.", "--yes").out
    assert "its DAG does not import" in build_now_view(FULL_ACCESS, shop.now).reports[0].reason

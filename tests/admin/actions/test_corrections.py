"""``recall``, ``reissue``, ``accept`` and ``sent``. What the desk then does is tested in tests/desk."""

from dataclasses import replace
from datetime import date, timedelta

import pytest
import time_machine

from airflow_delayjobs.admin.actions import execute
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import row_page_number
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.catalog_records import RowPage
from airflow_delayjobs.desk.model.day_records import (
    DayRecord,
    DeliveryRecord,
    Recheck,
    SentNotice,
    SentNoticePage,
    SourceChange,
    UndeliveredNotice,
)
from airflow_delayjobs.desk.model.revisions import Evidence, Receipt, Revision, SourceResult
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.messaging.notices.events import Reason
from tests.admin.actions.test_late_source import audit, states

TODAY = date(2027, 3, 10)
OLD = TODAY - timedelta(days=20)


def test_a_recall_shows_what_it_touches_and_stays_on_now_until_it_is_ended(shop, catalog, act, cli):
    catalog.went("r1", 13, TODAY, "ann@example.com bob@example.com")
    catalog.run(14, Orders="waiting", Ledger="waiting")
    out = act("recall", "orders", "--note", "Two stores\nwere missing.", "--yes").out
    assert "Withdraw 1 report, and notify each person who was sent one. Hold 3 reports" in out
    assert "r1 R1, due at 13:00 UTC (sent to 2 readers)" in out
    assert "burst" not in out
    assert audit("recall")["shop_desk"]["note"] == "Two stores were missing."
    [recalled] = [row for row in cli("waiting").rows if row["state"] == "recalled"]
    assert (recalled["source"], recalled["run_date"], len(recalled["reports"])) == ("Orders", str(TODAY), 4)
    [first] = [row for row in cli("reports").rows if row["code"] == "r1"]
    assert (first["state"], first["on_time"], first["correction"]) == ("ready", True, "withdrawn")
    assert "recalled already" in act("recall", "orders", "--note", "Again.", "--yes").exit

    assert "End the recall of Orders" in act("cancel", "orders", "--yes").out
    assert "recalled" not in [row["state"] for row in cli("waiting").rows]
    assert {row["state"] for row in cli("reports").rows} == {"ready", "not_coming"}


def test_a_reissue_finds_the_recalled_day_and_its_note_and_is_not_repeated(shop, catalog, act, cli):
    catalog.went("r1", 13, OLD)
    catalog.went("gone", 13, OLD)
    act("recall", "orders", "--date", OLD, "--note", "Wrong rates.", "--yes")
    request = ActionRequest("reissue", "orders")
    preview = execute.run_action(request, shop.now, dry_run=True)
    assert f"Orders for {OLD}" in preview.summary and "Wrong rates." in preview.summary
    assert preview.reports == ["r1 R1, due at 13:00 UTC (is sent again)"]
    assert "Cannot be sent again: gone" in preview.remarks[0]
    execute.run_action(request, shop.now, digest=preview.digest)
    with pytest.raises(RequestError, match="is being reissued now"):
        execute.run_action(
            ActionRequest("reissue", "orders", day=OLD, note="Wrong rates."),
            shop.now,
            digest=preview.digest,
        )
    corrections = {row["code"]: row["correction"] for row in cli("reports", "--date", OLD).rows}
    assert corrections == {"r1": "being_corrected", "gone": "not_replaced"}


def test_a_source_that_has_left_the_catalog_is_found_by_the_date_that_used_it(catalog, act, cli):
    catalog.went("r1", 13, OLD, source="Retired")
    assert "give the date" in act("recall", "retired", "--note", "Wrong.", "--yes").exit
    assert "Withdraw 1 report" in act("recall", "retired", "--date", OLD, "--note", "Wrong.", "--yes").out
    assert [row["correction"] for row in cli("reports", "--date", OLD).rows] == ["withdrawn"]


def test_an_action_log_that_cannot_be_read_is_named_and_never_replaced(catalog, act, cli):
    catalog.went("r1", 13, OLD)
    catalog.put(ActionLog(version=99))
    for target in (["orders"], ["--report", "r1"]):
        assert "format version 99" in act("recall", *target, "--date", OLD, "--note", "x", "--yes").exit
    assert catalog.get(ActionLog) is None
    assert any(row["check"] == "book" and "'acts'" in row["problem"] for row in cli("check").rows)


def test_one_report_can_be_recalled_alone(shop, catalog, act, cli):
    catalog.went("r1", 13, OLD)
    catalog.went("r2", 14, OLD)
    act("recall", "--report", "R2", "--date", OLD, "--note", "Its query was wrong.", "--yes")
    assert [row["correction"] for row in cli("reports", "--date", OLD).rows] == [None, "withdrawn"]
    assert "Stays withdrawn: r2" in act("reissue", "orders", "--date", OLD, "--note", "New.", "--yes").out
    assert "End the recall of Margins" in act("cancel", "--report", "r2", "--yes").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["recall", "orders"], "Give a note"),
        (["reissue", "orders", "--date", OLD], "Give a note"),
        (["recall", "--note", "x"], "Give a source or a report"),
        (["recall", "orders", "--report", "r1", "--note", "x"], "but not both"),
        (["recall", "--report", "r9", "--note", "x"], "No catalog has a report"),
        (["recall", "orders", "--note", "x", "--date", TODAY - timedelta(days=32)], "the last 31 days"),
        (["recall", "orders", "--note", "x", "--date", TODAY + timedelta(days=1)], "the last 31 days"),
        (["reissue", "ledger", "--note", "x", "--date", OLD], "nothing to reissue"),
        (["cancel", "--report", "r1"], "is not recalled"),
        (["accept", "orders"], "is not held for its size"),
    ],
)
def test_refusals(shop, catalog, act, arguments, words):
    catalog.went("r1", 13, OLD)
    assert words in act(*arguments, "--yes").exit


def test_accept_starts_the_short_sources_sensors_anew(shop, catalog, act, cli):
    catalog.run(13, Orders="short")
    catalog.run(14, Orders="short", Ledger="waiting")
    values = {row["source"]: row["value"] for row in cli("waiting").rows}
    assert values["Orders"] == "5,000, where about 50,000 is usual"
    assert "Send 4 reports as complete" in act("accept", "orders", "--yes").out
    assert states(catalog.dag_id(13))["wait__Orders"] is None
    assert states(catalog.dag_id(14))["wait__Ledger"] == "deferred"
    assert audit("accept")["shop_desk"]["size"] == 5000


def test_a_change_stays_on_now_until_it_is_accepted(shop, catalog, act, cli):
    catalog.went("r1", 13, TODAY)
    change = SourceChange(SourceResult(True, size=200), SourceResult(True, size=260), ["r1/1"])
    found = Recheck(asked_at=shop.now - timedelta(minutes=5), change=change)
    catalog.put(replace(catalog.get(DayRecord, TODAY), rechecks={"Orders": found}), TODAY)
    [changed] = [row for row in cli("waiting").rows if row["state"] == "changed"]
    assert changed["note"] == "Its result was 200, and is now 260."
    assert "as harmless" in act("accept", "orders", "--yes").out
    assert "changed" not in [row["state"] for row in cli("waiting").rows]


def test_a_change_after_an_accepted_one_can_be_accepted_or_recalled(shop, catalog, act, cli):
    catalog.went("r1", 13, TODAY)
    for number, (then, now) in enumerate([(200, 260), (260, 0), (0, 90)], 1):
        found_at = shop.now + timedelta(minutes=10 * number)
        change = SourceChange(SourceResult(then > 0, size=then), SourceResult(now > 0, size=now), ["r1/1"])
        found = Recheck(asked_at=found_at, change=change, number=number)
        catalog.put(replace(catalog.get(DayRecord, TODAY), rechecks={"Orders": found}), TODAY)
        with time_machine.travel(found_at + timedelta(minutes=5)):
            [changed] = [row for row in cli("waiting").rows if row["state"] == "changed"]
            assert changed["note"] == f"Its result was {then}, and is now {now}."
            if number < 3:
                assert "as harmless" in act("accept", "orders", "--yes").out
            else:
                assert "Withdraw 1 report" in act("recall", "orders", "--note", "Wrong.", "--yes").out
            assert "changed" not in [row["state"] for row in cli("waiting").rows]


def test_sent_lists_reports_and_notices_by_recipient(shop, catalog, cli):
    catalog.went("r1", 13, OLD + timedelta(days=15), "ann@example.com joann@example.com")
    catalog.went("r2", 14, TODAY, "bob@example.com")
    told = [
        SentNotice("bob@example.com", reports={"r2/1/1/correction": "withdrawn"}, at=shop.now),
        SentNotice("etl@example.com", reports={"Orders/1/incident": "delayed"}, at=shop.now),
    ]
    catalog.put(SentNoticePage(told), TODAY, 0)

    def listed(*arguments):
        return [
            (row["to"], row["code"], row["kind"], row["revision"]) for row in cli("sent", *arguments).rows
        ]

    assert listed() == [
        ("bob@example.com", "r2", "report", 1),
        ("etl@example.com", None, "delayed", None),
        ("bob@example.com", "r2", "withdrawn", 1),
    ]
    assert listed("--month", "2027-03", "--search", "ann@example.com") == [
        ("ann@example.com", "r1", "report", 1)
    ]
    assert "withdrawn" in cli("sent", output="table").out


@pytest.mark.parametrize("verb", ["cancel", "reissue"])
def test_the_recall_of_a_report_that_has_moved_can_be_ended_for_a_pack_that_stayed(catalog, act, cli, verb):
    catalog.went("r1", 13, OLD)
    catalog.went("r2", 14, OLD)
    record = catalog.get(DayRecord, OLD)
    pack = replace(record.deliveries["r2/1"], inputs=["r1/1"])
    catalog.put(replace(record, deliveries=record.deliveries | {"r2/1": pack}), OLD)
    act("recall", "--report", "r1", "--date", OLD, "--note", "Its query was wrong.", "--yes")
    rows = catalog.get(RowPage, row_page_number("r1")).rows
    catalog.put(RowPage(rows | {"r1": replace(rows["r1"], moved_to="other")}), row_page_number("r1"))
    catalog.put(catalog.get(ActionLog).without_reports(["r1"]))

    def correction():
        [row] = [row for row in cli("reports", "--date", OLD).rows if row["code"] == "r2"]
        return row["correction"]

    assert correction() == "withdrawn"
    assert "No catalog has" in act("recall", "--report", "r1", "--note", "Again.", "--yes").exit
    act(verb, "--report", "r1", "--yes")
    assert correction() == {"cancel": "not_replaced", "reissue": "being_corrected"}[verb]
    assert "No catalog has" in act(verb, "--report", "r1", "--yes").exit


def test_a_bounce_counts_as_sent_and_is_named_until_a_retry_reaches_the_reader(shop, catalog, act, cli):
    run = catalog.run(13, Orders="ready", r1="failed")
    due, why = shop.now.replace(hour=13, minute=0), "550 No such user"
    receipts = [
        Receipt("ann@example.com", due, "", "", "a.pdf", "aa", [("b.pdf", "bb")], Evidence.ACCEPTED),
        Receipt("bob@example.com", due, evidence=Evidence.REFUSED, reason=why),
    ]
    sent = Revision(catalog.dag_id(13), run["run_id"], due, due, True, receipts=receipts)
    catalog.put(replace(sent, missed={"bob@example.com": why}), TODAY, "r1/1")

    [row] = [row for row in cli("reports").rows if row["code"] == "r1"]
    assert (row["state"], row["sent"], row["on_time"]) == ("ready", due.isoformat(), True)
    assert row["reason"] == f"not sent to bob@example.com: {why}"
    assert row["reason"] in [waiting["problem"] for waiting in cli("waiting").rows]
    assert [(row["to"], row["file"], row["evidence"], row["reason"]) for row in cli("sent").rows] == [
        ("ann@example.com", "a.pdf", "accepted", None),
        ("ann@example.com", "b.pdf", "accepted", None),
        ("bob@example.com", None, "refused", why),
    ]
    assert "no missed reader" in act("retry", "--report", "r2", "--yes").exit
    out = act("retry", "--report", "r1", "--yes").out
    assert "r1 Early, due at 13:00 UTC (missed 1 reader)" in out and "two minutes after that edit" in out
    assert "no missed reader" in act("retry", "--report", "r1", "--yes").exit  # The first is under way.
    assert states(catalog.dag_id(13))["r1"] == "failed"  # A clear would mail Ann again.
    [today] = [day for day in catalog.days() if day.day == TODAY]
    assert ["r1/1"] in today.run_requests.values()


@pytest.mark.parametrize(
    ("stored", "evidence"),
    [
        ({"ann@example.com": ""}, {"ann@example.com": "assumed"}),
        ({"ann@example.com": "", "file:/out/a": "a"}, {"ann@example.com": "saved", "file:/out/a": "saved"}),
        (
            {"ann@example.com": "a", "file:/out/a": "a"},
            {"ann@example.com": "accepted", "file:/out/a": "saved"},
        ),
    ],
)
def test_receipts_from_before_evidence_was_stored_have_it(shop, catalog, cli, stored, evidence):
    catalog.went("r1", 13, OLD)
    receipts = [Receipt(to, shop.now, file=file) for to, file in stored.items()]
    catalog.put(replace(catalog.get(Revision, OLD, "r1/1"), receipts=receipts), OLD, "r1/1")
    assert {row["to"]: row["evidence"] for row in cli("sent", "--date", OLD).rows} == evidence


@pytest.mark.parametrize(("note", "why"), [("", "asked"), ("Two stores were missing.", "reissued")])
def test_a_correction_is_listed_as_reissued_whichever_run_sent_it(shop, catalog, cli, note, why):
    catalog.went("r1", 13, OLD)
    receipts = [Receipt("ann@example.com", shop.now)]
    revision = replace(catalog.get(Revision, OLD, "r1/1"), why="asked", note=note, receipts=receipts)
    catalog.put(revision, OLD, "r1/1")
    assert [row["why"] for row in cli("sent", "--date", OLD).rows] == [why]


BOBB, DORA = "bobb@example.com", "dora@exmaple.com"
REFUSALS = {BOBB: "550 No such user", DORA: "Not in allowed_domains"}


@pytest.fixture
def bounced_burst(shop, catalog):
    """Return a stored revision that has missed two readers, whose notices were refused too."""
    run, due = catalog.run(13, Orders="ready", r1="failed"), shop.now.replace(hour=13, minute=0)
    receipts = [Receipt("ann@example.com", due, "", "East", "a.pdf", "aa", evidence=Evidence.ACCEPTED)]
    receipts += [Receipt(to, due, evidence=Evidence.REFUSED, reason=why) for to, why in REFUSALS.items()]
    sent = Revision(catalog.dag_id(13), run["run_id"], due, due, True, receipts=receipts, missed=REFUSALS)
    catalog.put(sent, TODAY, "r1/1")
    notices = [UndeliveredNotice(to, "Not coming", why, ["r1/1"], True) for to, why in REFUSALS.items()]
    catalog.put(DayRecord(undelivered=notices), TODAY)
    return sent


def undelivered_problem(cli):
    return " ".join(row["problem"] for row in cli("check").rows if row["check"] == "undelivered")


def test_check_gives_each_address_its_own_reason(bounced_burst, cli):
    problem = undelivered_problem(cli)
    assert all(f"{to} ({why})" in problem for to, why in REFUSALS.items())


def test_an_address_that_was_fixed_and_retried_is_no_longer_counted(bounced_burst, catalog, cli):
    bob = replace(bounced_burst.receipts[0], to="bob@example.com")
    retried = replace(bounced_burst, receipts=[*bounced_burst.receipts, bob], missed={DORA: REFUSALS[DORA]})
    catalog.put(retried, TODAY, "r1/1")
    assert [row["untold"] for row in cli("waiting").rows if row["state"] == "sent_to_some"] == [1]
    problem = undelivered_problem(cli)
    assert DORA in problem and BOBB not in problem


@pytest.mark.parametrize("verb", ["recall", "reissue"])
def test_the_preview_says_that_a_bursts_readers_share_the_note(bounced_burst, act, verb):
    assert "All readers see this note" in act(verb, "orders", "--note", "x", "--yes").out


def test_a_correction_that_reached_everyone_outdates_the_first_revision(
    shop, bounced_burst, catalog, act, cli
):
    first = DeliveryRecord(
        "r1",
        "Early",
        bounced_burst.due,
        sources=["Orders"],
        outcome=DeliveryState.READY,
        reason=Reason.NOT_TO_ALL,
    )
    catalog.put(replace(catalog.get(DayRecord, TODAY), deliveries={"r1/1": first}), TODAY)
    act("reissue", "orders", "--note", "Wrong.", "--yes")
    reissued_at = catalog.get(ActionLog).for_day(TODAY).reissued_at
    correction = replace(
        bounced_burst,
        why="reissued",
        after_reissue=reissued_at,
        receipts=bounced_burst.receipts[:1],
        missed={},
    )
    catalog.put(correction, TODAY, "r1/1", 2)
    [row] = [row for row in cli("reports").rows if row["code"] == "r1"]
    assert (row["correction"], row["reason"], undelivered_problem(cli)) == ("corrected", "", "")
    assert {(row["revision"], row["withdrawn"]) for row in cli("sent").rows} == {(1, True), (2, False)}

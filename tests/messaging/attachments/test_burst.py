"""Each reader gets their own rows, and nobody else's."""

import hashlib
import random
from datetime import timedelta

import pytest
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, TaskDeferred

from airflow_delayjobs import Chat, QueryEmailOperator, SqlRecipients
from airflow_delayjobs.common.sql.query import DatabaseUnavailableError, Query
from airflow_delayjobs.messaging.transport.sent_log import SentLog
from dev.mailbox import html_of, text_of
from tests.messaging.attachments.mails import ANN, BOB, CAT, LOOKUP, SALES, book_of, file_of, items

BOSS = "boss@example.com"
REGIONS = {"East": ANN, "West": BOB}


def test_the_file_the_body_and_the_count_are_each_readers_own(burst, receipts, store):
    mails = burst({**REGIONS, "*": BOSS})
    everything = ["apples", "pears", "plums", "figs", "nuts"]
    assert items(mails) == {ANN: ["apples", "figs"], BOB: ["pears"], BOSS: everything}
    for body in (text_of(mails[1]), html_of(mails[1])):
        assert "with 1 row." in body
        assert [word for word in [*everything, "East", "North"] if word in body] == ["pears"]
    assert receipts[-1].unread == ["(empty)", "North"]
    assert [(one.to, one.part, one.sha256) for one in SentLog(store).entries] == [
        (mail.recipients[0], part, hashlib.sha256(file_of(mail)).hexdigest())
        for mail, part in zip(mails, ["East", "West", "*"], strict=True)
    ]


def test_a_person_has_one_file_however_often_they_are_named(burst, store):
    mails = burst({"West": [ANN, BOSS], "East": "Ann <ANN@Example.com>", "*": "{{ 'Boss' }}@example.com"})
    assert items(mails)[ANN] == ["apples", "pears", "figs"]
    assert len(items(mails)[BOSS]) == 5
    assert [one.part for one in SentLog(store).entries] == ["East, West", "*"]


def test_the_query_runs_once(burst):
    sql = "WITH one AS MATERIALIZED (SELECT random() AS n) SELECT region, n FROM sales, one"
    assert len({item for theirs in items(burst(REGIONS, sql)).values() for item in theirs}) == 1


@pytest.mark.parametrize(
    ("key", "theirs", "other"),
    [
        ("East", "East   ", "Eastern"),
        (" East", "East", "*"),
        (7, "7", 70),
        ("7", 7.0, 7.5),
        (70.0, 70, 7),
        ("007", "007", "0071"),
        (0, 0, None),
        ("None", "None", None),
        ("Que\u0301bec", "Québec", "Laval"),
        ("East, West", "East, West", "East"),
        ("E%", "E%", "East"),
    ],
)
def test_which_values_are_the_same(burst, table, key, theirs, other):
    table("sales", (theirs, "mine"), (other, "not mine"))
    assert items(burst({key: ANN})) == {ANN: ["mine"]}


@pytest.mark.parametrize(("one", "two"), [("aB1", "Ab1"), ("007", 7), ("New York", "New  York")])
def test_a_value_that_only_looks_like_a_readers(burst, table, mailbox, receipts, one, two):
    table("sales", (one, "first"), (two, "second"), ("West", "pears"))
    with pytest.raises(RuntimeError, match=f"{ANN}: Their value is '{one}', and some rows have '{two}'"):
        burst({one: ANN, "West": BOB}, if_empty="skip")
    assert items(mailbox.messages) == {BOB: ["pears"]}
    assert receipts[-1].missed == [ANN]
    assert items(burst({one: ANN, two: CAT, "West": BOB})) == {ANN: ["first"], CAT: ["second"]}


def test_a_lookup_gives_values_in_its_second_column(burst, table):
    table("readers", (ANN, "East"), (f"{BOB}; {ANN}", "West "), (BOSS, "*"), (None, None))
    got = items(burst([LOOKUP, {"North": SqlRecipients("dw", f"SELECT '{CAT}'")}]))
    assert len(got.pop(BOSS)) == 5
    assert got == {ANN: ["apples", "pears", "figs"], BOB: ["pears"], CAT: ["plums"]}


@pytest.mark.parametrize(
    ("to", "message"),
    [
        (SqlRecipients("dw", f"SELECT '{CAT}'"), "needs a second column"),
        (SqlRecipients("dw", f"SELECT '{CAT}', NULL"), f"{CAT} has no value"),
        (SqlRecipients("dw", f"SELECT '{CAT}', ' '"), f"{CAT} has no value"),
        ({"*": SqlRecipients("dw", f"SELECT '{CAT}', 'East'")}, "has a second column too"),
        (SqlRecipients("dw", "SELECT * FROM missing"), "no such table"),
    ],
)
def test_nothing_is_sent_while_a_readers_values_are_in_doubt(burst, mailbox, to, message):
    with pytest.raises(RuntimeError, match=message):
        burst([REGIONS, to])
    assert mailbox.messages == []


def test_a_lookup_that_finds_nobody(burst, table):
    table("readers")
    with pytest.raises(RuntimeError, match="names nobody"):
        burst(LOOKUP)


def test_a_lookup_that_is_down_is_waited_for(burst, table, mailbox, monkeypatch):
    def down(*_):
        raise DatabaseUnavailableError("down")

    table("readers", (ANN, "West"))
    with monkeypatch.context() as patch, pytest.raises(TaskDeferred):
        patch.setattr(Query, "rows", down)
        burst([{"East": ANN}, LOOKUP])
    assert mailbox.messages == []
    assert items(burst([{"East": ANN}, LOOKUP])) == {ANN: ["apples", "pears", "figs"]}


def test_every_sheet_is_split(burst):
    sheets = {"Sales": SALES, "Targets": "SELECT 12.5 AS target, 'West' AS REGION"}
    ann, bob = map(book_of, burst(REGIONS, sheets, attachment="a.xlsx"))
    assert [list(sheet.values)[1:] for sheet in ann] == [[("East", "apples"), ("East", "figs")], []]
    assert [list(sheet.values)[1:] for sheet in bob] == [[("West", "pears")], [(12.5, "West")]]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT item FROM sales", "'Totals' has no column 'region'"),
        ("SELECT item FROM sales WHERE 0", "'Totals' has no column 'region'"),
        ("SELECT region, item AS Region FROM sales", "2 columns called"),
    ],
)
def test_a_sheet_that_cannot_be_split_stops_it_all(burst, mailbox, sql, message):
    with pytest.raises(AirflowFailException, match=message):
        burst({**REGIONS, "*": BOSS}, {"Sales": SALES, "Totals": sql}, attachment="a.xlsx")
    assert mailbox.messages == []


def test_if_empty_is_by_person(burst, receipts):
    to = {"East": ANN, "South": BOB}
    assert items(burst(to, if_empty="skip")) == {ANN: ["apples", "figs"]}
    last = receipts[-1]
    assert (last.to, last.got, last.skipped, last.empty) == ([ANN, BOB], [ANN], [BOB], False)
    assert items(burst(to, max_tries=1))[BOB] == []


def test_the_task_is_skipped_if_no_reader_has_rows(burst, receipts):
    with pytest.raises(AirflowSkipException):
        burst({"South": BOB}, if_empty="skip")
    assert receipts[-1].empty and "East" in receipts[-1].unread


def test_a_retry_mails_only_those_who_lack_their_part(burst, mailbox, receipts):
    to = {**REGIONS, "South": CAT}
    mailbox.refused[BOB] = "550 No such user"
    with pytest.raises(RuntimeError, match=BOB):
        burst(to, if_empty="skip")
    assert (receipts[-1].got, receipts[-1].missed, receipts[-1].skipped) == ([ANN], [BOB], [CAT])
    mailbox.refused.clear()
    assert items(burst(to, if_empty="skip")) == {BOB: ["pears"]}
    assert (receipts[-1].got, receipts[-1].missed, receipts[-1].skipped) == ([ANN, BOB], [], [CAT])
    assert burst(REGIONS) == []
    assert receipts[-1].unread == ["(empty)", "North"]


def test_after_a_busy_server_each_still_gets_their_own(burst, mailbox, monkeypatch):
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.RETRY_DELAYS", (timedelta(seconds=0.1),) * 2
    )
    mailbox.data_replies = ["451 Try later"]
    assert items(burst(REGIONS)) == {BOB: ["pears"], ANN: ["apples", "figs"]}


def test_a_part_that_is_too_large_stops_no_other(burst, table, mailbox):
    table("sales", ("East", "x" * 2000), ("West", "pears"))
    with pytest.raises(RuntimeError, match=f"{ANN}: results.csv is larger than"):
        burst(REGIONS, max_attachment_mb=0.001)
    assert items(mailbox.messages) == {BOB: ["pears"]}


def test_at_most_50_unread_values_are_named(burst, receipts):
    sql = "WITH RECURSIVE c(region) AS (SELECT 1 UNION ALL SELECT region + 1 FROM c LIMIT 99) SELECT * FROM c"
    burst({1: ANN}, sql)
    assert len(receipts[-1].unread) == 50 and "1" not in receipts[-1].unread


def test_a_correction_reaches_whoever_had_rows_and_has_none_now(burst):
    to = {"East": ANN, "South": [BOB, CAT]}
    mails = burst(to, if_empty="skip", note="A sale was booked twice", sent_before=[ANN, BOB.upper()])
    assert items(mails) == {ANN: ["apples", "figs"], BOB: []}
    assert {mail["Subject"] for mail in mails} == {"Corrected: Result"}
    assert "Why: A sale was booked twice" in text_of(mails[1])


def test_only_those_who_had_the_wrong_report_read_that_it_is_replaced(burst):
    mails = burst({"East": [ANN, BOB]}, note="A sale was booked twice", sent_before=[ANN])
    assert [mail["Subject"] for mail in mails] == ["Corrected: Result", "Result"]
    for kind in ("plain", "html"):
        to_ann, to_bob = (mail.get_body(kind).get_content() for mail in mails)
        assert "This replaces" in to_ann and "booked twice" in to_ann
        assert "replaces" not in to_bob and "booked twice" not in to_bob and "apples" in to_bob


def test_a_correction_that_is_not_split_goes_even_if_it_is_empty(run):
    [mail] = run("SELECT 1 WHERE 0", if_empty="skip", note="None after all", sent_before=[ANN])
    assert mail["Subject"] == "Corrected: Result" and "with no rows" in text_of(mail)


def test_only_those_who_had_it_see_sent_again(burst):
    burst({"East": ANN})
    mails = burst({**REGIONS, "North": CAT}, max_tries=1, sent_before=[CAT])
    assert [mail["Subject"] for mail in mails] == ["Sent again: Result", "Result", "Sent again: Result"]
    assert "this copy replaces that one" in text_of(mails[0])


def test_random_readers_get_exactly_their_rows(burst, table):
    chance, values = random.Random(1), ["a", "A", "b", "1", "01", "a b", "é"]
    rows = [(chance.choice([*values, None, "*"]), f"item {number}") for number in range(60)]
    wanted = {f"r{number}@example.com": chance.sample(values, chance.randint(1, 3)) for number in range(20)}
    table("sales", *rows)
    table("readers", *((reader, value) for reader in wanted for value in wanted[reader]))
    assert items(burst(LOOKUP)) == {
        reader: [item for value, item in rows if value in theirs] for reader, theirs in wanted.items()
    }


@pytest.mark.parametrize("block_bytes", [1, 400_000, 10**9])
def test_rows_keep_their_order_and_reader_across_spooled_blocks(burst, monkeypatch, block_bytes):
    monkeypatch.setattr("airflow_delayjobs.messaging.attachments.burst_rows._BLOCK_BYTES", block_bytes)
    sql = """WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 4500)
        SELECT CASE WHEN n % 2100 = 0 THEN 'rare' ELSE n % 4 END AS region, n FROM c"""
    regions = {n: n % 4 if n % 2100 else "rare" for n in range(1, 4501)}
    wanted = {ANN: {0, 2, "rare"}, BOB: {1}, CAT: {"rare"}, BOSS: set(regions.values())}
    assert items(burst({0: ANN, 1: BOB, 2: ANN, "rare": [ANN, CAT], "*": BOSS}, sql)) == {
        reader: [str(n) for n in regions if regions[n] in theirs] for reader, theirs in wanted.items()
    }


def test_a_part_has_postgres_values_as_the_whole_result_does(run, postgres, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Kolkata")
    monkeypatch.setenv("AIRFLOW_CONN_DW", postgres.uri("postgres", "postgres"))
    sql = """SELECT 7.00 AS region, '\\x00ff'::bytea, timestamptz '2027-03-01 12:00Z', int4range(1, 5), true,
        '{"a": [1]}'::jsonb, interval '26 hours', date '2027-03-01', md5('a')::uuid, NULL"""
    [whole] = run(sql, attachment="a.xlsx")
    [part] = run(sql, attachment="a.xlsx", burst="region", to={"7": BOB})
    cells = [[(cell.value, cell.number_format) for cell in book_of(one).active[2]] for one in (whole, part)]
    assert cells[0] == cells[1] and cells[0][0] == (7, "0.00")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": ANN}, "with no value"),
        ({"to": [REGIONS, "{{ params.more }}"]}, "with no value"),
        ({"to": {}}, "names nobody"),
        ({"to": {None: ANN}}, "has the key None"),
        ({"to": {" ": ANN}}, "has the key ' '"),
        ({"to": {("East", "West"): ANN}}, "must be one value"),
        ({"to": {"East": Chat("sales")}}, "cannot take an attachment"),
        ({"burst": None}, "needs burst"),
        ({"burst": ""}, "burst='' must be"),
        ({"save_to": "/data"}, "do not go together"),
    ],
)
def test_bad_arguments(arguments, message):
    good = {"conn_id": "dw", "sql": SALES, "subject": "S", "burst": "region", "to": REGIONS}
    with pytest.raises(ValueError, match=message):
        QueryEmailOperator(task_id="mail", **good | arguments)

"""QueryEmailOperator between real databases and a real mail server. Its scheduler is in tests/e2e."""

import csv
import io
import json
import sqlite3
import threading
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, TaskDeferred
from hypothesis import given, settings
from hypothesis import strategies as st
from pysqlbridge.logins import Login, LoginStore
from pysqlbridge.server import BridgeServer
from pysqlbridge.tds import result as tds
from python_calamine import CalamineWorkbook

from airflow_delayjobs import QueryEmailOperator, SqlRecipients
from airflow_delayjobs.messaging.attachments import xlsx as workbook
from airflow_delayjobs.messaging.attachments.formats import QueryResult, write_results
from airflow_delayjobs.messaging.notices.records import MailReceipts
from dev.mailbox import html_of, text_of
from tests.messaging.attachments.mails import ANN, BOB, CAT, book_of, csv_of, file_of


def counting(rows, columns="n"):
    return f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {rows}) " + (
        f"SELECT {columns} FROM c"
    )


@pytest.fixture(params=["psycopg", "psycopg2"])
def pg(request, run, postgres, monkeypatch):
    """PostgreSQL behind the connection, through each driver that Airflow's hook may choose."""
    monkeypatch.setenv("AIRFLOW_CONN_DW", postgres.uri("postgres", "postgres") + "?cursor=dictcursor")
    monkeypatch.setenv("PGTZ", "UTC")
    if request.param == "psycopg2":
        import psycopg2.extras

        monkeypatch.setattr(
            "airflow.providers.postgres.hooks.postgres.PostgresHook.get_conn",
            lambda _: psycopg2.connect(
                postgres.uri("postgres"), cursor_factory=psycopg2.extras.RealDictCursor
            ),
        )
    return postgres


@pytest.fixture
def mssql(run, monkeypatch):
    """Give it a result, and the real pymssql gets that for any SELECT."""
    answers = []

    def answer(query):
        return answers[-1] if "FROM t" in getattr(query, "sql", query) else tds.QueryResult([], [])

    logins = LoginStore([Login("reader", "secret", False)])
    with BridgeServer("127.0.0.1", 0, query_handler=answer, logins=logins) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        fields = {"host": "127.0.0.1", "port": server.address[1], "login": "reader", "password": "secret"}
        connection = {"conn_type": "mssql", **fields, "extra": {"as_dict": True}}
        monkeypatch.setenv("AIRFLOW_CONN_DW", json.dumps(connection))
        yield answers.append
        server.shutdown()


def test_each_person_gets_the_file_and_sees_nobody_else(run, sqlite, tmp_path):
    sqlite.load("Bob <bob@example.com>")
    (tmp_path / "query.sql").write_text("SELECT 'Éloïse' AS prénom, '{{ run_date }}' AS day, :n AS n")
    mails = run(
        "query.sql",
        parameters={"n": -5},
        to=[ANN, "{{ 'ANN' }}@example.com", SqlRecipients("dw", "SELECT source FROM load_log")],
        subject="Résultat du {{ run_date }}",
        body="Hello <b>",
        from_email="Reports <desk@example.com>",
    )
    assert [mail.recipients for mail in mails] == [[ANN], [BOB]]
    for mail in mails:
        assert file_of(mail) == "\ufeffprénom,day,n\r\nÉloïse,2027-03-01,-5\r\n".encode()
        assert (mail["Subject"], mail["From"]) == ("Résultat du 2027-03-01", "Reports <desk@example.com>")
        assert "Hello &lt;b&gt;" in html_of(mail)
    assert BOB not in mails[0].as_string()
    assert mails[0]["Message-ID"] != mails[1]["Message-ID"]


@pytest.mark.parametrize(
    ("given_name", "name"),
    [
        ("Перечень.xlsx", "Перечень.xlsx"),
        ("Перечень неудавшихся операций за день " * 2 + ".CSV",) * 2,
        ("n" * 100 + ".xlsx",) * 2,
        ("sales {{ run_date }}; all.csv", "sales 2027-03-01; all.csv"),
        ('../a/"b"\n09:00.csv', ".._a__b_ 09_00.csv"),
    ],
)
def test_the_file_keeps_its_name(run, given_name, name):
    (mail,) = run("SELECT 1", attachment=given_name)
    assert [part.get_filename() for part in mail.iter_attachments()] == [name]
    xlsx = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    assert mail.get_payload(1).get_content_type() == (xlsx if name.endswith("xlsx") else "text/csv")
    assert mail.get_payload(1).get("Content-Disposition").defects == ()


def test_the_body_shows_a_float_as_a_spreadsheet_would(run):
    (mail,) = run("SELECT 0.1 + 0.2 AS total")
    assert text_of(mail).split()[-1] == "0.3"
    assert ">0.3</td>" in html_of(mail)


def test_a_short_result_shows_in_the_body(run):
    (mail,) = run("SELECT '<i>x</i>' AS \"<who>\", 12 AS amount UNION ALL SELECT NULL, -3")
    assert "<who>     amount\n--------  ------\n<i>x</i>      12\n              -3" in text_of(mail)
    assert ">&lt;i&gt;x&lt;/i&gt;</td>" in html_of(mail)
    assert ">&lt;who&gt;</th>" in html_of(mail)


@pytest.mark.parametrize("sql", [counting(26), "SELECT hex(zeroblob(101))", "SELECT " + "1," * 12 + "1"])
def test_the_body_never_shows_a_part_of_a_result(run, sql):
    (mail,) = run(sql)
    assert "<table" not in html_of(mail)
    assert "results.csv is attached, with " in text_of(mail)


def test_formulas_stay_text(run):
    texts = ["=1+1", "@x", "+1 514", "-2+3", " =1", "\t=1", "{=1}", "<r>x</r>", "http://example.com", "-4"]
    sql = 'SELECT -1.5 AS "=name", -1e-07, ' + ", ".join("?" * len(texts))
    (mail,) = run(sql, parameters=texts)
    header, row = csv_of(mail)
    assert header[0] == "'=name"
    assert row == ["-1.5", "-1e-07", *(f"'{text}" for text in texts[:6]), *texts[6:]]
    (mail,) = run(sql, max_tries=1, parameters=texts, attachment="r.xlsx")
    header, row = book_of(mail).active.rows
    assert (header[0].value, header[0].data_type) == ("=name", "s")
    assert [(cell.value, cell.data_type) for cell in row] == [
        (-1.5, "n"),
        (-1e-07, "n"),
        *((text, "s") for text in texts),
    ]


def test_the_mail_names_the_columns_that_excel_would_alter(run):
    (mail,) = run("SELECT '00123' AS code, 0.5 AS rate, 1234567890123456 AS card, 123456789012345 AS fine")
    assert "load these columns as text: code, card.\n" in text_of(mail)


# SQL, its text in a CSV file, its cell in a workbook
VALUES = [
    ("NULL", "", None),
    ("TRUE", "TRUE", True),
    ("-12.50::numeric", "-12.50", -12.5),
    ("0.00000001::numeric", "0.00000001", 1e-08),
    ("12345678901234567.89::numeric", "12345678901234567.89", "12345678901234567.89"),
    ("999999999999999", "999999999999999", 999999999999999),
    ("-1234567890123456", "-1234567890123456", "-1234567890123456"),
    ("'NaN'::numeric", "NaN", "NaN"),
    ("'-Infinity'::float", "'-inf", "-inf"),
    ("'\\x00ff'::bytea", "0x00FF", "0x00FF"),
    ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", *["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"] * 2),
    ("'{\"é\": [1]}'::jsonb", '{"é": [1]}', '{"é": [1]}'),
    ("'2027-03-01'::date", "2027-03-01", datetime(2027, 3, 1)),
    ("'1753-01-01'::date", "1753-01-01", "1753-01-01"),
    (
        "'2027-03-01 08:30:00.25'::timestamp",
        "2027-03-01 08:30:00.250000",
        datetime(2027, 3, 1, 8, 30, 0, 250000),
    ),
    ("'9999-12-31 23:59:59.999999'::timestamp", *["9999-12-31 23:59:59.999999"] * 2),
    ("'08:30'::time", "08:30:00", time(8, 30)),
    ("'08:30+02'::timetz", "08:30:00+02:00", "08:30:00+02:00"),
    ("'26 hours 5 minutes'::interval", "26:05:00", timedelta(hours=26, minutes=5)),
    ("'-90 minutes'::interval", "'-1:30:00", "-1:30:00"),
    ("'2027-11-07 05:30Z'::timestamptz", "2027-11-07 01:30:00-04:00", datetime(2027, 11, 7, 1, 30)),
    ("'2027-11-07 06:30Z'::timestamptz", "2027-11-07 01:30:00-05:00", datetime(2027, 11, 7, 1, 30)),
]


def test_postgres_values_survive(run, pg, monkeypatch):
    monkeypatch.setenv("PGTZ", "America/New_York")
    sql = f"-- every column has one name\nSELECT {', '.join(f'{sql} AS v' for sql, _, _ in VALUES)};\n"
    assert csv_of(run(sql)[0]) == [["v"] * len(VALUES), [text for _, text, _ in VALUES]]
    row = book_of(run(sql, max_tries=1, attachment="r.xlsx")[0]).active[2]
    assert [cell.value for cell in row] == [value for _, _, value in VALUES]
    assert row[2].number_format == "0.00"
    assert [cell.number_format[-8:] for cell in row[-2:]] == ['"-04:00"', '"-05:00"']


@pytest.mark.parametrize(
    ("session_zone", "offset"), [("UTC", "+00:00"), ("Asia/Tokyo", "+09:00"), ("UTC-05:30", "+05:30")]
)
def test_a_timestamp_keeps_the_sessions_offset(run, pg, monkeypatch, session_zone, offset):
    monkeypatch.setenv("PGTZ", session_zone)
    sql = "SELECT date_trunc('month', date '2027-03-15') AS month"
    [mail] = run(sql)
    first = f"2027-03-01 00:00:00{offset}"
    assert csv_of(mail)[1] == [first]
    assert first in text_of(mail) and first in html_of(mail)
    [cell] = book_of(run(sql, max_tries=1, attachment="r.xlsx")[0]).active[2]
    assert cell.value == datetime(2027, 3, 1)
    assert cell.number_format.endswith(f'"{offset}"')


def test_postgres_looks_readers_up_in_the_sessions_zone(run, pg):
    on_duty = f"SELECT '{BOB}' WHERE timestamptz '2027-03-02 02:30Z'::date = date '2027-03-02'"
    assert [one.recipients for one in run("SELECT 1", to=SqlRecipients("dw", on_duty))] == [[BOB]]


def test_postgres_gives_all_rows_and_a_header_for_none(run, pg):
    sql = "SELECT n FROM generate_series(1, %(last)s) AS n"
    assert csv_of(run(sql, parameters={"last": 2500})[0])[1:] == [[str(n)] for n in range(1, 2501)]
    assert csv_of(run(sql, max_tries=1, parameters={"last": 0})[0]) == [["n"]]


def test_postgres_is_read_no_further_than_the_limit(run, pg):
    """A driver that brought the whole result over would meet the division by zero."""
    with pytest.raises(AirflowFailException, match="max_rows=10 rows"):
        run("SELECT 1 / (5000 - n) FROM generate_series(1, 5000) AS n", max_rows=10)
    assert pg.execute("postgres", "SELECT query FROM pg_stat_activity WHERE state ~ 'in transaction'") == []


def test_an_error_half_way_sends_nothing(run, pg, mailbox):
    with pytest.raises(Exception, match="division by zero"):
        run("SELECT 1 / (5000 - n) FROM generate_series(1, 5000) AS n", attachment="r.xlsx")
    assert mailbox.messages == []


NUMBER = [tds.Column("n", tds.Integer())]


@pytest.mark.parametrize("count", [0, 3, 1000, 1001])
def test_sql_server(run, mssql, count):
    columns = [*NUMBER, tds.Column("", tds.NVarChar()), tds.Column("at", tds.DateTime())]
    mssql(tds.QueryResult(columns, [[n, "Перечень", datetime(2027, 3, 1, 8)] for n in range(count)]))
    assert csv_of(run("SELECT * FROM t")[0]) == [
        ["n", "", "at"],
        *([str(n), "Перечень", "2027-03-01 08:00:00"] for n in range(count)),
    ]


@pytest.mark.parametrize("count", [0, 3, 1000])
def test_sql_server_second_result_is_neither_mixed_in_nor_dropped(run, mssql, mailbox, count):
    second = tds.QueryResult(NUMBER, [[-1]])
    mssql(tds.QueryResult(NUMBER, [[n] for n in range(count)], following=(second,)))
    with pytest.raises(ValueError, match="several results"):
        run("SELECT n FROM t; SELECT -1")
    assert mailbox.messages == []


def test_sql_server_error_after_the_rows_sends_nothing(run, mssql, mailbox):
    failure = tds.QueryResult([], [], error=tds.QueryError("the load is incomplete", number=50000))
    mssql(tds.QueryResult(NUMBER, [[1]], following=(failure,)))
    with pytest.raises(Exception, match="the load is incomplete"):
        run("SELECT n FROM t; THROW 50000, 'the load is incomplete', 1")
    assert mailbox.messages == []


def test_sheets_have_a_header_and_fitted_columns(run):
    sheets = {
        "Ventes été": f"SELECT 1 AS n, '{'w' * 30}' AS t, '{'w' * 300}'",
        "Empty": "SELECT 1 AS n WHERE 0",
    }
    (mail,) = run(sheets, attachment="r.xlsx", if_empty="skip")
    book = book_of(mail)
    assert book.sheetnames == ["Ventes été", "Empty"]
    assert list(book["Empty"].values) == [("n",)]
    sheet = book.active
    assert (sheet["A1"].font.bold, sheet.freeze_panes, sheet.auto_filter.ref) == (True, "A2", "A1:C2")
    assert [int(sheet.column_dimensions[letter].width) for letter in "ABC"] == [8, 34, 60]
    assert "- Ventes été: 1 row\n- Empty: no rows" in text_of(mail)


CELLS = (
    st.text(min_size=1)
    | st.text("\x00\x01\r\n\t _x0<&\ufffe", min_size=1)
    | st.integers()
    | st.decimals(allow_nan=False, allow_infinity=False)
    | st.dates()
)


@pytest.mark.slow
@settings(max_examples=25)
@given(values=st.lists(CELLS, min_size=10, max_size=40))
def test_any_value_reads_back_from_a_workbook(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("book") / "r.xlsx"
    result = QueryResult("R", ["v"], [[value] for value in values])
    write_results(path, path.name, [result], max_rows=100, max_mb=1)
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0)
    cells = [row[0] for row in sheet.to_python()[1:]]
    for value, cell in zip(values, cells, strict=True):
        if isinstance(value, str):
            assert cell.replace("_xFFFE_", "\ufffe") == value  # the reader leaves this escape alone
        elif isinstance(value, date):
            assert str(cell) == str(value)
        elif isinstance(cell, str) or isinstance(value, int):
            assert Decimal(str(cell)) == value
        else:
            assert cell == float(value)
            assert abs(Decimal(f"{cell:.15g}") - value) < Decimal("0.01")  # Excel keeps 15 digits


@given(data=st.data(), width=st.integers(1, 3))
def test_csv_is_quoted_as_the_standard_library_does(tmp_path_factory, data, width):
    field = st.sampled_from(["", '"', ",", "\n"]) | st.text(',"\r\n\t\x00\\; é', max_size=3).map("a{}".format)
    lines = data.draw(st.lists(st.lists(field, min_size=width, max_size=width), min_size=1, max_size=4))
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    write_results(path, path.name, [QueryResult("R", lines[0], lines[1:])], max_rows=3, max_mb=1)
    expected = io.StringIO(newline="")
    csv.writer(expected).writerows(lines)
    assert path.read_bytes() == expected.getvalue().encode("utf-8-sig")


def test_an_average_is_a_number_however_long_its_fraction(run, pg):
    values = "(VALUES (1, 1), (1, 2), (2, 1), (2, 1), (2, 2)) AS t (g, n)"
    [mail] = run(f"SELECT avg(n) FROM {values} GROUP BY g ORDER BY g", attachment="r.xlsx")
    assert list(book_of(mail).active.values)[1:] == [(3 / 2,), (4 / 3,)]


@pytest.mark.parametrize(
    ("value", "cell", "pattern"),
    [
        (Decimal("1234567890123.456789"), 1234567890123.456789, "0.00"),
        (Decimal("12345678901234.56"), "12345678901234.56", "@"),
        (Decimal("123456789012345.00"), 123456789012345, "0"),
        (Decimal("0.000012345678901234567"), 0.000012345678901234567, "0." + "0" * 19),
        (123456789012.0, 123456789012, "0"),
        (-123456789012.25, -123456789012.25, "0.00"),
        (0.1 + 0.2, 0.1 + 0.2, "General"),
    ],
)
def test_long_numbers_in_a_workbook(tmp_path, value, cell, pattern):
    path = tmp_path / "r.xlsx"
    write_results(path, path.name, [QueryResult("R", ["v"], [[value]])], max_rows=1, max_mb=1)
    written = openpyxl.load_workbook(path).active["A2"]
    assert (written.value, written.number_format) == (cell, pattern)


def test_the_last_instant_of_a_day_is_not_shown_as_the_next_day(tmp_path):
    path, row = tmp_path / "r.xlsx", [datetime.combine(date(2027, 3, 31), time.max), time.max]
    write_results(path, path.name, [QueryResult("R", ["at", "time"], [row])], max_rows=1, max_mb=1)
    cells = openpyxl.load_workbook(path).active[2]  # Like a spreadsheet, it rounds to milliseconds.
    assert [cell.value for cell in cells] == [value.replace(microsecond=999_000) for value in row]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("pos_x1_y", "pos_x005F_x1_y"),
        ("_x00a_", "_x005F_x00a_"),
        ("_x64\x02", "_x005F_x64_x0002_"),
        ("a_x5f_b", "a_x005F_x5f_b"),
        ("pos_x1", "pos_x1"),
        ("size_x64_a", "size_x64_a"),
    ],
)
def test_text_that_libreoffice_would_decode_is_escaped(tmp_path, text, stored):
    path = tmp_path / "r.xlsx"
    write_results(path, path.name, [QueryResult("R", ["v"], [[text]])], max_rows=1, max_mb=1)
    with zipfile.ZipFile(path) as book:
        assert f">{stored}</t>" in book.read("xl/worksheets/sheet1.xml").decode()
    assert CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()[1] == [text]


def test_a_column_may_change_its_type_at_any_row(run):
    sql = counting(2500, "CASE n WHEN 1500 THEN '=x' WHEN 2001 THEN NULL WHEN 2400 THEN 0.5 ELSE n END, 1")
    odd = {1500: "=x", 2001: None, 2400: 0.5}
    sheet = book_of(run(sql, attachment="r.xlsx")[0]).active
    assert list(sheet.values)[1:] == [(odd.get(n, n), 1) for n in range(1, 2501)]
    odd = {1500: "'=x", 2001: "", 2400: "0.5"}
    assert csv_of(run(sql, max_tries=1)[0])[1:] == [[odd.get(n, str(n)), "1"] for n in range(1, 2501)]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT 1 AS n FROM salse", "no such table: salse"),
        (counting(2500, "CASE n WHEN 2400 THEN json('{') ELSE 1 END AS n"), "malformed JSON"),
    ],
    ids=["at once", "after some rows"],
)
@pytest.mark.parametrize("burst", [{}, {"burst": "n", "to": {"1": ANN}}], ids=["whole", "burst"])
def test_a_failed_query_names_its_sheet(run, mailbox, caplog, sql, cause, burst):
    with pytest.raises(sqlite3.OperationalError, match=cause):
        run({"Good": "SELECT 1 AS n", "Other": sql, "Last": "SELECT 1 AS n"}, attachment="r.xlsx", **burst)
    assert f"The sheet 'Other' failed: {cause}" in caplog.text
    assert mailbox.messages == []


def test_a_sheet_called_history_is_renamed(run):
    [mail] = run({"history": "SELECT 1", "Now": "SELECT 2"}, attachment="r.xlsx")
    assert book_of(mail).sheetnames == ["history (1)", "Now"]


def test_empty_results(run, mailbox):
    with pytest.raises(AirflowSkipException):
        run("SELECT 1 AS n WHERE 0", if_empty="skip")
    assert mailbox.messages == []
    (mail,) = run("SELECT 1 AS n WHERE 0")
    assert (csv_of(mail), text_of(mail)) == ([["n"]], "results.csv is attached, with no rows.\n")


@pytest.mark.parametrize(
    ("sql", "arguments", "message"),
    [
        (counting(11), {"max_rows": 10}, "more than max_rows=10 rows"),
        (counting(10**9), {"max_attachment_mb": 0.01}, "larger than max_attachment_mb=0.01"),
        (counting(40, f"'{'é' * 200}'"), {"max_attachment_mb": 0.01}, "larger than"),
        (counting(5), {"attachment": "r.xlsx", "max_attachment_mb": 0.001}, "larger than"),
        (
            "SELECT hex(zeroblob(16384)) AS t",
            {"attachment": "r.xlsx"},
            "'t' of row 1 has more than the 32,767",
        ),
    ],
)
def test_past_a_limit_nothing_is_sent(run, mailbox, sql, arguments, message):
    with pytest.raises(AirflowFailException, match=message):
        run(sql, **arguments)
    assert mailbox.messages == []


def test_the_last_row_within_each_limit_is_sent(run, monkeypatch):
    monkeypatch.setattr(workbook, "EXCEL_ROWS", 11)
    (mail,) = run(counting(10), attachment="r.xlsx", max_rows=10)
    assert book_of(mail).active["A11"].value == 10
    assert zipfile.ZipFile(io.BytesIO(file_of(mail))).testzip() is None
    with pytest.raises(AirflowFailException, match="more than Excel's 11 rows"):
        run(counting(11), max_tries=1, attachment="r.xlsx")


def test_a_file_of_several_pieces_arrives_whole(run):
    (mail,) = run(counting(2500, "n, hex(zeroblob(400))"))
    assert csv_of(mail)[1:] == [[str(n), "0" * 800] for n in range(1, 2501)]
    assert not any(part.defects for part in mail.walk())


def test_sql_that_is_no_query_changes_nothing(run, sqlite):
    sqlite.load("sales")
    with pytest.raises(ValueError, match="must be a query"):
        run("DELETE FROM load_log")
    assert len(sqlite.execute("SELECT * FROM load_log")) == 1


def test_a_retry_mails_only_the_rest_and_a_clear_mails_all(run, mailbox, receipts):
    mailbox.refused[BOB] = "550 No such user"
    with pytest.raises(RuntimeError, match=r"Not sent to bob@example\.com: .*No such user"):
        run("SELECT 1", to=[ANN, BOB, CAT])
    assert [mail.recipients for mail in mailbox.messages] == [[ANN], [CAT]]
    assert receipts[-1] == MailReceipts([ANN, BOB, CAT], got=[ANN, CAT], missed=[BOB])
    mailbox.refused.clear()
    retried = run("SELECT 1 WHERE 0", to=[ANN, BOB, CAT], if_empty="skip")
    assert [mail.recipients for mail in retried] == [[BOB]]
    assert run("SELECT 1", to=[ANN, BOB, CAT]) == []
    assert len(run("SELECT 1", max_tries=3, to=[ANN, BOB, CAT])) == 3
    assert len({mail["Message-ID"] for mail in mailbox.messages}) == 6
    assert receipts[-1] == MailReceipts([ANN, BOB, CAT], got=[ANN, BOB, CAT], had=[ANN, BOB, CAT])


def test_version_1_of_the_record_opens(run, store):
    store["delayjobs_sent_0"] = {"version": 1, "entries": [{"to": "ann@example.com", "max_tries": 2}]}
    assert [mail.recipients for mail in run("SELECT 1", max_tries=2, to=[ANN, BOB])] == [[BOB]]


def test_an_outage_is_waited_out_off_the_worker_and_then_fails_the_try(run, mailbox, monkeypatch):
    mailbox.stop()
    with pytest.raises(TaskDeferred):
        run("SELECT 1", to=[ANN, BOB])
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.RETRY_WINDOW", timedelta(microseconds=1)
    )
    with pytest.raises(RuntimeError, match=f"Not sent to {ANN}, {BOB}: SMTP connection 'smtp_default'"):
        run("SELECT 1", to=[ANN, BOB])


@pytest.mark.slow
def test_a_throttling_server_gets_all_mails_from_one_query(run, mailbox, monkeypatch):
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.RETRY_DELAYS", (timedelta(seconds=0.1),) * 2
    )
    monkeypatch.setattr("airflow_delayjobs.messaging.transport.send_loop.RETRY_WINDOW", timedelta(seconds=2))
    mailbox.limit = (5, 0.15)
    readers = [f"reader{number}@example.com" for number in range(150)]
    mails = run("SELECT random()", to=readers)
    assert [mail.recipients[0] for mail in mails] == readers
    assert len({file_of(mail) for mail in mails}) == 1


def test_a_throttled_task_leaves_its_worker_before_its_timeout(run, mailbox):
    mailbox.limit = (1, 60)
    with pytest.raises(TaskDeferred):
        run("SELECT 1", to=[ANN, BOB], execution_timeout=timedelta(seconds=20))
    mailbox.limit = None
    assert [mail.recipients for mail in run("SELECT 1", to=[ANN, BOB])] == [[BOB]]


def test_only_a_query_is_looked_up_as_a_file(run, tmp_path):
    (tmp_path / "sales.sql").write_text("SELECT :name AS name")
    (tmp_path / "it's {{ me }}.sql").write_text("SELECT 'bob@' || :domain")
    (mail, *others) = run(
        {"Sales": "sales.sql"},
        parameters={"name": "sales.sql"},
        subject="Result of sales.sql",
        body="sales.sql",
        attachment="{{ 'sales.sql' }}.csv",
        to=[ANN, "{{ 'cat' }}@example.sql", SqlRecipients("dw", "it's {{ me }}.sql", {"domain": "x.sql"})],
    )
    assert (mail["Subject"], csv_of(mail)) == ("Result of sales.sql", [["name"], ["sales.sql"]])
    assert text_of(mail).startswith("sales.sql\n")
    assert [mail.recipients for mail in others] == [["cat@example.sql"], ["bob@x.sql"]]


def test_a_bad_address_in_a_table_costs_the_others_nothing(run, sqlite, mailbox):
    readers = SqlRecipients("dw", "SELECT source FROM load_log")
    with pytest.raises(RuntimeError, match="names nobody"):
        run("SELECT 1", to=readers)
    sqlite.load("bob at example")
    sqlite.load(ANN)
    with pytest.raises(RuntimeError, match="'bob at example' is not a mail address"):
        run("SELECT 1", to=readers)
    assert [mail.recipients for mail in mailbox.messages] == [[ANN]]


GOOD = {"task_id": "mail", "conn_id": "dw", "sql": "SELECT 1", "to": ANN, "subject": "Result"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sql": " "}, "sql=' '"),
        ({"sql": {}}, "names no sheet"),
        ({"sql": {"A": "SELECT 1", "B": "SELECT 2"}}, "End its name in .xlsx"),
        ({"sql": {"A": "SELECT 1", "a": "SELECT 2"}, "attachment": "r.xlsx"}, "ignores case"),
        ({"sql": {"2027/03": "SELECT 1"}}, "sheet name '2027/03'"),
        ({"sql": {"x" * 32: "SELECT 1"}}, "1 to 31 characters"),
        ({"attachment": "r.pdf"}, r"ends in \.csv or \.xlsx"),
        ({"attachment": "{{ run_date }}.pdf"}, r"ends in \.csv or \.xlsx"),
        ({"to": "ann"}, "not a mail address"),
        ({"from_email": "desk"}, "from_email"),
        ({"subject": ""}, "subject=''"),
        ({"if_empty": "fail"}, "'send' or 'skip'"),
        ({"max_rows": 0}, "max_rows=0"),
        ({"max_attachment_mb": "5"}, "max_attachment_mb='5'"),
    ],
)
def test_bad_arguments_fail_when_the_dag_is_parsed(arguments, message):
    with pytest.raises(ValueError, match=message):
        QueryEmailOperator(**GOOD | arguments)


def test_every_connection_is_in_a_template_field():
    task = QueryEmailOperator(**GOOD | {"to": SqlRecipients("hr", "SELECT 1"), "save_to": "s3://aws@b/c"})
    named = [getattr(task, name) for name in task.template_fields if name.endswith(("conn_id", "conn_ids"))]
    assert named == ["dw", "aws", "smtp_default", ["hr"]]

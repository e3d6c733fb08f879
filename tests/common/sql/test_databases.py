"""The sensor's check, through each real driver.

Set DELAYJOBS_TEST_MSSQL to an Airflow connection (URI or JSON) to run these against a real SQL Server too.
"""

import dataclasses
import json
import os
import re
import threading
from datetime import date, timedelta

import pytest
from airflow.sdk import DAG, Connection
from pysqlbridge.catalog import Catalog
from pysqlbridge.logins import Login, LoginStore
from pysqlbridge.server import BridgeServer

from airflow_delayjobs import DataReadySensor
from airflow_delayjobs.common.sql.query import sql_hook, stream_rows
from dev.support import HOST, free_port, wait_for

POSTGRES = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("postgres", "psycopg2")]
MSSQL = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("emulated_mssql", "real_mssql")]
SERVERS = [*POSTGRES, *MSSQL]


@pytest.fixture(scope="module")
def bridge():
    logins = LoginStore([Login("reader", "secret", False)])
    catalog, release = Catalog(), threading.Event()

    def answer(query):
        if delay := re.match(r"WAITFOR DELAY '00:00:(\d+)'; (.*)", query.sql):
            release.wait(int(delay[1]))
            query = dataclasses.replace(query, sql=delay[2])
        return catalog.answer(query)

    with BridgeServer(HOST, 0, query_handler=answer, logins=logins) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield {
            "conn_type": "mssql",
            "host": HOST,
            "port": server.address[1],
            "login": "reader",
            "password": "secret",
        }
        release.set()
        server.shutdown()


@pytest.fixture(params=["sqlite", *SERVERS])
def database(request, monkeypatch, tmp_path):
    """Points the connection ``dw`` at a database. Call it to change the connection's fields."""
    kind = request.param
    if kind == "sqlite":
        fields = {"conn_type": "sqlite", "host": str(tmp_path / "dw.db")}
    elif kind == "emulated_mssql":
        fields = request.getfixturevalue("bridge")
    elif kind == "real_mssql":
        text = os.environ.get("DELAYJOBS_TEST_MSSQL") or pytest.skip("DELAYJOBS_TEST_MSSQL is not set")
        parsed = text.startswith("{")
        fields = json.loads(text if parsed else Connection.from_uri(text, conn_id="dw").as_json())
    else:
        cluster = request.getfixturevalue("postgres")
        fields = {"conn_type": "postgres", "host": HOST, "port": cluster.port}
        fields |= dict.fromkeys(("login", "password", "schema"), "postgres")
        monkeypatch.setattr("airflow.providers.postgres.hooks.postgres.USE_PSYCOPG3", kind == "postgres")

    def point(**changes):
        monkeypatch.setenv("AIRFLOW_CONN_DW", json.dumps(fields | changes))

    point.kind = kind
    point()
    return point


def check(sql, seconds=20, **arguments):
    sensor = DataReadySensor(task_id="wait", conn_id="dw", sql=sql, **arguments)
    return sensor.check({"dag": DAG("d")}, seconds)


@pytest.mark.parametrize(
    ("cell", "truth"),
    [
        *[(cell, True) for cell in ("1", "-3", "0.5", "'12'", "'Y'", "' yes '", "'TRUE'")],
        *[(cell, False) for cell in ("0", "'0'", "CAST(0 AS DECIMAL(5, 2))", "'0.00'", "'N'", "'false'")],
        *[(cell, None) for cell in ("NULL", "''", "1 WHERE 1 = 0")],
    ],
)
def test_the_first_cell_is_judged(database, cell, truth):
    assert check(f"SELECT {cell}").ready is (truth is True)
    assert check(f"SELECT {cell}", ready_when="false").ready is (truth is False)


def test_bits(database):
    bit = "X'0{}'" if database.kind == "sqlite" else "CAST({} AS BIT)"
    assert [check(f"SELECT {bit.format(value)}").ready for value in (0, 1)] == [False, True]


def test_a_row_that_starts_with_null_is_still_a_row(database):
    ready = {
        when: check("SELECT NULL, 'x'", ready_when=when).ready
        for when in ("true", "false", "rows", "no_rows")
    }
    assert ready == {"true": False, "false": False, "rows": True, "no_rows": False}
    assert check("SELECT 1 WHERE 1 = 0", ready_when="no_rows").ready
    assert not check("SELECT 1 WHERE 1 = 0", ready_when="rows").ready


@pytest.mark.parametrize("cell", ["'RUNNING'", "CURRENT_TIMESTAMP", "'NaN'", "'2026-12-30'"])
def test_a_cell_that_is_no_answer_says_how_to_mend_the_query(database, cell):
    with pytest.raises(Exception, match=r"neither a number nor a yes/no word.*COUNT"):
        check(f"SELECT {cell}")


def test_parameters_stay_text(database):
    mark = ":name" if database.kind == "sqlite" else "%(name)s"
    assert check(f"SELECT {mark}", parameters={"name": "O'Neil; --"}, ready_when="rows").value == "O'Neil; --"


@pytest.mark.parametrize(
    "sql", ["SELECT COUNT(*) FROM connection_refused_timed_out", "SELEKT 1", "-- nothing"]
)
def test_bad_sql_is_raised(database, sql):
    with pytest.raises(Exception) as raised:
        check(sql, ready_when="no_rows")
    assert type(raised.value).__name__.endswith(("Error", "UndefinedTable"))


@pytest.mark.parametrize("database", SERVERS, indirect=True)
def test_a_wrong_password_is_raised_and_a_closed_port_is_waited_out(database):
    database(password="wrong")
    with pytest.raises(Exception, match=r"(?i)password|login"):
        check("SELECT 1")
    database(host=HOST, port=free_port())
    answer = check("SELECT 1")
    assert not answer.ready and answer.problem


@pytest.mark.parametrize("database", SERVERS, indirect=True)
def test_rows_as_dicts(database):
    database(extra={"as_dict": True} if "mssql" in database.kind else {"cursor": "dictcursor"})
    assert check("SELECT 7, 0 AS other").value == 7


def test_a_slow_query_is_given_up(database):
    endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT COUNT(*) FROM c"
    answer = check("WAITFOR DELAY '00:00:30'; SELECT 1" if "mssql" in database.kind else endless, seconds=1)
    assert not answer.ready and answer.problem
    wait_for(lambda: "delayjobs" not in [thread.name for thread in threading.enumerate()], "its end", 10)


@pytest.mark.parametrize("database", ["emulated_mssql", "real_mssql"], indirect=True)
def test_a_time_limit_is_one_querys_own(database):
    slow = "WAITFOR DELAY '00:00:03'; SELECT 1"
    others = sql_hook("dw").get_conn().cursor()
    assert check(slow, seconds=1).problem
    others.execute(slow)
    assert others.fetchall() == [(1,)]
    with pytest.raises(Exception, match=r"(?i)EOF|dead|read from"), stream_rows("dw", slow, None, 1):
        pass


@pytest.mark.parametrize("database", POSTGRES, indirect=True)
def test_a_blocked_query_is_cancelled_on_the_server(database, postgres):
    postgres.execute("postgres", "CREATE TABLE IF NOT EXISTS locked (x int)")
    with postgres.connect("postgres") as holder:
        holder.execute("BEGIN; LOCK TABLE locked")
        assert check("SELECT COUNT(*) FROM locked", seconds=1).problem == "the database took over 1 second"
        wait_for(
            lambda: not postgres.execute("postgres", "SELECT 1 FROM pg_locks WHERE NOT granted"), "it", 5
        )


@pytest.mark.parametrize("database", ["sqlite", *POSTGRES], indirect=True)
def test_one_row_is_fetched_not_the_table(database):
    assert check("WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c").value == 1


@pytest.mark.parametrize(
    "sql", ["\ufeffSELECT 7", "\ufeff-- load\r\nSELECT * FROM (\ufeffSELECT 7 AS n) AS t"]
)
def test_a_byte_order_mark_is_no_part_of_the_sql(database, sql):
    assert check(sql).value == 7
    with stream_rows("dw", sql, None) as (_, rows):
        assert list(rows) == [(7,)]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize("sql", ["DROP TABLE kept", "WITH c AS (SELECT 1) DELETE FROM kept"])
def test_sqlite_commits_nothing(database, sql):
    sql_hook("dw").run(["CREATE TABLE kept (x)", "INSERT INTO kept VALUES (7)"])
    with pytest.raises(ValueError, match="must be a query"):
        check(sql)
    assert check("SELECT x FROM kept").value == 7


EXACT = {
    "age(date '2027-02-16', date '2027-01-01')": "1 mon 15 days",
    "'-1 year 2 hours'::interval": "-1 years +02:00:00",
    "'45 days 00:00:01.5'::interval": timedelta(days=45, seconds=1.5),
    "'-1 day 2 hours'::interval": timedelta(hours=-22),
    "'infinity'::date": "infinity",
    "'-infinity'::timestamp": "-infinity",
    "'infinity'::timestamptz": "infinity",
    "'0044-03-15 BC'::date": "0044-03-15 BC",
    "'10000-01-01'::date": "10000-01-01",
    "'9999-12-31'::date": date.max,
    "'24:00'::time": "24:00:00",
    "NULL::date": None,
    "ARRAY['infinity', '2027-03-01', NULL]::date[]": ["infinity", date(2027, 3, 1), None],
    "ARRAY['1 mon']::interval[]": ["1 mon"],
}


@pytest.mark.parametrize("database", POSTGRES, indirect=True)
def test_what_python_cannot_hold_comes_as_postgresqls_text(database):
    with stream_rows("dw", f"SELECT {', '.join(EXACT)}", None) as (_, rows):
        assert list(rows) == [tuple(EXACT.values())]
    assert check("SELECT 'infinity'::date", ready_when="rows").value == "infinity"


def test_an_unknown_connection_is_raised():
    with pytest.raises(Exception, match="isn't defined"):
        check("SELECT 1")

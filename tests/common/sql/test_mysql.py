"""MySQL's three drivers, against a real MariaDB."""

import json
import sys
from datetime import date, datetime
from decimal import Decimal

import pytest
from airflow.sdk import DAG

from airflow_delayjobs import DataReadySensor
from airflow_delayjobs.common.sql.query import stream_rows
from dev.mariadb import PASSWORD, USER
from dev.support import HOST, free_port, wait_for

pytest.importorskip(
    "airflow.providers.mysql", reason="The mysql provider is not installed: it needs libmariadb-dev"
)

SCHEMA = [
    "CREATE TABLE loads (n int) ENGINE=InnoDB",
    "INSERT INTO loads VALUES (7)",
    "CREATE PROCEDURE one() SELECT seq FROM seq_1_to_2000",
    "CREATE PROCEDURE two() BEGIN SELECT 1; SELECT 2; END",
    "CREATE PROCEDURE fails() BEGIN SELECT 1; SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'half done'; END",
]


@pytest.fixture(scope="module")
def server(mariadb):
    mariadb.create("dw")
    for statement in SCHEMA:
        mariadb.execute("dw", statement)
    return mariadb


@pytest.fixture(autouse=True, params=["mysqlclient", "mysql-connector-python", "pymysql"])
def connect(request, server, monkeypatch):
    """Point the connection ``dw`` at the server. Call it to change the connection's fields."""
    client = request.param
    if client == "pymysql":  # as pymysql.install_as_MySQLdb() does
        client = "mysqlclient"
        monkeypatch.setitem(sys.modules, "MySQLdb", pytest.importorskip("pymysql"))

    def point(extra=None, **changes):
        fields = {"host": HOST, "port": server.port, "login": USER, "password": PASSWORD, "schema": "dw"}
        fields |= {"conn_type": "mysql", "extra": {"client": client, **(extra or {})}, **changes}
        monkeypatch.setenv("AIRFLOW_CONN_DW", json.dumps(fields))

    point()
    return point


def check(sql, seconds=20, **arguments):
    return DataReadySensor(task_id="wait", conn_id="dw", sql=sql, **arguments).check(
        {"dag": DAG("d")}, seconds
    )


def read(sql, parameters=None, seconds=None):
    with stream_rows("dw", sql, parameters, seconds) as (columns, rows):
        return columns, list(rows)


def wait_until_idle(server):
    sessions = "SELECT info FROM information_schema.processlist WHERE db = 'dw'"
    wait_for(lambda: not server.execute(None, sessions), "the query's end", 5, 0.05)


def test_values_keep_their_types():
    sql = "SELECT 1.50 AS a, DATE '2027-03-01' AS a, TIMESTAMP '2027-03-01 08:30:00' AS c, %(name)s AS d"
    row = (Decimal("1.50"), date(2027, 3, 1), datetime(2027, 3, 1, 8, 30), "O'Neil; --é")
    assert read(sql, {"name": row[3]}) == (["a", "a", "c", "d"], [row])
    assert [check(f"SELECT COUNT(*) FROM loads WHERE n = {n}").ready for n in (7, 8)] == [True, False]


def test_a_timed_out_query_is_killed_on_the_server(server):
    slow = "SELECT SUM(CRC32(seq)) FROM seq_1_to_10000000000"
    assert check(slow, seconds=0.5).problem.startswith("the database took over")
    wait_until_idle(server)
    with pytest.raises(Exception, match=r"(?i)cancelled|interrupted"):
        read("SELECT SLEEP(20)", seconds=0.3)
    wait_until_idle(server)


def test_a_check_does_not_read_the_whole_result(server):
    assert check("SELECT seq FROM seq_1_to_10000000000", seconds=5).value == 1
    wait_until_idle(server)


def test_a_procedure_may_give_one_result():
    assert read("CALL one()") == (["seq"], [(n,) for n in range(1, 2001)])
    assert check("CALL one()").value == 1


@pytest.mark.parametrize("run", [read, check])
def test_what_follows_the_first_result_is_not_dropped(run):
    with pytest.raises(ValueError, match="several results"):
        run("CALL two()")
    with pytest.raises(Exception, match="half done"):
        run("CALL fails()")


@pytest.mark.parametrize("run", [read, check])
def test_only_a_mail_is_advised_to_use_sheets(run):
    with pytest.raises(ValueError, match="several results") as raised:
        run("CALL two()")
    assert ("sheet names" in str(raised.value)) == (run is read)


def test_a_lock_wait_timeout_is_an_outage(server, connect):
    connect(extra={"init_command": "SET lock_wait_timeout = 0"})
    with server.connect("dw") as holder:
        holder.query("LOCK TABLES loads WRITE")
        assert "Lock wait timeout" in check("SELECT n FROM loads").problem


def test_mistakes_are_raised_and_a_closed_port_is_an_outage(connect):
    with pytest.raises(Exception, match="doesn't exist"):
        check("SELECT 1 FROM `connection refused`")
    connect(password="wrong")
    with pytest.raises(Exception, match=r"Could not log in.*Access denied"):
        check("SELECT 1")
    connect(port=free_port())
    assert "connect" in check("SELECT 1").problem


def test_nothing_is_committed(server):
    with pytest.raises(ValueError, match="must be a query"):
        check("DELETE FROM loads")
    assert server.execute("dw", "SELECT n FROM loads") == [(7,)]

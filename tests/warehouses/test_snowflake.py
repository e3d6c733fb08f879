"""The snowflake provider and connector, against a stand-in for Snowflake's HTTP API."""

import json
import threading
from datetime import date
from decimal import Decimal
from functools import partial

import pytest
import snowflake.connector

from airflow_delayjobs.common.sql.query import Query
from dev.support import HOST

SESSION = 4711


def failure(code, sqlstate, message):
    return {"success": False, "code": code, "message": message, "data": {"sqlState": sqlstate}}


def result(columns, rows):
    sizes = {"length": None, "precision": 38, "nullable": True}
    rowtype = [{"name": name, "type": kind, "scale": scale, **sizes} for name, kind, scale in columns]
    data = {"queryResultFormat": "json", "rowtype": rowtype, "rowset": rows, "total": len(rows)}
    return {"success": True, "data": data}


class Snowflake:
    def __init__(self):
        self.login = {"success": True, "data": {"token": "t", "masterToken": "m", "sessionId": SESSION}}
        self.reply = result([("N", "fixed", 0)], [["7"]])
        self.slow = False
        self.cancelled = threading.Event()

    def answer(self, method, path, body):
        if "login-request" in path:
            return 200, self.login
        if "abort-request" in path:
            self.cancelled.set()
        if "query-request" not in path:
            return 200, {"success": True}
        if json.loads(body)["sqlText"] == f"SELECT SYSTEM$CANCEL_ALL_QUERIES({SESSION})":
            self.cancelled.set()
        elif self.slow and self.cancelled.wait(20):
            return 200, failure("000604", "57014", "SQL execution canceled")
        return 200, self.reply


@pytest.fixture(autouse=True)
def server(serve, connect, monkeypatch):
    stand_in = Snowflake()
    extra = {"account": "shop", "host": HOST, "port": serve(stand_in.answer)}
    connect(conn_type="snowflake", login="reader", password="dummy", extra=extra)
    # The hook has no setting for the protocol.
    monkeypatch.setattr(snowflake.connector, "connect", partial(snowflake.connector.connect, protocol="http"))
    return stand_in


def test_a_check_and_a_report(server, check, read):
    assert check().value == 7
    server.reply = result([("AMOUNT", "fixed", 2), ("DAY", "date", None)], [["12.50", "31"]])
    assert read() == (["AMOUNT", "DAY"], [(Decimal("12.50"), date(1970, 2, 1))])
    assert not server.cancelled.is_set()


def test_a_timed_out_check_is_cancelled(server, check):
    server.slow = True
    assert "took over" in check(seconds=2).problem
    assert server.cancelled.wait(1)


def test_a_query_that_nobody_waits_for_is_cancelled(server):
    server.slow = True
    query = Query("dw", "SELECT 1", None)
    threading.Timer(2, query.cancel).start()
    with pytest.raises(Exception, match="canceled"), query.stream():
        pass


def test_a_timed_out_report_is_cancelled(server, read):
    server.slow = True
    with pytest.raises(Exception, match="canceled"):
        read(seconds=2)


def test_mistakes_are_raised(server, check):
    server.reply = failure("002003", "42S02", "SQL compilation error")
    with pytest.raises(Exception, match="compilation error"):
        check()
    server.login = failure("390100", "08001", "JWT token is invalid.")
    with pytest.raises(Exception, match="Could not log in"):
        check()

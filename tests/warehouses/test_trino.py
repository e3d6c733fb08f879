"""The trino provider and client, against a stand-in for a coordinator."""

import threading
from datetime import date

import pytest

from airflow_delayjobs.common.sql.query import DatabaseUnavailableError
from dev.support import HOST


def columns(**types):
    return [
        {"name": name, "type": kind, "typeSignature": {"rawType": kind, "arguments": []}}
        for name, kind in types.items()
    ]


class Trino:
    def __init__(self):
        self.page = {"columns": columns(n="bigint"), "data": [[7]]}
        self.endless = False
        self.cancelled = threading.Event()

    def answer(self, method, path, body):
        reply = {"id": "q1", "infoUri": self.url, "stats": {}}
        following = {"nextUri": f"{self.url}/v1/statement/q1"}
        if method == "DELETE":
            self.cancelled.set()
            return 204, b""
        if method == "POST":
            return 200, reply | following
        is_running = self.endless and not self.cancelled.wait(0.05)
        return 200, reply | self.page | (following if is_running else {})


@pytest.fixture(autouse=True)
def server(serve, connect):
    stand_in = Trino()
    port = serve(stand_in.answer)
    stand_in.url = f"http://{HOST}:{port}"
    connect(conn_type="trino", host=HOST, port=port, login="reader")
    return stand_in


def test_a_check_and_a_report(server, check, read):
    assert check().value == 7
    server.page = {"columns": columns(day="date", amount="double"), "data": [["2027-01-02", 12.5]]}
    assert read() == (["day", "amount"], [(date(2027, 1, 2), 12.5)])


@pytest.mark.parametrize("name", ["QUERY_QUEUE_FULL", "NO_NODES_AVAILABLE", "CLUSTER_OUT_OF_MEMORY"])
def test_a_busy_cluster_is_an_outage(server, check, name):
    server.page = {"error": {"errorName": name, "errorType": "INSUFFICIENT_RESOURCES", "message": "Later"}}
    assert name in check().problem


@pytest.mark.parametrize("name", ["TABLE_NOT_FOUND", "EXCEEDED_LOCAL_MEMORY_LIMIT"])
def test_a_mistake_is_raised(server, check, name):
    server.page = {"error": {"errorName": name, "errorType": "USER_ERROR", "message": "QUERY_QUEUE_FULL"}}
    with pytest.raises(Exception, match=name):
        check()


def test_a_timed_out_check_is_cancelled(server, check):
    server.endless, server.page = True, {}
    assert "took over" in check(seconds=1).problem
    assert server.cancelled.wait(5)


def test_a_cancelled_report_is_not_taken_for_complete(server, read):
    server.endless = True
    with pytest.raises(DatabaseUnavailableError, match="cancelled"):
        read(seconds=1)

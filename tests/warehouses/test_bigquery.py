"""The google provider and Google's client, against a stand-in for BigQuery's REST API."""

import json
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import parse_qs, urlsplit

import pytest

from dev.support import HOST

PAGE = 700
EXTRA = {"is_anonymous": True, "project": "shop", "use_legacy_sql": False}


class BigQuery:
    def __init__(self):
        self.columns, self.rows = {"n": "INTEGER"}, [["7"]]
        self.jobs = []
        self.refusal = self.job_error = None
        self.slow = False
        self.accept_seconds = 0
        self.cancelled = threading.Event()

    def answer(self, method, url, body):
        path, query = urlsplit(url).path, parse_qs(urlsplit(url).query)
        if self.refusal:
            status, reason = self.refusal
            return status, {"error": {"code": status, "message": reason, "errors": [{"reason": reason}]}}
        if path.endswith("/cancel"):
            assert query["location"] == ["europe-west2"]
            self.job_error = "stopped"
            self.cancelled.set()
            return 200, {"job": self.job()}
        if method == "POST":
            self.jobs.append(json.loads(body))
            self.cancelled.wait(self.accept_seconds)
        return 200, self.page(query) if "/queries/" in path else self.job()

    def is_running(self):
        return self.slow and not self.cancelled.wait(0.1)

    def job(self):
        status = {"state": "RUNNING" if self.is_running() else "DONE"}
        if self.job_error:
            error = {"reason": self.job_error, "message": self.job_error}
            status |= {"errorResult": error, "errors": [error]}
        reference = self.jobs[-1]["jobReference"] | {"location": "europe-west2"}
        return self.jobs[-1] | {"jobReference": reference, "status": status}

    def page(self, query):
        reply = {"jobReference": self.jobs[-1]["jobReference"], "jobComplete": not self.is_running()}
        start = int(query.get("pageToken", [0])[0])
        end = start + min(int(query.get("maxResults", [PAGE])[0]), PAGE)
        reply["schema"] = {"fields": [{"name": name, "type": kind} for name, kind in self.columns.items()]}
        reply["totalRows"] = str(len(self.rows))
        if end > start:
            reply["rows"] = [{"f": [{"v": cell} for cell in row]} for row in self.rows[start:end]]
        return reply | ({"pageToken": str(end)} if start < end < len(self.rows) else {})

    def last_query(self):
        return self.jobs[-1]["configuration"]["query"]


@pytest.fixture(autouse=True)
def server(serve, connect, monkeypatch):
    stand_in = BigQuery()
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://{HOST}:{serve(stand_in.answer)}")
    connect(conn_type="gcpbigquery", extra=EXTRA)
    return stand_in


@pytest.mark.parametrize("conn_type", ["gcpbigquery", "google_cloud_platform"])
def test_a_check(connect, check, conn_type):
    connect(conn_type=conn_type, extra=EXTRA)
    assert check().value == 7


def test_values_keep_their_types_on_every_page(server, read):
    server.columns = {"at": "TIMESTAMP", "amount": "NUMERIC", "day": "DATE", "n": "INTEGER", "note": "STRING"}
    server.rows = [["1798848000000000", "12.50", "2027-01-02", str(n), None] for n in range(2500)]
    values = (datetime(2027, 1, 2, tzinfo=UTC), Decimal("12.50"), date(2027, 1, 2))
    assert read() == (list(server.columns), [(*values, n, None) for n in range(2500)])


def test_an_empty_result_has_its_columns(server, read, check):
    server.rows = []
    assert read() == (["n"], [])
    assert check(ready_when="no_rows").ready


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (date(2027, 1, 2), "DATE", "2027-01-02"),
        (datetime(2027, 1, 2, 3, tzinfo=UTC), "TIMESTAMP", "2027-01-02 03:00:00+00:00"),
        (datetime(2027, 1, 2, 3), "DATETIME", "2027-01-02T03:00:00.000000"),
        ("O'Neil\\' OR TRUE -- %s", "STRING", "O'Neil\\' OR TRUE -- %s"),
        (Decimal("1.5"), "NUMERIC", "1.5"),
        (Decimal("1.0000000001"), "BIGNUMERIC", "1.0000000001"),
        (True, "BOOL", "true"),
        (10, "INT64", "10"),
    ],
)
def test_a_parameter_is_bound_and_never_pasted(server, read, value, kind, text):
    for mark, parameters in (("%(my day)s", {"my day": value}), ("%s", [value])):
        read(f"SELECT 1 FROM t WHERE a = {mark} AND b LIKE 'x%%'", parameters)
        assert server.last_query()["query"] == "SELECT 1 FROM t WHERE a = @p0 AND b LIKE 'x%'"
        assert server.last_query()["queryParameters"] == [
            {"name": "p0", "parameterType": {"type": kind}, "parameterValue": {"value": text}}
        ]


def test_null_and_list_parameters(server, read):
    read("SELECT %s, %s, x IN UNNEST(%s)", [None, [], ["a'", "b"]])
    assert server.last_query()["query"] == "SELECT NULL, [], x IN UNNEST(@p0)"
    [parameter] = server.last_query()["queryParameters"]
    assert parameter["parameterValue"] == {"arrayValues": [{"value": "a'"}, {"value": "b"}]}


def test_what_cannot_be_bound_is_refused(server, connect, read):
    with pytest.raises(ValueError, match="Remove the quotes"):
        read("SELECT '%(day)s'", {"day": date(2027, 1, 2)})
    with pytest.raises(ValueError, match="no parameter of type dict"):
        read("SELECT %s", [{"a": 1}])
    connect(conn_type="gcpbigquery", extra=EXTRA | {"use_legacy_sql": True})
    with pytest.raises(ValueError, match="use_legacy_sql"):
        read("SELECT %s", [1])
    assert server.jobs == []


def test_the_connections_settings_apply(server, connect, read):
    limit = {"query": {"maximumBytesBilled": "1000"}}
    settings = {
        "api_resource_configs": limit,
        "labels": {"team": "bi"},
        "priority": "BATCH",
        "location": "EU",
    }
    connect(conn_type="gcpbigquery", extra=EXTRA | settings | {"use_legacy_sql": True})
    read("SELECT '5%%'")
    [job] = server.jobs
    assert (job["jobReference"]["location"], job["configuration"]["labels"]) == ("EU", {"team": "bi"})
    expected = {"query": "SELECT '5%%'", "useLegacySql": True, "priority": "BATCH", **limit["query"]}
    assert server.last_query() == expected


@pytest.mark.parametrize(
    "refusal",
    [(429, "tooManyRequests"), (503, "unavailable"), (500, "internalError"), (403, "rateLimitExceeded")],
)
def test_a_busy_service_is_an_outage(server, check, refusal):
    server.refusal = refusal
    assert refusal[1] in check().problem


def test_a_job_that_fails_in_the_backend_is_an_outage(server, check):
    server.job_error = "backendError"
    assert "backendError" in check().problem
    assert len(server.jobs) == 1


@pytest.mark.parametrize("refusal", [(400, "invalidQuery"), (403, "accessDenied"), (404, "notFound")])
def test_a_mistake_is_raised(server, check, refusal):
    server.refusal = refusal
    with pytest.raises(Exception, match=refusal[1]):
        check()


@pytest.mark.parametrize("accept_seconds", [0, 2.5], ids=["running", "accepted after the timeout"])
def test_a_timed_out_check_is_cancelled(server, check, accept_seconds):
    server.slow, server.accept_seconds = True, accept_seconds
    assert "took over" in check(seconds=2).problem
    assert server.cancelled.wait(10)
    assert server.jobs[0]["configuration"]["jobTimeoutMs"] == "2000"


def test_a_timed_out_report_is_cancelled(server, read):
    server.slow = True
    with pytest.raises(Exception, match="stopped"):
        read(seconds=2)
    assert server.cancelled.is_set()

"""RunHistorySensor's arguments and outcomes, and what it makes of a REST API that misbehaves."""

import json
import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Connection

from airflow_delayjobs import RunHistorySensor, run_history
from airflow_delayjobs.readiness.history.model import HistoryError
from airflow_delayjobs.readiness.history.rest_backend import build_base_url
from dev.bench.past_runs import PastRun
from dev.support import HOST, free_port

LOADED = [PastRun(datetime(2026, 1, 15, 3, tzinfo=UTC))]
GATE = {"max_checks": 1, "on_timeout": "skip"}


@pytest.fixture
def sense(run_task):
    """Returns the sensor's state, and its result or error."""

    def run(**arguments):
        errors = []
        task = run_task(
            RunHistorySensor,
            on_failure_callback=lambda context: errors.append(context["exception"]),
            **arguments,
        )
        return task.state, str(errors[0]) if errors else task.xcom_pull(task_ids="ask")

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": "isDueTodaySucessful"}, "Did you mean 'isDueTodaySuccessful'"),
        ({"query": "isCompletedAfter(3)"}, "'3' is not a time"),
        ({"external_dag_id": None}, "external_dag_id="),
        ({"external_task_id": ["a", "b"]}, "external_task_id="),
        ({"negate": "false"}, "negate='false'"),
        ({"window": "09:00..03:00"}, "window ends before"),
        ({"limit": -1}, "limit=-1"),
        ({"until": "soon"}, "until='soon'"),
    ],
)
def test_bad_arguments_fail_when_the_dag_is_parsed(arguments, message):
    with pytest.raises(ValueError, match=message):
        RunHistorySensor(**{"task_id": "wait", "external_dag_id": "load", **arguments})


def test_defaults():
    with DAG("report", default_args={"conn_id": "warehouse"}):
        sensor = RunHistorySensor(task_id="wait", external_dag_id="etl", external_task_id="load")
    assert (sensor.source, sensor.api_conn_id, sensor.mode) == ("etl.load", None, "reschedule")


def test_the_dag_id_may_come_from_another_task():
    with DAG("report"):
        pick = EmptyOperator(task_id="pick")
        assert RunHistorySensor(task_id="wait", external_dag_id=pick.output).upstream_task_ids == {"pick"}


def test_it_passes_at_once_when_the_load_is_there(sense, with_past):
    ready = {"ready": True, "late": False, "checks": 1, "waited_seconds": 0.0, "value": True}
    assert sense(external_dag_id="{{ params.dag }}", params={"dag": with_past(LOADED)}) == ("success", ready)


@pytest.mark.parametrize(
    ("arguments", "state"),
    [
        ({"negate": True}, "skipped"),
        ({"negate": True, "query": "isCompletedTodayWithError"}, "success"),
        ({"query": lambda history: history.last_failed}, "skipped"),
        ({"query": lambda history: history.last_succeeded}, "success"),
        ({"query": lambda history: history.completed}, "failed"),
        ({"window": "04:00"}, "skipped"),
        ({"external_run_id": "manual__*"}, "skipped"),
        ({"external_task_id": "lode", "negate": True}, "failed"),
    ],
)
def test_a_gate(arguments, state, sense, with_past):
    assert sense(external_dag_id=with_past(LOADED), **GATE, **arguments)[0] == state


@pytest.mark.parametrize(("tasks", "state"), [("skipped", "skipped"), (["skipped", "success"], "success")])
def test_a_green_run_counts_only_if_a_task_succeeded(tasks, state, sense, with_past):
    dag_id = with_past([PastRun(LOADED[0].run_after, task=tasks)])
    assert sense(external_dag_id=dag_id, **GATE)[0] == state


def test_it_checks_again_until_the_wait_ends(sense, with_past):
    state, result = sense(
        external_dag_id=with_past([]), poke_interval=0.2, max_checks=3, on_timeout="succeed"
    )
    assert (state, result["ready"], result["checks"], result["value"]) == ("success", False, 3, False)


class Remote(BaseHTTPRequestHandler):
    """Gives the server's ``replies`` first, then acts as an Airflow with one run of every DAG."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.logins.append(self.headers.get("Authorization"))
        reply = self.server.replies.pop(0) if self.server.replies else 200
        moment = "2026-01-15T03:00:00Z"
        run = dict.fromkeys(("run_after", "logical_date", "start_date", "end_date"), moment)
        run |= {
            "dag_run_id": self.server.run_id,
            "run_type": "scheduled",
            "state": "success",
            "task_id": "load",
        }
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("Content-Type", "text/html" if reply == "page" else "application/json")
        self.end_headers()
        while reply == "trickle" and not self.server.ended.wait(0.1):
            self.wfile.write(b" ")
        lists = {"dag_runs": [run], "task_instances": [run], "total_entries": 1}
        self.wfile.write(json.dumps({"access_token": "t0ken", **lists, **run}).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def remote(monkeypatch):
    servers = []

    def start(*replies, tls=None, **fields):
        server = ThreadingHTTPServer((HOST, 0), Remote)
        server.replies, server.logins, server.ended, server.run_id = (
            list(replies),
            [],
            threading.Event(),
            "one",
        )
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        connection = {"conn_type": "http", "host": HOST, "port": server.server_port, "login": "reader"}
        monkeypatch.setenv("AIRFLOW_CONN_REMOTE", json.dumps({**connection, "password": "s3cret", **fields}))
        return server

    yield start
    for server in servers:
        server.ended.set()
        server.shutdown()
        server.server_close()


REMOTE = {"external_dag_id": "load", "api_conn_id": "remote", "poke_interval": 0.1}


@pytest.mark.parametrize("reply", [503, 429, "trickle"])
def test_an_outage_is_waited_out(reply, sense, remote):
    remote(reply)
    state, result = sense(**REMOTE, query_timeout=2, max_checks=2)
    assert (state, result["checks"]) == ("success", 2)


def test_an_unreachable_airflow_is_not_a_no(sense, remote):
    remote(port=free_port())
    state, error = sense(**REMOTE, **GATE, negate=True)
    assert state == "failed"
    assert "unreachable" in error


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([401], "password"),
        ([200, 403], "may read"),
        ([404], "base_url"),
        ([302], "base_url"),
        (["page"], "base_url"),
    ],
)
def test_a_wrong_connection_fails_at_once(replies, message, sense, remote):
    remote(*replies)
    state, error = sense(**REMOTE, max_checks=2)
    assert state == "failed"
    assert message in error
    assert "s3cret" not in error


def test_an_error_after_an_answer_is_waited_out(sense, with_past):
    answers = iter([lambda: False, lambda: 1 / 0, lambda: True])
    state, result = sense(external_dag_id=with_past([]), query=lambda _: next(answers)(), poke_interval=0.1)
    assert (state, result["checks"]) == ("success", 3)


def test_an_expired_token_is_renewed(sense, remote):
    server = remote(200, 200, 401)
    assert sense(**REMOTE, **GATE)[0] == "success"
    assert server.logins == [None, "Bearer t0ken", "Bearer t0ken", None, "Bearer t0ken", "Bearer t0ken"]


def test_a_password_alone_is_a_token(sense, remote):
    server = remote(login=None)
    assert sense(**REMOTE, **GATE)[0] == "success"
    assert set(server.logins) == {"Bearer s3cret"}


def test_certificates_are_checked(sense, remote, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    remote(tls=tls, schema="https")
    assert "not trusted" in sense(**REMOTE, **GATE)[1]
    remote(tls=tls, schema="https", extra={"verify": str(tmp_path / "ca.pem")})
    assert sense(**REMOTE, **GATE)[0] == "success"


def test_a_twin_of_the_asking_run_in_another_airflow_counts(in_task, remote):
    from airflow.sdk import get_current_context

    server = remote()

    def ask():
        server.run_id = get_current_context()["run_id"]
        return run_history(api_conn_id="remote").completed()

    assert in_task(ask) is True


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"host": "https://airflow.example.com/prod/"}, "https://airflow.example.com/prod"),
        ({"host": "https://airflow.example.com/api/v2", "port": 8443}, "https://airflow.example.com:8443/"),
        ({"host": "airflow.example.com", "schema": "https"}, "https://airflow.example.com/"),
        ({"host": "airflow.example.com:8080", "schema": "prod"}, "http://airflow.example.com:8080/prod"),
    ],
)
def test_the_url_of_a_connection(fields, url):
    assert build_base_url(Connection(conn_id="remote", conn_type="http", **fields)) == url


def test_a_connection_with_no_host_is_refused():
    with pytest.raises(HistoryError, match="needs an Airflow's URL"):
        build_base_url(Connection(conn_id="remote", conn_type="http"))

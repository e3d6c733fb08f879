"""The start of ``make ui``, without running a service."""

import contextlib
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from dev import ui
from dev.local_airflow import LocalAirflow
from dev.showroom import ShowroomAirflow


class FirstServiceError(Exception):
    """Stops the start, with the numbers of past runs and of the books' records at that moment."""


@pytest.mark.slow
def test_the_history_is_written_before_any_service_uses_the_database(monkeypatch):
    def count_and_stop(airflow, service):
        with contextlib.closing(sqlite3.connect(airflow.home / "airflow.db")) as database:
            query = "SELECT (SELECT COUNT(*) FROM dag_run), (SELECT COUNT(*) FROM asset_state_store)"
            raise FirstServiceError(*database.execute(query).fetchone())

    monkeypatch.setattr(LocalAirflow, "start", count_and_stop)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(FirstServiceError) as stop:
        ui.main()
    assert min(stop.value.args) > 0


def test_the_scheduler_starts_only_once_the_api_server_responds(tmp_path, monkeypatch):
    statuses, events = [503, 200], []

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            events.append(statuses.pop(0))
            self.send_response(events[-1])
            self.end_headers()

    monkeypatch.setattr(LocalAirflow, "start", lambda airflow, service: events.append(service))
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        ShowroomAirflow(tmp_path, print, port=server.server_port).start("scheduler")
        server.shutdown()
    assert events == [503, 200, "scheduler"]

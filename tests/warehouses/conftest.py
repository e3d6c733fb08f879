"""Real providers and drivers, against stand-ins for their servers. Run with ``make test-warehouses``."""

import gzip
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from airflow.sdk import DAG

from airflow_delayjobs import DataReadySensor
from airflow_delayjobs.common.sql.query import stream_rows
from dev.support import HOST


@pytest.fixture(scope="session", autouse=True)
def only_the_stand_ins():
    """Fail if a driver tries to reach anything but a server of this process, before it has sent a packet."""
    ports, refused = set(), []
    resolve, connect, listen = socket.getaddrinfo, socket.socket.connect, socket.socket.listen

    def recorded_listen(self, *arguments):
        listen(self, *arguments)
        ports.add(self.getsockname()[1])

    def require_stand_in(host, port):
        if host != HOST or port not in ports:
            refused.append((host, port))
            raise PermissionError(f"{host}:{port} is not a stand-in")

    def checked_resolve(host, port, *arguments, **options):
        require_stand_in(host, port)
        return resolve(host, port, *arguments, **options)

    def checked_connect(self, address):
        require_stand_in(*address[:2])
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", checked_resolve)
        patch.setattr(socket.socket, "connect", checked_connect)
        patch.setattr(socket.socket, "listen", recorded_listen)
        patch.setenv("no_proxy", "*")
        patch.setenv("NO_GCE_CHECK", "true")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        yield
    assert refused == []


@pytest.fixture
def serve():
    """Start an HTTP server, and return its port. ``answer(method, path, body)`` gives a status and body."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.headers.get("Content-Encoding") == "gzip":
                    body = gzip.decompress(body)
                status, reply = answer(self.command, self.path, body)
                data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_DELETE = respond

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer((HOST, 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server.server_port

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def connect(monkeypatch):
    """Define the connection ``dw``."""
    return lambda **fields: monkeypatch.setenv("AIRFLOW_CONN_DW", json.dumps(fields))


@pytest.fixture
def check():
    """Run a sensor's check on ``dw``."""

    def run(sql="SELECT n FROM loads", seconds=30, **arguments):
        sensor = DataReadySensor(task_id="wait", conn_id="dw", sql=sql, **arguments)
        return sensor.check({"dag": DAG("d")}, seconds)

    return run


@pytest.fixture
def read():
    """Read a report's columns and rows from ``dw``."""

    def run(sql="SELECT * FROM sales", parameters=None, seconds=None):
        with stream_rows("dw", sql, parameters, seconds) as (columns, rows):
            return columns, list(rows)

    return run

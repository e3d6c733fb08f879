"""Whether the API server is up, asked with the workers' TLS settings."""

import os
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from airflow_delayjobs.common.sdk.task_sdk import api_server_is_up as is_up
from dev.support import HOST, free_port


class Health(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += 1
        self.send_response(self.server.status if self.path == "/execution/health" else 404)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    server = ThreadingHTTPServer((HOST, 0), Health)

    def start(status=200, tls=None):
        server.status, server.asked = status, 0
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"{'https' if tls else 'http'}://{HOST}:{server.server_port}/execution/"
        monkeypatch.setenv("AIRFLOW__CORE__EXECUTION_API_SERVER_URL", url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    with server:
        yield start
        server.shutdown()


@pytest.mark.parametrize(("status", "up"), [(200, True), (503, False)])
def test_it_is_asked_once(serve, status, up, monkeypatch):
    server = serve(status)
    assert (is_up(), server.asked) == (up, 1)
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTION_API_SERVER_URL", f"http://{HOST}:{free_port()}/execution/")
    assert not is_up()


@pytest.mark.parametrize("settings", [["SSL_CERT"], ["SSL_CA_FILE", "CLIENT_SSL_CERT", "CLIENT_SSL_KEY"]])
def test_a_private_authority_is_trusted_as_workers_trust_it(serve, tmp_path, settings):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(tls)
    if "CLIENT_SSL_CERT" in settings:
        authority.configure_trust(tls)
        tls.verify_mode = ssl.CERT_REQUIRED
    worker = authority.issue_cert("worker").private_key_and_cert_chain_pem
    for name in settings:
        (worker if "CLIENT" in name else authority.cert_pem).write_to_path(tmp_path / name)
    serve(tls=tls)
    assert not is_up()
    # Airflow reads these settings on import.
    env = os.environ | {f"AIRFLOW__API__{name}": str(tmp_path / name) for name in settings}
    code = "from airflow_delayjobs.common.sdk.task_sdk import api_server_is_up as is_up; assert is_up()"
    subprocess.run([sys.executable, "-c", code], env=env, check=True)

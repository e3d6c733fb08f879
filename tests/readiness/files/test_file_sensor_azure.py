"""FileReadySensor against a stand-in for Azure's listings, on loopback. Needs Azure's provider."""

import json
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from airflow_delayjobs import FileReadySensor
from dev.support import HOST

pytest.importorskip("adlfs")
pytest.importorskip("airflow.providers.microsoft.azure")
WRITTEN = formatdate(0, usegmt=True)
BLOB = f"""<Blob><Name>%s</Name><Properties><Last-Modified>{WRITTEN}</Last-Modified>
<Content-Length>4</Content-Length><BlobType>BlockBlob</BlobType></Properties></Blob>"""
FOLDER = "<BlobPrefix><Name>%s</Name></BlobPrefix>"
LISTINGS = {
    ("/acct/box", "in"): FOLDER % "in/" + FOLDER % "index/",
    ("/acct/box", "in/"): BLOB % "in/a.csv",
    ("/acct/box", "index/"): BLOB % "index/b.csv",
}


class Account(BaseHTTPRequestHandler):
    """The account acct, whose container box holds in/a.csv and index/b.csv."""

    def do_HEAD(self):
        self.send_response(200 if urlsplit(self.path).path == "/acct/box/in/a.csv" else 404)
        self.send_header("Content-Length", "4")
        self.send_header("Last-Modified", WRITTEN)
        self.send_header("x-ms-blob-type", "BlockBlob")
        self.end_headers()

    def do_GET(self):
        url = urlsplit(self.path)
        prefix = parse_qs(url.query).get("prefix", [""])[0]
        blobs = f"<Blobs>{LISTINGS.get((url.path, prefix), '')}</Blobs>"
        self.send_response(200)
        self.send_header("Content-Type", "application/xml")
        self.end_headers()
        self.wfile.write(f'<EnumerationResults ContainerName="box">{blobs}</EnumerationResults>'.encode())


@pytest.fixture
def account(monkeypatch):
    with ThreadingHTTPServer((HOST, 0), Account) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        login = f"AccountName=acct;AccountKey=a2V5;BlobEndpoint=http://{HOST}:{server.server_port}/acct"
        fields = {"conn_type": "wasb", "extra": {"connection_string": login}}
        monkeypatch.setenv("AIRFLOW_CONN_AZURE", json.dumps(fields))
        monkeypatch.setenv("NO_PROXY", HOST)
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "ready"), [("a.csv", True), ("*.csv", True), ("b.csv", False), ("b*", False)]
)
@pytest.mark.parametrize("root", ["abfss://box@acct.dfs.core.windows.net", "abfs://box"])
def test_both_forms_of_address(account, root, name, ready):
    answer = FileReadySensor(task_id="wait", path=f"{root}/in/{name}", conn_id="azure").check({}, 30)
    assert (answer.ready, answer.problem) == (ready, None)

"""FileReadySensor against a real SFTP server on loopback."""

import pytest
from airflow.sdk import ObjectStoragePath

from airflow_delayjobs import FileReadySensor
from airflow_delayjobs.readiness.check_errors import LoginError
from airflow_delayjobs.readiness.files.location import open_address
from airflow_delayjobs.readiness.files.poller import FileCheck
from dev.sftp_server import SftpServer
from dev.support import HOST


@pytest.fixture
def server(tmp_path, monkeypatch):
    (root := tmp_path / "root").mkdir()
    (root / "in").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))  # so that the client reads nobody's keys or settings
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with SftpServer(root) as running:
        monkeypatch.setenv("AIRFLOW_CONN_VENDOR", running.connection())
        yield running


def ask(path, conn_id=None):
    return FileReadySensor(task_id="wait", path=path, conn_id=conn_id, stable_for=0).check({}, 30)


def triggerers_look():
    question = FileCheck(f"sftp://{HOST}/in/*.csv", "vendor", 0, None, 30)
    return lambda: question.new_probe(None).run(30)


@pytest.mark.parametrize(
    ("path", "conn_id"),
    [
        (f"sftp://vendor@{HOST}/in/sales.csv", None),
        (f"sftp://{HOST}:22/in/sal?s.{{csv,txt}}", "vendor"),
        (f"ssh://vendor@{HOST}/**/*.csv", None),
        (f"sftp://vendor@{HOST}/~/in/*.csv", None),
        ("sftp:///in/*", "vendor"),
    ],
)
def test_each_form_of_address(server, path, conn_id):
    assert ask(path, conn_id).value == "no file"
    (server.root / "in/sales.csv").write_text("data")
    assert ask(path, conn_id).ready


def test_a_missing_folder_is_named(server):
    assert ask("sftp:///inbx/*.csv", "vendor").value == "no file: the folder /inbx does not exist"
    assert ask("sftp:///~/*.csv", "vendor").value == ask("sftp:///*.csv", "vendor").value == "no file"


def test_an_object_storage_path_and_a_link(server):
    (server.root / "sales.csv").write_text("data")
    (server.root / "in/latest.csv").symlink_to("../sales.csv")
    assert ask(ObjectStoragePath(f"sftp://vendor@{HOST}/in/*.csv")).ready


@pytest.mark.parametrize("where", ["worker", "triggerer"])
def test_a_dropped_connection_costs_no_check(server, where):
    look = triggerers_look() if where == "triggerer" else lambda: ask(f"sftp://vendor@{HOST}/in/*.csv")
    assert look().value == "no file"
    server.drop_connections()
    (server.root / "in/sales.csv").write_text("data")
    assert look().ready


def test_a_triggerer_logs_in_once_and_waits_out_an_outage(server):
    look = triggerers_look()
    assert [look().value for _ in range(3)] == ["no file"] * 3
    assert server.logins == 1
    server.stop()
    assert all(answer.problem and not answer.error for answer in (look(), look()))
    server.start()
    (server.root / "in/sales.csv").write_text("data")
    assert look().ready


def test_a_wrong_password_is_tried_once(server, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_VENDOR", server.connection(password="wrong"))
    with pytest.raises(LoginError, match="refused the login"):
        ask(f"sftp://vendor@{HOST}/in/sales.csv")
    assert server.logins == 1


def test_an_address_can_be_written_to(server):
    store, path = open_address(f"sftp://vendor@{HOST}/in/report.csv")
    with store.open(path, "wb") as file:
        file.write(b"data")
    assert (server.root / "in/report.csv").read_text() == "data"

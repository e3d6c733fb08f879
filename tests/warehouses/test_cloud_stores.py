"""The file sensor and saving, with the real providers and drivers of GCS and Azure against stand-ins."""

import asyncio
import hashlib
import os
import sys

import pytest

from airflow_delayjobs import FileReadySensor
from airflow_delayjobs.messaging.attachments.archive import Archive
from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.attachments.storage import Folder, save
from airflow_delayjobs.readiness.check_errors import LoginError
from airflow_delayjobs.readiness.result import BrokenCheckError
from dev.cloud_stores import Azure, CloudStore, Gcs
from dev.support import HOST

# gcsfs reads this on import. Its experimental class also calls a gRPC service, which has no stand-in.
os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"
NAMES = ["in/a.csv", "in/*.csv"]


@pytest.fixture(params=[("gs", Gcs), ("abfs", Azure)], ids=["gcs", "azure"])
def cloud(request, monkeypatch):
    protocol, handler = request.param
    if handler is Gcs:
        assert pytest.importorskip("gcsfs").GCSFileSystem is sys.modules["gcsfs.core"].GCSFileSystem
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _: sleep(0))  # The drivers back off for up to a minute.
    monkeypatch.setenv("NO_PROXY", HOST)
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    with CloudStore(handler) as server:
        monkeypatch.setenv("AIRFLOW_CONN_CLOUD", handler.connection(server.url))
        server.root = f"{protocol}://box"
        yield server


def check(path):
    return FileReadySensor(task_id="wait", path=path, conn_id="cloud").check({}, 120)


@pytest.mark.parametrize("name", [*NAMES, "in/a*", "i?/a.csv", "**/a.csv", "in/{a,b}*.csv"])
def test_a_file_is_late_until_it_comes(cloud, name):
    assert check(f"{cloud.root}/{name}").value == "no file"
    cloud.files |= {"in/": b"", "in/other.txt": b"data", "index/b.csv": b"data"}
    assert check(f"{cloud.root}/{name}").value == "no file"
    cloud.files["in/a.csv"] = b"data"
    result = check(f"{cloud.root}/{name}")
    assert (result.ready, result.value, result.size) == (True, "box/in/a.csv", 4)


@pytest.mark.parametrize("cloud", [("abfs", Azure)], indirect=True)
@pytest.mark.parametrize(
    ("name", "ready"), [("a.csv", True), ("*.csv", True), ("b.csv", False), ("b*", False)]
)
def test_an_azure_address_may_name_the_account(cloud, name, ready):
    cloud.files |= {"in/a.csv": b"data", "index/b.csv": b"data"}
    result = check(f"abfss://box@acct.dfs.core.windows.net/in/{name}")
    assert (result.ready, result.problem) == (ready, None)


def test_only_the_fixed_prefix_is_listed(cloud):
    cloud.files |= {"in/old.csv": b"data", "in/sales_1.csv": b"data"}
    assert check(f"{cloud.root}/in/sales_*.csv").ready
    assert cloud.listed == ["in/sales_"]


@pytest.mark.parametrize("name", NAMES)
def test_a_mistyped_bucket_is_broken(cloud, name):
    with pytest.raises(BrokenCheckError, match="'boxx' does not exist"):
        check(f"{cloud.root}x/{name}")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("status", [429, 500, 502, 503])
def test_an_overloaded_store_is_an_outage(cloud, name, status):
    cloud.fail(status)
    result = check(f"{cloud.root}/{name}")
    assert result.problem and not result.error and "did not answer" not in result.problem


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_login_is_broken(cloud, name, status):
    cloud.fail(status)
    with pytest.raises(LoginError, match="refused the login"):
        check(f"{cloud.root}/{name}")


class TaskStore(dict):
    def set(self, key, value, retention):
        self[key] = value


@pytest.fixture
def report(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"data")
    return Attachment(name="a.csv", path=path, sha256=hashlib.sha256(b"data").hexdigest())


def test_saving_keeps_an_earlier_file_and_a_retry_adds_none(cloud, report):
    cloud.files["out/a.csv"], task_store = b"earlier", TaskStore()
    for _ in range(2):
        save([report], Folder(f"{cloud.root}/out", "cloud"), "one", task_store)
        assert cloud.files == {"out/a.csv": b"earlier", "out/a (2).csv": b"data"}


def test_the_archive_stores_a_file(cloud, report, tmp_path):
    archive = Archive(Folder(f"{cloud.root}/kept", "cloud"))
    archive.store([report])
    archive.fetch(report.sha256, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"data"


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize(("methods", "right"), [("PUT POST", "upload"), ("GET HEAD", "list and read")])
def test_saving_names_the_missing_right(cloud, report, status, methods, right):
    cloud.errors = dict.fromkeys(methods.split(), status)
    with pytest.raises(PermissionError, match=f"let it {right} files"):
        save([report], Folder(f"{cloud.root}/out", "cloud"), "one", TaskStore())
    assert cloud.files == {}


def test_saving_to_a_mistyped_bucket_says_so(cloud, report):
    with pytest.raises(FileNotFoundError, match="boxx"):
        save([report], Folder(f"{cloud.root}x/out", "cloud"), "one", TaskStore())

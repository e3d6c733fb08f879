"""``save_to``, on a local folder, a real SFTP server and moto's S3, all on loopback."""

import hashlib
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import asyncssh
import pytest
from airflow.sdk import ObjectStoragePath
from airflow.sdk.exceptions import AirflowSkipException
from fsspec.implementations.local import LocalFileSystem

from airflow_delayjobs import QueryEmailOperator
from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.attachments.storage import Folder, save
from airflow_delayjobs.messaging.transport.sent_log import SentLog
from dev.sftp_server import SftpServer
from dev.support import HOST, free_port
from tests.messaging.attachments.mails import ANN, file_of


class Disk:
    """A folder that does not exist yet. ``shown`` is its address as people are told it."""

    def __init__(self, path, address, shown):
        self.path, self.address, self.shown = path, address, shown

    def files(self):
        return {file.name: file.read_bytes() for file in self.path.glob("*")}


class Bucket:
    address, shown = "s3://drop@reports/out", "s3://reports/out"

    def __init__(self, bucket):
        self.bucket = bucket

    def files(self):
        return {one.key.removeprefix("out/"): one.get()["Body"].read() for one in self.bucket.objects.all()}


@pytest.fixture
def local(tmp_path):
    return Disk(tmp_path / "a/out", f"{tmp_path}/a/out/", f"{tmp_path}/a/out")


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    (root := tmp_path / "root").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))  # so that the client reads nobody's keys or settings
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    with SftpServer(root) as server:
        monkeypatch.setenv("AIRFLOW_CONN_DROP", server.connection())
        disk = Disk(root / "a/out", f"sftp://drop@{HOST}/a/out", f"sftp://{HOST}/a/out")
        disk.denied = server.denied
        yield disk


@pytest.fixture
def s3(monkeypatch):
    pytest.importorskip("s3fs")
    pytest.importorskip("airflow.providers.amazon")
    moto = pytest.importorskip("moto.server").ThreadedMotoServer(HOST, port := free_port(), verbose=False)
    import boto3

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", HOST)
    extra = {"endpoint_url": f"http://{HOST}:{port}", "region_name": "us-east-1"}
    connection = {"conn_type": "aws", "login": "key", "password": "secret", "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_DROP", json.dumps(connection))
    moto.start()
    service = boto3.resource("s3", aws_access_key_id="key", aws_secret_access_key="secret", **extra)
    yield Bucket(bucket := service.create_bucket(Bucket="reports"))
    bucket.objects.delete()
    moto.stop()


@pytest.fixture(params=["local", "sftp", "s3"])
def folder(request):
    return request.getfixturevalue(request.param)


def csv(number):
    return f"\ufeffn\r\n{number}\r\n".encode()


def test_a_second_sending_keeps_the_first_and_a_retry_adds_nothing(run, folder, store, receipts):
    def send(number, **more):
        name = "Sales [#1] {{ run_date }}.csv"
        assert run(f"SELECT {number} AS n", to=None, save_to=folder.address, attachment=name, **more) == []

    first, second = "Sales [#1] 2027-03-01.csv", "Sales [#1] 2027-03-01 (2).csv"
    send(1)
    send(2)
    assert folder.files() == {first: csv(1)}
    assert (receipts[-1].saved_as, receipts[-1].got) == (f"{folder.shown}/{first}", [])
    send(3, max_tries=1)
    assert folder.files() == {first: csv(1), second: csv(3)}
    assert (receipts[-1].saved_as, receipts[-1].had) == (f"{folder.shown}/{second}", [])
    assert [(one.to, one.file, one.sha256) for one in SentLog(store).entries] == [
        (f"file:{folder.shown}/{name}", name, hashlib.sha256(csv(number)).hexdigest())
        for name, number in ((first, 1), (second, 3))
    ]


def test_a_try_that_dies_before_its_record_leaves_one_file(run, folder, receipts, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(SentLog, "add", lambda *_: exit())
        run("SELECT 1 AS n", to=None, save_to=folder.address)
    run("SELECT 2 AS n", to=None, save_to=folder.address)
    assert folder.files() == {"results.csv": csv(1)}
    assert receipts[-1].saved_as == f"{folder.shown}/results.csv"


@pytest.mark.parametrize("denied", [{"mkdir"}, {"mkdir", "remove"}])
def test_an_sftp_login_needs_only_to_upload_and_rename(run, sftp, denied):
    sftp.path.mkdir(parents=True)
    sftp.denied |= denied
    run("SELECT 1 AS n", to=None, save_to=sftp.address)
    assert sftp.files() == {"results.csv": csv(1)}


@pytest.mark.parametrize(
    ("denied", "right"),
    [
        ({"mkdir"}, "make folders"),
        ({"open"}, "upload files"),
        ({"rename"}, "rename files"),
        ({"rename", "remove"}, "rename or delete files"),
    ],
)
def test_a_missing_sftp_right_is_named_and_leaves_no_file(run, sftp, mailbox, denied, right):
    sftp.denied |= denied
    with pytest.raises(PermissionError, match=f"Saving to {sftp.shown}/ was refused.* let it {right} there"):
        run("SELECT 1 AS n", save_to=sftp.address)
    assert (sftp.files(), mailbox.messages) == ({}, [])


def test_a_write_that_breaks_off_leaves_nothing(run, local, mailbox, monkeypatch):
    def half(_, source, target):
        with open(target, "wb") as file:
            file.write(b"n")
        assert "results.csv" not in local.files()
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(LocalFileSystem, "put_file", half)
        run("SELECT 1 AS n", save_to=local.address)
    assert (local.files(), mailbox.messages) == ({}, [])
    [mail] = run("SELECT 1 AS n", save_to=local.address)
    assert local.files() == {"results.csv": file_of(mail)}


@pytest.mark.parametrize("has_links", [True, False])
def test_a_name_that_another_task_has_just_taken(run, local, monkeypatch, has_links):
    link = os.link

    def second(source, target):
        if not (theirs := local.path / "results.csv").exists():
            theirs.write_bytes(b"theirs")
        if not has_links:
            raise PermissionError
        link(source, target)

    monkeypatch.setattr(os, "link", second)
    run("SELECT 1 AS n", save_to=local.address)
    assert local.files() == {"results.csv": b"theirs", "results (2).csv": csv(1)}


class Rendezvous(dict):
    """A task's state store. A save writes to it once it has found a free name, and is held for the others."""

    def __init__(self, barrier):
        self.barrier = barrier

    def set(self, key, value, retention):
        if key not in self:
            self.barrier.wait(30)
        self[key] = value


def assert_concurrent_saves_keep_every_file(folder, tmp_path):
    contents = [csv(number) for number in range(4)]
    barrier = threading.Barrier(len(contents))

    def save_one(number):
        (path := tmp_path / f"result-{number}").write_bytes(contents[number])
        file = Attachment.from_path("r.csv", path)
        return save([file], Folder(folder.address), f"task{number}", Rendezvous(barrier))[0].name

    with ThreadPoolExecutor(len(contents)) as pool:
        names = list(pool.map(save_one, range(len(contents))))
    assert sorted(names) == ["r (2).csv", "r (3).csv", "r (4).csv", "r.csv"]
    assert folder.files() == dict(zip(names, contents, strict=True))


def test_concurrent_saves_of_one_name_keep_every_file(folder, tmp_path):
    assert_concurrent_saves_keep_every_file(folder, tmp_path)


def test_concurrent_saves_on_a_slow_disk_with_no_hard_links(local, tmp_path, monkeypatch):
    rename = os.rename

    def no_link(*_):
        raise PermissionError

    def slow_rename(*paths):
        time.sleep(0.1)
        rename(*paths)

    monkeypatch.setattr(os, "link", no_link)
    monkeypatch.setattr(os, "rename", slow_rename)
    assert_concurrent_saves_keep_every_file(local, tmp_path)


def test_concurrent_saves_on_an_sftp_server_that_only_says_failure(sftp, tmp_path, monkeypatch):
    """OpenSSH gives no reason for a refused rename."""
    rename = asyncssh.SFTPServer.rename

    def terse_rename(*arguments):
        try:
            rename(*arguments)
        except asyncssh.SFTPError:
            raise asyncssh.SFTPFailure("Failure") from None

    monkeypatch.setattr(asyncssh.SFTPServer, "rename", terse_rename)
    assert_concurrent_saves_keep_every_file(sftp, tmp_path)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("ConditionalRequestConflict", "results (2).csv"),
        ("PreconditionFailed", "results (2).csv"),
        ("NotImplemented", "results.csv"),
    ],
)
def test_other_answers_to_an_exclusive_create(run, s3, monkeypatch, code, name):
    from moto.s3.responses import S3Response

    put_object = S3Response.put_object

    def refuse_the_first_name(response):
        if "If-None-Match" in response.headers and response.path.endswith("/results.csv"):
            return 400, {}, f"<Error><Code>{code}</Code><Message>Refused</Message></Error>"
        return put_object(response)

    monkeypatch.setattr(S3Response, "put_object", refuse_the_first_name)
    run("SELECT 1 AS n", to=None, save_to=s3.address)
    assert s3.files() == {name: csv(1)}


@pytest.mark.parametrize(
    ("typed", "made"),
    [
        ("%Y/%m", "2027/03"),
        ("%Y%m%d_out", "20270301_out"),
        ("year=%Y/day=%d", "year=2027/day=01"),
        ("My%20Reports/%Y%20%m", "My%20Reports/2027%2003"),
        ("caf%C3%A9/%d0%9f/%E9/%d", "caf%C3%A9/%d0%9f/%E9/01"),
        ("100%/50%margin/5% down", "100%/50%margin/5% down"),
        ("%%Y/%%%Y", "%Y/%2027"),
        ("MM/summary/Middle-dd", "MM/summary/Middle-dd"),
        ("{{ '%Y YYYY' }}/%m", "%Y YYYY/03"),
        ("{{ run_date.strftime('%y') }}/{%if true%}%d{%endif%}", "27/01"),
    ],
)
def test_date_codes_are_filled_from_the_run_date(run, tmp_path, typed, made):
    run("SELECT 1 AS n", to=None, save_to=f"{tmp_path}/{typed}", attachment="5%d %Y.csv")
    assert list(tmp_path.rglob("*.csv")) == [tmp_path / made / "5%d %Y.csv"]


def test_date_codes_in_an_object_storage_path(run, sftp):
    run("SELECT 1 AS n", to=None, save_to=ObjectStoragePath(f"sftp://{HOST}/a/out/%Y/%m", conn_id="drop"))
    assert (sftp.path / "2027/03/results.csv").read_bytes() == csv(1)


@pytest.mark.parametrize(
    "typed",
    [
        *("YYYY-MM-DD", "yyyy/mm", "SalesYYYYMMDD", "<yyyy>", "DD.MM.YY", "yymmdd", "MMM-YY", "AAAA-MM-JJ"),
        *("<date>", "{run_date}", "[Month]"),
        *("JJJJ", "%YYYY", "%Y/%mm", "%y", "%Y/%B", "%Y-%-m", "%H%M", "%Y%m%dT", "{{ ds }}/YYYY"),
    ],
)
def test_other_date_placeholders_are_refused(typed):
    with pytest.raises(ValueError, match=r"save_to has .* %Y, %m and %d"):
        QueryEmailOperator(task_id="save", conn_id="dw", sql="SELECT 1", save_to=f"/data/{typed}")


def test_a_retry_for_a_mail_saves_no_second_file(run, local, mailbox):
    mailbox.refused[ANN] = "550 No such user"
    with pytest.raises(RuntimeError):
        run("SELECT 1 AS n", save_to=local.path)
    mailbox.refused.clear()
    assert len(run("SELECT 1 AS n", save_to=local.path)) == 1
    assert list(local.files()) == ["results.csv"]


@pytest.mark.parametrize("name", ["../up.csv", "/abs.csv", "..\\up.csv", "{{ '..' }}/{{ '..' }}/up.csv"])
def test_no_name_leads_out_of_the_folder(run, local, tmp_path, name):
    run("SELECT 1 AS n", to=None, save_to=local.address, attachment=name)
    assert [file.parent for file in tmp_path.rglob("*.csv")] == [local.path]


def test_an_object_storage_path_with_a_template(run, sftp):
    path = ObjectStoragePath(f"sftp://{HOST}/a/{{{{ 'out' }}}}", conn_id="drop")
    run("SELECT 1 AS n", to=None, subject=None, save_to=path, max_attachment_mb=0.000001)
    assert sftp.files() == {"results.csv": csv(1)}


def test_an_empty_result_is_saved_only_as_a_correction(run, local):
    arguments = {"to": None, "save_to": local.address, "if_empty": "skip"}
    with pytest.raises(AirflowSkipException):
        run("SELECT 1 WHERE 0", **arguments)
    assert local.files() == {}
    run("SELECT 1 WHERE 0", note="None after all", **arguments)
    assert list(local.files()) == ["results.csv"]


def test_a_template_that_gives_no_folder(run):
    with pytest.raises(ValueError, match="save_to must be"):
        run("SELECT 1", save_to="{{ '' }}")


def test_a_staging_copy_attaches_the_file_instead(run, local, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", "staging@example.com")
    saved, mailed = run("SELECT 1 AS n", save_to=local.address)
    assert saved.recipients == mailed.recipients == ["staging@example.com"]
    assert saved["Subject"] == f"[For file:{local.shown}/results.csv] Result"
    assert file_of(saved) == csv(1)
    assert run("SELECT 1 AS n", save_to=local.address) == []
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", "staging")
    with pytest.raises(RuntimeError, match="redirect_to must be one mail address"):
        run("SELECT 1 AS n", to=None, save_to=local.address, max_tries=1)
    assert not local.path.exists()


@pytest.mark.parametrize("save_to", ["", "reports", "sftp://me:hunter2@host/in", "sftp://host/in", 7, None])
def test_bad_folders(save_to):
    with pytest.raises(ValueError, match="save_to") as refusal:
        QueryEmailOperator(task_id="save", conn_id="dw", sql="SELECT 1", save_to=save_to)
    assert "hunter2" not in str(refusal.value)

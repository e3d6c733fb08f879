"""FileReadySensor against moto's S3 server on loopback. Needs moto[server], s3fs and Amazon's provider."""

import asyncio
import itertools
import json

import pytest
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_delayjobs import FileReadySensor
from airflow_delayjobs.readiness.check_errors import LoginError
from airflow_delayjobs.readiness.files.poller import FileCheck
from airflow_delayjobs.readiness.result import BrokenCheckError
from dev.support import HOST, free_port

pytest.importorskip("s3fs")
pytest.importorskip("airflow.providers.amazon")
server = pytest.importorskip("moto.server")
NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def no_login_of_the_machines(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", HOST)


@pytest.fixture(scope="module")
def url():
    port = free_port()
    moto = server.ThreadedMotoServer(HOST, port, verbose=False)
    moto.start()
    yield f"http://{HOST}:{port}"
    moto.stop()


@pytest.fixture
def bucket(url):
    import boto3

    login = {"aws_access_key_id": "key", "aws_secret_access_key": "hunter2", "region_name": "us-east-1"}
    return boto3.resource("s3", endpoint_url=url, **login).create_bucket(Bucket=f"drop{next(NUMBERS)}")


@pytest.fixture
def connect(monkeypatch):
    def make(url):
        conn_id = f"vendor{next(NUMBERS)}"
        extra = {"endpoint_url": url, "region_name": "us-east-1"}
        fields = {"conn_type": "aws", "login": "key", "password": "hunter2", "extra": extra}
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(fields))
        return conn_id

    return make


def ask(path, conn_id, stable_for=0):
    return FileReadySensor(task_id="wait", path=path, conn_id=conn_id, stable_for=stable_for).check({}, 90)


@pytest.mark.parametrize("name", ["in/2026/sales.csv", "in/*/sal?s.csv", "**/*.csv"])
def test_a_missing_prefix_is_late_until_the_file_comes(url, bucket, connect, name):
    path, conn_id = f"s3://{bucket.name}/{name}", connect(url)
    assert ask(path, conn_id).value == "no file"
    bucket.put_object(Key="in/2026/sales.csv", Body=b"")
    assert ask(path, conn_id).value == "an empty file"
    bucket.put_object(Key="in/2026/sales.csv", Body=b"data")
    assert ask(path, conn_id).ready
    assert not ask(path, conn_id, stable_for=600).ready


@pytest.mark.parametrize("name", ["sales.csv", "in/sales.csv", "*.csv", "in/sales_*.csv", "**/*.csv"])
def test_a_mistyped_bucket_is_broken_and_an_empty_one_is_late(url, bucket, connect, name):
    assert ask(f"s3://{bucket.name}/{name}", connect(url)).value == "no file"
    with pytest.raises(BrokenCheckError, match="'dorp' does not exist"):
        ask(f"s3://dorp/{name}", connect(url))


@pytest.mark.parametrize(
    ("name", "prefixes"),
    [
        ("in/sales_*.csv", ["in/sales_"]),
        ("in/sales_{1,2}*.csv", ["in/sales_"]),
        ("i*/sales_1.csv", ["i", "in/"]),
    ],
)
def test_only_the_fixed_prefix_is_listed(url, bucket, connect, monkeypatch, name, prefixes):
    from moto.s3.models import S3Backend

    for key in ("in/", "in/old.csv", "in/sales_1.csv"):
        bucket.put_object(Key=key, Body=b"" if key == "in/" else b"data")
    listed, list_objects = [], S3Backend.list_objects

    def record(backend, bucket, prefix, *arguments, **options):
        listed.append(prefix)
        return list_objects(backend, bucket, prefix, *arguments, **options)

    monkeypatch.setattr(S3Backend, "list_objects", record)
    assert ask(f"s3://{bucket.name}/{name}", connect(url)).value == f"{bucket.name}/in/sales_1.csv"
    assert listed == prefixes


def test_a_triggerer_sees_what_came_after_its_first_listing(url, bucket, connect):
    bucket.put_object(Key="in/other", Body=b"data")
    question = FileCheck(f"s3://{bucket.name}/in/*.csv", connect(url), 0, None, 90)

    async def look():
        return await asyncio.to_thread(question.new_probe(None).run, 90)

    assert not asyncio.run(look()).ready
    bucket.put_object(Key="in/sales.csv", Body=b"data")
    assert asyncio.run(look()).ready


@pytest.mark.parametrize("name", ["sales.csv", "in/*.csv"])
def test_a_refused_login_is_broken(url, bucket, connect, monkeypatch, name):
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(LoginError, match="refused the login"):
        ask(f"s3://{bucket.name}/{name}", connect(url))


def test_an_unknown_connection_is_broken():
    with pytest.raises(AirflowNotFoundException):
        ask("s3://drop/sales.csv", "mistyped")


def test_a_store_that_is_down_is_an_outage(connect):
    port = free_port()
    stopped = server.ThreadedMotoServer(HOST, port, verbose=False)
    stopped.start()
    stopped.stop()
    answer = ask("s3://drop/sales.csv", connect(f"http://{HOST}:{port}"))
    assert answer.problem and not answer.error


def test_a_login_that_may_not_list_is_told_which_right_it_lacks(url, bucket, monkeypatch):
    import boto3

    login = {"aws_access_key_id": "key", "aws_secret_access_key": "hunter2", "region_name": "us-east-1"}
    user = boto3.resource("iam", endpoint_url=url, **login).create_user(UserName="reader")
    allowed = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed]})
    user.create_policy(PolicyName="get", PolicyDocument=policy)
    key = user.create_access_key_pair()
    extra = {"endpoint_url": url, "region_name": "us-east-1"}
    fields = {"conn_type": "aws", "login": key.id, "password": key.secret, "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_READER", json.dumps(fields))
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(LoginError, match="s3:ListBucket"):
        ask(f"s3://{bucket.name}/late.csv", "reader")
